"""The list of episodes, and their outcomes."""

from typing import Any

from pydantic import PositiveInt

from robotmem.core import inputs
from robotmem.operations.viewing.listing import listing
from robotmem.viewer import contexts
from robotmem.viewer.handles import Handles
from robotmem.viewer.pages import counted_page

_PAGE = 50
_LONGEST_OPENING = 140


def sessions(
    store: Handles,
    /,
    *,
    status: str | None = None,
    context_filter: str | None = None,
    order_by: str | None = None,
    offset: int = 0,
    span: PositiveInt = 1000,
    collection: str | None = None,
) -> dict[str, Any]:
    """A page of those that pass, and the outcomes of their latest `span`, the oldest first."""
    asked = inputs.SessionPage.parse(
        n=_PAGE,
        offset=offset,
        status=status,
        context_filter=context_filter,
        order_by=order_by,
        collection=collection,
    )
    found = listing(store.reader.runtime, asked)
    charted = found.outcomes[:span][::-1]
    return counted_page(found.sessions, found.offset, _PAGE, len(found.outcomes)) | {
        "values": list(map(contexts.as_text, found.values)),
        "openings": [
            text and contexts.shortened(text, _LONGEST_OPENING) for text in found.openings
        ],
        "unknown_paths": found.unknown_paths,
        "outcomes": {
            "ids": [session_id for session_id, _, _ in charted],
            "started": [start // 1000 for _, start, _ in charted],
            "scores": [score for _, _, score in charted],
        },
    }
