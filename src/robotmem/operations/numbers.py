"""The calls that read numbers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core import inputs, limits, results
from robotmem.core.clocks import EARLIEST
from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Field
from robotmem.core.times import isos
from robotmem.index.follower import Snapshot
from robotmem.operations.selected import context_values, doubtful_fields, times_seen, unknown_paths
from robotmem.operations.series import searching, step_trials
from robotmem.runtime import Runtime
from robotmem.search import Floats, Ids
from robotmem.search.categorical import Categorical
from robotmem.search.distances import measurable
from robotmem.search.estimation import Estimated, Trials, estimated
from robotmem.search.finder import Finder, Selection
from robotmem.search.motion import best_stretches
from robotmem.search.space import nearest_to_each
from robotmem.search.statistics import half_lives, means
from robotmem.search.steps import Places, nearest_steps
from robotmem.storage.contract import repeatable
from robotmem.storage.sql.reader import Reader


@repeatable
def count(runtime: Runtime, narrowing: inputs.Narrowing) -> int:
    if narrowing.context_filter is None:
        return runtime.store.read(lambda r: r.active_count(runtime.scope(r, narrowing)[0]))
    with runtime.snapshot() as (reader, finder_of):
        return finder_of(runtime.selection(reader, narrowing)).count()


_OWN_COLUMNS = ("id", "at", "session_id")
_PAGE = 1000


@repeatable
def table(runtime: Runtime, asked: inputs.Tabling) -> results.Table:
    with runtime.snapshot() as snapshot:
        reader = snapshot.reader
        selection = replace(runtime.selection(reader, asked), with_merged=True)
        finder = snapshot.finder(selection)
        seen = finder.sightings()
        own, order = {"id": seen.ids, "at": seen.at}, asked.order_by or ()
        fields = [*(asked.paths or ()), *(field for field, _ in order if field.name not in own)]
        _require_cells(len(seen.ids), len(fields))
        cells = {field: finder.column(field, seen) for field in fields}
        ranks = [
            own[field.name] * (1 - 2 * down) if field.name in own else cells[field].ranks(down)
            for field, down in order
        ]
        rows = np.lexsort((seen.sessions, seen.ids, seen.at, *ranks[::-1]))[: asked.n]

        ids, keys, at = seen.take(rows)
        session_ids = reader.feed.session_ids(np.unique(keys).tolist())
        result = results.Table(
            id=ids.tolist(), at=isos(at), session_id=list(map(session_ids.get, keys.tolist()))
        )
        if asked.paths is None:
            columns = _all_values(reader, result["id"])
        else:
            columns = {field.name: cells[field].values(rows) for field in asked.paths}
        for name, column in columns.items():
            result[f"context.{name}" if name in _OWN_COLUMNS else name] = column
        empty = [field for field, found in cells.items() if not found.codes.any()]
        doubtful = doubtful_fields(selection.filter, has_passed=bool(len(ids)))
        result.unknown_paths = unknown_paths(
            runtime, snapshot, selection.collection, empty + doubtful, {}
        )
    return result


def _all_values(reader: Reader, ids: list[int]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for start in range(0, len(ids), _PAGE):
        page = ids[start : start + _PAGE]
        contexts = {m.id: m.version.context for m in reader.memories(list(set(page)))}
        for row, memory_id in enumerate(page, start):
            for path, value in _leaves(contexts[memory_id], ""):
                if path not in columns:
                    _require_cells(len(ids), len(columns) + 1)
                    columns[path] = [None] * len(ids)
                columns[path][row] = value
    return columns


def _leaves(document: Document, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if isinstance(value, dict) and value:
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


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
    by = asked.by or ()
    with runtime.snapshot() as snapshot:
        selection = replace(runtime.selection(snapshot.reader, asked), with_merged=True)
        finder = snapshot.finder(selection)
        seen = finder.sightings()
        cells, *labels = (finder.column(field, seen) for field in (asked.path, *by))
        empty = [
            f for f, c in zip((asked.path, *by), (cells, *labels), strict=True) if not c.codes.any()
        ]
        doubtful = doubtful_fields(selection.filter, has_passed=bool(len(seen.ids)))
        unknown = unknown_paths(runtime, snapshot, selection.collection, empty + doubtful, {})

        values = cells.numbers()
        is_counted = ~np.isnan(values)
        for label in labels:
            is_counted &= label.codes > 0
        counted = np.flatnonzero(is_counted)
        groups, examples = _grouped(labels, counted) if len(counted) else (counted, counted)
        names = [label.values(examples) for label in labels]
    left_out, now = len(values) - len(counted), selection.decay.now
    return GroupedTrials(
        values.take(counted),
        seen.at.take(counted),
        seen.sessions.take(counted),
        groups,
        names,
        now,
        left_out,
        unknown,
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
        if keys.max() < 4 * len(keys):  # Counting is quicker than sorting.
            groups = (np.cumsum(np.bincount(keys) > 0) - 1).take(keys)
        else:
            groups = np.unique(keys, return_inverse=True)[1]
    examples = np.zeros(groups.max() + 1, np.intp)
    examples[groups] = counted
    return groups, examples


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
            cells = finder.column(field, seen)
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


@repeatable
def match(runtime: Runtime, asked: inputs.Match) -> results.Matched:
    with searching(runtime, asked, asked.motion, is_motion=True) as search:
        unknown = search.unknown_paths()
    shelf, motion = search.shelf, search.targets

    def saved(ids: Ids, steps: Places) -> Floats:
        return runtime.store.read(
            lambda r: shelf.saved(r, asked.field, motion.shape[1], ids, steps)
        )

    # Steps never change, so other threads need not wait for the index while these are searched.
    found = best_stretches(search.steps, saved, motion, asked.n, asked.max_distance, asked.metric)
    return {
        "ids": np.array([each.id for each in found], np.int64),
        "starts": np.array([each.start for each in found], np.int64),
        "stops": np.array([each.stop for each in found], np.int64),
        "distances": np.array([each.distance for each in found], np.float64),
        "unknown_paths": unknown,
    }
