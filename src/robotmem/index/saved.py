"""The files in which the index is kept beside its store, and when they may be trusted."""

import os
import re
import shutil
import stat
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any

from robotmem.core.errors import RobotMemWarning
from robotmem.files import when_free
from robotmem.forking import no_fork
from robotmem.index.packing import Packed, Part, bytes_of, pack
from robotmem.storage.contract import Store
from robotmem.storage.sql.connection import Cursor
from robotmem.storage.sql.reader import Reader

# Fewer rows than this are read from the store in less than 0.1 s.
WORTH_SAVING = 5000

_DRAFT, _LOCK = ".part", ".lock"
_POLL_SECONDS = 0.05
_SPARED_BYTES, _BYTES_A_ROW = 64 << 20, 1000
_SHARED = stat.S_IWGRP | stat.S_IWOTH


class IndexFiles:
    """`<store>-index` has the rows, and `<store>-index-<digest>` the values at one path.

    A file that cannot be read or written is done without.
    """

    def __init__(self, store: Store, path: Path) -> None:
        self._store, self._path = store, path
        self._main = path.with_name(f"{path.name}-index")

    def open(self, name: str = "") -> Packed | None:
        """A file of this store's past. One that is not, such as a deleted store's, is removed."""
        with suppress(OSError):
            own, found = self._path.stat(), (path := self._file(name)).lstat()
            is_ours = found.st_uid in (own.st_uid, _user()) or own.st_mode & _SHARED
            if not (is_ours and stat.S_ISREG(found.st_mode)):
                return None
            with suppress(ValueError):
                label = (packed := Packed(path)).label
                stamp = self._store.read(lambda reader: _stamp(reader, label["cursor"], name))
                if stamp and stamp.items() <= label.items():
                    if found.st_mode & ~own.st_mode & 0o066:  # The store was made more private.
                        with suppress(OSError):
                            for each in self._files():
                                _guard_like(each, own)
                    return packed
            if self._is_writable():
                path.unlink() if name else self.remove()
        return None

    def write(
        self,
        part: Part,
        name: str,
        line: list[str],
        generation: int,
        since: Cursor,
        cursor: Cursor | None = None,
    ) -> bool:
        """`part` is as of `cursor`, or now. It may hold any memory that was there at `since`."""

        def stamp_if_clean(reader: Reader) -> dict[str, Any] | None:
            if reader.state().generation != generation or reader.feed.has_purged(since):
                return None
            return _stamp(reader, cursor or reader.cursor(), name)

        draft = self._main.with_name(f"{self._main.name}-{os.urandom(8).hex()}{_DRAFT}")
        try:
            if not self.can_write(bytes_of(part) // _BYTES_A_ROW):
                return False
            with open(draft, "x+b", opener=partial(os.open, mode=0o600)) as file:
                _guard_like(draft, self._path.stat())
                # Only now: a purge that this does not see will find the draft, and remove it.
                if not (stamp := self._store.read(stamp_if_clean)):
                    return False
                pack(part, stamp | {"line": line}, file)
            when_free(lambda: draft.replace(self._file(name)))
            self._tidy(drafts_too=not name)
        except OSError:
            return False
        finally:
            with suppress(OSError):
                draft.unlink()
        return True

    def can_write(self, rows: int) -> bool:
        """The index must never take the space that the store's next writes need."""
        with suppress(OSError):
            free = shutil.disk_usage(self._path.parent).free
            return self._is_writable() and free > 2 * _BYTES_A_ROW * rows + _SPARED_BYTES
        return False

    def remove(self) -> None:
        # Again, as a draft may have taken another name meanwhile.
        while files := self._files():
            for path in files:
                when_free(partial(path.unlink, missing_ok=True))

    def size_bytes(self) -> int:
        with suppress(OSError):
            return sum(status.st_size for _, status in self._statuses())
        return 0

    @contextmanager
    def turn(self, seconds: float, gives_up: Callable[[], bool]) -> Iterator[bool]:
        """Whether it is this process's turn to save. The others wait, and map what it saved."""
        from filelock import FileLock, Timeout  # It is slow to import.

        path, deadline = Path(f"{self._main}{_LOCK}"), time.monotonic() + seconds
        lock, has_turn = FileLock(path, blocking=False), False
        try:
            while not has_turn:
                try:
                    with no_fork:
                        lock.acquire()
                    has_turn = True
                    _guard_like(path, self._path.stat())
                except Timeout:
                    if gives_up() or time.monotonic() > deadline:
                        break
                    time.sleep(_POLL_SECONDS)
                except (OSError, NotImplementedError):  # Without locks, work may be done twice.
                    has_turn = True
            yield has_turn
        finally:
            with no_fork, suppress(OSError):
                lock.release()

    def _is_writable(self) -> bool:
        return os.access(self._path, os.W_OK) and os.access(self._path.parent, os.W_OK)

    def _file(self, name: str) -> Path:
        digest = blake2b(name.encode(), digest_size=8).hexdigest()
        return self._main.with_name(f"{self._main.name}-{digest}") if name else self._main

    def _files(self) -> list[Path]:
        """All but the lock, which is empty."""
        pattern = re.compile(rf"{re.escape(self._main.name)}(-[0-9a-f]{{16}}(\{_DRAFT})?)?")
        return [path for path in self._path.parent.iterdir() if pattern.fullmatch(path.name)]

    def _statuses(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self._files():
            with suppress(FileNotFoundError):
                yield path, path.stat()

    def _tidy(self, drafts_too: bool) -> None:
        """Drops what killed writers left, and the oldest paths once they outweigh the rows."""
        room = self._main.stat().st_size
        for path, status in sorted(self._statuses(), key=lambda each: -each[1].st_mtime_ns):
            if path.suffix == _DRAFT:
                is_unwanted = drafts_too
            else:
                room -= status.st_size * (path != self._main)
                is_unwanted = room < 0 and path != self._main
            if is_unwanted:
                path.unlink(missing_ok=True)


def remove_index(store: Store) -> None:
    """For when it holds what the store no longer does."""
    try:
        if store.file:
            IndexFiles(store, store.file).remove()
    except OSError as error:
        message = f"The change is made, but the index of {store.name} may still hold deleted bytes"
        warnings.warn(f"{message}: {error}. Delete that file.", RobotMemWarning, stacklevel=4)


class Edition:
    """One saving of the rows. The next only adds rows, so the paths saved for this one serve it."""

    def __init__(self, files: IndexFiles, rows: Packed) -> None:
        self._files = files
        # The names of the editions that led to this, and last its own.
        self.line: list[str] = rows.label["line"]
        self.generation: int = rows.label["generation"]
        self._saved_at: int = rows.label["cursor"]
        # That of the contents. A later path has no values for the rows that were retired since.
        self.cursor: Any = self._saved_at
        self._mapped = [rows] if rows.is_mapped else []

    def fill(self, column: Part, name: str) -> None:
        packed = self._files.open(name)
        label = packed.label if packed else {}
        if packed and label["line"][-1] in self.line and label["cursor"] <= self.cursor:
            packed.fill(column)
            self._mapped += [packed] if packed.is_mapped else []

    def add(self, column: Part, name: str) -> None:
        self._files.write(column, name, self.line[-1:], self.generation, self._saved_at)

    def was_overwritten(self) -> bool:
        return any(map(Packed.was_overwritten, self._mapped))


def _stamp(reader: Reader, cursor: Cursor, name: str) -> dict[str, Any] | None:
    """It names the store as it was at `cursor`, and no copy that has gone another way."""
    state, signature = reader.state(), reader.signature(cursor)
    found = {"uuid": state.uuid, "generation": state.generation, "version": state.version}
    return found | {"cursor": cursor, "signature": signature, "name": name} if signature else None


def _user() -> int:
    return os.geteuid() if hasattr(os, "geteuid") else 0


def _guard_like(path: Path, store: os.stat_result) -> None:
    """Gives it the store's owner, group and permissions, or fewer where the group is not ours."""
    mode = store.st_mode & 0o666 | 0o600
    if hasattr(os, "chown"):
        try:
            os.chown(path, store.st_uid if _user() == 0 else -1, store.st_gid)
        except PermissionError:
            mode &= ~0o060
    path.chmod(mode)
