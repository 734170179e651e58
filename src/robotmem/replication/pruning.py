"""Which records a `prune` takes.

It takes whole episodes: each ended session is a unit, and so is what a memory has outside them. A
memory goes once all that saw it have gone, and a session once no memory that stays needs it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.clocks import earliest_believed
from robotmem.search.evidence import Sightings
from robotmem.storage.sql.pruner import Column, Holdings

Flags = NDArray[np.bool_]
# What a row takes beside its texts, with its indexes and a memory's vector.
_MEMORY_BYTES, _SESSION_BYTES, _SIGHTING_BYTES = 900, 220, 110
_NEVER = np.iinfo(np.int64).max


class Schedule(NamedTuple):
    """For each memory and each session, the turn at which it goes, and the bytes that frees."""

    turns: Column
    sizes: NDArray[np.float64]
    # How many of the first turns are for units that are too old.
    overdue: int

    def turns_to_free(self, needed: float) -> int:
        goes = self.turns < _NEVER
        freed = np.cumsum(np.bincount(self.turns[goes], self.sizes[goes]))
        wanted = min(int(freed.searchsorted(needed)) + 1, len(freed)) if needed > 0 else 0
        return max(wanted, self.overdue)


def every_sighting(held: Holdings) -> Sightings:
    first, further = held.memories, held.sightings
    pairs = (first.id, further.id), (first.session, further.session), (first.created_at, further.at)
    return Sightings(*map(np.concatenate, pairs))


def schedule(
    held: Holdings,
    kept: Sightings,
    ranks: list[tuple[NDArray[np.intp], Flags]],
    before: int | None,
    now: int,
    used_bytes: int,
) -> Schedule:
    """`kept` are to stay. `ranks` order `every_sighting`, and say which of them have a value."""
    memories, further, sessions = held
    count, seen = len(memories.id), every_sighting(held)
    owner = memories.id.searchsorted(seen.ids)
    # Units, like turns and sizes, are numbered as the memories and then as the sessions.
    episode = _places(sessions.key, seen.sessions) + count
    is_open = np.concatenate((np.zeros(count, bool), sessions.is_open > 0, [True]))
    unit = np.where(is_open.take(episode), owner, episode)

    # What an unset clock dated is as old as its first access by a set one.
    floor = earliest_believed(now)
    accessed = np.where(memories.accessed_at < floor, now, memories.accessed_at)
    at = np.where(seen.at < floor, accessed.take(owner), seen.at)
    times = np.concatenate((np.full(count, -_NEVER), sessions.at))
    np.maximum.at(times, unit, at)
    updated = np.flatnonzero(memories.last_seen > _latest(owner, seen.at))
    np.maximum.at(times, unit[updated], memories.last_seen[updated])
    is_overdue = times < (-_NEVER if before is None else before)
    keys = [_unit_ranks(len(times), unit, *each) for each in ranks]
    turn_of = np.lexsort((times, *keys[::-1], ~is_overdue)).argsort()

    turns = np.concatenate((np.zeros(count, np.int64), turn_of[count:], [0]))
    np.maximum.at(turns, owner, turn_of.take(unit))
    is_unsent = np.concatenate((memories.is_unsent, further.is_unsent)) > 0
    is_spared = np.concatenate(
        (memories.is_protected, sessions.is_latest | sessions.is_unsent, [0])
    )
    turns[is_spared > 0] = _NEVER
    turns[owner[is_unsent]] = turns[episode[is_unsent]] = _NEVER
    turns[memories.id.searchsorted(kept.ids)] = _NEVER
    turns[_places(sessions.key, kept.sessions) + count] = _NEVER
    turns[is_open] = _NEVER

    merged = np.flatnonzero(memories.keeper)
    keepers = memories.id.searchsorted(memories.keeper[merged])
    while (turns[merged] > turns[keepers]).any():
        np.maximum.at(turns, keepers, turns[merged])
    # A memory needs its first session, and the one that last saw what it says now.
    current = np.flatnonzero(np.concatenate((np.ones(count), further.is_current)))
    current = current[np.lexsort((seen.at[current], owner[current]))]
    is_last = np.diff(owner[current], append=-1) != 0
    needed = np.concatenate((np.arange(count), current[is_last]))
    np.maximum.at(turns, episode[needed], turns[owner[needed]])

    sizes = np.concatenate(
        (memories.text_bytes + _MEMORY_BYTES, sessions.text_bytes + _SESSION_BYTES)
    ).astype(float)
    np.add.at(sizes, unit[count:], _SIGHTING_BYTES)
    sizes *= max(used_bytes - memories.payload_bytes.sum(), 0) / max(sizes.sum(), 1)
    sizes[:count] += memories.payload_bytes
    return Schedule(turns[:-1], sizes, int(is_overdue.sum()))


def _places(keys: Column, wanted: Column) -> NDArray[np.intp]:
    """One past the last for the key 0."""
    return np.where(wanted, keys.searchsorted(wanted), len(keys))


def _latest(owner: NDArray[np.intp], at: Column) -> Column:
    latest = np.full(owner.max(initial=-1) + 1, -_NEVER)
    np.maximum.at(latest, owner, at)
    return latest


def _unit_ranks(units: int, unit: NDArray[np.intp], ranks: NDArray[np.intp], has: Flags) -> Column:
    """A unit waits for the last of its sightings. One without a value waits for all that have."""
    found = np.full(units, -1)
    np.maximum.at(found, unit[has], ranks[has])
    return np.where(found < 0, _NEVER, found)
