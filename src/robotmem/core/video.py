"""Compressed video as a value in a perception's data, and its frames, which PyAV decodes.

Nothing here reaches beyond the bytes of the mp4.
"""

import hashlib
import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from robotmem.core.errors import MissingExtraError, ValidationError

# Left to guess the format, FFmpeg would take a playlist, and fetch the files and URLs in it.
_FORMAT = "mp4"
_OPTIONS = {"enable_drefs": "0", "protocol_whitelist": "none"}


@dataclass(frozen=True, slots=True)
class Video:
    """An mp4 that reads like an array of RGB frames, and decodes only those that are asked for.

    :param data: The bytes of the mp4.
    :param shape: Frames, height, width and 3.
    :param fps: Frames a second.
    """

    data: bytes = field(repr=False)
    shape: tuple[int, ...]
    fps: float

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise ValidationError(f"Video: expected bytes, found {type(self.data).__name__}.")
        shape = tuple(self.shape)
        if shape[3:] != (3,) or not all(isinstance(n, int | np.integer) and n > 0 for n in shape):
            raise ValidationError(
                f"Video: expected a shape of (frames, height, width, 3), found {shape}."
            )
        if shape[0] > len(self.data):
            raise ValidationError(f"Video: {len(self.data)} bytes cannot hold {shape[0]} frames.")
        if not 0 < self.fps < math.inf:
            raise ValidationError(f"Video: expected a positive fps, found {self.fps!r}.")
        object.__setattr__(self, "shape", tuple(map(int, shape)))
        object.__setattr__(self, "fps", float(self.fps))

    @property
    def dtype(self) -> np.dtype[np.uint8]:
        return np.dtype(np.uint8)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[np.uint8]]:
        return decoded_frames(self.data, self.shape, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if first is None or first is Ellipsis:
            return self[:][key]
        asked = np.arange(len(self))[first]
        steps, places = np.unique(asked, return_inverse=True)
        frames = np.empty((len(steps), *self.shape[1:]), np.uint8)
        for place, frame in enumerate(decoded_frames(self.data, self.shape, steps.tolist())):
            frames[place] = frame
        if isinstance(first, slice):
            return frames[(slice(None, None, -1 if (first.step or 1) < 0 else 1), *rest)]
        return frames[(places.reshape(asked.shape), *rest)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A Video becomes an array only by decoding, which copies.")
        return np.asarray(self[:], dtype)


def pyav() -> Any:
    try:
        import av
    except ImportError as error:
        raise MissingExtraError.of("Decoding or encoding video", "formats") from error
    return av


@contextmanager
def video_stream(file: object, name: str = "Video") -> Iterator[Any]:
    av = pyav()
    try:
        with av.open(
            file, "r", format=_FORMAT, container_options=_OPTIONS, metadata_errors="replace"
        ) as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise ValidationError(f"{name}: expected an mp4 with video, found none in it.")
            yield container.streams.video[0]
    except av.FFmpegError as error:
        raise ValidationError(f"{name}: expected a whole mp4, found: {error.strerror}.") from None


def packets_of(stream: Any) -> Iterator[Any]:
    """From where the stream stands, without the empty one that ends them."""
    return (packet for packet in stream.container.demux(stream) if packet.pts is not None)


def packets_for(stream: Any, time: int) -> Iterator[Any]:
    """From the last key frame that is shown at `time` or before, in the stream's units."""
    target = time
    while True:
        stream.container.seek(target, stream=stream)
        rest = packets_of(stream)
        if (first := next(rest, None)) is None:
            return rest
        # A seek may go by the order of decoding, in which a key frame precedes earlier frames.
        if first.pts <= time or first.dts is None or first.dts > target:
            return chain([first], rest)
        target = first.dts - 1


def decoded_frames(
    data: bytes, shape: Sequence[int], steps: Iterable[int]
) -> Iterator[NDArray[np.uint8]]:
    """A step is taken only when its frame is asked for. Rising ones need the least decoding."""
    with video_stream(BytesIO(data)) as stream:
        found = sorted((p.pts, p.is_keyframe, p.is_discard) for p in packets_of(stream))
        times = [time for time, _, is_hidden in found if not is_hidden]
        keys = [time for time, is_key, _ in found if is_key]
        if len(times) < shape[0]:
            raise ValidationError(f"Video: expected {shape[0]} frames, found {len(times)}.")
        # A pool of threads costs more than it gains for a few frames, and does not survive a fork.
        stream.codec_context.thread_count = 1
        decoded: Iterator[Any] = iter(())
        last = None
        for step in steps:
            time = times[step]
            if (
                last is None
                or step <= last
                or bisect_right(keys, time) > bisect_right(keys, times[last + 1])
            ):
                decoded = _decoded(stream, time)
            frame, last = next((f for f in decoded if f.pts >= time), None), step
            if frame is None or frame.pts != time:
                raise ValidationError(f"Video: frame {step} is damaged.")
            if (size := (frame.height, frame.width)) != tuple(shape[1:3]):
                raise ValidationError(f"Video: expected frames of {shape[1:3]}, found {size}.")
            yield frame.to_ndarray(format="rgb24")


def frames_digest(video: Video, count: int) -> str:
    """Of its first frames as they were compressed, whichever file they were cut from."""
    digest = hashlib.sha256()
    with video_stream(BytesIO(video.data)) as stream:
        shown = sorted((p for p in packets_of(stream) if not p.is_discard), key=lambda p: p.pts)
        for packet in shown[: min(count, len(video))]:
            digest.update(packet)
    return digest.hexdigest()[:16]


def _decoded(stream: Any, time: int) -> Iterator[Any]:
    for packet in chain(packets_for(stream, time), [None]):
        yield from stream.codec_context.decode(packet)
