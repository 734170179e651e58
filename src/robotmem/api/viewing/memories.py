"""The calls that find and show memories, and that tell when the store has changed."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from itertools import islice
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveInt, StringConstraints

from robotmem.api.viewing import display, drawing, edits
from robotmem.api.viewing.handles import Handles
from robotmem.calls.outdating import chains_of
from robotmem.calls.recall import recall
from robotmem.calls.runtime import only_memory
from robotmem.core import inputs
from robotmem.core.annotation import CATEGORIES
from robotmem.core.errors import NotFoundError, RobotMemError
from robotmem.core.series import bgr_to_rgb, value_at
from robotmem.core.text import terms
from robotmem.core.times import latest_believed
from robotmem.core.video import Video
from robotmem.store.episodes import is_bgr
from robotmem.store.sql.reader import Reader

_PAGE = 50
_VERSIONS = 20
_MOST_PARTS = 200
_MOST_DRAWINGS = 24
_LONGEST_VALUE = 20_000
# More items of unlike shapes than this are steps, and no longer things of their own.
_MOST_ITEMS = 7
# Dicts that have on average less than one of this many of all their keys are no table.
_SPARSEST = 50
_Mark = Annotated[str, StringConstraints(pattern=r"^\d{1,18}:\d{1,18}(,\d{1,18})*$")]


def overview(store: Handles) -> dict[str, Any]:
    counts, found = store.read(lambda r: r.survey.forgotten_counts()), store.reader.collections()
    return {
        "stats": store.reader.stats(),
        "collections": [{**each, "forgotten": counts.get(each["collection"], 0)} for each in found],
        "collection": store.reader.collection,
        "read_only": store.read_only,
        "has_other_model": store.has_other_model,
    }


def mark(store: Handles) -> str:
    """Now, for `changed`."""
    return store.read(lambda reader: f"{reader.state().generation}:{reader.cursor()}")


def changed(store: Handles, since: _Mark) -> bool:
    """Cheap enough to ask every second. A recall by another process is no change."""
    generation, _, cursor = since.partition(":")
    if mark(store).partition(":")[0] != generation:  # A prune, or a backup restored.
        return True
    return store.read(lambda r: r.survey.has_news(cursor if "," in cursor else int(cursor)))


def search(
    store: Handles, query: str = "", n: int = 20, min_confidence: float = 0.0, **narrowing: str
) -> dict[str, Any]:
    sought = query.strip() or "*"
    asked = inputs.Recall.parse(query=sought, n=n, min_confidence=min_confidence, **narrowing)
    found = recall(store.runtime, asked)
    return {
        **found,
        "memories": list(map(display.in_brief, found["memories"])),
        # Matches are stems, and the page names the word that was typed.
        "words": [(stem, w) for w in re.findall("[A-Za-z]+", query) for stem in terms(w)[:1]],
    }


def memory(store: Handles, memory_id: int, versions: PositiveInt = _VERSIONS) -> dict[str, Any]:
    view, history = store.reader.get(memory_id, keys=()), store.reader.history(memory_id)
    data, now = store.data(memory_id), store.runtime.now()

    def story(reader: Reader) -> dict[str, Any]:
        """When it was seen, what has outdated it, and what it has outdated."""
        record = only_memory(reader.memories([memory_id]), memory_id)
        horizon, told = latest_believed(now), map(reader.memory_by_uuid, record.version.replaces)
        ids = [each.id for each in told if each] + [*reader.claims.with_rivals(memory_id, horizon)]
        chains = chains_of(reader, reader.claims.contested(ids), horizon)
        return {
            "version": edits.editable(record),
            "newer": [later.id for later in chains.get(memory_id, [])],
            "older": [i for i, chain in chains.items() if memory_id in (f.id for f in chain)],
            "sightings": [
                (at // 1000, session_id, score, value == record.version.value)
                for at, session_id, score, value in reader.survey.sightings_of(memory_id)
            ],
        }

    told = store.read(story)
    return {
        **display.in_full(view),
        **told,
        **{side: [store.brief(i) for i in told[side]] for side in ("newer", "older")},
        "categories": list(CATEGORIES),
        "metadata": display.rows(view["metadata"]),
        "data": previews(data, view),
        "can_play": data is not None and bool(store.recording(memory_id).series),
        # With the one before, against which the first shows its changes.
        "history": [display.in_full(entry) for entry in history[-versions - 1 :]],
        "earlier_versions": max(len(history) - versions, 0),
    }


def array(store: Handles, memory_id: int, path: str, **asked: str) -> dict[str, Any]:
    view, value = store.reader.get(memory_id, keys=()), parts_of(store.data(memory_id)).get(path)
    if figure := _figure_of(value, path, view, drawing.Choice.parse(**asked)):
        return figure
    raise NotFoundError(f"path: expected an array of memory {memory_id}, found {path!r}.")


def forgotten(store: Handles, offset: int = 0, collection: str | None = None) -> dict[str, Any]:
    counts = store.read(lambda reader: reader.survey.forgotten_counts())
    total = counts.get(collection or store.reader.collection, 0)
    rows, pager = display.page(offset, _PAGE, total)
    found = store.reader.forgotten(_PAGE, offset=rows.start, collection=collection)
    return pager | {"items": list(map(display.in_brief, found))}


# A perception's data: taken apart, with arrays drawn and all else written


def previews(data: object, memory: Mapping[str, Any]) -> dict[str, Any]:
    """`values` are rows of a path and a text. Of `arrays`, the first are drawn already."""
    parts = parts_of(data)
    values, arrays = [], list[dict[str, Any]]()
    for path, value in islice(parts.items(), _MOST_PARTS):
        if len(arrays) >= _MOST_DRAWINGS and _is_drawn(value):
            arrays.append({"path": path, "summary": drawing.summary_of(value)})
        elif figure := _figure_of(value, path, memory, drawing.Choice()):
            arrays.append({"path": path, **figure})
        else:
            values.append((path, text_of(value)))
    return {"values": values, "arrays": arrays, "has_more": len(parts) > _MOST_PARTS}


def text_of(value: object, longest: int = _LONGEST_VALUE) -> str:
    """All of it, or its beginning and how much follows."""
    if isinstance(value, np.ndarray) and value.ndim > 1 and not value.size:
        return f"empty, {drawing.summary_of(value)}"
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        texts: list[str] = []
        for item in value:
            if longest <= 0:
                texts.append(f"… and {len(value) - len(texts):,} more")
                break
            texts.append(text_of(item, longest))
            longest -= len(texts[-1]) + 2
        return f"[{', '.join(texts)}]"
    if isinstance(value, dict):
        return text_of([*value.items()], longest) if value else "{}"
    if isinstance(value, bytes):
        return f"{len(value):,} bytes: {display.shortened(value[:33].hex(' '), 95)}"
    if isinstance(value, Video):
        count, height, width, _ = value.shape
        return f"video, {count:,} frames of {width} × {height} at {value.fps:g} a second"
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic | np.ndarray) and not isinstance(value, str):
        return str(value).lower() if value.dtype == bool else str(value)
    text = display.as_text(value)
    longest = max(longest, 80)
    rest = len(text) - longest
    return text if rest <= 0 else f"{text[:longest]}… and {rest:,} more characters"


def _is_drawn(value: object) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc" or not value.size:
        return False
    return value.squeeze().ndim > 1 or value.size >= drawing.SHORTEST_CURVE


def _figure_of(
    value: Any, path: str, memory: Mapping[str, Any], choice: drawing.Choice
) -> dict[str, Any]:
    """Empty for what is written out. An import leaves the names of joints in the metadata."""
    if kind := drawing.kind_of_file(value):
        summary = f"{kind.upper()}, {len(value):,} bytes"
        return {"summary": summary, "file": drawing.as_address(value)}
    if _is_drawn(value):
        names = value_at(memory, ["metadata", "names", path])
        names = names if isinstance(names, list) and len(names) == value[0].size else ()
        return drawing.drawn(value, choice, [*map(str, names)], "trajectory" in memory["context"])
    if isinstance(value, list | tuple) and value:
        first = _figure_of(value[0], path, memory, choice)
        if "file" in first or "images" in first:
            return first | {"summary": f"the first of {len(value):,} pictures", "ways": []}
    if isinstance(value, Video):
        with suppress(RobotMemError):  # Without PyAV, or if it is damaged, it is described.
            numbers = drawing.evenly(len(value))
            frames = np.stack(list(map(drawing.upright, value[numbers])))
            images = drawing.sheet(frames, numbers, len(value), choice)
            return {"summary": text_of(value), "images": images}
    return {}


def parts_of(data: object) -> dict[str, Any]:
    """Each array, list or value, by its path."""
    found: dict[str, Any] = {}
    for keys, value in _parts((), data) if data is not None else ():
        path = ".".join(keys) if keys else "data"
        while path in found:  # {"a.b": 1, "a": {"b": 2}}
            path += "′"
        found[path] = bgr_to_rgb(value) if _is_drawn(value) and is_bgr(data, path) else value
    return found


def _parts(keys: tuple[str, ...], value: Any) -> Iterator[tuple[tuple[str, ...], Any]]:
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        value = {name: value[name] for name in value.dtype.names}
    elif isinstance(value, list | tuple) and value:
        value = _opened(value)
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _parts((*keys, key), item)
    else:
        yield keys, value


def _opened(items: list[Any] | tuple[Any, ...]) -> Any:
    """A dict of its parts, or an array to draw. Else the list, whose large numbers are exact."""
    is_space = isinstance(items, tuple) and all(isinstance(i, np.ndarray | dict) for i in items)
    are_dicts = not is_space and all(isinstance(item, dict) for item in items)
    keys = dict.fromkeys(key for item in items for key in item) if are_dicts else {}
    if keys and len(keys) * len(items) <= _SPARSEST * sum(map(len, items)):
        # A record for each step: each key is a signal over time.
        return {key: [item.get(key) for item in items] for key in keys}
    if not is_space and (array := _numbers(items)) is not None:
        return array if _is_drawn(array) else items
    things = (dict, Video) + (list, tuple, np.ndarray, bytes) * (len(items) <= _MOST_ITEMS)
    if is_space or any(isinstance(item, things) for item in items):
        return {str(place): item for place, item in enumerate(items)}
    return items


def _numbers(items: list[Any] | tuple[Any, ...]) -> NDArray[Any] | None:
    """Nested lists as one array, with NaN for None, if they are numbers of one shape."""
    first = next((item for item in items if item is not None), None)
    if first is None or isinstance(first, str | bytes) or Video in map(type, items):
        return None
    try:
        gap = np.full(np.shape(first), np.nan)
        array = np.array([gap if item is None else item for item in items])
        if array.dtype.hasobject and not any(isinstance(v, str | bytes) for v in array.flat):
            array = array.astype(np.float64)
    except (ValueError, TypeError, OverflowError):  # Ragged, or not all numbers.
        return None
    return array if array.dtype.kind in "biufc" else None
