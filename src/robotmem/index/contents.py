"""All that the index holds, and how a store's changes reach it."""

from collections.abc import Sequence
from itertools import compress, count
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robotmem.index.arrays import DynamicArray, Subset
from robotmem.index.columns import Table
from robotmem.index.postings import Postings
from robotmem.index.saved import WORTH_SAVING, Checkpoint
from robotmem.index.vectors import RowVectors
from robotmem.search import Floats
from robotmem.search.finder import Selection
from robotmem.search.ranking import crowd_of, situation_of
from robotmem.store.sql.connection import Cursor
from robotmem.store.sql.feed import Changes, Entries, Feed
from robotmem.store.sql.reader import State

_SAVINGS_FOR_A_DOUBLING = 50
# What it costs to apply an access, a session or a sighting, in rows.
_SMALL_CHANGE = 0.1


class Contents:
    """The active and the merged memories as of `cursor`. Putting a memory twice does no harm."""

    KEPT = (
        *("cursor", "memories", "sessions", "postings", "vectors", "collections", "size"),
        *("merged", "lengths", "mean_length", "lowest_confidence", "_latest_access", "collection"),
        *("session", "previous", "confidence", "protected", "created_at", "accessed_at"),
        *("last_seen", "value", "first_value", "text_length", "situation", "crowd", "following"),
        *("crowd_tag", "sightings", "latest_seen", "perceptions"),
    )

    def __init__(self, state: State, expected: int) -> None:
        self.state = state
        self.cursor: Cursor | None = None
        self.memories, self.sessions = Table(), Table()
        self.postings = Postings()
        self.vectors = RowVectors(state.model.dimension, 4 * expected) if state.model else None
        self.collections: dict[str, int] = {}
        self.size = self.merged = 0
        # By collection, how many terms its active memories have.
        self.lengths, self.mean_length = DynamicArray(np.int64), 1.0
        self.lowest_confidence = 1.0
        self._latest_access = self.latest_seen = 0
        self.checkpoint: Checkpoint | None = None
        # What it costs a new process to catch up from the saved index, in rows.
        self.unsaved = 0.0
        # What filters have selected, and the rows that were retired, for those to catch up with.
        self.subsets: dict[Any, Subset] = {}
        self.retired: list[int] = []

        # By row. A retired row's id and `collection` are 0. A merged memory's `collection` is
        # negated, and it has no terms.
        self.collection = DynamicArray(np.int32)
        self.session, self.previous = DynamicArray(np.int64), DynamicArray(np.int64)
        self.confidence, self.protected = DynamicArray(np.float64), DynamicArray(bool)
        self.created_at, self.accessed_at = DynamicArray(np.int64), DynamicArray(np.int64)
        self.last_seen = DynamicArray(np.int64)
        self.value, self.first_value = DynamicArray(np.int64), DynamicArray(np.int64)
        self.text_length, self.situation = DynamicArray(np.int32), DynamicArray(np.uint64)
        # The tag is the crowd's lowest bits, which are quicker to scan.
        self.crowd, self.crowd_tag = DynamicArray(np.int64), DynamicArray(np.uint16)
        self.perceptions = DynamicArray(np.intp)  # Their rows.
        # By memory id.
        self.following = DynamicArray(np.int64)
        # For each further sighting: the memory's id, its session's key, the time and the value.
        self.sightings = DynamicArray(np.int64, (4, 0))
        nothing = 0, "", "", 0, 0, 1, False, 0, 0, 0, "", "", None, "", "", False
        self._append(Entries._make([each] for each in nothing))
        self.collection.view[0] = self.merged = 0
        self.collections.clear()
        self._settled_at = 0, 0

    def serves(self, state: State) -> bool:
        """Whether they can catch up with a store in this state, and are worth it."""
        is_mostly_retired = len(self.collection.view) > 2 * (self.size + self.merged) + 10_000
        return self.state == state and not is_mostly_retired

    @property
    def most_unsaved(self) -> int:
        return max(WORTH_SAVING, self.size // _SAVINGS_FOR_A_DOUBLING)

    @property
    def is_outgrown(self) -> bool:
        """Whether most rows have come since they were settled."""
        return len(self.memories.ids.view) > 2 * self.postings.settled_rows

    def settle(self) -> None:
        """Into the form that is quickest to search, and that is saved."""
        if self._settled_at != (stamp := (len(self.memories), len(self.retired))):
            self.postings.settle(np.flatnonzero(self.collection.view > 0), self.mean_length)
            if self.vectors:
                self.vectors.settle()
            self._settled_at = stamp

    def confidence_now(self, feed: Feed, selection: Selection, rows: NDArray[Any]) -> Floats:
        original: Floats = self.confidence.view.take(rows)
        if not selection.decay.rate:
            return original
        return selection.confidence(
            self.memories.ids.view.take(rows),
            original,
            self.accessed_by(feed, selection.decay.believed[1], rows),
            self.protected.view.take(rows),
        )

    def accessed_by(self, feed: Feed, horizon: int, rows: NDArray[Any]) -> NDArray[np.int64]:
        """As `Feed.accessed_by`, which is asked only about accesses from the future."""
        at: NDArray[np.int64] = self.accessed_at.view.take(rows)
        if self._latest_access > horizon and len(ahead := np.flatnonzero(at > horizon)):
            at[ahead] = feed.accessed_by(horizon, self.memories.ids.view[rows[ahead]].tolist())
        return at

    def seen_by(
        self, feed: Feed, horizon: int, rows: NDArray[Any], otherwise: int
    ) -> NDArray[np.int64]:
        """As `Feed.seen_by`, likewise."""
        at: NDArray[np.int64] = self.last_seen.view.take(rows)
        if len(ahead := np.flatnonzero(at > horizon)):
            at[ahead] = feed.seen_by(
                horizon, self.memories.ids.view[rows[ahead]].tolist(), otherwise
            )
        return at

    def put(self, entries: Entries) -> None:
        self._retire(entries.id)
        self.unsaved += len(entries.id)
        is_kept = [status in ("active", "merged") for status in entries.status]
        kept = Entries._make(list(compress(column, is_kept)) for column in entries)
        if kept.id:
            self._append(kept)
            self.memories.append(kept.id)

    def read_again(self, feed: Feed, ids: list[int]) -> None:
        """For memories that are gone, or have lost a sighting or their session."""
        self.following.view[self.previous.view[self.memories.rows(ids)]] = 0
        self._retire(ids)
        if ids and (entries := feed.entries(ids)):
            self.put(entries)
            sightings = self.sightings.view
            self.sightings.assign(sightings[:, ~np.isin(sightings[0], ids)])
            self._add_sightings(feed.sightings_of(ids))
        self._post()

    def finish(self, changes: Changes, cursor: Cursor) -> None:
        """Applies all of `changes` but the edited memories, which were `put` before."""
        if changes.purged:
            self._retire(changes.purged)
        if changes.accessed:
            ids, times = zip(*changes.accessed, strict=True)
            np.maximum.at(self.accessed_at.view, self.memories.rows(ids), times)
            self._latest_access = max(self._latest_access, *times)
        if changes.sessions:
            self.sessions.append(changes.sessions)
        self._add_sightings(changes.sightings)
        self._post()
        self.cursor = cursor
        small = len(changes.accessed) + len(changes.sessions) + len(changes.sightings)
        self.unsaved += _SMALL_CHANGE * small
        if self.checkpoint:
            self.checkpoint.cursor = cursor

    def _post(self) -> None:
        """Makes the new rows searchable."""
        self.mean_length = int(self.lengths.view.sum()) / max(self.size, 1) or 1.0
        # Only a loader brings so many rows. With few in all, a call can afford it too.
        if self.is_outgrown and len(self.memories) < max(WORTH_SAVING, 2 * len(self.postings)):
            self.settle()
        self.postings.post(self.size)

    def _add_sightings(self, sightings: list[tuple[int, int, int, str]]) -> None:
        if sightings:
            *columns, values = zip(*sightings, strict=True)
            self.sightings.extend(seen := np.array([*columns, _numbered(values)]))
            np.maximum.at(self.last_seen.view, self.memories.rows(seen[0]), seen[2])
            self.latest_seen = max(self.latest_seen, int(seen[2].max()))

    def _append(self, new: Entries) -> None:
        active = [status == "active" for status in new.status]
        searched = (list(map(mul, terms, active)) for terms in (new.text_terms, new.context_terms))
        lengths, first_row = self.postings.extend(*searched), len(self.collection)
        if self.vectors:
            self.vectors.extend(new.vector, first_row)
        self.perceptions.extend(list(compress(count(first_row), new.is_perception)))
        codes = self.collections
        named = np.array([codes.setdefault(name, len(codes) + 1) for name in new.collection])
        self.collection.extend(np.where(active, named, -named))
        self.value.extend(_numbered(new.value))
        self.first_value.extend(_numbered(new.first_value))
        self.lengths.grow_to(len(codes) + 1)
        np.add.at(self.lengths.view, named, lengths)
        self.text_length.extend([terms.count(" ") + bool(terms) for terms in new.text_terms])
        self.situation.extend(list(map(situation_of, new.context_terms)))
        self.crowd.extend(crowds := np.array(list(map(crowd_of, new.text_terms))))
        self.crowd_tag.extend(crowds & 0xFFFF)
        self.session.extend(new.session_key)
        self.previous.extend(new.previous_id)
        self.confidence.extend(new.confidence)
        self.protected.extend(new.protected)
        self.created_at.extend(new.created_at)
        self.last_seen.extend(new.last_seen)
        self.accessed_at.extend(new.accessed_at)
        self.following.grow_to(max(new.id) + 1)
        self.following.view[list(new.previous_id)] = new.id
        self.size += sum(active)
        self.merged += len(active) - sum(active)
        self.latest_seen = max(self.latest_seen, *new.last_seen)
        self.lowest_confidence = min(self.lowest_confidence, *new.confidence)
        self._latest_access = max(self._latest_access, *new.accessed_at)

    def _retire(self, ids: Sequence[int]) -> None:
        rows: NDArray[Any] = self.memories.rows(ids)
        if len(rows := rows[rows > 0]):
            active = int(np.count_nonzero(self.collection.view[rows] > 0))
            self.size, self.merged = self.size - active, self.merged - (len(rows) - active)
            self.memories.row_of.view[self.memories.ids.view[rows]] = 0
            codes = np.abs(self.collection.view[rows])
            np.subtract.at(self.lengths.view, codes, self.postings.lengths.view[rows])
            self.memories.ids.view[rows] = self.collection.view[rows] = 0
            self.postings.retire(rows)
            self.retired += rows.tolist()


def _numbered(values: Sequence[str]) -> list[int]:
    return [int(value, 16) if value else -1 for value in values]
