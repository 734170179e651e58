"""Taking in what another store has. Any order, and any repeat, gives the same end."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Literal, cast

from robotmem.calls.runtime import Runtime
from robotmem.core import results, sessions
from robotmem.core.decay import Rate
from robotmem.core.derived import Derived, derive
from robotmem.core.history import creation, replayed
from robotmem.core.payloads import loaded, refusing_damage
from robotmem.core.records import Dossier, Item, Memory, Purged, Session, Sighting
from robotmem.core.tombstones import ERASURE, SESSION, SUCCESSOR, VERSION
from robotmem.store.sql.parts import first_step
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.sync import imported
from robotmem.sync.deduplication import Claim, decide, hand_over, settle, unify
from robotmem.sync.purging import Purge

_BATCH_ITEMS = 500
_BATCH_BYTES = 16 << 20
# Over a slow network a whole batch would hold its locks for longer than others wait.
_BATCH_SECONDS = 1.0
_NO_REVISION = -1


class Transfer:
    """What the transactions of one transfer share. Much waits for its end, when all is here.

    Until then, a memory that is merged into a purged one may yet turn out to have been restored.
    """

    def __init__(self, runtime: Runtime, unifies: bool = True) -> None:
        self.now, self.encoder = runtime.now(), runtime.encoder
        # Whether to look for lessons that both stores have learned.
        self.unifies = unifies
        # The kinds of tombstone that came.
        self.kinds: set[str] = set()
        # The UUIDs of purged memories that others are still merged into.
        self.keepers: set[str] = set()
        # The UUIDs of purged perceptions that wait to leave their data to a successor.
        self.perceptions: set[str] = set()


class Intake:
    """What one store takes in, in short transactions, so that other writers get their turn."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._store = runtime, runtime.store
        # Only an import brings back what was pruned. What the fleet sent may be pruned at once.
        self.source: Literal["import", "peer", "fleet"] = "import"
        self.revisions: list[int] = []
        self.tally: Counter[str] = Counter()
        self._parts: dict[int, str] = {}
        self._has_erased = False
        # A keeper that comes back may take the last mark with it, while its news still waits.
        self._had_pruned = self._store.read(lambda reader: reader.pruner.has_pruned())

    @property
    def news(self) -> int:
        """How many records it has added, changed or purged so far."""
        return self.tally.total()

    def take(self, items: Iterable[Item], as_they_are: bool = False) -> None:
        """An empty store can hold no twins of `items`, so it always takes them as they are."""
        unifies = not (as_they_are or self._store.read(lambda r: r.is_only_from(())))
        before, transfer = self.tally.copy(), Transfer(self._runtime, unifies)
        # A memory waits for its keeper, so that an interruption leaves none hidden behind nothing.
        early: list[Item] = []
        try:
            for batch in _batches(items):
                self._write(batch, transfer, early)
            for batch in _batches(early):
                self._write(batch, transfer, None)
            if transfer.kinds or transfer.keepers:
                self.tally += self._store.write(lambda w: Merger(w, transfer).finish_purges())
        finally:
            # A second attempt would find nothing left to purge.
            if any(key.endswith("_purged") for key in self.tally - before):
                self._has_erased |= ERASURE in transfer.kinds
                self._runtime.scrub()

    def finish(self) -> results.Imported:
        if self._has_erased:  # Not before now, as the sender's snapshot could hold deleted rows.
            self._runtime.scrub(rewrite=True)
        self._runtime.fill_vectors()
        tally, parts = self.tally.copy(), self._parts
        # An episode counts once, however many of its parts came.
        for first, *later in self._store.read(lambda r: r.parts.episodes(parts)).values():
            tally.subtract(parts[each] for each in later if each in parts)
            tally["memories_changed"] += first not in parts
        return cast(results.Imported, {key: tally[key] for key in results.Imported.__annotations__})

    def _write(self, batch: list[Item], transfer: Transfer, early: list[Item] | None) -> None:
        def write(items: Sequence[Item | None], writer: Writer) -> Merger:
            writer.is_pulling = self.source == "fleet"
            if self.source != "import" and (self._had_pruned or writer.pruner.has_pruned()):
                items = _without_pruned(writer, items, is_last_chance=early is None)
            return Merger(writer, transfer).take(items, early is not None)

        # Ahead of the transaction, so that other writers do not wait for a slow source.
        batch = list(map(_with_payload, batch))
        while batch:
            merger = self._store.write(partial(write, batch))
            self.tally += merger.tally
            self._parts |= merger.parts
            self.revisions.append(merger.revision)
            if early is not None:
                early += merger.early
            batch = batch[merger.done :]


def _with_payload(item: Item) -> Item:
    if isinstance(item, Dossier) and item.payload:
        with refusing_damage(f"memory {item.memory.uuid}"):
            return replace(item, payload=loaded(item.payload))
    return item


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        size += len(item.payload or b"") if isinstance(item, Dossier) else 0
        batch.append(item)
        if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _without_pruned(
    reader: Reader, items: Sequence[Item | None], is_last_chance: bool
) -> list[Item | None]:
    """With None in the place of what was pruned. After `is_last_chance`, no keeper is to come."""
    purger = reader.purger
    sessions = {item.id for item in items if isinstance(item, Session)}
    dossiers = [item for item in items if isinstance(item, Dossier)]
    uuids = {dossier.memory.uuid for dossier in dossiers}
    keepers = {d.memory.merged_into for d in dossiers if d.memory.merged_into}
    named = {d.memory.session_id for d in dossiers if d.memory.session_id}
    named |= {s.session_id for d in dossiers for s in d.sightings if s.session_id}
    seen = {s.uuid for dossier in dossiers for s in dossier.sightings}
    pruned = reader.pruner.were_pruned(sessions | uuids | keepers | seen)
    known = purger.present("memories", "uuid", uuids | keepers) | purger.among(keepers)
    episodes = {None, *(sessions - pruned), *purger.present("sessions", "id", sessions | named)}
    episodes.update(purger.purged_sessions(named))

    # One that comes in part was sent whole before. So it was pruned, even if its mark has gone.
    whole = {d.memory.uuid for d in dossiers if d.is_whole and d.memory.session_id in episodes}
    out = ((uuids - whole) | pruned | (keepers - uuids if is_last_chance else set())) - known
    while more := {d.memory.uuid for d in dossiers if d.memory.merged_into in out} - out - known:
        out |= more

    def sifted(item: Item | None) -> Item | None:
        if isinstance(item, Session):
            return item if item.id in episodes else None
        if not isinstance(item, Dossier):
            return item
        if item.memory.uuid in out or item.memory.merged_into in out:
            return None
        if not (item.is_whole or item.memory.uuid in known):  # It comes whole too, as a keeper.
            return None
        kept = (s for s in item.sightings if s.session_id in episodes and s.uuid not in pruned)
        return replace(item, sightings=tuple(kept))

    return list(map(sifted, items))


class Merger:
    """It takes the first `done` of a batch, but for the `early` ones, whose keeper is missing."""

    def __init__(self, writer: Writer, transfer: Transfer) -> None:
        self._writer, self._transfer, self._now = writer, transfer, transfer.now
        self.revision = writer.db.revision()
        self.tally: Counter[str] = Counter()
        # By id, under what each memory that may be a part of an episode is in the tally.
        self.parts: dict[int, str] = {}
        self.done = 0
        self.early: list[Item] = []
        # Memories that nothing here knows of, and claims that only one of them makes.
        self._strangers: dict[str, Derived] = {}
        self._unclaimed: set[int] = set()
        # By session, the highest position that arrived.
        self._positions: dict[str, int] = {}
        self._purged_sessions: set[str] = set()
        # Its successors wait for the last tombstone, or could become twins of what is about to go.
        self.purge = Purge(writer)
        # Sessions whose flags may differ from their score, and each as it was if that changed.
        self._outcomes: dict[str, Session | None] = {}

    def take(self, items: Sequence[Item | None], may_put_off: bool) -> "Merger":
        self._look_ahead(items)
        deadline = time.monotonic() + _BATCH_SECONDS
        places = {item.memory.uuid: n for n, item in enumerate(items) if isinstance(item, Dossier)}
        last_keeper = 0
        for place, item in enumerate(items):
            if isinstance(item, Dossier):
                self.add_successors()
                keeper = item.memory.merged_into or ""
                last_keeper = max(last_keeper, places.get(keeper, 0))
                is_elsewhere = may_put_off and keeper and keeper not in places
                if is_elsewhere and not self._writer.memory_by_uuid(keeper):
                    self.early.append(item)
                else:
                    self._dossier(item)
            elif isinstance(item, Session):
                self._session(item)
            elif item:
                self._tombstone(item.uuid)
            self.done += 1
            if place >= last_keeper and time.monotonic() > deadline:
                break
        self.add_successors()
        self._follow_scores()
        named = {item.uuid for item in items if isinstance(item, Purged)}
        named |= {i.memory.merged_into or "" for i in items if isinstance(i, Dossier)}
        keepers = self._writer.purger.present("memories", "merged_into", named - {""})
        self._transfer.keepers |= self._writer.purger.among(keepers)
        if self._writer.has_own_news:
            self.revision = _NO_REVISION
        for session_id, position in self._positions.items():
            self._writer.reserve_position(session_id, position)
        return self

    def finish_purges(self) -> Counter[str]:
        purge, purger, pending = self.purge, self._writer.purger, self._transfer
        for uuid in sorted(pending.perceptions):
            purge.leave_data(uuid)
        if SESSION in pending.kinds and (purged := purger.purged_sessions()):
            purger.delete_sessions(purged)
            self.tally["sessions_purged"] += len(purged)
        count = purge.follow_copies(purger.with_copies() if VERSION in pending.kinds else [])
        count += purge.follow_keepers(pending.keepers | pending.perceptions)
        self.tally["memories_purged"] += count
        self.add_successors()
        purger.delete_unused_names()
        return self.tally

    def add_successors(self) -> None:
        """They are this store's own news, even to the store whose purge they follow from."""
        successors, self.purge.successors = self.purge.successors, []
        # A key and its twin may have the same one, which then takes the older id.
        for successor in sorted(successors, key=lambda each: each.memory.id):
            self._strangers, self._unclaimed, self._writer.has_own_news = {}, set(), True
            was_pulling, self._writer.is_pulling = self._writer.is_pulling, False
            self._dossier(successor, successor.memory.id)
            self._writer.is_pulling = was_pulling

    def _follow_scores(self) -> None:
        """The store that relabelled a session may have lacked some of its memories or changes."""
        writer = self._writer
        was_pulling, writer.is_pulling = writer.is_pulling, False
        for session_id, before in self._outcomes.items():
            if (session := writer.session(session_id)) and any(session.score_stamp):
                writer.has_own_news |= writer.follow_score(session, before)
        writer.is_pulling = was_pulling

    def _look_ahead(self, items: Sequence[Item | None]) -> None:
        """A few statements for the whole batch spare each new memory several of its own."""
        writer = self._writer
        dossiers = [item for item in items if isinstance(item, Dossier)]
        memories = [dossier.memory for dossier in dossiers]
        session_ids = [item.id for item in items if isinstance(item, Session)]
        entries = [*memories, *(seen for each in dossiers for seen in each.sightings)]
        writer.lock(*session_ids, *filter(None, map(attrgetter("session_id"), entries)))
        writer.lock(*(memory.uuid for memory in memories))
        self._purged_sessions = set(writer.purger.purged_sessions(session_ids))
        mentioned = writer.mentioned([memory.uuid for memory in memories])
        mentioned |= {item.uuid for item in items if isinstance(item, Purged)}
        mentioned |= {memory.merged_into for memory in memories if memory.merged_into}
        self._strangers = {
            d.memory.uuid: d.derived or derive(d.memory)
            for d in dossiers
            if d.memory.uuid not in mentioned
        }
        if self._transfer.unifies:
            keys = Counter(d.claim_key for d in self._strangers.values() if d.claim_key is not None)
            writer.lock_claims(keys)
            self._unclaimed = {key for key in keys if keys[key] == 1} - writer.claimed(list(keys))

    def _session(self, incoming: Session) -> None:
        writer = self._writer
        if incoming.id in self._purged_sessions:
            return
        known = writer.session(incoming.id)
        local = known or writer.add_session(incoming)
        self.tally["sessions_added"] += known is None
        session, ending = sessions.joined(local, incoming), incoming.ending
        if session != local:
            if session.ending and session.ending != local.ending:
                writer.end_session(local, session.ending)
            if any(session.context_stamp + session.score_stamp + session.label_stamps):
                writer.relabel_session(session)
            if known and session.score_stamp != local.score_stamp:
                self._outcomes[session.id] = local
            self.tally["sessions_changed"] += known is not None
        if ending and ending.rate_set_at:
            writer.set_rate(local.collection, Rate(ending.decay_rate, ending.rate_set_at))

    def _tombstone(self, uuid: str) -> None:
        writer = self._writer
        self._transfer.kinds.add(min(uuid[: len(SUCCESSOR)], SUCCESSOR))
        writer.lock(uuid)
        if writer.is_purged(uuid):
            return
        memory = writer.memory_by_uuid(uuid)
        covered = [] if memory else imported.covered_by(writer, uuid)
        for each in filter(None, [memory, *map(writer.memory_by_uuid, covered)]):
            self.tally["parts_purged" if writer.parts.is_later(each) else "memories_purged"] += 1
        if not memory:
            writer.purger.add([uuid, *covered])
        elif not self.purge.follow(memory):
            self._transfer.perceptions.add(uuid)

    def _dossier(self, incoming: Dossier, free_id: int = 0) -> None:
        writer, has_grown = self._writer, False
        if is_imported := imported.is_imported(incoming.memory):
            received, has_grown = imported.receive(writer, incoming)
            if not received:
                return
            incoming = received
        uuid, payload = incoming.memory.uuid, incoming.payload
        stranger = None if is_imported else self._strangers.pop(uuid, None)
        local = None if stranger else writer.memory_by_uuid(uuid)
        if not (stranger or local) and writer.is_purged(uuid):
            self.purge.take_news(incoming)
            self.add_successors()
            return
        seen = {each.uuid: each for each in incoming.sightings}
        claims, known = None, set(seen)
        for shared in writer.histories.sightings_among(local.id, list(seen)) if local else ():
            del seen[shared.uuid]
        # Their news of a key may have been written without knowing what our value rests on.
        if seen and local and local.key and writer.histories.tips(local) - known:
            theirs = Claim.of(replace(incoming, vector=self._vector(incoming)))
            claims = Claim.latest(writer, local, self._now), theirs
        memory = self._join(local, incoming) if local else self._add(incoming, stranger, free_id)
        for sighting in seen.values():
            self._reserve(sighting)
            writer.add_sighting(memory.id, sighting)
        if claims:
            memory = decide(writer, memory, *claims, self._now)
        if self.purge.has_copy_in(incoming):
            self.tally["memories_purged"] += (count := self.purge.follow_copies([memory.id]))
            self.add_successors()
            if count:
                return
        # A pull may have left it behind.
        is_filled = local and payload and writer.add_missing_payload(local.id, payload)
        if memory is local and not (seen or is_filled or has_grown):
            return
        self.tally[kind := "memories_changed" if local else "memories_added"] += 1
        if first_step(memory) is not None:
            self.parts[memory.id] = kind
        if memory.status == "twin":
            hand_over(writer, memory, self._now)
        if memory is local:
            return
        if memory.session_id and sessions.flags_in(memory.version.context):
            self._outcomes.setdefault(memory.session_id, None)
        if memory.status == "active" and self._transfer.unifies:
            if not stranger:
                self._unclaimed.discard(derive(memory).claim_key or 0)
            if not (stranger and stranger.claim_key in self._unclaimed):
                unify(writer, memory, self._now)
        if memory.merged_into or not stranger:
            settle(writer, memory)

    def _add(self, incoming: Dossier, derived: Derived | None, free_id: int) -> Memory:
        writer, memory = self._writer, replace(incoming.memory, id=free_id)
        derived = derived or incoming.derived or derive(memory)
        self._reserve(memory)
        memory = writer.add_memory(memory, derived, self._vector(incoming), incoming.payload)
        writer.add_events(memory.id, incoming.events)
        for at in incoming.earlier_accesses:
            writer.touch({memory.id: at})
        return memory

    def _reserve(self, entry: Memory | Sighting) -> None:
        if entry.session_id:
            highest = self._positions.get(entry.session_id, 0)
            self._positions[entry.session_id] = max(highest, entry.position)

    def _join(self, local: Memory, incoming: Dossier) -> Memory:
        """`local` itself if `incoming` has no event that is new here."""
        writer = self._writer
        accesses = {incoming.memory.accessed_at, *incoming.earlier_accesses} - {local.accessed_at}
        for at in accesses - set(writer.earlier_accesses(local.id) if accesses else ()):
            writer.touch({local.id: at})
        if not incoming.events:
            return local
        tail = writer.histories.tail(local.id, incoming.events[0])
        known = tail or writer.histories.events(local.id) or [creation(local)]
        events = list({event.uuid: event for event in (*incoming.events, *known)}.values())
        if len(events) == len(known):
            return local
        writer.add_events(local.id, events)
        memory = replayed(local, events)
        writer.save_memory(memory)
        # Incoming text is either the winner, and brings its vector, or changes nothing.
        if memory.version.content != local.version.content:
            is_theirs = memory.version.content == incoming.memory.version.content
            writer.set_vector(memory.id, self._vector(incoming) if is_theirs else None)
        return memory

    def _vector(self, incoming: Dossier) -> bytes | None:
        model, encoder = incoming.model, self._transfer.encoder
        if model is None or (encoder and encoder.embedder.name != model.name):
            return None
        return incoming.vector if self._writer.settle_model(model) == model else None
