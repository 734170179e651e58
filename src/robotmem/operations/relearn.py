"""A `learn` that meets a memory: the same lesson again, or another value of its key."""

from dataclasses import replace

from robotmem.core import inputs, results
from robotmem.core.clocks import latest_believed
from robotmem.core.derived import stands_for, valued
from robotmem.core.duplicates import Duplicate, find_duplicate
from robotmem.core.history import next_event
from robotmem.core.labels import next_value, with_labels
from robotmem.core.records import Memory, Sighting
from robotmem.operations.views import learned
from robotmem.storage.sql.writer import Writer


def learn_again(
    writer: Writer, duplicate: Duplicate, again: Memory, given: inputs.Labels
) -> results.Learned:
    memory = duplicate.existing
    _sight(writer, memory, again, memory.version.value)
    version = with_labels(memory.version, given)
    if version != memory.version:
        event = next_event(memory, "updated", again.created_at, version=version)
        memory = writer.change(memory, event)
    return {
        **learned("duplicate", memory, writer.vector(memory.id)),
        "existing_id": memory.id,
        "method": duplicate.method,
        "similarity": duplicate.similarity,
    }


def learn_value(
    writer: Writer,
    rival: tuple[Memory, bytes | None],
    new: Memory,
    vector: bytes | None,
    lesson: inputs.Lesson,
    now: int,
) -> results.Learned:
    memory, at = rival[0], new.created_at
    version = valued(next_value(memory.version, lesson.insight, lesson.context, lesson))
    new = replace(new, version=version)
    if stands_for(memory, new):
        duplicate = find_duplicate(new, vector, [rival]) or Duplicate(memory, "exact", 1.0)
        return learn_again(writer, duplicate, new, lesson)
    last_seen = writer.feed.believed_last_seen(memory, now)
    if not _sight(writer, memory, new, version.value):  # A recorder's second attempt.
        return learned("outdated", memory, rival[1])
    # Without `at` it is the latest word, whatever the clocks say.
    if lesson.at is not None and at < last_seen <= latest_believed(now):
        writer.change(memory, next_event(memory, "noted", at, version=version))
        return learned("outdated", memory, rival[1])
    changed = writer.change(memory, next_event(memory, "updated", at, version=version))
    writer.set_vector(memory.id, vector)
    return {**learned("updated", changed, vector), "old_content": memory.version.content}


def _sight(writer: Writer, memory: Memory, again: Memory, value: str) -> bool:
    """False if that sighting was there already."""
    at = again.created_at
    writer.touch({memory.id: writer.time_in(memory.collection, at)})
    return writer.add_sighting(
        memory.id, Sighting(again.uuid, again.session_id, again.position, at, value)
    )
