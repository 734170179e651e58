"""`forget` and `restore`."""

from collections.abc import Callable

from robotmem.calls.runtime import Runtime, only_memory
from robotmem.core import inputs, results
from robotmem.core.derived import derive
from robotmem.core.errors import ValidationError
from robotmem.core.history import next_event
from robotmem.core.records import Memory
from robotmem.store.sql.writer import Writer
from robotmem.sync.deduplication import release, standing_for

# It sees the memory under the lock, just before a change, and may raise.
Check = Callable[[Memory], object]


def locked_for_editing(writer: Writer, memory_id: int) -> Memory:
    """An edit of a twin is one of the memory that it has become."""
    return standing_for(writer, only_memory(writer.locked_memories([memory_id]), memory_id))


def forget(
    runtime: Runtime, asked: inputs.Forgetting, check: Check = lambda memory: None
) -> results.Forgotten:
    now = runtime.now()

    def write(writer: Writer) -> None:
        memory = locked_for_editing(writer, asked.memory_id)
        if (memory.status, memory.reason) != ("forgotten", asked.reason):
            check(memory)
            writer.change(memory, next_event(memory, "forgotten", now, reason=asked.reason))
            release(writer, memory.uuid)

    runtime.write(write)
    return {"status": "forgotten", "memory_id": asked.memory_id, "reason": asked.reason}


def restore(
    runtime: Runtime, memory_id: int, check: Check = lambda memory: None
) -> results.Restored:
    now = runtime.now()

    def write(writer: Writer) -> None:
        memory = locked_for_editing(writer, memory_id)
        if memory.status != "active":
            check(memory)
            for holder, _ in writer.locked_rivals(derive(memory)) if memory.key else ():
                raise ValidationError(
                    f"memory_id: expected a memory whose key is free, found {memory.key!r}, which "
                    f"memory {holder.id} has now. Forget that first, or learn the value again."
                )
            writer.change(memory, next_event(memory, "restored", now))

    runtime.write(write)
    return {"status": "restored", "memory_id": memory_id}
