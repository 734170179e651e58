"""A lesson that two stores learned apart becomes one memory, as it would have in one store."""

from itertools import accumulate

from robotmem.core.clocks import seniority
from robotmem.core.derived import derive, stands_for
from robotmem.core.duplicates import find_duplicate
from robotmem.core.history import applied, next_event
from robotmem.core.labels import with_those_of_a_twin
from robotmem.core.records import Memory, Sighting
from robotmem.replication.keepers import standing_for
from robotmem.replication.keys import Claim, decide, note_values
from robotmem.storage.sql.writer import Writer


def unify(writer: Writer, memory: Memory, now: int) -> None:
    """Merges an active fact and its twins into the earliest, which every store picks alike."""
    found = writer.locked_rivals(derive(memory))
    others = [(rival, vector) for rival, vector in found if rival.id != memory.id]
    own_vector = writer.vector(memory.id) if others else None
    twins = [
        rival
        for rival, vector in others
        if memory.key
        or (
            find_duplicate(memory, own_vector, [(rival, vector)])
            and _were_learned_apart(writer, *sorted([memory, rival], key=_age))
        )
    ]
    keeper, *later = sorted([memory, *twins], key=_age)
    for twin in later:
        event = next_event(twin, "twin", None, merged_into=keeper.uuid)
        own = keeper.version
        keeper = hand_over(writer, writer.change(twin, event), now)
        version = with_those_of_a_twin(
            keeper.version, twin.version if keeper.version == own else own
        )
        if version != keeper.version:
            keeper = writer.change(keeper, next_event(keeper, "updated", None, version=version))


def hand_over(writer: Writer, twin: Memory, now: int) -> Memory:
    """Each time that a twin was learned is a sighting of its keeper, which this returns."""
    keeper = standing_for(writer, twin)
    if keeper.id == twin.id:
        return keeper
    claim = Claim.stored(writer, keeper) if twin.key else None
    first = Sighting(twin.uuid, twin.session_id, twin.position, twin.created_at, twin.first_value)
    added = [
        writer.add_sighting(keeper.id, each)
        for each in (first, *writer.histories.sightings(twin.id))
    ]
    for at in (*writer.earlier_accesses(twin.id), twin.accessed_at):
        writer.touch({keeper.id: at})
    if claim:
        keeper = note_values(writer, keeper, twin)
        if any(added):
            keeper = decide(writer, keeper, claim, Claim.stored(writer, twin), now)
    return keeper


def _age(memory: Memory) -> tuple[object, ...]:
    return seniority(memory.created_at), memory.uuid


def _were_learned_apart(writer: Writer, earlier: Memory, later: Memory) -> bool:
    """Whether both have said the same ever since `later` was learned.

    In one store `learn` would have noticed. A pair that an update or a restore brought about may
    well be in one store, where it stays a pair.
    """
    states = [
        *_states(writer, earlier, later.created_at),
        *_states(writer, later, later.created_at),
    ]
    return all(
        state.status in ("active", "twin") and stands_for(state, later) and stands_for(later, state)
        for state in states
    )


def _states(writer: Writer, memory: Memory, start: int) -> list[Memory]:
    """The memory as it was just before `start`, and after each event since."""
    states = list(accumulate(writer.histories.events(memory.id), applied, initial=memory))[1:] or [
        memory
    ]
    before = sum(state.updated_at < start for state in states)
    return states[max(before - 1, 0) :]
