"""Nearest vectors. Exact cosines are worked out for a shortlist, which is made in two ways.

Rows are grouped in clusters, and a query that lies in some of them is answered from those alone.
For any other, the rows are compared by one bit for each dimension.
"""

import math
from collections.abc import Sequence
from typing import Any

import numkong
import numpy as np
from numpy.typing import NDArray

from robotmem.core.vectors import Vectors, cosines, inverse_norms, of_passages, stack
from robotmem.index.arrays import DynamicArray, Subset, near_largest, nth_largest, spans
from robotmem.search import Floats, Places

# A smaller index scores all its rows, as does one whose few dimensions make too few bits.
_SMALLEST, _FEWEST_DIMENSIONS = 3000, 126
# So many rows are scored as quickly as they are shortlisted.
_FEW_ROWS = 1500
_SHORTLIST, _WIDENINGS = 300, 3
# Clusters pay from this many selected rows, and this share of all.
_MANY_ROWS, _WIDE = 10_000, 0.1
# The nearest clusters are tried with at least so many rows, and at most this share of all.
_FIRST_PROBE, _MOST_PROBED = 1000, 0.05
# They suffice if the next centre is this many times as far as the last of the nearest rows.
_CLEARANCE = 1.6
# That row is seldom nearer than this many times the nearest centre.
_USUAL_RADIUS = 1.12
_GROUPS, _SAMPLE_A_CLUSTER, _ROUNDS = 32, 64, 4
_BLOCK_ROWS = 1024
# A row of bits is so short that NumKong's kernels are several times as quick with some at a time.
_ABREAST = 4
_DIAGONAL = np.eye(_ABREAST, dtype=np.uint8)[:, :, None]


class RowVectors:
    """Each row's vector, and those of its passages. The nearest of them counts."""

    KEPT = ("_wholes", "_passages", "_owners")

    def __init__(self, dimension: int, room: int) -> None:
        self._wholes, self._passages = VectorIndex(dimension, room), VectorIndex(dimension, 0)
        # By passage, its row. They ascend.
        self._owners = DynamicArray(np.int64)

    def extend(self, stored: Sequence[bytes | None], first_row: int) -> None:
        dimension = self._wholes.dimension
        self._wholes.extend(stack(stored, dimension))
        if max(map(len, filter(None, stored)), default=0) > dimension:
            places, vectors = of_passages(stored, dimension)
            self._passages.extend(vectors)
            self._owners.extend(places + first_row)

    def settle(self) -> None:
        self._wholes.settle()
        self._passages.settle()

    def cosines(self, rows: NDArray[Any], query: Vectors) -> Floats:
        found = self._wholes.cosines(rows, query)
        if len(owners := self._owners.view):
            first = owners.searchsorted(rows)
            counts = owners.searchsorted(rows, "right") - first
            passages = self._passages.cosines(spans(first, counts), query)
            np.maximum.at(found, np.arange(len(rows)).repeat(counts), passages)
        return found

    def nearest(
        self, query: Vectors, among: Subset, n: int, least: float = -1.0
    ) -> tuple[Places, Floats]:
        """Rows of `among` that include its `n` nearest, with their cosines."""
        rows, found = self._wholes.nearest(query, among, n, least)
        if not len(owners := self._owners.view):
            return rows, found
        allowed, wanted = Subset(among.mask.take(owners)), 3 * n
        while True:
            passages = self._passages.nearest(query, allowed, wanted, least)[0]
            long_rows = np.unique(owners.take(passages))
            if len(long_rows) >= n or len(passages) < wanted:
                rows = np.union1d(rows, long_rows)
                return rows, self.cosines(rows, query)
            wanted *= 4


class VectorIndex:
    """A new row gets its bits and its cluster at once, and joins that one's list in `settle`."""

    KEPT = (
        *("_vectors", "_scales", "_trained_rows", "_mean", "_bits", "_half_of_zeros"),
        *("_centres", "_centre_length", "_cluster", "_members", "_sizes", "_starts"),
    )

    def __init__(self, dimension: int, room: int) -> None:
        self.dimension = dimension
        self._vectors = DynamicArray(np.int8, (0, dimension), room)
        self._scales = DynamicArray(np.float64, room=room)
        # How many rows there were when the mean and the centres were taken.
        self._trained_rows = 0
        # By row, which dimensions are above the mean, and half the number of those that are not.
        self._mean = DynamicArray(np.float32)
        self._bits = DynamicArray(np.uint8, (0, -(-dimension // 8)))
        self._half_of_zeros = DynamicArray(np.uint16)
        self._centres, self._centre_length = DynamicArray(np.int8, (0, dimension)), 1.0
        self._cluster = DynamicArray(np.uint16)  # By row.
        # The rows in order of cluster, and by cluster how many they are and where they start.
        self._members = DynamicArray(np.int32)
        self._sizes, self._starts = DynamicArray(np.intp), DynamicArray(np.intp)

    def extend(self, vectors: Vectors) -> None:
        first = len(self._vectors)
        self._vectors.extend(vectors)
        self._scales.extend(inverse_norms(vectors))
        if self._trained_rows:
            self._set_bits(first)
            products = np.asarray(numkong.cdist(vectors, self._centres.view, "dot"))
            self._cluster.extend(products.argmax(axis=1))

    def settle(self) -> None:
        if len(self._vectors) > 2 * self._trained_rows and self.dimension >= _FEWEST_DIMENSIONS:
            self._train()
        self._members.assign(self._cluster.view.argsort(kind="stable"))
        self._sizes.assign(np.bincount(self._cluster.view, minlength=len(self._centres)))
        self._starts.assign(self._sizes.view.cumsum() - self._sizes.view)

    def cosines(self, rows: NDArray[Any], query: Vectors) -> Floats:
        vectors, scales = self._vectors.view, self._scales.view
        if len(rows) > len(vectors) // 2:
            return cosines(vectors, query, scales).take(rows)
        if len(rows) <= 2 * _BLOCK_ROWS:
            return cosines(vectors.take(rows, 0), query, scales.take(rows))
        blocks = np.array_split(rows, len(rows) // _BLOCK_ROWS)
        return np.concatenate([self.cosines(block, query) for block in blocks])

    def nearest(
        self, query: Vectors, among: Subset, n: int, least: float = -1.0
    ) -> tuple[Places, Floats]:
        """The `n` nearest rows of `among` and those that tie with them, with their cosines.

        It may miss those whose cosine is below `least`.
        """
        if not self._trained_rows or among.count <= _FEW_ROWS + 16 * n:
            return self._closest(among.rows, query, n)
        scale = 1 / (math.sqrt(numkong.dot(query, query)) or 1.0)  # type: ignore[arg-type]
        if among.count < _WIDE * len(among.mask):
            return self._closest_by_bits(among.rows, query, scale, n)
        if among.count >= _MANY_ROWS and (
            found := self._in_clusters(query, scale, among, n, least)
        ):
            return found
        return self._closest_by_bits(among.mask, query, scale, n)

    def _in_clusters(
        self, query: Vectors, scale: float, among: Subset, n: int, least: float
    ) -> tuple[Places, Floats] | None:
        """None unless the clusters that were passed over are clearly too far away."""
        products = np.asarray(numkong.cdist(query[None], self._centres.view, "dot"))[0]
        distance = 1 - products * (scale / self._centre_length)
        order, mask, listed = distance.argsort(), among.mask, len(self._members.view)
        ascending, sizes = distance.take(order), self._sizes.view.take(order)
        ends = sizes.cumsum()
        fewest = ends.searchsorted((_FIRST_PROBE + 8 * n) * len(mask) / among.count) + 1
        # How far the last of the nearest rows is: at first a guess, and then what was found.
        radius = _USUAL_RADIUS * ascending.item(0)
        for _ in range(2):
            stop = max(fewest, ascending.searchsorted(_CLEARANCE * min(radius, 1 - least)))
            if stop >= len(order) or (stop > fewest and ends[stop] > _MOST_PROBED * len(mask)):
                break
            reach = ascending.item(stop)
            rows = self._members.view.take(
                spans(self._starts.view.take(order[:stop]), sizes[:stop])
            )
            if listed < len(mask):
                is_near = distance.take(self._cluster.view[listed:]) < reach
                rows = np.concatenate((rows, listed + is_near.nonzero()[0]))
            if len(rows := rows[mask.take(rows)]) <= _FEW_ROWS + 16 * n:
                rows, found = self._closest(rows, query, n)
            else:
                rows, found = self._closest_by_bits(rows, query, scale, n)
            radius = 1 - found.item(found.argmin()) if len(rows) >= n else 2.0
            if reach >= _CLEARANCE * min(radius, 1 - least):
                return rows, found
        return None

    def _closest_by_bits(
        self, among: NDArray[Any], query: Vectors, scale: float, n: int
    ) -> tuple[Places, Floats]:
        """`among` is some rows, or a mask."""
        bits, zeros, is_mask = self._bits.view, self._half_of_zeros.view, among.dtype == bool
        if not is_mask:
            bits = bits.take(np.concatenate((among, among[: -len(among) % _ABREAST])), 0)
            zeros = zeros.take(among)
        own = np.packbits(query * scale > self._mean.view)
        packed = numkong.dots_pack((_DIAGONAL * own).reshape(_ABREAST, -1), dtype="uint1")
        shared = numkong.dots_packed(bits.reshape(len(bits) // _ABREAST, -1), packed)
        # Half the number of bits that agree with the query's, but for a constant.
        likeness = np.asarray(shared).reshape(-1)[: len(among)].astype(np.uint16) + zeros
        if is_mask:
            likeness *= among
        wanted = max(_SHORTLIST, len(among) // 250, 8 * n)
        for part in range(2, 3 + _WIDENINGS):
            places = near_largest(likeness, min(wanted, len(among)))
            rows = places if is_mask else among.take(places)
            found = self.cosines(rows, query)
            kept = (found >= nth_largest(found, n)).nonzero()[0]
            # Unless nearly all of the nearest are from its best part, the list has missed some.
            levels = likeness.take(places)
            bar = nth_largest(levels, len(rows) // part)
            if nth_largest(levels.take(kept), n - n // 12) > bar or len(rows) > 8 * wanted:
                break
            wanted *= 4
        return rows.take(kept), found.take(kept)

    def _closest(self, rows: Places, query: Vectors, n: int) -> tuple[Places, Floats]:
        found = self.cosines(rows, query)
        if len(rows) <= n:
            return rows, found
        kept = (found >= nth_largest(found, n)).nonzero()[0]
        return rows.take(kept), found.take(kept)

    def _set_bits(self, first: int) -> None:
        size = len(self._vectors)
        self._bits.grow_to(size + -size % _ABREAST)
        self._half_of_zeros.grow_to(size)
        for start in range(first, size, _BLOCK_ROWS):
            rows = slice(start, min(start + _BLOCK_ROWS, size))
            above = _units(self._vectors.view[rows]) > self._mean.view
            self._bits.view[rows] = np.packbits(above, 1)
            # One more, so that only a row that is not selected has a likeness of 0.
            self._half_of_zeros.view[rows] = 1 + (self.dimension - above.sum(axis=1)) // 2

    def _train(self) -> None:
        """First a few groups, and then the clusters of each, which is far quicker than at once."""
        vectors, rng = self._vectors.view, np.random.default_rng(0)
        if len(rows := self._scales.view.nonzero()[0]) <= _SMALLEST:
            return
        # A store's texts are alike, so bits say most when they are taken about the mean.
        self._mean.assign(_units(vectors[rng.choice(rows, _SMALLEST)]).mean(axis=0))
        self._set_bits(0)
        groups = _k_means(vectors, rows, _GROUPS, rng)[1]
        cluster, centres = np.zeros(len(vectors), np.uint16), np.zeros((0, self.dimension))
        for own in (rows[groups == group] for group in np.unique(groups)):
            new, places = _k_means(vectors, own, 1 + 4 * len(own) // math.isqrt(len(rows)), rng)
            cluster[own], centres = len(centres) + places, np.vstack((centres, new))
        stored, self._centre_length = _as_bytes(centres)
        self._centres.assign(stored)
        self._cluster.assign(cluster)
        self._trained_rows = len(vectors)


def _k_means(
    vectors: Vectors, rows: Places, count: int, rng: np.random.Generator
) -> tuple[Floats, Places]:
    """Centres of length 1 for these rows, and for each row the place of the nearest."""

    def nearest(some: Places) -> Places:
        packed = numkong.dots_pack(_as_bytes(centres)[0], dtype="int8")
        blocks = np.array_split(some, 1 + len(some) // _BLOCK_ROWS)
        products = (numkong.dots_packed(vectors.take(block, 0), packed) for block in blocks)
        return np.concatenate([np.asarray(each).argmax(axis=1) for each in products])

    sample = rng.choice(rows, min(len(rows), count * _SAMPLE_A_CLUSTER), replace=False)
    units = _units(vectors[sample])
    centres = units[:count].astype(float)
    for _ in range(_ROUNDS):
        for place in np.unique(places := nearest(sample)):
            total = units[places == place].sum(axis=0)
            centres[place] = total / (np.linalg.norm(total) or 1.0)
    return centres, nearest(rows)


def _units(vectors: Vectors) -> NDArray[np.float32]:
    units: NDArray[np.float32] = vectors * inverse_norms(vectors).astype(np.float32)[:, None]
    return units


def _as_bytes(centres: Floats) -> tuple[Vectors, float]:
    """All stretched alike, so that their products compare. Also the length that they then have."""
    length = 127 / float(np.abs(centres).max())
    return np.rint(centres * length).astype(np.int8), length
