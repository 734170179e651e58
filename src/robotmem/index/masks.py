"""A `Selection` as one boolean for each row."""

from collections.abc import Callable
from functools import reduce
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.clocks import LATEST
from robotmem.core.filters import AllOf, AnyOf, Exists, Filter, Not, Test, reads_session, tests_in
from robotmem.index.columns import Mask, Presence, Values
from robotmem.index.contents import Contents
from robotmem.index.table import Key
from robotmem.search import Floats
from robotmem.search.finder import Selection, Sightings
from robotmem.storage.sql.feed import Feed


def selected(contents: Contents, feed: Feed, selection: Selection) -> Mask:
    codes, code = contents.collection.view, contents.collections.get(selection.collection, 2**30)
    mask: Mask = (np.abs(codes) if selection.with_merged else codes) == code
    if selection.session_key is not None:
        mask &= _seen_in(contents, lambda keys: keys == selection.session_key)
    if selection.seen_outside is not None:
        mask &= _seen_in(contents, lambda keys: keys != selection.seen_outside)
    if selection.since is not None:
        mask &= contents.last_seen.view >= selection.since
        ahead = np.flatnonzero(mask & (contents.last_seen.view > selection.horizon))
        mask[ahead] = contents.seen_by(feed, selection.horizon, ahead, LATEST) >= selection.since
    if selection.until is not None:
        mask &= _seen_within(contents, feed, selection.window)
    if selection.filter is not None:
        first, further = _passing(contents, feed, selection.filter)
        if further is not None:
            first[contents.memories.rows(contents.sightings.view[0][further])] = True
        mask &= first
    if minimum := selection.min_confidence:
        mask &= contents.confidence.view >= minimum
        safe = selection.decay.safe_from(max(contents.lowest_confidence, minimum), minimum)
        at = contents.accessed_at.view
        is_doubtful = (at < safe) | (at > selection.decay.believed[1])
        doubtful = np.flatnonzero(mask & is_doubtful)
        mask[doubtful] = confidence(contents, feed, selection, doubtful) >= minimum
    return mask


def columns_for(selection: Selection) -> list[Key]:
    tests = tests_in(selection.filter)
    return [(test.field, Presence if isinstance(test, Exists) else Values) for test in tests]


def sightings(contents: Contents, feed: Feed, selection: Selection, mask: Mask) -> Sightings:
    """Of the memories in `mask`, which is what `selection` selects."""
    ids, sessions, at, values = contents.sightings.view
    rows, created_at = contents.memories.rows(ids), contents.created_at.view
    first = mask & (contents.first_value.view == contents.value.view)
    further = mask.take(rows) & (values == contents.value.view.take(rows))
    if selection.since is not None or selection.until is not None:
        window = selection.window
        first &= (created_at >= window[0]) & (created_at <= window[1])
        further &= (at >= window[0]) & (at <= window[1])
    if selection.filter and reads_session(selection.filter):
        in_first, in_further = _passing(contents, feed, selection.filter)
        first, further = first & in_first, further & in_further
    firsts = contents.memories.ids.view, contents.session.view, created_at
    pairs = zip(firsts, (ids, sessions, at), strict=True)
    return Sightings(*(np.concatenate((one[first], other[further])) for one, other in pairs))


def confidence(contents: Contents, feed: Feed, selection: Selection, rows: NDArray[Any]) -> Floats:
    original: Floats = contents.confidence.view.take(rows)
    if not selection.decay.rate:
        return original
    return selection.confidence(
        contents.memories.ids.view.take(rows),
        original,
        contents.accessed_by(feed, selection.decay.believed[1], rows),
        contents.protected.view.take(rows),
    )


def _seen_within(contents: Contents, feed: Feed, window: tuple[int, int]) -> Mask:
    (first, last), created_at = window, contents.created_at.view
    seen: Mask = (created_at >= first) & (created_at <= last)
    ids, _, at, _ = contents.sightings.view
    seen[contents.memories.rows(ids[(at >= first) & (at <= last)])] = True
    seen[contents.memories.rows(feed.updated_within(window))] = True
    return seen


def _seen_in(contents: Contents, is_wanted: Callable[[NDArray[Any]], Mask]) -> Mask:
    seen = is_wanted(contents.session.view)
    ids, session_keys, *_ = contents.sightings.view
    seen[contents.memories.rows(ids[is_wanted(session_keys)])] = True
    return seen


def _passing(contents: Contents, feed: Feed, node: Filter) -> tuple[Mask, Mask | None]:
    """For each row's first sighting, and for each further one if its session matters."""
    verdicts: dict[Test, Mask] = {}
    for test in tests_in(node):
        table = contents.sessions if test.field.in_session else contents.memories
        if isinstance(test, Exists):
            verdicts[test] = table.column(feed.values, test.field, Presence).data.view
        else:
            verdicts[test] = table.column(feed.values, test.field, Values).passing(test)
    if not any(test.field.in_session for test in verdicts):
        return _combined(node, verdicts), None

    def in_sightings(rows: Any, session_keys: NDArray[Any]) -> Mask:
        sessions = contents.sessions.rows(session_keys)
        return _combined(
            node, {t: v[sessions if t.field.in_session else rows] for t, v in verdicts.items()}
        )

    ids, session_keys, *_ = contents.sightings.view
    further = in_sightings(contents.memories.rows(ids), session_keys)
    return in_sightings(slice(None), contents.session.view).copy(), further


def _combined(node: Filter, verdicts: dict[Test, Mask]) -> Mask:
    if isinstance(node, Not):
        return ~_combined(node.part, verdicts)
    if isinstance(node, AllOf | AnyOf):
        join = np.bitwise_and if isinstance(node, AllOf) else np.bitwise_or
        joined: Mask = reduce(join, map(_combined, node.parts, repeat(verdicts)))
        return joined
    return verdicts[node]
