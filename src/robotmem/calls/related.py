"""Memories about one subject, by meaning: the later for a recall, and the earlier for a learn.

Nothing here says that one outdates another. The caller sees both with their dates, and decides.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from robotmem.calls.outdating import replacers_of
from robotmem.calls.runtime import Runtime
from robotmem.calls.runtime.encoder import Encoder
from robotmem.core import inputs, results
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
# With it, a learn compares so many of the latest itself. The index takes them in all at once.
_LAG = 16
_MOST_KEYWORDS = 16
_IS_RELEVANT, _SCORE = itemgetter("_relevant"), itemgetter("_rrf_score")


class Recalling(NamedTuple):
    """One recall: what it reads, which of that it may return, and how many."""

    snapshot: Snapshot
    selection: Selection
    asked: inputs.Recall
    n: int


def with_related(call: Recalling, encoder: Encoder, query: Query, hits: Hits) -> Hits:
    """At most `n` hits, with what goes with the best. `_later_than` names what a later one follows.

    An added one takes a free place, or that of a hit with a lower score than its own.
    """
    snapshot, selection, asked, n = call
    kept, worth = dict(hits), dict(zip(hits, map(_SCORE, hits.values()), strict=True))
    for followed in list(compress(hits, map(_IS_RELEVANT, hits.values())))[:_FOLLOWED]:
        has_room = len(kept) < n or not all(map(_IS_RELEVANT, kept.values()))
        top = hits[followed]["_rrf_score"]
        if followed not in kept or not (has_room or min(worth.values()) < top * _MOST_SHARE):
            continue
        worth[followed] = 1.0  # So it stays beside those that follow it.
        # Without room only a very near memory can take a place, and mostly there is none.
        share = min(worth.values()) / top if top and not has_room else 0.0
        least = (share - _LEAST_SHARE) / (_MOST_SHARE - _LEAST_SHARE)
        stored = snapshot.reader.vector(followed)
        if stored and not has_room:
            vector = np.frombuffer(stored, np.int8)[: encoder.model.dimension]
            if set(snapshot.finder(selection).by_vector(vector, 2, least).tolist()) <= {followed}:
                continue
        (memory,) = snapshot.reader.memories([followed])
        subject = subject_of(memory.version.content, stored, encoder)
        later = _later(call, memory, subject, list(kept), least)
        is_first = followed == next(iter(hits))
        named = _named(snapshot.finder(selection), query, subject) if has_room and is_first else []
        for other, cosine in (later | {i: 0.0 for i in named if i not in later}).items():
            score = top * (_LEAST_SHARE + (_MOST_SHARE - _LEAST_SHARE) * cosine)
            if other not in kept:
                weakest = min(reversed(kept), key=worth.__getitem__)
                if len(kept) == n and worth[weakest] >= score:
                    continue
                added = explained(snapshot.finder(selection), query, [other])[other]
                if asked.min_similarity is not None and added["_similarity"] < asked.min_similarity:
                    continue
                if len(kept) == n:
                    del kept[weakest], worth[weakest]
                kept[other] = added | {"_rrf_score": score, "_relevant": False}
            if other in later and not kept[other]["_relevant"]:
                kept[other] = kept[other] | {"_later_than": followed}
            kept[other] = kept[other] | {"_relevant": True}
            worth[other] = max(worth.get(other, 0.0), score)
    if kept == hits:
        return hits
    return dict(sorted(kept.items(), key=lambda item: -item[1]["_rrf_score"]))


def _later(
    call: Recalling, memory: Memory, subject: Query, shown: list[int], least: float
) -> dict[int, float]:
    """The nearest that were said after `memory`, with their cosines."""
    if subject.vector is None:
        return {}
    since = max(_said(memory)[0], call.selection.since or _said(memory)[0])
    finder = call.snapshot.finder(replace(call.selection, since=since))
    ids = finder.by_vector(subject.vector, _NEAREST, least).tolist()
    evidence = finder.evidence(np.array([*ids, *shown], np.int64), subject)
    bar = np.where(evidence.held.any(axis=1), subject.threshold, _bar(subject))
    # One more of a crowd would undo the diversity of the results.
    crowds, near = set(evidence.crowd[len(ids) :].tolist()), {}
    for place in np.flatnonzero((evidence.cosine >= bar)[: len(ids)]).tolist():
        if ids[place] in shown or evidence.crowd[place] not in crowds:
            near[ids[place]] = min(evidence.cosine.item(place), 1.0)
            crowds.add(evidence.crowd[place])
    near.pop(memory.id, None)
    others = call.snapshot.reader.memories(list(near)) if near else []
    later = [each.id for each in others if _said(each) > _said(memory)][:_MOST_LATER]
    return {i: near[i] for i in later if near[i] >= near[later[0]] - _MARGIN}


def _named(finder: Finder, query: Query, subject: Query) -> list[int]:
    """The one other memory with a word that the best hit adds to the query, such as a name."""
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


def subject_of(text: str, stored: bytes | None, encoder: Encoder | None) -> Query:
    """A memory as a query. It has no vector if the model cannot read it."""
    keywords, characters = (list(dict.fromkeys(t))[:_MOST_KEYWORDS] for t in split_terms(text))
    terms = tuple(dict.fromkeys(keywords + characters))
    if not (stored and encoder and encoder.reads(text)):
        return Query(terms, len(keywords))
    vector = np.frombuffer(stored, np.int8)[: encoder.model.dimension]
    return Query(terms, len(keywords), vector, threshold=encoder.scale.threshold)


@repeatable
def add_similar(runtime: Runtime, lessons: list[tuple[results.Learned, Query]]) -> None:
    """Gives each result, which comes with its `subject_of`, the nearest earlier memories."""
    subjects = {result["memory_id"]: subject for result, subject in lessons}
    lag = _LAG * all(subject.vector is not None for subject in subjects.values())
    # A command ends after this call, and would wait for an index that it has no other use for.
    is_command = runtime.index is not None and runtime.index.saves_on_close
    with unindexed(runtime.store) if is_command else runtime.snapshot(lag) as (reader, finder_of):
        own = {memory.id: memory for memory in reader.memories(list(subjects))}
        names = {memory.collection for memory in own.values()}
        searches = {name: _search(reader, finder_of(Selection(name)), name) for name in names}
        similar: dict[int, list[Memory]] = {}
        waiting = list(own)
        # Mostly the memory itself and the next few are all that it takes.
        for n in (_MOST_SIMILAR + 1, _NEAREST):
            near = {i: searches[own[i].collection](subjects[i], n) for i in waiting}
            replacers = replacers_of(reader, list({j for i in near for j in near[i] if j != i}))
            kept = [i for i, later in replacers.items() if all(m.status != "active" for m in later)]
            others = {m.id: m for m in reader.memories(kept) if m.status == "active"}
            for i, ids in near.items():
                similar[i] = [m for m in map(others.get, ids) if m and _said(m) < _said(own[i])]
            waiting = [i for i in near if len(near[i]) == n and len(similar[i]) < _MOST_SIMILAR]
    for result, _ in lessons:
        result["similar"] = [
            results.Similar(id=each.id, content=each.version.content, last_seen=iso(each.last_seen))
            for each in similar.get(result["memory_id"], [])[:_MOST_SIMILAR]
        ]


def _search(reader: Reader, finder: Finder, collection: str) -> Callable[[Query, int], list[int]]:
    """A function for the nearest memories of a collection, by meaning or else by keywords."""
    if is_indexed := not isinstance(finder, SqlFinder):
        latest = reader.feed.changed_last(collection, _LAG)
    else:
        latest = finder.newest(_LATEST).tolist()
    stored = reader.claims.vectors(latest)

    def search(subject: Query, n: int) -> list[int]:
        if subject.vector is None:
            keywords = subject.terms[: subject.keyword_count]
            is_quick = bool(keywords) and len(latest) < _LATEST
            return list(finder.by_keywords(keywords, n).tolist()) if is_quick else []
        found = finder.by_vector(subject.vector, n, _bar(subject)).tolist() if is_indexed else []
        vectors = reader.claims.vectors(found) | stored
        near = cosines(stack(list(vectors.values()), len(subject.vector)), subject.vector)
        best = sorted(zip(near.tolist(), vectors, strict=True), reverse=True)[:n]
        return [i for cosine, i in best if cosine >= _bar(subject)]

    return search
