"""A spatial sort, over any `Finder`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from robotmem.core.inputs import SpatialSort
from robotmem.search import ranking, relevance
from robotmem.search.evidence import Floats, Query
from robotmem.search.finder import Finder
from robotmem.search.metric import squared_distances
from robotmem.search.space import ROUNDING_SLACK, rings

# How many counts of a term in a memory are looked up at a time.
_MOST_COUNTS = 1 << 14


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
            keep = (
                np.ones(len(band), bool) if query is None else relevance.on_its_own(query, evidence)
            )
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


def _bands(ring: NDArray[np.intp], squares: Floats, size: int) -> Iterator[NDArray[np.intp]]:
    """A sorted ring in pieces of about `size`. Equal distances stay in one piece."""
    ascending = squares[ring]
    start = 0
    while start < len(ring):
        last = ascending[min(start + size, len(ring)) - 1]
        end = int(ascending.searchsorted(last, "right"))
        yield ring[start:end]
        start = end
