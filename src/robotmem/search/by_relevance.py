"""From a query to ranked memories, over any `Finder`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from robotmem.core.results import Explanation
from robotmem.search import ranking
from robotmem.search.evidence import Corpus, Ids, Query
from robotmem.search.finder import Finder

# A very long query is shortlisted by its rarest terms, and ranked by some more of them.
_MOST_SEARCHED_TERMS = 64
_MOST_RANKED_TERMS = 512


@dataclass(frozen=True, slots=True)
class Hit:
    id: int
    score: float
    cosine: float
    explanation: Explanation
    relevant: bool


def by_relevance(finder: Finder, query: Query, n: int, min_similarity: float | None) -> list[Hit]:
    query, corpus = _focused(finder, query)
    depth = max(n, ranking.SHORTLIST)
    ids = _by_keywords(finder, query, corpus, n, depth)
    # Without a model, a memory that has none of the words is no result.
    if query.vector is None:
        return _ranked(finder, query, corpus, ids, n, None)
    ids = _with_neighbours(finder, np.union1d(ids, finder.by_vector(query.vector, depth)))
    return _ranked(finder, query, corpus, ids, n, min_similarity)


def explained(finder: Finder, query: Query, ids: Sequence[int]) -> list[Hit]:
    """Scores for memories that were chosen in another way, in the order of `ids`."""
    query, corpus = _focused(finder, replace(query, relevant_only=False))
    hits = _ranked(finder, query, corpus, np.array(ids, np.int64), len(ids), None)
    by_id = {hit.id: hit for hit in hits}
    return [by_id[i] for i in ids]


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
        return np.union1d(ids, _by_rarest(finder, counted[query.keyword_count :], depth))
    return ids


def _by_rarest(finder: Finder, counted: list[tuple[float, str]], depth: int) -> Ids:
    terms = [term for frequency, term in sorted(counted) if frequency][:_MOST_SEARCHED_TERMS]
    return finder.by_keywords(terms, depth) if terms else np.zeros(0, np.int64)


def _with_neighbours(finder: Finder, ids: Ids) -> Ids:
    return np.union1d(ids, finder.neighbours(ids))


def _ranked(
    finder: Finder, query: Query, corpus: Corpus, ids: Ids, n: int, min_similarity: float | None
) -> list[Hit]:
    if not len(ids):
        return []
    evidence = finder.evidence(ids, query)
    scores = ranking.score(query, corpus, evidence)
    total = scores.total
    order = ranking.best_first(total, evidence.confidence, ids)
    if min_similarity is not None:
        order = order[evidence.cosine[order] >= min_similarity]
    is_relevant = ranking.relevant(query, evidence)
    order = (order[is_relevant[order]] if query.relevant_only else order)[:n]
    # Cosines can be negative. Shifting keeps every result within 0..1, and the best at 1.
    shifted = total[order] - total[order].min(initial=0.0)
    best = shifted.max(initial=0.0)
    relative = shifted / best if best else np.ones(len(order))
    keywords = query.terms[: query.keyword_count]
    matches = (evidence.in_text[order] + evidence.in_context[order]).tolist()
    columns = ids, evidence.cosine, scores.meaning, scores.keywords, scores.episode, is_relevant
    return [
        Hit(
            memory_id,
            score,
            max(-1.0, min(1.0, cosine)),
            {
                "meaning": meaning,
                "keywords": words,
                "episode": episode,
                "matched_terms": [t for t, count in zip(keywords, counts, strict=False) if count],
            },
            relevant,
        )
        for score, counts, memory_id, cosine, meaning, words, episode, relevant in zip(
            relative.tolist(), matches, *(c[order].tolist() for c in columns), strict=True
        )
    ]
