"""Finding the stored questions that are most like a new one, by structure, template and meaning."""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property, partial
from heapq import heapify, heappop
from itertools import compress
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from rank_bm25 import BM25Plus
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from robotmem.core.dictionary import is_chinese
from robotmem.core.errors import EmbeddingError
from robotmem.embedding import Embedder, SentenceTransformerEmbedder, understands
from robotmem.embedding.checked import BATCH, CheckedModel
from robotmem.embedding.onnx import REPOSITORY
from robotmem.mia.questions import Cache, Question, places_of
from robotmem.mia.records import Shelf, Trajectory
from robotmem.mia.structure.template import ENTITY, NUMBER, OPEN_ENDED, Template, opposites_of

_Scores = NDArray[np.float64]
_Scorer = Callable[[list[int]], _Scores]
_Key = TypeVar("_Key")

_STRUCTURE_WEIGHT, _TEMPLATE_WEIGHT, _MEANING_WEIGHT = 0.5, 0.3, 0.2

# Placeholders, and words that one phrasing of a question has and the next leaves out.
_OPTIONAL = frozenset({ENTITY, NUMBER, *"的是有在了", "the", "a", "an", "is", "are", "was", "were"})
_HALF = "<f2"
# Of the template score. The rest is for the words, which the meaning score also looks at.
_SKELETON_SHARE = 0.8
# Just low enough that a question cannot reach 0.90 with it, whatever its other scores.
_OTHER_QUESTION = 0.65
# On top of that, so that the nearest record is one of the same kind even when none is a match.
_OTHER_KIND = 0.5
# A plan in the user's own language comes first.
_OTHER_LANGUAGE = 0.8
_DIGITS = 4
_ROUNDING = 10**-_DIGITS


class Match(NamedTuple):
    similarity: float
    structure: float
    template: float
    meaning: float
    places: list[int]  # of all the stored questions that score this


NO_MATCH = Match(0.0, 0.0, 0.0, 0.0, [])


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


class _Meanings:
    """Scores a question's template against `texts`, the templates of one state of the memory.

    The score is the model's cosine, or else by keywords.
    """

    def __init__(self, texts: list[str], vectors: Vectors | None, preload: bool) -> None:
        self._texts = texts
        self._vectors = vectors
        self._preload = preload

    def ranked(self, text: str, known: _Scores, floor: float) -> Iterator[tuple[int, float]]:
        """Places in `texts` with their meanings, best first once meaning is added to `known`.

        A row is scored only when it could be the next, since that may mean embedding it. After
        the first, rows that cannot reach `floor` are left out.
        """
        waiting, size, score = np.argsort(-known, kind="stable"), 4, self._scorer(text)
        scored: list[tuple[float, int, float]] = []
        if self._texts[waiting[0]] == text:
            size = 1  # It needs no model, and nothing can beat it.
        while scored or len(waiting):
            hope = known[waiting[0]] + _MEANING_WEIGHT if len(waiting) else -math.inf
            if scored and -scored[0][0] >= hope:
                yield heappop(scored)[1:]
                waiting = waiting[known[waiting] + _MEANING_WEIGHT >= floor]
                continue
            rows = waiting[:size]
            rows = rows[known[rows] + _MEANING_WEIGHT > (-scored[0][0] if scored else -1)]
            waiting, size = waiting[len(rows) :], size * 2
            meanings = score(rows.tolist())
            totals = known[rows] + _MEANING_WEIGHT * meanings
            scored += zip((-totals).tolist(), rows.tolist(), meanings.tolist(), strict=True)
            heapify(scored)

    def _scorer(self, text: str) -> _Scorer:
        vectors = self._vectors
        by_keywords = cache(partial(self._by_keywords, text))
        vector_of = cache(lambda model: model.asked(text) if model.reads(text) else None)

        def estimate(places: list[int]) -> _Scores:
            if vectors is not None:
                with vectors.or_keywords():
                    if asked := vector_of(vectors):
                        cosines = self._by_cosine(vectors, asked, places)
                        # Glosses blur the one word in which two questions differ.
                        glossed = is_chinese(text) and vectors.embedder.name == REPOSITORY
                        return (cosines + by_keywords()(places)) / 2 if glossed else cosines
            return by_keywords()(places)

        def score(places: list[int]) -> _Scores:
            same = np.array([self._texts[place] == text for place in places])
            return np.ones(len(places)) if same.all() else np.where(same, 1.0, estimate(places))

        return score

    def preload(self, text: str) -> None:
        """Embed every template now, if that is wanted and questions like `text` need them."""
        if self._vectors is not None and self._preload and self._vectors.reads(text):
            self._preload = not self._vectors.prepare(self._texts)

    def _by_cosine(self, vectors: Vectors, asked: bytes, places: list[int]) -> _Scores:
        texts = [self._texts[place] for place in places]
        readable = [vectors.can_embed(text) for text in texts]
        scores = np.zeros(len(places))
        scores[readable] = vectors.cosines(asked, [*compress(texts, readable)])
        return scores.clip(0, 1)

    def _by_keywords(self, text: str) -> _Scorer:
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


class _Index:
    """The questions of one state of the memory."""

    def __init__(
        self, questions: Sequence[Question], vectors: Vectors | None, preload: bool
    ) -> None:
        self._spellings = places_of(question.spelling for question in questions)
        # Questions that differ only in their entities are scored once.
        rows = places_of(question[1:] for question in questions)
        self._places = list(rows.values())
        firsts = [questions[places[0]] for places in self._places]
        templates = [question.template for question in firsts]
        self._features, self._features_of = _distinct(question.features for question in firsts)
        self._chinese = np.array([question.chinese for question in firsts])
        # A character for each word, since strings compare many times faster than lists.
        self._letters: dict[str, str] = {}
        spelled = cache(lambda words: "".join(map(self._letter, words.split())))
        self._terms = [spelled(template.terms) for template in templates]
        self._skeletons, self._skeleton_of = _distinct(spelled(t.skeleton) for t in templates)
        # One template stands for all that have its frame.
        examples = {template.frame: template for template in templates}
        self._frames, self._frame_of = _distinct(examples[t.frame] for t in templates)
        self._meanings = _Meanings([template.text for template in templates], vectors, preload)

    def ranked(self, question: Question, floor: float = 0.0) -> Iterator[Match]:
        """The best match, and then, each at a cost, those that may reach `floor`."""
        if not self._places:
            return
        self._meanings.preload(question.template.text)
        if question.spelling in self._spellings:
            yield Match(1.0, 1.0, 1.0, 1.0, self._spellings[question.spelling])
        structure = self._structure_scores(question.features)
        template = self._template_scores(question.template)
        template[self._chinese != question.chinese] *= _OTHER_LANGUAGE
        known = _STRUCTURE_WEIGHT * structure + _TEMPLATE_WEIGHT * template
        for row, meaning in self._meanings.ranked(question.template.text, known, floor - _ROUNDING):
            scores = known[row] + _MEANING_WEIGHT * meaning, structure[row], template[row], meaning
            total, *parts = (round(float(score), _DIGITS) for score in scores)
            yield Match(total, parts[0], parts[1], parts[2], self._places[row])

    def _structure_scores(self, features: int) -> _Scores:
        """Jaccard. Two questions that show no feature agree on all of them."""
        scores = [
            (features & other).bit_count() / (features | other).bit_count()
            if features | other
            else 1.0
            for other in self._features
        ]
        return np.array(scores)[self._features_of]

    def _template_scores(self, template: Template) -> _Scores:
        terms = _likeness(self._spelled(template.terms), self._terms)
        skeleton = _likeness(self._spelled(template.skeleton), self._skeletons)[self._skeleton_of]
        agreement = np.array([_agreement(template, other) for other in self._frames])
        agreement = agreement[self._frame_of]
        other = self._opposed(template.terms.split())
        if template.asks in OPEN_ENDED:
            other |= skeleton < 1
        elif template.terms:
            skeleton[terms == 1] = 1  # The same words in another wording.
        agreement[other] *= _OTHER_QUESTION
        scores: _Scores = agreement * (terms + _SKELETON_SHARE * (skeleton - terms))
        return scores

    def _opposed(self, terms: list[str]) -> NDArray[np.bool_]:
        """The rows that have the opposite of one of `terms` in its place."""
        opposed = np.zeros(len(self._terms), bool)
        for term in {*terms}:
            for opposite in (opposites_of(term) & self._letters.keys()).difference(terms):
                has, lacks = self._letters[opposite], self._spelled(term)
                opposed |= [has in row and lacks not in row for row in self._terms]
        return opposed

    def _spelled(self, words: str) -> str:
        return "".join(self._letters.get(word, "\0") for word in words.split())

    def _letter(self, term: str) -> str:
        return self._letters.setdefault(term, chr(1 + len(self._letters) % 0x10FFFF))


def _agreement(one: Template, other: Template) -> float:
    """1 when both ask for the same sort of answer, about as many entities, by the same route."""
    if one.frame == other.frame:
        return 1.0
    kinds = [one.route != other.route]
    kinds += [(one.asks == asks) != (other.asks == asks) for asks in ("truth", "amount")]
    return _OTHER_QUESTION * _OTHER_KIND ** sum(kinds)


def _likeness(one: str, others: list[str]) -> _Scores:
    """The share of both strings that is in their longest common subsequence."""
    scores: NDArray[np.float64] = cdist(
        [one], others, scorer=Indel.normalized_similarity, dtype=np.float64
    )[0]
    return scores


def _distinct(keys: Iterable[_Key]) -> tuple[list[_Key], NDArray[np.intp]]:
    """The different keys, and the place among them of each that was given."""
    places: dict[_Key, int] = {}
    place_of = np.array([places.setdefault(key, len(places)) for key in keys], np.intp)
    return [*places], place_of


class Candidate(NamedTuple):
    match: Match
    question: Question
    trajectory: Trajectory


class Candidates:
    """The stored trajectories in the order in which a request would have them."""

    def __init__(self, shelf: Shelf, vectors: Vectors | None, preload: bool) -> None:
        self.shelf = shelf
        self._vectors, self._preload = vectors, preload

    def ranked(self, asked: Question, threshold: float) -> Iterator[Candidate]:
        """By similarity, then efficiency, then likeness of wording, entities included.

        The first comes whatever its score. The rest end once none can reach `threshold`.
        """
        questions, trajectories = self.shelf.questions, self.shelf.trajectories
        for match in self._index.ranked(asked, threshold):
            places = match.places
            if places[1:]:
                spellings = [questions[place].spelling for place in places]
                distances = cdist([asked.spelling], spellings, scorer=Indel.normalized_distance)[0]
                order = np.lexsort((-np.array(places), distances, self._ranks[places]))
                places = [places[at] for at in order.tolist()]
            for place in places:
                yield Candidate(match, questions[place], trajectories[place])

    @cached_property
    def _index(self) -> _Index:
        return _Index(self.shelf.questions, self._vectors, self._preload)

    @cached_property
    def _ranks(self) -> NDArray[np.intp]:
        """0 for the most efficient trajectories."""
        efficiencies = [trajectory.efficiency for trajectory in self.shelf.trajectories]
        best_first = sorted({*efficiencies}, key=lambda e: e.standing, reverse=True)
        ranks = {efficiency: rank for rank, efficiency in enumerate(best_first)}
        return np.array([ranks[efficiency] for efficiency in efficiencies])
