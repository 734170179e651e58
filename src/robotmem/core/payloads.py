"""A perception's data as bytes, exactly and without pickle.

The bytes are a little-endian uint32, a JSON header of that length, and raw buffers. The header's
`value` is the data with null in place of whatever JSON lacks. Its `parts` say what belongs there,
innermost first, and the buffers follow in the same order.
"""

import json
import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from robotmem.core import limits
from robotmem.core.documents import Path, parse_json, refusal, too_deep
from robotmem.core.errors import ValidationError, too_many
from robotmem.core.tensors import from_tensor, is_tensor
from robotmem.core.video import Video, dtype_of_frames

# Gives a payload's bytes from one offset to another.
Read: TypeAlias = Callable[[int, int], bytes | memoryview]

PIECE_BYTES = 256 << 10
UNCUT_BYTES = 16 << 10
_MOST_LARGE_BUFFERS = 256
# A multiple of 3, so that the base64 of the chunks joins up.
_CHUNK_BYTES = 3 << 20
_REVIVERS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
}
_LENGTH_BYTES = 4
_PLAIN = frozenset({type(None), bool, int, float})
_DAMAGE = (ValueError, LookupError, TypeError, SyntaxError, OverflowError, RecursionError)


@dataclass(frozen=True, slots=True)
class LazyPayload:
    """A payload that stays in a store or a file, and can be read for as long as that is open."""

    size: int
    read: Read

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, span: slice) -> bytes:
        start, stop, _ = span.indices(self.size)
        return bytes(self.read(start, stop))


Payload: TypeAlias = bytes | bytearray | LazyPayload


def chunks(payload: Payload) -> Iterator[bytes | bytearray]:
    for start in range(0, len(payload), _CHUNK_BYTES):
        yield payload[start : start + _CHUNK_BYTES]


def loaded(payload: Payload) -> bytes | bytearray:
    """With no second copy on the way."""
    if not isinstance(payload, LazyPayload):
        return payload
    whole = bytearray(len(payload))
    for number, chunk in enumerate(chunks(payload)):
        whole[number * _CHUNK_BYTES : (number + 1) * _CHUNK_BYTES] = chunk
    return whole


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
    return b"".join([len(header).to_bytes(_LENGTH_BYTES, "little"), header, *packer.buffers])


@dataclass(frozen=True, slots=True)
class Buffer:
    """An array, scalar, video or bytes that is not read yet, and where in the payload it lies."""

    start: int
    stop: int
    part: dict[str, Any]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.part.get("shape", ()))

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.is_video:
            return dtype_of_frames(self.shape)
        return np.dtype(npy.descr_to_dtype(_as_descr(self.part.get("dtype", "|O"))))

    @property
    def is_video(self) -> bool:
        return bool(self.part["kind"] == "video")

    @property
    def pixel_bytes(self) -> int:
        """0 unless it is laid out as images are. A table of wide numbers is rather a series.

        A column of integers, such as counters or stamps, differs as little from row to row.
        """
        if len(self.shape) == 1 and self.dtype.kind == "i":
            return self.dtype.itemsize
        if self.part["kind"] != "array" or len(self.shape) < (2 if self.dtype.itemsize <= 2 else 3):
            return 0
        return self.dtype.itemsize * (self.shape[-1] if self.shape[-1] <= 4 else 1)

    def value(self, read: Read) -> Any:
        raw = read(self.start, self.stop)
        return self.over(bytes(raw) if self.part["kind"] in ("bytes", "video") else bytearray(raw))

    def over(self, raw: bytes | bytearray) -> Any:
        """The value that has these bytes, without a copy."""
        if self.part["kind"] == "bytes":
            return bytes(raw)
        if self.is_video:
            return Video(bytes(raw), self.shape, self.part["fps"])
        array = np.frombuffer(raw, self.dtype).reshape(self.shape)
        return array if self.part["kind"] == "array" else array[()]

    def rows(self, read: Read, first: int, last: int) -> NDArray[Any]:
        """`value[first:last]`, for bounds within it. It may not be written to."""
        size = (self.stop - self.start) // max(self.shape[0], 1)
        raw = read(self.start + first * size, self.start + last * size)
        return np.frombuffer(raw, self.dtype).reshape(last - first, *self.shape[1:])


@contextmanager
def refusing_damage(name: str = "data") -> Iterator[None]:
    try:
        yield
    except ValidationError:
        raise
    except _DAMAGE as error:
        raise ValidationError(f"{name}: expected a robotmem payload, found: {error}.") from None


def decode_payload(payload: bytes | bytearray) -> Any:
    view = memoryview(payload)
    with refusing_damage():
        value, size = _unpack(payload, lambda buffer: buffer.value(lambda a, b: view[a:b]))
        if size != len(payload):
            raise ValueError(f"{len(payload)} bytes where the header describes {size}")
    return value


def verify_payload(payload: Payload) -> None:
    """Raises what `decode_payload` would, and holds little more than the header."""

    def blank(buffer: Buffer) -> Any:
        if buffer.stop > len(payload):
            raise ValueError(f"{len(payload)} bytes where the header describes {buffer.stop}")
        # Zeros that nothing reads take no memory.
        return buffer.over(bytes(buffer.stop - buffer.start))

    with refusing_damage():
        if (size := _unpack(payload, blank)[1]) != (found := sum(map(len, chunks(payload)))):
            raise ValueError(f"{found} bytes where the header describes {size}")


def outline(head: bytes) -> Any:
    """The data with a `Buffer` in the place of each, from bytes that include the whole header."""
    return _unpack(head, lambda buffer: buffer)[0]


def filled(value: Any, read: Read) -> Any:
    """Any part of an `outline`, as it was saved."""
    if isinstance(value, Buffer):
        return value.value(read)
    if isinstance(value, dict):
        return {key: filled(item, read) for key, item in value.items()}
    if isinstance(value, list | tuple) and not _PLAIN.issuperset(map(type, value)):
        return type(value)(filled(item, read) for item in value)
    return value


def pieces(payload: bytes | bytearray) -> list[tuple[int, int, int]]:
    """How to cut all after the header, so that reading one buffer reads little of the others.

    Each piece is a start, a stop and the `pixel_bytes` of what it holds. Small buffers share a
    piece, and a large one has its own. A small payload is not cut.
    """
    start = _header_end(payload)
    if len(payload) - start <= UNCUT_BYTES:
        return []
    buffers: list[Buffer] = []
    _unpack(payload, buffers.append)
    large = max(UNCUT_BYTES // 4, len(payload) // _MOST_LARGE_BUFFERS)
    edges = {start, len(payload)}
    edges.update(*((b.start, b.stop) for b in buffers if b.stop - b.start >= large))
    cuts = [cut for a, b in pairwise(sorted(edges)) for cut in range(a, b, PIECE_BYTES)]
    starts = [buffer.start for buffer in buffers]
    return [
        (a, b, buffers[bisect_right(starts, (a + b) // 2) - 1].pixel_bytes)
        for a, b in pairwise([*cuts, len(payload)])
    ]


def _header_end(payload: Payload) -> int:
    return _LENGTH_BYTES + int.from_bytes(payload[:_LENGTH_BYTES], "little")


def _unpack(head: Payload, revive: Callable[[Buffer], Any]) -> tuple[Any, int]:
    """The data, and the size of the whole payload."""
    offset = _header_end(head)
    header = json.loads(head[_LENGTH_BYTES:offset])
    for part in header["parts"]:
        holder, last = header, "value"
        for key in part["path"]:
            holder, last = holder[last], key
        if part["kind"] in ("array", "scalar", "bytes", "video"):
            start, offset = offset, offset + part["size"]
            holder[last] = revive(Buffer(start, offset, part))
        elif part["kind"] in _REVIVERS:
            holder[last] = _REVIVERS[part["kind"]](holder[last])
        else:
            raise ValueError(f"the unknown kind {part['kind']!r}")
    return header["value"], offset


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
            self._add(path, bytes(value), kind="bytes")
            return None
        if isinstance(value, Video):
            self._spend(len(value.data))
            self._add(path, value.data, kind="video", shape=value.shape, fps=value.fps)
            return None
        if isinstance(value, date):
            self._add(path, kind="datetime" if isinstance(value, datetime) else "date")
            return value.isoformat()
        if is_tensor(value):
            return self.pack(from_tensor(value, path[0]), path)
        if len(path) > limits.DOCUMENT_DEPTH:
            raise too_deep("data")
        self._containers += 1
        if self._containers > limits.PAYLOAD_CONTAINERS:
            most, advice = limits.PAYLOAD_CONTAINERS, "Pass a numpy array."
            raise too_many("data", most, "lists, tuples and dicts", advice=advice)
        if isinstance(value, Mapping):
            self._spend(5 * len(value))
            for key in value:
                if not isinstance(key, str):
                    raise refusal(path, "keys that are strings", key)
            return {key: self.pack(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list | tuple):
            self._spend(2 * len(value))
            if type(value) is list and set(map(type, value)) == {str}:
                self._spend(sum(map(len, value)))
                return value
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
        if array.dtype.names:
            # The gaps between fields hold whatever was in memory, or fields that were left out.
            given, array = array, np.zeros(array.shape, _describable(array.dtype))
            array[...] = given
        raw = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        self._add(path, raw, kind=kind, dtype=npy.dtype_to_descr(array.dtype), shape=array.shape)

    def _add(self, path: Path, buffer: Any = None, **part: Any) -> None:
        self._spend(20)
        if buffer is not None:
            self.buffers.append(buffer)
            part = {"size": len(buffer)} | part
        self.parts.append({"path": path[1:], **part})

    def _spend(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise _too_large()


def _describable(dtype: np.dtype[Any]) -> Any:
    """numpy has no description for fields that are out of order, as in `cloud[["z", "x"]]`."""
    from numpy.lib.recfunctions import repack_fields

    with suppress(ValueError):
        if dtype.descr:
            return dtype
    return repack_fields(dtype, recurse=True)


def _too_large() -> ValidationError:
    advice = "Split it over several perceptions."
    return too_many("data", limits.PAYLOAD_BYTES >> 20, "MiB", advice=advice)
