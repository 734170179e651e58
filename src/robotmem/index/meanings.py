"""Each row's vector, and those of its passages. The nearest of them counts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.vectors import Vectors, of_passages, stack
from robotmem.index.growing import Growing
from robotmem.index.vectors import VectorIndex
from robotmem.search import Floats


class Meanings:
    KEPT = ("_wholes", "_passages", "_owners", "_rows")

    def __init__(self, dimension: int, room: int) -> None:
        self._wholes, self._passages = VectorIndex(dimension, room), VectorIndex(dimension, 0)
        # By passage, its row. They ascend.
        self._owners = Growing(np.int64)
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
