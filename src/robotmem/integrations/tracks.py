"""The steps of many environments, kept at the cost of one copy of each batch."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from robotmem.core.series import leaves, mapped
from robotmem.integrations.nested import Rows, picked

# Longer blocks make an episode quicker to collect, and keep more steps that nobody needs.
_BLOCK_STEPS = 64
_BLOCK_BYTES = 8 << 20


@dataclass(slots=True)
class _Block:
    """The steps from `start` to `stop`. Its arrays have a row for each, and a column for `envs`."""

    start: int
    stop: int
    envs: NDArray[np.intp]
    arrays: Rows


class Track:
    """One value, such as the action, of every environment at every step that is still needed."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._layout = ""
        self._room = 0

    def append(self, step: int, batch: Rows, needed_from: NDArray[np.int64]) -> None:
        """`needed_from` is the first step that is needed of each environment."""
        # As text, since the order of a dict's keys matters here.
        layout = repr(mapped(lambda array: [array.shape, array.dtype.str], batch))
        if not self._room or layout != self._layout:
            self._open(step, batch, len(needed_from))
            self._layout = layout
            self._blocks[-2:-1] = _thinned(self._blocks[-2:-1], needed_from)
        block = self._blocks[-1]
        for array, values in zip(leaves(block.arrays), leaves(batch), strict=True):
            array[step - block.start] = values
        block.stop, self._room = step + 1, self._room - 1

    def between(self, env: int, start: int, stop: int) -> list[Rows]:
        """One environment's steps, as views of each block that has some."""
        pieces = []
        first = bisect_right(self._blocks, start, key=lambda block: block.stop)
        for block in self._blocks[first:]:
            steps = slice(max(start - block.start, 0), min(stop, block.stop) - block.start)
            if steps.start < steps.stop:
                pieces.append(picked(block.arrays, (steps, block.envs.searchsorted(env))))
        return pieces

    def latest(self) -> Rows:
        """The last batch, as a view."""
        block = self._blocks[-1]
        return picked(block.arrays, block.stop - block.start - 1)

    def release(self, needed_from: NDArray[np.int64]) -> None:
        self._blocks[:-1] = _thinned(self._blocks[:-1], needed_from)

    def _open(self, step: int, batch: Rows, size: int) -> None:
        if self._room:
            block = self._blocks[-1]
            block.arrays = mapped(np.copy, picked(block.arrays, slice(block.stop - block.start)))
        step_bytes = sum(array.nbytes for array in leaves(batch))
        self._room = min(_BLOCK_STEPS, 1 + _BLOCK_BYTES // (step_bytes + 1))
        arrays = mapped(lambda array: np.empty((self._room, *array.shape), array.dtype), batch)
        self._blocks.append(_Block(step, step, np.arange(size), arrays))


def _thinned(blocks: list[_Block], needed_from: NDArray[np.int64]) -> list[_Block]:
    """One long episode must not hold the steps of all others. Copying at a half bounds the cost."""
    kept = []
    for block in blocks:
        needed = needed_from[block.envs] < block.stop
        count = np.count_nonzero(needed)
        if 0 < 2 * count <= len(needed):
            block.envs, block.arrays = block.envs[needed], picked(block.arrays, np.s_[:, needed])
        if count:
            kept.append(block)
    return kept
