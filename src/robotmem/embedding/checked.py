"""A model as the store and MIA use it: cached, checked, and allowed to be away."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import EmbeddingError, warn
from robotmem.embedding.download import WrongFiles
from robotmem.embedding.protocol import Embedder

BATCH = 128
_CACHED_TEXTS = 2048
_LONGEST_CACHED = 1000


class ModelUnavailable(EmbeddingError):
    pass


class CheckedModel(ABC):
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self._dimension: int | None = None
        # Control loops repeat their queries and their notes.
        self._notes: dict[str, bytes] = {}
        self._queries = {} if hasattr(embedder, "embed_queries") else self._notes
        self._warned: set[bool] = set()

    def encode(self, texts: Sequence[str], as_queries: bool = False) -> list[bytes]:
        cache = self._queries if as_queries else self._notes
        vectors: dict[str, Any] = dict(zip(texts, map(cache.get, texts), strict=True))
        new = list(filterfalse(vectors.get, vectors))
        for start in range(0, len(new), BATCH):
            batch = new[start : start + BATCH]
            vectors.update(zip(batch, self._embed(batch, as_queries), strict=True))
        if len(cache) > _CACHED_TEXTS:
            cache.clear()
        for text in new[-BATCH:]:
            if len(text) <= _LONGEST_CACHED:
                cache[text] = vectors[text]
        return list(map(vectors.__getitem__, texts))

    def warn_once(self, error: EmbeddingError, meanwhile: str) -> None:
        # That a download was refused is news to one who was told that the hub is silent.
        if (refused := isinstance(error.__cause__, WrongFiles)) not in self._warned:
            self._warned.add(refused)
            warn(f"{error} Until the model is back, {meanwhile}.")

    @abstractmethod
    def _packed(self, vectors: NDArray[np.float32]) -> NDArray[Any]:
        """The model's rows in the form that they are kept in."""

    def _embed(self, texts: list[str], as_queries: bool) -> list[bytes]:
        name, embed = self.embedder.name, self.embedder.embed
        if as_queries:
            embed = getattr(self.embedder, "embed_queries", embed)
        try:
            answer = embed(texts)
        except EmbeddingError as error:
            raise ModelUnavailable(str(error)) from error
        except Exception as error:  # A user's model may fail in any way. The write must not.
            raise ModelUnavailable(f"The model {name!r} failed: {error!r}.") from error
        try:
            vectors = np.asarray(answer, np.float32)
        except (TypeError, ValueError) as error:
            raise EmbeddingError(f"Expected an array from the model {name!r}: {error}.") from None
        dimension = self._dimension or (vectors.shape[-1] if vectors.ndim else 0)
        if not dimension or vectors.shape != (len(texts), dimension):
            raise EmbeddingError(
                f"Expected an array of shape ({len(texts)}, {self._dimension or 'dimensions'}) "
                f"from the model {name!r}, found {vectors.shape}."
            )
        if not np.logical_and.reduce(np.isfinite(vectors), None):
            raise EmbeddingError(f"Expected finite numbers from the model {name!r}, found NaN.")
        self._dimension = dimension
        return list(map(np.ndarray.tobytes, self._packed(vectors)))
