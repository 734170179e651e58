"""Searching the index, among the rows that a `Selection` selects."""

import sys
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.decay import Decay
from robotmem.core.filters import Exists, Field, reads_session
from robotmem.core.times import EARLIEST
from robotmem.core.vectors import Vectors
from robotmem.index.arrays import Subset
from robotmem.index.columns import Coded, Points
from robotmem.index.contents import Contents
from robotmem.index.subsets import passing, selected
from robotmem.search import Floats, Ids
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Selection, Sightings
from robotmem.search.ranking import Corpus, Evidence, Query
from robotmem.search.space import smallest
from robotmem.store.sql.feed import Feed

_BLOCK_ROWS = 1 << 14


class IndexFinder:
    """A `Finder`. `feed` must read the snapshot that `contents` have caught up with."""

    def __init__(self, contents: Contents, feed: Feed, selection: Selection) -> None:
        self._contents = contents
        self._feed = feed
        self._selection = selection
        self._ids = contents.memories.ids.view
        self._among = selected(contents, feed, selection)
        self._mask = self._among.mask

    def count(self, most: int = sys.maxsize) -> int:
        return min(self._among.count, most)

    def newest(self, n: int) -> Ids:
        rows = self._among.rows
        ages = -self._contents.seen_by(self._feed, self._selection.horizon, rows, EARLIEST)
        kept = smallest(ages, n, np.inf)
        ids = self._ids.take(rows[kept])
        return ids[np.lexsort((-ids, ages[kept]))[:n]]

    def corpus(self, terms: Sequence[str]) -> Corpus:
        contents, name = self._contents, self._selection.collection
        if contents.collections.keys() == {name}:
            size, mask = contents.size, None
        else:
            own = selected(contents, self._feed, Selection(name))
            size, mask = own.count, own.mask
        length = contents.lengths.view.item(contents.collections.get(name, 0))
        frequency = contents.postings.frequencies(terms, mask)
        return Corpus(size, length / size if length else 1.0, frequency)

    def terms_from(self, start: str) -> list[str]:
        return self._contents.postings.identifiers_from(start)

    def without_crowds(self, ids: Ids) -> "IndexFinder":
        contents, rest, mask = self._contents, copy(self), self._mask.copy()
        crowds, tags = contents.crowd.view, contents.crowd_tag.view
        for crowd in set(crowds.take(contents.memories.row_of.view.take(ids)).tolist()):
            rows = (tags == crowd & 0xFFFF).nonzero()[0]
            mask[rows[crowds.take(rows) == crowd]] = False
        rest._among, rest._mask = Subset(mask), mask
        return rest

    def by_keywords(self, terms: Sequence[str], n: int) -> Ids:
        contents = self._contents
        # Of all collections, as SQLite's full-text search weighs them.
        corpus = Corpus(contents.size, contents.mean_length, contents.postings.frequencies(terms))
        return self._best(*contents.postings.best(terms, corpus, self._among, n), n)

    def by_vector(self, vector: Vectors, n: int, least: float = -1.0) -> Ids:
        if (vectors := self._contents.vectors) is None:
            return self._best(self._among.rows, np.zeros(self._among.count), n)
        rows, found = vectors.nearest(vector, self._among, n, least)
        if least > -1.0:
            rows, found = rows[found >= least], found[found >= least]
        return self._best(rows, found, n)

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
            contents.confidence_now(self._feed, self._selection, rows),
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
        contents, selection = self._contents, self._selection
        ids, sessions, at, values = contents.sightings.view
        rows, created_at = contents.memories.rows(ids), contents.created_at.view
        first = self._mask & (contents.first_value.view == contents.value.view)
        further = self._mask.take(rows) & (values == contents.value.view.take(rows))
        if selection.since is not None or selection.until is not None:
            window = selection.window
            first &= (created_at >= window[0]) & (created_at <= window[1])
            further &= (at >= window[0]) & (at <= window[1])
        if selection.filter and reads_session(selection.filter):
            in_first, in_further = passing(contents, self._feed, selection.filter)
            first, further = first & in_first, further & in_further
        pairs = zip(
            (self._ids, contents.session.view, created_at), (ids, sessions, at), strict=True
        )
        return Sightings(*(np.concatenate((one[first], other[further])) for one, other in pairs))

    def column(self, field: Field, seen: Sightings) -> Categorical:
        table = self._contents.sessions if field.in_session else self._contents.memories
        column = table.column(self._feed.values, field, Coded)
        rows = table.rows(seen.sessions if field.in_session else seen.ids)
        return Categorical(column.data.view.take(rows), column.dictionary)

    def with_data(self) -> Ids:
        rows = self._contents.perceptions.view
        return self._ids.take(rows[self._mask.take(rows)])

    def has_path(self, field: Field) -> bool:
        having = replace(self._selection, filter=Exists(field))
        return selected(self._contents, self._feed, having).count > 0

    def has_point(self, field: Field, dimension: int) -> bool:
        column = self._contents.memories.column(self._feed.values, field, Points, dimension)
        return bool(self._mask.take(column.rows.view).any())

    def count_lowered(self, later: Decay) -> int:
        contents, own, lowered = self._contents, self._among.rows, 0
        for start in range(0, len(own), _BLOCK_ROWS):
            rows = own[start : start + _BLOCK_ROWS]
            at = contents.accessed_by(self._feed, later.believed[1], rows)
            state = contents.confidence.view.take(rows), at, contents.protected.view.take(rows)
            lowered += int((later.apply(*state) < self._selection.decay.apply(*state)).sum())
        return lowered

    def _best(self, rows: NDArray[Any], scores: NDArray[Any], n: int) -> Ids:
        ids = self._ids.take(rows)
        confidence = self._contents.confidence_now(self._feed, self._selection, rows)
        return ids.take(np.lexsort((ids, confidence, scores))[: -n - 1 : -1])
