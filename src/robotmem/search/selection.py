"""Which memories a recall may return. Each backend and the index compile this."""

from collections.abc import Set
from dataclasses import field
from typing import Any

import numpy as np

from robotmem.core.clocks import EARLIEST, LATEST, latest_believed
from robotmem.core.decay import Decay
from robotmem.core.filters import Filter
from robotmem.core.frozen import frozen
from robotmem.search.evidence import Floats, Ids


@frozen
class Selection:
    collection: str
    filter: Filter | None = None
    session_key: int | None = None
    min_confidence: float = 0.0
    since: int | None = None
    until: int | None = None
    decay: Decay = field(default_factory=Decay)
    # Decayed memories whose latest access is not saved yet. They have their original confidence.
    restored: Set[int] = frozenset()
    # Leaves out the memories that only the session with this key has seen.
    seen_outside: int | None = None
    # What consolidation has merged is no result of a search, but it is still evidence.
    with_merged: bool = False

    @property
    def horizon(self) -> int:
        """A sighting after this is from a wrong clock, and makes no memory recent."""
        limit = latest_believed(self.decay.now)
        return LATEST if max(self.since or 0, self.until or 0) > limit else limit

    @property
    def window(self) -> tuple[int, int]:
        """A memory passes if it was seen or updated from the first instant to the last."""
        since, until = self.since, self.until
        return EARLIEST if since is None else since, LATEST if until is None else until

    def confidence(self, ids: Ids, original: Any, accessed_at: Any, protected: Any) -> Floats:
        """The confidence that these memories have now."""
        current: Floats = self.decay.apply(original, accessed_at, protected)
        if len(self.restored) >= len(ids):
            return np.where([i in self.restored for i in ids.tolist()], original, current)
        if self.restored:
            return np.where(np.isin(ids, tuple(self.restored)), original, current)
        return current
