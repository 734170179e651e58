"""Finding, showing and correcting memories."""

import re
from typing import Any

from robotmem.core import results
from robotmem.core.text import terms
from robotmem.viewer import contexts
from robotmem.viewer.handles import Handles
from robotmem.viewer.pages import page
from robotmem.viewer.payloads import previews

_PAGE = 50


def overview(store: Handles, /) -> dict[str, Any]:
    return {
        "stats": store.reader.stats(),
        "collections": store.reader.collections(),
        "collection": store.reader.collection,
        "read_only": store.read_only,
        "has_other_model": store.has_other_model,
    }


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


def whole(store: Handles, /, *, memory_id: int) -> dict[str, Any]:
    memory = store.reader.get(memory_id)
    return contexts.in_full(memory) | {
        "context_text": contexts.as_text(memory["context"], indent=2),
        "metadata": contexts.rows(memory["metadata"]),
        "data": previews(memory["data"]),
        "history": [contexts.in_full(entry) for entry in store.reader.history(memory_id)],
    }


def forgotten(
    store: Handles, /, *, offset: int = 0, collection: str | None = None
) -> dict[str, Any]:
    found = store.reader.forgotten(_PAGE + 1, offset=offset, collection=collection)
    return page(found, offset, _PAGE)


def update(
    store: Handles,
    /,
    *,
    memory_id: int,
    content: str,
    context: str | None = None,
    category: str | None = None,
    tags: list[str] | None = None,
    confidence: float | None = None,
) -> results.Updated:
    return store.editor.update(
        memory_id, content, context, category=category, tags=tags, confidence=confidence
    )


def forget(store: Handles, /, *, memory_id: int, reason: str) -> results.Forgotten:
    return store.editor.forget(memory_id, reason)


def restore(store: Handles, /, *, memory_id: int) -> results.Restored:
    return store.editor.restore(memory_id)
