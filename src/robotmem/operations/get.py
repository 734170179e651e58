"""`get` and `history`: one memory, whole. Neither is an access."""

from collections.abc import Callable, Sequence
from typing import Any

from robotmem.core import inputs, results
from robotmem.core.history import as_told, creation
from robotmem.core.payloads import decode_payload, filled, outline, refusing_damage
from robotmem.core.records import Event, Memory, shown
from robotmem.core.series import DATA, only
from robotmem.core.times import iso
from robotmem.operations.views import MemoryViews, local_id
from robotmem.runtime import Runtime, only_memory
from robotmem.storage.sql.reader import Reader


def get(runtime: Runtime, asked: inputs.Fetch) -> results.WholeMemory:
    memory_id = asked.memory_id

    def read(reader: Reader) -> results.WholeMemory:
        memory = only_memory(reader.memories([memory_id]), memory_id)
        data, unknown = _data(reader, memory_id, asked.keys)
        unsaved = runtime.accesses.unsaved_for(memory_id, memory.accessed_at)
        views = MemoryViews(
            reader, runtime.accesses, reader.decay(memory.collection, runtime.now())
        )
        whole: results.WholeMemory = {
            "unknown_paths": unknown,
            **views.memory(memory),
            "data": data,
            "metadata": memory.metadata,
            "has_embedding": reader.vector(memory_id) is not None,
            "original_confidence": memory.version.confidence,
            "updated_at": iso(as_told(_events(reader.histories.last_dated_events, memory))[-1][1]),
            "accessed_at": iso(max(memory.accessed_at, unsaved)),
        }
        if asked.keys is None:
            del whole["unknown_paths"]
        return whole

    return runtime.store.read(read)


def _data(reader: Reader, memory_id: int, keys: Sequence[str] | None) -> tuple[Any, list[str]]:
    """The data, or what `keys` name of it, and those of them that name nothing."""
    if keys is None:
        payload = reader.payloads.whole(memory_id)
        return None if payload is None else decode_payload(payload), []
    for _, head in reader.payloads.heads([memory_id]):
        with refusing_damage():
            data, paths = outline(head), {key: key.removeprefix(f"{DATA}.") for key in keys}
            unknown = [key for key, path in paths.items() if not only(data, {path})]
            read = reader.payloads.reading(memory_id, head)
            return filled(only(data, set(paths.values())), read), unknown
    return None, list(dict.fromkeys(keys))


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
            for event, at in as_told(_events(reader.histories.events, memory))
            for action, reason in [shown(event.action, event.reason)]
        ]

    return runtime.store.read(read)


def _events(read: Callable[[int], list[Event]], memory: Memory) -> list[Event]:
    has_changed = memory.updated_at != memory.created_at
    return (read(memory.id) if has_changed else []) or [creation(memory)]
