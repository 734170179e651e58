"""Telling a backup, which a later one may replace, from a store that holds more."""

from contextlib import closing
from pathlib import Path

import apsw

from robotmem.process import no_fork
from robotmem.storage.sqlite.failures import backup_failed
from robotmem.storage.sqlite.opening import Database, glance


def mark(path: Path) -> None:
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


def is_unchanged(path: Path, store_uuid: str) -> bool:
    sql = "SELECT 1 FROM store JOIN backed_up USING (revision) WHERE uuid = ?"
    try:
        with no_fork, closing(glance(path)) as db:
            return bool(db.execute(sql, (store_uuid,)).fetchall())
    except apsw.Error:
        return False
