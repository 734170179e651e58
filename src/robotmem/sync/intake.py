"""Taking in what another store has. Any order, and any repeat, gives the same end."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, Protocol

from robotmem.core import results
from robotmem.core.payloads import LazyPayload, loaded, refusing_damage
from robotmem.core.records import Dossier, Item, Session
from robotmem.core.tombstones import ERASURE
from robotmem.store.contract import Store
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.sync.merger import Merger, Transfer

_BATCH_ITEMS = 500
_BATCH_BYTES = 16 << 20


class Host(Protocol):
    """An open store, with its clock, its model and its saved index."""

    store: Store

    def now(self) -> int: ...

    def model_name(self) -> str | None: ...

    def fill_vectors(self) -> int: ...

    def scrub(self, rewrite: bool = False) -> None: ...


class Intake:
    """What one store takes in, in short transactions, so that other writers get their turn."""

    def __init__(self, host: Host) -> None:
        self._host = host
        # Only an import brings back what was pruned. What the fleet sent may be pruned at once.
        self.source: Literal["import", "peer", "fleet"] = "import"
        self.revisions: list[int] = []
        self.tally: Counter[str] = Counter()
        self._parts: dict[int, str] = {}
        self._has_erased = False
        # A keeper that comes back may take the last mark with it, while its news still waits.
        self._had_pruned = host.store.read(lambda reader: reader.pruner.has_pruned())

    @property
    def news(self) -> int:
        """How many records it has added, changed or purged so far."""
        return self.tally.total()

    @property
    def _purged(self) -> int:
        return sum(self.tally[f"{kind}_purged"] for kind in ("memories", "parts", "sessions"))

    def take(self, items: Iterable[Item], as_they_are: bool = False) -> None:
        """An empty store can hold no twins of `items`, so it always takes them as they are."""
        unifies = not (as_they_are or self._host.store.read(lambda r: r.is_only_from(())))
        purged = self._purged
        transfer = Transfer(self._host.now(), self._host.model_name(), unifies)
        # A memory waits for its keeper, so that an interruption leaves none hidden behind nothing.
        early: list[Item] = []
        try:
            for batch in _batches(items):
                self._write(batch, transfer, early)
            for batch in _batches(early):
                self._write(batch, transfer, None)
            if transfer.kinds or transfer.keepers:
                self.tally += self._host.store.write(lambda w: Merger(w, transfer).finish_purges())
        finally:
            if self._purged > purged:  # A second attempt would find nothing left to purge.
                self._has_erased |= ERASURE in transfer.kinds
                self._host.scrub()

    def finish(self) -> results.Imported:
        if self._has_erased:  # Not before now, as the sender's snapshot could hold deleted rows.
            self._host.scrub(rewrite=True)
        self._host.fill_vectors()
        tally, parts = self.tally.copy(), self._parts
        # An episode counts once, however many of its parts came.
        for first, *later in self._host.store.read(lambda r: r.parts.episodes(parts)).values():
            tally.subtract(parts[each] for each in later if each in parts)
            tally["memories_changed"] += first not in parts
        imported: Any = {key: tally[key] for key in results.Imported.__annotations__}
        return imported  # type: ignore[no-any-return]

    def _write(self, batch: list[Item], transfer: Transfer, early: list[Item] | None) -> None:
        def write(items: Sequence[Item | None], writer: Writer) -> Merger:
            writer.is_pulling = self.source == "fleet"
            if self.source != "import" and (self._had_pruned or writer.pruner.has_pruned()):
                items = _without_pruned(writer, items, is_last_chance=early is None)
            return Merger(writer, transfer).take(items, early is not None)

        # Ahead of the transaction, so that other writers do not wait for a slow source.
        batch = list(map(_with_payload, batch))
        while batch:
            merger = self._host.store.write(partial(write, batch))
            self.tally += merger.tally
            self._parts |= merger.parts
            self.revisions.append(merger.revision)
            if early is not None:
                early += merger.early
            batch = batch[merger.done :]


def _with_payload(item: Item) -> Item:
    if isinstance(item, Dossier) and isinstance(item.payload, LazyPayload):
        with refusing_damage(f"memory {item.memory.uuid}"):
            return replace(item, payload=loaded(item.payload))
    return item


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
    out = uuids - {
        d.memory.uuid for d in dossiers if d.is_whole and d.memory.session_id in episodes
    }
    out = (out | pruned | (keepers - uuids if is_last_chance else set())) - known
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
