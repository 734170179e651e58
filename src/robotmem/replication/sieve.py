"""Keeping a sync from bringing back what this store has pruned."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from robotmem.core.records import Dossier, Item, Purged, Session
from robotmem.storage.contract import Store
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer


def without_pruned(
    reader: Reader, items: Sequence[Item | None], is_last_chance: bool
) -> list[Item | None]:
    """With None in the place of what stays out. After `is_last_chance`, no keeper is to come."""
    pruner = reader.pruner
    sessions = {item.id for item in items if isinstance(item, Session)}
    dossiers = [item for item in items if isinstance(item, Dossier)]
    uuids = {dossier.memory.uuid for dossier in dossiers}
    keepers = {d.memory.merged_into for d in dossiers if d.memory.merged_into}
    named = {d.memory.session_id for d in dossiers if d.memory.session_id}
    named |= {s.session_id for d in dossiers for s in d.sightings if s.session_id}
    seen = {s.uuid for dossier in dossiers for s in dossier.sightings}
    pruned = pruner.were_pruned(sessions | uuids | keepers | seen)
    known = pruner.present("memories", "uuid", uuids | keepers)
    known |= pruner.present("purged", "uuid", keepers)
    episodes = {None, *(sessions - pruned), *pruner.present("sessions", "id", sessions | named)}

    # One that comes in part was sent whole before. So it was pruned, even if its mark has gone.
    out = uuids - {
        d.memory.uuid for d in dossiers if d.is_whole and d.memory.session_id in episodes
    }
    out = (out | pruned | (keepers - uuids if is_last_chance else set())) - known
    while more := {d.memory.uuid for d in dossiers if d.memory.merged_into in out} - out - known:
        out |= more

    def sifted(item: Item | None) -> Item | None:
        if isinstance(item, Session):
            return item if item.id in episodes else None
        if not isinstance(item, Dossier):
            return item
        if item.memory.uuid in out or item.memory.merged_into in out:
            return None
        if not (item.is_whole or item.memory.uuid in known):  # It comes whole too, as a keeper.
            return None
        kept = (s for s in item.sightings if s.session_id in episodes and s.uuid not in pruned)
        return replace(item, sightings=tuple(kept))

    return list(map(sifted, items))


def with_keepers(source: Reader, items: Iterable[Item], target: Store) -> Iterator[Item]:
    """A pruned lesson that is learned again comes back, whole, since its twin needs it."""
    for item in items:
        if isinstance(item, Dossier) and item.events and target.read(partial(_needs_rest, item)):
            (whole,) = source.items(only={"memories": [item.memory.id]})
            item = replace(cast(Dossier, whole), payload=item.payload)
        if isinstance(item, Dossier) and (keeper := item.memory.merged_into):
            is_needed = target.read(partial(_needs_keeper, item))
            if is_needed and (found := source.memory_by_uuid(keeper)):
                ids, keys = source.survey.with_what_they_need({found.id})
                needed = list(source.items(only={"memories": list(ids), "sessions": list(keys)}))
                names = [
                    n.memory.uuid if isinstance(n, Dossier) else n.id
                    for n in needed
                    if not isinstance(n, Purged)
                ]
                target.write(partial(_unmark, names))
                yield from needed
        yield item


def _needs_rest(dossier: Dossier, reader: Reader) -> bool:
    """One that was edited comes back if nothing here says that it was pruned.

    If it is back already, it may lack the events that were sent while it was away.
    """
    uuid, first = dossier.memory.uuid, dossier.events[0]
    if dossier.is_whole:
        return False
    if local := reader.memory_by_uuid(uuid):
        return first.action == "updated" and reader.histories.tail(local.id, first) is None
    return not reader.pruner.were_pruned([uuid])


def _needs_keeper(dossier: Dossier, reader: Reader) -> bool:
    memory = dossier.memory
    if reader.memory_by_uuid(memory.merged_into or ""):
        return False
    is_new = dossier.is_whole and not reader.pruner.were_pruned(
        filter(None, (memory.uuid, memory.session_id))
    )
    return is_new or reader.memory_by_uuid(memory.uuid) is not None


def _unmark(names: list[str], writer: Writer) -> None:
    writer.pruner.unmark(names)
