"""What has been read of the series in payloads.

Payloads and the parts of an episode rarely change, and all is read anew when they do.
Each call names the memories that it searches, and those that are new here are read then.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from robotmem.core.filters import Field
from robotmem.core.series import Shape, is_image
from robotmem.index.arrays import DynamicArray
from robotmem.process import no_fork
from robotmem.search import Floats, Ids
from robotmem.search.space import shifted
from robotmem.search.steps import BLOCK, Steps, squares_of
from robotmem.store.episodes import StoredEpisode, Track, column_order, episodes_of, tracks_at
from robotmem.store.sql.connection import Cursor
from robotmem.store.sql.reader import Reader, State

_Held = TypeVar("_Held")

_MOST_KEPT = 32
_BATCH_NUMBERS = 1 << 17
# Series that were lately asked for rows stay, so that a control loop reads nothing.
_RECENT_BYTES = 16 << 20
_FEWEST_RECENT = 4
_UNREAD, _ABSENT = 0, -1
ENDLESS = 1 << 62


class _StepColumn:
    """The rows of one series of many memories, as a search wants them.

    It is only appended to, so the `Steps` that it gave out stay right.
    """

    def __init__(self, width: int) -> None:
        self._size_when_checked = 0
        self._has = DynamicArray(bool)
        self._rows, self._squares = DynamicArray(np.float32, (0, width)), DynamicArray(np.float32)
        self._centres, self._axes = (DynamicArray(np.float32, (0, width)) for _ in range(2))
        self._radii, self._girths = DynamicArray(np.float64), DynamicArray(np.float64)
        # The ids, steps, firsts and sizes of `Steps`.
        self._blocks = DynamicArray(np.int64, (4, 0))

    def __len__(self) -> int:
        return len(self._rows)

    def is_mostly_gone(self, reader: Reader) -> bool:
        """Whether half of its memories are forgotten or purged. It looks only when it has grown."""
        if len(self) <= 1.25 * self._size_when_checked:
            return False
        self._size_when_checked, held = len(self), np.flatnonzero(self._has.view).tolist()
        return 2 * len(reader.payloads.active(held)) <= len(held)

    def missing(self, ids: Ids) -> Ids:
        self._has.grow_to(int(ids.max(initial=0)) + 1)
        return np.sort(ids[~self._has.view.take(ids)])

    def make_room(self, steps: int) -> None:
        self._rows.make_room(steps)
        self._squares.make_room(steps)
        for by_block in (self._centres, self._axes):
            by_block.make_room(steps // BLOCK * 9 // 8)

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
        if len(points):
            with np.errstate(over="ignore", invalid="ignore"):
                self._add(ids, at, points)

    def of(self, ids: Ids) -> Steps:
        """None of them may be `missing`."""
        is_chosen = np.zeros(len(self._has), bool)
        is_chosen[ids] = True
        ids, steps, firsts, sizes = self._blocks.view
        rows, chosen = (self._rows.view, self._squares.view), is_chosen.take(ids).nonzero()[0]
        segments = self._centres.view, self._axes.view, self._radii.view, self._girths.view
        return Steps(*rows, ids, steps, firsts, sizes, *segments, chosen)

    def _add(self, ids: Ids, at: Ids, points: NDArray[Any]) -> None:
        if not np.array_equal(points.astype(self._rows.view.dtype, copy=False), points):
            for column in (self._rows, self._centres):
                column.adopt(column.view.astype(np.float64), len(column))
            self._squares.adopt(squares_of(self._rows.view), len(self))
        rows = points.astype(np.float64, copy=False)
        # Blocks end at multiples of `BLOCK`, so that a run is cut alike however it arrives.
        begins = at % BLOCK == 0
        begins[0] = True
        begins[1:] |= (ids[1:] != ids[:-1]) | (at[1:] != at[:-1] + 1)
        firsts = begins.nonzero()[0]
        sizes = np.diff(firsts, append=len(rows))
        centres = (np.add.reduceat(rows, firsts) / sizes[:, None]).astype(self._rows.view.dtype)
        # A longer axis would turn where a search clips its numbers to fit them into float32.
        axes = ((rows[firsts + sizes - 1] - rows[firsts]) / 2).clip(-1e6, 1e6).astype(np.float32)
        offsets, own = rows - centres.repeat(sizes, 0), axes.astype(float).repeat(sizes, 0)
        shares = np.einsum("ij,ij->i", offsets, own) / (squares_of(own) + 1e-300)
        across = offsets - shares.clip(-1, 1)[:, None] * own
        for column, gaps in ((self._radii, offsets), (self._girths, across)):
            column.extend(np.sqrt(np.maximum.reduceat(squares_of(gaps), firsts)))
        self._axes.extend(axes)
        self._centres.extend(centres)
        self._blocks.extend([ids[firsts], at[firsts], firsts + len(self), sizes])
        self.make_room(len(rows))
        self._squares.extend(squares_of(rows))
        self._rows.extend(points)


class Survey(NamedTuple):
    """Those of some episodes that have a value at a path."""

    ids: Ids
    # For each of `ids`, the place in `kinds` of the shapes of its rows.
    codes: Ids
    kinds: list[frozenset[Shape]]
    # By id. A value without steps is `ENDLESS`, as it holds for each.
    lengths: Ids
    # Likewise, how many steps of another series it can cover. With a clock, a few rows cover all.
    spans: Ids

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
    """By id, a code from 1 up for the shapes of an episode's rows at a path, and as in `Survey`."""

    def __init__(self) -> None:
        self.columns = DynamicArray(np.int64, (3, 0))
        self.code_of: dict[frozenset[Shape], int] = {}

    def note(self, episode_id: int, track: Track) -> None:
        code = self.code_of.setdefault(track.shapes, len(self.code_of) + 1)
        self.columns.grow_to(episode_id + 1)
        length = track.length if track.has_steps else ENDLESS
        self.columns.view[:, episode_id] = code, length, ENDLESS if track.clock else length


class Shelf:
    """An episode is known by the id of its first part, and its steps count from there."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._state: State | None = None
        self._cursor: Cursor | None = None
        self._clear()

    def _clear(self) -> None:
        self._kept: dict[tuple[Any, ...], Any] = {}
        self._recent: dict[tuple[int, Field, bool], Track | None] = {}
        self._recent_bytes = 0
        self._orders: dict[tuple[Any, ...], list[str]] = {}
        # By memory id, the `digest` of its episode as that was read, or 0.
        self._digests = DynamicArray(np.int64)
        # The later parts of the episodes that were read.
        self.parts: set[int] = set()

    def follow(self, reader: Reader) -> None:
        """A store that went back in time may have given an id to another memory."""
        state, cursor = reader.state(), reader.cursor()
        with self._lock:
            old = self._state
            if old and old.generation < state.generation:  # A prune leaves other payloads alone.
                ids = reader.feed.disturbed(old.generation, state.generation)
                read = self._digests.view.nonzero()[0] if self.parts else ()
                if ids is not None and not np.isin(ids, read).any():  # No episode has lost a part.
                    old = old._replace(generation=state.generation)
            if old != state or (self._cursor != cursor and self._is_stale(reader)):
                self._clear()
            self._state, self._cursor = state, cursor
            for key, held in list(self._kept.items()):
                if isinstance(held, _StepColumn) and held.is_mostly_gone(reader):
                    del self._kept[key]

    def survey(self, reader: Reader, field: Field, ids: Ids) -> Survey:
        with self._changing((field,), _Catalogue) as held:
            held.columns.grow_to(int(ids.max(initial=0)) + 1)
            if len(new := ids[held.columns.view[0].take(ids) == _UNREAD]):
                held.columns.view[0, new] = _ABSENT
                for episode, track in tracks_at(reader, new.tolist(), ".".join(field.keys)):
                    self._note(episode)
                    if track:
                        held.note(episode.id, track)
            codes, lengths, spans = held.columns.view
            ids = ids[codes.take(ids) > 0]
            return Survey(ids, codes.take(ids) - 1, list(held.code_of), lengths, spans)

    def steps(self, reader: Reader, field: Field, origin: Floats, survey: Survey) -> Steps:
        """The rows of the length of `origin`, counted from there."""
        ids = survey.with_rows_of(width := len(origin))
        with self._changing((field, origin.tobytes()), _StepColumn, width) as column:
            if len(new := column.missing(ids)):
                column.make_room(int(survey.lengths.take(new).sum()))
                for batch in _batches(reader, self._tracks(reader, field, new.tolist()), origin):
                    column.add(batch)
            return column.of(ids)

    def frames(self, field: Field, width: int) -> AbstractContextManager[_StepColumn]:
        """The vectors of a series of images, which the caller adds."""
        return self._changing((field, width, "frames"), _StepColumn, width)

    def _tracks(
        self, reader: Reader, field: Field, ids: list[int], with_times: bool = False
    ) -> Iterator[tuple[int, Track]]:
        """Of those episodes that have one, with the columns in their collection's order."""
        for episode, track in tracks_at(reader, ids, ".".join(field.keys), with_times):
            self._note(episode)
            if track and track.names:
                key = episode.parts[0].collection, track.path, tuple(sorted(track.names))
                if not (order := self._orders.get(key)):
                    order = self._orders[key] = column_order(reader, *key[:2], track.names)
                track = track.ordered(order)
            if track:
                yield episode.id, track

    def track(
        self, reader: Reader, field: Field, episode_id: int, with_times: bool = False
    ) -> Track | None:
        key = episode_id, field, with_times
        with self._lock:
            if key not in self._recent:
                found = dict(self._tracks(reader, field, [episode_id], with_times))
                self._recent[key] = found.get(episode_id)
                self._recent_bytes += _bytes_of(self._recent[key])
            track = self._recent[key] = self._recent.pop(key)
            while self._recent_bytes > _RECENT_BYTES and len(self._recent) > _FEWEST_RECENT:
                self._recent_bytes -= _bytes_of(self._recent.pop(next(iter(self._recent))))
        # Only the copy keeps the mp4.
        return replace(track) if track and track.is_video else track

    def _note(self, episode: StoredEpisode) -> None:
        ids = [part.id for part in episode.parts]
        with self._lock:
            self._digests.grow_to(max(ids) + 1)
            if not self._digests.view[ids].any():  # Any change is for `follow` to find.
                self._digests.view[ids] = episode.digest
            self.parts |= {*ids[1:]}

    def _is_stale(self, reader: Reader) -> bool:
        """Whether an episode that was read has gained or lost a part, or has other data."""
        if self._cursor is None:
            return True
        edited, known = reader.payloads.edited_after(self._cursor), self._digests.view
        # A sync may have brought a payload that it had left behind.
        for held in (each for each in self._kept.values() if isinstance(each, _Catalogue)):
            held.columns.view[0, [i for i in edited if i < len(held.columns)]] = _UNREAD
        if (parts := list(self.parts)) and len(reader.payloads.active(parts)) < len(parts):
            return True
        return any(
            part.id < len(known) and known[part.id] not in (0, episode.digest)
            for episode in episodes_of(reader, edited)
            for part in episode.parts
        )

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


def _bytes_of(track: Track | None) -> int:
    return 2000 + (track.most_bytes if track else 0)


def _batches(
    reader: Reader, tracks: Iterator[tuple[int, Track]], origin: Floats
) -> Iterator[list[tuple[int, int, NDArray[Any]]]]:
    batch: list[tuple[int, int, NDArray[Any]]] = []
    width, is_shifted = len(origin), origin.any()
    size, count = BLOCK * max(1, _BATCH_NUMBERS // width // BLOCK), 0
    for episode_id, track in tracks:
        for first in range(0, track.length, size):
            points = track.points(reader, np.arange(first, min(first + size, track.length)), width)
            batch.append((episode_id, first, shifted(points, origin) if is_shifted else points))
            if (count := count + len(points)) >= size:
                yield batch
                batch, count = [], 0
    if batch:
        yield batch
