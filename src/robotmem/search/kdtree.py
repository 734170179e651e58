"""A k-d tree that is built and searched a level at a time, for many targets at once."""

from functools import cached_property
from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.metric import EUCLIDEAN, Metric
from robotmem.search.metric import flat_reach, flattened, squared_between
from robotmem.search.products import product

Points: TypeAlias = NDArray[np.float64]
Places: TypeAlias = NDArray[np.intp]

# The axis to split is judged on about this many of a node's points.
_SAMPLE = 16
# Rounding moves a flattened point by far less than this part of its length.
_FLATTENING_ERROR = 1e-9
_EPSILON, _TINY = np.finfo(np.float64).eps, np.finfo(np.float64).tiny


class KdTree:
    """Points and targets are columns. The children of node `i` are `2 * i` and `2 * i + 1`.

    `points[:, leaf]` are a leaf's points, and `places[leaf]` their columns in what was given.
    The leaves are equally long, and filled up with NaN. Boxes are round the flattened points.
    """

    def __init__(self, points: Points, smallest_leaf: int, metric: Metric) -> None:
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
        self._boxes: list[tuple[Points, Points]] = []
        low, high = self.points.min(axis=2), self.points.max(axis=2)
        for _ in range(depth):
            self._boxes.insert(0, (low, high))
            low = np.minimum(low[:, ::2], low[:, 1::2])
            high = np.maximum(high[:, ::2], high[:, 1::2])
        if metric != EUCLIDEAN:
            self.points = points.take(places, 1, mode="wrap")
        self.points[:, places >= count] = np.nan

    def leaf_near(self, targets: Points) -> Places:
        """For each target, the leaf that is reached by always taking the nearer child."""
        targets = flattened(targets, self._metric)
        nodes = np.zeros(targets.shape[1], np.intp)
        for boxes in self._boxes:
            nodes *= 2
            nodes += _gaps(boxes, nodes + 1, targets) < _gaps(boxes, nodes, targets)
        return nodes

    def leaves_within(self, targets: Points, squares: Points) -> tuple[Places, Places]:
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

    def nearest_in(self, leaves: Places, targets: Points) -> tuple[Points, Points]:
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
    def _expanded(self) -> tuple[Points, Points, Points]:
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

    def squares(self, leaves: Places, targets: Points) -> Points:
        """A row for each leaf: the squared distances of its points from its target."""
        found = np.empty((len(leaves), self.places.shape[1]))
        step = max(1, (1 << 15) // self.points[:, 0].size)  # Temporaries stay in the cache.
        for start in range(0, len(leaves), step):
            part = slice(start, start + step)
            held = self.points.take(leaves[part], 1)
            if self._metric == EUCLIDEAN:
                held -= targets[:, part, None]
                np.einsum("ijk,ijk->jk", held, held, out=found[part])
            else:
                found[part] = squared_between(held, targets[:, part, None], self._metric)
        return found


def _gaps(boxes: tuple[Points, Points], nodes: Places, targets: Points) -> Points:
    """The squared distance of each target from its node's box."""
    low, high = boxes
    offsets = np.minimum(np.maximum(targets, low.take(nodes, 1)), high.take(nodes, 1)) - targets
    squares: Points = np.einsum("ij,ij->j", offsets, offsets)
    return squares
