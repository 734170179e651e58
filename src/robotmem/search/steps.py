"""The steps of many series, and the exact nearest of them.

Steps are held as float32, and give only lower bounds of distances. The few that a bound cannot rule
out are measured as they were saved. A robot moves little from step to step, so a ball round some
consecutive steps is small, and most balls are ruled out whole.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.points import EUCLIDEAN, Metric
from robotmem.search import Floats, Ids, Places
from robotmem.search.distances import flat_reach, flattened, squared_distances
from robotmem.search.space import NO_ID, ROUNDING_SLACK, smallest

Singles: TypeAlias = NDArray[np.float32]
# Gives the rows at these memories' steps, as they were saved.
Saved: TypeAlias = Callable[[Ids, Places], Floats]

BLOCK = 32
EPSILON = float(np.finfo(np.float32).eps)
# Clipping brings no two points further apart, and keeps their squares within a float32.
_LARGEST = 1e14
_FEW_BLOCKS = 64
_CHUNK_NUMBERS = 1 << 17


def singles(points: NDArray[Any]) -> Singles:
    wide = points if points.dtype == np.float32 else points.astype(np.float64, copy=False)
    clipped: Singles = np.clip(wide, -_LARGEST, _LARGEST).astype(np.float32, copy=False)
    return clipped


def squares_of(rows: Singles) -> Singles:
    squares: Singles = np.einsum("ij,ij->i", rows, rows)
    return squares


def error_of(rows: Singles) -> float:
    """The most that a product of two such rows is off by, as a part of their lengths' product."""
    return (int(rows.shape[-1]) + 16) * EPSILON


@dataclass(frozen=True, slots=True)
class Steps:
    """Rows without NaN. A block has consecutive steps of one memory, between multiples of 32."""

    rows: Singles
    squares: Singles
    # The greatest magnitude in each column.
    largest: Singles
    # By block: its memory, its first step there and its first row here, and how many it has.
    ids: Ids
    steps: Ids
    firsts: Ids
    sizes: Ids
    # Whether float32 has lost nothing of it.
    is_exact: NDArray[np.bool_]
    # The ball round it.
    centres: Singles
    centre_squares: Singles
    radii: Singles
    # The blocks that are searched, in order.
    blocks: Places

    def up_to(self, lengths: Ids) -> "Steps":
        """Only the first steps of each memory. `lengths` is indexed by id."""
        sizes = np.clip(lengths.take(self.ids) - self.steps, 0, self.sizes)
        return replace(self, sizes=sizes, blocks=self.blocks[sizes.take(self.blocks) > 0])

    def places_in(self, blocks: Places) -> Places:
        offsets = np.arange(BLOCK)
        places: Places = self.firsts.take(blocks)[:, None] + offsets
        return places[offsets < self.sizes.take(blocks)[:, None]]

    def located(self, places: Places) -> tuple[Ids, Places, Places]:
        """The memory, step and block of each row."""
        blocks = self.firsts.searchsorted(places, "right") - 1
        steps = places - self.firsts.take(blocks) + self.steps.take(blocks)
        return self.ids.take(blocks), steps, blocks

    def exact(self, places: Places, saved: Saved) -> Floats:
        points = self.rows.take(places, 0).astype(np.float64)
        ids, steps, blocks = self.located(places)
        if (rounded := ~self.is_exact.take(blocks)).any():
            points[rounded] = saved(ids[rounded], steps[rounded])
        return points

    def gaps(self, blocks: Places, points: Singles) -> Singles:
        """For each point and block, a squared Euclidean distance that none of its rows is below."""
        middle, error = points.mean(0), error_of(points)
        points, centres = points - middle, self.centres.take(blocks, 0) - middle
        theirs, ours = squares_of(centres), squares_of(points)
        squares = (-2 * points) @ centres.T + ours[:, None]
        squares += theirs - 8 * error * (theirs + ours.max())
        gaps = np.sqrt(squares.clip(0)) - self.radii.take(blocks) * (1 + 4 * error)
        lowest: Singles = np.square(gaps.clip(0))
        return lowest

    def slack(self, flat: Singles, metric: Metric) -> float:
        """How far rounding may have moved a row that is near one of the points `flat`."""
        size = np.sqrt(np.square(flat, dtype=np.float64).sum(-1).max())
        turns = self.largest[list(metric.angles)].sum() * max(metric.weights, default=1)
        return float(16 * EPSILON * (size + turns))


def flat(rows: Singles, metric: Metric) -> Singles:
    return rows if metric == EUCLIDEAN else flattened(rows.T, metric).T.astype(np.float32)


def nearest_steps(
    steps: Steps,
    saved: Saved,
    targets: Floats,
    n: int,
    max_distance: float | None,
    metric: Metric,
) -> tuple[Ids, Ids, Floats]:
    """Ids, steps and distances, a row for each target, filled up with -1 and infinity."""
    ids, at = np.full((2, len(targets), n), NO_ID)
    distances = np.full((len(targets), n), np.inf)
    reach = np.inf if max_distance is None else max_distance * ROUNDING_SLACK
    for row, target in enumerate(targets if len(steps.blocks) else ()):
        places, far = nearest_rows(steps, saved, target, n, reach, metric)
        cells = row, slice(len(places))
        (ids[cells], at[cells], _), distances[cells] = steps.located(places), far
    return ids, at, distances


def nearest_rows(
    steps: Steps, saved: Saved, target: Floats, n: int, reach: float, metric: Metric
) -> tuple[Places, Floats]:
    """Of two equally near, the newer memory comes first, and then the earlier step."""
    places, far = _Search(steps, saved, target, n, metric).within(reach)
    ids, at, _ = steps.located(places)
    best = np.lexsort((at, -ids, far))[:n]
    return places.take(best), far.take(best)


class _Search:
    def __init__(self, steps: Steps, saved: Saved, target: Floats, n: int, metric: Metric) -> None:
        self._steps, self._saved, self._target = steps, saved, target
        self._n, self._metric = n, metric
        self._origin = flat(singles(target)[None], metric)[0]
        self._slack = steps.slack(self._origin, metric)
        self._error = error_of(self._origin)

    def within(self, reach: float) -> tuple[Places, Floats]:
        """Rows that include the nearest, and their distances, which are within `reach`."""
        steps, metric, blocks = self._steps, self._metric, self._steps.blocks
        # Near the origin, a small ball holds every direction.
        if len(blocks) > _FEW_BLOCKS + self._n and not (metric.is_cosine or metric.quaternions):
            squares = self._squares(steps.centres, steps.centre_squares, blocks)
            nearest = blocks.take(_least(squares, 4 + 2 * self._n // BLOCK))
            reach = self._narrowed(reach, *self._scan(nearest))[0]
            radii = steps.radii.take(blocks) * max(metric.weights, default=1)
            blocks = blocks[squares <= np.square(self._flat(reach) + radii * (1 + 4 * self._error))]
        places, squares = self._scan(blocks, self._flat(reach) ** 2)
        reach, measured, far = self._narrowed(reach, places, squares)
        squares[measured] = np.nan
        rest = places[squares <= self._flat(reach) ** 2]
        places = np.concatenate([places.take(measured), rest])
        far = np.concatenate([far, *map(self._distances, self._chunks(rest))])
        kept = (far <= reach) & (far < np.inf)
        return places[kept], far[kept]

    def _narrowed(
        self, reach: float, places: Places, squares: Singles
    ) -> tuple[float, Places, Floats]:
        """`reach` once the likeliest rows are measured, which those are, and their distances."""
        likeliest = _least(squares, self._n)
        far = self._distances(places.take(likeliest))
        return min(reach, far.max()) if len(far) == self._n else reach, likeliest, far

    def _flat(self, reach: float) -> float:
        """The most that the bound of a row within `reach` can be."""
        square = flat_reach(np.array(min(reach, _LARGEST * 1e4) ** 2), self._metric)
        return float(np.sqrt(square) * (1 + 2 * self._error) + self._slack)

    def _scan(self, blocks: Places, ceiling: float = np.inf) -> tuple[Places, Singles]:
        steps = self._steps
        if self._metric != EUCLIDEAN or len(blocks) < max(_FEW_BLOCKS, len(steps.ids) // 6):
            places = steps.places_in(blocks)
            return places, self._squares(steps.rows, steps.squares, places)
        squares = self._expanded(steps.rows, steps.squares)
        places = (squares <= ceiling).nonzero()[0]
        sizes = np.zeros(len(steps.ids), np.int64)
        sizes[blocks] = steps.sizes.take(blocks)
        owners = steps.firsts.searchsorted(places, "right") - 1
        places = places[places < steps.firsts.take(owners) + sizes.take(owners)]
        return places, squares.take(places)

    def _squares(self, rows: Singles, squares: Singles, places: Places) -> Singles:
        if self._metric == EUCLIDEAN and len(places) > len(rows) // 6:
            return self._expanded(rows, squares).take(places)
        offsets = (flat(rows.take(c, 0), self._metric) - self._origin for c in self._chunks(places))
        return np.concatenate([np.empty(0, np.float32), *map(squares_of, offsets)])

    def _expanded(self, rows: Singles, squares: Singles) -> Singles:
        """By one product, less what that may be off by."""
        found: Singles = rows @ (-2 * self._origin)
        found += squares
        # A row at the distance d has a square of at most twice the target's and d's.
        found += (self._origin @ self._origin) * np.float32(1 - 3 * self._error)
        return found

    def _distances(self, places: Places) -> Floats:
        points = self._steps.exact(places, self._saved)
        far: Floats = np.sqrt(squared_distances(points.T, self._target, self._metric))
        return far

    def _chunks(self, places: Places) -> Iterator[Places]:
        size = max(1, _CHUNK_NUMBERS // len(self._target))
        return (places[start : start + size] for start in range(0, len(places), size))


def _least(values: Singles, count: int) -> Places:
    """Where the `count` smallest are. NaN is not among them."""
    found = smallest(values, count, np.inf)
    return found[values.take(found).argsort()[:count]] if len(found) > count else found
