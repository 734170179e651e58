"""The model as a store uses it, and vectors for what was written while the model was away."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, islice

from robotmem.core.errors import EmbeddingError, StorageError
from robotmem.core.passages import is_long, passages
from robotmem.core.records import Model
from robotmem.core.vectors import MOST_NUMBERS, MOST_VECTORS, quantize
from robotmem.embedding import Embedder, SentenceTransformerEmbedder
from robotmem.embedding.download import DownloadError
from robotmem.embedding.protocol import BATCH, CheckedModel, ModelUnavailable
from robotmem.process import no_fork
from robotmem.store.contract import Store
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer

_LOOK_EVERY_SECONDS = 2.0
# `close` waits for the thread, so the thread does not wait long for other writers.
_QUIET_TIMEOUT = 1.0
_MOST_CACHED = 4096


class Encoder(CheckedModel):
    """Its vectors are int8, and must be of the store's model."""

    # Whether its latest failure was for want of a download.
    is_not_downloaded = False
    _packed = staticmethod(quantize)

    def __init__(self, embedder: Embedder) -> None:
        super().__init__(embedder)
        self._unstored: dict[str, bytes] = {}

    @property
    def model(self) -> Model:
        dimension = self._dimension or len(self.encode(["robot"])[0])
        return Model(self.embedder.name, dimension)

    def encode(self, texts: Sequence[str], as_queries: bool = False) -> list[bytes]:
        wholes = super().encode(texts, as_queries)
        if as_queries or not any(map(is_long, texts)):
            return wholes
        most = min(MOST_VECTORS, MOST_NUMBERS // len(wholes[0])) - 1
        parts = [passages(text, most) for text in texts]
        vectors = iter(super().encode(list(chain.from_iterable(parts))))
        rests = (b"".join(islice(vectors, len(own))) for own in parts)
        return [whole + rest for whole, rest in zip(wholes, rests, strict=True)]

    def encode_if_possible(
        self, texts: Sequence[str], as_queries: bool = False
    ) -> list[bytes] | None:
        try:
            return self.encode(texts, as_queries)
        except ModelUnavailable as error:
            self.is_not_downloaded = isinstance(error.__cause__, DownloadError)
            self.warn_once(error, "writes are kept without vectors and recall uses keywords only")
            return None

    def cached(self, text: str) -> bytes | None:
        """For a text of any length whose vector is not stored, and is asked for again and again."""
        vector = self._unstored.get(text)
        if vector is None and (new := self.encode_if_possible([text])):
            if len(self._unstored) >= _MOST_CACHED:
                self._unstored.clear()
            self._unstored[text] = vector = new[0]
        return vector

    def require_fit(self, stored: Model | None) -> None:
        """Vectors of two models cannot be compared, even if they have one dimension."""
        if stored is None:
            return
        if stored.name != self.embedder.name or self._dimension not in (None, stored.dimension):
            own = f" ({self._dimension} dimensions)" if self._dimension else ""
            raise EmbeddingError(
                f"The store has vectors of {stored.name!r} ({stored.dimension} dimensions), and "
                f"was opened with {self.embedder.name!r}{own}. Open it with its own model, or "
                "open it with embedder=None and convert it with reembed(new_model)."
            )

    def claim(self, writer: Writer) -> None:
        """Call it before writing a vector. The first one settles the store's model."""
        self.require_fit(writer.settle_model(self.model))


def encoder_for(embedder: Embedder, reader: Reader) -> Encoder:
    """One whose vectors can be compared with those that the store has."""
    if isinstance(embedder, SentenceTransformerEmbedder) and (oldest := reader.oldest_vector()):
        embedder = embedder.in_keeping_with(*oldest)
    encoder = Encoder(embedder)
    encoder.require_fit(reader.state().model)
    return encoder


class Backfill:
    """Gives vectors to the memories that have none."""

    def __init__(self, store: Store, encoder: Encoder) -> None:
        self._store = store
        self._encoder = encoder
        self._next_look: float | None = None
        self._thread: threading.Thread | None = None
        self._stopped = False

    def model_failed(self) -> None:
        self._next_look = None
        if self._encoder.is_not_downloaded and self._store.writable:
            self._start(self._fill_once_downloaded)

    def model_worked(self) -> None:
        """The call that waited for the model to load also fills a batch. A thread does the rest."""
        if not self._store.writable or time.monotonic() < (self._next_look or 0):
            return
        just_arrived = self._next_look is None
        self._next_look = time.monotonic() + _LOOK_EVERY_SECONDS
        if just_arrived:
            with suppress(EmbeddingError, StorageError):  # A recall does not wait for a writer.
                self._fill_batch(set(), timeout=0)
        if self._store.read(lambda reader: reader.without_vector(1)):
            self._start(self._fill_quietly)

    def fill(self, timeout: float | None = None) -> int:
        """Fills in all that are missing and that the model takes, and says how many."""
        total = 0
        refused: set[int] = set()
        while not self._stopped and (count := self._fill_batch(refused, timeout)):
            total += count
        return total

    def stop(self) -> None:
        self._stopped, thread = True, self._thread
        if thread and thread is not threading.current_thread() and not no_fork.is_held():
            thread.join()

    def _start(self, fill: Callable[[], None]) -> None:
        if not (self._stopped or (self._thread and self._thread.is_alive())):
            thread = threading.Thread(target=fill, name="robotmem-fill", daemon=True)
            with suppress(RuntimeError):  # No thread can start while Python exits.
                thread.start()
                self._thread = thread

    def _fill_once_downloaded(self) -> None:
        """Asking for the model renews its download, so no call need come to notice it arrive."""
        while self._has_paused():
            try:
                self._encoder.encode(["robot"])
                break
            except EmbeddingError as error:
                if not isinstance(error.__cause__, DownloadError):
                    return
        self._fill_quietly()
        # Again, for a write that had gone without the model and was not stored yet.
        if self._has_paused():
            self._fill_quietly()

    def _has_paused(self) -> bool:
        """False once it is stopped."""
        end = time.monotonic() + _LOOK_EVERY_SECONDS
        while not self._stopped and time.monotonic() < end:
            time.sleep(0.05)
        return not self._stopped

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
