"""Nearest vectors: a vote on the query's strongest dimensions, and exact cosines for its best.

Votes are counted over bitmaps, which have one bit for each row and 64 rows to a word.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.vectors import Vectors, cosines, inverse_norms, of_passages, stack
from robotmem.index.arrays import DynamicArray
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
_Bitmaps: TypeAlias = NDArray[np.uint64]


class RowVectors:
    """Each row's vector, and those of its passages. The nearest of them counts."""

    KEPT = ("_wholes", "_passages", "_owners", "_rows")

    def __init__(self, dimension: int, room: int) -> None:
        self._wholes, self._passages = VectorIndex(dimension, room), VectorIndex(dimension, 0)
        # By passage, its row. They ascend.
        self._owners = DynamicArray(np.int64)
        self._rows = 0

    def extend(self, stored: Sequence[bytes | None]) -> None:
        dimension = self._wholes.dimension
        self._wholes.extend(stack(stored, dimension))
        places, vectors = of_passages(stored, dimension)
        if len(places):
            self._passages.extend(vectors)
            self._owners.extend(places + self._rows)
        self._rows += len(stored)

    def cosines(self, rows: NDArray[Any], query: Vectors) -> Floats:
        found = self._wholes.cosines(rows, query)
        if len(owners := self._owners.view):
            first = owners.searchsorted(rows)
            counts = owners.searchsorted(rows, "right") - first
            places = np.repeat(np.arange(len(rows)), counts)
            passages = (first - counts.cumsum() + counts).take(places) + np.arange(len(places))
            np.maximum.at(found, places, self._passages.cosines(passages, query))
        return found

    def nearest(
        self, query: Vectors, mask: NDArray[np.bool_], n: int
    ) -> tuple[NDArray[np.intp], Floats]:
        """Rows of `mask` that include its `n` nearest, with their cosines."""
        rows, found = self._wholes.nearest(query, mask, n)
        if not len(owners := self._owners.view):
            return rows, found
        allowed, wanted = mask.take(owners), 3 * n
        while True:
            passages = self._passages.nearest(query, allowed, wanted)[0]
            long_rows = np.unique(owners.take(passages))
            if len(long_rows) >= n or len(passages) < wanted:
                rows = np.union1d(rows, long_rows)
                return rows, self.cosines(rows, query)
            wanted *= 4


class VectorIndex:
    """Beside the vectors, one bitmap for each dimension says which rows are above its mean."""

    KEPT = ("_vectors", "_scales", "_planes", "_centre", "_centred_at")

    def __init__(self, dimension: int, room: int) -> None:
        self.dimension = dimension
        self._vectors = DynamicArray(np.int8, (0, dimension), room)
        self._scales = DynamicArray(np.float64, room=room)
        self._planes = DynamicArray(np.uint64, (dimension, 0))
        self._centre = DynamicArray(np.float32)
        self._centre.grow_to(dimension)
        self._centred_at = _FEW_ROWS // 4
        self._last_votes: tuple[object, _Bitmaps] = None, self._planes.view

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
            words = _bitmap_of(np.ascontiguousarray(above.T))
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
        votes, unseen = self._last_votes[1], _bitmap_of(mask)
        rows = np.zeros(0, np.intp)
        for _ in range(_WIDENINGS + 1):
            best, fewest_votes = _highest(votes, unseen, wanted)
            rows, found = self._closest(np.concatenate((rows, _rows_of(best))), query, n)
            if _votes_of(votes, rows).min() >= fewest_votes + _BARREN_LEVELS:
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

    def _votes(self, query: Vectors) -> _Bitmaps:
        """For each row, on how many of the query's strongest dimensions it leans the same way."""
        lean = query * np.float32(inverse_norms(query)) - self._centre.view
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
            _add_up(agree, digits[:, start : start + step])
        return digits

    def _unit(self, rows: slice) -> NDArray[np.float32]:
        scales = self._scales.view[rows, None].astype(np.float32)
        unit: NDArray[np.float32] = self._vectors.view[rows] * scales
        return unit


def _bitmap_of(flags: NDArray[np.bool_]) -> _Bitmaps:
    """Along the last axis, padded with zeros to a whole word."""
    packed = np.packbits(flags, -1, "little")
    words = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64)), np.uint64)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words


def _rows_of(bitmap: _Bitmaps) -> NDArray[np.intp]:
    return np.unpackbits(bitmap.view(np.uint8), bitorder="little").view(bool).nonzero()[0]


def _add_up(planes: _Bitmaps, digits: _Bitmaps) -> None:
    """Writes how many of `planes` have each row's bit, in binary with the lowest digit first.

    There must be `2 ** len(digits) - 1` planes. They are used up.
    """
    for digit in digits:
        rest, done = planes, 0
        # Full adders turn three planes into one of the same weight, which stays in `rest`, and one
        # of twice the weight, which takes the place of a used plane.
        while third := len(rest) // 3:
            a, b, c = rest[:third], rest[third : 2 * third], rest[2 * third : 3 * third]
            b ^= a
            a ^= c
            c ^= b
            a |= b
            np.bitwise_xor(a, c, out=planes[done : done + third])
            rest, done = rest[2 * third :], done + third
        digit[:] = rest[0]
        planes = planes[:done]


def _votes_of(digits: _Bitmaps, rows: NDArray[np.intp]) -> NDArray[Any]:
    bits = digits.view(np.uint8).take(rows >> 3, 1) >> (rows & 7) & 1
    found: NDArray[Any] = (1 << np.arange(len(digits))) @ bits
    return found


def _highest(digits: _Bitmaps, among: _Bitmaps, count: int) -> tuple[_Bitmaps, int]:
    """At least `count` rows of `among` with the highest numbers, and the lowest of those numbers.

    Rows are counted by the bytes that have one, since numpy 1 cannot count bits.
    """
    above, last = np.zeros(len(among), np.uint64), 0
    for digit in digits[::-1]:
        higher = among & digit
        with_higher = above | higher
        last *= 2
        if np.count_nonzero(with_higher.view(np.uint8)) >= count:
            among, last = higher, last + 1
        else:
            above, among = with_higher, among ^ higher
    return above | among, last
