"""Which rows a `Selection` selects. What a filter has selected is kept, and follows the rows."""

from collections.abc import Callable
from functools import reduce
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.core.filters import AllOf, AnyOf, Exists, Filter, Not, Test, reads_session, tests_in
from robotmem.core.times import LATEST
from robotmem.index.arrays import Subset
from robotmem.index.columns import Mask, Presence, Values
from robotmem.index.contents import Contents
from robotmem.search.finder import Selection
from robotmem.store.sql.feed import Feed

_MOST_KEPT, _MOST_KEPT_BYTES = 256, 12 << 20


def selected(contents: Contents, feed: Feed, selection: Selection) -> Subset:
    """Its arrays must not be changed."""
    key = selection.collection, selection.with_merged, selection.filter
    subset, masks = contents.subsets.get(key), []
    if subset is None and selection.filter and reads_session(selection.filter):
        # A session's values change under its rows, so they are looked at in each call.
        first, further = passing(contents, feed, selection.filter)
        first[contents.memories.rows(contents.sightings.view[0][further])] = True
        masks.append(first)
        subset = contents.subsets.get(key := (*key[:2], None))
    if subset is None or subset.stamp != (len(contents.collection.view), len(contents.retired)):
        subset = _caught_up(contents, feed, key)
    if selection.session_key is not None:
        masks.append(_seen_in(contents, lambda keys: keys == selection.session_key))
    if selection.seen_outside is not None:
        masks.append(_seen_in(contents, lambda keys: keys != selection.seen_outside))
    if selection.since is not None:
        masks.append(_seen_since(contents, feed, selection.since, selection.horizon))
    if selection.until is not None:
        masks.append(_seen_within(contents, feed, selection.window))
    if not (masks or selection.min_confidence):
        return subset
    mask = reduce(np.bitwise_and, masks, subset.mask)
    if minimum := selection.min_confidence:
        mask = mask & (contents.confidence.view >= minimum)
        safe = selection.decay.safe_from(max(contents.lowest_confidence, minimum), minimum)
        at = contents.accessed_at.view
        doubtful = np.flatnonzero(mask & ((at < safe) | (at > selection.decay.believed[1])))
        mask[doubtful] = contents.confidence_now(feed, selection, doubtful) >= minimum
    return Subset(mask)


def _caught_up(contents: Contents, feed: Feed, key: tuple[str, bool, Filter | None]) -> Subset:
    """A row never changes, so only the new ones are tested, and the retired ones dropped."""
    (collection, with_merged, wanted), kept = key, contents.subsets
    known = kept.pop(key, None) or Subset(np.zeros(0, bool), (0, len(contents.retired)))
    tested, dropped = known.stamp
    codes = contents.collection.view[tested:]
    new = (np.abs(codes) if with_merged else codes) == contents.collections.get(collection, 2**30)
    if wanted is not None:
        new &= _combined(wanted, _verdicts(contents, feed, wanted, tested))
    mask = np.concatenate((known.mask, new))
    mask[contents.retired[dropped:]] = False
    while len(kept) >= max(min(_MOST_KEPT, _MOST_KEPT_BYTES // len(mask)), 4):
        del kept[next(iter(kept))]
    kept[key] = subset = Subset(mask, (len(mask), len(contents.retired)))
    return subset


def passing(contents: Contents, feed: Feed, node: Filter) -> tuple[Mask, Mask]:
    """For a filter that reads sessions: each row's first sighting, and each further one."""
    verdicts = _verdicts(contents, feed, node, 0)

    def in_sightings(rows: Any, session_keys: NDArray[Any]) -> Mask:
        sessions = contents.sessions.rows(session_keys)
        return _combined(
            node, {t: v[sessions if t.field.in_session else rows] for t, v in verdicts.items()}
        )

    ids, session_keys, *_ = contents.sightings.view
    further = in_sightings(contents.memories.rows(ids), session_keys)
    return in_sightings(slice(None), contents.session.view).copy(), further


def _verdicts(contents: Contents, feed: Feed, node: Filter, start: int) -> dict[Test, Mask]:
    """For each test, whether each row from `start` on passes."""
    verdicts: dict[Test, Mask] = {}
    for test in tests_in(node):
        table = contents.sessions if test.field.in_session else contents.memories
        if isinstance(test, Exists):
            verdicts[test] = table.column(feed.values, test.field, Presence).data.view[start:]
        else:
            verdicts[test] = table.column(feed.values, test.field, Values).passing(test, start)
    return verdicts


def _combined(node: Filter, verdicts: dict[Test, Mask]) -> Mask:
    if isinstance(node, Not):
        return ~_combined(node.part, verdicts)
    if isinstance(node, AllOf | AnyOf):
        join = np.bitwise_and if isinstance(node, AllOf) else np.bitwise_or
        joined: Mask = reduce(join, map(_combined, node.parts, repeat(verdicts)))
        return joined
    return verdicts[node]


def _seen_since(contents: Contents, feed: Feed, since: int, horizon: int) -> Mask:
    seen: Mask = contents.last_seen.view >= since
    if contents.latest_seen > horizon:
        ahead = np.flatnonzero(seen & (contents.last_seen.view > horizon))
        seen[ahead] = contents.seen_by(feed, horizon, ahead, LATEST) >= since
    return seen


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
