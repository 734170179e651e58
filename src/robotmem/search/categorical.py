"""The values of many records at one path, as a code for each and a dictionary of the codes."""

import math
from collections.abc import Sequence
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import dumps, loads, loads_each
from robotmem.core.points import coordinates
from robotmem.core.values import key_of, moment_of
from robotmem.search import Floats, Places

_NESTING = frozenset({list, dict})
_Arrays = tuple[Places, Places, list[Floats]]


class Dictionary:
    """Gives each value a code. 0 is for none. A path that leads to several gives their list."""

    def __init__(self) -> None:
        self.values: list[Any] = [None]
        self._codes = {"[]": 0, "[null]": 0}
        self._numbers = np.zeros(0)
        self._groups = np.zeros(0, np.intp)
        self._group_of: dict[str, int] = {}
        self._arrays: _Arrays = np.zeros(0, np.intp), np.zeros(0, np.intp), []

    def encode(self, reached: Sequence[str]) -> list[int]:
        new = [text for text in dict.fromkeys(reached) if text not in self._codes]
        self._codes.update(zip(new, count(len(self.values))))
        self.values += [found[0] if len(found) == 1 else found for found in loads_each(new)]
        return list(map(self._codes.__getitem__, reached))

    def texts(self) -> list[str]:
        """To encode these in a new dictionary gives the same codes."""
        return list(self._codes)

    @property
    def numbers(self) -> Floats:
        """By code. True is 1, and what is no number is NaN."""
        if new := self.values[len(self._numbers) :]:
            numbers = [value if isinstance(value, int | float) else math.nan for value in new]
            self._numbers = np.append(self._numbers, np.array(numbers, float))
        return self._numbers

    @property
    def arrays(self) -> _Arrays:
        """By code, its table and row there, or -1. Each shape of numbers has a table."""
        old_kinds, old_rows, tables = held = self._arrays
        if not (values := self.values[len(old_kinds) :]):
            return held
        kind_of = {table.shape[1:]: kind for kind, table in enumerate(tables)}
        added: dict[int, list[Any]] = {}
        kinds, rows = np.full((2, len(values)), -1)
        for code, value in enumerate(map(coordinates, values)):
            if (shape := _shape(value)) is not None:
                kinds[code] = kind = kind_of.setdefault(shape, len(kind_of))
                added.setdefault(kind, []).append(value)
        tables = [*tables, *(np.zeros((0, *shape)) for shape in list(kind_of)[len(tables) :])]
        for kind, new in added.items():
            rows[kinds == kind] = len(tables[kind]) + np.arange(len(new))
            tables[kind] = np.concatenate([tables[kind], np.array(new, float)])
        self._arrays = np.append(old_kinds, kinds), np.append(old_rows, rows), tables
        return self._arrays

    @property
    def groups(self) -> Places:
        """By code, the first code of a value that a filter would call equal."""
        if new := self.values[(first := len(self._groups)) :]:
            groups = [self._group_of.setdefault(key_of(v), i) for i, v in enumerate(new, first)]
            self._groups = np.append(self._groups, groups)
        return self._groups


def _shape(value: Any) -> tuple[int, ...] | None:
    if type(value) is not list:
        return () if isinstance(value, int | float) else None
    inner = set(map(_shape, value))
    shape = inner.pop() if len(inner) == 1 else None
    return None if shape is None else (len(value), *shape)


class Categorical(NamedTuple):
    codes: NDArray[Any]
    dictionary: Dictionary

    @classmethod
    def of(cls, reached: Sequence[str]) -> "Categorical":
        dictionary = Dictionary()
        return cls(np.array(dictionary.encode(reached), np.intp), dictionary)

    def numbers(self) -> Floats:
        return self.dictionary.numbers.take(self.codes)

    def arrays(self, voters: NDArray[np.bool_]) -> tuple[Floats, Places]:
        """The values of the shape that most of `voters` have, and each record's row there or -1."""
        kinds, rows, tables = self.dictionary.arrays
        if len(tables) == 1:
            return tables[0], rows.take(self.codes)
        votes = np.bincount(kinds.take(self.codes[voters]) + 1, minlength=len(tables) + 1)[1:]
        if not votes.any():
            return np.zeros(0), np.full(len(self.codes), -1)
        best = max(range(len(tables)), key=lambda kind: (votes[kind], tables[kind].shape[1:]))
        return tables[best], np.where(kinds == best, rows, -1).take(self.codes)

    def values(self, places: Places) -> list[Any]:
        """Lists and objects are copies, as the dictionary may be the index's."""
        found = list(map(self.dictionary.values.__getitem__, self.codes.take(places).tolist()))
        kinds = set(map(type, found))
        if _NESTING.isdisjoint(kinds):
            return found
        lists = (value for value in found if type(value) is list)
        if dict not in kinds and _NESTING.isdisjoint(map(type, chain.from_iterable(lists))):
            return [value[:] if type(value) is list else value for value in found]
        copies: list[Any] = loads(dumps(found))
        return copies

    def ranks(self, descending: bool) -> Places:
        """For sorting: numbers, then times, then other text, then the rest. No value is last."""
        used, which = np.unique(self.codes, return_inverse=True)
        keys = [_sort_key(self.dictionary.values[code]) for code in used.tolist()]
        rank_of = {key: rank for rank, key in enumerate(sorted(set(keys), reverse=descending))}
        ranks = np.array([rank_of[key] for key in keys], np.intp)
        ranks[used == 0] = len(keys)
        return ranks.take(which)


def _sort_key(value: Any) -> tuple[int, Any]:
    if isinstance(value, int | float):
        return 0, value
    if isinstance(value, str):
        return (1, moment) if (moment := moment_of(value)) else (2, value)
    return 3, key_of(value)
