"""Correcting, forgetting and restoring a memory, from a page that may be old.

`seen` is what the page showed, and `ticket` is a name by which it can call the edit off.
"""

from typing import Annotated, Any

from pydantic import StringConstraints

from robotmem.core import inputs, results
from robotmem.operations.viewing import review
from robotmem.viewer.handles import Handles

Ticket = Annotated[str, StringConstraints(max_length=100)]
_UNSEEN = review.Seen()


def update(
    store: Handles,
    /,
    *,
    memory_id: int,
    seen: review.Seen = _UNSEEN,
    ticket: Ticket | None = None,
    **parts: Any,
) -> review.Amended:
    edits, runtime = review.Parts.parse(**parts), store.editor.runtime
    checked = inputs.memory_id(memory_id)
    return review.amend(runtime, checked, edits, seen, lambda: ticket in store.cancelled)


def forget(
    store: Handles,
    /,
    *,
    memory_id: int,
    reason: str,
    seen: review.Seen = _UNSEEN,
    ticket: Ticket | None = None,
) -> results.Forgotten:
    asked = inputs.Forgetting.parse(memory_id=memory_id, reason=reason)
    return review.forget(store.editor.runtime, asked, seen, lambda: ticket in store.cancelled)


def restore(store: Handles, /, *, memory_id: int, seen: review.Seen = _UNSEEN) -> results.Restored:
    return review.restore(store.editor.runtime, inputs.memory_id(memory_id), seen)


def cancel(store: Handles, /, *, ticket: Ticket) -> None:
    """The edit's own answer says whether this came in time."""
    store.cancelled.append(ticket)
