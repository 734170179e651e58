"""One connection to the server, and how its transactions begin and end."""

import re
import time
import uuid
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import Int8BinaryDumper
from psycopg.types.string import TextBinaryLoader

from robotmem.store.contract import Access
from robotmem.store.postgres.opening import Address, Server, prepare
from robotmem.store.sql.reader import STATE_COLUMNS, State, state_from

# A robot that drives out of range in mid-write would hold its locks until TCP gave up on it.
SILENCE_SECONDS = 10
_SLOWEST_BYTES_A_SECOND = 50_000
# What a URL may override. The client gives up on a silent server within about half a minute.
_DEFAULTS = {
    "application_name": "robotmem",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}

# Format 1 has no version.
_STATE = STATE_COLUMNS.replace("version", "to_jsonb(store) ->> 'version'")

_adapters = AdaptersMap(psycopg.adapters)
# One type for all integers, so that a statement is prepared once and its arithmetic has 64 bits.
_adapters.register_dumper(int, Int8BinaryDumper)
_adapters.register_loader("json", TextBinaryLoader)


class Receipt(NamedTuple):
    """Names one write, through all attempts at it."""

    writer: uuid.UUID
    serial: int


class Replaced(psycopg.OperationalError):
    """The store was restored under this connection, so what it knows of it is out of date."""


class Link:
    """Settings are made for each transaction, so that a pooler may stand in between."""

    def __init__(self, address: Address, access: Access) -> None:
        options: dict[str, Any] = _DEFAULTS | address.parameters | {"client_encoding": "UTF8"}
        self.db = psycopg.connect(autocommit=True, context=_adapters, **options)
        try:
            self.server: Server = prepare(self.db, address, access)
        except BaseException:
            self.db.close()
            raise
        self._cursor = psycopg.RawCursor(self.db)
        self.receipts = (Receipt(writer, n) for writer in [uuid.uuid4()] for n in count(1))
        # Every statement has an index meant for it. A scan that was planned while a table was
        # small would stay in use as it grew.
        self._settings = f"""SET LOCAL search_path = {self.server.search_path};
            SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL extra_float_digits = 3"""
        self._commit_mode = self.server.durable_commit if access.durable else "off"
        self._is_reading = False
        # For how many seconds the latest write may go without a statement, and has gone.
        self.silence, self.longest_pause = 0, 0.0
        self._answered_at = 0.0

    def begin_reading(self, timeout: float) -> tuple[str, State]:
        """Returns the snapshot, as the server writes it, and the store's state."""
        self._is_reading = True
        snapshot = "SELECT pg_current_snapshot()::text"
        return self._begin("REPEATABLE READ READ ONLY", timeout, snapshot)

    def begin_writing(
        self, receipt: Receipt, timeout: float, alone: bool, pause: float
    ) -> tuple[int | None, State]:
        """Returns the transaction's id, or None if an earlier attempt committed, and the state.

        If that attempt is still open on the server, its row makes this one wait for its end.
        `pg_xact_status` could not tell: after a crash, its id may be given to another.
        `pause` is how long the write is known to work between two statements.
        """
        self._is_reading = False
        self.silence = SILENCE_SECONDS + int(4 * pause)
        self.longest_pause, self._answered_at = 0.0, time.monotonic()
        transaction, state = self._begin(
            "READ COMMITTED",
            timeout,
            f"""SET LOCAL synchronous_commit = {self._commit_mode};
            SET LOCAL idle_in_transaction_session_timeout = '{self.silence}s';
            SELECT pg_advisory_xact_lock{"" if alone else "_shared"}({self.server.lock_key});
            WITH fresh AS (
                INSERT INTO receipts VALUES ('{receipt.writer}', {receipt.serial})
                ON CONFLICT (writer) DO UPDATE SET serial = excluded.serial, at = now()
                WHERE receipts.serial < excluded.serial RETURNING pg_current_xact_id()::text
            ) SELECT (TABLE fresh)""",
        )
        return None if transaction is None else int(transaction), state

    def end(self) -> None:
        """Ends an open transaction without keeping anything."""
        status = self.db.pgconn.transaction_status
        if status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
            # After a ROLLBACK, psycopg prepares all its statements again.
            self.run("COMMIT" if self._is_reading else "ROLLBACK")

    def drop_old_receipts(self) -> None:
        self.run(
            """DELETE FROM receipts WHERE writer IN (
                SELECT writer FROM receipts WHERE at < now() - interval '1 day'
                FOR UPDATE SKIP LOCKED)"""
        )

    def rewrite(self, table: str, timeout: float) -> bool:
        """False if this role may not. Everyone else waits behind it, so it waits no longer."""
        file = "SELECT pg_relation_filenode(?)"
        before = self.rows(file, (table,))
        # It cannot run in a transaction, so here the setting is the session's.
        self.run(f"SET lock_timeout = {_milliseconds(timeout)}")
        try:
            self.run(f"VACUUM (FULL, ANALYZE) {table}")
        finally:
            if not self.db.broken:
                self.run("RESET lock_timeout")
        return self.rows(file, (table,)) != before

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        size = sum(len(value) for value in parameters if isinstance(value, bytes | str))
        if size > _SLOWEST_BYTES_A_SECOND:
            # The server counts the time that a payload takes to arrive as silence.
            seconds = self.silence + size // _SLOWEST_BYTES_A_SECOND
            self.run(f"SET LOCAL idle_in_transaction_session_timeout = '{seconds}s'")
        values = [_listed(p) if isinstance(p, list | tuple) else p for p in parameters]
        self._execute(_with_dollars(sql), values, binary=True)
        return self._cursor.fetchall() if self._cursor.rownumber is not None else []

    def run(self, statements: str) -> None:
        """Any number, without parameters, in one round trip."""
        self._execute(statements.encode(), None, prepare=False)

    def _execute(self, sql: bytes, parameters: Sequence[Any] | None, **options: bool) -> None:
        self.longest_pause = max(self.longest_pause, time.monotonic() - self._answered_at)
        self._cursor.execute(sql, parameters, **options)
        self._answered_at = time.monotonic()

    def _begin(self, kind: str, timeout: float, ending_in_select: str) -> tuple[Any, State]:
        self.run(
            f"""BEGIN ISOLATION LEVEL {kind}; {self._settings};
            SET LOCAL lock_timeout = {_milliseconds(timeout)};
            {ending_in_select}, tableoid, {_STATE} FROM store"""
        )
        while self._cursor.nextset():
            pass
        answer, table, *state = self._cursor.fetchall()[0]
        if table != self.server.table:
            raise Replaced("it was replaced while it was open")
        return answer, state_from(state, self.server.lineage)


def _milliseconds(seconds: float) -> int:
    """Within the server's range, where 0 would mean no limit."""
    return max(1, int(min(seconds, 2e6) * 1000))


def _listed(values: Sequence[Any]) -> object:
    """psycopg is slow to write a long list of numbers."""
    return list(values) if values and isinstance(values[0], str) else as_array(values)


def as_array(numbers: Iterable[int]) -> str:
    return f"{{{','.join(map(str, numbers))}}}"


@lru_cache(maxsize=512)
def _with_dollars(sql: str) -> bytes:
    sql, numbers = re.sub(r" IN (\?\d*)", r" = ANY (\1)", sql), count(1)
    return re.sub(r"\?(\d*)", lambda mark: f"${mark[1] or next(numbers)}", sql).encode()
