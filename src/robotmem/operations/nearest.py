"""`nearest` and `points`: memories by place alone, as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core import inputs, limits, results
from robotmem.core.documents import loads_each
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Field
from robotmem.index.follower import Snapshot
from robotmem.operations.unknown_paths import doubtful_fields, unknown_paths
from robotmem.runtime import Runtime
from robotmem.search.evidence import Floats, Ids
from robotmem.search.finder import Finder
from robotmem.search.selection import Selection
from robotmem.search.space import NO_ID, nearest_to_each
from robotmem.storage.contract import repeatable
from robotmem.storage.sql.reader import Reader


@repeatable
def nearest(runtime: Runtime, asked: inputs.Nearest) -> results.NearestMemories:
    if len(asked.targets) * asked.n > limits.NEAREST_RESULTS:
        raise ValidationError(
            f"n: expected at most {limits.NEAREST_RESULTS:,} results in all, "
            f"found {asked.n:,} for each of {len(asked.targets):,} targets."
        )

    dimension = asked.targets.shape[1]
    with runtime.snapshot() as snapshot:
        selection = runtime.selection(snapshot.reader, asked)
        ids, points = _located(snapshot.finder(selection), asked.field, dimension)
        found, distances = nearest_to_each(
            ids, points, asked.targets, asked.n, asked.max_distance, asked.metric
        )
        values, empty = _values(snapshot.reader, asked.values, found)
        unknown = _unknown(runtime, snapshot, selection, asked.field, dimension, ids, empty)
    return {"ids": found, "distances": distances, "values": values, "unknown_paths": unknown}


@repeatable
def points(runtime: Runtime, asked: inputs.Points) -> results.MemoryPoints:
    with runtime.snapshot() as snapshot:
        selection = runtime.selection(snapshot.reader, asked)
        ids, places = _located(snapshot.finder(selection), asked.field, asked.dimension)
        order = np.argsort(ids)
        ids = ids[order]
        values, empty = _values(snapshot.reader, asked.values, ids)
        unknown = _unknown(runtime, snapshot, selection, asked.field, asked.dimension, ids, empty)
    return {"ids": ids, "points": places.T[order], "values": values, "unknown_paths": unknown}


def _located(finder: Finder, field: Field, dimension: int) -> tuple[Ids, Floats]:
    ids, places = finder.points(field, dimension)
    kept = np.flatnonzero((ids > 0) & ~np.isnan(places[0]))
    return ids.take(kept), places.take(kept, 1)


def _unknown(
    runtime: Runtime,
    snapshot: Snapshot,
    selection: Selection,
    field: Field,
    dimension: int,
    located: Ids,
    empty: list[Field],
) -> list[str]:
    lengths = {} if len(located) else {field: dimension}
    fields = [*lengths, *empty, *doubtful_fields(selection.filter, has_passed=not lengths)]
    return unknown_paths(runtime, snapshot, selection.collection, fields, lengths)


def _values(
    reader: Reader, fields: Sequence[Field], ids: Ids
) -> tuple[dict[str, NDArray[Any]], list[Field]]:
    """An array for each field, and the fields that none of these memories has."""
    if not fields:
        return {}, []
    distinct, which = np.unique(ids, return_inverse=True)
    keys = np.where(distinct == NO_ID, 0, distinct).tolist()
    arrays, empty = {}, []
    for field in fields:
        reached = loads_each(reader.feed.values(field, keys))
        values = [found[0] if len(found) == 1 else found or None for found in reached]
        arrays[field.name] = _as_array(values)[which.reshape(ids.shape)]
        if not any(reached):
            empty.append(field)
    return arrays, empty


def _as_array(values: list[Any]) -> NDArray[Any]:
    """Floats with NaN for a gap if the values are numbers of one shape, else objects with None."""
    present = [place for place, value in enumerate(values) if value is not None]
    try:
        numbers = np.array([values[place] for place in present])
    except ValueError:  # Lists of several lengths.
        numbers = np.array(None)
    if numbers.dtype.kind in "biuf" and not _loses_digits(numbers, values):
        array = np.full((len(values), *numbers.shape[1:]), np.nan)
        array[present] = numbers
        return array
    return np.fromiter(values, object, len(values))


def _loses_digits(numbers: NDArray[Any], values: list[Any]) -> bool:
    """A float cannot hold every large integer, such as a time in nanoseconds."""
    floats = numbers.astype(np.float64)
    is_large = bool((np.abs(floats) >= 2**53).any())
    return is_large and floats.tolist() != [value for value in values if value is not None]
