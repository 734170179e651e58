"""An episode has one outcome: the success flags of its memories follow its session's score."""

from robotmem.core.history import next_event
from robotmem.core.labels import NO_LABELS, revised
from robotmem.core.records import Memory, Session
from robotmem.core.sessions import EPISODE_FLAG, flags_in, has_succeeded, with_flags
from robotmem.store.sql.writer import Writer


def follow_score(writer: Writer, session: Session, before: Session | None = None) -> bool:
    """For a relabelled session, which is locked. It tells whether a memory changed.

    `before` is given if the score has only now changed. Each change is a consequence of the score,
    so all stores derive the same one, and it does not make a memory recent.
    """
    memories, success = writer.locked_memories(writer.seen_only_in(session)), has_succeeded(session)
    flags = [flags_in(memory.version.context) for memory in memories]
    told = {pair for own in flags for pair in own.items()}

    def follows(memory: Memory, path: str, flag: bool | None) -> bool:
        if path == EPISODE_FLAG:
            return True
        if {(path, True), (path, False)} <= told:  # They are about several trials.
            return False
        if memory.type == "fact":  # It may be about a failure on the way to a success.
            return before is not None and flag is not None and flag == has_succeeded(before)
        return before is not None or memory.last_seen <= session.score_stamp[1]

    has_changed = False
    for memory, own in zip(memories, flags, strict=True):
        old = memory.version
        new = {path: success for path, flag in own.items() if follows(memory, path, flag)}
        if success is None:  # The score was taken away, so the first flags hold again.
            events = writer.histories.events(memory.id) if before and new else []
            new = flags_in(events[0].version.context) if events else {}
        if (context := with_flags(old.context, new)) != old.context:
            version = revised(old, old.content, context, NO_LABELS, memory.type == "fact")
            writer.change(memory, next_event(memory, "updated", None, version=version))
            has_changed = True
    return has_changed
