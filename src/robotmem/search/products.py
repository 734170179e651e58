"""Products of matrices, on the caller's thread."""

import numpy as np

from robotmem.search.evidence import Floats

# OpenBLAS starts no threads up to this size cubed. They would take cores from the caller's policy.
BLOCK = 64


def product(left: Floats, right: Floats) -> Floats:
    rows = max(BLOCK**3 // max(right.shape[-2] * right.shape[-1], 1), 16)
    if rows >= left.shape[-2]:
        return left @ right
    pieces = [left[..., row : row + rows, :] @ right for row in range(0, left.shape[-2], rows)]
    return np.concatenate(pieces, axis=-2)
