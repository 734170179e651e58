"""When one memory was seen, and what has outdated it."""

from typing import NamedTuple

from robotmem.core import results
from robotmem.core.clocks import latest_believed
from robotmem.operations.outdating import newer_than
from robotmem.operations.views import MemoryViews
from robotmem.runtime import Runtime, only_memory
from robotmem.storage.sql.reader import Reader


class Seen(NamedTuple):
    at: int
    session_id: str | None
    outcome_score: float | None
    # False for a former value of its key.
    is_current: bool


class Story(NamedTuple):
    """The oldest sighting comes first, and the newest of what outdates it."""

    sightings: list[Seen]
    newer: list[results.MemoryView]


def story(runtime: Runtime, memory_id: int) -> Story:
    now = runtime.now()

    def read(reader: Reader) -> Story:
        memory = only_memory(reader.memories([memory_id]), memory_id)
        chain = newer_than(reader, [memory], latest_believed(now)).get(memory.id, [])
        views = MemoryViews(reader, runtime.accesses, reader.decay(memory.collection, now))
        return Story(
            [
                Seen(at, session_id, score, value == memory.version.value)
                for at, session_id, score, value in reader.survey.sightings_of(memory.id)
            ],
            [views.memory(later) for later in reader.memories([f.stated.id for f in chain])],
        )

    return runtime.store.read(read)
