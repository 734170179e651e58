"""The rows that stand for memories or sessions, and their values at each context path in use.

A column holds the values at one path for every row, in a form that numpy can test.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import compress, repeat
from typing import Any, ClassVar, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from robotmem.core import limits
from robotmem.core.documents import loads_each
from robotmem.core.filters import COMPARISONS, Among, Compare, Field, leaves
from robotmem.core.points import points_of
from robotmem.core.values import key_of, moment_of
from robotmem.index.arrays import DynamicArray
from robotmem.index.saved import WORTH_SAVING, Checkpoint
from robotmem.search.categorical import Dictionary

Mask = NDArray[np.bool_]
Kind = TypeVar("Kind", bound="Column")
# `Feed.values`.
_Source: TypeAlias = Callable[[Field, Sequence[int]], list[str]]
# A field, a kind of column, and the arguments of that.
Key: TypeAlias = tuple[Any, ...]

# No call uses more, so none can push out its own.
_MOST_COLUMNS = 2 * (limits.FILTER_TESTS + limits.PATHS)
_PAGE = 10_000


class Column(ABC):
    KEPT: ClassVar[tuple[str, ...]] = ("data",)
    data: DynamicArray

    def __len__(self) -> int:
        """How many rows it has read."""
        return len(self.data)

    @abstractmethod
    def extend(self, reached: Sequence[str]) -> None: ...


class Presence(Column):
    def __init__(self) -> None:
        self.data = DynamicArray(bool)

    def extend(self, reached: Sequence[str]) -> None:
        self.data.extend([values != "[]" for values in reached])


class Coded(Column):
    KEPT = ("data", "_texts")

    def __init__(self) -> None:
        self.data, self.dictionary = DynamicArray(np.int32), Dictionary()

    def extend(self, reached: Sequence[str]) -> None:
        self.data.extend(self.dictionary.encode(reached))

    @property
    def _texts(self) -> list[str]:
        return self.dictionary.texts()

    @_texts.setter
    def _texts(self, texts: list[str]) -> None:
        self.dictionary.encode(texts)


class Points(Column):
    """Only the `rows` that have a point take room."""

    KEPT = ("data", "rows", "_read")

    def __init__(self, dimension: int) -> None:
        self._dimension, self._read = dimension, 0
        self.data, self.rows = DynamicArray(np.float64, (dimension, 0)), DynamicArray(np.intp)

    def __len__(self) -> int:
        return self._read

    def extend(self, reached: Sequence[str]) -> None:
        places, points = points_of(loads_each(reached), self._dimension)
        self.data.extend(points)
        self.rows.extend(places + self._read)
        self._read += len(reached)


class Values(Column):
    """Each leaf is a float, or else has a code.

    `data` has each row's first leaf. The few rows that hold lists have the rest in `_more`.
    """

    KEPT = (
        *("data", "_numbers", "_more_rows", "_more_codes", "_more_numbers"),
        *("_coded", "_strings", "_huge_integers", "_keys"),
    )

    def __init__(self) -> None:
        self.data = DynamicArray(np.int32)
        self._numbers = DynamicArray(np.float64)
        self._more_rows, self._more_codes = DynamicArray(np.int64), DynamicArray(np.int32)
        self._more_numbers = DynamicArray(np.float64)
        # By code: the leaf if it is a string, else None. Code 0 is for floats.
        self._coded: list[Any] = [None]
        self._strings: dict[str, int] = {}
        self._huge_integers: dict[float, int] = {}
        self._keys: dict[str, int] = {}
        # By code, once a test has asked: a time's seconds, rounded, and NaN for anything else.
        self._seconds = DynamicArray(np.float64)
        self._other_strings: dict[str, int] = {}

    def extend(self, reached: Sequence[str]) -> None:
        distinct = list(dict.fromkeys(reached))
        coded = {}
        for text, values in zip(distinct, loads_each(distinct), strict=True):
            coded[text] = list(map(self._code, leaves(values))) or [(0, math.nan)]
        rows = [coded[text] for text in reached]
        more = [(i, *leaf) for i, row in enumerate(rows, len(self.data)) for leaf in row[1:]]
        if more:
            targets = self._more_rows, self._more_codes, self._more_numbers
            for target, values in zip(targets, zip(*more, strict=True), strict=True):
                target.extend(values)
        self.data.extend([row[0][0] for row in rows])
        self._numbers.extend([row[0][1] for row in rows])

    def passing(self, test: Among | Compare, start: int = 0) -> Mask:
        """For the rows from `start` on."""
        codes = self._codes_among(test) if isinstance(test, Among) else self._codes_beyond(test)
        mask = _passing(test, codes, self.data.view[start:], self._numbers.view[start:])
        rest = slice(self._more_rows.view.searchsorted(start), None)
        if len(rows := self._more_rows.view[rest]):
            more = _passing(test, codes, self._more_codes.view[rest], self._more_numbers.view[rest])
            mask[rows[more] - start] = True
        return mask

    def _codes_among(self, test: Among) -> NDArray[Any]:
        codes = [self._strings[text] for text in test.texts if text in self._strings]
        codes += [self._keys[key] for key in test.keys if key in self._keys]
        codes += [self._huge_integers[n] for n in test.numbers if n in self._huge_integers]
        if test.moments:
            near = _among(self._times(), list(map(float, test.moments))).nonzero()[0].tolist()
            codes += [code for code in near if test.passes(self._coded[code])]
        return np.array(codes, np.int32)

    def _codes_beyond(self, test: Compare) -> NDArray[Any]:
        compare = COMPARISONS[test.operator]
        if not test.moment:
            known: dict[Any, int] = (
                self._strings if type(test.bound) is str else self._huge_integers
            )
            verdicts = map(compare, known, repeat(test.bound))
            return np.fromiter(compress(known.values(), verdicts), np.int32)
        seconds, bound = self._times(), float(test.moment)
        passes = compare(seconds, bound)
        for code in (seconds == bound).nonzero()[0].tolist():
            passes[code] = test.passes(self._coded[code])
        texts = self._other_strings
        passes[list(compress(texts.values(), map(compare, texts, repeat(test.bound))))] = True
        return np.flatnonzero(passes)

    def _times(self) -> NDArray[np.float64]:
        seconds = []
        for code in range(len(self._seconds), len(self._coded)):
            text = self._coded[code]
            moment = text and moment_of(text)
            seconds.append(float(moment or "nan"))
            if text is not None and not moment:
                self._other_strings[text] = code
        if seconds:
            self._seconds.extend(seconds)
        return self._seconds.view

    def _code(self, leaf: Any) -> tuple[int, float]:
        if _is_float(leaf):
            return 0, leaf
        fresh = len(self._coded)
        if type(leaf) is str:
            code = self._strings.setdefault(leaf, fresh)
        elif type(leaf) is int:
            code = self._huge_integers.setdefault(leaf, fresh)
        else:
            code = self._keys.setdefault(key_of(leaf), fresh)
        if code == fresh:
            self._coded.append(leaf if type(leaf) is str else None)
        return code, math.nan


def _is_float(value: Any) -> bool:
    return type(value) is float or (type(value) is int and float(value) == value)


def _passing(
    test: Among | Compare, passing_codes: NDArray[Any], codes: NDArray[Any], numbers: NDArray[Any]
) -> Mask:
    if isinstance(test, Among):
        if not (wanted := list(filter(_is_float, test.numbers))):
            return _among(codes, passing_codes)
        mask = _among(numbers, wanted)
    elif isinstance(test.bound, str):
        return _among(codes, passing_codes)
    else:
        compare, rounded = COMPARISONS[test.operator], float(test.bound)
        mask = compare(numbers, rounded)
        if rounded != test.bound:
            mask[numbers == rounded] = compare(rounded, test.bound)
        for number in test.exceptions:
            mask ^= numbers == number
    if len(passing_codes):
        mask |= _among(codes, passing_codes)
    return mask


def _among(column: NDArray[Any], values: Sequence[float] | NDArray[Any]) -> Mask:
    wanted = np.asarray(values, column.dtype)
    # Up to here a pass for each is quicker. Floats have no table of values, and must be sorted.
    if len(wanted) > (8 if column.dtype.kind == "i" else 32):
        return np.isin(column, wanted)
    mask: Mask = column == wanted[0] if len(wanted) else np.zeros(len(column), bool)
    for value in wanted[1:]:
        mask |= column == value
    return mask


class Table:
    """A row never changes: a changed record gets a new one. Row 0 stands for no record."""

    KEPT = ("ids", "row_of")

    def __init__(self) -> None:
        self.ids = DynamicArray(np.int64)
        self.ids.grow_to(1)
        self.row_of = DynamicArray(np.intp)
        self.row_of.grow_to(1)
        # The saved index that its first rows are from, and how many those are.
        self.origin: tuple[Checkpoint, int] | None = None
        self._columns: dict[Key, Any] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def rows(self, ids: Sequence[int] | NDArray[Any]) -> NDArray[Any]:
        """0 for an id without a row."""
        keys = np.asarray(ids, np.int64)
        self.row_of.grow_to(int(keys.max(initial=0)) + 1)
        return self.row_of.view.take(keys)

    def append(self, ids: Sequence[int] | NDArray[Any]) -> None:
        self.rows(ids)
        self.row_of.view[np.asarray(ids, np.int64)] = np.arange(len(self), len(self) + len(ids))
        self.ids.extend(ids)

    def used(self) -> list[Key]:
        """Its columns, the one that was used last at the end."""
        return list(self._columns)

    def column(self, source: _Source, field: Field, kind: type[Kind], *arguments: int) -> Kind:
        """Read when a path is first used, and from then on only for new rows."""
        key = (field, kind, *arguments)
        # Out of the cache while it grows, so that an interrupt cannot leave half of it there.
        column: Kind | None = self._columns.pop(key, None)
        if column is None:
            column = self._started(source, field, kind, arguments)
        self._read(source, field, column, len(self))
        self._columns[key] = column
        if len(self._columns) > _MOST_COLUMNS:
            del self._columns[next(iter(self._columns))]
        return column

    def _started(
        self, source: _Source, field: Field, kind: type[Kind], arguments: tuple[int, ...]
    ) -> Kind:
        """With the rows of the saved index, which are the same in every process."""
        column = kind(*arguments)
        if self.origin and self.origin[1] > WORTH_SAVING:
            (checkpoint, rows), name = self.origin, ascii((field, kind.__name__, arguments))
            checkpoint.fill(column, name)
            if rows - len(column) >= WORTH_SAVING:
                self._read(source, field, column, rows)
                checkpoint.add(column, name)
        return column

    def _read(self, source: _Source, field: Field, column: Column, stop: int) -> None:
        for start in range(len(column), stop, _PAGE):
            column.extend(source(field, self.ids.view[start : min(start + _PAGE, stop)].tolist()))
