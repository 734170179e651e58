"""The part of a recall that marks what is outdated, and puts what is newer before it."""

from collections.abc import Sequence
from dataclasses import replace

from robotmem.core import inputs
from robotmem.core.clocks import latest_believed
from robotmem.core.outdating import claim_of, names_only
from robotmem.core.records import Memory
from robotmem.operations.found import Found, fetched
from robotmem.operations.queries import scores_of
from robotmem.operations.rivals import Fact, newer_than
from robotmem.search.by_relevance import Hit, explained
from robotmem.search.evidence import Query
from robotmem.search.finder import Finder
from robotmem.search.selection import Selection
from robotmem.storage.sql.reader import Reader


def marked(reader: Reader, found: Found, now: int) -> Found:
    """In the same order, with `_newer_id` on those that are outdated."""
    return _with_marks(found, newer_than(reader, [m for m, _ in found], latest_believed(now)))


def newer_first(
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
        return _with_marks(found, chains), {hit.id for hit in hits if hit.relevant}

    by_id = {hit.id: hit for hit in hits}
    missing = {fact.stated.id for chain in as_asked.values() for fact in chain} - by_id.keys()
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
    newest = {chain[0].stated.id for chain in chains.values()}
    if added := [memory for memory, _ in found if memory.id in missing - newest]:
        chains = chains | newer_than(reader, added, horizon)
    return _with_marks(found, chains), {hit.id for hit in ordered if hit.relevant}


def _leader(
    memory: Memory, chain: Sequence[Fact], usable: dict[int, Hit], query: str
) -> int | None:
    """The newest that the recall may return, unless the query asks for this very memory."""
    claim = claim_of(memory.version.content)
    newest = next((fact for fact in chain if fact.stated.id in usable), None)
    if claim is None or newest is None or names_only(query, claim, newest.filed.claim):
        return None
    return newest.stated.id


def _in_order(
    hits: list[Hit], leaders: dict[int, int], by_id: dict[int, Hit], memories: list[Memory]
) -> list[Hit]:
    """A leader and those that it outdates all take the place and the score of their best."""
    groups: dict[int, list[Hit]] = {}
    for hit in hits:
        leader = hit.id
        while leader in leaders:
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


def _with_marks(found: Found, chains: dict[int, list[Fact]]) -> Found:
    return [
        (
            memory,
            {**how, "_newer_id": chains[memory.id][0].stated.id} if memory.id in chains else how,
        )
        for memory, how in found
    ]
