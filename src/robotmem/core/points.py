"""Which values are points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_AXES = "xyzw"
_NAMES = {count: set(_AXES[:count]) for count in (2, 3, 4)}
_NUMBERS = frozenset({int, float})


def coordinates(value: Any) -> Any:
    """A list in place of ROS's {"x", "y", "z"} and the like, and any other value as it is."""
    if isinstance(value, dict) and value.keys() == _NAMES.get(len(value)):
        return [value[axis] for axis in _AXES[: len(value)]]
    return value


def point_of(value: Any) -> list[float] | None:
    """For a number, a list of numbers, or their names in ROS."""
    listed = value if type(value) is list else coordinates(value)
    if type(listed) is not list:
        listed = [listed]
    return listed if listed and _NUMBERS.issuperset(map(type, listed)) else None


def point_in(reached: list[Any]) -> list[float] | None:
    """A path that leads to several values has no point."""
    return point_of(reached[0]) if len(reached) == 1 else None


def points_of(
    reached: Sequence[list[Any]], dimension: int
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The places of the memories whose values at a path are a point, and a column for each."""
    points = {i: p for i, p in enumerate(map(point_in, reached)) if p and len(p) == dimension}
    columns = np.array(list(points.values()), np.float64).reshape(-1, dimension).T
    return np.fromiter(points, np.intp, len(points)), columns
