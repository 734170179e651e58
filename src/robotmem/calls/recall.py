"""`recall`: the memories for a query, a place or a session, with outdated ones marked."""

import time
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from robotmem.calls.outdating import chains_of
from robotmem.calls.past import narrowed
from robotmem.calls.queries import corrected_query, fitted
from robotmem.calls.related import Recalling, with_related
from robotmem.calls.runtime import Runtime
from robotmem.calls.runtime.encoder import Encoder
from robotmem.calls.selected import doubtful_fields, unknown_paths
from robotmem.calls.views import UNRANKED, MemoryViews
from robotmem.core import inputs, results
from robotmem.core.errors import EmbeddingError, ValidationError
from robotmem.core.outdating import claim_of, names_only
from robotmem.core.records import Memory
from robotmem.core.things import not_asked_for
from robotmem.core.times import iso, latest_believed
from robotmem.search.finder import Selection
from robotmem.search.ranking import Query
from robotmem.search.retrieval import Hits, by_distance, by_relevance, explained
from robotmem.store.contract import repeatable
from robotmem.store.sql.claims import Stated
from robotmem.store.sql.reader import Reader

_DEFAULT_COUNT = 5
_EVERYTHING = "*"


@repeatable
def recall(runtime: Runtime, asked: inputs.Recall) -> results.Recalled:
    started = time.perf_counter()
    sort, floor = asked.spatial_sort, asked.min_similarity
    is_list = asked.query.strip() == _EVERYTHING
    query, encoder = (None, None) if is_list else corrected_query(runtime, asked)

    with runtime.snapshot() as present:
        snapshot, selection = narrowed(runtime, present, asked)
        reader = snapshot.reader
        query = query and fitted(reader, query, encoder)
        if floor is not None and query is None:
            raise ValidationError('min_similarity: expected a query to be similar to, found "*".')
        if floor is not None and query and query.vector is None:
            raise EmbeddingError(
                "min_similarity: expected a model to measure similarity with, found none. "
                "Leave it out, or open the store with its model."
            )
        views = MemoryViews(reader, runtime.accesses, selection.decay)
        if asked.session_id and not (query or sort):
            found = _replay(reader, views, selection, asked.n)
        else:
            call = Recalling(snapshot, selection, asked, asked.n or _DEFAULT_COUNT)
            found = _fetched(call, views, query, _search(call, query, encoder))
        if query:
            found = without_guesses(reader, found, query, encoder, floor)
            if any(map(itemgetter("key"), found)):
                found = _as_asked_for(reader, found, asked)
        if not found:
            lengths = {sort.field: len(sort.target)} if sort else {}
            fields = [*doubtful_fields(selection.filter, has_passed=False), *lengths]
            unknown = unknown_paths(runtime, snapshot, selection.collection, fields, lengths)

    # Only what the recall asked for in particular counts as an access.
    if runtime.store.writable and (query or sort or (selection.filter and not asked.session_id)):
        sought = [m["id"] for m in found if (sort or m["_relevant"]) and "_newer_id" not in m]
        runtime.accesses.note(sought, selection.decay.now, views.decayed)
    result: results.Recalled = {
        "memories": found,
        "total": len(found),
        "mode": "list" if query is None else "bm25_only" if query.vector is None else "hybrid",
        "query_ms": round((time.perf_counter() - started) * 1000, 3),
    }
    if not found:
        result["unknown_paths"] = unknown
    return result


def _search(call: Recalling, query: Query | None, encoder: Encoder | None) -> Hits:
    snapshot, selection, asked, n = call
    sort, floor = asked.spatial_sort, asked.min_similarity
    # The database lists the newest at once, and a process that asks no more needs no index.
    finder = (snapshot if query or sort or selection.filter else snapshot.reader).finder(selection)
    if sort:
        near = by_distance(finder, query, sort, n, floor)
        hits = explained(finder, query, list(near)) if query else dict.fromkeys(near, UNRANKED)
        return {i: hit | {"_spatial_distance": near[i]} for i, hit in hits.items()}
    if query is None:
        return dict.fromkeys(finder.newest(n).tolist(), UNRANKED)
    hits = by_relevance(finder, query, n, floor)
    if encoder and query.vector is not None:
        return with_related(call, encoder, query, hits)
    return hits


def _fetched(call: Recalling, views: MemoryViews, query: Query | None, hits: Hits) -> list[Any]:
    """With `_newer_id` on the outdated. Where relevance orders them, what outdates comes first."""
    found = views.of(hits.items())
    if not (contested := list(views.contested)):
        return found
    reader, until = call.snapshot.reader, call.selection.until
    horizon = latest_believed(call.selection.decay.now)
    chains = as_asked = chains_of(reader, contested, horizon)
    if query and not call.asked.spatial_sort:
        if until is not None and until < horizon:
            as_asked = chains_of(reader, contested, until)
        if as_asked:
            hits = _newer_first(call, query, hits, as_asked)
            found = views.of(hits.items())
            added = views.contested.difference(contested, (each[0].id for each in chains.values()))
            chains |= chains_of(reader, added, horizon)
    for view in found:
        if chain := chains.get(view["id"]):
            view["_newer_id"] = chain[0].id
        if view.get("_later_than", view["id"]) not in hits:
            del view["_later_than"]
    return found


def _replay(reader: Reader, views: MemoryViews, selection: Selection, n: int | None) -> list[Any]:
    """Each sighting of a session in its place. A key has the value that the session learned."""
    steps = reader.finder(selection).replay()[:n]
    found = views.of([(i, {**UNRANKED, "_seen_at": iso(at)}) for i, at, _ in steps])
    keyed = reader.memories(list({i for i, _, value in steps if value}))
    current = {(memory.id, memory.version.value) for memory in keyed}
    changed = {(i, value) for i, _, value in steps if value} - current
    earlier = {pair: reader.histories.version_with(*pair) for pair in changed}
    for view, (i, _, value) in zip(found, steps, strict=True):
        if version := earlier.get((i, value)):
            view.update(views.of([(i, {})], version)[0])
    return found


def without_guesses(
    reader: Reader, found: list[Any], query: Query, encoder: Encoder | None, floor: float | None
) -> list[Any]:
    """A text without a vector, or that the model cannot read, has no similarity to any query."""
    model = encoder if query.understood else None
    for view in found:
        text = view["content"]
        is_read = model and (model.reads_ascii if text.isascii() else model.reads(text))
        if not (is_read and (view["_similarity"] or reader.vector(view["id"]))):
            view["_similarity"] = None
    return found if floor is None else [view for view in found if view["_similarity"] is not None]


def _as_asked_for(reader: Reader, found: list[Any], asked: inputs.Recall) -> list[Any]:
    """Of the things that `observe` keeps, those that the query does not name are not relevant."""
    others = not_asked_for(asked.query, reader.memories([v["id"] for v in found if v["key"]]))
    found = [view | {"_relevant": False} if view["id"] in others else view for view in found]
    return [view for view in found if view["id"] not in others or not asked.relevant_only]


def _newer_first(
    call: Recalling, query: Query, hits: Hits, chains: dict[int, list[Stated]]
) -> Hits:
    """A leader and those that it outdates all take the place and the score of their best."""
    snapshot, selection, asked, n = call
    reader, floor = snapshot.reader, -1.0 if asked.min_similarity is None else asked.min_similarity
    missing = list({fact.id for chain in chains.values() for fact in chain} - hits.keys())
    allowed = sorted(reader.claims.selected(missing, selection)) if missing else []
    others = explained(snapshot.finder(selection), query, allowed) if allowed else {}
    usable = hits | {i: hit for i, hit in others.items() if hit["_similarity"] >= floor}
    outdated = {memory.id: memory for memory in reader.memories(list(chains))}
    leaders = {i: _leader(outdated[i], chain, usable, asked.query) for i, chain in chains.items()}
    groups: dict[int, list[int]] = {}
    for memory_id in hits:
        leader, passed = memory_id, set()
        while (newer := leaders.get(leader)) and leader not in passed:
            passed.add(leader)
            leader = newer
        groups.setdefault(leader, []).append(memory_id)
    ordered: Hits = {}
    for leader, group in groups.items():
        best, rest = hits[group[0]], [(outdated[i].last_seen, i) for i in group if i != leader]
        for i in (leader, *(i for _, i in sorted(rest, reverse=True))):
            ordered[i] = usable[i] | {"_rrf_score": best["_rrf_score"]}
        # What answers the query in place of a relevant memory is relevant itself.
        ordered[leader]["_relevant"] |= best["_relevant"]
    return dict(list(ordered.items())[:n])


def _leader(memory: Memory, chain: Sequence[Stated], usable: Hits, query: str) -> int | None:
    """The newest that the recall may return, unless the query asks for this very memory."""
    if (newest := next((fact for fact in chain if fact.id in usable), None)) is None:
        return None
    old, new = claim_of(memory.version.content), claim_of(newest.content)
    is_guess = not any(fact.is_told for fact in chain)
    return None if is_guess and old and new and names_only(query, old, new) else newest.id
