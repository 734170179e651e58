"""Finding and showing memories."""

import re
from typing import Annotated, Any

from pydantic import PositiveInt, StringConstraints

from robotmem.core.annotation import CATEGORIES
from robotmem.core.text import terms
from robotmem.operations.lookup import forgotten_counts
from robotmem.operations.viewing import changes
from robotmem.operations.viewing.listing import last_page_by
from robotmem.operations.viewing.story import story
from robotmem.viewer import contexts
from robotmem.viewer.handles import Handles
from robotmem.viewer.pages import counted_page
from robotmem.viewer.payloads import previews

_PAGE = 50
_VERSIONS = 20
_EDITED = ("content", "context", "category", "tags", "reason")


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
    return changes.mark(store.reader.runtime)


def changed(
    store: Handles, /, *, since: Annotated[str, StringConstraints(pattern=changes.MARK_PATTERN)]
) -> bool:
    return changes.has_changed(store.reader.runtime, since)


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
        "memories": [contexts.in_brief(memory) for memory in found["memories"]],
        # Matches are stems, and the page names the word that was typed.
        "words": [(stem, w) for w in re.findall("[A-Za-z]+", query) for stem in terms(w)[:1]],
    }


def whole(
    store: Handles, /, *, memory_id: int, versions: PositiveInt = _VERSIONS
) -> dict[str, Any]:
    memory = store.reader.get(memory_id)
    parts: dict[str, Any] = {name: value for name, value in memory.items() if name in _EDITED}
    history, told = store.reader.history(memory_id), story(store.reader.runtime, memory_id)
    return contexts.in_full(memory) | {
        "version": for_editing(parts | {"confidence": memory["original_confidence"]}),
        "categories": list(CATEGORIES),
        "metadata": contexts.rows(memory["metadata"]),
        "data": previews(memory["data"], memory["metadata"], memory["context"]),
        # With the one before, against which the first shows its changes.
        "history": [contexts.in_full(entry) for entry in history[-versions - 1 :]],
        "earlier_versions": max(len(history) - versions, 0),
        "newer": list(map(contexts.in_brief, told.newer)),
        "sightings": [(seen.at // 1000, *seen[1:]) for seen in told.sightings],
    }


def for_editing(parts: dict[str, Any]) -> dict[str, Any]:
    """As a dialog shows them, and an edit sends them back as `seen`."""
    return {
        part: contexts.as_text(value, indent=2) if part == "context" else value
        for part, value in parts.items()
    }


def forgotten(
    store: Handles, /, *, offset: int = 0, collection: str | None = None
) -> dict[str, Any]:
    counts = forgotten_counts(store.reader.runtime)
    total = counts.get(collection or store.reader.collection, 0)
    offset = last_page_by(offset, _PAGE, total)
    found = store.reader.forgotten(_PAGE, offset=offset, collection=collection)
    return counted_page(found, offset, _PAGE, total)
