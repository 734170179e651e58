"""Episodes: the list with their outcomes, its export, and one's memories with their route."""

import json
import shlex
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from robotmem.api.viewing import display, drawing, fields
from robotmem.api.viewing.handles import Handles
from robotmem.calls.lookup import of_session
from robotmem.calls.selected import doubtful_fields, unknown_paths
from robotmem.calls.views import session_view
from robotmem.core import inputs
from robotmem.core.documents import dumps
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Exists, Field, Filter, parse_field, tests_in, with_fields
from robotmem.core.points import point_in
from robotmem.core.sessions import PASS_MARK
from robotmem.core.values import reach
from robotmem.index.follower import Snapshot
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Finder, Selection, window
from robotmem.store.contract import repeatable
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.survey import SessionRow

_PAGE = 50
_LONGEST_OPENING = 140
_STEPS_A_PAGE = 200
# What every session can be sorted by, beside its context and score.
_OWN = ("started_at", "ended_at", "duration", "memory_count")
# The chart is of the first of these that has a value.
_CHARTED = ("outcome_score", "total_reward", "trajectory.total_reward")
_UNAUDITED: dict[str, Any] = {"severity": -1e9, "flags": [], "reason": None}
_EVER = window(None, None)
# Linux takes no argument over 128 KiB.
_MOST_NAMED = 2000
_SUCCEEDED = {"$session.outcome_score": {"$gte": PASS_MARK}}
_KEPT: dict[str, dict[str, Any]] = {
    "successes": _SUCCEEDED,
    "unfailed": {"$or": [_SUCCEEDED, {"$session.outcome_score": None}]},
}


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


@repeatable
def sessions(
    store: Handles,
    offset: int = 0,
    span: PositiveInt = 1000,
    chart: str | None = None,
    audit: str | None = None,
    with_order: bool = False,
    **choice: Any,
) -> dict[str, Any]:
    """A page of those that pass, and a number of each of their latest `span`, the oldest first.

    With the path of a series to `audit`, the worst come first unless another order is chosen.
    """
    unset = dict.fromkeys(["status", "context_filter", "order_by", "collection"])
    page = inputs.SessionPage.parse(**unset | {"n": _PAGE, "offset": offset} | choice)
    runtime, collection = store.runtime, page.collection or store.reader.collection
    found = store.audit(collection, audit).values() if audit else ()
    worst = {row["session_id"]: row for row in sorted(found, key=lambda row: row["severity"])}
    with runtime.snapshot() as snapshot:
        survey, paths = snapshot.reader.survey, SessionPaths(snapshot, collection)
        started = window(*page.bounds(runtime.now()))
        rows = paths.passing(paths.resolved(page.context_filter), page.status, started)
        doubtful = doubtful_fields(page.context_filter, has_passed=bool(rows))
        audits = [worst.get(row[3], _UNAUDITED) for row in rows]
        ranks, cells = np.array([-each["severity"] for each in audits]), None
        for field, is_down in (page.order_by or ())[:1] if rows else ():
            ranks = (cells := paths.cells(field, rows)).ranks(is_down)
            doubtful += [field] * (field.name not in _OWN and not cells.codes.any())
        order = np.argsort(ranks, kind="stable")
        places, pager = display.page(page.offset, _PAGE, len(rows))
        shown = order[places]
        keys, latest = [rows[i][0] for i in shown], rows[:span][::-1]
        openings = map(survey.opening_lines(keys).get, keys)
        for name in [chart] if chart else (*_CHARTED, _CHARTED[0]):
            scores = paths.cells(parse_field(name, ("chart",)), latest).numbers()
            if not np.isnan(scores).all():
                break
        doubtful = [field for field in doubtful if not paths.is_own(field)]
        return pager | {
            "items": [display.in_brief(session_view(*pair)) for pair in survey.sessions(keys)],
            "order": with_order and [rows[i][3] for i in order],
            "values": list(map(display.as_text, cells.values(shown))) if cells else [],
            "openings": [text and display.shortened(text, _LONGEST_OPENING) for text in openings],
            "audits": [{name: audits[i][name] for name in _UNAUDITED} for i in shown],
            "flagged": sum(bool(each["flags"]) for each in audits),
            "unknown_paths": unknown_paths(runtime, snapshot, collection, doubtful, {}),
            "outcomes": {
                "ids": [row[3] for row in latest],
                "started": [row[1] // 1000 for row in latest],
                "scores": display.listed(scores),
                "path": name,
            },
        }


def command(
    store: Handles,
    format: Literal["lerobot", "minari"],
    keep: Literal["successes", "unfailed"],
    columns: str | None = None,
    fps: str | None = None,
    collection: str | None = None,
    **narrowing: Any,
) -> str:
    """For a POSIX shell. A narrowed list is named by its ids: no filter can say all that it may."""
    wanted = dict(_KEPT[keep])
    if narrowing:
        ids = sessions(store, with_order=True, collection=collection, **narrowing)["order"]
        if len(ids) > _MOST_NAMED:
            raise ValidationError(
                f"One command can name {_MOST_NAMED:,} episodes, and {len(ids):,} pass the filters."
                " Narrow them, or remove them all."
            )
        wanted["$session.id"] = {"$in": ids}
    options = {
        "db": store.runtime.store.name,
        "collection": collection or store.reader.collection,
        "format": format,
        "filter": json.dumps(wanted),
        "stretches": "$session.trim",
        "columns": columns,
        "fps": fps,
    }
    given = (f"--{name}={shlex.quote(value)}" for name, value in options.items() if value)
    return " ".join(["robotmem export reviewed", *given])


def replay(store: Handles, session_id: str, offset: NonNegativeInt = 0) -> dict[str, Any]:
    """`played` is the id of its trajectory, on whichever page that is."""
    session, end = store.reader.get_session(session_id), offset + _STEPS_A_PAGE
    found = store.reader.recall("*", end + 1, session_id=session_id)["memories"]
    items = list(map(display.in_brief, found[offset:end]))
    # Without a total, as the later steps were not read.
    pager = {"offset": offset, "page_size": _STEPS_A_PAGE, "has_more": len(found) > end}
    for step, item in enumerate(items, offset):
        before = found[step - 1]["context"] if step else {}
        item |= display.changes(before, found[step]["context"])
    wanted = {"trajectory.first_step": {"$exists": True}}
    parts = store.reader.recall("*", 1, session_id=session_id, context_filter=wanted)["memories"]
    played = next((each["id"] for each in parts + found if each["perception_type"]), None)
    return pager | {"items": items, "session": display.in_full(session), "played": played}


def route(store: Handles, session_id: str, field: str | None = None, **axes: str) -> dict[str, Any]:
    """Where all its steps were. `fields` are the paths whose points move, the likeliest first."""
    steps = [found["context"] for found in store.reader.recall(session_id=session_id)["memories"]]
    moving = {}
    for path in fields.spatial_in(steps):
        held = (point_in(reach(context, path.split("."))) for context in steps)
        points = {n: point for n, point in enumerate(held) if point and len(point) > 1}
        if len(set(map(tuple, points.values()))) > 1:
            moving[path] = points
    if not moving:
        return {"fields": []}
    field = field if field and field in moving else next(iter(moving))
    ((dimension, _),) = Counter(map(len, moving[field].values())).most_common(1)
    stops = {n: point for n, point in moving[field].items() if len(point) == dimension}
    table = np.array(list(stops.values()), np.float64)
    return {
        "fields": list(moving),
        "field": field,
        "steps": len(steps),
        "left_out": len(steps) - len(stops),
        "route": drawing.route(table, np.array(list(stops)), (), drawing.Choice.parse(**axes)),
    }
