"""`recall`: the memories for a query, a place or a session, with outdated ones marked."""

import time
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from robotmem.calls.outdating import newer_than
from robotmem.calls.past import narrowed
from robotmem.calls.queries import corrected_query, fitted
from robotmem.calls.related import with_related
from robotmem.calls.runtime import Runtime
from robotmem.calls.runtime.encoder import Encoder
from robotmem.calls.selected import doubtful_fields, unknown_paths
from robotmem.calls.views import MemoryViews
from robotmem.core import inputs, results
from robotmem.core.clocks import latest_believed
from robotmem.core.errors import EmbeddingError, ValidationError
from robotmem.core.outdating import claim_of, names_only
from robotmem.core.records import Memory
from robotmem.core.things import not_asked_for
from robotmem.core.times import iso
from robotmem.embedding import understands
from robotmem.search.finder import Finder, Selection
from robotmem.search.ranking import Query
from robotmem.search.retrieval import Hit, by_distance, by_relevance, explained
from robotmem.store.contract import repeatable
from robotmem.store.sql.claims import Stated
from robotmem.store.sql.reader import Reader

_DEFAULT_COUNT = 5
_EVERYTHING = "*"

# Results in order, each with the keys that say how it was found.
Found: TypeAlias = list[tuple[Memory, dict[str, Any]]]


@repeatable
def recall(runtime: Runtime, asked: inputs.Recall) -> results.Recalled:
    started = time.perf_counter()
    n, sort, floor = asked.n or _DEFAULT_COUNT, asked.spatial_sort, asked.min_similarity
    is_list = asked.query.strip() == _EVERYTHING
    query, encoder = (None, None) if is_list else corrected_query(runtime, asked)

    with runtime.snapshot() as present:
        snapshot, selection = narrowed(runtime, present, asked)
        reader, finder_of = snapshot
        query = query and fitted(reader, query, encoder)
        if floor is not None:
            _require_meaning(query)

        found: Found
        # The results that the recall asked for in particular. Only these count as an access.
        sought: Container[int] = ()
        now = selection.decay.now
        if sort:
            finder = finder_of(selection)
            near = by_distance(finder, query, sort, n, floor)
            scores = scores_of(reader, query, explained(finder, query, list(near))) if query else {}
            found = fetched(
                reader, {i: {**scores.get(i, {}), "_spatial_distance": d} for i, d in near.items()}
            )
            found, sought = _mark_outdated(reader, found, now), near
        elif query:
            finder = finder_of(selection)
            hits = by_relevance(finder, query, n, floor)
            earlier: dict[int, int] = {}
            if encoder and query.vector is not None:
                hits, earlier = with_related(snapshot, selection, encoder, query, hits, n, floor)
            found, sought = _newer_first(reader, finder, selection, asked, query, hits, n)
            shown_ids = {memory.id for memory, _ in found}
            for memory, how in found:
                if earlier.get(memory.id) in shown_ids:
                    how["_later_than"] = earlier[memory.id]
        elif asked.session_id:
            found = _replay(reader, selection, asked.n)
        else:
            finder = finder_of(selection) if selection.filter else reader.finder(selection)
            newest = finder.newest(n).tolist()
            found = _mark_outdated(reader, fetched(reader, {i: {} for i in newest}), now)
            sought = newest if selection.filter else ()
        if query and encoder:
            found = without_guesses(found, query, encoder, floor)
        if query and (others := not_asked_for(asked.query, (memory for memory, _ in found))):
            found = [(m, how | {"_relevant": False} if m.id in others else how) for m, how in found]
            found = [each for each in found if each[0].id not in others or not asked.relevant_only]

        shown = MemoryViews(reader, runtime.accesses, selection.decay)
        views = [shown.recalled(memory, **how) for memory, how in found]
        if not views:
            lengths = {sort.field: len(sort.target)} if sort else {}
            fields = [*doubtful_fields(selection.filter, has_passed=False), *lengths]
            unknown = unknown_paths(runtime, snapshot, selection.collection, fields, lengths)

    if runtime.store.writable:
        for (memory, _), view in zip(found, views, strict=True):
            if memory.id in sought and "_newer_id" not in view:
                was_decayed = view["confidence"] < memory.version.confidence
                runtime.accesses.note(memory.id, now, was_decayed)
    result: results.Recalled = {
        "memories": views,
        "total": len(views),
        "mode": _mode(query),
        "query_ms": round((time.perf_counter() - started) * 1000, 3),
    }
    if not views:
        result["unknown_paths"] = unknown
    return result


def _require_meaning(query: Query | None) -> None:
    if query is None:
        raise ValidationError('min_similarity: expected a query to be similar to, found "*".')
    if query.vector is None:
        raise EmbeddingError(
            "min_similarity: expected a model to measure similarity with, found none. "
            "Leave it out, or open the store with its model."
        )


def _mode(query: Query | None) -> Literal["hybrid", "bm25_only", "list"]:
    if query is None:
        return "list"
    return "bm25_only" if query.vector is None else "hybrid"


def fetched(reader: Reader, by_id: dict[int, dict[str, Any]]) -> Found:
    return [(memory, by_id[memory.id]) for memory in reader.memories(list(by_id))]


def _replay(reader: Reader, selection: Selection, n: int | None) -> Found:
    """Each sighting of a session in its place. A key has the value that the session learned."""
    steps = reader.finder(selection).replay()[:n]
    memories = {m.id: m for m in reader.memories(list({step[0] for step in steps}))}
    changed = {(i, value) for i, _, value in steps if value != memories[i].version.value}
    earlier = {pair: reader.histories.version_with(*pair) for pair in changed}
    return [
        (
            replace(memories[i], version=earlier.get((i, value)) or memories[i].version),
            {"_seen_at": iso(at)},
        )
        for i, at, value in steps
    ]


def scores_of(reader: Reader, query: Query, hits: list[Hit]) -> dict[int, dict[str, Any]]:
    unknown = {hit.id for hit in hits if not hit.cosine}
    if unknown and query.vector is not None:
        unknown -= reader.embedded(list(unknown))
    return {
        hit.id: {
            "_rrf_score": hit.score,
            "_similarity": None if hit.id in unknown else hit.cosine,
            "_relevant": hit.relevant,
            "_explanation": hit.explanation,
        }
        for hit in hits
    }


def without_guesses(found: Found, query: Query, encoder: Encoder, floor: float | None) -> Found:
    """A model that cannot read a text has no similarity for it, and so none above a floor."""
    for memory, scores in found:
        if not (query.understood and understands(encoder.embedder, memory.version.content)):
            scores["_similarity"] = None
    return [each for each in found if floor is None or each[1]["_similarity"] is not None]


def _mark_outdated(reader: Reader, found: Found, now: int) -> Found:
    """In the same order, with `_newer_id` on those that are outdated."""
    return _with_newer_ids(found, newer_than(reader, [m for m, _ in found], latest_believed(now)))


def _newer_first(
    reader: Reader,
    finder: Finder,
    selection: Selection,
    asked: inputs.Recall,
    query: Query,
    hits: list[Hit],
    n: int,
) -> tuple[Found, set[int]]:
    """At most `n` results for `hits`, and the ids of those that are relevant."""
    found = fetched(reader, scores_of(reader, query, hits))
    memories, horizon = [memory for memory, _ in found], latest_believed(selection.decay.now)
    chains = as_asked = newer_than(reader, memories, horizon)
    if selection.until is not None and selection.until < horizon:
        as_asked = newer_than(reader, memories, selection.until)
    if not as_asked:
        return _with_newer_ids(found, chains), {hit.id for hit in hits if hit.relevant}

    by_id = {hit.id: hit for hit in hits}
    missing = {fact.id for chain in as_asked.values() for fact in chain} - by_id.keys()
    allowed = sorted(reader.claims.selected(list(missing), selection)) if missing else []
    floor = -1.0 if asked.min_similarity is None else asked.min_similarity
    by_id |= {hit.id: hit for hit in explained(finder, query, allowed) if hit.cosine >= floor}
    leaders = {
        memory.id: leader
        for memory in memories
        if (leader := _leader(memory, as_asked.get(memory.id, ()), by_id, asked.query))
    }
    ordered = _in_order(hits, leaders, by_id, memories)[:n]
    found = fetched(reader, scores_of(reader, query, ordered))
    newest = {chain[0].id for chain in chains.values()}
    if added := [memory for memory, _ in found if memory.id in missing - newest]:
        chains = chains | newer_than(reader, added, horizon)
    return _with_newer_ids(found, chains), {hit.id for hit in ordered if hit.relevant}


def _leader(
    memory: Memory, chain: Sequence[Stated], usable: dict[int, Hit], query: str
) -> int | None:
    """The newest that the recall may return, unless the query asks for this very memory."""
    newest = next((fact for fact in chain if fact.id in usable), None)
    if newest is None:
        return None
    old, new = claim_of(memory.version.content), claim_of(newest.content)
    is_guess = not any(fact.is_told for fact in chain)
    return None if is_guess and old and new and names_only(query, old, new) else newest.id


def _in_order(
    hits: list[Hit], leaders: dict[int, int], by_id: dict[int, Hit], memories: list[Memory]
) -> list[Hit]:
    """A leader and those that it outdates all take the place and the score of their best."""
    groups: dict[int, list[Hit]] = {}
    for hit in hits:
        leader, passed = hit.id, set()
        while leader in leaders and leader not in passed:
            passed.add(leader)
            leader = leaders[leader]
        groups.setdefault(leader, []).append(hit)
    seen = {memory.id: (memory.last_seen, memory.id) for memory in memories}
    ordered = []
    for leader, group in groups.items():
        # What answers the query in place of a relevant memory is relevant itself.
        head = replace(by_id[leader], relevant=by_id[leader].relevant or group[0].relevant)
        rest = sorted((h for h in group if h.id != leader), key=lambda h: seen[h.id], reverse=True)
        ordered += [replace(hit, score=group[0].score) for hit in (head, *rest)]
    return ordered


def _with_newer_ids(found: Found, chains: dict[int, list[Stated]]) -> Found:
    return [
        (
            memory,
            {**how, "_newer_id": chains[memory.id][0].id} if memory.id in chains else how,
        )
        for memory, how in found
    ]
