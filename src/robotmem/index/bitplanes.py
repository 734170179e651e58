"""Counting over bitmaps, 64 rows to a word. A bitmap has one bit for each row."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bitmaps: TypeAlias = NDArray[np.uint64]


def pack(flags: NDArray[np.bool_]) -> Bitmaps:
    """Along the last axis, padded with zeros to a whole word."""
    packed = np.packbits(flags, axis=-1, bitorder="little")
    words = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64)), np.uint64)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words


def rows_of(bitmap: Bitmaps) -> NDArray[np.intp]:
    return np.flatnonzero(np.unpackbits(bitmap.view(np.uint8), bitorder="little").view(bool))


def add_up(planes: Bitmaps, digits: Bitmaps) -> None:
    """Writes how many of `planes` have each row's bit, in binary with the lowest digit first.

    There must be `2 ** len(digits) - 1` planes. They are used up.
    """
    for digit in digits:
        carries = np.empty((len(planes) // 2, planes.shape[1]), np.uint64)
        done = 0
        # Full adders turn three planes into one of the same weight and one of twice the weight.
        while third := len(planes) // 3:
            a, b, c = planes[:third], planes[third : 2 * third], planes[2 * third : 3 * third]
            carry = np.bitwise_and(a, b, out=carries[done : done + third])
            a ^= b
            carry |= np.bitwise_and(a, c, out=b)
            c ^= a
            planes, done = planes[2 * third :], done + third
        digit[:] = planes[0]
        planes = carries


def highest(digits: Bitmaps, among: Bitmaps, count: int) -> Bitmaps:
    """The `count` rows of `among` with the highest numbers, and all that tie with the last."""
    above = np.zeros_like(among)
    for digit in digits[::-1]:
        higher = among & digit
        found = _ones(higher)
        if found >= count:
            among = higher
        else:
            above |= higher
            among, count = among ^ higher, count - found
    return above | among


def _ones(bitmap: NDArray[Any]) -> int:
    return int(np.add.reduce(np.bitwise_count(bitmap), dtype=np.uint32))
