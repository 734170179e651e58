"""What an array that is searched for means: rows of numbers, or images."""

import math
from collections.abc import Set
from typing import Any

from numpy.typing import NDArray

from robotmem.core.series import Shape, is_image


def as_images(given: NDArray[Any], shapes: Set[Shape], is_motion: bool) -> NDArray[Any] | None:
    """Images along the first axis, if `given` holds any. `shapes` are those of stored rows."""
    stored = set(filter(is_image, shapes))
    is_one, are_many = is_image(given.shape) and not is_motion, is_image(given.shape[1:])
    if given.ndim == 2:  # A table of targets, unless only images could be meant.
        is_row = any(math.prod(shape) == given.shape[1] for shape in shapes)
        return given[None] if is_one and stored and (given.shape in stored or not is_row) else None
    if is_one and given.shape[1:] not in stored:
        return given[None]
    return given if are_many else None


def as_rows(given: NDArray[Any], shapes: Set[Shape], is_motion: bool) -> NDArray[Any]:
    """A row that is itself a table, such as a pose, is flattened."""
    if not is_motion and (given.ndim < 2 or given.shape in shapes):
        return given.reshape(1, -1)
    return given.reshape(len(given), math.prod(given.shape[1:]))
