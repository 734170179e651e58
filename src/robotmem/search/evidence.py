"""What ranking knows about a query, the store and its candidates."""

import zlib
from dataclasses import field
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.frozen import frozen
from robotmem.core.vectors import Vectors

Ids: TypeAlias = NDArray[np.int64]
Floats: TypeAlias = NDArray[np.float64]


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
    """Counts over the active memories of the whole store. `frequency` is by query term."""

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
    crowd: Ids
    # Whether the text or the context has the term.
    held: NDArray[np.bool_] = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "held", np.logical_or(self.in_text, self.in_context))


class Sightings(NamedTuple):
    """Arrays with one row for each: its memory, its session's key or 0, and its time."""

    ids: Ids
    sessions: Ids
    at: NDArray[np.int64]

    def take(self, places: NDArray[np.intp]) -> "Sightings":
        return Sightings(*(column.take(places) for column in self))


@lru_cache(maxsize=1024)
def situation_of(context_terms: str) -> int:
    """One of 64 bits for each term, so that contexts with the same words have the same bits."""
    return sum({1 << (zlib.crc32(term) & 63) for term in context_terms.encode().split()})
