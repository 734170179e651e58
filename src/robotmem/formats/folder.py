"""A data set's files, which are a stranger's: they may be damaged, or point anywhere."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from robotmem.core.documents import Document, parse_json, refusal
from robotmem.core.errors import RobotMemError, ValidationError


def inside(folder: Path, name: str | Path) -> Path:
    """The path of one of a resolved folder's files, which need not exist."""
    path = folder / name
    with understood(folder, "the names of files"):
        if not (target := path.resolve()).is_relative_to(folder):
            raise ValidationError(
                f"Expected a path within {folder}, found {str(name)!r}, which leads outside it. "
                "If that is a link that you trust, import a copy made with `cp -rL`."
            )
        if target.exists() and not (target.is_file() or target.is_dir()):
            raise ValidationError(f"Expected a file at {path}, found a pipe or device.")
    return path


@contextmanager
def understood(path: Path, expected: str) -> Iterator[None]:
    """Names the file in whatever its library raises, which for damage can be anything."""
    try:
        yield
    except (RobotMemError, Warning):
        raise
    except FileNotFoundError as error:
        raise ValidationError(f"{error.filename or path} is missing.") from None
    except Exception as error:
        cause = f"no {error}" if type(error) is KeyError else str(error) or type(error).__name__
        raise ValidationError(
            f"{path}: expected {expected}, found one that is damaged, cut short or of another "
            f"kind ({' '.join(cause.split())[:300].rstrip('.')})."
        ) from error


def json_object(path: Path) -> Document:
    with understood(path, "a JSON file in UTF-8"):
        return _object(path.read_text("utf-8"), str(path))


def json_lines(path: Path) -> Iterator[Document]:
    with understood(path, "a JSON Lines file in UTF-8"), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                yield _object(line, f"{path}, line {number}")


def _object(text: str, name: str) -> Document:
    value: Any = parse_json(text, name)
    if not isinstance(value, dict):
        raise refusal((name,), "a JSON object", value)
    return value
