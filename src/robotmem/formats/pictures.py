"""Cameras' frames, which stay as their source compressed them."""

import io
import math
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from robotmem.core import mp4
from robotmem.core.video import Video
from robotmem.videos import as_video, read_video

_CODECS = {b"\x89PN": "png", b"\xff\xd8\xff": "mjpeg"}
_COLOURED = ("rgb24", "yuvj420p", "yuvj422p", "yuvj440p", "yuvj444p")
_GREY = ("gray", "gray16be")
# For pictures whose source has no clock.
USUAL_FPS = 30


def from_files(files: list[bytes], fps: float = USUAL_FPS) -> Any:
    """PNG or JPEG files in colour as a `Video` that holds each of them, and grey ones as an array.

    Any others, and those of several sizes, stay as they are.
    """
    codecs = {_CODECS.get(file[:3]) for file in files}
    if len(codecs) != 1 or not (codec := codecs.pop()):
        return files
    decoder = mp4.pyav().CodecContext.create(codec, "r")
    decoder.thread_count = 1

    def decoded(file: bytes) -> Any:
        return decoder.decode(mp4.pyav().Packet(file))[0]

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


def at_rate(frames: Any, fps: float) -> Video:
    """A video that shows a frame for each step."""
    video = as_video(frames, fps)
    return video if math.isclose(video.fps, fps) else rejoined([video], [], fps)


def rejoined(parts: Sequence[Video], steps: Sequence[int], fps: float | None = None) -> Video:
    """Undoes `cut` into parts of so many steps. Each also has some of its neighbours' frames."""
    file, latest, own = io.BytesIO(), -math.inf, parts[0].fps
    starts, stretch = [0, *accumulate(steps)][: len(parts)], own / (fps or own)
    with mp4.pyav().open(file, "w", format="mp4") as container:
        for part, start in zip(parts, starts, strict=True):
            with mp4.video_stream(mp4.InMemory(part.data)) as stream:
                if not start:
                    whole = container.add_stream_from_template(stream, opaque=True)
                frame = 1 / own / float(stream.time_base)
                for packet in mp4.packets(stream):
                    if (due := packet.dts + start * frame) > latest + frame / 2:
                        packet.pts = round((packet.pts + start * frame) * stretch)
                        packet.dts, packet.stream, latest = round(due * stretch), whole, due
                        packet.duration = round(frame * stretch)
                        container.mux(packet)
    return Video(file.getvalue(), (starts[-1] + len(parts[-1]), *parts[0].shape[1:]), fps or own)


def _bound(files: list[bytes], codec: str, frame: Any, fps: float) -> Video:
    av, file, rate = mp4.pyav(), io.BytesIO(), Fraction(fps).limit_denominator(1001)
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
