"""Weighing the recent more."""

import numpy as np
from numpy.typing import NDArray

from robotmem.core.clocks import SET_FROM
from robotmem.core.times import DAY
from robotmem.search.evidence import Floats

_LEAP = 30 * DAY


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


def weights(at: NDArray[np.int64], half_life: int | None, now: int) -> Floats:
    """From 1 for the newest down to 0."""
    return np.exp2(-half_lives(at, half_life, now))
