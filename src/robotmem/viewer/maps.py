"""Memories by place: all of them as dots, and those nearest to a click."""

import base64
from collections import Counter
from typing import Any

import numpy as np
import pydantic
from numpy.typing import ArrayLike, NDArray

from robotmem.core.documents import Document, parse_document
from robotmem.core.filters.paths import reach
from robotmem.core.points import point_in
from robotmem.memory import RobotMemory
from robotmem.viewer import contexts
from robotmem.viewer.handles import Handles

Axis = pydantic.NonNegativeInt

UNKNOWN, FAILURE, SUCCESS = range(3)
_PASS_MARK = 0.5
_SAMPLE = 50
_NEAREST = 8


def dots(
    store: Handles,
    /,
    *,
    field: str,
    success: str | None = None,
    across: Axis | None = None,
    up: Axis | None = None,
    context_filter: str | None = None,
    collection: str | None = None,
) -> dict[str, Any]:
    """Two coordinates and an outcome for every memory that has a point at `field`."""
    memory, chosen = store.reader, parse_document(context_filter, "context_filter")
    memory.wait_until_ready(model=False)  # The index is loading anyway, and SQL would take longer.
    dimension, unknown_paths = _dimension(memory, field, chosen, collection)
    if not dimension:
        return {"count": 0, "unknown_paths": unknown_paths}
    located = memory.points(field, dimension, context_filter=chosen, collection=collection)
    ids, points = located["ids"], located["points"]
    outcomes = np.full(len(ids), UNKNOWN, np.uint8)
    if success:
        for outcome, flag, test in (FAILURE, False, "$lt"), (SUCCESS, True, "$gte"):
            either = {"$or": [{success: flag}, {success: {test: _PASS_MARK}}]}
            passing = memory.points(field, dimension, context_filter=either, collection=collection)
            outcomes[np.isin(ids, passing["ids"])] = outcome
    if across is None or up is None or max(across, up) >= dimension:
        across, up = widest_axes(points)
    return {
        "count": len(ids),
        "dimension": dimension,
        "axes": [across, up],
        "plane": _encoded(points[:, [across, up]].astype("<f8")),
        "outcomes": _encoded(outcomes),
    }


def nearest(
    store: Handles,
    /,
    *,
    field: str,
    across: Axis,
    up: Axis,
    x: pydantic.FiniteFloat,
    y: pydantic.FiniteFloat,
    context_filter: str | None = None,
    collection: str | None = None,
) -> dict[str, Any]:
    """A click gives two coordinates. The closest dot gives the rest, so that it comes first."""
    memory, chosen = store.reader, parse_document(context_filter, "context_filter")
    dimension, _ = _dimension(memory, field, chosen, collection)
    if max(across, up) >= dimension:
        return {"memories": []}
    points = memory.points(field, dimension, context_filter=chosen, collection=collection)["points"]
    if not len(points):
        return {"memories": []}
    target = points[np.hypot(points[:, across] - x, points[:, up] - y).argmin()].copy()
    target[up], target[across] = y, x
    found = memory.recall(
        "*",
        _NEAREST,
        context_filter=chosen,
        spatial_sort={"field": field, "target": target},
        collection=collection,
    )["memories"]
    views = []
    for view in found:
        point = point_at(view["context"], field)
        views.append(contexts.in_brief(view) | {"at": [float(point[across]), float(point[up])]})
    return {"target": target.tolist(), "memories": views}


def point_at(context: Document, field: str) -> list[float]:
    """Empty if there is none."""
    return point_in(reach(context, field.split("."))) or []


def widest_axes(points: ArrayLike) -> tuple[int, int]:
    """Of the first three coordinates, the two that vary most: the floor, whichever axis is up."""
    leading = np.asarray(points, np.float64)[:, :3]
    if leading.shape[1] < 3 or not len(leading):
        return 0, min(1, leading.shape[1] - 1)
    flattest = 2 - int(np.ptp(leading, axis=0)[::-1].argmin())
    across, up = (axis for axis in range(3) if axis != flattest)
    return across, up


def _dimension(
    memory: RobotMemory, field: str, chosen: Document, collection: str | None
) -> tuple[int, list[str]]:
    """The commonest among the newest points at `field`, or 0 and the paths that no memory has."""
    has_field = {field: {"$exists": True}}
    # A filter on a new path reads the whole store, and the newest memories usually tell.
    for narrowing in chosen, {"$and": [chosen, has_field]} if chosen else has_field:
        found = memory.recall("*", _SAMPLE, context_filter=narrowing, collection=collection)
        points = (point_at(view["context"], field) for view in found["memories"])
        sizes = Counter(len(point) for point in points if point)
        if sizes:
            return sizes.most_common(1)[0][0], []
    return 0, found.get("unknown_paths", [])


def _encoded(array: NDArray[Any]) -> str:
    return base64.b64encode(array.tobytes()).decode()
