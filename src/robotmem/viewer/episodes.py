"""An episode's replay."""

from typing import Any

from pydantic import NonNegativeInt

from robotmem.core.results import RecalledMemory
from robotmem.viewer import contexts, fields
from robotmem.viewer.handles import Handles
from robotmem.viewer.maps import point_at, widest_axes
from robotmem.viewer.pages import page

_STEPS_A_PAGE = 200


def replay(store: Handles, /, *, session_id: str, offset: NonNegativeInt = 0) -> dict[str, Any]:
    session = store.reader.get_session(session_id)
    end = offset + _STEPS_A_PAGE
    found = store.reader.recall("*", end + 1, session_id=session_id)["memories"]
    return page(found[offset:], offset, _STEPS_A_PAGE) | {
        "session": contexts.in_full(session),
        "route": _route(found[offset:end]),
    }


def _route(steps: list[RecalledMemory]) -> dict[str, Any] | None:
    """Where the steps were, by their likeliest spatial field, if they were in several places."""
    for field in fields.spatial_in(step["context"] for step in steps):
        stops = {
            number: value
            for number, step in enumerate(steps)
            if len(value := point_at(step["context"], field)) > 1
        }
        if len(set(map(tuple, stops.values()))) > 1 and len(set(map(len, stops.values()))) == 1:
            across, up = widest_axes(list(stops.values()))
            return {
                "field": field,
                "dimension": len(next(iter(stops.values()))),
                "axes": [across, up],
                "stops": [[n, float(p[across]), float(p[up])] for n, p in stops.items()],
            }
    return None
