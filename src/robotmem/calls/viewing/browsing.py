"""Reads for looking through a store: its episodes, one memory's story, a sample, and its news."""

from dataclasses import replace
from functools import cache
from itertools import filterfalse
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
from robotmem.core.filters import RECORD_FIELDS, Exists, Field, tests_in, with_fields
from robotmem.core.records import Memory, Session
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Finder, Selection, window
from robotmem.store.contract import repeatable
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.survey import SessionRow

# What every session can be sorted by, beside its context and score.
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
    """As `sessions`, but a path that no session has is read in its memories.

    One of them must then pass the filter, and the latest with a value gives the order.
    """
    collection = page.collection or runtime.settings.collection
    with runtime.snapshot() as snapshot:
        survey, everything = snapshot.reader.survey, Selection(collection, with_merged=True)

        @cache
        def is_sessions(field: Field) -> bool:
            if field.column in RECORD_FIELDS:
                return False
            own = replace(of_session(field), gaps_are_null=False)
            return not own.keys or bool(survey.session_times(collection, None, Exists(own), 1))

        wanted = page.context_filter
        wanted = wanted and with_fields(wanted, lambda f: of_session(f) if is_sessions(f) else f)
        is_plain = all(test.field.in_session for test in tests_in(wanted))
        started = window(*page.bounds(runtime.now()))
        rows = survey.session_times(
            collection, page.status, wanted if is_plain else None, None, started
        )
        if not is_plain:
            seen = snapshot.finder(replace(everything, filter=wanted)).sightings()
            passing = set(seen.sessions.tolist())
            rows = [row for row in rows if row[0] in passing]
        doubtful = doubtful_fields(page.context_filter, has_passed=bool(rows))

        offset = last_page_by(page.offset, page.n, len(rows))
        keys, values = [row[0] for row in rows], []
        shown = np.arange(len(rows))[offset : offset + page.n]
        if page.order_by and rows:
            field, is_down = page.order_by[0]
            if is_sessions(field):
                cells = Categorical.of(snapshot.reader.feed.values(of_session(field), keys))
            elif field.name in _OWN:
                cells = Categorical.of([dumps([v]) for v in _own(snapshot.reader, rows, field)])
            else:
                cells = _latest(snapshot.finder(everything), field, keys)
                doubtful += [field] * (not cells.codes.any())
            shown = np.argsort(cells.ranks(is_down), kind="stable")[offset : offset + page.n]
            values = cells.values(shown)
        keys = [keys[i] for i in shown]
        return Listing(
            [session_view(*pair) for pair in survey.sessions(keys)],
            values,
            list(map(survey.opening_lines(keys).get, keys)),
            offset,
            [(name, start, score) for _, start, _, name, score in rows],
            unknown_paths(runtime, snapshot, collection, filterfalse(is_sessions, doubtful), {}),
        )


def _own(reader: Reader, rows: list[SessionRow], field: Field) -> list[int | None]:
    if field.name == "memory_count":
        return [count for _, count in reader.survey.sessions([row[0] for row in rows])]
    if field.name == "duration":
        return [None if end is None else end - start for _, start, end, *_ in rows]
    return [start if field.name == "started_at" else end for _, start, end, *_ in rows]


def _latest(finder: Finder, field: Field, keys: list[int]) -> Categorical:
    """For each of these sessions, the last value that it saw at `field`."""
    seen = finder.sightings()
    codes, dictionary = finder.column(field, seen)
    order = np.lexsort((seen.ids, seen.at))
    order = order[codes.take(order) > 0]
    latest = dict(zip(seen.sessions[order].tolist(), codes[order].tolist(), strict=True))
    return Categorical(np.array([latest.get(key, 0) for key in keys], np.intp), dictionary)


def last_page_by(offset: int, size: int, total: int) -> int:
    """`offset`, or that of the last page if the list has become shorter."""
    return min(offset, max(total - 1, 0) // size * size)


class Sighting(NamedTuple):
    at: int
    session_id: str | None
    outcome_score: float | None
    # False for a former value of its key.
    is_current: bool


class _Story(NamedTuple):
    """The oldest sighting comes first, and the newest of what outdates it."""

    sightings: list[Sighting]
    newer: list[results.MemoryView]


def story(runtime: Runtime, memory_id: int) -> _Story:
    """When one memory was seen, and what has outdated it."""
    now = runtime.now()

    def read(reader: Reader) -> _Story:
        memory = only_memory(reader.memories([memory_id]), memory_id)
        chain = newer_than(reader, [memory], latest_believed(now)).get(memory.id, [])
        views = MemoryViews(reader, runtime.accesses, reader.decay(memory.collection, now))
        return _Story(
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
