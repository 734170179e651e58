"""Which memories outdate which: as a caller said with `replaces`, or as the word rules guess.

A guess is not stored, so it follows every change. A link is part of the version of the memory that
replaces, so it has that memory's history and travels with it.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from robotmem.core.errors import NotFoundError, ValidationError
from robotmem.core.history import next_event
from robotmem.core.outdating import claim_of, outdates, restates
from robotmem.core.records import Memory
from robotmem.core.times import EARLIEST
from robotmem.store.sql.claims import Stated
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.sync.deduplication import standing_for

_MOST_REPLACED = 8
_LONGEST_CHAIN = 4


def links_to(writer: Writer, ids: Sequence[int], collection: str) -> tuple[str, ...]:
    """The UUIDs for the argument `replaces`."""
    found = {m.id: m for m in writer.memories(ids) if m.collection == collection} if ids else {}
    for missing in (i for i in ids if i not in found):
        raise NotFoundError(
            f"replaces: expected ids of memories in the collection {collection!r}, "
            f"found {missing}, which it does not have."
        )
    return tuple(dict.fromkeys(standing_for(writer, found[i]).uuid for i in ids))


def replacing(reader: Reader, memory: Memory, links: Sequence[str]) -> list[int]:
    """Those of `links` that replace `memory`, and so would make a cycle."""
    if memory.uuid in links:
        raise ValidationError(
            f"replaces: expected other memories than this one, found {memory.id}, which has this "
            "text. A memory cannot replace itself."
        )
    later = replacers_of(reader, [memory.id]).get(memory.id, []) if links else []
    return [each.id for each in later if each.uuid in links]


def reinstate(writer: Writer, memory: Memory, now: int) -> None:
    """Undoes the links to a memory that holds again."""
    ids = [replacer for _, replacer in writer.claims.replacers([memory.id])]
    merged = writer.memories(writer.purger.merged_into([memory.uuid])) if ids else []
    names = {each.uuid for each in (memory, *merged)}
    for replacer in writer.locked_memories(ids) if ids else ():
        links = tuple(each for each in replacer.version.replaces if each not in names)
        version = replace(replacer.version, replaces=links)
        writer.change(replacer, next_event(replacer, "updated", now, version=version))


def may_replace(writer: Writer, memory: Memory, horizon: int) -> list[int]:
    """A few ids that `memory`, which was just learned, outdates. The latest comes first."""
    if not writer.claims.contested([memory.id]):
        return []
    fact, rivals = _with_rivals(writer, memory.id, horizon)
    outdated = (other for other in rivals if other.at <= fact.at and _outdates(fact, other))
    earlier = sorted(outdated, reverse=True)
    if earlier and earlier[0] > fact:
        # One batch, or a clock that stands still: only this notes which was seen last.
        writer.set_turn(memory.id, earlier[0].turn + 1)
    return [] if fact.at == EARLIEST else [each.id for each in earlier[:_MOST_REPLACED]]


def chains_of(reader: Reader, ids: Iterable[int], horizon: int) -> dict[int, list[Stated]]:
    """By the id of each memory that is outdated: those that follow it, the newest first.

    No guess rests on what was seen only after `horizon`.
    """
    return {i: chain for i in ids if (chain := _chain(reader, i, horizon))}


def _chain(reader: Reader, memory_id: int, horizon: int) -> list[Stated]:
    """Those that outdate it, and those that outdate the newest of them, and so on."""
    chain: list[Stated] = []
    first = None
    for _ in range(_LONGEST_CHAIN):
        last, rivals = _with_rivals(reader, chain[0].id if chain else memory_id, horizon)
        first = first or last
        guessed = [other for other in rivals if other > last and other.at > EARLIEST]
        guessed = [other for other in guessed if _outdates(other, last) and _may_meet(other, first)]
        told = replacers_of(reader, [last.id, *(other.id for other in guessed)])
        later = [
            Stated(m.last_seen, 0, m.id, m.key, m.version.content, is_edited=False, is_told=True)
            for m in told[last.id]
            if m.status == "active"
        ]
        # What a caller said counts before a guess, and against one.
        guessed = [other for other in guessed if last.id not in (m.id for m in told[other.id])]
        known = {memory_id, *(each.id for each in chain)}
        if not (later := [e for e in later or sorted(guessed, reverse=True) if e.id not in known]):
            break
        chain = later + chain
    return chain


def replacers_of(reader: Reader, ids: list[int]) -> dict[int, list[Memory]]:
    """For each of `ids`, those that replace it or one another, the last first."""
    direct: dict[int, set[int]] = defaultdict(set)
    waiting = set(ids)
    while waiting:
        pairs = [(old, new) for old, new in reader.claims.replacers(list(waiting)) if old != new]
        for old, new in pairs:
            direct[old].add(new)
        waiting = {new for _, new in pairs} - direct.keys()
    linked = reader.memories(list(set(ids).union(*direct.values()))) if direct else []
    memories = {memory.id: memory for memory in linked}
    age = {i: (memory.created_at, memory.uuid) for i, memory in memories.items()}
    found = {}
    for memory_id in ids:
        reached: set[int] = set()
        step = direct[memory_id]
        while step:
            reached |= step
            step = {new for old in step for new in direct[old]} - reached
        if memory_id in reached:  # Two stores each made one replace the other. The younger does.
            reached = {i for i in reached if age[i] > age[memory_id]}
        order = sorted(reached, key=lambda i: (not direct[i], age[i]), reverse=True)
        found[memory_id] = [memories[i] for i in order]
    return found


def _with_rivals(reader: Reader, memory_id: int, horizon: int) -> tuple[Stated, list[Stated]]:
    """A fact, and the latest others that share a key with it."""
    stated = reader.claims.with_rivals(memory_id, horizon)
    for each in [each for each in stated.values() if each.is_edited and each.key is None]:
        # To mend a typo or a context is not to say that the fact holds today.
        edits = (e for e in reader.histories.events(each.id) if e.action in ("created", "updated"))
        times = [
            new.dated
            for old, new in pairwise(edits)
            if new.dated is not None and new.dated <= horizon
            if restates(new.version.content, old.version.content)
        ]
        at = max([reader.claims.last_sighting(each.id, horizon), *times])
        stated[each.id] = each._replace(at=at)
    return stated.pop(memory_id), list(stated.values())


def _may_meet(a: Stated, b: Stated) -> bool:
    """Two keys name two things."""
    return a.key is None or b.key is None


def _outdates(later: Stated, earlier: Stated) -> bool:
    new, old = claim_of(later.content), claim_of(earlier.content)
    return bool(new and old and _may_meet(later, earlier) and outdates(new, old))
