"""For `estimate` over a series: the steps round its targets, as trials."""

from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core import inputs
from robotmem.core.filters import Field
from robotmem.core.series import Shape, as_numbers
from robotmem.index.series import ENDLESS
from robotmem.operations.series import SeriesSearch
from robotmem.operations.step_values import step_values
from robotmem.search.estimation import RECENT, Trials
from robotmem.search.evidence import Floats, Ids
from robotmem.search.local_model import NEIGHBOURS
from robotmem.search.metric import measurable
from robotmem.search.recency import half_lives
from robotmem.search.steps import Places, Steps, nearest_rows

# Steps that repeat one point are one place, and a robot may rest there for hours.
_MOST_STEPS = 64 * NEIGHBOURS


class _Source(NamedTuple):
    """Where the values of one path come from."""

    shape: Shape
    # By memory id, how many of its steps have one.
    lengths: Ids
    read: Callable[[Ids, Ids], Floats]
    is_there: bool


def step_trials(
    search: SeriesSearch, asked: inputs.Estimating
) -> tuple[dict[str, Trials], dict[str, int], list[Field]]:
    """For each path its trials and how many memories give none, and the paths that none has."""
    finder, steps = search.snapshot.finder(search.selection), search.steps
    seen = finder.sightings()
    size = max(seen.ids.max(initial=0), steps.ids.max(initial=0)) + 1
    is_searched = np.zeros(size, bool)
    is_searched[steps.ids.take(steps.blocks)] = True
    trials, left_out, empty = {}, {}, []
    for field in asked.values:
        if field.in_data:
            source = _in_data(search, field, is_searched, asked.horizon)
        else:
            cells = finder.cells(field, seen)
            table, rows = cells.arrays(is_searched.take(seen.ids))
            source = _in_context(table, seen.ids, rows, size, bool(cells.codes.any()))
        counts = (is_searched & (source.lengths > 0)).take(seen.ids)
        ages = np.full(size, np.nan)
        now = search.selection.decay.now
        ages[seen.ids[counts]] = half_lives(seen.at[counts], asked.half_life, now)
        # As `estimated` does: the old must not crowd out the recent.
        groups = [group for group in (ages <= RECENT, ages > RECENT) if group.any()]
        found = [
            _round_targets(search, steps.up_to(source.lengths * g), source, asked) for g in groups
        ]
        none = np.zeros(0, np.intp), np.zeros((0, *source.shape))
        places, values = map(np.concatenate, zip(none, *found, strict=True))
        points = steps.exact(places, search.saved).T
        own_ages = None if asked.half_life is None else ages.take(steps.located(places)[0])
        trials[field.name] = Trials.of(points, values, own_ages).only(
            measurable(points, asked.metric)
        )
        left_out[field.name] = int((~counts).sum())
        empty += [] if source.is_there else [field]
    return trials, left_out, empty


def _round_targets(
    search: SeriesSearch, steps: Steps, source: _Source, asked: inputs.Estimating
) -> tuple[Places, Floats]:
    """Rows that hold each target's nearest places, and their values, which are finite."""

    def valued(places: Places) -> tuple[Any, Floats]:
        values = source.read(*steps.located(places)[:2])
        return np.isfinite(values).all(tuple(range(1, values.ndim))), values

    count = NEIGHBOURS + NEIGHBOURS // 4
    if steps.sizes.take(steps.blocks).sum() <= count * len(search.targets):
        has, values = valued(places := steps.places_in(steps.blocks))
        return places[has], values[has]
    found = [(np.zeros(0, np.intp), np.zeros((0, *source.shape)))]
    for target in search.targets:
        n = count
        while True:
            places, far = nearest_rows(steps, search.saved, target, n, np.inf, asked.metric)
            has, values = valued(places)
            if len(places) < n or n >= _MOST_STEPS or len(np.unique(far[has])) >= NEIGHBOURS:
                break
            n = min(4 * n, _MOST_STEPS)
        found.append((places[has], values[has]))
    places, values = map(np.concatenate, zip(*found, strict=True))
    places, firsts = np.unique(places, return_index=True)
    return places, values[firsts]


def _in_context(table: Floats, ids: Ids, rows: Places, size: int, is_there: bool) -> _Source:
    row_of = np.full(size, -1)
    row_of[ids] = rows
    lengths = np.where(row_of >= 0, ENDLESS, 0)
    return _Source(table.shape[1:], lengths, lambda ids, _: table[row_of.take(ids)], is_there)


def _in_data(
    search: SeriesSearch, field: Field, is_searched: NDArray[np.bool_], horizon: int | None
) -> _Source:
    """The rows of the shape that most of the memories have."""
    reader = search.snapshot.reader
    survey = search.shelf.survey(reader, field, np.flatnonzero(is_searched))
    votes: Counter[Shape] = Counter()
    for kind, count in zip(survey.kinds, np.bincount(survey.codes).tolist(), strict=False):
        votes.update(dict.fromkeys(kind, count))
    row = max(+votes, key=lambda shape: (votes[shape], shape), default=())
    ids = survey.ids.compress(np.take([row in kind for kind in survey.kinds], survey.codes))
    lengths = np.zeros(len(is_searched), np.int64)
    lengths[ids] = survey.lengths.take(ids)
    shape = (horizon, *row) if horizon else row

    def read(ids: Ids, steps: Ids) -> Floats:
        found = step_values(search.shelf, reader, field, ids, steps, horizon, repeats_last=True)
        if found is not None and found.dtype != object and found.shape[1:] == shape:
            return found
        values = np.full((len(ids), *shape), np.nan)
        if found is not None and found.dtype == object:
            for cell, value in np.ndenumerate(found):
                values[cell] = _as_row(value, row)
        return values

    return _Source(shape, lengths, read, bool(len(survey.ids)))


def _as_row(value: Any, shape: Shape) -> Any:
    """Of a ragged list, or of integers too large for floats."""
    numbers = as_numbers(value)
    return numbers if numbers is not None and numbers.shape == shape else np.nan
