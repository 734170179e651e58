"""Carrying out a purge, whether it was asked for here or has come from another store."""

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


class Purge:
    """Within one transaction. A method that returns a number says how many memories went."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        # They are yet to be added. One with an id takes that over.
        self.successors: list[Dossier] = []

    def delete(self, ids: Sequence[int], kept: Mapping[int, set[Text]]) -> int:
        """These memories and all that they stand for, but for the versions in `kept`."""
        writer, count, succeeded = self._writer, 0, []
        while memories := writer.locked_memories(ids):
            names = [memory.uuid for memory in memories]
            names += imported.tombstones(writer, [m for m in memories if not kept.get(m.id)])
            for memory in (m for m in memories if m.key or m.updated_at != m.created_at):
                dossier, spared = whole(writer, memory), kept.get(memory.id, set())
                names += [name for name, text in version_names(dossier) if text not in spared]
                if spared:
                    self._replace(dossier, spared)
                # It may have values elsewhere that nobody here has seen. But those that were
                # pruned here have no tombstone, and would pass for such.
                elif memory.key and KNOWN_FROM not in memory.metadata:
                    names.append(name_of(PARTIAL, memory.uuid))
            writer.purger.add(names)
            count += len(memories)
            ids = writer.purger.merged_into(m.uuid for m in memories if not kept.get(m.id))
            succeeded += [m.uuid for m in memories if kept.get(m.id)]
        self.follow_keepers(succeeded)
        return count

    def follow(self, memory: Memory) -> bool:
        """For a memory whose tombstone has come. False if it must wait to `leave_data`."""
        writer = self._writer
        if not self._is_partial(memory.uuid):
            writer.purger.add([memory.uuid])
        elif self._unpurged(dossier := whole(writer, memory)) or not memory.perception_type:
            self._replace(dossier)
        else:  # It lives on in a version that this store lacks, perhaps in one without its data.
            return False
        return True

    def leave_data(self, uuid: str) -> None:
        """Purges such a memory, once its successor has come."""
        writer, memory = self._writer, self._writer.memory_by_uuid(uuid)
        if memory and (payload := writer.payloads.whole(memory.id)):
            for heir in writer.locked_memories(writer.purger.successors_at(memory.created_at)):
                if heir.uuid.startswith(tombstones.lineage(uuid)):
                    writer.add_missing_payload(heir.id, payload)
        writer.purger.add([uuid])

    def take_news(self, incoming: Dossier) -> None:
        """What stays of a memory that comes from a store which has not heard of its purge."""
        if self._is_partial(incoming.memory.uuid):
            incoming = replace(incoming, memory=replace(incoming.memory, id=0))
            if found := tombstones.successor(incoming, self._unpurged(incoming)):
                self._add(found)

    def has_copy_in(self, dossier: Dossier) -> bool:
        return bool(self._writer.purger.among(tombstones.copy_names(dossier)))

    def follow_copies(self, ids: Sequence[int]) -> int:
        """For memories that may hold copies of purged versions."""
        uuids = []
        for memory in (m for each in ids for m in self._writer.locked_memories([each])):
            if self.has_copy_in(dossier := whole(self._writer, memory)):
                uuids.append(memory.uuid)
                self._replace(dossier)
        return len(uuids) + self.follow_keepers(uuids)

    def follow_keepers(self, keepers: Iterable[str]) -> int:
        """What is merged into these purged memories goes too."""
        writer, count = self._writer, 0
        while merged := writer.locked_memories(writer.purger.merged_into(keepers)):
            count, keepers = count + len(merged), [memory.uuid for memory in merged]
            for twin in (memory for memory in merged if memory.key):
                self._replace(whole(writer, twin))
            writer.purger.add(keepers)
        return count

    def _replace(self, dossier: Dossier, spared: set[Text] | None = None) -> None:
        """Its successor has the versions that an erasure `spared`, or those with no tombstone."""
        writer, memory = self._writer, dossier.memory
        found = tombstones.successor(dossier, spared or self._unpurged(dossier), bool(spared))
        if found and found.payload:
            found = replace(found, payload=loaded(found.payload))
        writer.purger.add([memory.uuid, name_of(PARTIAL, memory.uuid)], is_succeeded=bool(found))
        if found and (keeper := self._add(found)) and not memory.key:
            for merged in writer.locked_memories(writer.purger.merged_into([memory.uuid])):
                action: Action | Twin = "twin" if merged.status == "twin" else "merged"
                writer.change(merged, next_event(merged, action, None, merged_into=keeper))

    def _add(self, found: Dossier) -> str | None:
        """Its UUID. A successor that has been purged in part hands on to the next."""
        uuid = found.memory.uuid
        while self._writer.is_purged(uuid):
            if not self._is_partial(uuid):
                return None
            uuid = tombstones.successor_name(uuid, uuid)
        events = tuple(replace(e, uuid=uuid) if e.action == "created" else e for e in found.events)
        memory = replace(found.memory, uuid=uuid)
        self.successors.append(replace(found, memory=memory, events=events))
        return uuid

    def _is_partial(self, uuid: str) -> bool:
        return self._writer.is_purged(name_of(PARTIAL, uuid))

    def _unpurged(self, dossier: Dossier) -> set[Text]:
        """Its versions without a tombstone. A key's value goes with all its corrections."""
        named = list(version_names(dossier))
        purged = self._writer.purger.among(name for name, _ in named)
        gone = {text for name, text in named if name in purged}
        values = {text.value for text in gone} - {""}
        return {text for _, text in named if text not in gone and text.value not in values}


def whole(reader: Reader, memory: Memory) -> Dossier:
    return cast(Dossier, next(reader.items(only={"memories": [memory.id]})))
