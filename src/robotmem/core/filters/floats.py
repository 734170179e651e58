"""A float32 or float16 equals the decimal that it prints as.

A context keeps no types, so np.float32(0.1) is there as 0.10000000149011612, and is known by
fitting in 32 bits. A bound is turned into the few stored numbers that it equals, so no backend has
to look at a stored number twice.
"""

from functools import lru_cache

import numpy as np

from robotmem.core.documents import Narrow, printed

# Each type, with the bits of its significand and of the denominator of its smallest value.
_TYPES = (np.float16, 11, 25), (np.float32, 24, 150)
# 256.25 is a float16 that prints as 256.2, but far likelier it was written as it is.
_ALWAYS_EXACT = 16


def decimals(number: float) -> list[float]:
    """What `number` prints as in each type that it may have come from, the narrowest first."""
    if isinstance(number, Narrow):
        return [number.decimal]
    above, below = number.as_integer_ratio()
    found = []
    if below > _ALWAYS_EXACT:
        for kind, most_above, most_below in _TYPES:
            if above.bit_length() <= most_above and below.bit_length() <= most_below:
                found.append(printed(kind(number)))
    return found


def ranked(number: float) -> float:
    """What orders `number` among those that it does not equal.

    A float16's decimal does not: it is too far from a float64, such as 103/1024, that only happens
    to fit.
    """
    return (decimals(number) or [number])[-1]


def spellings(number: float) -> set[float]:
    """All stored numbers that equal `number`."""
    found = {float(number) if isinstance(number, Narrow) else number}
    for decimal in decimals(number) or [number]:
        found.add(decimal)
        for near, its_decimals in rounded(decimal).items():
            if decimal in its_decimals:
                found.add(near)
    return found


@lru_cache(maxsize=1024)
def rounded(number: float) -> dict[float, list[float]]:
    """`number` in each type in which it would have a fraction, with the decimals of that."""
    nearest = [float(kind(number)) for kind, bits, _ in _TYPES if abs(number) < 2**bits]
    return {near: decimals(near) for near in nearest}
