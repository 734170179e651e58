"""Backups, which are SQLite files on every backend, and going back to one.

A backup is restored by way of a draft: a private copy, which is made fit to take the place of a
store's records. It then replaces them page by page, or as a file if the store is too damaged.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from robotmem.core.errors import ValidationError
from robotmem.files import replacing
from robotmem.process import no_fork
from robotmem.store.contract import Access
from robotmem.store.sql.connection import Connection
from robotmem.store.sql.feed import Feed
from robotmem.store.sql.pruner import Pruner
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.tables import RECORD_TABLES
from robotmem.store.sqlite.connection import SqliteConnection, name_timeline
from robotmem.store.sqlite.opening import Database, backup_failed, connect, glance, log_of
from robotmem.store.sqlite.wal import set_aside_foreign_log

_STAMPS = ("revision", "edited")
# Even a purged memory takes more room than this, and a file that was cut short shows too few.
_BYTES_AN_ID, _FEWEST_IDS = 64, 100_000


def mark_as_backup(path: Path) -> None:
    """Notes in a new backup how far its history went."""
    try:
        with no_fork, closing(Database(path, read_only=False, options="")) as db:
            db.execute(
                """PRAGMA journal_mode = OFF;
                DROP TABLE IF EXISTS backed_up;
                CREATE TABLE backed_up AS SELECT revision FROM store"""
            ).fetchall()
    except apsw.Error as error:
        raise backup_failed(path, error) from error


def is_backup_of(path: Path, store_uuid: str) -> bool:
    with suppress(apsw.Error), no_fork, closing(glance(path)) as db:
        return _backed_up(SqliteConnection(db)) == store_uuid
    return False


def _backed_up(db: Connection) -> str | None:
    """The UUID of the store that this is a backup of, if nobody has written to it since."""
    sql = "SELECT uuid FROM store JOIN backed_up USING (revision)"
    return db.value(sql) if db.dialect == "sqlite" and columns_of(db, "backed_up") else None


def columns_of(file: Connection, table: str) -> list[str]:
    return file.column("SELECT name FROM pragma_table_info(?)", (table,))


def last_id_given(db: Connection) -> int:
    sql = {
        "sqlite": "SELECT max(seq) FROM sqlite_sequence WHERE name = 'memories'",
        "postgres": """SELECT pg_sequence_last_value(
            pg_get_serial_sequence('memories', 'id')::regclass)""",
    }
    return int(db.value(sql[db.dialect]) or 0)


def give_no_id_up_to(draft: Connection, last: int) -> None:
    last = max(last, last_id_given(draft))
    draft.rows("DELETE FROM sqlite_sequence WHERE name = 'memories'")
    draft.rows("INSERT INTO sqlite_sequence VALUES ('memories', ?)", (last,))


def detach(path: Path) -> None:
    """Its stamps and cursors are of another history. With no token, a sync compares everything."""
    with open_draft(path) as opened, opened:
        draft = SqliteConnection(opened)
        draft.rows("DELETE FROM syncs; DELETE FROM staged_vectors")
        draft.rows("DROP TABLE IF EXISTS signatures; UPDATE store SET staged_model = NULL")
        for table in RECORD_TABLES:
            if stamps := [f"{name} = 0" for name in columns_of(draft, table) if name in _STAMPS]:
                draft.rows(f"UPDATE {table} SET {', '.join(stamps)}")
        name_timeline(opened, 0)


def fit_draft(store: Connection, draft: Connection) -> None:
    """The store stays who it is, and a new generation makes every index load again."""
    own = "SELECT uuid, origin, generation + 1, restores + 1 FROM store"
    uuid, origin, generation, restores = store.rows(own)[0]
    source = draft.value("SELECT uuid FROM store")
    if source not in (uuid, origin):
        if not Reader(store).is_only_from(()):
            raise ValidationError(
                "path: expected a backup of this store, found one of another. Nothing was changed. "
                "Restore it into a new store, or join the two with sync."
            )
        origin = source
    if _backed_up(store) and not _backed_up(draft):
        raise ValidationError(
            "path: expected a backup, found a store, while the store to be replaced is a backup. "
            "Nothing was changed. Are the two the wrong way round?"
        )
    sql = "UPDATE store SET (uuid, origin, generation, restores) = (?, ?, ?, ?)"
    draft.rows(sql, (uuid, origin, generation, restores))
    draft.rows("DELETE FROM generations; DROP TABLE IF EXISTS backed_up")
    if store.value("SELECT has_synced FROM store"):
        draft.rows("UPDATE store SET has_synced = 1")
    if (fleet := Pruner(store).fleet()) and fleet != Pruner(draft).fleet():
        Pruner(draft).set_fleet(fleet)
        Pruner(draft).clear_pulled()
    if store.dialect == "sqlite":
        draft.rows("UPDATE store SET revision = ? + 1", (store.cursor(),))
    last = last_id_given(store)
    # Of a damaged store, what can be read must do.
    with suppress(apsw.CorruptError):
        if first := min(_ids_of_others(store, draft), default=0):
            _renumber(draft, first, max(last, last_id_given(draft)) + 1 - first)
    give_no_id_up_to(draft, last)


def _ids_of_others(store: Connection, draft: Connection) -> Iterator[int]:
    """A backup that was written to has ids of its own, which here may name other memories."""
    given = dict(store.rows("SELECT memory_id, uuid FROM purged WHERE memory_id IS NOT NULL"))
    sql = "SELECT id, uuid FROM memories WHERE id IN ?"
    for ids in Feed(draft).pages("memories", "id"):
        ours, theirs = dict(store.rows(sql, (ids,))), dict(draft.rows(sql, (ids,)))
        yield from (i for i, uuid in theirs.items() if ours.get(i, given.get(i, uuid)) != uuid)


def _renumber(draft: Connection, first: int, shift: int) -> None:
    """All from `first` on, which keeps their order."""
    last = last_id_given(draft)
    for table in RECORD_TABLES:
        ids = {"id", "previous_id", "part_of"} if table == "memories" else {"memory_id"}
        for name in ids.intersection(columns_of(draft, table)):
            draft.rows(f"UPDATE {table} SET {name} = {name} + ? WHERE {name} >= ?", (shift, first))
    give_no_id_up_to(draft, last + shift)
    draft.rebuild()


@contextmanager
def open_draft(path: Path) -> Iterator[Database]:
    """A file that nobody else uses, so it needs no log."""
    try:
        with no_fork, closing(connect(path, Access(durable=False))) as db:
            db.execute("PRAGMA journal_mode = MEMORY; PRAGMA foreign_keys = OFF").fetchall()
            yield db
    except (apsw.FullError, apsw.IOError) as error:
        raise backup_failed(path, error) from error


def replace_damaged(path: Path, draft: Path) -> Path:
    """Returns where the damaged file is kept, as it may hold what the backup lacks."""
    kept = path.with_name(f"{path.name}.{os.urandom(4).hex()}.damaged")
    size = 0
    for old, new in [(log_of(path), log_of(kept)), (path, kept)]:
        with suppress(FileNotFoundError), replacing(new) as copy:
            size += shutil.copyfile(old, copy).stat().st_size
    with open_draft(draft) as db:
        file = SqliteConnection(db)
        file.rows("DROP TABLE IF EXISTS backed_up")
        give_no_id_up_to(file, last_id_given(file) + max(size // _BYTES_AN_ID, _FEWEST_IDS))
    with replacing(path) as copy:
        shutil.copyfile(draft, copy)
        shutil.copymode(path, copy)
        if os.name == "posix" and os.geteuid() == 0:  # The robot must still be able to open it.
            os.chown(copy, path.stat().st_uid, path.stat().st_gid)
    with no_fork:
        set_aside_foreign_log(path, may_write=True)
    return kept
