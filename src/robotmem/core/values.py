"""The values in a context: which of them a dotted path leads to, and when two are equal.

A dot in a path may separate two keys, or be part of one.

A float32 or float16 equals the decimal that it prints as. A context keeps no types, so
np.float32(0.1) is there as 0.10000000149011612, and is known by fitting in 32 bits. A bound is
turned into the few stored numbers that it equals, so no backend has to look at a number twice.

ISO times are equal if they are the same instant.
"""

import re
from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from robotmem.core.documents import Document, Narrow, canonical, dumps, of_type, printed

# The numbers of keys that the ways to one value have used up. Going every way at once visits each
# value once, in however many ways the path can be cut.
_Used: TypeAlias = frozenset[int]
_Onward: TypeAlias = dict[str | int, _Used]
_START: _Used = frozenset({0})

# Unicode keeps this character for a program's own use.
TIME_MARK = "\uffff"

# Each type, with the bits of its significand and of the denominator of its smallest value.
_TYPES = (np.float16, 11, 25), (np.float32, 24, 150)
# 256.25 is a float16 that prints as 256.2, but far likelier it was written as it is.
_ALWAYS_EXACT = 16

_ISO = re.compile(
    r"""(?=\d{4}-\d\d-|\d{8}[Tt]) (\d{4}) -? (\d\d) -? (\d\d)
    (?: (?: [Tt] | [ _](?=\d\d:) )
        ([01]\d|2[0-4]) (?: :? ([0-5]\d) (?: :? ([0-5]\d|60) (?: [.,] (\d+) )? )? )?
        (?: [ ]? (?: [Zz] | UTC
            | ([+-]) ([01]\d|2[0-3]) (?: :? ([0-5]\d) (?: :? ([0-5]\d) )? )? ) )?
    )?""",
    re.ASCII | re.VERBOSE,
).fullmatch
# Looking a part up takes a fraction of the time of `int`, and a path may hold a million times.
_NUMBER = {f"{number:02}": number for number in range(100)} | {"": 0}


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


def leaves(document: Document, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each dotted path, with its value. A list is one value."""
    for key, value in document.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def paths_in(document: Document, prefix: str = "") -> Iterator[str]:
    """Every path that leads to a value by names alone."""
    for name, value in document.items():
        yield prefix + name
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, dict):
                yield from paths_in(item, f"{prefix}{name}.")


@lru_cache(maxsize=1024)
def _steps(keys: tuple[str, ...], used: _Used) -> tuple[_Onward, _Onward, _Used, bool]:
    """`unfinished` goes on into each object of a list, which needs the rest if `expects_name`."""
    by_name: _Onward = {}
    by_index: _Onward = {}
    unfinished, expects_name = used - {len(keys)}, False
    for start in unfinished:
        for end in range(start + 1, len(keys) + 1):
            name = ".".join(keys[start:end])
            by_name[name] = by_name.get(name, frozenset()) | {end}
        if (key := keys[start]).isascii() and key.isdigit() and len(key) < 10:
            by_index[int(key)] = by_index.get(int(key), frozenset()) | {start + 1}
        else:
            expects_name = True
    return by_name, by_index, unfinished, expects_name


def key_of(value: Any) -> str:
    """One JSON text for all equal values."""
    return canonical(_respelled(value))


def respellings(value: Any) -> Iterator[tuple[float, float]]:
    """Each stored number that is spelled otherwise in a key, and would stand for one in `value`."""
    for number in of_type(float, value):
        for stored in spellings(number):
            if (respelled := _respelled(stored)) != stored:
                yield stored, respelled


def _respelled(value: Any) -> Any:
    if isinstance(value, float):
        return found[0] if (found := _decimals(value)) else value
    if isinstance(value, str):
        return TIME_MARK + moment if (moment := moment_of(value)) else value
    if isinstance(value, list):
        return list(map(_respelled, value))
    if isinstance(value, dict):
        return {key: _respelled(item) for key, item in value.items()}
    return value


def _decimals(number: float) -> list[float]:
    """What `number` prints as in each type that it may have come from, the narrowest first."""
    if isinstance(number, Narrow):
        return [number.decimal]
    above, below = number.as_integer_ratio()
    found = []
    if below > _ALWAYS_EXACT:
        for kind, most_above, most_below in _TYPES:
            if above.bit_length() <= most_above and below.bit_length() <= most_below:
                found.append(printed(kind(number)))
    return found


def ranked(number: float) -> float:
    """What orders `number` among those that it does not equal.

    A float16's decimal does not: it is too far from a float64, such as 103/1024, that only happens
    to fit.
    """
    return (_decimals(number) or [number])[-1]


def spellings(number: float) -> set[float]:
    """All stored numbers that equal `number`."""
    found = {float(number) if isinstance(number, Narrow) else number}
    for decimal in _decimals(number) or [number]:
        found.add(decimal)
        for near, its_decimals in rounded(decimal).items():
            if decimal in its_decimals:
                found.add(near)
    return found


@lru_cache(maxsize=1024)
def rounded(number: float) -> dict[float, list[float]]:
    """`number` in each type in which it would have a fraction, with the decimals of that."""
    nearest = [float(kind(number)) for kind, bits, _ in _TYPES if abs(number) < 2**bits]
    return {near: _decimals(near) for near in nearest}


def moment_of(text: str) -> str | None:
    """Seconds since before the year 1, with every digit, as text that sorts as the instants do.

    Without a zone a time is in UTC: the reader's own zone would give each robot another result.
    """
    if not (found := _ISO(text)):
        return None
    year, month, day, hour, minute, second, fraction, sign, hours, minutes, rest = found.groups("")
    try:
        days = date(int(year), _NUMBER[month], _NUMBER[day]).toordinal()
    except ValueError:
        return None
    seconds = days * 86_400 + _NUMBER[hour] * 3600 + _NUMBER[minute] * 60 + _NUMBER[second]
    if sign:
        offset = _NUMBER[hours] * 3600 + _NUMBER[minutes] * 60 + _NUMBER[rest]
        seconds += offset if sign == "-" else -offset
    return f"{seconds:012}.{fraction.rstrip('0')}"
