"""Reads for looking through a store: its episodes, one memory's story, a sample, and its news."""

from collections.abc import Mapping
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
from robotmem.core.filters import Exists, Field, Filter, parse_field, tests_in, with_fields
from robotmem.core.payloads import decode_payload
from robotmem.core.records import Memory, Session
from robotmem.index.follower import Snapshot
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Finder, Selection, window
from robotmem.store.contract import repeatable
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.survey import SessionRow

# What every session can be sorted by, beside its context and score.
_OWN = ("started_at", "ended_at", "duration", "memory_count")
# The chart is of the first of these that has a value.
_CHARTED = ("outcome_score", "total_reward", "trajectory.total_reward")
_EVER = window(None, None)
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
    # The ids of all that pass, in their order.
    order: list[str]
    # For the same, the newest first: the id, the start, and the number at the path `charted`.
    outcomes: list[tuple[str, int, float]]
    charted: str
    unknown_paths: list[str]


class SessionPaths:
    """Reads a path in a collection's sessions, or if none of them has it, in their memories."""

    def __init__(self, snapshot: Snapshot, collection: str) -> None:
        self._snapshot, self._all = snapshot, Selection(collection, with_merged=True)
        self.is_own = cache(self._is_own)

    def _is_own(self, field: Field) -> bool:
        if field.in_session or field.column not in ("context", "outcome_score"):
            return field.in_session
        own, survey = replace(of_session(field), gaps_are_null=False), self._snapshot.reader.survey
        return not own.keys or bool(
            survey.session_times(self._all.collection, None, Exists(own), 1)
        )

    def resolved(self, wanted: Filter | None) -> Filter | None:
        return wanted and with_fields(wanted, lambda f: of_session(f) if self.is_own(f) else f)

    def passing(
        self, wanted: Filter | None, status: str | None = None, started: tuple[int, int] = _EVER
    ) -> list[SessionRow]:
        """The newest first. One memory of each must pass all the tests that are of memories."""
        is_plain = all(test.field.in_session for test in tests_in(wanted))
        rows = self._snapshot.reader.survey.session_times(
            self._all.collection, status, wanted if is_plain else None, None, started
        )
        if is_plain:
            return rows
        seen = self._snapshot.finder(replace(self._all, filter=wanted)).sightings()
        passing = set(seen.sessions.tolist())
        return [row for row in rows if row[0] in passing]

    def cells(self, field: Field, rows: list[SessionRow]) -> Categorical:
        """Of a session's memories, the latest with a value gives it."""
        reader, keys = self._snapshot.reader, [row[0] for row in rows]
        if self.is_own(field):
            return Categorical.of(reader.feed.values(of_session(field), keys))
        if field.name in _OWN:
            return Categorical.of([dumps([value]) for value in _own(reader, rows, field)])
        return _latest(self._snapshot.finder(self._all), field, keys)


@repeatable
def listing(
    runtime: Runtime,
    page: inputs.SessionPage,
    charted: str | None = None,
    severities: Mapping[str | None, float] | None = None,
) -> Listing:
    """As `sessions`, with `SessionPaths`. Unless the page has an order, `severities` give it."""
    collection = page.collection or runtime.settings.collection
    with runtime.snapshot() as snapshot:
        survey, paths = snapshot.reader.survey, SessionPaths(snapshot, collection)
        started = window(*page.bounds(runtime.now()))
        rows = paths.passing(paths.resolved(page.context_filter), page.status, started)
        doubtful = doubtful_fields(page.context_filter, has_passed=bool(rows))
        numbers = np.full(len(rows), np.nan)
        for name in [charted] if charted else _CHARTED:
            numbers = paths.cells(parse_field(name, ("charted",)), rows).numbers()
            if not np.isnan(numbers).all():
                charted = name
                break

        order, cells = np.arange(len(rows)), None
        if page.order_by and rows:
            field, is_down = page.order_by[0]
            cells = paths.cells(field, rows)
            doubtful += [field] * (field.name not in _OWN and not cells.codes.any())
            order = np.argsort(cells.ranks(is_down), kind="stable")
        elif severities:
            order = np.argsort([-severities.get(row[3], -np.inf) for row in rows], kind="stable")
        offset = last_page_by(page.offset, page.n, len(rows))
        shown = order[offset : offset + page.n]
        keys = [rows[i][0] for i in shown]
        return Listing(
            [session_view(*pair) for pair in survey.sessions(keys)],
            cells.values(shown) if cells else [],
            list(map(survey.opening_lines(keys).get, keys)),
            offset,
            [rows[i][3] for i in order],
            [(row[3], row[1], value) for row, value in zip(rows, numbers.tolist(), strict=True)],
            charted or _CHARTED[0],
            unknown_paths(runtime, snapshot, collection, filterfalse(paths.is_own, doubtful), {}),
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
    older: list[results.MemoryView]


def story(runtime: Runtime, memory_id: int) -> _Story:
    """When one memory was seen, what has outdated it, and what it has."""
    now = runtime.now()

    def read(reader: Reader) -> _Story:
        memory = only_memory(reader.memories([memory_id]), memory_id)
        horizon, told = latest_believed(now), map(reader.memory_by_uuid, memory.version.replaces)
        rivals = reader.memories(list(reader.claims.with_rivals(memory_id, horizon)))
        others = {each.id: each for each in (memory, *filter(None, told), *rivals)}
        chains = newer_than(reader, list(others.values()), horizon)
        older = [others[i] for i, chain in chains.items() if memory_id in (f.id for f in chain)]
        newer = [later.id for later in chains.get(memory_id, [])]
        views = MemoryViews(reader, runtime.accesses, reader.decay(memory.collection, now))
        return _Story(
            [
                Sighting(at, session_id, score, value == memory.version.value)
                for at, session_id, score, value in reader.survey.sightings_of(memory.id)
            ],
            [views.memory(later) for later in reader.memories(newer)],
            list(map(views.memory, older)),
        )

    return runtime.store.read(read)


def outdated(runtime: Runtime, ids: list[int]) -> dict[int, int]:
    """For each of these memories that is outdated, the newest that outdates it."""
    horizon = latest_believed(runtime.now())
    chains = runtime.store.read(lambda reader: newer_than(reader, reader.memories(ids), horizon))
    return {memory_id: chain[0].id for memory_id, chain in chains.items()}


def version_of(reader: Reader, memory_id: int) -> str:
    """It changes when the data of a memory's episode may have, as by an import or a purge."""
    memory = only_memory(reader.memories([memory_id]), memory_id)
    parts = reader.payloads.in_sessions_with([memory_id]), reader.payloads.having([memory_id])
    return repr((memory.uuid, memory.metadata, parts))


def own_data(runtime: Runtime, memory_id: int) -> Any:
    """Of one memory. `get` would give that of its whole episode, which may be gigabytes."""
    payload = runtime.store.read(lambda reader: reader.payloads.whole(memory_id))
    return payload and decode_payload(payload)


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
