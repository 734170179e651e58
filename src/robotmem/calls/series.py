"""Searching the steps of series, for the calls that take a `$data.` path."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.calls.runtime import Runtime
from robotmem.calls.selected import Selected, as_array, selecting, warn_of_rows
from robotmem.core import inputs
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Field, tests_in
from robotmem.core.series import Shape, as_points, is_image
from robotmem.index.series import ENDLESS, Shelf, Survey
from robotmem.search import Floats, Ids, Places
from robotmem.search.estimation import NEIGHBOURS, RECENT, Trials
from robotmem.search.finder import Selection
from robotmem.search.space import measurable, origin_near, shifted
from robotmem.search.statistics import half_lives
from robotmem.search.steps import Steps, nearest_rows
from robotmem.store.contract import TryAgain
from robotmem.store.episodes import tracks_at
from robotmem.store.sql.connection import Cursor
from robotmem.store.sql.reader import Reader

_EXAMPLES = 10

# Steps that repeat one point are one place, and a robot may rest there for hours.
_MOST_STEPS = 64 * NEIGHBOURS

# Gives the values at these episodes and steps, with NaN where there is none.
_Read: TypeAlias = Callable[[Ids, Ids], Floats]


@dataclass
class SelectedSteps:
    """The steps that a call may find, and its targets as rows like theirs."""

    selected: Selected
    shelf: Shelf
    field: Field
    targets: Floats
    # The targets and the steps are counted from here.
    origin: Floats
    steps: Steps
    is_visual: bool = False
    # The `$data.` paths of values that were looked for in vain.
    empty: tuple[Field, ...] = ()

    def arrays(
        self, fields: Sequence[Field], ids: Ids, steps: Ids, horizon: int | None
    ) -> dict[str, NDArray[Any]]:
        """As `Selected.arrays`, at these steps. Only what is in the data has a horizon."""
        arrays = self.selected.arrays([field for field in fields if not field.in_data], ids)
        for field in (field for field in fields if field.in_data):
            if not (found := list(self.rows_at(field, ids, steps, horizon))):
                self.empty += (field,)
            shape = (*ids.shape, horizon) if horizon else ids.shape
            array = _assembled(found, math.prod(shape))
            arrays[field.name] = array.reshape(*shape, *array.shape[1:])
        return {field.name: arrays[field.name] for field in fields}

    def rows_at(
        self, field: Field, ids: Ids, steps: Ids, horizon: int | None, repeats_last: bool = False
    ) -> Iterator[tuple[Ids, NDArray[Any]]]:
        """For each episode that has the path: places in the flat result, and the rows for them.

        `steps` and the horizon are those of the searched series, whatever the clock of `field`.
        """
        shelf, reader, ids = self.shelf, self.selected.reader, ids.ravel()
        wanted = steps.reshape(-1, 1) + np.arange(horizon or 1)
        cells = np.arange(wanted.size).reshape(wanted.shape)
        order = np.argsort(ids, kind="stable")[np.count_nonzero(ids < 0) :]
        for own in filter(len, np.split(order, np.diff(ids.take(order)).nonzero()[0] + 1)):
            if not (track := shelf.track(reader, field, episode_id := int(ids[own[0]]))):
                continue
            if not track.has_steps:
                value = [track.stored(reader, track.pieces[0])]
                same = np.array(value) if track.shapes else as_array(value)
                yield cells[own].ravel(), same.repeat(cells[own].size)
                continue
            searched = shelf.track(reader, self.field, episode_id) if track.clock else None
            if searched and not track.shares_steps(searched):
                track, searched = (
                    shelf.track(reader, each, episode_id, with_times=True) or track
                    for each in (field, self.field)
                )
            rows = track.rows_for(searched or track, wanted[own])
            if repeats_last:
                rows = np.where(rows[:, :1] < 0, -1, np.maximum.accumulate(rows, 1))
            yield cells[own][rows >= 0], track.take(reader, rows[rows >= 0])

    def numbers(self, asked: inputs.Nearest | inputs.Estimating) -> float:
        """The most that all steps and their values have. Images and text count as endless."""
        ids, size = np.unique(self.steps.ids.take(self.steps.blocks)), float(len(self.origin))
        for field in asked.values:
            if field.in_data:
                survey = self.shelf.survey(self.selected.reader, field, ids)
                sizes = (map(math.prod, survey.kinds[code]) for code in np.unique(survey.codes))
                most = max((max(each, default=math.inf) for each in sizes), default=1)
                size += most * (asked.horizon or 1)
            else:
                size += math.prod(self.selected.arrays([field], ids)[field.name].shape[1:])
        return math.inf if self.is_visual else size * len(self.steps)

    def outlives(
        self, asked: inputs.Nearest | inputs.Estimating, unknown: list[str]
    ) -> Callable[[Cursor], bool]:
        """A test of whether all that was written since a cursor leaves the call's steps alone."""
        store, path = self.selected.runtime.store, ".".join(self.field.keys)
        own = {*self.steps.ids.take(self.steps.blocks).tolist(), *self.shelf.parts.copy()}
        fields = [*asked.values, *(test.field for test in tests_in(asked.context_filter))]
        reads_sessions = any(field.in_session for field in fields)

        def is_untouched(reader: Reader, cursor: Cursor) -> bool:
            changes = reader.feed.changes(cursor)
            ids = {*changes.edited, *changes.purged, *(seen[0] for seen in changes.sightings)}
            if (reads_sessions and changes.sessions) or not own.isdisjoint(ids):
                return False
            return not any(track for _, track in tracks_at(reader, ids, path))

        return lambda cursor: not unknown and store.read(lambda r: is_untouched(r, cursor))

    def unknown_paths(self) -> list[str]:
        """As `Selected.unknown_paths`, with the paths in the data first."""
        has_steps = bool(len(self.steps.blocks))
        unknown = [] if has_steps or self._has_such_rows() else [self.field.name]
        unknown += [field.name for field in self.empty if not len(self._everywhere(field).ids)]
        return list(dict.fromkeys(unknown + self.selected.unknown_paths(has_steps)))

    def _has_such_rows(self) -> bool:
        survey, width = self._everywhere(self.field), self.targets.shape[1]
        if len(survey.with_rows_of(None if self.is_visual else width)):
            return True
        if (lengths := survey.lengths.take(survey.ids)).any():
            expected = "images" if self.is_visual else f"rows of length {width}"
            told = {
                "images" if is_image(shape) else f"rows of length {math.prod(shape)}"
                for shape in survey.shapes
            }
            found = " and ".join(sorted(told)[:_EXAMPLES])
            is_series = found and lengths.min() < ENDLESS
            warn_of_rows(self.field, expected, found if is_series else "no rows of numbers")
        return False

    def _everywhere(self, field: Field) -> Survey:
        """Of the whole collection. It warns if the path is nowhere, and a similar one is."""
        survey = _survey_of_collection(self.selected, self.shelf, field)
        if not len(survey.ids):
            self.selected.suggest_series(field)
        return survey


@contextmanager
def selecting_steps(
    runtime: Runtime, asked: inputs.Searching, given: NDArray[Any], is_motion: bool = False
) -> Iterator[SelectedSteps]:
    """As `selecting`, for the series at `asked.field`. `given` is the targets or the motion."""
    shelf, field = runtime.shelf(), asked.field
    with selecting(runtime, asked) as selected:
        shelf.follow(selected.reader)
        survey = shelf.survey(selected.reader, field, selected.finder.with_data())
        # What a target means must not depend on the filter.
        shapes = survey.shapes or _survey_of_collection(selected, shelf, field).shapes
        if (images := _as_images(given, shapes, is_motion)) is None:
            asked.metric.check(rows := _as_rows(given, shapes, is_motion))
            targets = shifted(rows, origin := origin_near(rows, asked.metric))
            steps = shelf.steps(selected.reader, field, origin, survey)
            yield SelectedSteps(selected, shelf, field, targets, origin, steps)
            return

    # A model may need minutes, so this is between two snapshots.
    if not len(images):
        raise ValidationError("targets: expected at least one image, found none.")
    if not np.isfinite(targets := runtime.frames.encode(images).astype(np.float64)).all():
        raise ValidationError("frame_encoder: expected finite numbers for a target, found NaN.")
    asked.metric.check(targets)
    width, ready = targets.shape[1], survey.with_rows_of(None)
    with shelf.frames(field, width) as column:
        missing = column.missing(ready)
    for memory_id in missing.tolist():
        if (vectors := runtime.frames.vectors(field, memory_id, width)) is None:
            ready = ready[ready != memory_id]
            continue
        with shelf.frames(field, width) as column:
            if len(column.missing(np.array([memory_id]))):  # Unless another thread was quicker.
                column.add([(memory_id, 0, vectors)])
    with selecting(runtime, asked) as selected:
        ids = np.intersect1d(selected.finder.with_data(), ready)
        with shelf.frames(field, width) as column:
            frames = None if len(column.missing(ids)) else column.of(ids)
        if frames is None:
            raise TryAgain("Another thread cleared the frames' vectors.", math.inf)
        yield SelectedSteps(selected, shelf, field, targets, np.zeros(width), frames, True)


def _survey_of_collection(selected: Selected, shelf: Shelf, field: Field) -> Survey:
    everything = selected.snapshot.finder(Selection(selected.selection.collection))
    return shelf.survey(selected.reader, field, everything.with_data())


def _as_images(given: NDArray[Any], shapes: Set[Shape], is_motion: bool) -> NDArray[Any] | None:
    """Images along the first axis, if `given` holds any. `shapes` are those of stored rows."""
    stored = set(filter(is_image, shapes))
    is_one, are_many = is_image(given.shape) and not is_motion, is_image(given.shape[1:])
    if given.ndim == 2:  # A table of targets, unless only images could be meant.
        is_row = any(math.prod(shape) == given.shape[1] for shape in shapes)
        return given[None] if is_one and stored and (given.shape in stored or not is_row) else None
    if is_one and given.shape[1:] not in stored:
        return given[None]
    return given if are_many else None


def _as_rows(given: NDArray[Any], shapes: Set[Shape], is_motion: bool) -> NDArray[Any]:
    """A row that is itself a table, such as a pose, is flattened."""
    if not is_motion and (given.ndim < 2 or given.shape in shapes):
        return given.reshape(1, -1)
    return given.reshape(len(given), math.prod(given.shape[1:]))


def _assembled(found: list[tuple[Ids, NDArray[Any]]], size: int) -> NDArray[Any]:
    """As `as_array`."""
    shapes = {rows.shape[1:] for _, rows in found} or {()}
    if len(shapes) == 1 and all(_fits_floats(rows) for _, rows in found):
        array = np.full((size, *shapes.pop()), np.nan)
        for places, rows in found:
            array[places] = rows
        return array
    values: list[Any] = [None] * size
    for places, rows in found:
        for place, row in zip(places.tolist(), rows, strict=True):
            values[place] = row.tolist() if isinstance(row, np.ndarray | np.generic) else row
    return as_array(values)


def _fits_floats(rows: NDArray[Any]) -> bool:
    if rows.dtype.kind in "iu" and rows.itemsize == 8:
        return not (np.abs(rows.astype(np.float64)) >= 2**53).any()
    return rows.dtype.kind in "biuf"


def step_trials(
    series: SelectedSteps, asked: inputs.Estimating, is_whole: bool
) -> tuple[dict[str, Trials], dict[str, int]]:
    """By path, the steps round the targets or else all, and how many memories give any."""
    steps, seen = series.steps, series.selected.sightings()
    size = max(seen.ids.max(initial=0), steps.ids.max(initial=0)) + 1
    is_searched = np.zeros(size, bool)
    is_searched[steps.ids.take(steps.blocks)] = True
    trials, used, targets = {}, {}, None if is_whole else series.targets
    for field in asked.values:
        if field.in_data:
            spans, read = _in_data(series, field, is_searched, asked.horizon)
        else:
            spans, read = _in_context(series.selected, field, is_searched)
        counts = spans.take(seen.ids) > 0
        ages = np.full(size, np.nan)
        now = series.selected.selection.decay.now
        ages[seen.ids[counts]] = half_lives(seen.at[counts], asked.half_life, now)
        # As an `Estimator` does: the old must not crowd out the recent.
        groups = [ages <= RECENT] if asked.half_life is None else [ages <= RECENT, ages > RECENT]
        found = [_round_targets(steps.up_to(spans * g), read, targets, asked) for g in groups]
        places, values = map(np.concatenate, zip(*found, strict=True))
        own_ages = None if asked.half_life is None else ages.take(steps.located(places)[0])
        counted = Trials.of(points := steps.points(places), values, own_ages)
        trials[field.name] = counted.only(measurable(points, asked.metric))
        used[field.name] = int(counts.sum())
    return trials, used


def _round_targets(
    steps: Steps, read: _Read, targets: Floats | None, asked: inputs.Estimating
) -> tuple[Places, Floats]:
    """Rows that hold each target's nearest places, and their values, which are finite."""

    def valued(places: Places) -> tuple[Any, Floats]:
        values = read(*steps.located(places))
        return np.isfinite(values).all(tuple(range(1, values.ndim))), values

    count = NEIGHBOURS + NEIGHBOURS // 4
    if targets is None or len(steps) <= count * len(targets):
        has, values = valued(places := steps.places_in(steps.blocks))
        return places[has], values[has]
    found = [(none := np.zeros(0, np.intp), read(none, none))]
    for target in targets:
        n = count
        while True:
            places, far = nearest_rows(steps, target, n, np.inf, asked.metric)
            has, values = valued(places)
            is_all = len(places) < n
            if is_all or has.sum() >= _MOST_STEPS or len(np.unique(far[has])) >= NEIGHBOURS:
                break
            if (n := 4 * n) * len(targets) > len(steps):  # Values are rare, so all are read, once.
                return _round_targets(steps, read, None, asked)
        found.append((places[has], values[has]))
    places, values = map(np.concatenate, zip(*found, strict=True))
    places, firsts = np.unique(places, return_index=True)
    return places, values[firsts]


def _in_context(
    selected: Selected, field: Field, is_searched: NDArray[np.bool_]
) -> tuple[Ids, _Read]:
    """By id, how many steps have a value of the usual shape, and a reader of those."""
    ids, row_of = selected.sightings().ids, np.full(len(is_searched), -1)
    table, row_of[ids] = selected.column(field).arrays(is_searched.take(ids))
    return ENDLESS * (is_searched & (row_of >= 0)), lambda ids, _: table[row_of.take(ids)]


def _in_data(
    series: SelectedSteps, field: Field, is_searched: NDArray[np.bool_], horizon: int | None
) -> tuple[Ids, _Read]:
    """As `_in_context`, for the rows of the shape that most of the memories have."""
    survey = series.shelf.survey(series.selected.reader, field, np.flatnonzero(is_searched))
    if not len(survey.ids):
        series.empty += (field,)
    votes: Counter[Shape] = Counter()
    for kind, count in zip(survey.kinds, np.bincount(survey.codes).tolist(), strict=False):
        votes.update(dict.fromkeys(kind, count))
    row = max(+votes, key=lambda shape: (votes[shape], shape), default=())

    def read(ids: Ids, steps: Ids) -> Floats:
        values = np.full((len(ids) * (horizon or 1), width := math.prod(row)), np.nan)
        for cells, rows in series.rows_at(field, ids, steps, horizon, repeats_last=True):
            values[cells] = as_points(rows, width)
        return values.reshape((len(ids), horizon, *row) if horizon else (len(ids), *row))

    ids = survey.ids.compress(np.take([row in kind for kind in survey.kinds], survey.codes))
    spans = np.zeros(len(is_searched), np.int64)
    spans[ids] = survey.spans.take(ids)
    return spans, read
