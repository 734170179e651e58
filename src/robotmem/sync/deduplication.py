"""Memories that are merged into another, their keeper: when they join it, and when they part.

A memory is merged in two ways. Consolidation lets a keeper stand for it while the keeper covers
it. A twin is the same lesson, or the same key, learned in another store: the two become one
memory, as they would have in one store, and the twin shares its keeper's fate for good.
"""

import uuid
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from robotmem.core.derived import derive, stands_for
from robotmem.core.duplicates import find_duplicate
from robotmem.core.history import applied, creation, dates, next_event, replayed, restatements
from robotmem.core.labels import with_those_of_a_twin
from robotmem.core.records import Dossier, Event, Memory, Sighting, Version
from robotmem.core.things import is_same_spot, is_thing
from robotmem.core.times import latest_believed, seniority
from robotmem.store.sql.writer import Writer


def unify(writer: Writer, memory: Memory, now: int) -> None:
    """Merges an active fact and its twins into the earliest, which every store picks alike."""
    rivals = [rival for rival in writer.locked_rivals(derive(memory)) if rival[0].id != memory.id]
    vector = writer.vector(memory.id) if rivals else None
    if not memory.key:
        alike = (rival for rival in rivals if find_duplicate(memory, vector, [rival]))
        rivals = [rival for rival in alike if _were_learned_apart(writer, memory, rival[0])]
    keeper, *later = sorted([memory, *(twin for twin, _ in rivals)], key=_age)
    for twin in later:
        event = next_event(twin, "twin", None, merged_into=keeper.uuid)
        own = keeper.version
        keeper = hand_over(writer, writer.change(twin, event), now)
        loser = twin.version if keeper.version == own else own
        version = with_those_of_a_twin(keeper.version, loser)
        if version != keeper.version:
            keeper = writer.change(keeper, next_event(keeper, "updated", None, version=version))


def hand_over(writer: Writer, twin: Memory, now: int) -> Memory:
    """Each time that a twin was learned is a sighting of its keeper, which this returns."""
    keeper = standing_for(writer, twin)
    if keeper.id == twin.id:
        return keeper
    claim = Claim.stored(writer, keeper) if twin.key else None
    is_later = is_thing(twin.key) and writer.memories([twin.id])[0].last_seen > keeper.last_seen
    first = Sighting(twin.uuid, twin.session_id, twin.position, twin.created_at, twin.first_value)
    sightings = first, *writer.histories.sightings(twin.id)
    added = [writer.add_sighting(keeper.id, each) for each in sightings]
    for at in (*writer.earlier_accesses(twin.id), twin.accessed_at):
        writer.touch({keeper.id: at})
    if claim:
        keeper = _note_values(writer, keeper, twin)
        if any(added) or is_later:
            keeper = decide(writer, keeper, claim, Claim.stored(writer, twin), now)
    return keeper


def _age(memory: Memory) -> tuple[object, ...]:
    return seniority(memory.created_at), memory.uuid


def _were_learned_apart(writer: Writer, *pair: Memory) -> bool:
    """Whether both have said the same ever since the later was learned.

    In one store `learn` would have noticed. A pair that an update or a restore brought about may
    well be in one store, where it stays a pair.
    """
    later = max(pair, key=_age)
    states = []
    for memory in pair:  # As it was just before that, and after each event since.
        events = writer.histories.events(memory.id)
        own = list(accumulate(events, applied, initial=memory))[1:] or [memory]
        before = sum(state.updated_at < later.created_at for state in own)
        states += own[max(before - 1, 0) :]
    return all(
        state.status in ("active", "twin") and stands_for(state, later) and stands_for(later, state)
        for state in states
    )


class Claim(NamedTuple):
    """One side's current value, and each time that it saw or corrected that."""

    version: Version
    vector: bytes | None
    times: list[int]
    # For a thing that is gone: its other values, each with a time.
    earlier: Sequence[tuple[str, int]] = ()

    @classmethod
    def of(cls, dossier: Dossier) -> "Claim":
        memory, events, sightings = dossier.memory, dossier.events, dossier.sightings
        seen = [(memory.first_value, memory.created_at), *((s.value, s.at) for s in sightings)]
        restated = set(restatements(events, None))
        seen += [(e.version.value, e.dated) for e in events if e.dated in restated and e.dated]
        times = [at for value, at in seen if value == memory.version.value]
        earlier = seen * _is_gone(memory)
        return cls(memory.version, dossier.vector, times or [memory.created_at], earlier)

    @classmethod
    def stored(cls, writer: Writer, memory: Memory) -> "Claim":
        sightings = tuple(writer.histories.sightings(memory.id))
        events = tuple(writer.histories.events(memory.id))
        return cls.of(Dossier(memory, events, sightings, None, writer.vector(memory.id), None))

    @classmethod
    def latest(cls, writer: Writer, memory: Memory, now: int) -> "Claim":
        """As good as `stored` for meeting a rival. Unless a clock is wrong, it reads no history."""
        is_believed = memory.last_seen <= latest_believed(now)
        if is_believed and not _is_gone(memory) and writer.histories.was_last_seen_as_it_is(memory):
            return cls(memory.version, writer.vector(memory.id), [memory.last_seen])
        return cls.stored(writer, memory)


def _is_gone(memory: Memory) -> bool:
    return is_thing(memory.key) and memory.version.context.get("present") is False


def decide(writer: Writer, memory: Memory, ours: Claim, theirs: Claim, now: int) -> Memory:
    """A key that two stores gave values apart takes the one that was seen last."""
    limit = latest_believed(now)

    def standing(claim: Claim) -> tuple[bool, int, str]:
        times, own, rival = claim.times, claim.version, (theirs if claim is ours else ours).version
        # That a thing is not in one place says nothing against its being in another.
        if rival.context.get("present") and not is_same_spot(memory, own.context, rival.context):
            times = [at for v, at in claim.earlier if v not in (own.value, rival.value)] or times
        believed = [at for at in times if at <= limit]
        return bool(believed), max(believed or times), own.value

    winner = max(ours, theirs, key=standing)
    if winner.version.value == memory.version.value or memory.status != "active":
        return memory
    event = next_event(memory, "updated", None, version=winner.version, dated=standing(winner)[1])
    memory = writer.change(memory, event)
    writer.set_vector(memory.id, winner.vector)
    return memory


def _note_values(writer: Writer, keeper: Memory, twin: Memory) -> Memory:
    """Gives `keeper` every version of `twin`, for its history and for replays."""
    theirs = writer.histories.events(twin.id) or [creation(twin)]
    ours = {event.uuid: event for event in writer.histories.events(keeper.id) or [creation(keeper)]}
    noted = {}
    for event, dated in zip(theirs, dates(theirs), strict=True):
        name = str(uuid.uuid5(uuid.UUID(keeper.uuid), event.uuid))
        if event.action in ("created", "updated", "noted") and name not in ours:
            at = max(event.at, keeper.created_at + 1)
            noted[name] = Event(name, "noted", at, event.version, event.reason, dated=dated)
    if noted:
        events = list((ours | noted).values())
        writer.add_events(keeper.id, events)
        writer.save_memory(keeper := replayed(keeper, events))
    return keeper


def standing_for(writer: Writer, memory: Memory) -> Memory:
    """The memory that a twin has become, locked. Any other memory stands for itself."""
    own, keepers = memory.uuid, _keepers(writer, memory)
    while memory.status == "twin" and (keeper := next(keepers, None)) and keeper.uuid != own:
        memory = keeper
    return memory


def release(writer: Writer, keeper_uuid: str) -> None:
    """Brings back what was consolidated into a keeper, or into one of its twins."""
    for memory in _merged_into(writer, keeper_uuid):
        if memory.status == "twin":
            release(writer, memory.uuid)
        else:
            _unmerge(writer, memory)


def settle(writer: Writer, memory: Memory) -> None:
    """After news of a memory from another store: undoes the merges that no longer hold."""
    seen: set[int] = set()
    waiting = [memory]
    while waiting:
        seen.add((memory := waiting.pop()).id)
        # Settling another may have changed it.
        if memory.merged_into:
            for current in writer.memories([memory.id]):
                _settle_link(writer, current)
        waiting += [m for m in _merged_into(writer, memory.uuid) if m.id not in seen]


def _settle_link(writer: Writer, memory: Memory) -> None:
    """A keeper that is missing is yet to arrive, or it was purged and this is to follow."""
    keepers = list(_keepers(writer, memory))
    if any(keeper.uuid == memory.uuid for keeper in keepers):
        _unmerge(writer, memory)
    elif keepers and memory.status != "twin":
        keeper = standing_for(writer, keepers[0])
        if keeper.status == "forgotten" or _have_parted(writer, keeper, memory):
            _unmerge(writer, memory)


def _have_parted(writer: Writer, keeper: Memory, memory: Memory) -> bool:
    """Only an edit parts them. Whoever merged them may have had other rules of sameness."""
    return not stands_for(keeper, memory) and any(
        (event.version.content, event.version.context)
        != (each.version.content, each.version.context)
        for each in (keeper, memory)
        for event in writer.histories.events(each.id)
    )


def _keepers(writer: Writer, memory: Memory) -> Iterator[Memory]:
    """Its keeper, that one's, and so on. Two stores may each have merged one into the other."""
    name, seen = memory.merged_into, set()
    while name and name not in seen:
        seen.add(name)
        writer.lock(name)
        if keeper := writer.memory_by_uuid(name):
            yield keeper
            name = keeper.merged_into


def _merged_into(writer: Writer, keeper_uuid: str) -> list[Memory]:
    ids = writer.purger.merged_into([keeper_uuid])
    locked = writer.locked_memories(ids) if ids else []
    return [memory for memory in locked if memory.merged_into == keeper_uuid]


def _unmerge(writer: Writer, memory: Memory) -> None:
    writer.change(memory, next_event(memory, "unmerged", None))
