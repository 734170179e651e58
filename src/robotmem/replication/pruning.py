"""Which records a `prune` takes.

It takes whole episodes: each ended session is a unit, and so is each sighting outside them. A
memory goes once all that saw it have gone, and a session once no memory that stays needs it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.clocks import earliest_believed
from robotmem.search.finder import Sightings
from robotmem.storage.sql.pruner import Batch, Column, Holdings

Flags = NDArray[np.bool_]
# What a row takes beside its texts, with its indexes and a memory's vector.
_MEMORY_BYTES, _SESSION_BYTES, _SIGHTING_BYTES = 900, 220, 110
# Deleting writes to the log, on a disk that may be nearly full, and others wait meanwhile.
_BATCH_BYTES, _BATCH_RECORDS = 4 << 20, 500
_NEVER = np.iinfo(np.int64).max


class Schedule(NamedTuple):
    """For each memory, further sighting and session: its turn to go, and the bytes that frees."""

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
    # Units, turns and sizes have a place for each sighting, then each session, then for none.
    episode = _places(sessions.key, seen.sessions) + len(owner)
    is_open = np.concatenate((np.zeros(len(owner), bool), sessions.is_open > 0, [True]))
    is_loose = is_open.take(episode)
    unit = np.where(is_loose, np.arange(len(owner)), episode)

    # What an unset clock dated is as old as its first access by a set one.
    floor = earliest_believed(now)
    accessed = np.where(memories.accessed_at < floor, now, memories.accessed_at)
    times = np.concatenate((np.full(len(owner), -_NEVER), sessions.at, [0]))
    np.maximum.at(times, unit, np.where(seen.at < floor, accessed.take(owner), seen.at))
    updated = np.flatnonzero(memories.last_seen > _latest(owner, seen.at))
    np.maximum.at(times, unit[updated], memories.last_seen[updated])
    is_overdue = times < (-_NEVER if before is None else before)
    keys = [_unit_ranks(len(times), unit, *each) for each in ranks]
    turns = np.lexsort((times, *keys[::-1], ~is_overdue)).argsort()
    turns[: len(owner)] = turns.take(unit)

    is_unsent = np.concatenate((memories.is_unsent, further.is_unsent)) > 0
    is_spared = np.append(
        is_unsent | np.isin(seen.ids, kept.ids), sessions.is_latest | sessions.is_unsent
    )
    turns[np.flatnonzero(is_spared)] = turns[np.flatnonzero(memories.is_protected)] = _NEVER
    turns[episode[is_unsent]] = turns[_places(sessions.key, kept.sessions) + len(owner)] = _NEVER
    turns[is_open] = _NEVER
    # A memory's place is that of its first sighting.
    np.maximum.at(turns, owner[count:], turns[count : len(owner)].copy())
    merged = np.flatnonzero(memories.keeper)
    keepers = memories.id.searchsorted(memories.keeper[merged])
    while (turns[merged] > turns[keepers]).any():
        np.maximum.at(turns, keepers, turns[merged])
    # A memory needs its first session, and the sighting that last saw what it says now.
    current = np.flatnonzero(np.concatenate((np.ones(count), further.is_current)))
    current = current[np.lexsort((seen.at[current], owner[current]))]
    is_last = np.diff(owner[current], append=-1) != 0
    needed = np.concatenate((np.arange(count), current[is_last]))
    np.maximum.at(turns, episode[needed], turns[owner[needed]])
    turns[needed] = turns[owner[needed]]

    sizes = np.zeros(len(turns))
    sizes[:count] = memories.text_bytes + _MEMORY_BYTES
    sizes[len(owner) : -1] = sessions.text_bytes + _SESSION_BYTES
    np.add.at(sizes, unit[count:], _SIGHTING_BYTES)
    sizes *= max(used_bytes - memories.payload_bytes.sum(), 0) / max(sizes.sum(), 1)
    sizes[:count] += memories.payload_bytes
    turns[count : len(owner)][~is_loose[count:]] = _NEVER  # These go with their sessions.
    return Schedule(turns, sizes, int(is_overdue.sum()))


def batches(held: Holdings, found: Schedule, turns: int) -> list[Batch]:
    """All that goes in the first `turns`, in order: what is merged, its keeper, the session."""
    memories, further, sessions = held
    count, seen = len(memories.id), every_sighting(held)
    going = np.flatnonzero(found.turns < turns)
    is_merged = np.isin(going, np.flatnonzero(memories.keeper))
    going = going[np.lexsort((~is_merged, found.turns[going]))]
    # Repeats go by time, so none goes that is as late as one of its memory's that stays.
    is_loose = ~np.isin(further.session, sessions.key[sessions.is_open == 0])
    stays = np.flatnonzero(is_loose & (found.turns[count : len(seen.ids)] >= turns))
    limits = np.full(count, _NEVER)
    np.minimum.at(limits, memories.id.searchsorted(further.id[stays]), further.at[stays] - 1)
    until = np.minimum(seen.at, limits.take(memories.id.searchsorted(seen.ids)))

    def batch(part: NDArray[np.intp]) -> Batch:
        repeats = part[(part >= count) & (part < len(seen.ids))]
        return Batch(
            memories.id[part[part < count]].tolist(),
            sessions.key[part[part >= len(seen.ids)] - len(seen.ids)].tolist(),
            dict(sorted(zip(seen.ids[repeats].tolist(), until[repeats].tolist(), strict=True))),
        )

    load = np.cumsum(np.maximum(found.sizes[going] / _BATCH_BYTES, 1 / _BATCH_RECORDS)).astype(int)
    return [batch(part) for part in np.split(going, np.flatnonzero(np.diff(load)) + 1) if len(part)]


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
