"""One ranking for every backend and the index. docs/ranking.md explains it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robotmem.core.bm25 import saturation
from robotmem.core.evidence import Corpus, Evidence, Floats, Query

SHORTLIST = 25
KEYWORD_WEIGHT = 0.3
UNCOVERED_MEANING_WEIGHT = 0.1
NEIGHBOUR_WEIGHT = 0.4


@dataclass(frozen=True, slots=True)
class Scores:
    """The parts of each candidate's score. They add up to `total`."""

    meaning: Floats
    keywords: Floats
    episode: Floats

    @property
    def total(self) -> Floats:
        # Rounding keeps the last bits of a sum from deciding between equals.
        return np.round(self.meaning + self.keywords + self.episode, 9)


def score(query: Query, corpus: Corpus, evidence: Evidence, shortlisted: int) -> Scores:
    """The first `shortlisted` candidates matched the query. The rest are their neighbours."""
    rarity = np.log(1 + (corpus.size - corpus.frequency + 0.5) / (corpus.frequency + 0.5))
    counts = evidence.in_text + evidence.in_context
    bm25 = saturation(counts, evidence.length[:, None], corpus.mean_length) @ rarity
    keywords = KEYWORD_WEIGHT * bm25 / (bm25.max() or 1.0)
    meaning = evidence.cosine * (1.0 if query.covered else UNCOVERED_MEANING_WEIGHT)

    own = meaning + keywords
    lead = np.zeros(len(own))
    lead[:shortlisted] = own[:shortlisted] - own[:shortlisted].min()
    later, earlier = _adjacent(evidence)
    best_neighbour = np.zeros(len(own))
    best_neighbour[later] = lead[earlier]
    np.maximum.at(best_neighbour, earlier, lead[later])
    return Scores(meaning, keywords, NEIGHBOUR_WEIGHT * best_neighbour)


def best_first(scores: Floats, confidence: Floats, ids: NDArray[np.int64]) -> NDArray[np.intp]:
    """Of equally relevant memories the more confident comes first, and then the newer."""
    return np.lexsort((ids, confidence, scores))[::-1]


def relevant(query: Query, evidence: Evidence) -> NDArray[np.bool_]:
    """Whether each text is about the query at all, which a spatial sort needs to know."""
    matches = (evidence.in_text[:, : query.keyword_count] > 0).sum(axis=1)
    by_words: NDArray[np.bool_] = 2 * matches >= max(query.keyword_count, 1)
    return by_words | (evidence.cosine >= query.threshold) if query.covered else by_words


def _adjacent(evidence: Evidence) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Positions of the candidates that directly follow another, and of those others."""
    order = np.argsort(evidence.ids)
    places = np.searchsorted(evidence.ids, evidence.previous, sorter=order)
    earlier = order[np.minimum(places, len(order) - 1)]
    later = np.flatnonzero(evidence.ids[earlier] == evidence.previous)
    return later, earlier[later]
