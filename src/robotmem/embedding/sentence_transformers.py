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
from robotmem.embedding.protocol import DEFAULT_RELEVANCE_THRESHOLD, is_mostly_latin

_CHINESE_SAMPLE = "抓取红色杯子，机械臂缓慢移动"


class SentenceTransformerEmbedder:
    """A model of the sentence-transformers library, run on the CPU unless `device` says so."""

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        device: str = "cpu",
        relevance_threshold: float = DEFAULT_RELEVANCE_THRESHOLD,
    ) -> None:
        if importlib.util.find_spec("sentence_transformers") is None:
            raise MissingExtraError.of(f"The model {str(model)!r}", "sentence-transformers")
        folder = Path(model).expanduser()
        if folder.is_dir():
            self._source, self.name = str(folder.resolve()), _name_of_folder(folder)
        else:
            short = "/" not in str(model)
            self._source = self.name = f"sentence-transformers/{model}" if short else str(model)
        self._device = device
        self.relevance_threshold = relevance_threshold

    def __repr__(self) -> str:
        return f"SentenceTransformerEmbedder({self.name!r})"

    def covers(self, text: str) -> bool:
        """A model reads another script if its tokenizer knows that script's words."""
        if is_mostly_latin(text):
            return True
        tokenizer = self._model().tokenizer
        # English vocabularies hold a few hundred common characters, so the text alone can mislead.
        chinese = any("\u4e00" <= letter <= "\u9fff" for letter in text)
        ids = tokenizer(_CHINESE_SAMPLE if chinese else text[:200])["input_ids"]
        return bool(5 * ids.count(tokenizer.unk_token_id) < len(ids))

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


def _load(source: str, device: str, may_download: bool) -> Any:
    from sentence_transformers import SentenceTransformer

    failure = None
    # The cache comes first, so that a model once fetched never touches the network.
    for offline in (True, False) if may_download else (True,):
        try:
            return SentenceTransformer(source, device=device, local_files_only=offline)
        except (OSError, ValueError, RuntimeError) as error:
            failure = error
    raise EmbeddingError(f"The model {source} cannot be loaded: {failure}") from failure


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
