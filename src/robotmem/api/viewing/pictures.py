"""Arrays as colour images and heat maps, small enough to send, without losing a peak or a gap."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.api.viewing.display import encoded, listed, reals

_SIDE = 640
_SIDE_IN_A_SHEET = 200
_MOST_FRAMES = 12
# So few different values, as of a mask, get colours that are evenly apart.
_MOST_LABELS = 16
_MOST_RANKED = 1 << 20
# On the scale of asinh, where the middle half of the values takes about 1.8.
_WIDEST_GAP, _KNOTS_A_UNIT = 3, 4
# A heat map has the levels 1 to 255.
_NO_VALUE = 0
# Rendering and augmenting overshoot white and black by up to this share.
_OVERSHOOT = 0.25
_LARGEST_FILE = 16 << 20
_FILES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg"}


class Scale(NamedTuple):
    """Rising values, and where each lies from the darkest colour, 0, to the lightest, 1.

    The values are halved, which keeps the span of the largest floats finite.
    """

    halves: Sequence[float]
    levels: Sequence[float] = (0, 1)

    @classmethod
    def of(cls, frames: NDArray[Any], is_colour: bool, is_linear: bool = False) -> "Scale":
        """It holds every value, except that a photo may overshoot black and white."""
        if is_colour and frames.dtype == np.uint8:
            return BYTES
        values = reals(frames[..., :3] if is_colour else frames).ravel()
        values = values[~np.isnan(values)]
        low, high = listed(np.array([values.min(), values.max()])) if len(values) else (0, 1)
        assert low is not None and high is not None  # noqa: PT018
        for white, least in ((1, 0), (255, 32)) if is_colour and not is_linear else ():
            if low >= -_OVERSHOOT * white and least <= high <= (1 + _OVERSHOOT) * white:
                return cls((0, white / 2))
        if is_colour or is_linear or low == high or not len(values):
            return cls((low / 2, high / 2))
        some = values[:: len(values) // _MOST_RANKED + 1].astype(np.float64).clip(low, high)
        return cls._stretched(np.append(some, (low, high)) / 2)

    @classmethod
    def _stretched(cls, halves: NDArray[np.float64]) -> "Scale":
        """Linear near the median and logarithmic far from it, with empty ranges cut short.

        A far value may be a stray pixel or the very subject. So it keeps a colour of its own, and
        leaves most colours to the others.
        """
        halves, counts = np.unique(halves, return_counts=True)
        if len(halves) <= _MOST_LABELS:
            return cls(halves.tolist(), np.linspace(0, 1, len(halves)).tolist())
        # A value that fills half the image, such as "no reading", must not become its middle.
        votes = np.repeat(halves, np.sqrt(counts).astype(int))
        offsets = votes - (middle := votes[len(votes) // 2])
        with np.errstate(over="ignore"):
            spread = np.median(np.abs(offsets[offsets != 0]))
            bent = np.arcsinh(np.nan_to_num((halves - middle) / spread))
        edges = np.flatnonzero(np.diff((_KNOTS_A_UNIT * bent).round()))
        knots = np.unique(np.r_[0, edges, edges + 1, len(halves) - 1])
        levels = np.r_[0, np.diff(bent[knots]).clip(max=_WIDEST_GAP).cumsum()]
        return cls(halves[knots].tolist(), (levels / (levels[-1] or 1)).tolist())

    def between(self, low: float | None, high: float | None) -> "Scale":
        """A linear one, if the reader has set an end."""
        if low is None and high is None:
            return self
        least = self.halves[0] if low is None else low / 2
        return Scale(sorted([least, self.halves[-1] if high is None else high / 2]))

    def shares(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.interp(values.astype(np.float64) / 2, self.halves, self.levels)


BYTES = Scale((0, 255 / 2))


def channels_last(array: NDArray[Any]) -> NDArray[Any] | None:
    """None unless it can be read as colours."""
    if array.ndim >= 3 and array.shape[-1] in (3, 4):
        return array
    return np.moveaxis(array, -3, -1) if array.ndim >= 3 and array.shape[-3] == 3 else None


def upright(row: NDArray[Any]) -> NDArray[Any]:
    """Height, width and any colours. Several images of one step stand side by side."""
    row = row[..., 0] if row.shape[-1] == 1 else row
    image = row if (colours := channels_last(row)) is None else colours
    shape = image.shape[-2 if colours is None else -3 :]
    return image if image.shape == shape else np.hstack(list(image.reshape(-1, *shape)))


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


def sheet(
    frames: NDArray[Any], numbers: list[int], count: int, scale: Scale, with_values: bool = False
) -> dict[str, Any]:
    """These frames of `count` on one scale, which is told by its ends and its middle."""
    is_colour = frames.ndim == 4
    side = _SIDE if count == 1 else _SIDE_IN_A_SHEET
    drawn: list[dict[str, Any]] = []
    for number, frame in zip(numbers, frames, strict=True):
        if is_colour:
            pixels = _colours(frame, scale, side)
        else:
            shares = scale.shares(cells := _shrunk(reals(frame), side))
            pixels = np.where(np.isnan(cells), _NO_VALUE, 1 + 254 * shares).round().astype(np.uint8)
        drawn.append({"number": number, "pixels": encoded(pixels)})
        if with_values and not is_colour:
            drawn[-1]["values"] = encoded(cells.astype("<f8"))
    shown = {
        "count": count,
        "is_colour": is_colour,
        "width": pixels.shape[1],
        "height": pixels.shape[0],
        "size": [frames.shape[2], frames.shape[1]],
        "frames": drawn,
    }
    if is_colour and frames.dtype == np.uint8:
        return shown
    values = reals(frames[..., :3] if is_colour else frames)
    return shown | {
        "scale": (2 * np.interp([0, 0.5, 1], scale.levels, scale.halves)).tolist(),
        "range": listed(np.array([np.fmin.reduce(values, None), np.fmax.reduce(values, None)])),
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
    return f"data:image/{kind_of_file(file)};base64,{encoded(file)}"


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


def _shrunk(frame: NDArray[Any], side: int) -> NDArray[Any]:
    """Each block keeps its most unusual value, where a mean would wash a hot cell out."""
    down, across = (math.ceil(size / side) for size in frame.shape)
    if down * across == 1 or np.isnan(frame).all():
        return frame[::down, ::across]
    low, high = (_blocks(extreme, frame, down, across) for extreme in (np.fmin, np.fmax))
    middles = low / 4 + high / 4
    cells = np.where(middles >= np.nanmedian(middles), high, low)
    return np.where(_gaps(np.isnan(frame), down, across), np.nan, cells)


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
