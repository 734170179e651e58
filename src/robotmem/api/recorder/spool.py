"""A copy of a recorder's queue in files, from which others can commit it if the program dies.

A spool is two files of records. They are never synced, so no call waits for a disk. The program
locks the first. Whoever may commit what it leaves locks the second: at first its writing process,
and if that dies too, the next to use the store.

Each entry begins with a line of settings, so that an emptied spool names no collection.
"""

import fnmatch
import io
import os
import pickle
import struct
import sys
import time
import uuid
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote

import numpy as np

from robotmem.core import inputs
from robotmem.core.errors import ValidationError
from robotmem.store.contract import Store

if sys.platform != "win32":
    import fcntl

_KINDS = (inputs.Opening, inputs.Lesson, inputs.Perception, inputs.Closing, inputs.Frame)
# An entry's number, its place in `_KINDS` or `_LEFT`, its time, and the length of what follows.
_RECORD = struct.Struct("<qbqQ")
_LEFT = -1
# Beyond this, copying costs more than checking does.
_SMALL_BYTES = 1 << 20


class Queued(NamedTuple):
    number: int
    # All that had entered the queue with this entry. A count of the bytes held could drift.
    bytes_in: int
    kind: type[inputs.Input]
    at: int
    frozen: bytes

    def thawed(self) -> Any:
        try:
            entry = _PlainUnpickler(io.BytesIO(self.frozen)).load()
            arguments = None if isinstance(entry, self.kind) else dict(**entry)
        except Exception as error:  # noqa: BLE001 - A damaged pickle may fail in any way.
            raise ValidationError(f"Its copy on the disk is damaged ({error}).") from None
        return entry if arguments is None else self.kind.parse(**arguments)


def frozen(kind: type[inputs.Input], arguments: dict[str, object]) -> bytes:
    """Leaves the check of small, plain arguments to the writer: it costs three times the copy."""
    file = io.BytesIO()
    with suppress(pickle.PicklingError, RecursionError):
        _PlainPickler(file, protocol=5).dump(arguments)
        if file.tell() <= _SMALL_BYTES:
            return file.getvalue()
    return pickle.dumps(kind.parse(**arguments))


class _PlainPickler(pickle.Pickler):
    """Takes built-in values and numpy's numbers. The writer may not have a user's classes."""

    def reducer_override(self, value: Any) -> Any:
        if value is _numbers:
            return NotImplemented
        is_array = type(value) is np.ndarray
        is_numeric = (is_array or isinstance(value, np.generic)) and value.dtype.kind in "biufc"
        if not is_numeric or value.nbytes > _SMALL_BYTES:
            raise pickle.PicklingError
        return _numbers, (value.tobytes(), value.dtype.str, value.shape if is_array else None)


class _PlainUnpickler(pickle.Unpickler):
    """Imports nothing, so a spool that came with someone's store cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        return {each.__name__: each for each in (*_KINDS, _numbers)}[name]


def _numbers(buffer: bytes, dtype: str, shape: tuple[int, ...] | None) -> Any:
    numbers = np.frombuffer(buffer, dtype)
    return numbers[0] if shape is None else numbers.reshape(shape)


class Spool(NamedTuple):
    folder: Path
    name: str
    origin: uuid.UUID

    @classmethod
    def of(cls, store: Store, origin: uuid.UUID) -> "Spool":
        return cls(*_place(store.file, store.identity), origin)

    @classmethod
    def abandoned(cls, store: Store) -> list["Spool"]:
        """Those whose programs are gone. Every call of a store asks, so a no is quick."""
        if os.name != "posix":
            return []
        folder, name = _place(store.file, store.identity)
        if not os.access(folder, os.R_OK):
            return []
        spools = []
        with suppress(OSError):  # The last recorder removes the folder.
            if folder.lstat().st_uid != os.geteuid():
                return []
            for entry in fnmatch.filter(os.listdir(folder), f"{name}.*.0"):  # noqa: PTH208
                with suppress(OSError, ValueError), io.FileIO(f"{folder}/{entry}") as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                    spools.append(cls.of(store, uuid.UUID(entry.split(".")[-2])))
        return spools

    def path(self, half: object) -> Path:
        return self.folder / f"{self.name}.{self.origin}.{half}"

    def claim(self, seconds: float) -> BinaryIO:
        """The right to commit it, until this file is closed. Raises `OSError` if there is none."""
        file, deadline = self.path(1).open("rb"), time.monotonic() + seconds
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return file
            if time.monotonic() > deadline:
                file.close()
                raise TimeoutError("Another process is still storing them.")
            time.sleep(0.01)

    def read(self) -> tuple[inputs.Settings | None, list[Queued]]:
        """The entries that had not left the queue. A power cut may have left only some, or none."""
        settings, entries, left = None, {}, set()
        for half in (1, 0):
            with self.path(half).open("rb") as file:
                for number, kind, at, body in _records(file):
                    if kind == _LEFT:
                        left.add(number)
                    else:
                        head, _, entry = body.partition(b"\n")
                        settings = settings or inputs.Settings.model_validate_json(head)
                        entries[number] = Queued(number, 0, _KINDS[kind], at, entry)
        return settings, [entries[number] for number in sorted(entries.keys() - left)]

    def remove(self) -> None:
        with suppress(OSError):
            for half in (1, 0):  # While the first is there, a later call can finish this.
                self.path(half).unlink(missing_ok=True)
            self.folder.rmdir()


class Spooling:
    """The program's end. Callers append to one file, while the other's entries are committed."""

    def __init__(self, spool: Spool, settings: inputs.Settings) -> None:
        self._head = settings.model_dump_json().encode() + b"\n"
        self._files = [self._created(spool.path(half)) for half in (1, "new")]
        self.lock = spool.path("new").open("rb")
        fcntl.flock(self.lock, fcntl.LOCK_EX)
        spool.path("new").rename(spool.path(0))  # Only now, or it would pass for abandoned.
        self._entered_at_turn = 0

    def add(self, entry: Queued) -> None:
        """Call it after `entry` has joined the queue, or its file could be emptied too soon."""
        kind, length = _KINDS.index(entry.kind), len(self._head) + len(entry.frozen)
        self._append(_RECORD.pack(entry.number, kind, entry.at, length), self._head, entry.frozen)

    def drop(self, left: list[Queued], done: int, entered: Callable[[], int]) -> None:
        """Notes entries that have left the queue, and empties each file that has no others."""
        self._append(b"".join(_RECORD.pack(entry.number, _LEFT, 0, 0) for entry in left))
        for _ in range(2):
            if done >= self._entered_at_turn:
                if os.fstat(self._files[1]).st_size:  # Else spare the disk.
                    os.ftruncate(self._files[1], 0)
                self._files = self._files[::-1]
                self._entered_at_turn = entered()

    def _append(self, *parts: bytes) -> None:
        """One system call, which neither a thread nor a signal handler can split."""
        with suppress(OSError):  # The queue still has the entry.
            os.writev(self._files[0], parts)

    def _created(self, path: Path) -> int:
        with suppress(FileExistsError):
            path.parent.mkdir(0o700)
        try:
            if path.parent.lstat().st_uid != os.geteuid():
                raise PermissionError(f"{path.parent} is another user's")
            file = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY | os.O_APPEND, 0o600)
        except FileNotFoundError:  # Another process found the folder empty, and removed it.
            return self._created(path)
        weakref.finalize(self, os.close, file).atexit = False  # Only then is no caller writing.
        return file


def _records(file: BinaryIO) -> Iterator[tuple[int, int, int, bytes]]:
    size = os.fstat(file.fileno()).st_size
    while len(head := file.read(_RECORD.size)) == _RECORD.size:
        number, kind, at, length = _RECORD.unpack(head)
        if kind != _LEFT and not (0 <= kind < len(_KINDS) and 0 < length <= size - file.tell()):
            return
        yield number, kind, at, file.read(min(length, size))


@lru_cache
def _place(file: Path | None, identity: str) -> tuple[Path, str]:
    """The folder of a store's spools, and the name that tells them from a deleted store's."""
    name, temporary = quote(identity, ""), os.environ.get("TMPDIR") or "/tmp"
    beside = file or Path(temporary, f"robotmem-{name}")
    return Path(f"{beside}-rmspool-{os.geteuid()}"), name
