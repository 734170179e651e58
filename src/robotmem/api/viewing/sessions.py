"""Episodes and their outcomes: the list, its export, one's steps, and the evidence of them all."""

import json
import shlex
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Literal

import numpy as np
import pydantic
from numpy.typing import NDArray
from pydantic import NonNegativeInt, PositiveInt

from robotmem.api.viewing import display, drawing, maps
from robotmem.api.viewing.handles import Handles
from robotmem.calls.lookup import of_session
from robotmem.calls.numbers import GroupedTrials, grouped, groups_of, ranking, trials_of
from robotmem.calls.runtime import Runtime
from robotmem.calls.selected import doubtful_fields, unknown_paths
from robotmem.calls.views import session_view
from robotmem.core import inputs, results
from robotmem.core.documents import dumps
from robotmem.core.errors import ValidationError
from robotmem.core.filters import Exists, Field, Filter, parse_field, tests_in, with_fields
from robotmem.core.points import point_in
from robotmem.core.sessions import PASS_MARK
from robotmem.core.times import DAY
from robotmem.core.values import reach
from robotmem.index.follower import Snapshot
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Selection, Sightings, window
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
_MOST_CHARTED = 1000
# A parameter with more numbers than this is continuous, and each would have a trial or two.
_MOST_NUMBERS = 40
_FEWEST_RANGES, _MOST_RANGES = 4, 20
_UNITS = {"d": DAY, "h": DAY // 24, "min": DAY // (24 * 60), "s": DAY // (24 * 3600)}


class _SessionPaths:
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
        finder = self._snapshot.finder(self._all)
        seen = finder.sightings()
        codes, dictionary = finder.column(field, seen)
        order = np.lexsort((seen.ids, seen.at))
        order = order[codes.take(order) > 0]
        latest = dict(zip(seen.sessions[order].tolist(), codes[order].tolist(), strict=True))
        return Categorical(np.array([latest.get(key, 0) for key in keys], np.intp), dictionary)


def _own(reader: Reader, rows: list[SessionRow], field: Field) -> list[int | None]:
    if field.name == "memory_count":
        return [count for _, count in reader.survey.sessions([row[0] for row in rows])]
    if field.name == "duration":
        return [None if end is None else end - start for _, start, end, *_ in rows]
    return [start if field.name == "started_at" else end for _, start, end, *_ in rows]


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
        survey, paths = snapshot.reader.survey, _SessionPaths(snapshot, collection)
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
    for path in maps.spatial_in(steps):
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


# How often something worked for each value of a parameter, over all time and of late


def evidence(
    store: Handles,
    ranges: Annotated[int, pydantic.Field(ge=0, le=_MOST_CHARTED)] | None = None,
    offset: NonNegativeInt = 0,
    **summarizing: str,
) -> dict[str, Any]:
    """A page of the groups, the best supported first. Those that are numbers are also charted.

    With `ranges` of 0, each number is a group.
    """
    asked = inputs.Summarizing.parse(**{"by": None, "half_life": None} | summarizing)
    assert asked.path
    found = trials = (_episodes if asked.path.in_session else trials_of)(store.runtime, asked)
    told = {"left_out": trials.left_out, "unknown_paths": trials.unknown_paths}
    if not len(trials.values):
        return told
    if asked.by and ranges != 0:
        trials = _in_ranges(trials, ranges)
    is_ranged = trials is not found
    if asked.path.in_session:
        trials = _once_each(trials)
    chosen, half_life = _half_life(trials.at)
    both = (groups_of(trials, span, False) for span in (None, asked.half_life or half_life))
    rank = ranking(trials, has_half_life=True)
    pairs = sorted(zip(*both, strict=True), key=lambda pair: rank(pair[1]), reverse=True)
    rows, pager = display.page(offset, _PAGE, len(pairs))
    numeric = [pair for pair in pairs if type(pair[0]["by"]) in (int, float, tuple)]
    is_share = asked.path.column == "outcome_score" or set(trials.values.tolist()) <= {0, 1}
    return {
        **told,
        **pager,
        "items": [_shown(*pair) for pair in pairs[rows]],
        "numbers": len(numeric),
        "charted": [_shown(*pair) for pair in numeric] if len(numeric) <= _MOST_CHARTED else [],
        "trials": len(trials.values),
        "is_ranged": is_ranged,
        "is_share": is_share,
        "half_life": summarizing.get("half_life", chosen),
    }


def _shown(ever: results.Group, lately: results.Group) -> dict[str, Any]:
    by = ever["by"]
    least, middle, greatest = by if isinstance(by, tuple) else (by, by, by)
    return {
        "from": display.as_text(least),
        "to": display.as_text(greatest),
        "at": middle if type(middle) in (int, float) else None,
        "ever": ever | {"by": None},
        "lately": lately | {"by": None},
    }


@repeatable
def _episodes(runtime: Runtime, asked: inputs.Summarizing) -> GroupedTrials:
    """The trials of a session's value. A session counts with or without memories."""
    assert asked.path
    trials, by = trials_of(runtime, asked), asked.by or ()
    with runtime.snapshot() as snapshot:
        paths = _SessionPaths(snapshot, asked.collection or runtime.settings.collection)
        rows = paths.passing(asked.context_filter)
        if not all(field.in_session for field in by):
            return trials._replace(left_out=len(rows) - len(np.unique(trials.sessions)))
        values, labels = paths.cells(asked.path, rows).numbers(), [paths.cells(f, rows) for f in by]
        unknown = [p for p in trials.unknown_paths if not (rows and p.startswith("$session."))]
    keys, at = np.array([row[:2] for row in rows], np.int64).reshape(-1, 2).T
    return grouped(values, Sightings(keys, keys, at), labels, trials.now, unknown)


def _in_ranges(trials: GroupedTrials, count: int | None) -> GroupedTrials:
    """Each range has about as many trials, and is named by its least, median and greatest value.

    What is no number stays a group of its own.
    """
    (names,) = trials.names
    numeric = [i for i, name in enumerate(names) if type(name) in (int, float)]
    if len(numeric) <= (count or _MOST_NUMBERS):
        return trials
    numeric.sort(key=names.__getitem__)
    sizes = np.bincount(trials.groups)[numeric]
    count = count or int(np.clip(np.sqrt(sizes.sum() / 3), _FEWEST_RANGES, _MOST_RANGES))
    middles = np.cumsum(sizes) - sizes / 2
    starts = np.flatnonzero(np.diff((middles * count / sizes.sum()).astype(int))) + 1
    leaders, renamed = np.arange(len(names)), list(names)
    for members in np.split(np.array(numeric), starts):
        leaders[members] = members[0]
        renamed[members[0]] = tuple(names[members[place]] for place in (0, len(members) // 2, -1))
    kept, groups = np.unique(leaders.take(trials.groups), return_inverse=True)
    return trials._replace(groups=groups, names=[[renamed[leader] for leader in kept]])


def _once_each(trials: GroupedTrials) -> GroupedTrials:
    """The latest sighting of each session in each group."""
    order = np.argsort(-trials.at)
    pairs = trials.sessions * (trials.groups.max() + 1) + trials.groups
    kept = order[np.unique(pairs[order], return_index=True)[1]]
    columns = {name: getattr(trials, name)[kept] for name in ("values", "at", "sessions", "groups")}
    return trials._replace(**columns)


def _half_life(at: NDArray[np.int64]) -> tuple[str, int]:
    """About the time that a tenth of the trials took of late, whatever a few wrong clocks say."""
    early, late = np.quantile(at, [0.85, 0.95])
    span = max(late - early or np.ptp(at) / 10 or DAY, 1000)
    unit = next((name for name, size in _UNITS.items() if span >= size), "s")
    amount = float(f"{span / _UNITS[unit]:.1g}")
    return f"{amount:g}{unit}", round(amount * _UNITS[unit])
