"""A store in one SQLite file, or in memory."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import apsw

from robotmem.core.errors import RobotMemWarning, StorageError
from robotmem.forking import no_fork
from robotmem.storage.contract import Access, Result
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer
from robotmem.storage.sqlite import integrity, schema
from robotmem.storage.sqlite.connection import SqliteConnection
from robotmem.storage.sqlite.failures import backup_failed, explained
from robotmem.storage.sqlite.opening import Database, Patience
from robotmem.storage.sqlite.pools import FilePool, MemoryPool

IN_MEMORY = ":memory:"

# Opening and reading wait only while another process creates, recovers or closes the file.
# A user who wants writes to give up at once does not want that to fail.
_LEAST_WAIT_TO_READ = 5.0
_LONGEST_WAIT_TO_SCRUB = 5.0


class SqliteStore:
    def __init__(self, db: str, access: Access) -> None:
        self.name = self.address = db
        self._timeout = access.timeout
        self._read_timeout = max(access.timeout, _LEAST_WAIT_TO_READ)
        self._closed = False
        self._pool: FilePool | MemoryPool
        try:
            with no_fork:
                if db == IN_MEMORY:
                    self._pool = MemoryPool(access)
                else:
                    path = Path(db).expanduser().resolve()
                    self.name = self.address = str(path)
                    self._pool = FilePool(path, replace(access, timeout=self._read_timeout))
        # A RuntimeError is pathlib's, for an unknown `~user` or a loop of links.
        except (apsw.Error, OSError, RuntimeError) as error:
            raise explained(error, self.name, self._read_timeout) from error

    @property
    def writable(self) -> bool:
        return self._pool.writable

    @property
    def format_version(self) -> int:
        return len(schema.MIGRATIONS)

    def read(self, work: Callable[[Reader], Result]) -> Result:
        def in_snapshot(db: Database) -> Result:
            db.execute("BEGIN")
            return work(Reader(SqliteConnection(db)))

        return self._run(in_snapshot, self._read_timeout, to_write=False)

    def write(self, work: Callable[[Writer], Result], timeout: float | None = None) -> Result:
        def in_transaction(db: Database) -> Result:
            db.execute("BEGIN IMMEDIATE")
            result = work(Writer(SqliteConnection(db)))
            db.execute("COMMIT")
            return result

        return self._change(in_transaction, timeout)

    def backup(self, path: Path) -> None:
        def copy(db: Database) -> None:
            path.write_bytes(b"")  # An earlier attempt may have filled it.
            try:
                db.execute("VACUUM INTO ?", (path.as_uri(),))
            except (apsw.FullError, apsw.IOError) as error:
                raise backup_failed(path, error) from error

        self._run(copy, self._read_timeout, to_write=False)

    def scrub(self) -> None:
        try:
            self._change(integrity.drop_traces_of_words, None)
            self._change(self._empty_the_log, None)
        except StorageError as error:
            warnings.warn(
                f"The change is made, but {self.name} or its log may still hold deleted bytes: "
                f"{error.__cause__ or error}. Run compact() to remove them.",
                RobotMemWarning,
                stacklevel=4,
            )

    def compact(self) -> None:
        sql = "INSERT INTO keywords (keywords) VALUES ('optimize'); VACUUM"
        self._change(lambda db: db.execute(sql).fetchall(), None)
        self.scrub()

    def close(self) -> None:
        with no_fork:
            self._closed = True
            self._pool.close()

    def _empty_the_log(self, db: Database) -> None:
        patience = Patience(min(self._timeout, _LONGEST_WAIT_TO_SCRUB))
        while True:
            # Writers wait while this waits for readers, so each attempt is short.
            db.set_busy_handler(Patience(0.1))
            with suppress(apsw.BusyError):
                db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
                return
            if not patience():
                raise StorageError("another call is still using the log")

    def _change(self, work: Callable[[Database], Result], timeout: float | None) -> Result:
        if not self.writable:
            raise StorageError(
                f"The store {self.name} is read-only. To write, open it without read_only=True, "
                "in a folder and a file that you may write to."
            )
        timeout = self._timeout if timeout is None else timeout
        no_fork.make_way(timeout)
        return self._run(work, timeout, to_write=True)

    def _run(self, work: Callable[[Database], Result], timeout: float, to_write: bool) -> Result:
        # A plain `finally`, because Ctrl-C can strike before a context manager's exit begins.
        def leaving_no_lock(db: Database) -> Result:
            try:
                db.set_busy_handler(Patience(timeout))
                return work(db)
            finally:
                if db.in_transaction:
                    db.execute("ROLLBACK")

        with no_fork:
            if self._closed:
                raise StorageError(f"The store {self.name} is closed. Open it again.")
            try:
                return self._pool.lend(leaving_no_lock, to_write)
            except (apsw.Error, OSError) as error:
                raise explained(error, self.name, timeout) from error
