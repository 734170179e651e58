"""What changed since a cursor: for the index to follow, and for another store to take."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from robotmem.core.clocks import latest_believed
from robotmem.core.derived import Derived
from robotmem.core.documents import Document, loads_each
from robotmem.core.filters import Field
from robotmem.core.records import Memory
from robotmem.store.sql.conditions import PROTECTED, accessed_by, seen_by
from robotmem.store.sql.connection import Connection, Cursor, Parameters
from robotmem.store.sql.tables import ITEM_TABLES, MEMORY_COLUMNS, SESSION_COLUMNS

_PAGE = 200
_DERIVED = ", ".join(f"m.{column}" for column in Derived._fields)


class Entries(NamedTuple):
    """Memories, column by column."""

    id: Sequence[int]
    status: Sequence[str]
    collection: Sequence[str]
    session_key: Sequence[int]
    previous_id: Sequence[int]
    confidence: Sequence[float]
    protected: Sequence[bool]
    created_at: Sequence[int]
    last_seen: Sequence[int]
    accessed_at: Sequence[int]
    text_terms: Sequence[str]
    context_terms: Sequence[str]
    vector: Sequence[bytes | None]
    value: Sequence[str]
    first_value: Sequence[str]


class Changes(NamedTuple):
    edited: list[int]
    accessed: list[tuple[int, int]]
    purged: list[int]
    sessions: list[int]
    # A memory, its session's key, the time and the value.
    sightings: list[tuple[int, int, int, str]]


_WIDTHS = {"accessed": 2, "sightings": 4}


class Feed:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def last_id(self) -> int:
        return int(self._db.rows("SELECT coalesce(max(id), 0) FROM memories")[0][0])

    def is_within(self, cursor: Cursor | None, limit: int) -> bool:
        """Whether at most `limit` memories, and as many sessions, changed since `cursor`."""
        bind = Parameters()
        beyond = f"WHERE {self._after(cursor, bind)} LIMIT 1 OFFSET {bind(limit)}"
        sql = f"SELECT (SELECT 1 FROM memories {beyond}), (SELECT 1 FROM sessions {beyond})"
        return not any(self._db.rows(sql, bind)[0])

    def has_purged(self, cursor: Cursor | None) -> bool:
        """Whether a memory that was in this store has been purged since `cursor`."""
        bind = Parameters()
        sql = f"SELECT 1 FROM purged WHERE {self._after(cursor, bind)} AND memory_id IS NOT NULL"
        return bool(self._db.rows(f"{sql} LIMIT 1", bind))

    def changes(self, cursor: Cursor | None) -> Changes:
        """Since `cursor`. From the start, `edited` is left empty: page through `entries_after`."""
        bind = Parameters()
        changed = self._after(cursor, bind)
        sources = [
            "'sessions', key, 0, CAST(0 AS BIGINT), '' FROM sessions",
            "'sightings', memory_id, coalesce(session_key, 0), at, value FROM sightings",
        ]
        if cursor is not None:
            is_edited = self._db.after("edited", cursor, bind)
            sources += [
                "'purged', coalesce(memory_id, 0), 0, 0, '' FROM purged",
                f"""CASE WHEN {is_edited} THEN 'edited' ELSE 'accessed' END, id, accessed_at,
                0, '' FROM memories""",
            ]
        # One statement, as each costs a round trip to a server.
        sql = " UNION ALL ".join(f"SELECT {source} WHERE {changed}" for source in sources)
        changes = Changes([], [], [], [], [])
        for kind, *row in self._db.rows(sql, bind):
            getattr(changes, kind).append(
                tuple(row[: _WIDTHS[kind]]) if kind in _WIDTHS else row[0]
            )
        changes.edited.sort()
        return changes

    def entries(self, ids: Sequence[int]) -> Entries | None:
        bind = Parameters()
        return self._entries(self._db.among("m.id", ids, bind), len(ids), bind)

    def entries_after(self, memory_id: int, limit: int) -> Entries | None:
        bind = Parameters()
        return self._entries(f"m.id > {bind(memory_id)}", limit, bind)

    def accessed_by(self, horizon: int, ids: Sequence[int]) -> list[int]:
        """For each memory, its latest access up to `horizon`. If there is none, one after it."""
        bind = Parameters()
        sql = f"""SELECT m.id, {accessed_by(bind(horizon))} FROM memories m
            WHERE {self._db.among("m.id", ids, bind)}"""
        found = dict(self._db.rows(sql, bind))
        return [found.get(i, horizon) for i in ids]

    def seen_by(self, horizon: int, ids: Sequence[int], otherwise: object) -> list[int]:
        """For each memory, as `conditions.seen_by`."""
        bind = Parameters()
        sql = f"""SELECT m.id, {seen_by(bind(horizon), otherwise)} FROM memories m
            WHERE {self._db.among("m.id", ids, bind)}"""
        found = dict(self._db.rows(sql, bind))
        return [found.get(i, horizon) for i in ids]

    def believed_last_seen(self, memory: Memory, now: int) -> int:
        if memory.last_seen <= now or memory.last_seen <= (horizon := latest_believed(now)):
            return memory.last_seen
        return self.seen_by(horizon, [memory.id], memory.last_seen)[0]

    def updated_within(self, window: tuple[int, int]) -> list[int]:
        sql = "SELECT memory_id FROM events WHERE action = 'updated' AND dated BETWEEN ? AND ?"
        return [row[0] for row in self._db.rows(sql, window)]

    def values(self, field: Field, ids: Sequence[int]) -> list[str]:
        """For each memory, or session if `field` is a session's, a JSON list of its values."""
        table, key = ("sessions s", "s.key") if field.in_session else ("memories m", "m.id")
        bind = Parameters()
        sql = f"""SELECT {key}, {self._db.reached(field, bind)} FROM {table}
            WHERE {self._db.among(key, ids, bind)}"""
        found, missing = dict(self._db.rows(sql, bind)), field.if_missing
        return [found.get(i, missing) for i in ids]

    def times_seen(self, ids: Sequence[int]) -> list[int]:
        bind = Parameters()
        sql = f"SELECT id, times_seen FROM memories WHERE {self._db.among('id', ids, bind)}"
        found = dict(self._db.rows(sql, bind))
        return [found.get(i, 0) for i in ids]

    def session_ids(self, keys: Sequence[int]) -> dict[int, str]:
        bind = Parameters()
        sql = f"SELECT key, id FROM sessions WHERE {self._db.among('key', keys, bind)}"
        return dict(self._db.rows(sql, bind))

    def ids_after(self, memory_id: int, collection: str) -> list[int]:
        # The `||` keeps the planner to the new rows, off the index of the whole collection.
        sql = """SELECT id FROM memories
            WHERE id > ? AND status = 'active' AND collection || '' = ? ORDER BY id"""
        return [row[0] for row in self._db.rows(sql, (memory_id, collection))]

    def contexts(self, ids: Sequence[int], of_sessions: bool) -> list[Document]:
        """Of these memories, or of the sessions that first saw them, in any order."""
        bind = Parameters()
        chosen = f"FROM memories WHERE {self._db.among('id', ids, bind)}"
        if of_sessions:
            chosen = f"FROM sessions WHERE key IN (SELECT session_key {chosen})"
        return loads_each(row[0] for row in self._db.rows(f"SELECT context {chosen}", bind))

    def _entries(self, condition: str, limit: int, bind: Parameters) -> Entries | None:
        rows = self._db.rows(
            f"""SELECT m.id, m.status, m.collection, coalesce(m.session_key, 0),
                coalesce(m.previous_id, 0), m.confidence, {PROTECTED}, m.created_at, m.last_seen,
                m.accessed_at, m.text_terms, m.context_terms, v.vector, m.value, m.first_value
            FROM memories m LEFT JOIN vectors v ON v.memory_id = m.id
            WHERE {condition} ORDER BY m.id LIMIT {bind(limit)}""",
            bind,
        )
        return Entries(*zip(*rows, strict=True)) if rows else None

    def _after(self, cursor: Cursor | None, bind: Parameters) -> str:
        return "TRUE" if cursor is None else self._db.after("revision", cursor, bind)


class Outbox:
    """The rows that another store does not have yet: those changed after `since`, or else all.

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
