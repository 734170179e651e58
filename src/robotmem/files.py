"""Writing a file so that it is whole or absent, whatever happens."""

import errno
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

if sys.platform != "win32":
    import fcntl

Result = TypeVar("Result")

_BUSY_SECONDS = 5.0 if sys.platform == "win32" else 0.0


@contextmanager
def replacing(path: Path, draft: Path | None = None, mode: int = 0o600) -> Iterator[Path]:
    """An empty file to fill, private by default. It takes the place of `path` once on the disk.

    A caller that holds a lock can name the `draft`, so that those of killed writers do not pile up.
    """
    make_folder(path.parent)
    # The name may be as long as a name can be.
    draft = draft or path.parent / f".{path.name[:50]}.{os.urandom(8).hex()}.part"
    draft.unlink(missing_ok=True)
    draft.touch(mode, exist_ok=False)
    try:
        yield draft
        _sync_path(draft, os.O_RDWR)
        when_free(lambda: draft.replace(path))
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def when_free(action: Callable[[], Result]) -> Result:
    """Windows refuses to replace a file that is open, and to open one that is being replaced."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while time.monotonic() < deadline:
        with suppress(PermissionError):
            return action()
        time.sleep(0.005)
    return action()


def try_lock(file: BinaryIO) -> bool:
    """False if another process has locked it. For work that may be done twice: Windows has none.

    Closing the file unlocks it. A forked child would inherit a lock of the `filelock` package.
    """
    try:
        if sys.platform != "win32":
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:  # Some file systems have no locks.
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """A file that is on the disk is still lost in a power cut if its new folder is not."""
    if not folder.exists():
        missing = [folder, *(parent for parent in folder.parents if not parent.exists())]
        folder.mkdir(mode, parents=True, exist_ok=True)
        for made in missing:
            sync_folder(made.parent)


def sync_tree(folder: Path) -> None:
    for path in (*folder.rglob("*"), folder):
        sync_folder(path) if path.is_dir() else _sync_path(path, os.O_RDWR)


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some file systems cannot, and SQLite goes on too.
        _sync_path(folder, os.O_RDONLY)


def sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # There, `fsync` stops at the drive's cache.
        try:
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
        except OSError as error:  # A network share may not have it.
            if error.errno not in (errno.ENOTSUP, errno.ENOTTY, errno.EINVAL):
                raise
    os.fsync(descriptor)


def _sync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)
