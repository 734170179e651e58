"""The little that differs from one database to another."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias

from robotmem.core.filters import Field, Test
from robotmem.search.ranking import Corpus

# A point in a store's history of changes. It survives JSON. Only its backend looks inside.
Cursor: TypeAlias = int | str


class Parameters(list[Any]):
    """The values of a statement under construction. Calling it adds one and gives its mark."""

    def __call__(self, value: object) -> str:
        self.append(value)
        return f"?{len(self)}"


class Connection(Protocol):
    """An open transaction. In the SQL that it writes, `m` is a memory and `s` a session."""

    @property
    def dialect(self) -> Literal["sqlite", "postgres"]: ...

    def format(self) -> int: ...

    def advance_format(self, statements: str) -> None:
        """Runs any number of statements, which lead to the next format."""

    def rows(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        """Runs `sql`, whose marks are all `?` or all `?1`, `?2`, ..."""

    def run_many(self, sql: str, parameters: Iterable[Sequence[Any]]) -> None: ...

    def lock(self, names: Iterable[str]) -> None:
        """Makes other writers that lock one of `names` wait until this transaction ends."""

    def lock_store(self) -> None:
        """Waits for all other writers, and keeps them out until this transaction ends."""

    def held_by_others(self, memory_ids: Sequence[int]) -> set[int]:
        """The memories that other writers are changing. The rest are ours to change at once."""

    def revision(self) -> int:
        """The stamp for the rows that this transaction changes."""

    def cursor(self) -> Cursor:
        """Now, for `after`."""

    def lineage(self) -> str:
        """Changes when the store may have gone back in time, which makes cursors meaningless."""

    def timeline(self, cursor: Cursor) -> str | None:
        """A name for the history up to `cursor`, which a copy with another does not share."""

    def after(self, column: str, cursor: Cursor, bind: Parameters) -> str:
        """SQL: the stamp in `column` was not yet visible at `cursor`."""

    def among(self, column: str, ids: Sequence[int], bind: Parameters) -> str:
        """SQL: `column` is one of `ids`."""

    def among_names(self, column: str, names: Sequence[str], bind: Parameters) -> str: ...

    def pairs(self, pairs: Mapping[int, int], bind: Parameters) -> str:
        """SQL: a table `pair` of `key` and `value`."""

    def reached(self, field: Field, bind: Parameters) -> str:
        """SQL: the values at `field`, as the text of a JSON list."""

    def passes(self, test: Test, bind: Parameters) -> str:
        """SQL: true or false, never null."""

    def faded(self, confidence: str, factor: float, days: str, bind: Parameters) -> str:
        """SQL: `confidence` times `factor` to the power of `days`, or 0 if that is too small."""

    def cosine(self, column: str, vector: bytes, bind: Parameters) -> str:
        """SQL: the best cosine of a text and its passages, or 0 for a missing or zero vector."""

    def keyword_match(self, terms: Sequence[str], bind: Parameters) -> tuple[str, str, str]:
        """SQL: tables that include `m`, the condition that it has a term, and its BM25 score."""

    def corpus(self, terms: Sequence[str]) -> Corpus: ...

    def terms_from(self, start: str) -> list[str]:
        """The terms of active memories that begin with `start`."""

    def active_count(self, collection: str) -> int: ...

    def size_bytes(self) -> int: ...

    def free_bytes(self) -> int:
        """The part of the size that is known to be unused."""

    def problems(self) -> list[str]:
        """Damage that only the backend can see: to its pages, indexes and keyword index."""

    def rebuild(self) -> None:
        """Makes the backend's own indexes again from the tables."""
