"""Carrying out a purge, whether it was asked for here or has come from another store.

Each function returns the successors that are to be added. One with an id takes that over.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import cast

from robotmem.core import tombstones
from robotmem.core.history import KNOWN_FROM, next_event
from robotmem.core.payloads import loaded
from robotmem.core.records import Action, Dossier, Memory, Twin
from robotmem.core.tombstones import PARTIAL, Text, name_of, version_names
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.sync import imported


def purge(
    writer: Writer, ids: Sequence[int], kept: Mapping[int, set[Text]]
) -> tuple[int, list[Dossier]]:
    """These memories and all that they stand for, but for the versions in `kept`.

    Also returns how many that was.
    """
    count = 0
    successors: list[Dossier] = []
    succeeded: list[str] = []
    while memories := writer.locked_memories(ids):
        names = [memory.uuid for memory in memories]
        names += imported.tombstones(writer, [m for m in memories if not kept.get(m.id)])
        for memory in memories:
            if memory.key or memory.updated_at != memory.created_at:
                dossier, spared = whole(writer, memory), kept.get(memory.id, set())
                names += [name for name, text in version_names(dossier) if text not in spared]
                if spared:
                    successors += _replace(writer, dossier, spared)
                # It may have values elsewhere that nobody here has seen. But those that were
                # pruned here have no tombstone, and would pass for such.
                elif memory.key and KNOWN_FROM not in memory.metadata:
                    names.append(name_of(PARTIAL, memory.uuid))
        writer.purger.add(names)
        count += len(memories)
        ids = writer.purger.merged_into(m.uuid for m in memories if not kept.get(m.id))
        succeeded += [m.uuid for m in memories if kept.get(m.id)]
    return count, successors + follow_keepers(writer, succeeded)[1]


def follow(writer: Writer, memory: Memory) -> list[Dossier]:
    """For a memory whose tombstone has come."""
    if not _is_partial(writer, memory.uuid):
        writer.purger.add([memory.uuid])
        return []
    return _replace(writer, whole(writer, memory))


def has_data_to_leave(reader: Reader, memory: Memory) -> bool:
    """Whether it lives on in a version that this store lacks, perhaps in one without its data."""
    is_perception = bool(memory.perception_type) and _is_partial(reader, memory.uuid)
    return is_perception and not _unpurged(reader, whole(reader, memory))


def leave_data(writer: Writer, uuid: str) -> None:
    """Purges such a memory, once its successor has come."""
    if (memory := writer.memory_by_uuid(uuid)) and (payload := writer.payloads.whole(memory.id)):
        for heir in writer.locked_memories(writer.purger.successors_at(memory.created_at)):
            if heir.uuid.startswith(tombstones.lineage(uuid)):
                writer.add_missing_payload(heir.id, payload)
    writer.purger.add([uuid])


def news_of_purged(reader: Reader, incoming: Dossier) -> list[Dossier]:
    """What stays of a memory that comes from a store which has not heard of its purge."""
    if not _is_partial(reader, incoming.memory.uuid):
        return []
    incoming = replace(incoming, memory=replace(incoming.memory, id=0))
    return _named(reader, tombstones.successor(incoming, _unpurged(reader, incoming)))


def has_purged_copy(reader: Reader, dossier: Dossier) -> bool:
    return bool(reader.purger.among(tombstones.copy_names(dossier)))


def follow_copies(writer: Writer, ids: Sequence[int]) -> tuple[int, list[Dossier]]:
    """For memories that may hold copies of purged versions. Also returns how many went."""
    uuids, successors = [], []
    for memory_id in ids:
        for memory in writer.locked_memories([memory_id]):
            if has_purged_copy(writer, dossier := whole(writer, memory)):
                uuids.append(memory.uuid)
                successors += _replace(writer, dossier)
    merged, more = follow_keepers(writer, uuids)
    return len(uuids) + merged, successors + more


def follow_keepers(writer: Writer, keepers: Iterable[str]) -> tuple[int, list[Dossier]]:
    """What is merged into these purged memories goes too. Also returns how many that was."""
    count, successors = 0, []
    while merged := writer.locked_memories(writer.purger.merged_into(keepers)):
        count, keepers = count + len(merged), [memory.uuid for memory in merged]
        for twin in (memory for memory in merged if memory.key):
            successors += _replace(writer, whole(writer, twin))
        writer.purger.add(keepers)
    return count, successors


def _replace(writer: Writer, dossier: Dossier, spared: set[Text] | None = None) -> list[Dossier]:
    """Its successor has the versions that an erasure `spared`, or else those with no tombstone."""
    memory, kept = dossier.memory, spared or _unpurged(writer, dossier)
    found = tombstones.successor(dossier, kept, hides_earlier=bool(spared))
    if found and found.payload:
        found = replace(found, payload=loaded(found.payload))
    writer.purger.add([memory.uuid, name_of(PARTIAL, memory.uuid)], is_succeeded=bool(found))
    successors = _named(writer, found)
    if successors and not memory.key:
        keeper = successors[0].memory.uuid
        for merged in writer.locked_memories(writer.purger.merged_into([memory.uuid])):
            action: Action | Twin = "twin" if merged.status == "twin" else "merged"
            writer.change(merged, next_event(merged, action, None, merged_into=keeper))
    return successors


def _named(reader: Reader, found: Dossier | None) -> list[Dossier]:
    """A successor that has been purged in part hands on to the next, under another UUID."""
    if found is None:
        return []
    uuid = found.memory.uuid
    while reader.is_purged(uuid):
        if not _is_partial(reader, uuid):
            return []
        uuid = tombstones.successor_name(uuid, uuid)
    events = [replace(e, uuid=uuid) if e.action == "created" else e for e in found.events]
    return [replace(found, memory=replace(found.memory, uuid=uuid), events=tuple(events))]


def _is_partial(reader: Reader, uuid: str) -> bool:
    return reader.is_purged(name_of(PARTIAL, uuid))


def _unpurged(reader: Reader, dossier: Dossier) -> set[Text]:
    purged = reader.purger.among(name for name, _ in version_names(dossier))
    return tombstones.unpurged(dossier, purged)


def whole(reader: Reader, memory: Memory) -> Dossier:
    return cast(Dossier, next(reader.items(only={"memories": [memory.id]})))
