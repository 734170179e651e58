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


def locked_parts(writer: Writer, memory_id: int) -> list[Memory]:
    """What an edit changes: the memory, all parts of its episode, or what a twin has become."""
    parts = writer.locked_memories(writer.parts.with_all([memory_id]))
    return [standing_for(writer, only_memory(parts[:1], memory_id)), *parts[1:]]


def forget(
    runtime: Runtime, asked: inputs.Forgetting, check: Check = lambda memory: None
) -> results.Forgotten:
    now = runtime.now()

    def write(writer: Writer) -> None:
        memory, *later = locked_parts(writer, asked.memory_id)
        if (memory.status, memory.reason) != ("forgotten", asked.reason):
            check(memory)
            for part in (memory, *later):
                writer.change(part, next_event(part, "forgotten", now, reason=asked.reason))
            release(writer, memory.uuid)

    runtime.write(write)
    return {"status": "forgotten", "memory_id": asked.memory_id, "reason": asked.reason}


def restore(
    runtime: Runtime, memory_id: int, check: Check = lambda memory: None
) -> results.Restored:
    now = runtime.now()

    def write(writer: Writer) -> None:
        memory, *later = locked_parts(writer, memory_id)
        if memory.status != "active":
            check(memory)
            for holder, _ in writer.locked_rivals(derive(memory)) if memory.key else ():
                raise ValidationError(
                    f"memory_id: expected a memory whose key is free, found {memory.key!r}, which "
                    f"memory {holder.id} has now. Forget that first, or learn the value again."
                )
            for part in (memory, *later):
                writer.change(part, next_event(part, "restored", now))

    runtime.write(write)
    return {"status": "restored", "memory_id": memory_id}
