"""`prune`."""

import warnings
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from robotmem.core import inputs, results
from robotmem.core.errors import RobotMemWarning, StorageError, ValidationError
from robotmem.core.filters import RECORD_FIELDS, Field, parse_field, tests_in
from robotmem.core.progress import Progress
from robotmem.index.footprint import Footprint
from robotmem.index.saved import IndexFiles, remove_index
from robotmem.replication.pruning import batches, every_sighting, schedule
from robotmem.replication.tokens import sent_until
from robotmem.runtime import Runtime
from robotmem.search.finder import Selection, Sightings
from robotmem.storage.contract import repeatable
from robotmem.storage.sql.connection import Cursor
from robotmem.storage.sql.pruner import Batch
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer

# A store that is too large is taken a little below the size, so that not every call has to.
_GOAL = 0.9
# What remembers the pruned may take a quarter of the size.
_MARK_BYTES, _MARKS_SHARE = 20, 0.25
_MOST_ROUNDS = 6
_EMPTY_BYTES = 200_000


class _Plan(NamedTuple):
    cursor: Cursor
    batches: list[Batch]
    bytes_after: int
    unsent: int
    unknown_paths: list[str]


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
        own = store.read(lambda reader: reader.survey.size_bytes())
        return own + (files.size_bytes() if files else 0)

    before = after = on_the_disk()
    has_work = before > limit or asked.older_than is not None
    index = Footprint.of(files) if files and has_work else Footprint()

    def size() -> int:
        return store.read(lambda reader: reader.survey.size_bytes() + index.bytes_for(reader))

    def shrink() -> None:
        nonlocal asked
        try:
            store.shrink()
        except StorageError:  # The space is used again, and the result tells of the size.
            if not store.knows_its_free_space:  # Going by its size would delete ever more.
                asked = asked.model_copy(update={"max_bytes": None})

    plan = _Plan(0, [], before, 0, [])
    memories = sessions = 0
    if before > limit and not asked.dry_run:
        shrink()
        if size() <= limit < on_the_disk():  # The index has more than it needs.
            remove_index(store)
    # Sizes are estimates, so it may take another round.
    for turn in range(_MOST_ROUNDS if has_work else 0):
        if (after := size()) <= limit and (turn or asked.older_than is None):
            break
        plan = _plan(runtime, asked, index)
        if asked.dry_run:
            memories, sessions = (sum(len(batch[i]) for batch in plan.batches) for i in (0, 1))
            after = plan.bytes_after
        if asked.dry_run or not plan.batches:
            break
        for done, batch in enumerate(plan.batches, 1):
            counts = runtime.write(partial(_delete, batch, plan.cursor))
            memories, sessions = memories + counts[0], sessions + counts[1]
            progress(done, len(plan.batches))
        remove_index(store)
        if asked.max_bytes:
            marks = int(limit * _MARKS_SHARE / _MARK_BYTES) + 1
            runtime.write(partial(lambda count, writer: writer.pruner.keep_marks(count), marks))
        shrink()
        after = size()
        if asked.max_bytes is None:
            break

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
def _plan(runtime: Runtime, asked: inputs.Pruning, index: Footprint) -> _Plan:
    now, order = runtime.now(), asked.order_by or ()
    with runtime.store.snapshot() as reader:
        names = reader.survey.collection_names()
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
                cells = reader.finder(Selection("")).column(field, seen)
                ranks.append((cells.ranks(down), cells.codes > 0))
        used, cursor = reader.survey.used_bytes(), reader.cursor()
        index_bytes = index.bytes_for(reader)
        goal = index.room_for_store(reader, used, _GOAL * (asked.max_bytes or 0))
        overhead = _EMPTY_BYTES + _MARK_BYTES * reader.pruner.count_marks()

    before = asked.older_than and asked.older_than.before(now)
    spared = Sightings(*map(np.concatenate, zip(*kept, strict=True)))
    found = schedule(held, spared, ranks, before, now, used - overhead)
    is_too_large = asked.max_bytes is not None and used + index_bytes > asked.max_bytes
    turns = found.turns_to_free(used - goal if is_too_large else 0)

    unsent = np.union1d(
        held.memories.id[held.memories.is_unsent > 0],
        held.sightings.id[held.sightings.is_unsent > 0],
    )
    return _Plan(
        cursor,
        batches(held, found, turns),
        int((used - found.sizes[found.turns < turns].sum()) * (1 + index_bytes / used)),
        len(unsent),
        unknown,
    )


def _delete(batch: Batch, planned: Cursor, writer: Writer) -> tuple[int, int]:
    return writer.pruner.delete(batch, planned)


def _unknown_paths(
    runtime: Runtime, reader: Reader, collections: list[str], fields: list[Field]
) -> list[str]:
    """A slip would delete what was meant to stay, so a path like one that exists is an error."""

    def exists(field: Field) -> bool:
        return any(reader.finder(Selection(name)).has_path(field) for name in collections)

    unknown = []
    for field in {f.name: replace(f, gaps_are_null=False) for f in fields}.values():
        if field.column in RECORD_FIELDS or exists(field):
            continue
        path = field.name.removeprefix("$session.")
        others = ["$session.outcome_score"] * (path in ("outcome", "score"))
        for spelling in (path, f"$session.{path}"):
            guess = parse_field(spelling, ("keep",))
            others += [spelling] * exists(guess)
            others += [
                p for name in collections for p in runtime.spellings.near(reader.feed, name, guess)
            ]
        if meant := [other for other in others if other != field.name]:
            raise ValidationError(
                f'Expected paths that memories have, found "{field.name}". '
                f'Did you mean "{meant[0]}"? Nothing was pruned.'
            )
        unknown.append(field.name)
    return unknown
