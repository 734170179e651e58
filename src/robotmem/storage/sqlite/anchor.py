"""Noticing that the files of an open store are no longer its own.

SQLite would go on acknowledging writes that nobody will find again.
"""

import os
from enum import Enum
from pathlib import Path

from robotmem.core.errors import StorageError
from robotmem.storage.sqlite.opening import log_index_of, log_of
from robotmem.storage.sqlite.strays import Mark, RawFile, is_unused

_RESCUE = "Export what it holds if you need that, and open it again."


class Mishap(Enum):
    MOVED = f"was deleted, moved or replaced while it was open. Nothing was written. {_RESCUE}"
    LOG_LOST = f"lost its -wal or -shm file while it was open. Nothing was written. {_RESCUE}"
    OVERWRITTEN = (
        "or its -wal file was overwritten while it was open. Nothing was written. Close it in "
        "every process, and open it again. To go back to a backup, use restore_backup."
    )

    def error(self, path: Path) -> StorageError:
        return StorageError(f"The store {path} {self.value}")


class Anchor:
    """It holds the file open, also across a fork, so that no other can get its number."""

    def __init__(self, path: Path) -> None:
        self._path, self._name = path, str(path)
        self._log_names = str(log_of(path)), str(log_index_of(path))
        self._file = RawFile(path)
        self._inode = path.stat().st_ino
        self._mark: Mark | None = None
        self._examined: tuple[int, int] | None = None
        self._was_overwritten = False
        self.log_bytes = 0  # At the last look for a mishap.
        # Of the log and its index, while connections hold them open.
        self._log_inodes: list[int | None] | None = None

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
            self.log_bytes = log.st_size
        return None

    def shares_log(self) -> bool:
        """Whether the users of the file that took this one's place have taken to its log."""
        return (
            self._logs_found() == self._log_inodes
            and self._path.is_file()
            and not is_unused(self._path)
        )

    def is_path_taken(self) -> bool:
        return _status(self._name) is not None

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
