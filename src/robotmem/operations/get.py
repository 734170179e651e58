"""`get` and `history`: one memory, whole. Neither is an access."""

from robotmem.core import results
from robotmem.core.history import as_told, creation
from robotmem.core.payloads import decode_payload
from robotmem.core.records import Event, Memory, shown
from robotmem.core.times import iso
from robotmem.operations.views import MemoryViews, local_id
from robotmem.runtime import Runtime, only_memory
from robotmem.storage.sql.reader import Reader


def get(runtime: Runtime, memory_id: int) -> results.WholeMemory:
    def read(reader: Reader) -> results.WholeMemory:
        memory = only_memory(reader.memories([memory_id]), memory_id)
        payload = reader.payload(memory_id)
        unsaved = runtime.accesses.unsaved_for(memory_id, memory.accessed_at)
        views = MemoryViews(
            reader, runtime.accesses, reader.decay(memory.collection, runtime.now())
        )
        return {
            **views.memory(memory),
            "data": None if payload is None else decode_payload(payload),
            "metadata": memory.metadata,
            "has_embedding": reader.vector(memory_id) is not None,
            "original_confidence": memory.version.confidence,
            "updated_at": iso(as_told(_events(reader, memory))[-1][1]),
            "accessed_at": iso(max(memory.accessed_at, unsaved)),
        }

    return runtime.store.read(read)


def history(runtime: Runtime, memory_id: int) -> list[results.HistoryEntry]:
    def read(reader: Reader) -> list[results.HistoryEntry]:
        memory = only_memory(reader.memories([memory_id]), memory_id)
        return [
            {
                "action": action,
                "at": iso(at),
                "content": event.version.content,
                "context": event.version.context,
                "category": event.version.category,
                "tags": list(event.version.tags),
                "confidence": event.version.confidence,
                "reason": reason,
                "merged_into": local_id(reader, event.merged_into),
            }
            for event, at in as_told(_events(reader, memory))
            for action, reason in [shown(event.action, event.reason)]
        ]

    return runtime.store.read(read)


def _events(reader: Reader, memory: Memory) -> list[Event]:
    has_changed = memory.updated_at != memory.created_at
    return (reader.events(memory.id) if has_changed else []) or [creation(memory)]
