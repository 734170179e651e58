"""Distances under a `Metric`, and the exact nearest points, by a scan or by a k-d tree.

A point's numbers lie along the first axis. A point with NaN is at a distance of NaN from
everything. So is one whose quaternion, or under the cosine metric whose whole, is zeros.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.core.points import EUCLIDEAN, Metric
from robotmem.search import Floats, Ids, Places

# `max_distance` is inclusive, also where rounding makes 0.4 - 0.3 a little more than 0.1.
ROUNDING_SLACK = 1 + 1e-12
NO_ID = -1
# Up to this many targets, a scan for each is quicker than building a tree. So is a ready `Scan`
# up to the second number.
FEW_TARGETS, _MANY_TARGETS = 16, 256
_SMALLEST_LEAF = 128
# A target that has more leaves within its reach is left to a scan.
_MOST_LEAVES = 8
# Targets are searched in batches, so that temporaries of about so many numbers stay in the cache.
_BATCH_NUMBERS = 1 << 17
# And so many, for the distances from one target.
_BLOCK_NUMBERS = 1 << 15

Points: TypeAlias = NDArray[Any]
Singles: TypeAlias = NDArray[np.float32]
# Points that include the nearest to a target, and their squared distances.
Candidates: TypeAlias = tuple[Places, Floats]

# Clipping brings no two points further apart, and keeps their squares within a float32.
LARGEST = 1e14
# The axis to split is judged on about this many of a node's points.
_SAMPLE = 16
# Rounding moves a flattened point by far less than this part of its length.
_FLATTENING_ERROR = 1e-14

# OpenBLAS starts no threads up to this size cubed. They would take cores from the caller's policy.
BLOCK = 64
# Nor does it for a vector times a matrix of so many numbers.
_SMALL_MATRIX = 9000


def smallest(values: NDArray[Any], count: int, ceiling: float = np.inf) -> Places:
    """Positions of the `count` smallest values up to `ceiling`, and of all that tie."""
    # The count-th smallest of the columns' minima bounds the whole's, and is far cheaper to find.
    width = max(1024, 8 * count)
    if len(values) >= 4 * width:
        table = values[: len(values) // width * width].reshape(-1, width)
        ceiling = min(ceiling, _nth(np.fmin.reduce(table), count))
    found = (values <= ceiling).nonzero()[0]
    if len(found) > count:
        near = values.take(found)
        found = found[near <= _nth(near, count)]
    return found


def _nth(values: NDArray[Any], count: int) -> Any:
    ordered = values.copy()
    ordered.partition(count - 1)
    nth = ordered.item(count - 1)
    return np.inf if nth != nth else nth


def rings(squares: Floats, count: int, ceiling: float) -> Iterator[Places]:
    """Positions in ever wider rings round the target, each ring wholly beyond the last."""
    inner = -1.0
    while True:
        disc = smallest(squares, count, ceiling)
        near = squares[disc]
        yield disc[near > inner]
        if len(disc) < count:
            return
        inner = near.max()
        count = 8 * len(disc)


def singles(points: NDArray[Any]) -> Singles:
    wide = points if points.dtype == np.float32 else points.astype(np.float64, copy=False)
    clipped: Singles = np.minimum(np.maximum(wide, -LARGEST), LARGEST)
    return clipped.astype(np.float32, copy=False)


def error_of(width: int, dtype: Any = np.float32) -> float:
    """The most that a product of two rows is off by, as a part of their lengths' product."""
    return (width + 16) * float(np.finfo(dtype).eps)


def by_bounds(
    bounds: Singles, n: int, measure: Callable[[Places], Floats], ceiling: Callable[[float], float]
) -> Candidates:
    """The points with the least bounds are measured, and then all that could be as near.

    `measure` gives squared distances, and `ceiling` the greatest bound that a point can have
    within a squared distance.
    """
    near = bounds.argmin(0, keepdims=True) if n == 1 else smallest(bounds, n)[:n]
    squares = measure(near)
    worst = np.maximum.reduce(squares).item() if len(near) == n else np.inf
    reach = min(np.inf, worst * ROUNDING_SLACK)  # Not NaN.
    is_near = bounds <= min(ceiling(reach), 1e38)
    is_near[near] = False
    if len(more := is_near.nonzero()[0]):
        near, squares = np.concatenate([near, more]), np.concatenate([squares, measure(more)])
        return near[squares <= reach], squares[squares <= reach]
    return near, squares


class Scan:
    """Columns of points, laid out so that one float32 product rules out all but the nearest."""

    def __init__(self, points: Floats, metric: Metric) -> None:
        self._rows, self._metric = np.ascontiguousarray(points.T), metric
        flat = flattened(points, metric)
        width, count = flat.shape
        # From the middle of the points, the product loses few digits.
        self._centre = np.median(np.nan_to_num(flat[:, :: 1 + count // 64]), axis=1)[:, None]
        size = min(count, max(_SMALL_MATRIX // (width + 1) // 16, 1) * 16)
        terms = np.zeros((width + 1, count + -count % size), np.float32)
        terms[:width, :count] = singles(flat - self._centre)
        np.einsum("ij,ij->j", terms[:width], terms[:width], out=terms[width])
        void = np.isnan(terms[width])
        terms[:width] *= -2
        terms[:width, void], terms[width, void] = 0, np.inf
        self._terms = terms.reshape(width + 1, -1, size).swapaxes(0, 1).copy()
        self._error = error_of(width)
        self._blur = _FLATTENING_ERROR * float(np.abs(self._centre).sum()) + 1e-18

    def candidates(self, targets: Floats, n: int) -> Iterator[Candidates]:
        """For each of a few rows."""
        weights = np.ones((len(targets), self._terms.shape[1]), np.float32)
        weights[:, :-1] = singles(flattened(targets.T, self._metric) - self._centre).T
        bounds = np.empty((len(targets), *self._terms.shape[::2]), np.float32)
        np.matmul(weights, self._terms, out=bounds.swapaxes(0, 1))
        for row, own in enumerate(weights[:, :-1]):
            measure = partial(self._measure, targets[row])
            ceiling = partial(self._ceiling, float(own.dot(own)))
            yield by_bounds(bounds[row].ravel()[: len(self._rows)], n, measure, ceiling)

    def _measure(self, target: Floats, places: Places) -> Floats:
        return squared_between(self._rows.take(places, 0).T, target[:, None], self._metric)

    def _ceiling(self, own: float, square: float) -> float:
        """A bound lacks the target's `own` square. A point's is at most twice that and `square`."""
        reach = math.sqrt(flat_reach(square, self._metric)) + self._blur
        return reach * reach * (1 + 4 * self._error) - own * (1 - 6 * self._error)


def nearest_to_each(
    ids: Ids,
    points: Floats,
    targets: Floats,
    n: int,
    max_distance: float | None,
    metric: Metric = EUCLIDEAN,
    scan: Scan | None = None,
) -> tuple[Ids, Floats]:
    """Ids and distances with one row for each target, filled up with `NO_ID` and infinity.

    Of two equally near, the newer comes first. A caller who asks often keeps a `scan` of `points`.
    """
    found, distances = np.empty((len(targets), n), np.int64), np.empty((len(targets), n))
    found[:], distances[:] = NO_ID, np.inf
    rows = list(range(len(targets) if len(ids) else 0))
    if len(rows) > (_MANY_TARGETS if scan else FEW_TARGETS):
        rows = _by_tree(ids, points, targets, metric, found, distances)
        scan = scan or (Scan(points, metric) if len(rows) > FEW_TARGETS // 2 else None)
    for first in range(0, len(rows), FEW_TARGETS):
        some = targets.take(batch := rows[first : first + FEW_TARGETS], 0)
        each = scan.candidates(some, n) if scan else _measured(points, some, n, metric)
        for row, (near, squares) in zip(batch, each, strict=True):
            own, far = ids.take(near), np.sqrt(squares)
            if len(own) > 1:
                best = np.lexsort((-own, far))[:n]
                own, far = own.take(best), far.take(best)
            found[row, : len(own)], distances[row, : len(own)] = own, far
    if max_distance is not None or metric.is_cosine or metric.quaternions:
        beyond = ~(distances <= (np.inf if max_distance is None else max_distance * ROUNDING_SLACK))
        found[beyond], distances[beyond] = NO_ID, np.inf
    return found, distances


def _measured(points: Floats, targets: Floats, n: int, metric: Metric) -> Iterator[Candidates]:
    for target in targets:
        near = smallest(squares := squared_distances(points, target, metric), n)
        yield near, squares[near]


def _leaves(flat: Floats, smallest_leaf: int) -> Places:
    """A row of places for each leaf of a k-d tree. To fill the last, they go on past the end."""
    count = flat.shape[1]
    depth = max(1, count // smallest_leaf).bit_length() - 1
    places = np.arange(count + -count % (1 << depth))[None]
    padded = flat.take(places[0], 1, mode="wrap")
    for _ in range(depth):
        nodes, size = places.shape
        sample = padded.take(places[:, :: max(1, size // _SAMPLE)].T, 1)
        widest = np.ptp(sample, axis=1).argmax(axis=0)
        halves = padded.take(places + widest[:, None] * places.size).argpartition(size // 2)
        places = places.take(halves + np.arange(nodes)[:, None] * size).reshape(2 * nodes, -1)
    return places


def _by_tree(
    ids: Ids, points: Floats, targets: Floats, metric: Metric, found: Ids, distances: Floats
) -> list[int]:
    """Fills in rows of `found` and `distances`, and returns those that it has left.

    It measures the leaves whose box is in reach. Among ties and in many dimensions, too many are.
    """
    if not (has := measurable(points, metric)).any():
        return []
    ids, points = ids[has], np.ascontiguousarray(points if has.all() else points[:, has])
    n, is_left, flat = found.shape[1], np.ones(len(targets), bool), flattened(points, metric)
    places = _leaves(flat, max(_SMALLEST_LEAF, 2 * n, math.isqrt(len(ids)) // 3))
    held = points.take(places, 1, mode="wrap")
    boxed = held if flat is points else flat.take(places, 1, mode="wrap")
    low, high = boxed.min(axis=2)[:, None], boxed.max(axis=2)[:, None]
    held[:, places >= len(ids)] = np.nan
    step = max(4, _BATCH_NUMBERS // (len(flat) * max(places.shape)))
    for first in range(0, len(targets), step):
        batch = targets[first : first + step].T[..., None]
        own = flattened(batch, metric)
        gaps = np.maximum(own, low)
        np.subtract(np.minimum(gaps, high, out=gaps), own, out=gaps)
        gaps = np.einsum("ftl,ftl->tl", gaps, gaps)
        # The n-th nearest point of any one leaf bounds the search.
        squares = squared_between(held.take(gaps.argmin(axis=1), 1), batch, metric)
        reach = np.partition(squares, nth := min(n, places.shape[1]) - 1)[:, nth, None]
        reach = np.fmin(reach * ROUNDING_SLACK, np.inf)
        blur = _FLATTENING_ERROR * np.abs(own).sum(axis=0)
        is_near = gaps <= np.square(np.sqrt(flat_reach(reach, metric)) + blur)
        is_few = is_near.sum(axis=1, keepdims=True) <= max(_MOST_LEAVES, len(places) // 12)
        rows, leaves = np.divmod(np.flatnonzero(is_near & is_few), len(places))
        squares = squared_between(held.take(leaves, 1), batch.take(rows, 1), metric)
        pairs, slots = np.divmod(np.flatnonzero(squares <= reach[rows]), places.shape[1])
        rows, near = first + rows[pairs], ids[places[leaves[pairs], slots]]
        far, ranks = np.sqrt(squares[pairs, slots]), np.arange(len(rows)) - rows.searchsorted(rows)
        best, cells = np.lexsort((-near, far, rows))[ranks < n], (rows[ranks < n], ranks[ranks < n])
        found[cells], distances[cells], is_left[rows] = near[best], far[best], False
        if not is_few.any():  # Nor are the other targets likely to have few.
            break
    return np.flatnonzero(is_left).tolist()


def product(left: Floats, right: Floats) -> Floats:
    rows = max(BLOCK**3 // max(right.shape[-2] * right.shape[-1], 1), 16)
    if rows >= left.shape[-2]:
        return left @ right
    pieces = [left[..., row : row + rows, :] @ right for row in range(0, left.shape[-2], rows)]
    return np.concatenate(pieces, axis=-2)


def squared_distances(points: Points, target: ArrayLike, metric: Metric = EUCLIDEAN) -> Floats:
    """Of each column of `points` from one target."""
    total = np.empty(points.shape[1])
    origin = np.array(target, np.float64)[:, None]
    step = max(1, _BLOCK_NUMBERS // len(origin))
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
    return (rows - low).astype(np.float64) - origin + np.asarray(low, np.float64)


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
