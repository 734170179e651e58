"""Which stored facts outdate which. Nothing is stored about it, so it follows every change."""

from robotmem.core.clocks import EARLIEST
from robotmem.core.outdating import claim_of, outdates
from robotmem.core.records import Memory
from robotmem.store.sql.claims import Stated
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer

_MOST_REPLACED = 8
_LONGEST_CHAIN = 4


def may_replace(writer: Writer, memory: Memory, horizon: int) -> list[int]:
    """A few ids that `memory`, which was just learned, outdates. The latest comes first."""
    if not writer.claims.contested([memory.id]):
        return []
    rivals = writer.claims.with_rivals(memory.id, horizon)
    fact = rivals.pop(memory.id)
    outdated = (other for other in rivals.values() if other.at <= fact.at)
    earlier = sorted((other for other in outdated if _outdates(fact, other)), reverse=True)
    if earlier and earlier[0] > fact:
        # One batch, or a clock that stands still: only this notes which was seen last.
        writer.set_turn(memory.id, earlier[0].turn + 1)
    return [] if fact.at == EARLIEST else [each.id for each in earlier[:_MOST_REPLACED]]


def newer_than(reader: Reader, memories: list[Memory], horizon: int) -> dict[int, list[Stated]]:
    """By the id of each memory that is outdated: the facts that follow it, the newest first.

    What was seen only after `horizon` outdates nothing.
    """
    facts = [memory.id for memory in memories if memory.type == "fact"]
    contested = reader.claims.contested(facts) if facts else []
    return {i: chain for i in contested if (chain := _chain(reader, i, horizon))}


def _chain(reader: Reader, memory_id: int, horizon: int) -> list[Stated]:
    """Those that outdate it, and those that outdate the newest of them, and so on."""
    chain: set[Stated] = set()
    rivals = reader.claims.with_rivals(memory_id, horizon)
    first = last = rivals[memory_id]
    for _ in range(_LONGEST_CHAIN):
        later = [
            other
            for other in rivals.values()
            if other > last and other.at > EARLIEST and _outdates(other, last)
        ]
        if not (later := [other for other in later if _may_meet(other, first)]):
            break
        chain.update(later)
        last = max(later)
        rivals = reader.claims.with_rivals(last.id, horizon)
    return sorted(chain, reverse=True)


def _may_meet(a: Stated, b: Stated) -> bool:
    """Two keys name two things."""
    return a.key is None or b.key is None


def _outdates(later: Stated, earlier: Stated) -> bool:
    new, old = claim_of(later.content), claim_of(earlier.content)
    return bool(new and old and _may_meet(later, earlier) and outdates(new, old))
