"""Bringing contents up to date, from the saved index if there is one, and saving them."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from enum import IntEnum
from typing import Any

from robotmem.core.errors import StorageError
from robotmem.index.contents import Contents
from robotmem.index.editions import Edition, line_after
from robotmem.index.saved import WORTH_SAVING, IndexFiles
from robotmem.index.table import Key
from robotmem.storage.contract import Result, Store
from robotmem.storage.sql.connection import Cursor
from robotmem.storage.sql.reader import Reader, State

BATCH = 1000
# How long to wait for another process to save the index: several times what that should take.
_PATIENCE, _PATIENCE_FOR_A_ROW = 5.0, 1e-4


def opened(files: IndexFiles, state: State) -> Contents | None:
    if (packed := files.open()) is None:
        return None
    edition, contents = Edition(files, packed), Contents(state, 0)
    # The file is of the store as it is now, and `state` may be from a moment earlier.
    if edition.generation != state.generation:
        return None
    packed.fill(contents)
    contents.descend_from(edition)
    return contents


def catch_up(contents: Contents, read: Callable[..., Any]) -> None:
    """A `read` for each batch. What changes meanwhile is after the new cursor, and comes again."""
    cursor, changes, last_id = read(
        lambda reader: (
            reader.cursor(),
            reader.feed.changes(contents.cursor),
            reader.feed.last_id() if contents.cursor is None else 0,
        )
    )
    done = 0
    while done < last_id and (entries := read(lambda r, i=done: r.feed.entries_after(i, BATCH))):
        contents.put(entries)
        done = entries.id[-1]
    for start in range(0, len(changes.edited), BATCH):
        ids = changes.edited[start : start + BATCH]
        if entries := read(lambda reader, ids=ids: reader.feed.entries(ids)):
            contents.put(entries)
    contents.finish(changes, cursor)


class Hurry(IntEnum):
    NONE = 0
    # It ends a load, unless that will spare later processes the work.
    CLOSING = 1
    INTERRUPTED = 2


class Load:
    """A thread's work. It shares nothing with the contents that answer calls meanwhile."""

    def __init__(self, store: Store, files: IndexFiles | None, hurry: Callable[[], Hurry]):
        self._store, self._files, self._hurry = store, files, hurry
        self._state, self._size, is_signed = store.read(
            lambda reader: (reader.state(), reader.corpus_size(), reader.signature(reader.cursor()))
        )
        # The contents may hold any memory that was there at this cursor.
        self._since: Cursor = 0
        is_worth_it = is_signed and self._size >= WORTH_SAVING
        self._saving = files if files and is_worth_it and files.can_write(self._size) else None

    def run(self, behind: Contents | None, columns: Iterable[Key]) -> Contents | None:
        """Contents with `columns` warm. `behind` is what there was, if it cannot answer now."""
        with ExitStack() as stack:
            if files := self._saving:
                patience = _PATIENCE + _PATIENCE_FOR_A_ROW * self._size
                if not stack.enter_context(files.turn(patience, lambda: bool(self._hurry()))):
                    self._saving = None
            if not (behind or self._saving):
                return None
            # Contents that were in use may hold what was purged, so they are never saved.
            contents = self._found() or (None if self._saving else behind)
            if contents is None or not self._caught_up(contents).serves(self._state):
                contents = self._caught_up(Contents(self._state, self._size))
            if self._saving:
                contents = self._saved(contents, self._saving)
            for field, *kind in columns:
                table = contents.sessions if field.in_session else contents.memories
                table.column(self._values, field, *kind)
        return contents

    def _found(self) -> Contents | None:
        found = opened(self._files, self._state) if self._files else None
        cursor = found.cursor if found else None
        is_tainted = found and self._saving and self._read(lambda r: r.feed.has_purged(cursor))
        return None if is_tainted else found

    def _caught_up(self, contents: Contents) -> Contents:
        if contents.state == self._state:
            self._since = contents.cursor or self._read(Reader.cursor)
            catch_up(contents, self._read)
        return contents

    def _saved(self, contents: Contents, files: IndexFiles) -> Contents:
        # Half, or what one process finds due the next would find due again at once.
        if contents.edition and contents.unsaved < contents.most_unsaved / 2:
            return contents
        contents.settle()
        contents.unsaved = 0
        label = {
            "line": line_after(contents.edition),
            "generation": self._state.generation,
            "rows": len(contents.memories),
        }
        is_saved = files.write(contents, "", label, self._since, contents.cursor)
        return (is_saved and opened(files, self._state)) or contents

    def _values(self, *arguments: Any) -> list[str]:
        return self._read(lambda reader: reader.feed.values(*arguments))

    def _read(self, step: Callable[[Reader], Result]) -> Result:
        def checked(reader: Reader) -> Result:
            bearable = Hurry.CLOSING if self._saving else Hurry.NONE
            if reader.state() != self._state or self._hurry() > bearable:
                raise StorageError("What was being loaded is no longer wanted.")
            return step(reader)

        return self._store.read(checked)
