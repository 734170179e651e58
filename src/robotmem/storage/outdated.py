"""Reading a store that is out of date and may not be changed, such as an old backup."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from robotmem.core.errors import StorageError
from robotmem.storage.contract import Access, Fit, Result, Store
from robotmem.storage.migrations import is_outdated, upgrade
from robotmem.storage.sql.connection import Connection
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer
from robotmem.storage.sqlite.store import SqliteStore


class OutdatedStore(Store):
    """Answers from a private, upgraded copy, which is made anew when the store has changed."""

    def __init__(self, store: Store) -> None:
        self.name, self.address, self.writable = store.name, store.address, False
        self.identity = store.identity
        self._store = store
        self._copy: tuple[object, Store] | None = None

    def snapshot(self) -> AbstractContextManager[Reader]:
        mark = self._store.read(lambda r: is_outdated(r) and r.survey.latest_revisions())
        if not mark:
            return self._store.snapshot()
        copy = self._copy
        if copy is None or copy[0] != mark:
            copy = self._copy = mark, self._upgraded_copy()
        return copy[1].snapshot()

    def require_writable(self) -> None:
        self._store.require_writable()

    def write(self, work: Callable[[Writer], Result], timeout: float | None = None) -> Result:
        return self._store.write(work, timeout)

    def reshape(self, work: Callable[[Connection], None], timeout: float) -> None:
        self._store.reshape(work, timeout)

    def backup(self, path: Path) -> None:
        self._store.backup(path)

    def restore(self, draft: Path, fit: Fit) -> None:
        self._store.restore(draft, fit)

    def scrub(self, rewrite: bool) -> None:
        self._store.scrub(rewrite)

    def compact(self) -> None:
        self._store.compact()

    def close(self) -> None:
        self._copy = None
        self._store.close()

    def _upgraded_copy(self) -> Store:
        folder = None
        try:
            folder = tempfile.mkdtemp(prefix="robotmem-")
            self._store.backup(Path(folder, "copy.db"))
            copy = SqliteStore(str(Path(folder, "copy.db")), Access(durable=False))
            copy.reshape(upgrade, 0)
        except BaseException as error:
            if folder:
                shutil.rmtree(folder)
            if isinstance(error, OSError):
                raise StorageError(f"No upgraded copy of {self.name} was made: {error}.") from error
            raise
        weakref.finalize(copy, _remove, folder, os.getpid())
        return copy


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child leaves it to its parent.
        shutil.rmtree(folder, ignore_errors=True)
