"""The SQL of `prune`: what takes a store's room, what its fleet has, and deleting here alone."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.derived import digest
from robotmem.core.documents import Document, dumps, loads, loads_each
from robotmem.core.filters import Field, Filter, tests_in
from robotmem.core.history import KNOWN_FROM
from robotmem.core.times import EARLIEST
from robotmem.store.sql.conditions import PROTECTED, passes
from robotmem.store.sql.connection import Cursor, Parameters, Statements
from robotmem.store.sql.feed import Feed
from robotmem.store.sql.histories import Histories
from robotmem.store.sql.payloads import STORED_BYTES

Column = NDArray[np.int64]
_PAGE = 1000


class Fleet(NamedTuple):
    """The store that has to have a record before this one may prune it."""

    # With no password in it.
    name: str
    # Its UUID, and where it lay at the last sync. None until it has been reached.
    identity: str | None = None
    place: str | None = None

    def is_same(self, found: "Fleet") -> bool:
        """A fleet that was never reached is whatever store turns up under its name."""
        if self.identity is None:
            return self.name == found.name
        is_there = self.name == found.name or self.place == found.place
        return self.identity == found.identity and is_there


class Memories(NamedTuple):
    id: Column
    session: Column
    created_at: Column
    last_seen: Column
    accessed_at: Column
    keeper: Column
    is_protected: Column
    is_unsent: Column
    text_bytes: Column
    payload_bytes: Column
    part_of: Column


class FurtherSightings(NamedTuple):
    id: Column
    session: Column
    at: Column
    is_current: Column
    is_unsent: Column
    # Of the value that it gave a key.
    text_bytes: Column


class Sessions(NamedTuple):
    key: Column
    at: Column
    is_open: Column
    # It is the one that its collection's decay goes by.
    is_latest: Column
    is_unsent: Column
    text_bytes: Column


# The last is a row of ids of memories, and one of those that replace them.
Holdings = tuple[Memories, FurtherSightings, Sessions, Column]


class Batch(NamedTuple):
    ids: list[int]
    keys: list[int]
    # Sightings outside any ended session, by their memory: those up to this instant.
    repeats: dict[int, int]


class Pruner(Statements):
    def fleet(self) -> Fleet | None:
        row = self._db.rows("SELECT fleet, fleet_uuid, fleet_place FROM store")[0]
        return None if row[0] is None else Fleet(*row)

    def set_fleet(self, fleet: Fleet) -> None:
        self._db.rows("UPDATE store SET fleet = ?, fleet_uuid = ?, fleet_place = ?", fleet)

    def has_synced(self) -> bool:
        return bool(self._db.value("SELECT has_synced FROM store"))

    def may_owe(self, itself: Fleet) -> bool:
        """False if it has never synced, or is its own fleet."""
        fleet = self.fleet()
        return not (fleet.identity and fleet.is_same(itself)) if fleet else self.has_synced()

    def fleet_tokens(self) -> set[str]:
        return set(self._db.column("SELECT token FROM syncs WHERE with_fleet = 1"))

    def flag_tokens(self, tokens: Collection[str]) -> None:
        """Makes these the `fleet_tokens`."""
        sql = "UPDATE syncs SET with_fleet = 1 - with_fleet WHERE (with_fleet = 1) <> (token IN ?)"
        self._db.rows(sql, (list(tokens),))

    def clear_pulled(self) -> None:
        for table in ("sessions", "memories", "sightings"):
            self._db.rows(f"UPDATE {table} SET pulled = 0 WHERE pulled = 1")

    def values(self, field: Field) -> Iterator[list[Any]]:
        """What the records have at `field`, a page at a time and the newest first."""
        table, key = ("sessions s", "s.key") if field.in_session else ("memories m", "m.id")
        last = 2**62
        while True:
            bind = Parameters()
            sql = f"""SELECT {key}, {self._db.reached(field, bind)} FROM {table}
                WHERE {key} < {bind(last)} ORDER BY {key} DESC LIMIT {_PAGE}"""
            if not (rows := self._db.rows(sql, bind)):
                return
            yield [value for each in loads_each({row[1] for row in rows}) for value in each]
            last = rows[-1][0]

    def passing(self, keep: Filter | None) -> tuple[Column, Column]:
        """The memories and the sessions of the sightings that pass, whatever their status."""
        if keep is None:
            return np.zeros(0, np.int64), np.zeros(0, np.int64)
        sources = [
            """m.id, coalesce(s.key, 0) FROM memories m
            LEFT JOIN sessions s ON s.key = m.session_key""",
            """m.id, coalesce(s.key, 0) FROM sightings g JOIN memories m ON m.id = g.memory_id
            LEFT JOIN sessions s ON s.key = g.session_key""",
        ]
        if all(test.field.in_session for test in tests_in(keep)):  # It may have seen nothing.
            sources.append("0, s.key FROM sessions s")
        bind = Parameters()
        condition = passes(self._db, keep, bind)
        sql = " UNION ALL ".join(f"SELECT {source} WHERE {condition}" for source in sources)
        ids, keys = np.array(self._db.rows(sql, bind), np.int64).reshape(-1, 2).T
        return ids, keys

    def holdings(self, itself: Fleet, sent: Cursor | None, now: int) -> Holdings:
        """A fleet that was ever reached has all that this store had at `sent`, and all it pulled.

        Memories and sessions are in order of id and key.
        """
        owes, is_unreached = self.may_owe(itself), (fleet := self.fleet()) and not fleet.identity

        def read(sql: str, stamp: str, width: int) -> Any:
            bind, unsent = Parameters(), f"{owes:d}"
            if owes and not is_unreached:
                is_new = self._db.after(stamp, sent or None, bind)
                unsent = f"(1 - {stamp[0]}.pulled) * CAST({is_new} AS INTEGER)"
            rows = self._db.rows(sql.format(unsent=unsent, now=now), bind)
            return np.array(rows, np.int64).reshape(-1, width).T

        memories = f"""SELECT m.id, coalesce(m.session_key, 0), m.created_at, m.last_seen,
            m.accessed_at, coalesce((SELECT id FROM memories WHERE uuid = m.merged_into), 0),
            CAST(m.status = 'active' AND ({PROTECTED} OR m.fact_key IS NOT NULL) AS INTEGER),
            {{unsent}},
            3 * length(m.content) + length(CAST(m.context AS TEXT)) + length(m.metadata),
            {STORED_BYTES}, coalesce(m.part_of, 0)
            FROM memories m ORDER BY m.id"""
        sightings = """SELECT m.id, coalesce(g.session_key, 0), g.at,
            CAST(g.value = m.value AS INTEGER), {unsent}, CASE WHEN g.value = m.value THEN 0
                ELSE 300 + length(m.content) + length(CAST(m.context AS TEXT)) END
            FROM sightings g CROSS JOIN memories m WHERE m.id = g.memory_id"""
        sessions = """SELECT s.key, coalesce(s.ended_at, s.started_at),
            CAST(s.ended_at IS NULL AS INTEGER), CAST(s.key = coalesce((
                SELECT key FROM sessions WHERE collection = s.collection AND ended_at <= {now}
                ORDER BY ended_at DESC, rate_set_at DESC, decay_rate DESC LIMIT 1), 0) AS INTEGER),
            {unsent}, length(CAST(s.context AS TEXT)) + coalesce(length(s.result), 0)
            FROM sessions s ORDER BY s.key"""
        links = """SELECT m.id, link.memory_id FROM replacements link CROSS JOIN memories m
            WHERE m.uuid = link.replaced AND coalesce(m.part_of, 0) = 0 AND {unsent} >= 0"""
        parts = Memories(*read(memories, "m.edited", len(Memories._fields)))
        # The first part of an episode stands for the later ones too.
        is_later = parts.part_of > 0
        firsts = parts.id.searchsorted(parts.part_of[is_later])
        np.add.at(parts.payload_bytes, firsts, parts.payload_bytes[is_later])
        np.maximum.at(parts.is_unsent, firsts, parts.is_unsent[is_later])
        return (
            Memories(*(column[~is_later] for column in parts)),
            FurtherSightings(*read(sightings, "g.revision", len(FurtherSightings._fields))),
            Sessions(*read(sessions, "s.revision", len(Sessions._fields))),
            read(links, "m.edited", 2),
        )

    def delete(self, batch: Batch, planned: Cursor) -> tuple[int, int]:
        """What is as it was at `planned`. Returns how many memories and sessions that was."""
        db, (ids, keys, repeats) = self._db, batch
        db.lock_store()
        bind = Parameters([ids])
        seen_since = f"SELECT 1 FROM sightings g WHERE {db.after('g.revision', planned, bind)}"
        sql = f"""DELETE FROM memories AS m WHERE m.id IN ?1
            AND NOT {db.after("m.edited", planned, bind)} AND NOT EXISTS (
                SELECT 1 FROM memories WHERE part_of = m.id AND {db.after("edited", planned, bind)})
            AND NOT EXISTS ({seen_since} AND g.memory_id = m.id)
            AND NOT EXISTS (SELECT 1 FROM memories WHERE merged_into = m.uuid) RETURNING id, uuid"""
        deleted: dict[int, str] = {}
        while gone := db.rows(sql, bind):  # A keeper goes after all that it stands for.
            deleted.update(gone)
        memories, sql = len(deleted), "DELETE FROM memories WHERE part_of IN ? RETURNING id, uuid"
        deleted.update(db.rows(sql, (list(deleted),)))
        names = list(deleted.values())

        bind = Parameters([keys])
        seen_since = f"SELECT 1 FROM sightings g WHERE {db.after('g.revision', planned, bind)}"
        unused = f"""SELECT key FROM sessions s WHERE s.key IN ?1
            AND NOT {db.after("s.revision", planned, bind)}
            AND NOT EXISTS ({seen_since} AND g.session_key = s.key)
            AND NOT EXISTS (SELECT 1 FROM memories WHERE session_key = s.key)"""
        sql = f"DELETE FROM sightings WHERE session_key IN ({unused}) RETURNING at, memory_id"
        seen = db.rows(sql, bind)
        sql = f"DELETE FROM sessions WHERE key IN ({unused}) RETURNING id"
        names += db.column(sql, bind)
        sessions = len(names) - len(deleted)

        for memory_id, until in repeats.items():
            bind = Parameters()
            sql = f"""DELETE FROM sightings AS g WHERE memory_id = {bind(memory_id)}
                AND at <= {bind(until)} AND NOT {db.after("g.revision", planned, bind)}
                AND NOT EXISTS (
                    SELECT 1 FROM sessions WHERE key = g.session_key AND ended_at IS NOT NULL
                ) RETURNING uuid, at"""
            for name, at in db.rows(sql, bind):
                names.append(name)
                seen.append((at, memory_id))
        latest = {memory_id: at for at, memory_id in sorted(seen)}
        Histories(db).recount(list(latest))
        sql = "SELECT id, metadata FROM memories WHERE id IN ? AND fact_key IS NOT NULL"
        for key, metadata in db.rows(sql, (list(latest),)):
            self._thin(key, loads(metadata), latest[key], planned)
        generation = Feed(db).next_generation({*deleted, *latest})
        db.run_many(
            "INSERT INTO pruned VALUES (?, ?) ON CONFLICT DO NOTHING",
            ((digest(name), generation) for name in names),
        )
        return memories, sessions

    def _thin(self, key: int, metadata: Document, seen_at: int, planned: Cursor) -> None:
        """Deletes the values that a key had before the one at `seen_at`, but for its first."""
        held = """FROM events WHERE memory_id = ?1 AND action IN ('updated', 'noted')"""
        known_from = self._db.value(f"SELECT max(dated) {held} AND dated <= ?2", (key, seen_at))
        bind = Parameters([key, known_from or EARLIEST])
        # The last event stays, as the memory's state follows from it, and so does one in a replay.
        if self._db.rows(
            f"""DELETE {held} AND dated < ?2 AND NOT {self._db.after("revision", planned, bind)}
            AND at < (SELECT max(at) {held} AND action = 'updated')
            AND NOT EXISTS (SELECT 1 FROM sightings g WHERE g.memory_id = ?1
                AND g.value = events.value AND g.value <> '' AND g.at <= events.dated)
            RETURNING 1""",
            bind,
        ):
            known = {KNOWN_FROM: max(known_from, metadata.get(KNOWN_FROM, known_from))}
            sql = "UPDATE memories SET metadata = ? WHERE id = ?"
            self._db.rows(sql, (dumps(metadata | known), key))

    def keep_marks(self, count: int) -> None:
        """Forgets that the earliest were pruned, all but the last `count`."""
        earlier = f"SELECT name FROM pruned ORDER BY generation DESC, name LIMIT {2**62} OFFSET ?"
        self._db.rows(f"DELETE FROM pruned WHERE name IN ({earlier})", (count,))

    def unmark(self, names: Iterable[str]) -> None:
        self._db.run_many("DELETE FROM pruned WHERE name = ?", ((digest(name),) for name in names))

    def count_marks(self) -> int:
        return int(self._db.value("SELECT count(*) FROM pruned"))

    def has_pruned(self) -> bool:
        return bool(self._db.rows("SELECT 1 FROM pruned LIMIT 1"))

    def were_pruned(self, names: Iterable[str]) -> set[str]:
        digests = {digest(name): name for name in names}
        found = self._db.column("SELECT name FROM pruned WHERE name IN ?", (list(digests),))
        return {digests[each] for each in found}
