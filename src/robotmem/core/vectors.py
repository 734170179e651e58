"""Vectors as they are stored: int8, each scaled to use the whole range.

That is a quarter of the size of float32 and moves a cosine by about 0.0005. Products of such
vectors are exact integers, so every backend and the index agree on them.

What is stored for a long text is the vector of the whole, and then those of its passages.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numkong
import numpy as np
from numpy.typing import NDArray

Vectors: TypeAlias = NDArray[np.int8]

MOST_VECTORS = 41
# For one memory. pgvector takes no more.
MOST_NUMBERS = 16_000


def quantize(vectors: NDArray[Any]) -> Vectors:
    peaks = np.maximum.reduce(np.abs(vectors), -1, keepdims=True)
    quantized: Vectors = np.rint(vectors / (peaks + (peaks == 0)) * 127).astype(np.int8)
    return quantized


def stack(vectors: Sequence[bytes | None], dimension: int) -> Vectors:
    """The start of each stored vector as a row, with zeros for what is missing."""
    joined = b"".join([(vector or b"")[:dimension].ljust(dimension, b"\0") for vector in vectors])
    return np.frombuffer(joined, np.int8).reshape(len(vectors), dimension)


def of_passages(
    vectors: Sequence[bytes | None], dimension: int
) -> tuple[NDArray[np.intp], Vectors]:
    """For each passage, the place of its text in `vectors`, and its own vector."""
    rests = {
        place: vector[dimension : len(vector) - len(vector) % dimension]
        for place, vector in enumerate(vectors)
        if vector and len(vector) > dimension
    }
    counts = [len(rest) // dimension for rest in rests.values()]
    rows = np.frombuffer(b"".join(rests.values()), np.int8).reshape(-1, dimension)
    return np.repeat(np.array(list(rests), np.intp), counts), rows


def best_cosines(vectors: Sequence[bytes | None], query: Vectors) -> NDArray[np.float64]:
    """For each stored vector, that of the whole text or of its nearest passage."""
    found = cosines(stack(vectors, len(query)), query)
    places, rows = of_passages(vectors, len(query))
    np.maximum.at(found, places, cosines(rows, query))
    return found


def inverse_norms(vectors: Vectors) -> NDArray[np.float64]:
    """For each row. Zero for a zero vector, which makes its cosines zero."""
    norms = np.sqrt(np.asarray(numkong.dot(vectors, vectors) if len(vectors) else (), float))
    inverses: NDArray[np.float64] = ((norms > 0) / np.maximum(norms, 1.0)).reshape(-1)
    return inverses


def cosines(
    vectors: Vectors, query: Vectors, scales: NDArray[np.float64] | None = None
) -> NDArray[np.float64]:
    """`scales` is `inverse_norms(vectors)`, for a caller that keeps it."""
    if not len(vectors):
        return np.zeros(0)
    products = np.asarray(numkong.cdist(query[None], vectors, "dot"))[0]
    found: NDArray[np.float64] = products * (inverse_norms(vectors) if scales is None else scales)
    found *= 1 / (math.sqrt(numkong.dot(query, query)) or 1)  # type: ignore[arg-type]
    return found
