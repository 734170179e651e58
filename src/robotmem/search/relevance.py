"""Whether a memory is about a query at all. docs/ranking.md explains it."""

import math

import numpy as np
from numpy.typing import NDArray

from robotmem.search import ranking
from robotmem.search.evidence import Corpus, Evidence, Floats, Query

SHARE_WEIGHT = 0.4
SHARE_WITHOUT_MEANING = 0.25
# What the best of `MANY` unrelated memories gains by chance: in meaning, and by the query's words.
CHANCE_OF_MEANING = 0.11
CHANCE_OF_WORDS = 0.19
FEW, MANY, MOST = 10, 550, 2500
SURE_COSINE = 0.25  # Above the model's threshold.


def on_its_own(query: Query, evidence: Evidence) -> NDArray[np.bool_]:
    """By half of the keywords or the model's threshold, whatever else the store has."""
    by_words = _has_half(query, evidence)
    return by_words | (evidence.cosine >= query.threshold) if query.understood else by_words


def among(query: Query, corpus: Corpus, evidence: Evidence, count: int) -> NDArray[np.bool_]:
    """Of the best candidates from `count` memories, those that chance does not explain."""
    shares = ranking.term_shares(query, corpus)
    found = _beyond_chance(query, corpus, evidence, count, shares)
    # To a model E4021 is much like E4012, so a query that is mostly a code needs that code.
    codes = [i for i, term in enumerate(query.terms) if not term.isalpha() and term[0].isalpha()]
    if codes and shares[codes].sum() >= 0.5:
        found &= evidence.held[:, codes].any(axis=1)
    return found


def _beyond_chance(
    query: Query, corpus: Corpus, evidence: Evidence, count: int, shares: Floats
) -> NDArray[np.bool_]:
    held_share: Floats = evidence.held @ shares
    has_half = _has_half(query, evidence)
    by_words = has_half | (held_share >= SHARE_WITHOUT_MEANING)
    if not query.understood:
        return by_words
    by_words &= evidence.cosine == 0  # These have no vector yet.
    query, evidence = ranking.from_zero(query, evidence)
    above = evidence.cosine - query.threshold
    strength = above + SHARE_WEIGHT * held_share
    growth = math.log(min(max(count, FEW), MOST) / FEW, MANY / FEW)
    # Words that the store lacks, as it does those of another language, cannot match by chance.
    known_share = min(2 * float((corpus.frequency > 0) @ shares), 1)
    chance = CHANCE_OF_MEANING * growth + CHANCE_OF_WORDS * min(growth, 1) * known_share
    has_all = held_share > 0.999
    if not (strength.max() >= chance or has_all.any() or above.max() >= SURE_COSINE):
        return by_words
    return by_words | has_half | (strength >= chance / 2) | has_all


def _has_half(query: Query, evidence: Evidence) -> NDArray[np.bool_]:
    matches = (evidence.in_text[:, : query.keyword_count] > 0).sum(axis=1)
    has_half: NDArray[np.bool_] = matches >= max(query.keyword_count + 1, 2) // 2
    return has_half
