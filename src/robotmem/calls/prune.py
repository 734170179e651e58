"""`prune`: checking its paths, planning what goes, and deleting that from this store alone.

It takes whole episodes: each ended session is a unit, and so is each sighting outside them. A
memory goes once all that saw it have gone, and a session once no memory that stays needs it.
"""

from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from robotmem.calls.runtime import Runtime
from robotmem.calls.sync import delivered
from robotmem.core import inputs, results
from robotmem.core.annotation import CATEGORIES
from robotmem.core.documents import dumps, loads_each
from robotmem.core.errors import StorageError, ValidationError, warn
from robotmem.core.filters import RECORD_FIELDS, Among, Compare, Field, leaves, tests_in
from robotmem.core.progress import Progress
from robotmem.core.records import PerceptionType
from robotmem.core.times import earliest_believed
from robotmem.core.values import paths_in
from robotmem.index.saved import Footprint, IndexFiles, remove_index
from robotmem.search.finder import Selection, Sightings
from robotmem.store.contract import Store
from robotmem.store.sql.pruner import Batch, Column
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer

# A store that is too large is taken a little below the size, so that not every call has to.
_GOAL = 0.9
# What remembers the pruned may take a quarter of the size.
_MARK_BYTES, _MARKS_SHARE = 20, 0.25
_MOST_ROUNDS = 6
_EMPTY_BYTES = 200_000
# What a row takes beside its texts, with its indexes and a memory's vector.
_MEMORY_BYTES, _SESSION_BYTES, _SIGHTING_BYTES = 900, 220, 110
# Deleting writes to the log, on a disk that may be nearly full, and others wait meanwhile.
_BATCH_BYTES, _BATCH_RECORDS = 4 << 20, 500
_NEVER = np.iinfo(np.int64).max
_BUILT_IN = ["$session.outcome_score", "$session.id", *(f"${name}" for name in RECORD_FIELDS)]
_NAMES: dict[str, list[Any]] = {
    "type": ["fact", "perception"],
    "perception_type": [*get_args(PerceptionType), None],
    "category": [*CATEGORIES, None],
}


def prune(runtime: Runtime, asked: inputs.Pruning, progress: Progress) -> results.Pruned:
    if asked.max_bytes is None and asked.older_than is None:
        raise ValidationError("Expected max_bytes or older_than, found neither.")
    store, limit = runtime.store, asked.max_bytes or np.inf
    if not asked.dry_run:
        store.require_writable()

    if runtime.index:
        runtime.index.wait_for_loader()
    files = IndexFiles.of(store)

    def on_the_disk() -> int:
        return store.size_bytes() + (files.size_bytes() if files else 0)

    before = after = on_the_disk()
    has_work = before > limit or asked.older_than is not None
    unknown = store.read(partial(_check_paths, asked, has_work or asked.dry_run))
    index = Footprint.of(files) if files and has_work else Footprint()

    def size() -> int:
        return store.read(lambda reader: reader.db.size_bytes() + index.bytes_for(reader))

    def shrink() -> None:
        nonlocal asked
        try:
            store.shrink()
        except StorageError:  # The space is used again, and the result tells of the size.
            if not store.file:  # A server's size counts free space, so ever more would be deleted.
                asked = asked.model_copy(update={"max_bytes": None})

    def planned(reader: Reader) -> tuple[_Plan, int, int]:
        """With the number of turns that are to go, and the size that they leave."""
        plan, most = _Plan(store, asked, runtime.now(), reader), asked.max_bytes
        used, index_bytes = plan.used, index.bytes_for(reader)
        goal = index.room_for_store(reader, used, _GOAL * (most or 0))
        turns = plan.turns_to_free(used - goal if most and used + index_bytes > most else 0)
        left = used - plan.sizes[plan.turns < turns].sum()
        return plan, turns, int(left * (1 + index_bytes / used))

    memories = sessions = unsent = 0
    if before > limit and not asked.dry_run:
        shrink()
        if size() <= limit < on_the_disk():  # The index has more than it needs.
            remove_index(store)
    # Sizes are estimates, so it may take another round.
    for turn in range(_MOST_ROUNDS if has_work else 0):
        if (after := size()) <= limit and (turn or asked.older_than is None):
            break
        plan, turns, bytes_left = store.read(planned)
        batches, unsent = plan.batches(turns), plan.unsent
        if asked.dry_run:
            memories, sessions = (sum(len(batch[i]) for batch in batches) for i in (0, 1))
            after = bytes_left
        if asked.dry_run or not batches:
            break
        for done, batch in enumerate(batches, 1):
            counts = runtime.write(partial(plan.delete, batch))
            memories, sessions = memories + counts[0], sessions + counts[1]
            progress(done, len(batches))
        remove_index(store)
        if asked.max_bytes:
            marks = int(limit * _MARKS_SHARE / _MARK_BYTES) + 1
            runtime.write(partial(lambda count, writer: writer.pruner.keep_marks(count), marks))
        shrink()
        after = size()
        if asked.max_bytes is None:
            break

    fleet = store.read(lambda reader: reader.pruner.fleet())
    if after > limit and not asked.dry_run:
        advice = f" To send it, sync with {fleet.name}." if fleet and fleet.name else ""
        advice += " sync(db, fleet=True) names another fleet."
        warn(
            f"prune did not bring {store.name} down to {limit:,} bytes. What is left is protected, "
            "kept or not sent to the fleet yet, or the space could not be given back."
            + (advice if unsent else "")
        )
    return {
        "memories": memories,
        "sessions": sessions,
        "bytes_before": before,
        "bytes_after": after,
        "reached": after <= limit,
        "unsent": unsent,
        "fleet": (fleet and fleet.name) or None,
        "unknown_paths": unknown,
        "dry_run": asked.dry_run,
    }


def _check_paths(asked: inputs.Pruning, may_delete: bool, reader: Reader) -> list[str]:
    """Refuses a slip in `keep` or `order_by`, which would delete what was meant to stay.

    It returns the paths that nothing has while there is nothing to delete, as in a new store.
    """
    named = [("keep", test.field, _compared_by(test)) for test in tests_in(asked.keep)]
    named += [("order_by", field, []) for field, _ in asked.order_by or () if field.name != "at"]
    unknown: dict[str, None] = {}
    for argument, field, values in named:
        if (names := _NAMES.get(field.column)) and (odd := [v for v in values if v not in names]):
            raise ValidationError(
                f'keep["{field.name}"]: expected one of {dumps(names)}, found {dumps(odd[0])}. '
                "Nothing was pruned."
            )
        wanted = _types(values)
        stored = _stored_types(reader, field, wanted)
        if stored is None:
            meant = _meant_by(reader, field)
            if (may_delete and not reader.is_only_from(())) or f"${field.name}" == meant:
                raise ValidationError(
                    f'{argument}: expected a path that this store has, found "{field.name}". '
                    + (f'Did you mean "{meant}"? ' if meant else "")
                    + "Nothing was pruned."
                )
            unknown[field.name] = None
        elif stored and (slips := wanted - stored):
            raise ValidationError(
                f'keep["{field.name}"]: expected {" or ".join(sorted(stored)[:5])}, as is stored '
                f"there, found {min(slips)}, which no stored value would match. Nothing was pruned."
            )
    return list(unknown)


def _compared_by(test: object) -> list[Any]:
    if isinstance(test, Among):
        return [*test.numbers, *test.texts, *test.moments, *loads_each(test.keys)]
    return [test.bound] if isinstance(test, Compare) else []


def _stored_types(reader: Reader, field: Field, wanted: set[str]) -> set[str] | None:
    """It stops once it has met all of `wanted`. None if nothing has the path."""
    if field.column != "context":
        types = {"id": {"a number"}, "outcome_score": {"a number"}, "tags": {"text", "[text]"}}
        return types.get(field.column, {"text"})
    found: set[str] | None = None
    for values in filter(None, reader.pruner.values(replace(field, gaps_are_null=False))):
        found = (found or set()) | _types(leaves(values))
        if wanted <= found:
            break
    return found


def _types(values: Iterable[Any]) -> set[str]:
    """Null and an empty list stand for no value, so they go with any type."""
    return {_type(value) for value in values if value not in (None, [])}


def _type(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{dumps(k)}: {_type(value[k])}" for k in sorted(value)) + "}"
    if isinstance(value, list):
        return f"[{', '.join(sorted(set(map(_type, value))))}]"
    return {bool: "a boolean", str: "text", type(None): "null"}.get(type(value), "a number")


def _meant_by(reader: Reader, field: Field) -> str | None:
    """The known path that is most like this one, whatever either has in front."""
    known = dict.fromkeys(_BUILT_IN)
    newest = list(range(reader.feed.last_id(), 0, -1)[:1000])
    for prefix in ("", "$session."):
        for context in reader.feed.contexts(newest, of_sessions=bool(prefix)):
            known.update(dict.fromkeys(paths_in(context, prefix)))
    last = field.keys[-1].lower()
    endings = {path.rpartition(".")[2].lstrip("$").lower(): path for path in reversed(known)}
    near = get_close_matches(last, endings, 1, 0.7) or [e for e in endings if last in e.split("_")]
    return endings[near[0]] if near else None


class _Plan:
    """For each memory, further sighting and session: its turn to go, and the bytes that frees."""

    def __init__(self, store: Store, asked: inputs.Pruning, now: int, reader: Reader) -> None:
        self._held = reader.pruner.holdings(store.as_fleet(reader), delivered(reader), now)
        self._cursor = reader.cursor()
        memories, further, sessions, links = self._held
        count, first = len(memories.id), (memories.id, memories.session, memories.created_at)
        again = further.id, further.session, further.at
        seen = self._seen = Sightings(*map(np.append, first, again))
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
        latest = memories.created_at.copy()
        np.maximum.at(latest, owner, seen.at)
        updated = np.flatnonzero(memories.last_seen > latest)
        np.maximum.at(times, unit[updated], memories.last_seen[updated])
        is_overdue = times < (asked.older_than.before(now) if asked.older_than else -_NEVER)
        keys = [_ranks(reader, seen, unit, len(times), *each) for each in asked.order_by or ()]
        turns = np.lexsort((times, *keys[::-1], ~is_overdue)).argsort()
        turns[: len(owner)] = turns.take(unit)

        is_unsent = np.concatenate((memories.is_unsent, further.is_unsent)) > 0
        self.unsent, kept = len(np.unique(seen.ids[is_unsent])), reader.pruner.passing(asked.keep)
        is_kept = is_unsent | np.isin(seen.ids, kept[0])
        is_spared = np.append(is_kept, sessions.is_latest | sessions.is_unsent)
        turns[np.flatnonzero(is_spared)] = turns[np.flatnonzero(memories.is_protected)] = _NEVER
        turns[episode[is_unsent]] = turns[_places(sessions.key, kept[1]) + len(owner)] = _NEVER
        turns[is_open] = _NEVER
        # A memory's place is that of its first sighting.
        np.maximum.at(turns, owner[count:], turns[count : len(owner)].copy())
        # A keeper outlasts what was merged into it, and a replacement what it replaces.
        pairs = np.stack((memories.id, memories.keeper))[:, memories.keeper > 0]
        merged, keepers = memories.id.searchsorted(np.hstack((pairs, links)))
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
        np.add.at(sizes, unit[count:], _SIGHTING_BYTES + further.text_bytes)
        self.used = reader.db.size_bytes() - reader.db.free_bytes()
        overhead = _EMPTY_BYTES + _MARK_BYTES * reader.pruner.count_marks()
        sizes *= max(self.used - overhead - memories.payload_bytes.sum(), 0) / max(sizes.sum(), 1)
        sizes[:count] += memories.payload_bytes
        turns[count : len(owner)][~is_loose[count:]] = _NEVER  # These go with their sessions.
        # The first `overdue` turns are for units that are too old.
        self.turns, self.sizes, self._overdue = turns, sizes, int(is_overdue.sum())

    def delete(self, batch: Batch, writer: Writer) -> tuple[int, int]:
        return writer.pruner.delete(batch, self._cursor)

    def turns_to_free(self, needed: float) -> int:
        goes = self.turns < _NEVER
        freed = np.cumsum(np.bincount(self.turns[goes], self.sizes[goes]))
        wanted = min(int(freed.searchsorted(needed)) + 1, len(freed)) if needed > 0 else 0
        return max(wanted, self._overdue)

    def batches(self, turns: int) -> list[Batch]:
        """All that goes in the first `turns`, in order: what is merged, its keeper, the session."""
        memories, further, sessions, _ = self._held
        count, seen = len(memories.id), self._seen
        going = np.flatnonzero(self.turns < turns)
        is_merged = np.isin(going, np.flatnonzero(memories.keeper))
        going = going[np.lexsort((~is_merged, self.turns[going]))]
        # Repeats go by time, so none goes that is as late as one of its memory's that stays.
        is_loose = ~np.isin(further.session, sessions.key[sessions.is_open == 0])
        stays = np.flatnonzero(is_loose & (self.turns[count : len(seen.ids)] >= turns))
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

        load = np.cumsum(np.maximum(self.sizes[going] / _BATCH_BYTES, 1 / _BATCH_RECORDS))
        parts = np.split(going, np.flatnonzero(np.diff(load.astype(int))) + 1)
        return [batch(part) for part in parts if len(part)]


def _places(keys: Column, wanted: Column) -> NDArray[np.intp]:
    """One past the last for the key 0."""
    return np.where(wanted, keys.searchsorted(wanted), len(keys))


def _ranks(
    reader: Reader, seen: Sightings, unit: Column, units: int, field: Field, down: bool
) -> Column:
    """A unit waits for the last of its sightings. One without a value waits for all that have."""
    if field.name == "at":
        ranks = np.unique(-seen.at if down else seen.at, return_inverse=True)[1]
    else:
        cells = reader.finder(Selection("")).column(field, seen)
        ranks = np.where(cells.codes > 0, cells.ranks(down), -1)
    found = np.full(units, -1)
    np.maximum.at(found, unit, ranks)
    return np.where(found < 0, _NEVER, found)
