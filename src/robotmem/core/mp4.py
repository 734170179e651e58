"""Frames out of the bytes of an mp4, by PyAV. Nothing here reaches beyond those bytes."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import MissingExtraError, ValidationError

# Left to guess the format, FFmpeg would take a playlist, and fetch the files and URLs in it.
_FORMAT = "mp4"
_OPTIONS = {"enable_drefs": "0", "protocol_whitelist": "none"}


def pyav() -> Any:
    try:
        import av
    except ImportError as error:
        raise MissingExtraError.of("Decoding or encoding video", "formats") from error
    return av


class InMemory:
    """What PyAV needs of a file."""

    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def read(self, size: int) -> bytes:
        chunk = self._data[self._at : self._at + size]
        self._at += len(chunk)
        return chunk

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = max(offset + (0, self._at, len(self._data))[whence], 0)
        return self._at

    def tell(self) -> int:
        return self._at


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


def packets(stream: Any) -> Iterator[Any]:
    """From where the stream stands, without the empty one that ends them."""
    return (packet for packet in stream.container.demux(stream) if packet.pts is not None)


def packets_for(stream: Any, time: int) -> Iterator[Any]:
    """From the last key frame that is shown at `time` or before, in the stream's units."""
    target = time
    while True:
        stream.container.seek(target, stream=stream)
        rest = packets(stream)
        if (first := next(rest, None)) is None:
            return rest
        # A seek may go by the order of decoding, in which a key frame precedes earlier frames.
        if first.pts <= time or first.dts is None or first.dts > target:
            return chain([first], rest)
        target = first.dts - 1


def frames(data: bytes, shape: Sequence[int], steps: Iterable[int]) -> Iterator[NDArray[np.uint8]]:
    """A step is taken only when its frame is asked for. Rising ones need the least decoding."""
    with video_stream(InMemory(data)) as stream:
        found = sorted((p.pts, p.is_keyframe, p.is_discard) for p in packets(stream))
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


def _decoded(stream: Any, time: int) -> Iterator[Any]:
    for packet in chain(packets_for(stream, time), [None]):
        yield from stream.codec_context.decode(packet)
