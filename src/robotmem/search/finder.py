"""What a search asks of a backend, or of the index that stands in for it."""

import sys
from collections.abc import Sequence, Set
from dataclasses import field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from robotmem.core.decay import Decay
from robotmem.core.filters import Field, Filter
from robotmem.core.records import frozen
from robotmem.core.times import EARLIEST, LATEST, latest_believed
from robotmem.core.vectors import Vectors
from robotmem.search import Floats, Ids
from robotmem.search.categorical import Categorical
from robotmem.search.ranking import Corpus, Evidence, Query

# A long identifier is found by its start, if that has so many characters.
SHORTEST_START = 6
_SHORTEST_IDENTIFIER = 10


def window(since: int | None, until: int | None) -> tuple[int, int]:
    return EARLIEST if since is None else since, LATEST if until is None else until


@frozen
class Selection:
    """Which memories a call may return. Each backend and the index compile this."""

    collection: str
    filter: Filter | None = None
    session_key: int | None = None
    min_confidence: float = 0.0
    since: int | None = None
    until: int | None = None
    decay: Decay = field(default_factory=Decay)
    # Decayed memories whose latest access is not saved yet. They have their original confidence.
    restored: Set[int] = frozenset()
    # Leaves out the memories that only the session with this key has seen.
    seen_outside: int | None = None
    # What consolidation has merged is no result of a search, but it is still evidence.
    with_merged: bool = False

    @property
    def horizon(self) -> int:
        """A sighting after this is from a wrong clock, and makes no memory recent."""
        limit = latest_believed(self.decay.now)
        return LATEST if max(self.since or 0, self.until or 0) > limit else limit

    @property
    def window(self) -> tuple[int, int]:
        """A memory passes if it was seen or updated from the first instant to the last."""
        return window(self.since, self.until)

    def confidence(self, ids: Ids, original: Any, accessed_at: Any, protected: Any) -> Floats:
        """The confidence that these memories have now."""
        current: Floats = self.decay.apply(original, accessed_at, protected)
        if len(self.restored) >= len(ids):
            return np.where([i in self.restored for i in ids.tolist()], original, current)
        if self.restored:
            return np.where(np.isin(ids, tuple(self.restored)), original, current)
        return current


class Sightings(NamedTuple):
    """Arrays with one row for each: its memory, its session's key or 0, and its time."""

    ids: Ids
    sessions: Ids
    at: NDArray[np.int64]

    def take(self, places: NDArray[np.intp]) -> "Sightings":
        return Sightings(*(column.take(places) for column in self))


class Finder(Protocol):
    """The active memories of one `Selection`, at one moment.

    Shortlists break ties by confidence and then by id, the higher first.
    """

    def count(self, most: int = sys.maxsize) -> int: ...

    def count_lowered(self, later: Decay) -> int:
        """How many are less confident under `later` than under the selection's decay."""

    def newest(self, n: int) -> Ids:
        """By `last_seen`."""

    def corpus(self, terms: Sequence[str]) -> Corpus:
        """Of the selection's whole collection. No score may tell of another user's words."""

    def terms_from(self, start: str) -> list[str]:
        """Terms of the whole store that begin with `start`, among them all long identifiers."""

    def without_crowds(self, ids: Ids) -> "Finder":
        """For shortlists that leave out the crowds of these memories."""

    def by_keywords(self, terms: Sequence[str], n: int) -> Ids:
        """The best by BM25 among those that have one of `terms`."""

    def by_vector(self, vector: Vectors, n: int, least: float = -1.0) -> Ids:
        """The best by cosine, which is 0 without a vector. Those below `least` may be left out."""

    def neighbours(self, ids: Ids) -> Ids:
        """Those recorded directly before or after one of `ids` in its first session."""

    def evidence(self, ids: Ids, query: Query) -> Evidence: ...

    def points(self, field: Field, dimension: int) -> tuple[Ids, Floats]:
        """Ids, and a column of coordinates for each. Those with the id 0 are not selected."""

    def sightings(self) -> Sightings:
        """In any order, those that count as evidence and pass the selection by themselves."""

    def column(self, field: Field, seen: Sightings) -> Categorical:
        """For each sighting, the value of its memory or its session."""

    def with_data(self) -> Ids:
        """The perceptions, in any order."""

    def has_path(self, field: Field) -> bool:
        """Whether a value at `field` exists in the selection."""

    def has_point(self, field: Field, dimension: int) -> bool: ...


def is_identifier(term: str) -> bool:
    is_long = len(term) >= _SHORTEST_IDENTIFIER and not term.isalpha()
    return is_long and any(map(str.isalpha, term)) and any(map(str.isdigit, term))
