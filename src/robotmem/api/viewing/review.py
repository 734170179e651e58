"""Reviewing a data set: what `audit` finds, a person's marks, and the command that exports it."""

import json
import shlex
from typing import Any, Literal

from robotmem.api.viewing import display, drawing, sessions
from robotmem.api.viewing.handles import Handles
from robotmem.calls.update_session import update_session
from robotmem.core import inputs
from robotmem.core.errors import ValidationError
from robotmem.core.sessions import PASS_MARK

# Linux takes no argument over 128 KiB.
_MOST_NAMED = 2000
_SUCCEEDED = {"$session.outcome_score": {"$gte": PASS_MARK}}
_KEPT: dict[str, dict[str, Any]] = {
    "successes": _SUCCEEDED,
    "unfailed": {"$or": [_SUCCEEDED, {"$session.outcome_score": None}]},
}


def verdict(store: Handles, memory_id: int, audit: str) -> dict[str, Any]:
    """The audit of one episode by one series. `moving` is the episode without its idle ends."""
    recording = store.recording(memory_id)
    at, memory = recording.one(audit, "curves").at, recording.memory
    if not (row := store.audit(memory.collection, audit).get(memory.id)):
        return {"flags": []}
    scores = row["scores"] if row["scores"] is None else row["scores"][: len(at)]
    return {
        "flags": row["flags"],
        "reason": row["reason"],
        "moving": at.take([row["starts"], row["stops"] - 1], mode="clip").tolist(),
        "curves": None if scores is None else drawing.curves(scores, at[: len(scores)], ["score"]),
    }


def relabel(store: Handles, clears_score: bool = False, **asked: Any) -> dict[str, Any]:
    relabelling = inputs.Relabelling.parse(**{"outcome_score": None} | asked)
    update_session(store.editor, relabelling, clears_score)
    return display.in_full(store.reader.get_session(relabelling.session_id))


def command(
    store: Handles,
    format: Literal["lerobot", "minari"],
    keep: Literal["successes", "unfailed"],
    columns: str | None = None,
    fps: str | None = None,
    collection: str | None = None,
    **narrowing: Any,
) -> str:
    """For a POSIX shell. A narrowed list is named by its ids: no filter can say all that it may."""
    wanted = dict(_KEPT[keep])
    if narrowing:
        ids = sessions.sessions(store, with_order=True, collection=collection, **narrowing)["order"]
        if len(ids) > _MOST_NAMED:
            raise ValidationError(
                f"One command can name {_MOST_NAMED:,} episodes, and {len(ids):,} pass the filters."
                " Narrow them, or remove them all."
            )
        wanted["$session.id"] = {"$in": ids}
    options = {
        "db": store.runtime.store.name,
        "collection": collection or store.reader.collection,
        "format": format,
        "filter": json.dumps(wanted),
        "stretches": "$session.trim",
        "columns": columns,
        "fps": fps,
    }
    given = (f"--{name}={shlex.quote(value)}" for name, value in options.items() if value)
    return " ".join(["robotmem export reviewed", *given])
