"""Checking what callers and the environment pass in."""

import os
from pathlib import Path

from robotmem.core.documents import refusal
from robotmem.core.errors import ValidationError

MAX_QUESTION = 10_000
MAX_TEXT = 1_000_000

PathArgument = str | os.PathLike[str] | None


def text(name: str, value: object, limit: int = MAX_TEXT) -> str:
    """`value`, if it is text that says something and that UTF-8 can hold."""
    if not isinstance(value, str) or not value.strip():
        raise refusal((name,), "text that is not blank", value)
    if len(value) > limit:
        raise ValidationError(
            f"{name}: expected at most {limit:,} characters, found {len(value):,}. Shorten it."
        )
    try:
        value.encode()
    except UnicodeEncodeError:
        raise refusal((name,), "valid Unicode (is the text in UTF-8?)", value) from None
    return value


def question(value: object) -> str:
    return text("question", value, MAX_QUESTION)


def count(name: str, value: object) -> int:
    """A whole number from 0 up. JSON does not tell 3 from 3.0."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or value < 0:
        raise refusal((name,), "a whole number, 0 or more", value)
    return value


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise refusal((name,), "true or false", value)
    return value


def variable(name: str) -> str | None:
    """A blank variable is an unset one, as `export NAME=` means it to be."""
    return os.environ.get(name, "").strip() or None


def file_path(argument: PathArgument, name: str, default: str) -> Path:
    """The real path, so that a later `chdir` or a symbolic link does not split the file in two."""
    chosen = (variable(name) or default) if argument is None else argument
    if not isinstance(chosen, str | os.PathLike) or not str(chosen).strip() or "\0" in str(chosen):
        raise refusal(("path",), "the path of a file", chosen)
    return Path(os.path.realpath(os.path.expanduser(chosen)))  # noqa: PTH111
