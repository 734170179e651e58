"""The stored trajectories in the order in which a request would have them."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel
from rapidfuzz.process import cdist

from robotmem.mia.meaning import Vectors
from robotmem.mia.shelf import Shelf, Trajectory
from robotmem.mia.similarity import Index, Match, Question


class Candidate(NamedTuple):
    match: Match
    question: Question
    trajectory: Trajectory


class Candidates:
    def __init__(self, shelf: Shelf, vectors: Vectors | None, preload: bool) -> None:
        self.shelf = shelf
        self._vectors, self._preload = vectors, preload

    def ranked(self, asked: Question, threshold: float) -> Iterator[Candidate]:
        """By similarity, then efficiency, then likeness of wording, entities included.

        The first comes whatever its score. The rest end once none can reach `threshold`.
        """
        questions, trajectories = self.shelf.questions, self.shelf.trajectories
        for match in self._index.ranked(asked, threshold):
            places = match.places
            if places[1:]:
                spellings = [questions[place].spelling for place in places]
                distances = cdist([asked.spelling], spellings, scorer=Indel.normalized_distance)[0]
                order = np.lexsort((-np.array(places), distances, self._ranks[places]))
                places = [places[at] for at in order.tolist()]
            for place in places:
                yield Candidate(match, questions[place], trajectories[place])

    @cached_property
    def _index(self) -> Index:
        return Index(self.shelf.questions, self._vectors, self._preload)

    @cached_property
    def _ranks(self) -> NDArray[np.intp]:
        """0 for the most efficient trajectories."""
        efficiencies = [trajectory.efficiency for trajectory in self.shelf.trajectories]
        best_first = sorted({*efficiencies}, key=lambda e: e.standing, reverse=True)
        ranks = {efficiency: rank for rank, efficiency in enumerate(best_first)}
        return np.array([ranks[efficiency] for efficiency in efficiencies])
