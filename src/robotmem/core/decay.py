"""How confidence fades while a memory goes unread."""

import math
from dataclasses import field
from typing import Any, NamedTuple

import numpy as np

from robotmem.core.records import frozen
from robotmem.core.times import ACCESS_PERIOD, DAY, earliest_believed, latest_believed

_DEFAULT_RATE = 0.01
PROTECTED_FLOOR = 0.5


class Rate(NamedTuple):
    """A collection's `decay_rate`, and when it was set: 0 if it never was."""

    value: float = _DEFAULT_RATE
    set_at: int = 0

    def changed(self, value: float | None, now: int) -> "Rate":
        if value is None or (self.set_at and value == self.value):
            return self
        return Rate(value, max(now, self.set_at + 1))


@frozen
class Decay:
    """A collection's decay as of its latest `end_session` by the clock that says `now`."""

    as_of: int = 0
    rate: float = 0.0
    now: int = field(default=0, compare=False)

    @property
    def believed(self) -> tuple[int, int]:
        """The first and last instant at which an access counts. Without one, nothing decays."""
        return earliest_believed(self.as_of), latest_believed(self.now, ACCESS_PERIOD)

    def apply(self, confidence: Any, accessed_at: Any, protected: Any) -> Any:
        """For one memory or arrays of them. Pass the original confidence, so it never compounds."""
        idle_days = np.maximum((self.as_of - accessed_at) // DAY, 0)
        idle_days *= accessed_at >= self.believed[0]
        floor = np.minimum(confidence, PROTECTED_FLOOR) * protected
        return np.maximum(confidence * _powers(1.0 - self.rate, idle_days), floor)

    def safe_from(self, confidence: float, minimum: float) -> int:
        """A memory this confident and accessed since this instant is surely not below `minimum`."""
        days = math.log(minimum / confidence) / math.log1p(-self.rate) if 0 < self.rate < 1 else 0
        return self.as_of - int(min(max(days - 1, 0), 1e6) + 1) * DAY + 1


def _powers(base: float, exponents: Any) -> Any:
    """Many memories share few ages, and looking a power up is quicker than working it out."""
    if exponents.size > 1000 and (most := int(exponents.max())) < exponents.size:
        return (base ** np.arange(most + 1)).take(exponents)
    return base**exponents
