"""Lending connections to calls, so that threads may come and go."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import apsw

from robotmem.core.errors import StorageError
from robotmem.forking import no_fork
from robotmem.storage.contract import Access, TryAgain
from robotmem.storage.sqlite.opening import (
    WITHOUT_LOCKS,
    Database,
    connect,
    log_index_of,
    log_of,
    prepare,
)

_Stamp: TypeAlias = tuple[tuple[int, int, int], ...]


class MemoryPool:
    """A store in memory is its one connection, so its users take turns."""

    def __init__(self, access: Access) -> None:
        self.writable = not access.read_only
        self._db = connect(None, Access())
        self._turn = threading.RLock()

    @contextmanager
    def lend(self, to_write: bool) -> Iterator[Database]:
        with self._turn:
            if self._db.in_transaction:
                raise StorageError("A store in memory cannot be used from its own callback.")
            yield self._db

    def close(self) -> None:
        with self._turn:
            self._db.close()


class FilePool:
    def __init__(self, path: Path, access: Access) -> None:
        prepare(path, may_create=not access.read_only)
        self._path = path
        self._may_make_log = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
        self.writable = self._may_make_log and not access.read_only
        self._access = replace(access, read_only=not self.writable)
        self._idle: list[tuple[Database, _Stamp | None]] = []
        self._inode: int | None = None
        self._closed = False
        no_fork.disconnect_before_fork(self)
        self._idle.append(self._take())

    @contextmanager
    def lend(self, to_write: bool) -> Iterator[Database]:
        db, stamp = self._take()
        try:
            if to_write:
                self._require_in_place()
            yield db
        except Exception:
            self._require_unchanged(stamp)
            raise
        finally:
            self._idle.append((db, stamp))
            if self._closed:
                self.disconnect()
        self._require_unchanged(stamp)

    def _require_unchanged(self, stamp: _Stamp | None) -> None:
        if stamp is not None and stamp != self._stamp():
            raise TryAgain(f"{self._path} changed under a read without locks.", math.inf)

    def close(self) -> None:
        self._closed = True
        self.disconnect()

    def disconnect(self) -> None:
        self._inode = None  # Some file systems renumber a file that nobody has open.
        with suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def _take(self) -> tuple[Database, _Stamp | None]:
        with suppress(IndexError):
            while True:
                db, stamp = self._idle.pop()
                if stamp is None or stamp == self._stamp():
                    return db, stamp
                db.close()
        self._inode = self._inode or self._path.stat().st_ino
        while True:
            options, stamp = "", self._stamp()
            if stamp:
                # Without locks, SQLite reads a left-over log into its own memory.
                options = WITHOUT_LOCKS if log_of(self._path).exists() else "immutable=1"
            try:
                return connect(self._path, self._access, options), stamp
            except apsw.Error:
                if stamp == self._stamp():
                    raise

    def _stamp(self) -> _Stamp | None:
        """None if SQLite can lock the file. Else nothing but this tells that its owner wrote."""
        if self._may_make_log:
            return None
        found = []
        for path in (self._path, log_of(self._path), log_index_of(self._path)):
            with suppress(FileNotFoundError):
                status = path.stat()
                found.append((status.st_ino, status.st_size, status.st_mtime_ns))
        return tuple(found) if len(found) < 3 else None

    def _require_in_place(self) -> None:
        """SQLite would go on acknowledging writes to a file that has no name."""
        with suppress(FileNotFoundError):
            if self._inode in (None, self._path.stat().st_ino):
                return
        raise StorageError(
            f"The store {self._path} was deleted, moved or replaced while it was open. "
            "Nothing was written. Export what it holds if you need that, and open it again."
        )
