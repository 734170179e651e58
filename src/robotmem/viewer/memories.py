"""The calls that find, show and correct memories.

A correction may come from a page that is old. `seen` is what the page showed, and `ticket` is a
name by which it can call the edit off.
"""

import re
from typing import Annotated, Any

from pydantic import PositiveInt, StringConstraints

from robotmem.calls.lookup import forgotten_counts
from robotmem.calls.viewing import browsing, editing
from robotmem.core import inputs, results
from robotmem.core.annotation import CATEGORIES
from robotmem.core.text import terms
from robotmem.viewer import display
from robotmem.viewer.handles import Handles
from robotmem.viewer.perceptions import previews

_PAGE = 50
_VERSIONS = 20
_EDITED = ("content", "context", "category", "tags", "reason")
_Ticket = Annotated[str, StringConstraints(max_length=100)]
_UNSEEN = editing.Seen()


def overview(store: Handles, /) -> dict[str, Any]:
    forgotten = forgotten_counts(store.reader.runtime)
    return {
        "stats": store.reader.stats(),
        "collections": [
            {**each, "forgotten": forgotten.get(each["collection"], 0)}
            for each in store.reader.collections()
        ],
        "collection": store.reader.collection,
        "read_only": store.read_only,
        "has_other_model": store.has_other_model,
    }


def mark(store: Handles, /) -> str:
    return browsing.mark(store.reader.runtime)


def changed(
    store: Handles, /, *, since: Annotated[str, StringConstraints(pattern=browsing.MARK_PATTERN)]
) -> bool:
    return browsing.has_changed(store.reader.runtime, since)


def search(
    store: Handles,
    /,
    *,
    query: str = "",
    n: int = 20,
    context_filter: str | None = None,
    min_confidence: float = 0.0,
    since: str | None = None,
    until: str | None = None,
    collection: str | None = None,
) -> dict[str, Any]:
    found = store.reader.recall(
        query.strip() or "*",
        n,
        context_filter=context_filter,
        min_confidence=min_confidence,
        since=since,
        until=until,
        collection=collection,
    )
    return {
        **found,
        "memories": [display.in_brief(memory) for memory in found["memories"]],
        # Matches are stems, and the page names the word that was typed.
        "words": [(stem, w) for w in re.findall("[A-Za-z]+", query) for stem in terms(w)[:1]],
    }


def whole(
    store: Handles, /, *, memory_id: int, versions: PositiveInt = _VERSIONS
) -> dict[str, Any]:
    memory = store.reader.get(memory_id, keys=())
    parts: dict[str, Any] = {name: value for name, value in memory.items() if name in _EDITED}
    history, told = store.reader.history(memory_id), browsing.story(store.reader.runtime, memory_id)
    data = browsing.own_data(store.reader.runtime, memory_id)
    return display.in_full(memory) | {
        "version": for_editing(parts | {"confidence": memory["original_confidence"]}),
        "categories": list(CATEGORIES),
        "metadata": display.rows(memory["metadata"]),
        "data": previews(data, memory["metadata"], memory["context"]),
        "can_play": data is not None and bool(store.recording(memory_id).series),
        # With the one before, against which the first shows its changes.
        "history": [display.in_full(entry) for entry in history[-versions - 1 :]],
        "earlier_versions": max(len(history) - versions, 0),
        "newer": list(map(display.in_brief, told.newer)),
        "older": list(map(display.in_brief, told.older)),
        "sightings": [(seen.at // 1000, *seen[1:]) for seen in told.sightings],
    }


def for_editing(parts: dict[str, Any]) -> dict[str, Any]:
    """As a dialog shows them, and an edit sends them back as `seen`."""
    return {
        part: display.as_text(value, indent=2) if part == "context" else value
        for part, value in parts.items()
    }


def forgotten(
    store: Handles, /, *, offset: int = 0, collection: str | None = None
) -> dict[str, Any]:
    counts = forgotten_counts(store.reader.runtime)
    total = counts.get(collection or store.reader.collection, 0)
    offset = browsing.last_page_by(offset, _PAGE, total)
    found = store.reader.forgotten(_PAGE, offset=offset, collection=collection)
    return display.page(list(map(display.in_brief, found)), offset, _PAGE, total)


def update(
    store: Handles,
    /,
    *,
    memory_id: int,
    seen: editing.Seen = _UNSEEN,
    ticket: _Ticket | None = None,
    **parts: Any,
) -> editing.Amended:
    edits, runtime = editing.Parts.parse(**parts), store.editor.runtime
    checked = inputs.memory_id(memory_id)
    return editing.amend(runtime, checked, edits, seen, lambda: ticket in store.cancelled)


def forget(
    store: Handles,
    /,
    *,
    memory_id: int,
    reason: str,
    seen: editing.Seen = _UNSEEN,
    ticket: _Ticket | None = None,
) -> results.Forgotten:
    asked = inputs.Forgetting.parse(memory_id=memory_id, reason=reason)
    return editing.forget(store.editor.runtime, asked, seen, lambda: ticket in store.cancelled)


def restore(store: Handles, /, *, memory_id: int, seen: editing.Seen = _UNSEEN) -> results.Restored:
    return editing.restore(store.editor.runtime, inputs.memory_id(memory_id), seen)


def cancel(store: Handles, /, *, ticket: _Ticket) -> None:
    """The edit's own answer says whether this came in time."""
    store.cancelled.append(ticket)
