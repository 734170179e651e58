"""Keeping the index level with the store, and standing aside while it is not."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from robotmem.core.errors import StorageError
from robotmem.forking import no_fork
from robotmem.index.contents import Contents
from robotmem.index.finder import IndexFinder
from robotmem.search.finder import Finder
from robotmem.search.selection import Selection
from robotmem.storage.contract import Result, Store, repeatable
from robotmem.storage.sql.reader import Reader

_BATCH = 1000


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
        self._store = store
        self._contents: Contents | None = None
        self._lock = threading.Lock()
        # While it runs, the loader owns the contents.
        self._loader: threading.Thread | None = None
        self._loader_pid = 0
        self._closed = False
        self._was_asked = False

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """One snapshot of the store, with whichever finder can answer for it now."""
        self._was_asked = True
        if no_fork.is_in_a_call():  # From a signal handler, whose thread may hold the lock.
            with unindexed(self._store) as snapshot:
                yield snapshot
            return
        with no_fork:
            with self._lock:
                if not self._is_loading():
                    with self._store.snapshot() as reader:
                        if contents := self._level_with(reader):
                            yield Snapshot(reader, partial(IndexFinder, contents, reader.feed))
                            return
            with unindexed(self._store) as snapshot:
                yield snapshot
            # Only now, so that a process that asks once does not share its time with a loader.
            self._start_loader()

    def follow_own_write(self) -> None:
        """Spares the next recall the work, where recalls and writes take turns."""
        was_asked, self._was_asked = self._was_asked, False
        if was_asked and self._contents and not no_fork.is_in_a_call():
            # The write is done, so nothing here may fail it. The next recall meets the same fault.
            with no_fork, self._lock, suppress(StorageError):
                if not self._is_loading():
                    self._store.read(self._refresh)

    @repeatable
    def wait_until_ready(self) -> None:
        while not no_fork.is_in_a_call():
            with self.snapshot() as (reader, finder):
                if finder != reader.finder:
                    return
            if loader := self._loader:
                loader.join()

    def close(self) -> None:
        self._closed = True
        loader = self._loader
        if loader and loader is not threading.current_thread() and not no_fork.is_held():
            loader.join()
        self._contents = None

    def _refresh(self, reader: Reader) -> None:
        if contents := self._level_with(reader):
            contents.memories.refresh(reader.feed)

    def _level_with(self, reader: Reader) -> Contents | None:
        """None if they are too far behind."""
        contents, cursor = self._usable_contents(reader), reader.cursor()
        if contents.cursor != cursor:
            # Applying a change costs about ten times what searching one row in SQL does.
            if not reader.feed.is_within(contents.cursor, max(_BATCH, contents.size // 10)):
                return None
            self._contents = None  # So that an interrupt cannot leave half a change applied.
            for _ in _catch_up(contents, lambda step: step(reader)):
                pass
            self._contents = contents
        return contents

    def _usable_contents(self, reader: Reader) -> Contents:
        contents, state = self._contents, reader.state()
        if contents is None or contents.state != state or contents.is_mostly_retired:
            contents = self._contents = Contents(state, reader.corpus_size())
        return contents

    def _is_loading(self) -> bool:
        return self._loader is not None and self._loader_pid == os.getpid()

    def _start_loader(self) -> None:
        with self._lock:
            if not self._is_loading() and not self._closed and self._contents:
                contents, self._contents = self._contents, None
                self._loader_pid = os.getpid()
                self._loader = threading.Thread(
                    target=self._load, args=(contents,), name="robotmem-index", daemon=True
                )
                self._loader.start()

    def _load(self, contents: Contents) -> None:
        def in_a_snapshot(step: Callable[[Reader], Result]) -> Result:
            def checked(reader: Reader) -> Result:
                if reader.state() != contents.state:
                    raise StorageError("The store is no longer what was being loaded.")
                return step(reader)

            return self._store.read(checked)

        try:
            for _ in _catch_up(contents, in_a_snapshot):
                if self._closed:
                    return
            self._contents = contents
        except StorageError:
            return  # The next call starts again, or meets the same failure and raises it.
        finally:
            self._loader = None


def _catch_up(contents: Contents, read: Callable[..., Any]) -> Iterator[None]:
    """One batch at each step. What changes meanwhile is after the new cursor, and comes again."""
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
        yield
    for start in range(0, len(changes.edited), _BATCH):
        ids = changes.edited[start : start + _BATCH]
        if entries := read(lambda reader, ids=ids: reader.feed.entries(ids)):
            contents.put(entries)
        yield
    contents.finish(changes, cursor)
