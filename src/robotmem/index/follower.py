"""Keeping the index level with the store, and standing aside while it is not."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from robotmem.core.errors import StorageError
from robotmem.index.contents import Contents
from robotmem.index.finder import IndexFinder
from robotmem.index.loading import BATCH, Hurry, Load, catch_up, opened
from robotmem.index.masks import columns_for
from robotmem.index.saved import IndexFiles
from robotmem.index.table import Key
from robotmem.process import no_fork
from robotmem.search.finder import Finder, Selection
from robotmem.storage.contract import Store, repeatable
from robotmem.storage.sql.reader import Reader

# How many of the paths that were used last are warm in contents that were loaded anew.
_WARMED_COLUMNS = 8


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
        self._files = IndexFiles.of(store)
        self._contents: Contents | None = None
        # What the loader leaves for the next call to take.
        self._loaded: Contents | None = None
        self._wanted: dict[Key, None] = {}
        self._lock = threading.Lock()
        self._loader: threading.Thread | None = None
        self._loader_pid = 0
        self._hurry = Hurry.NONE
        self._failure: Exception | None = None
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
                self._take_loaded()
                if self._contents or not self._is_loading():
                    with self._store.snapshot() as reader:
                        if contents := self._level_with(reader):
                            yield Snapshot(reader, partial(IndexFinder, contents, reader.feed))
                            if self._files and contents.unsaved >= contents.most_unsaved:
                                contents.unsaved = 0
                                self._start_loader(None)
                            return
            with self._store.snapshot() as reader:
                yield Snapshot(reader, _Noting(reader, self._wanted))
            # Only now, so that a process that asks once does not share its time with a loader.
            with self._lock:
                if self._contents and not self._loaded:
                    self._start_loader(self._contents)

    def follow_own_write(self) -> None:
        """Spares the next recall the work, where recalls and writes take turns."""
        was_asked, self._was_asked = self._was_asked, False
        if was_asked and self._contents and not no_fork.is_in_a_call():
            # The write is done, so nothing here may fail it. The next recall meets the same fault.
            with no_fork, self._lock, suppress(StorageError):
                if self._contents:
                    self._store.read(self._refresh)

    @repeatable
    def wait_until_ready(self) -> None:
        is_ready = no_fork.is_in_a_call()
        while not is_ready:
            with self.snapshot() as (_, finder):
                is_ready = not isinstance(finder, _Noting)
            self.wait_for_loader()
            failure, self._failure = self._failure, None
            if failure:
                raise failure

    def wait_for_loader(self) -> None:
        loader = self._loader
        if loader and loader is not threading.current_thread() and not no_fork.is_held():
            loader.join()

    def close(self) -> None:
        cause = sys.exc_info()[1] or getattr(sys, "last_value", None)
        self._hurry = Hurry.INTERRUPTED if isinstance(cause, KeyboardInterrupt) else Hurry.CLOSING
        self.wait_for_loader()
        self._contents = self._loaded = None

    def _take_loaded(self) -> None:
        """Before a snapshot is opened, which is then no older than they are."""
        if self._loaded:
            self._contents, self._loaded = self._loaded, None

    def _refresh(self, reader: Reader) -> None:
        if contents := self._level_with(reader):
            contents.memories.refresh(reader.feed.values)

    def _level_with(self, reader: Reader) -> Contents | None:
        """None if they are too far behind."""
        contents, cursor = self._usable_contents(reader), reader.cursor()
        if contents.cursor != cursor:
            # Applying a change costs about ten times what searching one row in SQL does.
            if not reader.feed.is_within(contents.cursor, max(BATCH, contents.size // 10)):
                return None
            self._contents = None  # So that an interrupt cannot leave half a change applied.
            catch_up(contents, lambda step: step(reader))
            self._contents = contents
        return contents

    def _usable_contents(self, reader: Reader) -> Contents:
        contents, state = self._contents, reader.state()
        if contents and contents.serves(state):
            return contents
        self._note_used_columns()
        may_be_saved = contents is None or contents.state != state
        contents = opened(self._files, state) if self._files and may_be_saved else None
        # Another process may have saved it after this snapshot began.
        if not (contents and contents.serves(state) and contents.is_by(reader.cursor())):
            contents = Contents(state, reader.corpus_size())
        self._contents = contents
        return contents

    def _note_used_columns(self) -> None:
        if contents := self._contents:
            used = [*contents.sessions.used(), *contents.memories.used()]
            self._wanted.update(dict.fromkeys(used))

    def _is_loading(self) -> bool:
        return self._loader is not None and self._loader_pid == os.getpid()

    def _start_loader(self, behind: Contents | None) -> None:
        """Under the lock. The loader takes contents that are `behind` for its own."""
        if not self._is_loading() and not self._hurry:
            self._note_used_columns()
            if behind:
                self._contents = None
            self._loader_pid = os.getpid()
            self._loader = threading.Thread(
                target=self._load, args=(behind,), name="robotmem-index", daemon=True
            )
            self._loader.start()

    def _load(self, behind: Contents | None) -> None:
        def wanted() -> Iterator[Key]:
            """As late as can be, since calls go on asking for paths."""
            keys = list(self._wanted)[-_WARMED_COLUMNS:]
            self._wanted.clear()
            yield from keys

        try:
            load = Load(self._store, self._files, lambda: self._hurry)
            self._loaded = load.run(behind, wanted())
        except StorageError:
            return  # The next call starts again, or meets the same failure and raises it.
        except Exception as failure:  # Such as a lack of memory.
            self._failure = failure
            raise
        finally:
            self._loader = None


@dataclass(frozen=True, slots=True)
class _Noting:
    """The database's finder, with a note of the paths that the index will be asked for."""

    reader: Reader
    wanted: dict[Key, None]

    def __call__(self, selection: Selection) -> Finder:
        self.wanted.update(dict.fromkeys(columns_for(selection)))
        return self.reader.finder(selection)
