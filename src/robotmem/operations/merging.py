"""Taking in what another store has. Any order, and any repeat, gives the same end."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from robotmem.core import results
from robotmem.core.decay import Decay
from robotmem.core.derived import derive
from robotmem.core.documents import canonical
from robotmem.core.history import creation, replayed
from robotmem.core.records import Dossier, Ending, Item, Memory, Session, Sighting
from robotmem.operations.changes import is_twin, release, settle
from robotmem.operations.encoder import settle_model
from robotmem.operations.runtime import Runtime
from robotmem.operations.twins import hand_over, unify
from robotmem.storage.sql.writer import Writer

_BATCH_ITEMS = 500
_BATCH_BYTES = 16 << 20
# Over a slow network a whole batch would hold its locks for longer than others wait.
_BATCH_SECONDS = 1.0


def merge(runtime: Runtime, items: Iterable[Item]) -> results.Imported:
    intake = Intake(runtime)
    intake.take(items)
    return intake.finish()


class Intake:
    """What one store takes in, in short transactions, so that other writers get their turn."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.revisions: list[int] = []
        self._tally: Counter[str] = Counter()

    @property
    def news(self) -> int:
        """How many records it has added, changed or purged so far."""
        return self._tally.total()

    def take(self, items: Iterable[Item], as_they_are: bool = False) -> None:
        """An empty store can hold no twins of `items`, so it always takes them as they are."""
        unifies = not (as_they_are or self.runtime.store.read(lambda r: r.is_only_from(())))
        # A memory waits for its keeper, so that an interruption leaves none hidden behind nothing.
        early: list[Item] = []
        for batch in _batches(items):
            self._write(batch, unifies, early)
        for batch in _batches(early):
            self._write(batch, unifies, None)

    def finish(self) -> results.Imported:
        if self._tally["memories_purged"]:
            self.runtime.store.scrub()
        self.runtime.fill_vectors()
        imported: Any = {key: self._tally[key] for key in results.Imported.__annotations__}
        return imported  # type: ignore[no-any-return]

    def _write(self, batch: list[Item], unifies: bool, early: list[Item] | None) -> None:
        def write(items: list[Item], writer: Writer) -> _Merger:
            return _Merger(self.runtime, writer, unifies).take(items, early is not None)

        while batch:
            merger = self.runtime.store.write(partial(write, batch))
            self._tally += merger.tally
            self.revisions.append(merger.revision)
            if early is not None:
                early += merger.early
            batch = batch[merger.done :]


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch: list[Item] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(item.payload or b"") if isinstance(item, Dossier) else 0
        if len(batch) >= _BATCH_ITEMS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class _Merger:
    """One transaction of an `Intake`."""

    def __init__(self, runtime: Runtime, writer: Writer, unifies: bool) -> None:
        self._writer = writer
        self._model_name = runtime.encoder.embedder.name if runtime.encoder else None
        self._unifies = unifies
        self.revision = writer.revision()
        self.tally: Counter[str] = Counter()
        self.done = 0
        self.early: list[Item] = []

    def take(self, items: list[Item], may_put_off: bool) -> "_Merger":
        deadline = time.monotonic() + _BATCH_SECONDS
        places = {item.memory.uuid: n for n, item in enumerate(items) if isinstance(item, Dossier)}
        last_keeper = 0
        for place, item in enumerate(items):
            if isinstance(item, Session):
                self._session(item)
            elif not isinstance(item, Dossier):
                self._purge(item.uuid)
            elif (keeper := item.memory.merged_into) in places or not (may_put_off and keeper):
                last_keeper = max(last_keeper, places.get(keeper or "", 0))
                self._dossier(item)
            elif self._writer.memory_by_uuid(keeper):
                self._dossier(item)
            else:
                self.early.append(item)
            self.done += 1
            if place >= last_keeper and time.monotonic() > deadline:
                break
        return self

    def _session(self, incoming: Session) -> None:
        writer = self._writer
        writer.lock(incoming.id)
        known = writer.session(incoming.id)
        local = known or writer.add_session(incoming)
        self.tally["sessions_added"] += known is None
        ending = incoming.ending
        # Where both sides ended it, the first to do so counts.
        if ending and (not local.ending or _rank(ending) < _rank(local.ending)):
            writer.end_session(local, ending)
            self.tally["sessions_changed"] += known is not None
            writer.lock(f"decay {local.collection}")
            decay = writer.decay(local.collection)
            if local.ending and local.ending.at == decay.as_of:
                writer.set_decay(local.collection, writer.latest_decay(local.collection))
            elif (ending.at, ending.decay_rate) > (decay.as_of, decay.rate):
                writer.set_decay(local.collection, Decay(ending.at, ending.decay_rate))

    def _purge(self, uuid: str) -> None:
        writer = self._writer
        writer.lock(uuid)
        if not writer.is_purged(uuid):
            self.tally["memories_purged"] += writer.memory_by_uuid(uuid) is not None
            writer.purge(uuid)
            release(writer, uuid)

    def _dossier(self, incoming: Dossier) -> None:
        writer, uuid = self._writer, incoming.memory.uuid
        writer.lock(uuid)
        local = writer.memory_by_uuid(uuid)
        if local is None and writer.is_purged(uuid):
            return
        memory = self._add(incoming) if local is None else self._join(local, incoming)
        sighted = self._sight(memory, incoming.sightings)
        if memory is local and not sighted:
            return
        self.tally["memories_changed" if local else "memories_added"] += 1
        if is_twin(memory):
            hand_over(writer, memory)
        elif memory is not local and memory.status == "active" and self._unifies:
            unify(writer, memory)
        if memory is not local:
            settle(writer, memory)

    def _add(self, incoming: Dossier) -> Memory:
        writer, memory = self._writer, incoming.memory
        if memory.session_id:
            writer.lock(memory.session_id)
            writer.reserve_position(memory.session_id, memory.position)
        memory = writer.add_memory(memory, derive(memory), self._vector(incoming), incoming.payload)
        writer.add_events(memory.id, incoming.events)
        return memory

    def _join(self, local: Memory, incoming: Dossier) -> Memory:
        """`local` itself if `incoming` has no event that is new here."""
        writer = self._writer
        if incoming.memory.accessed_at > local.accessed_at:
            writer.touch({local.id: incoming.memory.accessed_at})
        if not incoming.events:
            return local
        known = {event.uuid: event for event in writer.events(local.id) or [creation(local)]}
        if all(event.uuid in known for event in incoming.events):
            return local
        events = ({event.uuid: event for event in incoming.events} | known).values()
        writer.add_events(local.id, events)
        memory = replayed(local, events)
        writer.save_memory(memory, derive(memory))
        # Incoming text is either the winner, and brings its vector, or changes nothing.
        if memory.version.content != local.version.content:
            is_theirs = memory.version.content == incoming.memory.version.content
            writer.set_vector(memory.id, self._vector(incoming) if is_theirs else None)
        return memory

    def _sight(self, memory: Memory, sightings: tuple[Sighting, ...]) -> bool:
        """Whether any was new."""
        writer = self._writer
        has_some = sightings and memory.times_seen > 1
        known = {sighting.uuid for sighting in writer.sightings(memory.id)} if has_some else set()
        new = [sighting for sighting in sightings if sighting.uuid not in known]
        for sighting in new:
            if sighting.session_id:
                writer.reserve_position(sighting.session_id, sighting.position)
            writer.add_sighting(memory.id, sighting)
        return bool(new)

    def _vector(self, incoming: Dossier) -> bytes | None:
        model = incoming.model
        if model is None or self._model_name not in (None, model.name):
            return None
        return incoming.vector if settle_model(self._writer, model) == model else None


def _rank(ending: Ending) -> tuple[int, str]:
    return ending.at, canonical([ending.outcome_score, ending.decay_rate, ending.result])
