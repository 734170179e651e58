"""From a query to ranked memories, over any `Finder`."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.frozen import frozen
from robotmem.core.results import Explanation
from robotmem.search import ranking, relevance, variety
from robotmem.search.evidence import Corpus, Evidence, Ids, Query
from robotmem.search.finder import Finder

# A very long query is shortlisted by its rarest terms, and ranked by some more of them.
_MOST_SEARCHED_TERMS = 64
_MOST_RANKED_TERMS = 512
_FURTHER_LOOKS = 2


@frozen
class Hit:
    id: int
    score: float
    cosine: float
    explanation: Explanation
    relevant: bool


class _Ranked(NamedTuple):
    evidence: Evidence
    scores: ranking.Scores
    relevant: NDArray[np.bool_]
    # Places among the candidates, best first.
    order: NDArray[np.intp]


def by_relevance(finder: Finder, query: Query, n: int, min_similarity: float | None) -> list[Hit]:
    query, corpus = _focused(finder, query)
    depth, count = (
        max(n, ranking.SHORTLIST),
        finder.count(relevance.MOST) if query.understood else 0,
    )
    if not len(ids := _candidates(finder, query, corpus, n, depth)):
        return []
    rest = finder
    for looks_left in range(_FURTHER_LOOKS, -1, -1):
        evidence = finder.evidence(ids, query)
        ranked = _ranked(query, corpus, evidence, relevance.among(query, corpus, evidence, count))
        order = ranked.order
        if min_similarity is not None:
            order = order[evidence.cosine[order] >= min_similarity]
        if query.relevant_only:
            order = order[ranked.relevant[order]]
        follows = variety.followers(evidence.crowd[order], n)
        places = variety.varied(follows, ranked.relevant[order])[:n]
        # A crowd that fills the shortlists may have kept a relevant memory off them.
        if not (looks_left and 2 * np.count_nonzero(follows) >= depth and follows[places].any()):
            break
        rest = rest.without_crowds(ids[order[follows]])
        known, ids = len(ids), _joined(ids, _candidates(rest, query, corpus, n, depth))
        if len(ids) == known:
            break
    return _hits(query, ranked._replace(order=order[places]))


def explained(finder: Finder, query: Query, ids: Sequence[int]) -> list[Hit]:
    """Scores for memories that were chosen in another way, in the order of `ids`."""
    if not ids:
        return []
    query, corpus = _focused(finder, query)
    evidence = finder.evidence(np.array(ids, np.int64), query)
    hits = _hits(query, _ranked(query, corpus, evidence, relevance.on_its_own(query, evidence)))
    by_id = {hit.id: hit for hit in hits}
    return [by_id[i] for i in ids]


def _candidates(finder: Finder, query: Query, corpus: Corpus, n: int, depth: int) -> Ids:
    ids = _by_keywords(finder, query, corpus, n, depth)
    # Without a model, a memory that has none of the words is no result.
    if query.vector is None:
        return ids
    return _with_neighbours(finder, _joined(ids, finder.by_vector(query.vector, depth)))


def _focused(finder: Finder, query: Query) -> tuple[Query, Corpus]:
    corpus = finder.corpus(query.terms)
    if len(query.terms) <= _MOST_RANKED_TERMS:
        return query, corpus
    rarest_first = np.argsort(np.where(corpus.frequency, corpus.frequency, np.inf), kind="stable")
    kept = np.sort(rarest_first[:_MOST_RANKED_TERMS])
    terms = tuple(query.terms[place] for place in kept)
    return (
        replace(query, terms=terms, keyword_count=int((kept < query.keyword_count).sum())),
        replace(corpus, frequency=corpus.frequency[kept]),
    )


def _by_keywords(finder: Finder, query: Query, corpus: Corpus, n: int, depth: int) -> Ids:
    counted = list(zip(corpus.frequency.tolist(), query.terms, strict=True))
    ids = _by_rarest(finder, counted[: query.keyword_count], depth)
    # One Chinese character is a weak match: better than no result, or than the guesses of a model.
    if not len(ids) or (len(ids) < n and query.vector is not None):
        return _joined(ids, _by_rarest(finder, counted[query.keyword_count :], depth))
    return ids


def _by_rarest(finder: Finder, counted: list[tuple[float, str]], depth: int) -> Ids:
    terms = [term for frequency, term in sorted(counted) if frequency][:_MOST_SEARCHED_TERMS]
    return finder.by_keywords(terms, depth) if terms else np.zeros(0, np.int64)


def _with_neighbours(finder: Finder, ids: Ids) -> Ids:
    return _joined(ids, finder.neighbours(ids))


def _joined(some: Ids, others: Ids) -> Ids:
    """As `np.union1d`, which takes longer to get going than this takes for a shortlist."""
    return np.array(sorted({*some.tolist(), *others.tolist()}), np.int64)


def _ranked(
    query: Query, corpus: Corpus, evidence: Evidence, relevant: NDArray[np.bool_]
) -> _Ranked:
    scores = ranking.score(query, corpus, evidence)
    order = ranking.best_first(scores.total, evidence.confidence, evidence.ids)
    return _Ranked(evidence, scores, relevant, order)


def _hits(query: Query, ranked: _Ranked) -> list[Hit]:
    evidence, scores, is_relevant, order = ranked
    # One that gave way has no higher score than those before it.
    totals = np.minimum.accumulate(scores.total.take(order)).tolist()
    # Cosines can be negative. Shifting keeps every result within 0..1, and the best at 1.
    lowest = min([0.0, *totals[-1:]])
    relative = [(t - lowest) / (totals[0] - lowest) if t < totals[0] else 1.0 for t in totals]
    keywords, matches = query.terms[: query.keyword_count], evidence.held.take(order, 0).tolist()
    columns = (
        evidence.ids,
        evidence.cosine,
        scores.meaning,
        scores.keywords,
        scores.episode,
        is_relevant,
    )
    return [
        Hit(
            memory_id,
            score,
            max(-1.0, min(1.0, cosine)),
            {
                "meaning": meaning,
                "keywords": words,
                "episode": episode,
                "matched_terms": list(compress(keywords, held)),
            },
            relevant,
        )
        for score, held, memory_id, cosine, meaning, words, episode, relevant in zip(
            relative, matches, *[c.take(order).tolist() for c in columns], strict=True
        )
    ]
