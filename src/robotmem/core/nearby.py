"""A spatial sort, over any `Finder`."""

from collections.abc import Sequence

import numpy as np

from robotmem.core import ranking
from robotmem.core.evidence import Floats, Query
from robotmem.core.filters import Field
from robotmem.core.finder import Finder
from robotmem.core.space import ROUNDING_SLACK, rings, squared_distances


def by_distance(
    finder: Finder,
    query: Query | None,
    field: Field,
    target: Sequence[float],
    max_distance: float | None,
    n: int,
    min_similarity: float | None,
) -> dict[int, float]:
    """The exact nearest `n` that are relevant to `query`, with their distances."""
    ids, points = finder.points(field, len(target))
    squares = squared_distances(points, target)
    reach = np.inf if max_distance is None else max_distance * ROUNDING_SLACK
    nearest: dict[int, float] = {}
    for ring in rings(squares, n if query is None else max(4 * n, 128), reach * reach):
        ring = ring[ids[ring] > 0]
        if not len(ring):
            continue
        evidence = finder.evidence(ids[ring], query or Query((), 0))
        keep = np.ones(len(ring), bool) if query is None else ranking.relevant(query, evidence)
        if min_similarity is not None:
            keep &= evidence.cosine >= min_similarity
        distances: Floats = np.sqrt(squares[ring[keep]])
        kept = evidence.ids[keep]
        order = ranking.best_first(-distances, evidence.confidence[keep], kept)[: n - len(nearest)]
        nearest.update(zip(kept[order].tolist(), distances[order].tolist(), strict=True))
        if len(nearest) == n:
            break
    return nearest
