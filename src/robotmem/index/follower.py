"""Keeping the index level with the store: loading it, applying changes, and saving it.

While it is too far behind, a thread works on it and the database answers.
"""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple, cast
from uuid import uuid4

from robotmem.core.errors import StorageError
from robotmem.index.columns import Key
from robotmem.index.contents import Contents
from robotmem.index.finder import IndexFinder
from robotmem.index.saved import WORTH_SAVING, Checkpoint, IndexFiles
from robotmem.process import no_fork
from robotmem.search.finder import Finder, Selection
from robotmem.store.contract import Result, Store, repeatable
from robotmem.store.sql.connection import Cursor
from robotmem.store.sql.reader import Reader, State

# How many of the paths that were used last are warm in contents that were loaded anew.
_WARMED_COLUMNS = 8
# Time for a loader to take its next step and end, so that `close` seldom leaves a thread behind.
_CLOSING_SECONDS = 0.2
_BATCH = 1000
_MOST_ANCESTORS = 32
# How long to wait for another process to save the index: several times what that should take.
_WAIT_SECONDS, _WAIT_SECONDS_A_ROW = 5.0, 1e-4


class Snapshot(NamedTuple):
    reader: Reader
    finder: Callable[[Selection], Finder]


@contextmanager
def unindexed(store: Store) -> Iterator[Snapshot]:
    with store.snapshot() as reader:
        yield Snapshot(reader, reader.finder)


class Index:
    """A call applies a few changes itself. For many, a thread does, and the database answers."""

    def __init__(self, store: Store) -> None:
        # For a command, which has no later call and would never get an index otherwise.
        self.saves_on_close = False
        self._store = store
        self._files = IndexFiles.of(store)
        self._contents: Contents | None = None
        # What the loader leaves for the next call to take.
        self._loaded: Contents | None = None
        self._lock = threading.Lock()
        self._loader: threading.Thread | None = None
        self._loader_pid = 0
        # While it is closing, a load ends at once, unless it spares later processes the work.
        self.is_closing = self.is_closed = False
        self._failure: Exception | None = None

    @contextmanager
    def snapshot(self, lag: int = 0) -> Iterator[Snapshot]:
        """One snapshot of the store, with whichever finder can answer for it now.

        Its finders may know nothing of the `lag` memories that changed last.
        """
        if no_fork.is_in_a_call():  # From a signal handler, whose thread may hold the lock.
            with unindexed(self._store) as snapshot:
                yield snapshot
            return
        with no_fork:
            with self._lock:
                if self._loaded:  # Before the snapshot, which is then no older than they are.
                    self._contents, self._loaded = self._loaded, None
                if self._contents or not self._is_loading():
                    with self._store.snapshot() as reader:
                        if contents := self._level_with(reader, lag):
                            yield Snapshot(reader, partial(IndexFinder, contents, reader.feed))
                            if contents.unsaved >= contents.most_unsaved:
                                contents.unsaved = 0
                                self._start_loader(contents, is_behind=False)
                            return
            with unindexed(self._store) as snapshot:
                yield snapshot
            # Only now, so that a process that asks once does not share its time with a loader.
            with self._lock:
                if self._contents and not self._loaded:
                    self._start_loader(self._contents, is_behind=True)

    @repeatable
    def wait_until_ready(self) -> None:
        is_ready = no_fork.is_in_a_call()
        while not is_ready:
            with self.snapshot() as (reader, finder):
                is_ready = finder != reader.finder
            self.wait_for_loader()
            failure, self._failure = self._failure, None
            if failure:
                raise failure

    def wait_for_loader(self, seconds: float | None = None) -> None:
        loader = self._loader
        if loader and loader is not threading.current_thread() and not no_fork.is_held():
            loader.join(seconds)

    def close(self) -> None:
        """A build is abandoned. Its thread ends at its next step, and writes nothing more."""
        cause = sys.exc_info()[1] or getattr(sys, "last_value", None)
        self.is_closing = True
        try:
            if self.saves_on_close and not isinstance(cause, KeyboardInterrupt):
                self.wait_for_loader()
        finally:
            self.is_closed = True
            if self._files:
                self._files.close()
        self.wait_for_loader(_CLOSING_SECONDS)
        self._contents = self._loaded = None

    def _level_with(self, reader: Reader, lag: int) -> Contents | None:
        """None if they are too far behind."""
        contents, state, feed, disturbed = self._contents, reader.state(), reader.feed, None
        if contents and contents.state.generation < state.generation:
            was = contents.state.generation
            if contents.state == state._replace(generation=was):
                disturbed = feed.disturbed(was, state.generation)
        if not (contents and contents.serves(state if disturbed is None else contents.state)):
            contents, disturbed = self._started(reader), None
            self._contents = contents
        if disturbed is None and (
            contents.cursor == reader.cursor()
            or (lag and contents.size and feed.is_within(contents.cursor, lag))
        ):
            return contents
        # Applying a change costs about ten times what searching one row in SQL does.
        if not feed.is_within(contents.cursor, max(_BATCH, contents.size // 10)):
            return None
        self._contents = None  # So that an interrupt cannot leave half a change applied.
        _catch_up(contents, lambda step: step(reader))
        if disturbed is not None:
            contents.read_again(feed, disturbed)
        contents.state, self._contents = state, contents
        return contents

    def _started(self, reader: Reader) -> Contents:
        """The saved contents, or else empty ones."""
        state = reader.state()
        may_be_saved = self._contents is None or self._contents.state != state
        saved = _opened(self._files, state) if self._files and may_be_saved else None
        # Another process may have saved it after this snapshot began.
        if saved and saved.serves(state) and cast(Any, saved.cursor) <= reader.cursor():
            return saved
        return Contents(state, reader.corpus_size())

    def _is_loading(self) -> bool:
        return self._loader is not None and self._loader_pid == os.getpid()

    def _start_loader(self, contents: Contents, is_behind: bool) -> None:
        """Under the lock. The loader takes contents that are behind for its own."""
        if not self._is_loading() and not self.is_closing:
            used = [*contents.sessions.used(), *contents.memories.used()][-_WARMED_COLUMNS:]
            self._contents, behind = (None, contents) if is_behind else (contents, None)
            self._loader_pid = os.getpid()
            work = partial(self._load, behind, contents.is_outgrown, used)
            self._loader = threading.Thread(target=work, name="robotmem-index", daemon=True)
            self._loader.start()

    def _load(self, behind: Contents | None, is_outgrown: bool, columns: list[Key]) -> None:
        try:
            self._loaded = _Load(self, self._store, self._files).run(behind, is_outgrown, columns)
        except StorageError:
            return  # The next call starts again, or meets the same failure and raises it.
        except Exception as failure:  # Such as a lack of memory.
            self._failure = failure
            raise
        finally:
            self._loader = None


def _opened(files: IndexFiles, state: State) -> Contents | None:
    if (packed := files.open()) is None:
        return None
    checkpoint, contents = Checkpoint(files, packed), Contents(state, 0)
    # The file is of the store as it is now, and `state` may be from a moment earlier.
    if checkpoint.generation != state.generation:
        return None
    packed.fill(contents)
    contents.checkpoint = checkpoint
    for table in (contents.memories, contents.sessions):
        table.origin = checkpoint, len(table)
    return contents


def _catch_up(contents: Contents, read: Callable[..., Any]) -> None:
    """A `read` for each batch. What changes meanwhile is after the new cursor, and comes again."""
    cursor, changes, last_id = read(
        lambda reader: (
            reader.cursor(),
            reader.feed.changes(contents.cursor),
            reader.feed.last_id() if contents.cursor is None else 0,
        )
    )
    done = 0
    while done < last_id and (entries := read(lambda r, i=done: r.feed.entries_after(i, _BATCH))):
        contents.put(entries)
        done = entries.id[-1]
    for start in range(0, len(changes.edited), _BATCH):
        ids = changes.edited[start : start + _BATCH]
        if entries := read(lambda reader, ids=ids: reader.feed.entries(ids)):
            contents.put(entries)
    contents.finish(changes, cursor)


class _Load:
    """A thread's work. It shares nothing with the contents that answer calls meanwhile."""

    def __init__(self, index: Index, store: Store, files: IndexFiles | None) -> None:
        self._index, self._store, self._files = index, store, files
        self._state, self._size, has_timeline = store.read(
            lambda reader: (
                reader.state(),
                reader.corpus_size(),
                reader.db.timeline(reader.cursor()),
            )
        )
        # The contents may hold any memory that was there at this cursor.
        self._since: Cursor = 0
        is_worth_it = has_timeline and self._size >= WORTH_SAVING
        self._saving = files if files and is_worth_it and files.can_write(self._size) else None

    def run(
        self, behind: Contents | None, is_outgrown: bool, columns: Iterable[Key]
    ) -> Contents | None:
        """Contents with `columns` warm. `behind` is what there was, if it cannot answer now."""
        with ExitStack() as stack:
            if files := self._saving:
                seconds = _WAIT_SECONDS + _WAIT_SECONDS_A_ROW * self._size
                if not stack.enter_context(files.turn(seconds, lambda: self._index.is_closing)):
                    self._saving = None
            if not (behind or self._saving or is_outgrown):
                return None
            # Contents that were in use may hold what was purged, so they are never saved.
            contents = self._found() or (None if self._saving else behind)
            if contents is None or not self._caught_up(contents).serves(self._state):
                contents = self._caught_up(Contents(self._state, self._size))
            if contents.is_outgrown:
                contents.settle()
            if self._saving:
                contents = self._saved(contents, self._saving)
            for field, *kind in columns:
                table = contents.sessions if field.in_session else contents.memories
                table.column(self._values, field, *kind)
        return None if self._index.is_closing else contents

    def _found(self) -> Contents | None:
        found = _opened(self._files, self._state) if self._files else None
        cursor = found.cursor if found else None
        is_tainted = found and self._saving and self._read(lambda r: r.feed.has_purged(cursor))
        return None if is_tainted else found

    def _caught_up(self, contents: Contents) -> Contents:
        if contents.state == self._state:
            self._since = contents.cursor or self._read(Reader.cursor)
            _catch_up(contents, self._read)
        return contents

    def _saved(self, contents: Contents, files: IndexFiles) -> Contents:
        # Half, or what one process finds due the next would find due again at once.
        if contents.checkpoint and contents.unsaved < contents.most_unsaved / 2:
            return contents
        contents.settle()
        contents.unsaved = 0
        ancestors = contents.checkpoint.lineage[-_MOST_ANCESTORS:] if contents.checkpoint else []
        line, rows = [*ancestors, uuid4().hex], len(contents.memories)
        label = {"line": line, "generation": self._state.generation, "rows": rows}
        is_saved = files.write(contents, "", label, self._since, contents.cursor)
        return (is_saved and _opened(files, self._state)) or contents

    def _values(self, *arguments: Any) -> list[str]:
        return self._read(lambda reader: reader.feed.values(*arguments))

    def _read(self, step: Callable[[Reader], Result]) -> Result:
        def checked(reader: Reader) -> Result:
            is_stopped = self._index.is_closed if self._saving else self._index.is_closing
            if reader.state() != self._state or is_stopped:
                raise StorageError("What was being loaded is no longer wanted.")
            return step(reader)

        return self._store.read(checked)
