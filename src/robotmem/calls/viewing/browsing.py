"""Reads for looking through a store: its episodes, one memory's story, a sample, and its news."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from robotmem.calls.lookup import of_session
from robotmem.calls.outdating import newer_than
from robotmem.calls.runtime import Runtime, only_memory
from robotmem.calls.selected import doubtful_fields, unknown_paths
from robotmem.calls.views import MemoryViews, session_view
from robotmem.core import inputs, results
from robotmem.core.clocks import latest_believed
from robotmem.core.documents import dumps
from robotmem.core.filters import (
    RECORD_FIELDS,
    AllOf,
    AnyOf,
    Exists,
    Field,
    Filter,
    Not,
    tests_in,
    with_fields,
)
from robotmem.core.records import Memory, Session
from robotmem.core.times import iso
from robotmem.index.follower import Snapshot
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Selection
from robotmem.store.contract import repeatable
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.survey import SessionRow

# What every session has beside its context and score. A duration is in seconds.
_OWN = ("started_at", "ended_at", "duration", "memory_count")
_SAMPLED_NEWEST = 100
_SAMPLED_SESSIONS = 16
_SAMPLED_STEPS = 12
MARK_PATTERN = r"^\d{1,18}:\d{1,18}(,\d{1,18})*$"


class Listing(NamedTuple):
    sessions: list[results.SessionView]
    # For each of them, the value that it was sorted by, and the text of its first memory.
    values: list[Any]
    openings: list[str | None]
    # That of the last page, if the one asked for is past it.
    offset: int
    # Of all that pass, the newest first: the id, the start and the score.
    outcomes: list[tuple[str, int, float | None]]
    unknown_paths: list[str]


@repeatable
def listing(runtime: Runtime, page: inputs.SessionPage) -> Listing:
    """Episodes, filtered and sorted by their own values or by those of their memories.

    A path that no session has is read in its memories. One of them must then pass the conditions on
    that path. The latest with a value gives the order.
    """
    collection = page.collection or runtime.settings.collection
    with runtime.snapshot() as snapshot:
        survey, episodes = snapshot.reader.survey, _Episodes(snapshot, collection)
        rows = survey.session_times(collection, page.status)
        for condition in _by_path(page.context_filter):
            rows = episodes.passing(rows, condition)
        doubtful = doubtful_fields(page.context_filter, has_passed=bool(rows))

        offset = last_page_by(page.offset, page.n, len(rows))
        shown, values = np.arange(len(rows))[offset : offset + page.n], []
        if page.order_by and rows:
            field, is_down = page.order_by[0]
            cells = episodes.cells(rows, field)
            shown = np.argsort(cells.ranks(is_down), kind="stable")[offset : offset + page.n]
            values = cells.values(shown)
            doubtful += [field] * (not cells.codes.any())
        doubtful = [f for f in doubtful if not (f.name in _OWN or episodes.have(f))]
        keys = [rows[i][0] for i in shown]
        return Listing(
            [session_view(*pair) for pair in survey.sessions(keys)],
            values,
            list(map(survey.opening_lines(keys).get, keys)),
            offset,
            [(name, start, score) for _, start, _, name, score in rows],
            unknown_paths(runtime, snapshot, collection, doubtful, {}),
        )


class _Episodes:
    def __init__(self, snapshot: Snapshot, collection: str) -> None:
        self._reader, self._finder = snapshot.reader, snapshot.finder
        self._all = Selection(collection, with_merged=True)
        self.have = cache(self._have)

    def passing(self, rows: list[SessionRow], condition: Filter) -> list[SessionRow]:
        fields = {test.field for test in tests_in(condition)}
        if any(map(self._is_own, fields)):
            values = {f: self.cells(rows, f).values(np.arange(len(rows))) for f in fields}
            return [row for i, row in enumerate(rows) if _holds(condition, values, i)]
        placed = with_fields(condition, lambda f: of_session(f) if self.have(f) else f)
        if all(map(self.have, fields)):  # Also those that have no memory.
            found = self._reader.survey.session_times(self._all.collection, None, placed)
            keys = {row[0] for row in found}
        else:
            keys = set(
                self._finder(replace(self._all, filter=placed)).sightings().sessions.tolist()
            )
        return [row for row in rows if row[0] in keys]

    def cells(self, rows: list[SessionRow], field: Field) -> Categorical:
        keys = [row[0] for row in rows]
        if self._is_own(field):
            return Categorical.of([dumps([value]) for value in self._own(rows, field.name)])
        if self.have(field):
            return Categorical.of(self._reader.feed.values(of_session(field), keys))
        finder = self._finder(self._all)
        seen = finder.sightings()
        codes, dictionary = finder.column(field, seen)
        order = np.lexsort((seen.ids, seen.at))
        order = order[codes.take(order) > 0]
        latest = dict(zip(seen.sessions[order].tolist(), codes[order].tolist(), strict=True))
        return Categorical(np.array([latest.get(key, 0) for key in keys], np.intp), dictionary)

    def _have(self, field: Field) -> bool:
        if field.column in RECORD_FIELDS:
            return False
        own, survey = replace(of_session(field), gaps_are_null=False), self._reader.survey
        return not own.keys or bool(
            survey.session_times(self._all.collection, None, Exists(own), 1)
        )

    def _is_own(self, field: Field) -> bool:
        return field.name in _OWN and not self.have(field)

    def _own(self, rows: list[SessionRow], name: str) -> list[Any]:
        if name == "memory_count":
            return [count for _, count in self._reader.survey.sessions([row[0] for row in rows])]
        if name == "duration":
            return [None if end is None else (end - start) / 1e6 for _, start, end, *_ in rows]
        times = (start if name == "started_at" else end for _, start, end, *_ in rows)
        return [None if at is None else iso(at) for at in times]


def _by_path(node: Filter | None) -> list[Filter]:
    """The conditions that must all hold. Those on the same paths, such as two bounds, are one."""
    groups: dict[frozenset[str], list[Filter]] = {}
    waiting = [node] if node else []
    for part in waiting:
        if isinstance(part, AllOf):
            waiting += part.parts
        else:
            groups.setdefault(frozenset(t.field.name for t in tests_in(part)), []).append(part)
    return [AllOf(tuple(parts)) for parts in groups.values()]


def _holds(node: Filter, values: dict[Field, list[Any]], row: int) -> bool:
    if isinstance(node, Not):
        return not _holds(node.part, values, row)
    if isinstance(node, AllOf | AnyOf):
        return (all if isinstance(node, AllOf) else any)(_holds(p, values, row) for p in node.parts)
    value = values[node.field][row]
    return node.holds([value] * (value is not None or node.field.gaps_are_null))


def last_page_by(offset: int, size: int, total: int) -> int:
    """`offset`, or that of the last page if the list has become shorter."""
    return min(offset, max(total - 1, 0) // size * size)


class Sighting(NamedTuple):
    at: int
    session_id: str | None
    outcome_score: float | None
    # False for a former value of its key.
    is_current: bool


class Story(NamedTuple):
    """The oldest sighting comes first, and the newest of what outdates it."""

    sightings: list[Sighting]
    newer: list[results.MemoryView]


def story(runtime: Runtime, memory_id: int) -> Story:
    """When one memory was seen, and what has outdated it."""
    now = runtime.now()

    def read(reader: Reader) -> Story:
        memory = only_memory(reader.memories([memory_id]), memory_id)
        chain = newer_than(reader, [memory], latest_believed(now)).get(memory.id, [])
        views = MemoryViews(reader, runtime.accesses, reader.decay(memory.collection, now))
        return Story(
            [
                Sighting(at, session_id, score, value == memory.version.value)
                for at, session_id, score, value in reader.survey.sightings_of(memory.id)
            ],
            [views.memory(later) for later in reader.memories([f.id for f in chain])],
        )

    return runtime.store.read(read)


def sample(runtime: Runtime, collection: str | None) -> tuple[list[Session], list[Memory]]:
    """The newest memories, and the first steps of sessions from all over the store's life.

    They show what a collection's contexts hold, and need no index.
    """
    name = collection or runtime.settings.collection

    def read(reader: Reader) -> tuple[list[Session], list[Memory]]:
        ids = reader.finder(Selection(name)).newest(_SAMPLED_NEWEST).tolist()
        rows = reader.survey.session_times(name, None)
        keys = [row[0] for row in rows[:: len(rows) // _SAMPLED_SESSIONS + 1]]
        for key in keys:
            ids += [
                step[0]
                for step in reader.finder(Selection(name, None, key)).replay()[:_SAMPLED_STEPS]
            ]
        return [session for session, _ in reader.survey.sessions(keys)], reader.memories(ids)

    return runtime.store.read(read)


def mark(runtime: Runtime) -> str:
    """Now, for `has_changed`."""
    return runtime.store.read(lambda reader: f"{reader.state().generation}:{reader.cursor()}")


def has_changed(runtime: Runtime, since: str) -> bool:
    """Cheap enough to ask every second. A recall by another process is no change."""
    generation, _, cursor = since.partition(":")

    def read(reader: Reader) -> bool:
        if reader.state().generation != int(generation):  # A prune, or a backup restored.
            return True
        return reader.survey.has_news(cursor if "," in cursor else int(cursor))

    return runtime.store.read(read)
