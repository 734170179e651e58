"""One person's edit of a context, carried over to what another writer has made of it since."""

import json
from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from robotmem.core.documents import Document, parse_document

_ABSENT = object()


class Merged(NamedTuple):
    context: Document
    # The paths that both have changed, each in another way. `context` has the edit's value there.
    clashes: list[str]


def merged(original: Document, edited: Document, seen: Document, held: Document) -> Merged:
    """`held` with each change from `original` to `edited`. A list is one value.

    `seen` is the latest that the person has been shown, so what it holds already is no clash.
    """
    context, clashes = deepcopy(held), []
    for path, value in _changes(original, edited, held):
        now = _at(held, path)
        if differ(now, _at(seen, path)) and differ(now, value):
            clashes.append(".".join(path))
        if value is _ABSENT:
            _at(context, path[:-1]).pop(path[-1], None)
        else:
            _at(context, path[:-1])[path[-1]] = value
    # Two contexts that fit the limit may not fit together.
    return Merged(parse_document(context, "context"), clashes)


def differ(one: Any, other: Any) -> bool:
    """To Python, 1 and True are equal."""
    if one is _ABSENT or other is _ABSENT:
        return one is not other
    return json.dumps(one, sort_keys=True) != json.dumps(other, sort_keys=True)


def _changes(
    original: Document, edited: Document, held: Document, above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each as deep as `held` has an object to put it in."""
    for key in original | edited:
        old, new, now = original.get(key, {}), edited.get(key, _ABSENT), held.get(key)
        if not differ(original.get(key, _ABSENT), new):
            continue
        if isinstance(old, dict) and isinstance(new, dict) and isinstance(now, dict):
            yield from _changes(old, new, now, (*above, key))
        else:
            yield (*above, key), new


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value
