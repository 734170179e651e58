"""SQLite's side of `Connection`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from typing import Any, Final

import apsw
import numpy as np

from robotmem.core.documents import dumps, loads
from robotmem.core.filters import Field, Test
from robotmem.core.values import reach, signs_of_dotted_keys
from robotmem.core.vectors import MOST_VECTORS
from robotmem.search.ranking import Corpus
from robotmem.storage.migrations import upgrade
from robotmem.storage.sql.connection import Cursor, Parameters
from robotmem.storage.sqlite import integrity, schema
from robotmem.storage.sqlite.signatures import signature_at

_RECORD_VALUES = {
    "type": "iif(m.perception_type IS NULL, '\"fact\"', '\"perception\"')",
    "perception_type": "nullif(json_quote(m.perception_type), 'null')",
    "category": "nullif(json_quote(m.category), 'null')",
    "tags": "m.tags",
    # SQLite's own text for a float may lose its last digits.
    "outcome_score": "float_text(s.outcome_score)",
}


def register_functions(db: apsw.Connection) -> None:
    functions: dict[str, Callable[..., Any]] = {
        "apply": lambda function, text: function(text),
        "float_text": lambda number: None if number is None else repr(number),
    }
    for name, function in functions.items():
        db.create_scalar_function(name, function)


class SqliteConnection:
    dialect: Final = "sqlite"

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._revision: int | None = None

    def format(self) -> int:
        return int(self._db.pragma("user_version"))

    def advance_format(self, statements: str) -> None:
        self.rows(f"{statements}; PRAGMA user_version = {self.format() + 1}")

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return self._db.execute(sql, parameters).fetchall()

    def run_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        self._db.executemany(sql, parameters)

    def lock(self, names: Iterable[str]) -> None:
        """A writer holds the whole file already."""

    def lock_store(self) -> None:
        """A writer holds the whole file already."""

    def held_by_others(self, memory_ids: Sequence[int]) -> set[int]:
        return set()

    def revision(self) -> int:
        if self._revision is None:
            sql = "UPDATE store SET revision = revision + 1 RETURNING revision"
            self._revision = int(self.rows(sql)[0][0])
        return self._revision

    def cursor(self) -> Cursor:
        return int(self.rows("SELECT revision FROM store")[0][0])

    def lineage(self) -> str:
        """An open file never goes back."""
        return ""

    def signature(self, cursor: Cursor) -> str | None:
        return signature_at(self._db, int(cursor))

    def after(self, column: str, cursor: Cursor, bind: Parameters) -> str:
        return f"{column} > {bind(cursor)}"

    def among(self, column: str, ids: Sequence[int | str], bind: Parameters) -> str:
        return f"{column} IN (SELECT value FROM json_each({bind(dumps(ids))}))"

    def among_names(self, column: str, names: Sequence[str], bind: Parameters) -> str:
        return self.among(column, names, bind)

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
        return f"apply({bind(apsw.pyobject(_judge(test)))}, {self.reached(test.field, bind)})"

    def faded(self, confidence: str, factor: float, days: str, bind: Parameters) -> str:
        return f"{confidence} * power({bind(factor)}, {days})"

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

    def corpus(self, terms: Sequence[str]) -> Corpus:
        size, length = self.rows("SELECT total(active), total(length) FROM totals")[0]
        sql = "SELECT count(*) FROM keywords WHERE keywords MATCH ?"
        frequency = np.array([self.rows(sql, (f'"{term}"',))[0][0] for term in terms], float)
        return Corpus(int(size), length / size if length else 1.0, frequency)

    def terms_from(self, start: str) -> list[str]:
        sql = "SELECT term FROM keyword_counts WHERE term >= ? AND term < ?"
        return [row[0] for row in self.rows(sql, (start, start + "\U0010ffff"))]

    def active_count(self, collection: str) -> int:
        sql = "SELECT total(active) FROM totals WHERE collection = ?"
        return int(self.rows(sql, (collection,))[0][0])

    def size_bytes(self) -> int:
        return int(self._db.pragma("page_count") * self._db.pragma("page_size"))

    def free_bytes(self) -> int:
        return int(self._db.pragma("freelist_count") * self._db.pragma("page_size"))

    def problems(self) -> list[str]:
        return integrity.problems(self._db, _new_schema())

    def rebuild(self) -> None:
        integrity.rebuild(self._db, _new_schema())


def _new_schema() -> list[Any]:
    with closing(apsw.Connection(":memory:")) as new:
        new.execute(schema.FORMAT_1).fetchall()
        upgrade(SqliteConnection(new))
        return new.execute(integrity.SCHEMA).fetchall()


def _judge(test: Test) -> Callable[[str], bool]:
    return lru_cache(maxsize=1024)(lambda reached: test.holds(loads(reached)))
