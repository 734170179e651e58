"""Paths to offer for filters and the map, found by looking at a sample of a collection."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, TypedDict, TypeGuard

from robotmem.core.documents import Document
from robotmem.memory import RobotMemory
from robotmem.viewer import contexts
from robotmem.viewer.handles import Handles

_NEWEST = 100
_SESSIONS = 16
_STEPS = 12
_MOST_PATHS = 200
_MOST_EXAMPLES = 20
_LONGEST_EXAMPLE = 60
_PLACE_WORDS = re.compile("spatial|pos|loc|goal|target|xy|位置|坐标", re.IGNORECASE)
_SUCCESS_WORDS = re.compile("succe|outcome|成功", re.IGNORECASE)


class Offered(TypedDict):
    """`paths` has example values as JSON text. The likeliest field comes first in the lists."""

    paths: dict[str, list[str]]
    spatial: list[str]
    success: list[str]


def offered(store: Handles, /, *, collection: str | None = None) -> Offered:
    seen: defaultdict[str, list[Any]] = defaultdict(list)
    for path, value in _sample(store.reader, collection):
        if value is not None:
            seen[path].append(value)
    common = sorted(seen, key=lambda path: -len(seen[path]))[:_MOST_PATHS]
    success = [path for path in common if _tells_success(path, seen[path])]
    return {
        "paths": {path: _examples(seen[path]) for path in sorted(common)},
        "spatial": _places({p: seen[p] for p in common if not p.startswith("$")}),
        "success": sorted(success, key=lambda p: (not _SUCCESS_WORDS.search(p), p[:1] == "$")),
    }


def spatial_in(documents: Iterable[Document]) -> list[str]:
    seen: defaultdict[str, list[Any]] = defaultdict(list)
    for document in documents:
        for path, value in contexts.leaves(document):
            seen[path].append(value)
    return _places(seen)


def is_point(value: object) -> TypeGuard[list[float]]:
    return isinstance(value, list) and bool(value) and all(type(v) in (int, float) for v in value)


def _places(seen: dict[str, list[Any]]) -> list[str]:
    counts = {path: sum(map(is_point, values)) for path, values in seen.items()}
    return sorted(
        filter(counts.get, counts), key=lambda p: (not _PLACE_WORDS.search(p), -counts[p])
    )


def _sample(memory: RobotMemory, collection: str | None) -> Iterator[tuple[str, Any]]:
    """The newest memories, and the first steps of sessions from all over the store's life."""
    memories = memory.recall("*", _NEWEST, collection=collection)["memories"]
    total = session_count(memory, collection)
    for offset in sorted({total * i // _SESSIONS for i in range(_SESSIONS)}):
        for session in memory.sessions(1, offset=offset, collection=collection):
            yield "$session.outcome_score", session["outcome_score"]
            yield from contexts.leaves(session["context"], "$session.")
            memories += memory.recall("*", _STEPS, session_id=session["session_id"])["memories"]
    for found in memories:
        yield from contexts.leaves(found["context"])
        yield "$type", found["type"]
        yield "$category", found["category"]
        yield "$perception_type", found["perception_type"]
        yield from (("$tags", tag) for tag in found["tags"])


def session_count(memory: RobotMemory, collection: str | None) -> int:
    name = collection or memory.collection
    return sum(view["sessions"] for view in memory.collections() if view["collection"] == name)


def _examples(values: list[Any]) -> list[str]:
    counts = Counter(contexts.as_text(value) for value in values if not isinstance(value, list))
    return [text for text, _ in counts.most_common(_MOST_EXAMPLES) if len(text) <= _LONGEST_EXAMPLE]


def _tells_success(path: str, values: list[Any]) -> bool:
    if _SUCCESS_WORDS.search(path):
        return any(isinstance(value, int | float) for value in values)
    return all(isinstance(value, bool) for value in values)
