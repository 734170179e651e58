"""Edits by a person, who saw the memory some time ago and may think better of them.

`seen` is what `editable` gave the page, or some parts of it. It is compared inside the transaction,
so no writer can come between check and write. `ticket` is a name by which the page can call the
edit off.
"""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import StringConstraints

from robotmem.api.viewing import display
from robotmem.api.viewing.handles import Handles
from robotmem.calls import update as updating
from robotmem.core import inputs, results
from robotmem.core.errors import RobotMemError
from robotmem.core.kinds import Json, Text
from robotmem.core.labels import revised
from robotmem.core.records import Memory, shown
from robotmem.store.sql.writer import Writer

_Seen = dict[str, Any] | None
_Ticket = Annotated[str | None, StringConstraints(max_length=100)]


class Parts(inputs.Labels):
    """Only those that are given count. A category of None is to be inferred."""

    content: Text | None = None
    context: Json | None = None


class ConflictError(RobotMemError):
    """`theirs` has each part in conflict as it is now."""

    def __init__(self, theirs: dict[str, Any]) -> None:
        super().__init__(f"Another writer has changed {' and '.join(theirs)}. Nothing was saved.")
        self.theirs = theirs


def update(
    store: Handles, memory_id: int, seen: _Seen = None, ticket: _Ticket = None, **parts: Any
) -> dict[str, list[str]]:
    """`kept` names the parts that another writer has changed since they were seen."""
    edits, runtime = Parts.parse(**parts), store.editor
    now = runtime.now()
    encoder, vectors = runtime.encode([edits.content] if edits.content else [])

    def write(writer: Writer) -> dict[str, list[str]]:
        memory = updating.locked_for_update(writer, inputs.memory_id(memory_id))
        edited = _edited(memory, edits)
        before, after = editable(memory), editable(edited)
        saved = [part for part in parts if after[part] != before[part]]
        moved = _go_ahead(memory, seen, ticket in store.cancelled, saved)
        if saved:
            ids = updating.rewrite(writer, memory, edited.version, now)
            if "content" in saved:
                if encoder:
                    encoder.claim(writer)
                for each in ids:
                    writer.set_vector(each, vectors[0])
        return {"saved": saved, "kept": [part for part in moved if part not in parts]}

    return runtime.write(write)


def forget(
    store: Handles, seen: _Seen = None, ticket: _Ticket = None, **asked: Any
) -> results.Forgotten:
    """What has been corrected since may no longer be wrong."""
    return updating.forget(
        store.editor,
        inputs.Forgetting.parse(**asked),
        lambda memory: _go_ahead(memory, seen, ticket in store.cancelled),
    )


def restore(store: Handles, memory_id: int, seen: _Seen = None) -> results.Restored:
    runtime, checked = store.editor, inputs.memory_id(memory_id)
    return updating.restore(runtime, checked, lambda memory: _go_ahead(memory, seen))


def cancel(store: Handles, ticket: _Ticket) -> None:
    """The edit's own answer says whether this came in time."""
    store.cancelled.append(ticket or "")


def relabel(store: Handles, clears_score: bool = False, **asked: Any) -> dict[str, Any]:
    relabelling = inputs.Relabelling.parse(**{"outcome_score": None} | asked)
    updating.update_session(store.editor, relabelling, clears_score)
    return display.in_full(store.reader.get_session(relabelling.session_id))


def editable(memory: Memory) -> dict[str, Any]:
    """Its parts as a dialog shows them. The context is text, in which 1 and true differ."""
    version = memory.version
    return {
        "content": version.content,
        "context": display.as_text(version.context, indent=2),
        "category": version.category,
        "tags": list(version.tags),
        "confidence": version.confidence,
        "reason": shown(memory.status, memory.reason)[1],
    }


def _go_ahead(
    memory: Memory, seen: _Seen, is_called_off: bool = False, at_stake: list[str] | None = None
) -> list[str]:
    """The parts that have changed since they were `seen`. Those `at_stake`, or any, conflict."""
    if is_called_off:
        raise RobotMemError("The edit was cancelled. Nothing was saved.")
    now = editable(memory)
    moved = [part for part in now if seen and seen.get(part, now[part]) != now[part]]
    if theirs := {part: now[part] for part in moved if at_stake is None or part in at_stake}:
        raise ConflictError(theirs)
    return moved


def _edited(memory: Memory, edits: Parts) -> Memory:
    old, given = memory.version, edits.model_fields_set
    start = replace(old, category=None) if "category" in given else old
    new = revised(start, edits.content or old.content, edits.context, edits, memory.type == "fact")
    if given.isdisjoint(("content", "context")):
        # Labels that an earlier release inferred might come out otherwise now.
        new = replace(new, **{p: getattr(old, p) for p in ("category", "tags") if p not in given})
    return replace(memory, version=new)
