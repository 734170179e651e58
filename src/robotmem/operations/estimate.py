"""`estimate`."""

from dataclasses import replace

import numpy as np

from robotmem.core import inputs, limits, results
from robotmem.core.errors import ValidationError
from robotmem.operations.series import searching
from robotmem.operations.step_trials import step_trials
from robotmem.operations.unknown_paths import doubtful_fields, unknown_paths
from robotmem.runtime import Runtime
from robotmem.search.estimation import Estimated, Trials, estimated
from robotmem.search.evidence import Floats, Ids
from robotmem.search.metric import measurable
from robotmem.search.recency import half_lives
from robotmem.storage.contract import repeatable


@repeatable
def estimate(runtime: Runtime, asked: inputs.Estimating) -> results.Estimates:
    targets, half_life = asked.targets, asked.half_life
    if asked.field.in_data:
        return _over_series(runtime, asked)
    _require_few(targets)
    with runtime.snapshot() as snapshot:
        selection = replace(runtime.selection(snapshot.reader, asked), with_merged=True)
        finder = snapshot.finder(selection)
        seen = finder.sightings()
        ids, points = finder.points(asked.field, targets.shape[1])
        has_point = ~np.isnan(points[0])
        columns = _columns(seen.ids, ids * (has_point & measurable(points, asked.metric)))
        is_placed = columns >= 0

        trials, empty = {}, []
        for field in asked.values:
            cells = finder.cells(field, seen)
            values, rows = cells.arrays(is_placed)
            every = Trials(points, columns, values, rows)
            counted = every.only(is_counted := is_placed & (rows >= 0))
            if half_life is not None:
                ages = half_lives(seen.at[is_counted], half_life, selection.decay.now)
                counted = counted._replace(ages=ages)
            trials[field.name] = counted
            empty += [] if cells.codes.any() else [field]

        lengths = {} if is_placed.any() else {asked.field: targets.shape[1]}
        fields = [*lengths, *empty, *doubtful_fields(selection.filter, bool(len(seen.ids)))]
        unknown = unknown_paths(runtime, snapshot, selection.collection, fields, lengths)
        found = {name: estimated(each, targets, asked.metric) for name, each in trials.items()}
    left_out = {name: len(seen.ids) - len(each.rows) for name, each in trials.items()}
    return _result(found, left_out, unknown)


def _over_series(runtime: Runtime, asked: inputs.Estimating) -> results.Estimates:
    with searching(runtime, asked, asked.targets) as search:
        _require_few(search.targets)
        trials, left_out, empty = step_trials(search, asked)
        unknown = search.unknown_paths(empty)
    found = {name: estimated(each, search.targets, asked.metric) for name, each in trials.items()}
    return _result(found, left_out, unknown)


def _require_few(targets: Floats) -> None:
    if len(targets) > limits.ESTIMATE_TARGETS:
        raise ValidationError(
            f"targets: expected at most {limits.ESTIMATE_TARGETS:,}, found {len(targets):,}."
        )


def _columns(wanted: Ids, ids: Ids) -> Ids:
    """Where each of `wanted` is in `ids`, or -1."""
    column_of = np.full(max(wanted.max(initial=0), ids.max(initial=0)) + 1, -1)
    column_of[ids] = np.arange(len(ids))
    return column_of.take(wanted)


def _result(
    found: dict[str, Estimated], left_out: dict[str, int], unknown: list[str]
) -> results.Estimates:
    distances = np.array([each.distances for each in found.values()])
    # A path without evidence says so itself, and must not hide how near the others' is.
    known = distances[np.isfinite(distances).any(axis=1)]
    farthest: Floats = (known if len(known) else distances).max(axis=0)
    return {
        "values": {name: each.values for name, each in found.items()},
        "spread": {name: each.spread for name, each in found.items()},
        "distances": farthest,
        "left_out": left_out,
        "unknown_paths": unknown,
    }
