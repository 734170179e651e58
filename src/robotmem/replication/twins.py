"""A lesson that two stores learned apart becomes one memory, as it would have in one store."""

from dataclasses import replace
from itertools import accumulate

from robotmem.core.annotation import annotate
from robotmem.core.clocks import seniority
from robotmem.core.derived import derive, stands_for
from robotmem.core.duplicates import find_duplicate
from robotmem.core.history import applied, next_event
from robotmem.core.records import Memory, Sighting, Version
from robotmem.replication.keepers import standing_for
from robotmem.storage.sql.writer import Writer


def unify(writer: Writer, memory: Memory) -> None:
    """Merges an active fact and its twins into the earliest, which every store picks alike."""
    found = writer.locked_rivals(derive(memory))
    others = [(rival, vector) for rival, vector in found if rival.id != memory.id]
    own_vector = writer.vector(memory.id) if others else None
    twins = [
        rival
        for rival, vector in others
        if find_duplicate(memory, own_vector, [(rival, vector)])
        and _were_learned_apart(writer, *sorted([memory, rival], key=_age))
    ]
    keeper, *later = sorted([memory, *twins], key=_age)
    for twin in later:
        event = next_event(twin, "twin", None, merged_into=keeper.uuid)
        hand_over(writer, writer.change(twin, event))
        version = _with_chosen_labels(keeper.version, twin.version)
        if version != keeper.version:
            keeper = writer.change(keeper, next_event(keeper, "updated", None, version=version))


def hand_over(writer: Writer, twin: Memory) -> None:
    """Each time that a twin was learned is a sighting of its keeper."""
    keeper = standing_for(writer, twin)
    if keeper.id != twin.id:
        first = Sighting(twin.uuid, twin.session_id, twin.position, twin.created_at)
        for sighting in [first, *writer.sightings(twin.id)]:
            writer.add_sighting(keeper.id, sighting)
        for at in (*writer.earlier_accesses(twin.id), twin.accessed_at):
            writer.touch({keeper.id: at})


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
    states = list(accumulate(writer.events(memory.id), applied, initial=memory))[1:] or [memory]
    before = sum(state.updated_at < start for state in states)
    return states[max(before - 1, 0) :]


def _with_chosen_labels(kept: Version, other: Version) -> Version:
    """What a caller said about a twin is not dropped, nor is its protection."""
    inferred = annotate(other.content, other.context)
    takes_category = not kept.protected and (other.protected or other.category != inferred.category)
    chosen_tags = tuple(tag for tag in other.tags if tag not in inferred.tags)
    chosen_confidence = other.confidence if other.confidence != inferred.confidence else 0.0
    return replace(
        kept,
        category=other.category if takes_category else kept.category,
        tags=tuple(dict.fromkeys(kept.tags + chosen_tags)),
        confidence=max(kept.confidence, chosen_confidence),
    )
