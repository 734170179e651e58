"""Reading records."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

from robotmem.core.decay import Decay, Rate
from robotmem.core.derived import Derived
from robotmem.core.documents import loads
from robotmem.core.records import Dossier, Item, Memory, Model, Purged, Session
from robotmem.core.times import EARLIEST
from robotmem.search.finder import Selection
from robotmem.store.sql import conditions, tables
from robotmem.store.sql.claims import CONTESTED, Claims
from robotmem.store.sql.connection import Connection, Cursor, Parameters
from robotmem.store.sql.feed import Feed, in_pages
from robotmem.store.sql.finder import SqlFinder
from robotmem.store.sql.histories import Histories
from robotmem.store.sql.parts import Parts
from robotmem.store.sql.payloads import Payloads
from robotmem.store.sql.pruner import Pruner
from robotmem.store.sql.purger import Purger
from robotmem.store.sql.survey import Survey
from robotmem.store.sql.tables import MEMORY_COLUMNS, SESSION_COLUMNS, memory_from, session_from

# Memories with one claim and one cause are all but always duplicates, so there are very few.
_MOST_RIVALS = 16
_DERIVED = ", ".join(f"m.{column}" for column in Derived._fields)
_SHOWN = f"""SELECT m.content, m.context, m.category, m.tags, m.confidence,
    {conditions.seen_by("?2")}, m.times_seen, m.created_at, {conditions.accessed_by("?1")},
    {CONTESTED}, m.uuid, m.perception_type, m.collection,
    (SELECT id FROM sessions WHERE key = m.session_key), m.status, m.reason,
    CASE WHEN m.merged_into IS NOT NULL THEN (SELECT id FROM memories WHERE uuid = m.merged_into)
    END, m.fact_key, m.id FROM memories m WHERE m.id IN ?3"""
STATE_COLUMNS = "uuid, model, dimension, generation, version"
_Kind = TypeVar("_Kind")


class State(NamedTuple):
    uuid: str
    model: Model | None
    # Rises whenever all vectors change at once.
    generation: int
    version: str | None
    lineage: str


def state_from(row: Sequence[Any], lineage: str) -> State:
    uuid, model, dimension, generation, version = row
    return State(uuid, model and Model(model, dimension), generation, version, lineage)


class _Part(Generic[_Kind]):
    """A part of a reader, made when it is asked for, as most calls use few of them.

    Before Python 3.12 a `cached_property` holds a lock, on which a signal handler could wait.
    """

    def __init__(self, kind: Callable[[Connection], _Kind]) -> None:
        self._kind = kind

    def __get__(self, reader: "Reader", owner: object) -> _Kind:
        return self._kind(reader.db)


class Reader:
    claims = _Part(Claims)
    histories = _Part(Histories)
    parts = _Part(Parts)
    payloads = _Part(Payloads)
    survey = _Part(Survey)
    pruner = _Part(Pruner)
    purger = _Part(Purger)

    def __init__(self, db: Connection, state: State | None = None) -> None:
        """A backend that has read `state` on its way into the transaction saves a statement."""
        self.db = db
        self.feed = Feed(db)
        self._state = state

    def state(self) -> State:
        if self._state is None:
            row = self.db.rows(f"SELECT {STATE_COLUMNS} FROM store")[0]
            self._state = state_from(row, self.db.lineage)
        return self._state

    def cursor(self) -> Cursor:
        return self.db.cursor()

    def finder(self, selection: Selection) -> SqlFinder:
        return SqlFinder(self.db, selection)

    def active_count(self, collection: str) -> int:
        return self.db.totals(collection)[0]

    def corpus_size(self) -> int:
        """How many memories are active in all collections."""
        return self.db.totals()[0]

    def decay(self, collection: str, now: int) -> Decay:
        """Sessions that ended after `now` were ended under a clock that ran ahead."""
        rows = self.db.rows(
            """SELECT s.ended_at, CASE WHEN d.rate_set_at BETWEEN 1 AND s.ended_at - 1
                THEN d.rate ELSE s.decay_rate END
            FROM (SELECT ended_at, decay_rate FROM sessions WHERE collection = ?1 AND ended_at <= ?2
                ORDER BY ended_at DESC, rate_set_at DESC, decay_rate DESC LIMIT 1) AS s
            LEFT JOIN decays d ON d.collection = ?1""",
            (collection, now),
        )
        as_of, rate = rows[0] if rows else (0, 0.0)
        return Decay(as_of, rate, now)

    def rate(self, collection: str) -> Rate:
        sql = "SELECT rate, rate_set_at FROM decays WHERE collection = ? AND rate_set_at > 0"
        return next(map(Rate._make, self.db.rows(sql, (collection,))), Rate())

    def rates(self) -> dict[str, Rate]:
        rows = self.db.rows("SELECT collection, rate, rate_set_at FROM decays")
        return {row[0]: Rate(*row[1:]) for row in rows}

    def never_accessed(self, collection: str, decay: Decay, limit: int) -> list[int]:
        """Active memories that only wrong clocks have seen."""
        ours = f"""SELECT id FROM memories m WHERE status = 'active' AND collection = ?1
            AND {conditions.accessed_by("?3")} NOT BETWEEN ?2 AND ?3"""
        sql = f"{ours} AND created_at < ?2 UNION ALL {ours} AND created_at > ?3 LIMIT ?4"
        return self.db.column(sql, (collection, *decay.believed, limit))

    def earlier_accesses(self, memory_id: int) -> tuple[int, ...]:
        sql = "SELECT at FROM accesses WHERE memory_id = ? ORDER BY period"
        return tuple(self.db.column(sql, (memory_id,)))

    def session(self, session_id: str) -> Session | None:
        sql = f"SELECT {SESSION_COLUMNS} FROM sessions s WHERE s.id = ?"
        return next(map(session_from, self.db.rows(sql, (session_id,))), None)

    def memories(self, ids: Sequence[int]) -> list[Memory]:
        """Those that exist, in the order of `ids`."""
        found = {m.id: m for m in self._memories("m.id IN ?", (list(ids),))}
        return [found[i] for i in ids if i in found]

    def shown(self, ids: Sequence[int], accessed_by: int, seen_by: int) -> list[Any]:
        """The rows that views are made of, without what is dated after those two instants."""
        rows = self.db.rows(_SHOWN, (accessed_by, seen_by, list(ids)))
        return list(map(dict(zip(map(itemgetter(-1), rows), rows, strict=True)).__getitem__, ids))

    def readable_memories(self, ids: Sequence[int]) -> list[Memory]:
        """Without the damaged ones, which are for `check` to report."""
        try:
            return self.memories(ids)
        except (ValueError, TypeError):
            return [m for i in ids for m in self.readable_memories([i])] if len(ids) > 1 else []

    def memory_by_uuid(self, uuid: str) -> Memory | None:
        return next(iter(self._memories("m.uuid = ?", (uuid,))), None)

    def keys(
        self,
        collection: str,
        prefix: str = "",
        cursor: Cursor | None = None,
        seen_since: int = EARLIEST,
    ) -> list[Memory]:
        """The memories, of any status, whose key begins so. With `cursor`, those edited since."""
        bind = Parameters([collection, prefix, seen_since])
        # The `||` keeps the planner to the edited rows, off the index of all keys.
        edited = " AND ".join(self.db.after(each, cursor, bind) for each in ("revision", "edited"))
        return self._memories(
            f"""collection {"" if cursor is None else "|| ''"} = ?1 AND last_seen >= ?3 AND {edited}
            AND fact_key IS NOT NULL AND substr(fact_key, 1, {len(prefix)}) = ?2""",
            bind,
        )

    def procedures_under(self, prefix: str) -> list[Memory]:
        """The procedural perceptions, of any status, of the sessions whose ids begin so."""
        sessions = "SELECT key FROM sessions WHERE id BETWEEN ? AND ?"
        condition = f"m.session_key IN ({sessions}) AND m.perception_type = 'procedural'"
        return self._memories(f"{condition} ORDER BY m.id", (prefix, f"{prefix}~"))

    def procedures_of(self, collection: str) -> Iterator[Memory]:
        """Those of any status that begin a session."""
        sql = """SELECT id FROM memories
            WHERE collection = ? AND perception_type = 'procedural' AND position = 1"""
        for ids in in_pages(self.db.column(sql, (collection,))):
            yield from self.memories(ids)

    def purged_under(self, prefix: str) -> list[str]:
        sql = "SELECT uuid FROM purged WHERE uuid BETWEEN ? AND ?"
        return self.db.column(sql, (prefix, f"{prefix}~"))

    def is_purged(self, uuid: str) -> bool:
        return bool(self.db.rows("SELECT 1 FROM purged WHERE uuid = ?", (uuid,)))

    def mentioned(self, uuids: Sequence[str]) -> set[str]:
        """Those of `uuids` that a memory has or is merged into, or that were purged."""
        sql = """SELECT uuid FROM memories WHERE uuid IN ?1
            UNION SELECT merged_into FROM memories WHERE merged_into IN ?1
            UNION SELECT uuid FROM purged WHERE uuid IN ?1"""
        return set(self.db.column(sql, (uuids,)))

    def claimed(self, claim_keys: Sequence[int]) -> set[int]:
        """Those of `claim_keys` that an active fact has."""
        sql = "SELECT DISTINCT claim_key FROM memories WHERE status = 'active' AND claim_key IN ?"
        return set(self.db.column(sql, (claim_keys,)))

    def vector(self, memory_id: int) -> bytes | None:
        sql = "SELECT vector FROM vectors WHERE memory_id = ?"
        return next(iter(self.db.column(sql, (memory_id,))), None)

    def rivals(self, claim_key: int, cause_key: int) -> list[tuple[Memory, bytes | None]]:
        """Active facts that may cover one with these keys, each with its vector."""
        bind = Parameters()
        same_cause = f"AND m.cause_key = {bind(cause_key)}" if cause_key else ""
        rows = self.db.rows(
            f"""SELECT {MEMORY_COLUMNS}, v.vector
            FROM memories m LEFT JOIN vectors v ON v.memory_id = m.id
            WHERE m.status = 'active' AND m.claim_key = {bind(claim_key)} {same_cause}
            ORDER BY m.cause_key, m.id LIMIT {_MOST_RIVALS}""",
            bind,
        )
        return [(memory_from(row), row[-1]) for row in rows]

    def claim_groups(self, session: Session) -> Iterator[tuple[list[int], set[int]]]:
        """Groups of the session's active facts with one claim, and which only it has seen."""
        rows = self.db.rows(
            f"""SELECT m.claim_key, m.id, {conditions.seen_outside("?1")}
            FROM (SELECT DISTINCT id FROM ({conditions.entries("?1")}) AS e) AS seen
            CROSS JOIN memories m
            WHERE m.id = seen.id AND m.status = 'active' AND m.claim_key IS NOT NULL""",
            (session.key,),
        )
        for _, same_claim in groupby(sorted(rows), key=lambda row: row[0]):
            shared = {memory_id: is_shared for _, memory_id, is_shared in same_claim}
            if len(shared) > 1:
                yield list(shared), {i for i, is_shared in shared.items() if not is_shared}

    def seen_only_in(self, session: Session) -> list[int]:
        """The active or forgotten memories without a key that no other session has seen."""
        sql = f"""SELECT id FROM memories m WHERE session_key = ?1 AND fact_key IS NULL
            AND (status IN ('active', 'forgotten') OR part_of > 0)
            AND NOT {conditions.seen_outside("?1")}"""
        return self.db.column(sql, (session.key,))

    def latest_texts(self, session: Session, n: int) -> list[str]:
        """Of the session's last lessons, or if it has too few, of its last perceptions too."""
        rows = self.db.rows(
            f"""SELECT m.content FROM ({conditions.entries("?1")}) AS seen CROSS JOIN memories m
            WHERE m.id = seen.id AND m.status = 'active'
            ORDER BY m.claim_key IS NULL, seen.position DESC LIMIT ?2""",
            (session.key, n),
        )
        return list(dict.fromkeys(row[0] for row in rows))

    def without_vector(self, limit: int) -> list[tuple[int, str]]:
        return self.db.rows(
            """SELECT m.id, m.content FROM vectors v CROSS JOIN memories m
            WHERE v.vector IS NULL AND m.id = v.memory_id ORDER BY v.memory_id LIMIT ?""",
            (limit,),
        )

    def oldest_vector(self) -> tuple[str, bytes] | None:
        """With the text that it was made of."""
        rows = self.db.rows(
            """SELECT m.content, v.vector FROM vectors v CROSS JOIN memories m
            WHERE v.vector IS NOT NULL AND m.id = v.memory_id ORDER BY v.memory_id LIMIT 1"""
        )
        return (rows[0][0], rows[0][1]) if rows else None

    def unstaged(self, after_id: int, limit: int) -> list[tuple[int, str]]:
        """Memories that a change of model has not embedded yet."""
        return self.db.rows(
            """SELECT m.id, m.content FROM memories m WHERE m.id > ?
            AND NOT EXISTS (SELECT 1 FROM staged_vectors WHERE memory_id = m.id)
            ORDER BY m.id LIMIT ?""",
            (after_id, limit),
        )

    def items(
        self,
        since: Cursor | None = None,
        echoes: Sequence[int] = (),
        *,
        payloads: bool = True,
        only: Mapping[str, Sequence[int]] | None = None,
    ) -> Iterator[Item]:
        """What another store lacks, sessions first: all that changed after `since`, or else all.

        `echoes` are the revisions that took in the other store's own news. The memories that they
        only added are left out. With `only`, it has just the rows that this lists for each table.
        """

        def pages(table: str, key: str) -> Iterator[list[Any]]:
            return in_pages(only.get(table, ())) if only else self.feed.pages(table, key, since)

        sql = f"SELECT {SESSION_COLUMNS} FROM sessions s WHERE s.key IN ? ORDER BY s.key"
        for keys in pages("sessions", "key"):
            yield from map(session_from, self.db.rows(sql, (keys,)))
        for uuids in pages("purged", "uuid"):
            yield from map(Purged, uuids)
        for ids in pages("memories", "id"):
            yield from self._dossiers(ids, since, echoes, payloads)

    def _dossiers(
        self, ids: Sequence[int], since: Cursor | None, echoes: Sequence[int], payloads: bool
    ) -> Iterator[Dossier]:
        bind = Parameters([ids, list(echoes)])
        sql = f"""SELECT {MEMORY_COLUMNS}, {_DERIVED}, v.vector,
                {self.db.after("m.edited", since, bind)},
                EXISTS (SELECT 1 FROM accesses WHERE memory_id = m.id)
            FROM memories m LEFT JOIN vectors v ON v.memory_id = m.id
            WHERE m.id IN ?1 AND NOT (m.updated_at = m.created_at AND m.times_seen = 1
                AND m.edited IN ?2 AND m.revision IN ?2)
            ORDER BY m.id"""
        model, is_current = self.state().model, self.state().version == tables.VERSION
        for *row, vector, is_edited, was_accessed_earlier in self.db.rows(sql, bind):
            memory = memory_from(row)
            has_changed = memory.updated_at != memory.created_at
            was_seen = memory.times_seen > 1 or memory.key
            is_known = not is_edited or (
                since is not None
                and (has_changed or was_seen)
                and self.histories.began_before(memory.id, since)
            )
            has_events = is_edited and has_changed
            has_payload = payloads and is_edited and memory.perception_type
            yield Dossier(
                memory,
                tuple(self.histories.events_since(memory.id, since) if has_events else ()),
                tuple(self.histories.sightings(memory.id, since) if was_seen else ()),
                self.payloads.lazy(memory.id) if has_payload else None,
                vector,
                model if vector else None,
                self.earlier_accesses(memory.id) if was_accessed_earlier else (),
                not is_known,
                Derived(*row[-len(Derived._fields) :]) if is_current else None,
            )

    def count_items(self, since: Cursor | None = None) -> int:
        changed = self.db.after("revision", since, bind := Parameters())
        counts = (f"(SELECT count(*) FROM {t} WHERE {changed})" for t in tables.ITEM_TABLES)
        return int(self.db.value(f"SELECT {' + '.join(counts)}", bind))

    def is_only_from(self, revisions: Sequence[int]) -> bool:
        """Whether no other transaction has left a record here. With none: whether it is empty."""
        other = "EXISTS (SELECT 1 FROM {} WHERE NOT (revision IN ?1))"
        others = " OR ".join(map(other.format, tables.ITEM_TABLES))
        return not self.db.value(f"SELECT {others}", (list(revisions),))

    def syncs(self) -> dict[str, Cursor | None]:
        """By token, the oldest first: how much of this store the token's other holders have.

        None where it only says that this store has what the sender had.
        """
        rows = self.db.rows("SELECT token, cursor FROM syncs ORDER BY revision")
        return {token: loads(cursor) for token, cursor in rows}

    def _memories(self, condition: str, parameters: Sequence[object]) -> list[Memory]:
        sql = f"SELECT {MEMORY_COLUMNS} FROM memories m WHERE {condition}"
        return [memory_from(row) for row in self.db.rows(sql, parameters)]
