"""The rows of one series of many memories, as a search wants them."""

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.index.growing import Growing
from robotmem.search import Ids
from robotmem.search.steps import BLOCK, Steps, error_of, singles, squares_of


class StepColumn:
    """Only appended to, so the `Steps` that it gave out stay right."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.size_when_swept = 0
        self._has = Growing(bool)
        self._rows, self._squares = Growing(np.float32, (0, width)), Growing(np.float32)
        self._largest = np.zeros(width, np.float32)
        self._ids, self._steps, self._firsts, self._sizes = (Growing(np.int64) for _ in range(4))
        self._is_exact, self._centres = Growing(bool), Growing(np.float32, (0, width))
        self._centre_squares, self._axes = Growing(np.float32), Growing(np.float32, (0, width))
        self._extents = Growing(np.float32, (3, 0))

    def __len__(self) -> int:
        return len(self._rows)

    def held(self) -> Ids:
        return np.flatnonzero(self._has.view)

    def missing(self, ids: Ids) -> Ids:
        self._has.grow_to(int(ids.max(initial=0)) + 1)
        return ids[~self._has.view.take(ids)]

    def make_room(self, steps: int) -> None:
        self._rows.make_room(steps)
        self._squares.make_room(steps)
        for by_block in (self._centres, self._axes):
            by_block.make_room(steps // BLOCK * 9 // 8)

    def add(self, pieces: list[tuple[int, int, NDArray[Any]]]) -> None:
        """For each piece its memory, first step and rows."""
        lengths = [len(points) for *_, points in pieces]
        ids = np.repeat([piece[0] for piece in pieces], lengths)
        at = np.concatenate([first + np.arange(len(points)) for _, first, points in pieces])
        points = np.concatenate([piece[2] for piece in pieces])
        self.missing(ids)
        self._has.view[ids] = True
        if not (is_finite := np.isfinite(points)).all():
            kept = is_finite.all(1)
            ids, at, points = ids[kept], at[kept], points[kept]
        rows = singles(points)
        self._add(ids, at, rows, np.array_equal(rows, points))

    def swept(self, alive: Ids) -> "StepColumn":
        """Without the other memories, if they take much room."""
        self.size_when_swept = len(self)
        steps = self.of(alive)
        size = int(steps.sizes.take(steps.blocks).sum())
        if size >= 0.8 * len(self):
            return self
        fresh = StepColumn(self.width)
        fresh.make_room(size)
        fresh.missing(alive)
        fresh._has.view[alive], fresh.size_when_swept = True, size
        for first, last in pairwise([*range(0, len(steps.blocks), 1024), len(steps.blocks)]):
            blocks = steps.blocks[first:last]
            ids, at, _ = steps.located(places := steps.places_in(blocks))
            fresh._add(ids, at, steps.rows[places], bool(steps.is_exact[blocks].all()))
        return fresh

    def of(self, ids: Ids) -> Steps:
        self.missing(ids)
        is_chosen = np.zeros(len(self._has), bool)
        is_chosen[ids] = True
        radii, half_lengths, girths = self._extents.view
        return Steps(
            self._rows.view,
            self._squares.view,
            self._largest,
            self._ids.view,
            self._steps.view,
            self._firsts.view,
            self._sizes.view,
            self._is_exact.view,
            self._centres.view,
            self._centre_squares.view,
            radii,
            self._axes.view,
            half_lengths,
            girths,
            is_chosen.take(self._ids.view).nonzero()[0],
        )

    def _add(self, ids: Ids, at: Ids, rows: NDArray[np.float32], is_exact: bool) -> None:
        if not len(rows):
            return
        # Blocks end at multiples of `BLOCK`, so that a run is cut alike however it arrives.
        begins = at % BLOCK == 0
        begins[0] = True
        begins[1:] |= (ids[1:] != ids[:-1]) | (at[1:] != at[:-1] + 1)
        firsts = begins.nonzero()[0]
        sizes = np.diff(firsts, append=len(rows))
        centres = np.add.reduceat(rows, firsts) / sizes[:, None].astype(np.float32)
        offsets = rows - centres.repeat(sizes, 0)
        axes = rows[firsts + sizes - 1].astype(np.float64) - rows[firsts]
        axes /= np.maximum(np.linalg.norm(axes, axis=1, keepdims=True), 1e-300)
        along = np.einsum("ij,ij->i", offsets, axes.astype(np.float32).repeat(sizes, 0))
        squares, margin = squares_of(offsets), 1 + 8 * error_of(rows)
        extents = np.stack([squares, np.square(along), squares * margin - np.square(along)])
        self._extents.extend(np.sqrt(np.maximum.reduceat(extents, firsts, axis=1).clip(0)))
        self._axes.extend(axes)
        self._largest = np.maximum(self._largest, np.abs(rows).max(0))
        self._centres.extend(centres)
        self._centre_squares.extend(squares_of(centres))
        self._ids.extend(ids[firsts])
        self._steps.extend(at[firsts])
        self._firsts.extend(firsts + len(self))
        self._sizes.extend(sizes)
        self._is_exact.extend(np.full(len(firsts), is_exact))
        self.make_room(len(rows))
        self._squares.extend(squares_of(rows))
        self._rows.extend(rows)
