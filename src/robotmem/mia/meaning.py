"""How close in meaning templates are: by the model's cosine, or else by keywords."""

import base64
import math
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from rank_bm25 import BM25Plus

from robotmem.core.errors import EmbeddingError, RobotMemWarning
from robotmem.embedding import Embedder, understands
from robotmem.mia.cache import Cache
from robotmem.mia.structure.template import ENTITY, NUMBER

Scores = NDArray[np.float64]
Scorer = Callable[[list[int]], Scores]
Choice = TypeVar("Choice")

# Placeholders, and words that one phrasing of a question has and the next leaves out.
_OPTIONAL = frozenset({ENTITY, NUMBER, *"的是有在了", "the", "a", "an", "is", "are", "was", "were"})
_BATCH = 256


class _Fallback:
    """A `with` block that ends early, and says so once, while the model cannot be had."""

    _warned = False

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: object, traceback: object) -> bool:
        if isinstance(error, EmbeddingError) and not self._warned:
            self._warned = True
            warnings.warn(f"Meaning is scored by keywords. {error}", RobotMemWarning, stacklevel=2)
        return isinstance(error, EmbeddingError)


class Vectors:
    """The model's vector for each template, computed once."""

    def __init__(self, embedder: Embedder, cache: Cache) -> None:
        self._embedder = embedder
        self._cache = cache
        self._known: dict[str, NDArray[np.float16]] = {}
        self.or_keywords = _Fallback()

    def stored(self, texts: Sequence[str]) -> list[NDArray[np.float16]]:
        missing = []
        for text in texts:
            if text not in self._known:
                if cached := self._cache.get(self._key(text)):
                    self._known[text] = np.frombuffer(base64.b64decode(cached), "<f2")
                else:
                    missing.append(text)
        # In batches, so that what an interrupted first run has done is kept.
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            vectors = dict(zip(batch, self._embed(batch), strict=True))
            self._known.update(vectors)
            self._cache.add(
                {self._key(t): base64.b64encode(v.tobytes()).decode() for t, v in vectors.items()}
            )
        return [self._known[text] for text in texts]

    def asked(self, text: str) -> NDArray[np.float16]:
        """Not kept, or searching would grow the cache without end."""
        return self._known[text] if text in self._known else self._embed([text])[0]

    def reads(self, text: str) -> bool:
        with self.or_keywords:
            return understands(self._embedder, text)
        return False

    def prepare(self, texts: Sequence[str]) -> bool:
        """Embed those of `texts` that the model reads. False while the model cannot be had."""
        with self.or_keywords:
            self.stored(
                [text for text in texts if text in self._known or understands(self._embedder, text)]
            )
            return True
        return False

    def _key(self, text: str) -> str:
        return f"vector {self._embedder.name} {text}"

    def _embed(self, texts: list[str]) -> NDArray[np.float16]:
        vectors = np.asarray(self._embedder.embed(texts), dtype=np.float32)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not np.isfinite(vectors).all():
            raise EmbeddingError(f"Expected one finite vector a text from {self._embedder.name}.")
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        # Rounded at once to what the cache holds, so that a score is the same with or without it.
        rounded: NDArray[np.float16] = (vectors / np.maximum(lengths, 1e-12)).astype("<f2")
        return rounded


class Meanings:
    """Scores a question's template against `texts`, the templates of one state of the memory."""

    def __init__(self, texts: list[str], vectors: Vectors | None, preload: bool) -> None:
        self._texts = texts
        self._vectors = vectors
        self._preload = preload

    def scoring(self, text: str, choose: Callable[[Scorer], Choice]) -> Choice:
        """What `choose` makes of a function from places in `texts` to scores in 0..1."""
        if self._vectors is not None and self._vectors.reads(text):
            with self._vectors.or_keywords:
                return choose(self._by_cosine(self._vectors, text))
        return choose(self._by_keywords(text))

    def preload(self, text: str) -> None:
        """Embed every template now, if that is wanted and questions like `text` need them."""
        if self._vectors is not None and self._preload and self._vectors.reads(text):
            self._preload = not self._vectors.prepare(self._texts)

    def _by_cosine(self, vectors: Vectors, text: str) -> Scorer:
        asked = vectors.asked(text).astype(np.float32)

        def score(places: list[int]) -> Scores:
            texts = [self._texts[place] for place in places]
            readable = [vectors.reads(text) for text in texts]
            scores = np.zeros(len(places))
            if any(readable):
                rows = vectors.stored([t for t, ok in zip(texts, readable, strict=True) if ok])
                scores[readable] = np.array(rows).astype(np.float32) @ asked
            return scores.clip(0, 1)

        return score

    def _by_keywords(self, text: str) -> Scorer:
        words, corpus = _keywords(text), self._corpus
        # The question's own score, under the memory's statistics. A word that no template has is
        # the rarest of all: left out, it would make a near miss look like a match.
        own = BM25Plus([words], delta=0)
        unseen = math.log(2 * (corpus.corpus_size + 1))
        own.idf, own.avgdl = {word: corpus.idf.get(word, unseen) for word in words}, corpus.avgdl
        best = own.get_scores(words)[0]
        return lambda places: (np.array(corpus.get_batch_scores(words, places)) / best).clip(0, 1)

    @cached_property
    def _corpus(self) -> Any:
        # BM25Okapi's weights are zero or negative in a small memory. These are always positive.
        return BM25Plus([_keywords(text) for text in self._texts], delta=0)


def _keywords(text: str) -> list[str]:
    return [word for word in text.split() if word not in _OPTIONAL] or [text]
