"""The score of each candidate for a query, on every backend. docs/ranking.md explains it.

A new signal is a term in `score`. If it needs something new about a memory, that is a field of
`Evidence`, which the two finders fill in.
"""

import math
import zlib
from dataclasses import replace
from functools import lru_cache, reduce
from hashlib import blake2b
from itertools import repeat
from typing import Any, NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from robotmem.core.records import frozen
from robotmem.core.vectors import Vectors
from robotmem.search import Floats, Ids, Places

# What the terms of one crowd may differ in.
NUMERALS = "0123456789.# "
_NUMERALS = NUMERALS.encode()

# BM25 as FTS5 computes it, so that every backend and the index shortlist the same memories.
K1 = 1.2
B = 0.75
LOWEST_WEIGHT = 1e-6

SHORTLIST = 25

# Meaning. Lengths are in terms.
FOREIGN_MEANING_WEIGHT = 0.2
CHANCE_SHARE = 0.3
LENGTH_CORRECTION = 0.7
PLAIN_LENGTH = 10
LENGTH_READ_BY_MODEL = 100

# Keywords
CHARACTER_WEIGHT = 2.0
BM25_PART = 0.25
MOST_KEYWORD_WEIGHT = 0.75
DOUBT_WEIGHT = 2.5
RARE_MATCH_WEIGHT = 0.5
CONTEXT_TERM_WEIGHT = 0.1
MOST_CONTEXT_TERMS = 4

# Episode
NEARBY_TERM_WEIGHT = 0.4
SESSION_WEIGHT = 0.3
SITUATION_WEIGHT = 0.4
ON_TOPIC_SHARE = 0.15
SMALL_STORE = 200

# Rounding keeps the last bits of a sum from deciding between equals.
_STEPS = 1e9


@frozen
class Query:
    """`terms` are distinct: first the keywords, then the single characters of Chinese ones."""

    terms: tuple[str, ...]
    keyword_count: int
    vector: Vectors | None = None
    # Whether the model understands the query's script, and its cosine for "about the same thing".
    understood: bool = False
    threshold: float = 1.0
    # Its usual cosine for texts that have nothing to do with each other.
    unrelated: float = 0.0
    relevant_only: bool = False


@frozen
class Corpus:
    """Counts over the active memories of a collection. `frequency` is by query term."""

    size: int
    mean_length: float
    frequency: Floats


@frozen
class Evidence:
    """Arrays with one row for each candidate. The two of counts have a column for each term."""

    ids: Ids
    in_text: NDArray[Any]
    in_context: NDArray[Any]
    cosine: Floats
    confidence: Floats
    # The first session's key, and the id of the memory recorded before in it. 0 if there is none.
    session: NDArray[Any]
    previous: NDArray[Any]
    # How many terms the text has, and `situation_of` the context's.
    text_length: NDArray[Any]
    situation: NDArray[np.uint64]
    # `crowd_of` the text's terms.
    crowd: Ids

    @property
    def held(self) -> Floats:
        """1 where the text or the context has the term."""
        held: Floats = np.minimum(self.in_text + self.in_context, 1.0)
        return held


@lru_cache(maxsize=1024)
def situation_of(context_terms: str) -> int:
    """One of 64 bits for each term, so that contexts with the same words have the same bits."""
    return sum({1 << (zlib.crc32(term) & 63) for term in context_terms.encode().split()})


def crowd_of(text_terms: str) -> int:
    """One number for all texts that are the same but for their numbers."""
    digest = blake2b(text_terms.encode().translate(None, _NUMERALS), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def term_weights(corpus: Corpus) -> list[float]:
    size = corpus.size
    return [
        math.log((size - count + 0.5) / (count + 0.5)) if 2 * count < size else LOWEST_WEIGHT
        for count in corpus.frequency.tolist()
    ]


def saturation(count: Any, length: Any, mean_length: float) -> Any:
    """What `count` occurrences of a term in a memory of `length` terms are worth."""
    return count * (K1 + 1) / (count + (length * (K1 * B / mean_length) + K1 * (1 - B)))


class Scores(NamedTuple):
    """Each candidate's score, and the three parts that add up to it."""

    total: Floats
    meaning: Floats
    keywords: Floats
    episode: Floats
    # `Evidence.held`, each term's share of the query, and each candidate's by the terms it has.
    held: Floats
    shares: Floats
    held_share: Floats


def score(query: Query, corpus: Corpus, evidence: Evidence) -> Scores:
    """Scores for one or more candidates. Each signal adds to one of the three parts."""
    if query.unrelated:
        query, evidence = from_zero(query, evidence)
    shares, identifiers, rarity = _weigh_terms(query, corpus)
    held, lengths = evidence.held, evidence.text_length.astype(float)
    held_share = held @ shares
    if meaning_leads := _meaning_leads(query):
        nearest = evidence.cosine.item(evidence.cosine.argmax())
        meaning = _meaning(evidence.cosine, lengths, nearest, held_share)
        # Words count for more when the model has found nothing close.
        weight = min(DOUBT_WEIGHT * max(1 - nearest, 0), MOST_KEYWORD_WEIGHT)
    else:
        # The model counts in full until some memory has more of the words than chance gives it.
        left = min(max(2 - held_share.max() / CHANCE_SHARE, 0), 1) if query.understood else 0.0
        meaning = evidence.cosine * (FOREIGN_MEANING_WEIGHT + (1 - FOREIGN_MEANING_WEIGHT) * left)
        weight = 1.0

    bm25 = saturation(evidence.in_text, lengths[:, None], corpus.mean_length) @ shares
    keywords = weight * BM25_PART * bm25
    keywords += held_share * (weight * (1 - BM25_PART) + RARE_MATCH_WEIGHT * rarity * held_share)
    if any(identifiers.tolist()):  # No model tells E4021 from E4012, so they count again.
        keywords += held @ identifiers
    if meaning_leads:  # The model has not read the context.
        in_context = np.add.reduce(np.minimum(evidence.in_context, 1.0), 1)
        keywords += CONTEXT_TERM_WEIGHT * np.minimum(in_context, MOST_CONTEXT_TERMS)
    keywords = np.rint(keywords * _STEPS) / _STEPS

    own = meaning + keywords
    episode = _from_episode(evidence, own, held, weight * shares) + _from_situation(evidence, own)
    # Among few memories, being near a match is no distinction.
    episode *= _on_topic(query, meaning, 0.0 if meaning_leads else held_share) * min(
        corpus.size / SMALL_STORE, 1
    )
    episode = _levelled(np.rint(episode * _STEPS), own, evidence.confidence) / _STEPS
    return Scores(own + episode, meaning, keywords, episode, held, shares, held_share)


def best_first(scores: Floats, confidence: Floats, ids: NDArray[np.int64]) -> NDArray[np.intp]:
    """Of equally relevant memories the more confident comes first, and then the newer."""
    return np.lexsort((ids, confidence, scores))[::-1]


def from_zero(query: Query, evidence: Evidence) -> tuple[Query, Evidence]:
    """The cosines, stretched so that unrelated texts score about 0 as with the default model."""
    span = max(1 - query.unrelated, 0.01)
    # A memory without a vector has a cosine of 0, and stays there.
    cosine = np.where(evidence.cosine, (evidence.cosine - query.unrelated) / span, 0.0)
    threshold = (query.threshold - query.unrelated) / span
    return replace(query, threshold=threshold), replace(evidence, cosine=np.maximum(cosine, -1.0))


def _meaning_leads(query: Query) -> bool:
    """In Chinese the words say more than a model does, so they keep their whole weight."""
    return query.understood and len(query.terms) == query.keyword_count


def _weigh_terms(query: Query, corpus: Corpus) -> tuple[Floats, Floats, float]:
    """Each term's share of the query; the same for identifiers alone; how rare the query is."""
    size, weights, identifiers, rarity = max(corpus.size, 1) + 1, [], [], 0.0
    # For so few numbers, lists are quicker than arrays.
    for place, count in enumerate(corpus.frequency.tolist()):
        idf = math.log(size / (max(count, 1) + 0.5))
        weights.append(weight := idf if place < query.keyword_count else idf * CHARACTER_WEIGHT)
        identifiers.append(0.0 if query.terms[place].isalpha() else weight)
        rarity += weight * (idf / math.log(size / 1.5)) ** 2
    total = sum(weights) or 1.0
    shares, of_identifiers = np.array([weights, identifiers]) / total
    return shares, of_identifiers, rarity / total


def _meaning(cosine: Floats, lengths: Floats, nearest: float, held_share: Floats) -> Floats:
    """The cosine, corrected for length."""
    # A short text lies close to any short query. An exact match stays at 1.
    longer = (lengths - PLAIN_LENGTH) / (lengths + PLAIN_LENGTH)
    meaning: Floats = cosine + LENGTH_CORRECTION * longer * cosine * (1.0 - cosine)
    if lengths.item(lengths.argmax()) > LENGTH_READ_BY_MODEL:
        # For the part that the model has not read, the words suggest what the cosine might be.
        unread = 1 - LENGTH_READ_BY_MODEL / np.maximum(lengths, LENGTH_READ_BY_MODEL)
        meaning += unread * np.maximum(nearest * held_share - meaning, 0)
    return meaning


def _on_topic(query: Query, meaning: Floats, held_share: Floats | float) -> Floats:
    """From 0 to 1. By meaning, that is from 0.6 to 1.4 of the model's threshold."""
    by_meaning = meaning * (1.25 / max(query.threshold, 0.01)) - 0.75 if query.understood else 0.0
    on_topic: Floats = np.minimum(np.maximum(by_meaning, held_share / ON_TOPIC_SHARE), 1.0)
    return on_topic


def _from_episode(evidence: Evidence, own: Floats, held: Floats, worth: Floats) -> Floats:
    """Credit for terms that only the neighbours have, and for the best match of the session."""
    if not any(sessions := evidence.session.tolist()):
        return np.zeros(len(own))
    # By term. A last column stands for every neighbour that is no candidate.
    padded = np.zeros((len(worth), len(own) + 1))
    padded[:, :-1] = held.T
    before, *others = map(padded.take, _neighbours(evidence), repeat(1))
    # What was recorded just before counts twice: it is the question, or the cause.
    lent = (reduce(np.maximum, others, before) + before) * (1.0 - padded)
    credit: Floats = (NEARBY_TERM_WEIGHT * worth @ lent)[:-1]

    # Later entries replace earlier ones, so each session is left with its best.
    order = own.argsort()
    best = dict(zip(evidence.session.take(order).tolist(), own.take(order).tolist(), strict=True))
    best[0] = -math.inf
    gap = np.array(list(map(best.get, sessions))) - own - credit
    credit += SESSION_WEIGHT * np.maximum(gap, 0.0)
    return credit


def _neighbours(evidence: Evidence) -> list[Places]:
    """By candidate, the places of the one before, the one after, two before and two after."""
    none = len(evidence.ids)
    places = dict(zip(evidence.ids.tolist(), range(none), strict=True))
    before = np.array([*map(places.get, evidence.previous.tolist(), repeat(none)), none])
    after = np.zeros(none + 1, np.intp) + none
    after[before] = np.arange(none + 1)
    after[none] = none
    return [before, after, before.take(before), after.take(after)]


def _from_situation(evidence: Evidence, own: Floats) -> Floats:
    """Credit for a context that shares its words with that of the best match."""
    best = tied = (own == own.item(own.argmax())).nonzero()[0]
    if len(tied) > 1:
        best = tied[best_first(own[tied], evidence.confidence[tied], evidence.ids[tied])]
    if not (ours := evidence.situation.item(best.item(0))):
        return np.zeros(len(own))
    # How many bits each has in common with it, and in all.
    asked = np.array([[ours], [2**64 - 1]], np.uint64).view(np.uint8)
    bits = evidence.situation.view(np.uint8).reshape(-1, 8)
    shared, sizes = np.asarray(numkong.cdist(asked, bits, "dot", dtype="uint1"))
    # A lesson without a context holds in any situation.
    likeness = shared / np.sqrt(np.maximum(sizes, 1.0) * ours.bit_count()) + (sizes == 0)
    credit: Floats = SITUATION_WEIGHT * (likeness - likeness.item(likeness.argmin()))
    return credit


def _levelled(steps: Floats, own: Floats, confidence: Floats) -> Floats:
    """Of two equal matches, the more confident gets at least the credit of the other."""
    if confidence.argmin() == confidence.argmax():
        return steps
    order = np.lexsort((steps, confidence, own))
    ascending = own.take(order)
    # Each run of equal matches starts far above the last, which restarts the running maximum.
    starts = ascending.searchsorted(ascending) * 2.0**36
    steps[order] = np.maximum.accumulate(steps.take(order) + starts) - starts
    return steps
