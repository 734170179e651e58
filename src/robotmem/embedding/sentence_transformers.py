"""Any sentence-transformers model, by name or folder."""

import copy
import hashlib
import importlib.util
import os
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from posixpath import dirname
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import EmbeddingError, MissingExtraError
from robotmem.embedding.download import Download, HubFile, LazyModel, cache_folder
from robotmem.embedding.protocol import Scale, calibrate, vocabulary_covers
from robotmem.process import at_any_exit, no_fork

_Result = TypeVar("_Result")

_FIRST_PID = os.getpid()
# A repository also has the model for other runtimes, in other precisions, and pictures.
_NOT_NEEDED = re.compile(
    r"(^|/)(\.|(onnx|openvino|coreml)/|openvino_|training_args)|\.(fp16|bf16|fp32)[.-]"
    r"|\.(onnx|onnx_data|h5|ot|msgpack|gguf|tflite|pt|pth|ckpt|png|jpe?g|gif|pdf|zip)$"
)
_SAFE, _PICKLED = ".safetensors", ".bin"


class Prompts(NamedTuple):
    query: str | None = None
    document: str | None = None


_E5 = Prompts("query: ", "passage: ")
_E5_NAME = re.compile(r"\be5-(small|base|large)\b(?!.*instruct)", re.IGNORECASE)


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
        return self._model.get().covers(text)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._model.get().encode(self._prompts().document, texts)

    def embed_queries(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return self._model.get().encode(self._prompts().query, texts)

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

    @property
    def _model(self) -> "LazyModel[_Loaded]":
        return _shared_model(self._source, self._device)

    def _prompts(self) -> Prompts:
        return _prompts(self._model.get(), self._stored) if self._has_prompts else Prompts()

    def _scale(self) -> Scale:
        return _calibrated(self._model.get(), self._prompts())


class _Loaded:
    def __init__(self, source: str, folder: Path, device: str) -> None:
        def load() -> Any:
            from sentence_transformers import SentenceTransformer

            model = SentenceTransformer(str(folder), device=device, local_files_only=True)
            return model, frozenset(model.tokenizer.get_vocab())

        try:
            model, tokens = _on_torch_thread(load)
        except Exception as error:  # The hub, torch and safetensors each raise their own.
            raise EmbeddingError(f"The model {source} cannot be loaded: {error}") from error
        # A folder's prompts follow from what it holds, as its name in a store does.
        self.prompts = prompts_of("" if folder == Path(source) else source, folder, model.prompts)
        self.covers = partial(vocabulary_covers, size=len(tokens), has_token=tokens.__contains__)
        self._encode = partial(
            _safe_after_a_fork(model), normalize_embeddings=True, show_progress_bar=False
        )

    def encode(self, prompt: str | None, texts: Sequence[str]) -> NDArray[np.float32]:
        vectors = _on_torch_thread(partial(self._encode, list(texts), prompt=prompt))
        return np.asarray(vectors, dtype=np.float32)


@lru_cache(maxsize=256)
def _prompts(model: _Loaded, stored: tuple[str, bytes] | None) -> Prompts:
    if stored is None or model.prompts.document is None:
        return model.prompts
    text, vector = stored
    prompted, plain = (model.encode(p, [text])[0] for p in (model.prompts.document, None))
    is_plain = (plain - prompted) @ np.frombuffer(vector, np.int8, len(plain)) > 0
    return model.prompts._replace(document=None) if is_plain else model.prompts


@cache
def _calibrated(model: _Loaded, prompts: Prompts) -> Scale:
    as_queries, as_notes = (partial(model.encode, prompt) for prompt in prompts)
    return calibrate(as_queries, as_notes, model.covers)


@cache
def _shared_model(source: str, device: str) -> LazyModel[_Loaded]:
    if Path(source).is_dir():
        return LazyModel(partial(_Loaded, source, Path(source), device))
    hub_cache = os.environ.get("SENTENCE_TRANSFORMERS_HOME")
    # A model once fetched is opened as a folder. Given a name, the hub's client goes to the
    # network even when it is told to use local files only.
    return LazyModel(
        lambda: _Loaded(source, _cached(source, hub_cache), device),
        Download(source, _needed_files, hub_cache),
    )


def _cached(source: str, hub_cache: str | None) -> Path:
    """The folder of a model that has its weights, found without the seconds that torch takes."""
    repository = cache_folder(source, hub_cache)
    with suppress(OSError):
        folder = repository / "snapshots" / (repository / "refs" / "main").read_text().strip()
        if any(file.suffix in (_SAFE, _PICKLED) for file in folder.rglob("*")):
            return folder
    raise EmbeddingError(f"The model {source} is not cached.")


def _needed_files(listed: list[HubFile]) -> list[HubFile]:
    """The weights come last, as they tell that a model is cached. Each folder needs one form."""
    files = [file for file in listed if not _NOT_NEEDED.search(file.name)]
    safe = {dirname(file.name) for file in files if file.name.endswith(_SAFE)}
    needed = (f for f in files if not (f.name.endswith(_PICKLED) and dirname(f.name) in safe))
    return sorted(needed, key=lambda file: file.name.endswith((_SAFE, _PICKLED)))


def _safe_after_a_fork(model: Any) -> Any:
    """The model's `encode`. A fork loses the tokenizers' thread pool.

    They then do without it, unless TOKENIZERS_PARALLELISM tells them to use it, in which case they
    wait for ever. A single text that is not padded gives the pool nothing to do.
    """
    setting = os.environ.get("TOKENIZERS_PARALLELISM", "false").lower()
    if os.getpid() == _FIRST_PID or setting in ("", "off", "false", "f", "no", "n", "0"):
        return model.encode
    if configure := getattr(model.tokenizer, "set_truncation_and_padding", None):

        def without_padding(*arguments: Any, **options: Any) -> None:
            configure(*arguments, **options)
            model.tokenizer.backend_tokenizer.no_padding()

        model.tokenizer.set_truncation_and_padding = without_padding
    return partial(model.encode, batch_size=1)


def prompts_of(name: str, folder: Path, declared: Mapping[str, str | None]) -> Prompts:
    """Those that the model declares. The e5 family and its heirs state theirs only in prose."""
    document = next(filter(None, map(declared.get, ("document", "passage", "corpus"))), None)
    if declared.get("query") or document:
        return Prompts(declared.get("query") or None, document)
    card = folder / "README.md"
    prose = card.read_text("utf-8", "replace") if card.is_file() else ""
    quotes_both = all(re.search(f"[\"'`]{prompt}", prose) for prompt in _E5)
    return _E5 if quotes_both or _E5_NAME.search(name) else Prompts()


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


def _on_torch_thread(work: Callable[[], _Result]) -> _Result:
    """torch runs for us on one thread of each process.

    An OpenMP pool belongs to the thread that first used it. A forked child believes that it still
    has the pool of the thread that forked, and waits for it for ever. A thread that the child
    starts gets a new pool, and the program's own threads never get one from us, so no setting has
    to change.
    """
    outcome: Future[_Result] = Future()
    _jobs_of(os.getpid()).put((work, outcome))
    return outcome.result()


@cache
def _jobs_of(pid: int) -> "SimpleQueue[tuple[Callable[[], Any], Future[Any]]]":
    """Not a ThreadPoolExecutor, which refuses work while Python exits. Recorders write then."""
    jobs: SimpleQueue[Any] = SimpleQueue()

    def serve() -> None:
        for work, outcome in iter(jobs.get, None):
            try:
                with no_fork:
                    result = work()
            except BaseException as error:  # noqa: BLE001 The caller raises it.
                outcome.set_exception(error)
            else:
                outcome.set_result(result)

    threading.Thread(target=serve, name="robotmem-model", daemon=True).start()
    # Ctrl-C can leave the thread at work, and Python aborts if it ends while torch runs.
    at_any_exit(lambda: _on_torch_thread(lambda: None))
    return jobs
