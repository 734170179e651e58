"""`recall` and `count`."""

import time
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from robotmem.core import inputs, results
from robotmem.core.errors import EmbeddingError, ValidationError
from robotmem.core.filters import RECORD_FIELDS, tests_in
from robotmem.core.text import split_terms
from robotmem.embedding import relevance_threshold, understands
from robotmem.index.follower import Finders
from robotmem.operations.views import Viewer
from robotmem.runtime import Runtime
from robotmem.runtime.encoder import Encoder
from robotmem.search.by_distance import by_distance
from robotmem.search.by_relevance import Hit, by_relevance, explained
from robotmem.search.evidence import Query
from robotmem.search.finder import Finder
from robotmem.search.selection import Selection
from robotmem.storage.sql.reader import Reader

DEFAULT_COUNT = 5
EVERYTHING = "*"


def recall(runtime: Runtime, asked: inputs.Recall) -> results.Recalled:
    started = time.perf_counter()
    is_list = asked.query.strip() == EVERYTHING
    if is_list and asked.min_similarity is not None:
        raise ValidationError('min_similarity: expected a query to be similar to, found "*".')
    query, encoder = (None, None) if is_list else prepare_query(runtime, asked.query)
    now = runtime.now()

    def answer(reader: Reader, finders: Finders) -> results.Recalled:
        selection = runtime.selection(reader, asked)
        usable = query and fitted(reader, query, encoder)
        if usable and usable.vector is None and asked.min_similarity is not None:
            raise EmbeddingError(
                "min_similarity: expected a model to measure similarity with, found none. "
                "Leave it out, or open the store with its model."
            )
        scores = _found(reader, finders, selection, asked, usable)
        viewer = Viewer(reader, runtime.accesses, selection.decay)
        views = []
        for memory in reader.memories(list(scores)):
            views.append(view := viewer.recalled(memory, **scores[memory.id]))
            if runtime.store.writable:
                runtime.accesses.note(
                    memory.id, now, view["confidence"] < memory.version.confidence
                )
        result: results.Recalled = {
            "memories": views,
            "total": len(views),
            "mode": _mode(usable),
            "query_ms": 0.0,
        }
        if not views:
            result["unknown_paths"] = _unknown_paths(
                finders(Selection(selection.collection)), asked
            )
        return result

    result = runtime.search(answer)
    result["query_ms"] = round((time.perf_counter() - started) * 1000, 3)
    return result


def count(runtime: Runtime, narrowing: inputs.Narrowing) -> int:
    if narrowing.context_filter is None:
        return runtime.store.read(lambda r: r.active_count(runtime.scope(r, narrowing)[0]))
    return runtime.search(lambda r, finders: finders(runtime.selection(r, narrowing)).count())


def prepare_query(runtime: Runtime, text: str) -> tuple[Query, Encoder | None]:
    """The work on a query that needs no snapshot."""
    keywords, characters = map(dict.fromkeys, split_terms(text))
    query = Query(tuple(keywords | characters), len(keywords))
    encoder, (vector,) = runtime.encode([text])
    if encoder is None or vector is None:
        return query, None
    with_meaning = replace(
        query,
        vector=np.frombuffer(vector, np.int8),
        understood=understands(encoder.embedder, text),
        threshold=relevance_threshold(encoder.embedder),
    )
    return with_meaning, encoder


def fitted(reader: Reader, query: Query, encoder: Encoder | None) -> Query:
    """`query`, without its vector if the store's memories have none to compare it with."""
    if encoder is None:
        return query
    model = reader.state().model
    encoder.require_fit(model)
    has_only_keywords = model is None and reader.corpus_size()
    return Query(query.terms, query.keyword_count) if has_only_keywords else query


def scores_of(reader: Reader, query: Query, hits: list[Hit]) -> dict[int, dict[str, Any]]:
    unknown = {hit.id for hit in hits if not hit.cosine}
    if unknown and query.vector is not None:
        unknown -= reader.embedded(list(unknown))
    return {
        hit.id: {
            "_rrf_score": hit.score,
            "_similarity": None if hit.id in unknown else hit.cosine,
            "_explanation": hit.explanation,
        }
        for hit in hits
    }


def _found(
    reader: Reader,
    finders: Finders,
    selection: Selection,
    asked: inputs.Recall,
    query: Query | None,
) -> dict[int, dict[str, Any]]:
    """The ids to return, in order, each with the keys that say how it was found."""
    n, sort = asked.n or DEFAULT_COUNT, asked.spatial_sort
    if query is None and sort is None and asked.session_id:
        return {i: {} for i in reader.finder(selection).replay()[: asked.n].tolist()}
    if query is None and sort is None and selection.filter is None:
        return {i: {} for i in reader.finder(selection).newest(n).tolist()}
    finder = finders(selection)
    if sort is None:
        if query is None:
            return {i: {} for i in finder.newest(n).tolist()}
        return scores_of(reader, query, by_relevance(finder, query, n, asked.min_similarity))
    distances = by_distance(
        finder, query, sort.field, sort.target, sort.max_distance, n, asked.min_similarity
    )
    scores = {}
    if query:
        scores = scores_of(reader, query, explained(finder, query, list(distances)))
    return {i: {**scores.get(i, {}), "_spatial_distance": d} for i, d in distances.items()}


def _mode(query: Query | None) -> Literal["hybrid", "bm25_only", "list"]:
    if query is None:
        return "list"
    return "bm25_only" if query.vector is None else "hybrid"


def _unknown_paths(finder: Finder, asked: inputs.Recall) -> list[str]:
    fields = [test.field for test in tests_in(asked.context_filter)]
    fields += [asked.spatial_sort.field] if asked.spatial_sort else []
    return [
        field.name
        for field in dict.fromkeys(fields)
        if field.column not in RECORD_FIELDS and not finder.has_path(field)
    ]
