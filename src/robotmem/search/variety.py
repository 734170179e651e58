"""Crowds: texts that are the same but for their numbers or contexts."""

from hashlib import blake2b
from typing import Any

import numpy as np
from numpy.typing import NDArray

# What the terms of one crowd may differ in.
NUMERALS = "0123456789.# "
# Of all crowds together, how many may keep their places beside the best of each.
REPEATS = 2
_NUMERALS = NUMERALS.encode()


def crowd_of(text_terms: str) -> int:
    digest = blake2b(text_terms.encode().translate(None, _NUMERALS), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def followers(crowds: NDArray[Any], n: int) -> NDArray[np.bool_]:
    """For ranked candidates, whether each repeats an earlier one after enough others have."""
    seen: set[int] = set()
    follows, spare = np.zeros(len(crowds), bool), min(REPEATS, n - 2)
    for place, crowd in enumerate(crowds.tolist()):
        if crowd not in seen:
            seen.add(crowd)
        elif (spare := spare - 1) < 0:
            follows[place] = True
    return follows


def varied(follows: NDArray[np.bool_], relevant: NDArray[np.bool_]) -> NDArray[np.intp]:
    """A new order for ranked candidates, in which followers give way to all that is relevant."""
    waits = follows | (np.logical_or.accumulate(follows) & ~relevant)
    return waits.argsort(kind="stable")
