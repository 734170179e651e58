"""Points in contexts, and the distances between them."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.metric import EUCLIDEAN, Metric
from robotmem.search.kdtree import KdTree
from robotmem.search.metric import measurable, squared_distances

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
_Candidates: TypeAlias = tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]


def smallest(
    values: NDArray[Any], count: int, ceiling: float, slack: float = 0
) -> NDArray[np.intp]:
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


def rings(squares: NDArray[np.float64], first: int, ceiling: float) -> Iterator[NDArray[np.intp]]:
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
    ids: NDArray[np.int64],
    points: NDArray[np.float64],
    targets: NDArray[np.float64],
    n: int,
    max_distance: float | None,
    metric: Metric = EUCLIDEAN,
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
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


def _by_scan(
    points: NDArray[np.float64], targets: NDArray[np.float64], n: int, metric: Metric
) -> Iterator[_Candidates]:
    for row, target in enumerate(targets):
        near, squares = _scan(points, target, n, metric)
        yield np.full(len(near), row), near, squares


def _scan(
    points: NDArray[np.float64], target: NDArray[np.float64], n: int, metric: Metric
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    squares = squared_distances(points, target, metric)
    near = smallest(squares, n, np.inf)
    return near, squares[near]


def _by_tree(
    points: NDArray[np.float64], targets: NDArray[np.float64], n: int, metric: Metric
) -> Iterator[_Candidates]:
    has = measurable(points, metric)
    if not has.all():
        kept = np.flatnonzero(has)
        for rows, near, squares in (
            _by_tree(points[:, kept], targets, n, metric) if len(kept) else ()
        ):
            yield rows, kept[near], squares
        return
    tree = KdTree(points, max(_SMALLEST_LEAF, 2 * n), metric)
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
    tree: KdTree,
    targets: NDArray[np.float64],
    n: int,
    reach: NDArray[np.float64],
    rows: NDArray[np.intp],
    leaves: NDArray[np.intp],
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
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
