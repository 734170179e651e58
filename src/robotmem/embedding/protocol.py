"""What robotmem asks of a model, and how it checks and uses one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from itertools import filterfalse
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.core.errors import EmbeddingError, warn
from robotmem.core.wordlists import WordLists
from robotmem.embedding.download import WrongFiles

# English models have up to about 50,000 tokens, and multilingual ones twice that or more.
_MULTILINGUAL_TOKENS = 64_000
# English vocabularies hold a few hundred Chinese characters, but not these.
_EVERYDAY_CHINESE = "抓杯机慢"


@runtime_checkable
class Embedder(Protocol):
    """A named function from texts to vectors.

    It may also have `embed_queries(texts)`, `covers(text) -> bool`, `commonness(word) -> float`,
    `relevance_threshold: float` and `unrelated_similarity: float`.
    """

    @property
    def name(self) -> str:
        """Recorded in the store. Two models whose vectors differ must differ in name."""

    def embed(self, texts: Sequence[str]) -> ArrayLike:
        """One row for each text. Raises `EmbeddingError` while the model cannot be had."""


def understands(embedder: Embedder, text: str) -> bool:
    """Whether the model understands the script that `text` is written in."""
    check = getattr(embedder, "covers", None)
    return check is None or bool(check(text))


def vocabulary_covers(text: str, size: int, has_token: Callable[[str], object]) -> bool:
    """Whether a model with a vocabulary of `size` tokens was made for the script of `text`."""
    if size >= _MULTILINGUAL_TOKENS or is_mostly_latin(text):
        return True
    is_chinese = any("\u4e00" <= letter <= "\u9fff" for letter in text)
    return is_chinese and all(map(has_token, _EVERYDAY_CHINESE))


def is_mostly_latin(text: str) -> bool:
    """Whether an English-only model can read `text`."""
    if text.isascii():
        return True
    letters = [letter for letter in text if letter.isalpha()]
    foreign = sum(letter > "\u024f" for letter in letters)
    # One Chinese character says about as much as four Latin letters.
    return bool(letters) and 4 * foreign <= len(letters) - foreign


_Embed: TypeAlias = Callable[[Sequence[str]], NDArray[np.float32]]

_DEVIATIONS = 2.5


class Scale(NamedTuple):
    """The mean cosine of unrelated texts, and one that few of them reach."""

    unrelated: float
    threshold: float


# The default model's, for whose cosines ranking was made.
DEFAULT_SCALE = Scale(0.0, 0.25)


def scale_of(embedder: Embedder) -> Scale:
    unrelated = getattr(embedder, "unrelated_similarity", DEFAULT_SCALE.unrelated)
    threshold = getattr(embedder, "relevance_threshold", DEFAULT_SCALE.threshold)
    return Scale(float(unrelated), float(threshold))


def calibrate(embed_queries: _Embed, embed: _Embed, covers: Callable[[str], bool]) -> Scale:
    """What a model scores for unrelated texts: MiniLM gives them a cosine near 0, and e5 0.75.

    The functions give vectors of length 1.
    """
    texts = WordLists(__name__, "calibration.txt").entries
    cosines = [embed_queries(texts("QUERIES")) @ embed(texts("NOTES")).T]
    if covers(texts("CHINESE_NOTES")[0]):
        chinese = embed_queries(texts("CHINESE_QUERIES")) @ embed(texts("CHINESE_NOTES")).T
        # A model may have the tokens and yet see little difference. English must not suffer then.
        if 1 - chinese.mean() > (1 - cosines[0].mean()) * 2 / 3:
            cosines.append(chinese)
    # Each language counts alike.
    mean = float(np.mean([each.mean() for each in cosines]))
    deviation = float(np.sqrt(np.mean([np.square(each - mean).mean() for each in cosines])))
    return Scale(round(mean, 3), round(mean + _DEVIATIONS * deviation, 3))


BATCH = 128
_CACHED_TEXTS, _CACHED_WORDS = 2048, 4096
_LONGEST_CACHED = 1000


class ModelUnavailable(EmbeddingError):
    pass


class CheckedModel(ABC):
    """A model as the store and MIA use it: cached, checked, and allowed to be away."""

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

    def reads(self, text: str) -> bool:
        return self.reads_ascii if text.isascii() else understands(self.embedder, text)

    # Ask for these only once the model has answered, as some need it.

    @cached_property
    def reads_ascii(self) -> bool:
        return understands(self.embedder, "the robot")

    @cached_property
    def scale(self) -> Scale:
        return scale_of(self.embedder)

    @cached_property
    def commonness(self) -> Callable[[str], float] | None:
        tell = getattr(self.embedder, "commonness", None)
        return tell and lru_cache(_CACHED_WORDS)(tell)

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
