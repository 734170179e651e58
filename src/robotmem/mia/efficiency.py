"""How efficient a trajectory was."""

import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from robotmem.core.documents import refusal
from robotmem.mia import inputs

_SEARCH = re.compile(r"(?<!re)search|look.?up|retriev|quer[yi]|搜|检索|查[询找]", re.IGNORECASE)
# The keys under which agents record what a step did.
_ACTION_KEYS = ("action", "tool", "type", "name", "kind", "step")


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
        score = 4 * _thrift(self.search_count) + 3 * _thrift(self.step_count) + 3 * self.success
        return self.success, score / 10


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
        searches = sum(map(_is_search, execution))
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


def _is_search(step: object) -> bool:
    if not isinstance(step, dict):
        return isinstance(step, str) and bool(_SEARCH.search(step))
    # What a step found may mention a search, so only the keys that name its action are read.
    actions = [step[key] for key in _ACTION_KEYS if isinstance(step.get(key), str)]
    return any(map(_SEARCH.search, actions or step))
