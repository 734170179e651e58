"""The values that memories have at paths of their contexts or their sessions, as arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import loads_each
from robotmem.core.filters import Field
from robotmem.index.follower import Snapshot
from robotmem.search.evidence import Ids, Sightings
from robotmem.search.selection import Selection
from robotmem.search.space import NO_ID
from robotmem.storage.sql.reader import Reader


def context_values(
    snapshot: Snapshot, selection: Selection, fields: Sequence[Field], ids: Ids
) -> tuple[dict[str, NDArray[Any]], list[Field]]:
    """An array for each field, and the fields that none of these memories has."""
    if not fields:
        return {}, []
    distinct, which = np.unique(ids, return_inverse=True)
    keys = {False: np.where(distinct == NO_ID, 0, distinct)}
    if any(field.in_session for field in fields):
        keys[True] = _latest_sessions(snapshot.finder(selection).sightings(), distinct)
    arrays, empty = {}, []
    for field in fields:
        reached = loads_each(snapshot.reader.feed.values(field, keys[field.in_session].tolist()))
        values = [found[0] if len(found) == 1 else found or None for found in reached]
        arrays[field.name] = as_array(values)[which.reshape(ids.shape)]
        if not any(reached):
            empty.append(field)
    return arrays, empty


def _latest_sessions(seen: Sightings, ids: Ids) -> Ids:
    """For each of the rising `ids`, the key of the session that saw it last, or 0."""
    seen = seen.take(np.flatnonzero(np.isin(seen.ids, ids) & (seen.sessions > 0)))
    seen = seen.take(np.lexsort((seen.sessions, seen.at))[::-1])
    found, latest = np.unique(seen.ids, return_index=True)
    keys = np.zeros(len(ids), np.int64)
    keys[ids.searchsorted(found)] = seen.sessions[latest]
    return keys


def times_seen(reader: Reader, ids: Ids) -> Ids:
    """In the shape of `ids`, with 0 for `NO_ID`."""
    distinct, which = np.unique(ids, return_inverse=True)
    counts: Ids = np.array(reader.feed.times_seen(distinct.tolist()), np.int64)
    return counts[which.reshape(ids.shape)]


def as_array(values: list[Any]) -> NDArray[Any]:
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
