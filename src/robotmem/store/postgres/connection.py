"""PostgreSQL's side of `Connection`, with the tests of `core.filters` in its JSON functions.

A row's stamp is the id of the transaction that changed it, and a cursor is a snapshot: the first
id that it did not know, and those before that which were still running. So a transaction that
commits late is not missed.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from robotmem.core.derived import digest
from robotmem.core.documents import canonical, dumps
from robotmem.core.filters import COMPARISONS, Among, Compare, Exists, Field, Test
from robotmem.core.values import TIME_MARK, signs_of_dotted_keys
from robotmem.search import ranking
from robotmem.store.postgres.link import TABLES, Link, as_array
from robotmem.store.sql.connection import Connection, Cursor, Parameters

_TERMS = "terms(m.text_terms, m.context_terms)"
# The natural logarithm of the smallest float, rounded up.
_UNDERFLOW = -744
_RECORD_VALUES = {
    "id": "m.id::text",
    "type": "CASE WHEN m.perception_type IS NULL THEN '\"fact\"' ELSE '\"perception\"' END",
    "perception_type": "to_json(m.perception_type)::text",
    "category": "to_json(m.category)::text",
    "tags": "m.tags",
    "session_id": "to_json(s.id)::text",
    # The server writes 1.0 as 1, which would be read as an integer.
    "outcome_score": "regexp_replace(s.outcome_score::text, '^(-*[01])$', '\\1.0')",
}
_OPERATORS = {"$lt": "<", "$lte": "<=", "$gt": ">", "$gte": ">="}
# In lax mode the second [*] gives the items of a list, and any other value as it is.
_ITEMS = "jsonb_path_query_array(found, 'lax $[*][*]')"


class PostgresConnection(Connection):
    """It reads one `snapshot`, or writes as one `transaction`."""

    dialect = "postgres"

    def __init__(self, link: Link, snapshot: str | None = None, transaction: int = 0) -> None:
        self._link = link
        self._snapshot = snapshot
        self._stamp = transaction + link.stamp_offset
        self._locks: set[int] = set()
        self._frequencies: dict[str, int] = {}
        self.lineage = link.lineage

    def commit(self) -> None:
        release = f"DELETE FROM locks WHERE key = ANY ('{as_array(list(self._locks))}');"
        self._link.run(f"{release if self._locks else ''} COMMIT")

    def format(self) -> int:
        return int(self.value("SELECT version FROM robotmem_format"))

    def advance_format(self, statements: str) -> None:
        self._link.run(f"{statements}; UPDATE robotmem_format SET version = version + 1")

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._link.rows(sql, parameters)

    def lock(self, names: Iterable[str]) -> None:
        # In one order for all, so that two batches cannot each hold what the other waits for.
        if keys := sorted(set(map(digest, names)) - self._locks):
            self.rows("INSERT INTO locks SELECT unnest(?::bigint[])", (keys,))
            self._locks.update(keys)

    def lock_store(self) -> None:
        self.rows("SELECT pg_advisory_xact_lock(?)", (self._link.lock_key,))

    def held_by_others(self, memory_ids: Sequence[int]) -> set[int]:
        ours = "SELECT id FROM memories WHERE id IN ?1"
        sql = f"{ours} EXCEPT SELECT id FROM ({ours} FOR NO KEY UPDATE SKIP LOCKED) AS free"
        return set(self.column(sql, (memory_ids,)))

    def revision(self) -> int:
        return self._stamp

    def cursor(self) -> Cursor:
        snapshot = self._snapshot or self.value("SELECT pg_current_snapshot()::text")
        _, unknown, running = snapshot.split(":")
        ids = [unknown, *filter(None, running.split(","))]
        return ",".join(str(int(i) + self._link.stamp_offset) for i in ids)

    def after(self, column: str, cursor: Cursor | None, bind: Parameters) -> str:
        if cursor is None:
            return "TRUE"
        unknown, *running = map(int, str(cursor).split(","))
        return f"({column} >= {bind(unknown)} OR {column} IN {bind(running)})"

    def pairs(self, pairs: Mapping[int, int], bind: Parameters) -> str:
        keys, values = (f"{bind(list(side))}::bigint[]" for side in (pairs, pairs.values()))
        return f"unnest({keys}, {values}) AS pair (key, value)"

    def reached(self, field: Field, bind: Parameters) -> str:
        missing = f"'{field.if_missing}'"
        if field.column != "context":
            return f"coalesce('[' || {_RECORD_VALUES[field.column]} || ']', {missing})"
        context = "s.context" if field.in_session else "m.context"
        keys = [f"{bind(key)}::text" for key in field.keys]
        *prefixes, whole = (" -> ".join([context, *keys[:n]]) for n in range(1, len(keys) + 1))
        # The arrows follow a path through objects. A function takes over for lists and dotted keys.
        crosses_list = " OR ".join(f"json_typeof({prefix}) = 'array'" for prefix in prefixes)
        signs = map(bind, signs_of_dotted_keys(field.keys))
        is_dotted = " OR ".join(f"strpos({context}::text, {sign}::text) > 0" for sign in signs)
        walk = f"reach({context}, ARRAY[{', '.join(keys)}], '{{0}}', {field.gaps_are_null})"
        walked = f"coalesce(array_to_json({walk})::text, {missing})"
        return f"""CASE WHEN {is_dotted or "FALSE"} THEN {walked}
            ELSE coalesce('[' || ({whole})::text || ']',
                CASE WHEN {crosses_list or "FALSE"} THEN {walked} ELSE {missing} END) END"""

    def passes(self, test: Test, bind: Parameters) -> str:
        values = self.reached(test.field, bind)
        if isinstance(test, Exists):
            return f"({values} <> '[]')"
        holds = _among(test, bind) if isinstance(test, Among) else _beyond(test, bind)
        return f"(SELECT {holds} FROM with_exact_floats(({values})::json) AS found)"

    def faded(self, confidence: str, factor: float, days: str, bind: Parameters) -> str:
        """Here a result that is too small for a float is an error."""
        slope = bind(math.log(factor) if factor else float(_UNDERFLOW))
        return f"""CASE WHEN {confidence} = 0 THEN 0
            WHEN ln({confidence}) + {slope} * {days} <= {_UNDERFLOW} THEN 0
            ELSE {super().faded(confidence, factor, days, bind)} END"""

    def cosine(self, column: str, vector: bytes, bind: Parameters) -> str:
        size, half = len(vector), f"{column}_half"
        cosine = f"coalesce(1 - nullif({{}} <=> (SELECT as_halfvec({bind(vector)})), 'NaN'), 0)"
        return f"""CASE WHEN length({column}) > {size}
            THEN (SELECT max({cosine.format(f"subvector({half}, start, {size})")})
                FROM generate_series(1, length({column}), {size}) AS start)
            ELSE {cosine.format(half)} END"""

    def keyword_match(self, terms: Sequence[str], bind: Parameters) -> tuple[str, str, str]:
        corpus = self.corpus(terms)
        marks = [f"{bind(term)}::text" for term in terms]
        weights = [weight * (ranking.K1 + 1) for weight in ranking.term_weights(corpus)]
        slope = bind(ranking.K1 * ranking.B / corpus.mean_length)
        norm = f"{bind(ranking.K1 * (1 - ranking.B))} + {slope} * m.length"
        # `ranking.saturation`, arranged so that each term is counted once.
        parts = " + ".join(
            f"{bind(weight)} * (1 - norm / (norm + cardinality(array_positions(own, {mark}))))"
            for weight, mark in zip(weights, marks, strict=True)
        )
        # OFFSET keeps the planner from splitting the text again for each term.
        score = f"(SELECT {parts} FROM (SELECT {_TERMS} AS own, {norm} AS norm OFFSET 0) AS split)"
        return "memories m", f"{_TERMS} && ARRAY[{', '.join(marks)}]", score

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        known = self._frequencies if self._snapshot else {}
        if new := [term for term in terms if term not in known]:
            sql = f"""SELECT term, (SELECT count(*) FROM memories m
                    WHERE m.status = 'active' AND {_TERMS} @> ARRAY[term])
                FROM unnest(?::text[]) AS term"""
            known.update(self.rows(sql, (new,)))
        return [known[term] for term in terms]

    def terms_from(self, start: str) -> list[str]:
        sql = f"""SELECT DISTINCT term FROM memories m, unnest({_TERMS}) AS term
            WHERE m.status = 'active' AND starts_with(term, ?1)
            AND (strpos(m.text_terms, ?1) > 0 OR strpos(m.context_terms, ?1) > 0)"""
        return self.column(sql, (start,))

    def size_bytes(self) -> int:
        sql = "SELECT sum(pg_total_relation_size(name))::bigint FROM unnest(?::regclass[]) AS name"
        return int(self.value(sql, (list(TABLES),)))


def _among(test: Among, bind: Parameters) -> str:
    plain = [*map(canonical, test.numbers), *map(dumps, test.texts)]
    keys = [*test.keys, *(dumps(TIME_MARK + moment) for moment in test.moments)]

    def is_among(leaf: str, texts: list[str]) -> str:
        wanted = bind(f"[{','.join(texts)}]")
        return f"{leaf} IN (SELECT jsonb_array_elements({wanted}::jsonb))"

    if test.respellings or any(TIME_MARK in key for key in keys):
        pairs = bind(dumps([*test.respellings]))
        respellings = f"""(SELECT jsonb_object_agg(pair ->> 0, pair -> 1)
            FROM jsonb_array_elements({pairs}::jsonb) AS pair)"""
        holds = f"{is_among('leaf', plain)} OR {is_among(f'key_of(leaf, {respellings})', keys)}"
    else:
        holds = is_among("leaf", plain + keys)
    return f"EXISTS (SELECT FROM jsonb_array_elements(found || {_ITEMS}) AS leaf WHERE {holds})"


def _beyond(test: Compare, bind: Parameters) -> str:
    operator = _OPERATORS[test.operator]
    if test.moment:
        return f"""EXISTS (SELECT FROM jsonb_array_elements({_ITEMS}) AS leaf
            WHERE jsonb_typeof(leaf) = 'string' AND coalesce(
                moment_of(leaf #>> '{{}}') COLLATE "C" {operator} {bind(test.moment)}::text,
                (leaf #>> '{{}}') COLLATE "C" {operator} {bind(test.bound)}::text))"""
    compare = COMPARISONS[test.operator]
    but = [number for number in test.exceptions if compare(number, test.bound)]
    numbers = {"bound": test.bound, "but": but, "also": [*test.exceptions.difference(but)]}
    # In strict mode values of two types fail to compare, and strings go by code point.
    condition = f"@ {operator} $bound"
    if test.exceptions:
        condition = f"{condition} && !(@ == $but[*]) || @ == $also[*]"
    path = bind(f"strict $[*] ? ({condition})")
    return f"jsonb_path_exists({_ITEMS}, {path}::jsonpath, {bind(canonical(numbers))}::jsonb)"
