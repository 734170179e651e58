"""What the end of a session does to the decay of its collection."""

from robotmem.calls.runtime import Runtime
from robotmem.core.clocks import SET_FROM
from robotmem.core.decay import Decay, Rate
from robotmem.core.times import DAY
from robotmem.search.finder import Selection
from robotmem.store.contract import repeatable
from robotmem.store.sql.writer import Writer

# The database counts memories one by one. In this time 2% of them age by a day.
_SHORT_PAUSE = DAY // 50
_MOST_ADOPTED = 10_000


class Ageing:
    """Make it before the write, which is spared whatever may take long."""

    @repeatable
    def __init__(self, runtime: Runtime, collection: str, at: int, now: int) -> None:
        self._runtime, self._collection, self._at, self._now = runtime, collection, at, now
        with runtime.store.snapshot() as reader:
            before = reader.decay(collection, now)
            after = self._after(before, reader.rate(collection).changed(self._chosen, now))
            self._adopted = reader.never_accessed(collection, after, _MOST_ADOPTED)
        self._counts: dict[tuple[Decay, Decay], int] = {}
        if before.rate != after.rate or after.as_of - before.as_of >= _SHORT_PAUSE:
            runtime.save_accesses()
            with runtime.snapshot() as (_, finder_of):
                finder = finder_of(Selection(collection, decay=before))
                self._counts[before, after] = finder.count_lowered(after)

    def apply(self, writer: Writer) -> tuple[Decay, Rate, int]:
        """The decay and the rate from now on, and how many memories that lowers."""
        collection = self._collection
        writer.lock(f"decay {collection}")
        before = writer.decay(collection, self._now)
        rate = writer.keep_rate(collection, self._chosen, self._now)
        after = self._after(before, rate)
        lowered = self._counts.get((before, after))
        if lowered is None:
            writer.save_accesses(self._runtime.accesses.unsaved())
            lowered = writer.finder(Selection(collection, decay=before)).count_lowered(after)
        # What only wrong clocks have seen begins to age now.
        writer.save_accesses(dict.fromkeys(self._adopted, after.now))
        if self._now >= SET_FROM:
            writer.note_time(collection, self._now)
        return after, rate, lowered

    @property
    def _chosen(self) -> float | None:
        return self._runtime.settings.decay_rate

    def _after(self, before: Decay, rate: Rate) -> Decay:
        is_latest = before.as_of <= self._at <= before.now
        return Decay(self._at, rate.value, before.now) if is_latest else before
