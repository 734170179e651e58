"""From a query to its hits, over any `Finder`: candidates, relevance and diversity.

`ranking` scores the candidates, and docs/ranking.md explains both.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.inputs import SpatialSort
from robotmem.search import Floats, Ids, Places, ranking
from robotmem.search.finder import Finder
from robotmem.search.ranking import Corpus, Evidence, Query, Scores
from robotmem.search.space import ROUNDING_SLACK, rings, squared_distances

# A very long query is shortlisted by its rarest terms, and ranked by some more of them.
_MOST_SEARCHED_TERMS = 64
_MOST_RANKED_TERMS = 512
_FURTHER_LOOKS = 2
# The shortlists of a large collection are longer, as more of its memories say the same.
_MEMORIES_A_PLACE = 10_000

# Relevance: whether a memory is about the query at all.
_SHARE_WEIGHT = 0.4
_SHARE_WITHOUT_MEANING = 0.25
# What the best of `_MANY` unrelated memories gains by chance: in meaning, and by the query's words.
_CHANCE_OF_MEANING = 0.11
_CHANCE_OF_WORDS = 0.19
_FEW, _MANY, _MOST = 10, 550, 2500
_SURE_COSINE = 0.25  # Above the model's threshold.

# Diversity. A crowd is the texts that are the same but for their numbers.
# Of all crowds together, how many may keep their places beside the best of each.
_REPEATS = 2

# How many counts of a term in a memory are looked up at a time.
_MOST_COUNTS = 1 << 14

# By id and in order, the keys of each result that say how it was found.
Hits: TypeAlias = dict[int, dict[str, Any]]


def by_relevance(finder: Finder, query: Query, n: int, min_similarity: float | None) -> Hits:
    """The best `n` memories for `query`, the best first."""
    query, corpus = _focused(query, finder.corpus(query.terms))
    depth = max(n, ranking.SHORTLIST, corpus.size // _MEMORIES_A_PLACE)
    count = finder.count(_MOST) if query.understood else 0
    rest, candidates = finder, _candidates(finder, query, corpus, n, depth)
    if not candidates:
        return {}
    for looks_left in range(_FURTHER_LOOKS, -1, -1):
        evidence = finder.evidence(np.array(sorted(candidates)), query)
        scores = ranking.score(query, corpus, evidence)
        relevant = relevant_among(query, corpus, evidence, scores, count)
        order = ranking.best_first(scores.total, evidence.confidence, evidence.ids)
        if min_similarity is not None:
            order = order[evidence.cosine[order] >= min_similarity]
        if query.relevant_only:
            order = order[relevant[order]]
        places, repeats = _diversified(order, evidence.crowd, relevant, n)
        # A crowd that fills the shortlists may have kept a relevant memory off them.
        if not (looks_left and 2 * len(repeats) >= depth and set(places).intersection(repeats)):
            break
        rest = rest.without_crowds(evidence.ids.take(repeats))
        if (more := _candidates(rest, query, corpus, n, depth)) <= candidates:
            break
        candidates |= more
    return _hits(query, evidence, scores, relevant, np.array(places, np.intp))


def explained(finder: Finder, query: Query, ids: Sequence[int]) -> Hits:
    """Scores for memories that were chosen in another way, in the order of `ids`."""
    if not ids:
        return {}
    query, corpus = _focused(query, finder.corpus(query.terms))
    evidence = finder.evidence(np.array(ids, np.int64), query)
    scores = ranking.score(query, corpus, evidence)
    order = ranking.best_first(scores.total, evidence.confidence, evidence.ids)
    hits = _hits(query, evidence, scores, relevant_alone(query, evidence), order)
    return {i: hits[i] for i in ids}


def _candidates(finder: Finder, query: Query, corpus: Corpus, n: int, depth: int) -> set[int]:
    counted = list(zip(corpus.frequency.tolist(), query.terms, strict=True))
    ids = _by_rarest(finder, counted[: query.keyword_count], depth)
    # One Chinese character is a weak match: better than no result, or than the guesses of a model.
    if not ids or (len(ids) < n and query.vector is not None):
        ids |= _by_rarest(finder, counted[query.keyword_count :], depth)
    # Without a model, a memory that has none of the words is no result.
    if query.vector is not None:
        ids.update(finder.by_vector(query.vector, depth).tolist())
        ids.update(finder.neighbours(np.fromiter(ids, np.int64)).tolist())
    return ids


def _focused(query: Query, corpus: Corpus) -> tuple[Query, Corpus]:
    if len(query.terms) <= _MOST_RANKED_TERMS:
        return query, corpus
    rarest_first = np.argsort(np.where(corpus.frequency, corpus.frequency, np.inf), kind="stable")
    kept = np.sort(rarest_first[:_MOST_RANKED_TERMS])
    terms = tuple(query.terms[place] for place in kept)
    return (
        replace(query, terms=terms, keyword_count=int((kept < query.keyword_count).sum())),
        replace(corpus, frequency=corpus.frequency[kept]),
    )


def _by_rarest(finder: Finder, counted: list[tuple[float, str]], depth: int) -> set[int]:
    terms = list(map(itemgetter(1), sorted(filter(itemgetter(0), counted))))[:_MOST_SEARCHED_TERMS]
    return set(finder.by_keywords(terms, depth).tolist() if terms else ())


def _hits(
    query: Query, evidence: Evidence, scores: Scores, relevant: NDArray[np.bool_], order: Places
) -> Hits:
    # One that gave way has no higher score than those before it.
    totals = np.minimum.accumulate(scores.total.take(order)).tolist()
    # Cosines can be negative. Shifting keeps every result within 0..1, and the best at 1.
    lowest, keywords = min([0.0, *totals[-1:]]), query.terms[: query.keyword_count]
    parts = evidence.cosine, scores.meaning, scores.keywords, scores.episode
    columns = [
        each.take(order, 0).tolist() for each in (evidence.ids, scores.held, relevant, *parts)
    ]
    return {
        memory_id: {
            "_rrf_score": (total - lowest) / (totals[0] - lowest) if total < totals[0] else 1.0,
            "_similarity": max(-1.0, min(1.0, cosine)),
            "_relevant": is_relevant,
            "_explanation": {
                "meaning": meaning,
                "keywords": words,
                "episode": episode,
                "matched_terms": list(compress(keywords, held)),
            },
        }
        for total, memory_id, held, is_relevant, cosine, meaning, words, episode in zip(
            totals, *columns, strict=True
        )
    }


def relevant_alone(query: Query, evidence: Evidence) -> NDArray[np.bool_]:
    """By half of the keywords or the model's threshold, whatever else the store has."""
    by_words = _has_half(query, evidence)
    return by_words | (evidence.cosine >= query.threshold) if query.understood else by_words


def relevant_among(
    query: Query, corpus: Corpus, evidence: Evidence, scores: Scores, count: int
) -> NDArray[np.bool_]:
    """Of the best candidates from `count` memories, those that chance does not explain."""
    found = _beyond_chance(query, corpus, evidence, scores, count)
    if "".join(query.terms).isalpha():
        return found
    # To a model E4021 is much like E4012, so a query that is mostly a code needs that code.
    codes = [i for i, term in enumerate(query.terms) if not term.isalpha() and term[0].isalpha()]
    if codes and scores.shares[codes].sum() >= 0.5:
        found &= scores.held[:, codes].any(axis=1)
    return found


def _beyond_chance(
    query: Query, corpus: Corpus, evidence: Evidence, scores: Scores, count: int
) -> NDArray[np.bool_]:
    has_half, held_share = _has_half(query, evidence), scores.held_share
    if not query.understood:
        return has_half | (held_share >= _SHARE_WITHOUT_MEANING)
    by_words: NDArray[np.bool_] = evidence.cosine == 0.0  # These have no vector yet.
    by_words &= has_half | (held_share >= _SHARE_WITHOUT_MEANING)
    if query.unrelated:
        query, evidence = ranking.from_zero(query, evidence)
    strength = evidence.cosine - query.threshold + _SHARE_WEIGHT * held_share
    growth = math.log(min(max(count, _FEW), _MOST) / _FEW, _MANY / _FEW)
    # Words that the store lacks, as it does those of another language, cannot match by chance.
    known_share = min(2 * sum(compress(scores.shares.tolist(), corpus.frequency.tolist())), 1)
    chance = _CHANCE_OF_MEANING * growth + _CHANCE_OF_WORDS * min(growth, 1) * known_share
    has_all = held_share > 0.999
    is_answered = strength.item(strength.argmax()) >= chance or has_all.any()
    if not (is_answered or evidence.cosine.max() - query.threshold >= _SURE_COSINE):
        return by_words
    return by_words | has_half | (strength >= chance / 2) | has_all


def _has_half(query: Query, evidence: Evidence) -> NDArray[np.bool_]:
    matches = np.add.reduce(np.minimum(evidence.in_text[:, : query.keyword_count], 1.0), 1)
    has_half: NDArray[np.bool_] = matches >= max(query.keyword_count + 1, 2) // 2
    return has_half


def _diversified(
    order: Places, crowds: Ids, relevant: NDArray[np.bool_], n: int
) -> tuple[list[int], list[int]]:
    """The first `n` when repeats give way to all that is relevant, and the repeats that did."""
    first, waiting, repeats, seen, spare = [], [], [], set(), min(_REPEATS, n - 2)
    for place in order.tolist():
        if (crowd := crowds.item(place)) in seen and (spare := spare - 1) < 0:
            repeats.append(place)
            waiting.append(place)
        elif repeats and not relevant.item(place):
            waiting.append(place)
        else:
            first.append(place)
            if len(first) == n:
                break
        seen.add(crowd)
    return (first + waiting)[:n], repeats


def by_distance(
    finder: Finder,
    query: Query | None,
    sort: SpatialSort,
    n: int,
    min_similarity: float | None,
) -> dict[int, float]:
    """The exact nearest `n` that are relevant to `query`, with their distances."""
    ids, points = finder.points(sort.field, len(sort.target))
    squares = squared_distances(points, sort.target, sort.metric)
    reach = np.inf if sort.max_distance is None else sort.max_distance * ROUNDING_SLACK
    probe = _probe(finder, query)
    nearest: dict[int, float] = {}
    for ring in rings(squares, n if query is None else max(4 * n, 128), reach * reach):
        ring = ring[ids[ring] > 0]
        ring = ring[squares[ring].argsort()]
        for band in _bands(ring, squares, max(n, _MOST_COUNTS // max(len(probe.terms), 16))):
            evidence = finder.evidence(ids[band], probe)
            keep = np.ones(len(band), bool) if query is None else relevant_alone(query, evidence)
            if min_similarity is not None:
                keep &= evidence.cosine >= min_similarity
            distances, kept = np.sqrt(squares[band[keep]]), evidence.ids[keep]
            order = ranking.best_first(-distances, evidence.confidence[keep], kept)
            order = order[: n - len(nearest)]
            nearest.update(zip(kept[order].tolist(), distances[order].tolist(), strict=True))
            if len(nearest) == n:
                return nearest
    return nearest


def _probe(finder: Finder, query: Query | None) -> Query:
    """`query` with only the terms that can make a memory relevant."""
    if query is None:
        return Query((), 0)
    keywords = query.terms[: query.keyword_count]
    known = tuple(compress(keywords, finder.corpus(keywords).frequency))
    known = known if 2 * len(known) >= len(keywords) else ()
    return replace(query, terms=known, keyword_count=len(known))


def _bands(ring: Places, squares: Floats, size: int) -> Iterator[Places]:
    """A sorted ring in pieces of about `size`. Equal distances stay in one piece."""
    ascending = squares[ring]
    start = 0
    while start < len(ring):
        last = ascending[min(start + size, len(ring)) - 1]
        end = int(ascending.searchsorted(last, "right"))
        yield ring[start:end]
        start = end
