"""A snapshot as a SQLite file, row for row: the two backends have the same columns."""

from contextlib import closing
from pathlib import Path

from robotmem.storage.contract import Access
from robotmem.storage.postgres.link import Link
from robotmem.storage.postgres.schema import HIGHEST_STAMP, RECORD_TABLES
from robotmem.storage.sql.connection import Connection
from robotmem.storage.sql.reader import STATE_COLUMNS
from robotmem.storage.sqlite.store import SqliteStore

_STATE = f"{STATE_COLUMNS}, staged_model"
_PAGE = 500


def write_backup(link: Link, path: Path) -> None:
    """`link` is in a snapshot."""

    def fill(file: Connection) -> None:
        state = link.rows(f"SELECT {_STATE}, {HIGHEST_STAMP} FROM store")[0]
        file.rows(f"UPDATE store SET ({_STATE}, revision) = (?, ?, ?, ?, ?, ?)", state)
        for table in RECORD_TABLES:
            _copy_table(link, file, table)
        # The id of a purged memory is not given out again.
        file.rows("DELETE FROM sqlite_sequence")
        file.rows(
            """INSERT INTO sqlite_sequence SELECT 'memories', coalesce(max(id), 0)
            FROM (SELECT max(id) AS id FROM memories UNION ALL SELECT max(memory_id) FROM purged)"""
        )

    path.write_bytes(b"")  # An attempt that lost its connection may have left tables.
    with closing(SqliteStore(str(path), Access())) as store:
        store.write(lambda writer: fill(writer.connection))


def _copy_table(link: Link, file: Connection, table: str) -> None:
    columns = [row[0] for row in file.rows("SELECT name FROM pragma_table_info(?)", (table,))]
    insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
    with link.db.cursor(table, binary=True) as rows:
        rows.itersize = 1 if table == "payloads" else _PAGE
        rows.execute(f"SELECT {', '.join(columns)} FROM {table}".encode())
        for row in rows:
            file.rows(insert, row)
