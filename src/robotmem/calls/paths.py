"""What lies at a path that a copy is to be written to or read from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robotmem.core.errors import StorageError, ValidationError
from robotmem.store.sqlite.opening import is_in_use


def is_taken(path: Path) -> bool:
    return is_in_use(path) or (path.exists() and (not path.is_file() or path.stat().st_size > 0))


def is_idle_file(path: Path) -> bool:
    return path.is_file() and not is_in_use(path)


def beginning(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(100)


def in_the_way(path: Path, replaceable: str) -> ValidationError:
    return ValidationError(
        f"Expected a new path or {replaceable}, found something else at {path}. "
        "It was not changed. Remove it, or choose another path."
    )


@contextmanager
def file_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(f"The file {path} cannot be used: {error.strerror}.") from error
