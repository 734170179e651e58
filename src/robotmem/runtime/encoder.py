"""The model as a store uses it: cached, checked, and allowed to be away."""

import warnings
from collections.abc import Sequence

import numpy as np

from robotmem.core.errors import EmbeddingError, RobotMemWarning
from robotmem.core.records import Model
from robotmem.core.vectors import quantize
from robotmem.embedding import Embedder
from robotmem.storage.sql.writer import Writer

BATCH = 128
_CACHED_TEXTS = 2048
_LONGEST_CACHED = 1000


class ModelUnavailable(EmbeddingError):
    pass


class Encoder:
    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self._dimension: int | None = None
        # Control loops repeat their queries and their notes.
        self._cache: dict[str, bytes] = {}
        self._warned = False

    @property
    def model(self) -> Model:
        dimension = self._dimension or len(self.encode(["robot"])[0])
        return Model(self.embedder.name, dimension)

    def encode(self, texts: Sequence[str]) -> list[bytes]:
        vectors = {text: self._cache.get(text, b"") for text in texts}
        new = [text for text, vector in vectors.items() if not vector]
        for start in range(0, len(new), BATCH):
            batch = new[start : start + BATCH]
            vectors.update(zip(batch, self._embed(batch), strict=True))
        if len(self._cache) > _CACHED_TEXTS:
            self._cache = {}
        self._cache.update((t, vectors[t]) for t in new[-BATCH:] if len(t) <= _LONGEST_CACHED)
        return [vectors[text] for text in texts]

    def encode_if_possible(self, texts: Sequence[str]) -> list[bytes] | None:
        try:
            return self.encode(texts)
        except ModelUnavailable as error:
            if not self._warned:
                self._warned = True
                warnings.warn(
                    f"{error} Until the model is back, writes are kept without vectors and recall "
                    "uses keywords only.",
                    RobotMemWarning,
                    stacklevel=2,
                )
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

    def _embed(self, texts: list[str]) -> list[bytes]:
        name = self.embedder.name
        try:
            answer = self.embedder.embed(texts)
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
        if not np.isfinite(vectors).all():
            raise EmbeddingError(f"Expected finite numbers from the model {name!r}, found NaN.")
        self._dimension = dimension
        return [vector.tobytes() for vector in quantize(vectors)]


def settle_model(writer: Writer, model: Model) -> Model:
    """The store's model, which becomes `model` if it had none."""
    if stored := writer.state().model:
        return stored
    writer.lock("model")
    if stored := writer.state().model:
        return stored
    writer.set_model(model)
    return model
