"""The model as a store uses it: its vectors are int8, and must be of the store's model."""

from collections.abc import Sequence
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import EmbeddingError
from robotmem.core.passages import is_long, passages
from robotmem.core.records import Model
from robotmem.core.vectors import MOST_NUMBERS, MOST_VECTORS, quantize
from robotmem.embedding import Embedder, SentenceTransformerEmbedder
from robotmem.embedding.checked import CheckedModel, ModelUnavailable
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer


class Encoder(CheckedModel):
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
        return [
            b"".join([whole, *islice(vectors, len(own))])
            for whole, own in zip(wholes, parts, strict=True)
        ]

    def encode_if_possible(
        self, texts: Sequence[str], as_queries: bool = False
    ) -> list[bytes] | None:
        try:
            return self.encode(texts, as_queries)
        except ModelUnavailable as error:
            self.warn_once(error, "writes are kept without vectors and recall uses keywords only")
            return None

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
        self.require_fit(settle_model(writer, self.model))

    def _packed(self, vectors: NDArray[np.float32]) -> NDArray[np.int8]:
        return quantize(vectors)


def encoder_for(embedder: Embedder, reader: Reader) -> Encoder:
    """One whose vectors can be compared with those that the store has."""
    if isinstance(embedder, SentenceTransformerEmbedder) and (oldest := reader.oldest_vector()):
        embedder = embedder.in_keeping_with(*oldest)
    encoder = Encoder(embedder)
    encoder.require_fit(reader.state().model)
    return encoder


def settle_model(writer: Writer, model: Model) -> Model:
    """The store's model, which becomes `model` if it had none."""
    if stored := writer.state().model:
        return stored
    writer.lock("model")
    if stored := writer.state().model:
        return stored
    writer.set_model(model)
    return model
