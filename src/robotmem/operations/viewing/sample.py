"""A few records that show what a collection's contexts hold. It needs no index."""

from robotmem.core.records import Memory, Session
from robotmem.runtime import Runtime
from robotmem.search.finder import Selection
from robotmem.storage.sql.reader import Reader

_NEWEST = 100
_SESSIONS = 16
_STEPS = 12


def sample(runtime: Runtime, collection: str | None) -> tuple[list[Session], list[Memory]]:
    """The newest memories, and the first steps of sessions from all over the store's life."""
    name = collection or runtime.settings.collection

    def read(reader: Reader) -> tuple[list[Session], list[Memory]]:
        ids = reader.finder(Selection(name)).newest(_NEWEST).tolist()
        rows = reader.survey.session_times(name, None)
        keys = [row[0] for row in rows[:: len(rows) // _SESSIONS + 1]]
        for key in keys:
            ids += [step[0] for step in reader.finder(Selection(name, None, key)).replay()[:_STEPS]]
        return [session for session, _ in reader.survey.sessions(keys)], reader.memories(ids)

    return runtime.store.read(read)
