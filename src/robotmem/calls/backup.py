"""`backup` and `restore_backup`, which upgrades and checks a private copy before all else."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from robotmem.calls.addresses import file_errors, in_the_way, is_idle_file, is_taken, require_utf8
from robotmem.calls.check import examine
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.progress import Progress
from robotmem.core.results import BackedUp, BackupRestored
from robotmem.files import replacing
from robotmem.index.saved import remove_index
from robotmem.store import IN_MEMORY, is_url, open_store
from robotmem.store.contract import Access, Store
from robotmem.store.sqlite.backup import detach, is_backup_of, mark_as_backup, replace_damaged
from robotmem.store.sqlite.opening import Damaged
from robotmem.store.sqlite.store import SqliteStore


def backup(store: Store, path: Path) -> BackedUp:
    require_utf8(str(path), "path")
    with file_errors(path):
        if is_taken(path) and not (is_idle_file(path) and is_backup_of(path, store.identity)):
            raise in_the_way(path, "an earlier backup of this store, unchanged and not in use")
        with replacing(path) as draft:
            store.backup(draft)
            mark_as_backup(draft)
        return {"path": str(path), "size_bytes": path.stat().st_size}


def restore_backup(store: Store, path: Path, progress: Progress) -> BackupRestored:
    store.require_writable()
    with _draft_of(path, store.address, progress) as (draft, result):
        store.restore(draft)
        remove_index(store)
        return result


def restore_backup_at(db: str, path: Path, progress: Progress) -> BackupRestored:
    """Also where the store is missing, or too damaged to open."""
    with _draft_of(path, db, progress) as (draft, result):
        try:
            with closing(open_store(db, Access())) as store:
                store.restore(draft)
                remove_index(store)
        except Damaged:
            damaged = Path(db).expanduser().resolve()
            with file_errors(damaged):
                result["damaged_file"] = str(replace_damaged(damaged, draft))
        return result


@contextmanager
def _draft_of(path: Path, db: str, progress: Progress) -> Iterator[tuple[Path, BackupRestored]]:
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
        result = _copy_checked(path, draft, progress)
        detach(draft)
        yield draft, result


def _copy_checked(path: Path, draft: Path, progress: Progress) -> BackupRestored:
    try:
        with closing(SqliteStore(str(path), Access(read_only=True))) as source:
            source.backup(draft)
        with closing(open_store(str(draft), Access(durable=False))) as copy:
            if problems := examine(copy, progress)[0]:
                raise StorageError(f"It is damaged: {'; '.join(problems)}.")
            counts = copy.read(lambda reader: reader.survey.counts())
    except StorageError as error:
        why = str(error)
        if error.__cause__ and isinstance(error, Damaged):
            why = f"It is damaged, or no backup: {error.__cause__}."
        raise StorageError(f"{path} was not restored, and the store is unchanged. {why}") from error
    memories, sessions = counts["active"], counts["sessions"]
    return {"path": str(path), "memories": memories, "sessions": sessions, "damaged_file": None}
