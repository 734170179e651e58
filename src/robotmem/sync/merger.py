"""How each record from another store joins what is here, within one transaction."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from robotmem.core import sessions
from robotmem.core.decay import Rate
from robotmem.core.derived import Derived, derive
from robotmem.core.history import creation, joined, replayed
from robotmem.core.records import Dossier, Item, Memory, Purged, Session, Sighting
from robotmem.core.tombstones import SESSION, SUCCESSOR, VERSION
from robotmem.store.sql.outcomes import follow_score
from robotmem.store.sql.parts import first_step
from robotmem.store.sql.writer import Writer
from robotmem.sync import imported, purging
from robotmem.sync.deduplication import Claim, decide, hand_over, settle, unify

# Over a slow network a whole batch would hold its locks for longer than others wait.
_BATCH_SECONDS = 1.0
_NO_REVISION = -1


@dataclass
class Transfer:
    """What the transactions of one transfer share. Much waits for its end, when all is here.

    Until then, a memory that is merged into a purged one may yet turn out to have been restored.
    """

    now: int
    model_name: str | None
    # Whether to look for lessons that both stores have learned.
    unifies: bool = True
    # The kinds of tombstone that came.
    kinds: set[str] = field(default_factory=set)
    # The UUIDs of purged memories that others are still merged into.
    keepers: set[str] = field(default_factory=set)
    # The UUIDs of purged perceptions that wait to leave their data to a successor.
    perceptions: set[str] = field(default_factory=set)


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
        # They wait for the last tombstone, or they could become twins of what is about to go.
        self._successors: list[Dossier] = []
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
                self._purge(item.uuid)
            self.done += 1
            if place >= last_keeper and time.monotonic() > deadline:
                break
        self.add_successors()
        self._follow_scores()
        named = {item.uuid for item in items if isinstance(item, Purged)}
        named |= {i.memory.merged_into or "" for i in items if isinstance(i, Dossier)}
        self._transfer.keepers.update(self._writer.purger.purged_keepers(named - {""}))
        if self._writer.has_own_news:
            self.revision = _NO_REVISION
        for session_id, position in self._positions.items():
            self._writer.reserve_position(session_id, position)
        return self

    def finish_purges(self) -> Counter[str]:
        writer, purger, pending = self._writer, self._writer.purger, self._transfer
        for uuid in sorted(pending.perceptions):
            purging.leave_data(writer, uuid)
        if SESSION in pending.kinds and (purged := purger.purged_sessions()):
            purger.delete_sessions(purged)
            self.tally["sessions_purged"] += len(purged)
        holders = purger.with_copies() if VERSION in pending.kinds else []
        count, successors = purging.follow_copies(writer, holders)
        merged, more = purging.follow_keepers(writer, pending.keepers | pending.perceptions)
        self.tally["memories_purged"] += count + merged
        self.add_successors(successors + more)
        purger.delete_unused_names()
        return self.tally

    def add_successors(self, more: Sequence[Dossier] = ()) -> None:
        """They are this store's own news, even to the store whose purge they follow from."""
        successors, self._successors = [*self._successors, *more], []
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
                writer.has_own_news |= follow_score(writer, session, before)
        writer.is_pulling = was_pulling

    def _look_ahead(self, items: Sequence[Item | None]) -> None:
        """A few statements for the whole batch spare each new memory several of its own."""
        writer = self._writer
        dossiers = [item for item in items if isinstance(item, Dossier)]
        memories = [dossier.memory for dossier in dossiers]
        writer.lock(
            *(item.id for item in items if isinstance(item, Session)),
            *(memory.session_id for memory in memories if memory.session_id),
            *(seen.session_id for each in dossiers for seen in each.sightings if seen.session_id),
        )
        writer.lock(*(memory.uuid for memory in memories))
        self._purged_sessions = {
            *writer.purger.purged_sessions(item.id for item in items if isinstance(item, Session))
        }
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

    def _purge(self, uuid: str) -> None:
        writer = self._writer
        self._transfer.kinds.add(min(uuid[: len(SUCCESSOR)], SUCCESSOR))
        writer.lock(uuid)
        if writer.is_purged(uuid):
            return
        if memory := writer.memory_by_uuid(uuid):
            self._count_purged(memory)
            if purging.has_data_to_leave(writer, memory):
                self._transfer.perceptions.add(uuid)
            else:
                self._successors += purging.follow(writer, memory)
        else:
            covered = imported.covered_by(writer, uuid)
            for memory in filter(None, map(writer.memory_by_uuid, covered)):
                self._count_purged(memory)
            writer.purger.add([uuid, *covered])

    def _count_purged(self, memory: Memory) -> None:
        is_later = self._writer.parts.is_later(memory)
        self.tally["parts_purged" if is_later else "memories_purged"] += 1

    def _dossier(self, incoming: Dossier, free_id: int = 0) -> None:
        writer, has_grown = self._writer, False
        if is_imported := imported.is_imported(incoming.memory):
            received, has_grown = imported.receive(writer, incoming)
            if not received:
                return
            incoming = received
        uuid = incoming.memory.uuid
        stranger = None if is_imported else self._strangers.pop(uuid, None)
        local = None if stranger else writer.memory_by_uuid(uuid)
        if not (stranger or local) and writer.is_purged(uuid):
            self.add_successors(purging.news_of_purged(writer, incoming))
            return
        seen = self._new_sightings(local, incoming.sightings)
        claims = self._rival_claims(local, incoming) if seen and local and local.key else None
        if local:
            memory = self._join(local, incoming)
        else:
            memory = self._add(
                incoming, stranger or incoming.derived or derive(incoming.memory), free_id
            )
        for sighting in seen:
            self._reserve(sighting)
            writer.add_sighting(memory.id, sighting)
        if claims:
            memory = decide(writer, memory, *claims, self._now)
        if purging.has_purged_copy(writer, incoming):
            count, successors = purging.follow_copies(writer, [memory.id])
            self.tally["memories_purged"] += count
            self.add_successors(successors)
            if count:
                return
        # A pull may have left it behind.
        is_filled = (
            local and incoming.payload and writer.add_missing_payload(local.id, incoming.payload)
        )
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

    def _rival_claims(self, local: Memory, incoming: Dossier) -> tuple[Claim, Claim] | None:
        """Where their news of a key was written without knowing what our value rests on."""
        if self._writer.histories.tips(local) <= {seen.uuid for seen in incoming.sightings}:
            return None
        theirs = Claim.of(
            incoming.memory, incoming.sightings, incoming.events, self._vector(incoming)
        )
        return Claim.latest(self._writer, local, self._now), theirs

    def _add(self, incoming: Dossier, derived: Derived, free_id: int) -> Memory:
        writer, memory = self._writer, replace(incoming.memory, id=free_id)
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
        events = joined(known, incoming.events)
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

    def _new_sightings(self, local: Memory | None, theirs: Sequence[Sighting]) -> list[Sighting]:
        uuids = [seen.uuid for seen in theirs]
        known = self._writer.histories.sightings_among(local.id, uuids) if local else ()
        shared = {seen.uuid for seen in known}
        return [seen for seen in theirs if seen.uuid not in shared]

    def _vector(self, incoming: Dossier) -> bytes | None:
        model = incoming.model
        if model is None or self._transfer.model_name not in (None, model.name):
            return None
        return incoming.vector if self._writer.settle_model(model) == model else None
