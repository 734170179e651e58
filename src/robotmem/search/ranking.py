"""The score of each candidate for a query, on every backend. docs/ranking.md explains it.

A new signal is a term in `score`. If it needs something new about a memory, that is a field of
`Evidence`, which the two finders fill in.
"""

import math
import zlib
from dataclasses import field, replace
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import numkong
import numpy as np
from numpy.typing import NDArray

from robotmem.core.frozen import frozen
from robotmem.core.vectors import Vectors
from robotmem.search import Floats, Ids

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

    @property
    def has_characters(self) -> bool:
        return len(self.terms) > self.keyword_count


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
    # Whether the text or the context has the term.
    held: NDArray[np.bool_] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "held", np.logical_or(self.in_text, self.in_context))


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
    return count * (K1 + 1) / (count + K1 * (1 - B + B * length / mean_length))


class Scores(NamedTuple):
    """Each candidate's score, and the three parts that add up to it."""

    total: Floats
    meaning: Floats
    keywords: Floats
    episode: Floats
    # Each term's share of the query, and each candidate's by the terms that it has.
    shares: Floats
    held_share: Floats


def score(query: Query, corpus: Corpus, evidence: Evidence) -> Scores:
    """Scores for one or more candidates. Each signal adds to one of the three parts."""
    query, evidence = from_zero(query, evidence)
    shares, identifiers, rarity = _weigh_terms(query, corpus)
    held = evidence.held
    held_share = held @ shares
    lengths = evidence.text_length
    # In Chinese the words say more than a model does, so they keep their whole weight.
    meaning_leads = query.understood and not query.has_characters
    if meaning_leads:
        nearest = float(np.maximum.reduce(evidence.cosine))
        meaning = _meaning(evidence.cosine, lengths, nearest * held_share)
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
    keywords += held @ identifiers  # No model tells E4021 from E4012, so they count again.
    if meaning_leads:  # The model has not read the context.
        in_context = np.add.reduce(evidence.in_context[:, : query.keyword_count] > 0, 1)
        keywords += CONTEXT_TERM_WEIGHT * np.minimum(in_context, MOST_CONTEXT_TERMS)
    keywords = np.rint(keywords * _STEPS) / _STEPS

    own = meaning + keywords
    episode = _from_episode(evidence, own, held, weight * shares) + _from_situation(evidence, own)
    # Among few memories, being near a match is no distinction.
    episode *= _on_topic(query, meaning, held_share) * min(corpus.size / SMALL_STORE, 1)
    episode = _levelled(episode, own, evidence.confidence)
    return Scores(own + episode, meaning, keywords, episode, shares, held_share)


def best_first(scores: Floats, confidence: Floats, ids: NDArray[np.int64]) -> NDArray[np.intp]:
    """Of equally relevant memories the more confident comes first, and then the newer."""
    return np.lexsort((ids, confidence, scores))[::-1]


def from_zero(query: Query, evidence: Evidence) -> tuple[Query, Evidence]:
    """The cosines, stretched so that unrelated texts score about 0 as with the default model."""
    if not query.unrelated:
        return query, evidence
    span = max(1 - query.unrelated, 0.01)
    # A memory without a vector has a cosine of 0, and stays there.
    cosine = np.where(evidence.cosine, (evidence.cosine - query.unrelated) / span, 0.0)
    threshold = (query.threshold - query.unrelated) / span
    return replace(query, threshold=threshold), replace(evidence, cosine=np.maximum(cosine, -1.0))


def _weigh_terms(query: Query, corpus: Corpus) -> tuple[Floats, Floats, float]:
    """Each term's share of the query; the same for identifiers alone; how rare the query is."""
    size, keywords = max(corpus.size, 1) + 1, query.keyword_count
    idf = np.log(size / (np.maximum(corpus.frequency, 1) + 0.5))
    weights = idf.copy()
    weights[keywords:] *= CHARACTER_WEIGHT
    shares = weights / (np.add.reduce(weights) or 1.0)
    is_word = np.array(list(map(str.isalpha, query.terms)), bool)
    return shares, shares * ~is_word, float(shares @ (idf * idf)) / math.log(size / 1.5) ** 2


def _meaning(cosine: Floats, lengths: NDArray[np.int64], by_words: Floats) -> Floats:
    """The cosine, corrected for length. `by_words` is what the words suggest that it might be."""
    # A short text lies close to any short query. An exact match stays at 1.
    longer = (lengths - PLAIN_LENGTH) / (lengths + PLAIN_LENGTH)
    meaning: Floats = cosine + LENGTH_CORRECTION * longer * cosine * (1 - cosine)
    if np.maximum.reduce(lengths) > LENGTH_READ_BY_MODEL:
        unread = 1 - LENGTH_READ_BY_MODEL / np.maximum(lengths, LENGTH_READ_BY_MODEL)
        meaning += unread * np.maximum(by_words - meaning, 0)
    return meaning


def _on_topic(query: Query, meaning: Floats, held_share: Floats) -> Floats:
    """From 0 to 1. By meaning, that is from 0.6 to 1.4 of the model's threshold."""
    by_words = held_share / ON_TOPIC_SHARE if query.has_characters or not query.understood else 0.0
    by_meaning = meaning * (1.25 / max(query.threshold, 0.01)) - 0.75 if query.understood else 0.0
    on_topic: Floats = np.minimum(np.maximum(by_meaning, by_words), 1.0)
    return on_topic


def _from_episode(
    evidence: Evidence, own: Floats, held: NDArray[np.bool_], worth: Floats
) -> Floats:
    """Credit for terms that only the neighbours have, and for the best match of the session."""
    if not (in_sessions := len(evidence.session.nonzero()[0])):
        return np.zeros(len(own))
    # A last row stands for every neighbour that is no candidate.
    padded = np.zeros((len(own) + 1, len(worth)), bool)
    padded[:-1] = held
    lent = padded.take(_neighbours(evidence), axis=0)[:, :-1] > held
    # What was recorded just before counts twice: it is the question, or the cause.
    credit: Floats = (np.logical_or.reduce(lent) + lent[0].view(np.int8)) @ (
        NEARBY_TERM_WEIGHT * worth
    )

    sessions = evidence.session
    if in_sessions < len(sessions):
        sessions = np.where(sessions, sessions, -evidence.ids)
    groups = np.sort(sessions).searchsorted(sessions)
    best = np.empty(len(own))
    best[groups] = own
    np.maximum.at(best, groups, own)
    credit += SESSION_WEIGHT * np.maximum(best.take(groups) - own - credit, 0)
    return credit


def _neighbours(evidence: Evidence) -> NDArray[np.intp]:
    """Rows of positions: the candidate before, the one after, two before and two after."""
    ids, none = evidence.ids, len(evidence.ids)
    order = ids.argsort()
    places = order.take(ids.searchsorted(evidence.previous, sorter=order), mode="clip")
    steps = np.full((4, none + 1), none)
    before, after = steps[0], steps[1]
    np.copyto(before[:-1], places, where=ids.take(places) == evidence.previous)
    after[before] = np.arange(none + 1)
    after[none] = none
    steps[2], steps[3] = before.take(before), after.take(after)
    return steps


def _from_situation(evidence: Evidence, own: Floats) -> Floats:
    """Credit for a context that shares its words with that of the best match."""
    best = tied = (own == np.maximum.reduce(own)).nonzero()[0]
    if len(tied) > 1:
        best = tied[best_first(own[tied], evidence.confidence[tied], evidence.ids[tied])]
    if not (ours := evidence.situation.item(best.item(0))):
        return np.zeros(len(own))
    # How many bits each has in common with it, and in all.
    asked = np.array([[ours], [2**64 - 1]], np.uint64).view(np.uint8)
    bits = evidence.situation.view(np.uint8).reshape(-1, 8)
    shared, sizes = np.asarray(numkong.cdist(asked, bits, "dot", dtype="uint1"))
    # A lesson without a context holds in any situation.
    likeness = shared / np.sqrt(np.maximum(sizes, 1) * ours.bit_count()) + (sizes == 0)
    credit: Floats = SITUATION_WEIGHT * (likeness - np.minimum.reduce(likeness))
    return credit


def _levelled(credit: Floats, own: Floats, confidence: Floats) -> Floats:
    """Of two equal matches, the more confident gets at least the credit of the other."""
    steps = np.rint(credit * _STEPS).astype(np.int64)
    order = np.lexsort((steps, confidence, own))
    ascending = own.take(order)
    # Each run of equal matches starts far above the last, which restarts the running maximum.
    starts = ascending.searchsorted(ascending) << 36
    steps[order] = np.maximum.accumulate(steps.take(order) + starts) - starts
    return steps / _STEPS
