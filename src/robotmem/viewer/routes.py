"""Positions in order, as lines in a plane."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.core.documents import refusal
from robotmem.viewer.floats import listed, reals

MOST_LINES = 64
# The page paints them all again at each move of the scrubber.
_MOST_POINTS = 5_000
_PLACE = re.compile(r"pos|loc|transl|xy|tcp|eef|achieved|位置|坐标", re.IGNORECASE)
_NO_PLACE = re.compile(
    r"orient|quat|euler|rpy|angular|twist|accel|force|torque|wrench|joint|qpos|qvel|covar|colou?r"
    r"|(?<![a-z])(rot|vel|angle|size)|姿态|朝向",
    re.IGNORECASE,
)
_AIM = re.compile("goal|target|desired|目标", re.IGNORECASE)


def unlikeliness(path: str) -> int:
    """0 for a name of where something is, 1 of where it should be, 2 for any, 3 for no place."""
    if _NO_PLACE.search(path):
        return 3
    if "achieved" not in path and _AIM.search(path):
        return 1
    return 0 if _PLACE.search(path) else 2


def are_poses(array: NDArray[Any]) -> bool:
    """Homogeneous matrices, one or more for each step."""
    if array.ndim < 3 or array.shape[-2:] != (4, 4):
        return False
    last = array[..., 3, :]
    return bool(((last == (0, 0, 0, 1)) | np.isnan(last)).all())


def points_in(array: NDArray[Any]) -> NDArray[Any] | None:
    """By step, line and coordinate. A table is one line, and each of its columns a coordinate."""
    points = array[..., :3, 3] if are_poses(array) else array
    if points.ndim < 2 or points.shape[-1] < 2 or math.prod(points.shape[1:-1]) > MOST_LINES:
        return None
    return points.reshape(len(points), -1, points.shape[-1])


def widest_axes(points: ArrayLike) -> tuple[int, int]:
    """Of the first three coordinates, the two that vary most: the floor, whichever axis is up."""
    leading = np.asarray(points, np.float64)[:, :3]
    if leading.shape[1] < 3 or not len(leading):
        return 0, min(1, leading.shape[1] - 1)
    flattest = 2 - int(np.ptp(leading, axis=0)[::-1].argmin())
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
    stride = math.ceil(steps * lines / _MOST_POINTS)
    kept = np.unique(np.append(np.arange(0, steps, stride), steps - 1))
    points = reals(points[kept])
    floor = _usual_axes(points.reshape(-1, dimension), names)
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


def _usual_axes(points: NDArray[Any], names: Sequence[str]) -> tuple[int, int]:
    """Of joints, the two that move most. Other rows begin with a position, if they have one."""
    # Halving keeps the span of the largest floats finite.
    spans = np.nan_to_num(np.fmax.reduce(points) / 2 - np.fmin.reduce(points) / 2)
    if len(names) == len(spans) and names[0] != "x":
        across, up = sorted(np.argsort(-spans, kind="stable")[:2].tolist())
        return across, up
    return widest_axes([np.zeros(len(spans)), spans])
