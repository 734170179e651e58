"""A store's write-ahead log: keeping it short, and keeping it with the file that it belongs to.

By itself, SQLite starts the log afresh only at a moment when nobody reads. It finds a log by its
name, applies it to whatever file has come to lie beside it, and goes on acknowledging writes to
files that nobody will find again. Bytes are read here directly (sqlite.org/fileformat.html), as no
query is safe until it is known that a file and its log go together.
"""

import os
import re
import sys
from contextlib import ExitStack, closing, suppress
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import apsw

from robotmem.core.errors import StorageError
from robotmem.store.sqlite.opening import LOG_BYTES, Database, Patience, log_index_of, log_of

_FIRST_WAIT, _LONGEST_WAIT = 0.5, 4.0
_PAGE = 4096
_STORE_PAGE = 2
_LOG_HEADER, _FRAME_HEADER = 32, 24
# The row of `store`: its size, its rowid of 1, and a header that begins with a text of 32 bytes.
_ROW = re.compile(rb"[\x80-\xff]?[\x00-\x7f]\x01([\x03-\x7f])\x4d([\x01-\x06\x08\x09])")
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
_RESCUE = "Export what it holds if you need that, and open it again."


def empty_the_log(
    db: Database, seconds: float, mode: int = apsw.SQLITE_CHECKPOINT_TRUNCATE
) -> bool:
    """It waits only for the reads in flight. Later ones find all in the file, and need no log."""
    patience = Patience(seconds)
    while True:
        # Writers wait while this waits for readers, so each attempt is short.
        db.set_busy_handler(Patience(0.05))
        with suppress(apsw.BusyError):
            db.wal_checkpoint(mode=mode)
            return True
        if not patience():
            return False


def _copy_what_is_free(db: Database) -> int:
    return db.wal_checkpoint("main", apsw.SQLITE_CHECKPOINT_PASSIVE)[1]


class _Mark(NamedTuple):
    """Which store a page is of, and how far its history had come."""

    uuid: str
    revision: int


class _RawFile:
    """A file's own bytes. SQLite opens it, and so closes it only when that drops no lock."""

    def __init__(self, path: Path, may_lock: bool = False) -> None:
        mode = apsw.SQLITE_OPEN_READWRITE if may_lock else apsw.SQLITE_OPEN_READONLY
        system = "win32" if os.name == "nt" else "unix"
        self._file = apsw.VFSFile(system, str(path), [apsw.SQLITE_OPEN_MAIN_DB | mode, 0])

    def close(self) -> None:
        self._file.xClose()

    def mark(self) -> _Mark | None:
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


def set_aside_foreign_log(path: Path, may_write: bool) -> None:
    """Call it before connecting. A log that has writes is renamed, as they may be nowhere else."""
    patience = Patience(1.0)  # For a process that is just closing the file.
    while _has_foreign_log(path) or (may_write and _has_empty_log(path)):
        if may_write and _clear(path):
            return
        if not _has_foreign_log(path) or not (may_write or log_of(path).exists()):
            return
        if not patience():
            raise StorageError(
                f"The store {path} does not go with its -wal file: one of them was overwritten or "
                "deleted while in use. Nothing was changed. Close it in every process, and open it "
                "again as a user who may write to it."
            )


def _clear(path: Path) -> bool:
    with ExitStack() as held:
        # In turn: two who asked at once whether the file is in use would take each other for users.
        if sys.platform != "win32":
            import fcntl

            with suppress(FileNotFoundError):
                fcntl.flock(held.enter_context(log_of(path).open("rb")), fcntl.LOCK_EX)
        if not held.enter_context(closing(_RawFile(path, may_lock=True))).lock_out_others():
            return False
        if _has_foreign_log(path) or _has_empty_log(path):
            log_index_of(path).unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                if _has_empty_log(path):
                    log_of(path).unlink()
                else:
                    log_of(path).rename(path.with_name(f"{path.name}.{os.urandom(4).hex()}.stray"))
        return True


def _has_foreign_log(path: Path) -> bool:
    if log_index_of(path).exists() and not log_of(path).exists():
        return True
    with closing(_RawFile(path)) as file:
        return file.disowns(log_of(path))


def _has_empty_log(path: Path) -> bool:
    """It does not tell whose it is, and the users of an earlier file may still share its index."""
    with suppress(FileNotFoundError):
        return not log_of(path).stat().st_size
    return False


def _first_mark(log: Path) -> _Mark | None:
    with log.open("rb", buffering=0) as file:
        salt = file.read(_LOG_HEADER)[16:24]
        while salt and (frame := file.read(_FRAME_HEADER + _PAGE))[8:16] == salt:
            if int.from_bytes(frame[:4], "big") == _STORE_PAGE:
                return _mark_of(frame[_FRAME_HEADER:])
    return None


def _mark_of(page: bytes) -> _Mark | None:
    """None for a page that is torn, or of another table."""
    row = _ROW.match(page, int.from_bytes(page[8:10], "big"))
    if not (row and page[:1] == b"\x0d" and page[3:5] == b"\x00\x01"):
        return None
    start, kind = row.start(1) + row[1][0], row[2][0]
    uuid, number = page[start : start + 32], page[start + 32 :][: _INTEGER_BYTES[kind]]
    if not re.fullmatch(rb"[0-9a-f]{32}", uuid):
        return None
    return _Mark(uuid.decode(), 1 if kind == 9 else int.from_bytes(number, "big"))


class Mishap(Enum):
    MOVED = f"was deleted, moved or replaced while it was open. Nothing was written. {_RESCUE}"
    LOG_LOST = f"lost its -wal or -shm file while it was open. Nothing was written. {_RESCUE}"
    OVERWRITTEN = (
        "or its -wal file was overwritten while it was open. Nothing was written. Close it in "
        "every process, and open it again. To go back to a backup, use restore_backup."
    )

    def error(self, path: Path) -> StorageError:
        return StorageError(f"The store {path} {self.value}")


class FileWatcher:
    """Notices that an open store's files are no longer its own, or that its log is too long.

    It holds the file open, also across a fork, so that no other can get its inode.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._name = path, str(path)
        self._log_names = str(log_of(path)), str(log_index_of(path))
        self._file = _RawFile(path)
        self._inode = path.stat().st_ino
        self._mark: _Mark | None = None
        self._examined: tuple[int, int] | None = None
        self._was_overwritten = False
        self._log_bytes = 0  # At the last look for a mishap.
        # Of the log and its index, while connections hold them open.
        self._log_inodes: list[int | None] | None = None
        # How far the log could be copied when a read last outlasted the wait, as an export does.
        self._held_at: int | None = None
        self._wait = _FIRST_WAIT

    def close(self) -> None:
        self._file.close()

    def note_contents(self) -> None:
        """Call it once connected, as that may undo a creation that was cut short."""
        self._mark = self._file.mark()

    def hold_log(self) -> None:
        if self._log_inodes is None and None not in (found := self._logs_found()):
            self._log_inodes = found

    def release_log(self) -> None:
        self._log_inodes = None

    def mishap(self) -> Mishap | None:
        status = _status(self._name)
        if status is None or status.st_ino != self._inode:
            return Mishap.MOVED
        if (change := (status.st_size, status.st_ctime_ns)) != self._examined:
            self._was_overwritten |= self._has_other_bytes()
            self._examined = change
        if self._was_overwritten:
            return Mishap.OVERWRITTEN
        if held := self._log_inodes:
            log, index = _status(self._log_names[0]), _status(self._log_names[1])
            if (log and log.st_ino != held[0]) or (index and index.st_ino != held[1]):
                return Mishap.OVERWRITTEN
            if not (log and index):
                return Mishap.LOG_LOST
            self._log_bytes = log.st_size
        return None

    def keep_log_short(self, db: Database, timeout: float) -> None:
        """No read is waited for twice. While slow reads follow each other, the wait doubles."""
        if self._log_bytes > LOG_BYTES:
            # A disk that is too full for this is for the write to report.
            with suppress(apsw.BusyError, apsw.FullError, apsw.IOError):
                if _copy_what_is_free(db) != self._held_at:
                    seconds = min(timeout, self._wait)
                    is_empty = empty_the_log(db, seconds, apsw.SQLITE_CHECKPOINT_RESTART)
                    self._held_at = None if is_empty else _copy_what_is_free(db)
                    self._wait = _FIRST_WAIT if is_empty else min(2 * self._wait, _LONGEST_WAIT)

    def shares_log(self) -> bool:
        """Whether the users of the file that took this one's place have taken to its log."""
        if self._logs_found() != self._log_inodes or not self._path.is_file():
            return False
        with closing(_RawFile(self._path, may_lock=True)) as file:
            return not file.lock_out_others()

    def _logs_found(self) -> list[int | None]:
        return [status.st_ino if status else None for status in map(_status, self._log_names)]

    def _has_other_bytes(self) -> bool:
        before, now = self._mark, self._file.mark()
        if before and now and (now.uuid != before.uuid or now.revision < before.revision):
            return True
        self._mark = before and (now or before)
        return self._file.disowns(log_of(self._path))


def _status(name: str) -> os.stat_result | None:
    try:
        return os.stat(name)  # noqa: PTH116  Every call pays for this, and pathlib doubles it.
    except OSError:
        return None
