"""The inverted index: for each term, the rows that have it."""

from array import array
from bisect import bisect
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.index.arrays import DynamicArray
from robotmem.index.packing import room_for
from robotmem.search import Floats
from robotmem.search.finder import SHORTEST_START, is_identifier
from robotmem.search.ranking import saturation
from robotmem.search.space import smallest

_LOW_HALF = 0xFFFFFFFF
_WEAK_SHARE = 0.08
_TINY = 1e-30
# Under one row in this many, a list of rows is quicker than a pass over all.
_FEW = 12
_ROUNDING = 1e-6
_NONE = np.zeros(0, np.int64)


class Postings:
    """A posting is `row << 32 | kind`. Its kind stands for (count in text, in context, length).

    There are few kinds, so a query works out BM25 for each and then only looks it up.
    """

    KEPT = ("_lists", "_identifiers", "_kind_numbers", "_kinds")

    def __init__(self) -> None:
        self._lists = _Lists()
        self._identifiers: dict[str, list[str]] = {}  # By their first characters.
        self._kind_numbers = {0: 0}
        self._kinds = DynamicArray(np.int32, (3, 0))
        self._kinds.grow_to(1)
        self._dead = DynamicArray(np.int64)
        self._totals = DynamicArray(np.float32)
        # By term: how many of the dead rows were looked for, and how many had the term.
        self._dead_counts: dict[str, tuple[int, int]] = {}

    def extend(self, first_row: int, texts: Sequence[str], contexts: Sequence[str]) -> NDArray[Any]:
        """Adds one row for each text and context, and returns their lengths."""
        size = len(texts)
        split = [terms.split() for terms in (*texts, *contexts)]
        sizes = np.fromiter(map(len, split), np.int64, 2 * size)
        lengths: NDArray[Any] = sizes[:size] + sizes[size:]
        numbers: dict[str, int] = defaultdict(count().__next__)
        terms = np.array([numbers[term] for words in split for term in words], np.int64)
        if not len(terms):
            return lengths
        owners = np.repeat(np.arange(2 * size), sizes)
        pairs, which, totals = np.unique(
            terms << 32 | owners % size, return_inverse=True, return_counts=True
        )
        in_text = np.bincount(which[: sizes[:size].sum()], minlength=len(pairs))
        rows = pairs & _LOW_HALF
        packed = (rows + first_row) << 32 | self._kinds_of(in_text, totals - in_text, lengths[rows])
        edges = (8 * np.searchsorted(pairs, np.arange(len(numbers) + 1) << 32)).tolist()
        raw = packed.tobytes()
        for term, number in numbers.items():
            if term not in self._lists and is_identifier(term):
                self._identifiers.setdefault(term[:SHORTEST_START], []).append(term)
            self._lists.append(term, raw[edges[number] : edges[number + 1]])
        return lengths

    def retire(self, rows: NDArray[Any]) -> None:
        self._dead.extend(rows)

    def settle(self, is_live: NDArray[np.bool_]) -> None:
        """Into the form that is saved, without the retired rows."""
        self._lists = lists = self._lists.settled(is_live if len(self._dead) else None)
        self._dead, self._dead_counts = DynamicArray(np.int64), {}
        for alike in self._identifiers.values():
            alike[:] = filter(lists.__contains__, alike)

    def frequency(self, term: str) -> int:
        """How many live rows have `term`."""
        total = len(self._lists[term])
        checked, dead = self._dead_counts.get(term, (0, 0))
        if total and checked < len(self._dead):
            dead += int(np.count_nonzero(self._lookup([term], self._dead.view[checked:])))
            self._dead_counts[term] = (len(self._dead), dead)
        return total - dead

    def rows(self, term: str) -> NDArray[np.int64]:
        """Those that have `term`, and some retired ones that had it."""
        return self._lists[term] >> 32

    def identifiers_from(self, start: str) -> list[str]:
        alike = self._identifiers.get(start[:SHORTEST_START], ())
        return [term for term in alike if term.startswith(start) and self.frequency(term)]

    def counts(self, terms: Sequence[str], rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """How often each row has each term: in its text, and in its context."""
        kinds, by_kind = self._lookup(terms, rows).T.copy(), self._kinds.view
        return by_kind[0].take(kinds), by_kind[1].take(kinds)

    def best(
        self,
        terms: Sequence[str],
        weights: Sequence[float],
        mean_length: float,
        mask: NDArray[np.bool_],
        n: int,
    ) -> tuple[NDArray[np.intp], Floats]:
        """Rows of `mask` that include its `n` best by BM25, with their scores."""
        in_text, in_context, length = self._kinds.view
        worth = saturation(in_text + in_context, length, mean_length).astype(np.float32)
        weighted = sorted(zip(weights, terms, strict=True))
        # The commonest terms have the longest lists and can add little to a score, so they are
        # only looked up for the rows that they could lift to the top.
        sums = [0.0, *accumulate([weight for weight, _ in weighted])]
        split = bisect(sums, _WEAK_SHARE * sums[-1]) - 1
        weak, most_lift = weighted[:split], sums[split] * float(worth.max())
        self._totals.grow_to(len(mask))
        self._totals.view.fill(0)
        self._penalise(weighted[split:], worth)
        rows, scores = self._lowest(mask, n, most_lift + _ROUNDING * sums[-1])
        if not weak:
            return rows, scores
        if np.count_nonzero(scores > most_lift) < n or len(rows) > len(mask) // 8:
            self._penalise(weak, worth)
            return self._lowest(mask, n, 0)
        for (weight, _), kinds in zip(weak, self._lookup([t for _, t in weak], rows), strict=True):
            scores += worth.take(kinds) * weight
        return rows, scores

    def _penalise(self, weighted: list[tuple[float, str]], worth: NDArray[np.float32]) -> None:
        """Takes each term's score off the totals."""
        total = self._totals.view
        for weight, term in weighted:
            postings, table = self._lists[term], worth * -weight
            for start in range(0, len(postings), 1 << 14):
                part = postings[start : start + (1 << 14)]
                np.add.at(total, part >> 32, table.take(part & _LOW_HALF, mode="wrap"))

    def _lowest(
        self, mask: NDArray[np.bool_], n: int, slack: float
    ) -> tuple[NDArray[np.intp], Floats]:
        """Rows of `mask` by their totals, with their scores."""
        total, selected = self._totals.view, np.count_nonzero(mask)
        if selected < len(mask) // _FEW:
            rows = mask.nonzero()[0]
            rows = rows.take(smallest(total.take(rows), n, -_TINY, slack))
        else:
            total *= mask
            rows = smallest(total, n, -_TINY, slack)
        # In single precision, a term that most rows have would not even break a tie.
        return rows, np.negative(total.take(rows), dtype=float)

    def _lookup(self, terms: Sequence[str], rows: NDArray[Any]) -> NDArray[np.int64]:
        """By term and row, the kind of the posting, or 0 where there is none."""
        keys = rows.astype(np.int64) << 32
        found = np.zeros((len(terms), len(rows)), np.int64)
        for term, own in zip(terms, found, strict=True):
            if len(postings := self._lists[term]):
                postings.take(postings.searchsorted(keys), None, own, "clip")
        found ^= keys
        found *= found <= _LOW_HALF
        return found

    def _kinds_of(self, *columns: NDArray[Any]) -> NDArray[np.int64]:
        in_text, in_context, length = columns
        keys, first, which = np.unique(
            in_text << 42 | in_context << 21 | length, return_index=True, return_inverse=True
        )
        known = len(self._kind_numbers)
        numbers = np.array(
            [self._kind_numbers.setdefault(key, len(self._kind_numbers)) for key in keys.tolist()]
        )
        if len(self._kind_numbers) > known:
            self._kinds.extend([column[first[numbers >= known]] for column in columns])
        kinds: NDArray[np.int64] = numbers[which]
        return kinds


class _Lists:
    """A list of postings for each term.

    Saved lists lie in one array, each with some room. A new or outgrown one has its own.
    """

    KEPT = ("_places", "_starts", "_stops", "_settled")

    def __init__(self) -> None:
        self._places: dict[str, int] = {}
        self._starts, self._stops = DynamicArray(np.int64), DynamicArray(np.int64)
        self._settled = DynamicArray(np.int64)
        self._own: dict[str, array[int]] = {}

    def __contains__(self, term: str) -> bool:
        return term in self._places or term in self._own

    def __getitem__(self, term: str) -> NDArray[np.int64]:
        if (place := self._places.get(term)) is not None:
            return self._settled.view[self._starts.view.item(place) : self._stops.view.item(place)]
        return np.frombuffer(self._own[term], np.int64) if term in self._own else _NONE

    def append(self, term: str, postings: bytes) -> None:
        if (place := self._places.get(term)) is not None:
            stop = self._stops.view.item(place)
            if (end := stop + len(postings) // 8) <= self._starts.view.item(place + 1):
                self._settled.view[stop:end] = np.frombuffer(postings, np.int64)
                self._stops.view[place] = end
                return
            postings = self[term].tobytes() + postings
            del self._places[term]
        try:
            self._own[term].frombytes(postings)
        except KeyError:
            self._own[term] = array("q", postings)
        except BufferError:  # The traceback of an interrupted search still holds a view of it.
            self._own[term] = self._own[term] + array("q", postings)

    def settled(self, is_live: NDArray[np.bool_] | None) -> "_Lists":
        """The same in one array. `is_live` says by row which postings stay, if not all do."""
        kept: dict[str, NDArray[Any]] = {}
        for term in (*self._places, *self._own):
            postings = self[term]
            if is_live is not None:
                postings = postings[is_live.take(postings >> 32)]
            if len(postings):
                kept[term] = postings
        lengths, new = np.fromiter(map(len, kept.values()), np.int64), _Lists()
        new._places = dict(zip(kept, range(len(kept)), strict=True))
        new._starts.extend(np.append(0, room_for(lengths).cumsum()))
        new._stops.extend(new._starts.view[:-1] + lengths)
        new._settled.grow_to(new._starts.view.item(-1))
        for term, postings in kept.items():
            new[term][:] = postings
        return new
