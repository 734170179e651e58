"""Keyed memories that bear a tag, read as the items of a key-value store."""

from collections.abc import Iterator

import numpy as np

from robotmem.calls.queries import fitted, prepare_query
from robotmem.calls.runtime import Runtime
from robotmem.core.derived import key_digest
from robotmem.core.filters import parse_filter
from robotmem.core.records import Memory
from robotmem.search.finder import Selection
from robotmem.store.contract import repeatable

_PAGE = 200


def with_key(runtime: Runtime, collection: str, key: str, tag: str) -> Memory | None:
    holders = runtime.store.read(lambda reader: reader.rivals(key_digest(collection, key), 0))
    return next((m for m, _ in holders if m.key == key and tag in m.version.tags), None)


@repeatable
def collections_with(runtime: Runtime, tag: str, start: str = "") -> list[str]:
    """Of those whose name begins with `start`."""
    with runtime.snapshot() as (reader, finder_of):
        names = [name for name in reader.survey.collection_names() if name.startswith(start)]
        return [name for name in names if finder_of(_tagged(name, tag)).count(1)]


@repeatable
def ranked(
    runtime: Runtime, collections: list[str], tag: str, text: str | None
) -> dict[int, float | None]:
    """All their ids, each with its cosine to `text`, the nearest first.

    Where no model can read `text`, those with its keywords come first. Else the oldest does.
    """
    query, encoder = prepare_query(runtime, text) if text else (None, None)
    scores: dict[int, float | None] = {}
    places: dict[int, float] = {}
    with runtime.snapshot() as (reader, finder_of):
        query = query and fitted(reader, query, encoder)
        for collection in collections:
            finder = finder_of(_tagged(collection, tag))
            ids = np.sort(finder.newest(max(finder.count(), 1)))
            scores |= dict.fromkeys(ids.tolist())
            if query and query.understood and len(ids):
                evidence = finder.evidence(ids, query)
                places |= zip(evidence.ids.tolist(), (-evidence.cosine).tolist(), strict=True)
                scores |= {each: -places[each] for each in ids.tolist()}
            elif query and query.terms and len(ids):
                best = finder.by_keywords(query.terms, len(ids)).tolist()
                places |= {each: place for place, each in enumerate(best)}
    return {each: scores[each] for each in sorted(scores, key=lambda i: (places.get(i, np.inf), i))}


def each_of(runtime: Runtime, ids: list[int]) -> Iterator[Memory]:
    """Those that are still there, in order, read only as far as they are needed."""
    for start in range(0, len(ids), _PAGE):
        with runtime.store.snapshot() as reader:
            page = reader.memories(ids[start : start + _PAGE])
        yield from (memory for memory in page if memory.status == "active" and memory.key)


def _tagged(collection: str, tag: str) -> Selection:
    return Selection(collection, parse_filter({"$tags": tag}))
