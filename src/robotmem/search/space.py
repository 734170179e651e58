"""Points in contexts, and the distances between them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

# `max_distance` is inclusive, also where rounding makes 0.4 - 0.3 a little more than 0.1.
ROUNDING_SLACK = 1 + 1e-12
NO_ID = -1
# Up to this many targets, a scan for each is quicker than building a tree.
_FEW_TARGETS = 16


def points_of(reached: Sequence[list[Any]], dimension: int) -> NDArray[np.float64]:
    """One column for each memory's values at a path: its point, or NaN if it has none."""
    nowhere = [np.nan] * dimension
    points = [values[0] if _is_point(values, dimension) else nowhere for values in reached]
    return np.array(points, dtype=np.float64).reshape(-1, dimension).T


def _is_point(values: list[Any], dimension: int) -> bool:
    return (
        len(values) == 1
        and isinstance(values[0], list)
        and len(values[0]) == dimension
        and all(type(number) in (int, float) for number in values[0])
    )


def squared_distances(points: NDArray[np.float64], target: Sequence[float]) -> NDArray[np.float64]:
    total = np.empty(points.shape[1])
    origin = np.array(target)[:, None]
    step = max(1, (1 << 15) // len(origin))  # Temporaries of this size stay in the cache.
    for start in range(0, len(total), step):
        offsets = points[:, start : start + step] - origin
        np.einsum("ij,ij->j", offsets, offsets, out=total[start : start + step])
    return total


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
    nth = np.partition(values, count - 1)[count - 1].item()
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
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Ids and distances with one row for each target, filled up with `NO_ID` and infinity.

    Of two equally near, the newer comes first.
    """
    places = np.full((len(targets), n), len(ids))
    distances = np.full((len(targets), n), np.inf)
    ids_or_none = np.append(ids, NO_ID)
    rows = np.arange(len(targets) if len(ids) else 0)
    if len(rows) > _FEW_TARGETS:
        from scipy.spatial import cKDTree

        tree = cKDTree(points.T, leafsize=256, balanced_tree=False, compact_nodes=False)
        # A row is settled once the tree has given all that tie for its last place.
        for spare in (1, 16, 256):
            far, near = tree.query(targets[rows], n + spare)
            order = np.lexsort((-ids_or_none[near], far))[:, :n]
            places[rows], distances[rows] = np.take_along_axis(near, order, 1), far[:, :n]
            rows = rows[(far[:, -1] == far[:, n - 1]) & np.isfinite(far[:, -1])]
    for row in rows.tolist():
        squares = squared_distances(points, targets[row].tolist())
        near = smallest(squares, n, np.inf)
        near = near[np.lexsort((-ids[near], squares[near]))[:n]]
        places[row, : len(near)], distances[row, : len(near)] = near, np.sqrt(squares[near])
    if max_distance is not None:
        beyond = distances > max_distance * ROUNDING_SLACK
        places[beyond], distances[beyond] = len(ids), np.inf
    return ids_or_none[places], distances
