"""The default model: all-MiniLM-L6-v2 in int8, run by onnxruntime."""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import EmbeddingError
from robotmem.embedding import default_files
from robotmem.embedding.calibration import Scale, calibrate
from robotmem.embedding.default_files import REPOSITORY, SHA256, TOKENIZER, WEIGHTS, sha256
from robotmem.embedding.glossing import glossed
from robotmem.embedding.lazy import LazyModel
from robotmem.embedding.protocol import (
    DEFAULT_RELEVANCE_THRESHOLD,
    is_mostly_latin,
    vocabulary_covers,
)

MAX_TOKENS = 256
# The model reads no further, and tokenising the rest of a long text would only cost time.
MAX_CHARACTERS = 20 * MAX_TOKENS
# Ranking was made for this model's cosines as they are.
_DEFAULT_SCALE = Scale(0.0, DEFAULT_RELEVANCE_THRESHOLD)


class OnnxEmbedder:
    """MiniLM from the model hub's cache, or the mean-pooled model in `folder`."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self.folder = None if folder is None else Path(folder).expanduser().resolve()
        self.name = REPOSITORY if self.folder is None else _name_of_weights(self.folder)

    def __repr__(self) -> str:
        return f"OnnxEmbedder({self.name!r})"

    @property
    def relevance_threshold(self) -> float:
        return self._scale().threshold

    @property
    def unrelated_similarity(self) -> float:
        return self._scale().unrelated

    def covers(self, text: str) -> bool:
        if self.name == REPOSITORY:
            return is_mostly_latin(glossed(text[:MAX_CHARACTERS]))
        return _shared_runtime(self.folder).get().covers(text)

    @property
    def commonness(self) -> Callable[[str], float] | None:
        """Tells words from typos. Another model's tokens may be no list of words."""
        return _shared_runtime(self.folder).get().commonness if self.name == REPOSITORY else None

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        runtime = _shared_runtime(self.folder).get()
        if self.name == REPOSITORY:
            texts = [glossed(text[:MAX_CHARACTERS]) for text in texts]
        # One text at a time: in an int8 batch, each vector depends a little on its companions.
        return np.array([runtime.embed(text) for text in texts], dtype=np.float32)

    def _scale(self) -> Scale:
        return _DEFAULT_SCALE if self.name == REPOSITORY else _calibrated(self.folder)


class _Runtime:
    def __init__(self, folder: Path | None) -> None:
        weights, tokenizer = (
            folder / name if folder else default_files.cached(name) for name in (WEIGHTS, TOKENIZER)
        )
        # Left alone, onnxruntime reports to its maker over the network. The variable must be set
        # before the import, and the call is for a program that has imported it already.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # One thread, which is the caller's: the other cores belong to the control loop.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._tokenizer: Any = Tokenizer.from_file(str(tokenizer))
            self._session = onnxruntime.InferenceSession(
                str(weights), options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Neither library has a narrower base class.
            raise EmbeddingError(
                f"The model files in {tokenizer.parent} cannot be loaded: {error}. "
                "Delete them and fetch them again."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._vocabulary_size = self._tokenizer.get_vocab_size(with_added_tokens=False)

    def covers(self, text: str) -> bool:
        return vocabulary_covers(text, self._vocabulary_size, lambda t: self.commonness(t) > 0)

    def commonness(self, token: str) -> float:
        """The default model's tokens are in the order of their frequency."""
        place = self._tokenizer.token_to_id(token)
        return 0.0 if place is None else 1 / (1 + int(place))

    def embed(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(text[:MAX_CHARACTERS]).ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        inputs = {name: known[name] for name in self._inputs}
        pooled: NDArray[np.float32] = self._session.run(None, inputs)[0][0].sum(axis=0)
        pooled /= np.sqrt(pooled @ pooled)
        return pooled


@cache
def _shared_runtime(folder: Path | None) -> LazyModel[_Runtime]:
    return LazyModel(partial(_Runtime, folder), None if folder else default_files.download)


@cache
def _calibrated(folder: Path) -> Scale:
    model = OnnxEmbedder(folder)
    return calibrate(model.embed, model.embed, model.covers)


def _name_of_weights(folder: Path) -> str:
    for name in (WEIGHTS, TOKENIZER):
        if not (folder / name).is_file():
            raise EmbeddingError(
                f"Expected {name} in the model folder {folder}, found no such file. "
                f"Copy {WEIGHTS} and {TOKENIZER} from {REPOSITORY} there."
            )
    if (digest := sha256(folder / WEIGHTS)) != SHA256[WEIGHTS]:
        return f"onnx:{digest[:16]}"
    if sha256(folder / TOKENIZER) != SHA256[TOKENIZER]:
        found = default_files.mismatch(TOKENIZER, folder / TOKENIZER, f"in {folder}")
        raise EmbeddingError(f"{found} Copy the one that belongs to those weights there.")
    return REPOSITORY
