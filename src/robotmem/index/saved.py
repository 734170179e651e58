"""The files in which the index is kept beside its store, and when they may be trusted."""

import os
import re
import shutil
import stat
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO

from robotmem.core.errors import RobotMemWarning
from robotmem.files import when_free
from robotmem.index.packing import Packed, Part, bytes_of, pack
from robotmem.storage.contract import Store
from robotmem.storage.sql.connection import Cursor
from robotmem.storage.sql.reader import Reader

if sys.platform != "win32":
    import fcntl

# Fewer rows than this are read from the store in less than 0.1 s.
WORTH_SAVING = 5000

_DRAFT, _LOCK = ".part", ".lock"
_POLL_SECONDS = 0.05
_SPARED_BYTES, _BYTES_A_ROW = 64 << 20, 1000
_SHARED = stat.S_IWGRP | stat.S_IWOTH


class IndexFiles:
    """`<store>-rmindex` has the rows, and `<store>-rmindex-<digest>` the values at one path.

    A file that cannot be read or written is done without.
    """

    def __init__(self, store: Store, path: Path) -> None:
        self._store, self._path = store, path
        self._main = path.with_name(f"{path.name}-rmindex")

    @classmethod
    def of(cls, store: Store) -> "IndexFiles | None":
        return cls(store, store.file) if store.file else None

    def open(self, name: str = "") -> Packed | None:
        """A file of this store's past. One that is not, such as a deleted store's, is removed."""
        packed, may_stay = None, False
        with suppress(OSError):
            own, found = self._path.stat(), (path := self._file(name)).lstat()
            is_ours = found.st_uid in (own.st_uid, _user()) or own.st_mode & _SHARED
            if not (is_ours and stat.S_ISREG(found.st_mode)):
                return None
            with suppress(ValueError):
                candidate = Packed(path)
                is_sound, may_stay = self._store.read(partial(_judge, candidate.label, name))
                packed = candidate if is_sound else None
            if not may_stay and self._is_writable():
                path.unlink() if name else self.remove()
        return packed

    def write(
        self,
        part: Part,
        name: str,
        label: dict[str, Any],
        since: Cursor,
        cursor: Cursor | None = None,
    ) -> bool:
        """`part` is as of `cursor`, or now. It may hold any memory that was there at `since`."""

        def stamp_if_clean(reader: Reader) -> dict[str, Any] | None:
            if reader.state().generation != label["generation"] or reader.feed.has_purged(since):
                return None
            return _stamp(reader, cursor or reader.cursor(), name)

        with suppress(OSError):
            is_too_large = name and bytes_of(part) > self._path.stat().st_size
            if is_too_large or not self.can_write(bytes_of(part) // _BYTES_A_ROW):
                return False
            with self._draft() as file:
                # Only now: a purge that this does not see will find the draft, and remove it.
                if not (stamp := self._store.read(stamp_if_clean)):
                    return False
                pack(part, stamp | label, file)
                file.close()
                when_free(lambda: Path(file.name).replace(self._file(name)))
            self._tidy(drafts_too=not name)
            return True
        return False

    def can_write(self, rows: int) -> bool:
        """The index must never take the space that the store's next writes need."""
        with suppress(OSError):
            free = shutil.disk_usage(self._path.parent).free
            if self._is_writable() and free > 2 * _BYTES_A_ROW * rows + _SPARED_BYTES:
                with self._draft():
                    return True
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

    def follow_permissions(self) -> None:
        with suppress(OSError):
            found, own = self._main.stat(), self._path.stat()
            if (found.st_mode & 0o066, found.st_gid) != (own.st_mode & 0o066, own.st_gid):
                for path in self._files():
                    _guard_like(path, own)

    @contextmanager
    def turn(self, seconds: float, gives_up: Callable[[], bool]) -> Iterator[bool]:
        """Whether it is this process's turn to save. The others wait, and map what it saved.

        Where there are no locks, the work may be done twice. The `filelock` package is of no use
        here: its hooks hold up a fork, and a child would inherit its lock.
        """
        path, deadline = Path(f"{self._main}{_LOCK}"), time.monotonic() + seconds
        with ExitStack() as stack:
            has_turn = True
            with suppress(OSError):
                file = stack.enter_context(open(path, "ab", opener=_open_privately))
                with suppress(OSError):
                    _guard_like(path, self._path.stat())
                while has_turn and not _has_locked(file):
                    time.sleep(_POLL_SECONDS)
                    has_turn = not gives_up() and time.monotonic() < deadline
            yield has_turn

    @contextmanager
    def _draft(self) -> Iterator[BinaryIO]:
        path = self._main.with_name(f"{self._main.name}-{os.urandom(8).hex()}{_DRAFT}")
        try:
            with open(path, "x+b", opener=_open_privately) as file:
                _guard_like(path, self._path.stat())
                yield file
        finally:
            path.unlink(missing_ok=True)

    def _is_writable(self) -> bool:
        folder = self._path.parent
        # In a folder such as /tmp, the owner's purge could not remove another user's file.
        if folder.stat().st_mode & stat.S_ISVTX and _user() not in (0, self._path.stat().st_uid):
            return False
        return os.access(self._path, os.W_OK) and os.access(folder, os.W_OK)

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
        """Drops what killed writers left, and the oldest paths once they outweigh the store."""
        room = self._path.stat().st_size
        for path, status in sorted(self._statuses(), key=lambda each: -each[1].st_mtime_ns):
            if path.suffix == _DRAFT:
                if drafts_too:
                    path.unlink(missing_ok=True)
            elif path != self._main:
                if status.st_size > room:
                    path.unlink(missing_ok=True)
                else:
                    room -= status.st_size


def remove_index(store: Store) -> None:
    """For when it holds what the store no longer does."""
    try:
        if store.writable and (files := IndexFiles.of(store)):
            files.remove()
    except OSError as error:
        message = f"The change is made, but the index of {store.name} may still hold deleted bytes"
        warnings.warn(f"{message}: {error}. Delete that file.", RobotMemWarning, stacklevel=4)


def _stamp(reader: Reader, cursor: Cursor, name: str) -> dict[str, Any] | None:
    """It names the store as it was at `cursor`, and no copy that has gone another way."""
    state, signature = reader.state(), reader.signature(cursor)
    found = {"uuid": state.uuid, "generation": state.generation, "version": state.version}
    return found | {"cursor": cursor, "signature": signature, "name": name} if signature else None


def _judge(label: dict[str, Any], name: str, reader: Reader) -> tuple[bool, bool]:
    """Whether a file can be used, and whether it may stay: a purge may have been cut short."""
    stamp = _stamp(reader, label["cursor"], name)
    is_sound = stamp is not None and stamp.items() <= label.items()
    return is_sound, is_sound and not reader.feed.has_purged(label["cursor"])


def _has_locked(file: BinaryIO) -> bool:
    try:
        if sys.platform != "win32":
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0), 0o600)


def _user() -> int:
    return os.geteuid() if hasattr(os, "geteuid") else 0


def _guard_like(path: Path, store: os.stat_result) -> None:
    """Gives it the store's owner, group and permissions, or fewer where the group is not ours."""
    if path.is_symlink():
        return
    mode = store.st_mode & 0o066 | 0o600
    if hasattr(os, "chown"):
        try:
            os.chown(path, store.st_uid if _user() == 0 else -1, store.st_gid)
        except PermissionError:
            mode &= ~0o060
    path.chmod(mode)
