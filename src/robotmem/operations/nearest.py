"""`nearest` and `points`: memories by place alone, as arrays."""

import numpy as np

from robotmem.core import inputs, limits, results
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Field
from robotmem.index.follower import Snapshot
from robotmem.operations.series import searching
from robotmem.operations.unknown_paths import doubtful_fields, unknown_paths
from robotmem.operations.values import context_values, times_seen
from robotmem.runtime import Runtime
from robotmem.search.evidence import Floats, Ids
from robotmem.search.finder import Finder
from robotmem.search.selection import Selection
from robotmem.search.space import nearest_to_each
from robotmem.search.steps import nearest_steps
from robotmem.storage.contract import repeatable


@repeatable
def nearest(runtime: Runtime, asked: inputs.Nearest) -> results.NearestMemories:
    if asked.field.in_data:
        return _nearest_steps(runtime, asked)
    _require_room(len(asked.targets), asked)
    dimension = asked.targets.shape[1]
    with runtime.snapshot() as snapshot:
        selection = runtime.selection(snapshot.reader, asked)
        ids, points = _located(snapshot.finder(selection), asked.field, dimension)
        found, distances = nearest_to_each(
            ids, points, asked.targets, asked.n, asked.max_distance, asked.metric
        )
        values, empty = context_values(snapshot, selection, asked.values, found)
        unknown = _unknown(runtime, snapshot, selection, asked.field, dimension, ids, empty)
        seen = times_seen(snapshot.reader, found)
    return {
        "ids": found,
        "distances": distances,
        "times_seen": seen,
        "values": values,
        "unknown_paths": unknown,
    }


@repeatable
def points(runtime: Runtime, asked: inputs.Points) -> results.MemoryPoints:
    with runtime.snapshot() as snapshot:
        selection = runtime.selection(snapshot.reader, asked)
        ids, places = _located(snapshot.finder(selection), asked.field, asked.dimension)
        order = np.argsort(ids)
        ids = ids[order]
        values, empty = context_values(snapshot, selection, asked.values, ids)
        unknown = _unknown(runtime, snapshot, selection, asked.field, asked.dimension, ids, empty)
    return {"ids": ids, "points": places.T[order], "values": values, "unknown_paths": unknown}


def _nearest_steps(runtime: Runtime, asked: inputs.Nearest) -> results.NearestMemories:
    with searching(runtime, asked, asked.targets) as search:
        _require_room(len(search.targets), asked)
        ids, steps, distances = nearest_steps(
            search.steps, search.saved, search.targets, asked.n, asked.max_distance, asked.metric
        )
        values, empty = search.values(asked.values, ids, steps, asked.horizon)
        unknown = search.unknown_paths(empty)
        seen = times_seen(search.snapshot.reader, ids)
    return {
        "ids": ids,
        "steps": steps,
        "distances": distances,
        "times_seen": seen,
        "values": values,
        "unknown_paths": unknown,
    }


def _require_room(targets: int, asked: inputs.Nearest) -> None:
    if targets * (each := asked.n * (asked.horizon or 1)) > limits.NEAREST_RESULTS:
        raise ValidationError(
            f"n: expected at most {limits.NEAREST_RESULTS:,} results in all, "
            f"found {each:,} for each of {targets:,} targets."
        )


def _located(finder: Finder, field: Field, dimension: int) -> tuple[Ids, Floats]:
    ids, places = finder.points(field, dimension)
    kept = np.flatnonzero((ids > 0) & ~np.isnan(places[0]))
    return ids.take(kept), places.take(kept, 1)


def _unknown(
    runtime: Runtime,
    snapshot: Snapshot,
    selection: Selection,
    field: Field,
    dimension: int,
    located: Ids,
    empty: list[Field],
) -> list[str]:
    lengths = {} if len(located) else {field: dimension}
    fields = [*lengths, *empty, *doubtful_fields(selection.filter, has_passed=not lengths)]
    return unknown_paths(runtime, snapshot, selection.collection, fields, lengths)
