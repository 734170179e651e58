"""A perception's data as its page shows it: taken apart, with arrays drawn and all else written."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.api.viewing import display, drawing, pictures
from robotmem.api.viewing.drawing import Part
from robotmem.core.documents import Document
from robotmem.core.errors import RobotMemError
from robotmem.core.points import coordinates
from robotmem.core.series import is_image
from robotmem.core.video import Video

_MOST_PARTS = 200
_MOST_DRAWINGS = 24
_LONGEST_VALUE = 20_000
# More items of unlike shapes than this are steps, and no longer things of their own.
_MOST_ITEMS = 7
# Dicts that have on average less than one of this many of all their keys are no table.
_SPARSEST = 50


def previews(
    data: object, metadata: Document | None = None, context: Document | None = None
) -> dict[str, Any]:
    """`values` are rows of a path and a text. Of `arrays`, the first are drawn already."""
    parts = parts_of(data, metadata or {}, context or {})
    values, arrays = [], list[dict[str, Any]]()
    for path, part in islice(parts.items(), _MOST_PARTS):
        if len(arrays) >= _MOST_DRAWINGS and _is_drawn(part):
            arrays.append({"path": path, "summary": drawing.summary_of(part.value)})
        elif drawn := _drawn(part):
            arrays.append({"path": path, **drawn})
        else:
            values.append((path, text_of(part.saved or part.value)))
    return {"values": values, "arrays": arrays, "has_more": len(parts) > _MOST_PARTS}


def text_of(value: object, longest: int = _LONGEST_VALUE) -> str:
    """All of it, or its beginning and how much follows."""
    if isinstance(value, np.ndarray) and value.ndim > 1 and not value.size:
        return f"empty, {drawing.summary_of(value)}"
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        texts: list[str] = []
        for item in value:
            if longest <= 0:
                texts.append(f"… and {len(value) - len(texts):,} more")
                break
            texts.append(text_of(item, longest))
            longest -= len(texts[-1]) + 2
        return f"[{', '.join(texts)}]"
    if isinstance(value, dict):
        return text_of([*value.items()], longest) if value else "{}"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes: {display.shortened(value[:33].hex(' '), 95)}"
    if isinstance(value, Video):
        count, height, width, _ = value.shape
        return f"video, {count:,} frames of {width} × {height} at {value.fps:g} a second"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic | np.ndarray) and not isinstance(value, str):
        return str(value).lower() if value.dtype == bool else str(value)
    text = display.as_text(value)
    longest = max(longest, 80)
    rest = len(text) - longest
    return text if rest <= 0 else f"{text[:longest]}… and {rest:,} more characters"


def _is_drawn(part: Part) -> bool:
    value = part.value
    return part.is_numbers and (value.squeeze().ndim > 1 or value.size >= drawing.SHORTEST_CURVE)


def _is_picture(row: object) -> bool:
    return bool(pictures.kind_of_file(row)) or (isinstance(row, np.ndarray) and is_image(row.shape))


def _drawn(part: Part) -> dict[str, Any] | None:
    value = part.value
    if kind := pictures.kind_of_file(value):
        summary = f"{kind.upper()}, {len(value):,} bytes"
        return {"summary": summary, "file": pictures.as_address(value)}
    if isinstance(value, list | tuple) and value and _is_picture(value[0]):
        first = _drawn(part.inner(0, value[0])) or {}
        return first | {"summary": f"the first of {len(value):,} pictures", "ways": [], "way": None}
    if _is_drawn(part):
        return drawing.drawn(part)
    if isinstance(value, Video):
        with suppress(RobotMemError):  # Without PyAV, or if it is damaged, it is described.
            numbers = pictures.evenly(len(value))
            frames = np.stack(list(map(pictures.upright, value[numbers])))
            scale = pictures.Scale.of(frames, is_colour=frames.ndim == 4)
            images = pictures.sheet(frames, numbers, len(value), scale)
            return {"summary": text_of(value), "images": images}
    return None


def parts_of(data: object, metadata: Document, context: Document) -> dict[str, Part]:
    """By their paths. An import leaves the names of joints in `metadata`."""
    names = metadata.get("names")
    found: dict[str, Part] = {}
    whole = Part((), data, is_in_trajectory="trajectory" in context)
    for part in _parts(whole) if data is not None else ():
        own = names.get(part.path) if isinstance(names, dict) else None
        if part.is_numbers and isinstance(own, list) and len(own) == np.prod(part.value.shape[1:]):
            part = part._replace(names=tuple(map(str, own)))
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
            yield part._replace(value=points.T, names=tuple("xyzw"[: len(axes)]))
            return
    encoding = fields.get("encoding")
    first = encoding[0] if isinstance(encoding, list) and encoding else encoding
    is_bgr = isinstance(first, str) and first.startswith("bgr")
    for key, item in fields.items():
        yield from _parts(part.inner(key, item)._replace(is_bgr=is_bgr))


def _parts_of_list(part: Part) -> Iterator[Part]:
    items = part.value
    is_space = isinstance(items, tuple) and all(isinstance(i, np.ndarray | dict) for i in items)
    are_dicts = not is_space and all(isinstance(item, dict) for item in items)
    keys = dict.fromkeys(key for item in items for key in item) if are_dicts else {}
    if keys and len(keys) * len(items) <= _SPARSEST * sum(map(len, items)):
        # A record for each step: each key is a signal over time.
        yield from _parts(part._replace(value={k: [item.get(k) for item in items] for k in keys}))
    elif not is_space and (array := _numbers(items)) is not None:
        yield part._replace(value=array, saved=items)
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
