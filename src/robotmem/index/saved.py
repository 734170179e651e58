"""The files in which the index is kept beside its store, and when they may be trusted."""

import os
import re
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from robotmem.core.errors import warn
from robotmem.files import try_lock, when_free
from robotmem.index.packing import Packed, Part, bytes_of, pack
from robotmem.store.contract import Store
from robotmem.store.sql.connection import Cursor
from robotmem.store.sql.reader import Reader

# Fewer rows than this are read from the store in less than 0.1 s.
WORTH_SAVING = 5000

_DRAFT, _LOCK = ".part", ".lock"
_POLL_SECONDS = 0.05
_SPARED_BYTES, _BYTES_A_ROW = 64 << 20, 1000
_SHARED = stat.S_IWGRP | stat.S_IWOTH
# Paths that were used once must not cost memories, so they count only up to this share of the rows.
_PATHS_SHARE = 0.25


class IndexFiles:
    """`<store>-rmindex` has the rows, and `<store>-rmindex-<digest>` the values at one path.

    A file that cannot be read or written is done without.
    """

    def __init__(self, store: Store, path: Path) -> None:
        self._store, self._path = store, path
        self._main = path.with_name(f"{path.name}-rmindex")
        # Each with the process that writes it.
        self._drafts: dict[Path, int] = {}
        self._is_closed = False

    @classmethod
    def of(cls, store: Store) -> "IndexFiles | None":
        return cls(store, store.file) if store.file else None

    def open(self, name: str = "") -> Packed | None:
        """A file of this store's past. One that is not, such as a deleted store's, is removed."""
        packed, may_stay = None, False
        with suppress(OSError):
            with suppress(ValueError):
                candidate = self._read(name)
                is_sound, may_stay = self._store.read(partial(_judge, candidate.label, name))
                packed = candidate if is_sound else None
            if not may_stay and self._is_writable():
                self._file(name).unlink() if name else self.remove()
        return packed

    def close(self) -> None:
        """Gives up what is being written. A thread that is still at work leaves nothing behind."""
        self._is_closed = True
        for path, writer in list(self._drafts.items()):
            if writer == os.getpid():
                with suppress(OSError):
                    path.unlink()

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
                pack(part, stamp | label, partial(self._write_unless_closed, file))
                file.close()
                when_free(lambda: Path(file.name).replace(self._file(name)))
            self._tidy()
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
        """Whether it is this process's turn to save. The others wait, and use what it saved."""
        path, deadline = Path(f"{self._main}{_LOCK}"), time.monotonic() + seconds
        with ExitStack() as stack:
            has_turn = True
            with suppress(OSError):
                file = stack.enter_context(open(path, "ab", opener=_open_privately))
                with suppress(OSError):
                    _guard_like(path, self._path.stat())
                while has_turn and not try_lock(file):
                    time.sleep(_POLL_SECONDS)
                    has_turn = not gives_up() and time.monotonic() < deadline
                if has_turn:
                    self._remove_drafts()
            yield has_turn

    def _read(self, name: str) -> Packed:
        own, found = self._path.stat(), (path := self._file(name)).lstat()
        is_ours = found.st_uid in (own.st_uid, _user()) or own.st_mode & _SHARED
        if not (is_ours and stat.S_ISREG(found.st_mode)):
            raise PermissionError(f"{path} is another user's, or no regular file.")
        return Packed(path)

    def _write_unless_closed(self, file: BinaryIO, data: bytearray) -> None:
        self._require_open()
        file.write(data)

    def _require_open(self) -> None:
        if self._is_closed:
            raise OSError("The store has been closed.")

    @contextmanager
    def _draft(self) -> Iterator[BinaryIO]:
        path = self._main.with_name(f"{self._main.name}-{os.urandom(8).hex()}{_DRAFT}")
        try:
            self._drafts[path] = os.getpid()
            self._require_open()
            with open(path, "xb", opener=_open_privately) as file:
                _guard_like(path, self._path.stat())
                yield file
        finally:
            self._drafts.pop(path, None)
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

    def _remove_drafts(self) -> None:
        """Killed writers leave them."""
        for path in self._files():
            if path.suffix == _DRAFT:
                path.unlink(missing_ok=True)

    def _tidy(self) -> None:
        """Drops the oldest paths once they outweigh the store."""
        room = self._path.stat().st_size
        for path, status in sorted(self._statuses(), key=lambda each: -each[1].st_mtime_ns):
            if path != self._main and path.suffix != _DRAFT:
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
        warn(f"{message}: {error}. Delete that file.")


def _stamp(reader: Reader, cursor: Cursor, name: str) -> dict[str, Any] | None:
    """It names the store as it was at `cursor`, and no copy that has gone another way."""
    state, timeline = reader.state(), reader.db.timeline(cursor)
    found = {"uuid": state.uuid, "generation": state.generation, "version": state.version}
    return found | {"cursor": cursor, "timeline": timeline, "name": name} if timeline else None


def _judge(label: dict[str, Any], name: str, reader: Reader) -> tuple[bool, bool]:
    """Whether a file can be used, and whether it may stay: a purge may have been cut short."""
    stamp = _stamp(reader, label["cursor"], name)
    is_sound = stamp is not None and stamp.items() <= label.items()
    return is_sound, is_sound and not reader.feed.has_purged(label["cursor"])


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


class Checkpoint:
    """One saving of the rows. The next only adds rows, so the paths saved for this serve it too."""

    def __init__(self, files: IndexFiles, rows: Packed) -> None:
        self._files = files
        # The names of the checkpoints that led to this, and last its own.
        self.lineage: list[str] = rows.label["line"]
        self.generation: int = rows.label["generation"]
        self._saved_at: int = rows.label["cursor"]
        # That of the contents. A later path has no values for the rows that were retired since.
        self.cursor: Any = self._saved_at

    def fill(self, column: Part, name: str) -> None:
        packed = self._files.open(name)
        label = packed.label if packed else {}
        if packed and label["line"][-1] in self.lineage and label["cursor"] <= self.cursor:
            packed.fill(column)

    def add(self, column: Part, name: str) -> None:
        label = {"line": self.lineage[-1:], "generation": self.generation}
        self._files.write(column, name, label, self._saved_at)


class Footprint(NamedTuple):
    """How much of the disk the saved index takes, and will take when the store has been pruned.

    Without a saved index it is nothing: a store that nobody searches never gets one.
    """

    bytes_a_memory: float = 0.0

    @classmethod
    def of(cls, files: IndexFiles) -> "Footprint":
        if (rows := files.open()) is None:
            return cls()
        size = min(files.size_bytes(), rows.size * (1 + _PATHS_SHARE))
        return cls(size / rows.label["rows"])

    def bytes_for(self, reader: Reader) -> int:
        count = reader.corpus_size() if self.bytes_a_memory else 0
        return int(self.bytes_a_memory * count) if count >= WORTH_SAVING else 0

    def room_for_store(self, reader: Reader, used: int, limit: float) -> float:
        """What a store of `used` bytes may keep, for it and its index to stay within `limit`."""
        if not (own := self.bytes_for(reader)):
            return limit
        too_small_for_one = used * (WORTH_SAVING - 1) / reader.corpus_size()
        return max(limit * used / (used + own), min(limit, too_small_for_one))
