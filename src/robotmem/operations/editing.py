"""`forget`, `restore`, `update` and `purge`."""

from collections.abc import Sequence
from dataclasses import replace

from robotmem.core import inputs, results
from robotmem.core.errors import ValidationError
from robotmem.core.history import next_event
from robotmem.core.records import Memory
from robotmem.operations.changes import change, release, standing_for
from robotmem.operations.recording import labelled
from robotmem.operations.runtime import Runtime, only_memory
from robotmem.operations.views import inferred
from robotmem.storage.sql.writer import Writer


def forget(runtime: Runtime, asked: inputs.Forgetting) -> results.Forgotten:
    now = runtime.now()

    def write(writer: Writer) -> None:
        memory = _locked(writer, asked.memory_id)
        if (memory.status, memory.reason) != ("forgotten", asked.reason):
            change(writer, memory, next_event(memory, "forgotten", now, reason=asked.reason))
            release(writer, memory.uuid)

    runtime.write(write)
    return {"status": "forgotten", "memory_id": asked.memory_id, "reason": asked.reason}


def restore(runtime: Runtime, memory_id: int) -> results.Restored:
    now = runtime.now()

    def write(writer: Writer) -> None:
        memory = _locked(writer, memory_id)
        if memory.status != "active":
            change(writer, memory, next_event(memory, "restored", now))

    runtime.write(write)
    return {"status": "restored", "memory_id": memory_id}


def update(runtime: Runtime, asked: inputs.Rewrite) -> results.Updated:
    now = runtime.now()
    encoder, (vector,) = runtime.encode([asked.new_content])

    def write(writer: Writer) -> results.Updated:
        memory = _locked(writer, asked.memory_id)
        if memory.status == "forgotten":
            raise ValidationError(
                f"memory_id: expected a memory that is not forgotten, found {memory.id}, forgotten "
                f"because of {memory.reason!r}. Restore it first."
            )
        old = memory.version
        context = old.context if asked.context is None else asked.context
        version = labelled(asked.new_content, context, asked, memory.type == "fact")
        if asked.confidence is None:
            version = replace(version, confidence=old.confidence)
        if encoder:
            encoder.claim(writer)
        change(writer, memory, next_event(memory, "updated", now, version=version))
        writer.set_vector(memory.id, vector)
        writer.touch({memory.id: now})
        release(writer, memory.uuid)
        return {
            "status": "updated",
            "memory_id": memory.id,
            "old_content": old.content,
            "new_content": version.content,
            "auto_inferred": inferred(version),
            "has_embedding": vector is not None,
        }

    return runtime.write(write)


def purge(runtime: Runtime, memory_ids: Sequence[int]) -> results.PurgedMemories:
    def write(writer: Writer) -> None:
        uuids = [_locked(writer, memory_id).uuid for memory_id in memory_ids]
        for uuid in uuids:
            writer.purge(uuid)
        for uuid in uuids:
            release(writer, uuid)

    runtime.write(write)
    runtime.store.scrub()
    return {"status": "purged", "count": len(memory_ids)}


def _locked(writer: Writer, memory_id: int) -> Memory:
    return standing_for(writer, only_memory(writer.locked_memories([memory_id]), memory_id))
