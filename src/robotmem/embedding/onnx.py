"""The default model: all-MiniLM-L6-v2 in int8, run by onnxruntime."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import EmbeddingError
from robotmem.embedding import protocol
from robotmem.embedding.download import Download, HubFile, LazyModel, cache_folder, sha256
from robotmem.embedding.glossing import glossed
from robotmem.process import without_onnx_telemetry

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
WEIGHTS, TOKENIZER = "onnx/model_quantized.onnx", "tokenizer.json"
_TOKENIZER_SHA256 = "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"
_WEIGHTS_SHA256 = "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"
_PINNED = {
    TOKENIZER: HubFile(TOKENIZER, REVISION, _TOKENIZER_SHA256, 711_661),
    WEIGHTS: HubFile(WEIGHTS, REVISION, _WEIGHTS_SHA256, 22_972_370),
}
_MAX_TOKENS = 256
# The model reads no further, and tokenising the rest of a long text would only cost time.
_MAX_CHARACTERS = 20 * _MAX_TOKENS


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
            return protocol.is_mostly_latin(glossed(text[:_MAX_CHARACTERS]))
        runtime = self._model.get()
        return protocol.vocabulary_covers(text, runtime.token_count, runtime.commonness)

    @property
    def commonness(self) -> Callable[[str], float] | None:
        """Tells words from typos. Another model's tokens may be no list of words."""
        return self._model.get().commonness if self.name == REPOSITORY else None

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        runtime = self._model.get()
        if self.name == REPOSITORY:
            texts = [glossed(text[:_MAX_CHARACTERS]) for text in texts]
        # One text at a time: in an int8 batch, each vector depends a little on its companions.
        return np.array([runtime.embed(text) for text in texts], dtype=np.float32)

    @property
    def _model(self) -> "LazyModel[_Runtime]":
        return _shared_runtime(self.folder)

    def _scale(self) -> protocol.Scale:
        return protocol.DEFAULT_SCALE if self.name == REPOSITORY else _calibrated(self.folder)


class _Runtime:
    def __init__(self, path_of: Callable[[str], Path]) -> None:
        weights, tokenizer = path_of(WEIGHTS), path_of(TOKENIZER)
        with without_onnx_telemetry():
            import onnxruntime
        from tokenizers import Tokenizer

        onnxruntime.disable_telemetry_events()  # For a program that had imported it already.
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
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.token_count = self._tokenizer.get_vocab_size(with_added_tokens=False)

    def commonness(self, token: str) -> float:
        """The default model's tokens are in the order of their frequency."""
        place = self._tokenizer.token_to_id(token)
        return 0.0 if place is None else 1 / (1 + int(place))

    def embed(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(text[:_MAX_CHARACTERS]).ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        inputs = {name: known[name] for name in self._inputs}
        pooled: NDArray[np.float32] = self._session.run(None, inputs)[0][0].sum(axis=0)
        pooled /= np.sqrt(pooled @ pooled)
        return pooled


@cache
def _shared_runtime(folder: Path | None) -> LazyModel[_Runtime]:
    download = None if folder else Download(REPOSITORY, list(_PINNED.values()))
    return LazyModel(partial(_Runtime, folder.joinpath if folder else cached), download)


def cached(name: str) -> Path:
    """The cache's copy of a file of the default model. The right bytes will do in any revision."""
    problem = f"The model {REPOSITORY} is not cached."
    for file in sorted(cache_folder(REPOSITORY).glob(f"snapshots/*/{name}")):
        with suppress(OSError):
            if (found := sha256(file)) == _PINNED[name].sha256:
                return file
            problem = _PINNED[name].mismatch(REPOSITORY, found, f"at {file}")
    raise EmbeddingError(problem)


@cache
def _calibrated(folder: Path) -> protocol.Scale:
    model = OnnxEmbedder(folder)
    return protocol.calibrate(model.embed, model.embed, model.covers)


def _name_of_weights(folder: Path) -> str:
    for name in (WEIGHTS, TOKENIZER):
        if not (folder / name).is_file():
            raise EmbeddingError(
                f"Expected {name} in the model folder {folder}, found no such file. "
                f"Copy {WEIGHTS} and {TOKENIZER} from {REPOSITORY} there."
            )
    if (digest := sha256(folder / WEIGHTS)) != _WEIGHTS_SHA256:
        return f"onnx:{digest[:16]}"
    if (digest := sha256(folder / TOKENIZER)) != _TOKENIZER_SHA256:
        found = _PINNED[TOKENIZER].mismatch(REPOSITORY, digest, f"in {folder}")
        raise EmbeddingError(f"{found} Copy the one that belongs to those weights there.")
    return REPOSITORY
