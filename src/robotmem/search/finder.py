"""What a search asks of a backend, or of the index that stands in for it."""

import sys
from collections.abc import Sequence
from typing import Protocol

from robotmem.core.decay import Decay
from robotmem.core.filters import Field
from robotmem.core.vectors import Vectors
from robotmem.search.cells import Cells
from robotmem.search.evidence import Corpus, Evidence, Floats, Ids, Query, Sightings


class Finder(Protocol):
    """The active memories of one `Selection`, at one moment.

    Shortlists break ties by confidence and then by id, the higher first.
    """

    def count(self, most: int = sys.maxsize) -> int: ...

    def count_lowered(self, later: Decay) -> int:
        """How many are less confident under `later` than under the selection's decay."""

    def newest(self, n: int) -> Ids:
        """By `last_seen`."""

    def corpus(self, terms: Sequence[str]) -> Corpus: ...

    def terms_from(self, start: str) -> list[str]:
        """Terms of the whole store that begin with `start`, among them all long identifiers."""

    def without_crowds(self, ids: Ids) -> "Finder":
        """For shortlists that leave out the crowds of these memories."""

    def by_keywords(self, terms: Sequence[str], n: int) -> Ids:
        """The best by BM25 among those that have one of `terms`."""

    def by_vector(self, vector: Vectors, n: int) -> Ids:
        """The best by cosine. A memory without a vector has a cosine of 0."""

    def neighbours(self, ids: Ids) -> Ids:
        """Those recorded directly before or after one of `ids` in its first session."""

    def evidence(self, ids: Ids, query: Query) -> Evidence: ...

    def points(self, field: Field, dimension: int) -> tuple[Ids, Floats]:
        """The ids of those with a point, and a column of coordinates for each. Pass over id 0."""

    def sightings(self) -> Sightings:
        """In any order, those that count as evidence and pass the selection by themselves."""

    def cells(self, field: Field, seen: Sightings) -> Cells:
        """For each sighting, the value of its memory or its session."""

    def with_data(self) -> Ids:
        """All the perceptions, in any order. Other memories may be among them."""

    def has_path(self, field: Field) -> bool:
        """Whether a value at `field` exists in the selection."""

    def has_point(self, field: Field, dimension: int) -> bool: ...
