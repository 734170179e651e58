"""`sessions` and `get_session`."""

from dataclasses import replace

import numpy as np

from robotmem.core import inputs, results
from robotmem.core.documents import dumps, refusal
from robotmem.core.filters import Field, with_fields
from robotmem.operations.views import session_view
from robotmem.runtime import Runtime, find_session
from robotmem.search.cells import Cells
from robotmem.storage.contract import repeatable
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.survey import SessionRow


def get_session(runtime: Runtime, session_id: str) -> results.SessionView:
    def read(reader: Reader) -> results.SessionView:
        session = find_session(reader, session_id)
        return session_view(session, sum(kind[-1] for kind in reader.survey.kinds_in(session)))

    return runtime.store.read(read)


@repeatable
def sessions(runtime: Runtime, page: inputs.SessionPage) -> list[results.SessionView]:
    collection, order = page.collection or runtime.settings.collection, page.order_by or ()
    wanted = page.context_filter and with_fields(page.context_filter, of_session)
    end = page.offset + page.n
    with runtime.store.snapshot() as reader:
        rows = reader.survey.session_times(collection, page.status, wanted, None if order else end)
        keys = [row[0] for row in rows]
        if order and keys:
            ranks = [_cells(reader, field, rows).ranks(down) for field, down in order]
            keys = np.array(keys)[np.lexsort(ranks[::-1])].tolist()
        return [session_view(*pair) for pair in reader.survey.sessions(keys[page.offset : end])]


def _cells(reader: Reader, field: Field, rows: list[SessionRow]) -> Cells:
    if place := {"started_at": 1, "ended_at": 2}.get(field.name):
        return Cells.of([dumps([row[place]]) for row in rows])
    return Cells.of(reader.feed.values(of_session(field), [row[0] for row in rows]))


def of_session(field: Field) -> Field:
    """Here a path is the session's, with or without "$session."."""
    if field.name == "outcome_score":
        return replace(field, in_session=True, column="outcome_score", keys=())
    if field.column not in ("context", "outcome_score"):
        raise refusal(
            ("context_filter",), "a path of a session's context, or outcome_score", field.name
        )
    return replace(field, in_session=True)
