"""Rows that stand for memories or for sessions."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from robotmem.core.filters import Field
from robotmem.index.columns import Coded, Points, Presence, Values
from robotmem.index.growing import Growing
from robotmem.storage.sql.feed import Feed

Column = TypeVar("Column", Coded, Presence, Points, Values)

_MOST_COLUMNS = 64
_REFRESHED_COLUMNS = 4
_PAGE = 10_000


class Table:
    """A row never changes: a changed record gets a new one. Row 0 stands for no record."""

    def __init__(self) -> None:
        self.ids = Growing(np.int64)
        self.ids.grow_to(1)
        self.row_of = Growing(np.int32)
        self.row_of.grow_to(1)
        self._columns: dict[tuple[Any, ...], Any] = {}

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

    def refresh(self, feed: Feed) -> None:
        """Extends the columns that were used last."""
        for field, kind, *arguments in list(self._columns)[-_REFRESHED_COLUMNS:]:
            self.column(feed, field, kind, *arguments)

    def column(self, feed: Feed, field: Field, kind: type[Column], *arguments: int) -> Column:
        """Read when a path is first used, and from then on only for new rows."""
        key = (field, kind, *arguments)
        # Out of the cache while it grows, so that an interrupt cannot leave half of it there.
        column: Column = self._columns.pop(key, None) or kind(*arguments)
        for start in range(len(column.data), len(self), _PAGE):
            column.extend(feed.values(field, self.ids.view[start : start + _PAGE].tolist()))
        self._columns[key] = column
        if len(self._columns) > _MOST_COLUMNS:
            del self._columns[next(iter(self._columns))]
        return column
