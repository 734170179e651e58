"""The steps of many series, and the exact nearest of them.

A robot moves little from step to step, and mostly straight on. So some consecutive steps lie close
to one line segment, and most such blocks are ruled out whole.
"""

from dataclasses import dataclass, replace
from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

from robotmem.core.points import EUCLIDEAN, Metric
from robotmem.search import Floats, Ids, Places
from robotmem.search.space import (
    LARGEST,
    NO_ID,
    ROUNDING_SLACK,
    Candidates,
    Singles,
    by_bounds,
    error_of,
    flat_reach,
    singles,
    smallest,
    squared_distances,
)

BLOCK = 32
_FEW_BLOCKS = 64
_CHUNK_NUMBERS = 1 << 17


def squares_of(rows: NDArray[Any]) -> NDArray[Any]:
    squares: NDArray[Any] = np.einsum("ij,ij->i", rows, rows)
    return squares


@dataclass(frozen=True, slots=True)
class Steps:
    """Finite rows. A block has consecutive steps of one episode, between multiples of 32."""

    # These and the centres are float32 if that loses nothing of any row, and else float64.
    rows: NDArray[Any]
    squares: NDArray[Any]
    # By block: its episode, its first step there and its first row here, and how many it has.
    ids: Ids
    steps: Ids
    firsts: Ids
    sizes: Ids
    # Its rows are within its radius of its centre, and its girth of the segment `centre ± axis`.
    centres: NDArray[Any]
    axes: Singles
    radii: Floats
    girths: Floats
    # The blocks that are searched, in order.
    blocks: Places

    def __len__(self) -> int:
        return int(self.sizes.take(self.blocks).sum())

    def up_to(self, lengths: Ids) -> "Steps":
        """Only the first steps of each episode. `lengths` is indexed by id."""
        sizes = np.clip(lengths.take(self.ids) - self.steps, 0, self.sizes)
        return replace(self, sizes=sizes, blocks=self.blocks[sizes.take(self.blocks) > 0])

    def places_in(self, blocks: Places) -> Places:
        sizes = self.sizes.take(blocks)
        shifts = (self.firsts.take(blocks) - sizes.cumsum() + sizes).repeat(sizes)
        return np.arange(len(shifts)) + np.asarray(shifts, np.intp)

    def located(self, places: Places) -> tuple[Ids, Places]:
        """The episode and step of each row."""
        blocks = self.firsts.searchsorted(places, "right") - 1
        return self.ids.take(blocks), places - self.firsts.take(blocks) + self.steps.take(blocks)

    def points(self, places: Places) -> Floats:
        """A column for each row."""
        return self.rows.take(places, 0).T.astype(np.float64, copy=False)

    def gaps(self, blocks: Places, points: Floats) -> Singles:
        """By point and block, a Euclidean distance that none of its rows is below."""
        middle = points.mean(0).clip(-1e38, 1e38).astype(self.centres.dtype)
        error = error_of(len(middle))
        with np.errstate(over="ignore"):
            ours, centres = singles(points - middle), singles(self.centres.take(blocks, 0) - middle)
        axes, keep = self.axes.take(blocks, 0), 1 - 16 * error
        # In place, as fresh memory costs more than the arithmetic.
        along, lengths = ours @ axes.T, squares_of(axes)
        along -= np.einsum("ij,ij->i", centres, axes)
        squares: Singles = (-2 * ours) @ centres.T
        squares += keep * squares_of(centres) - 1e-30
        squares += keep * squares_of(ours)[:, None]
        shares = np.minimum(np.abs(along, out=along), lengths)
        along *= 2
        along -= shares
        along *= np.divide(shares, lengths + 1e-37, out=shares)
        np.sqrt(np.fmax(np.subtract(squares, along, out=squares), 0, out=squares), out=squares)
        squares -= np.minimum(self.girths.take(blocks) * (1 + 4 * error), 1e30).astype(np.float32)
        return np.fmax(squares, 0, out=squares)  # A block whose sum has overflowed has NaN.


def nearest_steps(
    steps: Steps, targets: Floats, n: int, max_distance: float | None, metric: Metric
) -> tuple[Ids, Ids, Floats]:
    """Ids, steps and distances, a row for each target, filled up with -1 and infinity."""
    ids, at = np.full((2, len(targets), n), NO_ID)
    distances = np.full((len(targets), n), np.inf)
    reach = np.inf if max_distance is None else max_distance * ROUNDING_SLACK
    for row, target in enumerate(targets if len(steps.blocks) else ()):
        places, far = nearest_rows(steps, target, n, reach, metric)
        cells = row, slice(len(places))
        (ids[cells], at[cells]), distances[cells] = steps.located(places), far
    return ids, at, distances


def nearest_rows(
    steps: Steps, target: Floats, n: int, reach: float, metric: Metric
) -> tuple[Places, Floats]:
    """Of two equally near, the newer episode comes first, and then the earlier step."""
    blocks = steps.blocks
    # Near the origin, a small block holds every direction.
    if len(blocks) > _FEW_BLOCKS + n and not (metric.is_cosine or metric.quaternions):
        far = _to_centres(steps, target, metric)
        likeliest = blocks.take(smallest(far, 4 + 2 * n // BLOCK)[: 4 + n])
        if len(squares := _measured(steps.rows, steps.places_in(likeliest), target, metric)) >= n:
            reach = min(reach, np.sqrt(np.partition(squares, n - 1)[n - 1]))
        radii = steps.radii.take(blocks) * max(metric.weights, default=1)
        blocks = blocks[~(far > (reach + radii) * (1 + 1e-6))]
        if metric == EUCLIDEAN:
            blocks = blocks[~(steps.gaps(blocks, target[None])[0] > np.float64(reach) * (1 + 1e-6))]
    places, squares = _candidates(steps, blocks, target, n, metric)
    ids, at = steps.located(places)
    best = np.lexsort((at, -ids, far := np.sqrt(squares)))[:n]
    best = best[(far.take(best) <= reach) & (far.take(best) < np.inf)]
    return places.take(best), far.take(best)


def _to_centres(steps: Steps, target: Floats, metric: Metric) -> Floats:
    """The distance to that of each searched block, or a little less."""
    if metric != EUCLIDEAN or (size := np.abs(target).sum()) > LARGEST:
        return np.sqrt(_measured(steps.centres, steps.blocks, target, metric))
    own, error = target[None].astype(steps.centres.dtype), error_of(len(target))
    squares = np.asarray(numkong.cdist(own, steps.centres, "sqeuclidean"))[0].take(steps.blocks)
    far: Floats = np.sqrt(squares.clip(0, LARGEST**2)) * (1 - error) - size * error
    return far


def _candidates(steps: Steps, blocks: Places, target: Floats, n: int, metric: Metric) -> Candidates:
    """If the blocks are many, one product with all rows bounds their distances first."""
    places, own = steps.places_in(blocks), float(np.vdot(target, target))
    is_many = len(blocks) > max(_FEW_BLOCKS, len(steps.ids) // 12)
    is_plain = metric == EUCLIDEAN or (metric.is_cosine and min(own, steps.squares.min()) > 1e-20)
    if not (is_many and is_plain and max(own, float(steps.squares.max())) < LARGEST**2):
        near = smallest(squares := _measured(steps.rows, places, target, metric), n)
        return places.take(near), squares.take(near)
    bounds = steps.rows @ (-2 * target).astype(steps.rows.dtype)
    if metric.is_cosine:  # As between the rows and the target at unit length.
        bounds, own = bounds / np.sqrt(steps.squares) / own**0.5 + 1, 1
    else:
        bounds += steps.squares
    error = error_of(len(target), steps.rows.dtype)
    near, squares = by_bounds(
        bounds if len(places) == len(bounds) else bounds.take(places),
        n,
        lambda near: _measured(steps.rows, places.take(near), target, metric),
        lambda square: flat_reach(square, metric) * (1 + 4 * error) - own * (1 - 6 * error) + 1e-36,
    )
    return places.take(near), squares


def _measured(rows: NDArray[Any], places: Places, target: Floats, metric: Metric) -> Floats:
    size = max(1, _CHUNK_NUMBERS // len(target))
    chunks = (rows.take(places[i : i + size], 0).T for i in range(0, len(places) or 1, size))
    return np.concatenate([squared_distances(chunk, target, metric) for chunk in chunks])
