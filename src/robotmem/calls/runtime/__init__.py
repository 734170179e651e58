"""An open store, with the model, clock and index that its operations share.

Private: any release may change it.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from datetime import datetime
from typing import TYPE_CHECKING, ClassVar, Protocol
from weakref import WeakSet

from robotmem.calls.runtime.encoder import Backfill, Encoder, encoder_for
from robotmem.calls.runtime.frames import FrameEncoder, Frames, Thumbnails
from robotmem.core import inputs
from robotmem.core.documents import refusal
from robotmem.core.errors import NotFoundError, StorageError, ValidationError
from robotmem.core.records import Memory, Session
from robotmem.core.times import instant
from robotmem.embedding import Embedder, wait_for_download
from robotmem.embedding.protocol import scale_of
from robotmem.index.follower import Index, Snapshot, unindexed
from robotmem.index.saved import IndexFiles, remove_index
from robotmem.index.series import Shelf
from robotmem.index.sketches import Sketches
from robotmem.process import no_fork
from robotmem.search.finder import Selection
from robotmem.store.contract import Result, Store
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer

if TYPE_CHECKING:
    from robotmem.calls.neighbours import Repeat
    from robotmem.calls.observe import Watcher


class Backlog(Protocol):
    """Writes that were accepted and are not in the store yet."""

    def drain(self) -> None: ...

    def close(self) -> None: ...


class Accesses:
    """What recalls returned and when, kept here until a write can take it along.

    Each step is one operation on a dict or set, so threads need no lock.
    """

    def __init__(self) -> None:
        self._times: dict[int, int] = {}
        self.restored: set[int] = set()
        self._generation = 0

    def follow(self, generation: int) -> None:
        """A store that went back to a backup may hold any of these as decayed again."""
        if generation != self._generation:
            self._generation = generation
            self.restored.update(self.unsaved())

    def note(self, ids: Sequence[int], now: int, decayed: Set[int]) -> None:
        self._times.update(dict.fromkeys(ids, now))
        self.restored.update(decayed & set(ids))

    def latest(self, ids: Sequence[int], saved: Sequence[int], horizon: int) -> list[int]:
        """For each memory, its latest access that is not from the future, if there is one."""
        pairs = zip(saved, map(self._times.get, ids, saved), strict=True)
        return [new if new <= horizon and not new < at <= horizon else at for at, new in pairs]

    def unsaved(self) -> dict[int, int]:
        return self._times.copy()

    def mark_saved(self, saved: Mapping[int, int]) -> None:
        for memory_id, at in saved.items():
            if self._times.get(memory_id) == at:
                self._times.pop(memory_id, None)
                self.restored.discard(memory_id)


class Runtime:
    # Those of this process that have a watcher.
    watching: ClassVar["WeakSet[Runtime]"] = WeakSet()

    def __init__(
        self,
        store: Store,
        embedder: Embedder | None,
        settings: inputs.Settings,
        clock: Callable[[], datetime],
        frame_encoder: FrameEncoder | None = None,
    ) -> None:
        self.store, self.settings, self.clock = store, settings, clock
        self.accesses = Accesses()
        # For a collection's memories or its sessions: the last id that was read, and their paths.
        self.paths: dict[tuple[str, bool], tuple[int, list[str]]] = {}
        self.repeats: dict[bytes, Repeat] = {}
        self.backlogs: set[Backlog] = set()
        self.watchers: dict[str, Watcher] = {}
        self.index = Index(store) if settings.index else None
        # For searching, with an optional lag. Use it under `repeatable`.
        self.snapshot: Callable[..., AbstractContextManager[Snapshot]]
        self.snapshot = self.index.snapshot if self.index else lambda lag=0: unindexed(store)
        if files := IndexFiles.of(store):
            files.follow_permissions()
        self._shelf, self.sketches = Shelf(), Sketches()
        self.frames = Frames(store, Thumbnails() if frame_encoder is None else frame_encoder)
        self.encoder: Encoder | None = None
        self.backfill: Backfill | None = None
        if embedder is not None:
            self.use(store.read(lambda reader: encoder_for(embedder, reader)))

    def use(self, encoder: Encoder) -> None:
        if self.backfill:
            self.backfill.stop()
        self.encoder, self.backfill = encoder, Backfill(self.store, encoder)

    def now(self) -> int:
        moment = self.clock()
        if not isinstance(moment, datetime) or moment.utcoffset() is None:
            raise refusal(("clock",), "a function that returns a datetime with a time zone", moment)
        return instant(moment)

    def encode(
        self, texts: Sequence[str], as_queries: bool = False
    ) -> tuple[Encoder | None, Sequence[bytes | None]]:
        """Without a model, the encoder and each of the vectors is None."""
        encoder, backfill = self.encoder, self.backfill
        if encoder and backfill and texts:
            if vectors := encoder.encode_if_possible(texts, as_queries):
                backfill.model_worked()
                return encoder, vectors
            backfill.model_failed()
        return None, [None] * len(texts)

    def wait_for_model(self) -> None:
        if self.encoder:
            wait_for_download(self.encoder.embedder)
        if encoder := self.encode(["robot"])[0]:
            scale_of(encoder.embedder)  # Some models measure it at the first call.
            self.fill_vectors()

    def fill_vectors(self) -> int:
        """Gives a vector to every memory without one, if the model can be had."""
        if not (self.store.writable and self.encoder and self.backfill):
            return 0
        missing = self.store.read(lambda reader: reader.without_vector(1))
        is_possible = missing and self.encoder.encode_if_possible([missing[0][1]])
        return self.backfill.fill() if is_possible else 0

    def write(self, work: Callable[[Writer], Result], timeout: float | None = None) -> Result:
        unsaved = self.accesses.unsaved()
        result, saved = self.store.write(lambda w: (work(w), w.save_accesses(unsaved)), timeout)
        self.accesses.mark_saved(saved)
        return result

    def save_accesses(self) -> None:
        """Accesses may be lost, so this neither waits long nor fails."""
        if self.accesses.unsaved():
            with suppress(StorageError):
                self.write(lambda writer: None, timeout=min(1.0, self.settings.timeout))

    def save_frames(self) -> None:
        for watcher in list(self.watchers.values()):
            watcher.save()

    def scrub(self, rewrite: bool = False) -> None:
        """Removes the copies of deleted memories, in the saved index and in the store's logs."""
        remove_index(self.store)
        self.store.scrub(rewrite)

    def shelf(self) -> Shelf:
        """For one call. Ask before its snapshot: a signal handler's thread may be using ours."""
        return self._shelf if self.index and not no_fork.is_in_a_call() else Shelf()

    def scope(self, reader: Reader, scope: inputs.Scope) -> tuple[str, Session | None]:
        """The collection that a call works in, and its session if it names one."""
        if scope.session_id is None:
            return scope.collection or self.settings.collection, None
        session = find_session(reader, scope.session_id)
        if scope.collection not in (None, session.collection):
            raise ValidationError(
                f"collection: expected {session.collection!r}, which session {session.id} belongs "
                f"to, found {scope.collection!r}. Leave it out."
            )
        return session.collection, session

    def selection(self, reader: Reader, narrowing: inputs.Narrowing) -> Selection:
        collection, session = self.scope(reader, narrowing)
        self.accesses.follow(reader.state().generation)
        since, until = narrowing.bounds(now := self.now())
        return Selection(
            collection,
            narrowing.context_filter,
            session.key if session else None,
            narrowing.min_confidence,
            since,
            until,
            reader.decay(collection, now),
            self.accesses.restored,
        )

    def drain(self) -> None:
        for backlog in list(self.backlogs):
            backlog.drain()

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._let_go)
            for backlog in list(self.backlogs):
                stack.callback(backlog.close)

    def _let_go(self) -> None:
        self.save_frames()
        self.watchers.clear()
        if self.backfill:
            self.backfill.stop()
        self._shelf, self.repeats = Shelf(), {}
        with closing(self.store):
            self.save_accesses()
            if self.index:
                self.index.close()


def find_session(reader: Reader, session_id: str) -> Session:
    if session := reader.session(session_id):
        return session
    raise NotFoundError(
        f"session_id: expected an id that start_session returned, found {session_id!r}, "
        "which this store does not have."
    )


def only_memory(found: Sequence[Memory], memory_id: int) -> Memory:
    if found:
        return found[0]
    raise NotFoundError(
        f"memory_id: expected the id of a memory, found {memory_id}, "
        "which this store does not have."
    )
