"""The memories that a call selects, their columns, and the paths that no memory has.

An unknown path is no error, since a robot's first episode must run on an empty store.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.calls.past import narrowed
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs
from robotmem.core.documents import abridged, loads_each
from robotmem.core.errors import ValidationError, warn
from robotmem.core.filters import RECORD_FIELDS, AllOf, Exists, Field, Filter, parse_field, tests_in
from robotmem.core.points import point_in, point_of
from robotmem.index.follower import Snapshot
from robotmem.search import Floats, Ids
from robotmem.search.categorical import Categorical
from robotmem.search.distances import shifted
from robotmem.search.finder import Finder, Selection, Sightings

_EXAMPLES = 20
_SUGGESTIONS = 3


class Selected:
    """The memories that pass a call's narrowing arguments, in one snapshot.

    It notes each path at which it finds nothing, so `unknown_paths` need only look those up.
    """

    def __init__(
        self, runtime: Runtime, snapshot: Snapshot, asked: inputs.Narrowing, with_merged: bool
    ) -> None:
        snapshot, selection = narrowed(runtime, snapshot, asked)
        self.runtime, self.snapshot, self.reader = runtime, snapshot, snapshot.reader
        self.selection = replace(selection, with_merged=True) if with_merged else selection
        self.finder = snapshot.finder(self.selection)
        self._sightings: Sightings | None = None
        self._empty: list[Field] = []
        self._dimensions: dict[Field, int] = {}

    def sightings(self) -> Sightings:
        """In any order. Each passes the filter, the times and the session by itself."""
        if self._sightings is None:
            seen, key = self.finder.sightings(), self.selection.session_key
            self._sightings = seen.take(np.flatnonzero(seen.sessions == key)) if key else seen
        return self._sightings

    def keep(self, ids: list[int]) -> None:
        """Narrows `sightings` to those of these memories."""
        seen = self.sightings()
        self._sightings = seen.take(np.flatnonzero(np.isin(seen.ids, ids)))

    def points(self, field: Field, dimension: int, origin: Any = 0) -> tuple[Ids, Floats]:
        """Ids, and a column of coordinates from `origin` for each. The id 0 is not selected."""
        ids, points = self.finder.points(field, dimension)
        if not ids.any():
            self._empty.append(field)
            self._dimensions[field] = dimension
        elif np.any(origin):  # Those floats have lost the last digits of large integers.
            ids = ids[ids > 0]
            column = self.finder.column(field, Sightings(ids, 0 * ids, 0 * ids))
            exact = np.array(list(map(point_of, column.values(np.arange(len(ids))))), object)
            points = shifted(exact, origin).T
        return ids, points

    def column(self, field: Field, few: Sightings | None = None) -> Categorical:
        """The value at `field` for each of `sightings`, or of `few`."""
        if few is None:
            column = self.finder.column(field, self.sightings())
        else:  # The index would first read the path of every memory, which does not pay for these.
            column = self.reader.finder(self.selection).column(field, few)
        if not column.codes.any():
            self._empty.append(field)
        return column

    def arrays(self, fields: Sequence[Field], ids: Ids) -> dict[str, NDArray[Any]]:
        """For each path, these memories' values in the shape of `ids`. An id of -1 has none."""
        if not fields:
            return {}
        distinct, which = np.unique(ids, return_inverse=True)
        rows = Sightings(distinct, *np.zeros((2, len(distinct)), np.int64))
        if any(field.in_session for field in fields):
            rows = rows._replace(sessions=self._latest_sessions(distinct))
        arrays = {}
        for field in fields:
            column = self.column(field, rows)
            array = as_array(column.dictionary.values).take(column.codes, 0)
            if array.dtype == object:  # Two memories must not share one list.
                array = np.fromiter(column.values(np.arange(len(array))), object, len(array))
            arrays[field.name] = array[which.reshape(ids.shape)]
        return arrays

    def unknown_paths(self, has_passed: bool, always_warns: bool = False) -> list[str]:
        """Among the paths read so far and the filter's. `has_passed` if a memory was found."""
        fields = [*self._empty, *doubtful_fields(self.selection.filter, has_passed)]
        collection = self.selection.collection
        return unknown_paths(
            self.runtime, self.snapshot, collection, fields, self._dimensions, always_warns
        )

    def _latest_sessions(self, ids: Ids) -> Ids:
        """For each id, the key of the session that saw it last, or 0."""
        seen = self.sightings()
        seen = seen.take(np.flatnonzero(np.isin(seen.ids, ids) & (seen.sessions > 0)))
        seen = seen.take(np.lexsort((seen.sessions, seen.at)))
        latest = dict(zip(seen.ids.tolist(), seen.sessions.tolist(), strict=True))
        return np.array([latest.get(i, 0) for i in ids.tolist()], np.int64)


@contextmanager
def selecting(
    runtime: Runtime, asked: inputs.Narrowing, with_merged: bool = False
) -> Iterator[Selected]:
    """Use it under `repeatable`. Calls that count sightings ask for merged memories too."""
    with runtime.snapshot() as snapshot:
        yield Selected(runtime, snapshot, asked, with_merged)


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


def unknown_paths(
    runtime: Runtime,
    snapshot: Snapshot,
    collection: str,
    fields: Iterable[Field],
    lengths: Mapping[Field, int],
    always_warns: bool = False,
) -> list[str]:
    """Those of `fields` that `collection` lacks, or has without a point of the length in `lengths`.

    It warns where something else was probably meant, or with `always_warns` of each.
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
            near = _present(finder, [path for path in spellings if path != name])
            if near or always_warns:
                warn_of_spellings(field, near)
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
    meant = " or ".join(f'"{path}"' for path in near[:_SUGGESTIONS])
    warn(f'No memory has the path "{field.name}".' + (f" Did you mean {meant}?" if near else ""))


def warn_of_rows(field: Field, expected: str, found: str) -> None:
    warn(f'"{field.name}": expected {expected}, found {found}.')
