"""A memory's state follows from its events, in order of time and then UUID.

So two stores that have the same events agree, in whatever order they received them. An
event's `at` is a logical time: its clock's, or just after the event before it if that is later.
"""

import uuid
from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace
from functools import reduce
from itertools import pairwise
from operator import attrgetter

from robotmem.core.documents import canonical
from robotmem.core.records import Action, Event, Memory, Noted, Twin, Version

_SAME_MOMENT = 1_000_000
# The reason of an update that says a key's value still holds, perhaps in more exact numbers. It is
# no change, and the next such update of that value takes its place.
REFINED = "seen again"
# In the metadata of a key whose history was thinned: the instant from which that is whole.
KNOWN_FROM = "known_from"
_order = attrgetter("at", "uuid")


def creation(memory: Memory) -> Event:
    """The first event of an unchanged memory. It is stored only once a second one follows."""
    return Event(memory.uuid, "created", memory.created_at, memory.version, dated=memory.created_at)


def next_event(
    memory: Memory,
    action: Action | Twin | Noted,
    now: int | None,
    *,
    version: Version | None = None,
    reason: str | None = None,
    merged_into: str | None = None,
    dated: int | None = None,
) -> Event:
    """An event that sorts after all that `memory` has, even if the clock went back.

    Without `now` it is a consequence of earlier events, and every store derives the same one.
    """
    at = max(now or 0, memory.updated_at + 1)
    version = version or memory.version
    if now is None:
        # Without links it has the name that a store of format 2 gave it.
        fields = (*astuple(version)[:-1], *version.replaces)
        held = canonical([action, at, reason, merged_into, dated, fields])
        # Leading zeros make it sort before, and so lose to, a user's event of the same instant.
        name = uuid.UUID(int=uuid.uuid5(uuid.UUID(memory.uuid), held).int >> 32)
    else:
        name, dated = uuid.uuid4(), at if at - now < _SAME_MOMENT else now
    return Event(str(name), action, at, version, reason, merged_into, dated)


def applied(memory: Memory, event: Event) -> Memory:
    memory = replace(memory, updated_at=event.at)
    live = replace(memory, status="active", reason=None, merged_into=None)
    match event.action, memory.status:
        case ("created", _) | ("updated", "active" | "merged" | "twin"):
            return replace(live, version=event.version)
        case "updated", "forgotten" if event.version.value != memory.version.value:
            return replace(live, version=event.version)  # What was forgotten was the former value.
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
    """`memory` as its history leaves it.

    A tail that begins with an update will do, if `memory` is the outcome of the history without
    some of that tail: an update sets all but being forgotten, and `memory` tells whether that
    outlasts the tail.
    """
    return reduce(applied, sorted(events, key=_order), memory)


def state_of(memory: Memory) -> tuple[object, ...]:
    return memory.version, memory.status, memory.reason, memory.merged_into


def events_toward(memory: Memory, goal: Memory) -> list[Event]:
    """The consequences that give `memory` the state of `goal`."""
    events = []
    if memory.version != goal.version:
        events.append(next_event(memory, "updated", None, version=goal.version))
        memory = applied(memory, events[-1])
    if state_of(memory) != state_of(goal):
        action: Action | Twin = "restored" if goal.status == "active" else goal.status
        keeper = goal.merged_into
        events.append(next_event(memory, action, None, reason=goal.reason, merged_into=keeper))
    return events


def dates(events: Sequence[Event]) -> list[int]:
    """When each of a memory's events happened. A consequence goes by the clock of its cause."""
    found, error = [], 0
    for event in events:
        error = error if event.dated is None else event.dated - event.at
        found.append(event.at + error)
    return found


def restatements(events: Iterable[Event], before: Version | None) -> list[int]:
    """When the text or context was changed. New labels alone do not say that it holds today."""
    found = []
    for event in sorted(events, key=_order):
        new = event.version
        if event.reason == REFINED and event.action != "forgotten":
            found += [event.dated or event.at]
        elif event.action == "updated" and event.dated is not None and before:
            is_same = (new.content, new.context) == (before.content, before.context)
            found += [event.dated] * (not is_same)
        before = new if event.action in ("created", "updated") else before
    return found


def as_told(events: Sequence[Event]) -> list[tuple[Event, int]]:
    """With their dates. A key's earlier values stand where they belong, before the current one."""
    dated = list(zip(events, dates(events), strict=True))
    told = [pair for pair in dated if pair[0].action != "noted"]
    known = {(event.version.value, at) for event, at in told}
    for event, at in dated:
        if (event.version.value, at) not in known:
            place = bisect(told, at, hi=len(told) - 1, key=lambda pair: pair[1])
            told.insert(place, (replace(event, action="updated"), at))
    return told[:1] + [
        (new, at)
        for (old, _), (new, at) in pairwise(told)
        if (new.action, new.reason, new.version.value) != ("updated", REFINED, old.version.value)
    ]


def values_since(
    events: list[Event], seen: list[tuple[int, Version]], start: int, first: Version | None
) -> list[tuple[int, Version]]:
    """Each version that a key took from `start` on, and when. `first` is what it had before.

    `seen` are its sightings, which show where a value was back after one that was told late.
    """
    dated = zip(dates(events), events, strict=True)
    steps = [(at, e.version, e) for at, e in dated if e.action in ("created", "updated", "noted")]
    told = {(new.value, at // _SAME_MOMENT - back) for at, new, _ in steps for back in (0, 1)}
    again = [(at, new, None) for at, new in seen if (new.value, at // _SAME_MOMENT) not in told]
    found = [(start, first)]
    for at, new, event in sorted([*steps, *again], key=lambda step: step[0]):
        since, old = found[-1]
        if old and old.value == new.value and (not event or event.reason == REFINED):
            found[-1] = since, new if event else old
        elif at >= start and (not old or (old.content, old.context) != (new.content, new.context)):
            found.append((at, new))
    return [(at, version) for at, version in found[1:] if version]
