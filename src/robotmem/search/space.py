"""The exact nearest points to each target, by a scan or by a k-d tree."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.points import EUCLIDEAN, Metric
from robotmem.search import Floats, Ids, Places
from robotmem.search.distances import (
    flat_reach,
    flattened,
    measurable,
    squared_between,
    squared_distances,
)

# `max_distance` is inclusive, also where rounding makes 0.4 - 0.3 a little more than 0.1.
ROUNDING_SLACK = 1 + 1e-12
NO_ID = -1
# Up to this many targets, a scan for each is quicker than building a tree.
FEW_TARGETS = 16
_SMALLEST_LEAF = 128
_FEW_LEAVES, _LEAVES_WORTH_SIFTING = 8, 4
# Targets are searched in batches, so that no temporary has more numbers than this.
_BATCH_NUMBERS = 1 << 21

# Targets in rising order, points that include their nearest, and the squared distance of each pair.
_Candidates: TypeAlias = tuple[Places, Places, Floats]

# The axis to split is judged on about this many of a node's points.
_SAMPLE = 16
# Rounding moves a flattened point by far less than this part of its length.
_FLATTENING_ERROR = 1e-9
_EPSILON, _TINY = np.finfo(np.float64).eps, np.finfo(np.float64).tiny

# OpenBLAS starts no threads up to this size cubed. They would take cores from the caller's policy.
BLOCK = 64


def smallest(values: NDArray[Any], count: int, ceiling: float, slack: float = 0) -> Places:
    """Positions of the `count` smallest values up to `ceiling`, and of all within `slack`."""
    # The count-th smallest of the columns' minima bounds the whole's, and is far cheaper to find.
    width = max(1024, 8 * count)
    if len(values) >= 4 * width:
        table = values[: len(values) // width * width].reshape(-1, width)
        ceiling = min(ceiling, _nth(np.fmin.reduce(table), count) + slack)
    found = (values <= ceiling).nonzero()[0]
    if len(found) > count:
        near = values.take(found)
        found = found[near <= _nth(near, count) + slack]
    return found


def _nth(values: NDArray[Any], count: int) -> Any:
    ordered = values.copy()
    ordered.partition(count - 1)
    nth = ordered.item(count - 1)
    return np.inf if nth != nth else nth


def rings(squares: Floats, first: int, ceiling: float) -> Iterator[Places]:
    """Positions in ever wider rings round the target, each ring wholly beyond the last."""
    inner = -1.0
    count = first
    while True:
        disc = smallest(squares, count, ceiling)
        near = squares[disc]
        yield disc[near > inner]
        if len(disc) < count:
            return
        inner = near.max()
        count = 8 * len(disc)


def nearest_to_each(
    ids: Ids,
    points: Floats,
    targets: Floats,
    n: int,
    max_distance: float | None,
    metric: Metric = EUCLIDEAN,
) -> tuple[Ids, Floats]:
    """Ids and distances with one row for each target, filled up with `NO_ID` and infinity.

    Of two equally near, the newer comes first.
    """
    places = np.full((len(targets), n), len(ids))
    distances = np.full((len(targets), n), np.inf)
    ids_or_none = np.append(ids, NO_ID)
    if len(ids):
        search = _by_tree if len(targets) > FEW_TARGETS else _by_scan
        for rows, near, squares in search(points, targets, n, metric):
            far = np.sqrt(squares)
            order = np.lexsort((-ids[near], far, rows))
            ranks = np.arange(len(rows)) - rows.searchsorted(rows)
            best, cells = order[ranks < n], (rows[ranks < n], ranks[ranks < n])
            places[cells], distances[cells] = near[best], far[best]
    if max_distance is not None:
        beyond = distances > max_distance * ROUNDING_SLACK
        places[beyond], distances[beyond] = len(ids), np.inf
    return ids_or_none[places], distances


def _by_scan(points: Floats, targets: Floats, n: int, metric: Metric) -> Iterator[_Candidates]:
    for row, target in enumerate(targets):
        near, squares = _scan(points, target, n, metric)
        yield np.full(len(near), row), near, squares


def _scan(points: Floats, target: Floats, n: int, metric: Metric) -> tuple[Places, Floats]:
    squares = squared_distances(points, target, metric)
    near = smallest(squares, n, np.inf)
    return near, squares[near]


class _KdTree:
    """A k-d tree that is built and searched a level at a time, for many targets at once.

    Points and targets are columns. The children of node `i` are `2 * i` and `2 * i + 1`.
    `points[:, leaf]` are a leaf's points, and `places[leaf]` their columns in what was given.
    The leaves are equally long, and filled up with NaN. Boxes are round the flattened points.
    """

    def __init__(self, points: Floats, smallest_leaf: int, metric: Metric) -> None:
        self._metric = metric
        count = points.shape[1]
        depth = max(1, count // smallest_leaf).bit_length() - 1
        places = np.arange(count + -count % (1 << depth))[None]
        padded = flattened(points, metric).take(places[0], 1, mode="wrap")
        for _ in range(depth):
            nodes, size = places.shape
            sample = padded.take(places[:, :: max(1, size // _SAMPLE)].T, 1)
            widest = np.ptp(sample, axis=1).argmax(axis=0)
            keys = padded.take(places + widest[:, None] * places.size)
            halves = keys.argpartition(size // 2)
            halves += np.arange(nodes)[:, None] * size
            places = places.take(halves).reshape(2 * nodes, -1)
        self.places = places
        self.points = padded.take(places, 1)
        self._boxes: list[tuple[Floats, Floats]] = []
        low, high = self.points.min(axis=2), self.points.max(axis=2)
        for _ in range(depth):
            self._boxes.insert(0, (low, high))
            low = np.minimum(low[:, ::2], low[:, 1::2])
            high = np.maximum(high[:, ::2], high[:, 1::2])
        if metric != EUCLIDEAN:
            self.points = points.take(places, 1, mode="wrap")
        self.points[:, places >= count] = np.nan

    def leaf_near(self, targets: Floats) -> Places:
        """For each target, the leaf that is reached by always taking the nearer child."""
        targets = flattened(targets, self._metric)
        nodes = np.zeros(targets.shape[1], np.intp)
        for boxes in self._boxes:
            nodes *= 2
            nodes += _gaps(boxes, nodes + 1, targets) < _gaps(boxes, nodes, targets)
        return nodes

    def leaves_within(self, targets: Floats, squares: Floats) -> tuple[Places, Places]:
        """Pairs, by target, of a target and a leaf whose box is within its squared distance."""
        if self._metric != EUCLIDEAN:
            targets = flattened(targets, self._metric)
            error = _FLATTENING_ERROR * np.abs(targets).max(axis=0)
            squares = np.square(np.sqrt(flat_reach(squares, self._metric)) + error)
        which = np.arange(targets.shape[1])
        nodes = np.zeros_like(which)
        for boxes in self._boxes:
            which, nodes = which.repeat(2), (2 * nodes).repeat(2)
            nodes[1::2] += 1
            near = _gaps(boxes, nodes, targets.take(which, 1)) <= squares.take(which)
            which, nodes = which[near], nodes[near]
        return which, nodes

    def nearest_in(self, leaves: Places, targets: Floats) -> tuple[Floats, Floats]:
        """Below and above the least of each row of `squares`, which takes ten times as long.

        Only for the Euclidean metric. Where a square overflows, they are NaN.
        """
        order = leaves.argsort()
        leaves = leaves.take(order)
        least = np.empty(len(leaves))
        with np.errstate(over="ignore", invalid="ignore"):
            centres, terms, extents = self._expanded
            offsets = np.ones((len(leaves), len(targets) + 1))
            offsets[:, :-1] = targets.T[order] - centres[leaves]
            edges = leaves.searchsorted(np.arange(len(terms) + 1)).tolist()
            for leaf, (start, stop) in enumerate(pairwise(edges)):
                if start < stop:
                    product(offsets[start:stop], terms[leaf]).min(axis=1, out=least[start:stop])
            own = np.einsum("ij,ij->i", offsets[:, :-1], offsets[:, :-1])
            error = 8 * (len(targets) + 4) * (_EPSILON * (own + extents.take(leaves)) + _TINY)
            bounds = np.empty((2, len(leaves)))
            bounds[:, order] = least + own - error, least + own + error
        return bounds[0], bounds[1]

    @cached_property
    def _expanded(self) -> tuple[Floats, Floats, Floats]:
        """By leaf: a centre, the terms of |p - t|² that have a point p, and the greatest |p|².

        From its leaf's centre, the sum of the terms loses few digits.
        """
        low, high = self._boxes[-1]
        centres = (low / 2 + high / 2).T
        terms = np.empty((len(centres), len(low) + 1, self.places.shape[1]))
        offsets, squares = terms[:, :-1], terms[:, -1]
        np.subtract(self.points.swapaxes(0, 1), centres[..., None], out=offsets)
        np.einsum("ldp,ldp->lp", offsets, offsets, out=squares)
        extents = np.fmax.reduce(squares, axis=1, initial=0)
        offsets *= -2
        leaves, slots = np.isnan(squares).nonzero()
        offsets[leaves, :, slots], squares[leaves, slots] = 0, np.inf
        return centres, terms, extents

    def squares(self, leaves: Places, targets: Floats) -> Floats:
        """A row for each leaf: the squared distances of its points from its target."""
        found = np.empty((len(leaves), self.places.shape[1]))
        step = max(1, (1 << 15) // self.points[:, 0].size)  # Temporaries stay in the cache.
        for start in range(0, len(leaves), step):
            part = slice(start, start + step)
            held = self.points.take(leaves[part], 1)
            found[part] = squared_between(held, targets[:, part, None], self._metric)
        return found


def _gaps(boxes: tuple[Floats, Floats], nodes: Places, targets: Floats) -> Floats:
    """The squared distance of each target from its node's box."""
    low, high = boxes
    offsets = np.minimum(np.maximum(targets, low.take(nodes, 1)), high.take(nodes, 1)) - targets
    squares: Floats = np.einsum("ij,ij->j", offsets, offsets)
    return squares


def _by_tree(points: Floats, targets: Floats, n: int, metric: Metric) -> Iterator[_Candidates]:
    has = measurable(points, metric)
    if not has.all():
        kept = np.flatnonzero(has)
        for rows, near, squares in (
            _by_tree(points[:, kept], targets, n, metric) if len(kept) else ()
        ):
            yield rows, kept[near], squares
        return
    tree = _KdTree(points, max(_SMALLEST_LEAF, 2 * n), metric)
    leaf_count, leaf_size = tree.places.shape
    step = max(1, _BATCH_NUMBERS // max(leaf_count * len(points), _FEW_LEAVES * leaf_size))
    for first in range(0, len(targets), step):
        batch = np.ascontiguousarray(targets[first : first + step].T)
        # The n-th nearest point of any one leaf bounds the search.
        nth = min(n, leaf_size) - 1
        reach = np.partition(tree.squares(tree.leaf_near(batch), batch), nth)[:, nth]
        reach = np.where(np.isnan(reach), np.inf, reach * ROUNDING_SLACK)
        rows, leaves = tree.leaves_within(batch, reach)
        if metric == EUCLIDEAN and len(rows) > _LEAVES_WORTH_SIFTING * len(reach):
            rows, leaves = _sifted(tree, batch, n, reach, rows, leaves)
        # Ties and other metrics leave a target many leaves, too many to sort with the others'.
        crowded = np.bincount(rows) > _FEW_LEAVES
        for row in np.flatnonzero(crowded).tolist():
            own = leaves[slice(*rows.searchsorted([row, row + 1]))]
            if 2 * len(own) > leaf_count:
                near, squares = _scan(points, batch[:, row], n, metric)
            else:
                held = tree.points.take(own, 1).reshape(len(points), -1)
                near, squares = _scan(held, batch[:, row], n, metric)
                near = tree.places[own].take(near)
            yield np.full(len(near), first + row), near, squares
        rows, leaves = rows[~crowded[rows]], leaves[~crowded[rows]]
        squares = tree.squares(leaves, batch.take(rows, 1))
        pairs, slots = np.divmod(np.flatnonzero(squares <= reach[rows, None]), leaf_size)
        yield first + rows[pairs], tree.places[leaves[pairs], slots], squares[pairs, slots]


def _sifted(
    tree: _KdTree, targets: Floats, n: int, reach: Floats, rows: Places, leaves: Places
) -> tuple[Places, Places]:
    """The pairs whose leaf may hold one of the nearest. In many dimensions, boxes rule out few.

    It narrows `reach`: the nearest points of `n` leaves are `n` points.
    """
    below, above = tree.nearest_in(leaves, targets.take(rows, 1))
    if n <= len(tree.places):
        by_leaf = np.full((len(reach), len(tree.places)), np.inf)
        by_leaf[rows, leaves] = above
        np.fmin(reach, np.partition(by_leaf, n - 1)[:, n - 1] * ROUNDING_SLACK, out=reach)
    kept = ~(below > reach.take(rows))
    return rows[kept], leaves[kept]


def product(left: Floats, right: Floats) -> Floats:
    rows = max(BLOCK**3 // max(right.shape[-2] * right.shape[-1], 1), 16)
    if rows >= left.shape[-2]:
        return left @ right
    pieces = [left[..., row : row + rows, :] @ right for row in range(0, left.shape[-2], rows)]
    return np.concatenate(pieces, axis=-2)
