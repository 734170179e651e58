"""The memories that a call selects, their columns, and the paths that no memory has.

An unknown path is no error, since a robot's first episode must run on an empty store.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.calls.past import narrowed
from robotmem.calls.runtime import Runtime
from robotmem.core.documents import abridged, loads_each
from robotmem.core.errors import ValidationError, warn
from robotmem.core.filters import RECORD_FIELDS, AllOf, Exists, Field, Filter, parse_field, tests_in
from robotmem.core.inputs import Narrowing
from robotmem.core.payloads import outline, refusing_damage
from robotmem.core.points import point_in, point_of
from robotmem.core.series import DATA, paths_of
from robotmem.core.values import paths_in
from robotmem.index.follower import Snapshot
from robotmem.search import Floats, Ids
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Finder, Selection, Sightings
from robotmem.search.space import shifted
from robotmem.store.sql.feed import Feed

_EXAMPLES, _PERCEPTIONS = 20, 10
_SUGGESTIONS = 3
# Of the new memories, so many of the newest are read, and up to as many of the rest.
_SAMPLE = 500
_PAGE = 100
_MOST_PATHS = 2000
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_A-Za-z]+")


class Selected:
    """The memories that pass a call's narrowing arguments, in one snapshot.

    It notes each path at which it finds nothing, so `unknown_paths` need only look those up.
    """

    def __init__(
        self, runtime: Runtime, snapshot: Snapshot, asked: Narrowing, with_merged: bool
    ) -> None:
        snapshot, selection = narrowed(runtime, snapshot, asked)
        self.runtime, self.snapshot, self.reader = runtime, snapshot, snapshot.reader
        self.selection = replace(selection, with_merged=True) if with_merged else selection
        self.finder = snapshot.finder(self.selection)
        self._sightings: Sightings | None = None
        # With the length of the points that were sought there, or 0.
        self._empty: dict[Field, int] = {}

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
            self._empty[field] = dimension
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
            self._empty.setdefault(field, 0)
        return column

    def arrays(self, fields: Sequence[Field], ids: Ids) -> dict[str, NDArray[Any]]:
        """For each path, these memories' values in the shape of `ids`. An id of -1 has none."""
        if not fields:
            return {}
        distinct, which = np.unique(ids, return_inverse=True)
        sessions, times = np.zeros((2, len(distinct)), np.int64)
        if any(field.in_session for field in fields):  # That of the session that saw it last.
            seen = self.sightings()
            seen = seen.take(np.flatnonzero(np.isin(seen.ids, distinct) & (seen.sessions > 0)))
            seen = seen.take(np.lexsort((seen.sessions, seen.at)))
            latest = dict(zip(seen.ids.tolist(), seen.sessions.tolist(), strict=True))
            sessions[:] = [latest.get(i, 0) for i in distinct.tolist()]
        arrays = {}
        for field in fields:
            column = self.column(field, Sightings(distinct, sessions, times))
            array = as_array(column.dictionary.values).take(column.codes, 0)
            if array.dtype == object:  # Two memories must not share one list.
                array = np.fromiter(column.values(np.arange(len(array))), object, len(array))
            arrays[field.name] = array[which.reshape(ids.shape)]
        return arrays

    def unknown_paths(self, has_passed: bool, always_warns: bool = False) -> list[str]:
        """Among the paths read so far and the filter's. `has_passed` if a memory was found."""
        fields = [*self._empty, *doubtful_fields(self.selection.filter, has_passed)]
        collection, lengths = self.selection.collection, self._empty
        return unknown_paths(self.runtime, self.snapshot, collection, fields, lengths, always_warns)

    def suggest_series(self, missing: Field) -> None:
        """Warns if a `$data.` path is like one that the collection's perceptions have."""
        name, payloads = ".".join(missing.keys), self.reader.payloads
        paths = self.series_in(payloads.perceptions(self.selection.collection, _PERCEPTIONS))
        if near := [p for p in paths if p != name and (_resembles(name, p) or p.startswith(name))]:
            _warn_of_spellings(missing, [f"{DATA}.{path}".rstrip(".") for path in near])

    def series_in(self, ids: Sequence[int]) -> list[str]:
        """The paths in these memories' data, in order."""
        with refusing_damage():
            heads = self.reader.payloads.heads(ids)
            return sorted({".".join(keys) for _, head in heads for keys in paths_of(outline(head))})


@contextmanager
def selecting(runtime: Runtime, asked: Narrowing, with_merged: bool = False) -> Iterator[Selected]:
    """Use it under `repeatable`. Calls that count sightings ask for merged memories too."""
    with runtime.snapshot() as snapshot:
        yield Selected(runtime, snapshot, asked, with_merged)


def as_array(values: list[Any]) -> NDArray[Any]:
    """Floats with NaN for a gap if the values are numbers of one shape, else objects with None."""
    present = [value for value in values if value is not None]
    with suppress(ValueError):  # Lists of several lengths make no array.
        if (numbers := np.array(present)).dtype.kind in "biuf":
            floats = numbers.astype(np.float64)
            # A float cannot hold every large integer, such as a time in nanoseconds.
            if not (np.abs(floats) >= 2**53).any() or floats.tolist() == present:
                array = np.full((len(values), *floats.shape[1:]), np.nan)
                array[[value is not None for value in values]] = floats
                return array
    return np.fromiter(values, object, len(values))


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
            spellings = _spellings(runtime, snapshot.reader.feed, collection, field)
            near = [path for path in spellings[:_SUGGESTIONS] if _is_present(finder, path)]
            if near or always_warns:
                _warn_of_spellings(field, near)
        elif not length:
            continue
        elif there := _held_at(snapshot, collection, field):
            warn_of_rows(field, f"points of length {length}", there)
        unknown.append(name)
    return unknown


def doubtful_fields(node: Filter | None, has_passed: bool) -> list[Field]:
    """The fields of a filter, but for those that a memory must have had to pass it."""
    required = _required(node) if has_passed else set()
    return [test.field for test in tests_in(node) if test.field.name not in required]


def _required(node: Filter | None) -> set[str]:
    if isinstance(node, AllOf):
        return set().union(*map(_required, node.parts))
    return {t.field.name for t in tests_in(node) if t is node and not t.field.gaps_are_null}


def _spellings(runtime: Runtime, feed: Feed, collection: str, wanted: Field) -> list[str]:
    """Paths that a mistyped one may have meant. Their memories may have gone since they were read.

    Each call reads only what is new, since a loop may ask for a missing path at every step.
    """
    key, last_id = (collection, wanted.in_session), feed.last_id()
    done, paths = runtime.paths.get(key, (0, ["outcome_score"] * wanted.in_session))
    if last_id != done:
        ids = feed.ids_after(done if done < last_id else 0, collection)
        ids = ids[-_SAMPLE:] + ids[: -_SAMPLE : 1 + len(ids) // _SAMPLE]
        for start in range(0, len(ids), _PAGE):
            contexts = feed.contexts(ids[start : start + _PAGE], wanted.in_session)
            paths = list(dict.fromkeys(chain(paths, *map(paths_in, contexts))))[:_MOST_PATHS]
        runtime.paths[key] = last_id, paths
    prefix = "$session." if wanted.in_session else ""
    name = wanted.name.removeprefix(prefix)
    return [prefix + path for path in paths if _resembles(name, path) and path != name]


@lru_cache(maxsize=8 * _MOST_PATHS)
def _resembles(name: str, path: str) -> bool:
    """Word by word, as "min_force" has most letters of "max_force", and is another thing."""
    if f".{path}".endswith(f".{name}") or name.endswith(f".{path}"):
        return True
    ours, theirs = ([word.lower() for word in _WORD.findall(text)] for text in (name, path))
    if ours and "".join(ours) == "".join(theirs):
        return True
    return 0 < len(ours) == len(theirs) and all(
        a == b or (not a.isdigit() and get_close_matches(a, [b], cutoff=0.75))
        for a, b in zip(ours, theirs, strict=True)
    )


def _is_present(finder: Finder, path: str) -> bool:
    with suppress(ValidationError):  # No path can name a key such as "" or "$x".
        return finder.has_path(parse_field(path, ("path",)))
    return False


def _held_at(snapshot: Snapshot, collection: str, field: Field) -> str:
    """What the newest memories have there. Nothing, if it is null for a point still to come."""
    ids = snapshot.finder(Selection(collection, Exists(field))).newest(_EXAMPLES)
    reached = loads_each(snapshot.reader.feed.values(field, ids.tolist()))
    if lengths := sorted({len(point) for point in map(point_in, reached) if point}):
        return f"points of length {' and '.join(map(str, lengths))}"
    others = [values for values in reached if values not in ([None], [[]])]
    return abridged(others[0][0] if len(others[0]) == 1 else others[0]) if others else ""


def _warn_of_spellings(field: Field, near: list[str]) -> None:
    meant = " or ".join(f'"{path}"' for path in near[:_SUGGESTIONS])
    warn(f'No memory has the path "{field.name}".' + (f" Did you mean {meant}?" if near else ""))


def warn_of_rows(field: Field, expected: str, found: str) -> None:
    warn(f'"{field.name}": expected {expected}, found {found}.')
