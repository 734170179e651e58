"""A value's mean against a parameter, over all time and of late."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core import inputs, results
from robotmem.core.times import DAY
from robotmem.operations.numbers import GroupedTrials, groups_of, trials_of
from robotmem.runtime import Runtime

# A parameter with more numbers than this is continuous, and each would have a trial or two.
_MOST_NUMBERS = 40
_FEWEST_RANGES, _MOST_RANGES = 4, 20
_SECOND = 1_000_000
_UNITS = {"d": DAY, "h": 3600 * _SECOND, "min": 60 * _SECOND, "s": _SECOND}


class Contrast(NamedTuple):
    """Pairs of one group over all time and of late, the best of late first."""

    pairs: list[tuple[results.Group, results.Group]]
    # Whether numbers are in ranges. The `by` of one is a `Range`.
    is_ranged: bool
    # The one that was chosen, if none was asked for.
    half_life: str | None
    # Whether the values are flags or scores, which lie from 0 to 1.
    is_share: bool
    # If the value is an episode's, how many episodes there are.
    episodes: int | None
    left_out: int
    unknown_paths: list[str]


class Range(NamedTuple):
    least: float
    median: float
    greatest: float


def contrast(
    runtime: Runtime, asked: inputs.Summarizing, ranges: int | None, by_episode: bool
) -> Contrast:
    """`by` is one path or none. With `ranges` of 0, each of its numbers is a group.

    With `by_episode`, an episode's value counts once in a group, however often it is seen there.
    """
    found = trials = trials_of(runtime, asked)
    if not len(trials.values):
        return Contrast([], False, None, False, None, trials.left_out, trials.unknown_paths)
    if asked.by and ranges != 0:
        trials = _in_ranges(trials, ranges)
    is_ranged = trials is not found
    episodes = len(np.unique(trials.sessions)) if asked.path.in_session else None
    if by_episode and episodes:
        trials = _once_each(trials)
    is_share = asked.path.column == "outcome_score" or bool(np.isin(trials.values, (0, 1)).all())
    chosen, half_life = (None, asked.half_life) if asked.half_life else _half_life(trials.at)
    both = (groups_of(trials, span, by_several=False) for span in (None, half_life))
    pairs = sorted(
        zip(*both, strict=True), key=lambda pair: (-round(pair[1]["mean"], 12), -pair[1]["weight"])
    )
    return Contrast(
        pairs, is_ranged, chosen, is_share, episodes, trials.left_out, trials.unknown_paths
    )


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
