"""A perception's data, as the values, curves and images of its page."""

import math
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from robotmem.core.documents import Document
from robotmem.core.errors import NotFoundError, RobotMemError
from robotmem.core.video import Video
from robotmem.viewer import contexts, drawing, pictures
from robotmem.viewer.handles import Handles
from robotmem.viewer.parts import Part, parts_of
from robotmem.viewer.tracks import is_camera, is_stack, tracks_of

_MOST_PARTS = 200
_MOST_DRAWINGS = 24
_LONGEST_VALUE = 20_000
_SHORTEST_CURVE = 8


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
    return {
        "values": values,
        "arrays": arrays,
        "has_more": len(parts) > _MOST_PARTS,
        "can_play": bool(tracks_of(parts)),
    }


def array(
    store: Handles,
    /,
    *,
    memory_id: int,
    path: str,
    way: drawing.Way | None = None,
    first: NonNegativeInt = 0,
    across: NonNegativeInt | None = None,
    up: NonNegativeInt | None = None,
    is_full: bool = False,
    is_played: bool = False,
    start: float = 0,
    end: float = math.inf,
) -> dict[str, Any]:
    """One that `is_played` has its rows along the player's clock, from `start` to `end`."""
    recording = store.recordings.of(store.reader, memory_id)
    choice = drawing.Choice(way, first, across, up, is_full)
    if is_played:
        track = recording.track(path, "curves")
        within = track.rows_within(start, end)
        # With a row on either side, the curves reach the edges.
        rows = slice(max(within.start - 1, 0), within.stop + 1)
        return drawing.over_time(track.part.value, track.at, track.part.names, choice, rows)
    part = recording.parts.get(path)
    if part is None or not part.is_numbers:
        raise NotFoundError(f"path: expected an array of memory {memory_id}, found {path!r}.")
    return drawing.drawn(part, choice)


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
        return f"{len(value):,} bytes: {contexts.shortened(value[:33].hex(' '), 95)}"
    if isinstance(value, Video):
        count, height, width, _ = value.shape
        return f"video, {count:,} frames of {width} × {height} at {value.fps:g} a second"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic | np.ndarray) and not isinstance(value, str):
        return str(value).lower() if value.dtype == bool else str(value)
    text = contexts.as_text(value)
    longest = max(longest, 80)
    return (
        text
        if len(text) <= longest
        else f"{text[:longest]}… and {len(text) - longest:,} more characters"
    )


def _is_drawn(part: Part) -> bool:
    """A short vector, such as a position, reads better as numbers."""
    return part.is_numbers and (part.value.squeeze().ndim > 1 or part.value.size >= _SHORTEST_CURVE)


def _drawn(part: Part) -> dict[str, Any] | None:
    value = part.value
    if kind := pictures.kind_of_file(value):
        summary = f"{kind.upper()}, {len(value):,} bytes"
        return {"summary": summary, "file": pictures.as_address(value)}
    if is_camera(part) and not is_stack(part):
        first = _drawn(part.inner(0, value[0])) or {}
        return first | {"summary": f"the first of {len(value):,} pictures", "ways": [], "way": None}
    if _is_drawn(part):
        return drawing.drawn(part)
    if isinstance(value, Video):
        with suppress(RobotMemError):  # Without PyAV, or if it is damaged, it is described.
            numbers = pictures.evenly(len(value))
            images = pictures.sheet(value[numbers], numbers, len(value), pictures.Scale(0, 255))
            return {"summary": text_of(value), "images": images}
    return None
