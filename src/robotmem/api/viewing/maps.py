"""The map: memories by place and outcome, the things that `observe` follows, and their paths."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pydantic
from pydantic import PositiveInt

from robotmem.api.viewing import display, drawing
from robotmem.api.viewing.handles import Handles
from robotmem.calls.outdating import chains_of
from robotmem.calls.runtime import Runtime
from robotmem.calls.selected import selecting
from robotmem.core import inputs
from robotmem.core.documents import Document
from robotmem.core.errors import NotFoundError
from robotmem.core.kinds import AnyField, ContextField
from robotmem.core.points import point_of
from robotmem.core.records import Memory, Session
from robotmem.core.sessions import PASS_MARK
from robotmem.core.things import is_thing
from robotmem.core.times import latest_believed
from robotmem.core.values import leaves
from robotmem.search.finder import Selection
from robotmem.search.space import nearest_to_each
from robotmem.store.contract import repeatable
from robotmem.store.sql.reader import Reader

_NEAREST = 8
# Each takes a few queries, so a larger map marks only the memories nearest to a click.
_MOST_MARKED = 1000
_SAMPLED_NEWEST, _SAMPLED_SESSIONS, _SAMPLED_STEPS = 100, 16, 12
_MOST_PATHS = 200
_MOST_EXAMPLES = 20
_LONGEST_EXAMPLE = 60
_SUCCESS_WORDS = re.compile(r"(?<!un)succe|outcome|(?<![不未])成功|\bok$", re.IGNORECASE)
_PARAMETER_WORDS = re.compile("param|config|setting|参数", re.IGNORECASE)
_LONGEST_VECTOR = 16


class _Placing(inputs.Narrowing):
    field: ContextField
    dimension: PositiveInt | None = None
    success: AnyField | None = None
    across: pydantic.NonNegativeInt | None = None
    up: pydantic.NonNegativeInt | None = None


class _Places:
    """A row for each memory that has a point of the chosen length, which is else the commonest."""

    def __init__(self, runtime: Runtime, asked: _Placing) -> None:
        with selecting(runtime, asked, with_merged=True) as selected:
            seen = selected.sightings()
            ids, first, owners = np.unique(seen.ids, return_index=True, return_inverse=True)
            located = selected.column(asked.field)
            values = np.full(len(owners), np.nan)
            if asked.success:
                values = selected.column(asked.success).numbers()
            kinds, rows, tables = located.dictionary.arrays
            self.unknown_paths = selected.unknown_paths(has_passed=bool(len(ids)))

        kinds, rows = kinds.take(located.codes[first]), rows.take(located.codes[first])
        # A number is a point too, and a matrix is none. The last is for the kind -1.
        sizes = np.array([table[0].size * (table.ndim <= 2) for table in tables] + [0]).take(kinds)
        lengths = Counter(sizes.tolist())
        commonest = next((length for length, _ in lengths.most_common() if length), 1)
        dimension = asked.dimension if asked.dimension in lengths else commonest
        assert dimension
        is_drawn = sizes == dimension
        points = np.zeros((len(ids), dimension))
        for kind in np.unique(kinds[is_drawn]):
            points[kinds == kind] = tables[kind].reshape(-1, dimension)[rows[kinds == kind]]

        known = values[is_drawn.take(owners) & ~np.isnan(values)]
        extent = (float(known.min()), float(known.max())) if len(known) else (0.0, 1.0)
        mean = min(float((known / len(known)).sum()), extent[1])  # Rounding may lift it.
        are_flags = bool(((known == 0) | (known == 1)).all())
        is_named = asked.success and is_outcome(asked.success.name)
        # The pass mark does not suit such as returns or small errors, so their mean divides them.
        is_score = is_named or are_flags or extent[0] < PASS_MARK <= extent[1]
        mark = PASS_MARK if is_score and extent[0] >= 0 and extent[1] <= 1 else max(mean, extent[0])
        # As in `summarize`, each sighting counts: as unknown, below the mark, or not below it.
        verdicts = np.where(np.isnan(values), 0, 1 + (values >= mark))
        tallies = np.bincount(3 * owners + verdicts, minlength=3 * len(ids)).reshape(-1, 3)
        self.ids, self.points, self.tallies = ids[is_drawn], points[is_drawn], tallies[is_drawn]
        chosen = [axis for axis in (asked.across, asked.up) if axis in range(dimension)]
        self.axes: list[Any] = chosen if len(chosen) == 2 else [*drawing.widest_axes(self.points)]
        # Single numbers lie on a line.
        self.plane = self.points[:, self.axes] * [1, self.axes[0] != self.axes[1]]
        self.told = {"mark": mark, "extent": extent, "are_flags": are_flags, "lengths": lengths}


@repeatable
def dots(store: Handles, **placing: str) -> dict[str, Any]:
    """Two coordinates and three counts of sightings for every memory that `placing` finds."""
    found = _Places(store.runtime, _Placing.parse(**placing))
    told = {"count": len(found.ids), "unknown_paths": found.unknown_paths}
    if not len(found.ids):
        return told
    old = _outdated(store, found.ids.tolist()) if len(found.ids) <= _MOST_MARKED else {}
    return {
        **told,
        **found.told,
        "outdated": found.ids.searchsorted(list(old)).tolist(),
        "dimension": found.points.shape[1],
        "axes": found.axes,
        "plane": display.encoded(found.plane.astype("<f8")),
        "tallies": display.encoded(found.tallies.astype("<u4")),
    }


@repeatable
def nearest(
    store: Handles, x: pydantic.FiniteFloat, y: pydantic.FiniteFloat, **placing: str
) -> dict[str, Any]:
    """A click gives two coordinates. The closest dot gives the rest, so that it comes first."""
    found = _Places(store.runtime, _Placing.parse(**placing))
    if not len(found.ids):
        return {"memories": []}
    target = found.points[np.hypot(*(found.plane - (x, y)).T).argmin()].copy()
    target[found.axes[::-1]] = y, x
    (ids,), (distances,) = nearest_to_each(found.ids, found.points.T, target[None], _NEAREST, None)
    shown, newer = [], _outdated(store, ids.tolist())
    for memory_id, away in zip(ids.tolist(), distances.tolist(), strict=True):
        row = found.ids.searchsorted(memory_id)
        place = {"at": found.plane[row].tolist(), "tally": found.tallies[row].tolist()}
        place |= {"away": away, "_newer_id": newer.get(memory_id)}
        with suppress(NotFoundError):  # It may have been purged this moment.
            shown.append(store.brief(memory_id) | place)
    return {"target": target.tolist(), "memories": shown}


def _outdated(store: Handles, ids: list[int]) -> dict[int, int]:
    """For each of these memories that is outdated, the newest that outdates it."""
    horizon = latest_believed(store.runtime.now())
    chains = store.read(lambda reader: chains_of(reader, reader.claims.contested(ids), horizon))
    return {memory_id: chain[0].id for memory_id, chain in chains.items()}


def changes(store: Handles, memory_id: int | None = None, **scope: Any) -> dict[str, Any]:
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
    return {"changes": found, "axes": points and drawing.widest_axes(points), "usual": usual or []}


# Paths to offer for filters and the map, found by looking at a sample of a collection


def fields(store: Handles, collection: str | None = None) -> dict[str, Any]:
    """`paths` has example values as JSON text. The likeliest field comes first in the lists."""
    seen: defaultdict[str, list[Any]] = defaultdict(list)
    sessions, memories = store.read(lambda r: _sample(r, collection or store.reader.collection))
    for path, value in _values(sessions, memories):
        if value is not None:
            seen[path].append(value)
    common = sorted(seen, key=lambda path: -len(seen[path]))[:_MOST_PATHS]
    contexts = [found.version.context for found in memories]
    shapes = (tuple(p for p, value in leaves(each) if value is not None) for each in contexts)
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
        "spatial": [p for p in spatial_in(contexts) if not p.startswith("$")][:_MOST_PATHS],
        # Paths of single values, those of them with numbers or flags, and those named for success.
        "parameters": sorted(single, key=is_unlikely)[:_MOST_PATHS],
        "measures": measures[:_MOST_PATHS],
        "outcomes": list(filter(is_outcome, measures)),
        # The sets of paths that one memory has, by which a view starts with two that go together.
        "shapes": list({shape[:_MOST_PATHS] for shape in shapes}),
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
