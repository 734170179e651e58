"""How close in meaning templates are: by the model's cosine, or else by keywords."""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from heapq import heapify, heappop
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rank_bm25 import BM25Plus

from robotmem.core.dictionary import is_chinese
from robotmem.core.errors import EmbeddingError
from robotmem.embedding import Embedder, SentenceTransformerEmbedder, understands
from robotmem.embedding.checked import BATCH, CheckedModel
from robotmem.embedding.onnx import REPOSITORY
from robotmem.mia.cache import Cache
from robotmem.mia.structure.template import ENTITY, NUMBER

Scores = NDArray[np.float64]
Scorer = Callable[[list[int]], Scores]

MEANING_WEIGHT = 0.2

# Placeholders, and words that one phrasing of a question has and the next leaves out.
_OPTIONAL = frozenset({ENTITY, NUMBER, *"的是有在了", "the", "a", "an", "is", "are", "was", "were"})
_HALF = "<f2"


class Vectors(CheckedModel):
    """The model's vector for each stored template, computed once."""

    def __init__(self, embedder: Embedder, file: Cache) -> None:
        # Prompts tell a query from a document, and here one question is compared with another.
        if isinstance(embedder, SentenceTransformerEmbedder):
            embedder = embedder.without_prompts()
        super().__init__(embedder)
        self._file = file
        self._known: dict[str, bytes] = {}

    def asked(self, text: str) -> bytes:
        """It stays out of the file, or searching would grow that without end."""
        return self._known.get(text) or self.encode([text])[0]

    def cosines(self, asked: bytes, templates: list[str]) -> NDArray[np.float32]:
        self._keep(templates)
        joined = b"".join([asked, *map(self._known.__getitem__, templates)])
        rows = np.frombuffer(joined, _HALF).astype(np.float32).reshape(1 + len(templates), -1)
        cosines: NDArray[np.float32] = rows[1:] @ rows[0]
        return cosines

    def reads(self, text: str) -> bool:
        with self.or_keywords():
            return understands(self.embedder, text)
        return False

    def can_embed(self, text: str) -> bool:
        """A vector at hand answers that, without the model having to read the text again."""
        if text not in self._known and (cached := self._file.get(self._key(text))):
            self._known[text] = b64decode(cached)
        return text in self._known or understands(self.embedder, text)

    def prepare(self, texts: Sequence[str]) -> bool:
        """Embed those of `texts` that the model reads. False while the model cannot be had."""
        with self.or_keywords():
            self._keep([text for text in texts if self.can_embed(text)])
            return True
        return False

    @contextmanager
    def or_keywords(self) -> Iterator[None]:
        """A `with` block that ends early while the model cannot be had."""
        try:
            yield
        except EmbeddingError as error:
            self.warn_once(error, "meaning is scored by keywords")

    def _keep(self, texts: list[str]) -> None:
        missing = [text for text in texts if text not in self._known]
        # In batches, so that what an interrupted first run has done is kept.
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            self._known.update(zip(batch, self.encode(batch), strict=True))
            self._file.add({self._key(t): b64encode(self._known[t]).decode() for t in batch})

    def _key(self, text: str) -> str:
        return f"vector {self.embedder.name} {text}"

    def _packed(self, vectors: NDArray[np.float32]) -> NDArray[Any]:
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        # Rounded at once to what the file holds, so that a score is the same with or without it.
        return np.asarray(vectors / np.maximum(lengths, 1e-12), _HALF)


class Meanings:
    """Scores a question's template against `texts`, the templates of one state of the memory."""

    def __init__(self, texts: list[str], vectors: Vectors | None, preload: bool) -> None:
        self._texts = texts
        self._vectors = vectors
        self._preload = preload

    def ranked(self, text: str, known: Scores, floor: float) -> Iterator[tuple[int, float]]:
        """Places in `texts` with their meanings, best first once meaning is added to `known`.

        A row is scored only when it could be the next, since that may mean embedding it. After
        the first, rows that cannot reach `floor` are left out.
        """
        waiting, size, score = np.argsort(-known, kind="stable"), 4, self._scorer(text)
        scored: list[tuple[float, int, float]] = []
        if self._texts[waiting[0]] == text:
            size = 1  # It needs no model, and nothing can beat it.
        while scored or len(waiting):
            if scored and (not len(waiting) or -scored[0][0] >= known[waiting[0]] + MEANING_WEIGHT):
                yield heappop(scored)[1:]
                waiting = waiting[known[waiting] + MEANING_WEIGHT >= floor]
                continue
            rows = waiting[:size]
            rows = rows[known[rows] + MEANING_WEIGHT > (-scored[0][0] if scored else -1)]
            waiting, size = waiting[len(rows) :], size * 2
            meanings = score(rows.tolist())
            totals = known[rows] + MEANING_WEIGHT * meanings
            scored += zip((-totals).tolist(), rows.tolist(), meanings.tolist(), strict=True)
            heapify(scored)

    def _scorer(self, text: str) -> Scorer:
        vectors = self._vectors
        by_keywords = cache(partial(self._by_keywords, text))
        vector_of = cache(lambda model: model.asked(text) if model.reads(text) else None)

        def estimate(places: list[int]) -> Scores:
            if vectors is not None:
                with vectors.or_keywords():
                    if asked := vector_of(vectors):
                        cosines = self._by_cosine(vectors, asked, places)
                        # Glosses blur the one word in which two questions differ.
                        glossed = is_chinese(text) and vectors.embedder.name == REPOSITORY
                        return (cosines + by_keywords()(places)) / 2 if glossed else cosines
            return by_keywords()(places)

        def score(places: list[int]) -> Scores:
            same = np.array([self._texts[place] == text for place in places])
            return np.ones(len(places)) if same.all() else np.where(same, 1.0, estimate(places))

        return score

    def preload(self, text: str) -> None:
        """Embed every template now, if that is wanted and questions like `text` need them."""
        if self._vectors is not None and self._preload and self._vectors.reads(text):
            self._preload = not self._vectors.prepare(self._texts)

    def _by_cosine(self, vectors: Vectors, asked: bytes, places: list[int]) -> Scores:
        texts = [self._texts[place] for place in places]
        readable = [vectors.can_embed(text) for text in texts]
        scores = np.zeros(len(places))
        scores[readable] = vectors.cosines(asked, [*compress(texts, readable)])
        return scores.clip(0, 1)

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
