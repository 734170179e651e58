"""A text as a query, and its hits as the scores that callers see."""

from dataclasses import replace
from typing import Any

import numpy as np

from robotmem.core.text import split_terms
from robotmem.embedding import relevance_threshold, understands, unrelated_similarity
from robotmem.operations.found import Found
from robotmem.runtime import Runtime
from robotmem.runtime.encoder import Encoder
from robotmem.search.by_relevance import Hit
from robotmem.search.evidence import Query
from robotmem.storage.sql.reader import Reader


def prepare_query(
    runtime: Runtime, text: str, relevant_only: bool = False
) -> tuple[Query, Encoder | None]:
    """The work on a query that needs no snapshot."""
    keywords, characters = map(dict.fromkeys, split_terms(text))
    query = Query(tuple(keywords | characters), len(keywords), relevant_only=relevant_only)
    encoder, (vector,) = runtime.encode([text], as_queries=True)
    if encoder is None or vector is None:
        return query, None
    with_meaning = replace(
        query,
        vector=np.frombuffer(vector, np.int8),
        understood=understands(encoder.embedder, text),
        threshold=relevance_threshold(encoder.embedder),
        unrelated=unrelated_similarity(encoder.embedder),
    )
    return with_meaning, encoder


def fitted(reader: Reader, query: Query, encoder: Encoder | None) -> Query:
    """`query`, without its vector if the store's memories have none to compare it with."""
    if encoder is None:
        return query
    model = reader.state().model
    encoder.require_fit(model)
    has_only_keywords = model is None and reader.corpus_size()
    return replace(query, vector=None, understood=False) if has_only_keywords else query


def scores_of(reader: Reader, query: Query, hits: list[Hit]) -> dict[int, dict[str, Any]]:
    unknown = {hit.id for hit in hits if not hit.cosine}
    if unknown and query.vector is not None:
        unknown -= reader.embedded(list(unknown))
    return {
        hit.id: {
            "_rrf_score": hit.score,
            "_similarity": None if hit.id in unknown else hit.cosine,
            "_relevant": hit.relevant,
            "_explanation": hit.explanation,
        }
        for hit in hits
    }


def without_guesses(found: Found, query: Query, encoder: Encoder, floor: float | None) -> Found:
    """A model that cannot read a text has no similarity for it, and so none above a floor."""
    for memory, scores in found:
        if not (query.understood and understands(encoder.embedder, memory.version.content)):
            scores["_similarity"] = None
    return [each for each in found if floor is None or each[1]["_similarity"] is not None]
