"""What may outdate a memory: those that replace it, and the latest with a key of its claim."""

from collections.abc import Sequence
from typing import NamedTuple

from robotmem.core.times import EARLIEST
from robotmem.search.finder import Selection
from robotmem.store.sql import conditions
from robotmem.store.sql.connection import Parameters, Statements

# How many of the latest facts with one key are compared, so that common words cost no more.
_WINDOW = 16
# How the keys of a rival relate to those of the fact `own`. See `Derived`.
_RIVALRIES = (
    "frame_key = {frame}",
    "topic_key = -abs({topic})",
    "topic_key = CASE WHEN {topic} < 0 THEN -{topic} END",
)
# The fact, and when it was last seen by the instant ?1.
_ROW = f"""
    SELECT {conditions.seen_by("?1", EARLIEST)} AS seen_at, turn, id, fact_key, content,
        CAST(updated_at <> created_at AS INTEGER) AS is_edited
    FROM memories m
"""
_HAS_RIVAL = " OR ".join(
    f"""(m.{key}_key IS NOT NULL AND EXISTS (SELECT 1 FROM memories WHERE status = 'active'
        AND id <> m.id AND {each.format(frame="m.frame_key", topic="m.topic_key")}))"""
    for key, each in zip(("frame", "topic", "topic"), _RIVALRIES, strict=True)
)
_HAS_LINK = """EXISTS (SELECT 1 FROM replacements) AND (
    EXISTS (SELECT 1 FROM replacements WHERE replaced = m.uuid)
    OR EXISTS (SELECT 1 FROM memories same CROSS JOIN replacements
        WHERE same.merged_into = m.uuid AND replaced = same.uuid))"""
# Whether the memory `m` shares a key with another fact, or may have been replaced.
CONTESTED = f"{_HAS_RIVAL} OR ({_HAS_LINK})"
_OWN = {key: f"(SELECT {key}_key FROM memories WHERE id = ?2)" for key in ("frame", "topic")}
_WITH_RIVALS = f"{_ROW} WHERE id = ?2" + "".join(
    f""" UNION SELECT * FROM ({_ROW} WHERE status = 'active' AND {each.format_map(_OWN)}
    AND last_seen {side} ?1 ORDER BY last_seen DESC, turn DESC, id DESC LIMIT {_WINDOW}) AS few"""
    for each in _RIVALRIES
    for side in ("<=", ">")
)


class Stated(NamedTuple):
    """Sorts the earlier first. `turn` orders rivals that were seen at one instant."""

    at: int
    turn: int
    id: int
    key: str | None
    content: str
    is_edited: bool
    # Whether a caller said that it replaces another, and no rule guessed so.
    is_told: bool = False


class Claims(Statements):
    def contested(self, ids: Sequence[int]) -> list[int]:
        sql = f"SELECT m.id FROM memories m WHERE m.id IN ? AND ({CONTESTED})"
        return self._db.column(sql, (list(ids),))

    def with_rivals(self, memory_id: int, by: int) -> dict[int, Stated]:
        """A fact and the latest that share a key with it, as they were seen by an instant."""
        return {row[2]: Stated(*row) for row in self._db.rows(_WITH_RIVALS, (by, memory_id))}

    def last_sighting(self, memory_id: int, by: int) -> int:
        """Without its updates."""
        sql = f"""SELECT coalesce(max(at), {EARLIEST}) FROM (
            SELECT created_at AS at FROM memories WHERE id = ?1
            UNION ALL SELECT max(at) FROM sightings WHERE memory_id = ?1 AND at <= ?2
        ) AS times WHERE at <= ?2"""
        return int(self._db.rows(sql, (memory_id, by))[0][0])

    def replacers(self, ids: Sequence[int]) -> list[tuple[int, int]]:
        """Pairs of one of `ids` and a memory that replaces it. A keeper stands for the merged."""
        own = "FROM memories own WHERE own.id IN ?1"
        return self._db.rows(
            f"""SELECT old.id, coalesce((SELECT id FROM memories WHERE uuid = m.merged_into), m.id)
            FROM (SELECT id, uuid, collection {own} UNION ALL
                SELECT own.id, same.uuid, own.collection FROM (SELECT * {own}) AS own
                CROSS JOIN memories same
                WHERE same.merged_into = own.uuid AND same.value = own.value
            ) AS old CROSS JOIN replacements link CROSS JOIN memories m
            WHERE link.replaced = old.uuid AND m.id = link.memory_id
            AND m.collection = old.collection AND m.status <> 'twin' """,
            (list(ids),),
        )

    def vectors(self, ids: Sequence[int]) -> dict[int, bytes | None]:
        sql = "SELECT memory_id, vector FROM vectors WHERE memory_id IN ?"
        return dict(self._db.rows(sql, (list(ids),)))

    def selected(self, ids: Sequence[int], selection: Selection) -> set[int]:
        bind = Parameters()
        sql = f"""SELECT m.id FROM {self._db.pairs(dict.fromkeys(ids, 0), bind)}
            CROSS JOIN memories m WHERE m.id = pair.key
            AND {conditions.selected(self._db, selection, bind)}"""
        return set(self._db.column(sql, bind))
