"""Whole trajectories in a few steps each, to tell quickly which moved alike."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from robotmem.core.errors import ValidationError
from robotmem.core.payloads import PIECE_BYTES, Read, outline, refusing_damage
from robotmem.core.series import Series, as_points, is_image, paths_of, value_at
from robotmem.search.space import Singles, singles
from robotmem.search.steps import squares_of
from robotmem.store.sql.reader import Reader

# These three bound the work of an ending. docs/series.md states them.
_PERCEPTIONS = 2000
_STEPS = 16
_BYTES_AT_ONCE = 64 << 20
_WIDEST = 512
_MOST_PATHS = 64
_MOST_TABLES = 16
_STATE = re.compile("obs|state|joint|pos|traj|path", re.IGNORECASE)
_ACTION = re.compile("action", re.IGNORECASE)
_NO_MOTION = re.compile("goal|reward|time|stamp|index|done|terminat|truncat", re.IGNORECASE)


class _Sketch(NamedTuple):
    keys: tuple[str, ...]
    # The rows at evenly spaced steps, one after the other.
    numbers: Singles


def sketch_of(reader: Reader, memory_id: int, is_motion: bool) -> _Sketch | None:
    """Of the series that tells most of how the robot moved: states, else actions, the widest.

    Unless the memory `is_motion` by its type, only a name can tell a trajectory from a point cloud.
    """
    for _, head in reader.payloads.heads([memory_id]):
        data, found = outline(head), []
        for keys, _ in zip(paths_of(data), range(_MOST_PATHS), strict=False):
            series, name = Series(value_at(data, keys)), ".".join(keys)
            rank = 2 if _STATE.search(name) else 1 if _ACTION.search(name) else 0
            is_table = is_motion or (rank and () not in series.shapes)
            if is_table and (width := _width(series)) and not _NO_MOTION.search(name):
                found.append((rank, width, keys, series))
        if found:
            _, width, keys, series = max(found, key=lambda each: each[:3])
            numbers = _sampled(series, reader.payloads.reading(memory_id, head), width)
            return None if numbers is None else _Sketch(keys, numbers)
    return None


class Sketches:
    """It takes no lock, as a signal handler may wait for a recorder that ends a session."""

    def __init__(self) -> None:
        # By memory id, its sketch's numbers, or None if it has no such series.
        self._tables: dict[tuple[Any, ...], dict[int, Singles | None]] = {}

    def nearest(
        self, reader: Reader, collection: str, sketch: _Sketch, own: set[int], n: int
    ) -> dict[int, float]:
        """Recent memories other than `own`, the nearest first, with their mean distance a step."""
        key = reader.state(), collection, sketch.keys, len(sketch.numbers)
        known = self._tables.pop(key, {})
        recent = reader.payloads.perceptions(collection, _PERCEPTIONS)
        table = {i: known[i] for i in recent if i in known}
        table.update(_read(reader, sketch, [i for i in recent if i not in known]))
        self._tables[key] = table
        for stale in list(self._tables)[:-_MOST_TABLES]:
            self._tables.pop(stale, None)
        others = {i: row for i, row in table.items() if row is not None and i not in own}
        rows = np.array(list(others.values()), np.float32).reshape(-1, len(sketch.numbers))
        rows -= sketch.numbers
        ids, distances = np.array(list(others)), np.sqrt(squares_of(rows).astype(float) / _STEPS)
        order = np.lexsort((-ids, distances))[:n]
        return dict(zip(ids[order].tolist(), distances[order].tolist(), strict=True))


def _read(reader: Reader, like: _Sketch, ids: list[int]) -> Iterator[tuple[int, Singles | None]]:
    """What does not fit into this call is left to the next."""
    width, spent = len(like.numbers) // _STEPS, 0
    for memory_id, head in reader.payloads.heads(ids):
        numbers, spent = None, spent + len(head)
        # Another memory's damage is for `check` to report.
        with suppress(ValidationError), refusing_damage():
            if _width(series := Series(value_at(outline(head), like.keys))) == width:
                spent += min(series.unread_bytes, _STEPS * PIECE_BYTES)
                numbers = _sampled(series, reader.payloads.reading(memory_id, head), width)
        yield memory_id, numbers
        if spent > _BYTES_AT_ONCE:
            return


def _width(series: Series) -> int:
    """0 unless it has several rows of one shape that are no images, and not too wide."""
    if series.length < 2 or len(series.shapes) != 1 or any(map(is_image, series.shapes)):
        return 0
    width = math.prod(*series.shapes)
    return width if width <= _WIDEST else 0


def _sampled(series: Series, read: Read, width: int) -> Singles | None:
    steps = np.linspace(0, series.length - 1, _STEPS).round().astype(np.intp)
    small = series.loaded(read) if series.unread_bytes <= PIECE_BYTES else series
    points = as_points(small.take(read, steps), width)
    return singles(points).ravel() if np.isfinite(points).all() else None
