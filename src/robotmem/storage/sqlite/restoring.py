"""Putting a draft in the place of a store: page by page, or as a file if that is too damaged."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import apsw

from robotmem.files import replacing
from robotmem.process import no_fork
from robotmem.storage.contract import Access
from robotmem.storage.restoring import give_no_id_up_to, last_id_given
from robotmem.storage.sqlite.connection import SqliteConnection
from robotmem.storage.sqlite.failures import backup_failed
from robotmem.storage.sqlite.opening import Database, connect, log_of
from robotmem.storage.sqlite.strays import clear_strays

# Even a purged memory takes more room than this, and a file that was cut short shows too few.
_BYTES_AN_ID, _FEWEST_IDS = 64, 100_000


@contextmanager
def open_draft(path: Path) -> Iterator[Database]:
    """A file that nobody else uses, so it needs no log."""
    try:
        with no_fork, closing(connect(path, Access(durable=False))) as db:
            db.execute("PRAGMA journal_mode = MEMORY; PRAGMA foreign_keys = OFF").fetchall()
            yield db
    except (apsw.FullError, apsw.IOError) as error:
        raise backup_failed(path, error) from error


def copy_pages(draft: Path, fit: Callable[[Database], None], db: Database) -> None:
    """This needs none of the pages that it replaces to be sound."""
    with open_draft(draft) as source:
        if db.path is None:  # Its one connection is ours already, and cannot read during the copy.
            fit(source)
        with db.backup("main", source, "main") as copy:
            if db.path:
                copy.step(0)  # This takes the writer's lock.
                fit(source)
            copy.step()


def replace_damaged(path: Path, draft: Path) -> Path:
    """Returns where the damaged file is kept, as it may hold what the backup lacks."""
    kept = path.with_name(f"{path.name}.{os.urandom(4).hex()}.damaged")
    size = 0
    for old, new in [(log_of(path), log_of(kept)), (path, kept)]:
        with suppress(FileNotFoundError), replacing(new) as copy:
            size += shutil.copyfile(old, copy).stat().st_size
    with open_draft(draft) as db:
        file = SqliteConnection(db)
        give_no_id_up_to(file, last_id_given(file) + max(size // _BYTES_AN_ID, _FEWEST_IDS))
    with replacing(path) as copy:
        shutil.copyfile(draft, copy)
        shutil.copymode(path, copy)
        if os.name == "posix" and os.geteuid() == 0:  # The robot must still be able to open it.
            os.chown(copy, path.stat().st_uid, path.stat().st_gid)
    with no_fork:
        clear_strays(path, may_write=True)
    return kept
