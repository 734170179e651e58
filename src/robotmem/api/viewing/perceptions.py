"""A perception's data as its page shows it: each array drawn, and all else written out."""

from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any

import numpy as np

from robotmem.api.viewing import display, drawing, pictures
from robotmem.api.viewing.handles import Handles
from robotmem.api.viewing.parts import Part, parts_of
from robotmem.core.documents import Document
from robotmem.core.errors import NotFoundError, RobotMemError
from robotmem.core.series import is_image
from robotmem.core.video import Video

_MOST_PARTS = 200
_MOST_DRAWINGS = 24
_LONGEST_VALUE = 20_000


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


def array(store: Handles, /, *, memory_id: int, path: str, **chosen: str) -> dict[str, Any]:
    memory, data = store.reader.get(memory_id, keys=()), store.data(memory_id)
    part = parts_of(data, memory["metadata"], memory["context"]).get(path)
    if part is None or not part.is_numbers:
        raise NotFoundError(f"path: expected an array of memory {memory_id}, found {path!r}.")
    return drawing.drawn(part, drawing.Choice.parse(**chosen))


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
