"""Episodes, filtered and sorted by their own values or by those of their memories."""

from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from robotmem.core import inputs, results
from robotmem.core.documents import dumps
from robotmem.core.filters import RECORD_FIELDS, Exists, Field, tests_in, with_fields
from robotmem.index.follower import Snapshot
from robotmem.operations.sessions import of_session, session_cells
from robotmem.operations.unknown_paths import doubtful_fields, unknown_paths
from robotmem.operations.views import session_view
from robotmem.runtime import Runtime
from robotmem.search.cells import Cells
from robotmem.search.selection import Selection
from robotmem.storage.contract import repeatable
from robotmem.storage.sql.survey import SessionRow

_OWN = ("started_at", "ended_at", "duration", "memory_count")


class Listing(NamedTuple):
    sessions: list[results.SessionView]
    # For each of them, the value that it was sorted by.
    values: list[Any]
    # That of the last page, if the one asked for is past it.
    offset: int
    # Of all that pass, the newest first: the id, the start and the score.
    outcomes: list[tuple[str, int, float | None]]
    unknown_paths: list[str]


@repeatable
def listing(runtime: Runtime, page: inputs.SessionPage) -> Listing:
    """A path that no session has is read in its memories.

    One of them must then pass the filter, and the latest that has a value gives the order.
    """
    collection = page.collection or runtime.settings.collection
    with runtime.snapshot() as snapshot:
        survey = snapshot.reader.survey

        @cache
        def is_a_sessions(field: Field) -> bool:
            if field.column in RECORD_FIELDS:
                return False
            own = replace(of_session(field), gaps_are_null=False)
            return not own.keys or bool(survey.session_times(collection, None, Exists(own), 1))

        def placed(field: Field) -> Field:
            return of_session(field) if is_a_sessions(field) else field

        everything = Selection(collection, with_merged=True)
        wanted = page.context_filter and with_fields(page.context_filter, placed)
        if not all(test.field.in_session for test in tests_in(wanted)):
            seen = snapshot.finder(replace(everything, filter=wanted)).sightings()
            passing = set(seen.sessions.tolist())
            rows = [r for r in survey.session_times(collection, page.status) if r[0] in passing]
        else:
            rows = survey.session_times(collection, page.status, wanted)
        doubtful = doubtful_fields(wanted, has_passed=bool(rows))

        offset = min(page.offset, max(len(rows) - 1, 0) // page.n * page.n)
        shown, values = np.arange(len(rows))[offset : offset + page.n], []
        for field, is_down in (page.order_by or ())[:1] if rows else ():
            field = field if field.name in _OWN else placed(field)
            cells = _cells(snapshot, everything, field, rows)
            shown = np.argsort(cells.ranks(is_down), kind="stable")[offset : offset + page.n]
            values = cells.values(shown)
            doubtful += [field] * (field.name not in _OWN and not cells.codes.any())
        # A session without memories has no sighting, by which its paths would be known.
        doubtful = [f for f in doubtful if not is_a_sessions(f)]
        return Listing(
            [session_view(*pair) for pair in survey.sessions([rows[i][0] for i in shown])],
            values,
            offset,
            [(name, start, score) for _, start, _, name, score in rows],
            unknown_paths(runtime, snapshot, collection, doubtful, {}),
        )


def _cells(snapshot: Snapshot, selection: Selection, field: Field, rows: list[SessionRow]) -> Cells:
    reader, keys = snapshot.reader, [row[0] for row in rows]
    if field.name == "memory_count":
        return Cells.of([dumps([count]) for _, count in reader.survey.sessions(keys)])
    if field.name == "duration":
        return Cells.of([dumps([end and end - start]) for _, start, end, *_ in rows])
    if field.name in _OWN or field.in_session:
        return session_cells(reader, field, rows)
    finder = snapshot.finder(selection)
    seen = finder.sightings()
    codes, dictionary = finder.cells(field, seen)
    order = np.lexsort((seen.ids, seen.at))
    order = order[codes.take(order) > 0]
    latest = dict(zip(seen.sessions[order].tolist(), codes[order].tolist(), strict=True))
    return Cells(np.array([latest.get(key, 0) for key in keys]), dictionary)
