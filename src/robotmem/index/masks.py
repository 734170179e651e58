"""A `Selection` as one boolean for each row."""

from collections.abc import Callable
from functools import reduce
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.filters import AllOf, AnyOf, Exists, Filter, Not, Test, tests_in
from robotmem.index.columns import Mask, Presence, Values
from robotmem.index.contents import Contents
from robotmem.search.evidence import Floats
from robotmem.search.selection import Selection
from robotmem.storage.sql.feed import Feed


def selected(contents: Contents, feed: Feed, selection: Selection) -> Mask:
    mask: Mask = contents.collection.view == contents.collections.get(selection.collection, -1)
    if selection.session_key is not None:
        mask &= _seen_in(contents, lambda keys: keys == selection.session_key)
    if selection.seen_outside is not None:
        mask &= _seen_in(contents, lambda keys: keys != selection.seen_outside)
    if selection.since is not None:
        mask &= contents.last_seen.view >= selection.since
    if selection.until is not None:
        mask &= _seen_within(contents, feed, selection.window)
    if selection.filter is not None:
        mask &= _passing(contents, feed, selection.filter)
    if minimum := selection.min_confidence:
        mask &= contents.confidence.view >= minimum
        safe = selection.decay.safe_from(max(contents.lowest_confidence, minimum), minimum)
        at = contents.accessed_at.view
        is_doubtful = (at < safe) | (at > selection.decay.believed[1])
        doubtful = np.flatnonzero(mask & is_doubtful)
        mask[doubtful] = confidence(contents, feed, selection, doubtful) >= minimum
    return mask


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
    ids, _, at = contents.sightings.view
    seen[contents.memories.rows(ids[(at >= first) & (at <= last)])] = True
    seen[contents.memories.rows(feed.updated_within(window))] = True
    return seen


def _seen_in(contents: Contents, is_wanted: Callable[[NDArray[Any]], Mask]) -> Mask:
    seen = is_wanted(contents.session.view)
    ids, session_keys, _ = contents.sightings.view
    seen[contents.memories.rows(ids[is_wanted(session_keys)])] = True
    return seen


def _passing(contents: Contents, feed: Feed, node: Filter) -> Mask:
    verdicts: dict[Test, Mask] = {}
    for test in tests_in(node):
        table = contents.sessions if test.field.in_session else contents.memories
        if isinstance(test, Exists):
            verdicts[test] = table.column(feed, test.field, Presence).data.view
        else:
            verdicts[test] = table.column(feed, test.field, Values).passing(test)
    if not any(test.field.in_session for test in verdicts):
        return _combined(node, verdicts)

    def in_sightings(rows: Any, session_keys: NDArray[Any]) -> Mask:
        sessions = contents.sessions.rows(session_keys)
        return _combined(
            node, {t: v[sessions if t.field.in_session else rows] for t, v in verdicts.items()}
        )

    mask = in_sightings(slice(None), contents.session.view)
    ids, session_keys, _ = contents.sightings.view
    rows = contents.memories.rows(ids)
    mask[rows[in_sightings(rows, session_keys)]] = True
    return mask


def _combined(node: Filter, verdicts: dict[Test, Mask]) -> Mask:
    if isinstance(node, Not):
        return ~_combined(node.part, verdicts)
    if isinstance(node, AllOf | AnyOf):
        join = np.bitwise_and if isinstance(node, AllOf) else np.bitwise_or
        joined: Mask = reduce(join, map(_combined, node.parts, repeat(verdicts)))
        return joined
    return verdicts[node]
