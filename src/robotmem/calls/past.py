"""A snapshot as a call with `until` sees it: each key has the value that it had then.

The finders know only current values. So the few keys that have changed since are judged here, and
laid over what a finder says.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from robotmem.calls.runtime import Runtime
from robotmem.core import inputs
from robotmem.core.documents import dumps
from robotmem.core.filters import AllOf, AnyOf, Field, Filter, Not, Test, with_ids, with_tests
from robotmem.core.history import KNOWN_FROM
from robotmem.core.points import points_of
from robotmem.core.records import Memory
from robotmem.core.text import context_terms, terms
from robotmem.core.times import EARLIEST
from robotmem.core.values import reach
from robotmem.core.vectors import Vectors, best_cosines
from robotmem.index.follower import Snapshot
from robotmem.search import Floats, Ids
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Finder, Selection, Sightings
from robotmem.search.ranking import Evidence, Query
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.tables import version_row

# Past texts have no stored vector. Of more than these, only those that are shortlisted by their
# words or by their current text are embedded.
_MOST_EMBEDDED = 100


def narrowed(
    runtime: Runtime, snapshot: Snapshot, asked: inputs.Narrowing
) -> tuple[Snapshot, Selection]:
    """What a call reads, and which of it may be returned."""
    reader, selection = snapshot.reader, runtime.selection(snapshot.reader, asked)
    until = selection.until
    if until is None or not (past := reader.histories.past_values(selection.collection, until)):
        return snapshot, selection

    def judged(test: Test) -> Filter:
        passing = [i for i, memory in past.items() if test.holds(values_at(memory, test.field))]
        either = AnyOf((with_ids(passing), AllOf((test, Not(with_ids(past))))))
        return test if test.field.in_session else either

    wanted = selection.filter and with_tests(selection.filter, judged)
    if thinned := [i for i, m in past.items() if m.metadata.get(KNOWN_FROM, EARLIEST) > until]:
        wanted = AllOf((Not(with_ids(thinned)), *filter(None, [wanted])))
    then = _PastReader(runtime, reader, past)
    earlier = Snapshot(then, lambda chosen: then.over(snapshot.finder(chosen), chosen))
    return earlier, replace(selection, filter=wanted)


def decided(node: Filter, memory: Memory) -> Filter:
    """With true or false in the place of each test that does not depend on a session."""

    def verdict(test: Test) -> Filter:
        holds = test.holds(values_at(memory, test.field))
        return test if test.field.in_session else AllOf(()) if holds else AnyOf(())

    return with_tests(node, verdict)


def values_at(memory: Memory, field: Field) -> list[Any]:
    if field.column == "context":
        return reach(memory.version.context, field.keys, field.gaps_are_null)
    record = {"id": memory.id, "type": memory.type, "tags": list(memory.version.tags)}
    found = (record | {"category": memory.version.category}).get(field.column)
    return [found] if found is not None or field.gaps_are_null else []


class _PastReader(Reader):
    def __init__(self, runtime: Runtime, present: Reader, past: dict[int, Memory]) -> None:
        vars(self).update(vars(present))
        self.present, self.past, self._encoder = present, past, runtime.encoder

    def memories(self, ids: Sequence[int]) -> list[Memory]:
        return [self.past.get(memory.id, memory) for memory in super().memories(ids)]

    def shown(self, ids: Sequence[int], accessed_by: int, seen_by: int) -> list[Any]:
        rows = super().shown(ids, accessed_by, seen_by)
        return [
            (*version_row(m.version)[:5], m.last_seen, m.times_seen, *row[7:]) if m else row
            for m, row in zip(map(self.past.get, ids), rows, strict=True)
        ]

    def vector(self, memory_id: int) -> bytes | None:
        if memory_id not in self.past:
            return super().vector(memory_id)
        return self._encoder.cached(self.past[memory_id].version.content) if self._encoder else None

    def finder(self, selection: Selection) -> Any:
        return self.over(super().finder(selection), selection)

    def over(self, finder: Finder, selection: Selection) -> Finder:
        return cast("Finder", _PastFinder(self, finder, selection))

    @cached_property
    def terms(self) -> dict[int, tuple[list[str], list[str]]]:
        """Of each past text, and of its context."""
        versions = {i: memory.version for i, memory in self.past.items()}
        return {i: (terms(v.content), context_terms(v.context)) for i, v in versions.items()}


class _PastFinder:
    """A `Finder`. What does not depend on a memory's value is left to the present one."""

    def __init__(self, reader: _PastReader, present: Finder, selection: Selection) -> None:
        self._reader, self._present, self._selection = reader, present, selection
        self._past, self._changed = reader.past, np.array(list(reader.past), np.int64)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._present, name)

    @cached_property
    def _selected(self) -> list[int]:
        return sorted(self._reader.claims.selected(list(self._past), self._selection))

    def without_crowds(self, ids: Ids) -> Finder:
        return self._reader.over(self._present.without_crowds(ids), self._selection)

    def corpus(self, terms: Sequence[str]) -> Any:
        corpus = self._present.corpus(terms)
        held = [{*text, *context} for text, context in self._reader.terms.values()]
        counts = [sum(term in each for each in held) for term in terms]
        return replace(corpus, frequency=np.maximum(corpus.frequency, counts))

    def by_keywords(self, terms: Sequence[str], n: int) -> Ids:
        ids, words = self._present.by_keywords(terms, n + len(self._past)), self._reader.terms
        held = {i: len({*words[i][0], *words[i][1]}.intersection(terms)) for i in self._selected}
        best = sorted(filter(held.get, held), key=held.__getitem__, reverse=True)[:n]
        return np.append(ids[~np.isin(ids, self._changed)][:n], np.array(best, np.int64))

    def by_vector(self, vector: Vectors, n: int, least: float = -1.0) -> Ids:
        ids = self._present.by_vector(vector, n)
        if len(self._selected) <= _MOST_EMBEDDED:
            ids = np.union1d(ids, np.array(self._selected, np.int64))
        return ids[np.argsort(-self.evidence(ids, Query((), 0, vector)).cosine, kind="stable")[:n]]

    def evidence(self, ids: Ids, query: Query) -> Evidence:
        found = self._present.evidence(ids, query)
        text, context, cosine = found.in_text.copy(), found.in_context.copy(), found.cosine.copy()
        for row in np.flatnonzero(np.isin(ids, self._changed)).tolist():
            own = self._reader.terms[ids.item(row)]
            text[row], context[row] = ([each.count(term) for term in query.terms] for each in own)
            if query.vector is not None:
                (cosine[row],) = best_cosines([self._reader.vector(ids.item(row))], query.vector)
        return replace(found, in_text=text, in_context=context, cosine=cosine)

    def points(self, field: Field, dimension: int) -> tuple[Ids, Floats]:
        ids, points = self._present.points(field, dimension)
        values = [values_at(self._past[i], field) for i in self._selected]
        places, own = points_of(values, dimension)
        ids = np.where(np.isin(ids, self._changed), 0, ids)
        return np.append(ids, np.array(self._selected, np.int64)[places]), np.hstack((points, own))

    def sightings(self) -> Sightings:
        seen = self._present.sightings()
        values = {i: memory.version.value for i, memory in self._past.items()}
        own = self._reader.present.finder(self._selection).sightings(values)
        others = seen.take(np.flatnonzero(~np.isin(seen.ids, self._changed)))
        return Sightings(*map(np.append, others, own))

    def column(self, field: Field, seen: Sightings) -> Categorical:
        column = self._present.column(field, seen)
        if field.in_session or not len(rows := np.flatnonzero(np.isin(seen.ids, self._changed))):
            return column
        # A new dictionary, as the present one may be the index's.
        used, codes = np.unique(column.codes, return_inverse=True)
        texts = [dumps([column.dictionary.values[code]]) for code in used.tolist()]
        texts += [dumps(values_at(self._past[i], field)) for i in seen.ids[rows].tolist()]
        codes[rows] = len(used) + np.arange(len(rows))
        merged = Categorical.of(texts)
        return merged._replace(codes=merged.codes.take(codes))
