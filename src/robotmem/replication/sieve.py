"""Keeping a sync from bringing back what this store has pruned."""

from collections.abc import Sequence
from dataclasses import replace

from robotmem.core.records import Dossier, Item, Session
from robotmem.storage.sql.reader import Reader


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
    pruned = pruner.were_pruned(sessions | uuids | keepers)
    known = pruner.present("memories", "uuid", uuids | keepers)
    known |= pruner.present("purged", "uuid", keepers)
    episodes = {None, *(sessions - pruned), *pruner.present("sessions", "id", sessions | named)}

    # One that comes in part was sent whole before. So it was pruned, even if its mark has gone.
    out = {
        dossier.memory.uuid
        for dossier in dossiers
        if not dossier.is_whole or dossier.memory.session_id not in episodes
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
        return replace(item, sightings=tuple(s for s in item.sightings if s.session_id in episodes))

    return list(map(sifted, items))
