"""Paths to offer for filters and the map, found by looking at a sample of a collection."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from robotmem.api.viewing import display, drawing
from robotmem.api.viewing.handles import Handles
from robotmem.core.documents import Document
from robotmem.core.points import point_of
from robotmem.core.records import Memory, Session
from robotmem.core.values import leaves
from robotmem.search.finder import Selection
from robotmem.store.sql.reader import Reader

_SAMPLED_NEWEST, _SAMPLED_SESSIONS, _SAMPLED_STEPS = 100, 16, 12
_MOST_PATHS = 200
_MOST_EXAMPLES = 20
_LONGEST_EXAMPLE = 60
_SUCCESS_WORDS = re.compile(r"(?<!un)succe|outcome|(?<![不未])成功|\bok$", re.IGNORECASE)
_PARAMETER_WORDS = re.compile("param|config|setting|参数", re.IGNORECASE)
_LONGEST_VECTOR = 16


def fields(store: Handles, collection: str | None = None) -> dict[str, Any]:
    """`paths` has example values as JSON text. The likeliest field comes first in the lists."""
    seen: defaultdict[str, list[Any]] = defaultdict(list)
    sessions, memories = store.read(lambda r: _sample(r, collection or store.reader.collection))
    for path, value in _values(sessions, memories):
        if value is not None:
            seen[path].append(value)
    common = sorted(seen, key=lambda path: -len(seen[path]))[:_MOST_PATHS]
    spatial = spatial_in(found.version.context for found in memories)
    single = dict(pair for path in common for pair in _single_values(path, seen[path]))
    kinds = {path: set(map(type, values)) for path, values in single.items()}
    # That all went well is evidence. That any other value never changes is none.
    fixed = {path for path, values in single.items() if len(set(values)) < 2}
    measures = [path for path in single if kinds[path] & {bool, int, float}]
    measures.sort(key=lambda p: (not is_outcome(p), p in fixed, bool not in kinds[p], p[:1] == "$"))

    def is_unlikely(path: str) -> tuple[bool, ...]:
        return path in fixed, is_outcome(path), not _PARAMETER_WORDS.search(path), path[:1] == "$"

    return {
        "paths": {path: _examples(seen[path]) for path in sorted(common)},
        "spatial": [path for path in spatial if not path.startswith("$")][:_MOST_PATHS],
        # Paths of single values, those of them with numbers or flags, and those named for success.
        "parameters": sorted(single, key=is_unlikely)[:_MOST_PATHS],
        "measures": measures[:_MOST_PATHS],
        "outcomes": list(filter(is_outcome, measures)),
        # The sets of paths that one memory has, by which a view starts with two that go together.
        "shapes": list(map(list, {_shape(found.version.context) for found in memories})),
        # The id of an episode, whose series stand for those of all.
        "episode": next((m.id for m in memories if m.session_id and m.perception_type), None),
    }


def _sample(reader: Reader, collection: str) -> tuple[list[Session], list[Memory]]:
    """The newest memories, and the first steps of sessions from all over the store's life."""
    ids = reader.finder(Selection(collection)).newest(_SAMPLED_NEWEST).tolist()
    rows = reader.survey.session_times(collection, None)
    keys = [row[0] for row in rows[:: len(rows) // _SAMPLED_SESSIONS + 1]]
    for key in keys:
        steps = reader.finder(Selection(collection, None, key)).replay()
        ids += [step[0] for step in steps[:_SAMPLED_STEPS]]
    return [session for session, _ in reader.survey.sessions(keys)], reader.memories(ids)


def is_outcome(path: str) -> bool:
    return bool(_SUCCESS_WORDS.search(path))


def spatial_in(documents: Iterable[Document]) -> list[str]:
    """A single number is a point too, but most numbers are no places."""
    counts = Counter(path for document in documents for path in _places(document))
    return sorted(counts, key=lambda p: (drawing.unlikeliness(p), -counts[p]))


def _places(document: Document, prefix: str = "") -> Iterator[str]:
    for key, value in document.items():
        if isinstance(value, list | dict) and point_of(value):
            yield prefix + key
        elif isinstance(value, dict):
            yield from _places(value, f"{prefix}{key}.")


def _values(sessions: list[Session], memories: list[Memory]) -> Iterator[tuple[str, Any]]:
    for session in sessions:
        yield "$session.outcome_score", session.ending and session.ending.outcome_score
        yield from leaves(session.context, "$session.")
    for found in memories:
        yield from leaves(found.version.context)
        yield "$type", found.type
        yield "$category", found.version.category
        yield "$perception_type", found.perception_type
        yield from (("$tags", tag) for tag in found.version.tags)


def _examples(values: list[Any]) -> list[str]:
    counts = Counter((type(value), value) for value in values if not isinstance(value, list | dict))
    texts = (display.as_text(value) for (_, value), _ in counts.most_common(_MOST_EXAMPLES))
    return [text for text in texts if len(text) <= _LONGEST_EXAMPLE]


def _single_values(path: str, values: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """The path, or one for each coordinate of its short vectors."""
    if single := [value for value in values if not isinstance(value, list | dict)]:
        yield path, single
    vectors = [
        v for v in values if isinstance(v, list) and len(v) <= _LONGEST_VECTOR and point_of(v)
    ]
    for axis in range(max(map(len, vectors), default=0)):
        yield f"{path}.{axis}", [vector[axis] for vector in vectors if axis < len(vector)]


def _shape(context: Document) -> tuple[str, ...]:
    return tuple(path for path, value in leaves(context) if value is not None)[:_MOST_PATHS]
