"""The paths of a call that no memory has. That is no error, since a first episode must run."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from robotmem.core.documents import abridged, loads_each
from robotmem.core.errors import RobotMemWarning, ValidationError
from robotmem.core.filters import RECORD_FIELDS, AllOf, Exists, Field, Filter, parse_field, tests_in
from robotmem.core.points import point_in
from robotmem.index.follower import Snapshot
from robotmem.runtime import Runtime
from robotmem.search.finder import Finder
from robotmem.search.selection import Selection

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
