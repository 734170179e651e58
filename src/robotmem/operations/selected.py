"""The memories that a call selects, their values, and the paths that none has."""

import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import abridged, loads_each
from robotmem.core.errors import RobotMemWarning, ValidationError
from robotmem.core.filters import RECORD_FIELDS, AllOf, Exists, Field, Filter, parse_field, tests_in
from robotmem.core.points import point_in
from robotmem.index.follower import Snapshot
from robotmem.runtime import Runtime
from robotmem.search import Ids
from robotmem.search.finder import Finder, Selection, Sightings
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


_EXAMPLES = 20
_SUGGESTIONS = 3


def unknown_paths(
    runtime: Runtime,
    snapshot: Snapshot,
    collection: str,
    fields: Iterable[Field],
    lengths: Mapping[Field, int],
) -> list[str]:
    """Those of `fields` that `collection` lacks, or has without a point of the length in `lengths`.

    It warns where something else was probably meant. Leave out the fields that a result shows.
    """
    named = {field.name: field for field in fields if field.column not in RECORD_FIELDS}
    if not named:
        return []
    finder, unknown = snapshot.finder(Selection(collection)), []
    for name, tested in named.items():
        field = replace(tested, gaps_are_null=False) if tested.gaps_are_null else tested
        length = lengths.get(field)
        if length and finder.has_point(field, length):
            continue
        if not finder.has_path(field):
            spellings = runtime.spellings.near(snapshot.reader.feed, collection, field)
            warn_of_spellings(field, _present(finder, [path for path in spellings if path != name]))
        elif not length:
            continue
        elif there := _held_at(snapshot, collection, field):
            warn_of_rows(field, f"points of length {length}", there)
        unknown.append(name)
    return unknown


def doubtful_fields(node: Filter | None, has_passed: bool) -> list[Field]:
    """The fields of a filter, but for those that a memory must have had to pass it."""
    tests = tests_in(node)
    required = _required(node) if has_passed else set()
    return [test.field for test in tests if test.field.name not in required]


def _required(node: Filter | None) -> set[str]:
    if isinstance(node, AllOf):
        return set().union(*map(_required, node.parts))
    return {t.field.name for t in tests_in(node) if t is node and not t.field.gaps_are_null}


def _present(finder: Finder, paths: list[str]) -> list[str]:
    present = []
    for path in paths[:_SUGGESTIONS]:
        with suppress(ValidationError):  # No path can name a key such as "" or "$x".
            if finder.has_path(parse_field(path, ("path",))):
                present.append(path)
    return present


def _held_at(snapshot: Snapshot, collection: str, field: Field) -> str:
    """What the newest memories have there. Nothing, if it is null for a point still to come."""
    ids = snapshot.finder(Selection(collection, Exists(field))).newest(_EXAMPLES)
    reached = loads_each(snapshot.reader.feed.values(field, ids.tolist()))
    if lengths := sorted({len(point) for point in map(point_in, reached) if point}):
        return f"points of length {' and '.join(map(str, lengths))}"
    others = [values for values in reached if values not in ([None], [[]])]
    return abridged(others[0][0] if len(others[0]) == 1 else others[0]) if others else ""


def warn_of_spellings(field: Field, near: list[str]) -> None:
    if meant := " or ".join(f'"{path}"' for path in near[:_SUGGESTIONS]):
        _warn(f'No memory has the path "{field.name}". Did you mean {meant}?')


def warn_of_rows(field: Field, expected: str, found: str) -> None:
    _warn(f'"{field.name}": expected {expected}, found {found}.')


def _warn(message: str) -> None:
    """At the caller's own line, for which Python shows a message once."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("robotmem."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RobotMemWarning, level)
