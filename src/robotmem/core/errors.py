"""What robotmem raises."""


class RobotMemError(Exception):
    """Base of every robotmem failure."""


class ValidationError(RobotMemError, ValueError):
    """An argument or an input file is not what the call accepts. Nothing was written."""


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


class RobotMemWarning(UserWarning):
    """Something works in a reduced way, such as recall without the model."""
