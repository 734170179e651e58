"""The ways to draw an array. Its curves and routes are made here, and its images in `pictures`."""

import math
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import FiniteFloat, NonNegativeInt

from robotmem.api.viewing import pictures
from robotmem.api.viewing.display import listed, reals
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


class Part(NamedTuple):
    """An array, list or value in a perception's data. `names` are those of its columns."""

    keys: tuple[str, ...]
    value: Any
    names: tuple[str, ...] = ()
    is_bgr: bool = False
    is_in_trajectory: bool = False
    # The list that `value` was made from, in which a large whole number is still exact.
    saved: Any = None

    @property
    def path(self) -> str:
        return ".".join(self.keys) if self.keys else "data"

    @property
    def is_numbers(self) -> bool:
        value = self.value
        return isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.size > 0

    def inner(self, key: object, value: Any) -> "Part":
        return Part((*self.keys, str(key)), value, is_in_trajectory=self.is_in_trajectory)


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
    return f"{' × '.join(map(str, array.shape))} {array.dtype}" + (
        ", magnitude" if array.dtype.kind == "c" else ""
    )


def ways_of(part: Part) -> list[Way]:
    """Those that suit an array of numbers, the likeliest first."""
    array = np.atleast_1d(part.value.squeeze())
    if array.ndim == 1:
        return ["curves"]
    colours, width = pictures.channels_last(array), array[0].size
    possible: dict[Way, bool] = {
        "curves": width <= _MOST_COLUMNS,
        "rows": array.ndim == 2 and len(array) <= _MOST_COLUMNS,
        "route": points_in(array) is not None,
        "colour": colours is not None,
        "heat": True,
        "numbers": array.size <= _MOST_WRITTEN,
    }
    likeliest: Way
    has_rows = part.is_in_trajectory and array.ndim == 2 and width <= MOST_CURVES
    is_small = max(array.shape) < SHORTEST_CURVE and array.size <= SHORTEST_CURVE**2
    if is_small and not part.names and (colours is None or array.dtype != np.uint8):
        likeliest = "numbers"
    elif has_rows or part.names or _are_poses(array):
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


def drawn(part: Part, choice: Choice = Choice()) -> dict[str, Any]:  # noqa: B008
    """With one of `curves`, `route` and `images`."""
    ways, array = ways_of(part), np.atleast_1d(part.value.squeeze())
    way = choice.way or ways[0]
    if way not in ways:
        raise refusal(("way",), f"one of {', '.join(ways)}", way)
    shown: dict[str, Any] = {"summary": summary_of(part.value), "ways": ways, "way": way}
    if way == "numbers":
        tables = array.reshape(-1, *array.shape[-2:])
        return shown | {"numbers": [[list(map(str, row)) for row in table] for table in tables]}
    if way in ("colour", "heat"):
        is_colour = way == "colour"
        if is_colour and (colours := pictures.channels_last(array)) is not None:
            array = colours[..., 2::-1] if part.is_bgr else colours
        numbers, frames = pictures.sampled(array, is_colour)
        scale = pictures.Scale.of(frames, is_colour, choice.is_linear)
        scale, count = scale.between(choice.low, choice.high), array.size // frames[0].size
        return shown | {"images": pictures.sheet(frames, numbers, count, scale, choice.with_values)}
    array, names = (array.T, ()) if way == "rows" else (array, part.names)
    choice = choice.model_copy(update={"way": way})
    return shown | over_time(array, np.arange(len(array)), names, choice)


def over_time(
    array: NDArray[Any], at: NDArray[Any], names: Sequence[str], choice: Choice, rows: slice = _ALL
) -> dict[str, Any]:
    """The `route` or `curves` of some `rows` of an array with one for each of `at`."""
    if choice.way != "route":
        return {"curves": curves(array, at, names, choice.first, rows)}
    if (points := points_in(array[rows])) is None:
        raise refusal(("way",), "rows of coordinates for a route", summary_of(array))
    return {"route": route(points, at[rows], names, choice.across, choice.up)}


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


def _is_photo(colours: NDArray[Any]) -> bool:
    """Steps of a few points in space have three numbers last too, but seldom a photo's outline."""
    short, long = sorted(colours.shape[-3:-1])
    if colours.dtype == np.uint8 or (short == long and is_image((short, long))):
        return True
    return bool(short > _MOST_KEYPOINTS and long <= 4 * short)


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
    points: NDArray[Any],
    at: NDArray[Any],
    names: Sequence[str] = (),
    across: int | None = None,
    up: int | None = None,
) -> dict[str, Any]:
    """`at` tells when each step was. Without a choice of axes, they are those of the floor."""
    steps, lines, dimension = points.shape
    stride = math.ceil(steps * lines / _ROUTE_POINTS)
    kept = np.unique(np.append(np.arange(0, steps, stride), steps - 1))
    points = reals(points[kept])
    floor = widest_axes(points.reshape(-1, dimension))
    axes = [floor[0] if across is None else across, floor[1] if up is None else up]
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
