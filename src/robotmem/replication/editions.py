"""An imported episode that comes again with more videos or topics takes the place of the lesser.

A payload never changes, so each such edition has UUIDs of its own, which every store derives alike.
"""

import uuid
from collections.abc import Iterable
from dataclasses import replace

from robotmem.core.documents import canonical
from robotmem.core.history import events_toward
from robotmem.core.records import Memory
from robotmem.replication.keepers import release
from robotmem.storage.sql.writer import Writer

_NAMESPACE = uuid.UUID("5b0c6f0e-6d0b-4c55-9a53-0f8e1f7a2c41")


def derived_uuid(*names: object) -> str:
    return str(uuid.uuid5(_NAMESPACE, canonical(list(names))))


def part_uuid(session_id: str | None, holds: Iterable[str], part: object) -> str:
    return derived_uuid(session_id, sorted(holds), part)


def holdings(memory: Memory) -> frozenset[str] | None:
    """Which of its source's videos or topics it has. None for what has no editions."""
    match memory.metadata.get("source"):
        case {"holds": list(holds), "part": part} if all(isinstance(name, str) for name in holds):
            if memory.uuid == part_uuid(memory.session_id, holds, part):
                return frozenset(holds)
    return None


def keep_fullest(writer: Writer, arrived: Memory) -> int:
    """Purges the parts of lesser editions, which may be `arrived` itself. Returns how many."""
    ours, purged = holdings(arrived), 0
    if ours is None or arrived.session_id is None:
        return 0
    for other in writer.procedures_in(arrived.session_id):
        theirs = holdings(other)
        if theirs is not None and (theirs < ours or ours < theirs):
            lesser, fuller = (other, arrived) if theirs < ours else (arrived, other)
            writer.lock(lesser.uuid, fuller.uuid)
            _pass_on_changes(writer, lesser, fuller)
            writer.purge(lesser.uuid)
            release(writer, lesser.uuid)
            purged += 1
            if lesser is arrived:
                break
    return purged


def _pass_on_changes(writer: Writer, lesser: Memory, fuller: Memory) -> None:
    """What a user has reworded or forgotten stays so."""
    events = writer.histories.events(lesser.id)
    is_same_part = lesser.metadata["source"]["part"] == fuller.metadata["source"]["part"]
    if events and is_same_part and fuller.updated_at == fuller.created_at:
        is_reworded = lesser.version != events[0].version
        goal = lesser if is_reworded else replace(lesser, version=fuller.version)
        for event in events_toward(fuller, goal):
            fuller = writer.change(fuller, event)
