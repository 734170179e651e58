"""Episodes: the list with their outcomes, and one's memories in order with their route."""

from collections import Counter
from typing import Any

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from robotmem.calls.viewing.browsing import Listing, listing
from robotmem.core import inputs
from robotmem.core.points import point_in
from robotmem.core.values import reach
from robotmem.viewer import display, drawing, fields
from robotmem.viewer.handles import Handles

_PAGE = 50
_LONGEST_OPENING = 140
_STEPS_A_PAGE = 200


def sessions(
    store: Handles, /, *, span: PositiveInt = 1000, chart: str | None = None, **choice: Any
) -> dict[str, Any]:
    """A page of those that pass, and the outcomes of their latest `span`, the oldest first."""
    found, audits = _listing(store, chart, **choice)
    charted = found.outcomes[:span][::-1]
    items = list(map(display.in_brief, found.sessions))
    return display.page(items, found.offset, _PAGE, len(found.outcomes)) | {
        "values": list(map(display.as_text, found.values)),
        "openings": [text and display.shortened(text, _LONGEST_OPENING) for text in found.openings],
        "audits": [audits.get(each["session_id"]) for each in items],
        "flagged": sum(bool(audits[i]["flags"]) for i in found.order if i in audits),
        "unknown_paths": found.unknown_paths,
        "outcomes": {
            "ids": [session_id for session_id, _, _ in charted],
            "started": [start // 1000 for _, start, _ in charted],
            "scores": display.listed(np.array([value for _, _, value in charted])),
            "path": found.charted,
        },
    }


def order(store: Handles, /, **choice: Any) -> list[str]:
    return _listing(store, **choice)[0].order


def _listing(
    store: Handles, chart: str | None = None, /, audit: str | None = None, **choice: Any
) -> tuple[Listing, dict[str | None, dict[str, Any]]]:
    """With the path of a series to `audit`, the worst come first, and each has its verdict."""
    unset = dict.fromkeys(["status", "context_filter", "order_by", "collection"])
    asked = inputs.SessionPage.parse(**unset | {"n": _PAGE, "offset": 0} | choice)
    rows = store.audit(asked.collection, audit).values() if audit else ()
    worst = {row["session_id"]: row for row in sorted(rows, key=lambda row: row["severity"])}
    found = listing(
        store.reader.runtime, asked, chart, {i: w["severity"] for i, w in worst.items()}
    )
    return found, {i: {"flags": w["flags"], "reason": w["reason"]} for i, w in worst.items()}


def replay(store: Handles, /, *, session_id: str, offset: NonNegativeInt = 0) -> dict[str, Any]:
    """`played` is the id of its trajectory, on whichever page that is."""
    session = store.reader.get_session(session_id)
    found = store.reader.recall("*", offset + _STEPS_A_PAGE + 1, session_id=session_id)["memories"]
    items = list(map(display.in_brief, found[offset : offset + _STEPS_A_PAGE]))
    listed = display.page(items, offset, _STEPS_A_PAGE, len(found))
    del listed["total"]  # The later steps were not read.
    for step, item in enumerate(items, offset):
        before = found[step - 1]["context"] if step else {}
        item |= display.changes(before, found[step]["context"])
    wanted = {"trajectory.first_step": {"$exists": True}}
    parts = store.reader.recall("*", 1, session_id=session_id, context_filter=wanted)["memories"]
    played = next((each["id"] for each in parts + found if each["perception_type"]), None)
    return listed | {"session": display.in_full(session), "played": played}


def route(
    store: Handles,
    /,
    *,
    session_id: str,
    field: str | None = None,
    across: NonNegativeInt | None = None,
    up: NonNegativeInt | None = None,
) -> dict[str, Any]:
    """Where all its steps were. `fields` are the paths whose points move, the likeliest first."""
    steps = [found["context"] for found in store.reader.recall(session_id=session_id)["memories"]]
    moving = {}
    for path in fields.spatial_in(steps):
        held = (point_in(reach(context, path.split("."))) for context in steps)
        points = {n: point for n, point in enumerate(held) if point and len(point) > 1}
        if len(set(map(tuple, points.values()))) > 1:
            moving[path] = points
    if not moving:
        return {"fields": []}
    field = field if field and field in moving else next(iter(moving))
    ((dimension, _),) = Counter(map(len, moving[field].values())).most_common(1)
    stops = {n: point for n, point in moving[field].items() if len(point) == dimension}
    table = np.array(list(stops.values()), np.float64)[:, None]
    return {
        "fields": list(moving),
        "field": field,
        "steps": len(steps),
        "left_out": len(steps) - len(stops),
        "route": drawing.route(table, np.array(list(stops)), (), across, up),
    }
