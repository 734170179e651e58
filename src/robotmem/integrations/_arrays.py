"""Observations and actions: arrays inside any dicts and tuples, and the buffer that keeps them.

In `Rows`, every array has the same first axis, which is of environments or of steps. Values that
make no array of numbers, such as texts and graphs, are the elements of an array of objects.
"""

import copy
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from robotmem.core.series import leaves, mapped
from robotmem.core.tensors import from_tensor

Rows: TypeAlias = Any


def picked(rows: Rows, index: Any) -> Any:
    return mapped(lambda array: array[index], rows)


def copied(value: Any, name: str) -> Any:
    """A copy with arrays for tensors. Simulators write each step into the same buffers."""
    if isinstance(value, Mapping):
        return {key: copied(inner, name) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        make = getattr(value, "_make", list if isinstance(value, list) else tuple)
        return make(copied(inner, name) for inner in value)
    return copy.deepcopy(from_tensor(value, name))


def as_objects(values: Sequence[Any], name: str) -> NDArray[np.object_]:
    """Rows of any kind of value, copied."""
    return np.fromiter((copied(value, name) for value in values), object, len(values))


def as_rows(batch: Any, size: int, space: Any, name: str) -> Rows:
    """What a vector of `size` environments gives or takes. Numbers are not copied.

    `space` is one environment's, or None. Without it, the tuple that holds a text for each
    environment could not be told from a `Tuple` of batches.
    """
    if isinstance(batch, Mapping):
        known = space.spaces if isinstance(space, spaces.Dict) else {}
        return {key: as_rows(part, size, known.get(key), name) for key, part in batch.items()}
    if isinstance(batch, list | tuple) and isinstance(space, spaces.Tuple):
        return tuple(as_rows(part, size, s, name) for part, s in zip(batch, space, strict=True))
    if isinstance(batch, tuple) and space is None:
        return tuple(as_rows(part, size, None, name) for part in batch)
    batch = from_tensor(batch, name)
    if _is_numeric(batch):
        # ManiSkill also takes one environment's action without the axis of environments.
        fits_one = size == 1 and batch.shape == getattr(space, "shape", None)
        is_one = fits_one or batch.shape[:1] != (size,)
        return np.broadcast_to(batch, (size, *batch.shape)) if is_one else batch
    is_each = isinstance(batch, list | tuple | np.ndarray) and len(batch) == size
    return as_objects(batch if is_each else [batch] * size, name)


def as_row(value: Any, like: Rows, name: str) -> Rows:
    """One environment's `value`, in the layout of `like`."""
    if isinstance(value, Mapping) and isinstance(like, Mapping):
        return {key: as_row(inner, like.get(key), name) for key, inner in value.items()}
    if isinstance(value, tuple) and isinstance(like, tuple):
        return tuple(as_row(inner, part, name) for inner, part in zip(value, like, strict=True))
    if _is_numeric(like):
        return np.asarray(copied(value, name))[np.newaxis]
    return as_objects([value], name)


def joined(pieces: Sequence[Rows]) -> Any:
    """The rows of all pieces. Values of changing shape, as in `Sequence` spaces, make a list."""
    if (nested := _part_by_part(joined, pieces)) is not None:
        return nested
    if all(map(_is_numeric, pieces)) and len({piece.shape[1:] for piece in pieces}) == 1:
        return np.concatenate(pieces)
    steps = ((piece, row) for piece in pieces for row in range(len(next(leaves(piece), ()))))
    return _stacked([picked(piece, row) for piece, row in steps])


def differing(was: Rows, now: Rows) -> Any:
    """For each row, whether one of its numbers is another."""
    differs: Any = False
    for old, new in zip(leaves(was), leaves(now), strict=False):
        if _is_numeric(old) and old.shape == new.shape:
            changed = (old != new) & (old == old)  # NaN differs from itself.
            differs |= changed.reshape(len(old), -1).any(axis=1)
    return differs


def _stacked(values: Sequence[Any]) -> Any:
    if (nested := _part_by_part(_stacked, values)) is not None:
        return nested
    is_ragged = any(value is None or isinstance(value, str | tuple | Mapping) for value in values)
    return list(values) if is_ragged or len(set(map(np.shape, values))) > 1 else np.array(values)


def _part_by_part(join: Callable[[Sequence[Any]], Any], values: Sequence[Any]) -> Any:
    """Dicts with the same keys, or tuples of one length, joined at each place. Otherwise None."""
    first = values[0]
    if all(isinstance(value, Mapping) and value.keys() == first.keys() for value in values):
        return {key: join([value[key] for value in values]) for key in first}
    if all(isinstance(value, tuple) and len(value) == len(first) for value in values):
        return tuple(map(join, zip(*values, strict=True)))
    return None


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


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
    """One value, such as the action, of every environment at every step that is still needed.

    A step costs one copy of its batch.
    """

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._layout = ""
        self._room = 0

    def append(self, step: int, batch: Rows, needed_from: NDArray[np.int64]) -> None:
        """`needed_from` is the first step that is needed of each environment."""
        # As text, since the order of a dict's keys matters here.
        layout = repr(mapped(lambda array: [array.shape, array.dtype.str], batch))
        if not self._room or layout != self._layout:
            if self._room:  # The last block gives back the rows that it has not used.
                last = self._blocks[-1]
                last.arrays = mapped(np.copy, picked(last.arrays, slice(last.stop - last.start)))
            step_bytes = sum(array.nbytes for array in leaves(batch))
            self._room = min(_BLOCK_STEPS, 1 + _BLOCK_BYTES // (step_bytes + 1))
            arrays = mapped(lambda array: np.empty((self._room, *array.shape), array.dtype), batch)
            self._blocks.append(_Block(step, step, np.arange(len(needed_from)), arrays))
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
