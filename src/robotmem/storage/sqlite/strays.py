"""Keeping a log away from a file that it was not written for.

SQLite finds a log by its name, and applies it to whatever file has come to lie beside it. Its
bytes are read here directly (sqlite.org/fileformat.html), as no query is safe until that is known.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import apsw

from robotmem.core.errors import StorageError
from robotmem.storage.sqlite.opening import Patience, log_index_of, log_of

_PAGE = 4096
_STORE_PAGE = 2
_LOG_HEADER, _FRAME_HEADER = 32, 24
# The row of `store`: its size, its rowid of 1, and a header that begins with a text of 32 bytes.
_ROW = re.compile(rb"[\x80-\xff]?[\x00-\x7f]\x01([\x03-\x7f])\x4d([\x01-\x06\x08\x09])")
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}


class Mark(NamedTuple):
    """Which store a page is of, and how far its history had come."""

    uuid: str
    revision: int


class RawFile:
    """A file's own bytes. SQLite opens it, and so closes it only when that drops no lock."""

    def __init__(self, path: Path, may_lock: bool = False) -> None:
        mode = apsw.SQLITE_OPEN_READWRITE if may_lock else apsw.SQLITE_OPEN_READONLY
        system = "win32" if os.name == "nt" else "unix"
        self._file = apsw.VFSFile(system, str(path), [apsw.SQLITE_OPEN_MAIN_DB | mode, 0])

    def close(self) -> None:
        self._file.xClose()

    def mark(self) -> Mark | None:
        """Read twice, as another process may be writing the page."""
        first, second = (self._read(_PAGE * (_STORE_PAGE - 1), _PAGE) for _ in range(2))
        return _mark_of(first) if first == second else None

    def lock_out_others(self) -> bool:
        """Until it is closed. False if a connection has the file open."""
        try:
            self._file.xLock(apsw.SQLITE_LOCK_SHARED)
            self._file.xLock(apsw.SQLITE_LOCK_EXCLUSIVE)
        except apsw.BusyError:
            return False
        return True

    def disowns(self, log: Path) -> bool:
        """Only on proof. The log is read first, as a file in use only ever catches up with it."""
        try:
            logged = _first_mark(log)
        except FileNotFoundError:
            return False
        except PermissionError:
            logged = None
        if self._read(18, 1) in (b"", b"\x01"):  # It is empty, or keeps no log, as a backup.
            return True
        own = self.mark()
        return bool(
            own and logged and (own.uuid != logged.uuid or own.revision < logged.revision - 1)
        )

    def _read(self, offset: int, size: int) -> bytes:
        return self._file.xRead(size, offset) if self._file.xFileSize() >= offset + size else b""


def clear_strays(path: Path, may_write: bool) -> None:
    """Call it before connecting. A log that has writes is renamed, as they may be nowhere else."""
    patience = Patience(1.0)  # For a process that is just closing the file.
    while _has_strays(path) or (may_write and _has_empty_log(path)):
        if may_write and _clear(path):
            return
        if not _has_strays(path):
            return
        if not may_write and not log_of(path).exists():
            return
        if not patience():
            raise StorageError(
                f"The store {path} does not go with its -wal file: one of them was overwritten or "
                "deleted while in use. Nothing was changed. Close it in every process, and open it "
                "again as a user who may write to it."
            )


def is_unused(path: Path) -> bool:
    with closing(RawFile(path, may_lock=True)) as file:
        return file.lock_out_others()


def _clear(path: Path) -> bool:
    with _in_turn(log_of(path)), closing(RawFile(path, may_lock=True)) as file:
        if not file.lock_out_others():
            return False
        if _has_strays(path) or _has_empty_log(path):
            log_index_of(path).unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                if _has_empty_log(path):
                    log_of(path).unlink()
                else:
                    log_of(path).rename(path.with_name(f"{path.name}.{os.urandom(4).hex()}.stray"))
        return True


def _has_strays(path: Path) -> bool:
    if log_index_of(path).exists() and not log_of(path).exists():
        return True
    with closing(RawFile(path)) as file:
        return file.disowns(log_of(path))


def _has_empty_log(path: Path) -> bool:
    """It does not tell whose it is, and the users of an earlier file may still share its index."""
    with suppress(FileNotFoundError):
        return not log_of(path).stat().st_size
    return False


@contextmanager
def _in_turn(log: Path) -> Iterator[None]:
    """Two who asked at once whether the file is in use would each take the other for a user."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    try:
        file = log.open("rb")
    except FileNotFoundError:
        yield
        return
    with file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _first_mark(log: Path) -> Mark | None:
    with log.open("rb", buffering=0) as file:
        salt = file.read(_LOG_HEADER)[16:24]
        while salt and (frame := file.read(_FRAME_HEADER + _PAGE))[8:16] == salt:
            if int.from_bytes(frame[:4], "big") == _STORE_PAGE:
                return _mark_of(frame[_FRAME_HEADER:])
    return None


def _mark_of(page: bytes) -> Mark | None:
    """None for a page that is torn, or of another table."""
    row = _ROW.match(page, int.from_bytes(page[8:10], "big"))
    if not (row and page[:1] == b"\x0d" and page[3:5] == b"\x00\x01"):
        return None
    start, kind = row.start(1) + row[1][0], row[2][0]
    uuid, number = page[start : start + 32], page[start + 32 :][: _INTEGER_BYTES[kind]]
    if not re.fullmatch(rb"[0-9a-f]{32}", uuid):
        return None
    return Mark(uuid.decode(), 1 if kind == 9 else int.from_bytes(number, "big"))
