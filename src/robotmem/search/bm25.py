"""BM25 as FTS5 computes it, so that every backend and the index shortlist the same memories."""

from typing import Any

import numpy as np

from robotmem.search.evidence import Corpus, Floats

K1 = 1.2
B = 0.75
LOWEST_WEIGHT = 1e-6


def term_weights(corpus: Corpus) -> Floats:
    odds = (corpus.size - corpus.frequency + 0.5) / (corpus.frequency + 0.5)
    weights: Floats = np.where(odds > 1, np.log(odds), LOWEST_WEIGHT)
    return weights


def saturation(count: Any, length: Any, mean_length: float) -> Any:
    """What `count` occurrences of a term in a memory of `length` terms are worth."""
    return count * (K1 + 1) / (count + K1 * (1 - B + B * length / mean_length))
