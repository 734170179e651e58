"""Which values are points, and the metrics by which a caller may compare them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.core.documents import refusal
from robotmem.core.errors import ValidationError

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


@dataclass(frozen=True, slots=True)
class Metric:
    """`angles` and `quaternions` hold places in a point. No weights mean a weight of 1 for each."""

    is_cosine: bool = False
    weights: tuple[float, ...] = ()
    angles: tuple[int, ...] = ()
    quaternions: tuple[tuple[int, ...], ...] = ()

    @property
    def turning(self) -> list[int]:
        """The places that are an angle, or part of a quaternion."""
        return [*self.angles, *(place for places in self.quaternions for place in places)]

    def check(self, targets: ArrayLike) -> None:
        """Refuses targets, a row for each, that this metric cannot measure from."""
        rows = np.atleast_2d(targets)
        length = rows.shape[1]
        if self.weights and len(self.weights) != length:
            expected = f"one for each of a target's {length} numbers"
            raise refusal(("metric", "weights"), expected, len(self.weights))
        if (last := max(self.turning, default=0)) >= length:
            raise refusal(("metric",), f"places from 0 to {length - 1}, as in a target", last)
        for places in self.quaternions:
            if self.weights and len({self.weights[place] for place in places}) > 1:
                found = [self.weights[place] for place in places]
                raise refusal(("metric", "weights"), "the same for all four of a quaternion", found)
            if not rows[:, places].any(axis=1).all():
                expected = f"a rotation at {list(places)} of each target"
                raise ValidationError(f"metric: expected {expected}, found zeros.")
        if self.is_cosine and not rows.any(axis=1).all():
            raise ValidationError("metric: expected targets that have a direction, found zeros.")


EUCLIDEAN = Metric()


def parse_metric(value: object) -> Metric:
    name = value.lower() if isinstance(value, str) else None
    if value is None or name in ("euclidean", "cosine"):
        return Metric(is_cosine=True) if name == "cosine" else EUCLIDEAN
    if not isinstance(value, Mapping):
        expected = '"euclidean", "cosine", or a dict of "weights", "angles" and "quaternions"'
        raise refusal(("metric",), expected, value)
    for key in value:
        if key not in ("weights", "angles", "quaternions"):
            raise refusal(("metric",), 'only "weights", "angles" and "quaternions"', key)
    weights = _listed(value, "weights", "iuf", "a list of finite numbers from 0")
    angles = _listed(value, "angles", "iu", "a list of places from 0, such as [2]")
    fours = _listed(value, "quaternions", "iu", "lists of four places, as in [[3, 4, 5, 6]]", 4)
    metric = Metric(False, tuple(map(float, weights)), tuple(angles), tuple(map(tuple, fours)))
    if weights and not any(weights):
        raise refusal(("metric", "weights"), "at least one above 0", weights)
    if len(set(metric.turning)) < len(metric.turning):
        raise refusal(("metric",), "each place once among angles and quaternions", metric.turning)
    return metric


def _listed(metric: Mapping[str, Any], key: str, kinds: str, expected: str, *shape: int) -> Any:
    """`shape` is that of each item."""
    value = metric.get(key)
    with suppress(ValueError):  # Ragged lists make no array.
        array = np.asarray([] if value is None else value)
        is_list = array.ndim and array.shape[1:] == shape and array.dtype.kind in kinds
        if array.shape == (0,) or (is_list and np.isfinite(array).all() and (array >= 0).all()):
            return array.tolist()
    raise refusal(("metric", key), expected, value)
