"""Finding what a purge covers, and deleting it behind a tombstone."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from robotmem.core.documents import canonical, dumps, loads
from robotmem.core.filters import Filter
from robotmem.core.tombstones import SESSION, SUCCESSOR, Text, name_of
from robotmem.store.sql.conditions import passes
from robotmem.store.sql.connection import Connection, Cursor, Parameters
from robotmem.store.sql.feed import Feed

_UNUSED = """NOT EXISTS (SELECT 1 FROM sessions WHERE collection = t.collection)
    AND NOT EXISTS (SELECT 1 FROM memories WHERE collection = t.collection AND status = 'active')
    AND NOT EXISTS (SELECT 1 FROM memories WHERE collection = t.collection AND status = 'forgotten')
"""


class Occurrence(NamedTuple):
    """One version of a memory, in one session that saw it."""

    id: int
    text: Text
    is_current: bool
    # For each filter that was asked about.
    verdicts: tuple[bool, ...]


class Horizon(NamedTuple):
    """All that the fleet had at a sync. It holds good in a store that has that sync's token."""

    token: str | None
    last_id: int
    cursor: Cursor


class Purger:
    def __init__(self, db: Connection) -> None:
        self._db = db
        # The perceptions that it has deleted or taken from their sessions, and their first parts.
        self.loosened: set[int] = set()

    def for_the_fleet(self) -> tuple[Horizon | None, list[str]]:
        """How far it had come at the last sync, and the erasures that it is yet to repeat."""
        horizon, requests = self._db.rows("SELECT fleet_horizon, fleet_erasures FROM store")[0]
        return horizon and Horizon(*loads(horizon)), requests.splitlines()

    def set_horizon(self, horizon: Horizon) -> None:
        self._db.rows("UPDATE store SET fleet_horizon = ?", (dumps(list(horizon)),))

    def add_request(self, line: str) -> None:
        self._db.rows("UPDATE store SET fleet_erasures = fleet_erasures || ?", (f"{line}\n",))

    def drop_requests(self, lines: Iterable[str]) -> None:
        sql = "UPDATE store SET fleet_erasures = replace(fleet_erasures, ?, '')"
        self._db.run_many(sql, ((f"{line}\n",) for line in lines))

    def labels(self, collection: str) -> Iterator[Any]:
        """Each context, list of tags and category that a filter could meet in a collection."""
        sql = """SELECT CAST(context AS TEXT) FROM memories WHERE collection = ?1
            UNION SELECT CAST(tags AS TEXT) FROM memories WHERE collection = ?1
            UNION SELECT CAST(context AS TEXT) FROM sessions WHERE collection = ?1
            UNION SELECT CAST(e.context AS TEXT) FROM memories m CROSS JOIN events e
            WHERE m.collection = ?1 AND e.memory_id = m.id"""
        yield from map(loads, self._db.column(sql, (collection,)))
        sql = "SELECT DISTINCT category FROM memories WHERE collection = ?"
        yield from self._db.column(sql, (collection,))

    def unchanged_sessions(self, ids: Sequence[str], since: Cursor) -> list[str]:
        changed = self._db.after("revision", since, bind := Parameters([list(ids)]))
        return self._db.column(f"SELECT id FROM sessions WHERE id IN ?1 AND NOT {changed}", bind)

    def successors_at(self, created_at: int) -> list[int]:
        sql = "SELECT id FROM memories WHERE uuid BETWEEN ? AND ? AND created_at = ?"
        return self._db.column(sql, (SUCCESSOR, f"{SUCCESSOR}~", created_at))

    def among(self, names: Iterable[str]) -> set[str]:
        """Those that are tombstones."""
        return self.present("purged", "uuid", names)

    def present(self, table: str, column: str, names: Iterable[str]) -> set[str]:
        sql = f"SELECT {column} FROM {table} WHERE {column} IN ?"
        return set(self._db.column(sql, (listed,)) if (listed := list(names)) else ())

    def merged_into(self, keepers: Iterable[str]) -> list[int]:
        sql = "SELECT id FROM memories WHERE merged_into IN ?"
        return self._db.column(sql, (listed,)) if (listed := list(keepers)) else []

    def with_copies(self) -> list[int]:
        """The memories that may have versions from another: successors, and keepers of keys."""
        sql = """SELECT id FROM memories WHERE uuid BETWEEN ? AND ?
            UNION SELECT memory_id FROM events WHERE value <> '' AND action = 'noted'"""
        return sorted(self._db.column(sql, (SUCCESSOR, f"{SUCCESSOR}~")))

    def purged_sessions(self, ids: Iterable[str] | None = None) -> list[str]:
        """Those that have a tombstone, of these session ids or else of all in this store."""
        if ids is None:
            ids = self._db.column("SELECT id FROM sessions")
        names = {name_of(SESSION, session_id): session_id for session_id in ids}
        return [names[name] for name in self.among(names)]

    def sessions_of(self, ids: Sequence[int]) -> list[int]:
        sql = """SELECT session_key FROM memories WHERE id IN ?1
            UNION SELECT session_key FROM sightings WHERE memory_id IN ?1"""
        return list(filter(None, self._db.column(sql, (list(ids),))))

    def empty_sessions(self, keys: Sequence[int]) -> list[str]:
        """The ids of those that have seen nothing that is still here."""
        sql = """SELECT id FROM sessions s WHERE s.key IN ?
            AND NOT EXISTS (SELECT 1 FROM memories WHERE session_key = s.key)
            AND NOT EXISTS (SELECT 1 FROM sightings WHERE session_key = s.key)"""
        return self._db.column(sql, (list(keys),))

    def ever_passed(self, collection: str, wanted: Filter | None) -> list[int]:
        """The memories, of any status, of which some version passes in some session."""
        bind = Parameters([collection])
        sql = "SELECT id FROM memories WHERE collection = ?1"
        if wanted:
            sql = f"""SELECT DISTINCT m.id FROM {self._occurrences("m.collection = ?1")}
                WHERE {passes(self._db, wanted, bind)}"""
        return sorted(self._db.column(sql, bind))

    def occurrences(self, ids: Sequence[int], filters: Sequence[Filter]) -> list[Occurrence]:
        bind = Parameters([list(ids)])
        rows = self._db.rows(
            f"""SELECT DISTINCT m.id, m.value, m.content, CAST(m.context AS TEXT), m.is_current,
                {", ".join(passes(self._db, each, bind) for each in filters)}
            FROM {self._occurrences("m.id IN ?1")}""",
            bind,
        )
        return [
            Occurrence(i, Text(value, text, canonical(loads(context))), bool(now), tuple(verdicts))
            for i, value, text, context, now, *verdicts in rows
        ]

    def add(self, names: Iterable[str], is_succeeded: bool = False) -> None:
        """Writes tombstones, and deletes the memories that they name, with all that those have.

        A memory that `is_succeeded` leaves its id to its successor.
        """
        names, db = sorted(set(names)), self._db
        sql = "DELETE FROM memories WHERE uuid IN ? RETURNING uuid, id, perception_type, part_of"
        deleted = {row[0]: row[1] for row in self._loosen(db.rows(sql, (names,)))}
        db.run_many(
            """INSERT INTO purged (uuid, memory_id, revision) VALUES (?, ?, ?)
            ON CONFLICT DO NOTHING""",
            ((n, None if is_succeeded else deleted.get(n), db.revision()) for n in names),
        )
        if is_succeeded:
            Feed(db).next_generation(deleted.values())

    def delete_sessions(self, ids: Sequence[str]) -> None:
        """What they saw and is still here then belongs to no session."""
        if not ids:
            return
        db = self._db
        db.lock_store()
        theirs, bind = "(SELECT key FROM sessions WHERE id IN ?)", (list(ids),)
        sql = f"UPDATE sightings SET session_key = NULL WHERE session_key IN {theirs}"
        disturbed = db.column(f"{sql} RETURNING memory_id", bind)
        sql = "UPDATE memories SET session_key = NULL, previous_id = NULL"
        sql += f" WHERE session_key IN {theirs} RETURNING id, perception_type, part_of"
        disturbed += [row[0] for row in self._loosen(db.rows(sql, bind))]
        db.rows(f"DELETE FROM sessions WHERE key IN {theirs}", bind)
        self.add(name_of(SESSION, each) for each in ids)
        Feed(db).next_generation(set(disturbed))

    def delete_unused_names(self) -> None:
        """The counts and the decay rates of collections that have nothing left."""
        for table in ("decays", "totals"):
            if self._db.rows(f"SELECT 1 FROM {table} t WHERE {_UNUSED} LIMIT 1"):
                self._db.lock_store()
                self._db.rows(f"DELETE FROM {table} AS t WHERE {_UNUSED}")

    def _loosen(self, rows: list[Any]) -> list[Any]:
        self.loosened.update(first or own for *_, own, kind, first in rows if kind)
        return rows

    def _occurrences(self, chosen: str) -> str:
        """SQL: each version `m`, with today's labels, and each session `s` that saw its value."""
        own = "m.id, m.uuid, m.perception_type, m.category, m.tags"
        as_json = "::json" if self._db.dialect == "postgres" else ""
        return f"""(
            SELECT {own}, m.value, m.content, m.context, 1 AS is_current
            FROM memories m WHERE {chosen}
            UNION ALL SELECT {own}, m.value, m.content, m.context{as_json}, 0 FROM (
                SELECT DISTINCT {own}, e.value, e.content, CAST(e.context AS TEXT) AS context
                FROM memories m CROSS JOIN events e WHERE {chosen} AND e.memory_id = m.id) AS m
        ) AS m LEFT JOIN (
            SELECT m.id, m.first_value AS value, m.session_key FROM memories m WHERE {chosen}
            UNION SELECT m.id, g.value, g.session_key
            FROM memories m CROSS JOIN sightings g WHERE {chosen} AND g.memory_id = m.id
        ) AS seen ON seen.id = m.id AND seen.value = m.value
        LEFT JOIN sessions s ON s.key = seen.session_key"""
