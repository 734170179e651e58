"""Opening a file: creating it, or refusing it. And SQLite's errors in our words."""

import os
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import apsw
import sqlite_vec

from robotmem.core.errors import StorageError
from robotmem.files import make_folder
from robotmem.store.contract import Access, jitter
from robotmem.store.sql.tables import FORMAT, statements_of
from robotmem.store.sqlite.connection import FUNCTIONS

WITHOUT_LOCKS = "vfs=win32-none" if os.name == "nt" else "vfs=unix-none"
LOG_BYTES = 16 << 20
_APPLICATION_ID = 0x524D454D  # "RMEM"
# Closing any descriptor of a file drops this process's locks on it, so no other thread may
# connect between our creating the file and closing it.
_creating = threading.Lock()


class Patience:
    """SQLite's busy handler. Random sleeps give each of many writers a fair chance.

    They are short at first, as most waits are. Then they are longer, or a crowd of waiters would
    take the processor from the one who works. Whoever has waited very long gets short ones again.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds, self._began = seconds, time.monotonic()

    def __call__(self, attempts: int = 0) -> bool:
        waited = time.monotonic() - self._began
        if waited >= self._seconds:
            return False
        time.sleep(jitter.uniform(0.0005, 0.04 if 0.02 < waited < 2 else 0.004))
        return True


class Database(apsw.Connection):
    """A connection that knows its file, and the process that opened it.

    `options` are those of a SQLite URI, for reading without locks.
    """

    def __init__(self, path: Path | None, read_only: bool, options: str) -> None:
        self.path, self.pid, self._only_reads = path, os.getpid(), read_only
        self.has_timeline = False
        self.inode = path.stat().st_ino if path and not options else None
        # Even a reader opens for writing if it may, as only then can it remove the log it made.
        flags = apsw.SQLITE_OPEN_READONLY if options else apsw.SQLITE_OPEN_READWRITE
        address = ":memory:" if path is None else f"{path.as_uri()}?{options}"
        super().__init__(address, flags=flags | apsw.SQLITE_OPEN_URI)

    def close(self, force: bool = False) -> None:
        """A reader leaves another's log as it is, so that it changes no byte of the file."""
        with suppress(FileNotFoundError):
            if self._only_reads and self.path and log_of(self.path).stat().st_size:
                self.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        super().close(force)


def log_of(path: Path) -> Path:
    return path.with_name(path.name + "-wal")


def log_index_of(path: Path) -> Path:
    return path.with_name(path.name + "-shm")


def is_in_use(path: Path) -> bool:
    """Whether `path` has a log beside it, or is part of one.

    Ask before opening it as a plain file, as closing that would drop SQLite's locks, and before
    putting another file there, which SQLite would apply the log to.
    """
    name = path.name.removesuffix("-wal").removesuffix("-shm")
    return log_of(path.parent / name).exists() or log_of(path).exists()


def glance(path: Path) -> Database:
    """The file as it lies, without its log. This takes no lock, and changes and leaves nothing."""
    return Database(path, read_only=True, options="immutable=1")


def prepare(path: Path, may_create: bool) -> None:
    """Makes sure that `path` is ours or empty, before SQLite recovers or locks anything there."""
    with _creating, suppress(FileExistsError):
        if may_create and not path.exists():
            make_folder(path.parent, 0o700)
            os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
    if not path.exists():
        raise StorageError(f"Expected a robotmem store at {path}, found no file.")
    if not path.is_file():
        raise _not_a_store(path, "a folder, pipe or device")
    if not os.access(path, os.R_OK):
        raise StorageError(
            f"The store {path} may not be read by this user. A new store is private to its owner: "
            "share it with chmod."
        )
    # A store that is being created, or was when the power went, shows only under a lock.
    with suppress(apsw.NotADBError, apsw.CorruptError), closing(glance(path)) as db:
        if db.pragma("page_count") and db.pragma("application_id") != _APPLICATION_ID:
            raise _not_a_store(path, "another program's database")


def connect(path: Path | None, access: Access, options: str = "") -> Database:
    if path:
        _refuse_inherited(path)
    had_log = path is not None and log_of(path).exists()
    db = Database(path, access.read_only, options)
    try:
        patience = Patience(access.timeout)
        db.set_busy_handler(patience)
        if options == WITHOUT_LOCKS:
            db.pragma("locking_mode", "EXCLUSIVE")
        # If the file turns out not to be ours, closing must not fold its log into it.
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, int(had_log))
        with db:
            version = _format_of(db)
        db.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0)
        _configure(db, access)
        if not version:
            if not access.may_create:
                raise _not_a_store(path, "an empty file")
            db.execute("BEGIN IMMEDIATE")
            if not db.pragma("user_version"):  # Another process may have been first.
                db.execute(statements_of(1, "sqlite")).fetchall()
            db.execute("COMMIT")
        if path is not None and not access.read_only:
            _use_write_ahead_log(db, patience)
    except BaseException:
        db.close()
        raise
    return db


def _refuse_inherited(path: Path) -> None:
    ours = path, path.stat().st_ino
    for db in apsw.connections():
        if isinstance(db, Database) and (db.path, db.inode) == ours and db.pid != os.getpid():
            raise StorageError(
                f"This process was forked in the middle of a call to the store {path}, so its "
                "locks would not hold. Fork outside robotmem's callbacks."
            )


def _format_of(db: Database) -> int:
    """0 for an empty file."""
    if db.pragma("application_id") != _APPLICATION_ID:
        if db.pragma("page_count") or (db.path and db.path.stat().st_size):
            raise _not_a_store(db.path, "another program's file")
        return 0
    version = int(db.pragma("user_version"))
    if version > FORMAT:
        raise StorageError(
            f"{db.path} has format {version}, newer than format {FORMAT}, which "
            "this robotmem reads. Upgrade robotmem. The file was not changed."
        )
    return version


def _configure(db: Database, access: Access) -> None:
    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    db.enable_load_extension(False)
    for name, function in FUNCTIONS.items():
        db.create_scalar_function(name, function)
    db.execute(
        f"""PRAGMA synchronous = {"FULL" if access.durable else "NORMAL"};
        PRAGMA fullfsync = {int(access.durable)};
        PRAGMA checkpoint_fullfsync = ON;
        PRAGMA foreign_keys = ON;
        PRAGMA secure_delete = ON;
        PRAGMA cache_size = -8192;
        PRAGMA journal_size_limit = {LOG_BYTES};"""
    ).fetchall()


def _use_write_ahead_log(db: Database, patience: Patience) -> None:
    while True:
        try:
            db.pragma("journal_mode", "wal")
            return
        except apsw.BusyError:
            # This statement can fail without asking the busy handler.
            if not patience():
                raise


class Damaged(StorageError):
    """The file's pages are not what SQLite wrote."""


def _not_a_store(path: Path | str | None, found: str) -> StorageError:
    return StorageError(
        f"Expected a robotmem store at {path}, found {found}. It was not changed. "
        "Choose another path."
    )


def backup_failed(draft: Path, error: apsw.Error) -> StorageError:
    return StorageError(f"No backup was written in {draft.parent}: {error}. Is the disk full?")


def explained(error: Exception, name: str, timeout: float) -> StorageError:
    match error:
        case apsw.NotADBError():
            return Damaged(*_not_a_store(name, "a file that is not a SQLite database").args)
        case apsw.BusyError():
            return StorageError(
                f"The store {name} stayed locked by another writer for {timeout:g} s. "
                "Nothing was written. Try again, or raise `timeout`."
            )
        case apsw.FullError() | apsw.IOError():
            return StorageError(
                f"The store {name} met a failure of its disk: {error}. "
                "Nothing is half-written. Is the disk full?"
            )
        case apsw.CorruptError():
            return Damaged(
                f"The store {name} is damaged: {error}. "
                "If check(repair=True) cannot mend it, go back to a backup with restore-backup."
            )
    return StorageError(f"The store {name} cannot be used: {error}.")
