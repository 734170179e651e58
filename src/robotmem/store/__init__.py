"""Where memories are kept, and opening a store in today's format. All SQL is in this package.

Private: any release may change it.
"""

import os
import re
import shutil
import tempfile
import weakref
from contextlib import AbstractContextManager, ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from robotmem.core.errors import MissingExtraError, StorageError, ValidationError
from robotmem.store.contract import Access, Store
from robotmem.store.migrations import is_outdated, upgrade
from robotmem.store.sql.reader import Reader
from robotmem.store.sqlite.store import IN_MEMORY, SqliteStore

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
            from robotmem.store.postgres.link import parse_url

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
            return _OutdatedStore(store)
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
    from robotmem.store.postgres.store import PostgresStore

    return PostgresStore(db, access)


class _OutdatedStore(Store):
    """One that is out of date and may not be changed, such as an old backup.

    It answers from a private, upgraded copy, which is made anew when the store has changed.
    """

    def __init__(self, store: Store) -> None:
        self.name, self.address, self.writable = store.name, store.address, False
        self.identity = store.identity
        self._store = store
        self._copy: tuple[object, Store] | None = None

    def snapshot(self) -> AbstractContextManager[Reader]:
        mark = self._store.read(lambda r: is_outdated(r) and r.survey.latest_revisions())
        if not mark:
            return self._store.snapshot()
        copy = self._copy
        if copy is None or copy[0] != mark:
            copy = self._copy = mark, self._upgraded_copy()
        return copy[1].snapshot()

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        self.require_writable()

    write = reshape = restore = _scrub = compact = shrink = _refuse

    def backup(self, path: Path) -> None:
        self._store.backup(path)

    def close(self) -> None:
        self._copy = None
        self._store.close()

    def _upgraded_copy(self) -> Store:
        try:
            with ExitStack() as cleanup:
                folder = tempfile.mkdtemp(prefix="robotmem-")
                cleanup.callback(_remove, folder, os.getpid())
                self._store.backup(Path(folder, "copy.db"))
                copy = SqliteStore(str(Path(folder, "copy.db")), Access(durable=False))
                copy.reshape(upgrade, 0)
                weakref.finalize(copy, cleanup.pop_all().close)
        except OSError as error:
            raise StorageError(f"No upgraded copy of {self.name} was made: {error}.") from error
        return copy


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child leaves it to its parent.
        shutil.rmtree(folder, ignore_errors=True)
