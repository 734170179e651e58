"""Records, contexts and numbers in the form that the page gets them.

A context's values go as JSON text: JavaScript would round a timestamp in nanoseconds, and turn 1.0
into 1.
"""

import base64
import json
import math
from collections.abc import Iterator, Mapping
from itertools import takewhile
from operator import eq
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import Document
from robotmem.core.values import leaves

_BRIEF_FIELDS = 12
_BRIEF_CHARACTERS = 120
_BRIEF_CONTENT = 600
# A context's sections, which a record repeats, and what only a memory's own page shows.
_LEFT_OUT = ("params", "spatial", "robot", "task", "data", "metadata")
_MOST_CHANGES = 100
_GLANCED_ITEMS = 4
_ABSENT = object()


def as_text(value: object, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)


def rows(document: Document) -> list[tuple[str, str]]:
    return [(path, as_text(value)) for path, value in leaves(document)]


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[:longest] + "…"


def in_full(record: Mapping[str, Any]) -> dict[str, Any]:
    """A memory, a version or a session, with rows in place of its context."""
    kept = {key: value for key, value in record.items() if key not in _LEFT_OUT}
    return kept | {"context": rows(record["context"])}


def in_brief(record: Mapping[str, Any]) -> dict[str, Any]:
    """A memory or a session as one entry of a list."""
    brief = in_full(record)
    fields = brief["context"]
    brief["context"] = [(p, shortened(v, _BRIEF_CHARACTERS)) for p, v in fields[:_BRIEF_FIELDS]]
    brief["more_fields"] = len(fields[_BRIEF_FIELDS:])
    if "content" in brief:
        brief["content"] = shortened(brief["content"], _BRIEF_CONTENT)
    return brief


def changes(before: Document, after: Document) -> dict[str, Any]:
    """`context` has the rows that differ, `earlier` what they were, and `gone` the lost paths."""
    old, new = dict(leaves(before)), dict(leaves(after))
    found = [change for path in new for change in _changes(path, old.get(path, _ABSENT), new[path])]
    gone = [path for path in old if path not in new]
    shown = found[:_MOST_CHANGES]
    return {
        "context": [(path, _from_difference(was or "", now)) for path, was, now in shown],
        "earlier": [(path, shortened(was, _BRIEF_CHARACTERS)) for path, was, _ in shown if was],
        "gone": gone[:_MOST_CHANGES],
        "more_fields": len(found[_MOST_CHANGES:]) + len(gone[_MOST_CHANGES:]),
    }


def _changes(path: str, old: Any, new: Any) -> Iterator[tuple[str, str | None, str]]:
    """Of a list that is too long to take in at a glance, each item by itself."""
    was, now = None if old is _ABSENT else as_text(old), as_text(new)
    if was == now:
        return
    is_alike = isinstance(old, list) and isinstance(new, list) and len(old) == len(new)
    if is_alike and (len(new) > _GLANCED_ITEMS or len(now) > _BRIEF_CHARACTERS):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from _changes(f"{path}[{place}]", *pair)
    else:
        yield path, was, now


def _from_difference(was: str, now: str) -> str:
    """Shortened so that the first difference stays in it."""
    same = sum(1 for _ in takewhile(bool, map(eq, was, now)))
    if len(now) > _BRIEF_CHARACTERS and same > _BRIEF_CHARACTERS // 2:
        now = "…" + now[same - _BRIEF_CHARACTERS // 4 :]
    return shortened(now, _BRIEF_CHARACTERS)


def reals(array: NDArray[Any]) -> NDArray[np.floating[Any]]:
    """A copy with NaN for infinity. A complex number is its magnitude."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.abs(array) if array.dtype.kind == "c" else array
        is_single = values.dtype.itemsize <= (4 if values.dtype.kind == "f" else 2)
        floats: NDArray[Any] = values.astype(np.float32 if is_single else np.float64)
    floats[np.isinf(floats)] = np.nan
    return floats


def listed(values: NDArray[np.floating[Any]]) -> list[float | None]:
    """With None for NaN. The float32 0.1 stays 0.1, where a cast would add nine more digits."""
    exact = map(float, map(str, values)) if values.dtype == np.float32 else values.tolist()
    return [None if math.isnan(value) else value for value in exact]


def encoded(values: bytes | NDArray[Any]) -> str:
    return base64.b64encode(bytes(values)).decode()


def page(offset: int, size: int, total: int) -> tuple[slice, dict[str, Any]]:
    """The rows of a page, and what its pager needs. Past the end of a list is its last page."""
    offset = min(offset, max(total - 1, 0) // size * size)
    pager = {"offset": offset, "page_size": size, "has_more": offset + size < total, "total": total}
    return slice(offset, offset + size), pager
