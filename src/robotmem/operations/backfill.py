"""Giving vectors to memories that were written while the model was away."""

import threading
import time
from contextlib import suppress

from robotmem.core.errors import EmbeddingError, StorageError
from robotmem.operations.encoder import BATCH, Encoder
from robotmem.storage.contract import Store
from robotmem.storage.sql.writer import Writer

_LOOK_EVERY_SECONDS = 2.0


class Backfill:
    def __init__(self, store: Store, encoder: Encoder) -> None:
        self._store = store
        self._encoder = encoder
        self._next_look: float | None = None
        self._thread: threading.Thread | None = None
        self._stopped = False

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
            with suppress(StorageError):  # A recall does not wait for another writer.
                self._fill_batch(timeout=0)
        if self._store.read(lambda reader: reader.without_vector(1)):
            self._thread = threading.Thread(target=self._fill_quietly, daemon=True)
            self._thread.start()

    def fill(self) -> int:
        """Fills in all that are missing, and says how many there were."""
        total = 0
        while not self._stopped and (count := self._fill_batch(timeout=None)):
            total += count
        return total

    def stop(self) -> None:
        self._stopped = True
        if self._thread and self._thread is not threading.current_thread():
            self._thread.join()

    def _fill_quietly(self) -> None:
        with suppress(EmbeddingError, StorageError):  # A later call looks again.
            self.fill()

    def _fill_batch(self, timeout: float | None) -> int:
        missing = dict(self._store.read(lambda reader: reader.without_vector(BATCH)))
        if not missing:
            return 0
        vectors = dict(zip(missing, self._encoder.encode(list(missing.values())), strict=True))

        def save(writer: Writer) -> None:
            self._encoder.claim(writer)
            for memory in writer.locked_memories(list(missing)):
                if memory.version.content == missing[memory.id]:
                    writer.set_vector(memory.id, vectors[memory.id])

        self._store.write(save, timeout)
        return len(missing)
