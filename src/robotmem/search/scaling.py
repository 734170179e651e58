"""Observations as numbers free of units, between which a distance means something."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from robotmem.search import Floats, Places

_TURNS = (2 * np.pi, 360.0)
# A number further from the median than so many times the width of its column's bulk is a glitch.
_GLITCH = 20
# No number is scaled to more than this, so that no square overflows.
_LARGEST = 1e6


class Scaling(NamedTuple):
    """Each column that varies has a mean of 0 and a deviation of 1. Constant ones are left out.

    A column that wraps round, in radians or degrees, is replaced by its cosine and its sine.
    """

    # For each scaled number, the column that it comes from.
    columns: Places
    # For the last of them, which come from angles: radians for each unit, and what is added.
    rates: Floats
    phases: Floats
    centre: Floats
    unit: Floats

    @classmethod
    def of(cls, episodes: Sequence[Floats]) -> "Scaling":
        """From episodes with a finite row for each step."""
        rows = np.concatenate(episodes)
        turns = _turns(rows, np.concatenate([np.diff(each, axis=0) for each in episodes]))
        low, middle, high = np.quantile(rows, [0.01, 0.5, 0.99], axis=0)
        reach = np.where(high > low, _GLITCH * (high - low), np.inf)
        rows = np.where(np.abs(rows - middle) > reach, middle, rows)
        varies = np.ptp(rows, axis=0) > 1e-13 * np.abs(middle)
        plain, angles = np.flatnonzero(varies & (turns == 0)), np.flatnonzero(turns).repeat(2)
        phases = np.resize([np.pi / 2, 0], len(angles))
        unscaled = cls(
            np.r_[plain, angles], 2 * np.pi / turns[angles], phases, np.zeros(1), np.ones(1)
        )
        rows = unscaled._unwrapped(rows)
        unit = rows.std(axis=0)
        # An angle's circle stays round, also where the angle hardly leaves the seam.
        unit[len(plain) :] = np.hypot(*unit[len(plain) :].reshape(-1, 2).T).repeat(2) / np.sqrt(2)
        return unscaled._replace(centre=rows.mean(axis=0), unit=np.where(unit > 0, unit, 1))

    def __call__(self, rows: Floats) -> Floats:
        """One row, or an array of them."""
        with np.errstate(over="ignore"):
            scaled: Floats = (self._unwrapped(rows) - self.centre) / self.unit
        return scaled.clip(-_LARGEST, _LARGEST)

    def _unwrapped(self, rows: Floats) -> Floats:
        taken = rows.take(self.columns, axis=-1)
        if count := len(self.rates):
            taken[..., -count:] = np.sin(taken[..., -count:] * self.rates + self.phases)
        return taken


def _turns(rows: Floats, changes: Floats) -> Floats:
    """By column, the size of a full turn if it wraps round, else 0.

    The bulk of such a column spans at most a turn. It jumps by about one, and else moves little.
    """
    turns, sizes = np.zeros(rows.shape[1]), np.abs(changes)
    spans = np.ptp(np.quantile(rows, [0.1, 0.9], axis=0), axis=0)
    for turn in _TURNS:
        jumps = (np.abs(sizes - turn) < 0.15 * turn).sum(axis=0)
        turns[(spans <= 1.001 * turn) & (2 * jumps > (sizes > 0.3 * turn).sum(axis=0))] = turn
    return turns
