"""Searching the index, among the rows that a `Selection` selects."""

import sys
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, reduce
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.clocks import EARLIEST, LATEST
from robotmem.core.decay import Decay
from robotmem.core.filters import (
    AllOf,
    AnyOf,
    Exists,
    Field,
    Filter,
    Not,
    Test,
    reads_session,
    tests_in,
)
from robotmem.core.vectors import Vectors
from robotmem.index.columns import Coded, Mask, Points, Presence, Values
from robotmem.index.contents import Contents
from robotmem.search import Floats, Ids
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Selection, Sightings
from robotmem.search.ranking import Corpus, Evidence, Query, best_first, term_weights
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
        self._mask = _selected(contents, feed, selection)

    def count(self, most: int = sys.maxsize) -> int:
        return min(int(np.count_nonzero(self._mask)), most)

    def newest(self, n: int) -> Ids:
        rows = np.flatnonzero(self._mask)
        ages = -self._contents.seen_by(self._feed, self._selection.horizon, rows, EARLIEST)
        kept = smallest(ages, n, np.inf)
        ids = self._ids.take(rows[kept])
        return ids[np.lexsort((-ids, ages[kept]))[:n]]

    def corpus(self, terms: Sequence[str]) -> Corpus:
        if self._contents.collections.keys() == {self._selection.collection}:
            return self._whole_corpus(terms)
        is_own, size, mean_length = self._collection
        rows = map(self._contents.postings.rows, terms)
        frequency = np.array([np.count_nonzero(is_own.take(each)) for each in rows], float)
        return Corpus(size, mean_length, frequency)

    @cached_property
    def _collection(self) -> tuple[Mask, int, float]:
        """The rows of its active memories, their number, and their mean length."""
        is_own = _selected(self._contents, self._feed, Selection(self._selection.collection))
        size, length = int(np.count_nonzero(is_own)), int(self._contents.length.view[is_own].sum())
        return is_own, size, length / size if length else 1.0

    def _whole_corpus(self, terms: Sequence[str]) -> Corpus:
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
        corpus = self._whole_corpus(terms)  # As SQLite's full-text search weighs them.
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
            _confidence(contents, self._feed, self._selection, rows),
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
        return _sightings(self._contents, self._feed, self._selection, self._mask)

    def column(self, field: Field, seen: Sightings) -> Categorical:
        table = self._contents.sessions if field.in_session else self._contents.memories
        column = table.column(self._feed.values, field, Coded)
        rows = table.rows(seen.sessions if field.in_session else seen.ids)
        return Categorical(column.data.view.take(rows), column.dictionary)

    def with_data(self) -> Ids:
        return self._ids[self._mask]

    def has_path(self, field: Field) -> bool:
        having = replace(self._selection, filter=Exists(field))
        return bool(_selected(self._contents, self._feed, having).any())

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
        confidence = _confidence(self._contents, self._feed, self._selection, rows)
        return ids[best_first(scores, confidence, ids)[:n]]


def _selected(contents: Contents, feed: Feed, selection: Selection) -> Mask:
    """One boolean for each row."""
    codes, code = contents.collection.view, contents.collections.get(selection.collection, 2**30)
    mask: Mask = (np.abs(codes) if selection.with_merged else codes) == code
    if selection.session_key is not None:
        mask &= _seen_in(contents, lambda keys: keys == selection.session_key)
    if selection.seen_outside is not None:
        mask &= _seen_in(contents, lambda keys: keys != selection.seen_outside)
    if selection.since is not None:
        mask &= contents.last_seen.view >= selection.since
        ahead = np.flatnonzero(mask & (contents.last_seen.view > selection.horizon))
        mask[ahead] = contents.seen_by(feed, selection.horizon, ahead, LATEST) >= selection.since
    if selection.until is not None:
        mask &= _seen_within(contents, feed, selection.window)
    if selection.filter is not None:
        first, further = _passing(contents, feed, selection.filter)
        if further is not None:
            first[contents.memories.rows(contents.sightings.view[0][further])] = True
        mask &= first
    if minimum := selection.min_confidence:
        mask &= contents.confidence.view >= minimum
        safe = selection.decay.safe_from(max(contents.lowest_confidence, minimum), minimum)
        at = contents.accessed_at.view
        is_doubtful = (at < safe) | (at > selection.decay.believed[1])
        doubtful = np.flatnonzero(mask & is_doubtful)
        mask[doubtful] = _confidence(contents, feed, selection, doubtful) >= minimum
    return mask


def _sightings(contents: Contents, feed: Feed, selection: Selection, mask: Mask) -> Sightings:
    """Of the memories in `mask`, which is what `selection` selects."""
    ids, sessions, at, values = contents.sightings.view
    rows, created_at = contents.memories.rows(ids), contents.created_at.view
    first = mask & (contents.first_value.view == contents.value.view)
    further = mask.take(rows) & (values == contents.value.view.take(rows))
    if selection.since is not None or selection.until is not None:
        window = selection.window
        first &= (created_at >= window[0]) & (created_at <= window[1])
        further &= (at >= window[0]) & (at <= window[1])
    if selection.filter and reads_session(selection.filter):
        in_first, in_further = _passing(contents, feed, selection.filter)
        first, further = first & in_first, further & in_further
    firsts = contents.memories.ids.view, contents.session.view, created_at
    pairs = zip(firsts, (ids, sessions, at), strict=True)
    return Sightings(*(np.concatenate((one[first], other[further])) for one, other in pairs))


def _confidence(contents: Contents, feed: Feed, selection: Selection, rows: NDArray[Any]) -> Floats:
    original: Floats = contents.confidence.view.take(rows)
    if not selection.decay.rate:
        return original
    return selection.confidence(
        contents.memories.ids.view.take(rows),
        original,
        contents.accessed_by(feed, selection.decay.believed[1], rows),
        contents.protected.view.take(rows),
    )


def _seen_within(contents: Contents, feed: Feed, window: tuple[int, int]) -> Mask:
    (first, last), created_at = window, contents.created_at.view
    seen: Mask = (created_at >= first) & (created_at <= last)
    ids, _, at, _ = contents.sightings.view
    seen[contents.memories.rows(ids[(at >= first) & (at <= last)])] = True
    seen[contents.memories.rows(feed.updated_within(window))] = True
    return seen


def _seen_in(contents: Contents, is_wanted: Callable[[NDArray[Any]], Mask]) -> Mask:
    seen = is_wanted(contents.session.view)
    ids, session_keys, *_ = contents.sightings.view
    seen[contents.memories.rows(ids[is_wanted(session_keys)])] = True
    return seen


def _passing(contents: Contents, feed: Feed, node: Filter) -> tuple[Mask, Mask | None]:
    """For each row's first sighting, and for each further one if its session matters."""
    verdicts: dict[Test, Mask] = {}
    for test in tests_in(node):
        table = contents.sessions if test.field.in_session else contents.memories
        if isinstance(test, Exists):
            verdicts[test] = table.column(feed.values, test.field, Presence).data.view
        else:
            verdicts[test] = table.column(feed.values, test.field, Values).passing(test)
    if not any(test.field.in_session for test in verdicts):
        return _combined(node, verdicts), None

    def in_sightings(rows: Any, session_keys: NDArray[Any]) -> Mask:
        sessions = contents.sessions.rows(session_keys)
        return _combined(
            node, {t: v[sessions if t.field.in_session else rows] for t, v in verdicts.items()}
        )

    ids, session_keys, *_ = contents.sightings.view
    further = in_sightings(contents.memories.rows(ids), session_keys)
    return in_sightings(slice(None), contents.session.view).copy(), further


def _combined(node: Filter, verdicts: dict[Test, Mask]) -> Mask:
    if isinstance(node, Not):
        return ~_combined(node.part, verdicts)
    if isinstance(node, AllOf | AnyOf):
        join = np.bitwise_and if isinstance(node, AllOf) else np.bitwise_or
        joined: Mask = reduce(join, map(_combined, node.parts, repeat(verdicts)))
        return joined
    return verdicts[node]
