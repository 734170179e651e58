"""What every part of the index is made of: arrays that are appended to, and sets of their rows."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


class DynamicArray:
    """Grows along the one axis of `shape` that is 0. New places are zero."""

    def __init__(self, dtype: DTypeLike, shape: tuple[int, ...] = (0,), room: int = 0) -> None:
        self.axis = shape.index(0)
        self._before = (slice(None),) * self.axis
        self._space: NDArray[Any] = np.zeros(shape, dtype)
        self.view = self._space
        self._reserve(room)

    def __len__(self) -> int:
        return int(self.view.shape[self.axis])

    def adopt(self, space: NDArray[Any], length: int) -> None:
        """Takes `space` for its own, which is zero beyond `length`."""
        self._space, self.view = space, space[(*self._before, slice(length))]

    def assign(self, values: NDArray[Any]) -> None:
        """Replaces all that it has."""
        self._space = self.view = values.astype(self._space.dtype, copy=False)

    def extend(self, values: ArrayLike) -> None:
        block, start = np.asarray(values, self._space.dtype), self.view.shape[self.axis]
        self.grow_to(start + block.shape[self.axis])
        self.view[(*self._before, slice(start, None))] = block

    def grow_to(self, length: int) -> None:
        if length > self._space.shape[self.axis]:
            # Pages that were never written cost no memory, so generous room is free.
            self._reserve(4 * length)
        if length > self.view.shape[self.axis]:
            self.view = self._space[(*self._before, slice(length))]

    def make_room(self, more: int) -> None:
        """For an array so large that even its address space counts."""
        if len(self) + more > self._space.shape[self.axis]:
            self._reserve(len(self) + max(more, len(self) // 4))

    def _reserve(self, room: int) -> None:
        shape = list(self._space.shape)
        shape[self.axis] = room
        space = np.zeros(shape, self._space.dtype)
        space[(*self._before, slice(len(self)))] = self.view
        self.adopt(space, len(self))


class Subset:
    """Some of the rows. `stamp` says how many there were, and how many had been retired."""

    def __init__(self, mask: NDArray[np.bool_], stamp: tuple[int, int] = (0, 0)) -> None:
        self.mask, self.count, self.stamp = mask, int(np.count_nonzero(mask)), stamp
        self._rows: NDArray[np.intp] | None = None

    @property
    def rows(self) -> NDArray[np.intp]:
        rows = self.mask.nonzero()[0] if self._rows is None else self._rows
        if rows.nbytes <= self.mask.nbytes:  # More would not be worth their room.
            self._rows = rows
        return rows


def spans(starts: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.intp]:
    """The positions in several runs of an array, one run after the other."""
    positions: NDArray[np.intp] = (starts + sizes - sizes.cumsum()).repeat(sizes)
    positions += np.arange(len(positions))
    return positions


def nth_largest(values: NDArray[Any], n: int) -> Any:
    """There must be at least `n`."""
    ordered = values.copy()
    ordered.partition(-n)
    return ordered.item(-n)


def near_largest(
    values: NDArray[Any], n: int, slack: float = 0.0, spread: float = 1.0
) -> NDArray[np.intp]:
    """Where the `n` largest positive integers are, and all from `(the n-th - slack) / spread`."""
    # The n-th largest of the columns' maxima is no larger than that of all, and is quick to find.
    width, bar = max(1024, 4 * n), 0
    if len(values) >= 4 * width:
        table = values[: len(values) // width * width].reshape(-1, width)
        bar = nth_largest(np.maximum.reduce(table), n)
    places = (values >= max(int((bar - slack) / spread), 1)).nonzero()[0]
    if len(places) <= n:
        return places
    near = values.take(places)
    return places.compress(near >= (nth_largest(near, n) - slack) / spread)
