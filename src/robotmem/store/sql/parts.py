"""Which memories are the parts of one episode. Each store works that out for itself.

A later part has the id of the first in `part_of`, and "active part" or "forgotten part" as its
status, so nothing lists or counts it. `part_of` is 0 for one that could follow another and does
not. A part that is missing, or differs in status or in having its data, leaves two episodes.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from robotmem.core.errors import ValidationError
from robotmem.core.payloads import outline, refusing_damage
from robotmem.core.records import Memory
from robotmem.core.series import Series, paths_of, value_at
from robotmem.store.sql.connection import Statements
from robotmem.store.sql.payloads import Payloads


def first_step(memory: Memory) -> int | None:
    facts = memory.version.context.get("trajectory") if memory.perception_type else None
    first = facts.get("first_step") if isinstance(facts, dict) else None
    return first if type(first) is int else None


def bag_source(memory: Memory) -> dict[str, Any]:
    source: Any = memory.metadata.get("source")
    is_bag = isinstance(source, dict) and source.get("format") == "rosbag"
    return source if is_bag and isinstance(source.get("part"), int) else {}


def may_follow(memory: Memory) -> bool:
    """Further topics of a bag may have parts of their own, which begin at 0 again."""
    return bool(first_step(memory) or bag_source(memory))


class Parts(Statements):
    def episodes(self, ids: Collection[int]) -> dict[int, list[int]]:
        """By its id, the parts in order of each episode that has one of these memories."""
        sql = """WITH own AS (
                SELECT DISTINCT coalesce(nullif(part_of, 0), id) AS id FROM memories WHERE id IN ?)
            SELECT id, -1, id FROM own UNION ALL SELECT part_of, position, id FROM memories
            WHERE part_of IN (SELECT id FROM own) ORDER BY 1, 2, 3"""
        episodes: dict[int, list[int]] = {}
        for first, _, part in self._db.rows(sql, (list(ids),)):
            episodes.setdefault(first, []).append(part)
        return episodes

    def with_all(self, ids: Collection[int]) -> list[int]:
        """These memories and all others of their episodes."""
        return [part for parts in self.episodes(ids).values() for part in parts]

    def is_later(self, memory: Memory) -> bool:
        return may_follow(memory) and memory.id not in self.episodes([memory.id])

    def around(self, changed: Collection[int]) -> list[int]:
        """The memories whose links may be wrong since these were added, changed or deleted."""
        sql = """WITH own AS (SELECT part_of, session_key FROM memories WHERE id IN ?1), near AS (
                SELECT id, session_key FROM memories WHERE part_of IN ?1
                UNION SELECT id, session_key FROM memories
                WHERE part_of IN (SELECT part_of FROM own WHERE part_of > 0)
                UNION SELECT id, session_key FROM memories
                WHERE part_of = 0 AND session_key IN (SELECT session_key FROM own))
            SELECT id FROM near UNION SELECT id FROM memories
            WHERE session_key IN (SELECT session_key FROM near) AND perception_type IS NOT NULL"""
        return self._db.column(sql, (list(changed),))

    def link(self, memories: Sequence[Memory]) -> list[int]:
        """Joins these into episodes. It returns those that have thereby left or joined one."""
        firsts = {part.id: first.id for first, *later in self._joined(memories) for part in later}
        sql = """UPDATE memories SET part_of = ?1, status = ?2
            WHERE id = ?3 AND (part_of <> ?1 OR status <> ?2) RETURNING id"""
        moved = []
        for memory in filter(may_follow, memories):
            first = firsts.get(memory.id, 0)
            status = f"{memory.status} part" if first else memory.status
            moved += self._db.column(sql, (first, status, memory.id))
        return moved

    def _joined(self, memories: Sequence[Memory]) -> list[list[Memory]]:
        with_data = set(Payloads(self._db).having([memory.id for memory in memories]))
        chains: list[list[Memory]] = []
        latest: dict[object, list[Memory]] = {}
        for memory in sorted(memories, key=lambda each: (each.position, each.id)):
            if memory.session_id and (first_step(memory) is not None or bag_source(memory)):
                chain = latest.get(key := (memory.session_id, str(bag_source(memory).get("holds"))))
                if not (chain and self._follows(chain[-1], memory, with_data)):
                    chains.append(chain := [])
                chain.append(memory)
                latest[key] = chain
        episodes: dict[object, list[Memory]] = {}
        for first, *later in sorted(chains, key=lambda chain: chain[0].id):
            of_bag = first.session_id, first.status, first.id in with_data
            name = of_bag if bag_source(first).get("part") == 0 else first.id
            episodes.setdefault(name, []).extend([first, *later])
        return list(episodes.values())

    def _follows(self, before: Memory, memory: Memory, with_data: set[int]) -> bool:
        if (before.status, before.id in with_data) != (memory.status, memory.id in with_data):
            return False
        if bag_source(memory):
            return bool(bag_source(memory)["part"] - 1 == bag_source(before).get("part"))
        shift = (first_step(memory) or 0) - (first_step(before) or 0)
        if shift <= 0 or not may_follow(memory):
            return False
        with suppress(ValidationError), refusing_damage():  # That is for `check` to report.
            for _, head in Payloads(self._db).heads([before.id]):
                data = outline(head)
                lengths = {Series(value_at(data, keys)).length for keys in paths_of(data)}
                return bool(lengths & {shift, shift + 1})
        return before.id not in with_data
