"""What a dotted path leads to. A dot may separate two keys, or be part of one."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

from robotmem.core.documents import Document, dumps

# The numbers of keys that the ways to one value have used up. Going every way at once visits each
# value once, in however many ways the path can be cut.
_Used: TypeAlias = frozenset[int]
_START: _Used = frozenset({0})


class _Steps(NamedTuple):
    by_name: dict[str, _Used]
    by_index: dict[int, _Used]
    # What goes on into each object of a list.
    unfinished: _Used
    # Whether each object of a list is expected to have the rest of the path.
    expects_name: bool


def reach(document: Any, keys: Sequence[str], gaps_are_null: bool = False) -> list[Any]:
    """The values at a path, in order. A list is indexed by a number, and searched by any key.

    A gap is the document, or an object in a list, that leads neither to a value nor to a list
    that is searched in its turn.
    """
    keys, found, gaps = tuple(keys), [], {id(document)}
    waiting = [(document, _START, id(document))]
    while waiting:
        value, used, owner = waiting.pop()
        if len(keys) in used:
            found.append(value)
            gaps.discard(owner)
            if len(used) == 1:
                continue
        by_name, by_index, unfinished, expects_name = _steps(keys, used)
        if isinstance(value, dict):
            for name in reversed(value):
                if name in by_name:
                    waiting.append((value[name], by_name[name], owner))
        elif isinstance(value, list):
            if expects_name:
                gaps.discard(owner)
            for index in reversed(range(len(value))):
                item = value[index]
                if isinstance(item, dict):
                    onward = unfinished | by_index[index] if index in by_index else unfinished
                    waiting.append((item, onward, id(item) if expects_name else owner))
                    if expects_name:
                        gaps.add(id(item))
                elif index in by_index:
                    waiting.append((item, by_index[index], owner))
    return [*found, None] if gaps and gaps_are_null else found


def signs_of_dotted_keys(keys: Sequence[str]) -> list[str]:
    """JSON text without any of these has no key that spans several of `keys`."""
    return [dumps(f"{key}.{following}")[:-1] for key, following in pairwise(keys)]


def paths_in(document: Document, prefix: str = "") -> Iterator[str]:
    """Every path that leads to a value by names alone."""
    for name, value in document.items():
        yield prefix + name
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield from paths_in(item, f"{prefix}{name}.")


@lru_cache(maxsize=1024)
def _steps(keys: tuple[str, ...], used: _Used) -> _Steps:
    by_name: dict[str, _Used] = {}
    by_index: dict[int, _Used] = {}
    unfinished, expects_name = used - {len(keys)}, False
    for start in unfinished:
        for end in range(start + 1, len(keys) + 1):
            name = ".".join(keys[start:end])
            by_name[name] = by_name.get(name, frozenset()) | {end}
        if (key := keys[start]).isascii() and key.isdigit() and len(key) < 10:
            by_index[int(key)] = by_index.get(int(key), frozenset()) | {start + 1}
        else:
            expects_name = True
    return _Steps(by_name, by_index, unfinished, expects_name)
