"""Which memories stand for which: at `learn`, and when a session is consolidated."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from robotmem.core.derived import stands_for
from robotmem.core.records import Memory
from robotmem.core.sameness import jaccard, statement
from robotmem.core.vectors import cosines, stack

_JACCARD_THRESHOLD = 0.5
_COSINE_THRESHOLD = 0.8

# A stored memory and its vector.
Rival: TypeAlias = tuple[Memory, bytes | None]


class Duplicate(NamedTuple):
    existing: Memory
    method: Literal["exact", "jaccard", "cosine"]
    similarity: float


def find_duplicate(
    new: Memory, vector: bytes | None, candidates: Iterable[Rival]
) -> Duplicate | None:
    """Exact text, Jaccard and cosine, in that order, nominate among those that cover `new`."""
    covering = [(memory, known) for memory, known in candidates if stands_for(memory, new)]
    text = new.version.content
    for memory, _ in covering:
        if memory.version.content == text:
            return Duplicate(memory, "exact", 1.0)
    for memory, _ in covering:
        if (overlap := jaccard(memory.version.content, text)) > _JACCARD_THRESHOLD:
            return Duplicate(memory, "jaccard", overlap)
    if vector and covering:
        known_vectors = stack([known for _, known in covering], len(vector))
        scores = cosines(known_vectors, np.frombuffer(vector, np.int8))
        if scores.max() >= _COSINE_THRESHOLD:
            return Duplicate(covering[scores.argmax()][0], "cosine", min(float(scores.max()), 1.0))
    return None


def consolidation(facts: Sequence[Memory], may_merge: set[int]) -> list[tuple[Memory, Memory]]:
    """Pairs of (superseded, keeper) among `facts`, which share one claim."""
    keepers: list[Memory] = []
    by_cause: dict[str, list[Memory]] = defaultdict(list)
    pairs = []
    causes = {fact.id: statement(fact.version.content).cause for fact in facts}
    for fact in sorted(facts, key=lambda f: (-f.version.confidence, not causes[f.id], f.id)):
        cause = causes[fact.id]
        # Only a keeper with the same cause can cover a fact that gives one.
        rivals = by_cause[cause] if cause else keepers
        mergeable = fact.id in may_merge and not fact.version.protected
        text = fact.version.content
        alike = (k for k in rivals if jaccard(k.version.content, text) > _JACCARD_THRESHOLD)
        if mergeable and (keeper := next((k for k in alike if stands_for(k, fact)), None)):
            pairs.append((fact, keeper))
        else:
            keepers.append(fact)
            by_cause[cause].append(fact)
    return pairs
