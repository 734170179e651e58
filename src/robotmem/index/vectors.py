"""Nearest vectors: a vote on the query's strongest dimensions, and exact cosines for its best."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.vectors import Vectors, cosines, inverse_norm, inverse_norms
from robotmem.index import bitplanes
from robotmem.index.growing import Growing
from robotmem.search import Floats
from robotmem.search.space import smallest

_VOTERS = 63
_FIRST_ROUND = 400
# The search widens until this many levels of votes have added nothing to the nearest.
_BARREN_LEVELS = 2
_WIDENINGS = 3
# Scoring this many rows exactly is as quick as a vote.
_FEW_ROWS = 3000
# Pieces of these sizes stay in the processor's cache.
_BLOCK_WORDS = 90_000
_BLOCK_ROWS = 1024


class VectorIndex:
    """Beside the vectors, one bitmap for each dimension says which rows are above its mean."""

    KEPT = ("_vectors", "_scales", "_planes", "_centre", "_centred_at")

    def __init__(self, dimension: int, room: int) -> None:
        self.dimension = dimension
        self._vectors = Growing(np.int8, (0, dimension), room)
        self._scales = Growing(np.float64, room=room)
        self._planes = Growing(np.uint64, (dimension, 0))
        self._centre = Growing(np.float32)
        self._centre.grow_to(dimension)
        self._centred_at = _FEW_ROWS // 4
        self._last_votes: tuple[object, bitplanes.Bitmaps] = None, self._planes.view

    def extend(self, vectors: Vectors) -> None:
        first = len(self._vectors)
        self._vectors.extend(vectors)
        self._scales.extend(inverse_norms(vectors))
        size = len(self._vectors)
        if size >= 4 * self._centred_at:
            # A store's texts are alike, so bits say most when they are taken about the mean.
            self._centre.view[:] = self._unit(slice(None, None, size // _BLOCK_ROWS)).mean(axis=0)
            self._centred_at, first = size, 0
        self._planes.grow_to(-(-size // 64))
        for start in range(first - first % 64, size, _BLOCK_ROWS):
            above = self._unit(slice(start, start + _BLOCK_ROWS)) > self._centre.view
            words = bitplanes.pack(np.ascontiguousarray(above.T))
            self._planes.view[:, start // 64 :][:, : words.shape[1]] = words

    def cosines(self, rows: NDArray[Any], query: Vectors) -> Floats:
        vectors, scales = self._vectors.view, self._scales.view
        if len(rows) <= 4 * _BLOCK_ROWS:
            return cosines(vectors.take(rows, 0), query, scales.take(rows))
        blocks = np.array_split(rows, len(rows) // _BLOCK_ROWS)
        return np.concatenate([self.cosines(block, query) for block in blocks])

    def nearest(
        self, query: Vectors, mask: NDArray[np.bool_], n: int
    ) -> tuple[NDArray[np.intp], Floats]:
        """The `n` nearest rows of `mask` and those that tie with them, with their cosines."""
        selected = int(np.count_nonzero(mask))
        wanted = max(_FIRST_ROUND, selected // 500, 8 * n)
        if selected <= max(wanted, _FEW_ROWS) or self.dimension < 2 * _VOTERS:
            return self._closest(mask.nonzero()[0], query, n)
        # A search that looks past a crowd asks again, as does a control loop.
        if self._last_votes[0] != (asked := (query.tobytes(), len(mask))):
            self._last_votes = asked, self._votes(query)
        votes, unseen = self._last_votes[1], bitplanes.pack(mask)
        rows = np.zeros(0, np.intp)
        for _ in range(_WIDENINGS + 1):
            best, fewest_votes = bitplanes.highest(votes, unseen, wanted)
            rows, found = self._closest(np.concatenate((rows, bitplanes.rows_of(best))), query, n)
            if bitplanes.numbers(votes, rows).min() >= fewest_votes + _BARREN_LEVELS:
                break
            unseen ^= best
            wanted *= 3
        return rows, found

    def _closest(
        self, rows: NDArray[np.intp], query: Vectors, n: int
    ) -> tuple[NDArray[np.intp], Floats]:
        found = self.cosines(rows, query)
        kept = smallest(-found, n, np.inf)
        return rows.take(kept), found.take(kept)

    def _votes(self, query: Vectors) -> bitplanes.Bitmaps:
        """For each row, on how many of the query's strongest dimensions it leans the same way."""
        lean = query * np.float32(inverse_norm(query)) - self._centre.view
        strongest = np.abs(lean).argpartition(-_VOTERS)[-_VOTERS:]
        leans = lean.take(strongest)
        voters, below = strongest.take(leans.argsort()), np.count_nonzero(leans < 0)
        planes = self._planes.view
        digits = np.empty((_VOTERS.bit_length(), planes.shape[1]), np.uint64)
        blocks = max(1, planes.shape[1] * _VOTERS // _BLOCK_WORDS)
        step = -(-planes.shape[1] // blocks)
        for start in range(0, planes.shape[1], step):
            agree = planes[voters, start : start + step]
            np.invert(agree[:below], out=agree[:below])
            bitplanes.add_up(agree, digits[:, start : start + step])
        return digits

    def _unit(self, rows: slice) -> NDArray[np.float32]:
        scales = self._scales.view[rows, None].astype(np.float32)
        unit: NDArray[np.float32] = self._vectors.view[rows] * scales
        return unit
