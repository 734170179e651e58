"""Arrays as numbers that JSON can carry."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def reals(array: NDArray[Any]) -> NDArray[np.floating[Any]]:
    """A copy with NaN for infinity. A complex number is its magnitude."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.abs(array) if array.dtype.kind == "c" else array
        is_single = values.dtype.itemsize <= (4 if values.dtype.kind == "f" else 2)
        floats: NDArray[Any] = values.astype(np.float32 if is_single else np.float64)
    floats[np.isinf(floats)] = np.nan
    return floats


def listed(values: NDArray[np.floating[Any]]) -> list[float | None]:
    """With None for NaN. The float32 0.1 stays 0.1, where a cast would add nine more digits."""
    exact = map(float, map(str, values)) if values.dtype == np.float32 else values.tolist()
    return [None if math.isnan(value) else value for value in exact]
