"""What ties a memory to its keeper, and when that is undone.

A memory is merged in two ways. Consolidation lets a keeper stand for it while the keeper covers
it. A twin is the same lesson learned in another store: it shares its keeper's fate for good.
"""

from robotmem.core.derived import stands_for
from robotmem.core.history import next_event
from robotmem.core.records import Memory
from robotmem.runtime import only_memory
from robotmem.storage.sql.writer import Writer


def standing_for(writer: Writer, memory: Memory) -> Memory:
    """The memory that a twin has become, locked. Any other memory stands for itself."""
    seen = {memory.uuid}
    while (
        memory.status == "twin" and (keeper := _keeper(writer, memory)) and keeper.uuid not in seen
    ):
        seen.add(keeper.uuid)
        memory = keeper
    return memory


def release(writer: Writer, keeper_uuid: str) -> None:
    """Brings back what was consolidated into a keeper, or into one of its twins."""
    for memory in _merged_into(writer, keeper_uuid):
        if memory.status == "twin":
            release(writer, memory.uuid)
        else:
            _unmerge(writer, memory)


def settle(writer: Writer, memory: Memory) -> None:
    """After news of a memory from another store: undoes the merges that no longer hold."""
    seen: set[int] = set()
    waiting = [memory]
    while waiting:
        seen.add((memory := waiting.pop()).id)
        # Settling another may have changed it.
        if memory.merged_into:
            for current in writer.memories([memory.id]):
                _settle_link(writer, current)
        waiting += [m for m in _merged_into(writer, memory.uuid) if m.id not in seen]


def _settle_link(writer: Writer, memory: Memory) -> None:
    keeper = _keeper(writer, memory)
    if keeper is None:  # It is yet to arrive, or it was purged and this is to follow.
        return
    if _leads_back(writer, memory, keeper):
        _unmerge(writer, memory)
    elif memory.status != "twin":
        keeper = standing_for(writer, keeper)
        if keeper.status == "forgotten" or _have_parted(writer, keeper, memory):
            _unmerge(writer, memory)


def _have_parted(writer: Writer, keeper: Memory, memory: Memory) -> bool:
    """Only an edit parts them. Whoever merged them may have had other rules of sameness."""
    return not stands_for(keeper, memory) and any(
        (event.version.content, event.version.context)
        != (each.version.content, each.version.context)
        for each in (keeper, memory)
        for event in writer.histories.events(each.id)
    )


def _leads_back(writer: Writer, memory: Memory, keeper: Memory | None) -> bool:
    """Two stores may each have merged one memory into the other."""
    seen: set[str] = set()
    while keeper and keeper.uuid not in seen:
        seen.add(keeper.uuid)
        keeper = _keeper(writer, keeper)
    return memory.uuid in seen


def _keeper(writer: Writer, memory: Memory) -> Memory | None:
    if memory.merged_into is None:
        return None
    writer.lock(memory.merged_into)
    return writer.memory_by_uuid(memory.merged_into)


def _merged_into(writer: Writer, keeper_uuid: str) -> list[Memory]:
    ids = [memory.id for memory in writer.merged_into(keeper_uuid)]
    locked = writer.locked_memories(ids) if ids else []
    return [memory for memory in locked if memory.merged_into == keeper_uuid]


def _unmerge(writer: Writer, memory: Memory) -> None:
    writer.change(memory, next_event(memory, "unmerged", None))


def locked_for_editing(writer: Writer, memory_id: int) -> Memory:
    return standing_for(writer, only_memory(writer.locked_memories([memory_id]), memory_id))
