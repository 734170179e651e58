"""Lending connections to calls, so that threads may come and go."""

import math
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal, TypeAlias

import apsw

from robotmem.core.errors import StorageError
from robotmem.process import at_fork, no_fork
from robotmem.storage.contract import Access, TryAgain
from robotmem.storage.sqlite.anchor import Anchor, Mishap
from robotmem.storage.sqlite.checkpoints import LogLimit, empty_the_log
from robotmem.storage.sqlite.opening import (
    WITHOUT_LOCKS,
    Database,
    connect,
    log_index_of,
    log_of,
    prepare,
)
from robotmem.storage.sqlite.strays import clear_strays

Purpose: TypeAlias = Literal["read", "write", "rescue"]
_Stamp: TypeAlias = tuple[tuple[int, int, int], ...]


class MemoryPool:
    """A store in memory is its one connection, so its users take turns."""

    def __init__(self, access: Access) -> None:
        self.writable = not access.read_only
        self._db = connect(None, Access())
        self._turn = threading.RLock()

    @contextmanager
    def lend(self, purpose: Purpose, timeout: float) -> Iterator[Database]:
        with self._turn:
            if self._db.in_transaction:
                raise StorageError("A store in memory cannot be used from its own callback.")
            yield self._db

    def close(self) -> None:
        with self._turn:
            self._db.close()


class FilePool:
    """Its connections are all to the file that it first opened, wherever that is now."""

    def __init__(self, path: Path, access: Access) -> None:
        prepare(path, may_create=access.may_create)
        self._path = path
        self._may_make_log = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
        self.writable = self._may_make_log and not access.read_only
        self._access = replace(access, read_only=not self.writable)
        self._idle: list[tuple[Database, _Stamp | None]] = []
        self._connections: weakref.WeakSet[Database] = weakref.WeakSet()
        self._limit = LogLimit()
        self._closed = False
        self._borrowers: set[object] = set()  # The calls under way, with a connection or not yet.
        self._closing = threading.RLock()
        clear_strays(path, self._may_make_log)
        self._anchor = Anchor(path)
        no_fork.disconnect_before_fork(self)
        self._idle.append(self._take())
        self._anchor.note_contents()

    @contextmanager
    def lend(self, purpose: Purpose, timeout: float) -> Iterator[Database]:
        borrower = object()
        try:
            self._borrowers.add(borrower)
            if self._closed:
                raise apsw.ConnectionClosedError
            yield from self._lend(purpose, timeout)
        finally:
            self._borrowers.discard(borrower)
            if self._closed:
                self.close()

    def _lend(self, purpose: Purpose, timeout: float) -> Iterator[Database]:
        mishap = self._mishap()
        if mishap and not self._may_go_on(purpose, mishap):
            self._save_the_log(mishap)
            raise mishap.error(self._path)
        db, stamp = self._take()
        try:
            if purpose == "write":
                if db.pid != os.getpid():  # The file was away at the fork, so this has no locks.
                    raise Mishap.MOVED.error(self._path)
                self._limit.enforce(db, self._anchor.log_bytes, timeout)
            yield db
        except Exception:
            self._require_unchanged(stamp)
            raise
        finally:
            self._idle.append((db, stamp))
        self._require_unchanged(stamp)

    def close(self) -> None:
        """The log is saved at once. The rest is left to the last call under way, if there is one.

        SQLite deletes the log with its last connection, which that call would take for a mishap.
        """
        self._closed = True
        with self._closing:
            mishap = self._mishap() if self._connections else None
            self._save_the_log(mishap)
            if self._borrowers:
                return
            self._close_idle(mishap)
            if not self._connections:
                if mishap:
                    with suppress(StorageError, OSError, apsw.Error):  # Else the next opener does.
                        clear_strays(self._path, self._may_make_log)
                self._anchor.close()

    def disconnect(self) -> None:
        if self._idle:
            mishap = self._mishap()
            self._save_the_log(mishap)
            # These are all that is left of a deleted file. Nobody writes it, so it needs no locks.
            if mishap is not Mishap.MOVED:
                self._close_idle(mishap)
                _disconnected.add(self)

    def reconnect(self) -> None:
        """Without a connection, nothing could be rescued if the file were deleted."""
        for_the_next_call = suppress(StorageError, TryAgain, OSError, apsw.Error)
        with no_fork, for_the_next_call, self.lend("rescue", 0):
            pass

    def _mishap(self) -> Mishap | None:
        if not (self._idle or self._connections):
            self._anchor.release_log()
        return self._anchor.mishap()

    def _may_go_on(self, purpose: Purpose, mishap: Mishap) -> bool:
        if purpose == "write" or mishap is Mishap.OVERWRITTEN:
            return False
        # Answers from the old file would pass for those of the one that is there now.
        return purpose == "rescue" or mishap is Mishap.LOG_LOST or not self._anchor.is_path_taken()

    def _save_the_log(self, mishap: Mishap | None) -> None:
        """Its writes go into the file that they were for, which SQLite would leave undone."""
        if mishap in (Mishap.MOVED, Mishap.LOG_LOST) and self._may_make_log:
            with suppress(IndexError, OSError, apsw.Error):
                db, stamp = self._idle.pop()
                try:
                    if mishap is Mishap.LOG_LOST or not self._anchor.shares_log():
                        empty_the_log(db, 0)
                finally:
                    self._idle.append((db, stamp))

    def _close_idle(self, mishap: Mishap | None) -> None:
        with suppress(IndexError):
            while True:
                db, _ = self._idle.pop()
                if mishap is Mishap.OVERWRITTEN:
                    db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
                self._close(db)

    def _close(self, db: Database) -> None:
        self._connections.discard(db)
        db.close()

    def _require_unchanged(self, stamp: _Stamp | None) -> None:
        if not self._is_current(stamp):
            raise TryAgain(f"{self._path} changed under a read without locks.", math.inf)

    def _is_current(self, stamp: _Stamp | None) -> bool:
        return stamp is None or stamp == self._stamp() or self._mishap() is Mishap.MOVED

    def _take(self) -> tuple[Database, _Stamp | None]:
        with suppress(IndexError):
            while True:
                db, stamp = self._idle.pop()
                if self._is_current(stamp):
                    return db, stamp
                self._close(db)
        while True:
            if mishap := self._mishap():
                raise mishap.error(self._path)
            options, stamp = "", self._stamp()
            if stamp:
                # Without locks, SQLite reads a left-over log into its own memory.
                options = WITHOUT_LOCKS if log_of(self._path).exists() else "immutable=1"
            try:
                db = connect(self._path, self._access, options)
            except apsw.Error:
                if stamp == self._stamp():
                    raise
                continue
            if self._mishap() is Mishap.MOVED:
                db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
                db.close()
                continue
            self._connections.add(db)
            if not options and db.pragma("journal_mode") == "wal":
                db.pragma("user_version")  # A new store's log is made at the first read.
                self._anchor.hold_log()
            return db, stamp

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


_disconnected: weakref.WeakSet[FilePool] = weakref.WeakSet()


def _reconnect() -> None:
    with suppress(KeyError):
        for _ in range(len(_disconnected)):
            _disconnected.pop().reconnect()


at_fork(after_in_parent=_reconnect, after_in_child=_disconnected.clear)
