"""Making a draft, the private copy of a backup, fit to take the place of a store's records."""

from collections.abc import Iterator
from contextlib import suppress

import apsw

from robotmem.core.errors import ValidationError
from robotmem.storage.postgres.schema import RECORD_TABLES
from robotmem.storage.sql.connection import Connection, Parameters
from robotmem.storage.sql.pruner import Pruner
from robotmem.storage.sql.reader import Reader

_PAGE = 1000
_STAMPS = ("revision", "edited")


def columns_of(file: Connection, table: str) -> list[str]:
    return [row[0] for row in file.rows("SELECT name FROM pragma_table_info(?)", (table,))]


def last_id_given(db: Connection) -> int:
    sql = {
        "sqlite": "SELECT max(seq) FROM sqlite_sequence WHERE name = 'memories'",
        "postgres": """SELECT pg_sequence_last_value(
            pg_get_serial_sequence('memories', 'id')::regclass)""",
    }
    return int(db.rows(sql[db.dialect])[0][0] or 0)


def give_no_id_up_to(draft: Connection, last: int) -> None:
    last = max(last, last_id_given(draft))
    draft.rows("DELETE FROM sqlite_sequence WHERE name = 'memories'")
    draft.rows("INSERT INTO sqlite_sequence VALUES ('memories', ?)", (last,))


def is_unchanged_backup(db: Connection) -> bool:
    return bool(
        db.dialect == "sqlite"
        and columns_of(db, "backed_up")
        and db.rows("SELECT 1 FROM store JOIN backed_up USING (revision)")
    )


def detach(draft: Connection) -> None:
    """Its stamps and cursors are of another history. With no token, a sync compares everything."""
    draft.rows("DROP TABLE IF EXISTS backed_up; DELETE FROM syncs; DELETE FROM staged_vectors")
    draft.rows("DROP TABLE IF EXISTS signatures; UPDATE store SET staged_model = NULL")
    for table in RECORD_TABLES:
        if stamps := [f"{name} = 0" for name in columns_of(draft, table) if name in _STAMPS]:
            draft.rows(f"UPDATE {table} SET {', '.join(stamps)}")


def fit(store: Connection, draft: Connection, is_backup: bool) -> None:
    """The store stays who it is, and a new generation makes every index load again."""
    own = "SELECT uuid, origin, generation + 1, restores + 1 FROM store"
    uuid, origin, generation, restores = store.rows(own)[0]
    source = draft.rows("SELECT uuid FROM store")[0][0]
    if source not in (uuid, origin):
        if not Reader(store).is_only_from(()):
            raise ValidationError(
                "path: expected a backup of this store, found one of another. Nothing was changed. "
                "Restore it into a new store, or join the two with sync."
            )
        origin = source
    if is_unchanged_backup(store) and not is_backup:
        raise ValidationError(
            "path: expected a backup, found a store, while the store to be replaced is a backup. "
            "Nothing was changed. Are the two the wrong way round?"
        )
    draft.rows(
        "UPDATE store SET (uuid, origin, generation, restores) = (?, ?, ?, ?)",
        (uuid, origin, generation, restores),
    )
    if store.rows("SELECT has_synced FROM store")[0][0]:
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
    sql, last = f"SELECT id, uuid FROM memories WHERE id > ? ORDER BY id LIMIT {_PAGE}", 0
    while theirs := dict(draft.rows(sql, (last,))):
        bind = Parameters()
        among = store.among("id", list(theirs), bind)
        ours = dict(store.rows(f"SELECT id, uuid FROM memories WHERE {among}", bind))
        yield from (i for i, uuid in theirs.items() if ours.get(i, given.get(i, uuid)) != uuid)
        last = max(theirs)


def _renumber(draft: Connection, first: int, shift: int) -> None:
    """All from `first` on, which keeps their order."""
    last = last_id_given(draft)
    for table in RECORD_TABLES:
        for name in columns_of(draft, table):
            if name in ("memory_id", "previous_id") or (table, name) == ("memories", "id"):
                draft.rows(
                    f"UPDATE {table} SET {name} = {name} + ? WHERE {name} >= ?", (shift, first)
                )
    give_no_id_up_to(draft, last + shift)
    draft.rebuild()
