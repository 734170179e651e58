"""Changing a stored memory, always through an event in its history."""

from robotmem.core.derived import covers, derive
from robotmem.core.history import applied, creation, next_event
from robotmem.core.records import Event, Memory
from robotmem.storage.sql.writer import Writer


def change(writer: Writer, memory: Memory, event: Event) -> Memory:
    is_first = memory.updated_at == memory.created_at
    writer.add_events(memory.id, [creation(memory), event] if is_first else [event])
    changed = applied(memory, event)
    writer.save_memory(changed, derive(changed))
    return changed


def release(writer: Writer, keeper_uuid: str) -> None:
    """Brings back the memories that were merged into a keeper."""
    for memory in writer.merged_into(keeper_uuid):
        _unmerge(writer, memory)


def release_if_uncovered(writer: Writer, memory: Memory) -> None:
    """Brings back a merged memory whose keeper no longer stands for it."""
    seen = {memory.uuid}
    link = memory
    while link.merged_into:
        keeper = writer.memory_by_uuid(link.merged_into)
        if keeper is None and not writer.is_purged(link.merged_into):
            return  # It is yet to arrive from another store.
        if not keeper or keeper.status == "forgotten" or keeper.uuid in seen:
            break
        if not covers(keeper, link):
            break
        seen.add(keeper.uuid)
        link = keeper
    else:
        return
    _unmerge(writer, link)


def _unmerge(writer: Writer, memory: Memory) -> None:
    for current in writer.locked_memories([memory.id]):
        if current.status == "merged":
            change(writer, current, next_event(current, "unmerged", None))
