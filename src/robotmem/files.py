"""Writing a file so that it is whole or absent, whatever happens."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A private, empty file to fill. It takes the place of `path` once it is on the disk."""
    make_folder(path.parent)
    prefix = f".{path.name[:50]}."  # The name may be as long as a name can be.
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=prefix, suffix=".part")
    os.close(descriptor)
    draft = Path(name)
    try:
        yield draft
        _sync(draft, os.O_RDWR)
        draft.replace(path)
        sync_folder(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """A file that is on the disk is still lost in a power cut if its new folder is not."""
    if not folder.exists():
        missing = [folder, *(parent for parent in folder.parents if not parent.exists())]
        folder.mkdir(mode, parents=True, exist_ok=True)
        for made in missing:
            sync_folder(made.parent)


def sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows and some file systems cannot, and SQLite goes on too.
        _sync(folder, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
