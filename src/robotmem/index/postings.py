"""Keyword search: the terms of each row, and for each term the rows that have it.

A posting holds what its term adds to the row's BM25, worked out when it is written and rounded up
to a whole number of steps. A search adds those, and scores exactly only the rows near the best sum.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.index.arrays import DynamicArray, Subset, near_largest, spans
from robotmem.search import Floats, Places
from robotmem.search.finder import SHORTEST_START, is_identifier
from robotmem.search.ranking import LOWEST_WEIGHT, Corpus, saturation, term_weights

_STEPS = 16  # To a score of 1.
# A term that more than one row in so many has is common. It gets a byte for every row.
_COMMON = 24
# Postings are used as they are while their term's weight has changed by less than this share.
_DRIFT = 0.03
_BLOCK_TOKENS = 1 << 18


class Postings:
    """A token is `2 * term + is_in_context`.

    `settle` lays the postings out. Those of later rows are in `_added` until it is called again.
    """

    KEPT = (
        *("_terms", "_identifiers", "_frequency", "_tokens", "_starts", "lengths", "_weights"),
        *("_mean_length", "settled_rows", "_posted_rows", "_lists", "_rows", "_steps"),
        *("_common", "_bytes"),
    )

    def __init__(self) -> None:
        self._terms = {"": 0}  # Their numbers. 0 stands for every unknown one.
        self._identifiers: dict[str, list[str]] = {}  # By their first characters.
        # By term, how many live rows have it.
        self._frequency = DynamicArray(np.int32)
        # The tokens of all rows, and by row where they start and how many they are.
        self._tokens = DynamicArray(np.int32)
        self._starts, self.lengths = DynamicArray(np.int64), DynamicArray(np.int64)
        # What the postings were worked out with: by term its weight, and the rows' mean length.
        self._weights, self._mean_length = DynamicArray(np.float64), 1.0
        self.settled_rows = self._posted_rows = 0
        # The postings of the rare terms, and by term where they start.
        self._rows, self._steps = DynamicArray(np.int32), DynamicArray(np.uint16)
        self._lists = DynamicArray(np.int64)
        # By common term, where its bytes start, and the highest of them.
        self._common: dict[int, tuple[int, int]] = {}
        self._bytes = DynamicArray(np.uint8)
        self._added: dict[int, tuple[array[int], array[int]]] = {}
        # By token, its column in `counts`. Those of the `_marked` terms are set.
        self._columns = DynamicArray(np.intp)
        self._marked: list[int] = []

    def __len__(self) -> int:
        """How many rows are searchable."""
        return self._posted_rows

    def extend(self, texts: Sequence[str], contexts: Sequence[str]) -> NDArray[np.int64]:
        """Adds a row for each text and context, and returns their lengths. Then call `post`."""
        known, pairs = self._terms, zip(texts, contexts, strict=True)
        parts = list(map(str.split, chain.from_iterable(pairs)))
        for term in sorted(set().union(*parts).difference(known)):
            known[term] = len(known)
            if is_identifier(term):
                self._identifiers.setdefault(term[:SHORTEST_START], []).append(term)
        self._frequency.grow_to(len(known))
        distinct = chain.from_iterable(map(set.union, map(set, parts[::2]), parts[1::2]))
        np.add.at(self._frequency.view, np.fromiter(map(known.get, distinct), int), np.int32(1))
        terms = np.fromiter(map(known.get, chain.from_iterable(parts)), np.int32)
        sizes = np.fromiter(map(len, parts), np.int64)
        lengths = sizes[::2] + sizes[1::2]
        self._starts.extend(len(self._tokens) + lengths.cumsum() - lengths)
        self.lengths.extend(lengths)
        self._tokens.extend(2 * terms + (np.arange(len(parts)) % 2).repeat(sizes))
        return lengths

    def retire(self, rows: Places) -> None:
        for _, terms, _ in self._terms_of(rows):
            np.subtract.at(self._frequency.view, terms, np.int32(1))

    def post(self, size: int) -> None:
        """Makes the new rows searchable. `size` rows are live."""
        if self._posted_rows < len(self.lengths):
            self._weights.extend(_weights(size, self._frequency.view[len(self._weights) :]))
            for block in self._postings(np.arange(self._posted_rows, len(self.lengths))):
                for row, term, steps in zip(*(each.tolist() for each in block), strict=True):
                    if term not in self._added:
                        self._added[term] = array("i"), array("H")
                    self._added[term][0].append(row)
                    self._added[term][1].append(steps)
            self._posted_rows = len(self.lengths)

    def settle(self, live: Places, mean_length: float) -> None:
        """Makes all postings anew, for the rows that are `live`."""
        size, frequency = len(self.lengths), self._frequency.view
        self._weights.assign(_weights(len(live), frequency))
        self._mean_length, common = mean_length, np.flatnonzero(frequency > size / _COMMON)
        table, rare = np.zeros((len(common), size), np.uint8), []
        for rows, terms, steps in self._postings(live):
            own = frequency.take(terms) > size / _COMMON
            table[common.searchsorted(terms[own]), rows[own]] = steps[own]
            rare.append([each[~own].astype(np.int32) for each in (rows, terms, steps)])
        rows, terms, steps = map(np.concatenate, zip(*rare, strict=True))
        order = terms.argsort(kind="stable")
        self._rows.assign(rows.take(order))
        self._steps.assign(steps.take(order))
        self._lists.assign(terms.take(order).searchsorted(np.arange(len(frequency) + 1)))
        self._bytes.assign(table.reshape(-1))
        self._common = {int(t): (i * size, int(table[i].max())) for i, t in enumerate(common)}
        self._added, self.settled_rows, self._posted_rows = {}, size, size

    def frequencies(self, terms: Sequence[str], mask: NDArray[np.bool_] | None = None) -> Floats:
        """How many rows have each term: of those in `mask`, or else of all that are live."""
        numbers = list(map(self._terms.get, terms, repeat(0)))
        counts = list(map(self._frequency.view.item, numbers))
        for place, term in enumerate(numbers):
            if mask is not None and counts[place]:
                lines, lists = self._parts([term])
                counts[place] = sum(np.count_nonzero(mask.take(rows)) for _, rows, _ in lists)
                counts[place] += sum(
                    np.count_nonzero(each * mask[: len(each)]) for _, each in lines
                )
        return np.array(counts, float)

    def identifiers_from(self, start: str) -> list[str]:
        alike = self._identifiers.get(start[:SHORTEST_START], ())
        return [term for term in alike if term.startswith(start)]

    def counts(self, terms: Sequence[str], rows: Places) -> tuple[Floats, Floats]:
        """By row and term, how often it is in the text, and how often in the context."""
        if len(self._columns.view) < 2 * len(self._terms):
            self._columns.grow_to(2 * len(self._terms))
        columns, width, blocks = self._columns.view, len(terms), []
        if (numbers := list(map(self._terms.get, terms, repeat(0)))) != self._marked:
            self._marked += [*numbers, 0]  # All that an interrupt may leave set.
            for term in self._marked:
                columns[2 * term] = columns[2 * term + 1] = 0
            for place, term in enumerate(numbers, 1):
                columns[2 * term], columns[2 * term + 1] = place, width + place
            self._marked = numbers
        for own, sizes, tokens in self._tokens_of(rows):
            # Term by term, as numpy is quickest along the longer side. Column 0 is all other terms.
            cells = columns.take(tokens) * len(own) + np.arange(len(own)).repeat(sizes)
            counts = np.bincount(cells, minlength=len(own) * (2 * width + 1))
            blocks.append(counts.reshape(2 * width + 1, len(own)).astype(float))
        table = blocks[0] if len(blocks) == 1 else np.hstack(blocks)
        return table[1 : width + 1].T, table[width + 1 :].T

    def best(
        self, terms: Sequence[str], corpus: Corpus, among: Subset, n: int
    ) -> tuple[Places, Floats]:
        """Rows of `among` that include its `n` best by BM25, with their scores."""
        weights, strong, weak = term_weights(corpus), {}, {}
        for term, weight in zip(map(self._terms.get, terms), weights, strict=True):
            if term and weight > LOWEST_WEIGHT:
                strong[term] = weight
            elif term:
                weak[term] = 1.0
        drift = corpus.mean_length / self._mean_length
        rows = self._near_the_best(strong, max(drift, 1 / drift), among, n)
        # The terms that most rows have weigh next to nothing, and only fill a short list up.
        if len(rows) < n and weak:
            rows = np.union1d(rows, self._near_the_best(weak, max(drift, 1 / drift), among, n))
        in_text, in_context = self.counts(terms, rows)
        lengths = self.lengths.view.take(rows)[:, None]
        worth = saturation(in_text + in_context, lengths, corpus.mean_length)
        # Not `@`, whose last bits depend on a row's place, so that equal rows would not tie.
        return rows, np.add.reduce(worth * weights, 1)

    def _near_the_best(
        self, weights: dict[int, float], spread: float, among: Subset, n: int
    ) -> Places:
        """Rows with a term whose sum is so near the n-th best that rounding may hide their place.

        Rounding adds less than `slack` to a sum. What has changed since the postings were made
        moves one sum against another by a factor of at most `spread`.
        """
        stale, drifts = {}, [1.0]
        for term, weight in weights.items():
            if abs((drift := weight / self._weights.view.item(term)) - 1) > _DRIFT:
                stale[term] = drift
            else:
                drifts.append(drift)
        slack, spread = len(weights) + sum(stale.values()), spread * max(drifts) / min(drifts)
        (lines, lists), mask = self._parts(weights), among.mask
        total: NDArray[Any] = np.zeros(len(mask), np.uint16 if len(weights) <= 64 else np.uint32)
        settled, part, room = total[: self.settled_rows], total[:0], 0
        for term, line in lines:
            # Bytes add up several times as quickly, for as long as their sum fits into one.
            if term in stale:
                settled += np.ceil(line * np.float32(stale[term])).astype(total.dtype)
            elif (room := room - self._common[term][1]) >= 0:
                part = np.add(part, line, out=part if part.flags.owndata else None)
            else:
                settled[: len(part)] += part
                part, room = line, 255 - self._common[term][1]
        settled[: len(part)] += part
        for term, rows, steps in lists:
            own = np.ceil(steps * stale[term]).astype(total.dtype) if term in stale else steps
            np.add.at(total, rows, own)
        if lists and not lines:  # No other row need be looked at.
            (rows := np.concatenate([[-1], *map(itemgetter(1), lists)])).sort()
            rows = rows[1:][rows[1:] != rows[:-1]]
            sums = total.take(rows) * mask.take(rows)
            return np.asarray(rows.take(near_largest(sums, n, slack, spread)))
        if among.count < len(mask) - 1:  # Row 0 has no terms.
            total *= mask
        return near_largest(total, n, slack, spread)

    def _parts(self, terms: Iterable[int]) -> tuple[list[Any], list[Any]]:
        """Each with its term: the lines of bytes, and the rows and steps of the other postings."""
        lines, lists, starts = [], [], self._lists.view
        for term in terms:
            if common := self._common.get(term):
                lines.append((term, self._bytes.view[common[0] : common[0] + self.settled_rows]))
            elif term + 1 < len(starts):
                own = slice(starts.item(term), starts.item(term + 1))
                lists.append((term, self._rows.view[own], self._steps.view[own]))
            if term in self._added:  # Copies, as an array cannot grow while it has a view.
                rows, steps = map(np.array, self._added[term])
                lists.append((term, rows, steps))
        return lines, lists

    def _postings(self, rows: Places) -> Iterator[tuple[Places, Places, Places]]:
        """In blocks: a row, one of its terms, and the steps that this adds to its score."""
        for own, terms, counts in self._terms_of(rows):
            worth = saturation(counts, self.lengths.view.take(own), self._mean_length)
            yield own, terms, np.ceil(_STEPS * worth * self._weights.view.take(terms)).astype(int)

    def _terms_of(self, rows: Places) -> Iterator[tuple[Places, Places, Places]]:
        """In blocks: a row, one of its terms, and how often it has that."""
        for own, sizes, tokens in self._tokens_of(rows):
            pairs, counts = np.unique(own.repeat(sizes) << 32 | tokens >> 1, return_counts=True)
            yield pairs >> 32, pairs & 0xFFFFFFFF, counts

    def _tokens_of(self, rows: Places) -> list[tuple[Places, Places, NDArray[np.int32]]]:
        """In at least one block: some of the rows, their lengths, and their tokens."""
        step, blocks = 1 + int(_BLOCK_TOKENS / self._mean_length), []
        for first in range(0, len(rows) or 1, step):
            sizes = self.lengths.view.take(own := rows[first : first + step])
            blocks.append(
                (own, sizes, self._tokens.view.take(spans(self._starts.view.take(own), sizes)))
            )
        return blocks


def _weights(size: int, frequency: NDArray[Any]) -> Floats:
    """As `term_weights`, but 1 for those that weigh next to nothing, so that they still compare."""
    weights = np.array(term_weights(Corpus(size, 1.0, frequency)))
    return np.where(weights > LOWEST_WEIGHT, weights, 1.0)
