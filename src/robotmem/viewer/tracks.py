"""The parts of a perception that have a row for each step or stamp, on one clock."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from robotmem.core.series import is_image
from robotmem.core.video import Video
from robotmem.viewer import drawing, pictures, routes
from robotmem.viewer.parts import Part

_FEWEST_STEPS = 8
_BOOKKEEPING = re.compile(r"(^|[._])(stamps?|timestamps?|index|seq|covariance|line)($|\.)")
_COMMAND = re.compile("action|cmd|command", re.IGNORECASE)
_MOTION = re.compile("obs|state|joint|pos", re.IGNORECASE)


@dataclass(frozen=True)
class Track:
    """`at` has the step of each row, or its seconds since the first stamp of any track."""

    part: Part
    at: NDArray[Any]
    is_stamped: bool

    @cached_property
    def kind(self) -> Literal["camera", "curves", "text"]:
        if is_camera(self.part):
            return "camera"
        return "curves" if self.part.is_numbers else "text"

    def row_at(self, at: float) -> int | None:
        """A message holds until the next. A step has its own row or none."""
        row = int(np.searchsorted(self.at, at, "right")) - 1
        return row if row >= 0 and (self.is_stamped or at < len(self.at)) else None

    def rows_within(self, start: float, end: float) -> slice:
        """Both bounds count."""
        first, stop = np.searchsorted(self.at, start), np.searchsorted(self.at, end, "right")
        return slice(int(first), int(max(first, stop)))

    @cached_property
    def dullness(self) -> tuple[bool, ...]:
        """Sorts the state first, then the actions, and last what only counts or never changes."""
        part, value = self.part, self.part.value
        is_dull = bool(_BOOKKEEPING.search(part.path))
        if self.kind == "curves":
            is_dull = is_dull or bool((value == value[0]).all())
        elif self.kind == "text":
            is_dull = (
                is_dull or not all(isinstance(row, str) for row in value) or len(set(value)) < 2
            )
        else:  # Colour before depth.
            return is_dull, part.is_numbers and value.ndim == 3
        is_single = not part.is_numbers or value[0].size == 1
        return (
            is_dull,
            self.kind == "text",
            is_single,
            not _MOTION.search(part.path),
            not _COMMAND.search(part.path),
        )

    @cached_property
    def placelessness(self) -> int | None:
        """As `routes.unlikeliness`, and None if it cannot be a route."""
        if self.kind != "curves" or (points := routes.points_in(self.part.value)) is None:
            return None
        by_name = routes.unlikeliness(self.part.path)
        if routes.are_poses(self.part.value) or (by_name < 3 and self.part.names[:2] == ("x", "y")):
            return min(by_name, 1)
        has_joints = bool(self.part.names) or points.shape[2] not in (2, 3, 6, 7)
        return max(by_name, 2) if has_joints else by_name


def tracks_of(parts: Mapping[str, Part]) -> dict[str, Track]:
    """Those with stamps, if any have them. Else all cameras, and what has the commonest length."""
    series = {path: part for path, part in parts.items() if _length(part)}
    stamps = {
        path: part.stamps
        for path, part in series.items()
        if part.stamps is not None and len(part.stamps) == _length(part)
    }
    if stamps:
        zero = min(each[0] for each in stamps.values())
        return {path: Track(parts[path], (s - zero) / 1e9, True) for path, s in stamps.items()}
    votes = Counter(_length(part) for part in series.values() if _tells_steps(part))
    # An episode has one observation more than it has actions.
    steps = max(votes, key=lambda n: (votes[n] + votes[n + 1], n), default=-2)
    return {
        path: Track(part, np.arange(_length(part)), False)
        for path, part in series.items()
        if _length(part) - steps in (0, 1) or is_camera(part)
    }


def _length(part: Part) -> int:
    value = part.value
    is_array = isinstance(value, np.ndarray) and value.ndim and not pictures.kind_of_file(value)
    return len(value) if is_array or isinstance(value, list | tuple | Video) else 0


def _tells_steps(part: Part) -> bool:
    if is_camera(part):
        return _length(part) > 1
    if part.is_in_trajectory or not part.is_numbers:
        return part.is_numbers
    return _length(part) >= _FEWEST_STEPS and drawing.ways_of(part)[0] == "curves"


def is_stack(part: Part) -> bool:
    """Whether a camera's frames are of one size, and can be had as one array."""
    return isinstance(part.value, Video) or (part.is_numbers and part.value.ndim > 2)


def is_camera(part: Part) -> bool:
    value = part.value
    if not _length(part):
        return False
    if isinstance(value, Video) or pictures.kind_of_file(value[0]):
        return True
    if isinstance(value, list | tuple):  # Images whose size changes.
        return all(isinstance(row, np.ndarray) and _is_picture(row) for row in value)
    is_one_photo = part.is_numbers and value.ndim == 3 and drawing.ways_of(part)[0] == "colour"
    return part.is_numbers and _is_picture(value[0]) and not is_one_photo


def _is_picture(row: Any) -> bool:
    """Or several, as of a stack of frames."""
    shape = np.shape(row)
    return row.dtype.kind in "biuf" and row.size and (is_image(shape[-2:]) or is_image(shape[-3:]))
