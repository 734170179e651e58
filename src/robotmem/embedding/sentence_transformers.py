"""Any sentence-transformers model, by name or folder."""

import copy
import hashlib
import importlib.util
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import EmbeddingError, MissingExtraError
from robotmem.embedding import model_thread
from robotmem.embedding.calibration import Scale, calibrate
from robotmem.embedding.download import Download, cache_folder
from robotmem.embedding.lazy import LazyModel
from robotmem.embedding.prompts import Prompts, prompts_of
from robotmem.embedding.protocol import vocabulary_covers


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
        self._threshold = relevance_threshold
        self._has_prompts = True
        self._stored: tuple[str, bytes] | None = None

    def __repr__(self) -> str:
        return f"SentenceTransformerEmbedder({self.name!r})"

    @property
    def relevance_threshold(self) -> float:
        return self._scale().threshold if self._threshold is None else self._threshold

    @property
    def unrelated_similarity(self) -> float:
        return self._scale().unrelated

    def covers(self, text: str) -> bool:
        return _covers(self._source, self._device, text)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return _encode(self._source, self._device, self._prompts().document, texts)

    def embed_queries(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return _encode(self._source, self._device, self._prompts().query, texts)

    def in_keeping_with(self, text: str, vector: bytes) -> "SentenceTransformerEmbedder":
        """This model for a store that holds `vector` for `text`, with or without a prompt.

        A prompt moves every cosine, so memories with one would rank apart from those without.
        """
        kept = copy.copy(self)
        kept._stored = text, vector
        return kept

    def without_prompts(self) -> "SentenceTransformerEmbedder":
        plain = copy.copy(self)
        plain._has_prompts = False
        return plain

    def _prompts(self) -> Prompts:
        return (
            _prompts(self._source, self._device, self._stored) if self._has_prompts else Prompts()
        )

    def _scale(self) -> Scale:
        return _calibrated(self._source, self._device, self._prompts())


class _Loaded(NamedTuple):
    model: Any
    prompts: Prompts


def _encode(
    source: str, device: str, prompt: str | None, texts: Sequence[str]
) -> NDArray[np.float32]:
    encode = _shared_model(source, device).get().model.encode
    vectors = model_thread.run(
        partial(
            encode, list(texts), prompt=prompt, normalize_embeddings=True, show_progress_bar=False
        )
    )
    return np.asarray(vectors, dtype=np.float32)


def _covers(source: str, device: str, text: str) -> bool:
    vocabulary = _vocabulary(source, device)
    return vocabulary_covers(text, len(vocabulary), vocabulary.__contains__)


@cache
def _vocabulary(source: str, device: str) -> frozenset[str]:
    tokenizer = _shared_model(source, device).get().model.tokenizer
    return frozenset(model_thread.run(tokenizer.get_vocab))


@lru_cache(maxsize=256)
def _prompts(source: str, device: str, stored: tuple[str, bytes] | None) -> Prompts:
    prompts = _shared_model(source, device).get().prompts
    if stored is None or prompts.document is None:
        return prompts
    text, vector = stored
    prompted, plain = (_encode(source, device, p, [text])[0] for p in (prompts.document, None))
    is_plain = (plain - prompted) @ np.frombuffer(vector, np.int8, len(plain)) > 0
    return prompts._replace(document=None) if is_plain else prompts


@cache
def _calibrated(source: str, device: str, prompts: Prompts) -> Scale:
    return calibrate(
        partial(_encode, source, device, prompts.query),
        partial(_encode, source, device, prompts.document),
        partial(_covers, source, device),
    )


@cache
def _shared_model(source: str, device: str) -> LazyModel[_Loaded]:
    if Path(source).is_dir():
        return LazyModel(partial(_load, source, Path(source), device))
    hub_cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    # A model once fetched is opened as a folder. Given a name, the hub's client goes to the
    # network even when it is told to use local files only.
    return LazyModel(
        lambda: _load(source, _cached(source, hub_cache), device),
        Download(source, partial(_fetch, source), cache=hub_cache),
    )


def _cached(source: str, hub_cache: str | None) -> Path:
    """The folder of a model that has its weights, found without the seconds that torch takes."""
    repository = cache_folder(source, hub_cache)
    with suppress(OSError):
        folder = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
        if any(file.suffix in (".safetensors", ".bin") for file in folder.rglob("*")):
            return folder
    raise EmbeddingError(f"The model {source} is not cached.")


def _fetch(source: str) -> None:
    """Only the library knows which of a repository's files it needs."""
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(source, device="cpu")


def _load(source: str, folder: Path, device: str) -> _Loaded:
    def load() -> Any:
        from sentence_transformers import SentenceTransformer

        return SentenceTransformer(str(folder), device=device, local_files_only=True)

    try:
        model = model_thread.run(load)
    except Exception as error:  # The hub, torch and safetensors each raise their own.
        raise EmbeddingError(f"The model {source} cannot be loaded: {error}") from error
    # A folder's prompts follow from what it holds, as its name in a store does.
    return _Loaded(
        model, prompts_of("" if folder == Path(source) else source, folder, model.prompts)
    )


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
