"""`changes`, and `summarize` over time. Both read the values that keys have had."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from robotmem.calls.numbers import relevance
from robotmem.calls.past import decided, values_at
from robotmem.calls.runtime import Runtime
from robotmem.calls.selected import Selected, selecting
from robotmem.core import inputs, results
from robotmem.core.documents import canonical
from robotmem.core.filters import Filter
from robotmem.core.history import KNOWN_FROM
from robotmem.core.records import Memory, Version
from robotmem.core.things import DOUBTFUL, is_same_spot, is_thing, labels_of, not_asked_for
from robotmem.core.times import EARLIEST, iso
from robotmem.core.values import key_of
from robotmem.search.finder import window
from robotmem.store.contract import repeatable

_MOST_MATCHES = 10_000


class _Stay(NamedTuple):
    """A key with one of its values, from an instant on, and whether that passes the filter."""

    at: int
    memory: Memory
    passes: bool


def change_of(memory: Memory, before: Version | None, after: Version, at: int) -> results.Change:
    old, new = before.context if before else {}, after.context
    kind: Any = "changed" if is_same_spot(memory, old, new) else "moved"
    if before is None or (old.get("present") is False and new.get("present") is not False):
        kind = "appeared"
    elif new.get("present") is False and old.get("present") is not False:
        kind = "gone"
    return {
        "id": memory.id,
        "key": str(memory.key),
        "at": iso(at),
        "kind": kind,
        "before": old if before else None,
        "after": new,
        "before_text": before.content if before else None,
        "after_text": after.content,
    }


@repeatable
def changes(runtime: Runtime, asked: inputs.Narrowing) -> results.Changes:
    with selecting(runtime, asked.model_copy(update={"since": None, "until": None})) as selected:
        since, until = window(*asked.bounds(selected.selection.decay.now))
        found = [
            change_of(new.memory, old.memory.version if old else None, new.memory.version, new.at)
            for stays in _stays(selected, since, until, with_unchanged=False)
            for old, new in pairwise(stays)
            if new and (new.passes or (old and old.passes))
        ]
        found.sort(key=lambda change: change["at"])
        return {"changes": found, "unknown_paths": selected.unknown_paths(bool(found))}


@repeatable
def over_time(runtime: Runtime, asked: inputs.Summarizing, by_several: bool) -> results.Summarized:
    search, fields = relevance(runtime, asked, asked.query), [*(asked.by or ()), asked.path]
    anytime = asked.model_copy(update={"since": None, "until": None})
    ids = None
    if search:
        with selecting(runtime, anytime.model_copy(update={"context_filter": None})) as selected:
            found = selected.reader.memories(search(selected, _MOST_MATCHES))
        ids = {memory.id for memory in found} - not_asked_for(str(asked.query), found)
    with selecting(runtime, anytime) as selected:
        since, until = window(*asked.bounds(now := selected.selection.decay.now))
        spans: dict[str, list[tuple[Any, Any, int, int]]] = defaultdict(list)
        left_out = 0
        for stays in _stays(selected, since, until, with_unchanged=True):
            known = [stay for stay in stays if stay]
            last = max([now, *(stay.memory.last_seen for stay in known)])
            ends = [*(stay.at for stay in known[1:]), min(last, until)]
            for stay, end in zip(known, ends, strict=False):
                if stay.passes and (ids is None or stay.memory.id in ids):
                    reached = [values_at(stay.memory, field) if field else [1] for field in fields]
                    *by, value = (each[0] if len(each) == 1 else each or None for each in reached)
                    if None in by or not isinstance(value, int | float):
                        left_out += 1
                    else:  # A value that has only just begun still has a share.
                        spans[key_of(by)].append((by, value, max(end - stay.at, 1), end))
        for field in filter(None, () if spans else fields):
            selected.column(field)
        unknown = selected.unknown_paths(bool(spans))
    total = sum(row[2] for rows in spans.values() for row in rows)
    groups: list[results.Group] = []
    for rows in spans.values():
        by, time = rows[0][0], sum(row[2] for row in rows)
        mean = sum(value * span for _, value, span, _ in rows) / time if asked.path else None
        named = by if by_several else next(iter(by), None)
        last_seen = iso(max(row[3] for row in rows))
        counts: Any = {"count": len(rows), "weight": float(len(rows)), "last_seen": last_seen}
        shares = {"by": named, "share": time / total, "mean": mean, "low": None, "high": None}
        groups.append(shares | counts)
    groups.sort(key=lambda group: (group["share"], group["last_seen"]), reverse=True)
    return {"groups": groups, "left_out": left_out, "unknown_paths": unknown}


def _stays(
    selected: Selected, since: int, until: int, with_unchanged: bool
) -> Iterator[list[_Stay | None]]:
    """For each key: its value just before `since` or None, and then each that it took."""
    reader, selection = selected.reader, selected.selection
    earlier = reader.histories.past_values(selection.collection, since - 1)
    keys = reader.keys(selection.collection, seen_since=EARLIEST if with_unchanged else since)
    # What is left of the filter, once a value has decided its part, is asked of the store.
    ids = [key.id for key in keys]
    passing: dict[Filter | None, set[int]] = {}

    def stay(at: int, memory: Memory) -> _Stay:
        if (rest := selection.filter and decided(selection.filter, memory)) not in passing:
            passing[rest] = reader.claims.selected(ids, replace(selection, filter=rest))
        return _Stay(at, memory, memory.id in passing[rest])

    for key in keys:
        start, first = since, key if key.last_seen < since else earlier.get(key.id)
        if is_thinned := start <= (known := key.metadata.get(KNOWN_FROM, EARLIEST - 1)):
            start, first = known, None
        values = reader.histories.values(key, start, first.version if first else None)
        steps = [(at, replace(key, version=version)) for at, version in values if at <= until]
        if is_thinned and steps:  # What it changed from is no longer known.
            start, first = steps.pop(0)
        if key.status == "active" and start <= until and not _is_doubtful(key):
            later = (stay(*step) for step in _distinct(first, steps))
            yield [stay(start, first) if first else None, *later]


def _is_doubtful(memory: Memory) -> bool:
    """A name that the detector may have invented, or a move that was taken back."""
    return is_thing(memory.key) and memory.version.confidence == DOUBTFUL


def _distinct(last: Memory | None, steps: list[tuple[int, Memory]]) -> Iterator[tuple[int, Memory]]:
    """Two robots may each have recorded one state of a thing, in numbers of their own."""

    def said(memory: Memory) -> str:
        labels = labels_of(memory.version.context)
        plain = {name: value for name, value in labels.items() if type(value) in (str, bool)}
        return canonical([memory.version.content, plain])

    for at, memory in (step for step in steps if not _is_doubtful(step[1])):
        old, new = last.version.context if last else {}, memory.version.context
        is_same = last and is_thing(memory.key) and said(last) == said(memory)
        is_retold = old == new or old.get("since") != new.get("since")
        if not (is_same and is_retold and is_same_spot(memory, old, new)):
            yield at, memory
        last = memory
