"""The viewer's two connections to a store, and the episodes that it keeps ready to play.

An episode has its series on one clock, and any frame of its cameras. A time is a step. For a bag,
or series with stamps of their own, it is the seconds since the first.
"""

import math
import threading
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.api.memory import PathLike, RobotMemory
from robotmem.api.viewing import display, drawing
from robotmem.api.viewing.drawing import Scale, kind_of_file
from robotmem.calls.episodes import audit
from robotmem.calls.runtime import Runtime, only_memory
from robotmem.core import errors, inputs
from robotmem.core.payloads import decode_payload
from robotmem.core.series import DATA, as_points, is_image, value_at
from robotmem.core.video import decoded_frames
from robotmem.embedding import EmbedderChoice, choose_embedder
from robotmem.formats.videos import as_jpeg
from robotmem.search.finder import Selection
from robotmem.store.contract import Store, repeatable
from robotmem.store.episodes import Track, column_order, episodes_of
from robotmem.store.sql.reader import Reader

# A series with more numbers is read row by row, and gets no curves.
_MOST_NUMBERS = 1 << 25
_MOST_CANCELLED = 1000
_MOST_KEPT, _MOST_AUDITS = 16, 4
_READ_ONLY = "This viewer is read-only. To edit, start it without --read-only."


class Played:
    """One series. `at` is the time of each of its rows, which are read when they are shown."""

    def __init__(self, store: Store, track: Track) -> None:
        self._store, self.track = store, track
        self.at: NDArray[Any] = np.arange(track.length)
        self.shape = max(track.shapes, default=())
        self.is_small = track.length * math.prod(self.shape) <= _MOST_NUMBERS
        self._lock, self._wanted = threading.Lock(), 0
        self._decoders: dict[int, Iterator[NDArray[Any]]] = {}

    def take(self, rows: ArrayLike) -> NDArray[Any]:
        taken = self._store.read(lambda reader: self.track.take(reader, np.asarray(rows)))
        if taken.dtype == object and len(self.track.shapes) == 1:  # Some rows are missing.
            return as_points(taken, math.prod(self.shape)).reshape(len(taken), *self.shape)
        return taken

    @cached_property
    def values(self) -> NDArray[Any]:
        return self.take(np.arange(len(self.at)))

    @cached_property
    def sample(self) -> NDArray[Any]:
        return self.take(drawing.evenly(len(self.at)))

    @cached_property
    def kind(self) -> Literal["camera", "curves", "text"]:
        shapes = self.track.shapes
        are_images = shapes and all(is_image(each[-2:]) or is_image(each[-3:]) for each in shapes)
        may_be_files = self.track.dtype in (np.uint8, object)
        if self.track.is_video or are_images or (may_be_files and kind_of_file(self.take([0])[0])):
            return "camera"
        return "curves" if len(shapes) == 1 and self.is_small and all(self.shape) else "text"

    def rows_within(self, start: float, end: float) -> slice:
        """Both bounds count."""
        first, stop = np.searchsorted(self.at, start), np.searchsorted(self.at, end, "right")
        return slice(int(first), int(max(first, stop)))

    def frame(self, row: int, choice: drawing.Choice) -> dict[str, Any]:
        """`images` as for a memory's page, or a `file`."""
        image = self._decoded(row) if self.track.is_video else self.take([row])[0]
        if self.track.is_video and self.shape[-1] == 3:
            image = as_jpeg(image)
        if kind_of_file(image):
            return {"file": drawing.as_address(image)}
        if np.ndim(image) < 2:
            return {}
        image = drawing.upright(image)
        is_photo = image.ndim == 3 and image.dtype == np.uint8
        scale = None if is_photo else self._scales[choice.is_linear]
        return {"images": drawing.sheet(image[None], [row], 1, choice, scale)}

    @cached_property
    def _scales(self) -> list[Scale]:
        """One for the whole sequence, or its colours would flicker."""
        rows = self.values if self.is_small and not self.track.is_video else self.sample
        images = [drawing.upright(row) for row in rows if np.ndim(row) > 1]
        values = np.concatenate([(i[..., :3] if i.ndim == 3 else i).reshape(-1, 1) for i in images])
        return [Scale.of(values, images[0].ndim == 3, linear) for linear in (False, True)]

    def _decoded(self, row: int) -> NDArray[Any]:
        """One part's video stays open: to index it anew takes longer than a frame does."""
        piece = [piece for piece in self.track.pieces if piece.first <= row][-1]
        with self._lock:
            decoder, self._decoders = self._decoders.get(piece.first), {}
            if not decoder:
                video = self._store.read(lambda reader: self.track.stored(reader, piece))
                decoder = decoded_frames(video.data, video.shape, iter(lambda: self._wanted, None))
            self._wanted = row - piece.first
            frame = next(decoder)
            self._decoders[piece.first] = decoder  # One that met a damaged frame has ended.
            return frame


class Recording:
    """The episode that a memory is part of. Of all that is `found`, `series` are on its clock."""

    def __init__(self, store: Store, reader: Reader, memory_id: int) -> None:
        (episode,) = episodes_of(reader, [memory_id])
        self.memory = episode.parts[0]
        tracks = episode.tracks(reader)
        parents = [path[:-2] for path in tracks if path.rpartition(".")[2] == "x"]
        for path, point in episode.tracks(reader, parents).items():
            if point.shapes:  # ROS has a series for each coordinate.
                axes = [a for a in "xyzw" if tracks.pop(f"{path}.{a}" if path else a, None)]
                tracks[path] = replace(point, names=point.names or tuple(axes))
        for path, track in tracks.items():
            if track.pieces[0].names:  # As a search takes them.
                order = column_order(reader, self.memory.collection, path, track.names)
                tracks[path] = track.ordered(order)
        tracks = {path: track for path, track in tracks.items() if track.length}
        self.found = {path or "data": Played(store, track) for path, track in tracks.items()}
        stamps = {t.clock: t.times for t in tracks.values() if isinstance(t.clock, str)}
        self.is_bag = value_at(self.memory.metadata, ["source", "format"]) == "rosbag"
        self.is_stamped = len(stamps) > (not self.is_bag)
        self._zero = min((times.min() for times in stamps.values() if times is not None), default=0)

    @cached_property
    def main(self) -> Track | None:
        """A series with a row for each step: the commonest length of those that may be a signal."""
        tracks = [each.track for each in self.found.values() if self._may_be_steps(each)]
        votes = Counter(track.length for track in tracks if not track.is_video)
        # An episode has one observation more than it has actions.
        return max(
            tracks, key=lambda t: (votes[t.length] + votes[t.length + 1], t.length), default=None
        )

    @cached_property
    def series(self) -> dict[str, Played]:
        return {path: each for path, each in self.found.items() if self._is_on_clock(each)}

    def _may_be_steps(self, played: Played) -> bool:
        if played.kind != "curves":
            return played.kind == "camera" and len(played.at) > 1
        is_long, width = len(played.at) >= drawing.SHORTEST_CURVE, math.prod(played.shape)
        is_episode = "trajectory" in self.memory.version.context
        return is_episode or (is_long and width <= drawing.MOST_CURVES)

    def _is_on_clock(self, played: Played) -> bool:
        """It also sets the times of its rows."""
        track, times = played.track, played.track.times
        if self.is_stamped:
            if times is not None:  # A chart needs them in order.
                played.at = np.minimum.accumulate(times[::-1] - self._zero)[::-1] / 1e9
            return times is not None and not track.rate
        if not (main := self.main):
            return False
        if track.shares_steps(main) or times is None or main.times is None:
            return track.length - main.length in (0, 1) or played.kind == "camera"
        played.at = np.interp(times, main.times, np.arange(main.length))
        return True

    def one(self, path: str, *kinds: str) -> Played:
        if path not in self.series or self.series[path].kind not in kinds:
            expected = f"{' or '.join(kinds)} of memory {self.memory.id}"
            raise errors.NotFoundError(f"path: expected {expected}, found {path!r}.")
        return self.series[path]

    def row_at(self, played: Played, at: float) -> int | None:
        """A message holds until the next. A step has its own row or none."""
        within = np.clip([at], -1, 1e9)
        if self.is_stamped or not self.main:
            (row,) = played.track.rows_at(self._zero + np.rint(within * 1e9).astype(np.int64))
        else:
            (row,) = played.track.rows_for(self.main, within.astype(np.int64))
        return int(row) if row >= 0 else None


class Handles:
    """`reader` is read-only, so looking is no access and a missing store is not created."""

    def __init__(
        self, db: PathLike | None, collection: str, embedder: EmbedderChoice, read_only: bool
    ) -> None:
        try:
            model = choose_embedder(embedder)
        except errors.MissingExtraError as error:
            errors.warn(f"{error} Until then, search is by keywords.")
            model = None
        self._kept = lru_cache(_MOST_KEPT)(self._recording)
        self._audits = lru_cache(_MOST_AUDITS)(self._audit)
        self._auditing = threading.Lock()
        self.has_other_model = False
        try:
            self.reader = RobotMemory(db, collection=collection, embedder=model, read_only=True)
        except errors.EmbeddingError:
            model, self.has_other_model = None, True
            self.reader = RobotMemory(db, collection=collection, embedder=None, read_only=True)
        self.runtime = self.reader._runtime  # For the operations that only the viewer has.
        self.read, self.read_only = self.runtime.store.read, read_only
        # The tickets of edits that the page has called off.
        self.cancelled: deque[str] = deque(maxlen=_MOST_CANCELLED)
        self._editor = None if read_only else RobotMemory(db, embedder=model, index=False)

    @property
    def editor(self) -> Runtime:
        if self._editor is None:
            raise errors.StorageError(_READ_ONLY)
        return self._editor._runtime

    def brief(self, memory_id: int) -> dict[str, Any]:
        return display.in_brief(self.reader.get(memory_id, keys=()))

    def data(self, memory_id: int) -> Any:
        """Of one memory. `get` would give that of its whole episode, which may be gigabytes."""
        payload = self.read(lambda reader: reader.payloads.whole(memory_id))
        return payload and decode_payload(payload)

    @repeatable
    def recording(self, memory_id: int) -> Recording:
        """It is kept for scrubbing until its data may have changed, as by an import or a purge."""
        with self.runtime.store.snapshot() as reader:
            memory = only_memory(reader.memories(ids := [memory_id]), memory_id)
            parts = reader.parts.with_all(ids), reader.payloads.having(ids)
        return self._kept(memory_id, repr((memory.uuid, memory.metadata, parts)))

    def _recording(self, memory_id: int, _version: str) -> Recording:
        return self.read(lambda reader: Recording(self.runtime.store, reader, memory_id))

    def audit(self, collection: str, path: str) -> dict[int, dict[str, Any]]:
        """Its rows by id. It takes seconds, so it is kept until an episode comes or goes."""
        ids = self.read(lambda reader: reader.finder(Selection(collection)).with_data())
        with self._auditing:
            return self._audits(collection, path, ids.tobytes())

    def _audit(self, collection: str, path: str, _ids: bytes) -> dict[int, dict[str, Any]]:
        asked = inputs.Auditing.parse(path=f"{DATA}.{path}", collection=collection)
        report = audit(self.runtime, asked, with_scores=True)
        return {i: {k: report[k][row] for k in report} for row, i in enumerate(report["id"])}

    def close(self) -> None:
        self.reader.close()
        # The last to close folds the log into the file, which a read-only connection cannot.
        if self._editor:
            self._editor.close()
