"""The calls that look records up or list them. They do not count as using a memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.calls.episodes import stored_data
from robotmem.calls.runtime import Runtime, find_session, only_memory
from robotmem.calls.views import MemoryViews, local_id, session_view
from robotmem.core import inputs, results
from robotmem.core.documents import refusal
from robotmem.core.filters import Field, with_fields
from robotmem.core.history import as_told, creation
from robotmem.core.records import Event, Memory, shown
from robotmem.core.times import LATEST, iso, isos
from robotmem.search.categorical import Categorical
from robotmem.search.finder import window
from robotmem.store.contract import repeatable
from robotmem.store.episodes import StoredEpisode
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.survey import SessionRow


@repeatable
def get(runtime: Runtime, asked: inputs.Fetch) -> results.WholeMemory:
    with runtime.store.snapshot() as reader:
        parts = reader.memories(reader.parts.with_all([asked.memory_id]))
        memory = only_memory(parts[:1], asked.memory_id)
        data, unknown, metadata = stored_data(reader, StoredEpisode(parts), asked.keys)
        (accessed_at,) = runtime.accesses.latest([memory.id], [memory.accessed_at], LATEST)
        decay = reader.decay(memory.collection, runtime.now())
        views = MemoryViews(reader, runtime.accesses, decay)
        view: results.MemoryView = views.of([(memory.id, {})])[0]
        whole: results.WholeMemory = {
            "unknown_paths": unknown,
            **view,
            "data": data,
            # A key's is the library's own.
            "metadata": {} if memory.key else metadata,
            "has_embedding": reader.vector(memory.id) is not None,
            "original_confidence": memory.version.confidence,
            "updated_at": iso(as_told(_events(reader.histories.last_dated_events, memory))[-1][1]),
            "accessed_at": iso(accessed_at),
            "seen_at": isos(np.array(reader.survey.times_of(memory.id, memory.version.value), int)),
            "replaces": [i for each in memory.version.replaces if (i := local_id(reader, each))],
        }
        if asked.keys is None:
            del whole["unknown_paths"]
        return whole


@repeatable
def history(runtime: Runtime, memory_id: int) -> list[results.HistoryEntry]:
    with runtime.store.snapshot() as reader:
        memory = only_memory(reader.memories([memory_id]), memory_id)
        return [
            {
                "action": action,
                "at": iso(at),
                "content": event.version.content,
                "context": event.version.context,
                "category": event.version.category,
                "tags": list(event.version.tags),
                "confidence": event.version.confidence,
                "reason": reason,
                "merged_into": local_id(reader, event.merged_into),
            }
            for event, at in as_told(_events(reader.histories.events, memory))
            for action, reason in [shown(event.action, event.reason)]
        ]


def _events(read: Callable[[int], list[Event]], memory: Memory) -> list[Event]:
    has_changed = memory.updated_at != memory.created_at
    return (read(memory.id) if has_changed else []) or [creation(memory)]


@repeatable
def get_session(runtime: Runtime, session_id: str) -> results.SessionView:
    with runtime.store.snapshot() as reader:
        session = find_session(reader, session_id)
        return session_view(session, sum(kind[-1] for kind in reader.survey.kinds_in(session)))


@repeatable
def sessions(runtime: Runtime, page: inputs.SessionPage) -> list[results.SessionView]:
    collection, order = page.collection or runtime.settings.collection, page.order_by or ()
    wanted = page.context_filter and with_fields(page.context_filter, of_session)
    end, started = page.offset + page.n, window(*page.bounds(runtime.now()))
    with runtime.store.snapshot() as reader:
        rows = reader.survey.session_times(
            collection, page.status, wanted, None if order else end, started
        )
        keys = [row[0] for row in rows]
        if order and keys:
            ranks = [_ranks(reader, field, down, rows) for field, down in order]
            keys = np.array(keys)[np.lexsort(ranks[::-1])].tolist()
        return [session_view(*pair) for pair in reader.survey.sessions(keys[page.offset : end])]


def _ranks(reader: Reader, field: Field, descending: bool, rows: list[SessionRow]) -> NDArray[Any]:
    """A session without a value comes last."""
    if place := {"started_at": 1, "ended_at": 2, "outcome_score": 4}.get(field.name):
        numbers = np.array([row[place] for row in rows], float)
        return -numbers if descending else numbers
    values = reader.feed.values(of_session(field), [row[0] for row in rows])
    return Categorical.of(values).ranks(descending)


def of_session(field: Field) -> Field:
    """Here a path is the session's, with or without "$session."."""
    if field.name == "outcome_score":
        return replace(field, in_session=True, column="outcome_score", keys=())
    if field.column not in ("context", "outcome_score", "session_id"):
        expected = "a path of a session's context, or outcome_score"
        raise refusal(("context_filter",), expected, field.name)
    return replace(field, in_session=True)


@repeatable
def forgotten(runtime: Runtime, page: inputs.Page) -> list[results.MemoryView]:
    collection = page.collection or runtime.settings.collection
    with runtime.store.snapshot() as reader:
        shown = MemoryViews(reader, runtime.accesses, reader.decay(collection, runtime.now()))
        ids = reader.survey.forgotten(collection, page.n, page.offset)
        return shown.of([(i, {}) for i in ids])


def collections(runtime: Runtime) -> list[results.CollectionView]:
    return [
        {"collection": name, "memories": memories, "sessions": session_count}
        for name, memories, session_count in runtime.store.read(lambda r: r.survey.collections())
    ]


@repeatable
def stats(runtime: Runtime) -> results.Stats:
    with runtime.store.snapshot() as reader:
        counts, model = reader.survey.counts(), reader.state().model
        perceptions = counts["perception"]
        return {
            "db": runtime.store.name,
            "format_version": reader.db.format(),
            "size_bytes": reader.db.size_bytes(),
            "model": model.name if model else None,
            "dimension": model.dimension if model else None,
            "memories": counts["active"],
            "by_type": {"fact": counts["active"] - perceptions, "perception": perceptions},
            "merged": counts["merged"],
            "forgotten": counts["forgotten"],
            "purged": counts["purged"],
            "without_embedding": counts["without_embedding"],
            "collections": len(reader.survey.collection_names()),
            "sessions": counts["sessions"],
            "open_sessions": counts["sessions"] - counts["ended_sessions"],
        }
