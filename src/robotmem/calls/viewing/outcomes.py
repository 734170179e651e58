"""How things went: against a parameter, and by place. As in `summarize`, each sighting counts."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt

from robotmem.calls.numbers import GroupedTrials, grouped, groups_of, ranking, trials_of
from robotmem.calls.runtime import Runtime
from robotmem.calls.selected import selecting
from robotmem.calls.viewing.browsing import SessionPaths
from robotmem.core import inputs, results
from robotmem.core.kinds import AnyField, ContextField
from robotmem.core.sessions import PASS_MARK
from robotmem.core.times import DAY
from robotmem.search import Floats, Ids
from robotmem.search.finder import Sightings
from robotmem.store.contract import repeatable

# A parameter with more numbers than this is continuous, and each would have a trial or two.
_MOST_NUMBERS = 40
_FEWEST_RANGES, _MOST_RANGES = 4, 20
_SECOND = 1_000_000
_UNITS = {"d": DAY, "h": 3600 * _SECOND, "min": 60 * _SECOND, "s": _SECOND}


class _Contrast(NamedTuple):
    """Pairs of one group over all time and of late, the best supported of late first."""

    pairs: list[tuple[results.Group, results.Group]]
    # Whether numbers are in ranges. The `by` of one is a `Range`.
    is_ranged: bool
    # The one that was chosen, if none was asked for.
    half_life: str | None
    # Whether the values are flags or scores, which lie from 0 to 1.
    is_share: bool
    left_out: int
    unknown_paths: list[str]


class Range(NamedTuple):
    least: float
    median: float
    greatest: float


def contrast(runtime: Runtime, asked: inputs.Summarizing, ranges: int | None) -> _Contrast:
    """A value's mean against a parameter, over all time and of late.

    `by` is one path or none. With `ranges` of 0, each of its numbers is a group.
    """
    assert asked.path
    found = trials = (_episodes if asked.path.in_session else trials_of)(runtime, asked)
    if not len(trials.values):
        return _Contrast([], False, None, False, trials.left_out, trials.unknown_paths)
    if asked.by and ranges != 0:
        trials = _in_ranges(trials, ranges)
    is_ranged = trials is not found
    if asked.path.in_session:
        trials = _once_each(trials)
    is_share = asked.path.column == "outcome_score" or bool(np.isin(trials.values, (0, 1)).all())
    chosen, half_life = (None, asked.half_life) if asked.half_life else _half_life(trials.at)
    both = (groups_of(trials, span, by_several=False) for span in (None, half_life))
    rank = ranking(trials, has_half_life=True)
    pairs = sorted(zip(*both, strict=True), key=lambda pair: rank(pair[1]), reverse=True)
    return _Contrast(pairs, is_ranged, chosen, is_share, trials.left_out, trials.unknown_paths)


@repeatable
def _episodes(runtime: Runtime, asked: inputs.Summarizing) -> GroupedTrials:
    """The trials of a session's value. A session counts with or without memories."""
    assert asked.path
    trials, by = trials_of(runtime, asked), asked.by or ()
    with runtime.snapshot() as snapshot:
        paths = SessionPaths(snapshot, asked.collection or runtime.settings.collection)
        rows = paths.passing(asked.context_filter)
        if not all(field.in_session for field in by):
            return trials._replace(left_out=len(rows) - len(np.unique(trials.sessions)))
        values, labels = paths.cells(asked.path, rows).numbers(), [paths.cells(f, rows) for f in by]
        unknown = [p for p in trials.unknown_paths if not (rows and p.startswith("$session."))]
    keys, at = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
    return grouped(values, Sightings(keys, keys, at), labels, trials.now, unknown)


def _in_ranges(trials: GroupedTrials, count: int | None) -> GroupedTrials:
    """Each range has about as many trials. What is no number stays a group of its own."""
    (names,) = trials.names
    numeric = [i for i, name in enumerate(names) if type(name) in (int, float)]
    if len(numeric) <= (count or _MOST_NUMBERS):
        return trials
    numeric.sort(key=names.__getitem__)
    sizes = np.bincount(trials.groups)[numeric]
    count = count or int(np.clip(np.sqrt(sizes.sum() / 3), _FEWEST_RANGES, _MOST_RANGES))
    middles = np.cumsum(sizes) - sizes / 2
    starts = np.flatnonzero(np.diff((middles * count / sizes.sum()).astype(int))) + 1
    others = sorted(set(range(len(names))) - set(numeric))
    renamed, group_of = [names[i] for i in others], np.zeros(len(names), np.intp)
    group_of[others] = np.arange(len(others))
    for members, at in zip(
        np.split(np.array(numeric), starts), np.split(middles, starts), strict=True
    ):
        group_of[members] = len(renamed)
        median = members[np.abs(at - (at[0] + at[-1]) / 2).argmin()]
        renamed.append(Range(names[members[0]], names[median], names[members[-1]]))
    return trials._replace(groups=group_of.take(trials.groups), names=[renamed])


def _once_each(trials: GroupedTrials) -> GroupedTrials:
    """The latest sighting of each session in each group."""
    order = np.argsort(-trials.at)
    pairs = trials.sessions * (trials.groups.max() + 1) + trials.groups
    kept = order[np.unique(pairs[order], return_index=True)[1]]
    columns = {name: getattr(trials, name)[kept] for name in ("values", "at", "sessions", "groups")}
    return trials._replace(**columns)


def _half_life(at: NDArray[np.int64]) -> tuple[str, int]:
    """About the time that a tenth of the trials took of late, whatever a few wrong clocks say."""
    early, late = np.quantile(at, [0.85, 0.95])
    span = max(late - early or np.ptp(at) / 10 or DAY, 1000)
    unit = next((name for name, size in _UNITS.items() if span >= size), "s")
    amount = float(f"{span / _UNITS[unit]:.1g}")
    return f"{amount:g}{unit}", round(amount * _UNITS[unit])


class Placing(inputs.Narrowing):
    field: ContextField
    dimension: PositiveInt | None = None
    success: AnyField | None = None
    # Whether `success` is an outcome, of which all may be failures.
    is_outcome: bool = False


class Places(NamedTuple):
    """A row for each memory that has a point of the chosen length, which is else the commonest."""

    ids: Ids
    points: Floats
    # Its sightings whose `success` is unknown, below `mark`, and not below it.
    tallies: NDArray[np.int64]
    # Their mean, for such as returns or small errors, which the pass mark does not suit.
    mark: float
    # The least and the greatest value, and whether all are 0 or 1.
    extent: tuple[float, float]
    are_flags: bool
    # How many memories have a point of each length. Those without any are under 0.
    lengths: dict[int, int]
    unknown_paths: list[str]


@repeatable
def places(runtime: Runtime, asked: Placing) -> Places:
    with selecting(runtime, asked, with_merged=True) as selected:
        seen = selected.sightings()
        ids, first, owners = np.unique(seen.ids, return_index=True, return_inverse=True)
        located = selected.column(asked.field)
        values = np.full(len(owners), np.nan)
        if asked.success:
            values = selected.column(asked.success).numbers()
        kinds, rows, tables = located.dictionary.arrays
        unknown = selected.unknown_paths(has_passed=bool(len(ids)))

    kinds, rows = kinds.take(located.codes[first]), rows.take(located.codes[first])
    # A number is a point too, and a matrix is none. The last is for the kind -1.
    sizes = np.array([table[0].size * (table.ndim <= 2) for table in tables] + [0]).take(kinds)
    lengths = Counter(
        dict(zip(*np.array(np.unique(sizes, return_counts=True)).tolist(), strict=True))
    )
    commonest = next((length for length, _ in lengths.most_common() if length), 1)
    dimension = asked.dimension if asked.dimension in lengths else commonest
    assert dimension
    is_drawn = sizes == dimension
    points = np.zeros((len(ids), dimension))
    for kind in np.unique(kinds[is_drawn]):
        points[kinds == kind] = tables[kind].reshape(-1, dimension)[rows[kinds == kind]]

    known = values[is_drawn.take(owners) & ~np.isnan(values)]
    extent = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
    mean = min(float((known / len(known)).sum()), extent[1])  # Rounding may lift it.
    are_flags = bool(((known == 0) | (known == 1)).all())
    is_score = asked.is_outcome or are_flags or extent[0] < PASS_MARK <= extent[1]
    mark = PASS_MARK if is_score and extent[0] >= 0 and extent[1] <= 1 else max(mean, extent[0])
    verdicts = np.where(np.isnan(values), 0, 1 + (values >= mark))
    tallies = np.bincount(3 * owners + verdicts, minlength=3 * len(ids)).reshape(-1, 3)
    drawn = ids[is_drawn], points[is_drawn], tallies[is_drawn]
    return Places(*drawn, mark, extent, are_flags, dict(lengths), unknown)
