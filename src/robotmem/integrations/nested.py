"""Observations and actions: arrays, inside any dicts and tuples.

In `Rows`, every array has the same first axis, which is of environments or of steps. Values that
make no array of numbers, such as texts and graphs, are the elements of an array of objects.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence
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
        is_one = batch.shape[:1] != (size,) or (size == 1 and batch.shape == _shape_of(space))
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
    if (parts := _parts(pieces)) is not None:
        return _rebuilt(pieces[0], map(joined, parts))
    if all(map(_is_numeric, pieces)) and _all_alike(piece.shape[1:] for piece in pieces):
        return np.concatenate(pieces)
    lengths = [len(next(leaves(piece), ())) for piece in pieces]
    values = [
        picked(p, row) for p, rows in zip(pieces, lengths, strict=True) for row in range(rows)
    ]
    return _stacked(values)


def differing(was: Rows, now: Rows) -> Any:
    """For each row, whether one of its numbers is another."""
    differs: Any = False
    for old, new in zip(leaves(was), leaves(now), strict=False):
        if _is_numeric(old) and old.shape == new.shape:
            changed = (old != new) & (old == old)  # NaN differs from itself.
            differs |= changed.reshape(len(old), -1).any(axis=1)
    return differs


def size_of(value: Any) -> int:
    """About how many bytes it takes."""
    return sum(
        sum(map(size_of, leaf)) if isinstance(leaf, list) else np.asarray(leaf).nbytes
        for leaf in leaves(value)
    )


def _stacked(values: Sequence[Any]) -> Any:
    if (parts := _parts(values)) is not None:
        return _rebuilt(values[0], map(_stacked, parts))
    is_ragged = any(value is None or isinstance(value, str | tuple | Mapping) for value in values)
    return list(values) if is_ragged or not _all_alike(map(np.shape, values)) else np.array(values)


def _parts(values: Sequence[Any]) -> list[Sequence[Any]] | None:
    """For dicts with the same keys or tuples of one length, the values at each place."""
    first = values[0]
    if all(isinstance(value, Mapping) and value.keys() == first.keys() for value in values):
        return [[value[key] for value in values] for key in first]
    if all(isinstance(value, tuple) and len(value) == len(first) for value in values):
        return list(zip(*values, strict=True))
    return None


def _rebuilt(like: Any, parts: Iterable[Any]) -> Any:
    return dict(zip(like, parts, strict=True)) if isinstance(like, Mapping) else tuple(parts)


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def _shape_of(space: Any) -> tuple[int, ...] | None:
    return getattr(space, "shape", None)


def _all_alike(values: Iterable[Any]) -> bool:
    return len(set(values)) == 1
