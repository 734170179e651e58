"""A memory's events and sightings. Most calls need only their end, and read no more."""

import sys
from collections.abc import Sequence
from dataclasses import replace

from robotmem.core.history import REFINED, creation, values_since
from robotmem.core.records import Event, Memory, Sighting, Version
from robotmem.store.sql.conditions import TIMES_SEEN
from robotmem.store.sql.connection import Cursor, Parameters, Statements
from robotmem.store.sql.tables import MEMORY_COLUMNS, VERSION_COLUMNS, memory_from, version_from

_LAST = "ORDER BY at DESC, uuid DESC LIMIT 1"
# A key that never changed has no events.
_VERSION_THEN = ", ".join(
    f"CASE WHEN e.uuid IS NULL THEN m.{name} ELSE e.{name} END"
    for name in VERSION_COLUMNS.split(", ")
)
# The `at` and the `value` that the key `m` was last seen with, or given, by the instant ?2.
_THEN = """FROM (
    SELECT m.created_at AS at, 0 AS turn, m.first_value AS value
    UNION ALL SELECT * FROM (SELECT at, 1, value FROM sightings WHERE memory_id = m.id
        AND at <= ?2 ORDER BY at DESC, revision DESC LIMIT 1) AS seen
    UNION ALL SELECT * FROM (SELECT dated, 2, value FROM events WHERE memory_id = m.id
        AND action = 'updated' AND dated <= ?2 ORDER BY dated DESC, at DESC LIMIT 1) AS given
) AS known WHERE at <= ?2 ORDER BY at DESC, turn DESC LIMIT 1"""
_WITH_VALUE = (
    "SELECT uuid FROM events WHERE memory_id = past.id AND value = past.value AND value <> ''"
)


class Histories(Statements):
    def events(self, memory_id: int, first: tuple[int, str] | None = None) -> list[Event]:
        """All, or from the one with the `at` and `uuid` of `first`."""
        rows = self._db.rows(
            f"""SELECT {VERSION_COLUMNS}, uuid, action, at, reason, merged_into, dated FROM events
            WHERE memory_id = ? {"AND (at, uuid) >= (?, ?)" if first else ""} ORDER BY at, uuid""",
            (memory_id, *(first or ())),
        )
        return [Event(row[8], row[9], row[10], version_from(row), *row[11:]) for row in rows]

    def tail(self, memory_id: int, first: Event) -> list[Event] | None:
        """From `first` on, if that is an update which this store has."""
        found = self.events(memory_id, (first.at, first.uuid)) if first.action == "updated" else []
        return found if found and found[0].uuid == first.uuid else None

    def events_since(self, memory_id: int, cursor: Cursor | None) -> list[Event]:
        """The new ones, in a tail of the history that `history.replayed` can start from."""
        if cursor is None:
            return self.events(memory_id)
        bind = Parameters([memory_id])
        is_new = self._db.after("revision", cursor, bind)
        new = self._db.rows(f"SELECT at, uuid FROM events WHERE memory_id = ?1 AND {is_new}", bind)
        before = "action = 'updated' AND (at, uuid) < (?, ?)"
        return self._from_last(memory_id, before, min(new)) if new else []

    def last_dated_events(self, memory_id: int) -> list[Event]:
        """Enough to tell the date of the last change."""
        return self._from_last(memory_id, "action <> 'noted' AND dated IS NOT NULL")

    def version_with(self, memory_id: int, value: str) -> Version | None:
        """The last that a key had with this value."""
        sql = f"""SELECT {VERSION_COLUMNS} FROM events
            WHERE memory_id = ? AND value = ? AND value <> '' {_LAST}"""
        return next(map(version_from, self._db.rows(sql, (memory_id, value))), None)

    def past_values(self, collection: str, until: int) -> dict[int, Memory]:
        """The keys that were seen both by `until` and after it, as they were by then."""
        rows = self._db.rows(
            f"""SELECT {MEMORY_COLUMNS}, {_VERSION_THEN},
                (SELECT at {_THEN}), CAST(m.first_value = past.value AS INTEGER) + coalesce((
                    SELECT sightings FROM tallies WHERE memory_id = m.id AND value = past.value), 0)
            FROM (
                SELECT id, value, coalesce(
                    ({_WITH_VALUE} AND (coalesce(dated, at) <= ?2 OR reason = ?3) {_LAST}),
                    ({_WITH_VALUE} ORDER BY at, uuid LIMIT 1)) AS event
                FROM (SELECT id, (SELECT value {_THEN}) AS value FROM memories m
                    WHERE collection = ?1 AND fact_key IS NOT NULL AND last_seen > ?2
                    AND status = 'active' LIMIT {sys.maxsize}) AS past
                WHERE value IS NOT NULL LIMIT {sys.maxsize}
            ) AS past CROSS JOIN memories m
            LEFT JOIN events e ON e.memory_id = past.id AND e.uuid = past.event
            WHERE m.id = past.id""",
            (collection, until, REFINED),
        )
        return {
            memory.id: replace(memory, version=version_from(row[-10:]), last_seen=at, times_seen=n)
            for row in rows
            for memory, at, n in [(memory_from(row), *row[-2:])]
        }

    def sightings(self, memory_id: int, since: Cursor | None = None) -> list[Sighting]:
        bind = Parameters([memory_id])
        is_new = self._db.after("g.revision", since, bind)
        return self._sightings(is_new, bind)

    def values(self, key: Memory, start: int, first: Version | None) -> list[tuple[int, Version]]:
        """As `history.values_since`. The last is the current one, whatever the clocks say."""
        if key.updated_at == key.created_at:
            return values_since([creation(key)], [], start, first)
        events = self.events(key.id, (start, ""))
        versions = {event.version.value: event.version for event in events}
        seen = []
        for each in self._sightings("g.at >= ?2", (key.id, start)):
            if version := versions.get(each.value) or self.version_with(key.id, each.value):
                seen.append((each.at, versions.setdefault(each.value, version)))
        found = values_since(events, seen, start, first)
        is_current = not found or found[-1][1].value == key.version.value
        return found if is_current else [*found, (found[-1][0], key.version)]

    def drop_superseded(self, memory_id: int) -> None:
        """Of the latest refinements of one value, only the last says anything."""
        self._db.rows(
            """DELETE FROM events WHERE memory_id = ?1 AND uuid IN (SELECT uuid FROM (
                SELECT uuid, reason = ?2 AND lead(reason) OVER w = ?2 AND action <> 'forgotten'
                    AND lag(value) OVER w = value AND lead(value) OVER w = value AS is_superseded
                FROM (SELECT * FROM events WHERE memory_id = ?1
                    ORDER BY at DESC, uuid DESC LIMIT 8) AS latest
                WINDOW w AS (ORDER BY at, uuid)) AS judged WHERE is_superseded)""",
            (memory_id, REFINED),
        )

    def sightings_among(self, memory_id: int, uuids: Sequence[str]) -> list[Sighting]:
        return self._sightings("g.uuid IN ?2", (memory_id, uuids)) if uuids else []

    def tips(self, key: Memory) -> set[str]:
        """The sightings that a key's value rests on: its latest, and the last that was stored."""
        ours = "SELECT uuid FROM sightings WHERE memory_id = ?1"
        rows = self._db.rows(
            f"""SELECT ({ours} AND value = ?2 AND value <> '' {_LAST}),
                ({ours} ORDER BY revision DESC, uuid DESC LIMIT 1)""",
            (key.id, key.version.value),
        )
        return set(filter(None, rows[0]))

    def was_last_seen_as_it_is(self, key: Memory) -> bool:
        """Whether the key had its present value at `last_seen`."""
        same = "memory_id = ?1 AND value = ?2"
        rows = self._db.rows(
            f"""SELECT 1 FROM sightings WHERE {same} AND value <> '' AND at = ?3
            UNION ALL SELECT 1 FROM events WHERE {same} AND action = 'updated' AND dated = ?3
            LIMIT 1""",
            (key.id, key.version.value, key.last_seen),
        )
        return bool(rows)

    def began_before(self, memory_id: int, cursor: Cursor) -> bool:
        bind = Parameters([memory_id])
        old = f"WHERE memory_id = ?1 AND NOT {self._db.after('revision', cursor, bind)}"
        sql = f"SELECT 1 FROM events {old} UNION ALL SELECT 1 FROM sightings {old} LIMIT 1"
        return bool(self._db.rows(sql, bind))

    def recount(self, ids: Sequence[int]) -> None:
        """Sets `times_seen`, and the tallies that it is kept level by, from the sightings."""
        for sql in (
            "DELETE FROM tallies WHERE memory_id IN ?",
            """INSERT INTO tallies SELECT memory_id, value, count(*) FROM sightings
            WHERE memory_id IN ? AND value <> '' GROUP BY 1, 2""",
            f"UPDATE memories AS m SET times_seen = {TIMES_SEEN} WHERE m.id IN ?",
        ):
            self._db.rows(sql, (list(ids),))

    def _from_last(
        self, memory_id: int, condition: str, values: Sequence[object] = ()
    ) -> list[Event]:
        """From the last event that meets `condition`, or else from the start."""
        sql = f"SELECT at, uuid FROM events WHERE memory_id = ? AND {condition} {_LAST}"
        return self.events(memory_id, *self._db.rows(sql, (memory_id, *values)))

    def _sightings(self, condition: str, values: Sequence[object]) -> list[Sighting]:
        rows = self._db.rows(
            f"""SELECT g.uuid, s.id, g.position, g.at, g.value
            FROM sightings g LEFT JOIN sessions s ON s.key = g.session_key
            WHERE g.memory_id = ?1 AND {condition}""",
            values,
        )
        # Asked for in order of time, the database would go through them all by that index.
        return sorted((Sighting(*row) for row in rows), key=lambda seen: (seen.at, seen.uuid))
