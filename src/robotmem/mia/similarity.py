"""Finding the stored question that is most like a new one."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from robotmem.mia.meaning import MEANING_WEIGHT, Meanings, Scores, Vectors
from robotmem.mia.structure.template import OPEN_ENDED, Template
from robotmem.mia.structure.vocabulary import opposites_of

Key = TypeVar("Key")

STRUCTURE_WEIGHT, TEMPLATE_WEIGHT = 0.5, 0.3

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


class Question(NamedTuple):
    spelling: str
    features: int
    template: Template
    chinese: bool

    @property
    def family(self) -> Hashable:
        """Equal for requests that ask the same thing about other entities."""
        return self.chinese, self.features, self.template.frame, self.template.gist

    def rivals(self, other: "Question") -> bool:
        return self.spelling == other.spelling or self.family == other.family


class Match(NamedTuple):
    similarity: float
    structure: float
    template: float
    meaning: float
    places: list[int]  # of all the stored questions that score this


NO_MATCH = Match(0.0, 0.0, 0.0, 0.0, [])


class Index:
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
        self._meanings = Meanings([template.text for template in templates], vectors, preload)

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
        known = STRUCTURE_WEIGHT * structure + TEMPLATE_WEIGHT * template
        for row, meaning in self._meanings.ranked(question.template.text, known, floor - _ROUNDING):
            scores = known[row] + MEANING_WEIGHT * meaning, structure[row], template[row], meaning
            total, *parts = (round(float(score), _DIGITS) for score in scores)
            yield Match(total, parts[0], parts[1], parts[2], self._places[row])

    def _structure_scores(self, features: int) -> Scores:
        """Jaccard. Two questions that show no feature agree on all of them."""
        scores = [
            (features & other).bit_count() / (features | other).bit_count()
            if features | other
            else 1.0
            for other in self._features
        ]
        return np.array(scores)[self._features_of]

    def _template_scores(self, template: Template) -> Scores:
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
        scores: Scores = agreement * (terms + _SKELETON_SHARE * (skeleton - terms))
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


def _likeness(one: str, others: list[str]) -> Scores:
    """The share of both strings that is in their longest common subsequence."""
    scores: NDArray[np.float64] = cdist(
        [one], others, scorer=Indel.normalized_similarity, dtype=np.float64
    )[0]
    return scores


def _distinct(keys: Iterable[Key]) -> tuple[list[Key], NDArray[np.intp]]:
    """The different keys, and the place among them of each that was given."""
    places: dict[Key, int] = {}
    place_of = np.array([places.setdefault(key, len(places)) for key in keys], np.intp)
    return [*places], place_of


def places_of(keys: Iterable[Hashable]) -> dict[Hashable, list[int]]:
    places: dict[Hashable, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key, []).append(place)
    return places
