"""What a purge leaves behind, and what of a memory outlives it.

A tombstone is a UUID and nothing else, so two stores join theirs as sets. That of a memory is the
memory's own UUID. The others are digests, whose first eight digits tell their kind. They sort
first, so a store knows what a purge covered by the time that it hears of the memory.

A purge may cover only some versions of a memory: a key may have taken new values in a store that
was offline, or a memory may have passed from one user to another. The memory then goes all the
same, and its other versions become a new one, its successor. Every store derives that alike.
"""

import uuid
from collections.abc import Iterator
from dataclasses import astuple, replace
from hashlib import blake2b
from typing import NamedTuple

from robotmem.core.documents import canonical
from robotmem.core.history import applied, creation, dates, events_toward, replayed
from robotmem.core.labels import without_inherited
from robotmem.core.records import Dossier, Event, Sighting, Version

# One version of a memory. That only the versions with a tombstone go, of the memory that it names.
VERSION, PARTIAL = "00000000", "00000001"
# A session. That a user was erased, which is worth rewriting a store's files for.
SESSION, ERASURE = "00000002", "00000003"
# How the UUID of a successor begins. All that sorts from here on names a memory.
SUCCESSOR = "00000004"
_LINEAGE = 24
_SUPERSEDED = "a later value was purged"


def name_of(kind: str, *parts: object) -> str:
    return str(uuid.UUID(kind + blake2b(canonical(parts).encode(), digest_size=12).hexdigest()))


def lineage(memory_uuid: str) -> str:
    """How the UUIDs of all its successors begin, however many purges lie between."""
    first = memory_uuid if memory_uuid.startswith(SUCCESSOR) else name_of(SUCCESSOR, memory_uuid)
    return first[:_LINEAGE]


def successor_name(memory_uuid: str, *parts: object) -> str:
    return lineage(memory_uuid) + name_of(SUCCESSOR, *parts)[_LINEAGE:]


class Text(NamedTuple):
    """What tells the versions of a memory apart. Labels do not."""

    value: str
    content: str
    context: str

    @classmethod
    def of(cls, version: Version) -> "Text":
        return cls(version.value, version.content, canonical(version.context))


def version_names(dossier: Dossier) -> Iterator[tuple[str, Text]]:
    """The tombstones that its versions would have. A time in each keeps a guess from being tried.

    A version has one that also fits its copies, in a successor or in a twin's keeper. A key's
    value has another, which fits when it comes without the event that brought it.
    """
    memory = dossier.memory
    for event, date in _versions(dossier):
        text = Text.of(event.version)
        if memory.key:
            yield name_of(VERSION, memory.collection, memory.key, date, *text[:2]), text
            yield name_of(VERSION, memory.uuid, memory.created_at, text.value), text
        else:
            yield name_of(VERSION, memory.collection, memory.created_at, *text), text


def copy_names(dossier: Dossier) -> list[str]:
    """The tombstones of the versions that it may have from another memory.

    Its own are left out, or a purged value could not be learned again with the same date.
    """
    if not dossier.memory.uuid.startswith(SUCCESSOR):
        if not (noted := tuple(event for event in dossier.events if event.action == "noted")):
            return []
        dossier = replace(dossier, events=noted)
    return [name for name, _ in version_names(dossier)]


def successor(dossier: Dossier, kept: set[Text], hides_earlier: bool = False) -> Dossier | None:
    """The memory as if it had had only the versions in `kept`.

    With `hides_earlier`, a key whose current value goes is forgotten, and does not fall back.
    """
    memory = dossier.memory
    if not dossier.is_whole:  # It came with only the news. Of that, a key's new values are whole.
        kept = {t for t in kept if t.value in {seen.value for seen in dossier.sightings} - {""}}
    versions = [pair for pair in _versions(dossier) if Text.of(pair[0].version) in kept]
    if not versions:
        return None
    gone = [e.version for e, _ in _versions(dossier) if Text.of(e.version) not in kept]
    root, at = versions[0][0], memory.created_at
    own = Sighting(memory.uuid, memory.session_id, memory.position, at, memory.first_value)
    sightings = [own, *dossier.sightings]
    if memory.key:
        versions.sort(key=lambda pair: pair[1])
        root, at = versions[0]
        sightings = [seen for seen in sightings if seen.value in {text.value for text in kept}]
    seen = next((seen for seen in sightings if seen.value == root.version.value), None)
    version = without_inherited(root.version, gone)
    first = replace(
        memory,
        uuid=successor_name(seen.uuid if seen else "", at, astuple(version)),
        version=version,
        metadata={} if memory.key else memory.metadata,  # A thing's tells where it has been.
        first_value=version.value,
        session_id=seen.session_id if seen else None,
        position=seen.position if seen else 0,
        created_at=at,
    )
    first = applied(first, creation(first))
    # A key meets its twins anew.
    left_out = ("created", "twin", "unmerged") if memory.key else ("created",)
    events = [
        replace(event, at=max(event.at, at + 1), version=without_inherited(event.version, gone))
        for event in dossier.events
        if event is not root and event.action not in left_out and Text.of(event.version) in kept
    ]
    # The state that it ends in.
    goal = replace(memory, status="active", reason=None, merged_into=None)
    if Text.of(memory.version) not in kept:
        goal = replace(goal, version=versions[-1][0].version)
        goal = replace(goal, status="forgotten", reason=_SUPERSEDED) if hides_earlier else goal
    elif not (memory.key and memory.status == "twin"):
        goal = memory
    goal = replace(goal, version=without_inherited(goal.version, gone))
    events += events_toward(replayed(first, events), goal)
    return replace(
        dossier,
        memory=replayed(first, events),
        events=(creation(first), *events) if events else (),
        sightings=tuple(each for each in sightings if each is not seen),
        vector=dossier.vector if goal.version.content == memory.version.content else None,
        is_whole=True,
        derived=None,
    )


def _versions(dossier: Dossier) -> list[tuple[Event, int]]:
    """The events that brought a version, with their dates."""
    events = dossier.events or ((creation(dossier.memory),) if dossier.is_whole else ())
    dated = zip(events, dates(events), strict=True)
    return [pair for pair in dated if pair[0].action in ("created", "updated", "noted")]
