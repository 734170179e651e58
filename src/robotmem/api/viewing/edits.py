"""Edits by a person, who saw the memory some time ago and may think better of them.

`seen` is what the page showed. It is compared inside the transaction, so no writer can come between
check and write. `ticket` is a name by which the page can call the edit off.
"""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import StringConstraints

from robotmem.api.viewing import display
from robotmem.api.viewing.handles import Handles
from robotmem.calls import forget as forgetting
from robotmem.calls.update import locked_for_update, rewrite
from robotmem.core import inputs, results
from robotmem.core.errors import RobotMemError
from robotmem.core.kinds import Json, Text
from robotmem.core.labels import revised
from robotmem.core.records import Memory, Version, shown
from robotmem.store.sql.writer import Writer

_PARTS = ("content", "context", "category", "tags", "confidence")
_Ticket = Annotated[str | None, StringConstraints(max_length=100)]


class Parts(inputs.Labels):
    """Only those that are given count. A category of None is to be inferred."""

    content: Text | None = None
    context: Json | None = None


class Seen(inputs.Input):
    """A memory as it was shown. Only the parts that are given are compared."""

    content: str | None = None
    context: Json | None = None
    category: str | None = None
    tags: tuple[str, ...] | None = None
    confidence: float | None = None
    reason: str | None = None


_UNSEEN = Seen()


class ConflictError(RobotMemError):
    """`theirs` has each part in conflict as it is now."""

    def __init__(self, theirs: dict[str, Any]) -> None:
        super().__init__(f"Another writer has changed {' and '.join(theirs)}. Nothing was saved.")
        self.theirs = theirs


def update(
    store: Handles, memory_id: int, seen: Seen = _UNSEEN, ticket: _Ticket = None, **parts: Any
) -> dict[str, list[str]]:
    """`kept` names the parts that another writer has changed since they were seen."""
    edits, runtime = Parts.parse(**parts), store.editor
    now = runtime.now()
    encoder, vectors = runtime.encode([edits.content] if edits.content else [])

    def write(writer: Writer) -> dict[str, list[str]]:
        memory = locked_for_update(writer, inputs.memory_id(memory_id))
        saved, moved = _differing(memory, edits), _differing(memory, seen)
        _go_ahead(memory, [part for part in moved if part in saved], ticket in store.cancelled)
        version = _amended(memory, edits, saved)
        # What is inferred in place of a category may be the same one.
        saved = [p for p in saved if p != "category" or version.category != memory.version.category]
        if saved:
            ids = rewrite(writer, memory, version, now)
            if "content" in saved:
                if encoder:
                    encoder.claim(writer)
                for each in ids:
                    writer.set_vector(each, vectors[0])
        return {"saved": saved, "kept": [p for p in moved if p not in edits.model_fields_set]}

    return runtime.write(write)


def forget(
    store: Handles, seen: Seen = _UNSEEN, ticket: _Ticket = None, **asked: Any
) -> results.Forgotten:
    """What has been corrected since may no longer be wrong."""
    return forgetting.forget(
        store.editor,
        inputs.Forgetting.parse(**asked),
        lambda memory: _go_ahead(memory, _differing(memory, seen), ticket in store.cancelled),
    )


def restore(store: Handles, memory_id: int, seen: Seen = _UNSEEN) -> results.Restored:
    runtime, checked = store.editor, inputs.memory_id(memory_id)
    return forgetting.restore(runtime, checked, lambda m: _go_ahead(m, _differing(m, seen)))


def cancel(store: Handles, ticket: _Ticket) -> None:
    """The edit's own answer says whether this came in time."""
    store.cancelled.append(ticket or "")


def editable(memory: Memory) -> dict[str, Any]:
    """Its parts as a dialog shows them, and as an edit sends them back in `seen`."""
    return _held(memory) | {"context": display.as_text(memory.version.context, indent=2)}


def _go_ahead(memory: Memory, conflicts: Iterable[str], is_called_off: bool = False) -> None:
    if is_called_off:
        raise RobotMemError("The edit was cancelled. Nothing was saved.")
    if theirs := {part: editable(memory)[part] for part in conflicts}:
        raise ConflictError(theirs)


def _held(memory: Memory) -> dict[str, Any]:
    _, reason = shown(memory.status, memory.reason)
    return {part: getattr(memory.version, part) for part in _PARTS} | {"reason": reason}


def _differing(memory: Memory, other: Parts | Seen) -> list[str]:
    """Compared as JSON, since to Python 1 and True are equal."""
    held, text = _held(memory), partial(json.dumps, sort_keys=True)
    given = (part for part in held if part in other.model_fields_set)
    return [part for part in given if text(getattr(other, part)) != text(held[part])]


def _amended(memory: Memory, edits: Parts, saved: list[str]) -> Version:
    old = memory.version
    start = replace(old, category=None) if "category" in saved else old
    new = revised(start, edits.content or old.content, edits.context, edits, memory.type == "fact")
    if "content" in saved or "context" in saved:
        return new
    # Labels that an earlier release inferred might come out otherwise now.
    return replace(new, **{p: getattr(old, p) for p in ("category", "tags") if p not in saved})
