"""A part of the index as a file, whose arrays are mapped and not read.

The file has the arrays, then JSON for all else, and then a trailer with a checksum of both. It
holds no code and names no class: a new part is filled from it, attribute by attribute.
"""

import json
import math
import mmap
import os
import struct
import sys
import zlib
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np

from robotmem.index.growing import Growing

# Raise it when what is kept changes. tests/index/test_saved.py fails until it is.
_MAGIC = b"rmindex1"
# The magic, where the JSON starts, and the checksum.
_TRAILER = struct.Struct("=8sQQ")
_BLOCK = 4096
_ALIGNMENT = 64
# A mapping holds a descriptor. On Windows it would also keep `purge` from deleting the file.
_MAPPED_FROM = math.inf if sys.platform == "win32" else 4 << 20


class Part(Protocol):
    @property
    def KEPT(self) -> tuple[str, ...]:
        """The attributes that are saved: each a `Growing`, another part, or what JSON holds."""


def room_for(length: Any) -> Any:
    """What is appended goes into this room, so that only those pages become the process's own."""
    return length + length // 16 + 1


def bytes_of(value: Any) -> int:
    """Of the arrays in a part."""
    if isinstance(value, Growing):
        return int(value.view.nbytes)
    return sum(bytes_of(getattr(value, name)) for name in getattr(value, "KEPT", ()))


def pack(part: Part, label: dict[str, Any], file: BinaryIO) -> None:
    described = {"label": label, "part": _written(part, file)}
    start = file.tell()
    file.write(json.dumps(described).encode())
    file.write(b" " * (-file.tell() % _BLOCK))
    file.flush()
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
        checksum = _checksum(whole, len(whole))
    file.write(_TRAILER.pack(_MAGIC, start, checksum))


class Packed:
    """Raises `OSError` if the file cannot be read, and `ValueError` unless it is whole."""

    def __init__(self, path: Path) -> None:
        self._name = str(path)
        self._bytes: mmap.mmap | bytearray
        with path.open("rb") as file:
            self.status = os.fstat(file.fileno())
            self.is_mapped = self.status.st_size >= _MAPPED_FROM
            if self.is_mapped:
                self._bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            else:
                self._bytes = bytearray(self.status.st_size)
                file.readinto(self._bytes)
        end = len(self._bytes) - _TRAILER.size
        if end <= 0 or end % _BLOCK:
            raise ValueError(f"{path} is cut short.")
        magic, start, checksum = _TRAILER.unpack_from(self._bytes, end)
        if magic != _MAGIC or checksum != _checksum(self._bytes, end):
            raise ValueError(f"{path} is damaged, or of another version.")
        described = json.loads(self._bytes[start:end])
        self.label: dict[str, Any] = described["label"]
        self._part = described["part"]

    def fill(self, part: Part) -> None:
        described, self._part = self._part, None
        self._fill(part, described)

    def was_overwritten(self) -> bool:
        """In place, which shows through a mapping. To delete or replace the file does no harm."""
        try:
            now, then = os.stat(self._name), self.status  # noqa: PTH116  Every call pays for it.
        except OSError:
            return False
        is_changed = now.st_size != then.st_size or now.st_mtime_ns != then.st_mtime_ns
        return is_changed and now.st_ino == then.st_ino

    def _fill(self, part: Part, described: dict[str, Any]) -> None:
        for name, saved in described.items():
            value = getattr(part, name)
            if isinstance(value, Growing):
                start, shape, length = saved
                value.adopt(np.ndarray(shape, value.view.dtype, self._bytes, start), length)
            elif hasattr(value, "KEPT"):
                self._fill(value, saved)
            else:
                setattr(
                    part, name, dict(zip(*saved, strict=True)) if type(value) is dict else saved
                )


def _written(value: Any, file: BinaryIO) -> Any:
    """Writes the arrays in `value`, and returns what JSON must say of it."""
    if isinstance(value, Growing):
        file.write(bytes(-file.tell() % _ALIGNMENT))
        start, shape = file.tell(), list(value.view.shape)
        shape[value.axis] = room_for(len(value))
        spare = value.view.itemsize * (shape[value.axis] - len(value))
        for line in value.view if value.axis else [value.view]:
            file.write(line.reshape(-1).data)
            file.write(bytes(spare * math.prod(line.shape[1:])))
        return start, shape, len(value)
    if hasattr(value, "KEPT"):
        return {name: _written(getattr(value, name), file) for name in value.KEPT}
    return (list(value), list(value.values())) if type(value) is dict else value


def _checksum(data: mmap.mmap | bytearray, end: int) -> int:
    """Of the sums of its blocks, which numpy takes several times faster than zlib reads."""
    blocks = np.frombuffer(data, np.uint64, end // 8).reshape(-1, _BLOCK // 8)
    return zlib.crc32(blocks.sum(axis=1).data)
