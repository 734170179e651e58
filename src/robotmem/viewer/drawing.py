"""Arrays made small enough to draw, without losing a peak or a gap."""

import base64
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.video import Video

_CURVE_POINTS = 800
_MOST_CURVES = 32
_IMAGE_SIDE = 640
_FRAME_SIDE = 200
_MOST_FRAMES = 12
_COLOUR_CHANNELS = (3, 4)
# A grey image has the levels 1 to 255.
_NO_VALUE = 0


def drawn(array: NDArray[Any]) -> dict[str, Any]:
    """`curves`, `images`, or both for a table that may be either."""
    summary = f"{' × '.join(map(str, array.shape))} {array.dtype}"
    if array.dtype.kind == "c":
        array, summary = np.abs(array), f"{summary}, magnitude"
    array = np.atleast_1d(array.squeeze())
    result: dict[str, Any] = {"summary": summary}
    if array.ndim <= 2:
        table = array.reshape(len(array), -1)
        if table.shape[1] > _MOST_CURVES:
            table = table.T
        if table.shape[1] <= _MOST_CURVES:
            result["curves"] = curves(table)
    if array.ndim >= 2:
        result["images"] = images(array)
        rows, columns = array.shape[:2]
        is_grid = min(rows, columns) >= 4 and max(rows, columns) <= 2 * min(rows, columns)
        result["prefers_image"] = is_grid
    return result


def curves(table: NDArray[Any]) -> dict[str, Any]:
    """For each column, the lowest and highest value in every run of `stride` rows.

    Both are None where a run has no number. `gaps` lists the runs that lack any.
    """
    stride = math.ceil(len(table) / _CURVE_POINTS)
    starts = np.arange(0, len(table), stride)
    series = []
    for column in table.T:
        values = _numbers(column)
        low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
        gaps = np.flatnonzero(np.logical_or.reduceat(np.isnan(values), starts))
        series.append({"low": _listed(low), "high": _listed(high), "gaps": gaps.tolist()})
    return {"length": len(table), "stride": stride, "series": series}


def images(array: NDArray[Any]) -> dict[str, Any]:
    """One image, or a frame from each run of a sequence. All share one scale."""
    if array.ndim >= 3 and array.shape[-1] not in _COLOUR_CHANNELS and array.shape[-3] == 3:
        array = np.moveaxis(array, -3, -1)
    is_colour = array.ndim >= 3 and array.shape[-1] in _COLOUR_CHANNELS
    leading = array.shape[: -3 if is_colour else -2]
    count = math.prod(leading)
    runs = np.array_split(np.arange(count), min(count, _MOST_FRAMES))
    unusual = np.zeros(count) if is_colour or count == len(runs) else _unusualness(array)
    numbers = [int(run[unusual[run].argmax()]) for run in runs]
    side = _IMAGE_SIDE if count == 1 else _FRAME_SIDE
    frames = np.stack(
        [_shrunk(array[np.unravel_index(n, leading)], side, is_colour) for n in numbers]
    )
    low, high = np.fmin.reduce(frames, None), np.fmax.reduce(frames, None)
    if is_colour:
        pixels = _colours(frames, low, high, array.dtype.kind in "fb")
    else:
        pixels = np.nan_to_num(1 + 254 * _shares(frames, low, high), nan=_NO_VALUE)
    height, width = array.shape[len(leading) :][:2]
    return {
        "count": count,
        "is_colour": is_colour,
        "width": frames.shape[2],
        "height": frames.shape[1],
        "aspect": width / height,
        "range": _listed(np.array([low, high])),
        "frames": [
            {"number": number, "pixels": base64.b64encode(frame.tobytes()).decode()}
            for number, frame in zip(numbers, pixels.round().astype(np.uint8), strict=True)
        ],
    }


def stills(video: Video) -> dict[str, Any]:
    """As `images`, decoding only the frames that are shown."""
    numbers = sorted({len(video) * run // _MOST_FRAMES for run in range(_MOST_FRAMES)})
    shown = images(video[numbers])
    for frame, number in zip(shown["frames"], numbers, strict=True):
        frame["number"] = number
    return shown | {"count": len(video)}


def _unusualness(frames: NDArray[Any]) -> NDArray[np.float64]:
    """How far each frame's extremes lie from those of most frames."""
    distance = np.zeros(math.prod(frames.shape[:-2]))
    for extreme in np.fmin, np.fmax:
        halves = _numbers(extreme.reduce(frames, (-2, -1))).ravel() / 2
        if not np.isnan(halves).all():
            distance = np.fmax(distance, np.abs(halves - np.nanmedian(halves)))
    return distance


def _shrunk(frame: NDArray[Any], side: int, is_colour: bool) -> NDArray[np.float64]:
    down, across = (math.ceil(size / side) for size in frame.shape[:2])
    if is_colour:
        step = max(down, across)
        return _numbers(frame[::step, ::step])
    low = high = _numbers(frame)
    for axis, stride in enumerate((down, across)):
        starts = np.arange(0, frame.shape[axis], stride)
        low, high = np.fmin.reduceat(low, starts, axis), np.fmax.reduceat(high, starts, axis)
    if np.isnan(low).all():
        return low
    # Each block keeps its most unusual value, where a mean would wash a hot cell out.
    usual = np.nanmedian(low) / 2 + np.nanmedian(high) / 2
    return np.where(high / 2 + low / 2 >= usual, high, low)


def _colours(frames: NDArray[np.float64], low: float, high: float, is_real: bool) -> NDArray[Any]:
    """RGBA from 0..1 or 0..255 as they are, and from any other range stretched."""
    if low >= 0 and high <= 255:
        low, high = 0, 1 if is_real and high <= 1 else 255
    levels = 255 * _shares(frames[..., :3], low, high)
    opacity = np.where(np.isnan(levels).any(-1, keepdims=True), 0, 255)
    return np.concatenate([np.nan_to_num(levels), opacity], -1)


def _shares(values: NDArray[np.float64], low: float, high: float) -> NDArray[np.float64]:
    # Halving keeps the span of the largest floats finite.
    return (values / 2 - low / 2) / (high / 2 - low / 2 or 1)


def _numbers(array: NDArray[Any]) -> NDArray[np.float64]:
    values = array.astype(np.float64)
    values[np.isinf(values)] = np.nan
    return values


def _listed(values: NDArray[np.float64]) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
