"""Memories about one subject, by meaning: the later for a recall, and the earlier for a learn.

Nothing here says that one outdates another. The caller sees both with their dates, and decides.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from operator import itemgetter

import numpy as np

from robotmem.calls.outdating import replacers_of
from robotmem.calls.runtime import Runtime
from robotmem.calls.runtime.encoder import Encoder
from robotmem.core import results
from robotmem.core.records import Memory
from robotmem.core.text import split_terms
from robotmem.core.times import iso
from robotmem.core.vectors import cosines, stack
from robotmem.index.follower import Snapshot, unindexed
from robotmem.search.finder import Finder, Selection
from robotmem.search.ranking import Query
from robotmem.search.retrieval import Hits, explained
from robotmem.store.contract import repeatable
from robotmem.store.sql.finder import SqlFinder
from robotmem.store.sql.reader import Reader

# How many of a recall's best hits are followed up.
_FOLLOWED = 3
# Of one memory: how many neighbours are looked at, and how many a recall and a learn show.
_NEAREST, _MOST_LATER, _MOST_SIMILAR = 12, 4, 3
# A neighbour is left out if another is nearer by so much.
_MARGIN = 0.15
# Without a term in common, a cosine must get this share of the way from the threshold to 1.
_WITHOUT_WORDS = 0.13
# A later memory has a share of the earlier one's score, which grows with their cosine.
_LEAST_SHARE, _MOST_SHARE = 0.3, 0.7
# Without the index a learn compares only the latest memories, so that it never scans the store.
_LATEST = 500
_MOST_KEYWORDS = 16
_IS_RELEVANT = itemgetter("_relevant")


def with_related(
    snapshot: Snapshot,
    selection: Selection,
    encoder: Encoder,
    query: Query,
    hits: Hits,
    n: int,
    floor: float | None,
) -> Hits:
    """At most `n` hits, with what goes with the best. `_later_than` names what a later one follows.

    An added one takes a free place, or that of a hit with a lower score than its own.
    """
    kept, worth = dict(hits), {i: hit["_rrf_score"] for i, hit in hits.items()}
    for followed in list(compress(hits, map(_IS_RELEVANT, hits.values())))[:_FOLLOWED]:
        has_room = len(kept) < n or not all(map(_IS_RELEVANT, kept.values()))
        top = hits[followed]["_rrf_score"]
        if followed not in kept or not (has_room or min(worth.values()) < top * _MOST_SHARE):
            continue
        worth[followed] = 1.0
        (memory,) = snapshot.reader.memories([followed])
        subject = _subject(memory, snapshot.reader.vector(followed), encoder)
        later = _later(snapshot, selection, memory, subject, list(kept))
        is_first = followed == next(iter(hits))
        named = _named(snapshot, selection, query, subject) if has_room and is_first else []
        for other, cosine in (later | {i: 0.0 for i in named if i not in later}).items():
            score = top * (_LEAST_SHARE + (_MOST_SHARE - _LEAST_SHARE) * cosine)
            if other not in kept:
                weakest = min(reversed(kept), key=worth.__getitem__)
                if len(kept) == n and worth[weakest] >= score:
                    continue
                added = explained(snapshot.finder(selection), query, [other])[other]
                if floor is not None and added["_similarity"] < floor:
                    continue
                if len(kept) == n:
                    del kept[weakest], worth[weakest]
                kept[other] = added | {"_rrf_score": score, "_relevant": False}
            mark = (
                {"_later_than": followed} if other in later and not kept[other]["_relevant"] else {}
            )
            kept[other] = kept[other] | mark | {"_relevant": True}
            worth[other] = max(worth.get(other, 0.0), score)
    for hit in kept.values():
        if "_later_than" in hit and hit["_later_than"] not in kept:
            del hit["_later_than"]
    scores = {i: -hit["_rrf_score"] for i, hit in kept.items()}
    return {i: kept[i] for i in sorted(kept, key=scores.__getitem__)}


def _later(
    snapshot: Snapshot, selection: Selection, memory: Memory, subject: Query, shown: list[int]
) -> dict[int, float]:
    """The nearest that were said after `memory`, with their cosines."""
    if subject.vector is None:
        return {}
    since = max(_said(memory)[0], selection.since or _said(memory)[0])
    finder = snapshot.finder(replace(selection, since=since))
    ids = finder.by_vector(subject.vector, _NEAREST).tolist()
    evidence = finder.evidence(np.array([*ids, *shown], np.int64), subject)
    bar = np.where(evidence.held.any(axis=1), subject.threshold, _bar(subject))
    # One more of a crowd would undo the diversity of the results.
    crowds, near = set(evidence.crowd[len(ids) :].tolist()), {}
    for place in np.flatnonzero((evidence.cosine >= bar)[: len(ids)]).tolist():
        if ids[place] in shown or evidence.crowd[place] not in crowds:
            near[ids[place]] = min(evidence.cosine.item(place), 1.0)
            crowds.add(evidence.crowd[place])
    near.pop(memory.id, None)
    others = snapshot.reader.memories(list(near)) if near else []
    later = [each.id for each in others if _said(each) > _said(memory)][:_MOST_LATER]
    return {i: near[i] for i in later if near[i] >= near[later[0]] - _MARGIN}


def _named(snapshot: Snapshot, selection: Selection, query: Query, subject: Query) -> list[int]:
    """The one other memory with a word that the best hit adds to the query, such as a name."""
    finder = snapshot.finder(selection)
    added = [term for term in subject.terms[: subject.keyword_count] if term not in query.terms]
    counts = finder.corpus(added).frequency if added and subject.vector is not None else ()
    names = [term for term, count in zip(added, counts, strict=False) if count == 2]
    if not (names and len(ids := finder.by_keywords(names, 2))):
        return []
    return list(ids[finder.evidence(ids, subject).cosine >= _bar(subject)].tolist())


def _bar(subject: Query) -> float:
    """The cosine from which another memory has the same subject, whatever its words."""
    return subject.threshold + _WITHOUT_WORDS * (1 - subject.threshold)


def _said(memory: Memory) -> tuple[int, int]:
    """To edit a memory is not to say it again."""
    return memory.last_seen if memory.times_seen > 1 or memory.key else memory.created_at, memory.id


def _subject(memory: Memory, stored: bytes | None, encoder: Encoder | None) -> Query:
    """A memory as a query. It has no vector if the model cannot read it."""
    text = memory.version.content
    keywords, characters = (list(dict.fromkeys(t))[:_MOST_KEYWORDS] for t in split_terms(text))
    query = Query(tuple(dict.fromkeys(keywords + characters)), len(keywords))
    if not (stored and encoder and encoder.reads(text)):
        return query
    vector = np.frombuffer(stored, np.int8)[: encoder.model.dimension]
    return replace(query, vector=vector, threshold=encoder.scale.threshold)


@repeatable
def add_similar(
    runtime: Runtime, encoder: Encoder | None, lessons: list[tuple[results.Learned, bytes | None]]
) -> None:
    """Gives each result the nearest earlier memories that nothing replaces yet."""
    vectors = {result["memory_id"]: vector for result, vector in lessons}
    # A command ends after this call, and would wait for an index that it has no other use for.
    is_command = runtime.index is not None and runtime.index.saves_on_close
    with unindexed(runtime.store) if is_command else runtime.snapshot() as (reader, finder_of):
        memories = {memory.id: memory for memory in reader.memories(list(vectors))}
        searches = {
            name: _search(reader, finder_of(Selection(name)))
            for name in {memory.collection for memory in memories.values()}
        }
        near = {
            i: searches[memory.collection](_subject(memory, vectors[i], encoder))
            for i, memory in memories.items()
        }
        if others := [i for ids in near.values() for i in ids if i not in memories]:
            memories |= {memory.id: memory for memory in reader.memories(list(set(others)))}
        replacers = replacers_of(reader, list(memories)) if len(memories) > 1 else {}
    for result, _ in lessons:
        result["similar"] = [
            results.Similar(id=each.id, content=each.version.content, last_seen=iso(each.last_seen))
            for each in map(memories.__getitem__, near.get(result["memory_id"], ()))
            if _said(each) < _said(memories[result["memory_id"]])
            if not any(replacer.status == "active" for replacer in replacers[each.id])
        ][:_MOST_SIMILAR]


def _search(reader: Reader, finder: Finder) -> Callable[[Query], list[int]]:
    """A function for the nearest memories of a collection, by meaning or else by keywords."""
    latest = finder.newest(_LATEST) if isinstance(finder, SqlFinder) else None
    stored = [] if latest is None else reader.claims.vectors(latest.tolist())

    def search(subject: Query) -> list[int]:
        if subject.vector is None:
            keywords = subject.terms[: subject.keyword_count]
            is_quick = bool(keywords) and len(stored) < _LATEST
            return list(finder.by_keywords(keywords, _NEAREST).tolist()) if is_quick else []
        if latest is None:
            ids = finder.by_vector(subject.vector, _NEAREST)
            found = finder.evidence(ids, Query((), 0, subject.vector)).cosine
        else:
            ids, found = latest, cosines(stack(stored, len(subject.vector)), subject.vector)
        best = np.argsort(-found, kind="stable")[:_NEAREST]
        return list(ids[best[found[best] >= _bar(subject)]].tolist())

    return search
