"""`recall` and `count`."""

import time
from collections.abc import Container
from typing import Literal

from robotmem.core import inputs, results
from robotmem.core.errors import EmbeddingError, ValidationError
from robotmem.operations.forgiving import forgiven_query
from robotmem.operations.found import Found, fetched, replay
from robotmem.operations.newer import marked, newer_first
from robotmem.operations.queries import fitted, scores_of, without_guesses
from robotmem.operations.unknown_paths import doubtful_fields, unknown_paths
from robotmem.operations.views import MemoryViews
from robotmem.runtime import Runtime
from robotmem.search.by_distance import by_distance
from robotmem.search.by_relevance import by_relevance, explained
from robotmem.search.evidence import Query
from robotmem.storage.contract import repeatable

DEFAULT_COUNT = 5
EVERYTHING = "*"


@repeatable
def recall(runtime: Runtime, asked: inputs.Recall) -> results.Recalled:
    started = time.perf_counter()
    n, sort, floor = asked.n or DEFAULT_COUNT, asked.spatial_sort, asked.min_similarity
    is_list = asked.query.strip() == EVERYTHING
    query, encoder = (None, None) if is_list else forgiven_query(runtime, asked)

    with runtime.snapshot() as snapshot:
        reader, finder_of = snapshot
        selection = runtime.selection(reader, asked)
        query = query and fitted(reader, query, encoder)
        if floor is not None:
            _require_meaning(query)

        found: Found
        # The results that the recall asked for in particular. Only these count as an access.
        sought: Container[int] = ()
        now = selection.decay.now
        if sort:
            finder = finder_of(selection)
            near = by_distance(finder, query, sort, n, floor)
            scores = scores_of(reader, query, explained(finder, query, list(near))) if query else {}
            found = fetched(
                reader, {i: {**scores.get(i, {}), "_spatial_distance": d} for i, d in near.items()}
            )
            found, sought = marked(reader, found, now), near
        elif query:
            finder = finder_of(selection)
            hits = by_relevance(finder, query, n, floor)
            found, sought = newer_first(reader, finder, selection, asked, query, hits, n)
        elif asked.session_id:
            found = replay(reader, selection, asked.n)
        else:
            finder = finder_of(selection) if selection.filter else reader.finder(selection)
            newest = finder.newest(n).tolist()
            found = marked(reader, fetched(reader, {i: {} for i in newest}), now)
            sought = newest if selection.filter else ()
        if query and encoder:
            found = without_guesses(found, query, encoder, floor)

        shown = MemoryViews(reader, runtime.accesses, selection.decay)
        views = [shown.recalled(memory, **how) for memory, how in found]
        if not views:
            lengths = {sort.field: len(sort.target)} if sort else {}
            fields = [*doubtful_fields(selection.filter, has_passed=False), *lengths]
            unknown = unknown_paths(runtime, snapshot, selection.collection, fields, lengths)

    if runtime.store.writable:
        for (memory, _), view in zip(found, views, strict=True):
            if memory.id in sought and "_newer_id" not in view:
                was_decayed = view["confidence"] < memory.version.confidence
                runtime.accesses.note(memory.id, now, was_decayed)
    result: results.Recalled = {
        "memories": views,
        "total": len(views),
        "mode": _mode(query),
        "query_ms": round((time.perf_counter() - started) * 1000, 3),
    }
    if not views:
        result["unknown_paths"] = unknown
    return result


@repeatable
def count(runtime: Runtime, narrowing: inputs.Narrowing) -> int:
    if narrowing.context_filter is None:
        return runtime.store.read(lambda r: r.active_count(runtime.scope(r, narrowing)[0]))
    with runtime.snapshot() as (reader, finder_of):
        return finder_of(runtime.selection(reader, narrowing)).count()


def _require_meaning(query: Query | None) -> None:
    if query is None:
        raise ValidationError('min_similarity: expected a query to be similar to, found "*".')
    if query.vector is None:
        raise EmbeddingError(
            "min_similarity: expected a model to measure similarity with, found none. "
            "Leave it out, or open the store with its model."
        )


def _mode(query: Query | None) -> Literal["hybrid", "bm25_only", "list"]:
    if query is None:
        return "list"
    return "bm25_only" if query.vector is None else "hybrid"
