"""Taking in what another store has. Any order, and any repeat, gives the same end."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from robotmem.core import results
from robotmem.core.decay import Decay
from robotmem.core.derived import covers, derive
from robotmem.core.documents import canonical
from robotmem.core.duplicates import find_duplicate
from robotmem.core.history import creation, next_event, replayed
from robotmem.core.records import Dossier, Ending, Item, Memory, Session, Sighting
from robotmem.operations.changes import change, release, settle
from robotmem.operations.encoder import settle_model
from robotmem.operations.recording import rivals
from robotmem.operations.runtime import Runtime
from robotmem.storage.sql.writer import Writer

_BATCH_ITEMS = 500
_BATCH_BYTES = 16 << 20


def merge(runtime: Runtime, items: Iterable[Item]) -> results.Imported:
    """In short transactions, so that other writers get their turn."""
    tally: Counter[str] = Counter()
    for batch in _batches(items):
        tally += runtime.write(lambda writer, batch=batch: _Merger(runtime, writer).take(batch))  # type: ignore[misc]
    if tally["memories_purged"]:
        runtime.store.scrub()
    runtime.fill_vectors()
    imported: Any = {key: tally[key] for key in results.Imported.__annotations__}
    return imported  # type: ignore[no-any-return]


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
    def __init__(self, runtime: Runtime, writer: Writer) -> None:
        self._writer = writer
        self._model_name = runtime.encoder.embedder.name if runtime.encoder else None
        self._tally: Counter[str] = Counter()

    def take(self, items: list[Item]) -> Counter[str]:
        for item in items:
            if isinstance(item, Session):
                self._session(item)
            elif isinstance(item, Dossier):
                self._dossier(item)
            else:
                self._purge(item.uuid)
        return self._tally

    def _session(self, incoming: Session) -> None:
        writer = self._writer
        writer.lock(incoming.id)
        known = writer.session(incoming.id)
        local = known or writer.add_session(incoming)
        self._tally["sessions_added"] += known is None
        ending = incoming.ending
        # Where both sides ended it, the first to do so counts.
        if ending and (not local.ending or _rank(ending) < _rank(local.ending)):
            writer.end_session(local, ending)
            self._tally["sessions_changed"] += known is not None
            writer.lock(f"decay {local.collection}")
            decay = writer.decay(local.collection)
            if (ending.at, ending.decay_rate) > (decay.as_of, decay.rate):
                writer.set_decay(local.collection, Decay(ending.at, ending.decay_rate))

    def _purge(self, uuid: str) -> None:
        writer = self._writer
        writer.lock(uuid)
        if not writer.is_purged(uuid):
            self._tally["memories_purged"] += writer.memory_by_uuid(uuid) is not None
            writer.purge(uuid)
            release(writer, uuid)

    def _dossier(self, incoming: Dossier) -> None:
        writer, uuid = self._writer, incoming.memory.uuid
        writer.lock(uuid)
        if writer.is_purged(uuid):
            return
        local = writer.memory_by_uuid(uuid)
        memory = self._add(incoming) if local is None else self._join(local, incoming)
        sighted = [self._sight(memory, sighting) for sighting in incoming.sightings]
        if local is None:
            self._tally["memories_added"] += 1
            self._unify(memory)
        elif memory is not local or any(sighted):
            self._tally["memories_changed"] += 1
        if memory is not local:
            settle(writer, uuid)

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

    def _sight(self, memory: Memory, sighting: Sighting) -> bool:
        if sighting.session_id:
            self._writer.reserve_position(sighting.session_id, sighting.position)
        return self._writer.add_sighting(memory.id, sighting)

    def _vector(self, incoming: Dossier) -> bytes | None:
        model = incoming.model
        if model is None or self._model_name not in (None, model.name):
            return None
        return incoming.vector if settle_model(self._writer, model) == model else None

    def _unify(self, memory: Memory) -> None:
        """A lesson that two stores learned apart becomes the earlier one, seen twice.

        Memories that someone has changed are left alone: a store may hold such twins on purpose.
        """
        writer = self._writer
        if not _is_untouched(memory):
            return
        twins = [
            twin
            for twin, _ in rivals(writer, derive(memory))
            if twin.id != memory.id and _is_untouched(twin) and covers(memory, twin)
            if find_duplicate(memory, None, [(twin, None)])
        ]
        # A protected category or a caller's higher confidence must not be merged away.
        keeper, *others = sorted(
            [memory, *twins],
            key=lambda m: (not m.version.protected, -m.version.confidence, m.created_at, m.uuid),
        )
        for other in others:
            change(writer, other, next_event(other, "merged", None, merged_into=keeper.uuid))
            first = Sighting(other.uuid, other.session_id, other.position, other.created_at)
            for sighting in [first, *writer.sightings(other.id)]:
                writer.add_sighting(keeper.id, sighting)
            writer.touch({keeper.id: other.accessed_at})


def _is_untouched(memory: Memory) -> bool:
    return memory.updated_at == memory.created_at


def _rank(ending: Ending) -> tuple[int, str]:
    return ending.at, canonical([ending.outcome_score, ending.decay_rate, ending.result])
