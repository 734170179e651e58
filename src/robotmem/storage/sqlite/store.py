"""A store in one SQLite file, or in memory."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import apsw

from robotmem.core.errors import StorageError
from robotmem.forking import no_fork
from robotmem.storage.contract import Access, Result
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer
from robotmem.storage.sqlite import schema
from robotmem.storage.sqlite.connection import SqliteConnection
from robotmem.storage.sqlite.opening import (
    Patience,
    connect,
    create_if_missing,
    log_of,
    not_a_store,
)

IN_MEMORY = ":memory:"


class SqliteStore:
    """Each call borrows a connection from a pool, so threads may come and go."""

    def __init__(self, db: str, access: Access) -> None:
        self._path = None if db == IN_MEMORY else Path(db).expanduser().resolve()
        self.name = self.address = str(self._path or IN_MEMORY)
        self._access = access
        self._idle: list[apsw.Connection] = []
        self._closed = False
        # A store in memory is its one connection, so its users take turns.
        self._turn = nullcontext() if self._path else threading.RLock()
        with no_fork, self._explained():
            if self._path:
                self._prepare(self._path)
                no_fork.disconnect_before_fork(self)
            self._give_back(self._connect())

    @property
    def writable(self) -> bool:
        return not self._access.read_only

    @property
    def format_version(self) -> int:
        return len(schema.MIGRATIONS)

    def read(self, work: Callable[[Reader], Result]) -> Result:
        with self._borrowed(self._access.timeout) as db:
            db.execute("BEGIN")
            return work(Reader(SqliteConnection(db)))

    def write(self, work: Callable[[Writer], Result], timeout: float | None = None) -> Result:
        with self._borrowed_to_write(timeout) as db:
            db.execute("BEGIN IMMEDIATE")
            result = work(Writer(SqliteConnection(db)))
            db.execute("COMMIT")
            return result

    def backup(self, path: Path) -> None:
        with self._borrowed(self._access.timeout) as db:
            db.execute("VACUUM INTO ?", (path.as_uri(),))

    def scrub(self) -> None:
        # A reader in mid-snapshot keeps the log alive. The last connection to close removes it.
        with self._borrowed_to_write(1.0) as db, suppress(apsw.BusyError):
            db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)

    def compact(self) -> None:
        with self._borrowed_to_write(None) as db:
            db.execute("INSERT INTO keywords (keywords) VALUES ('optimize'); VACUUM")
        self.scrub()

    def close(self) -> None:
        with no_fork:
            self._closed = True
            self.disconnect()

    def disconnect(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _prepare(self, path: Path) -> None:
        if path.is_dir():
            raise not_a_store(path, "a folder")
        if self.writable:
            create_if_missing(path)
        if not path.exists():
            raise StorageError(f"Expected a robotmem store at {path}, found no file.")
        if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            self._access = replace(self._access, read_only=True)

    def _is_frozen(self) -> bool:
        """Whether SQLite has no shared-memory file to read by, and may not make one."""
        return (
            self._path is not None
            and not self.writable
            and not (os.access(self._path.parent, os.W_OK) and os.access(self._path, os.W_OK))
            and not Path(f"{self._path}-shm").exists()
        )

    def _connect(self) -> apsw.Connection:
        if self._path is None:
            return connect(None, Access())
        if not self._is_frozen():
            return connect(self._path, self._access)
        has_log = log_of(self._path).exists()
        return connect(self._path, self._access, "vfs=unix-none" if has_log else "immutable=1")

    def _give_back(self, db: apsw.Connection) -> None:
        # A connection to a frozen file would not notice if the file's owner wrote to it later.
        sees_writers = self.writable or not self._path or db.pragma("journal_mode") == "wal"
        if self._closed or not sees_writers or (not self.writable and self._is_frozen()):
            db.close()
        else:
            self._idle.append(db)

    @contextmanager
    def _borrowed(self, timeout: float) -> Iterator[apsw.Connection]:
        with no_fork, self._turn, self._explained():
            if self._closed:
                raise StorageError(f"The store {self.name} is closed. Open it again.")
            try:
                db = self._idle.pop()
            except IndexError:
                if self._path is None:
                    raise StorageError(
                        "A store in memory cannot be used from a callback."
                    ) from None
                db = self._connect()
            try:
                db.set_busy_handler(Patience(timeout))
                yield db
            finally:
                if db.in_transaction:
                    db.execute("ROLLBACK")
                self._give_back(db)

    @contextmanager
    def _borrowed_to_write(self, timeout: float | None) -> Iterator[apsw.Connection]:
        if not self.writable:
            raise StorageError(
                f"The store {self.name} is read-only. To write, open it without read_only=True, "
                "in a folder and a file that you may write to."
            )
        with self._borrowed(self._access.timeout if timeout is None else timeout) as db:
            yield db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except apsw.NotADBError:
            raise not_a_store(self._path, "a file that is not a SQLite database") from None
        except apsw.BusyError as error:
            raise StorageError(
                f"The store {self.name} stayed locked by another writer for "
                f"{self._access.timeout:g} s. Nothing was written. Try again, or raise `timeout`."
            ) from error
        except (apsw.FullError, apsw.IOError) as error:
            raise StorageError(
                f"The store {self.name} met a failure of its disk: {error}. "
                "Nothing was written. Is the disk full?"
            ) from error
        except apsw.CorruptError as error:
            raise StorageError(
                f"The store {self.name} is damaged: {error}. "
                "Run check(repair=True), or go back to a backup."
            ) from error
        except (apsw.Error, OSError) as error:
            raise StorageError(f"The store {self.name} cannot be used: {error}.") from error
