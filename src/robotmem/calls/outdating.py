"""Which stored facts outdate which. Nothing is stored about it, so it follows every change."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from robotmem.core.clocks import EARLIEST
from robotmem.core.outdating import Filed, claim_of, filed, outdates
from robotmem.core.records import Memory
from robotmem.store.sql.claims import Stated
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer

# How many of the latest facts with one key are compared, so that common words cost no more.
_WINDOW = 8
# An announcement looks among plain claims about its topic, of which most say something else.
_WINDOW_OF_ANNOUNCEMENT = 32
_LONGEST_CHAIN = 4


class Fact(NamedTuple):
    stated: Stated
    filed: Filed


def may_replace(writer: Writer, memory: Memory, horizon: int) -> list[int]:
    """A few ids that `memory`, which was just learned, outdates. The latest comes first."""
    rivals = _Rivals(writer, horizon)
    if not (facts := rivals.contested([memory], by_later=False)):
        return []
    (fact,) = facts
    window = _WINDOW_OF_ANNOUNCEMENT if fact.filed.claim.change else _WINDOW
    others = (other for other in rivals.of(fact, window) if other.stated.at <= fact.stated.at)
    outdated = (other.stated for other in others if _outdates(fact, other))
    earlier = sorted(islice(outdated, _WINDOW), reverse=True)
    if earlier and earlier[0] > fact.stated:
        # One batch, or a clock that stands still: only this notes which was seen last.
        writer.set_turn(memory.id, earlier[0].turn + 1)
    return [] if fact.stated.at == EARLIEST else [each.id for each in earlier]


def newer_than(reader: Reader, memories: list[Memory], horizon: int) -> dict[int, list[Fact]]:
    """By the id of each memory that is outdated: the facts that follow it, the newest first."""
    rivals = _Rivals(reader, horizon)
    chains = {fact.stated.id: rivals.chain(fact) for fact in rivals.contested(memories, True)}
    return {memory_id: chain for memory_id, chain in chains.items() if chain}


class _Rivals:
    """Facts as of `horizon`: what was seen only after it outdates nothing."""

    def __init__(self, reader: Reader, horizon: int) -> None:
        self._claims = reader.claims
        self._horizon = horizon
        # When each key was last seen, and its latest facts.
        self._in_use: dict[int, int] = {}
        self._windows: dict[int, list[Stated]] = {}
        self._outdating: dict[int, list[Fact]] = {}

    def contested(self, memories: Iterable[Memory], by_later: bool) -> list[Fact]:
        """Those that may have a rival. For most memories two statements are all."""
        facts = {memory.id: memory for memory in memories if memory.type == "fact"}
        claiming = self._claims.rival_keys(list(facts)) if facts else {}
        keys: dict[int, int] = {}
        for memory_id, own in claiming.items():
            # A memory is no rival of its own, but it may be one of another's.
            keys |= {key: 0 if key in keys else memory_id for key in own}
        self._in_use = self._claims.last_seen(keys) if keys else {}
        contested = {}
        for memory_id, own in claiming.items():
            memory = facts[memory_id]
            since = memory.last_seen if by_later and memory.last_seen <= self._horizon else EARLIEST
            is_contested = any(self._in_use.get(key, EARLIEST - 1) >= since for key in own)
            if is_contested and (claim := claim_of(memory.version.content)):
                contested[memory_id] = filed(claim, memory.collection, memory.version.context)
        rows = self._claims.stated(list(contested), self._horizon) if contested else []
        return [Fact(stated, contested[stated.id]) for stated in rows]

    def of(self, fact: Fact, window: int, since: int = EARLIEST) -> Iterator[Fact]:
        """Those to compare it with: by its frame, and then by topic."""
        seen = {fact.stated.id}
        for place, key in enumerate(fact.filed.rival_keys):
            if self._in_use.get(key, EARLIEST - 1) < since:
                continue
            if key not in self._windows:
                self._windows[key] = self._claims.newest(key, place == 0, self._horizon, window + 1)
            for stated in self._windows[key]:
                is_new = stated.id not in seen and stated.at >= since
                if is_new and (claim := claim_of(stated.content)):
                    seen.add(stated.id)
                    yield Fact(stated, replace(fact.filed, claim=claim))

    def chain(self, fact: Fact) -> list[Fact]:
        """Those that outdate it, and those that outdate the newest of them, and so on."""
        chain: dict[int, Fact] = {}
        last = fact
        for _ in range(_LONGEST_CHAIN):
            later = [
                other for other in self._later(last, last is not fact) if _may_meet(other, fact)
            ]
            if not later:
                break
            chain |= {other.stated.id: other for other in later}
            last = max(later, key=lambda other: other.stated)
        return sorted(chain.values(), key=lambda other: other.stated, reverse=True)

    def _later(self, fact: Fact, is_further: bool) -> list[Fact]:
        stated = fact.stated
        if stated.id not in self._outdating:
            if is_further:
                self._in_use |= self._claims.last_seen(dict.fromkeys(fact.filed.rival_keys, 0))
            self._outdating[stated.id] = [
                other
                for other in self.of(fact, _WINDOW, stated.at)
                if other.stated > stated and other.stated.at > EARLIEST and _outdates(other, fact)
            ]
        return self._outdating[stated.id]


def _may_meet(a: Fact, b: Fact) -> bool:
    """Two keys name two things."""
    return a.stated.key is None or b.stated.key is None


def _outdates(later: Fact, earlier: Fact) -> bool:
    return _may_meet(later, earlier) and outdates(later.filed.claim, earlier.filed.claim)
