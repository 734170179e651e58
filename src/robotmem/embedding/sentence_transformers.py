"""Any sentence-transformers model, by name or folder."""

import hashlib
import importlib.util
import os
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import EmbeddingError, MissingExtraError
from robotmem.embedding.lazy import LazyModel
from robotmem.embedding.protocol import DEFAULT_RELEVANCE_THRESHOLD, vocabulary_covers

# This model gives unrelated texts higher cosines than MiniLM does. See docs/models.md.
_RELEVANCE_THRESHOLDS = {"sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": 0.4}


class SentenceTransformerEmbedder:
    """A model of the sentence-transformers library, run on the CPU unless `device` says so."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        device: str = "cpu",
        relevance_threshold: float | None = None,
    ) -> None:
        folder = Path(model).expanduser()
        if folder.is_dir():
            self._source, self.name = str(folder.resolve()), _name_of_folder(folder)
        else:
            short = "/" not in str(model)
            self._source = self.name = f"sentence-transformers/{model}" if short else str(model)
        if importlib.util.find_spec("sentence_transformers") is None:
            raise MissingExtraError.of(f"The model {str(model)!r}", "sentence-transformers")
        self._device = device
        if relevance_threshold is None:
            relevance_threshold = _RELEVANCE_THRESHOLDS.get(self.name, DEFAULT_RELEVANCE_THRESHOLD)
        self.relevance_threshold = relevance_threshold

    def __repr__(self) -> str:
        return f"SentenceTransformerEmbedder({self.name!r})"

    def covers(self, text: str) -> bool:
        vocabulary = _vocabulary(self._source, self._device)
        return vocabulary_covers(text, len(vocabulary), vocabulary.__contains__)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = self._model().encode(
            list(texts), normalize_embeddings=True, show_progress_bar=False
        )
        return np.asarray(vectors, dtype=np.float32)

    def _model(self) -> Any:
        return _shared_model(self._source, self._device).get()


@cache
def _shared_model(source: str, device: str) -> LazyModel[Any]:
    return LazyModel(partial(_load, source, device))


@cache
def _vocabulary(source: str, device: str) -> frozenset[str]:
    return frozenset(_shared_model(source, device).get().tokenizer.get_vocab())


def _load(source: str, device: str, may_download: bool) -> Any:
    # A model once fetched is opened as a folder. Given a name, the hub's client goes to the
    # network even when it is told to use local files only.
    try:
        return _open(_local_folder(source), device)
    except EmbeddingError:
        if not may_download or Path(source).is_dir():
            raise
    return _open(source, device)


def _local_folder(source: str) -> str:
    import huggingface_hub

    if Path(source).is_dir():
        return source
    try:
        for name in ("modules.json", "config.json"):
            if isinstance(cached := huggingface_hub.try_to_load_from_cache(source, name), str):
                return str(Path(cached).parent)
    except ValueError as error:
        raise EmbeddingError(f"Expected a model's name or folder, found {source!r}.") from error
    raise EmbeddingError(f"The model {source} is not cached. Connect once to fetch it.")


def _open(source: str, device: str) -> Any:
    from sentence_transformers import SentenceTransformer

    try:
        return SentenceTransformer(source, device=device, local_files_only=Path(source).is_dir())
    except Exception as error:  # The hub, torch and safetensors each raise their own.
        raise EmbeddingError(f"The model {source} cannot be loaded: {error}") from error


def _name_of_folder(folder: Path) -> str:
    """A name that follows the weights, wherever the folder is and whatever it is called."""
    weights = sorted(folder.glob("*.safetensors")) or sorted(folder.glob("*.bin"))
    if not weights:
        raise EmbeddingError(
            f"Expected a model in {folder}, found no *.safetensors, *.bin or "
            "onnx/model_quantized.onnx there."
        )
    digest = hashlib.sha256()
    for path in weights:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
    return f"sentence-transformers:{digest.hexdigest()[:16]}"
