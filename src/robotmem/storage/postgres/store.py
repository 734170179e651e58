"""A store on a PostgreSQL server. Writers run at once, and a lost connection is made again."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Generic

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus

from robotmem.core.errors import StorageError
from robotmem.forking import no_fork
from robotmem.storage.contract import Access, Result
from robotmem.storage.postgres.address import parse_url
from robotmem.storage.postgres.backup import write_backup
from robotmem.storage.postgres.connection import PostgresConnection
from robotmem.storage.postgres.link import Link, Receipt, Replaced
from robotmem.storage.postgres.schema import MIGRATIONS, TABLES
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer

_jitter = random.SystemRandom()  # The user's seeded generator is left alone.


class PostgresStore:
    """Each call borrows a connection from a pool, so threads may come and go."""

    def __init__(self, url: str, access: Access) -> None:
        self._address = parse_url(url)
        self.name, self.address = self._address.name, url
        self._access = access
        self._idle: list[Link] = []
        self._closed = False
        no_fork.disconnect_before_fork(self)
        # A wrong host or password should not take the whole timeout to show.
        self.writable = self._persist(lambda link: link.server.writable, timeout=0)

    @property
    def format_version(self) -> int:
        return len(MIGRATIONS)

    def read(self, work: Callable[[Reader], Result]) -> Result:
        return self._in_a_snapshot(lambda link, reader: work(reader))

    def write(self, work: Callable[[Writer], Result], timeout: float | None = None) -> Result:
        self._require_writable()
        timeout = self._access.timeout if timeout is None else timeout
        no_fork.make_way(timeout)
        write = _Write(work, timeout)
        try:
            return self._persist(write.attempt, timeout)
        except StorageError as error:
            if write.is_in_doubt:
                raise StorageError(
                    f"{error} The connection was lost during a commit, so that write may or may "
                    "not have been kept."
                ) from None
            raise

    def backup(self, path: Path) -> None:
        self._in_a_snapshot(lambda link, reader: write_backup(link, path))

    def scrub(self) -> None:
        """Deleted rows are for autovacuum or `compact` to remove, and logs for the server."""

    def compact(self) -> None:
        self._require_writable()

        def vacuum(link: Link) -> None:
            for table in TABLES:
                if not link.rewrite(f'"{self._address.schema}".{table}', self._access.timeout):
                    raise StorageError(
                        f"Expected the owner of the tables of {self.name} to compact them, found "
                        "another role. Nothing was changed."
                    )

        self._persist(vacuum, self._access.timeout)

    def close(self) -> None:
        with no_fork:
            self._closed = True
            self.disconnect()

    def disconnect(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().db.close()

    def _require_writable(self) -> None:
        if not self.writable:
            raise StorageError(
                f"The store {self.name} is read-only. To write, open it without read_only=True, "
                "on the primary server and as a role that may write to its tables."
            )

    def _in_a_snapshot(self, work: Callable[[Link, Reader], Result]) -> Result:
        def attempt(link: Link) -> Result:
            snapshot, state = link.begin_reading(self._access.timeout)
            return work(link, Reader(PostgresConnection(link, snapshot=snapshot), state))

        return self._persist(attempt, self._access.timeout)

    def _persist(self, attempt: Callable[[Link], Result], timeout: float) -> Result:
        """Tries again after a passing failure: once at once, then for `timeout` seconds."""
        deadline, pause = None, 0.01
        while True:
            try:
                return self._with_a_link(attempt)
            except _Failure as failure:
                is_late = deadline is not None and time.monotonic() >= deadline
                if is_late or not failure.is_passing:
                    raise StorageError(f"The store {self.name} {failure}") from None
            if deadline is None:
                deadline = time.monotonic() + timeout
            else:
                time.sleep(_jitter.uniform(pause / 2, pause))
                pause = min(2 * pause, 0.5)

    def _with_a_link(self, attempt: Callable[[Link], Result]) -> Result:
        with no_fork:
            if self._closed:
                raise StorageError(f"The store {self.name} is closed. Open it again.")
            link = None
            try:
                link = self._idle_link() or Link(self._address, self._access)
                return attempt(link)
            except psycopg.Error as error:
                is_lost = link is None or link.db.broken or isinstance(error, Replaced)
                failure = self._explained(error, is_lost)
                if link and is_lost:
                    link.db.close()
                    self.disconnect()  # Whatever ended one has most likely ended the others.
            finally:
                if link:
                    self._give_back(link)
        # Raised out here, so that psycopg's error is not chained: it holds the password.
        raise failure

    def _idle_link(self) -> Link | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def _give_back(self, link: Link) -> None:
        with suppress(psycopg.Error):
            link.end()
        if link.db.pgconn.transaction_status == TransactionStatus.IDLE and not self._closed:
            self._idle.append(link)
        else:
            link.db.close()

    def _explained(self, error: psycopg.Error, is_lost: bool) -> "_Failure":
        cause = " ".join((error.diag.message_primary or str(error)).split()).rstrip(".")
        if isinstance(error, errors.LockNotAvailable):
            return _Failure(
                f"stayed locked by another writer for {self._access.timeout:g} s. "
                "Try again, or raise `timeout`."
            )
        if isinstance(error, errors.DeadlockDetected | errors.SerializationFailure):
            return _Failure(f"kept meeting other writers: {cause}. Try again.", is_passing=True)
        if isinstance(error, errors.DiskFull | errors.IoError):
            return _Failure(f"met a failure of its disk: {cause}. Is the server's disk full?")
        if is_lost and not isinstance(error, psycopg.ProgrammingError):
            return _Failure(f"cannot be reached: {cause}.", is_passing=True)
        return _Failure(f"cannot be used: {cause}.")


class _Failure(Exception):
    def __init__(self, predicate: str, is_passing: bool = False) -> None:
        super().__init__(predicate)
        self.is_passing = is_passing


class _Write(Generic[Result]):
    """One write, which takes effect once however many attempts it needs."""

    def __init__(self, work: Callable[[Writer], Result], timeout: float) -> None:
        self._work = work
        self._timeout = timeout
        self._receipt: Receipt | None = None
        self._result: Result
        self._was_deadlocked = False
        self.is_in_doubt = False

    def attempt(self, link: Link) -> Result:
        # Only a write whose fate is unknown keeps its receipt, whose connection is then gone.
        receipt = self._receipt if self._receipt and self.is_in_doubt else link.new_receipt()
        self._receipt = receipt
        transaction, state = link.begin_writing(receipt, self._timeout)
        self.is_in_doubt = False
        if transaction is None:
            return self._result
        db = PostgresConnection(link, transaction=transaction)
        try:
            if self._was_deadlocked:
                db.lock(["deadlocked"])  # Batches that cross take turns, and others go on.
            self._result = self._work(Writer(db, state))
            if receipt.serial == 1:
                link.drop_old_receipts()
            self.is_in_doubt = True
            db.commit()
        except psycopg.Error as error:
            self.is_in_doubt &= link.db.broken
            self._was_deadlocked |= isinstance(error, errors.DeadlockDetected)
            raise
        return self._result
