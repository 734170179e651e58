"""Facts by the keys of their claims. No statement reads more than a few rows of any key."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from robotmem.core.clocks import EARLIEST
from robotmem.core.derived import unpacked
from robotmem.search.finder import Selection
from robotmem.store.sql import conditions
from robotmem.store.sql.connection import Connection, Parameters

_NEWEST_FIRST = "ORDER BY last_seen DESC, turn DESC, id DESC"
# The fact, and when it was last seen by the instant ?1.
_ROW = f"""
    SELECT {conditions.seen_by("?1", EARLIEST)} AS seen_at, turn, id, fact_key, content
    FROM memories m
"""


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

    def rival_keys(self, ids: Sequence[int]) -> dict[int, tuple[int, ...]]:
        """Of those that claim something."""
        bind = Parameters()
        sql = f"SELECT id, rival_keys FROM memories WHERE {self._db.among('id', ids, bind)}"
        return {i: unpacked(keys) for i, keys in self._db.rows(sql, bind) if keys}

    def last_seen(self, keys: Mapping[int, int]) -> dict[int, int]:
        """For each key in use, when a fact with it was last seen, other than the id beside it."""
        bind = Parameters()
        newest = (
            f"""(SELECT last_seen FROM memories WHERE status = 'active' AND {column} = pair.key
            AND id <> pair.value {_NEWEST_FIRST} LIMIT 1)"""
            for column in ("frame_key", "topic_key")
        )
        sql = f"SELECT pair.key, coalesce({', '.join(newest)}) FROM {self._db.pairs(keys, bind)}"
        return {key: at for key, at in self._db.rows(sql, bind) if at is not None}

    def newest(self, key: int, is_frame: bool, by: int, n: int) -> list[Stated]:
        """The `n` with this key that were last seen by an instant, and `n` seen after it too."""
        ours = f"{_ROW} WHERE status = 'active' AND {'frame' if is_frame else 'topic'}_key = ?2"
        sql = f"""SELECT * FROM ({ours} AND last_seen <= ?1 {_NEWEST_FIRST} LIMIT ?3) AS before
            UNION ALL SELECT * FROM ({ours} AND last_seen > ?1 {_NEWEST_FIRST} LIMIT ?3) AS after"""
        return list(map(Stated._make, self._db.rows(sql, (by, key, n))))

    def stated(self, ids: Sequence[int], by: int) -> list[Stated]:
        bind = Parameters([by])
        sql = f"{_ROW} WHERE {self._db.among('m.id', ids, bind)}"
        return list(map(Stated._make, self._db.rows(sql, bind)))

    def selected(self, ids: Sequence[int], selection: Selection) -> set[int]:
        bind = Parameters()
        sql = f"""SELECT m.id FROM {self._db.pairs(dict.fromkeys(ids, 0), bind)}
            CROSS JOIN memories m WHERE m.id = pair.key
            AND {conditions.selected(self._db, selection, bind)}"""
        return {row[0] for row in self._db.rows(sql, bind)}
