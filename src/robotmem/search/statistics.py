"""Weighted means of groups with 95% intervals, in which recent trials may weigh more."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.times import DAY, SET_FROM
from robotmem.search import Floats, Places

_Z = 1.959964
# Student's t for a two-sided 95%, by degrees of freedom. Between these it is linear in 1 / that.
_FREEDOM = np.array([1, 2, 3, 4, 5, 6, 8, 10, 15, 30, np.inf])
_T = np.array([12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.306, 2.228, 2.131, 2.042, _Z])
_LEAST_WEIGHT = 1e-12
_LEAP = 30 * DAY


def means(values: Floats, groups: Places, half_lives: Floats) -> tuple[NDArray[Any], ...]:
    """By group: its size, weight and mean, and the low and high end of the mean's interval.

    `groups` are numbered from 0, and none is empty. One value has an interval of NaN.
    """
    size = np.bincount(groups)
    # Weights are relative to each group's newest, so that an old group's do not all round to 0.
    youngest = np.full(len(size), np.inf)
    np.minimum.at(youngest, groups, half_lives)
    shares = np.exp2(youngest.take(groups) - half_lives)
    total = np.bincount(groups, shares)
    weight = total * np.exp2(-youngest)
    scale = float(np.exp2(np.frexp(np.abs(values).max())[1] - 1))  # So that no sum overflows.
    scaled = values / scale
    mean = np.bincount(groups, shares * scaled) / total
    evidence = np.maximum(weight, _LEAST_WEIGHT)
    if ((values == 0) | (values == 1)).all():
        return size, weight, mean * scale, *_wilson(mean * scale, evidence)
    effective = total**2 / np.bincount(groups, shares**2)
    freedom = np.maximum(effective - 1, _LEAST_WEIGHT)
    squares = np.bincount(groups, shares * (scaled - mean.take(groups)) ** 2) / total
    t = np.interp(-1 / freedom, -1 / _FREEDOM, _T)
    margin = t * np.sqrt(squares * effective / freedom / evidence)
    margin[freedom <= _LEAST_WEIGHT] = np.nan
    with np.errstate(over="ignore"):
        return size, weight, mean * scale, (mean - margin) * scale, (mean + margin) * scale


def support(mean: float, weight: float, worst: float, best: float) -> float:
    """The low end of Wilson's interval, for a mean as a rate between the worst and best value.

    Unlike Student's, it falls with the weight also where a group's values are all the same.
    """
    rate = (mean / 2 - worst / 2) / (best / 2 - worst / 2 or 1)  # Halved, so as not to overflow.
    return float(_wilson(np.clip(rate, 0, 1), np.maximum(weight, _LEAST_WEIGHT))[0])


def _wilson(rate: Floats, trials: Floats) -> tuple[Floats, Floats]:
    centre = (trials * rate + _Z**2 / 2) / (trials + _Z**2)
    margin = _Z * np.sqrt(trials * rate * (1 - rate) + _Z**2 / 4) / (trials + _Z**2)
    return np.clip(centre - margin, 0, rate), np.clip(centre + margin, rate, 1)


def half_lives(at: NDArray[np.int64], half_life: int | None, now: int) -> Floats:
    """The age of each sighting, back from the newest. One from the future is as far from that."""
    if half_life is None or not len(at):
        return np.zeros(len(at))
    newest = at.max()
    if newest > now >= at.min() and now >= SET_FROM:
        # What is dated after now counts as the newest only as far as it follows on without a leap.
        onward = np.append(at[at <= now].max(), np.sort(at[at > now]))
        leaps = np.flatnonzero(np.diff(np.maximum(onward, now)) > _LEAP)
        newest = onward[leaps[0]] if len(leaps) else newest
    ages: Floats = np.abs(newest - at) / half_life
    return ages


def distinct(keys: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The keys in rising order without repeats, and the place of each key among those."""
    if keys.max() > 4 * len(keys):
        return np.unique(keys, return_inverse=True)
    is_used = np.bincount(keys) > 0  # Counting is quicker than sorting.
    return np.flatnonzero(is_used), (is_used.cumsum() - 1).take(keys)
