"""`prune`."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robotmem.core import inputs, results
from robotmem.core.errors import RobotMemWarning, StorageError, ValidationError
from robotmem.core.filters import RECORD_FIELDS, Field, tests_in
from robotmem.core.progress import Progress
from robotmem.replication.pruning import every_sighting, schedule
from robotmem.replication.tokens import sent_until
from robotmem.runtime import Runtime
from robotmem.search.evidence import Ids, Sightings
from robotmem.search.selection import Selection
from robotmem.storage.contract import repeatable
from robotmem.storage.sql.connection import Cursor
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer

# A store that is too large is taken a little below the size, so that not every call has to.
_GOAL = 0.9
# What remembers the pruned may take a quarter of the size.
_MARK_BYTES, _MARKS_SHARE = 20, 0.25
# Deleting writes to the log, on a disk that may be nearly full, and others wait meanwhile.
_BATCH_BYTES, _BATCH_RECORDS = 4 << 20, 500
_MOST_ROUNDS = 6
_EMPTY_BYTES = 200_000


class _Plan(NamedTuple):
    cursor: Cursor
    # Ids of memories, and keys of sessions.
    batches: list[tuple[list[int], list[int]]]
    bytes_after: int
    unsent: int
    unknown_paths: list[str]


def prune(runtime: Runtime, asked: inputs.Pruning, progress: Progress) -> results.Pruned:
    if asked.max_bytes is None and asked.older_than is None:
        raise ValidationError("Expected max_bytes or older_than, found neither.")
    store, limit = runtime.store, asked.max_bytes or np.inf
    if not asked.dry_run:
        store.require_writable()

    def size() -> int:
        return store.read(lambda reader: reader.survey.size_bytes())

    def shrink() -> None:
        with suppress(StorageError):  # The space is used again, and the result tells of the size.
            store.shrink()

    before = after = size()
    plan = _Plan(0, [], before, 0, [])
    memories = sessions = 0
    if before > limit and not asked.dry_run:
        shrink()
    # Sizes are estimates, so it may take another round.
    for turn in range(_MOST_ROUNDS):
        if (after := size()) <= limit and (turn or asked.older_than is None):
            break
        plan = _plan(runtime, asked)
        if asked.dry_run:
            memories, sessions = (sum(len(batch[i]) for batch in plan.batches) for i in (0, 1))
            after = plan.bytes_after
        if asked.dry_run or not plan.batches:
            break
        for done, batch in enumerate(plan.batches, 1):
            counts = runtime.write(partial(_delete, *batch, plan.cursor))
            memories, sessions = memories + counts[0], sessions + counts[1]
            progress(done, len(plan.batches))
        if asked.max_bytes:
            marks = int(limit * _MARKS_SHARE / _MARK_BYTES) + 1
            runtime.write(partial(lambda count, writer: writer.pruner.keep_marks(count), marks))
        shrink()
        after = size()

    if after > limit and not asked.dry_run:
        warnings.warn(
            f"prune did not bring {store.name} down to {limit:,} bytes. What is left is protected, "
            "kept or not sent yet, or the space could not be given back.",
            RobotMemWarning,
            stacklevel=3,
        )
    return {
        "memories": memories,
        "sessions": sessions,
        "bytes_before": before,
        "bytes_after": after,
        "reached": after <= limit,
        "unsent": plan.unsent,
        "unknown_paths": plan.unknown_paths,
        "dry_run": asked.dry_run,
    }


@repeatable
def _plan(runtime: Runtime, asked: inputs.Pruning) -> _Plan:
    now, order = runtime.now(), asked.order_by or ()
    with runtime.store.snapshot() as reader:
        names = [row[0] for row in reader.survey.collections()]
        fields = [test.field for test in tests_in(asked.keep)]
        fields += [field for field, _ in order if field.name != "at"]
        unknown = _unknown_paths(runtime, reader, names, fields)
        held = reader.pruner.holdings(sent_until(reader.syncs()), now)
        kept = [Sightings(*np.zeros((3, 0), np.int64))]
        for name in names if asked.keep else ():
            kept.append(reader.finder(Selection(name, asked.keep, with_merged=True)).sightings())
        seen, ranks = every_sighting(held), []
        for field, down in order:
            if field.name == "at":
                rank = np.unique(-seen.at if down else seen.at, return_inverse=True)[1]
                ranks.append((rank, np.ones(len(rank), bool)))
            else:
                cells = reader.finder(Selection("")).cells(field, seen)
                ranks.append((cells.ranks(down), cells.codes > 0))
        used, cursor = reader.survey.used_bytes(), reader.cursor()
        overhead = _EMPTY_BYTES + _MARK_BYTES * reader.pruner.count_marks()

    before = asked.older_than and asked.older_than.before(now)
    spared = Sightings(*map(np.concatenate, zip(*kept, strict=True)))
    found = schedule(held, spared, ranks, before, now, used - overhead)
    is_too_large = asked.max_bytes is not None and used > asked.max_bytes
    turns = found.turns_to_free(used - _GOAL * (asked.max_bytes or 0) if is_too_large else 0)

    count, going = len(held.memories.id), np.flatnonzero(found.turns < turns)
    # Within a turn: what is merged, then its keeper, then the session.
    is_merged = np.append(held.memories.keeper > 0, np.zeros(len(held.sessions.key), bool))
    going = going[np.lexsort((~is_merged[going], found.turns[going]))]
    numbers: Ids = np.concatenate((held.memories.id, held.sessions.key))
    load = np.cumsum(np.maximum(found.sizes[going] / _BATCH_BYTES, 1 / _BATCH_RECORDS)).astype(int)
    batches = [
        (numbers[part[part < count]].tolist(), numbers[part[part >= count]].tolist())
        for part in np.split(going, np.flatnonzero(np.diff(load)) + 1)
        if len(part)
    ]
    unsent = np.union1d(
        held.memories.id[held.memories.is_unsent > 0],
        held.sightings.id[held.sightings.is_unsent > 0],
    )
    return _Plan(cursor, batches, int(used - found.sizes[going].sum()), len(unsent), unknown)


def _delete(ids: list[int], keys: list[int], planned: Cursor, writer: Writer) -> tuple[int, int]:
    return writer.pruner.delete(ids, keys, planned)


def _unknown_paths(
    runtime: Runtime, reader: Reader, collections: list[str], fields: list[Field]
) -> list[str]:
    """Here a misspelling would delete what was meant to stay, so it is an error."""
    finders = {name: reader.finder(Selection(name)) for name in collections}
    unknown = []
    for field in {f.name: replace(f, gaps_are_null=False) for f in fields}.values():
        if field.column in RECORD_FIELDS or any(f.has_path(field) for f in finders.values()):
            continue
        for name in collections:
            for near in runtime.spellings.near(reader.feed, name, field):
                if near != field.name:
                    raise ValidationError(
                        f'Expected paths that memories have, found "{field.name}". '
                        f'Did you mean "{near}"? Nothing was pruned.'
                    )
        unknown.append(field.name)
    return unknown
