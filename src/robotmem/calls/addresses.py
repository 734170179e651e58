"""The arguments that name a store or a file: checking them, and seeing what lies at a path."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from robotmem.core.documents import refusal
from robotmem.core.errors import StorageError, ValidationError
from robotmem.store import is_url
from robotmem.store.sqlite.opening import is_in_use


def address(path: object, name: str = "db") -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        # What was found may be a URL with a password in it.
        raise refusal((name,), "a path", type(path) if "://" in str(path) else path)
    try:
        os.fsencode(text)
        if name == "db":
            require_utf8(text, name)
    except UnicodeEncodeError as error:
        raise refusal((name,), "a path that this system can spell", text[error.start]) from None
    return text


def require_utf8(store: str, name: str) -> None:
    """SQLite and PostgreSQL take no other name for a store."""
    try:
        (store if is_url(store) else os.path.realpath(store)).encode()
    except UnicodeEncodeError as error:
        raise refusal((name,), "a path in UTF-8", error.object[error.start]) from None


def file(path: object) -> Path:
    if is_url(text := address(path, "path")):
        raise ValidationError("path: expected the path of a file, found a URL.")
    try:
        return Path(text).expanduser().resolve()
    except RuntimeError as error:  # an unknown ~user, or a loop of links
        raise refusal(("path",), f"a path that leads somewhere ({error})", text) from None


def default_db() -> str:
    return os.environ.get("ROBOTMEM_DB") or "~/.robotmem/robotmem.db"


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
