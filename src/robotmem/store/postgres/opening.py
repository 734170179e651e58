"""From a `postgresql://` URL to a schema that is ready: creating it, or refusing it."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import unquote, urlencode

import psycopg
from psycopg import ProgrammingError
from psycopg.conninfo import conninfo_to_dict

from robotmem.core.errors import StorageError, ValidationError
from robotmem.store.contract import Access
from robotmem.store.sql.tables import FORMAT, RECORD_TABLES, statements_of

_DEFAULT_SCHEMA = "robotmem"

_URL = re.compile(
    r"postgres(?:ql)?://(?P<login>[^@/]*@)?(?P<place>[^@?]*)(?:\?(?P<query>.*))?", re.I | re.S
)
_SCHEMA = re.compile(r"(?!pg_)[a-z_][a-z0-9_]{0,62}")
_Db: TypeAlias = psycopg.Connection[Any]

TABLES = (*RECORD_TABLES, "store", "syncs", "totals", "receipts", "locks", "generations")
_STAMPED_TABLES = ("memories", "sessions", "sightings", "purged", "syncs")
HIGHEST_STAMP = "greatest(0, {})".format(
    ", ".join(f"(SELECT max(revision) FROM {table})" for table in _STAMPED_TABLES)
)
_OLDEST_SERVER = 15
_OUR_LOCKS = 0x524D454D << 32  # "RMEM"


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
        raise _malformed()
    options = [option for option in (parts["query"] or "").split("&") if option]
    schemas = [unquote(o.removeprefix("schema=")) for o in options if o.startswith("schema=")]
    rest = "&".join(option for option in options if not option.startswith("schema="))
    parameters = None
    # libpq's error quotes the URL, so it must not stay chained to ours.
    with suppress(ProgrammingError, UnicodeError):
        given = conninfo_to_dict(f"postgresql://{parts['login'] or ''}{parts['place']}?{rest}")
        parameters = {key: str(value) for key, value in given.items()}
    if parameters is None or not re.fullmatch(r"[0-9,]*", parameters.get("port", "")):
        raise _malformed()
    # A slip such as & for ? puts the password into a part that messages show.
    public = [value for key, value in parameters.items() if not key.endswith("password")]
    if ":" in parameters.get("user", "") or re.search(r"password\s*=", " ".join(public), re.I):
        raise _malformed()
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


def _malformed() -> ValidationError:
    return ValidationError(
        "db: expected a URL such as postgresql://user:password@host:5432/database, with libpq's "
        "options or schema= after a ?, found one that cannot be read. It is not shown, as it may "
        "hold a password. Percent-encode any @ / ? & % or space in a password: @ is %40."
    )


class Server(NamedTuple):
    """What holds for as long as one connection lasts."""

    identity: str
    search_path: str
    # The object id of the table `store`. A restore gives it another.
    table: int
    stamp_offset: int
    lineage: str
    writable: bool
    durable_commit: str

    @property
    def lock_key(self) -> int:
        """Every writer shares this lock, and one that must be alone takes it whole."""
        return _OUR_LOCKS | self.table


def prepare(db: _Db, address: Address, access: Access) -> Server:
    version, encoding = db.info.server_version // 10000, db.info.parameter_status("server_encoding")
    if version < _OLDEST_SERVER or encoding != "UTF8":
        raise StorageError(
            f"Expected PostgreSQL {_OLDEST_SERVER} or later and a UTF8 database at {address.name}, "
            f"found PostgreSQL {version} and {encoding}."
        )
    # The role's default level could hide the work of a client that was first.
    db.execute("BEGIN ISOLATION LEVEL READ COMMITTED")
    if not _format_of(db, address):
        access.require_identity(None, address.name)
        _create(db, address, access)
    server = _examine(db, _enter(db, address), access)
    access.require_identity(server.identity, address.name)
    db.execute("COMMIT")
    return server


def _one(db: _Db, sql: str, *parameters: object) -> Any:
    return db.execute(sql.encode(), parameters or None).fetchall()[0]


def _format_of(db: _Db, address: Address) -> int:
    """0 for a schema that is empty or missing."""
    relations, is_ours = _one(
        db,
        """SELECT count(*), bool_or(relname = 'robotmem_format')
        FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s""",
        address.schema,
    )
    if not relations:
        return 0
    if not is_ours:
        raise StorageError(
            f"Expected a robotmem store at {address.name}, found another program's tables in the "
            f"schema {address.schema}. They were not changed. Choose another with ?schema=NAME."
        )
    version: int = _one(db, f'SELECT version FROM "{address.schema}".robotmem_format')[0]
    if version > FORMAT:
        raise StorageError(
            f"{address.name} has format {version}, newer than format {FORMAT}, which "
            "this robotmem reads. Upgrade robotmem. The store was not changed."
        )
    return version


def _create(db: _Db, address: Address, access: Access) -> None:
    if access.read_only:
        raise StorageError(
            f"Expected a robotmem store at {address.name}, found none. Check the URL."
        )
    # One lock for the whole database, as all its stores share the extension.
    db.execute("SELECT pg_advisory_xact_lock(%s)", (_OUR_LOCKS,))
    if _format_of(db, address):  # Another client was first.
        return
    _install_pgvector(db, address)
    # IF NOT EXISTS would ask for the right to create schemas even where there is nothing to do.
    if not _one(db, "SELECT count(*) FROM pg_namespace WHERE nspname = %s", address.schema)[0]:
        db.execute(f'CREATE SCHEMA "{address.schema}"'.encode())
    _enter(db, address)
    db.execute(statements_of(1, "postgres").encode())


def _install_pgvector(db: _Db, address: Address) -> None:
    try:
        db.execute("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    except psycopg.Error as error:
        if db.broken:
            raise
        raise StorageError(
            f"Expected the extension pgvector in {address.name}, found that it cannot be added: "
            f"{error.diag.message_primary}. Install pgvector on the server, and run "
            "CREATE EXTENSION vector in that database as a superuser."
        ) from error
    if not _one(db, "SELECT count(*) FROM pg_type WHERE typname = 'halfvec'")[0]:
        raise StorageError(
            f"Expected pgvector 0.7 or later in {address.name}, found an older one. "
            "Upgrade it, and run ALTER EXTENSION vector UPDATE."
        )


def _enter(db: _Db, address: Address) -> str:
    """Puts our schema and pgvector's on the search path, which it returns."""
    search_path: str = _one(
        db,
        """SELECT set_config('search_path', concat_ws(', ', quote_ident(%s), (
            SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'vector'
        )), true)""",
        address.schema,
    )[0]
    return search_path


def _examine(db: _Db, search_path: str, access: Access) -> Server:
    uuid, table, home, offset, highest, next_id, recovered_at, may_write, commit = _one(
        db,
        f"""SELECT uuid, tableoid, home, stamp_offset, {HIGHEST_STAMP},
            pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
            extract(epoch FROM pg_stat_get_bgwriter_stat_reset_time()),
            has_table_privilege('memories', 'INSERT')
                AND NOT current_setting('transaction_read_only')::boolean,
            current_setting('synchronous_commit')
        FROM store""",
    )
    writable = may_write and not access.read_only
    if home != table or highest >= next_id + offset:
        # It was restored from a dump, and this server's transaction ids may be lower. Until one
        # client has saved the new offset nothing is written, so all arrive at the same.
        offset = highest + 1
        if writable:
            db.execute("UPDATE store SET stamp_offset = %s, home = tableoid", (offset,))
    # Recovery, by which a server may lose commits, resets its statistics. A clean restart does not.
    lineage = f"{table} {offset} {recovered_at}"
    durable_commit = "on" if commit == "off" else commit
    return Server(uuid, search_path, table, offset, lineage, writable, durable_commit)
