"""Making a `Video`: from an mp4 file, from a stretch of one, or from frames."""

import io
import math
import struct
from collections.abc import Iterable
from fractions import Fraction
from itertools import takewhile
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.core import mp4
from robotmem.core.errors import ValidationError
from robotmem.core.video import Video

# To reach one frame, at most this many are decoded.
_KEY_FRAME_EVERY = 10


def read_video(path: str | PathLike[str], start: float = 0.0, stop: float | None = None) -> Video:
    """The frames of an mp4 from `start` up to `stop`, in seconds, as they were encoded.

    Each bound goes to the nearest frame. Sound is left out.

    :param path: An mp4 file.
    :param start: The time of the first frame.
    :param stop: The time after the last frame. By default the end.
    """
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise ValidationError(f"{path}: cannot be read: {error.strerror}.") from None
    with file, mp4.video_stream(file, str(path)) as stream:
        if not (rate := stream.average_rate or stream.guessed_rate):
            raise ValidationError(f"{path}: expected a video with a frame rate, found none.")

        def units(seconds: float) -> float:
            return float((stream.start_time or 0) + (seconds - 0.5 / rate) / stream.time_base)

        low, high = units(start), math.inf if stop is None else units(stop)
        source = mp4.packets_for(stream, max(math.floor(low), stream.start_time or 0))
        packets = list(takewhile(lambda packet: packet.dts < high, source))
        shown = [i for i, p in enumerate(packets) if low <= p.pts < high and not p.is_discard]
        if _is_cut_short(file):
            raise ValidationError(f"{path}: expected a whole mp4, found one that is cut short.")
        if not shown:
            raise ValidationError(f"{path}: expected frames from {start:g} s on, found none.")
        zero = min(packets[i].pts for i in shown)
        first = max(
            (i for i, p in enumerate(packets) if p.is_keyframe and p.pts <= zero), default=0
        )
        data = _copied(stream, packets[first : shown[-1] + 1], zero)
        return Video(data, (len(shown), stream.height, stream.width, 3), float(rate))


def _is_cut_short(file: BinaryIO) -> bool:
    """An mp4 is a row of boxes. Each begins with its size: 0 for the rest, 1 if 64 bits follow."""
    at, end = 0, file.seek(0, io.SEEK_END)
    while at + 16 <= end:
        file.seek(at)
        size, _, large = struct.unpack(">I4sQ", file.read(16))
        if (size := large if size == 1 else size) < 8:
            return False
        at += size
    return at > end


def _copied(stream: Any, packets: Iterable[Any], zero: int) -> bytes:
    """Frames before `zero` are there for later ones to build on. An edit list hides them."""
    file = io.BytesIO()
    with mp4.pyav().open(file, "w", format="mp4") as container:
        copy = container.add_stream_from_template(stream, opaque=True)
        for packet in packets:
            packet.pts, packet.dts, packet.stream = packet.pts - zero, packet.dts - zero, copy
            container.mux(packet)
    return file.getvalue()


def as_video(frames: Video | ArrayLike, fps: float) -> Video:
    """A `Video` as it is, or frames of uint8, grey or RGB, as H.264 without loss.

    The result's `data` is an mp4 that starts at its first frame.

    :param frames: A `Video`, or an array with an image for each step.
    :param fps: How many frames of an array make a second.
    """
    if isinstance(frames, Video):
        return frames
    array = np.asarray(frames)
    is_image = array.ndim == 3 or array.shape[3:] in ((1,), (3,))
    if array.dtype != np.uint8 or not is_image or not array.size:
        raise ValidationError(
            "frames: expected uint8 of shape (frames, height, width), with or without 1 or 3 "
            f"channels, found {array.dtype} of shape {array.shape}."
        )
    if not 0 < fps < math.inf:
        raise ValidationError(f"fps: expected a positive number, found {fps!r}.")
    count, height, width = array.shape[:3]
    array = np.broadcast_to(array.reshape(count, height, width, -1), (count, height, width, 3))
    av, file = mp4.pyav(), io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        options = {"qp": "0", "preset": "veryfast", "g": str(_KEY_FRAME_EVERY)}
        rate = Fraction(float(fps)).limit_denominator(1001)
        stream = container.add_stream("libx264rgb", rate, options)
        stream.height, stream.width, stream.pix_fmt = height, width, "rgb24"
        for image in array:
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return Video(file.getvalue(), (count, height, width, 3), fps)


def as_jpeg(frame: NDArray[np.uint8]) -> bytes:
    """One RGB frame, at nearly the best quality."""
    av = mp4.pyav()
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.height, encoder.width, encoder.pix_fmt = *frame.shape[:2], "yuvj444p"
    encoder.time_base, encoder.thread_count, encoder.qmin, encoder.qmax = Fraction(1), 1, 2, 2
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(frame, format="rgb24"))
    return bytes(packet)


def longest_run(video: Video) -> int:
    """The most frames from one key frame to the next, all of which the last of them needs."""
    with mp4.video_stream(mp4.InMemory(video.data)) as stream:
        keys = [packet.is_keyframe for packet in mp4.packets(stream)]
    return int(np.diff(np.flatnonzero([True, *keys, True])).max())


def encoding_of(video: Video) -> tuple[str, str]:
    """FFmpeg's names for the codec and the pixel format, such as "av1" and "yuv420p"."""
    with mp4.video_stream(mp4.InMemory(video.data)) as stream:
        return stream.codec_context.codec.canonical_name, stream.codec_context.pix_fmt
