"""What has been read of the series in payloads.

A payload changes only with a new generation of the store, so what was read stays true until then.
Each call names the memories that it searches, and those that are new here are read then.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from robotmem.core.filters import Field
from robotmem.core.payloads import Read, outline, refusing_damage
from robotmem.core.series import Series, Shape, is_image, value_at
from robotmem.index.arrays import DynamicArray
from robotmem.process import no_fork
from robotmem.search import Floats, Ids, Places
from robotmem.search.steps import BLOCK, Steps, singles, squares_of
from robotmem.store.sql.connection import Cursor
from robotmem.store.sql.reader import Reader, State

_Held = TypeVar("_Held")

_MOST_KEPT = 32
_BATCH_NUMBERS = 1 << 17
# Series that were lately asked for rows stay, so that a control loop reads nothing.
_RECENT_BYTES = 16 << 20
_SMALL_BYTES = 1 << 20
_UNREAD, _ABSENT = 0, 1
ENDLESS = 1 << 62
_NUMBER: frozenset[Shape] = frozenset({()})


class _StepColumn:
    """The rows of one series of many memories, as a search wants them.

    It is only appended to, so the `Steps` that it gave out stay right.
    """

    def __init__(self, width: int) -> None:
        self.size_when_checked = 0
        self._has = DynamicArray(bool)
        self._rows, self._squares = DynamicArray(np.float32, (0, width)), DynamicArray(np.float32)
        self._largest = np.zeros(width, np.float32)
        self._ids, self._steps, self._firsts, self._sizes = (
            DynamicArray(np.int64) for _ in range(4)
        )
        self._is_exact, self._centres = DynamicArray(bool), DynamicArray(np.float32, (0, width))
        self._centre_squares, self._radii = DynamicArray(np.float32), DynamicArray(np.float32)

    def __len__(self) -> int:
        return len(self._rows)

    def held(self) -> Ids:
        return np.flatnonzero(self._has.view)

    def missing(self, ids: Ids) -> Ids:
        self._has.grow_to(int(ids.max(initial=0)) + 1)
        return ids[~self._has.view.take(ids)]

    def make_room(self, steps: int) -> None:
        self._rows.make_room(steps)
        self._squares.make_room(steps)
        self._centres.make_room(steps // BLOCK * 9 // 8)

    def add(self, pieces: list[tuple[int, int, NDArray[Any]]]) -> None:
        """For each piece its memory, first step and rows."""
        lengths = [len(points) for *_, points in pieces]
        ids = np.repeat([piece[0] for piece in pieces], lengths)
        at = np.concatenate([first + np.arange(len(points)) for _, first, points in pieces])
        points = np.concatenate([piece[2] for piece in pieces])
        self.missing(ids)
        self._has.view[ids] = True
        if not (is_finite := np.isfinite(points)).all():
            kept = is_finite.all(1)
            ids, at, points = ids[kept], at[kept], points[kept]
        if len(rows := singles(points)):
            self._add(ids, at, rows, np.array_equal(rows, points))

    def of(self, ids: Ids) -> Steps:
        self.missing(ids)
        is_chosen = np.zeros(len(self._has), bool)
        is_chosen[ids] = True
        return Steps(
            self._rows.view,
            self._squares.view,
            self._largest,
            self._ids.view,
            self._steps.view,
            self._firsts.view,
            self._sizes.view,
            self._is_exact.view,
            self._centres.view,
            self._centre_squares.view,
            self._radii.view,
            is_chosen.take(self._ids.view).nonzero()[0],
        )

    def _add(self, ids: Ids, at: Ids, rows: NDArray[np.float32], is_exact: bool) -> None:
        # Blocks end at multiples of `BLOCK`, so that a run is cut alike however it arrives.
        begins = at % BLOCK == 0
        begins[0] = True
        begins[1:] |= (ids[1:] != ids[:-1]) | (at[1:] != at[:-1] + 1)
        firsts = begins.nonzero()[0]
        sizes = np.diff(firsts, append=len(rows))
        centres = np.add.reduceat(rows, firsts) / sizes[:, None].astype(np.float32)
        squares = squares_of(rows - centres.repeat(sizes, 0))
        self._radii.extend(np.sqrt(np.maximum.reduceat(squares, firsts)))
        self._largest = np.maximum(self._largest, np.abs(rows).max(0))
        self._centres.extend(centres)
        self._centre_squares.extend(squares_of(centres))
        self._ids.extend(ids[firsts])
        self._steps.extend(at[firsts])
        self._firsts.extend(firsts + len(self))
        self._sizes.extend(sizes)
        self._is_exact.extend(np.full(len(firsts), is_exact))
        self.make_room(len(rows))
        self._squares.extend(squares_of(rows))
        self._rows.extend(rows)


class Survey(NamedTuple):
    """Those of some memories that have a value at a path."""

    ids: Ids
    # For each of `ids`, the place in `kinds` of the shapes of its rows.
    codes: NDArray[np.int32]
    kinds: list[frozenset[Shape]]
    # By id. A value without steps is `ENDLESS`, as it holds for each.
    lengths: Ids

    @property
    def shapes(self) -> set[Shape]:
        return {s for code in np.bincount(self.codes).nonzero()[0] for s in self.kinds[code]}

    def with_rows_of(self, width: int | None) -> Ids:
        """So many numbers, or for None, an image."""
        fits = [
            any(is_image(shape) if width is None else math.prod(shape) == width for shape in kind)
            for kind in self.kinds
        ]
        ids: Ids = self.ids.compress(np.take(fits, self.codes))
        return ids if width != 1 else ids[self.lengths.take(ids) != ENDLESS]


class _Catalogue:
    def __init__(self) -> None:
        self.codes, self.lengths = DynamicArray(np.int32), DynamicArray(np.int64)
        self.kinds: list[frozenset[Shape]] = [frozenset(), frozenset()]
        self._code_of: dict[frozenset[Shape], int] = {}
        self._cursor: Cursor | None = None

    def follow(self, reader: Reader) -> None:
        if (cursor := reader.cursor()) != self._cursor and self._cursor is not None:
            ids = np.array(reader.payloads.edited_after(self._cursor), np.int64)
            self.codes.view[ids[ids < len(self.codes)]] = _UNREAD
        self._cursor = cursor

    def note(self, memory_id: int, series: Series) -> None:
        kind = _NUMBER if series.is_number else series.shapes
        if kind not in self._code_of:
            self._code_of[kind] = len(self.kinds)
            self.kinds.append(kind)
        self.codes.view[memory_id] = self._code_of[kind]
        self.lengths.view[memory_id] = series.length if series.has_steps else ENDLESS


class Shelf:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._state: State | None = None
        self._kept: dict[tuple[Any, ...], Any] = {}
        self._recent: dict[tuple[int, Field], tuple[Series | None, int]] = {}
        self._recent_bytes = 0

    def follow(self, reader: Reader) -> None:
        """A store that went back in time may have given an id to another memory."""
        state = reader.state()
        with self._lock:
            if self._state != state:
                self._kept, self._recent, self._recent_bytes = {}, {}, 0
                self._state = state

    def survey(self, reader: Reader, field: Field, ids: Ids) -> Survey:
        with self._changing((field,), _Catalogue) as held:
            held.follow(reader)
            for column in (held.codes, held.lengths):
                column.grow_to(int(ids.max(initial=0)) + 1)
            if len(new := ids[held.codes.view.take(ids) == _UNREAD]):
                held.codes.view[new] = _ABSENT
                for memory_id, series, _ in series_in(reader, field, new):
                    held.note(memory_id, series)
            codes = held.codes.view.take(ids)
            has = codes != _ABSENT
            return Survey(ids[has], codes[has], held.kinds, held.lengths.view)

    def steps(self, reader: Reader, field: Field, width: int, survey: Survey) -> Steps:
        ids, key = survey.with_rows_of(width), (field, width)
        self._drop_if_stale(reader, key)
        with self._changing(key, _StepColumn, width) as column:
            if len(new := np.sort(column.missing(ids))):
                column.make_room(int(survey.lengths.take(new).sum()))
                for batch in _batches(reader, field, new, width):
                    column.add(batch)
            return column.of(ids)

    def without_frames(self, field: Field, width: int, ids: Ids) -> Ids:
        with self._changing((field, width, "frames"), _StepColumn, width) as column:
            return np.sort(column.missing(ids))

    def add_frames(self, field: Field, memory_id: int, vectors: NDArray[np.float32]) -> None:
        width = vectors.shape[1]
        with self._changing((field, width, "frames"), _StepColumn, width) as column:
            if len(column.missing(np.array([memory_id]))):
                column.add([(memory_id, 0, vectors)])

    def frames(self, reader: Reader, field: Field, width: int, ids: Ids) -> Steps | None:
        """None unless all of them have been added."""
        key = field, width, "frames"
        with self._changing(key, _StepColumn, width) as column:
            steps = None if len(column.missing(ids)) else column.of(ids)
        self._drop_if_stale(reader, key)
        return steps

    def series(self, reader: Reader, field: Field, memory_id: int) -> Series | None:
        key = memory_id, field
        with self._lock:
            if (entry := self._recent.pop(key, None)) is None:
                entry = None, 0
                for _, series, read in series_in(reader, field, np.array([memory_id])):
                    with refusing_damage(f"memory {memory_id}"):
                        small = (
                            series.loaded(read) if series.unread_bytes <= _SMALL_BYTES else series
                        )
                    entry = small, small.held_bytes
                self._recent_bytes += entry[1] + 1000
            while self._recent and self._recent_bytes > _RECENT_BYTES:
                self._recent_bytes -= self._recent.pop(next(iter(self._recent)))[1] + 1000
            self._recent[key] = entry
        return entry[0]

    def saved(self, reader: Reader, field: Field, width: int, ids: Ids, steps: Places) -> Floats:
        """Rows as they were saved. Those of a memory that has been purged are NaN."""
        points = np.full((len(ids), width), np.nan)
        for memory_id, own in grouped(ids):
            if series := self.series(reader, field, memory_id):
                with refusing_damage(f"memory {memory_id}"):
                    read = reader.payloads.reading(memory_id)
                    points[own] = series.points(read, steps.take(own), width)
        return points

    def _drop_if_stale(self, reader: Reader, key: tuple[Any, ...]) -> None:
        """A column is read anew once half of its memories are forgotten or purged."""
        with no_fork, self._lock:
            if (column := self._kept.get(key)) and len(column) > 1.25 * column.size_when_checked:
                column.size_when_checked, held = len(column), column.held().tolist()
                if 2 * len(reader.payloads.active(held)) <= len(held):
                    del self._kept[key]

    @contextmanager
    def _changing(
        self, key: tuple[Any, ...], kind: Callable[..., _Held], *arguments: int
    ) -> Iterator[_Held]:
        """Off the shelf meanwhile, so that an interrupt cannot leave half a change there."""
        with no_fork, self._lock:
            held = self._kept.pop(key) if key in self._kept else kind(*arguments)
            yield held
            self._kept[key] = held
            if len(self._kept) > _MOST_KEPT:
                del self._kept[next(iter(self._kept))]


def grouped(ids: Ids) -> Iterator[tuple[int, Places]]:
    """Each id above 0, and the places that have it."""
    order = ids.argsort(kind="stable")
    ranked = ids.take(order)
    edges = [0, *(np.flatnonzero(ranked[1:] != ranked[:-1]) + 1).tolist(), len(ids)]
    for first, last in pairwise(edges):
        if first < last and ranked[first] > 0:
            yield int(ranked[first]), order[first:last]


def series_in(reader: Reader, field: Field, ids: Ids) -> Iterator[tuple[int, Series, Read]]:
    """Of each of these memories that has a value at `field`. None of its buffers is read yet."""
    for memory_id, head in reader.payloads.heads(ids.tolist()):
        with refusing_damage(f"memory {memory_id}"):
            value = value_at(outline(head), field.keys)
            series = None if value is None else Series(value)
        if series:
            yield memory_id, series, reader.payloads.reading(memory_id, head)


def _batches(
    reader: Reader, field: Field, ids: Ids, width: int
) -> Iterator[list[tuple[int, int, NDArray[Any]]]]:
    batch: list[tuple[int, int, NDArray[Any]]] = []
    size, count = BLOCK * max(1, _BATCH_NUMBERS // width // BLOCK), 0
    for memory_id, series, read in series_in(reader, field, ids):
        for first in range(0, series.length, size):
            with refusing_damage(f"memory {memory_id}"):
                points = series.points(
                    read, np.arange(first, min(first + size, series.length)), width
                )
            batch.append((memory_id, first, points))
            if (count := count + len(points)) >= size:
                yield batch
                batch, count = [], 0
    if batch:
        yield batch
