"""A key that two stores gave values apart takes the one that was seen last."""

import uuid
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from robotmem.core.clocks import latest_believed
from robotmem.core.history import creation, dates, next_event, replayed, restatements
from robotmem.core.records import Event, Memory, Sighting, Version
from robotmem.storage.sql.writer import Writer


class Claim(NamedTuple):
    """One side's current value, and each time that it saw or corrected that."""

    version: Version
    vector: bytes | None
    times: list[int]

    @classmethod
    def of(
        cls,
        memory: Memory,
        sightings: Iterable[Sighting],
        events: Sequence[Event],
        vector: bytes | None,
    ) -> "Claim":
        seen = [(memory.first_value, memory.created_at), *((s.value, s.at) for s in sightings)]
        restated = set(restatements(events, None))
        seen += [(e.version.value, e.dated) for e in events if e.dated in restated and e.dated]
        times = [at for value, at in seen if value == memory.version.value]
        return cls(memory.version, vector, times or [memory.created_at])

    @classmethod
    def stored(cls, writer: Writer, memory: Memory) -> "Claim":
        return cls.of(
            memory,
            writer.histories.sightings(memory.id),
            writer.histories.events(memory.id),
            writer.vector(memory.id),
        )

    @classmethod
    def against(cls, rival: "Claim", writer: Writer, memory: Memory, now: int) -> "Claim":
        """As good as `stored` for meeting `rival`. Unless a clock is wrong, it reads no history."""
        latest = cls(memory.version, writer.vector(memory.id), [memory.last_seen])
        is_believed = memory.last_seen <= _limit(latest, rival, now)
        if is_believed and writer.histories.was_last_seen_as_it_is(memory):
            return latest
        return cls.stored(writer, memory)


def _limit(ours: Claim, theirs: Claim, now: int) -> int:
    return latest_believed(now, min(max(ours.times), max(theirs.times)))


def decide(writer: Writer, memory: Memory, ours: Claim, theirs: Claim, now: int) -> Memory:
    limit = _limit(ours, theirs, now)

    def standing(claim: Claim) -> tuple[bool, int, str]:
        believed = [at for at in claim.times if at <= limit]
        return bool(believed), max(believed or claim.times), claim.version.value

    winner = max(ours, theirs, key=standing)
    if winner.version.value == memory.version.value or memory.status != "active":
        return memory
    event = next_event(memory, "updated", None, version=winner.version, dated=standing(winner)[1])
    memory = writer.change(memory, event)
    writer.set_vector(memory.id, winner.vector)
    return memory


def note_values(writer: Writer, keeper: Memory, twin: Memory) -> Memory:
    """Gives `keeper` every version of `twin`, for its history and for replays."""
    theirs = writer.histories.events(twin.id) or [creation(twin)]
    ours = {event.uuid: event for event in writer.histories.events(keeper.id) or [creation(keeper)]}
    noted = {}
    for event, dated in zip(theirs, dates(theirs), strict=True):
        name = str(uuid.uuid5(uuid.UUID(keeper.uuid), event.uuid))
        if event.action in ("created", "updated", "noted") and name not in ours:
            at = max(event.at, keeper.created_at + 1)
            noted[name] = Event(name, "noted", at, event.version, dated=dated)
    if noted:
        events = list((ours | noted).values())
        writer.add_events(keeper.id, events)
        writer.save_memory(keeper := replayed(keeper, events))
    return keeper
