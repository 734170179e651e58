"""Weighing the recent more."""

import numpy as np
from numpy.typing import NDArray

from robotmem.core.clocks import latest_believed
from robotmem.search.evidence import Floats


def half_lives(at: NDArray[np.int64], half_life: int | None, now: int) -> Floats:
    """The age of each sighting, back from the newest. One from the future is as far from that."""
    if half_life is None or not len(at):
        return np.zeros(len(at))
    newest, limit = at.max(), latest_believed(now)
    if newest > limit >= at.min():
        newest = at[at <= limit].max()
    ages: Floats = np.abs(newest - at) / half_life
    return ages


def weights(at: NDArray[np.int64], half_life: int | None, now: int) -> Floats:
    """From 1 for the newest down to 0."""
    return np.exp2(-half_lives(at, half_life, now))
