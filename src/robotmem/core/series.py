"""Series in a perception's data: arrays, or lists, with a row for each step."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.payloads import Buffer, Read, filled
from robotmem.core.points import coordinates
from robotmem.core.video import Video

DATA = "$data"
Shape: TypeAlias = tuple[int, ...]

_NUMBERS = "biuf"
_CHANNELS = (1, 3, 4)
# A smaller table in each step is rather a pose, a Jacobian or a few key points.
_LEAST_SIDE = 8


def only(data: Any, paths: Set[str]) -> dict[str, Any]:
    """`data` with nothing but these dotted paths. A dot may also be part of a key."""
    kept = {}
    for key, value in data.items() if isinstance(data, dict) else ():
        within = {path[len(key) + 1 :] for path in paths if path.startswith(f"{key}.")}
        if key in paths:
            kept[key] = value
        elif within and (inner := only(value, within)):
            kept[key] = inner
    return kept


def value_at(data: Any, keys: Sequence[str]) -> Any:
    """None if there is none. A number indexes a list, and a name goes into each of its dicts."""
    if not keys:
        return data
    if isinstance(data, dict):
        for used in range(len(keys), 0, -1):
            name = ".".join(keys[:used])
            if name in data and (found := value_at(data[name], keys[used:])) is not None:
                return found
    elif isinstance(data, list | tuple):
        if (key := keys[0]).isascii() and key.isdigit() and len(key) < 10:
            return value_at(data[int(key)], keys[1:]) if int(key) < len(data) else None
        steps = [value_at(step, keys) if isinstance(step, dict) else None for step in data]
        return steps if any(step is not None for step in steps) else None
    return None


def paths_of(data: Any, keys: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """The keys of each array or list in an outline."""
    if isinstance(data, dict):
        for name, value in data.items():
            yield from paths_of(value, (*keys, *name.split(".")))
    elif isinstance(data, list | tuple) and data and isinstance(data[0], dict):
        yield from paths_of(data[0], keys)
    elif isinstance(data, tuple) and data and isinstance(data[0], Buffer):
        for place in range(len(data)):
            yield (*keys, str(place))
    elif isinstance(data, list | tuple) or (isinstance(data, Buffer) and data.shape):
        yield keys


def is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype.kind in _NUMBERS


def is_image(shape: Shape) -> bool:
    """Height and width, with any channels last or first."""
    if len(shape) == 3 and (shape[2] in _CHANNELS or shape[0] in _CHANNELS):
        shape = shape[:2] if shape[2] in _CHANNELS else shape[1:]
    return len(shape) == 2 and min(shape) >= _LEAST_SIDE


def channels_last(images: NDArray[Any]) -> NDArray[Any]:
    if images.ndim == 3:
        return images[..., None]
    return images if images.shape[3] in _CHANNELS else np.moveaxis(images, 1, 3)


def bgr_to_rgb(images: Any) -> Any:
    """Of an image, or of an array or a list of them. Anything else stays as it is."""
    if getattr(images, "dtype", None) == np.dtype(object):
        return np.fromiter(map(bgr_to_rgb, images), object, len(images))
    if getattr(images, "ndim", 0) < 3 or images.shape[-1] not in (3, 4):
        return images
    swapped = images.copy()  # Indexing the last axis with a list takes five times as long.
    swapped[..., 0], swapped[..., 2] = images[..., 2], images[..., 0]
    return swapped


class Series:
    """The value at a path of an outline. Its buffers stay in the store until rows are asked for.

    `shapes` are those of its rows of numbers, or of one number, which like text has no steps.
    ROS's points are rows too, as a list of dicts or as a dict with a series for each axis.
    """

    def __init__(self, value: Any) -> None:
        self.shapes: frozenset[Shape] = frozenset()
        self.length = 0
        self.has_steps = isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))
        self._axes = _axes_of(value)
        if self._axes:
            self.has_steps, self.length = True, self._axes[0].length
            self.shapes = frozenset({(len(self._axes),)})
        if isinstance(value, list | tuple) and (numbers := as_numbers(value)) is not None:
            value = numbers
        if isinstance(value, list | tuple):
            value = [step if (n := as_numbers(coordinates(step))) is None else n for step in value]
            self.length = len(value)
            self.shapes = frozenset(row.shape for row in value if _is_numeric(row))
        elif self.has_steps and not self._axes:
            self.length = value.shape[0]
            if self.length and _is_numeric(value):
                self.shapes = frozenset({value.shape[1:]})
        if not self.has_steps and (_is_numeric(value) or isinstance(value, int | float)):
            self.shapes = frozenset({()})
        typed = self._axes[0] if self._axes else value
        self.dtype: np.dtype[Any] = getattr(typed, "dtype", np.dtype("O"))
        self.fps = value.part.get("fps") if isinstance(value, Buffer) else None
        self._value = value

    @property
    def held_bytes(self) -> int:
        value = self._value
        if self._axes:
            return sum(axis.held_bytes for axis in self._axes)
        if isinstance(value, list):
            return sum(getattr(row, "nbytes", 0) + 500 for row in value)
        if isinstance(value, Video):
            return len(value.data)
        return len(value) if isinstance(value, str | bytes) else getattr(value, "nbytes", 0)

    @property
    def unread_bytes(self) -> int:
        if self._axes:
            return sum(axis.unread_bytes for axis in self._axes)
        values = self._value if isinstance(self._value, list) else [self._value]
        return sum(value.stop - value.start for value in values if isinstance(value, Buffer))

    @property
    def is_video(self) -> bool:
        """One that is not read yet. Any frame of it needs the whole file."""
        return isinstance(self._value, Buffer) and self._value.is_video

    def loaded(self, read: Read) -> "Series":
        return Series(self.whole(read)) if self.unread_bytes else self

    def whole(self, read: Read) -> Any:
        return filled(self._value, read)

    def take(self, read: Read, steps: NDArray[np.intp]) -> NDArray[Any]:
        """The rows at these steps, which are in range. Those of a ragged list come as objects."""
        if self._axes:
            return np.column_stack([as_points(axis.take(read, steps), 1) for axis in self._axes])
        value = self.whole(read) if self.is_video else self._value
        if isinstance(value, np.ndarray | Video):
            return np.asarray(value[steps])
        if isinstance(value, list):
            return np.fromiter((filled(value[step], read) for step in steps), object, len(steps))
        if len(steps) and (steps[1:] - steps[:-1] == 1).all():
            span: NDArray[Any] = value.rows(read, int(steps[0]), int(steps[-1]) + 1)
            return span
        distinct, which = np.unique(steps, return_inverse=True)
        runs = np.split(distinct, np.flatnonzero(np.diff(distinct) > 1) + 1)
        rows = [value.rows(read, int(run[0]), int(run[-1]) + 1) for run in runs if len(run)]
        taken: NDArray[Any] = np.concatenate(rows or [value.rows(read, 0, 0)]).take(which, 0)
        return taken


def as_points(rows: NDArray[Any], width: int) -> NDArray[Any]:
    """Each row flat. One that is not `width` numbers is all NaN."""
    if rows.dtype != object and math.prod(rows.shape[1:]) == width:
        return rows.reshape(len(rows), width)
    points = np.full((len(rows), width), np.nan)
    for point, row in zip(points, rows, strict=True):
        if _is_numeric(row) and math.prod(row.shape) == width:
            point[:] = row.ravel()
    return points


def _axes_of(value: Any) -> list[Series]:
    """Empty unless it has equally many numbers under each of "x", "y" and so on."""
    if not isinstance(value, dict) or (listed := coordinates(value)) is value:
        return []
    axes = list(map(Series, listed))
    fit = all(axis.shapes == {()} and axis.length == axes[0].length for axis in axes)
    return axes if fit else []


def _is_numeric(value: Any) -> bool:
    is_array = isinstance(value, Buffer | Video | np.ndarray | np.generic)
    return is_array and value.dtype.kind in _NUMBERS


def as_numbers(value: Any) -> NDArray[Any] | None:
    """JSON numbers of one shape as an array, in which a null among them is NaN."""
    if not isinstance(value, list | tuple | int | float):
        return None
    try:
        array = np.array(value)
        kinds = set(map(type, array.flat)) if array.dtype == object else set()
        if kinds - {type(None)} and kinds <= {int, float, bool, type(None)}:
            array = array.astype(np.float64)
    except (ValueError, OverflowError):
        return None
    return array if array.dtype.kind in _NUMBERS else None


def mapped(change: Callable[[Any], Any], nested: Any) -> Any:
    """With each series changed. `Dict` and `Tuple` spaces keep theirs in dicts and tuples."""
    if isinstance(nested, Mapping):
        return {key: mapped(change, inner) for key, inner in nested.items()}
    if isinstance(nested, tuple):
        return tuple(mapped(change, inner) for inner in nested)
    return change(nested)


def leaves(nested: Any) -> Iterator[Any]:
    if isinstance(nested, Mapping | tuple):
        for inner in nested.values() if isinstance(nested, Mapping) else nested:
            yield from leaves(inner)
    else:
        yield nested
