"""Nearest vectors: a scan of one bit for each dimension, and exact cosines for its best."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.evidence import Floats
from robotmem.core.space import smallest
from robotmem.core.vectors import Vectors, cosines, inverse_norms
from robotmem.index.growing import Growing

# Up to this many bytes of vectors, scoring them all is as quick as choosing some.
_EXACT_BYTES = 2 << 20
# Fewer bits than this tell too little about a vector.
_FEWEST_BITS = 128
_BLOCK = 1 << 14
_FAR = 0x8000


class VectorIndex:
    def __init__(self, dimension: int, room: int) -> None:
        self.dimension = dimension
        self._vectors = Growing(np.int8, (0, dimension), room)
        self._scales = Growing(np.float64, room=room)
        self._words = -(-dimension // 64)
        self._bits = Growing(np.uint64, (self._words, 0), room)
        self._centre = np.zeros(dimension, np.float32)
        self._centred_at = 0

    def extend(self, vectors: Vectors) -> None:
        scales = inverse_norms(vectors)
        self._vectors.extend(vectors)
        self._scales.extend(scales)
        self._bits.extend(self._signs(vectors, scales))
        if len(self._vectors) >= 4 * max(self._centred_at, 1024):
            self.recentre()

    def recentre(self) -> None:
        """A store's texts are alike. Bits say most when they are taken about the mean."""
        vectors, scales = self._vectors.view, self._scales.view
        stride = max(1, len(vectors) // 4096)
        self._centre = (scales[::stride] @ vectors[::stride] / len(scales[::stride])).astype("f4")
        self._centred_at = len(vectors)
        for start in range(0, len(vectors), 1024):
            block = slice(start, start + 1024)
            self._bits.view[:, block] = self._signs(vectors[block], scales[block])

    def cosines(self, rows: NDArray[Any], query: Vectors) -> Floats:
        blocks = [rows[start : start + 4096] for start in range(0, max(len(rows), 1), 4096)]
        vectors, scales = self._vectors.view, self._scales.view
        return np.concatenate([cosines(vectors.take(b, 0), query, scales.take(b)) for b in blocks])

    def candidates(self, query: Vectors, mask: NDArray[np.bool_], n: int) -> NDArray[np.intp]:
        """Rows of `mask` that all but certainly hold its `n` nearest to `query`."""
        selected = int(np.count_nonzero(mask))
        wanted = max(1000, selected // 200, 20 * n)
        if selected <= max(wanted, _EXACT_BYTES // self.dimension) or self.dimension < _FEWEST_BITS:
            return np.flatnonzero(mask)
        signs = self._signs(query[None], inverse_norms(query[None]))
        if selected < len(mask) // 3:
            rows = np.flatnonzero(mask)
            return rows[smallest(_hamming(self._bits.view.take(rows, 1), signs), wanted, _FAR - 1)]
        distances = _hamming(self._bits.view, signs)
        distances |= ~mask * np.uint16(_FAR)
        return smallest(distances, wanted, _FAR - 1)

    def _signs(self, vectors: Vectors, scales: Floats) -> NDArray[np.uint64]:
        above = np.zeros((len(vectors), 64 * self._words), bool)
        above[:, : self.dimension] = vectors * scales.astype(np.float32)[:, None] > self._centre
        return np.packbits(above, axis=1).view(np.uint64).T


def _hamming(bits: NDArray[np.uint64], signs: NDArray[np.uint64]) -> NDArray[np.uint16]:
    distances = np.empty(bits.shape[1], np.uint16)
    for start in range(0, len(distances), _BLOCK):
        block = slice(start, start + _BLOCK)
        differing = np.bitwise_count(bits[:, block] ^ signs)
        np.add.reduce(differing, axis=0, dtype=np.uint16, out=distances[block])
    return distances
