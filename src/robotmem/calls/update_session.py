"""`update_session`."""

from robotmem.calls.runtime import Runtime, find_session
from robotmem.core import inputs, results, sessions
from robotmem.core.errors import ValidationError
from robotmem.core.records import Session
from robotmem.store.sql.outcomes import follow_score
from robotmem.store.sql.writer import Writer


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
            follow_score(writer, new, old)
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
