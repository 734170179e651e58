"""Making a `Video` from an mp4 file, from frames or from image files, and cutting and joining one.

What a source compressed stays as it was compressed wherever it can, and is else kept without loss.
"""

import io
import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, takewhile
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.core.errors import ValidationError, from_extra
from robotmem.core.video import (
    DepthScale,
    Legend,
    Video,
    decoded_frames,
    packets_for,
    packets_of,
    pyav,
    step_times,
    video_stream,
)

# By the type of a frame: its pixel format, and a lossless encoder with a key frame in every ten.
_ENCODERS = {
    "uint8": ("rgb24", "libx264rgb", {"qp": "0", "preset": "veryfast", "g": "10"}),
    "uint16": ("gray12le", "libx265", {"x265-params": "lossless=1:keyint=10:log-level=none"}),
}
_IMAGE_FORMATS = "PNG", "JPEG", "TIFF", "BMP", "WEBP"
_CODECS = {"PNG": "png", "JPEG": "mjpeg"}
# For pictures whose source has no clock.
USUAL_FPS = 30
# The mean difference of two encodings of a frame is less than this, in levels of 255.
_ENCODING_NOISE = 4
_FRAMES_COMPARED = 5
# A step is at a frame's time if they are less than so many seconds apart.
_SAME_TIME = 1e-3


def read_video(path: str | PathLike[str], start: float = 0.0, stop: float | None = None) -> Video:
    """The frames of an mp4 from `start` up to `stop`, in seconds, as they were encoded.

    Each bound goes to the nearest frame. Frames are turned upright, and sound is left out.

    :param path: An mp4 file.
    :param start: The time of the first frame.
    :param stop: The time after the last frame. By default the end.
    """
    with _window(path, start, math.inf if stop is None else stop) as window:
        if not len(window.times):
            raise ValidationError(f"{path}: expected frames from {start:g} s on, found none.")
        return window.video(np.arange(len(window.times)), window.rate, None)


def read_steps(
    path: Path, start: float, stop: float, times: NDArray[Any], fps: float, depth: DepthScale | None
) -> tuple[Video | None, bool]:
    """The frame that is nearest to each of `times`, which count from `start`.

    The frames from `stop` on are another episode's. If the others end early, so does the video.
    The second value says whether its frames are simply all those from `start` on, at this rate.
    """
    steps = len(times)
    with _window(path, start, min(stop, start + times.max(initial=steps / fps) + 1)) as window:
        own, rate = window.seconds - start, window.rate
        is_filmed = times < own.max(initial=-math.inf) + 1 / rate - 0.25 / max(fps, rate)
        frames = _nearest(own, times := times[np.logical_and.accumulate(is_filmed)])
        fits = len(set(frames)) > 1 and np.abs(own[frames] - times).max() < _SAME_TIME
        # Some recorders encode a frame for each row, and stamp it by the wall clock or not at all.
        if len(own) == steps and math.isclose(rate, fps, rel_tol=0.01) and not fits:
            frames = np.arange(steps)
        is_plain = rate == fps and len(own) == steps and np.array_equal(frames, range(steps))
        return window.video(frames, fps, depth) if len(frames) else None, is_plain


class _Window(NamedTuple):
    """Frames of a file, by their times in its units and in seconds, and the packets round them."""

    stream: Any
    packets: list[Any]
    times: NDArray[Any]
    seconds: NDArray[Any]
    rate: float

    def video(self, frames: NDArray[Any], fps: float, depth: DepthScale | None) -> Video:
        stream, file, legend = self.stream, io.BytesIO(), Legend.of(self.stream)
        codec = stream.codec_context
        bits = [part.bits for part in codec.format.components] if codec.format else [8]
        legend.depth = (depth if bits[0] > 8 else None) or legend.depth
        size = (codec.height, codec.width)[:: -1 if _turns(stream, self.packets) % 2 else 1]
        legend.frames = (frames - frames.min()).tolist() if (np.diff(frames) != 1).any() else None
        _copy(file, stream, self.packets, self.times[frames], legend)
        is_depth = legend.depth or (len(bits) == 1 and bits[0] > 8)
        return Video(file.getvalue(), (len(frames), *size, 1 if is_depth else 3), fps)


@contextmanager
def _window(path: str | PathLike[str], start: float, stop: float) -> Iterator[_Window]:
    try:
        file = Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        raise ValidationError(f"{path}: cannot be read: {error.strerror}.") from None
    with file, video_stream(_whole(file, path), str(path)) as stream:
        if not (rate := float(stream.average_rate or stream.guessed_rate or 0)):
            raise ValidationError(f"{path}: expected a video with a frame rate, found none.")
        origin, unit = stream.start_time or 0, float(stream.time_base)
        source = packets_for(stream, origin + max(0, math.floor(start / unit)))
        # A second more, since the frame that is nearest to `stop` may come after it.
        packets = list(takewhile(lambda p: (p.dts - origin) * unit < stop + 1, source))
        times = np.sort([packet.pts for packet in packets if not packet.is_discard])
        seconds = (times - origin) * unit
        own = slice(*_nearest(np.append(seconds, seconds[-1:] + 1 / rate), [start, stop]))
        yield _Window(stream, packets, times[own], seconds[own], rate)


def _nearest(times: NDArray[Any], wanted: ArrayLike) -> NDArray[np.intp]:
    return np.searchsorted((times[:-1] + times[1:]) / 2, wanted)


def _turns(stream: Any, packets: list[Any]) -> int:
    """By how many quarters a player turns its frames."""
    decoder = stream.codec_context
    decoder.thread_count = 1
    frames = (frame for packet in (*packets, None) for frame in decoder.decode(packet))
    return next((round(frame.rotation / 90) for frame in frames), 0)


def _whole(file: BinaryIO, path: object) -> BinaryIO:
    """An mp4 is a row of boxes. Each begins with its size: 0 for the rest, 1 if 64 bits follow."""
    at, end = 0, file.seek(0, io.SEEK_END)
    while at + 16 <= end:
        file.seek(at)
        size, _, large = struct.unpack(">I4sQ", file.read(16))
        if (size := large if size == 1 else size) < 8:
            break
        at += size
    if at > end or not at:
        raise ValidationError(f"{path}: expected a whole mp4, found one cut short or another file.")
    file.seek(0)
    return file


def _copy(
    file: BinaryIO, stream: Any, packets: list[Any], times: NDArray[Any], legend: Legend
) -> None:
    """What the frames at these times need. Those before the first are hidden by an edit list."""
    zero, end = int(times.min()), int(times.max())
    first = max((i for i, p in enumerate(packets) if p.is_keyframe and p.pts <= zero), default=0)
    last = max(i for i, p in enumerate(packets) if zero <= p.pts <= end)
    with pyav().open(file, "w", format="mp4") as container:
        legend.attach(container)
        copy = container.add_stream_from_template(stream, opaque=True)
        copy.time_base = packets[first].time_base
        for packet in packets[first : last + 1]:
            packet.pts, packet.dts, packet.stream = packet.pts - zero, packet.dts - zero, copy
            # PyAV 15 gives none where the rate varies, and a last frame without one is hidden.
            packet.duration = packet.duration or 1
            container.mux(packet)


def cut(video: Video, first: int, last: int) -> Video | None:
    if not len(steps := np.arange(first, min(last, len(video)))):
        return None
    file = io.BytesIO()
    _copy_steps(file, video, steps, video.fps, is_for_others=False)
    return Video(file.getvalue(), (len(steps), *video.shape[1:]), video.fps)


def _copy_steps(
    file: BinaryIO, video: Video, steps: NDArray[Any], fps: float, is_for_others: bool
) -> bool:
    """With its frames at one rate, whatever theirs was.

    Other programs read no `Legend`, and may not turn a frame. For them it writes only an upright
    video in RGB whose steps are evenly many frames apart, and tells whether it did.
    """
    with video_stream(io.BytesIO(video.data)) as stream:
        packets, legend = list(packets_of(stream)), Legend.of(stream)
        order = np.sort([packet.pts for packet in packets])
        numbers = np.searchsorted(order, [packet.pts for packet in packets])
        frames = np.searchsorted(order, step_times(stream, packets))[steps]
        stride = max(1, round(np.ptp(frames) / max(len(frames) - 1, 1)))
        is_uneven = (np.diff(frames) != stride).any()
        if is_for_others and (is_uneven or legend.is_bgr or _turns(stream, packets)):
            return False
        unit, delay = 1 / (_rate(fps) * stride), (np.arange(len(packets)) - numbers).max()
        for place, packet in enumerate(packets):
            packet.pts, packet.dts = int(numbers[place]), int(place - delay)
            packet.duration, packet.time_base = 1, unit
        # A part says so too if frames are skipped only between it and the next.
        if legend.frames:
            legend.frames = None if is_for_others else (frames - frames.min()).tolist()
        _copy(file, stream, packets, frames, legend)
    return True


def write_steps(
    file: BinaryIO,
    parts: Sequence[Video],
    starts: Sequence[int],
    steps: NDArray[Any],
    fps: float,
    is_for_others: bool = True,
) -> None:
    """An mp4 that shows the frame of `steps[i]` at `i / fps`, from parts that `cut` has made."""
    whole = parts[0] if len(parts) == 1 else _rejoined(parts, starts)
    if whole and _copy_steps(file, whole, steps - starts[0], fps, is_for_others):
        return
    places = np.searchsorted(starts, steps, "right") - 1
    frames = chain.from_iterable(
        decoded_frames(part.data, part.shape, steps[places == place] - starts[place], scaled=False)
        for place, part in enumerate(parts)
    )
    with video_stream(io.BytesIO(parts[0].data)) as stream:
        legend = Legend(depth=Legend.of(stream).depth)
    write_frames(file, frames, fps, legend)


def _rejoined(parts: Sequence[Video], starts: Sequence[int]) -> Video | None:
    """Each part also has some of its neighbours' frames. None if not every frame is a step."""
    file, latest, fps = io.BytesIO(), -math.inf, parts[0].fps
    with pyav().open(file, "w", format="mp4") as container:
        for part, start in zip(parts, np.subtract(starts, starts[0]).tolist(), strict=True):
            with video_stream(io.BytesIO(part.data)) as stream:
                if (legend := Legend.of(stream)).frames:
                    return None
                if not start:
                    legend.attach(container)
                    whole = container.add_stream_from_template(stream, opaque=True)
                frame = 1 / fps / float(stream.time_base)
                for packet in packets_of(stream):
                    if (due := packet.dts + start * frame) > latest + frame / 2:
                        packet.pts = round(packet.pts + start * frame)
                        packet.dts, packet.stream, latest = round(due), whole, due
                        container.mux(packet)
    return Video(file.getvalue(), (start + len(part), *part.shape[1:]), fps)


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
    write_frames(file := io.BytesIO(), array.reshape(*array.shape[:3], -1), fps, Legend())
    return Video(file.getvalue(), (*array.shape[:3], 3), fps)


def write_frames(
    file: BinaryIO, frames: Iterable[NDArray[Any]], fps: float, legend: Legend
) -> None:
    """Grey or RGB frames, or the 12-bit codes of depths, as an mp4 without loss."""
    av, stream = pyav(), None
    with av.open(file, "w", format="mp4") as container:
        legend.attach(container)
        for image in frames:
            size, (pixels, codec, options) = image.shape[:2], _ENCODERS[image.dtype.name]
            if not stream:
                stream = container.add_stream(codec, _rate(fps), options)
                encoder = stream.codec_context
                encoder.height, encoder.width, encoder.pix_fmt = *size, pixels
            plain = np.broadcast_to(image, (*size, 3)) if pixels == "rgb24" else image[..., 0]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(plain.copy(), format=pixels)))
        container.mux(stream.encode() if stream else [])


def as_jpeg(frame: NDArray[np.uint8]) -> bytes:
    """One RGB frame, at nearly the best quality."""
    _pillow().fromarray(frame).save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return file.getvalue()


def begin_alike(one: Video, other: Video) -> bool:
    """Whether the shorter is the start of the longer, but for the noise of another encoding."""
    if one.shape[1:] != other.shape[1:]:
        return False
    steps = np.linspace(0, min(len(one), len(other)) - 1, _FRAMES_COMPARED).astype(int)
    gaps = np.abs(one[steps].astype(np.int16) - other[steps]).mean((1, 2, 3))
    return bool(gaps.max() < _ENCODING_NOISE)


def from_files(files: list[bytes], fps: float = USUAL_FPS, is_bgr: bool = False) -> Any:
    """PNG or JPEG files in colour as a `Video` that holds each of them, and others as an array.

    Files that are no images, or of several sizes, stay as they are.
    """
    kinds = set(map(kind_of_image, files))
    if None in kinds or len({kind[1] for kind in kinds if kind}) != 1:
        return files
    if len(kinds) == 1 and (kind := kinds.pop()) and kind[0]:
        write_files(file := io.BytesIO(), files, fps, kind, Legend(is_bgr=is_bgr))
        return Video(file.getvalue(), (len(files), *kind[1][::-1], 3), fps)
    arrays = list(map(pixels_of, files))
    return np.stack(arrays) if len({each.shape for each in arrays}) == 1 else files


def kind_of_image(file: bytes) -> tuple[str | None, tuple[int, int]] | None:
    """The codec under which an mp4 can hold it, if any, and its width and height."""
    try:
        image = _pillow().open(io.BytesIO(file), formats=_IMAGE_FORMATS)
    except OSError:
        return None
    return _CODECS.get(image.format) if image.mode == "RGB" else None, image.size


def pixels_of(file: bytes) -> NDArray[Any]:
    """The values of an image file, such as depths. A palette gives its colours."""
    image = _pillow().open(io.BytesIO(file), formats=_IMAGE_FORMATS)
    array = np.asarray(image.convert("RGB") if image.mode in ("P", "CMYK") else image)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _pillow() -> Any:
    return from_extra("PIL.Image", "Reading or writing an image file", "formats")


def write_files(
    file: BinaryIO, files: Iterable[bytes], fps: float, kind: Any, legend: Legend
) -> None:
    """Image files of one `kind_of_image`, as the frames of an mp4."""
    av, rate, (codec, size) = pyav(), _rate(fps), kind
    with av.open(file, "w", format="mp4") as container:
        legend.attach(container)
        stream = container.add_stream(codec, rate)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.pix_fmt = "rgb24" if codec == "png" else "yuvj420p"
        for number, data in enumerate(files):
            packet = av.Packet(data)
            packet.pts = packet.dts = number
            packet.duration, packet.time_base, packet.is_keyframe = 1, 1 / rate, True
            packet.stream = stream
            container.mux(packet)


def _rate(fps: float) -> Fraction:
    return Fraction(float(fps)).limit_denominator(1001)
