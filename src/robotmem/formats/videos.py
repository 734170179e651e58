"""Making a `Video` from an mp4 file, from frames or from image files, and cutting and joining one.

What a source compressed stays as it was compressed.
"""

import io
import math
import struct
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import accumulate, takewhile
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.core.errors import ValidationError
from robotmem.core.video import Video, packets_for, packets_of, pyav, video_stream

# To reach one frame, at most this many are decoded.
_KEY_FRAME_EVERY = 10
_CODECS = {b"\x89PN": "png", b"\xff\xd8\xff": "mjpeg"}
_COLOURED = ("rgb24", "yuvj420p", "yuvj422p", "yuvj440p", "yuvj444p")
_GREY = ("gray", "gray16be")
# For pictures whose source has no clock.
USUAL_FPS = 30
# The mean difference of two encodings of a frame is less than this, in levels of 255.
_ENCODING_NOISE = 4
_FRAMES_COMPARED = 5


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
    with file, video_stream(file, str(path)) as stream:
        if not (rate := stream.average_rate or stream.guessed_rate):
            raise ValidationError(f"{path}: expected a video with a frame rate, found none.")

        def units(seconds: float) -> float:
            return float((stream.start_time or 0) + (seconds - 0.5 / rate) / stream.time_base)

        low, high = units(start), math.inf if stop is None else units(stop)
        source = packets_for(stream, max(math.floor(low), stream.start_time or 0))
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
    with pyav().open(file, "w", format="mp4") as container:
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
    av, file = pyav(), io.BytesIO()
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
    av = pyav()
    encoder = av.CodecContext.create("mjpeg", "w")
    encoder.height, encoder.width, encoder.pix_fmt = *frame.shape[:2], "yuvj444p"
    encoder.time_base, encoder.thread_count, encoder.qmin, encoder.qmax = Fraction(1), 1, 2, 2
    (packet,) = encoder.encode(av.VideoFrame.from_ndarray(frame, format="rgb24"))
    return bytes(packet)


def encoding_of(video: Video) -> tuple[str, str]:
    """FFmpeg's names for the codec and the pixel format, such as "av1" and "yuv420p"."""
    with video_stream(io.BytesIO(video.data)) as stream:
        return stream.codec_context.codec.canonical_name, stream.codec_context.pix_fmt


def from_files(files: list[bytes], fps: float = USUAL_FPS) -> Any:
    """PNG or JPEG files in colour as a `Video` that holds each of them, and grey ones as an array.

    Any others, and those of several sizes, stay as they are.
    """
    codecs = {_CODECS.get(file[:3]) for file in files}
    if len(codecs) != 1 or not (codec := codecs.pop()):
        return files
    decoder = pyav().CodecContext.create(codec, "r")
    decoder.thread_count = 1

    def decoded(file: bytes) -> Any:
        return decoder.decode(pyav().Packet(file))[0]

    first, last = decoded(files[0]), decoded(files[-1])
    if (first.height, first.width) != (last.height, last.width):
        return files
    if first.format.name in _GREY:
        return np.stack([decoded(file).to_ndarray() for file in files])
    return _bound(files, codec, first, fps) if first.format.name in _COLOURED else files


def cut(video: Video, first: int, last: int) -> Video | None:
    if first >= len(video):
        return None
    with TemporaryDirectory() as folder:
        (path := Path(folder, "whole.mp4")).write_bytes(video.data)
        return read_video(path, first / video.fps, last / video.fps)


def begin_alike(one: Video, other: Video) -> bool:
    """Whether the shorter is the start of the longer, but for the noise of another encoding."""
    if one.shape[1:] != other.shape[1:]:
        return False
    steps = np.linspace(0, min(len(one), len(other)) - 1, _FRAMES_COMPARED).astype(int)
    gaps = np.abs(one[steps].astype(np.int16) - other[steps]).mean((1, 2, 3))
    return bool(gaps.max() < _ENCODING_NOISE)


def at_rate(frames: Any, fps: float) -> Video:
    """A video that shows a frame for each step."""
    video = as_video(frames, fps)
    return video if math.isclose(video.fps, fps) else rejoined([video], [], fps)


def rejoined(parts: Sequence[Video], steps: Sequence[int], fps: float | None = None) -> Video:
    """Undoes `cut` into parts of so many steps. Each also has some of its neighbours' frames."""
    file, latest, own = io.BytesIO(), -math.inf, parts[0].fps
    starts, stretch = [0, *accumulate(steps)][: len(parts)], own / (fps or own)
    with pyav().open(file, "w", format="mp4") as container:
        for part, start in zip(parts, starts, strict=True):
            with video_stream(io.BytesIO(part.data)) as stream:
                if not start:
                    whole = container.add_stream_from_template(stream, opaque=True)
                frame = 1 / own / float(stream.time_base)
                for packet in packets_of(stream):
                    if (due := packet.dts + start * frame) > latest + frame / 2:
                        packet.pts = round((packet.pts + start * frame) * stretch)
                        packet.dts, packet.stream, latest = round(due * stretch), whole, due
                        packet.duration = round(frame * stretch)
                        container.mux(packet)
    return Video(file.getvalue(), (starts[-1] + len(parts[-1]), *parts[0].shape[1:]), fps or own)


def _bound(files: list[bytes], codec: str, frame: Any, fps: float) -> Video:
    av, file, rate = pyav(), io.BytesIO(), Fraction(fps).limit_denominator(1001)
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream(codec, rate)
        stream.height, stream.width = frame.height, frame.width
        stream.pix_fmt = "rgb24" if codec == "png" else "yuvj420p"
        for number, data in enumerate(files):
            packet = av.Packet(data)
            packet.pts = packet.dts = number
            packet.duration, packet.time_base, packet.is_keyframe = 1, 1 / rate, True
            packet.stream = stream
            container.mux(packet)
    return Video(file.getvalue(), (len(files), frame.height, frame.width, 3), fps)
