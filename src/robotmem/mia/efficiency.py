"""How efficient a trajectory was."""

from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from robotmem.core.documents import refusal
from robotmem.mia import inputs
from robotmem.mia.traces import searches_in


class Efficiency(NamedTuple):
    """A count is `None` when the trajectory does not tell."""

    search_count: int | None
    step_count: int | None
    success: bool

    @property
    def score(self) -> float:
        return float(self.standing[1])

    @property
    def standing(self) -> tuple[bool, Fraction]:
        """Higher is better. Exact, so that one step fewer wins however many steps there are."""
        return self.success, _score(*self)


@lru_cache(4096)
def _score(searches: int | None, steps: int | None, success: bool) -> Fraction:
    return (4 * _thrift(searches) + 3 * _thrift(steps) + 3 * success) / 10


def _thrift(count: int | None) -> Fraction:
    # An unknown count earns nothing, or a bare plan would oust every measured trajectory.
    return Fraction(0) if count is None else Fraction(1, 1 + count)


def efficiency_of(record: Mapping[str, Any]) -> Efficiency:
    given = _optional(record, "efficiency", dict, "an object") or {}
    execution = _optional(record, "execution", list, "a list of steps")
    steps = _optional(record, "steps", list, "a list of steps")
    searches, count = given.get("search_count"), given.get("step_count")
    if searches is not None:
        searches = inputs.count("efficiency.search_count", searches)
    elif execution is not None:
        searches = sum(map(searches_in, execution))
    if count is not None:
        count = inputs.count("efficiency.step_count", count)
    elif execution is not None or steps:
        count = len(steps if execution is None else execution)
    verdicts = [_optional(part, "success", bool, "true or false") for part in (record, given)]
    if verdicts == [None, None] and execution and isinstance(execution[-1], dict):
        verdicts = [execution[-1].get("success")]
    return Efficiency(searches, count, not any(verdict is False for verdict in verdicts))


def _optional(record: Mapping[str, Any], key: str, kind: type, expected: str) -> Any:
    value = record.get(key)
    if value is not None and not isinstance(value, kind):
        raise refusal((key,), expected, value)
    return value
