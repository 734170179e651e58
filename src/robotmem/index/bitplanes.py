"""Counting over bitmaps, 64 rows to a word. A bitmap has one bit for each row."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Bitmaps: TypeAlias = NDArray[np.uint64]


def pack(flags: NDArray[np.bool_]) -> Bitmaps:
    """Along the last axis, padded with zeros to a whole word."""
    packed = np.packbits(flags, -1, "little")
    words = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64)), np.uint64)
    words.view(np.uint8)[..., : packed.shape[-1]] = packed
    return words


def rows_of(bitmap: Bitmaps) -> NDArray[np.intp]:
    return np.unpackbits(bitmap.view(np.uint8), bitorder="little").view(bool).nonzero()[0]


def add_up(planes: Bitmaps, digits: Bitmaps) -> None:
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


def numbers(digits: Bitmaps, rows: NDArray[np.intp]) -> NDArray[Any]:
    bits = digits.view(np.uint8).take(rows >> 3, 1) >> (rows & 7) & 1
    found: NDArray[Any] = (1 << np.arange(len(digits))) @ bits
    return found


def highest(digits: Bitmaps, among: Bitmaps, count: int) -> tuple[Bitmaps, int]:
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
