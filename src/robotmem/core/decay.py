"""How confidence fades while a memory goes unread."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from robotmem.core.records import Version
from robotmem.core.times import DAY

PROTECTED_FLOOR = 0.5


@dataclass(frozen=True, slots=True)
class Decay:
    """A collection's decay as of its latest `end_session`."""

    as_of: int = 0
    rate: float = 0.0

    def apply(self, confidence: Any, accessed_at: Any, protected: Any) -> Any:
        """For one memory or arrays of them. Pass the original confidence, so it never compounds."""
        idle_days = np.maximum((self.as_of - accessed_at) // DAY, 0)
        floor = np.minimum(confidence, PROTECTED_FLOOR) * protected
        return np.maximum(confidence * _powers(1.0 - self.rate, idle_days), floor)

    def of(self, version: Version, accessed_at: int) -> float:
        if self.as_of - accessed_at < DAY:
            return version.confidence
        return float(self.apply(version.confidence, accessed_at, version.protected))

    def safe_from(self, confidence: float, minimum: float) -> int:
        """A memory this confident and accessed since this instant is surely not below `minimum`."""
        days = math.log(minimum / confidence) / math.log1p(-self.rate) if 0 < self.rate < 1 else 0
        return self.as_of - int(min(max(days - 1, 0), 1e6) + 1) * DAY + 1


def _powers(base: float, exponents: Any) -> Any:
    """Many memories share few ages, and looking a power up is quicker than working it out."""
    if exponents.size > 1000 and (most := int(exponents.max())) < exponents.size:
        return (base ** np.arange(most + 1)).take(exponents)
    return base**exponents
