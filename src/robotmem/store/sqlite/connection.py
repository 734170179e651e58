"""SQLite's side of `Connection`: its SQL, and the checks and repairs of its pages and indexes."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from functools import lru_cache, partial
from typing import Any

import apsw
from pydantic_core import to_json

from robotmem.core.documents import dumps, loads
from robotmem.core.filters import Field, Test
from robotmem.core.values import reach, signs_of_dotted_keys
from robotmem.core.vectors import MOST_VECTORS
from robotmem.store.migrations import upgrade
from robotmem.store.sql.connection import Connection, Cursor, Parameters
from robotmem.store.sql.tables import statements_of

# The functions that its SQL calls.
FUNCTIONS: dict[str, Any] = {
    "apply": lambda function, text: function(text),
    "float_text": lambda x: None if x is None else repr(x),
}
_LISTS = (list, tuple)
_RECORD_VALUES = {
    "id": "m.id",
    "type": "iif(m.perception_type IS NULL, '\"fact\"', '\"perception\"')",
    "perception_type": "nullif(json_quote(m.perception_type), 'null')",
    "category": "nullif(json_quote(m.category), 'null')",
    "tags": "m.tags",
    "session_id": "nullif(json_quote(s.id), 'null')",
    # SQLite's own text for a float may lose its last digits.
    "outcome_score": "float_text(s.outcome_score)",
}
# The first signature stands for all that came before it. A larger store keeps more of them, as
# losing the one that its index names costs more.
_SIGN = """
CREATE TABLE IF NOT EXISTS signatures (
    number INTEGER PRIMARY KEY, first_revision INTEGER NOT NULL, name BLOB NOT NULL
) STRICT;
INSERT INTO signatures (first_revision, name)
VALUES (iif(EXISTS (SELECT 1 FROM signatures), ?, 0), randomblob(12));
DELETE FROM signatures
WHERE number < last_insert_rowid() - 1000 - (SELECT coalesce(max(id), 0) / 20 FROM memories);
"""
_LAST = """
SELECT hex(name) FROM signatures WHERE first_revision <= ?1 AND ?1 <= (SELECT revision FROM store)
ORDER BY number DESC LIMIT 1
"""
_REBUILD_KEYWORDS = """
DROP TABLE IF EXISTS keywords;
CREATE VIRTUAL TABLE keywords USING fts5(
    text_terms, context_terms, content = '', tokenize = "ascii tokenchars '.+#'"
);
INSERT INTO keywords (keywords, rank) VALUES ('secure-delete', 1);
INSERT INTO keywords (rowid, text_terms, context_terms)
SELECT id, text_terms, context_terms FROM memories WHERE status = 'active';
INSERT INTO keywords (keywords) VALUES ('optimize')
"""
_SCHEMA = "SELECT name, type, sql FROM sqlite_schema"
_PAGE_PROBLEMS = """SELECT 'file: ' || integrity_check FROM pragma_integrity_check
    WHERE integrity_check <> 'ok' LIMIT 10"""
_REFERENCE_PROBLEMS = """SELECT DISTINCT 'references: some rows of ' || "table"
    || ' refer to a record that is gone' FROM pragma_foreign_key_check"""


class SqliteConnection(Connection):
    dialect = "sqlite"

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._revision: int | None = None

    def format(self) -> int:
        return int(self._db.pragma("user_version"))

    def advance_format(self, statements: str) -> None:
        self.rows(f"{statements}; PRAGMA user_version = {self.format() + 1}")

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        if " IN ?" in sql:
            sql = _with_lists(sql)
            parameters = [to_json(p).decode() if isinstance(p, _LISTS) else p for p in parameters]
        return self._db.execute(sql, parameters).fetchall()

    def revision(self) -> int:
        if self._revision is None:
            sql = "UPDATE store SET revision = revision + 1 RETURNING revision"
            self._revision = int(self.value(sql))
        return self._revision

    def cursor(self) -> Cursor:
        return int(self._db.execute("SELECT revision FROM store").get)

    def timeline(self, cursor: Cursor) -> str | None:
        has_timeline = self.rows("SELECT 1 FROM sqlite_schema WHERE name = 'signatures'")
        return self._db.execute(_LAST, (int(cursor),)).get if has_timeline else None

    def after(self, column: str, cursor: Cursor | None, bind: Parameters) -> str:
        return "TRUE" if cursor is None else f"{column} > {bind(cursor)}"

    def pairs(self, pairs: Mapping[int, int], bind: Parameters) -> str:
        listed = f"json_each({bind(dumps(pairs))})"
        return f"(SELECT CAST(key AS INTEGER) AS key, value FROM {listed}) AS pair"

    def reached(self, field: Field, bind: Parameters) -> str:
        if field.column != "context":
            return f"coalesce('[' || {_RECORD_VALUES[field.column]} || ']', '{field.if_missing}')"
        context = "s.context" if field.in_session else "m.context"

        def reach_in(text: str | None) -> str:
            return dumps(reach(loads(text or "{}"), field.keys, field.gaps_are_null))

        in_python = f"apply({bind(apsw.pyobject(reach_in))}, {context})"
        if any(dumps(key) != f'"{key}"' for key in field.keys):
            return in_python
        # SQLite follows a path through objects. Python takes over for lists and dotted keys.
        steps = [f'."{key}"' for key in field.keys]
        *prefixes, whole = (bind("$" + "".join(steps[:n])) for n in range(1, len(steps) + 1))
        crosses_list = " OR ".join(f"json_type({context}, {p}) = 'array'" for p in prefixes)
        signs = map(bind, signs_of_dotted_keys(field.keys))
        is_dotted = " OR ".join(f"instr({context}, {sign})" for sign in signs)
        return f"""iif({is_dotted or "FALSE"}, {in_python},
            coalesce('[' || ({context} -> {whole}) || ']',
                iif({crosses_list or "FALSE"}, {in_python}, '{field.if_missing}')))"""

    def passes(self, test: Test, bind: Parameters) -> str:
        """SQLite extracts the values and `test` judges them, so its meaning exists once."""
        judge = lru_cache(maxsize=1024)(lambda reached: test.holds(loads(reached)))
        return f"apply({bind(apsw.pyobject(judge))}, {self.reached(test.field, bind)})"

    def cosine(self, column: str, vector: bytes, bind: Parameters) -> str:
        size, starts = len(vector), list(range(1, MOST_VECTORS * len(vector), len(vector)))
        cosine = f"coalesce(1 - vec_distance_cosine(vec_int8({{}}), vec_int8({bind(vector)})), 0.0)"
        return f"""CASE WHEN {column} IS NULL THEN 0.0
            WHEN length({column}) <= {size} THEN {cosine.format(column)}
            ELSE (SELECT max({cosine.format(f"substr({column}, start.value, {size})")})
                FROM json_each('{starts}') AS start WHERE start.value <= length({column})) END"""

    def keyword_match(self, terms: Sequence[str], bind: Parameters) -> tuple[str, str, str]:
        any_term = " OR ".join(f'"{term}"' for term in terms)
        # CROSS JOIN keeps the planner from running the keyword search once for each memory.
        matches = f"keywords MATCH {bind(any_term)} AND m.id = keywords.rowid"
        return "keywords CROSS JOIN memories m", matches, "-bm25(keywords)"

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        sql = "SELECT count(*) FROM keywords WHERE keywords MATCH ?"
        return [self.value(sql, (f'"{term}"',)) for term in terms]

    def terms_from(self, start: str) -> list[str]:
        sql = "SELECT term FROM keyword_counts WHERE term >= ? AND term < ?"
        return self.column(sql, (start, start + "\U0010ffff"))

    def size_bytes(self) -> int:
        return int(self._db.pragma("page_count") * self._db.pragma("page_size"))

    def free_bytes(self) -> int:
        return int(self._db.pragma("freelist_count") * self._db.pragma("page_size"))

    def problems(self) -> list[str]:
        found = [f"schema: the {kind} {name} is missing" for name, kind, _ in self._missing()]
        # FTS5's check trusts what this connection last saw of the index. A search renews that.
        with suppress(apsw.CorruptError, apsw.SQLError):
            self.rows("SELECT 1 FROM keywords WHERE keywords MATCH 'robot' LIMIT 1")
        checks: dict[str, Callable[[], list[str]]] = {
            "file": partial(self.column, _PAGE_PROBLEMS),
            "references": partial(self.column, _REFERENCE_PROBLEMS),
            "keywords": self._keyword_problems,
            "totals": super().problems,
        }
        for part, check in checks.items():
            try:
                found += check()
            except (apsw.CorruptError, apsw.SQLError) as error:
                found.append(f"{part}: {error}")
        return found

    def rebuild(self) -> None:
        for _, kind, sql in self._missing():
            if kind in ("index", "trigger"):
                self.rows(sql)
        super().rebuild()
        self.rows(f"{_REBUILD_KEYWORDS}; REINDEX")
        for table in ("vectors", "staged_vectors"):
            self.rows(f"DELETE FROM {table} WHERE memory_id NOT IN (SELECT id FROM memories)")

    def _missing(self) -> list[Any]:
        """The tables, indexes and triggers that a new store has and this one lacks."""
        with closing(apsw.Connection(":memory:")) as new:
            new.execute(statements_of(1, "sqlite")).fetchall()
            upgrade(SqliteConnection(new))
            expected = new.execute(_SCHEMA).fetchall()
        present = set(self.column(_SCHEMA))
        return [row for row in expected if row[0] not in present]

    def _keyword_problems(self) -> list[str]:
        # Sums of hashes compare the two in constant memory.
        with closing(self._db.execute("SELECT term, doc FROM keyword_instances")) as instances:
            indexed = sum(map(hash, instances))
        sql = "SELECT id, text_terms || ' ' || context_terms FROM memories WHERE status = 'active'"
        rows: Any
        with closing(self._db.execute(sql)) as rows:
            stored = sum(hash((term, i)) for i, terms in rows for term in terms.split())
        return [] if indexed == stored else ["keywords: the index does not agree with the memories"]


@lru_cache(maxsize=512)
def _with_lists(sql: str) -> str:
    return re.sub(r" IN (\?\d*)", r" IN (SELECT value FROM json_each(\1))", sql)


def name_timeline(db: apsw.Connection, first_revision: int) -> None:
    """Gives a connection's first change a random name, which tells a file's past from a copy's.

    A copy has the same UUID and revisions. But copies can part only where one is opened anew, so
    two that agree on the last name up to a revision agree on all up to there.
    """
    db.execute(_SIGN, (first_revision,)).fetchall()


def drop_traces_of_words(db: apsw.Connection) -> None:
    """FTS5 labels each page with the start of its first word, and keeps that when the word goes."""
    stale_labels = """
        SELECT 1 FROM (SELECT substr(term, 2) AS label FROM keywords_idx WHERE length(term) > 1)
        WHERE label IS NOT (
            SELECT substr(CAST(term AS BLOB), 1, length(label)) FROM keyword_instances
            WHERE term >= CAST(label AS TEXT) LIMIT 1
        ) LIMIT 1"""
    if db.execute(stale_labels).fetchall():
        db.execute(f"BEGIN IMMEDIATE; {_REBUILD_KEYWORDS}; COMMIT")
