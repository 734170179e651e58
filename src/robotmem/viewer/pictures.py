"""Arrays as colour images and heat maps, small enough to send, without losing a peak or a gap."""

import base64
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.viewer.display import listed, reals

_SIDE = 640
_SIDE_IN_A_SHEET = 200
_MOST_FRAMES = 12
# A mark lies this many times the span of all other values away from them.
_FAR = 4
# A heat map has the levels 1 to 255.
_NO_VALUE = 0
# Rendering and augmenting overshoot white and black by up to this share.
_OVERSHOOT = 0.25
_LARGEST_FILE = 16 << 20
_FILES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg"}


@dataclass(frozen=True, slots=True)
class Scale:
    """The values of the darkest and the lightest level."""

    low: float
    high: float

    @classmethod
    def of(cls, frames: NDArray[Any], is_colour: bool, is_full: bool = False) -> "Scale":
        if is_colour and frames.dtype == np.uint8:
            return cls(0, 255)
        values = reals(frames[..., :3] if is_colour else frames).ravel()
        values = values[~np.isnan(values)]
        if not len(values):
            return cls(0, 1)
        values = values if is_full else _usual(values)
        low, high = (float(str(end)) for end in (values.min(), values.max()))  # As `listed` does.
        if is_colour and not is_full:
            for white, least in (1, 0), (255, 32):
                if low >= -_OVERSHOOT * white and least <= high <= (1 + _OVERSHOOT) * white:
                    return cls(0, white)
        return cls(low, high)

    def shares(self, values: NDArray[Any]) -> NDArray[Any]:
        # Halving keeps the span of the largest floats finite.
        within = values.astype(np.float64).clip(self.low, self.high)
        return (within / 2 - self.low / 2) / (self.high / 2 - self.low / 2 or 1)  # type: ignore[no-any-return]


def channels_last(array: NDArray[Any]) -> NDArray[Any] | None:
    """None unless it can be read as colours."""
    if array.ndim >= 3 and array.shape[-1] in (3, 4):
        return array
    return np.moveaxis(array, -3, -1) if array.ndim >= 3 and array.shape[-3] == 3 else None


def as_rgb(colours: NDArray[Any], is_bgr: bool) -> NDArray[Any]:
    return colours[..., 2::-1] if is_bgr else colours


def sampled(array: NDArray[Any], is_colour: bool) -> tuple[list[int], NDArray[Any]]:
    """A frame from each run of a sequence, with their numbers. One image is its only frame."""
    leading = array.shape[: -3 if is_colour else -2]
    count = math.prod(leading)
    runs = np.array_split(np.arange(count), min(count, _MOST_FRAMES))
    unusual = np.zeros(count) if is_colour or count == len(runs) else _unusualness(array)
    numbers = [int(run[unusual[run].argmax()]) for run in runs]
    return numbers, np.stack([array[np.unravel_index(number, leading)] for number in numbers])


def evenly(count: int) -> list[int]:
    return sorted({count * run // _MOST_FRAMES for run in range(_MOST_FRAMES)})


def sheet(frames: NDArray[Any], numbers: list[int], count: int, scale: Scale) -> dict[str, Any]:
    """These frames of `count`, on one scale, and what that scale leaves out."""
    is_colour = frames.ndim == 4
    side = _SIDE if count == 1 else _SIDE_IN_A_SHEET
    height, width = frames.shape[1:3]
    pixels = [(_colours if is_colour else _levels)(frame, scale, side) for frame in frames]
    shown = {
        "count": count,
        "is_colour": is_colour,
        "width": pixels[0].shape[1],
        "height": pixels[0].shape[0],
        "size": [width, height],
        "frames": [
            {"number": number, "pixels": base64.b64encode(frame.tobytes()).decode()}
            for number, frame in zip(numbers, pixels, strict=True)
        ],
    }
    if is_colour and frames.dtype == np.uint8:
        return shown
    values = reals(frames[..., :3] if is_colour else frames)
    low, high = values.dtype.type(scale.low), values.dtype.type(scale.high)
    return shown | {
        "scale": [scale.low, scale.high],
        "range": listed(np.array([np.fmin.reduce(values, None), np.fmax.reduce(values, None)])),
        "beyond": int(np.count_nonzero((values < low) | (values > high))),
        "missing": int(np.count_nonzero(np.isnan(values))),
    }


def kind_of_file(value: object) -> str | None:
    """ "png" or "jpeg" for the bytes of such a file, also in an array as a bag has them."""
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == np.uint8:
        value = value.data
    if not isinstance(value, bytes | memoryview) or len(value) > _LARGEST_FILE:
        return None
    return next((kind for start, kind in _FILES.items() if value[: len(start)] == start), None)


def as_address(file: Any) -> str:
    return f"data:image/{kind_of_file(file)};base64,{base64.b64encode(bytes(file)).decode()}"


def _usual(values: NDArray[Any]) -> NDArray[Any]:
    """Without a sensor's mark for no reading: a least or greatest value far from all the others."""
    least, greatest = values.min(), values.max()
    rest = values[(values > least) & (values < greatest)]
    if not len(rest) or (low := float(rest.min())) == (high := float(rest.max())):
        return values
    reach, is_kept = _FAR * (high - low), np.ones(len(values), bool)
    for end, gap in (least, low - float(least)), (greatest, float(greatest) - high):
        if gap > reach:
            is_kept &= values != end
    return values[is_kept]


def _unusualness(frames: NDArray[Any]) -> NDArray[np.float64]:
    """How far each frame's extremes lie from those of most frames."""
    distance = np.zeros(math.prod(frames.shape[:-2]))
    for extreme in np.fmin, np.fmax:
        halves = reals(extreme.reduce(frames, (-2, -1))).ravel() / 2
        if not np.isnan(halves).all():
            distance = np.fmax(distance, np.abs(halves - np.nanmedian(halves)))
    return distance


def _colours(frame: NDArray[Any], scale: Scale, side: int) -> NDArray[np.uint8]:
    """RGBA, clear where a value is missing."""
    step = math.ceil(max(frame.shape[:2]) / side)
    colours = frame[::step, ::step, :3]
    pixels = np.full((*colours.shape[:2], 4), 255, np.uint8)
    if frame.dtype == np.uint8:
        pixels[..., :3] = colours
    else:
        pixels[..., :3] = np.nan_to_num(255 * scale.shares(reals(colours))).round()
        pixels[_gaps(~np.isfinite(frame[..., :3]).all(-1), step, step)] = 0
    return pixels


def _levels(frame: NDArray[Any], scale: Scale, side: int) -> NDArray[np.uint8]:
    down, across = (math.ceil(size / side) for size in frame.shape)
    shares = scale.shares(reals(frame))
    gaps = _gaps(np.isnan(shares), down, across)
    if down * across > 1 and not np.isnan(shares).all():
        low, high = (_blocks(extreme, shares, down, across) for extreme in (np.fmin, np.fmax))
        # Each block keeps its most unusual value, where a mean would wash a hot cell out.
        shares = np.where(high + low >= np.nanmedian(low) + np.nanmedian(high), high, low)
    else:
        shares = shares[::down, ::across]
    return np.where(gaps, _NO_VALUE, 1 + 254 * shares).round().astype(np.uint8)


def _gaps(missing: NDArray[Any], down: int, across: int) -> NDArray[Any]:
    """The blocks that lack any value. Where those would hide the scene, fewer are marked."""
    for gaps in _blocks(np.logical_or, missing, down, across), missing[::down, ::across]:
        if gaps.mean() <= 0.5:
            return gaps
    return _blocks(np.logical_and, missing, down, across)


def _blocks(combine: np.ufunc, frame: NDArray[Any], down: int, across: int) -> NDArray[Any]:
    for axis, stride in enumerate((down, across)):
        if stride > 1:
            frame = combine.reduceat(frame, np.arange(0, frame.shape[axis], stride), axis)
    return frame
