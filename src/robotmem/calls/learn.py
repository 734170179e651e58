"""`learn`, and `start_session` and `save_perception`, which may share its transaction.

A lesson may meet a memory: as the same lesson again, or as another value of its key.
"""

import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from robotmem.calls.outdating import links_to, may_replace, reinstate, replacing
from robotmem.calls.related import add_similar, subject_of
from robotmem.calls.runtime import Runtime
from robotmem.calls.views import learned
from robotmem.core import inputs, results
from robotmem.core.derived import Derived, Wording, derive, stands_for, valued, wording
from robotmem.core.duplicates import Duplicate, Rival, find_duplicate
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.history import next_event
from robotmem.core.labels import labelled, next_value, with_labels, with_links
from robotmem.core.records import Memory, Session, Sighting, Version
from robotmem.core.times import earliest_believed, latest_believed
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer

Entry: TypeAlias = inputs.Opening | inputs.Lesson | inputs.Perception


class _Draft(NamedTuple):
    entry: inputs.Entry
    uuid: str
    now: int
    version: Version
    wording: Wording
    vector: bytes | None = None


def record(
    runtime: Runtime, entries: Sequence[Entry], times: Sequence[int] = (), uuids: Sequence[str] = ()
) -> list[Any]:
    """Writes all of `entries` or none, as if called at their instants in `times`, or else now.

    With `uuids`, one for each entry, the call may be repeated: what is stored already is left out.
    The results are those of the sessions, and then those of the other entries.
    """
    batch = Batch(runtime, entries, times, uuids)
    written = runtime.write(batch.write)
    if uuids:  # Nobody reads a recorder's results.
        return written
    pairs = zip(written[len(batch.openings) :], batch.drafts, strict=True)
    subject = partial(subject_of, encoder=batch.encoder)
    if lessons := [(r, subject(d.version.content, d.vector)) for r, d in pairs if "similar" in r]:
        with suppress(StorageError):  # The write is done, so nothing may fail it.
            add_similar(runtime, lessons)
    return written


class Batch:
    """The work of `record`. All that takes time is done first, as others wait for a transaction."""

    def __init__(
        self, runtime: Runtime, entries: Sequence[Entry], times: Sequence[int], uuids: Sequence[str]
    ) -> None:
        self._runtime, self._uuids = runtime, uuids
        names = uuids or [str(uuid.uuid4()) for _ in entries]
        calls = list(zip(entries, names, times or [runtime.now()] * len(entries), strict=True))
        self.openings = [(e, now) for e, _, now in calls if isinstance(e, inputs.Opening)]
        drafts = [_draft(e, name, now) for e, name, now in calls if isinstance(e, inputs.Entry)]
        self.encoder, vectors = runtime.encode([draft.version.content for draft in drafts])
        self.drafts = [d._replace(vector=vector) for d, vector in zip(drafts, vectors, strict=True)]

    def write(self, writer: Writer) -> list[Any]:
        runtime, openings, drafts = self._runtime, self.openings, self.drafts
        if self.encoder:
            self.encoder.claim(writer)
        sessions = [opening.session_id for opening, _ in openings]
        sessions += [draft.entry.session_id for draft in drafts if draft.entry.session_id]
        # The first UUID makes a repeat wait for an attempt that is still committing.
        writer.lock(*sessions, *self._uuids[:1])
        if self._uuids:
            # A lesson that became a sighting is not found here, but no sighting is added twice.
            stored = writer.mentioned(self._uuids)
            openings = [each for each in openings if not writer.session(each[0].session_id)]
            drafts = [draft for draft in drafts if draft.uuid not in stored]

        started = [self._open(writer, *each) for each in openings]
        memories = [self._placed(writer, draft) for draft in drafts]
        if (rate := runtime.settings.decay_rate) is not None:
            for collection in sorted({memory.collection for memory in memories}):
                writer.keep_rate(collection, rate, drafts[-1].now)
        derived = [derive(m, draft.wording) for m, draft in zip(memories, drafts, strict=True)]
        # All at once: batches that locked them one by one, in different orders, would deadlock.
        writer.lock_claims(each.claim_key for each in derived if each.claim_key is not None)
        return [*started, *map(partial(_store, writer), drafts, memories, derived)]

    def _open(self, writer: Writer, opening: inputs.Opening, now: int) -> results.SessionStarted:
        collection = opening.collection or self._runtime.settings.collection
        at = now if opening.at is None else opening.at
        writer.add_session(Session(opening.session_id, collection, opening.context, at))
        return {
            "session_id": opening.session_id,
            "collection": collection,
            "active_memories_count": writer.active_count(collection),
        }

    def _placed(self, writer: Writer, draft: _Draft) -> Memory:
        """The draft at the next position of its session."""
        entry = draft.entry
        collection, session = open_scope(self._runtime, entry, writer)
        at = draft.now if entry.at is None else entry.at
        replaced = entry.replaces or () if isinstance(entry, inputs.Lesson) else ()
        return Memory(
            uuid=draft.uuid,
            collection=collection,
            perception_type=entry.perception_type if isinstance(entry, inputs.Perception) else None,
            version=with_links(draft.version, links_to(writer, replaced, collection)),
            metadata=entry.metadata if isinstance(entry, inputs.Perception) else {},
            session_id=entry.session_id,
            position=writer.next_position(session) if session else 0,
            created_at=at,
            updated_at=at,
            # A date that the caller gave is not an unset clock's, however early.
            accessed_at=at if entry.at is None else max(at, earliest_believed(draft.now)),
            key=entry.key if isinstance(entry, inputs.Lesson) else None,
            first_value=draft.version.value,
        )


def _store(
    writer: Writer, draft: _Draft, memory: Memory, derived: Derived
) -> results.Learned | results.PerceptionSaved:
    entry, vector = draft.entry, draft.vector
    if isinstance(entry, inputs.Perception):
        return {
            "memory_id": writer.add_memory(memory, derived, vector, entry.data).id,
            "perception_type": entry.perception_type,
            "has_embedding": vector is not None,
        }
    rivals = writer.locked_rivals(derived)
    if rivals and entry.key:
        result = _learn_value(writer, rivals[0], memory, entry, draft)
        (memory,) = writer.memories([result["memory_id"]])
    elif duplicate := find_duplicate(memory, vector, rivals):
        result, memory = _learn_again(writer, duplicate, memory, entry), duplicate.existing
    else:
        memory = writer.add_memory(memory, derived, vector, None)
        result = learned("created", memory, vector)
    if result["status"] != "outdated":
        result["may_replace"] = may_replace(writer, memory, latest_believed(draft.now))
    return result


def _draft(entry: inputs.Entry, name: str, now: int) -> _Draft:
    if isinstance(entry, inputs.Perception):
        version = labelled(entry.description, entry.context, is_fact=False)
    else:
        version = labelled(entry.insight, entry.context or {}, is_fact=True, given=entry)
        version = valued(version) if entry.key else version
    return _Draft(entry, name, now, version, wording(version, isinstance(entry, inputs.Lesson)))


def open_scope(runtime: Runtime, scope: inputs.Scope, reader: Reader) -> tuple[str, Session | None]:
    collection, session = runtime.scope(reader, scope)
    if session and session.ending:
        raise ValidationError(
            f"session_id: expected an open session, found {session.id}, which has ended. "
            "Start another."
        )
    return collection, session


def _learn_again(
    writer: Writer, duplicate: Duplicate, again: Memory, given: inputs.Labels
) -> results.Learned:
    memory = duplicate.existing
    _sight(writer, memory, again, memory.version.value)
    if replacing(writer, memory, again.version.replaces):  # What was replaced has come back.
        reinstate(writer, memory, again.created_at)
    version = with_links(with_labels(memory.version, given), again.version.replaces)
    if version != memory.version:
        event = next_event(memory, "updated", again.created_at, version=version)
        memory = writer.change(memory, event)
    return {
        **learned("duplicate", memory, writer.vector(memory.id)),
        "existing_id": memory.id,
        "method": duplicate.method,
        "similarity": duplicate.similarity,
    }


def _learn_value(
    writer: Writer, rival: Rival, new: Memory, lesson: inputs.Lesson, draft: _Draft
) -> results.Learned:
    memory, at, vector, now = rival[0], new.created_at, draft.vector, draft.now
    version = valued(next_value(memory.version, lesson.insight, lesson.context, lesson))
    # A key's new value replaces its former one anyway.
    links = tuple(each for each in new.version.replaces if each != memory.uuid)
    new = replace(new, version=replace(version, replaces=links))
    version = with_links(version, links)
    if stands_for(memory, new):
        duplicate = find_duplicate(new, vector, [rival]) or Duplicate(memory, "exact", 1.0)
        return _learn_again(writer, duplicate, new, lesson)
    last_seen = writer.feed.believed_last_seen(memory, now)
    if not _sight(writer, memory, new, version.value):  # A recorder's second attempt.
        return learned("outdated", memory, rival[1])
    # Without `at` it is the latest word, whatever the clocks say.
    if lesson.at is not None and at < last_seen <= latest_believed(now):
        writer.change(memory, next_event(memory, "noted", at, version=version))
        return learned("outdated", memory, rival[1])
    reinstate(writer, memory, now)  # What was replaced was the former value.
    changed = writer.change(memory, next_event(memory, "updated", at, version=version))
    writer.set_vector(memory.id, vector)
    return {**learned("updated", changed, vector), "old_content": memory.version.content}


def _sight(writer: Writer, memory: Memory, again: Memory, value: str) -> bool:
    """False if that sighting was there already."""
    at = again.created_at
    writer.touch({memory.id: at})
    return writer.add_sighting(
        memory.id, Sighting(again.uuid, again.session_id, again.position, at, value)
    )
