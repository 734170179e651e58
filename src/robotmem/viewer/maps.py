"""Memories by place: all of them as dots, and those nearest to a click."""

import base64
from typing import Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from robotmem.core.documents import Document
from robotmem.core.points import point_in
from robotmem.core.values import reach
from robotmem.operations.viewing.places import Places, Placing, views
from robotmem.search.space import nearest_to_each
from robotmem.viewer import contexts, fields
from robotmem.viewer.handles import Handles
from robotmem.viewer.routes import widest_axes

Axis = pydantic.NonNegativeInt

_NEAREST = 8


def dots(
    store: Handles,
    /,
    *,
    field: str,
    dimension: int | None = None,
    success: str | None = None,
    across: Axis | None = None,
    up: Axis | None = None,
    context_filter: str | None = None,
    collection: str | None = None,
) -> dict[str, Any]:
    """Two coordinates and three counts of sightings for every memory with a point at `field`."""
    found = _places(store, field, dimension, success, context_filter, collection)
    if not len(found.ids):
        return {"count": 0, "unknown_paths": found.unknown_paths}
    dimension = found.points.shape[1]
    if across is None or up is None or max(across, up) >= dimension:
        across, up = widest_axes(found.points)
    return {
        "count": len(found.ids),
        "dimension": dimension,
        "lengths": found.lengths,
        "axes": [across, up],
        "plane": _encoded(_plane(found.points, across, up).astype("<f8")),
        "tallies": _encoded(found.tallies.astype("<u4")),
        "mark": found.mark,
        "extent": found.extent,
        "are_flags": found.are_flags,
        "unknown_paths": found.unknown_paths,
    }


def nearest(
    store: Handles,
    /,
    *,
    field: str,
    dimension: int | None = None,
    success: str | None = None,
    across: Axis,
    up: Axis,
    x: pydantic.FiniteFloat,
    y: pydantic.FiniteFloat,
    context_filter: str | None = None,
    collection: str | None = None,
) -> dict[str, Any]:
    """A click gives two coordinates. The closest dot gives the rest, so that it comes first."""
    found = _places(store, field, dimension, success, context_filter, collection)
    if not len(found.ids) or max(across, up) >= found.points.shape[1]:
        return {"memories": []}
    plane = _plane(found.points, across, up)
    target = found.points[np.hypot(plane[:, 0] - x, plane[:, 1] - y).argmin()].copy()
    target[up], target[across] = y, x
    (ids,), (distances,) = nearest_to_each(found.ids, found.points.T, target[None], _NEAREST, None)
    away, shown = dict(zip(ids.tolist(), distances.tolist(), strict=True)), []
    for view in views(store.reader.runtime, list(away)):
        row = found.ids.searchsorted(view["id"])
        at, tally = plane[row].tolist(), found.tallies[row].tolist()
        shown.append(contexts.in_brief(view) | {"at": at, "away": away[view["id"]], "tally": tally})
    return {"target": target.tolist(), "memories": shown}


def _places(
    store: Handles,
    field: str,
    dimension: int | None,
    success: str | None,
    context_filter: str | None,
    collection: str | None,
) -> Places:
    asked = Placing.parse(
        field=field,
        dimension=dimension,
        success=success,
        is_outcome=fields.is_outcome(success or ""),
        context_filter=context_filter,
        collection=collection,
    )
    return store.places.of(asked)


def _plane(points: NDArray[np.float64], across: int, up: int) -> NDArray[np.float64]:
    """Single numbers lie on a line."""
    return points[:, [across, up]] * [1, across != up]


def point_at(context: Document, field: str) -> list[float]:
    """Empty if there is none."""
    return point_in(reach(context, field.split("."))) or []


def _encoded(array: NDArray[Any]) -> str:
    return base64.b64encode(array.tobytes()).decode()
