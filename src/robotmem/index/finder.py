"""Searching the index."""

import sys
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.clocks import EARLIEST
from robotmem.core.decay import Decay
from robotmem.core.filters import Exists, Field
from robotmem.core.vectors import Vectors
from robotmem.index import masks
from robotmem.index.columns import Coded, Points
from robotmem.index.contents import Contents
from robotmem.search import Floats, Ids
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Selection, Sightings
from robotmem.search.ranking import Corpus, Evidence, Query, best_first, term_weights
from robotmem.search.space import smallest
from robotmem.storage.sql.feed import Feed

_BLOCK_ROWS = 1 << 14


class IndexFinder:
    """A `Finder`. `feed` must read the snapshot that `contents` have caught up with."""

    def __init__(self, contents: Contents, feed: Feed, selection: Selection) -> None:
        self._contents = contents
        self._feed = feed
        self._selection = selection
        self._ids = contents.memories.ids.view
        self._mask = masks.selected(contents, feed, selection)

    def count(self, most: int = sys.maxsize) -> int:
        return min(int(np.count_nonzero(self._mask)), most)

    def newest(self, n: int) -> Ids:
        rows = np.flatnonzero(self._mask)
        ages = -self._contents.seen_by(self._feed, self._selection.horizon, rows, EARLIEST)
        kept = smallest(ages, n, np.inf)
        ids = self._ids.take(rows[kept])
        return ids[np.lexsort((-ids, ages[kept]))[:n]]

    def corpus(self, terms: Sequence[str]) -> Corpus:
        size, length = self._contents.size, self._contents.total_length
        frequency = np.array([self._contents.postings.frequency(term) for term in terms], float)
        return Corpus(size, length / size if length else 1.0, frequency)

    def terms_from(self, start: str) -> list[str]:
        return self._contents.postings.identifiers_from(start)

    def without_crowds(self, ids: Ids) -> "IndexFinder":
        contents, rest = self._contents, copy(self)
        crowds, tags, rest._mask = contents.crowd.view, contents.crowd_tag.view, self._mask.copy()
        for crowd in set(crowds.take(contents.memories.row_of.view.take(ids)).tolist()):
            rows = (tags == crowd & 0xFFFF).nonzero()[0]
            rest._mask[rows[crowds.take(rows) == crowd]] = False
        return rest

    def by_keywords(self, terms: Sequence[str], n: int) -> Ids:
        corpus = self.corpus(terms)
        weights = term_weights(corpus)
        found = self._contents.postings.best(terms, weights, corpus.mean_length, self._mask, n)
        return self._best(*found, n)

    def by_vector(self, vector: Vectors, n: int) -> Ids:
        vectors = self._contents.vectors
        if vectors is None:
            rows = np.flatnonzero(self._mask)
            return self._best(rows, np.zeros(len(rows)), n)
        return self._best(*vectors.nearest(vector, self._mask, n), n)

    def neighbours(self, ids: Ids) -> Ids:
        contents = self._contents
        row_of = contents.memories.row_of.view
        near = (contents.previous.view.take(row_of.take(ids)), contents.following.view.take(ids))
        rows = row_of.take(np.concatenate(near))
        return self._ids.take(rows[self._mask.take(rows)])

    def evidence(self, ids: Ids, query: Query) -> Evidence:
        contents = self._contents
        rows = contents.memories.row_of.view.take(ids)
        if query.vector is None or contents.vectors is None:
            cosine = np.zeros(len(ids))
        else:
            cosine = contents.vectors.cosines(rows, query.vector)
        return Evidence(
            ids,
            *contents.postings.counts(query.terms, rows),
            cosine,
            masks.confidence(contents, self._feed, self._selection, rows),
            contents.session.view.take(rows),
            contents.previous.view.take(rows),
            contents.text_length.view.take(rows),
            contents.situation.view.take(rows),
            contents.crowd.view.take(rows),
        )

    def points(self, field: Field, dimension: int) -> tuple[Ids, Floats]:
        column = self._contents.memories.column(self._feed.values, field, Points, dimension)
        rows, points = column.rows.view, column.data.view
        is_selected = self._mask.take(rows)
        if (count := np.count_nonzero(is_selected)) > len(rows) // 2:
            ids = self._ids.take(rows)
            return ids if count == len(rows) else ids * is_selected, points
        places = is_selected.nonzero()[0]
        return self._ids.take(rows.take(places)), points.take(places, 1)

    def sightings(self) -> Sightings:
        return masks.sightings(self._contents, self._feed, self._selection, self._mask)

    def column(self, field: Field, seen: Sightings) -> Categorical:
        table = self._contents.sessions if field.in_session else self._contents.memories
        column = table.column(self._feed.values, field, Coded)
        rows = table.rows(seen.sessions if field.in_session else seen.ids)
        return Categorical(column.data.view.take(rows), column.dictionary)

    def with_data(self) -> Ids:
        return self._ids[self._mask]

    def has_path(self, field: Field) -> bool:
        having = replace(self._selection, filter=Exists(field))
        return bool(masks.selected(self._contents, self._feed, having).any())

    def has_point(self, field: Field, dimension: int) -> bool:
        column = self._contents.memories.column(self._feed.values, field, Points, dimension)
        return bool(self._mask.take(column.rows.view).any())

    def count_lowered(self, later: Decay) -> int:
        contents, selected, lowered = self._contents, np.flatnonzero(self._mask), 0
        for start in range(0, len(selected), _BLOCK_ROWS):
            rows = selected[start : start + _BLOCK_ROWS]
            at = contents.accessed_by(self._feed, later.believed[1], rows)
            state = contents.confidence.view.take(rows), at, contents.protected.view.take(rows)
            lowered += int((later.apply(*state) < self._selection.decay.apply(*state)).sum())
        return lowered

    def _best(self, rows: NDArray[Any], scores: NDArray[Any], n: int) -> Ids:
        ids = self._ids.take(rows)
        confidence = masks.confidence(self._contents, self._feed, self._selection, rows)
        return ids[best_first(scores, confidence, ids)[:n]]
