"""`start_session`, `learn` and `save_perception`, alone or many in one transaction."""

import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from robotmem.core import inputs, results
from robotmem.core.annotation import annotate
from robotmem.core.derived import Derived, derive
from robotmem.core.documents import Document
from robotmem.core.duplicates import Duplicate, find_duplicate
from robotmem.core.errors import ValidationError
from robotmem.core.history import next_event
from robotmem.core.records import Memory, Session, Sighting, Version
from robotmem.operations.views import inferred
from robotmem.runtime import Runtime
from robotmem.storage.sql.writer import Writer

Entry: TypeAlias = inputs.Opening | inputs.Lesson | inputs.Perception


class _Draft(NamedTuple):
    version: Version
    vector: bytes | None
    at: int
    uuid: str


def record(
    runtime: Runtime, entries: Sequence[Entry], times: Sequence[int] = (), uuids: Sequence[str] = ()
) -> list[Any]:
    """Writes all of `entries` or none, each as of its instant in `times`, or else of now.

    With `uuids`, one for each entry, the call may be repeated: what is stored already is left out.
    """
    times = times or [runtime.now()] * len(entries)
    versions = {
        place: _version_of(entry)
        for place, entry in enumerate(entries)
        if not isinstance(entry, inputs.Opening)
    }
    encoder, vectors = runtime.encode([version.content for version in versions.values()])
    drafts = {
        place: _Draft(version, vector, times[place], uuids[place] if uuids else str(uuid.uuid4()))
        for (place, version), vector in zip(versions.items(), vectors, strict=True)
    }

    def write(writer: Writer) -> list[Any]:
        if encoder:
            encoder.claim(writer)
        # The first UUID makes a repeat wait for an attempt that is still committing.
        writer.lock(*(entry.session_id for entry in entries if entry.session_id), *uuids[:1])
        # A lesson that became a sighting is not found here, but no sighting is added twice.
        stored = writer.mentioned(uuids) if uuids else set()
        outcomes: dict[int, Any] = {}
        placed: dict[int, Memory] = {}
        for place, entry in enumerate(entries):
            if isinstance(entry, inputs.Opening):
                if not (uuids and writer.session(entry.session_id)):
                    outcomes[place] = _open(runtime, writer, entry, times[place])
            elif drafts[place].uuid not in stored:
                placed[place] = _placed(runtime, writer, entry, drafts[place])
        if (rate := runtime.settings.decay_rate) is not None:
            for collection in sorted({memory.collection for memory in placed.values()}):
                writer.keep_rate(collection, rate, times[-1])
        facts = {p: derive(m) for p, m in placed.items() if isinstance(entries[p], inputs.Lesson)}
        # All at once: batches that locked them one by one, in different orders, would deadlock.
        writer.lock_claims(each.claim_key or 0 for each in facts.values())
        for place, memory in placed.items():
            entry, vector = entries[place], drafts[place].vector
            if isinstance(entry, inputs.Lesson):
                outcomes[place] = _learn(writer, entry, memory, facts[place], vector)
            elif isinstance(entry, inputs.Perception):
                outcomes[place] = _perceive(writer, entry, memory, vector)
        return [outcomes[place] for place in sorted(outcomes)]

    return runtime.write(write)


def labelled(content: str, context: Document, given: inputs.Labels, is_fact: bool) -> Version:
    """What the caller did not say about a text is inferred. Only facts have a category."""
    annotation = annotate(content, context)
    return Version(
        content,
        context,
        given.category or (annotation.category if is_fact else None),
        annotation.tags if given.tags is None else given.tags,
        annotation.confidence if given.confidence is None else given.confidence,
    )


def _version_of(entry: inputs.Lesson | inputs.Perception) -> Version:
    if isinstance(entry, inputs.Lesson):
        return labelled(entry.insight, entry.context, entry, is_fact=True)
    return labelled(entry.description, entry.context, inputs.Labels(), is_fact=False)


def _open(
    runtime: Runtime, writer: Writer, opening: inputs.Opening, now: int
) -> results.SessionStarted:
    collection = opening.collection or runtime.settings.collection
    writer.add_session(Session(opening.session_id, collection, opening.context, now))
    return {
        "session_id": opening.session_id,
        "collection": collection,
        "active_memories_count": writer.active_count(collection),
    }


def _placed(runtime: Runtime, writer: Writer, scope: inputs.Scope, draft: _Draft) -> Memory:
    """The draft as a fact, at the next position of its session."""
    collection, session = runtime.scope(writer, scope)
    if session and session.ending:
        raise ValidationError(
            f"session_id: expected an open session, found {session.id}, which has ended. "
            "Start another."
        )
    return Memory(
        uuid=draft.uuid,
        collection=collection,
        perception_type=None,
        version=draft.version,
        metadata={},
        session_id=scope.session_id,
        position=writer.next_position(session) if session else 0,
        created_at=draft.at,
        updated_at=draft.at,
        accessed_at=draft.at,
    )


def _perceive(
    writer: Writer, perception: inputs.Perception, placed: Memory, vector: bytes | None
) -> results.PerceptionSaved:
    memory = replace(
        placed,
        perception_type=perception.perception_type,
        metadata=perception.metadata,
    )
    return {
        "memory_id": writer.add_memory(memory, derive(memory), vector, perception.data).id,
        "perception_type": perception.perception_type,
        "has_embedding": vector is not None,
    }


def _learn(
    writer: Writer, lesson: inputs.Lesson, memory: Memory, derived: Derived, vector: bytes | None
) -> results.Learned:
    if duplicate := find_duplicate(memory, vector, writer.locked_rivals(derived)):
        return _sighted(writer, duplicate, memory, lesson)
    return {
        "status": "created",
        "memory_id": writer.add_memory(memory, derived, vector, None).id,
        "auto_inferred": inferred(memory.version),
        "has_embedding": vector is not None,
    }


def _sighted(
    writer: Writer, duplicate: Duplicate, again: Memory, given: inputs.Labels
) -> results.Learned:
    memory, now = duplicate.existing, again.created_at
    writer.add_sighting(memory.id, Sighting(again.uuid, again.session_id, again.position, now))
    writer.touch({memory.id: writer.time_in(memory.collection, now)})
    # Labels that the caller chose are not dropped just because the lesson is known.
    known = memory.version
    version = replace(
        known,
        category=given.category or known.category,
        tags=tuple(dict.fromkeys(known.tags + (given.tags or ()))),
        confidence=max(known.confidence, given.confidence or 0.0),
    )
    if version != known:
        writer.change(memory, next_event(memory, "updated", now, version=version))
    return {
        "status": "duplicate",
        "memory_id": memory.id,
        "existing_id": memory.id,
        "method": duplicate.method,
        "similarity": duplicate.similarity,
        "auto_inferred": inferred(version),
        "has_embedding": writer.vector(memory.id) is not None,
    }
