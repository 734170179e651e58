"""A store in one SQLite file, or in memory, and the pools that lend connections to its calls."""

import math
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias, cast

import apsw

from robotmem.core.errors import StorageError
from robotmem.process import at_fork, no_fork
from robotmem.store.contract import Access, Result, Store, TryAgain, Version, repeatable
from robotmem.store.sql.connection import Connection
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.store.sqlite import opening, wal
from robotmem.store.sqlite.backup import fit_draft, open_draft
from robotmem.store.sqlite.connection import SqliteConnection, drop_traces_of_words, name_timeline
from robotmem.store.sqlite.opening import Database, Patience, explained, log_index_of, log_of
from robotmem.store.sqlite.wal import Mishap

IN_MEMORY = ":memory:"

# Opening and reading wait only while another process creates, recovers or closes the file.
# A user who wants writes to give up at once does not want that to fail.
_LEAST_WAIT_TO_READ = 5.0
_LONGEST_WAIT_TO_SCRUB = 5.0
_Purpose: TypeAlias = Literal["read", "write", "rescue"]
_Use: TypeAlias = Callable[[Database], Any]
_Stamp: TypeAlias = tuple[tuple[int, int, int], ...]


class SqliteStore(Store):
    def __init__(self, db: str, access: Access) -> None:
        self.name = self.address = db
        self._timeout = access.timeout
        self._read_timeout = max(access.timeout, _LEAST_WAIT_TO_READ)
        self._pool: _FilePool | _MemoryPool
        try:
            with no_fork:
                if db == IN_MEMORY:
                    self._pool = _MemoryPool(access)
                else:
                    path = Path(db).expanduser().resolve()
                    self.name = self.address = str(path)
                    self.file = path
                    self._pool = _FilePool(path, replace(access, timeout=self._read_timeout))
        # A RuntimeError is pathlib's, for an unknown `~user` or a loop of links.
        except (apsw.Error, OSError, RuntimeError) as error:
            raise explained(error, self.name, self._read_timeout) from error
        self.writable = self._pool.writable
        try:
            self.identity = self._get("SELECT uuid FROM store")
            access.require_identity(self.identity, self.name)
        except BaseException:
            self.close()
            raise

    def snapshot(self) -> AbstractContextManager[Reader]:
        return self._connection(self._read_timeout, "read", _reader)

    def version(self) -> Version:
        return cast(Version, self._get("SELECT generation, revision FROM store"))

    def rescue(self, work: Callable[[Reader], Result]) -> Result:
        return self._run(lambda db: work(_reader(db)), self._read_timeout, "rescue")

    def write(self, work: Callable[[Writer], Result], timeout: float | None = None) -> Result:
        return self._change(partial(_transaction, lambda db: Writer(db).run(work)), timeout)

    def reshape(self, work: Callable[[Connection], None], timeout: float) -> None:
        def unchecked(db: Database) -> None:
            # Else making a table anew would delete all that refers to it.
            db.pragma("foreign_keys", False)
            try:
                _transaction(work, db)
            except (apsw.SQLError, apsw.ConstraintError) as error:
                raise StorageError(
                    f"The store {self.name} could not be upgraded: {error}. It was not changed."
                ) from error
            db.pragma("foreign_keys", True)

        self._run(unchecked, timeout, "write")

    def backup(self, path: Path) -> None:
        def copy(db: Database) -> None:
            path.write_bytes(b"")  # An earlier attempt may have filled it.
            try:
                db.execute("VACUUM INTO ?", (path.as_uri(),))
            except (apsw.FullError, apsw.IOError) as error:
                raise opening.backup_failed(path, error) from error

        self._run(copy, self._read_timeout, "rescue")

    def restore(self, draft: Path) -> None:
        """It goes page by page, and needs none of those that it replaces to be sound."""

        def copy_pages(db: Database) -> None:
            with open_draft(draft) as source:
                if db.path is None:  # Its one connection is ours, and cannot read during the copy.
                    fit_draft(SqliteConnection(db), SqliteConnection(source))
                with db.backup("main", source, "main") as copy:
                    if db.path:
                        copy.step(0)  # This takes the writer's lock.
                        with self.snapshot() as reader:
                            fit_draft(reader.db, SqliteConnection(source))
                    copy.step()

        self._change(copy_pages)

    def _scrub(self, rewrite: bool) -> None:
        self._change(drop_traces_of_words)
        # A page that SQLite has rearranged may keep old copies of rows between those in use.
        if rewrite and self.is_quick_to_rewrite():
            self._change(lambda db: db.execute("VACUUM").fetchall())
        seconds = min(self._timeout, _LONGEST_WAIT_TO_SCRUB)
        if not self._change(lambda db: wal.empty_the_log(db, seconds)):
            raise StorageError("another call is still using the log")

    def compact(self) -> None:
        sql = "INSERT INTO keywords (keywords) VALUES ('optimize'); VACUUM"
        self._change(lambda db: db.execute(sql).fetchall())
        self.scrub()

    def shrink(self) -> None:
        def give_back(db: Database) -> None:
            # After one VACUUM in this mode, a file shrinks in place and needs no room for a copy.
            if not db.pragma("auto_vacuum") and db.pragma("freelist_count"):
                db.execute("PRAGMA auto_vacuum = INCREMENTAL; VACUUM").fetchall()
            while db.pragma("freelist_count"):
                db.execute("PRAGMA incremental_vacuum(1000)").fetchall()
            wal.empty_the_log(db, min(self._timeout, 1.0))

        self._change(give_back)

    def require_writable(self) -> None:
        self._change(lambda db: None)

    def close(self) -> None:
        with no_fork:
            self._pool.close()

    def _get(self, sql: str) -> Any:
        return self._run(lambda db: db.execute(sql).get, self._read_timeout, "read")

    def _change(self, work: Callable[[Database], Result], timeout: float | None = None) -> Result:
        super().require_writable()
        timeout = self._timeout if timeout is None else timeout
        no_fork.make_way(timeout)
        return self._run(work, timeout, "write")

    @repeatable
    def _run(self, work: Callable[[Database], Result], timeout: float, purpose: _Purpose) -> Result:
        with self._connection(timeout, purpose, work) as result:
            return result

    @contextmanager
    def _connection(
        self, timeout: float, purpose: _Purpose, use: Callable[[Database], Result]
    ) -> Iterator[Result]:
        """What `use` makes of a connection, which is lent until the block ends."""
        with no_fork:
            try:
                yield from self._pool.lend(purpose, timeout, use)
            except apsw.ConnectionClosedError:
                raise StorageError(f"The store {self.name} is closed. Open it again.") from None
            except (apsw.Error, OSError) as error:
                raise explained(error, self.name, timeout) from error


def _lent(db: Database, timeout: float, use: Callable[[Database], Result]) -> Iterator[Result]:
    try:
        db.set_busy_handler(Patience(timeout))
        yield use(db)
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


def _reader(db: Database) -> Reader:
    db.execute("BEGIN")
    return Reader(SqliteConnection(db))


def _transaction(work: Callable[[Connection], Result], db: Database) -> Result:
    db.execute("BEGIN IMMEDIATE")
    connection, changes = SqliteConnection(db), db.total_changes()
    before = None if db.has_timeline else int(connection.cursor())
    result = work(connection)
    if is_first := before is not None and db.total_changes() > changes:
        name_timeline(db, (before or 0) + 1)
    db.execute("COMMIT")
    db.has_timeline |= is_first
    return result


class _MemoryPool:
    """A store in memory is its one connection, so its users take turns."""

    def __init__(self, access: Access) -> None:
        self.writable = not access.read_only
        self._db = opening.connect(None, Access())
        self._turn = threading.RLock()

    def lend(self, purpose: _Purpose, timeout: float, use: _Use) -> Iterator[Any]:
        with self._turn:
            if self._db.in_transaction:
                raise StorageError("A store in memory cannot be used from its own callback.")
            yield from _lent(self._db, timeout, use)

    def close(self) -> None:
        with self._turn:
            self._db.close()


class _FilePool:
    """Its connections are all to the file that it first opened, wherever that is now."""

    def __init__(self, path: Path, access: Access) -> None:
        opening.prepare(path, may_create=access.may_create)
        self._path = path
        self._may_make_log = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
        self.writable = self._may_make_log and not access.read_only
        self._access = replace(access, read_only=not self.writable)
        self._idle: list[tuple[Database, _Stamp | None]] = []
        self._connections: weakref.WeakSet[Database] = weakref.WeakSet()
        self._closed = False
        self._borrowers: set[object] = set()  # The calls under way, with a connection or not yet.
        self._closing = threading.RLock()
        wal.set_aside_foreign_log(path, self._may_make_log)
        self._watcher = wal.FileWatcher(path)
        no_fork.disconnect_before_fork(self)
        self._idle.append(self._take())
        self._watcher.note_contents()

    def lend(self, purpose: _Purpose, timeout: float, use: _Use) -> Iterator[Any]:
        borrower = object()
        try:
            self._borrowers.add(borrower)
            if self._closed:
                raise apsw.ConnectionClosedError
            mishap = self._mishap()
            if mishap and not self._may_go_on(purpose, mishap):
                self._save_the_log(mishap)
                raise mishap.error(self._path)
            db, stamp = self._take()
            try:
                if purpose == "write":
                    if db.pid != os.getpid():  # The file was away at the fork, so it has no locks.
                        raise Mishap.MOVED.error(self._path)
                    self._watcher.keep_log_short(db, timeout)
                yield from _lent(db, timeout, use)
            except Exception:
                if stamp is not None:
                    self._require_unchanged(stamp)
                raise
            finally:
                self._idle.append((db, stamp))
            if stamp is not None:
                self._require_unchanged(stamp)
        finally:
            self._borrowers.discard(borrower)
            if self._closed:
                self.close()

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
                        wal.set_aside_foreign_log(self._path, self._may_make_log)
                self._watcher.close()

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
        with no_fork, for_the_next_call:
            list(self.lend("rescue", 0, lambda db: None))

    def _mishap(self) -> Mishap | None:
        if not (self._idle or self._connections):
            self._watcher.release_log()
        return self._watcher.mishap()

    def _may_go_on(self, purpose: _Purpose, mishap: Mishap) -> bool:
        if purpose == "write" or mishap is Mishap.OVERWRITTEN:
            return False
        # Answers from the old file would pass for those of the one that is there now.
        is_taken = os.path.exists(self._path)  # noqa: PTH110 - `Path` raises in a closed folder.
        return purpose == "rescue" or mishap is Mishap.LOG_LOST or not is_taken

    def _save_the_log(self, mishap: Mishap | None) -> None:
        """Its writes go into the file that they were for, which SQLite would leave undone."""
        if mishap in (Mishap.MOVED, Mishap.LOG_LOST) and self._may_make_log:
            with suppress(IndexError, OSError, apsw.Error):
                db, stamp = self._idle.pop()
                try:
                    if mishap is Mishap.LOG_LOST or not self._watcher.shares_log():
                        wal.empty_the_log(db, 0)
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

    def _require_unchanged(self, stamp: _Stamp) -> None:
        if not self._is_current(stamp):
            raise TryAgain(f"{self._path} changed under a read without locks.", math.inf)

    def _is_current(self, stamp: _Stamp) -> bool:
        return stamp == self._stamp() or self._mishap() is Mishap.MOVED

    def _take(self) -> tuple[Database, _Stamp | None]:
        with suppress(IndexError):
            while True:
                db, stamp = self._idle.pop()
                if stamp is None or self._is_current(stamp):
                    return db, stamp
                self._close(db)
        while True:
            if mishap := self._mishap():
                raise mishap.error(self._path)
            options, stamp = "", self._stamp()
            if stamp:
                # Without locks, SQLite reads a left-over log into its own memory.
                options = opening.WITHOUT_LOCKS if log_of(self._path).exists() else "immutable=1"
            try:
                db = opening.connect(self._path, self._access, options)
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
                self._watcher.hold_log()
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


_disconnected: weakref.WeakSet[_FilePool] = weakref.WeakSet()


def _reconnect() -> None:
    with suppress(KeyError):
        for _ in range(len(_disconnected)):
            _disconnected.pop().reconnect()


at_fork(after_in_parent=_reconnect, after_in_child=_disconnected.clear)
