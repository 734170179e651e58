"""What robotmem raises, and how it warns."""

import sys
import warnings
from importlib import import_module
from typing import Any


class RobotMemError(Exception):
    """Base of every robotmem failure."""


class ValidationError(RobotMemError, ValueError):
    """An argument or an input file is not what the call accepts. Nothing was written."""


def too_many(name: str, most: int, what: str, found: int = 0, advice: str = "") -> ValidationError:
    """Without `found`, for what was not counted to its end."""
    count = f"{found:,}" if found else "more"
    message = f"{name}: expected at most {most:,} {what}, found {count}. {advice}"
    return ValidationError(message.rstrip())


class NotFoundError(RobotMemError, LookupError):
    """No memory or session has the given id."""


class StorageError(RobotMemError):
    """The store cannot be opened, read or written."""


class EmbeddingError(RobotMemError):
    """The model cannot be had, gave unusable vectors, or is not the store's model."""


class MissingExtraError(RobotMemError, ImportError):
    """A feature needs an optional package that is not installed."""

    @classmethod
    def of(cls, feature: str, extra: str) -> "MissingExtraError":
        return cls(
            f"{feature} needs the [{extra}] extra. "
            f'In your clone of robotmem, run: pip install ".[{extra}]"'
        )


def from_extra(module: str, feature: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError.of(feature, extra) from error


class RobotMemWarning(UserWarning):
    """Something works in a reduced way, such as recall without the model."""


def warn(message: str) -> None:
    """At the caller's own line, for which Python shows a message once."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("robotmem."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RobotMemWarning, level)
