"""Searching in the database itself. It serves until the index is ready, and is its oracle."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.decay import Decay
from robotmem.core.documents import loads_each
from robotmem.core.filters import Exists, Field
from robotmem.core.points import points_of
from robotmem.core.times import DAY, EARLIEST
from robotmem.core.vectors import Vectors, best_cosines
from robotmem.search import Floats, Ids
from robotmem.search.categorical import Categorical
from robotmem.search.finder import Selection, Sightings
from robotmem.search.ranking import NUMERALS, Corpus, Evidence, Query, crowd_of, situation_of
from robotmem.store.sql import conditions
from robotmem.store.sql.connection import Connection, Parameters
from robotmem.store.sql.feed import Feed

_WITH_VECTORS = "memories m LEFT JOIN vectors v ON v.memory_id = m.id"
_CROWD = reduce("replace({}, '{}', '')".format, NUMERALS, "m.text_terms")


class SqlFinder:
    """A `Finder`, which can also replay."""

    def __init__(self, db: Connection, selection: Selection, unlike: Sequence[int] = ()) -> None:
        self._db = db
        self._unlike = unlike
        self._selection = selection

    def count(self, most: int = sys.maxsize) -> int:
        bind = Parameters()
        selected = f"SELECT 1 FROM memories m WHERE {self._selected(bind)} LIMIT {bind(most)}"
        return int(self._db.value(f"SELECT count(*) FROM ({selected}) AS counted", bind))

    def count_lowered(self, later: Decay) -> int:
        before, spans = self._selection.decay, [(0, DAY - 1)]
        if before.rate == later.rate and later.as_of - before.as_of < DAY:
            if later.as_of <= before.as_of:
                return 0
            # Only memories last read at a time of day between the two have aged by another day.
            start, end = before.as_of % DAY + 1, later.as_of % DAY
            spans = [(start, end)] if start <= end else [(start, DAY - 1), (0, end)]
        total = 0
        for start, end in spans:
            bind = Parameters()
            new, old = (conditions.decayed(self._db, decay, bind) for decay in (later, before))
            total += self._db.rows(
                f"""SELECT count(*) FROM memories m
                WHERE {self._selected(bind)} AND m.confidence > 0
                AND m.accessed_at % {DAY} BETWEEN {bind(start)} AND {bind(end)}
                AND m.accessed_at NOT BETWEEN {bind(later.as_of - DAY + 1)}
                AND {bind(later.believed[1])} AND {new} < {old}""",
                bind,
            )[0][0]
        return total

    def newest(self, n: int) -> Ids:
        bind = Parameters()
        selected, horizon, most = self._selected(bind), bind(self._selection.horizon), bind(n)
        return self._ids(
            f"""SELECT id FROM (
                SELECT * FROM (SELECT m.id, m.last_seen AS seen FROM memories m
                    WHERE {selected} AND m.last_seen <= {horizon}
                    ORDER BY m.last_seen DESC, m.id DESC LIMIT {most}) AS believed
                UNION ALL SELECT m.id, {conditions.seen_by(horizon, EARLIEST)} FROM memories m
                WHERE {selected} AND m.last_seen > {horizon}
            ) AS listed ORDER BY seen DESC, id DESC LIMIT {most}""",
            bind,
        )

    def replay(self) -> list[tuple[int, int, str]]:
        """The session's sightings as recorded, merged ones included: id, time and value."""
        bind = Parameters()
        entries = conditions.entries(bind(self._selection.session_key))
        rest = replace(self._selection, session_key=None, min_confidence=0.0)
        shown = conditions.selected(self._db, rest, bind, conditions.REPLAYED)
        return self._db.rows(
            f"""SELECT m.id, seen.at, seen.value FROM ({entries}) AS seen
            CROSS JOIN memories m WHERE m.id = seen.id AND {shown}
            ORDER BY seen.position, seen.at, m.uuid""",
            bind,
        )

    def corpus(self, terms: Sequence[str]) -> Corpus:
        whole = self._db.corpus(terms)
        size, length = self._db.totals(self._selection.collection)
        if size == whole.size:
            return whole
        counts = zip(terms, whole.frequency, strict=True)
        frequency = np.array([count and self._frequency(term) for term, count in counts], float)
        return Corpus(size, length / size if length else 1.0, frequency)

    def terms_from(self, start: str) -> list[str]:
        return self._db.terms_from(start)

    def without_crowds(self, ids: Ids) -> "SqlFinder":
        return SqlFinder(self._db, self._selection, [*self._unlike, *ids.tolist()])

    def by_keywords(self, terms: Sequence[str], n: int) -> Ids:
        bind = Parameters()
        tables, matches, score = self._db.keyword_match(terms, bind)
        return self._best(tables, matches, score, n, bind)

    def by_vector(self, vector: Vectors, n: int, least: float = -1.0) -> Ids:
        bind = Parameters()
        score = self._db.cosine("v.vector", vector.tobytes(), bind)
        return self._best(_WITH_VECTORS, "TRUE", score, n, bind)

    def neighbours(self, ids: Ids) -> Ids:
        bind = Parameters([ids.tolist()])
        return self._ids(
            f"""SELECT m.id FROM (
                SELECT previous_id AS id FROM memories WHERE id IN ?1
                UNION SELECT id FROM memories WHERE previous_id IN ?1
            ) AS near CROSS JOIN memories m WHERE m.id = near.id AND {self._selected(bind)}""",
            bind,
        )

    def evidence(self, ids: Ids, query: Query) -> Evidence:
        bind = Parameters()
        rows = self._db.rows(
            f"""SELECT m.id, m.text_terms, m.context_terms, v.vector, m.confidence,
                {conditions.accessed_by(bind(self._selection.decay.believed[1]))},
                {conditions.PROTECTED},
                coalesce(m.session_key, 0), coalesce(m.previous_id, 0)
            FROM {_WITH_VECTORS} WHERE m.id IN {bind(ids.tolist())}""",
            bind,
        )
        by_id = {row[0]: row[1:] for row in rows}
        columns = list(zip(*(by_id[i] for i in ids.tolist()), strict=True)) or [()] * 8
        text, context, vectors, *numbers = columns
        confidence, accessed_at, protected, session, previous = map(np.array, numbers)
        cosine = np.zeros(len(ids)) if query.vector is None else best_cosines(vectors, query.vector)
        return Evidence(
            ids=ids,
            in_text=_counts(text, query.terms),
            in_context=_counts(context, query.terms),
            cosine=cosine,
            confidence=self._selection.confidence(ids, confidence, accessed_at, protected),
            session=session,
            previous=previous,
            text_length=np.array([len(terms.split()) for terms in text]),
            situation=np.array([situation_of(terms) for terms in context], np.uint64),
            crowd=np.array([crowd_of(terms) for terms in text], np.int64),
        )

    def points(self, field: Field, dimension: int) -> tuple[Ids, Floats]:
        bind = Parameters()
        rows = self._db.rows(
            f"""SELECT m.id, {self._db.reached(field, bind)} FROM memories m
            WHERE {self._selected(bind)}""",
            bind,
        )
        places, points = points_of(loads_each([row[1] for row in rows]), dimension)
        return np.array([row[0] for row in rows], np.int64).take(places), points

    def sightings(self, values: Mapping[int, str] | None = None) -> Sightings:
        """With `values`, those of just these keys, at which they had these values."""
        bind, selection = Parameters(), self._selection
        memories = replace(selection, filter=None, since=None, until=None)
        passing = conditions.selected(self._db, memories, bind)
        if selection.filter:
            passing += f" AND {conditions.passes(self._db, selection.filter, bind)}"
        window = "BETWEEN {} AND {}".format(*map(bind, selection.window))
        counts = "{} = m.value"
        if values:
            pairs = bind([f"{i} {value}" for i, value in values.items()])
            counts = f"m.id IN {bind(list(values))} AND m.id || ' ' || {{}} IN {pairs}"
        rows = self._db.rows(
            f"""SELECT m.id, coalesce(s.key, 0), m.created_at
            FROM memories m LEFT JOIN sessions s ON s.key = m.session_key
            WHERE {counts.format("m.first_value")} AND m.created_at {window} AND {passing}
            UNION ALL SELECT m.id, coalesce(s.key, 0), g.at
            FROM sightings g CROSS JOIN memories m LEFT JOIN sessions s ON s.key = g.session_key
            WHERE m.id = g.memory_id AND {counts.format("g.value")}
            AND g.at {window} AND {passing}""",
            bind,
        )
        return Sightings(*np.array(rows, np.int64).reshape(-1, 3).T)

    def column(self, field: Field, seen: Sightings) -> Categorical:
        keys, which = np.unique(
            seen.sessions if field.in_session else seen.ids, return_inverse=True
        )
        codes, dictionary = Categorical.of(Feed(self._db).values(field, keys.tolist()))
        return Categorical(codes.take(which), dictionary)

    def with_data(self) -> Ids:
        bind = Parameters()
        return self._ids(
            f"""SELECT m.id FROM memories m
            WHERE m.perception_type IS NOT NULL AND {self._selected(bind)}""",
            bind,
        )

    def has_path(self, field: Field) -> bool:
        having = replace(self._selection, filter=Exists(field))
        return bool(len(SqlFinder(self._db, having).newest(1)))

    def has_point(self, field: Field, dimension: int) -> bool:
        having = SqlFinder(self._db, replace(self._selection, filter=Exists(field)))
        newest = Feed(self._db).values(field, having.newest(1).tolist())
        if len(points_of(loads_each(newest), dimension)[0]):
            return True
        return bool(newest and len(having.points(field, dimension)[0]))

    def _frequency(self, term: str) -> int:
        bind = Parameters()
        tables, matches, score = self._db.keyword_match([term], bind)
        sql = f"""SELECT count(*) FROM (SELECT {score} FROM {tables} WHERE {matches}
            AND m.status = 'active' AND m.collection = {bind(self._selection.collection)}) AS own"""
        return int(self._db.value(sql, bind))

    def _best(self, tables: str, condition: str, score: str, n: int, bind: Parameters) -> Ids:
        confidence = conditions.confidence(self._db, self._selection, bind)
        return self._ids(
            f"""SELECT m.id FROM {tables} WHERE {condition} AND {self._selected(bind)}
            ORDER BY {score} DESC, {confidence} DESC, m.id DESC LIMIT {bind(n)}""",
            bind,
        )

    def _selected(self, bind: Parameters) -> str:
        selected = conditions.selected(self._db, self._selection, bind)
        if not self._unlike:
            return selected
        crowds = f"SELECT {_CROWD} FROM memories m WHERE m.id IN {bind(self._unlike)}"
        return f"{selected} AND {_CROWD} NOT IN ({crowds})"

    def _ids(self, sql: str, bind: Parameters) -> Ids:
        return np.array(self._db.column(sql, bind), np.int64)


def _counts(texts: Sequence[str], terms: Sequence[str]) -> NDArray[Any]:
    places = {term: place for place, term in enumerate(terms)}
    counts = np.zeros((len(texts), len(terms)), np.int32)
    for row, text in enumerate(texts):
        for term in text.split():
            if term in places:
                counts[row, places[term]] += 1
    return counts
