"""A perception's data made ready to play: its series on one clock, and any frame of its cameras.

The data that was looked at last is kept, so that scrubbing need not read it again.
"""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from robotmem.api.memory import RobotMemory
from robotmem.core.errors import NotFoundError
from robotmem.core.series import is_image
from robotmem.core.video import Video, decoded_frames
from robotmem.formats.episodes import size_of
from robotmem.formats.videos import as_jpeg
from robotmem.viewer import drawing, pictures
from robotmem.viewer.parts import Part, parts_of

_FEWEST_STEPS = 8
_MOST_BYTES = 1 << 30
_MOST_KEPT = 64


@dataclass(frozen=True)
class Track:
    """`at` has the step of each row, or its seconds since the first stamp of any track."""

    part: Part
    at: NDArray[Any]
    is_stamped: bool

    @cached_property
    def kind(self) -> Literal["camera", "curves", "text"]:
        if is_camera(self.part):
            return "camera"
        return "curves" if self.part.is_numbers else "text"

    def row_at(self, at: float) -> int | None:
        """A message holds until the next. A step has its own row or none."""
        row = int(np.searchsorted(self.at, at, "right")) - 1
        return row if row >= 0 and (self.is_stamped or at < len(self.at)) else None

    def rows_within(self, start: float, end: float) -> slice:
        """Both bounds count."""
        first, stop = np.searchsorted(self.at, start), np.searchsorted(self.at, end, "right")
        return slice(int(first), int(max(first, stop)))


def tracks_of(parts: Mapping[str, Part]) -> dict[str, Track]:
    """Those with stamps, if any have them. Else all cameras, and what has the commonest length."""
    series = {path: part for path, part in parts.items() if _length(part)}
    stamps = {
        path: part.stamps
        for path, part in series.items()
        if part.stamps is not None and len(part.stamps) == _length(part)
    }
    if stamps:
        zero = min(each[0] for each in stamps.values())
        return {path: Track(parts[path], (s - zero) / 1e9, True) for path, s in stamps.items()}
    votes = Counter(_length(part) for part in series.values() if _tells_steps(part))
    # An episode has one observation more than it has actions.
    steps = max(votes, key=lambda n: (votes[n] + votes[n + 1], n), default=-2)
    return {
        path: Track(part, np.arange(_length(part)), False)
        for path, part in series.items()
        if _length(part) - steps in (0, 1) or is_camera(part)
    }


def _length(part: Part) -> int:
    value = part.value
    is_array = isinstance(value, np.ndarray) and value.ndim and not pictures.kind_of_file(value)
    return len(value) if is_array or isinstance(value, list | tuple | Video) else 0


def _tells_steps(part: Part) -> bool:
    if is_camera(part):
        return _length(part) > 1
    if part.is_in_trajectory or not part.is_numbers:
        return part.is_numbers
    return _length(part) >= _FEWEST_STEPS and drawing.ways_of(part)[0] == "curves"


def is_stack(part: Part) -> bool:
    """Whether a camera's frames are of one size, and can be had as one array."""
    return isinstance(part.value, Video) or (part.is_numbers and part.value.ndim > 2)


def is_camera(part: Part) -> bool:
    value = part.value
    if not _length(part):
        return False
    if isinstance(value, Video) or pictures.kind_of_file(value[0]):
        return True
    if isinstance(value, list | tuple):  # Images whose size changes.
        return all(isinstance(row, np.ndarray) and _is_picture(row) for row in value)
    is_one_photo = part.is_numbers and value.ndim == 3 and drawing.ways_of(part)[0] == "colour"
    return part.is_numbers and _is_picture(value[0]) and not is_one_photo


def _is_picture(row: Any) -> bool:
    """Or several, as of a stack of frames."""
    shape = np.shape(row)
    return row.dtype.kind in "biuf" and row.size and (is_image(shape[-2:]) or is_image(shape[-3:]))


class Camera:
    """Any frame of a series of pictures."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self._lock = threading.Lock()
        self._wanted = 0
        self._decoder: Iterator[NDArray[np.uint8]] | None = None

    def frame(self, row: int, choice: drawing.Choice) -> dict[str, Any]:
        """`images` as for a memory's page, or a `file`."""
        value = self._part.value
        if isinstance(value, Video):
            return {"file": pictures.as_address(as_jpeg(self._decoded(row)))}
        if pictures.kind_of_file(value[row]):
            return {"file": pictures.as_address(value[row])}
        if not isinstance(value[row], np.ndarray) or value[row].ndim < 2:
            return {}
        frames = self._upright(value[row])[None]
        scale = self._scales[choice.is_linear].between(choice.low, choice.high)
        return {"images": pictures.sheet(frames, [row], 1, scale, choice.with_values)}

    @cached_property
    def _scales(self) -> list[pictures.Scale]:
        """One for the whole sequence, or its colours would flicker."""
        value = self._part.value
        is_colour = self._upright(value[0]).ndim == 3
        if isinstance(value, np.ndarray) and not is_colour:
            frames = pictures.sampled(value.reshape(len(value), 1, -1), False)[1]
        else:
            rows = (self._upright(value[row]) for row in pictures.evenly(len(value)))
            frames = np.concatenate([(r[..., :3] if r.ndim == 3 else r).ravel() for r in rows])[
                :, None
            ]
        return [pictures.Scale.of(frames, is_colour, is_linear) for is_linear in (False, True)]

    def _upright(self, row: NDArray[Any]) -> NDArray[Any]:
        """Height, width and any colours. Several images of one step stand side by side."""
        row = row[..., 0] if row.shape[-1] == 1 else row
        colours = pictures.channels_last(row)
        image = row if colours is None else pictures.as_rgb(colours, self._part.is_bgr)
        shape = image.shape[-2 if colours is None else -3 :]
        return image if image.shape == shape else np.hstack(list(image.reshape(-1, *shape)))

    def _decoded(self, row: int) -> NDArray[np.uint8]:
        """The video stays open: to index it anew takes longer than a frame does."""
        video = self._part.value
        with self._lock:
            decoder, self._decoder, self._wanted = self._decoder, None, row
            decoder = decoder or decoded_frames(
                video.data, video.shape, iter(lambda: self._wanted, None)
            )
            frame = next(decoder)
            self._decoder = decoder  # One that met a damaged frame has ended.
            return frame


class Recording:
    def __init__(self, memory: Mapping[str, Any]) -> None:
        self.id, self.uuid, self.collection = memory["id"], memory["uuid"], memory["collection"]
        self.metadata, self.size = memory["metadata"], size_of(memory["data"])
        self.parts = parts_of(memory["data"], self.metadata, memory["context"])
        self.tracks = tracks_of(self.parts)
        self.cameras = {
            path: Camera(each.part) for path, each in self.tracks.items() if each.kind == "camera"
        }

    def track(self, path: str, *kinds: str) -> Track:
        if path not in self.tracks or (kinds and self.tracks[path].kind not in kinds):
            expected = " or ".join(kinds) or "a series"
            raise NotFoundError(f"path: expected {expected} of memory {self.id}, found {path!r}.")
        return self.tracks[path]


class Recordings:
    """The store is asked each time: a memory may be purged, and an import may add to its data."""

    def __init__(self) -> None:
        self._kept: dict[int, Recording] = {}
        self._lock = threading.Lock()

    def of(self, reader: RobotMemory, memory_id: int) -> Recording:
        """After a restored backup, the id may even have gone to another memory."""
        found = reader.get(memory_id, keys=())  # It reads none of the data.
        # One reads at a time, or the requests of one page would each read the same data.
        with self._lock:
            recording = self._kept.pop(memory_id, None)
            # A sync may bring data that it had left behind.
            is_whole = recording and recording.parts and recording.metadata == found["metadata"]
            if not (recording and is_whole and recording.uuid == found["uuid"]):
                recording = Recording(reader.get(memory_id))
            kept = self._kept
            while kept and (
                len(kept) >= _MOST_KEPT
                or recording.size + sum(each.size for each in kept.values()) > _MOST_BYTES
            ):
                del kept[next(iter(kept))]
            kept[memory_id] = recording
            return recording
