"""A memory's state follows from its events, in order of time and then UUID.

So two stores that have the same events agree, in whatever order they received them.
"""

import uuid
from collections.abc import Iterable
from dataclasses import astuple, replace
from functools import reduce

from robotmem.core.documents import canonical
from robotmem.core.records import Action, Event, Memory, Twin, Version


def creation(memory: Memory) -> Event:
    """The first event of an unchanged memory. It is stored only once a second one follows."""
    return Event(memory.uuid, "created", memory.created_at, memory.version)


def next_event(
    memory: Memory,
    action: Action | Twin,
    now: int | None,
    *,
    version: Version | None = None,
    reason: str | None = None,
    merged_into: str | None = None,
) -> Event:
    """An event that sorts after all that `memory` has, even if the clock went back.

    Without `now` it is a consequence of earlier events, and every store derives the same one.
    """
    at = max(now or 0, memory.updated_at + 1)
    version = version or memory.version
    if now is None:
        held = canonical([action, at, reason, merged_into, astuple(version)])
        # Leading zeros make it sort before, and so lose to, a user's event of the same instant.
        name = uuid.UUID(int=uuid.uuid5(uuid.UUID(memory.uuid), held).int >> 32)
    else:
        name = uuid.uuid4()
    return Event(str(name), action, at, version, reason, merged_into)


def applied(memory: Memory, event: Event) -> Memory:
    memory = replace(memory, updated_at=event.at)
    live = replace(memory, status="active", reason=None, merged_into=None)
    match event.action, memory.status:
        case ("created", _) | ("updated", "active" | "merged" | "twin"):
            return replace(live, version=event.version)
        case "updated", "forgotten":
            return replace(memory, version=event.version)
        case "forgotten", _:
            return replace(live, status="forgotten", reason=event.reason)
        case (("merged" | "twin" as status), "active" | "merged" | "twin"):
            return replace(live, status=status, merged_into=event.merged_into)
        case ("restored", _) | ("unmerged", "merged" | "twin"):
            return live
    return memory


def replayed(memory: Memory, events: Iterable[Event]) -> Memory:
    """`memory` as the whole of its history leaves it."""
    return reduce(applied, sorted(events, key=lambda event: (event.at, event.uuid)), memory)
