"""The rows that another store does not have yet."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from robotmem.core.derived import Derived
from robotmem.storage.sql.connection import Connection, Cursor, Parameters
from robotmem.storage.sql.rows import MEMORY_COLUMNS, SESSION_COLUMNS

ITEM_TABLES = ("sessions", "purged", "memories")
_PAGE = 200
_DERIVED = ", ".join(f"m.{column}" for column in Derived._fields)


class Outbox:
    """All that changed after `since`, or else everything.

    `echoes` are the revisions that took in the other store's own news. The memories that they only
    added are left out. With `only`, it has just the rows that this lists for each table.
    """

    def __init__(
        self,
        db: Connection,
        since: Cursor | None,
        echoes: Sequence[int],
        only: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self._only = only
        self._db = db
        self._since = since
        self._echoes = echoes

    def count(self) -> int:
        bind = Parameters()
        changed = self._after("revision", bind)
        counts = " + ".join(f"(SELECT count(*) FROM {t} WHERE {changed})" for t in ITEM_TABLES)
        return int(self._db.rows(f"SELECT {counts}", bind)[0][0])

    def sessions(self) -> Iterator[Any]:
        for keys in self._pages("sessions", "key", 0):
            bind = Parameters()
            yield from self._db.rows(
                f"""SELECT {SESSION_COLUMNS} FROM sessions s
                WHERE {self._db.among("s.key", keys, bind)} ORDER BY s.key""",
                bind,
            )

    def purged(self) -> Iterator[str]:
        for uuids in self._pages("purged", "uuid", ""):
            yield from uuids

    def memories(self) -> Iterator[Any]:
        """Each row ends with what is derived, the vector, whether more than an access or a
        sighting is new, and whether there are earlier accesses.
        """
        for ids in self._pages("memories", "id", 0):
            bind = Parameters()
            added_by_them = " AND ".join(
                self._db.among(stamp, self._echoes, bind) for stamp in ("m.edited", "m.revision")
            )
            yield from self._db.rows(
                f"""SELECT {MEMORY_COLUMNS}, {_DERIVED}, v.vector,
                    {self._after("m.edited", bind)},
                    EXISTS (SELECT 1 FROM accesses WHERE memory_id = m.id)
                FROM memories m LEFT JOIN vectors v ON v.memory_id = m.id
                WHERE {self._db.among("m.id", ids, bind)}
                AND NOT (m.updated_at = m.created_at AND m.times_seen = 1 AND {added_by_them})
                ORDER BY m.id""",
                bind,
            )

    def _pages(self, table: str, key: str, start: int | str) -> Iterator[list[Any]]:
        if self._only is None and self._since is None:
            sql = f"SELECT {key} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_PAGE}"
            while keys := [row[0] for row in self._db.rows(sql, (start,))]:
                yield keys
                start = keys[-1]
            return
        # Asked for in order of key, a few changes would cost a scan of the whole table.
        bind = Parameters()
        sql = f"SELECT {key} FROM {table} WHERE {self._after('revision', bind)}"
        chosen = (
            self._only.get(table, ()) if self._only else [r[0] for r in self._db.rows(sql, bind)]
        )
        keys = sorted(chosen)
        for first in range(0, len(keys), _PAGE):
            yield keys[first : first + _PAGE]

    def _after(self, column: str, bind: Parameters) -> str:
        return "TRUE" if self._since is None else self._db.after(column, self._since, bind)
