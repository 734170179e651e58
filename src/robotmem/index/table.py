"""Rows that stand for memories or for sessions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from robotmem.core import limits
from robotmem.core.filters import Field
from robotmem.index.columns import Column
from robotmem.index.editions import Edition
from robotmem.index.growing import Growing
from robotmem.index.saved import WORTH_SAVING

Kind = TypeVar("Kind", bound=Column)
# `Feed.values`.
Source: TypeAlias = Callable[[Field, Sequence[int]], list[str]]
# A field, a kind of column, and the arguments of that.
Key: TypeAlias = tuple[Any, ...]

# No call uses more, so none can push out its own.
_MOST_COLUMNS = 2 * (limits.FILTER_TESTS + limits.PATHS)
_REFRESHED_COLUMNS = 4
_PAGE = 10_000


class Origin(NamedTuple):
    """The saved index that a table's first `rows` are from."""

    edition: Edition
    rows: int


class Table:
    """A row never changes: a changed record gets a new one. Row 0 stands for no record."""

    KEPT = ("ids", "row_of")

    def __init__(self) -> None:
        self.ids = Growing(np.int64)
        self.ids.grow_to(1)
        self.row_of = Growing(np.int32)
        self.row_of.grow_to(1)
        self.origin: Origin | None = None
        self._columns: dict[Key, Any] = {}

    def __len__(self) -> int:
        return len(self.ids)

    def rows(self, ids: Sequence[int] | NDArray[Any]) -> NDArray[Any]:
        """0 for an id without a row."""
        keys = np.asarray(ids, np.int64)
        self.row_of.grow_to(int(keys.max(initial=0)) + 1)
        return self.row_of.view.take(keys)

    def append(self, ids: Sequence[int] | NDArray[Any]) -> None:
        self.rows(ids)
        self.row_of.view[np.asarray(ids, np.int64)] = np.arange(len(self), len(self) + len(ids))
        self.ids.extend(ids)

    def used(self) -> list[Key]:
        """Its columns, the one that was used last at the end."""
        return list(self._columns)

    def refresh(self, source: Source) -> None:
        for key in self.used()[-_REFRESHED_COLUMNS:]:
            self.column(source, *key)

    def column(self, source: Source, field: Field, kind: type[Kind], *arguments: int) -> Kind:
        """Read when a path is first used, and from then on only for new rows."""
        key = (field, kind, *arguments)
        # Out of the cache while it grows, so that an interrupt cannot leave half of it there.
        column: Kind | None = self._columns.pop(key, None)
        if column is None:
            column = self._started(source, field, kind, arguments)
        if len(column) < len(self):
            for ids in self._pages(len(column), len(self)):
                column.extend(source(field, ids))
        self._columns[key] = column
        if len(self._columns) > _MOST_COLUMNS:
            del self._columns[next(iter(self._columns))]
        return column

    def _started(
        self, source: Source, field: Field, kind: type[Kind], arguments: tuple[int, ...]
    ) -> Kind:
        """With the rows of the saved index, which are the same in every process."""
        column = kind(*arguments)
        if self.origin and self.origin.rows > WORTH_SAVING:
            (edition, rows), name = self.origin, ascii((field, kind.__name__, arguments))
            edition.fill(column, name)
            if rows - len(column) >= WORTH_SAVING:
                for ids in self._pages(len(column), rows):
                    column.extend(source(field, ids))
                edition.add(column, name)
        return column

    def _pages(self, first: int, stop: int) -> Iterator[list[int]]:
        for start in range(first, stop, _PAGE):
            yield self.ids.view[start : min(start + _PAGE, stop)].tolist()
