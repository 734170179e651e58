"""What changed since a cursor: for the index to follow, and for another store to take."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from robotmem.core.documents import Document, dumps, loads_each
from robotmem.core.filters import Field
from robotmem.core.records import Memory
from robotmem.core.times import latest_believed
from robotmem.store.sql.conditions import PROTECTED, accessed_by, seen_across, seen_by
from robotmem.store.sql.connection import Cursor, Parameters, Statements

_PAGE = 200
# After more than these, an index is built again.
_MOST_GENERATIONS, _MOST_DISTURBED = 64, 500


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
    is_perception: Sequence[bool]


class Changes(NamedTuple):
    edited: list[int]
    accessed: list[tuple[int, int]]
    purged: list[int]
    sessions: list[int]
    # A memory, its session's key, the time and the value.
    sightings: list[tuple[int, int, int, str]]


_SIGHTINGS = "memory_id, coalesce(session_key, 0), at, value FROM sightings"
_WIDTHS = {"accessed": 2, "sightings": 4}


class Feed(Statements):
    def last_id(self) -> int:
        return int(self._db.value("SELECT coalesce(max(id), 0) FROM memories"))

    def is_within(self, cursor: Cursor | None, limit: int) -> bool:
        """Whether at most `limit` memories, and as many sessions, changed since `cursor`."""
        bind = Parameters()
        beyond = f"WHERE {self._db.after('revision', cursor, bind)} LIMIT 1 OFFSET {bind(limit)}"
        sql = f"SELECT (SELECT 1 FROM memories {beyond}), (SELECT 1 FROM sessions {beyond})"
        return not any(self._db.rows(sql, bind)[0])

    def has_purged(self, cursor: Cursor | None) -> bool:
        """Whether a memory that was in this store has been purged since `cursor`."""
        changed = self._db.after("revision", cursor, bind := Parameters())
        sql = f"SELECT 1 FROM purged WHERE {changed} AND memory_id IS NOT NULL LIMIT 1"
        return bool(self._db.rows(sql, bind))

    def next_generation(self, disturbed: Collection[int]) -> int:
        """Drops every cache, for a change that no revision tells of, such as a deleted sighting.

        An index need only read the `disturbed` memories again.
        """
        new = int(
            self._db.value("UPDATE store SET generation = generation + 1 RETURNING generation")
        )
        self._db.rows("DELETE FROM generations WHERE generation <= ?", (new - _MOST_GENERATIONS,))
        if len(disturbed) <= _MOST_DISTURBED:
            self._db.rows("INSERT INTO generations VALUES (?, ?)", (new, dumps(list(disturbed))))
        return new

    def disturbed(self, old: int, new: int) -> list[int] | None:
        """The memories that the generations after `old` have disturbed. None if that is unknown."""
        sql = "SELECT memory_ids FROM generations WHERE generation > ? AND generation <= ?"
        lists = loads_each(self._db.column(sql, (old, new)))
        return sorted(set().union(*lists)) if len(lists) == new - old else None

    def sightings_of(self, ids: Sequence[int]) -> list[tuple[int, int, int, str]]:
        return self._db.rows(f"SELECT {_SIGHTINGS} WHERE memory_id IN ?", (ids,))

    def changed_last(self, collection: str, count: int) -> list[int]:
        """Of the `count` memories that changed last in the store, the collection's active ones."""
        sql = """SELECT id FROM (SELECT id, status, collection FROM memories
            ORDER BY revision DESC LIMIT ?) AS last WHERE status = 'active' AND collection = ?"""
        return self._db.column(sql, (count, collection))

    def changes(self, cursor: Cursor | None) -> Changes:
        """Since `cursor`. From the start, `edited` is left empty: page through `entries_after`."""
        bind = Parameters()
        changed = self._db.after("revision", cursor, bind)
        sources = [
            "'sessions', key, 0, CAST(0 AS BIGINT), '' FROM sessions",
            f"'sightings', {_SIGHTINGS}",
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
        return self._entries("m.id IN ?", ids, len(ids))

    def entries_after(self, memory_id: int, limit: int) -> Entries | None:
        return self._entries("m.id > ?", memory_id, limit)

    def accessed_by(self, horizon: int, ids: Sequence[int]) -> list[int]:
        """For each memory, its latest access up to `horizon`. If there is none, one after it."""
        return self._of_each(ids, accessed_by("?1"), [horizon], horizon)

    def seen_by(self, horizon: int, ids: Sequence[int], otherwise: object) -> list[int]:
        """For each memory, as `conditions.seen_by`."""
        return self._of_each(ids, seen_by("?1", otherwise), [horizon], horizon)

    def believed_last_seen(self, memory: Memory, now: int) -> int:
        if memory.last_seen <= now or memory.last_seen <= (horizon := latest_believed(now)):
            return memory.last_seen
        return self.seen_by(horizon, [memory.id], memory.last_seen)[0]

    def updated_within(self, window: tuple[int, int]) -> list[int]:
        sql = f"""SELECT memory_id FROM events WHERE action = 'updated' AND dated BETWEEN ?1 AND ?2
            UNION ALL SELECT id FROM memories m WHERE {seen_across("?2")}"""
        return self._db.column(sql, window)

    def values(self, field: Field, ids: Sequence[int]) -> list[str]:
        """For each memory, or session if `field` is a session's, a JSON list of its values."""
        reached = self._db.reached(field, bind := Parameters())
        return self._of_each(ids, reached, bind, field.if_missing, field.in_session)

    def times_seen(self, ids: Sequence[int]) -> list[int]:
        return self._of_each(ids, "times_seen", [], 0)

    def session_ids(self, keys: Sequence[int]) -> dict[int, str]:
        return dict(self._db.rows("SELECT key, id FROM sessions WHERE key IN ?", (keys,)))

    def ids_after(self, memory_id: int, collection: str) -> list[int]:
        # The `||` keeps the planner to the new rows, off the index of the whole collection.
        sql = """SELECT id FROM memories
            WHERE id > ? AND status = 'active' AND collection || '' = ? ORDER BY id"""
        return self._db.column(sql, (memory_id, collection))

    def contexts(self, ids: Sequence[int], of_sessions: bool) -> list[Document]:
        """Of these memories, or of the sessions that first saw them, in any order."""
        chosen = "FROM memories WHERE id IN ?"
        if of_sessions:
            chosen = f"FROM sessions WHERE key IN (SELECT session_key {chosen})"
        return loads_each(self._db.column(f"SELECT context {chosen}", (ids,)))

    def pages(self, table: str, key: str, since: Cursor | None = None) -> Iterator[list[Any]]:
        """The keys of the rows that changed after `since`, or else of all, in order."""
        if since is not None:
            # Asked for in order of key, a few changes would cost a scan of the whole table.
            changed = self._db.after("revision", since, bind := Parameters())
            yield from in_pages(self._db.column(f"SELECT {key} FROM {table} WHERE {changed}", bind))
            return
        sql = f"SELECT {key} FROM {table} WHERE {key} > ? ORDER BY {key} LIMIT {_PAGE}"
        keys = ["" if key == "uuid" else 0]
        while keys := self._db.column(sql, keys[-1:]):
            yield keys

    def _of_each(
        self, ids: Sequence[int], sql: str, values: list[Any], gone: Any, of_sessions: bool = False
    ) -> list[Any]:
        """The value of an expression for each memory or session, or `gone` if there is none."""
        table, key = ("sessions s", "s.key") if of_sessions else ("memories m", "m.id")
        sql = f"SELECT {key}, {sql} FROM {table} WHERE {key} IN ?{len(values) + 1}"
        found = dict(self._db.rows(sql, [*values, ids]))
        return [found.get(i, gone) for i in ids]

    def _entries(self, condition: str, value: object, limit: int) -> Entries | None:
        rows = self._db.rows(
            f"""SELECT m.id, m.status, m.collection, coalesce(m.session_key, 0),
                coalesce(m.previous_id, 0), m.confidence, {PROTECTED}, m.created_at, m.last_seen,
                m.accessed_at, m.text_terms, m.context_terms, v.vector, m.value, m.first_value,
                m.perception_type IS NOT NULL
            FROM memories m LEFT JOIN vectors v ON v.memory_id = m.id
            WHERE {condition} ORDER BY m.id LIMIT ?""",
            (value, limit),
        )
        return Entries(*zip(*rows, strict=True)) if rows else None


def in_pages(keys: Iterable[Any]) -> Iterator[list[Any]]:
    ordered = sorted(keys)
    return (ordered[first : first + _PAGE] for first in range(0, len(ordered), _PAGE))
