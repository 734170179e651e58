"""Edits by a person, who saw the memory some time ago and may think better of them.

What was seen is compared inside the transaction, so no writer can come between check and write.
An edit of a context is carried over to what another writer has made of it since.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, TypedDict

from robotmem.calls import forget as forgetting
from robotmem.calls import update
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.documents import Document, parse_document
from robotmem.core.errors import RobotMemError
from robotmem.core.kinds import Json, Text
from robotmem.core.labels import revised
from robotmem.core.records import Memory, Version, shown
from robotmem.store.sql.writer import Writer

_PARTS = ("content", "context", "category", "tags", "confidence")
_ABSENT = object()


class Parts(inputs.Labels):
    """Only those that are given count. A category of None is to be inferred."""

    content: Text | None = None
    context: Json | None = None
    # What `context` was edited from, by default the one seen. Only what differs from it is saved.
    original: Json | None = None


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
    """`theirs` has each part in conflict as it is now, and `paths` those of a context."""

    def __init__(self, theirs: dict[str, Any], paths: Sequence[str] = ()) -> None:
        super().__init__(f"Another writer has changed {' and '.join(theirs)}. Nothing was saved.")
        self.theirs, self.paths = theirs, paths


class CalledOffError(RobotMemError):
    def __init__(self) -> None:
        super().__init__("The edit was cancelled. Nothing was saved.")


def amend(
    runtime: Runtime, memory_id: int, edits: Parts, seen: Seen, is_called_off: Callable[[], bool]
) -> Amended:
    """Changes the parts in `edits`, unless another writer has given one of them another value."""
    now = runtime.now()
    encoder, vectors = runtime.encode([edits.content] if edits.content else [])

    def write(writer: Writer) -> Amended:
        memory = update.locked_for_update(writer, memory_id)
        wanted, clashes = _carried_over(memory, edits, seen)
        saved, moved = _differing(memory, wanted), _differing(memory, seen)
        conflicts = [p for p in moved if (clashes if p == "context" else p in saved)]
        _go_ahead(memory, conflicts, is_called_off, clashes)
        version = _amended(memory, wanted, saved)
        # What is inferred in place of a category may be the same one.
        saved = [p for p in saved if p != "category" or version.category != memory.version.category]
        if saved:
            update.rewrite(writer, memory, version, now)
            if "content" in saved:
                if encoder:
                    encoder.claim(writer)
                writer.set_vector(memory.id, vectors[0])
        kept = [p for p in moved if p not in edits.model_fields_set]
        return {"saved": saved, "kept": kept + ["context"] * _differ(wanted.context, edits.context)}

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


def _carried_over(memory: Memory, edits: Parts, seen: Seen) -> tuple[Parts, list[str]]:
    """`edits` with the other writers' changes to the context, and the paths where they clash."""
    if edits.context is None:
        return edits, []
    held = memory.version.context
    known = held if seen.context is None else seen.context
    original = known if edits.original is None else edits.original
    context, clashes = _merged(original, edits.context, known, held)
    return edits.model_copy(update={"context": context}), clashes


def _go_ahead(
    memory: Memory,
    conflicts: Iterable[str],
    is_called_off: Callable[[], bool] = lambda: False,
    paths: Sequence[str] = (),
) -> None:
    if is_called_off():
        raise CalledOffError
    if theirs := {part: _held(memory)[part] for part in conflicts}:
        raise ConflictError(theirs, paths)


def _held(memory: Memory) -> dict[str, Any]:
    _, reason = shown(memory.status, memory.reason)
    return {part: getattr(memory.version, part) for part in _PARTS} | {"reason": reason}


def _differing(memory: Memory, other: Parts | Seen) -> list[str]:
    held = _held(memory)
    given = (part for part in held if part in other.model_fields_set)
    return [part for part in given if _differ(getattr(other, part), held[part])]


def _amended(memory: Memory, edits: Parts, saved: list[str]) -> Version:
    old = memory.version
    start = replace(old, category=None) if "category" in saved else old
    new = revised(start, edits.content or old.content, edits.context, edits, memory.type == "fact")
    if "content" in saved or "context" in saved:
        return new
    # Labels that an earlier release inferred might come out otherwise now.
    return replace(new, **{p: getattr(old, p) for p in ("category", "tags") if p not in saved})


def _merged(
    original: Document, edited: Document, seen: Document, held: Document
) -> tuple[Document, list[str]]:
    """`held` with each change from `original` to `edited`, and the paths that clash.

    A path clashes if both have changed it, each in another way. `seen` is the latest that the
    person has been shown, so what it holds already is no clash. A list is one value.
    """
    context, clashes = deepcopy(held), []
    for path, value in _changes(original, edited, held):
        now = _at(held, path)
        if _differ(now, _at(seen, path)) and _differ(now, value):
            clashes.append(".".join(path))
        if value is _ABSENT:
            _at(context, path[:-1]).pop(path[-1], None)
        else:
            _at(context, path[:-1])[path[-1]] = value
    # Two contexts that fit the limit may not fit together.
    return parse_document(context, "context"), clashes


def _differ(one: Any, other: Any) -> bool:
    """To Python, 1 and True are equal."""
    if one is _ABSENT or other is _ABSENT:
        return one is not other
    return json.dumps(one, sort_keys=True) != json.dumps(other, sort_keys=True)


def _changes(
    original: Document, edited: Document, held: Document, above: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each as deep as `held` has an object to put it in."""
    for key in original | edited:
        old, new, now = original.get(key, {}), edited.get(key, _ABSENT), held.get(key)
        if not _differ(original.get(key, _ABSENT), new):
            continue
        if isinstance(old, dict) and isinstance(new, dict) and isinstance(now, dict):
            yield from _changes(old, new, now, (*above, key))
        else:
            yield (*above, key), new


def _at(value: Any, path: tuple[str, ...]) -> Any:
    for key in path:
        value = value.get(key, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value
