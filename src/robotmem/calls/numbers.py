"""The calls that read numbers: `count`, `table`, `summarize` and `points`.

Each selects its memories, reads columns of them, and computes its result.
"""

import sys
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.calls.queries import corrected_query, fitted
from robotmem.calls.runtime import Runtime
from robotmem.calls.selected import Selected, selecting
from robotmem.core import inputs, limits, results
from robotmem.core.documents import dumps
from robotmem.core.errors import too_many
from robotmem.core.times import EARLIEST, iso, isos, local
from robotmem.core.values import leaves
from robotmem.search import Floats, Ids
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Selection, Sightings
from robotmem.search.retrieval import by_relevance
from robotmem.search.statistics import distinct, half_lives, means, support
from robotmem.store.contract import repeatable
from robotmem.store.sql.reader import Reader

_OWN_COLUMNS = ("id", "at", "session_id")
_PAGE = 1000
# The name of the period that a day lies in. A week is named for its Monday.
_PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(day.weekday())).isoformat(),
    "month": lambda day: day.isoformat()[:7],
}
# Much that is relevant to a query is no instance of it. A count takes only the matches that have
# this share of the best one's score, and shows the weakest of them.
_CLOSE, _WEAKEST = 0.6, 3
# In every time zone, a day begins with a quarter of an hour.
_QUARTER_HOUR = 900_000_000


@repeatable
def count(runtime: Runtime, asked: inputs.Narrowing) -> int:
    conditions = asked.context_filter, asked.session_id, asked.since, asked.until
    if conditions == (None,) * 4 and not asked.min_confidence:  # The store keeps this number.
        return runtime.store.read(lambda r: r.active_count(runtime.scope(r, asked)[0]))
    with selecting(runtime, asked) as selected:
        total = selected.finder.count()
        selected.unknown_paths(total > 0, always_warns=True)  # A number has no place for them.
    return total


@repeatable
def matching(runtime: Runtime, asked: inputs.Recall, most: int) -> int:
    """How many memories pass a recall's conditions and match its query closely, up to `most`."""
    relevant = relevance(runtime, asked, asked.query, asked.min_similarity)
    with selecting(runtime, asked) as selected:
        return len(relevant(selected, most)) if relevant else min(selected.finder.count(most), most)


def relevance(
    runtime: Runtime, scope: inputs.Scope, text: str | None, floor: float | None = None
) -> Callable[[Selected, int], list[int]] | None:
    """A search for the close matches of `text`, the best first. Prepare it outside a snapshot."""
    if text is None or text.strip() == "*":
        return None
    asked = inputs.Recall.parse(
        query=text, relevant_only=True, session_id=scope.session_id, collection=scope.collection
    )
    query, encoder = corrected_query(runtime, asked)

    def search(selected: Selected, most: int) -> list[int]:
        sought, n = fitted(selected.reader, query, encoder), min(most, _PAGE)
        while True:
            hits = by_relevance(selected.finder, sought, n, floor)
            # Not `score`, which is lowered for a repeat, and raised for a neighbour in an episode.
            parts = {i: hit["_explanation"] for i, hit in hits.items()}
            own = {i: each["meaning"] + each["keywords"] for i, each in parts.items()}
            bar = _CLOSE * max(own.values(), default=0)
            close = sorted((i for i in own if own[i] >= bar), key=own.__getitem__, reverse=True)
            if len(close) < n or n == most:
                return close
            n = min(8 * n, most)

    return search


@repeatable
def table(runtime: Runtime, asked: inputs.Tabling) -> results.Table:
    with selecting(runtime, asked, with_merged=True) as selected:
        seen = selected.sightings()
        own, order = {"id": seen.ids, "at": seen.at}, asked.order_by or ()
        fields = [*(asked.paths or ()), *(field for field, _ in order if field.name not in own)]
        _require_cells(len(seen.ids), len(fields))
        columns = {field: selected.column(field) for field in fields}
        ranks = [
            own[field.name] * (1 - 2 * down) if field.name in own else columns[field].ranks(down)
            for field, down in order
        ]
        rows = np.lexsort((seen.sessions, seen.ids, seen.at, *ranks[::-1]))[: asked.n]

        ids, keys, at = seen.take(rows)
        session_ids = selected.reader.feed.session_ids(np.unique(keys).tolist())
        result = results.Table(
            id=ids.tolist(), at=isos(at), session_id=list(map(session_ids.get, keys.tolist()))
        )
        if asked.paths is None:
            values = _all_values(selected.reader, result["id"])
        else:
            values = {field.name: columns[field].values(rows) for field in asked.paths}
        for name, column in values.items():
            result[f"context.{name}" if name in _OWN_COLUMNS else name] = column
        result.unknown_paths = selected.unknown_paths(len(ids) > 0)
    return result


def _all_values(reader: Reader, ids: list[int]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    for start in range(0, len(ids), _PAGE):
        page = ids[start : start + _PAGE]
        contexts = {m.id: m.version.context for m in reader.memories(list(set(page)))}
        for row, memory_id in enumerate(page, start):
            for path, value in leaves(contexts[memory_id]):
                if path not in columns:
                    _require_cells(len(ids), len(columns) + 1)
                    columns[path] = [None] * len(ids)
                columns[path][row] = value
    return columns


def _require_cells(rows: int, columns: int) -> None:
    if rows * columns > limits.TABLE_CELLS:
        advice = f"There are {rows:,} sightings. Name fewer paths, or filter."
        raise too_many("paths", limits.TABLE_CELLS, "values", advice=advice)


class GroupedTrials(NamedTuple):
    """The sightings that count, each with its value, time, session's key and group's number."""

    values: Floats
    at: NDArray[np.int64]
    sessions: Ids
    groups: NDArray[np.intp]
    # For each path of `by`, each group's value.
    names: list[list[Any]]
    now: int
    left_out: int
    unknown_paths: list[str]
    # The places in `names` of days, weeks and months.
    periods: tuple[int, ...] = ()
    weakest: list[results.Similar] | None = None


def summarize(runtime: Runtime, asked: inputs.Summarizing, by_many: bool) -> results.Summarized:
    trials = trials_of(runtime, asked)
    groups = groups_of(trials, asked.half_life, by_many) if len(trials.values) else []
    if groups:
        groups.sort(key=ranking(trials, bool(asked.half_life)), reverse=True)
    if trials.periods:
        groups.sort(key=lambda g: [g["by"][i] for i in trials.periods] if by_many else g["by"])
    for group in () if asked.path else groups:
        group.update({"mean": None, "low": None, "high": None})
    left_out, unknown = trials.left_out, trials.unknown_paths
    result = results.Summarized(groups=groups, left_out=left_out, unknown_paths=unknown)
    return result if trials.weakest is None else {**result, "weakest": trials.weakest}


def ranking(trials: GroupedTrials, has_half_life: bool) -> Callable[[results.Group], Any]:
    """A key that is highest for the best group.

    A mean outlives its evidence, so with a half-life the groups go by what still supports them.
    """
    span = trials.values.min(), trials.values.max()
    # Rounded, as the last bits of a sum must not decide between equals.
    return lambda g: (
        round(support(g["mean"], g["weight"], *span), 9) if has_half_life else 0,
        float(f"{g['mean']:.12g}"),
        round(g["weight"], 9),
        g["last_seen"],
        str(g["by"]),
    )


@repeatable
def trials_of(runtime: Runtime, asked: inputs.Summarizing) -> GroupedTrials:
    relevant = relevance(runtime, asked, asked.query)
    with selecting(runtime, asked, with_merged=True) as selected:
        weakest: list[results.Similar] | None = None
        if relevant:
            selected.keep(ids := relevant(selected, sys.maxsize))
            weakest = [
                {"id": m.id, "content": m.version.content, "last_seen": iso(m.last_seen)}
                for m in selected.reader.memories(ids[-_WEAKEST:])
            ]
        seen, by = selected.sightings(), asked.by or ()
        values = selected.column(asked.path).numbers() if asked.path else np.ones(len(seen.at))
        # A collection whose contexts have a path with the name of a period means its own.
        finder, whole = selected.snapshot.finder, Selection(selected.selection.collection)
        named = [place for place, field in enumerate(by) if field.name in _PERIODS]
        periods = tuple(place for place in named if not finder(whole).has_path(by[place]))
        labels = [
            _periods(seen.at, field.name) if place in periods else selected.column(field)
            for place, field in enumerate(by)
        ]
        now, unknown = selected.selection.decay.now, selected.unknown_paths(len(values) > 0)
        trials = grouped(values, seen, labels, now, unknown)
        return trials._replace(periods=periods, weakest=weakest)


def _periods(at: NDArray[np.int64], kind: str) -> Categorical:
    quarters, which = np.unique(at // _QUARTER_HOUR, return_inverse=True)
    days = (local(quarter * _QUARTER_HOUR).date() for quarter in quarters.tolist())
    codes, dictionary = Categorical.of([dumps([_PERIODS[kind](day)]) for day in days])
    return Categorical(codes.take(which), dictionary)


def groups_of(trials: GroupedTrials, half_life: int | None, by_many: bool) -> list[results.Group]:
    """In the order of their numbers. There must be a trial."""
    found = means(trials.values, trials.groups, half_lives(trials.at, half_life, trials.now))
    latest = np.full(trials.groups.max() + 1, EARLIEST)
    np.maximum.at(latest, trials.groups, trials.at)
    rows = zip(*(column.tolist() for column in found), isos(latest), *trials.names, strict=True)
    return [
        {
            "by": name if by_many else name[0] if name else None,
            "count": count,
            "weight": weight,
            "mean": mean,
            "low": low if np.isfinite(low) else None,
            "high": high if np.isfinite(high) else None,
            "last_seen": last_seen,
        }
        for count, weight, mean, low, high, last_seen, *name in rows
    ]


def grouped(
    values: Floats, seen: Sightings, labels: list[Categorical], now: int, unknown: list[str]
) -> GroupedTrials:
    """The sightings that have a value and every label, in a group for each set of labels."""
    counted = np.flatnonzero(np.all([~np.isnan(values), *(one.codes for one in labels)], axis=0))
    groups = np.zeros(len(counted), np.intp)
    for codes, dictionary in labels if len(counted) else ():
        keys = groups * len(dictionary.values) + dictionary.groups.take(codes.take(counted))
        groups = distinct(keys)[1]
    examples = np.zeros(groups.max(initial=-1) + 1, np.intp)
    examples[groups] = counted
    names, (_, sessions, at) = [label.values(examples) for label in labels], seen.take(counted)
    left_out = len(values) - len(counted)
    return GroupedTrials(values.take(counted), at, sessions, groups, names, now, left_out, unknown)


@repeatable
def points(runtime: Runtime, asked: inputs.Points) -> results.MemoryPoints:
    with selecting(runtime, asked) as selected:
        ids, places = selected.points(asked.field, asked.dimension)
        order = ids.argsort()[np.count_nonzero(ids == 0) :]
        return {
            "ids": ids[order],
            "points": places.T[order],
            "values": selected.arrays(asked.values, ids[order]),
            "unknown_paths": selected.unknown_paths(len(order) > 0),
        }
