"""A part of the index as a file, and the copy of that file in memory which processes share.

The file has the arrays, then JSON for all else, and then a trailer with a checksum of both. It
holds no code and names no class: a new part is filled from it, attribute by attribute.

The file itself is never mapped: whoever overwrote or truncated it would crash the processes that
use it, or change their answers. On Linux the first of them copies it into memory that has no name
in any folder, and the others map that copy. It goes when the last of them lets go of it.
"""

import json
import math
import mmap
import os
import struct
import sys
import time
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from robotmem.index.arrays import DynamicArray
from robotmem.process import no_fork

if sys.platform != "win32":
    import fcntl

# Raise it when what is kept changes. tests/index/test_saved.py fails until it is.
_MAGIC = b"rmindex3"
# The magic, where the JSON starts, and the checksum.
_TRAILER = struct.Struct("=8sQQ")
_BLOCK = 4096
_ALIGNMENT = 64
_PIECE = 1 << 20
# Each process reads a smaller file for itself, as sharing holds two descriptors.
_SHARED_FROM = 4 << 20 if sys.platform == "linux" else math.inf
_LONGEST_COPY_SECONDS = 10.0
# Linux's `struct flock`, and its commands for locks that belong to an open file.
_LOCK, _FIND_LOCK, _SET_LOCK = struct.Struct("hhqqi4x"), 36, 37


class Part(Protocol):
    @property
    def KEPT(self) -> tuple[str, ...]:
        """The attributes that are saved: each an array, another part, or what JSON holds."""


def bytes_of(value: Any) -> int:
    """Of the arrays in a part."""
    if isinstance(value, DynamicArray):
        return int(value.view.nbytes)
    return sum(bytes_of(getattr(value, name)) for name in getattr(value, "KEPT", ()))


def pack(part: Part, label: dict[str, Any], write: Callable[[bytearray], object]) -> None:
    output = _Output(write)
    described = {"label": label, "part": _written(part, output)}
    start = output.size
    output.add(json.dumps(described).encode())
    output.add(b" " * (-output.size % _BLOCK))
    write(bytearray(_TRAILER.pack(_MAGIC, start, output.checksum)))


class _Output:
    """Passes on whole blocks. It sums what was meant, which is not always what the file holds."""

    def __init__(self, write: Callable[[bytearray], object]) -> None:
        self._write, self._pending = write, bytearray()
        self.size = self.checksum = 0

    def add(self, data: bytes | memoryview) -> None:
        self.size += len(data)
        for start in range(0, len(data), _PIECE):
            self._pending += data[start : start + _PIECE]
            if end := len(self._pending) - len(self._pending) % _BLOCK:
                blocks, self._pending = self._pending[:end], self._pending[end:]
                self.checksum = _checksum(blocks, end, self.checksum)
                self._write(blocks)


class Packed:
    """Raises `OSError` if the file cannot be read, and `ValueError` unless it is whole."""

    def __init__(self, path: Path) -> None:
        self._bytes: mmap.mmap | bytearray
        with path.open("rb") as file:
            self.size = os.fstat(file.fileno()).st_size
            if self.size >= _SHARED_FROM and (shared := _shared_copy(file.fileno())):
                self._bytes = shared
            else:
                self._bytes = bytearray(self.size)
                file.seek(0)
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

    def _fill(self, part: Part, described: dict[str, Any]) -> None:
        for name, saved in described.items():
            value = getattr(part, name)
            if isinstance(value, DynamicArray):
                start, shape, length = saved
                value.adopt(np.ndarray(shape, value.view.dtype, self._bytes, start), length)
            elif hasattr(value, "KEPT"):
                self._fill(value, saved)
            else:
                setattr(
                    part, name, dict(zip(*saved, strict=True)) if type(value) is dict else saved
                )


def _written(value: Any, output: _Output) -> Any:
    """Writes the arrays in `value`, and returns what JSON must say of it."""
    if isinstance(value, DynamicArray):
        output.add(bytes(-output.size % _ALIGNMENT))
        start, shape = output.size, list(value.view.shape)
        # What is appended goes into this room, so that only those pages become the process's own.
        shape[value.axis] += len(value) // 16 + 1
        spare = value.view.itemsize * (shape[value.axis] - len(value))
        for line in value.view if value.axis else [value.view]:
            output.add(line.reshape(-1).view(np.uint8).data)
            output.add(bytes(spare * math.prod(line.shape[1:])))
        return start, shape, len(value)
    if hasattr(value, "KEPT"):
        return {name: _written(getattr(value, name), output) for name in value.KEPT}
    return (list(value), list(value.values())) if type(value) is dict else value


def _checksum(data: mmap.mmap | bytearray, end: int, so_far: int = 0) -> int:
    """Of the sums of its blocks, which numpy takes several times faster than zlib reads."""
    blocks = np.frombuffer(data, np.uint64, end // 8).reshape(-1, _BLOCK // 8)
    return zlib.crc32(blocks.sum(axis=1).data, so_far)


def _shared_copy(file: int) -> mmap.mmap | None:
    """None if the system does not allow it. What a process writes to the mapping stays its own.

    A process that has a copy says so by a lock on one byte of the file, whose offset is its
    process id. That needs no right to write, and ends with the process.
    """
    status = os.fstat(file)
    name = f"robotmem-index-{status.st_dev}-{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"
    with suppress(OSError), no_fork, _one_at_a_time(file):
        copies = (_copy_held_by(pid, name, status.st_size) for pid in _holders(file, 0, 1 << 31))
        if (copy := next(filter(None, copies), None)) is None:
            copy = _copied(file, name, status.st_size)
        fcntl.fcntl(file, _SET_LOCK, _LOCK.pack(fcntl.F_RDLCK, os.SEEK_SET, os.getpid(), 1, 0))
        weakref.finalize(copy, os.close, os.dup(file)).atexit = False
        return copy
    return None


@contextmanager
def _one_at_a_time(file: int) -> Iterator[None]:
    """So that processes which start together make one copy. One that is stopped is passed by."""
    deadline = time.monotonic() + _LONGEST_COPY_SECONDS
    try:
        while time.monotonic() < deadline:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.005)
        yield
    finally:
        fcntl.flock(file, fcntl.LOCK_UN)


def _holders(file: int, first: int, stop: int) -> Iterator[int]:
    """The locked bytes in a range. The system names any one of them at a time."""
    if first < stop:
        asked = _LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, first, stop - first, 0)
        kind, _, pid, length, _ = _LOCK.unpack(fcntl.fcntl(file, _FIND_LOCK, asked))
        if kind != fcntl.F_UNLCK and length == 1:
            yield pid
            yield from _holders(file, first, pid)
            yield from _holders(file, pid + 1, stop)


def _copy_held_by(pid: int, name: str, size: int) -> mmap.mmap | None:
    """A mapping keeps a descriptor open, which the same user may open too."""
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if str(link.readlink()) == f"/memfd:{name} (deleted)":
                    with link.open("rb") as copy:
                        status = os.fstat(copy.fileno())
                        if (status.st_uid, status.st_size) == (os.geteuid(), size):
                            return mmap.mmap(copy.fileno(), size, access=mmap.ACCESS_COPY)
    return None


def _copied(file: int, name: str, size: int) -> mmap.mmap:
    """Raises `ValueError` if the file is cut short meanwhile."""
    if hasattr(os, "memfd_create"):
        copy = os.memfd_create(name)
    else:  # Conda builds Python for a libc that is older than the one it runs on.
        import ctypes

        copy = getattr(ctypes.CDLL(None), "memfd_create", lambda *_: -1)(name.encode(), 1)
    try:
        done = 0
        while sent := os.sendfile(copy, file, done, size - done):
            done += sent
        return mmap.mmap(copy, size, access=mmap.ACCESS_COPY)
    finally:
        os.close(copy)
