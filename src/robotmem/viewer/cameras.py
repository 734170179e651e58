"""Any frame of a camera, quickly."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core import mp4
from robotmem.core.video import Video
from robotmem.videos import as_jpeg, longest_run
from robotmem.viewer import pictures
from robotmem.viewer.parts import Part

# To decode so many frames, or bytes, on the way to one takes some 30 ms.
_LONGEST_QUICK_RUN, _MOST_QUICK_BYTES = 20, 500_000
_MOST_BYTES_AHEAD = 256 << 20


class Camera:
    """A video that is slow to seek in is decoded once in the background, and kept as JPEG files."""

    def __init__(self, part: Part, background: Executor, on_growth: Callable[[int], None]) -> None:
        self._part, self._on_growth = part, on_growth
        self._ahead: list[bytes] = []
        self._lock = threading.Lock()
        self._wanted = 0
        self._decoder: Iterator[NDArray[np.uint8]] | None = None
        self._is_closed = threading.Event()
        if isinstance(part.value, Video) and _is_slow_to_seek(part.value):
            background.submit(self._decode_ahead)

    def frame(self, row: int, is_full: bool) -> dict[str, Any]:
        """`images` as for a memory's page, or a `file`."""
        value = self._part.value
        if isinstance(value, Video):
            file = self._ahead[row] if row < len(self._ahead) else as_jpeg(self._decoded(row))
            return {"file": pictures.as_address(file)}
        if pictures.kind_of_file(value[row]):
            return {"file": pictures.as_address(value[row])}
        if not isinstance(value[row], np.ndarray) or value[row].ndim < 2:
            return {}
        frames = self._upright(value[row])[None]
        return {"images": pictures.sheet(frames, [row], 1, self._scales[is_full])}

    def close(self) -> None:
        self._is_closed.set()
        with self._lock:
            self._decoder = None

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
        return [pictures.Scale.of(frames, is_colour, is_full) for is_full in (False, True)]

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
            decoder = decoder or mp4.frames(
                video.data, video.shape, iter(lambda: self._wanted, None)
            )
            frame = next(decoder)
            self._decoder = decoder  # One that met a damaged frame has ended.
            return frame

    def _decode_ahead(self) -> None:
        """A damaged frame ends it, and is reported when it is asked for."""
        size = 0
        for frame in self._part.value:
            if self._is_closed.is_set() or size > _MOST_BYTES_AHEAD:
                return
            self._ahead.append(file := as_jpeg(frame))
            size += len(file)
            self._on_growth(len(file))


def _is_slow_to_seek(video: Video) -> bool:
    run = longest_run(video)
    return run > _LONGEST_QUICK_RUN or run * len(video.data) > _MOST_QUICK_BYTES * len(video)
