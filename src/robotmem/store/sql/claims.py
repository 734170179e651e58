"""Facts by the keys of their claims. No statement reads more than a few rows of any key."""

from collections.abc import Sequence
from typing import NamedTuple

from robotmem.core.clocks import EARLIEST
from robotmem.search.finder import Selection
from robotmem.store.sql import conditions
from robotmem.store.sql.connection import Connection, Parameters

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
    SELECT {conditions.seen_by("?1", EARLIEST)} AS seen_at, turn, id, fact_key, content
    FROM memories m
"""
_HAS_RIVAL = " OR ".join(
    f"""EXISTS (SELECT 1 FROM memories WHERE status = 'active' AND id <> own.id
        AND {each.format(frame="own.frame_key", topic="own.topic_key")})"""
    for each in _RIVALRIES
)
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


class Claims:
    def __init__(self, db: Connection) -> None:
        self._db = db

    def contested(self, ids: Sequence[int]) -> list[int]:
        """Those that share a key with another fact."""
        bind = Parameters()
        among = self._db.among("own.id", ids, bind)
        sql = f"SELECT own.id FROM memories own WHERE {among} AND ({_HAS_RIVAL})"
        return [row[0] for row in self._db.rows(sql, bind)]

    def with_rivals(self, memory_id: int, by: int) -> dict[int, Stated]:
        """A fact and the latest that share a key with it, as they were seen by an instant."""
        return {row[2]: Stated._make(row) for row in self._db.rows(_WITH_RIVALS, (by, memory_id))}

    def selected(self, ids: Sequence[int], selection: Selection) -> set[int]:
        bind = Parameters()
        sql = f"""SELECT m.id FROM {self._db.pairs(dict.fromkeys(ids, 0), bind)}
            CROSS JOIN memories m WHERE m.id = pair.key
            AND {conditions.selected(self._db, selection, bind)}"""
        return {row[0] for row in self._db.rows(sql, bind)}
