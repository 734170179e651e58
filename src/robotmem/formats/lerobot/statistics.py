"""The statistics by which LeRobot's policies normalise their inputs."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import Document
from robotmem.formats.layouts import is_camera

_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_MOST_NUMBERS = 1 << 20
_FRAMES, _PIXELS_A_SIDE = 8, 32


class Statistics:
    """Of one series over many episodes. Quantiles are of a sample, and the rest is exact.

    Of a camera they are for each colour, from 0 to 1, in a grid of pixels of a few frames.
    """

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._rows, self._share = 0, 1.0
        self._samples: list[NDArray[np.float64]] = []
        self._held = 0
        self._totals: Any = None

    def add(self, series: Any) -> Document:
        """Returns those of this episode alone."""
        rows = _pixels(series) if is_camera(series) else series.astype(np.float64)
        rows = rows[:, None] if rows.ndim == 1 else rows
        is_known = np.isfinite(rows)
        count = is_known.sum(0)
        mean = rows.sum(0, where=is_known) / np.maximum(count, 1)
        squares = np.square(rows - mean).sum(0, where=is_known)
        least = rows.min(0, where=is_known, initial=np.inf)
        totals = count, mean, squares, least, rows.max(0, where=is_known, initial=-np.inf)
        rows = np.where(is_known, rows, mean)
        self._totals = totals if self._totals is None else _pooled(self._totals, totals)
        self._rows += len(series)
        self._sample(rows)
        return _described(totals, rows, len(series))

    def overall(self) -> Document:
        return _described(self._totals, np.concatenate(self._samples), self._rows)

    def _sample(self, rows: NDArray[np.float64]) -> None:
        if len(taken := rows[self._random.random(len(rows)) < self._share]):
            self._samples.append(taken)
            self._held += taken.size
        if self._held > max(_MOST_NUMBERS, 100 * rows[0].size):
            self._samples = [self._random.permutation(np.concatenate(self._samples))[::2].copy()]
            self._held, self._share = self._samples[0].size, self._share / 2


def _pixels(frames: Any) -> NDArray[np.float64]:
    chosen = frames[np.unique(np.linspace(0, len(frames) - 1, _FRAMES).astype(int))]
    stride = max(1, max(chosen.shape[1:3]) // _PIXELS_A_SIDE)
    return np.asarray(chosen[:, ::stride, ::stride].reshape(-1, 3, 1, 1) / 255)


def _pooled(ours: Any, theirs: Any) -> Any:
    count = ours[0] + theirs[0]
    gap, share = theirs[1] - ours[1], theirs[0] / np.maximum(count, 1)
    squares = ours[2] + theirs[2] + gap**2 * ours[0] * share
    extremes = np.minimum(ours[3], theirs[3]), np.maximum(ours[4], theirs[4])
    return count, ours[1] + gap * share, squares, *extremes


def _described(totals: Any, sample: NDArray[np.float64], rows: int) -> Document:
    count, mean, squares, least, most = totals
    values = {"min": least, "max": most, "mean": mean, "std": np.sqrt(squares / count.clip(1))}
    values |= zip(_QUANTILES, np.quantile(sample, list(_QUANTILES.values()), 0), strict=True)
    return {key: np.where(count, each, 0).tolist() for key, each in values.items()} | {
        "count": [rows]
    }
