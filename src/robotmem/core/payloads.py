"""A perception's data as bytes, exactly and without pickle.

The bytes are a little-endian uint32, a JSON header of that length, and raw buffers. The header's
`value` is the data with null in place of whatever JSON lacks. Its `parts` say what belongs there,
innermost first, and the buffers follow in the same order.
"""

import json
import math
import struct
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import numpy as np
from numpy.lib import format as npy

from robotmem.core import limits
from robotmem.core.documents import Path, parse_json, refusal, too_deep
from robotmem.core.errors import ValidationError
from robotmem.core.tensors import from_tensor, is_tensor
from robotmem.core.video import Video

_LENGTH = struct.Struct("<I")
_PLAIN = frozenset({type(None), bool, int, float})
_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    SyntaxError,
    OverflowError,
    RecursionError,
    struct.error,
)


def encode_payload(data: object) -> bytes | None:
    """A string is read as JSON text, as it is for a context."""
    if isinstance(data, str):
        if len(data) > limits.PAYLOAD_BYTES:
            raise _too_large()
        data = parse_json(data, "data") if data.strip() else None
    if data is None:
        return None
    packer = _Packer()
    value = packer.pack(data, ("data",))
    try:
        header = json.dumps({"value": value, "parts": packer.parts}, separators=(",", ":")).encode()
    except ValueError as error:
        raise ValidationError(f"data: cannot be stored: {error}.") from None
    if len(header) + sum(map(len, packer.buffers)) > limits.PAYLOAD_BYTES:
        raise _too_large()
    return b"".join([_LENGTH.pack(len(header)), header, *packer.buffers])


def decode_payload(payload: bytes) -> Any:
    try:
        return _unpack(memoryview(payload))
    except _DAMAGE as error:
        raise ValidationError(f"data: expected a robotmem payload, found: {error}.") from None


def _unpack(payload: memoryview) -> Any:
    offset = _LENGTH.size + _LENGTH.unpack_from(payload)[0]
    header = json.loads(bytes(payload[_LENGTH.size : offset]))
    for part in header["parts"]:
        holder, last = header, "value"
        for key in part["path"]:
            holder, last = holder[last], key
        buffer = payload[offset : offset + part.get("size", 0)]
        offset += part.get("size", 0)
        holder[last] = _revive(part, holder[last], buffer)
    if offset != len(payload):
        raise ValueError(f"{len(payload)} bytes where the header describes {offset}")
    return header["value"]


def _revive(part: dict[str, Any], value: Any, buffer: memoryview) -> Any:
    match part["kind"]:
        case "tuple":
            return tuple(value)
        case "bytes":
            return bytes(buffer)
        case "video":
            return Video(bytes(buffer), part["shape"], part["fps"])
        case "datetime":
            return datetime.fromisoformat(value)
        case "date":
            return date.fromisoformat(value)
        case "array" | "scalar" as kind:
            dtype = npy.descr_to_dtype(_as_descr(part["dtype"]))
            array = np.frombuffer(bytearray(buffer), dtype).reshape(part["shape"])
            return array if kind == "array" else array[()]
    raise ValueError(f"the unknown kind {part['kind']!r}")


def _as_descr(dtype: Any) -> Any:
    """JSON made lists of the tuples that describe a structured dtype's fields."""
    if isinstance(dtype, str):
        return dtype
    return [
        (name if isinstance(name, str) else tuple(name), _as_descr(inner), *map(tuple, shape))
        for name, inner, *shape in dtype
    ]


class _Packer:
    def __init__(self) -> None:
        self.parts: list[dict[str, Any]] = []
        self.buffers: list[Any] = []
        self._bytes_left = limits.PAYLOAD_BYTES
        self._containers = 0

    def pack(self, value: Any, path: Path) -> Any:
        if isinstance(value, np.ndarray | np.generic):
            self._add_array(value, path)
            return None
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, str):
            self._spend(len(value))
            return value
        if isinstance(value, bytes | bytearray | memoryview):
            self._spend(memoryview(value).nbytes)
            self._add_buffer(bytes(value), path, kind="bytes")
            return None
        if isinstance(value, Video):
            self._spend(len(value.data))
            self._add_buffer(value.data, path, kind="video", shape=value.shape, fps=value.fps)
            return None
        if isinstance(value, date):
            self._add(path, kind="datetime" if isinstance(value, datetime) else "date")
            return value.isoformat()
        if is_tensor(value):
            self._add_array(from_tensor(value, path[0]), path)
            return None
        if len(path) > limits.DOCUMENT_DEPTH:
            raise too_deep("data")
        self._containers += 1
        if self._containers > limits.PAYLOAD_CONTAINERS:
            raise ValidationError(
                f"data: expected at most {limits.PAYLOAD_CONTAINERS:,} lists, tuples and dicts, "
                "found more. Pass a numpy array."
            )
        if isinstance(value, Mapping):
            self._spend(5 * len(value))
            for key in value:
                if not isinstance(key, str):
                    raise refusal(path, "keys that are strings", key)
            return {key: self.pack(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            self._spend(2 * len(value))
            items = [
                item if type(item) in _PLAIN else self.pack(item, (*path, i))
                for i, item in enumerate(value)
            ]
            if isinstance(value, tuple):
                self._add(path, kind="tuple")
            return items
        raise refusal(path, "JSON values, numpy arrays, tensors, bytes, tuples or datetimes", value)

    def _add_array(self, value: Any, path: Path) -> None:
        if isinstance(value, np.ma.MaskedArray):
            raise refusal(path, "a plain array (pass .data and .mask apart)", type(value))
        array = np.asarray(value)
        if array.dtype.hasobject or not array.dtype.itemsize:
            raise refusal(path, "an array of fixed-size values", array.dtype)
        self._spend(math.prod(array.shape) * array.itemsize)
        if array.dtype.names and not _has_fields_in_order(array.dtype):
            from numpy.lib.recfunctions import repack_fields

            array = repack_fields(array, recurse=True)
        if array.dtype.names:
            # The gaps between fields hold whatever was in memory, or fields that were left out.
            given, array = array, np.zeros(array.shape, array.dtype)
            array[...] = given
        self._add_buffer(
            np.ascontiguousarray(array).reshape(-1).view(np.uint8).data,
            path,
            kind="array" if isinstance(value, np.ndarray) else "scalar",
            dtype=npy.dtype_to_descr(array.dtype),
            shape=array.shape,
        )

    def _add_buffer(self, buffer: Any, path: Path, **part: Any) -> None:
        self.buffers.append(buffer)
        self._add(path, size=len(buffer), **part)

    def _add(self, path: Path, **part: Any) -> None:
        self._spend(20)
        self.parts.append({"path": path[1:], **part})

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _too_large()


def _has_fields_in_order(dtype: np.dtype[Any]) -> bool:
    """`cloud[["z", "x"]]` has not, and numpy has no description for such a layout."""
    try:
        return bool(dtype.descr)
    except ValueError:
        return False


def _too_large() -> ValidationError:
    return ValidationError(
        f"data: expected at most {limits.PAYLOAD_BYTES >> 20} MiB, found more. "
        "Split it over several perceptions."
    )
