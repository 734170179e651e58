"""Opening a file: creating it, refusing it, or bringing it up to date."""

import os
import random
import threading
import time
from contextlib import suppress
from pathlib import Path

import apsw
import sqlite_vec

from robotmem.core.errors import StorageError
from robotmem.storage.contract import Access
from robotmem.storage.sqlite import schema
from robotmem.storage.sqlite.connection import register_functions

# Closing any descriptor of a file drops this process's locks on it, so no other thread may
# connect between our creating the file and closing it.
_creating = threading.Lock()


class Patience:
    """SQLite's busy handler. Short random sleeps give each of many writers a fair chance."""

    def __init__(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def __call__(self, attempts: int = 0) -> bool:
        if time.monotonic() >= self._deadline:
            return False
        time.sleep(_jitter.uniform(0.0005, 0.004))
        return True


_jitter = random.SystemRandom()  # The user's seeded generator is left alone.


def create_if_missing(path: Path) -> None:
    with _creating, suppress(FileExistsError):
        if not path.exists():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def log_of(path: Path) -> Path:
    return path.with_name(path.name + "-wal")


def connect(path: Path | None, access: Access, options: str = "") -> apsw.Connection:
    """A connection to a store in today's format. `options` are those of a SQLite URI."""
    flags = apsw.SQLITE_OPEN_READONLY if access.read_only else apsw.SQLITE_OPEN_READWRITE
    address = ":memory:" if path is None else f"{path.as_uri()}?{options}"
    had_log = path is not None and log_of(path).exists()
    db = apsw.Connection(address, flags=flags | apsw.SQLITE_OPEN_URI)
    try:
        patience = Patience(access.timeout)
        db.set_busy_handler(patience)
        if "unix-none" in options:
            db.pragma("locking_mode", "EXCLUSIVE")
        # If the file turns out not to be ours, closing must not fold its log into it.
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(had_log))
        with db:
            version = _format_of(db, path)
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
        _configure(db, access)
        if version < len(schema.MIGRATIONS):
            _migrate(db, path, access)
        if path is not None and not access.read_only:
            _use_write_ahead_log(db, patience)
    except BaseException:
        db.close()
        raise
    return db


def _format_of(db: apsw.Connection, path: Path | None) -> int:
    """0 for an empty file."""
    application_id, version = db.pragma("application_id"), int(db.pragma("user_version"))
    if application_id != schema.APPLICATION_ID:
        if db.pragma("page_count") or (path and path.stat().st_size):
            raise not_a_store(path, "another program's file")
        return 0
    if version > len(schema.MIGRATIONS):
        raise StorageError(
            f"{path} has format {version}, newer than format {len(schema.MIGRATIONS)}, which this "
            "robotmem reads. Upgrade robotmem. The file was not changed."
        )
    return version


def not_a_store(path: Path | None, found: str) -> StorageError:
    return StorageError(
        f"Expected a robotmem store at {path}, found {found}. It was not changed. "
        "Choose another path."
    )


def _configure(db: apsw.Connection, access: Access) -> None:
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    db.enable_load_extension(False)
    register_functions(db)
    db.execute(
        f"""PRAGMA synchronous = {"FULL" if access.durable else "NORMAL"};
        PRAGMA fullfsync = {int(access.durable)};
        PRAGMA foreign_keys = ON;
        PRAGMA secure_delete = ON;
        PRAGMA cache_size = -8192;
        PRAGMA journal_size_limit = {16 << 20};"""
    ).fetchall()


def _migrate(db: apsw.Connection, path: Path | None, access: Access) -> None:
    if access.read_only:
        raise StorageError(
            f"{path} is empty or has an older format, and cannot be brought up to date read-only. "
            "Open it once for writing."
        )
    db.execute("BEGIN IMMEDIATE")
    # Another process may have been first.
    for migration in schema.MIGRATIONS[db.pragma("user_version") :]:
        db.execute(migration).fetchall()
        db.pragma("user_version", db.pragma("user_version") + 1)
        db.pragma("application_id", schema.APPLICATION_ID)
    db.execute("COMMIT")


def _use_write_ahead_log(db: apsw.Connection, patience: Patience) -> None:
    while True:
        try:
            db.pragma("journal_mode", "wal")
            return
        except apsw.BusyError:
            # This statement can fail without asking the busy handler.
            if not patience():
                raise
