"""Any value as strict JSON of a bounded length, which says where it was cut."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from datetime import date
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import dumps, printed
from robotmem.core.series import as_numbers
from robotmem.core.video import Video

# JSON leaves these as they are, but they break a line, turn it round or hide text from a person.
UNSEEN = re.compile(
    "[\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\U000e0000-\U000e007f]"
)
_MOST_ITEMS = (1000, 500, 250, 120, 60, 30, 15, 7, 3, 1)
# So many numbers are shorter than their summary.
_FEW_NUMBERS = 16
_CHARACTERS_PER_ITEM = 40
_RECORD_FIELDS = 30


def one_line(value: object) -> str:
    """Plain JSON values as text that nothing in them can break out of."""
    return escaped(dumps(value))


def escaped(json_text: str) -> str:
    return UNSEEN.sub(lambda found: json.dumps(found[0])[1:-1], json_text)


def abridged(value: object, room: int) -> Any:
    """`value` in plain JSON values, with as much detail as `one_line` fits in `room` characters."""
    for most in _MOST_ITEMS:
        try:
            plain = _Abridger(most, room).plain(value)
        except _NoRoomError:
            continue
        if len(one_line(plain)) <= room:
            return plain
    return "… too long to show"


def brief(value: object, room: int) -> str:
    return one_line(abridged(value, room))


def shortened(text: str, longest: int) -> str:
    return (
        text if len(text) <= longest else f"{text[:longest]}… {len(text) - longest} more characters"
    )


class _NoRoomError(Exception):
    pass


class _Abridger:
    """Keeps `most` items of each container, and gives up early on what cannot fit."""

    def __init__(self, most: int, room: int) -> None:
        self._most = most
        self._longest = most * _CHARACTERS_PER_ITEM
        self._room = room

    def plain(self, value: Any) -> Any:
        self._room -= 2
        if self._room < 0:
            raise _NoRoomError
        if isinstance(value, np.ndarray | np.generic):
            return self._array(np.asarray(value))
        if isinstance(value, float):
            return value if math.isfinite(value) else json.dumps(value)
        if value is None or isinstance(value, int):
            return value
        if isinstance(value, Mapping):
            return dict(self._fields(value))
        if isinstance(value, list | tuple):
            numbers = as_numbers(value) if _has_only_numbers(value) else None
            if numbers is not None and self._is_large(numbers):
                return self._summary(numbers)
            return self._items(value)
        if isinstance(value, Video):
            return {"…": "a video", "shape": list(value.shape), "fps": value.fps}
        if isinstance(value, bytes):
            return f"… {len(value)} bytes"
        text = value.isoformat() if isinstance(value, date) else str(value)
        return shortened(text, self._longest)

    def _fields(self, value: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
        most = max(self._most, _RECORD_FIELDS)
        for key, item in islice(value.items(), most):
            yield shortened(str(key), max(self._longest, 200)), self.plain(item)
        if len(value) > most:
            yield "…", f"{len(value) - most} more keys"

    def _items(self, values: Any) -> list[Any]:
        kept = [self.plain(item) for item in values[: self._most]]
        return kept + [f"… {len(values) - len(kept)} more"] * (len(values) > len(kept))

    def _is_large(self, numbers: NDArray[Any]) -> bool:
        return numbers.size > max(self._most, _FEW_NUMBERS)

    def _array(self, array: NDArray[Any]) -> Any:
        if array.dtype.names:
            return self.plain({name: array[name] for name in array.dtype.names})
        if array.dtype.kind in "biuf" and self._is_large(array):
            return self._summary(array)
        if array.ndim:
            return self._items(array)
        if array.dtype.kind == "f":
            return self.plain(printed(array.flat[0]))
        return self.plain(str(array) if array.dtype.kind in "mM" else array.item())

    def _summary(self, array: NDArray[Any]) -> dict[str, Any]:
        summary = {
            "…": "summary of an array",
            "shape": list(array.shape),
            "dtype": str(array.dtype),
        }
        is_finite = np.isfinite(array) if array.dtype.kind == "f" else None
        finite = array if is_finite is None or is_finite.all() else array[is_finite]
        figures: dict[str, Any] = {}
        if finite.size:
            with np.errstate(over="ignore"):
                mean = float(f"{finite.mean(dtype=np.float64):.5g}")
            figures = {"min": finite.min(), "max": finite.max(), "mean": mean}
        if finite.size < array.size:
            figures["not_finite"] = array.size - finite.size
        if array[0].size <= min(self._most, _FEW_NUMBERS):
            figures |= {"first": array[0], "last": array[-1]}
        return summary | dict(self._fields(figures))


def _has_only_numbers(value: Any) -> bool:
    """One long string among numbers would make every item of their array that wide."""
    if isinstance(value, list | tuple):
        return all(map(_has_only_numbers, value))
    return isinstance(value, int | float | np.number | np.ndarray)
