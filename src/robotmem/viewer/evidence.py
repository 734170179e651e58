"""How often something worked, for each value of a parameter."""

from typing import Annotated, Any

import pydantic

from robotmem.core import inputs, results
from robotmem.operations.viewing.contrast import Range, contrast
from robotmem.operations.viewing.listing import last_page_by
from robotmem.viewer import contexts
from robotmem.viewer.handles import Handles

_PAGE = 50
_MOST_CHARTED = 1000
_MEASURES = ("count", "weight", "mean", "low", "high")


def evidence(
    store: Handles,
    /,
    *,
    path: str,
    by: str | None = None,
    half_life: str | None = None,
    ranges: Annotated[int, pydantic.Field(ge=0, le=_MOST_CHARTED)] | None = None,
    by_episode: bool = False,
    context_filter: str | None = None,
    offset: pydantic.NonNegativeInt = 0,
    collection: str | None = None,
) -> dict[str, Any]:
    """A page of the groups, and for a chart all that are numbers, unless they are too many."""
    asked = inputs.Summarizing.parse(
        path=path, by=by, half_life=half_life, context_filter=context_filter, collection=collection
    )
    found = contrast(store.reader.runtime, asked, ranges, by_episode)
    offset = last_page_by(offset, _PAGE, len(found.pairs))
    numeric = [pair for pair in found.pairs if type(pair[0]["by"]) in (int, float, Range)]
    return {
        "items": [_shown(*pair) for pair in found.pairs[offset : offset + _PAGE]],
        "offset": offset,
        "page_size": _PAGE,
        "has_more": offset + _PAGE < len(found.pairs),
        "total": len(found.pairs),
        "numbers": len(numeric),
        "charted": [_shown(*pair) for pair in numeric] if len(numeric) <= _MOST_CHARTED else [],
        "trials": sum(ever["count"] for ever, _ in found.pairs),
        "is_ranged": found.is_ranged,
        "is_share": found.is_share,
        "episodes": found.episodes,
        "half_life": found.half_life or half_life,
        "left_out": found.left_out,
        "unknown_paths": found.unknown_paths,
    }


def _shown(ever: results.Group, lately: results.Group) -> dict[str, Any]:
    by = ever["by"]
    least, middle, greatest = by if isinstance(by, Range) else (by, by, by)
    return {
        "from": contexts.as_text(least),
        "to": contexts.as_text(greatest),
        "at": middle if type(middle) in (int, float) else None,
        "last_seen": ever["last_seen"],
        "ever": _measures(ever),
        "lately": _measures(lately),
    }


def _measures(group: results.Group) -> dict[str, Any]:
    """Without the last bits of a sum, which would tell equal means apart."""
    measures: dict[str, Any] = {name: value for name, value in group.items() if name in _MEASURES}
    return {name: value and float(f"{value:.13g}") for name, value in measures.items()}
