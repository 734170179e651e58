"""A numpy array that is appended to. Every part of the index is made of these."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class DynamicArray:
    """Grows along the one axis of `shape` that is 0. New places are zero."""

    def __init__(self, dtype: DTypeLike, shape: tuple[int, ...] = (0,), room: int = 0) -> None:
        self.axis = shape.index(0)
        self._space: NDArray[Any] = np.zeros(shape, dtype)
        self.view = self._space
        self._reserve(room)

    def __len__(self) -> int:
        return int(self.view.shape[self.axis])

    def adopt(self, space: NDArray[Any], length: int) -> None:
        """Takes `space` for its own, which is zero beyond `length`."""
        self._space, self.view = space, space[self._span(0, length)]

    def extend(self, values: ArrayLike) -> None:
        block = np.asarray(values, self._space.dtype)
        start = len(self)
        self.grow_to(start + block.shape[self.axis])
        self.view[self._span(start, None)] = block

    def grow_to(self, length: int) -> None:
        if length > self._space.shape[self.axis]:
            # Pages that were never written cost no memory, so generous room is free.
            self._reserve(4 * length)
        if length > len(self):
            self.view = self._space[self._span(0, length)]

    def make_room(self, more: int) -> None:
        """For an array so large that even its address space counts."""
        if len(self) + more > self._space.shape[self.axis]:
            self._reserve(len(self) + max(more, len(self) // 4))

    def _reserve(self, room: int) -> None:
        shape = list(self._space.shape)
        shape[self.axis] = room
        space = np.zeros(shape, self._space.dtype)
        view = space[self._span(0, len(self))]
        view[...] = self.view
        self._space, self.view = space, view

    def _span(self, start: int, stop: int | None) -> tuple[slice, ...]:
        return (*[slice(None)] * self.axis, slice(start, stop))
