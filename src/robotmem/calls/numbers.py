"""The calls that read numbers: `count`, `table`, `summarize`, `points`, `nearest`, `estimate` and
`match`. Each selects its memories, reads columns of them, and computes its result.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.calls.runtime import Runtime
from robotmem.calls.selected import Selected, selecting
from robotmem.calls.series import selecting_steps, step_trials
from robotmem.core import inputs, limits, results
from robotmem.core.clocks import EARLIEST
from robotmem.core.errors import ValidationError
from robotmem.core.times import isos
from robotmem.core.values import leaves
from robotmem.search import Floats, Ids, Places
from robotmem.search.categorical import Categorical
from robotmem.search.distances import measurable
from robotmem.search.estimation import Trials, estimated
from robotmem.search.motion import best_stretches
from robotmem.search.space import nearest_to_each
from robotmem.search.statistics import distinct, half_lives, means
from robotmem.search.steps import nearest_steps
from robotmem.store.contract import repeatable
from robotmem.store.sql.reader import Reader

_OWN_COLUMNS = ("id", "at", "session_id")
_PAGE = 1000


@repeatable
def count(runtime: Runtime, asked: inputs.Narrowing) -> int:
    conditions = asked.context_filter, asked.session_id, asked.since, asked.until
    if conditions == (None,) * 4 and not asked.min_confidence:  # The store keeps this number.
        return runtime.store.read(lambda r: r.active_count(runtime.scope(r, asked)[0]))
    with selecting(runtime, asked) as selected:
        total = selected.finder.count()
        selected.unknown_paths(total > 0, always_warns=True)  # A number has no place for them.
    return total


@repeatable
def table(runtime: Runtime, asked: inputs.Tabling) -> results.Table:
    with selecting(runtime, asked, with_merged=True) as selected:
        seen = selected.sightings()
        own, order = {"id": seen.ids, "at": seen.at}, asked.order_by or ()
        fields = [*(asked.paths or ()), *(field for field, _ in order if field.name not in own)]
        _require_cells(len(seen.ids), len(fields))
        columns = {field: selected.column(field) for field in fields}
        ranks = [
            own[field.name] * (1 - 2 * down) if field.name in own else columns[field].ranks(down)
            for field, down in order
        ]
        rows = np.lexsort((seen.sessions, seen.ids, seen.at, *ranks[::-1]))[: asked.n]

        ids, keys, at = seen.take(rows)
        session_ids = selected.reader.feed.session_ids(np.unique(keys).tolist())
        result = results.Table(
            id=ids.tolist(), at=isos(at), session_id=list(map(session_ids.get, keys.tolist()))
        )
        if asked.paths is None:
            values = _all_values(selected.reader, result["id"])
        else:
            values = {field.name: columns[field].values(rows) for field in asked.paths}
        for name, column in values.items():
            result[f"context.{name}" if name in _OWN_COLUMNS else name] = column
        result.unknown_paths = selected.unknown_paths(len(ids) > 0)
    return result


def _all_values(reader: Reader, ids: list[int]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for start in range(0, len(ids), _PAGE):
        page = ids[start : start + _PAGE]
        contexts = {m.id: m.version.context for m in reader.memories(list(set(page)))}
        for row, memory_id in enumerate(page, start):
            for path, value in leaves(contexts[memory_id]):
                if path not in columns:
                    _require_cells(len(ids), len(columns) + 1)
                    columns[path] = [None] * len(ids)
                columns[path][row] = value
    return columns


def _require_cells(rows: int, columns: int) -> None:
    if rows * columns > limits.TABLE_CELLS:
        raise ValidationError(
            f"paths: expected at most {limits.TABLE_CELLS:,} values, found {columns:,} or more "
            f"for each of {rows:,} sightings. Name fewer paths, or filter."
        )


class GroupedTrials(NamedTuple):
    """The sightings that count, each with its value, time, session's key and group's number."""

    values: Floats
    at: NDArray[np.int64]
    sessions: Ids
    groups: NDArray[np.intp]
    # For each path of `by`, each group's value.
    names: list[list[Any]]
    now: int
    left_out: int
    unknown_paths: list[str]


def summarize(runtime: Runtime, asked: inputs.Summarizing, by_several: bool) -> results.Summarized:
    trials = trials_of(runtime, asked)
    groups = groups_of(trials, asked.half_life, by_several) if len(trials.values) else []
    # Rounded, as the last bits of a sum must not decide between equals.
    groups.sort(
        key=lambda g: (
            float(f"{g['mean']:.12g}"),
            round(g["weight"], 9),
            g["last_seen"],
            str(g["by"]),
        ),
        reverse=True,
    )
    return {"groups": groups, "left_out": trials.left_out, "unknown_paths": trials.unknown_paths}


@repeatable
def trials_of(runtime: Runtime, asked: inputs.Summarizing) -> GroupedTrials:
    with selecting(runtime, asked, with_merged=True) as selected:
        seen, values = selected.sightings(), selected.column(asked.path).numbers()
        labels = [selected.column(field) for field in asked.by or ()]
        is_counted = ~np.isnan(values)
        for label in labels:
            is_counted &= label.codes > 0
        counted = np.flatnonzero(is_counted)
        groups, examples = _grouped(labels, counted) if len(counted) else (counted, counted)
        return GroupedTrials(
            values.take(counted),
            seen.at.take(counted),
            seen.sessions.take(counted),
            groups,
            names=[label.values(examples) for label in labels],
            now=selected.selection.decay.now,
            left_out=len(values) - len(counted),
            unknown_paths=selected.unknown_paths(len(values) > 0),
        )


def groups_of(
    trials: GroupedTrials, half_life: int | None, by_several: bool
) -> list[results.Group]:
    """In the order of their numbers. There must be a trial."""
    found = means(trials.values, trials.groups, half_lives(trials.at, half_life, trials.now))
    latest = np.full(len(found.size), EARLIEST)
    np.maximum.at(latest, trials.groups, trials.at)
    rows = zip(*(column.tolist() for column in found), isos(latest), *trials.names, strict=True)
    return [
        {
            "by": name if by_several else name[0] if name else None,
            "count": count,
            "weight": weight,
            "mean": mean,
            "low": low if np.isfinite(low) else None,
            "high": high if np.isfinite(high) else None,
            "last_seen": last_seen,
        }
        for count, weight, mean, low, high, last_seen, *name in rows
    ]


def _grouped(
    labels: list[Categorical], counted: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The number of each counted sighting's group, and one sighting of each group."""
    groups = np.zeros(len(counted), np.intp)
    for codes, dictionary in labels:
        keys = groups * len(dictionary.values) + dictionary.groups.take(codes.take(counted))
        groups = distinct(keys)[1]
    examples = np.zeros(groups.max() + 1, np.intp)
    examples[groups] = counted
    return groups, examples


@repeatable
def points(runtime: Runtime, asked: inputs.Points) -> results.MemoryPoints:
    with selecting(runtime, asked) as selected:
        ids, places = selected.points(asked.field, asked.dimension)
        order = ids.argsort()[np.count_nonzero(ids == 0) :]
        return {
            "ids": ids[order],
            "points": places.T[order],
            "values": selected.arrays(asked.values, ids[order]),
            "unknown_paths": selected.unknown_paths(len(order) > 0),
        }


@repeatable
def nearest(runtime: Runtime, asked: inputs.Nearest) -> results.NearestMemories:
    wanted = asked.n, asked.max_distance, asked.metric
    if asked.field.in_data:
        with selecting_steps(runtime, asked, asked.targets) as series:
            _require_room(len(series.targets), asked)
            ids, steps, distances = nearest_steps(
                series.steps, series.saved, series.targets, *wanted
            )
            return {
                "ids": ids,
                "steps": steps,
                "distances": distances,
                "times_seen": _times_seen(series.selected.reader, ids),
                "values": series.arrays(asked.values, ids, steps, asked.horizon),
                "unknown_paths": series.unknown_paths(),
            }
    _require_room(len(asked.targets), asked)
    with selecting(runtime, asked) as selected:
        ids, places = selected.points(asked.field, asked.targets.shape[1])
        kept = np.flatnonzero(ids)
        ids, distances = nearest_to_each(ids[kept], places.take(kept, 1), asked.targets, *wanted)
        return {
            "ids": ids,
            "distances": distances,
            "times_seen": _times_seen(selected.reader, ids),
            "values": selected.arrays(asked.values, ids),
            "unknown_paths": selected.unknown_paths(len(kept) > 0),
        }


def _times_seen(reader: Reader, ids: Ids) -> Ids:
    """In the shape of `ids`, with 0 for an id of -1."""
    unique, which = np.unique(ids, return_inverse=True)
    counts: Ids = np.array(reader.feed.times_seen(unique.tolist()), np.int64)
    return counts[which.reshape(ids.shape)]


def _require_room(targets: int, asked: inputs.Nearest) -> None:
    if targets * (each := asked.n * (asked.horizon or 1)) > limits.NEAREST_RESULTS:
        raise ValidationError(
            f"n: expected at most {limits.NEAREST_RESULTS:,} results in all, "
            f"found {each:,} for each of {targets:,} targets."
        )


@repeatable
def estimate(runtime: Runtime, asked: inputs.Estimating) -> results.Estimates:
    if asked.field.in_data:
        with selecting_steps(runtime, asked, asked.targets) as series:
            _require_few(targets := series.targets)
            trials, left_out = step_trials(series, asked)
            unknown = series.unknown_paths()
        plans = {field.name for field in asked.values if field.in_data and (asked.horizon or 1) > 1}
        found = {
            name: estimated(each, targets, asked.metric, are_plans=name in plans)
            for name, each in trials.items()
        }
    else:
        _require_few(targets := asked.targets)
        with selecting(runtime, asked, with_merged=True) as selected:
            trials, total = _trials(selected, asked), len(selected.sightings().ids)
            left_out = {name: total - len(each.rows) for name, each in trials.items()}
            unknown = selected.unknown_paths(total > 0)
            # These trials refer to the index's own arrays, so they are used within the snapshot.
            found = {name: estimated(each, targets, asked.metric) for name, each in trials.items()}
    distances = np.array([each.distances for each in found.values()])
    # A path without evidence says so itself, and must not hide how near the others' is.
    known = distances[np.isfinite(distances).any(axis=1)]
    return {
        "values": {name: each.values for name, each in found.items()},
        "spread": {name: each.spread for name, each in found.items()},
        "distances": (known if len(known) else distances).max(axis=0),
        "left_out": left_out,
        "unknown_paths": unknown,
    }


def _trials(selected: Selected, asked: inputs.Estimating) -> dict[str, Trials]:
    """For each path, the sightings that have both a point and a value."""
    seen, now = selected.sightings(), selected.selection.decay.now
    ids, places = selected.points(asked.field, asked.targets.shape[1])
    column_of = np.full(max(seen.ids.max(initial=0), ids.max(initial=0)) + 1, -1)
    column_of[ids * measurable(places, asked.metric)] = np.arange(len(ids))
    columns, trials = column_of.take(seen.ids), {}
    for field in asked.values:
        values, rows = selected.column(field).arrays(is_placed := columns >= 0)
        counted = Trials(places, columns, values, rows).only(is_counted := is_placed & (rows >= 0))
        if asked.half_life is not None:
            counted = counted._replace(ages=half_lives(seen.at[is_counted], asked.half_life, now))
        trials[field.name] = counted
    return trials


def _require_few(targets: Floats) -> None:
    if len(targets) > limits.ESTIMATE_TARGETS:
        raise ValidationError(
            f"targets: expected at most {limits.ESTIMATE_TARGETS:,}, found {len(targets):,}."
        )


@repeatable
def match(runtime: Runtime, asked: inputs.Match) -> results.Matched:
    with selecting_steps(runtime, asked, asked.motion, is_motion=True) as series:
        unknown = series.unknown_paths()
    shelf, motion = series.shelf, series.targets

    def saved(ids: Ids, steps: Places) -> Floats:
        return runtime.store.read(
            lambda r: shelf.saved(r, asked.field, motion.shape[1], ids, steps)
        )

    # Steps never change, so other threads need not wait for the index while these are searched.
    found = best_stretches(series.steps, saved, motion, asked.n, asked.max_distance, asked.metric)
    return {
        "ids": np.array([each.id for each in found], np.int64),
        "starts": np.array([each.start for each in found], np.int64),
        "stops": np.array([each.stop for each in found], np.int64),
        "distances": np.array([each.distance for each in found], np.float64),
        "unknown_paths": unknown,
    }
