"""Moving a collection's decay on, and counting the memories that this lowers."""

import numpy as np

from robotmem.core.decay import Decay
from robotmem.core.times import DAY
from robotmem.index.finder import IndexFinder
from robotmem.index.follower import Finders
from robotmem.runtime import Runtime
from robotmem.search.evidence import Ids
from robotmem.search.selection import Selection
from robotmem.storage.sql.connection import Cursor
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer

# The database counts memories one by one. In this time 2% of them age by a day.
_SHORT_PAUSE = DAY // 50


class DecayStep:
    """Make it before the write. After a long pause it counts in the index, if that is ready."""

    def __init__(self, runtime: Runtime, collection: str, before: Decay, after: Decay) -> None:
        self._runtime, self._collection = runtime, collection
        self._before, self._after = before, after
        is_small = before.rate == after.rate and after.as_of - before.as_of < _SHORT_PAUSE
        self._foreseen = None if is_small else runtime.search(self._foresee)

    def take(self, writer: Writer) -> int:
        """Returns how many memories it lowered."""
        writer.lock(f"decay {self._collection}")
        writer.save_accesses(self._runtime.accesses.unsaved())
        before = writer.decay(self._collection)
        if self._foreseen and before == self._before:
            lowered = self._corrected(writer, *self._foreseen)
        else:
            lowered = writer.count_lowered(self._collection, before, self._after)
        writer.set_decay(self._collection, self._after)
        return lowered

    def _foresee(self, reader: Reader, finders: Finders) -> tuple[Ids, Cursor] | None:
        finder = finders(Selection(self._collection, decay=self._before))
        if isinstance(finder, IndexFinder):
            return finder.lowered_by(self._after), reader.cursor()
        return None

    def _corrected(self, reader: Reader, foreseen: Ids, cursor: Cursor) -> int:
        """What has changed since `cursor` is judged again."""
        changes = reader.feed.changes(cursor)
        changed = [*changes.edited, *changes.purged, *(i for i, _ in changes.accessed)]
        lowered = sum(
            self._after.of(m.version, m.accessed_at) < self._before.of(m.version, m.accessed_at)
            for m in reader.memories(changed)
            if m.status == "active" and m.collection == self._collection
        )
        return lowered + int(np.count_nonzero(np.isin(foreseen, changed, invert=True)))
