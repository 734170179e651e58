"""Vectors as they are stored: int8, each scaled to use the whole range.

That is a quarter of the size of float32 and moves a cosine by about 0.0005. Products of such
vectors are exact integers, so every backend and the index agree on them.
"""

import math
from typing import Any, TypeAlias

import numpy as np
import simsimd
from numpy.typing import NDArray

Vectors: TypeAlias = NDArray[np.int8]


def quantize(vectors: NDArray[Any]) -> Vectors:
    peaks = np.abs(vectors).max(axis=-1, keepdims=True)
    quantized: Vectors = np.rint(vectors / np.where(peaks > 0, peaks, 1) * 127).astype(np.int8)
    return quantized


def stack(vectors: "list[bytes | None]", dimension: int) -> Vectors:
    """Stored vectors as rows, with zeros for a missing one."""
    zeros = bytes(dimension)
    joined = b"".join([vector or zeros for vector in vectors])
    return np.frombuffer(joined, np.int8).reshape(len(vectors), dimension)


def inverse_norms(vectors: Vectors) -> NDArray[np.float64]:
    """Zero for a zero vector, which makes its cosines zero."""
    wide = vectors.astype(np.float64)
    norms = np.sqrt(np.einsum("...i,...i->...", wide, wide))
    inverses: NDArray[np.float64] = (norms > 0) / np.maximum(norms, 1.0)
    return inverses


def inverse_norm(vector: Vectors) -> float:
    square: Any = simsimd.dot(vector, vector)
    return 1 / math.sqrt(square) if square else 0.0


def cosines(
    vectors: Vectors, query: Vectors, scales: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """`scales` is `inverse_norms(vectors)`, for a caller that keeps it."""
    if not len(vectors):
        return np.zeros(0)
    products = np.asarray(simsimd.cdist(query[None], vectors, metric="dot")).reshape(-1)
    found: NDArray[np.float64] = products * (inverse_norms(vectors) if scales is None else scales)
    found *= inverse_norm(query)
    return found
