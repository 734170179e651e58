"""The values of series at the steps that a search found."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import loads_each
from robotmem.core.filters import Field, parse_field
from robotmem.core.payloads import refusing_damage
from robotmem.index.series import Shelf, grouped
from robotmem.operations.values import as_array
from robotmem.search.evidence import Ids
from robotmem.storage.sql.reader import Reader

# Where the Gymnasium wrapper notes the step at which a part of a long episode begins.
_FIRST_STEP = parse_field("trajectory.first_step", ("context",))


def step_values(
    shelf: Shelf,
    reader: Reader,
    field: Field,
    ids: Ids,
    steps: Ids,
    horizon: int | None,
    repeats_last: bool = False,
) -> NDArray[Any] | None:
    """As `as_array`, with the shape of `ids` first. None if none of these has the path."""
    wanted = steps.reshape(-1, 1) + np.arange(horizon or 1)
    cells = np.arange(wanted.size).reshape(wanted.shape)
    found: list[tuple[Ids, NDArray[Any]]] = []
    for memory_id, own in grouped(ids.ravel()):
        at, places = wanted[own].ravel(), cells[own].ravel()
        with refusing_damage(f"memory {memory_id}"):
            for has, rows in _rows(shelf, reader, field, memory_id, at, repeats_last):
                found.append((places[has], rows))
    if not found:
        return None
    array = _assembled(found, wanted.size)
    return array.reshape(*ids.shape, *([horizon] if horizon else []), *array.shape[1:])


def _rows(
    shelf: Shelf, reader: Reader, field: Field, memory_id: int, at: Ids, repeats_last: bool
) -> Iterator[tuple[Ids, NDArray[Any]]]:
    """Places in `at` and their rows, from this memory and then from the episode's later parts."""
    series, places = shelf.series(reader, field, memory_id), np.arange(len(at))
    if series and not series.has_steps:
        value = series.whole(reader.payloads.reading(memory_id))
        yield places, as_array([value]).repeat(len(at))
        return
    while series:
        has = at < series.length
        later = None if has.all() else _next_part(reader, memory_id, series.length)
        following = shelf.series(reader, field, later[0]) if later else None
        if repeats_last and series.length and not following:
            at, has = np.minimum(at, series.length - 1), np.ones(len(at), bool)
        yield places[has], series.take(reader.payloads.reading(memory_id), at[has])
        if not later:
            return
        series, memory_id, places, at = following, later[0], places[~has], at[~has] - later[1]


def _next_part(reader: Reader, memory_id: int, length: int) -> tuple[int, int] | None:
    """The part that goes on from this one's last step, and how many steps later it begins."""
    if later := reader.payloads.next_in_session(memory_id):
        own, theirs = loads_each(reader.feed.values(_FIRST_STEP, [memory_id, later]))
        if list(map(type, own + theirs)) == [int, int] and len(own) == 1:
            # A part's last observation is also the first of the next.
            shift = theirs[0] - own[0]
            return (later, shift) if shift > 0 and shift in (length - 1, length) else None
    return None


def _assembled(found: list[tuple[Ids, NDArray[Any]]], size: int) -> NDArray[Any]:
    shapes = {rows.shape[1:] for _, rows in found}
    if len(shapes) == 1 and all(_fits_floats(rows) for _, rows in found):
        array = np.full((size, *shapes.pop()), np.nan)
        for places, rows in found:
            array[places] = rows
        return array
    values: list[Any] = [None] * size
    for places, rows in found:
        for place, row in zip(places.tolist(), rows, strict=True):
            values[place] = row.tolist() if isinstance(row, np.ndarray | np.generic) else row
    return as_array(values)


def _fits_floats(rows: NDArray[Any]) -> bool:
    if rows.dtype.kind in "iu" and rows.itemsize == 8:
        return not (np.abs(rows.astype(np.float64)) >= 2**53).any()
    return rows.dtype.kind in "biuf"
