"""A snapshot as a SQLite file, row for row: the two backends have the same columns."""

from contextlib import closing
from pathlib import Path

from robotmem.storage.contract import Access
from robotmem.storage.migrations import migrate
from robotmem.storage.postgres.link import Link
from robotmem.storage.postgres.schema import HIGHEST_STAMP, RECORD_TABLES
from robotmem.storage.sql.connection import Connection
from robotmem.storage.sqlite.store import SqliteStore

_PAGE = 500


def write_backup(link: Link, format_version: int, path: Path) -> None:
    """`link` is in a snapshot."""

    def fill(file: Connection) -> None:
        migrate(file, format_version)
        file.rows("DELETE FROM store")
        for table in ("store", *RECORD_TABLES):
            _copy_table(link, file, table)
        # The id of a purged memory is not given out again.
        file.rows("DELETE FROM sqlite_sequence")
        file.rows(
            """INSERT INTO sqlite_sequence SELECT 'memories', coalesce(max(id), 0)
            FROM (SELECT max(id) AS id FROM memories UNION ALL SELECT max(memory_id) FROM purged)"""
        )

    path.write_bytes(b"")  # An attempt that lost its connection may have left tables.
    with closing(SqliteStore(str(path), Access())) as store:
        store.reshape(fill, 0)


def _copy_table(link: Link, file: Connection, table: str) -> None:
    columns = [row[0] for row in file.rows("SELECT name FROM pragma_table_info(?)", (table,))]
    if not columns:  # It came with a later format.
        return
    source = f"(SELECT *, {HIGHEST_STAMP} AS revision FROM store) s" if table == "store" else table
    insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
    with link.db.cursor(table, binary=True) as rows:
        rows.itersize = 1 if table == "payloads" else _PAGE
        rows.execute(f"SELECT {', '.join(columns)} FROM {source}".encode())
        for row in rows:
            file.rows(insert, row)
