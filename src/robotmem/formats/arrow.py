"""Arrow's columns as series, and back."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray


def series_of(column: Any) -> Any:
    """An array where every row has numbers of one shape, a dict for a struct, and else a list."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if (array := _array(column)) is not None:
        return array
    if pa.types.is_struct(column.type):
        fields = zip(column.type, column.flatten(), strict=True)
        return {field.name: series_of(values) for field, values in fields}
    if _is_list(column.type) and _array(column.flatten()) is not None:
        return [_array(row.values) if row.is_valid else None for row in column]
    return column.to_pylist()


def column_of(series: NDArray[Any] | list[str]) -> Any:
    if isinstance(series, list):
        return pa.array(series, pa.string())
    column = pa.array(series.astype(series.dtype.newbyteorder("="), copy=False).reshape(-1))
    if series.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(column, series.shape[1])
    for length in reversed(series.shape[1:]):
        offsets = np.arange(0, len(column) + 1, length, dtype=np.int32)
        column = pa.ListArray.from_arrays(offsets, column)
    return column


def _array(column: Any) -> NDArray[Any] | None:
    kind = column.type
    if column.null_count and not pa.types.is_floating(kind):
        return None
    if _is_list(kind):
        shortest, longest = pc.min_max(pc.list_value_length(column)).as_py().values()
        inner = _array(column.flatten()) if shortest == longest else None
        return None if inner is None else inner.reshape(len(column), longest or 0, *inner.shape[1:])
    if pa.types.is_boolean(kind):
        return np.from_dlpack(column.cast(pa.uint8())).view(bool)
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if is_number and not column.null_count:
        return np.from_dlpack(column)  # `to_numpy` takes a second to import pandas.
    if is_number or pa.types.is_timestamp(kind) or pa.types.is_duration(kind):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    return None


def _is_list(kind: Any) -> bool:
    tests = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(test(kind) for test in tests)
