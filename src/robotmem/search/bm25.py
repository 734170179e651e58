"""BM25 as FTS5 computes it, so that every backend and the index shortlist the same memories."""

import math
from typing import Any

from robotmem.search.evidence import Corpus

K1 = 1.2
B = 0.75
LOWEST_WEIGHT = 1e-6


def term_weights(corpus: Corpus) -> list[float]:
    odds = [(corpus.size - count + 0.5) / (count + 0.5) for count in corpus.frequency.tolist()]
    return [math.log(each) if each > 1 else LOWEST_WEIGHT for each in odds]


def saturation(count: Any, length: Any, mean_length: float) -> Any:
    """What `count` occurrences of a term in a memory of `length` terms are worth."""
    return count * (K1 + 1) / (count + K1 * (1 - B + B * length / mean_length))
