"""A perception's data, taken apart into its arrays, lists and values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import Document
from robotmem.core.points import coordinates
from robotmem.core.video import Video

# More items of unlike shapes than this are steps, and no longer things of their own.
_MOST_ITEMS = 7
# Dicts that have on average less than one of this many of all their keys are no table.
_SPARSEST = 50


@dataclass(frozen=True, slots=True)
class Part:
    """`names` are those of its columns."""

    keys: tuple[str, ...]
    value: Any
    names: tuple[str, ...] = ()
    is_bgr: bool = False
    is_in_trajectory: bool = False
    # The list that `value` was made from, in which a large whole number is still exact.
    saved: Any = None

    @property
    def path(self) -> str:
        return ".".join(self.keys) if self.keys else "data"

    @property
    def is_numbers(self) -> bool:
        value = self.value
        return isinstance(value, np.ndarray) and value.dtype.kind in "biufc" and value.size > 0

    def inner(self, key: object, value: Any) -> "Part":
        return Part((*self.keys, str(key)), value, is_in_trajectory=self.is_in_trajectory)


def parts_of(data: object, metadata: Document, context: Document) -> dict[str, Part]:
    """By their paths. An import leaves the names of joints in `metadata`."""
    names = metadata.get("names")
    found: dict[str, Part] = {}
    whole = Part((), data, is_in_trajectory="trajectory" in context)
    for part in _parts(whole) if data is not None else ():
        own = names.get(part.path) if isinstance(names, dict) else None
        if part.is_numbers and isinstance(own, list) and len(own) == np.prod(part.value.shape[1:]):
            part = replace(part, names=tuple(map(str, own)))
        path = part.path
        while path in found:  # {"a.b": 1, "a": {"b": 2}}
            path += "′"
        found[path] = part
    return found


def _parts(part: Part) -> Iterator[Part]:
    value = part.value
    if isinstance(value, dict) and value:
        yield from _parts_of_dict(part)
    elif isinstance(value, np.ndarray | np.void) and value.dtype.names:
        for name in value.dtype.names:
            yield from _parts(part.inner(name, value[name]))
    elif isinstance(value, list | tuple) and value:
        yield from _parts_of_list(part)
    else:
        yield part


def _parts_of_dict(part: Part) -> Iterator[Part]:
    fields = part.value
    if (axes := coordinates(fields)) is not fields:
        points = _numbers(axes)
        if points is not None and points.ndim == 2:
            yield replace(part, value=points.T, names=tuple("xyzw"[: len(axes)]))
            return
    encoding = fields.get("encoding")
    first = encoding[0] if isinstance(encoding, list) and encoding else encoding
    is_bgr = isinstance(first, str) and first.startswith("bgr")
    for key, item in fields.items():
        yield from _parts(replace(part.inner(key, item), is_bgr=is_bgr))


def _parts_of_list(part: Part) -> Iterator[Part]:
    items = part.value
    is_space = isinstance(items, tuple) and all(isinstance(i, np.ndarray | dict) for i in items)
    are_dicts = not is_space and all(isinstance(item, dict) for item in items)
    keys = dict.fromkeys(key for item in items for key in item) if are_dicts else {}
    if keys and len(keys) * len(items) <= _SPARSEST * sum(map(len, items)):
        # A record for each step: each key is a signal over time.
        yield from _parts(replace(part, value={k: [item.get(k) for item in items] for k in keys}))
    elif not is_space and (array := _numbers(items)) is not None:
        yield replace(part, value=array, saved=items)
    elif is_space or _are_things(items):
        for place, item in enumerate(items):
            yield from _parts(part.inner(place, item))
    else:
        yield part


def _are_things(items: list[Any] | tuple[Any, ...]) -> bool:
    if len(items) > _MOST_ITEMS:
        return any(isinstance(item, dict | Video) for item in items)
    return any(isinstance(item, dict | list | tuple | np.ndarray | bytes | Video) for item in items)


def _numbers(items: list[Any] | tuple[Any, ...]) -> NDArray[Any] | None:
    """Nested lists as one array, with NaN for None, if they are numbers of one shape."""
    first = next((item for item in items if item is not None), None)
    if first is None or isinstance(first, str | bytes) or Video in map(type, items):
        return None
    try:
        gap = np.full(np.shape(first), np.nan)
        array = np.array([gap if item is None else item for item in items])
        if array.dtype.hasobject and not any(isinstance(v, str | bytes) for v in array.flat):
            array = array.astype(np.float64)
    except (ValueError, TypeError, OverflowError):  # Ragged, or not all numbers.
        return None
    return array if array.dtype.kind in "biufc" else None
