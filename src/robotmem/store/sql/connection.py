"""An open transaction, and the little that differs from one database to another."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from robotmem.core.filters import Field, Test
from robotmem.search.ranking import Corpus

# A point in a store's history of changes. It survives JSON. Only its backend looks inside.
Cursor: TypeAlias = int | str

_TOTALS = """SELECT collection, count(*), sum(length) FROM memories
    WHERE status = 'active' GROUP BY 1"""


class Parameters(list[Any]):
    """The values of a statement under construction. Calling it adds one and gives its mark."""

    def __call__(self, value: object) -> str:
        self.append(value)
        return f"?{len(self)}"


class Connection(Protocol):
    """In the SQL that it writes, `m` is a memory and `s` a session.

    The defaults suit a database in which a writer is always alone.
    """

    dialect: Literal["sqlite", "postgres"]
    # Changes when the store may have gone back in time, which makes cursors meaningless.
    lineage: str = ""

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Runs `sql`, whose marks are all `?` or all `?1`, `?2`, ... `IN ?` takes a sequence."""

    def column(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, parameters)]

    def value(self, sql: str, parameters: Sequence[Any] = ()) -> Any:
        """The first of the first row, or None if there is no row."""
        return next(iter(self.column(sql, parameters)), None)

    def run_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None:
        for values in parameters:
            self.rows(sql, values)

    def format(self) -> int: ...

    def advance_format(self, statements: str) -> None:
        """Runs any number of statements, which lead to the next format."""

    def lock(self, names: Iterable[str]) -> None:
        """Makes other writers that lock one of `names` wait until this transaction ends."""
        return

    def lock_store(self) -> None:
        """Waits for all other writers, and keeps them out until this transaction ends."""
        return

    def held_by_others(self, memory_ids: Sequence[int]) -> set[int]:
        """The memories that other writers are changing. The rest are ours to change at once."""
        return set()

    def revision(self) -> int:
        """The stamp for the rows that this transaction changes."""

    def cursor(self) -> Cursor:
        """Now, for `after`."""

    def timeline(self, cursor: Cursor) -> str | None:
        """A name for the history up to `cursor`, which a copy with another does not share.

        Only a saved index needs one. A server has none, as a purge could not reach its clients'.
        """
        return None

    def after(self, column: str, cursor: Cursor | None, bind: Parameters) -> str:
        """SQL: the stamp in `column` was not yet visible at `cursor`. Without one, none was."""

    def pairs(self, pairs: Mapping[int, int], bind: Parameters) -> str:
        """SQL: a table `pair` of `key` and `value`."""

    def reached(self, field: Field, bind: Parameters) -> str:
        """SQL: the values at `field`, as the text of a JSON list."""

    def passes(self, test: Test, bind: Parameters) -> str:
        """SQL: true or false, never null."""

    def faded(self, confidence: str, factor: float, days: str, bind: Parameters) -> str:
        """SQL: `confidence` times `factor` to the power of `days`, or 0 if that is too small."""
        return f"{confidence} * power({bind(factor)}, {days})"

    def cosine(self, column: str, vector: bytes, bind: Parameters) -> str:
        """SQL: the best cosine of a text and its passages, or 0 for a missing or zero vector."""

    def keyword_match(self, terms: Sequence[str], bind: Parameters) -> tuple[str, str, str]:
        """SQL: tables that include `m`, the condition that it has a term, and its BM25 score."""

    def frequencies(self, terms: Sequence[str]) -> list[int]:
        """For each, how many active memories have it."""

    def terms_from(self, start: str) -> list[str]:
        """The terms of active memories that begin with `start`."""

    def totals(self, *collection: str) -> tuple[int, int]:
        """The number of active memories and of their terms, in one collection or else in all."""
        sql = "SELECT sum(active), sum(length) FROM totals"
        sql += " WHERE collection = ?" if collection else ""
        size, length = self.rows(sql, collection)[0]
        return int(size or 0), int(length or 0)

    def corpus(self, terms: Sequence[str]) -> Corpus:
        size, length = self.totals()
        frequency = np.array(self.frequencies(terms), float)
        return Corpus(size, length / size if length else 1.0, frequency)

    def size_bytes(self) -> int: ...

    def free_bytes(self) -> int:
        """The part of the size that is known to be unused."""
        return 0

    def problems(self) -> list[str]:
        """Damage to what the database keeps by itself, such as its totals and indexes."""
        kept = self.rows("SELECT collection, sum(active), sum(length) FROM totals GROUP BY 1")
        is_right = set(self.rows(_TOTALS)) == {row for row in kept if any(row[1:])}
        return [] if is_right else ["totals: the counts do not agree with the memories"]

    def rebuild(self) -> None:
        """Makes those again from the tables."""
        self.rows("DELETE FROM totals")
        self.rows(f"INSERT INTO totals {_TOTALS}")


class Statements:
    """The SQL of one subject, which serves both backends."""

    def __init__(self, db: Connection) -> None:
        self._db = db
