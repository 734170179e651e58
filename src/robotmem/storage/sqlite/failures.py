"""SQLite's errors in our words."""

from pathlib import Path

import apsw

from robotmem.core.errors import StorageError


class Damaged(StorageError):
    """The file's pages are not what SQLite wrote."""


def not_a_store(path: Path | str | None, found: str) -> StorageError:
    return StorageError(
        f"Expected a robotmem store at {path}, found {found}. It was not changed. "
        "Choose another path."
    )


def backup_failed(draft: Path, error: apsw.Error) -> StorageError:
    return StorageError(f"No backup was written in {draft.parent}: {error}. Is the disk full?")


def explained(error: Exception, name: str, timeout: float) -> StorageError:
    match error:
        case apsw.NotADBError():
            return Damaged(*not_a_store(name, "a file that is not a SQLite database").args)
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
