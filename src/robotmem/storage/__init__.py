"""Where memories are kept. All SQL is in this package."""

import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from robotmem.core.errors import MissingExtraError, ValidationError
from robotmem.storage.contract import Access, Store
from robotmem.storage.migrations import is_outdated, upgrade
from robotmem.storage.outdated import OutdatedStore
from robotmem.storage.sqlite.store import IN_MEMORY, SqliteStore

__all__ = ["IN_MEMORY", "is_url", "name_of", "open_store"]

# Also a URL that has lost a slash to `Path`, or its scheme, and libpq's other notation. A single
# letter before the colon is a Windows drive.
_URL = re.compile(
    r"""://
    | (^|/) postgres(ql)?:
    | ^\s* [a-z][\w+.-]+ :[/\\]
    | (^|//) [\w.-]{2,} : [^/]* @
    | (^|[\s?&]) password \s* =""",
    re.IGNORECASE | re.VERBOSE,
)


def is_url(db: str) -> bool:
    """Whether `db` is meant for a server. It may then hold a password, and is never a file."""
    return bool(_URL.search(db))


def name_of(db: str) -> str:
    """The `name` that the store would have, without opening it. Empty if `db` can name none."""
    with suppress(ValidationError, ImportError, OSError, RuntimeError):
        if is_url(db):
            from robotmem.storage.postgres.address import parse_url

            return parse_url(db).name
        if db != IN_MEMORY:
            return str(Path(db).expanduser().resolve())
    return ""


def open_store(db: str, access: Access) -> Store:
    """A store in today's format."""
    store = _open_as_it_is(db, access)
    try:
        if not store.read(is_outdated):
            return store
        if not (store.writable or db == IN_MEMORY):
            return OutdatedStore(store)
        # Another process may be upgrading it, at well over a hundred memories a second.
        seconds = store.read(lambda reader: reader.feed.last_id()) / 100
        store.reshape(upgrade, max(access.timeout, Access().timeout) + seconds)
    except BaseException:
        store.close()
        raise
    return store


def _open_as_it_is(db: str, access: Access) -> Store:
    if not is_url(db):
        return SqliteStore(db, access)
    if not db.lstrip().lower().startswith(("postgresql://", "postgres://")):
        scheme = re.match(r"\s*([\w+.:-]+://)", db)
        raise ValidationError(
            "db: expected a path or a URL that begins with postgresql://, found "
            + (f"a URL that begins with {scheme[1]}" if scheme else "a malformed URL")
            + ". For a SQLite file, give its path alone."
        )
    if find_spec("psycopg") is None:
        raise MissingExtraError.of("A postgresql:// store", "postgres")
    from robotmem.storage.postgres.store import PostgresStore

    return PostgresStore(db, access)
