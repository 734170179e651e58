"""Compressed video as a value in a perception's data, and its frames, which PyAV decodes.

Nothing here reaches beyond the bytes of the mp4. What an mp4 cannot say of itself is in a `Legend`,
which is kept as its comment.
"""

import hashlib
import math
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from itertools import chain
from typing import Any, Literal

import numpy as np
import pydantic
from numpy.typing import DTypeLike, NDArray

from robotmem.core.documents import refusal
from robotmem.core.errors import ValidationError, from_extra

# Left to guess the format, FFmpeg would take a playlist, and fetch the files and URLs in it.
_FORMAT = "mp4"
_OPTIONS = {"enable_drefs": "0", "protocol_whitelist": "none"}
_LEGEND = "robotmem "


class DepthScale(pydantic.BaseModel):
    """How LeRobot packs a depth into 12 bits, with its names and defaults. Lengths are metres."""

    depth_min: float = 0.01
    depth_max: float = 10.0
    shift: float = 3.5
    use_log: bool = True
    depth_unit: Literal["m", "mm"] = "mm"

    def depths(self, codes: NDArray[Any]) -> NDArray[Any]:
        """In `depth_unit`. Millimetres are whole."""
        shift, spaced = (self.shift, np.geomspace) if self.use_log else (0, np.linspace)
        metres = spaced(self.depth_min + shift, self.depth_max + shift, 1 << 12) - shift
        levels = metres if self.depth_unit == "m" else np.rint(1000 * metres)
        return np.asarray(levels.astype(np.float32).take(codes, mode="clip"))


class Legend(pydantic.BaseModel):
    # For each step, the number of its frame in the file. None if every frame is a step.
    frames: list[pydantic.NonNegativeInt] | None = None
    depth: DepthScale | None = None
    # The file has red and blue swapped.
    is_bgr: bool = False

    @classmethod
    def of(cls, stream: Any) -> "Legend":
        comment = stream.container.metadata.get("comment", "")
        told = comment.removeprefix(_LEGEND) if comment.startswith(_LEGEND) else "{}"
        return cls.model_validate_json(told)

    def attach(self, container: Any) -> None:
        if self != Legend():
            container.metadata["comment"] = _LEGEND + self.model_dump_json()


@dataclass(frozen=True, slots=True)
class Video:
    """An mp4 that reads like an array of RGB frames, and decodes only those that are asked for.

    :param data: The bytes of the mp4.
    :param shape: Frames, height, width and 3. A depth video has 1 for the 3, and frames of float32.
    :param fps: Frames a second.
    """

    data: bytes = field(repr=False)
    shape: tuple[int, ...]
    fps: float

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes):
            raise ValidationError(f"Video: expected bytes, found {type(self.data).__name__}.")
        shape = tuple(self.shape)
        is_counts = all(isinstance(n, int | np.integer) and n > 0 for n in shape)
        if shape[3:] not in ((1,), (3,)) or not is_counts:
            raise refusal(("Video",), "a shape of (frames, height, width, 3 or 1)", shape)
        if shape[0] > len(self.data):
            raise ValidationError(f"Video: {len(self.data)} bytes cannot hold {shape[0]} frames.")
        if not 0 < self.fps < math.inf:
            raise ValidationError(f"Video: expected a positive fps, found {self.fps!r}.")
        object.__setattr__(self, "shape", tuple(map(int, shape)))
        object.__setattr__(self, "fps", float(self.fps))

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of_frames(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[NDArray[Any]]:
        return decoded_frames(self.data, self.shape, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if first is None or first is Ellipsis:
            return self[:][key]
        asked = np.arange(len(self))[first]
        steps, places = np.unique(asked, return_inverse=True)
        frames = np.empty((len(steps), *self.shape[1:]), self.dtype)
        for place, frame in enumerate(decoded_frames(self.data, self.shape, steps.tolist())):
            frames[place] = frame
        if isinstance(first, slice):
            return frames[(slice(None, None, -1 if (first.step or 1) < 0 else 1), *rest)]
        return frames[(places.reshape(asked.shape), *rest)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("A Video becomes an array only by decoding, which copies.")
        return np.asarray(self[:], dtype)


def dtype_of_frames(shape: Sequence[int]) -> np.dtype[Any]:
    return np.dtype(np.float32 if shape[-1] == 1 else np.uint8)


def pyav() -> Any:
    return from_extra("av", "Decoding or encoding video", "formats")


@contextmanager
def video_stream(file: object, name: str = "Video") -> Iterator[Any]:
    av = pyav()
    # Where PyAV still has this option, it otherwise refuses metadata that is not UTF-8.
    is_strict = hasattr(av.container.Container, "metadata_errors")
    lenient = {"metadata_errors": "replace"} if is_strict else {}
    try:
        with av.open(file, "r", _FORMAT, container_options=_OPTIONS, **lenient) as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise ValidationError(f"{name}: expected an mp4 with video, found none in it.")
            yield container.streams.video[0]
    except av.FFmpegError as error:
        raise ValidationError(f"{name}: expected a whole mp4, found: {error.strerror}.") from None
    except pydantic.ValidationError:
        raise ValidationError(f"{name}: the comment that lists its frames is damaged.") from None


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


def step_times(stream: Any, packets: Iterable[Any]) -> list[int]:
    """When each step's frame is shown, in the stream's units, given all of a `Video`'s packets."""
    times = sorted(packet.pts for packet in packets if not packet.is_discard)
    frames = Legend.of(stream).frames or range(len(times))
    return [times[number] for number in frames if number < len(times)]


def decoded_frames(
    data: bytes, shape: Sequence[int], steps: Iterable[int], scaled: bool = True
) -> Iterator[NDArray[Any]]:
    """A step is taken only when its frame is asked for. Rising ones need the least decoding.

    :param scaled: False gives the codes of a depth video, and not its depths.
    """
    with video_stream(BytesIO(data)) as stream:
        packets, legend = list(packets_of(stream)), Legend.of(stream)
        scale, colours = legend.depth, "bgr24" if legend.is_bgr else "rgb24"
        keys = sorted(packet.pts for packet in packets if packet.is_keyframe)
        if len(times := step_times(stream, packets)) < shape[0]:
            raise ValidationError(f"Video: expected {shape[0]} frames, found {len(times)}.")
        del packets
        # A pool of threads costs more than it gains for a few frames, and does not survive a fork.
        stream.codec_context.thread_count = 1
        decoded: Iterator[Any] = iter(())
        frame: Any = None
        for step in steps:
            time = times[step]
            # It seeks unless the frame at hand is before this one, with no key frame between.
            if frame is None or frame.pts > time or bisect(keys, frame.pts) < bisect(keys, time):
                feed = chain(packets_for(stream, time), [None])
                decoded, frame = chain.from_iterable(map(stream.codec_context.decode, feed)), None
            if frame is None or frame.pts < time:
                frame = next((each for each in decoded if each.pts >= time), None)
            if frame is None or frame.pts != time:
                raise ValidationError(f"Video: frame {step} is damaged.")
            if shape[3] == 3:
                yield _upright(frame, frame.to_ndarray(format=colours), shape)
                continue
            pixels = "gray12le" if scale else f"gray{frame.format.components[0].bits}le"
            codes = _upright(frame, frame.to_ndarray(format=pixels)[..., None], shape)
            yield (scale.depths(codes) if scale else codes.astype(np.float32)) if scaled else codes


def _upright(frame: Any, image: NDArray[Any], shape: Sequence[int]) -> NDArray[Any]:
    """As a player shows it. Format 2 stored the shape of a turned video as it was filmed."""
    for each in (np.rot90(image, round(frame.rotation / 90)), image):
        if each.shape == tuple(shape[1:]):
            return np.ascontiguousarray(each)
    raise ValidationError(f"Video: expected frames of {shape[1:3]}, found {image.shape[:2]}.")


def frames_digest(video: Video, count: int) -> str:
    """Of its first frames as they were compressed, whichever file they were cut from."""
    digest = hashlib.sha256()
    with video_stream(BytesIO(video.data)) as stream:
        packets = {packet.pts: packet for packet in packets_of(stream)}
        for time in step_times(stream, packets.values())[: min(count, len(video))]:
            digest.update(packets[time])
    return digest.hexdigest()[:16]
