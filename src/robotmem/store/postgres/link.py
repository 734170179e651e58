"""One connection: from a `postgresql://` URL to a schema that is ready, and its transactions."""

import re
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple
from urllib.parse import unquote, urlencode

import psycopg
from psycopg.adapt import AdaptersMap
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.types.numeric import Int8BinaryDumper
from psycopg.types.string import TextBinaryLoader

from robotmem.core.errors import StorageError, ValidationError
from robotmem.store.contract import Access
from robotmem.store.sql.reader import STATE_COLUMNS, State, state_from
from robotmem.store.sql.tables import FORMAT, RECORD_TABLES, statements_of

_DEFAULT_SCHEMA = "robotmem"
_URL = re.compile(
    r"postgres(?:ql)?://(?P<login>[^@/]*@)?(?P<place>[^@?]*)(?:\?(?P<query>.*))?", re.I | re.S
)
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
_MALFORMED = (
    "db: expected a URL such as postgresql://user:password@host:5432/database, with libpq's "
    "options or schema= after a ?, found one that cannot be read. It is not shown, as it may "
    "hold a password. Percent-encode any @ / ? & % or space in a password: @ is %40."
)

TABLES = (*RECORD_TABLES, "store", "syncs", "totals", "receipts", "locks", "generations")
_STAMPED_TABLES = ("memories", "sessions", "sightings", "purged", "syncs")
HIGHEST_STAMP = "greatest(0, {})".format(
    ", ".join(f"(SELECT max(revision) FROM {table})" for table in _STAMPED_TABLES)
)
_OLDEST_SERVER = 15
_OUR_LOCKS = 0x524D454D << 32  # "RMEM"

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


@dataclass(frozen=True, slots=True)
class Address:
    name: str
    schema: str
    # What libpq connects by, the password included.
    parameters: dict[str, str] = field(repr=False)


def parse_url(url: str) -> Address:
    """No refusal quotes the URL: in a malformed one, any part may be a piece of the password."""
    parts = _URL.fullmatch(url.strip())
    # libpq would take a query that has an @, and no / before it, for the user's name.
    if not parts or re.search(r"\?.*=", parts["login"] or "") or "\0" in url:
        raise ValidationError(_MALFORMED)
    options = [option for option in (parts["query"] or "").split("&") if option]
    schemas = [unquote(o.removeprefix("schema=")) for o in options if o.startswith("schema=")]
    rest = "&".join(option for option in options if not option.startswith("schema="))
    parameters = None
    # libpq's error quotes the URL, so it must not stay chained to ours.
    with suppress(psycopg.ProgrammingError, UnicodeError):
        given = conninfo_to_dict(f"postgresql://{parts['login'] or ''}{parts['place']}?{rest}")
        parameters = {key: str(value) for key, value in given.items()}
    if parameters is None or not re.fullmatch(r"[0-9,]*", parameters.get("port", "")):
        raise ValidationError(_MALFORMED)
    # A slip such as & for ? puts the password into a part that messages show.
    public = [value for key, value in parameters.items() if not key.endswith("password")]
    if ":" in parameters.get("user", "") or re.search(r"password\s*=", " ".join(public), re.I):
        raise ValidationError(_MALFORMED)
    schema = schemas[-1].lower() if schemas else _DEFAULT_SCHEMA
    if not _SCHEMA.fullmatch(schema):
        raise ValidationError(
            "db: expected schema= to be up to 63 letters, digits and underscores that begin with "
            "neither a digit nor pg_, found something else."
        )
    shown = {key: parameters[key] for key in ("host", "dbname") if re.search(f"(^|&){key}=", rest)}
    shown |= {} if schema == _DEFAULT_SCHEMA else {"schema": schema}
    user = f"{parameters['user']}@" if "user" in parameters else ""
    name = f"postgresql://{user}{parts['place']}?{urlencode(shown, safe='/')}".removesuffix("?")
    return Address(name, schema, parameters)


class Receipt(NamedTuple):
    """Names one write, through all attempts at it."""

    writer: uuid.UUID
    serial: int


class Replaced(psycopg.OperationalError):
    """The store was restored under this connection, so what it knows of it is out of date."""


class Link:
    """Settings are made for each transaction, so that a pooler may stand in between."""

    def __init__(self, address: Address, access: Access) -> None:
        self._name, self._schema = address.name, address.schema
        options: dict[str, Any] = _DEFAULTS | address.parameters | {"client_encoding": "UTF8"}
        self.db = psycopg.connect(autocommit=True, context=_adapters, **options)
        try:
            self._prepare(access)
        except BaseException:
            self.db.close()
            raise
        self._cursor = psycopg.RawCursor(self.db)
        self.receipts = (Receipt(writer, n) for writer in [uuid.uuid4()] for n in count(1))
        # Every statement has an index meant for it. A scan that was planned while a table was
        # small would stay in use as it grew.
        self._settings = f"""SET LOCAL search_path = {self._search_path};
            SET LOCAL enable_seqscan = off; SET LOCAL jit = off; SET LOCAL extra_float_digits = 3"""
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
            SELECT pg_advisory_xact_lock{"" if alone else "_shared"}({self.lock_key});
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
        values = [as_array(p) if isinstance(p, list | tuple) else p for p in parameters]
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
        if table != self._table:
            raise Replaced("it was replaced while it was open")
        return answer, state_from(state, self.lineage)

    def _prepare(self, access: Access) -> None:
        version = self.db.info.server_version // 10000
        encoding = self.db.info.parameter_status("server_encoding")
        if version < _OLDEST_SERVER or encoding != "UTF8":
            raise StorageError(
                f"Expected PostgreSQL {_OLDEST_SERVER} or later and a UTF8 database at "
                f"{self._name}, found PostgreSQL {version} and {encoding}."
            )
        # The role's default level could hide the work of a client that was first.
        self.db.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
        if not self._format():
            access.require_identity(None, self._name)
            self._create(access)
        self._enter()
        self._examine(access)
        access.require_identity(self.identity, self._name)
        self.db.execute("COMMIT")

    def _one(self, sql: str, *parameters: object) -> Any:
        return self.db.execute(sql.encode(), parameters or None).fetchall()[0]

    def _format(self) -> int:
        """0 for a schema that is empty or missing."""
        relations, is_ours = self._one(
            """SELECT count(*), bool_or(relname = 'robotmem_format')
            FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s""",
            self._schema,
        )
        if not relations:
            return 0
        if not is_ours:
            raise StorageError(
                f"Expected a robotmem store at {self._name}, found another program's tables in the "
                f"schema {self._schema}. They were not changed. Choose another with ?schema=NAME."
            )
        version: int = self._one(f'SELECT version FROM "{self._schema}".robotmem_format')[0]
        if version > FORMAT:
            raise StorageError(
                f"{self._name} has format {version}, newer than format {FORMAT}, which "
                "this robotmem reads. Upgrade robotmem. The store was not changed."
            )
        return version

    def _create(self, access: Access) -> None:
        if access.read_only:
            raise StorageError(
                f"Expected a robotmem store at {self._name}, found none. Check the URL."
            )
        # One lock for the whole database, as all its stores share the extension.
        self.db.execute("SELECT pg_advisory_xact_lock(%s)", (_OUR_LOCKS,))
        if self._format():  # Another client was first.
            return
        try:
            self.db.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
        except psycopg.Error as error:
            if self.db.broken:
                raise
            raise StorageError(
                f"Expected the extension pgvector in {self._name}, found that it cannot be added: "
                f"{error.diag.message_primary}. Install pgvector on the server, and run "
                "CREATE EXTENSION vector in that database as a superuser."
            ) from error
        if not self._one("SELECT count(*) FROM pg_type WHERE typname = 'halfvec'")[0]:
            raise StorageError(
                f"Expected pgvector 0.7 or later in {self._name}, found an older one. "
                "Upgrade it, and run ALTER EXTENSION vector UPDATE."
            )
        # IF NOT EXISTS would ask for the right to create schemas even where there is nothing to do.
        if not self._one("SELECT count(*) FROM pg_namespace WHERE nspname = %s", self._schema)[0]:
            self.db.execute(f'CREATE SCHEMA "{self._schema}"'.encode())
        self._enter()
        self.db.execute(statements_of(1, "postgres").encode())

    def _enter(self) -> None:
        """Puts our schema and pgvector's on the search path."""
        self._search_path: str = self._one(
            """SELECT set_config('search_path', concat_ws(', ', quote_ident(%s), (
                SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector'
            )), true)""",
            self._schema,
        )[0]

    def _examine(self, access: Access) -> None:
        """Notes what holds for as long as this connection lasts."""
        sql = f"""SELECT uuid, tableoid, home, stamp_offset, {HIGHEST_STAMP},
                pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
                extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()),
                has_table_privilege('memories', 'INSERT')
                    AND NOT current_setting('transaction_read_only')::boolean,
                current_setting('synchronous_commit')
            FROM store"""
        identity, table, home, offset, highest, next_id, reset, may_write, commit = self._one(sql)
        self.identity, self.writable = str(identity), may_write and not access.read_only
        if home != table or highest >= next_id + offset:
            # It was restored from a dump, and this server's transaction ids may be lower. Until one
            # client has saved the new offset nothing is written, so all arrive at the same.
            offset = highest + 1
            if self.writable:
                self.db.execute("UPDATE store SET stamp_offset = %s, home = tableoid", (offset,))
        # The object id of the table `store`, to which a restore gives another.
        self._table, self.stamp_offset = table, int(offset)
        # Every writer shares this lock, and one that must be alone takes it whole.
        self.lock_key = _OUR_LOCKS | table
        # Recovery, which may lose commits, resets a server's statistics. A clean restart does not.
        self.lineage = f"{table} {offset} {reset}"
        self._commit_mode = ("on" if commit == "off" else commit) if access.durable else "off"


def _milliseconds(seconds: float) -> int:
    """Within the server's range, where 0 would mean no limit."""
    return max(1, int(min(seconds, 2e6) * 1000))


def as_array(values: Sequence[Any]) -> object:
    """psycopg is slow to write a long list of numbers, so that is given as text."""
    is_text = values and isinstance(values[0], str)
    return list(values) if is_text else f"{{{','.join(map(str, values))}}}"


@lru_cache(maxsize=512)
def _with_dollars(sql: str) -> bytes:
    sql, numbers = re.sub(r" IN (\?\d*)", r" = ANY (\1)", sql), count(1)
    return re.sub(r"\?(\d*)", lambda mark: f"${mark[1] or next(numbers)}", sql).encode()
