"""To a SQLite file and back, row for row: the two backends have the same columns."""

from itertools import chain, islice
from pathlib import Path

from robotmem.storage.contract import Fit
from robotmem.storage.migrations import migrate
from robotmem.storage.postgres.link import Link
from robotmem.storage.postgres.schema import HIGHEST_STAMP, RECORD_TABLES
from robotmem.storage.restoring import columns_of, give_no_id_up_to, last_id_given
from robotmem.storage.sql.connection import Connection
from robotmem.storage.sqlite.connection import SqliteConnection
from robotmem.storage.sqlite.restoring import open_draft

_PAGE = 500
_ROWS_A_STATEMENT = 50
_LARGE = ("payloads", "payload_pieces", "frame_vectors")


def write_backup(link: Link, format_version: int, path: Path) -> None:
    """`link` is in a snapshot."""
    path.write_bytes(b"")  # An attempt that lost its connection may have left tables.
    with open_draft(path) as opened, opened:
        file = SqliteConnection(opened)
        migrate(file, format_version)
        file.rows("DELETE FROM store")
        for table in ("store", *RECORD_TABLES):
            _copy_table(link, file, table)
        # The id of a purged memory is not given out again.
        give_no_id_up_to(file, file.rows("SELECT coalesce(max(memory_id), 0) FROM purged")[0][0])


def read_backup(draft: Path, fit: Fit, db: Connection) -> None:
    """`db` is alone in the store. It deletes rows, as TRUNCATE would empty others' snapshots."""
    with open_draft(draft) as opened:
        file = SqliteConnection(opened)
        opened.execute("BEGIN")  # Never committed, so that another attempt finds it as it was.
        fit(db, file)
        for table in ("syncs", *reversed(RECORD_TABLES)):
            db.rows(f"DELETE FROM {table}")
        for table in RECORD_TABLES:
            columns = columns_of(file, table)
            names, marks = ", ".join(columns), f"({', '.join('?' * len(columns))})"
            rows = opened.execute(f"SELECT {names} FROM {table}")
            while page := list(islice(rows, 1 if table in _LARGE else _ROWS_A_STATEMENT)):
                values = ", ".join([marks] * len(page))
                db.rows(f"INSERT INTO {table} ({names}) VALUES {values}", list(chain(*page)))
        for column in set(columns_of(file, "store")) - {"revision"}:
            db.rows(f"UPDATE store SET {column} = ?", file.rows(f"SELECT {column} FROM store")[0])
        last_key = file.rows("SELECT coalesce(max(key), 0) FROM sessions")[0][0]
        for counter in [("memories", "id", last_id_given(file)), ("sessions", "key", last_key)]:
            # Only ever forward, as a rollback does not undo this.
            db.rows(
                """SELECT setval(name::regclass, ?3) FROM pg_get_serial_sequence(?1, ?2) AS name
                WHERE ?3 > coalesce(pg_sequence_last_value(name::regclass), 0)""",
                counter,
            )


def _copy_table(link: Link, file: Connection, table: str) -> None:
    columns = columns_of(file, table)
    if not columns:  # It came with a later format.
        return
    source = f"(SELECT *, {HIGHEST_STAMP} AS revision FROM store) s" if table == "store" else table
    insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
    with link.db.cursor(table, binary=True) as rows:
        rows.itersize = 1 if table in _LARGE else _PAGE
        rows.execute(f"SELECT {', '.join(columns)} FROM {source}".encode())
        for row in rows:
            file.rows(insert, row)
