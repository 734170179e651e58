"""A perception's data, taken apart into values, curves and images."""

import base64
import reprlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.errors import RobotMemError
from robotmem.core.video import Video
from robotmem.viewer import contexts, drawing

_MOST_PARTS = 200
_MOST_DRAWINGS = 24
_LONGEST_VALUE = 2000
_SHORTEST_CURVE = 8
_LARGEST_IMAGE_FILE = 16 << 20
_IMAGE_FILES = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg"}

_abridged = reprlib.Repr()
_abridged.maxlist = _abridged.maxtuple = 20
_abridged.maxstring = 80


def previews(data: object) -> dict[str, Any]:
    """`values` are rows of a path and a text. `arrays` are drawn."""
    parts = list(islice(_parts(data, "data"), _MOST_PARTS + 1)) if data is not None else []
    values, arrays = [], list[dict[str, Any]]()
    for path, part in parts[:_MOST_PARTS]:
        name = path.removeprefix("data.")
        if len(arrays) < _MOST_DRAWINGS and (drawn := _drawn(part)):
            arrays.append({"path": name, **drawn})
        else:
            values.append((name, contexts.shortened(_text(part), _LONGEST_VALUE)))
    return {"values": values, "arrays": arrays, "has_more": len(parts) > _MOST_PARTS}


def _parts(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _parts(item, f"{path}.{key}")
    elif isinstance(value, np.ndarray | np.void) and value.dtype.names:
        for name in value.dtype.names:
            yield from _parts(value[name], f"{path}.{name}")
    elif isinstance(value, list | tuple) and value:
        yield from _parts_of_list(value, path)
    else:
        yield path, value


def _parts_of_list(items: list[Any] | tuple[Any, ...], path: str) -> Iterator[tuple[str, Any]]:
    if all(isinstance(item, dict) for item in items) and any(items):
        # A record for each step: each key is a signal over time.
        for key in dict.fromkeys(key for item in items for key in item):
            yield from _parts([item.get(key) for item in items], f"{path}.{key}")
    elif (array := _numbers(items)) is not None:
        yield path, array if _is_drawn(array) else items
    elif any(isinstance(item, dict | list | tuple | np.ndarray | bytes | Video) for item in items):
        for place, item in enumerate(items):
            yield from _parts(item, f"{path}.{place}")
    else:
        yield path, items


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


def _is_drawn(array: NDArray[Any]) -> bool:
    """A short vector, such as a position, reads better as numbers."""
    fewest = 1 if array.squeeze().ndim > 1 else _SHORTEST_CURVE
    return array.dtype.kind in "biufc" and array.size >= fewest


def _drawn(part: object) -> dict[str, Any] | None:
    if isinstance(part, np.ndarray) and _is_drawn(part):
        return drawing.drawn(part)
    if isinstance(part, Video):
        with suppress(RobotMemError):  # Without PyAV, or if it is damaged, it is described.
            return {"summary": _text(part), "images": drawing.stills(part)}
    if isinstance(part, bytes) and len(part) <= _LARGEST_IMAGE_FILE:
        for signature, kind in _IMAGE_FILES.items():
            if part.startswith(signature):
                return {
                    "summary": f"{kind.upper()}, {len(part):,} bytes",
                    "file": f"data:image/{kind};base64,{base64.b64encode(part).decode()}",
                }
    return None


def _text(part: object) -> str:
    if isinstance(part, np.ndarray):
        return np.array2string(part, threshold=20, separator=", ")
    if isinstance(part, bytes):
        return f"{len(part):,} bytes: {contexts.shortened(part[:33].hex(' '), 95)}"
    if isinstance(part, Video):
        count, height, width, _ = part.shape
        return f"video, {count:,} frames of {width} × {height} at {part.fps:g} a second"
    if isinstance(part, date):
        return part.isoformat()
    if isinstance(part, np.generic):
        return str(part)
    if isinstance(part, list | tuple):
        return _abridged.repr(part)
    return contexts.as_text(part)
