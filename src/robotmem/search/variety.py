"""Crowds: texts that are the same but for their numbers or contexts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# What the terms of one crowd may differ in.
NUMERALS = "0123456789.# "
LEADERS = 2
_NUMERALS = NUMERALS.encode()


def crowd_of(text_terms: str) -> int:
    """It holds only within a process."""
    return hash(text_terms.encode().translate(None, _NUMERALS))


def followers(crowds: NDArray[Any], n: int) -> NDArray[np.bool_]:
    """For ranked candidates, whether enough of the same crowd come before."""
    leaders = max(min(LEADERS, n - 1), 1)
    order = crowds.argsort(kind="stable")
    together, follows = crowds.take(order), np.zeros(len(crowds), bool)
    follows[order[leaders:]] = together[leaders:] == together[:-leaders]
    return follows


def varied(follows: NDArray[np.bool_], relevant: NDArray[np.bool_]) -> NDArray[np.intp]:
    """A new order for ranked candidates, in which followers give way to all that is relevant."""
    waits = follows | (np.logical_or.accumulate(follows) & ~relevant)
    return waits.argsort(kind="stable")
