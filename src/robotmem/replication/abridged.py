"""A sync sends a memory without what the other store was sent before. Here that store has a say."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from robotmem.core.records import Dossier, Item
from robotmem.storage.contract import Store
from robotmem.storage.sql.reader import Reader


def fitted_to(target: Store, source: Reader, items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        if isinstance(item, Dossier) and _depends_on_target(item):
            item = target.read(partial(_fitted, item, source))
        yield item


def _depends_on_target(dossier: Dossier) -> bool:
    if dossier.memory.key:
        return bool(dossier.sightings) and not dossier.is_whole
    return bool(dossier.events) and dossier.payload is not None


def _fitted(dossier: Dossier, source: Reader, target: Reader) -> Dossier:
    theirs = target.memory_by_uuid(dossier.memory.uuid)
    if theirs is None:
        return dossier
    if theirs.key:
        # They must be able to tell whether the news was written in knowledge of their value.
        tips = target.histories.tips(theirs) - {seen.uuid for seen in dossier.sightings}
        shared = source.histories.sightings_among(dossier.memory.id, list(tips))
        return replace(dossier, sightings=(*shared, *dossier.sightings))
    if target.payloads.exists(theirs.id):
        return replace(dossier, payload=None, is_whole=False)
    return dossier
