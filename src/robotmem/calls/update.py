"""Editing: `update`, `update_session`, `forget` and `restore`."""

from collections.abc import Callable
from dataclasses import replace

from robotmem.calls.outdating import links_to, replacing
from robotmem.calls.runtime import Runtime, find_session, only_memory
from robotmem.calls.views import inferred
from robotmem.core import inputs, results, sessions
from robotmem.core.derived import derive
from robotmem.core.errors import ValidationError
from robotmem.core.history import next_event
from robotmem.core.labels import revised
from robotmem.core.records import Memory, Session, Version
from robotmem.store.sql.parts import first_step
from robotmem.store.sql.writer import Writer
from robotmem.sync.deduplication import release, standing_for


def update(runtime: Runtime, asked: inputs.Rewrite) -> results.Updated:
    now = runtime.now()
    encoder, (vector,) = runtime.encode([asked.new_content])

    def write(writer: Writer) -> results.Updated:
        memory = locked_for_update(writer, asked.memory_id)
        old = memory.version
        version = revised(old, asked.new_content, asked.context, asked, memory.type == "fact")
        if asked.replaces is not None:
            version = replace(version, replaces=links_to(writer, asked.replaces, memory.collection))
            for later in replacing(writer, memory, version.replaces):
                raise ValidationError(
                    f"replaces: expected no memory that replaces this one, found {later}, which "
                    "does. Undo that first, by an update with replaces=[]."
                )
        if encoder:
            encoder.claim(writer)
        for part in rewrite(writer, memory, version, now):
            writer.set_vector(part, vector)
        return {
            "status": "updated",
            "memory_id": memory.id,
            "old_content": old.content,
            "new_content": version.content,
            "auto_inferred": inferred(version),
            "has_embedding": vector is not None,
        }

    return runtime.write(write)


def locked_for_update(writer: Writer, memory_id: int) -> Memory:
    memory = locked_parts(writer, memory_id)[0]
    if memory.status == "forgotten":
        raise ValidationError(
            f"memory_id: expected a memory that is not forgotten, found {memory.id}, forgotten "
            f"because of {memory.reason!r}. Restore it first."
        )
    return memory


def rewrite(writer: Writer, memory: Memory, version: Version, now: int) -> list[int]:
    """It returns the ids that have the new text, which are several for an episode in parts."""
    later = locked_parts(writer, memory.id)[1:] if memory.perception_type else []
    for part in later:
        own = replace(_as_part(version, part), replaces=())
        writer.change(part, next_event(part, "updated", now, version=own))
    version = _as_part(version, memory) if later else version
    writer.change(memory, next_event(memory, "updated", now, version=version))
    _rescore(writer, memory, version, now)
    writer.touch({memory.id: now})
    release(writer, memory.uuid)
    return [part.id for part in (memory, *later)]


def _as_part(version: Version, part: Memory) -> Version:
    """A part keeps its `first_step`, which holds its episode together."""
    facts = version.context.get("trajectory")
    facts = (facts if isinstance(facts, dict) else {}) | {"first_step": first_step(part)}
    return replace(version, context=version.context | {"trajectory": facts})


def _rescore(writer: Writer, memory: Memory, version: Version, now: int) -> None:
    """To edit a trajectory's success is to relabel its episode."""
    old, new = (
        sessions.flags_in(each.context).get(sessions.EPISODE_FLAG)
        for each in (memory.version, version)
    )
    if memory.session_id and new is not None and new != old:
        writer.lock(memory.session_id)
        session = writer.session(memory.session_id)
        if session and session.ending and sessions.has_succeeded(session) != new:
            rescored = sessions.with_score(session, session.ending, float(new), now)
            writer.relabel_session(rescored)
            writer.follow_score(rescored, session)


def update_session(
    runtime: Runtime, asked: inputs.Relabelling, clears_score: bool = False
) -> results.SessionUpdated:
    """`clears_score` is for undoing a first score."""
    now, labels = runtime.now(), asked.labels
    if asked.outcome_score is None and asked.context is None and not (labels or clears_score):
        raise ValidationError("Expected an outcome_score, labels or a context, found neither.")

    def write(writer: Writer) -> results.SessionUpdated:
        writer.lock(asked.session_id)
        old = new = find_session(writer, asked.session_id)
        if asked.context is not None:
            new = sessions.with_context(new, asked.context, now)
        if labels:
            new = sessions.with_labels(new, labels, now)
        score = _score(asked, old)
        if old.ending and (score is not None or clears_score):
            new = sessions.with_score(new, old.ending, score, now)
            writer.follow_score(new, old)
        writer.relabel_session(new)
        return {
            "status": "updated",
            "session_id": old.id,
            "outcome_score": new.ending.outcome_score if new.ending else None,
            "context": new.context,
            "old_outcome_score": old.ending.outcome_score if old.ending else None,
            "old_context": old.context,
        }

    return runtime.write(write)


def _score(asked: inputs.Relabelling, session: Session) -> float | None:
    """A label such as {"success": False} gives one too."""
    score, said = asked.outcome_score, set(sessions.flags_in(asked.labels or {}).values()) - {None}
    if score is not None and session.ending is None:
        raise ValidationError(
            f"outcome_score: expected a session that has ended, found {session.id}, which is "
            "open. Give the score to end_session."
        )
    if len(said if score is None else said | {score >= sessions.PASS_MARK}) > 1:
        raise ValidationError("Expected one outcome, found both a success and a failure.")
    is_news = score is None and said - {sessions.has_succeeded(session)}
    return float(True in said) if is_news else score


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
