"""How often something worked: for each value of a parameter, and on the map for each place."""

from contextlib import suppress
from typing import Annotated, Any

import numpy as np
import pydantic
from numpy.typing import NDArray

from robotmem.calls.viewing.browsing import last_page_by, outdated
from robotmem.calls.viewing.outcomes import Places, Placing, Range, contrast, places
from robotmem.core import inputs, results
from robotmem.core.errors import NotFoundError
from robotmem.core.points import point_of
from robotmem.core.things import is_thing
from robotmem.search.space import nearest_to_each
from robotmem.viewer import display, fields
from robotmem.viewer.drawing import widest_axes
from robotmem.viewer.handles import Handles

_PAGE = 50
_MOST_CHARTED = 1000
_Axis = pydantic.NonNegativeInt
_NEAREST = 8
# Each takes a few queries, so a larger map marks only the memories nearest to a click.
_MOST_MARKED = 1000


def evidence(
    store: Handles,
    /,
    *,
    path: str,
    by: str | None = None,
    half_life: str | None = None,
    ranges: Annotated[int, pydantic.Field(ge=0, le=_MOST_CHARTED)] | None = None,
    context_filter: str | None = None,
    offset: pydantic.NonNegativeInt = 0,
    collection: str | None = None,
) -> dict[str, Any]:
    """A page of the groups, and for a chart all that are numbers, unless they are too many."""
    asked = inputs.Summarizing.parse(
        path=path, by=by, half_life=half_life, context_filter=context_filter, collection=collection
    )
    found = contrast(store.reader.runtime, asked, ranges)
    offset = last_page_by(offset, _PAGE, len(found.pairs))
    numeric = [pair for pair in found.pairs if type(pair[0]["by"]) in (int, float, Range)]
    items = [_shown(*pair) for pair in found.pairs[offset : offset + _PAGE]]
    return display.page(items, offset, _PAGE, len(found.pairs)) | {
        "numbers": len(numeric),
        "charted": [_shown(*pair) for pair in numeric] if len(numeric) <= _MOST_CHARTED else [],
        "trials": sum(ever["count"] for ever, _ in found.pairs),
        **{name: value for name, value in found._asdict().items() if name != "pairs"},
        "half_life": found.half_life or half_life,
    }


def _shown(ever: results.Group, lately: results.Group) -> dict[str, Any]:
    by = ever["by"]
    least, middle, greatest = by if isinstance(by, Range) else (by, by, by)
    return {
        "from": display.as_text(least),
        "to": display.as_text(greatest),
        "at": middle if type(middle) in (int, float) else None,
        "ever": ever | {"by": None},
        "lately": lately | {"by": None},
    }


def dots(
    store: Handles, /, *, across: _Axis | None = None, up: _Axis | None = None, **placing: Any
) -> dict[str, Any]:
    """Two coordinates and three counts of sightings for every memory that `placing` finds."""
    found = _places(store, placing)
    if not len(found.ids):
        return {"count": 0, "unknown_paths": found.unknown_paths}
    dimension = found.points.shape[1]
    if across is None or up is None or max(across, up) >= dimension:
        across, up = widest_axes(found.points)
    is_few = len(found.ids) <= _MOST_MARKED
    old = list(outdated(store.reader.runtime, found.ids.tolist())) if is_few else []
    return {
        "count": len(found.ids),
        "outdated": found.ids.searchsorted(old).tolist(),
        "dimension": dimension,
        "lengths": found.lengths,
        "axes": [across, up],
        "plane": display.encoded(_plane(found.points, across, up).astype("<f8")),
        "tallies": display.encoded(found.tallies.astype("<u4")),
        "mark": found.mark,
        "extent": found.extent,
        "are_flags": found.are_flags,
        "unknown_paths": found.unknown_paths,
    }


def nearest(
    store: Handles,
    /,
    *,
    across: _Axis,
    up: _Axis,
    x: pydantic.FiniteFloat,
    y: pydantic.FiniteFloat,
    **placing: Any,
) -> dict[str, Any]:
    """A click gives two coordinates. The closest dot gives the rest, so that it comes first."""
    found = _places(store, placing)
    if not len(found.ids) or max(across, up) >= found.points.shape[1]:
        return {"memories": []}
    plane = _plane(found.points, across, up)
    target = found.points[np.hypot(plane[:, 0] - x, plane[:, 1] - y).argmin()].copy()
    target[up], target[across] = y, x
    (ids,), (distances,) = nearest_to_each(found.ids, found.points.T, target[None], _NEAREST, None)
    shown, newer = [], outdated(store.reader.runtime, ids.tolist())
    for memory_id, away in zip(ids.tolist(), distances.tolist(), strict=True):
        row = found.ids.searchsorted(memory_id)
        place = {"at": plane[row].tolist(), "away": away, "tally": found.tallies[row].tolist()}
        place["_newer_id"] = newer.get(memory_id)
        with suppress(NotFoundError):  # It may have been purged this moment.
            shown.append(display.in_brief(store.reader.get(memory_id, keys=())) | place)
    return {"target": target.tolist(), "memories": shown}


def changes(store: Handles, /, *, memory_id: int | None = None, **scope: Any) -> dict[str, Any]:
    """Of the things that `observe` follows. One thing also has its `usual` places."""
    scope |= {"context_filter": {"$id": memory_id}} if memory_id else {}
    found: list[dict[str, Any]] = [
        {"id": each["id"], "at": each["at"], "kind": each["kind"], "text": each["after_text"]}
        | {"place": each["after"].get("place"), "position": point_of(each["after"].get("position"))}
        for each in store.reader.changes(**scope)["changes"]
        if is_thing(each["key"])
    ]
    points = [(each["position"] + [0, 0])[:3] for each in found if each["position"]]
    has_places = memory_id and any(each["place"] for each in found)
    usual = has_places and store.reader.summarize(by="place", over="time", **scope)["groups"]
    return {"changes": found, "axes": points and widest_axes(points), "usual": usual or []}


def _places(store: Handles, placing: dict[str, Any]) -> Places:
    is_outcome = fields.is_outcome(placing.get("success", ""))
    return places(store.reader.runtime, Placing.parse(**placing | {"is_outcome": is_outcome}))


def _plane(points: NDArray[np.float64], across: int, up: int) -> NDArray[np.float64]:
    """Single numbers lie on a line."""
    return points[:, [across, up]] * [1, across != up]
