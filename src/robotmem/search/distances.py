"""Distances under a `Metric`. A point's numbers lie along the first axis of every array here.

A point with NaN is at a distance of NaN from everything. So is one whose quaternion, or under the
cosine metric whose whole, is zeros.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.points import EUCLIDEAN, Metric

Points: TypeAlias = NDArray[Any]

# Temporaries of this many numbers stay in the cache.
_BLOCK = 1 << 15


def squared_distances(
    points: Points, target: Sequence[float] | Points, metric: Metric = EUCLIDEAN
) -> NDArray[np.float64]:
    """Of each column of `points` from one target."""
    total = np.empty(points.shape[1])
    origin = np.array(target, np.float64)[:, None]
    step = max(1, _BLOCK // len(origin))
    for start in range(0, len(total), step):
        block = points[:, start : start + step].astype(np.float64, copy=False)
        total[start : start + step] = squared_between(block, origin, metric)
    return total


def squared_between(these: Points, those: Points, metric: Metric) -> Points:
    """Pair by pair. The axes after the first are broadcast."""
    if metric.is_cosine:
        # 1 - cos is half the squared chord, which keeps its digits where the angle is small.
        return np.square(_squares(_unit(these) - _unit(those)) / 2)
    offsets = these - those
    for place in metric.angles:
        offsets[place] -= 2 * np.pi * np.rint(offsets[place] / (2 * np.pi))
    for places in map(list, metric.quaternions):
        one, other = _unit(these[places]), _unit(those[places])
        chord = np.sqrt(np.minimum(_squares(one - other), _squares(one + other)))
        offsets[places] = 0
        offsets[places[0]] = 4 * np.arcsin(chord / 2)
    if metric.weights:
        offsets *= _weights(metric, offsets)
    return _squares(offsets)


def flattened(points: Points, metric: Metric) -> Points:
    """`points` in a space with no seams, where the Euclidean distance stands for `metric`.

    An angle becomes a point on a circle, and a quaternion its rotation matrix. Near points keep
    their distance, and no two are further apart than `flat_reach` of their distance.
    """
    if metric.is_cosine:
        return _unit(points)
    if not (metric.angles or metric.quaternions):
        return points * _weights(metric, points) if metric.weights else points
    weights = _weights(metric, points)
    parts = [np.delete(points * weights, metric.turning, axis=0)]
    for place in metric.angles:
        parts.append(weights[place] * np.stack([np.cos(points[place]), np.sin(points[place])]))
    for places in map(list, metric.quaternions):
        # The products of a quaternion's parts are its matrix in other axes, whatever their order.
        unit, (rows, columns) = _unit(points[places]), np.triu_indices(4)
        products = unit[rows] * unit[columns]
        products[rows != columns] *= np.sqrt(2)
        parts.append(np.sqrt(2) * weights[places[0]] * products)
    return np.concatenate(parts)


def flat_reach(squares: Any, metric: Metric) -> Any:
    """The most that a squared distance, or an array of them, can be between `flattened` points."""
    return 2 * squares**0.5 if metric.is_cosine else squares


def measurable(points: Points, metric: Metric) -> NDArray[np.bool_]:
    """Which of these points, none of which has NaN, have a distance."""
    has: NDArray[np.bool_] = np.ones(points.shape[1:], bool)
    for places in [slice(None)] if metric.is_cosine else map(list, metric.quaternions):
        has &= points[places].any(axis=0)
    return has


def origin_near(targets: Points, metric: Metric) -> Points:
    """Zeros, but where the first row is too large for a float to hold every integer near it.

    Times in nanoseconds are. Counted from this origin, they keep their last digits.
    """
    first = targets[:1].astype(np.float64).sum(axis=0)
    is_large = (np.abs(first) >= 2**53) & (np.abs(first) <= 2**64) & (not metric.is_cosine)
    is_large[metric.turning] = False
    return np.where(is_large, np.rint(first / 2**52) * 2**52, 0)


def shifted(rows: Points, origin: Points) -> Points:
    """`rows` less `origin`, as floats that are rounded only afterwards."""
    low = np.where(origin, rows % 2048, 0) if rows.dtype.kind != "f" and origin.any() else 0
    exact: Points = (rows - low).astype(np.float64) - origin + np.asarray(low, np.float64)
    return exact


def _weights(metric: Metric, points: Points) -> Points:
    weights = np.array(metric.weights or [1] * len(points), points.dtype)
    return weights.reshape(-1, *[1] * (points.ndim - 1))


def _squares(vectors: Points) -> Points:
    squares: Points = np.einsum("i...,i...->...", vectors, vectors)
    return squares


def _unit(vectors: Points) -> Points:
    with np.errstate(invalid="ignore"):
        # Brought near 1 first, so that no square overflows or vanishes.
        unit: Points = vectors / np.abs(vectors).max(axis=0)
        unit /= np.sqrt(_squares(unit))
    return unit
