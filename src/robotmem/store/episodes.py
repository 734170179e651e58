"""The one reader of stored episodes: their series across parts, with times and column names.

A long episode is stored as several memories, which `store.sql.parts` joins. Its id is that of the
first, and its steps count from there. Rows stay in the store until they are asked for.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.payloads import Read, outline, refusing_damage
from robotmem.core.records import Memory
from robotmem.core.series import Series, Shape, as_points, bgr_to_rgb, paths_of, value_at
from robotmem.store.sql.feed import in_pages
from robotmem.store.sql.parts import bag_source, first_step
from robotmem.store.sql.reader import Reader

Rows: TypeAlias = NDArray[np.int64]

# A bag's topic has the first if its messages have a field with the second name.
_STAMPS = "_stamps", "stamps", "stamp", "timestamps", "timestamp", "time"
# Of each part's header, and of a list in it, no more than this stays in memory with a track.
_KEPT_BYTES = 32 << 10
# A series of up to this size is read whole, and stays until another part's is needed.
_SMALL_BYTES = 1 << 20


class Piece(NamedTuple):
    """What one part has of a track: `size` rows, from the track's row `first` on."""

    memory_id: int
    first: int
    size: int
    names: tuple[str, ...]
    stamps: Rows | None
    series: Series | None
    head: bytes


@dataclass
class Track:
    """One series of a whole episode. `clock` is the path of its stamps, or its rows a second."""

    path: str
    has_steps: bool
    is_video: bool
    is_bgr: bool
    dtype: np.dtype[Any]
    clock: str | float | None
    shapes: frozenset[Shape] = frozenset()
    names: tuple[str, ...] = ()
    pieces: list[Piece] = field(default_factory=list)
    _latest: tuple[int, Series] | None = None

    @property
    def length(self) -> int:
        return self.pieces[-1].first + self.pieces[-1].size

    @property
    def rate(self) -> float | None:
        return None if isinstance(self.clock, str) else self.clock

    @cached_property
    def times(self) -> Rows | None:
        """Of each row, in nanoseconds."""
        if self.rate:
            return np.array(np.arange(self.length) * (1e9 / self.rate) + 0.5, np.int64)
        stamps = [piece.stamps[: piece.size] for piece in self.pieces if piece.stamps is not None]
        return np.concatenate(stamps) if len(stamps) == len(self.pieces) else None

    @cached_property
    def most_bytes(self) -> int:
        """About what it may come to hold in memory, but for a video."""
        kept = [piece.series for piece in self.pieces if piece.series]
        size = sum(series.held_bytes for series in kept) + sum(len(p.head) for p in self.pieces)
        size += min(sum(series.unread_bytes for series in kept), _SMALL_BYTES)
        return size + 24 * self.length * (self.pieces[0].stamps is not None)

    def ordered(self, names: Sequence[str]) -> "Track":
        """With these columns, which are NaN where it has none of the name."""
        if not self.names or tuple(names) == self.names:
            return self
        shapes = self.shapes if len(names) == len(self.names) else frozenset({(len(names),)})
        return replace(self, names=tuple(names), shapes=shapes)

    def rows_at(self, times: NDArray[Any]) -> Rows:
        """The row that holds at each time, or -1: the latest stamped one, or the nearest frame."""
        if self.rate:
            rows = np.floor(times / 1e9 * self.rate + 0.5).astype(np.int64)
            return np.where((rows >= 0) & (rows < self.length), rows, -1)
        ranked, rows = self._by_time
        return rows.take(ranked.searchsorted(times, "right"))

    def shares_steps(self, other: "Track") -> bool:
        """A rate parts no series of one length, but a video from stamps that are not its own."""
        if None in (self.clock, other.clock) or self.clock == other.clock:
            return True
        has_rated_table = any(each.rate and not each.is_video for each in (self, other))
        by_rate = has_rated_table or (self.rate and other.rate)
        return bool(by_rate) and abs(self.length - other.length) <= 1

    def rows_for(self, other: "Track", steps: Rows) -> Rows:
        """Its row at each of the other's steps, or -1."""
        if self.shares_steps(other) or self.times is None or other.times is None:
            return np.where(steps < self.length, steps, -1)
        rows = self.rows_at(other.times.take(steps, mode="clip"))
        return np.where(steps < other.length, rows, -1)

    def take(self, reader: Reader, rows: Rows) -> NDArray[Any]:
        """Rows that are not all of one shape come as objects, with None for one that is absent."""
        if not self.pieces[0].first and (rows < self.pieces[0].size).all():
            return self._take(reader, self.pieces[0], rows)
        masks = ((p, (rows >= p.first) & (rows < p.first + p.size)) for p in self.pieces)
        found = [(at, self._take(reader, p, rows[at] - p.first)) for p, at in masks if at.any()]
        taken = np.empty(len(rows), object)
        kinds = {(own.shape[1:], own.dtype == object) for _, own in found}
        if len(kinds) == 1 and sum(len(own) for _, own in found) == len(rows):
            dtype = np.result_type(*{own.dtype for _, own in found})
            taken = np.empty((len(rows), *kinds.pop()[0]), dtype)
        for at, own in found:
            taken[at] = np.fromiter(own, object, len(own)) if taken.ndim < own.ndim else own
        return taken

    def points(self, reader: Reader, rows: Rows, width: int) -> NDArray[Any]:
        """Those rows, each flat. One that is not `width` numbers is all NaN."""
        return as_points(self.take(reader, rows), width)

    def stored(self, reader: Reader, piece: Piece) -> Any:
        """All that one part has at the path, such as a `Video`."""
        with refusing_damage(f"memory {piece.memory_id}"):
            read = reader.payloads.reading(piece.memory_id, piece.head)
            return self._series(reader, piece).whole(read)

    @cached_property
    def _by_time(self) -> tuple[Rows, Rows]:
        times = np.zeros(0, np.int64) if self.times is None else self.times
        return np.sort(times), np.r_[-1, times.argsort(kind="stable")]

    def _series(self, reader: Reader, piece: Piece) -> Series:
        if not (latest := self._latest) or latest[0] != piece.memory_id:
            if not (series := piece.series):
                ((_, head),) = reader.payloads.heads([piece.memory_id])
                series = Series(value_at(outline(head), _keys(self.path)))
            if series.is_video or series.unread_bytes <= _SMALL_BYTES:
                series = series.loaded(reader.payloads.reading(piece.memory_id, piece.head))
            latest = self._latest = piece.memory_id, series
        return latest[1]

    def _take(self, reader: Reader, piece: Piece, rows: Rows) -> NDArray[Any]:
        with refusing_damage(f"memory {piece.memory_id}"):
            read = reader.payloads.reading(piece.memory_id, piece.head)
            taken = self._series(reader, piece).take(read, rows)
        if piece.names and piece.names != self.names:
            place = {name: column for column, name in enumerate(piece.names)}
            columns = np.array([place.get(name, -1) for name in self.names])
            named = as_points(taken, len(place))[:, columns]
            named = np.where(columns < 0, np.nan, named) if -1 in columns else named
            return named.reshape(taken.shape) if named.size == taken.size else named
        return bgr_to_rgb(taken) if self.is_bgr else taken


class StoredEpisode(NamedTuple):
    parts: list[Memory]

    @property
    def id(self) -> int:
        return self.parts[0].id

    @property
    def digest(self) -> int:
        """It changes with the data, since an import that changes that says so in the metadata."""
        return hash(repr([(part.id, part.metadata) for part in self.parts]))

    def tracks(
        self,
        reader: Reader,
        paths: Sequence[str] | None = None,
        with_times: bool = True,
        heads: Iterable[tuple[int, bytes]] | None = None,
    ) -> dict[str, Track]:
        """Those of these dotted paths that it has, or all of its arrays, lists and videos."""
        tracks: dict[str, Track] = {}
        places = {part.id: place for place, part in enumerate(self.parts)}
        for memory_id, head in heads or reader.payloads.heads(list(places)):
            with refusing_damage(f"memory {memory_id}"):
                data, read = outline(head), reader.payloads.reading(memory_id, head)
                stamps: dict[object, Rows] = {}
                own = map(".".join, paths_of(data)) if paths is None else paths
                for path in dict.fromkeys(own):
                    if (value := value_at(data, _keys(path))) is None:
                        continue
                    clock = _clock(self.parts[0].metadata, data, path, series := Series(value))
                    if with_times and isinstance(clock, str) and clock not in stamps:
                        stamps[clock] = _nanoseconds(Series(value_at(data, _keys(clock))), read)
                    kind = series.has_steps, series.is_video, is_bgr(data, path), series.dtype
                    track = tracks.setdefault(path, Track(path, *kind, clock))
                    track.clock = clock if isinstance(track.clock, str) else track.clock
                    self._extend(track, places[memory_id], series, stamps.get(clock), head)
        return tracks

    def _extend(
        self, track: Track, place: int, series: Series, stamps: Rows | None, head: bytes
    ) -> None:
        """Rows without stamps go by `first_step`. What has no row for each step is in each part."""
        part, *later = self.parts[place : place + 2]
        first, size = track.length if track.pieces else 0, series.length
        bag = bag_source(part)
        alike = (p.id for p in self.parts if bag_source(p).get("holds") == bag.get("holds"))
        if not bag:
            zero = first_step(self.parts[0]) or 0
            start, *stop = ((first_step(each) or 0) - zero for each in (part, *later))
            size -= stop == [start + size - 1]  # The next part begins with its last observation.
            if not (isinstance(track.clock, str) or series.is_video):
                if track.pieces and first != start:
                    return
                first = start
        elif track.pieces and track.pieces[0].memory_id not in alike:
            return  # Two stores have cut this topic in their own ways, and one of those will do.
        names = _names(part.metadata, track.path)
        names = names if set(map(math.prod, series.shapes)) == {len(names)} else ()
        known = () if set(names) > set(track.names) else track.names
        track.names = tuple(dict.fromkeys(known + names))
        track.shapes |= series.shapes
        if names and (len(names),) in series.shapes:
            track.shapes = frozenset({(len(track.names),)})
        kept = series if len(self.parts) == 1 or series.held_bytes <= _KEPT_BYTES else None
        head = head if len(head) <= _KEPT_BYTES else b""
        track.pieces.append(Piece(part.id, first, size, names, stamps, kept, head))


def episodes_of(reader: Reader, ids: Iterable[int]) -> Iterator[StoredEpisode]:
    """The episodes that these memories are parts of, each once. Any other is one by itself."""
    episodes = reader.parts.episodes(list(ids))
    for page in in_pages(episodes):
        parts = {m.id: m for m in reader.memories([i for first in page for i in episodes[first]])}
        yield from (StoredEpisode([parts[i] for i in episodes[first]]) for first in page)


def tracks_at(
    reader: Reader, ids: Iterable[int], path: str, with_times: bool = False
) -> Iterator[tuple[StoredEpisode, Track | None]]:
    """As `StoredEpisode.tracks`, for one path of many episodes, in a few statements."""
    for page in in_pages(ids):
        episodes = {each.id: each for each in episodes_of(reader, reader.payloads.having(page))}
        for memory_id, head in reader.payloads.heads(list(episodes)):
            episode = episodes[memory_id]
            heads = [(memory_id, head)] if len(episode.parts) == 1 else None
            yield episode, episode.tracks(reader, [path], with_times, heads).get(path)


def column_order(reader: Reader, collection: str, path: str, names: Sequence[str]) -> list[str]:
    """`names` in the order in which the collection first had them at this path."""
    orders = (_names(metadata, path) for metadata in reader.payloads.with_names(collection))
    return list(next((each for each in orders if sorted(each) == sorted(names)), names))


def _keys(path: str) -> list[str]:
    return path.split(".") if path else []


def _clock(metadata: Any, data: Any, path: str, series: Series) -> str | float | None:
    """A video at the rate of its table has a frame for each row, also if it ends early."""
    rate = metadata.get("fps", metadata.get("hz"))
    rate = rate.get(path) if isinstance(rate, dict) else rate
    keys, may_be_short = _keys(path), series.is_video and series.fps == rate
    for name, depth in product(_STAMPS, reversed(range(len(keys) * series.has_steps))):
        if (value := value_at(data, clock := [*keys[:depth], name])) is not None:
            spare = (stamps := Series(value)).length - series.length
            if stamps.shapes & {(), (1,)} and (not spare or (may_be_short and spare > 0)):
                return ".".join(clock)
    rate = series.fps or rate
    return float(rate) if isinstance(rate, int | float) and rate > 1e-6 else None


def _nanoseconds(stamps: Series, read: Read) -> Rows:
    """Floats are seconds, unless they are too large for that. A row without a time is the last."""
    times = stamps.take(read, np.arange(stamps.length)).ravel()
    if times.dtype.kind in "fO":
        times = np.array(times, np.float64)
        times = np.rint(times * np.where(np.abs(times) < 9e9, 1e9, 1))
        times = np.nan_to_num(times, nan=9e18).clip(-9e18, 9e18)
    return times.astype(np.int64)


def _names(metadata: Any, path: str) -> tuple[str, ...]:
    names = value_at(metadata, ["names", *_keys(path)])
    are_names = isinstance(names, list) and all(isinstance(name, str) for name in names)
    return tuple(names) if are_names and len(set(names)) == len(names) else ()


def is_bgr(data: Any, path: str) -> bool:
    """As the `encoding` beside a ROS image says."""
    encoding = value_at(data, [*_keys(path)[:-1], "encoding"])
    return str(encoding[0] if isinstance(encoding, list) and encoding else encoding)[:3] == "bgr"
