"""Giving vectors to memories that were written while the model was away."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from robotmem.core.errors import EmbeddingError, StorageError
from robotmem.embedding.checked import BATCH, ModelUnavailable
from robotmem.process import no_fork
from robotmem.runtime.encoder import Encoder
from robotmem.storage.contract import Store
from robotmem.storage.sql.writer import Writer

_LOOK_EVERY_SECONDS = 2.0
# `close` waits for the thread, so the thread does not wait long for other writers.
_QUIET_TIMEOUT = 1.0


class Backfill:
    def __init__(self, store: Store, encoder: Encoder) -> None:
        self._store = store
        self._encoder = encoder
        self._next_look: float | None = None
        self._thread: threading.Thread | None = None
        self.stopped = False

    def model_failed(self) -> None:
        self._next_look = None

    def model_worked(self) -> None:
        """The call that waited for the model to load also fills a batch. A thread does the rest."""
        if not self._store.writable or time.monotonic() < (self._next_look or 0):
            return
        just_arrived = self._next_look is None
        self._next_look = time.monotonic() + _LOOK_EVERY_SECONDS
        if self._thread and self._thread.is_alive():
            return
        if just_arrived:
            with suppress(EmbeddingError, StorageError):  # A recall does not wait for a writer.
                self._fill_batch(set(), timeout=0)
        if self._store.read(lambda reader: reader.without_vector(1)):
            self._start(self._fill_quietly)

    def model_arrived(self) -> None:
        """A download has ended, and no call need come to notice."""
        if self._store.writable:
            self._start(self._fill_twice)

    def fill(self, timeout: float | None = None) -> int:
        """Fills in all that are missing and that the model takes, and says how many."""
        total = 0
        refused: set[int] = set()
        while not self.stopped and (count := self._fill_batch(refused, timeout)):
            total += count
        return total

    def stop(self) -> None:
        self.stopped = True
        if (
            self._thread
            and self._thread is not threading.current_thread()
            and not no_fork.is_held()
        ):
            self._thread.join()

    def _start(self, fill: Callable[[], None]) -> None:
        if not (self.stopped or (self._thread and self._thread.is_alive())):
            thread = threading.Thread(target=fill, name="robotmem-fill", daemon=True)
            with suppress(RuntimeError):  # No thread can start while Python exits.
                thread.start()
                self._thread = thread

    def _fill_twice(self) -> None:
        """The second time is for a write that had gone without the model and was not stored yet."""
        self._fill_quietly()
        again = time.monotonic() + _LOOK_EVERY_SECONDS
        while not self.stopped and time.monotonic() < again:
            time.sleep(0.02)
        self._fill_quietly()

    def _fill_quietly(self) -> None:
        with suppress(EmbeddingError, StorageError):  # A later call looks again.
            self.fill(_QUIET_TIMEOUT)

    def _fill_batch(self, refused: set[int], timeout: float | None) -> int:
        rows = self._store.read(lambda reader: reader.without_vector(BATCH + len(refused)))
        missing = {memory_id: text for memory_id, text in rows if memory_id not in refused}
        vectors = self._vectors(missing)
        refused |= missing.keys() - vectors.keys()

        def save(writer: Writer) -> None:
            self._encoder.claim(writer)
            for memory in writer.locked_memories(list(vectors)):
                if memory.version.content == missing[memory.id]:
                    writer.set_vector(memory.id, vectors[memory.id])

        if vectors:
            self._store.write(save, timeout)
        return len(vectors)

    def _vectors(self, texts: dict[int, str]) -> dict[int, bytes]:
        """One text that the model fails on does not hold up the others."""
        with suppress(ModelUnavailable):
            return dict(zip(texts, self._encoder.encode(list(texts.values())), strict=True))
        vectors = {}
        for memory_id, text in texts.items():
            with suppress(ModelUnavailable):
                vectors[memory_id] = self._encoder.encode([text])[0]
        return vectors
