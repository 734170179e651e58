"""The stretches of many series that move most like a motion: subsequence dynamic time warping.

Each step of the motion is paired with one step of the stretch. The next is paired with the next
there, or the one after it, or, though not twice in a row, the same. So no cell depends on its own
row, and numpy does a row at once.

The matches that end in a block are bounded from below, roughly by the blocks' segments, and where
that is not enough by warping in float32. Tiles of blocks are then measured exactly, the most
promising first, until a match is better than every bound.
"""

import heapq
from collections.abc import Iterable, Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.points import EUCLIDEAN, Metric
from robotmem.search import Floats, Places
from robotmem.search.space import (
    LARGEST,
    ROUNDING_SLACK,
    Singles,
    error_of,
    flattened,
    singles,
    squared_between,
)
from robotmem.search.steps import BLOCK, Steps

# The arrays of one row of a chunk stay in the cache, and are long enough to pay for numpy's calls.
_CHUNK_STEPS = 1 << 13
_ROWS_AT_ONCE = 20
_CHUNK_NUMBERS = 1 << 22
_EXACT_NUMBERS = 1 << 17
_TILE_BLOCKS = 6
_MANY_BLOCKS = 256
_LIKELIEST = 0.02
# A cost that stands for none. Infinity would turn into NaN in a product of matrices.
_FAR = np.float32(1e33)


class _Stretch(NamedTuple):
    id: int
    start: int
    stop: int
    distance: float


def best_stretches(
    steps: Steps, motion: Floats, n: int, max_distance: float | None, metric: Metric
) -> list[_Stretch]:
    """Each is the best that overlaps none before it. Of two as good, the newer comes first."""
    blocks, leads = _long_enough(steps, (len(motion) + 1) // 2)
    if not len(blocks):
        return []
    reach = np.inf if max_distance is None else max_distance * ROUNDING_SLACK
    tiles = _Tiles(steps, motion, metric, blocks, leads)
    rough, bounds = _rough_bounds(steps, blocks, motion, metric), np.full(len(blocks), np.inf)
    # First the likeliest blocks, then all that could beat what those gave.
    level, done = min(reach, np.quantile(rough, _LIKELIEST, method="lower")), -1.0
    while True:
        due = (rough > done) & (rough <= level)
        if due.any():
            needed = ~_least_before(~due[None, ::-1], _lead_in(motion))[0, ::-1]
            bounds[due] = _bounds(steps, blocks[needed], motion, metric)[due[needed]]
        stretches = tiles.best(bounds, n, reach)
        worst = stretches[-1].distance if len(stretches) == n else reach
        if not ((rough > level) & (rough <= worst)).any():
            return stretches
        level, done = worst, level


class _Tiles:
    """Consecutive blocks of one run, in which the best match that ends there is found exactly."""

    def __init__(
        self, steps: Steps, motion: Floats, metric: Metric, blocks: Places, leads: Places
    ) -> None:
        self._steps, self._motion, self._metric = steps, motion, metric
        size = max(_TILE_BLOCKS, len(motion) // BLOCK)
        self._blocks = blocks
        self._starts = np.flatnonzero((np.arange(len(blocks)) - leads) % size == 0)
        self._stops = np.append(self._starts[1:], len(blocks))
        self._leads = np.maximum(leads.take(self._starts), self._starts - _lead_in(motion))
        heads = blocks.take(self._starts)
        self._ids, self._firsts = steps.ids.take(heads), steps.steps.take(heads)
        self._known: dict[tuple[Any, ...], _Stretch | None] = {}

    def best(self, block_bounds: Floats, n: int, reach: float) -> list[_Stretch]:
        """Of the tiles with a finite bound."""
        bounds = np.minimum.reduceat(block_bounds, self._starts)
        open_ = np.flatnonzero((bounds <= reach) & (bounds < np.inf))
        keys = bounds[open_], -self._ids[open_], self._firsts[open_]
        order = np.lexsort(keys[::-1])
        # A tile is here by its bound at first, and then by its best match.
        heap: list[tuple[Any, ...]] = list(
            zip(*(key[order].tolist() for key in (*keys, open_)), repeat(None))
        )
        taken: dict[int, list[_Stretch]] = {}
        stretches: list[_Stretch] = []
        while heap:
            *_, tile, found = heapq.heappop(heap)
            others = taken.setdefault(int(self._ids[tile]), [])
            if found and not _within(others, found.start, found.stop):
                others.append(found)
                stretches.append(found)
                if len(stretches) == n:
                    break
            if (found := self._measure(tile, others)) and found.distance <= reach:
                heapq.heappush(heap, (found.distance, -found.id, found.stop - 1, tile, found))
        return stretches

    def _measure(self, tile: int, taken: list[_Stretch]) -> _Stretch | None:
        steps, window = self._steps, self._blocks[self._leads[tile] : self._stops[tile]]
        offset, places = int(steps.steps[window[0]]), steps.places_in(window)
        taken = _within(taken, offset, offset + len(places))
        if (key := (tile, *taken)) not in self._known:
            points = steps.points(places).T
            for other in taken:
                points[max(other.start - offset, 0) : other.stop - offset] = np.nan
            best = best_in(points, int(self._firsts[tile]) - offset, self._motion, self._metric)
            self._known[key] = best and _Stretch(
                int(self._ids[tile]), best[0] + offset, best[1] + offset, best[2]
            )
        return self._known[key]


def _within(stretches: list[_Stretch], start: int, stop: int) -> list[_Stretch]:
    return [each for each in stretches if each.start < stop and start < each.stop]


def _least_before(values: NDArray[Any], count: int) -> NDArray[Any]:
    """In each row, the least of each value and the `count` before it. It changes `values`."""
    covered = 1
    while shift := min(covered, count + 1 - covered):
        values[:, shift:] = np.minimum(values[:, shift:], values[:, :-shift])
        covered += shift
    return values


def _rough_bounds(steps: Steps, blocks: Places, motion: Floats, metric: Metric) -> Floats:
    """As `_bounds`, from the blocks' segments: each step takes the nearest that it can reach."""
    if metric != EUCLIDEAN or len(blocks) < _MANY_BLOCKS:
        return np.zeros(len(blocks))
    lead, error, sums = _lead_in(motion), error_of(motion.shape[1]), []
    count = max(1, min(_CHUNK_STEPS // 4, _CHUNK_NUMBERS // max(motion.shape)), 2 * lead)
    for start in range(0, len(blocks), count):
        first = max(start - lead, 0)
        gaps = np.square(steps.gaps(blocks[first : start + count], motion[::-1]))
        for group, row in enumerate(range(0, len(gaps), BLOCK // 2)):
            _least_before(gaps[row : row + BLOCK // 2], min(group + 1, lead))
        sums.append(gaps.sum(0)[start - first :])
    loss = 8 * error + error_of(len(motion))
    bounds: Floats = np.sqrt(np.concatenate(sums).astype(np.float64) / len(motion) * (1 - loss))
    return bounds


def _long_enough(steps: Steps, least: int) -> tuple[Places, Places]:
    """The blocks of unbroken runs of so many steps, and where among them the run of each begins."""
    blocks = steps.blocks
    ids, at, sizes = (column.take(blocks) for column in (steps.ids, steps.steps, steps.sizes))
    begins = np.ones(len(blocks), bool)
    begins[1:] = (ids[1:] != ids[:-1]) | (at[1:] != at[:-1] + sizes[:-1])
    runs = begins.cumsum() - 1
    kept = np.bincount(runs, sizes).take(runs) >= least
    return blocks[kept], np.maximum.accumulate(np.arange(kept.sum()) * begins[kept])


def _lead_in(motion: NDArray[Any]) -> int:
    """How many blocks before its last a match may begin."""
    return -(-2 * (len(motion) - 1) // BLOCK)


def _warp(costs: Iterable[NDArray[Any]], origins: NDArray[Any]) -> NDArray[Any]:
    """The least sum of `costs`, a row for each step of the motion, that ends at each step.

    It begins with the `origins` of its first step.
    """
    # Two cells before each row stand for the steps that are not there.
    held = np.full((2, len(origins) + 2), np.inf, origins.dtype)
    now, before, earlier = held[0, 2:], held[0, 1:-1], held[0, :-2]
    # The sums that came from the step before, and so may stay where they are for one row.
    advanced, best = held[1, 2:], np.empty_like(origins)
    rows = iter(costs)
    np.add(origins, next(rows), out=now)
    advanced[:] = now
    for row in rows:
        np.minimum(before, earlier, out=best)
        np.minimum(best, advanced, out=advanced)
        np.add(advanced, row, out=now)
        np.add(best, row, out=advanced)
    return now


def _bounds(steps: Steps, blocks: Places, motion: Floats, metric: Metric) -> Floats:
    """For each block, a distance that no match which ends in it is below."""
    flat = flattened(motion.T, metric).T
    (length, width), dtype = flat.shape, steps.rows.dtype if metric == EUCLIDEAN else np.float64
    # From the motion's own centre, the product loses few digits where it matters.
    centre = flat.mean(0).clip(-1e38, 1e38).astype(dtype)
    query = singles(flat - centre)
    spread = np.square(query).sum(1)
    weights = np.column_stack([-2 * query, np.ones(length, np.float32), spread])
    error = error_of(width)
    lead = _lead_in(motion)
    count = max(min(_CHUNK_STEPS, _CHUNK_NUMBERS // width) // BLOCK, 4 * lead, 1)
    offsets, sums = np.arange(BLOCK), []
    for start in range(0, len(blocks), count):
        first = max(start - lead, 0)
        chunk = blocks[first : start + count]
        spare, sizes = steps.steps.take(chunk)[:, None] % BLOCK, steps.sizes.take(chunk)[:, None]
        places = (steps.firsts.take(chunk)[:, None] - spare + offsets).ravel()
        rows = steps.rows.take(places, 0, mode="clip").astype(dtype, copy=False)
        terms = np.ones((width + 2, len(rows)), np.float32)
        with np.errstate(over="ignore"):
            np.subtract(flattened(rows.T, metric), centre[:, None], out=terms[:width])
        terms[:width].clip(-LARGEST, LARGEST, out=terms[:width])
        np.einsum("ij,ij->j", terms[:width], terms[:width], out=terms[width])
        # Spare places, which only a run's first and last blocks have, part it from the others.
        is_spare = (offsets < spare) | (offsets >= spare + sizes)
        void = (is_spare.ravel() | np.isnan(terms[width])).nonzero()[0]
        terms[:width, void], terms[width, void] = 0, _FAR
        with np.errstate(over="ignore"):
            ends = _warp(_products(weights, terms, metric), np.zeros(len(rows), np.float32))
        sums.append(ends.reshape(-1, BLOCK)[start - first :].min(1))
    means = np.concatenate(sums).astype(np.float64) / length * (1 - 6 * error - error_of(length))
    loss = 6 * error * float(spread.max()) + 1e-36
    bounds: Floats = np.sqrt(means) - loss if metric.is_cosine else np.sqrt((means - loss).clip(0))
    bounds -= 1e-14 * np.abs(flat[0]).sum() * (metric != EUCLIDEAN)  # Flattening rounds too.
    return np.maximum(bounds, 0)


def _products(weights: Singles, terms: Singles, metric: Metric) -> Iterator[Singles]:
    space = np.empty((_ROWS_AT_ONCE, terms.shape[1]), np.float32)
    for first in range(0, len(weights), _ROWS_AT_ONCE):
        some = weights[first : first + _ROWS_AT_ONCE]
        costs = np.matmul(some, terms, out=space[: len(some)])
        # The cosine distance is half the squared chord.
        yield from np.square(costs / 2) if metric.is_cosine else costs


def best_in(
    points: Floats, first_end: int, motion: Floats, metric: Metric
) -> tuple[int, int, float] | None:
    """The start, stop and distance of the best match whose last step is `first_end` or later."""
    columns = np.ascontiguousarray(points.T)[:, None]
    is_void = np.isnan(squared_between(columns[:, 0], motion[0][:, None], metric))
    # A second place for each void step keeps a match from leaping over it.
    at = np.repeat(np.arange(len(points)), 1 + is_void)
    columns, size = columns.take(at, 2), max(1, _EXACT_NUMBERS // points.size)
    costs = (
        row
        for first in range(0, len(motion), size)
        for row in np.fmin(
            squared_between(columns, motion[first : first + size].T[:, :, None], metric), np.inf
        )
    )
    # Complex numbers order by their real part first, so the imaginary one can carry the start.
    sums = _warp(costs, -1j * at)
    skipped = int(at.searchsorted(first_end))
    end = skipped + int(sums.real[skipped:].argmin())
    if sums[end].real == np.inf:
        return None
    return -int(sums[end].imag), int(at[end]) + 1, float(np.sqrt(sums[end].real / len(motion)))
