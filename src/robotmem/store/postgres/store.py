"""A store on a PostgreSQL server. Writers run at once, and a lost connection is made again.

A backup goes to a SQLite file and back row for row: the two backends have the same columns.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import TypeAlias

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus

from robotmem.core.errors import StorageError
from robotmem.process import no_fork
from robotmem.store.contract import Access, Result, Store, TryAgain, repeatable
from robotmem.store.migrations import migrate
from robotmem.store.postgres.connection import PostgresConnection
from robotmem.store.postgres.link import HIGHEST_STAMP, TABLES, Link, Receipt, Replaced, parse_url
from robotmem.store.sql.connection import Connection
from robotmem.store.sql.reader import Reader, State
from robotmem.store.sql.tables import RECORD_TABLES
from robotmem.store.sql.writer import Writer
from robotmem.store.sqlite import backup as backups
from robotmem.store.sqlite.connection import SqliteConnection

_Work: TypeAlias = Callable[[Connection, State], Result]
_PAGE = 500
_ROWS_A_STATEMENT = 50
_LARGE = ("payloads", "payload_pieces", "frame_vectors")
_NEXT_TRANSACTION = "SELECT pg_snapshot_xmax(pg_current_snapshot())::xid::text"
_DROP_OLD_RECEIPTS = """DELETE FROM receipts WHERE writer IN (
    SELECT writer FROM receipts WHERE at < now() - interval '1 day' FOR UPDATE SKIP LOCKED)"""
# This query's own xmin stands for the writers of other databases. Autovacuum has no user.
_ANY_OLDER = """SELECT EXISTS (SELECT FROM (
    SELECT backend_xmin FROM pg_stat_activity
        WHERE usesysid IS NOT NULL AND coalesce(datname = current_database(), true)
    UNION ALL SELECT xmin FROM pg_replication_slots
) AS held (oldest) WHERE age(oldest) > age(?::text::xid))"""


class PostgresStore(Store):
    """Each call borrows a connection from a pool, so threads may come and go."""

    def __init__(self, url: str, access: Access) -> None:
        self._address = parse_url(url)
        self.name, self.address = self._address.name, url
        self._access = access
        self._idle: list[Link] = []
        self._closed = False
        no_fork.disconnect_before_fork(self)
        # A wrong host or password should not take the whole timeout to show.
        self.writable, self.identity = self._run(attrgetter("writable", "identity"), timeout=0)
        self._access = replace(access, identity=self.identity)

    @contextmanager
    def snapshot(self) -> Iterator[Reader]:
        with self._link(self._access.timeout) as link:
            snapshot, state = link.begin_reading(self._access.timeout)
            yield Reader(PostgresConnection(link, snapshot=snapshot), state)

    def write(self, work: Callable[[Writer], Result], timeout: float | None = None) -> Result:
        timeout = self._access.timeout if timeout is None else timeout
        return self._commit(lambda db, state: Writer(db, state).run(work), timeout)

    def reshape(self, work: Callable[[Connection], None], timeout: float) -> None:
        self._commit(lambda db, state: work(db), timeout, alone=True)

    def backup(self, path: Path) -> None:
        self._run(partial(_write_backup, path, self._access.timeout), self._access.timeout)

    def restore(self, draft: Path) -> None:
        self.reshape(partial(_read_backup, draft), self._access.timeout)

    def _scrub(self, rewrite: bool) -> None:
        """Only a rewrite takes deleted rows off the disk. Its logs are the server's affair."""
        if rewrite and not self.is_quick_to_rewrite():
            raise StorageError("to rewrite so large a store would hold up its other clients")
        if rewrite:
            self.shrink()

    def compact(self) -> None:
        self.require_writable()

        def vacuum(link: Link) -> None:
            for table in TABLES:
                if not link.rewrite(f'"{self._address.schema}".{table}', self._access.timeout):
                    raise StorageError(
                        f"Expected the owner of the tables of {self.name} to compact them, found "
                        "another role. Nothing was changed."
                    )

        self._run(vacuum, self._access.timeout)

    def shrink(self) -> None:
        """It waits for older transactions, for whose sake a rewrite would copy deleted rows."""
        timeout = self._access.timeout
        now = self._run(lambda link: link.rows(_NEXT_TRANSACTION)[0], timeout)

        def require_none_older(link: Link) -> None:
            if link.rows(_ANY_OLDER, now)[0][0]:
                raise TryAgain(
                    f"An older transaction on the server has kept the deleted rows of {self.name} "
                    f"for {timeout:g} s.",
                    timeout,
                )

        self._run(require_none_older, timeout)
        self.compact()

    def close(self) -> None:
        with no_fork:
            self._closed = True
            self.disconnect()

    def disconnect(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().db.close()

    def _commit(self, work: _Work[Result], timeout: float, alone: bool = False) -> Result:
        """One write, which takes effect once however many attempts it needs."""
        receipt: Receipt
        result: Result
        is_in_doubt, was_deadlocked, pause = False, False, 0.0

        def attempt(link: Link) -> Result:
            nonlocal receipt, result, is_in_doubt, was_deadlocked, pause
            # Only a write whose fate is unknown keeps its receipt, whose connection is then gone.
            receipt = receipt if is_in_doubt else next(link.receipts)
            transaction, state = link.begin_writing(receipt, timeout, alone, pause)
            is_in_doubt = False
            if transaction is None:
                return result
            db = PostgresConnection(link, transaction=transaction)
            try:
                if was_deadlocked:
                    db.lock(["deadlocked"])  # Batches that cross take turns, and others go on.
                result = work(db, state)
                if receipt.serial == 1:
                    link.run(_DROP_OLD_RECEIPTS)
                is_in_doubt = True
                db.commit()
            except psycopg.Error as error:
                is_in_doubt &= link.db.broken
                was_deadlocked |= isinstance(error, errors.DeadlockDetected)
                if link.db.broken and link.longest_pause >= link.silence:
                    pause = link.longest_pause
                    raise _WasBusy from None
                raise
            return result

        self.require_writable()
        no_fork.make_way(timeout)
        try:
            while True:
                with suppress(_WasBusy):
                    return self._run(attempt, timeout)
        except StorageError as error:
            if is_in_doubt:
                raise StorageError(
                    f"{error} The connection was lost during a commit, so that write may or may "
                    "not have been kept."
                ) from None
            raise

    @repeatable
    def _run(self, attempt: Callable[[Link], Result], timeout: float) -> Result:
        with self._link(timeout) as link:
            return attempt(link)

    @contextmanager
    def _link(self, patience: float) -> Iterator[Link]:
        with no_fork:
            if self._closed:
                raise StorageError(f"The store {self.name} is closed. Open it again.")
            link = None
            try:
                with suppress(IndexError):
                    link = self._idle.pop()
                link = link or Link(self._address, self._access)
                yield link
                return
            except psycopg.Error as error:
                is_lost = link is None or link.db.broken or isinstance(error, Replaced)
                failure = self._explained(error, is_lost, patience)
                if link and is_lost:
                    link.db.close()
                    self.disconnect()  # Whatever ended one has most likely ended the others.
            finally:
                if link:
                    with suppress(psycopg.Error):
                        link.end()
                    is_idle = link.db.pgconn.transaction_status == TransactionStatus.IDLE
                    if is_idle and not self._closed:
                        self._idle.append(link)
                    else:
                        link.db.close()
        # Raised out here, so that psycopg's error is not chained: it holds the password.
        raise failure

    def _explained(self, error: psycopg.Error, is_lost: bool, patience: float) -> Exception:
        cause = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
        store = f"The store {self.name}"
        if isinstance(error, errors.LockNotAvailable):
            return StorageError(
                f"{store} stayed locked by another writer for {self._access.timeout:g} s. "
                "Try again, or raise `timeout`."
            )
        if isinstance(error, errors.DeadlockDetected | errors.SerializationFailure):
            return TryAgain(f"{store} kept meeting other writers: {cause}. Try again.", patience)
        if isinstance(error, errors.DiskFull | errors.IoError):
            return StorageError(
                f"{store} met a failure of its disk: {cause}. Is the server's disk full?"
            )
        if is_lost and not isinstance(error, psycopg.ProgrammingError):
            return TryAgain(f"{store} cannot be reached: {cause}.", patience)
        return StorageError(f"{store} cannot be used: {cause}.")


class _WasBusy(Exception):
    """The server took a writer's own work for silence. The next attempt is allowed more time."""


def _write_backup(path: Path, timeout: float, link: Link) -> None:
    link.begin_reading(timeout)
    path.write_bytes(b"")  # An attempt that lost its connection may have left tables.
    with backups.open_draft(path) as opened, opened:
        file = SqliteConnection(opened)
        migrate(file, PostgresConnection(link).format())
        file.rows("DELETE FROM store")
        store = f"(SELECT *, {HIGHEST_STAMP} AS revision FROM store) s"
        for table in ("store", *RECORD_TABLES):
            if columns := backups.columns_of(file, table):  # Else it came with a later format.
                source = store if table == "store" else table
                insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
                with link.db.cursor(table, binary=True) as rows:
                    rows.itersize = 1 if table in _LARGE else _PAGE
                    rows.execute(f"SELECT {', '.join(columns)} FROM {source}".encode())
                    file.run_many(insert, rows)
        # The id of a purged memory is not given out again.
        backups.give_no_id_up_to(file, file.value("SELECT coalesce(max(memory_id), 0) FROM purged"))


def _read_backup(draft: Path, db: Connection) -> None:
    """`db` is alone in the store. It deletes rows, as TRUNCATE would empty others' snapshots."""
    with backups.open_draft(draft) as opened:
        file = SqliteConnection(opened)
        opened.execute("BEGIN")  # Never committed, so that another attempt finds it as it was.
        backups.fit_draft(db, file)
        for table in ("syncs", *reversed(RECORD_TABLES)):
            db.rows(f"DELETE FROM {table}")
        for table in RECORD_TABLES:
            columns = backups.columns_of(file, table)
            names, marks = ", ".join(columns), f"({', '.join('?' * len(columns))})"
            rows = opened.execute(f"SELECT {names} FROM {table}")
            while page := list(islice(rows, 1 if table in _LARGE else _ROWS_A_STATEMENT)):
                values = ", ".join([marks] * len(page))
                db.rows(f"INSERT INTO {table} ({names}) VALUES {values}", list(chain(*page)))
        for column in set(backups.columns_of(file, "store")) - {"revision"}:
            db.rows(f"UPDATE store SET {column} = ?", file.rows(f"SELECT {column} FROM store")[0])
        last_key = file.value("SELECT coalesce(max(key), 0) FROM sessions")
        last_id = backups.last_id_given(file)
        for counter in [("memories", "id", last_id), ("sessions", "key", last_key)]:
            # Only ever forward, as a rollback does not undo this.
            db.rows(
                """SELECT setval(name::regclass, ?3) FROM pg_get_serial_sequence(?1, ?2) AS name
                WHERE ?3 > coalesce(pg_sequence_last_value(name::regclass), 0)""",
                counter,
            )
