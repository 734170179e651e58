"""A store in one SQLite file, or in memory."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import apsw

from robotmem.core.errors import RobotMemWarning, StorageError
from robotmem.process import no_fork
from robotmem.storage.contract import Access, Fit, Result, Store, repeatable
from robotmem.storage.sql.connection import Connection
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer
from robotmem.storage.sqlite import integrity, restoring
from robotmem.storage.sqlite.checkpoints import empty_the_log
from robotmem.storage.sqlite.connection import SqliteConnection
from robotmem.storage.sqlite.failures import backup_failed, explained
from robotmem.storage.sqlite.opening import Database, Patience
from robotmem.storage.sqlite.pools import FilePool, MemoryPool, Purpose
from robotmem.storage.sqlite.signatures import sign

IN_MEMORY = ":memory:"

# Opening and reading wait only while another process creates, recovers or closes the file.
# A user who wants writes to give up at once does not want that to fail.
_LEAST_WAIT_TO_READ = 5.0
_LONGEST_WAIT_TO_SCRUB = 5.0


class SqliteStore(Store):
    knows_its_free_space = True

    def __init__(self, db: str, access: Access) -> None:
        self.name = self.address = db
        self._timeout = access.timeout
        self._read_timeout = max(access.timeout, _LEAST_WAIT_TO_READ)
        self._pool: FilePool | MemoryPool
        try:
            with no_fork:
                if db == IN_MEMORY:
                    self._pool = MemoryPool(access)
                else:
                    path = Path(db).expanduser().resolve()
                    self.name = self.address = str(path)
                    self.file = path
                    self._pool = FilePool(path, replace(access, timeout=self._read_timeout))
        # A RuntimeError is pathlib's, for an unknown `~user` or a loop of links.
        except (apsw.Error, OSError, RuntimeError) as error:
            raise explained(error, self.name, self._read_timeout) from error
        self.writable = self._pool.writable
        try:
            self.identity = self._run(_uuid, self._read_timeout, "read")
            access.require_identity(self.identity, self.name)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def snapshot(self) -> Iterator[Reader]:
        with self._connection(self._read_timeout, "read") as db:
            db.execute("BEGIN")
            yield Reader(SqliteConnection(db))

    def rescue(self, work: Callable[[Reader], Result]) -> Result:
        def read(db: Database) -> Result:
            db.execute("BEGIN")
            return work(Reader(SqliteConnection(db)))

        return self._run(read, self._read_timeout, "rescue")

    def write(self, work: Callable[[Writer], Result], timeout: float | None = None) -> Result:
        return self._change(partial(_transaction, lambda db: work(Writer(db))), timeout)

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
                raise backup_failed(path, error) from error

        self._run(copy, self._read_timeout, "rescue")

    def restore(self, draft: Path, fit: Fit) -> None:
        def look(db: Database) -> None:
            with self._connection(self._read_timeout, "read") as store:
                store.execute("BEGIN")
                fit(SqliteConnection(store), SqliteConnection(db))

        self._change(partial(restoring.copy_pages, draft, look), None)

    def scrub(self, rewrite: bool = False) -> None:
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

    def shrink(self) -> None:
        def give_back(db: Database) -> None:
            # After one VACUUM in this mode, a file shrinks in place and needs no room for a copy.
            if not db.pragma("auto_vacuum") and db.pragma("freelist_count"):
                db.execute("PRAGMA auto_vacuum = INCREMENTAL; VACUUM").fetchall()
            while db.pragma("freelist_count"):
                db.execute("PRAGMA incremental_vacuum(1000)").fetchall()
            empty_the_log(db, min(self._timeout, 1.0))

        self._change(give_back, None)

    def require_writable(self) -> None:
        self._change(lambda db: None, None)

    def close(self) -> None:
        with no_fork:
            self._pool.close()

    def _empty_the_log(self, db: Database) -> None:
        if not empty_the_log(db, min(self._timeout, _LONGEST_WAIT_TO_SCRUB)):
            raise StorageError("another call is still using the log")

    def _change(self, work: Callable[[Database], Result], timeout: float | None) -> Result:
        if not self.writable:
            raise StorageError(
                f"The store {self.name} is read-only. To write, open it without read_only=True, "
                "in a folder and a file that you may write to."
            )
        timeout = self._timeout if timeout is None else timeout
        no_fork.make_way(timeout)
        return self._run(work, timeout, "write")

    @repeatable
    def _run(self, work: Callable[[Database], Result], timeout: float, purpose: Purpose) -> Result:
        with self._connection(timeout, purpose) as db:
            return work(db)

    @contextmanager
    def _connection(self, timeout: float, purpose: Purpose) -> Iterator[Database]:
        with no_fork:
            try:
                with self._pool.lend(purpose, timeout) as db:
                    try:
                        db.set_busy_handler(Patience(timeout))
                        yield db
                    finally:
                        if db.in_transaction:
                            db.execute("ROLLBACK")
            except apsw.ConnectionClosedError:
                raise StorageError(f"The store {self.name} is closed. Open it again.") from None
            except (apsw.Error, OSError) as error:
                raise explained(error, self.name, timeout) from error


def _uuid(db: Database) -> str:
    return str(db.execute("SELECT uuid FROM store").get)


def _transaction(work: Callable[[Connection], Result], db: Database) -> Result:
    db.execute("BEGIN IMMEDIATE")
    connection, changes = SqliteConnection(db), db.total_changes()
    before = None if db.has_signed else int(connection.cursor())
    result = work(connection)
    if signs := before is not None and db.total_changes() > changes:
        sign(db, (before or 0) + 1)
    db.execute("COMMIT")
    db.has_signed |= signs
    return result
