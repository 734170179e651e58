"""`backup` and `restore_backup`, which upgrades and checks a private copy before all else."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from robotmem.calls.addresses import file_errors, in_the_way, is_idle_file, is_taken, require_utf8
from robotmem.calls.check import examine
from robotmem.core import results
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.progress import Progress
from robotmem.files import replacing
from robotmem.index.saved import remove_index
from robotmem.store import IN_MEMORY, is_url, open_store
from robotmem.store.contract import Access, Store
from robotmem.store.sqlite.backup import (
    detach,
    fit_draft,
    is_backup_of,
    is_unchanged_backup,
    mark_as_backup,
    open_draft,
    replace_damaged,
)
from robotmem.store.sqlite.connection import SqliteConnection, name_timeline
from robotmem.store.sqlite.opening import Damaged
from robotmem.store.sqlite.store import SqliteStore


class _Draft(NamedTuple):
    path: Path
    is_backup: bool
    result: results.BackupRestored


def backup(store: Store, path: Path) -> results.BackedUp:
    require_utf8(str(path), "path")
    with file_errors(path):
        uuid = store.identity
        if is_taken(path) and not (is_idle_file(path) and is_backup_of(path, uuid)):
            raise in_the_way(path, "an earlier backup of this store, unchanged and not in use")
        with replacing(path) as draft:
            store.backup(draft)
            mark_as_backup(draft)
        return {"path": str(path), "size_bytes": path.stat().st_size}


def restore_backup(store: Store, path: Path, progress: Progress) -> results.BackupRestored:
    store.require_writable()
    with _draft_of(path, store.address, progress) as draft:
        return _restore(store, draft)


def restore_backup_at(db: str, path: Path, progress: Progress) -> results.BackupRestored:
    """Also where the store is missing, or too damaged to open."""
    with _draft_of(path, db, progress) as draft:
        try:
            with closing(open_store(db, Access())) as store:
                return _restore(store, draft)
        except Damaged:
            damaged = Path(db).expanduser().resolve()
            with file_errors(damaged):
                kept = replace_damaged(damaged, draft.path)
            return {**draft.result, "damaged_file": str(kept)}


def _restore(store: Store, draft: _Draft) -> results.BackupRestored:
    store.restore(draft.path, partial(fit_draft, is_backup=draft.is_backup))
    remove_index(store)
    return draft.result


@contextmanager
def _draft_of(path: Path, db: str, progress: Progress) -> Iterator[_Draft]:
    require_utf8(str(path), "path")
    own = None if is_url(db) or db == IN_MEMORY else Path(db).expanduser().resolve()
    # The temporary folder may be small, or in memory.
    beside = own.parent if own and own.parent.is_dir() else None
    with file_errors(own or path):
        if own and own.exists() and path.exists() and path.samefile(own):
            raise ValidationError(f"path: expected a backup, found the store itself, {path}.")
        folder = tempfile.TemporaryDirectory(".part", ".restore.", beside)
    with folder:
        draft = Path(folder.name, "draft.db")
        counts = _copy_checked(path, draft, progress)
        with open_draft(draft) as opened, opened:
            is_backup = is_unchanged_backup(SqliteConnection(opened))
            detach(SqliteConnection(opened))
            name_timeline(opened, 0)
        result: results.BackupRestored = {
            "path": str(path),
            "memories": counts["active"],
            "sessions": counts["sessions"],
            "damaged_file": None,
        }
        yield _Draft(draft, is_backup, result)


def _copy_checked(path: Path, draft: Path, progress: Progress) -> dict[str, int]:
    """Returns its counts."""
    try:
        with closing(SqliteStore(str(path), Access(read_only=True))) as source:
            source.backup(draft)
        with closing(open_store(str(draft), Access(durable=False))) as copy:
            if problems := examine(copy, progress)[0]:
                raise StorageError(f"It is damaged: {'; '.join(problems)}.")
            return copy.read(lambda reader: reader.survey.counts())
    except StorageError as error:
        cause = (
            f"It is damaged, or no backup: {error.__cause__}."
            if error.__cause__ and isinstance(error, Damaged)
            else error
        )
        raise StorageError(
            f"{path} was not restored, and the store is unchanged. {cause}"
        ) from error
