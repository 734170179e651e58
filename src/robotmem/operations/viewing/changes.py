"""Whether a store has changed since a moment, at a cost that allows asking every second."""

from robotmem.runtime import Runtime
from robotmem.storage.sql.reader import Reader

MARK_PATTERN = r"^\d{1,18}:\d{1,18}(,\d{1,18})*$"


def mark(runtime: Runtime) -> str:
    """Now, for `has_changed`."""
    return runtime.store.read(lambda reader: f"{reader.state().generation}:{reader.cursor()}")


def has_changed(runtime: Runtime, since: str) -> bool:
    """A recall by another process is no change."""
    generation, _, cursor = since.partition(":")

    def read(reader: Reader) -> bool:
        if reader.state().generation != int(generation):  # A prune, or a backup restored.
            return True
        return reader.survey.has_news(cursor if "," in cursor else int(cursor))

    return runtime.store.read(read)
