"""An episode's memories in order: what changed at each, and where they were."""

from collections import Counter
from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from robotmem.viewer import contexts, fields, routes
from robotmem.viewer.handles import Handles
from robotmem.viewer.maps import point_at
from robotmem.viewer.pages import page

_STEPS_A_PAGE = 200


def replay(store: Handles, /, *, session_id: str, offset: NonNegativeInt = 0) -> dict[str, Any]:
    """`parts` are the ids and first steps of its trajectories, on whichever page they are."""
    session = store.reader.get_session(session_id)
    found = store.reader.recall("*", offset + _STEPS_A_PAGE + 1, session_id=session_id)["memories"]
    listed = page(found[offset:], offset, _STEPS_A_PAGE)
    for step, item in enumerate(listed["items"], offset):
        before = found[step - 1]["context"] if step else {}
        item |= contexts.changes(before, found[step]["context"])
    if listed["has_more"]:
        wanted = {"trajectory.first_step": {"$exists": True}}
        found = store.reader.recall(session_id=session_id, context_filter=wanted)["memories"]
    parts = [(m["id"], dict(contexts.leaves(m["context"]))) for m in found if m["perception_type"]]
    return listed | {
        "session": contexts.in_full(session),
        "parts": [
            (i, at["trajectory.first_step"]) for i, at in parts if "trajectory.first_step" in at
        ],
    }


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
    for path in sorted(fields.spatial_in(steps), key=routes.unlikeliness):
        points = {n: p for n, context in enumerate(steps) if len(p := point_at(context, path)) > 1}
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
        "route": routes.route(table, np.array(list(stops)), (), across, up),
    }
