"""Finding the stored requests that have the structure of a new one, or are paraphrases of it."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from robotmem.core.errors import EmbeddingError
from robotmem.embedding import Embedder, SentenceTransformerEmbedder
from robotmem.embedding.onnx import REPOSITORY
from robotmem.embedding.protocol import BATCH, CheckedModel, calibrate, understands
from robotmem.mia.structure import FEATURES, Cache, Question
from robotmem.mia.structure.template import ENTITY, TELLING, Template, meaning_of, opposites_of

_Scores = NDArray[np.float64]
_Rows = NDArray[np.float32]
_Result = TypeVar("_Result")

DEFAULT_THRESHOLD = 0.90
_WEIGHTS = np.array([0.5, 0.3, 0.2])  # structure, template, meaning
# Of the template score. The rest is for the words, which the meaning score also looks at.
_SKELETON_SHARE = 0.8
# Just low enough that a question cannot reach 0.90 with it, whatever its other scores.
_OTHER_QUESTION = 0.65
# On top of that, so that the nearest record is one of the same kind even when none is a match.
_OTHER_KIND = 0.5
# A plan in the user's own language comes first.
_OTHER_LANGUAGE = 0.8
# From these cosines on, two requests are paraphrases, and two words are synonyms.
_PARAPHRASE, _SYNONYM = 0.6, 0.5
# Look-ups need more: the first if they differ in a word or two, and else the second.
_SAME_LOOK_UP = 0.8, 0.9
# Keeps a request under 0.90 that is close in meaning and yet another.
_NO_PARAPHRASE = 0.89
# So many of the closest requests are compared word by word.
_SHORTLIST = 16


class Match(NamedTuple):
    place: int
    similarity: float
    parts: list[float]  # structure, template and meaning
    same_request: bool  # and not only the same structure


class Vectors(CheckedModel):
    """The model's vector for each stored text, computed once."""

    def __init__(self, embedder: Embedder, file: Cache) -> None:
        # Prompts tell a query from a document, and here one question is compared with another.
        if isinstance(embedder, SentenceTransformerEmbedder):
            embedder = embedder.without_prompts()
        super().__init__(embedder)
        self._file, self._kind = file, f"vector {embedder.name}"
        self._known: dict[str, bytes] = {}

    def stored(self, texts: Sequence[str]) -> _Rows:
        for text in texts:
            if text not in self._known and (cached := self._file.get(self._kind, text)):
                self._known[text] = b64decode(cached)
        missing = [text for text in dict.fromkeys(texts) if text not in self._known]
        # In batches, so that what an interrupted first run has done is kept.
        for start in range(0, len(missing), BATCH):
            batch = missing[start : start + BATCH]
            self._known.update(zip(batch, self.encode(batch), strict=True))
            self._file.add(self._kind, {t: b64encode(self._known[t]).decode() for t in batch})
        return self.asked(texts)

    def asked(self, texts: Sequence[str]) -> _Rows:
        """These stay out of the file, or searching would grow that without end."""
        joined = b"".join(self._known.get(text) or self.encode([text])[0] for text in texts)
        return np.frombuffer(joined, "<f2").astype(np.float32).reshape(len(texts), -1)

    def cosines(self, text: str, rows: _Rows) -> _Scores:
        """On one scale for every model: 0 for unrelated texts, and 1 for the same."""
        cosines = (rows @ self.asked([text])[0]).astype(np.float64)
        scaled: _Scores = (cosines - self._unrelated) / max(1 - self._unrelated, 1e-6)
        return scaled.clip(0, 1)

    @cached_property
    def _unrelated(self) -> float:
        if (told := getattr(self.embedder, "unrelated_similarity", None)) is not None:
            return float(told)
        return calibrate(self.asked, self.asked, partial(understands, self.embedder)).unrelated

    def _packed(self, vectors: _Rows) -> NDArray[Any]:
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        # Rounded at once to what the file holds, so that a score is the same with or without it.
        return np.asarray(vectors / np.maximum(lengths, 1e-12), "<f2")


class _Column:
    """A value for each stored question. What follows from it is computed once for each value."""

    def __init__(self, values: Iterable[Hashable]) -> None:
        places: dict[Any, int] = {}
        self.of = np.array([places.setdefault(value, len(places)) for value in values], np.intp)
        self.values = [*places]

    def map(self, score: Callable[[Any], float]) -> _Scores:
        return np.array([score(value) for value in self.values], np.float64)[self.of]

    def likeness(self, text: str) -> _Scores:
        """The share of both texts' words that is in their longest common subsequence."""
        letters, spelled = self.spelled
        asked = "".join(letters.get(word, "\0") for word in text.split())
        scorer = Indel.normalized_similarity
        scores: _Scores = cdist([asked], spelled, scorer=scorer, dtype=np.float64)[0]
        return scores[self.of]

    @cached_property
    def spelled(self) -> tuple[dict[str, str], list[str]]:
        """A character for each word, since strings compare many times faster than lists."""
        words = dict.fromkeys(" ".join(self.values).split())
        letters = {word: chr(1 + place % 0x10FFFF) for place, word in enumerate(words)}
        return letters, ["".join(map(letters.__getitem__, text.split())) for text in self.values]


class Index:
    """Scores a request against `questions`, of which there is at least one."""

    def __init__(self, questions: Sequence[Question], vectors: Vectors | None, preload: bool):
        self._questions, self._vectors, self._preload = questions, vectors, preload
        templates = [question.template for question in questions]
        self._spellings = np.array([hash(question.spelling) for question in questions])
        self._chinese = np.array([question.chinese for question in questions])
        self._look_ups = np.array([template.is_look_up for template in templates])
        self._features = _Column(question.features for question in questions)
        self._frames = _Column(template.frame for template in templates)
        self._texts = _Column(template.text for template in templates)
        self._terms = _Column(template.terms for template in templates)
        self._skeletons = _Column(template.skeleton for template in templates)
        self._rows: list[_Rows] = []

    def ranked(self, asked: Question, threshold: float, first: Sequence[int]) -> Iterator[Match]:
        """Those that reach `threshold`, or else the nearest: `first`, and then the best first."""
        parts, closeness, same = with_model(self._vectors, asked, partial(self._scores, threshold))
        paraphrase = same > parts @ _WEIGHTS
        parts[paraphrase] = same[paraphrase, None]
        scores = (parts @ _WEIGHTS).round(4)
        places = np.flatnonzero(scores >= min(threshold, scores.max()))
        places = places[np.lexsort((-places, -closeness[places], -scores[places]))]
        first = [place for place in first if scores[place] >= threshold]
        for place in dict.fromkeys([*first, *places.tolist()]):
            is_same = bool(paraphrase[place]) or place in first
            yield Match(place, float(scores[place]), parts[place].round(4).tolist(), is_same)

    def _scores(
        self, threshold: float, asked: Question, vectors: Vectors | None
    ) -> tuple[_Scores, _Scores, _Scores]:
        """The three parts, the closeness of the requests as typed, and the paraphrase score."""
        template, language = asked.template, self._chinese == asked.chinese
        structure = self._features.map(partial(_jaccard, asked.features))
        terms = self._terms.likeness(template.terms)
        form = self._form(template, terms) * np.where(language, 1, _OTHER_LANGUAGE)
        known = _WEIGHTS[0] * structure + _WEIGHTS[1] * form
        if vectors is None:
            closeness = self._keywords.likeness(_keywords(template)) ** 2
            meaning = form if template.kind == "task" else terms
        else:
            hopeful = self._preload | (known + _WEIGHTS[2] >= min(threshold, known.max()))
            closeness, meaning = self._cosines(vectors, asked, hopeful)
            if asked.chinese and vectors.embedder.name == REPOSITORY:
                meaning = (meaning + terms) / 2  # Glosses blur the one word that differs.
        meaning = np.where(self._texts.likeness(template.text) == 1, 1, meaning)
        cosines = closeness * np.where(language, 1, _NO_PARAPHRASE)
        same = np.interp(cosines, [0, _PARAPHRASE, 1], [0, DEFAULT_THRESHOLD, 1])
        trust = np.where(same < DEFAULT_THRESHOLD, 1, _NO_PARAPHRASE)
        # Among look-ups, closeness mostly shows a shared name, and says nothing of the plan.
        trust[self._look_ups & bool(template.is_look_up and _names(template))] = 0
        bar = np.maximum(known + _WEIGHTS[2] * meaning, min(threshold, DEFAULT_THRESHOLD))
        for at in np.argsort(-same, kind="stable")[:_SHORTLIST]:
            if same[at] > bar[at] and _agree(asked, self._questions[at], closeness[at], vectors):
                trust[at] = 1
        same = np.where(self._spellings == hash(asked.spelling), 1, same * trust)
        return np.stack([structure, form, meaning], axis=1), closeness, same

    def _cosines(self, vectors: Vectors, asked: Question, hopeful: NDArray[Any]) -> list[_Scores]:
        """With the stored requests, and with the templates of the `hopeful` ones."""
        texts, rows = self._texts, self._rows
        meaning, needed = np.zeros(len(texts.values)), np.unique(texts.of[hopeful])
        if not (rows and self._preload):
            typed = rows[0] if rows else vectors.stored([each.text for each in self._questions])
            rows = self._rows = [typed, vectors.stored([texts.values[at] for at in needed])]
        meaning[needed] = vectors.cosines(asked.template.text, rows[1])
        return [vectors.cosines(asked.text, rows[0]), meaning[texts.of]]

    def _form(self, template: Template, terms: _Scores) -> _Scores:
        """The template score."""
        skeleton = self._skeletons.likeness(template.skeleton)
        agreement = self._frames.map(partial(_agreement, template.frame))
        # Except among look-ups, the words name the work, so another word means another plan.
        look_ups = self._look_ups & (template.is_look_up and template.kind != "cause")
        agreement[~look_ups & ((skeleton if template.kind == "task" else terms) < 1)] = 0
        if template.is_look_up and template.terms:
            skeleton[terms == 1] = 1  # The same words in another wording.
        mine = template.terms.split()
        if opposites := _opposites(mine) & self._terms.spelled[0].keys():
            opposed = self._terms.map(
                lambda text: not opposites.isdisjoint(text.split()) and _opposed(mine, text.split())
            )
            agreement[opposed > 0] *= _OTHER_QUESTION
        scores: _Scores = agreement * (terms + _SKELETON_SHARE * (skeleton - terms))
        return scores

    @cached_property
    def _keywords(self) -> _Column:
        return _Column(_keywords(question.template) for question in self._questions)


def is_same_request(asked: Question, other: Question, vectors: Vectors | None) -> bool:
    """Whether two requests are paraphrases that are about the same entities."""
    one, two = asked.template, other.template
    if asked.spelling == other.spelling or asked.request == other.request:
        return True
    if (one.skeleton, one.frame) == (two.skeleton, two.frame) or _names(one) != _names(two):
        return False

    def compare(asked: Question, model: Vectors | None) -> bool:
        cosine = model.cosines(asked.text, model.asked([other.text]))[0] if model else 0
        return cosine >= _PARAPHRASE and _agree(asked, other, cosine, model)

    return with_model(vectors, asked, compare)


def with_model(
    vectors: Vectors | None, asked: Question, call: Callable[[Question, Vectors | None], _Result]
) -> _Result:
    """`call` is given no model if that cannot be had, or does not read the script of `asked`."""
    if vectors is not None:
        try:
            if understands(vectors.embedder, asked.text):
                return call(asked, vectors)
        except EmbeddingError as error:
            vectors.warn_once(error, "meaning is scored by keywords")
    return call(asked, None)


def _agree(asked: Question, stored: Question, cosine: float, vectors: Vectors | None) -> bool:
    """Whether two requests that are close in meaning also agree in what a cosine overlooks."""
    one, other = asked.template, stored.template
    mine, theirs = _words(one), _words(other)
    if (asked.features ^ stored.features) >> len(FEATURES) or _opposed(mine, theirs):
        return False
    ours, others = (
        [w for m, w in a.items() if m not in b] for a, b in ((mine, theirs), (theirs, mine))
    )
    few = len(ours) + len(others) <= 2
    if "unknown" in (one.kind, other.kind):
        # A statement may stand for any request, and "my card does not work" denies none.
        if one.negated != other.negated and few:
            return False
    elif (one.kind, one.states, one.negated) != (other.kind, other.states, other.negated):
        return False
    if one.actions and other.actions and one.actions != other.actions:
        return False
    look_ups = one.is_look_up and other.is_look_up
    if look_ups and (cosine < _SAME_LOOK_UP[not few] or asked.features != stored.features):
        return False
    # Only names make the number of entities and the route sure.
    if _names(one) and _names(other) and one.kind == other.kind and one.frame != other.frame:
        return False
    if not few:
        return True
    # They are close because they share all but a word, so that word decides.
    if not (ours and others):
        return TELLING.isdisjoint(ours + others)
    return vectors is not None and vectors.cosines(ours[0], vectors.asked(others))[0] >= _SYNONYM


def _words(template: Template) -> dict[str, str]:
    """Each word that is no name or number, by its meaning."""
    return {meaning_of(word): word for word in template.words.split() if word[0] != ENTITY}


def _names(template: Template) -> set[str]:
    return {word for word in template.words.split() if word[0] == ENTITY}


def _keywords(template: Template) -> str:
    return " ".join(sorted(_words(template))) or template.text


def _jaccard(one: int, other: int) -> float:
    """Two questions that show no feature agree on all of them."""
    return (one & other).bit_count() / (one | other).bit_count() if one | other else 1.0


def _agreement(one: tuple[object, ...], other: tuple[object, ...]) -> float:
    """1 when both ask for the same sort of answer, about as many entities, by the same route."""
    kinds = [one[2] != other[2], *((one[0] == k) != (other[0] == k) for k in ("truth", "amount"))]
    return 1.0 if one == other else _OTHER_QUESTION * _OTHER_KIND ** sum(kinds)


def _opposites(meanings: Iterable[str]) -> set[str]:
    # "From" and "to" are opposites, but whoever moves a thing may name either place or both.
    return {opposite for each in meanings for opposite in opposites_of(each)} - {"from", "to"}


def _opposed(one: Collection[str], other: Collection[str]) -> bool:
    """Whether they differ in their opposites, or in the order of those: "from left to right"."""
    opposites = _opposites({*one, *other})
    turns = [[each for each in dict.fromkeys(side) if each in opposites] for side in (one, other)]
    return all(turns) and turns[0] != turns[1]
