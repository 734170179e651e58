"""The records that a recall returns."""

from dataclasses import replace
from typing import Any, TypeAlias

from robotmem.core.records import Memory
from robotmem.core.times import iso
from robotmem.search.selection import Selection
from robotmem.storage.sql.reader import Reader

# In order, each with the keys that say how it was found.
Found: TypeAlias = list[tuple[Memory, dict[str, Any]]]


def fetched(reader: Reader, by_id: dict[int, dict[str, Any]]) -> Found:
    return [(memory, by_id[memory.id]) for memory in reader.memories(list(by_id))]


def replay(reader: Reader, selection: Selection, n: int | None) -> Found:
    """Each sighting of a session in its place. A key has the value that the session learned."""
    steps = reader.finder(selection).replay()[:n]
    memories = {m.id: m for m in reader.memories(list({step[0] for step in steps}))}
    changed = {(i, value) for i, _, value in steps if value != memories[i].version.value}
    earlier = {pair: reader.histories.version_with(*pair) for pair in changed}
    return [
        (
            replace(memories[i], version=earlier.get((i, value)) or memories[i].version),
            {"_seen_at": iso(at)},
        )
        for i, at, value in steps
    ]
