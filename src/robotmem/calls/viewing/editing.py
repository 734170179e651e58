"""Edits by a person, who saw the memory some time ago and may think better of them.

What was seen is compared inside the transaction, so no writer can come between check and write.
"""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, TypedDict

from robotmem.calls import forget as forgetting
from robotmem.calls import update
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.errors import RobotMemError
from robotmem.core.kinds import Json, Text
from robotmem.core.labels import revised
from robotmem.core.records import Memory, Version, shown
from robotmem.store.sql.writer import Writer

_PARTS = ("content", "context", "category", "tags", "confidence")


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


class Amended(TypedDict):
    saved: list[str]
    # What another writer has changed since it was seen, and stays so.
    kept: list[str]


class ConflictError(RobotMemError):
    """`theirs` has each part in conflict as it is now."""

    def __init__(self, theirs: dict[str, Any]) -> None:
        super().__init__(f"Another writer has changed {' and '.join(theirs)}. Nothing was saved.")
        self.theirs = theirs


def amend(
    runtime: Runtime, memory_id: int, edits: Parts, seen: Seen, is_called_off: Callable[[], bool]
) -> Amended:
    """Changes the parts in `edits`, unless another writer has given one of them another value."""
    now = runtime.now()
    encoder, vectors = runtime.encode([edits.content] if edits.content else [])

    def write(writer: Writer) -> Amended:
        memory = update.locked_for_update(writer, memory_id)
        saved, moved = _differing(memory, edits), _differing(memory, seen)
        _go_ahead(memory, [part for part in moved if part in saved], is_called_off)
        version = _amended(memory, edits, saved)
        # What is inferred in place of a category may be the same one.
        saved = [p for p in saved if p != "category" or version.category != memory.version.category]
        if saved:
            update.rewrite(writer, memory, version, now)
            if "content" in saved:
                if encoder:
                    encoder.claim(writer)
                writer.set_vector(memory.id, vectors[0])
        return {"saved": saved, "kept": [p for p in moved if p not in edits.model_fields_set]}

    return runtime.write(write)


def forget(
    runtime: Runtime, asked: inputs.Forgetting, seen: Seen, is_called_off: Callable[[], bool]
) -> results.Forgotten:
    """What has been corrected since may no longer be wrong."""
    return forgetting.forget(
        runtime, asked, lambda m: _go_ahead(m, _differing(m, seen), is_called_off)
    )


def restore(runtime: Runtime, memory_id: int, seen: Seen) -> results.Restored:
    return forgetting.restore(runtime, memory_id, lambda m: _go_ahead(m, _differing(m, seen)))


def _go_ahead(
    memory: Memory, conflicts: Iterable[str], is_called_off: Callable[[], bool] = lambda: False
) -> None:
    if is_called_off():
        raise RobotMemError("The edit was cancelled. Nothing was saved.")
    if theirs := {part: _held(memory)[part] for part in conflicts}:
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
