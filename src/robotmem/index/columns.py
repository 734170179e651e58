"""The values at one context path, for every row, in a form that numpy can test."""

import math
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import canonical, loads, loads_each
from robotmem.core.filters import COMPARISONS, Among, Compare, leaves
from robotmem.index.growing import Growing
from robotmem.search.space import points_of

Mask = NDArray[np.bool_]


class Presence:
    def __init__(self) -> None:
        self.data = Growing(bool)

    def extend(self, reached: Sequence[str]) -> None:
        self.data.extend([values != "[]" for values in reached])


class Points:
    def __init__(self, dimension: int) -> None:
        self._dimension = dimension
        self.data = Growing(np.float64, (dimension, 0))

    def extend(self, reached: Sequence[str]) -> None:
        self.data.extend(points_of(loads_each(reached), self._dimension))


class Values:
    """Each leaf is a float, or else a code for its canonical JSON.

    `data` has each row's first leaf. The few rows that hold lists have the rest in `_more`.
    """

    def __init__(self) -> None:
        self.data = Growing(np.int32)
        self._numbers = Growing(np.float64)
        self._more_rows, self._more_codes = Growing(np.int64), Growing(np.int32)
        self._more_numbers = Growing(np.float64)
        self._codes: dict[str, int] = {}
        self._strings: dict[str, int] = {}
        self._huge_integers: dict[int, int] = {}

    def extend(self, reached: Sequence[str]) -> None:
        distinct = list(dict.fromkeys(reached))
        coded = {}
        for text, values in zip(distinct, loads_each(distinct), strict=True):
            coded[text] = list(map(self._coded, leaves(values))) or [(0, math.nan)]
        rows = [coded[text] for text in reached]
        more = [(i, *leaf) for i, row in enumerate(rows, len(self.data)) for leaf in row[1:]]
        if more:
            targets = self._more_rows, self._more_codes, self._more_numbers
            for target, values in zip(targets, zip(*more, strict=True), strict=True):
                target.extend(values)
        self.data.extend([row[0][0] for row in rows])
        self._numbers.extend([row[0][1] for row in rows])

    def passing(self, test: Among | Compare) -> Mask:
        codes = self._passing_codes(test)
        mask = _passing(test, codes, self.data.view, self._numbers.view)
        if len(self._more_rows):
            more = _passing(test, codes, self._more_codes.view, self._more_numbers.view)
            mask[self._more_rows.view[more]] = True
        return mask

    def _passing_codes(self, test: Among | Compare) -> list[int]:
        if isinstance(test, Among):
            return [self._codes[value] for value in test.values if value in self._codes]
        ordered: dict[Any, int] = self._strings if type(test.bound) is str else self._huge_integers
        verdicts = map(COMPARISONS[test.operator], ordered, repeat(test.bound))
        return [code for code, passes in zip(ordered.values(), verdicts, strict=True) if passes]

    def _coded(self, leaf: Any) -> tuple[int, float]:
        if _is_float(leaf):
            return 0, leaf
        code = self._codes.setdefault(canonical(leaf), len(self._codes) + 1)
        if isinstance(leaf, str):
            self._strings[leaf] = code
        elif type(leaf) is int:
            self._huge_integers[leaf] = code
        return code, math.nan


def _is_float(value: Any) -> bool:
    return type(value) is float or (type(value) is int and float(value) == value)


def _passing(
    test: Among | Compare, passing_codes: list[int], codes: NDArray[Any], numbers: NDArray[Any]
) -> Mask:
    mask = _among(codes, passing_codes)
    if isinstance(test, Among):
        if wanted := list(filter(_is_float, map(loads, test.values))):
            mask |= _among(numbers, wanted)
    elif not isinstance(test.bound, str):
        compare, rounded = COMPARISONS[test.operator], float(test.bound)
        if rounded == test.bound:
            mask |= compare(numbers, rounded)
        else:
            mask |= np.where(
                numbers == rounded, compare(rounded, test.bound), compare(numbers, rounded)
            )
    return mask


def _among(column: NDArray[Any], values: Sequence[float]) -> Mask:
    wanted = np.array(values, column.dtype)
    if len(wanted) > 8:
        return np.isin(column, wanted)
    mask: Mask = column == wanted[0] if len(wanted) else np.zeros(len(column), bool)
    for value in wanted[1:]:
        mask |= column == value
    return mask
