"""Counts, listings and checks over a whole store."""

from collections.abc import Sequence

from robotmem.core.derived import Derived
from robotmem.core.filters import Filter
from robotmem.core.records import Session
from robotmem.core.times import EARLIEST, LATEST
from robotmem.core.tombstones import SUCCESSOR
from robotmem.store.sql.conditions import REPLAYED, TIMES_SEEN, entries, passes
from robotmem.store.sql.connection import Cursor, Parameters, Statements
from robotmem.store.sql.tables import ITEM_TABLES, SESSION_COLUMNS, session_from

# A session's key, start, end, id and score.
SessionRow = tuple[int, int, int | None, str, float | None]


def _shown_in(session_key: str) -> str:
    return f"""(SELECT DISTINCT id FROM ({entries(session_key)}) AS e) AS seen CROSS JOIN memories m
        WHERE m.id = seen.id AND {REPLAYED}"""


class Survey(Statements):
    def latest_revisions(self) -> Sequence[int | None]:
        latest = ", ".join(f"(SELECT max(revision) FROM {table})" for table in ITEM_TABLES)
        return tuple(self._db.rows(f"SELECT {latest}")[0])

    def has_news(self, cursor: Cursor) -> bool:
        """Whether anything but an access was written since `cursor`."""
        bind = Parameters()
        changed, edited = (self._db.after(stamp, cursor, bind) for stamp in ("revision", "edited"))
        sources = [f"{table} WHERE {changed}" for table in ("sessions", "sightings", "purged")]
        sources.append(f"memories WHERE {changed} AND {edited}")
        found = " OR ".join(f"EXISTS (SELECT 1 FROM {source})" for source in sources)
        return bool(self._db.value(f"SELECT {found}", bind))

    def restores(self) -> int:
        return int(self._db.value("SELECT restores FROM store"))

    def counts(self) -> dict[str, int]:
        sources = {
            "perception": "memories WHERE status = 'active' AND perception_type IS NOT NULL",
            "merged": "memories WHERE merged_into IS NOT NULL",
            "forgotten": "memories WHERE status = 'forgotten'",
            "purged": f"purged WHERE uuid >= '{SUCCESSOR}'",
            "without_embedding": """vectors WHERE vector IS NULL
                AND memory_id NOT IN (SELECT id FROM memories WHERE part_of > 0)""",
            "sessions": "sessions",
            "ended_sessions": "sessions WHERE ended_at IS NOT NULL",
        }
        counts = ", ".join(f"(SELECT count(*) FROM {source})" for source in sources.values())
        found = dict(zip(sources, self._db.rows(f"SELECT {counts}")[0], strict=True))
        return found | {"active": self._db.totals()[0]}

    def collection_names(self) -> list[str]:
        return self._db.column(
            """SELECT collection FROM totals GROUP BY 1 HAVING sum(active) > 0
            UNION SELECT DISTINCT collection FROM memories WHERE status = 'forgotten'
            UNION SELECT DISTINCT collection FROM sessions ORDER BY 1"""
        )

    def collections(self) -> list[tuple[str, int, int]]:
        """Each name, with its counts of active memories and of sessions."""
        sql = "SELECT count(*) FROM sessions WHERE collection = ?"
        return [
            (name, self._db.totals(name)[0], self._db.value(sql, (name,)))
            for name in self.collection_names()
        ]

    def session_times(
        self,
        collection: str,
        status: str | None,
        wanted: Filter | None = None,
        limit: int | None = None,
        started: tuple[int, int] = (EARLIEST, LATEST),
    ) -> list[SessionRow]:
        """Each that passes and started between those two instants, the newest first."""
        bind = Parameters()
        ended = {None: "TRUE", "open": "ended_at IS NULL", "ended": "ended_at IS NOT NULL"}[status]
        return self._db.rows(
            f"""SELECT key, started_at, ended_at, id, outcome_score FROM sessions s
            WHERE collection = {bind(collection)} AND {ended}
            AND started_at BETWEEN {bind(started[0])} AND {bind(started[1])}
            AND {passes(self._db, wanted, bind) if wanted else "TRUE"}
            ORDER BY started_at DESC, key DESC LIMIT {bind(min(limit or 2**62, 2**62))}""",
            bind,
        )

    def sessions(self, keys: Sequence[int]) -> list[tuple[Session, int]]:
        """In that order, each with the number of memories in its replay."""
        sql = f"""SELECT {SESSION_COLUMNS}, (SELECT count(*) FROM {_shown_in("s.key")})
            FROM sessions s WHERE s.key IN ?"""
        rows = self._db.rows(sql, (keys,))
        found = {(session := session_from(row)).key: (session, row[-1]) for row in rows}
        return [found[key] for key in keys]

    def opening_lines(self, keys: Sequence[int]) -> dict[int, str | None]:
        """By a session's key, the text that its replay begins with."""
        sql = f"""SELECT s.key, (SELECT m.content FROM ({entries("s.key")}) AS e
                CROSS JOIN memories m WHERE m.id = e.id AND e.value = m.value AND {REPLAYED}
                ORDER BY e.position, e.at LIMIT 1)
            FROM sessions s WHERE s.key IN ?"""
        return dict(self._db.rows(sql, (keys,)))

    def forgotten(self, collection: str, n: int, offset: int) -> list[int]:
        sql = """SELECT id FROM memories WHERE status = 'forgotten' AND collection = ?
            ORDER BY updated_at DESC, id DESC LIMIT ? OFFSET ?"""
        return self._db.column(sql, (collection, n, offset))

    def forgotten_counts(self) -> dict[str, int]:
        sql = "SELECT collection, count(*) FROM memories WHERE status = 'forgotten' GROUP BY 1"
        return dict(self._db.rows(sql))

    def sightings_of(self, memory_id: int) -> list[tuple[int, str | None, float | None, str]]:
        """The time of each, its session's id and score, and its value. The oldest is first."""
        return self._db.rows(
            """SELECT g.at, s.id, s.outcome_score, g.value FROM (
                SELECT created_at AS at, session_key, first_value AS value
                FROM memories WHERE id = ?1
                UNION ALL SELECT at, session_key, value FROM sightings WHERE memory_id = ?1
            ) AS g LEFT JOIN sessions s ON s.key = g.session_key ORDER BY g.at, s.key""",
            (memory_id,),
        )

    def times_of(self, memory_id: int, value: str) -> list[int]:
        """Of the sightings of one value of a key, or of a memory without one. The oldest first."""
        same = "AND value = ?2 AND value <> ''" if value else ""
        return self._db.column(
            f"""SELECT created_at FROM memories WHERE id = ?1 AND first_value = ?2
            UNION ALL SELECT at FROM sightings WHERE memory_id = ?1 {same} ORDER BY 1""",
            (memory_id, value),
        )

    def kinds_in(self, session: Session) -> list[tuple[str | None, str | None, int]]:
        """How many memories of each perception type and category its replay has."""
        return self._db.rows(
            f"""SELECT m.perception_type, m.category, count(*) FROM {_shown_in("?1")}
            GROUP BY 1, 2""",
            (session.key,),
        )

    def with_what_they_need(self, ids: set[int]) -> tuple[set[int], set[int]]:
        """These memories with their keepers, and the keys of the sessions that first saw them."""
        sql = """SELECT m.session_key, (SELECT id FROM memories WHERE uuid = m.merged_into)
            FROM memories m WHERE m.id IN ?"""
        found, keys, new = set(), set(), ids
        while new:
            found |= new
            rows = self._db.rows(sql, (list(new),))
            keys |= {key for key, _ in rows if key}
            new = {keeper for _, keeper in rows if keeper} - found
        return found, keys

    def derived(self, ids: Sequence[int]) -> dict[int, Derived]:
        sql = f"SELECT id, {', '.join(Derived._fields)} FROM memories WHERE id IN ? ORDER BY id"
        return {row[0]: Derived(*row[1:]) for row in self._db.rows(sql, (ids,))}

    def with_unsound_vector(self, dimension: int) -> list[int]:
        """A vector may be waiting for the model, but its row must exist and fit."""
        return self._db.column(
            """SELECT m.id FROM memories m LEFT JOIN vectors v ON v.memory_id = m.id
            WHERE v.memory_id IS NULL OR length(v.vector) = 0 OR length(v.vector) % ? <> 0""",
            (dimension,),
        )

    def with_wrong_times_seen(self) -> list[int]:
        """Now, or once a key takes a value whose tally is wrong."""
        return self._db.column(
            f"""SELECT m.id FROM memories m WHERE m.times_seen <> {TIMES_SEEN} OR m.id IN (
                SELECT memory_id FROM (
                    SELECT memory_id, value, sightings FROM tallies
                    UNION ALL SELECT memory_id, value, -1 FROM sightings WHERE value <> ''
                ) AS both_counts GROUP BY memory_id, value HAVING sum(sightings) <> 0)"""
        )

    def with_lost_keeper(self) -> list[int]:
        """One whose keeper was purged is not lost: it waits for the end of a sync."""
        return self._db.column(
            """SELECT m.id FROM memories m WHERE m.merged_into IS NOT NULL
            AND NOT EXISTS (SELECT 1 FROM purged WHERE uuid = m.merged_into) AND NOT EXISTS (
                SELECT 1 FROM memories WHERE uuid = m.merged_into
                AND (status <> 'forgotten' OR m.status = 'twin'))"""
        )
