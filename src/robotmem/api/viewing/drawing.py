"""An array as curves, a route or images, small enough to send, without losing a peak or a gap."""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import FiniteFloat, NonNegativeInt

from robotmem.api.viewing.display import encoded, listed, reals
from robotmem.core.documents import refusal
from robotmem.core.inputs import Input
from robotmem.core.series import is_image

Way: TypeAlias = Literal["curves", "rows", "route", "colour", "heat", "numbers"]

MOST_CURVES = 64
_ALL = slice(None)
_CURVE_POINTS = 800
_MOST_COLUMNS = 4096
_MOST_WRITTEN = 1024
# Anything shorter, such as a position or a pose, reads better as numbers.
SHORTEST_CURVE = 8
# A float has whole numbers exactly up to here.
_EXACT = 2**53
# Trackers give a hand 21 points, and a body up to 33.
_MOST_KEYPOINTS = 33
# The page paints them all again at each move of the scrubber.
_ROUTE_POINTS = 5_000
_PLACE = re.compile(r"spatial|pos|loc|transl|xy|tcp|eef|achieved|位置|坐标", re.IGNORECASE)
_NO_PLACE = re.compile(
    r"orient|quat|euler|rpy|angular|twist|accel|force|torque|wrench|joint|qpos|qvel|covar|colou?r"
    r"|(?<![a-z])(rot|vel|angle|size)|姿态|朝向",
    re.IGNORECASE,
)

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


class Choice(Input):
    """How the reader wants an array drawn. It comes as text, in an address."""

    way: Way | None = None
    # The first of the curves, and the axes of a route.
    first: NonNegativeInt = 0
    across: NonNegativeInt | None = None
    up: NonNegativeInt | None = None
    # The scale of an image, and whether its values come too.
    is_linear: bool = False
    low: FiniteFloat | None = None
    high: FiniteFloat | None = None
    with_values: bool = False


def summary_of(array: NDArray[Any]) -> str:
    note = ", magnitude" if array.dtype.kind == "c" else ""
    return f"{' × '.join(map(str, array.shape))} {array.dtype}{note}"


def _ways_of(array: NDArray[Any], is_named: bool, has_steps: bool) -> list[Way]:
    """Those that suit an array of numbers, the likeliest first."""
    if array.ndim == 1:
        return ["curves"]
    colours, width = channels_last(array), array[0].size
    possible: dict[Way, bool] = {
        "curves": width <= _MOST_COLUMNS,
        "rows": array.ndim == 2 and len(array) <= _MOST_COLUMNS,
        "route": points_in(array) is not None,
        "colour": colours is not None,
        "heat": True,
        "numbers": array.size <= _MOST_WRITTEN,
    }
    likeliest: Way
    has_rows = has_steps and array.ndim == 2 and width <= MOST_CURVES
    is_small = max(array.shape) < SHORTEST_CURVE and array.size <= SHORTEST_CURVE**2
    if is_small and not is_named and (colours is None or array.dtype != np.uint8):
        likeliest = "numbers"
    elif has_rows or is_named:
        likeliest = "curves"
    elif colours is not None and _is_photo(colours):
        likeliest = "colour"
    elif array.ndim > 2:
        likeliest = "heat" if is_image(array.shape[-2:]) or width > _MOST_COLUMNS else "curves"
    elif min(array.shape) >= 4 and max(array.shape) <= 2 * min(array.shape):
        likeliest = "heat"
    else:
        likeliest = (
            "curves" if width <= MOST_CURVES else "rows" if len(array) <= MOST_CURVES else "heat"
        )
    return sorted((way for way in possible if possible[way]), key=lambda way: way != likeliest)


def _is_photo(colours: NDArray[Any]) -> bool:
    """Steps of a few points in space have three numbers last too, but seldom a photo's outline."""
    short, long = sorted(colours.shape[-3:-1])
    if colours.dtype == np.uint8 or (short == long and is_image((short, long))):
        return True
    return bool(short > _MOST_KEYPOINTS and long <= 4 * short)


def drawn(
    whole: NDArray[Any], choice: Choice, names: Sequence[str] = (), has_steps: bool = False
) -> dict[str, Any]:
    """With one of `numbers`, `curves`, `route` and `images`. `names` are those of its columns."""
    array = np.atleast_1d(whole.squeeze())
    ways = _ways_of(array, bool(names), has_steps)
    way = choice.way or ways[0]
    if way not in ways:
        raise refusal(("way",), f"one of {', '.join(ways)}", way)
    shown: dict[str, Any] = {"summary": summary_of(whole), "ways": ways, "way": way}
    if way == "numbers":
        tables = array.reshape(-1, *array.shape[-2:])
        return shown | {"numbers": [[list(map(str, row)) for row in table] for table in tables]}
    if way == "heat":
        return shown | {"images": _sampled(array, False, choice)}
    if way == "colour" and (colours := channels_last(array)) is not None:
        return shown | {"images": _sampled(colours, True, choice)}
    array, names = (array.T, ()) if way == "rows" else (array, names)
    return shown | over_time(array, np.arange(len(array)), names, choice)


# Curves and routes


def over_time(
    array: NDArray[Any], at: NDArray[Any], names: Sequence[str], choice: Choice, rows: slice = _ALL
) -> dict[str, Any]:
    """The `route` or `curves` of some `rows` of an array with one for each of `at`."""
    if choice.way == "route":
        return {"route": route(array[rows], at[rows], names, choice)}
    return {"curves": curves(array, at, names, choice.first, rows)}


def curves(
    array: NDArray[Any], at: NDArray[Any], names: Sequence[str], first: int = 0, rows: slice = _ALL
) -> dict[str, Any]:
    """For each column from `first` on, the lowest and highest value in every run of `stride` rows.

    Both are None where a run has no number. `gaps` lists the runs that lack any. Flags and whole
    numbers have nothing between two values, so they are stepped, and a run also has its ends.
    """
    table = array.reshape(len(array), -1)
    if first >= (width := table.shape[1]):
        raise refusal(("first",), f"one of {width} columns", first)
    whole = table[:, first : first + MOST_CURVES]
    table, at = whole[rows], at[rows]
    names = names[first:] if len(names) == width else _places(array, first)
    stride = math.ceil(len(table) / _CURVE_POINTS)
    starts = np.arange(0, len(table), stride)
    low, high = (int(table.min()), int(table.max())) if table.dtype.kind in "iu" else (0, 0)
    base = low if high > _EXACT and low >= 0 else 0
    lasts = np.minimum(starts + stride, len(table)) - 1
    series = []
    for name, column, all_of_it in zip(names, table.T, whole.T, strict=False):
        values = reals(column - column.dtype.type(base) if base else column)
        gaps = np.flatnonzero(np.logical_or.reduceat(np.isnan(values), starts))
        is_stepped = _is_stepped(all_of_it)
        one = {"name": name, "gaps": gaps.tolist(), "is_stepped": is_stepped}
        one["low"] = listed(np.fmin.reduceat(values, starts))
        if stride > 1:
            one["high"] = listed(np.fmax.reduceat(values, starts))
            if is_stepped:
                one |= {"opening": listed(values[starts]), "closing": listed(values[lasts])}
        series.append(one)
    return {
        "length": len(table),
        "stride": stride,
        "starts": at[starts].tolist(),
        "ends": at[lasts].tolist(),
        "first": first,
        "width": width,
        "most": MOST_CURVES,
        "base": str(base) if base else None,
        "series": series,
    }


def _is_stepped(column: NDArray[Any]) -> bool:
    """Floats may be flags too, as a sparse reward is, or the gripper's command in an action."""
    if column.dtype.kind != "f":
        return column.dtype.kind in "biu"
    # The first rows spare most columns a pass over all of them.
    return all((np.sign(some) == some).all() for some in (column[:_CURVE_POINTS], column))


def _places(array: NDArray[Any], first: int) -> list[str]:
    """Names for a chart of the columns from `first` on."""
    if (width := array[0].size) == 1:
        return [""]
    columns = np.arange(first, min(first + MOST_CURVES, width))
    places = np.transpose(np.unravel_index(columns, array.shape[1:])).tolist()
    axes = {(0, 3): " x", (1, 3): " y", (2, 3): " z"} if _are_poses(array) else {}
    return [f"{place}{axes.get(tuple(place[-2:]), '')}" for place in places]


def unlikeliness(path: str) -> int:
    """0 for the name of a place, 1 for any name, and 2 for that of something else."""
    return 2 if _NO_PLACE.search(path) else 0 if _PLACE.search(path) else 1


def _are_poses(array: NDArray[Any]) -> bool:
    """Homogeneous matrices, one or more for each step."""
    if array.ndim < 3 or array.shape[-2:] != (4, 4):
        return False
    last = array[..., 3, :]
    return bool(((last == (0, 0, 0, 1)) | np.isnan(last)).all())


def points_in(array: NDArray[Any]) -> NDArray[Any] | None:
    """By step, line and coordinate. A table is one line, and each of its columns a coordinate."""
    points = array[..., :3, 3] if _are_poses(array) else array
    lines = math.prod(points.shape[1:-1])
    if points.ndim < 2 or not 2 <= points.shape[-1] <= _MOST_COLUMNS or lines > MOST_CURVES:
        return None
    return points.reshape(len(points), -1, points.shape[-1])


def widest_axes(points: ArrayLike) -> tuple[int, int]:
    """Of the first three coordinates, the two that vary most: the floor, whichever axis is up."""
    leading = np.asarray(points, np.float64)[:, :3]
    if leading.shape[1] < 3 or not len(leading):
        return 0, min(1, leading.shape[1] - 1)
    # Halving keeps the span of the largest floats finite.
    spans = np.nan_to_num(np.fmax.reduce(leading) / 2 - np.fmin.reduce(leading) / 2)
    flattest = 2 - int(spans[::-1].argmin())
    across, up = (axis for axis in range(3) if axis != flattest)
    return across, up


def route(
    array: NDArray[Any], at: NDArray[Any], names: Sequence[str], choice: Choice
) -> dict[str, Any]:
    """`at` tells when each step was. Without a choice of axes, they are those of the floor."""
    if (points := points_in(array)) is None:
        raise refusal(("way",), "rows of coordinates for a route", summary_of(array))
    steps, lines, dimension = points.shape
    stride = math.ceil(steps * lines / _ROUTE_POINTS)
    kept = np.unique(np.append(np.arange(0, steps, stride), steps - 1))
    points = reals(points[kept])
    chosen, floor = (choice.across, choice.up), widest_axes(points.reshape(-1, dimension))
    axes = [usual if own is None else own for own, usual in zip(chosen, floor, strict=True)]
    if max(axes) >= dimension:
        raise refusal(("axes",), f"two of {dimension} coordinates", axes)
    return {
        "names": list(names) if len(names) == dimension else None,
        "dimension": dimension,
        "axes": axes,
        "stride": stride,
        "at": at[kept].tolist(),
        "lines": [[listed(points[:, line, axis]) for axis in axes] for line in range(lines)],
    }


# Images


class Scale(NamedTuple):
    """Rising values, and where each lies from the darkest colour, 0, to the lightest, 1.

    The values are halved, which keeps the span of the largest floats finite.
    """

    halves: Sequence[float]
    levels: Sequence[float] = (0, 1)

    @classmethod
    def of(cls, frames: NDArray[Any], is_colour: bool, is_linear: bool = False) -> "Scale":
        """It holds every value, except that a photo may overshoot black and white."""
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


def _sampled(array: NDArray[Any], is_colour: bool, choice: Choice) -> dict[str, Any]:
    """A sheet with a frame from each run of a sequence. One image is its only frame."""
    leading = array.shape[: -3 if is_colour else -2]
    count = math.prod(leading)
    runs = np.array_split(np.arange(count), min(count, _MOST_FRAMES))
    unusual = np.zeros(count) if is_colour or count == len(runs) else _unusualness(array)
    numbers = [int(run[unusual[run].argmax()]) for run in runs]
    frames = np.stack([array[np.unravel_index(number, leading)] for number in numbers])
    return sheet(frames, numbers, count, choice)


def evenly(count: int) -> list[int]:
    return sorted({count * run // _MOST_FRAMES for run in range(_MOST_FRAMES)})


def sheet(
    frames: NDArray[Any], numbers: list[int], count: int, choice: Choice, scale: Scale | None = None
) -> dict[str, Any]:
    """These frames of `count` on one scale, by default their own. Colours in bytes need none."""
    is_colour, side = frames.ndim == 4, _SIDE if count == 1 else _SIDE_IN_A_SHEET
    if not (is_colour and frames.dtype == np.uint8):
        scale = scale or Scale.of(frames, is_colour, choice.is_linear)
        scale = scale.between(choice.low, choice.high)
    stills: list[dict[str, Any]] = []
    for number, frame in zip(numbers, frames, strict=True):
        if scale and not is_colour:
            shares = scale.shares(cells := _shrunk(reals(frame), side))
            pixels = np.where(np.isnan(cells), _NO_VALUE, 1 + 254 * shares).round().astype(np.uint8)
        else:
            pixels = _colours(frame, scale, side)
        stills.append({"number": number, "pixels": encoded(pixels)})
        if choice.with_values and not is_colour:
            stills[-1]["values"] = encoded(cells.astype("<f8"))
    shown = {
        "count": count,
        "is_colour": is_colour,
        "width": pixels.shape[1],
        "height": pixels.shape[0],
        "size": [frames.shape[2], frames.shape[1]],
        "frames": stills,
    }
    if not scale:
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


def _colours(frame: NDArray[Any], scale: Scale | None, side: int) -> NDArray[np.uint8]:
    """RGBA, clear where a value is missing."""
    step = math.ceil(max(frame.shape[:2]) / side)
    colours = frame[::step, ::step, :3]
    pixels = np.full((*colours.shape[:2], 4), 255, np.uint8)
    if not scale:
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
