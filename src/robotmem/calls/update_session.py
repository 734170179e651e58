"""`update_session`."""

from dataclasses import replace

from robotmem.calls.runtime import Runtime, find_session
from robotmem.core import inputs, results
from robotmem.core.clocks import restamped
from robotmem.core.errors import ValidationError
from robotmem.store.sql.writer import Writer


def update_session(runtime: Runtime, asked: inputs.Relabelling) -> results.SessionUpdated:
    now = runtime.now()
    if asked.outcome_score is None and asked.context is None:
        raise ValidationError("Expected an outcome_score or a context, found neither.")

    def write(writer: Writer) -> results.SessionUpdated:
        writer.lock(asked.session_id)
        old = new = find_session(writer, asked.session_id)
        if asked.context is not None:
            stamp = restamped(old.context_stamp, now)
            new = replace(new, context=asked.context, context_stamp=stamp)
        if asked.outcome_score is not None:
            if old.ending is None:
                raise ValidationError(
                    f"outcome_score: expected a session that has ended, found {old.id}, which is "
                    "open. Give the score to end_session."
                )
            ending = replace(old.ending, outcome_score=asked.outcome_score)
            new = replace(new, ending=ending, score_stamp=restamped(old.score_stamp, now))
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
