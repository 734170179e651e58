"""`RobotMemory`: one store, and all that can be done with it."""

import os
import uuid
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeAlias

from numpy.typing import ArrayLike

from robotmem.core import inputs, results
from robotmem.core.documents import DocumentLike, refusal
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.progress import Progress, silent
from robotmem.core.times import system_clock
from robotmem.embedding.choice import EmbedderChoice, choose_embedder
from robotmem.episode import Episode
from robotmem.locations import default_db
from robotmem.operations import (
    check,
    compact,
    end_session,
    forget,
    get,
    learn,
    listings,
    nearest,
    recall,
    reembed,
    update,
)
from robotmem.recorder import Recorder
from robotmem.replication import backup, export, import_, sync
from robotmem.runtime import Runtime
from robotmem.storage import IN_MEMORY, is_url, open_store
from robotmem.storage.contract import Access

PathLike: TypeAlias = str | os.PathLike[str]
Moment: TypeAlias = datetime | date | str | None


class RobotMemory:
    """A store of experience. Threads, forked children and pickled copies may all share it.

    `db` is a path, `":memory:"` or a `postgresql://` URL; by default `$ROBOTMEM_DB`, else
    `~/.robotmem/robotmem.db`. `embedder` is a model's name or folder, an `Embedder`, or `None`
    for keywords only. `durable=False` writes faster, and a power cut may then lose the last
    writes. `timeout` is how many seconds a write waits for other writers. `index=False` keeps no
    index in memory, which suits a process that asks once.
    """

    def __init__(
        self,
        db: PathLike | None = None,
        *,
        collection: str = "default",
        embedder: EmbedderChoice = "default",
        decay_rate: float = 0.01,
        clock: Callable[[], datetime] = system_clock,
        read_only: bool = False,
        durable: bool = True,
        timeout: float = 15.0,
        index: bool = True,
    ) -> None:
        settings = inputs.Settings.parse(
            collection=collection,
            decay_rate=decay_rate,
            read_only=read_only,
            durable=durable,
            timeout=timeout,
            index=index,
        )
        if not callable(clock):
            raise refusal(("clock",), "a function that returns a datetime", clock)
        model = choose_embedder(embedder)
        address = default_db() if db is None else _checked_path(db, "db")
        store = open_store(address, Access(read_only, durable, settings.timeout))
        try:
            self._runtime = Runtime(store, model, settings, clock)
        except BaseException:
            store.close()
            raise
        self._close = weakref.finalize(self, self._runtime.close)

    def __repr__(self) -> str:
        return f"RobotMemory({self._runtime.store.name!r}, collection={self.collection!r})"

    def __enter__(self) -> "RobotMemory":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[[], "RobotMemory"], tuple[()]]:
        """A copy is a new connection to the same store."""
        runtime = self._runtime
        if runtime.store.address == IN_MEMORY:
            raise StorageError('A ":memory:" store cannot be sent to another process. Use a file.')
        embedder = runtime.encoder.embedder if runtime.encoder else None
        options: dict[str, Any] = dict(runtime.settings, embedder=embedder, clock=runtime.clock)
        return partial(RobotMemory, runtime.store.address, **options), ()

    def __deepcopy__(self, memo: object) -> "RobotMemory":
        """A copy would be the same store, and Gymnasium copies a wrapper's arguments freely."""
        return self

    @property
    def collection(self) -> str:
        """The collection of calls that name neither one nor a session."""
        return self._runtime.settings.collection

    def close(self) -> None:
        """Saves what recorders hold and the latest accesses, and lets go of the store."""
        self._runtime.drain()
        self._close()

    def wait_until_ready(self) -> None:
        """Loads the model and the index, and fills in missing vectors, so that no recall has to."""
        self._runtime.encode(["robot"])
        self._runtime.fill_vectors()
        if self._runtime.index:
            self._runtime.index.wait_until_ready()

    # The seven calls

    def start_session(
        self, context: DocumentLike = None, *, collection: str | None = None
    ) -> results.SessionStarted:
        """Begins an episode. Pass its `session_id` to what is recorded in it."""
        opening = inputs.Opening.parse(
            session_id=str(uuid.uuid4()), context=context, collection=collection
        )
        started: results.SessionStarted = learn.record(self._runtime, [opening])[0]
        return started

    def learn(
        self,
        insight: str,
        context: DocumentLike = None,
        *,
        session_id: str | None = None,
        collection: str | None = None,
        category: str | None = None,
        tags: Sequence[str] | None = None,
        confidence: float | None = None,
    ) -> results.Learned:
        """Records a lesson. One that is known already counts as a further sighting of it."""
        lesson = inputs.Lesson.parse(
            insight=insight,
            context=context,
            session_id=session_id,
            collection=collection,
            category=category,
            tags=tags,
            confidence=confidence,
        )
        learned: results.Learned = self._record([lesson])[0]
        return learned

    def save_perception(
        self,
        description: str,
        perception_type: str = "visual",
        data: Any = None,
        metadata: DocumentLike = None,
        *,
        context: DocumentLike = None,
        session_id: str | None = None,
        collection: str | None = None,
    ) -> results.PerceptionSaved:
        """Records sensor data or a trajectory. `get` returns `data` exactly as it was given."""
        perception = inputs.Perception.parse(
            description=description,
            perception_type=perception_type,
            data=data,
            metadata=metadata,
            context=context,
            session_id=session_id,
            collection=collection,
        )
        saved: results.PerceptionSaved = self._record([perception])[0]
        return saved

    def recall(
        self,
        query: str = "*",
        n: int | None = None,
        *,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        context_filter: DocumentLike = None,
        spatial_sort: DocumentLike = None,
        since: Moment = None,
        until: Moment = None,
        min_similarity: float | None = None,
        collection: str | None = None,
    ) -> results.Recalled:
        """The `n` best memories (5 unless given) among all that pass the filters.

        `"*"` lists the newest, or with a `session_id` replays that whole episode in order.
        """
        asked = inputs.Recall.parse(
            query=query,
            n=n,
            min_confidence=min_confidence,
            session_id=session_id,
            context_filter=context_filter,
            spatial_sort=spatial_sort,
            since=since,
            until=until,
            min_similarity=min_similarity,
            collection=collection,
        )
        return recall.recall(self._runtime, asked)

    def forget(self, memory_id: int, reason: str) -> results.Forgotten:
        """Hides a memory from every recall, and keeps it with `reason`."""
        asked = inputs.Forgetting.parse(memory_id=memory_id, reason=reason)
        return forget.forget(self._runtime, asked)

    def update(
        self,
        memory_id: int,
        new_content: str,
        context: DocumentLike = None,
        *,
        category: str | None = None,
        tags: Sequence[str] | None = None,
        confidence: float | None = None,
    ) -> results.Updated:
        """Replaces the text, and the context if one is given. `history` keeps the old version."""
        asked = inputs.Rewrite.parse(
            memory_id=memory_id,
            new_content=new_content,
            context=None if isinstance(context, str) and not context.strip() else context,
            category=category,
            tags=tags,
            confidence=confidence,
        )
        return update.update(self._runtime, asked)

    def end_session(
        self, session_id: str, outcome_score: float | None = None
    ) -> results.SessionEnded:
        """Ends an episode: consolidates it, applies decay, and returns related past memories."""
        closing = inputs.Closing.parse(session_id=session_id, outcome_score=outcome_score)
        self._runtime.drain()
        return end_session.end_session(self._runtime, closing)

    # More ways to record and to find

    def session(self, context: DocumentLike = None, *, collection: str | None = None) -> Episode:
        """Begins an episode that ends with the `with` block."""
        return Episode(self, self.start_session(context, collection=collection))

    def recorder(self, capacity: int = 10_000) -> Recorder:
        """Records through a queue of at most `capacity` entries, so that a loop does not wait."""
        return Recorder(self, self._runtime, capacity)

    def learn_many(self, items: Iterable[Mapping[str, Any]]) -> list[results.Learned]:
        """`learn(**item)` for each item, in one transaction: all are kept or none."""
        if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
            raise refusal(("items",), "a list of dicts of learn's arguments", items)
        lessons = []
        for place, item in enumerate(items):
            if not isinstance(item, Mapping):
                raise refusal(("items", place), "a dict of learn's arguments", item)
            try:
                lessons.append(inputs.Lesson.parse(**{str(k): v for k, v in item.items()}))
            except ValidationError as error:
                raise ValidationError(f"items[{place}]: {error}") from None
        return self._record(lessons)

    def nearest(
        self,
        field: str,
        targets: ArrayLike,
        n: int = 1,
        *,
        values: Sequence[str] = (),
        context_filter: DocumentLike = None,
        max_distance: float | None = None,
        min_confidence: float = 0.0,
        collection: str | None = None,
    ) -> results.NearestMemories:
        """For each row of `targets`, the exact `n` memories nearest by the point at `field`.

        `ids`, `distances` and the array for each path in `values` have one row for each target.
        Where there are fewer than `n`, the id is -1, the distance infinite and the value NaN.
        """
        asked = inputs.Nearest.parse(
            field=field,
            targets=targets,
            n=n,
            values=values,
            context_filter=context_filter,
            max_distance=max_distance,
            min_confidence=min_confidence,
            collection=collection,
        )
        return nearest.nearest(self._runtime, asked)

    def points(
        self,
        field: str,
        dimension: int,
        *,
        values: Sequence[str] = (),
        context_filter: DocumentLike = None,
        collection: str | None = None,
    ) -> results.MemoryPoints:
        """Every memory that has a point of `dimension` numbers at `field`, as arrays."""
        asked = inputs.Points.parse(
            field=field,
            dimension=dimension,
            values=values,
            context_filter=context_filter,
            collection=collection,
        )
        return nearest.points(self._runtime, asked)

    def count(self, context_filter: DocumentLike = None, *, collection: str | None = None) -> int:
        """How many memories a recall with this filter could return."""
        narrowing = inputs.Narrowing.parse(context_filter=context_filter, collection=collection)
        return recall.count(self._runtime, narrowing)

    def get(self, memory_id: int) -> results.WholeMemory:
        """The whole record, payload included, whatever its status. This is not an access."""
        return get.get(self._runtime, _checked_id(memory_id))

    def history(self, memory_id: int) -> list[results.HistoryEntry]:
        """Every version and change of a memory, the oldest first."""
        return get.history(self._runtime, _checked_id(memory_id))

    def restore(self, memory_id: int) -> results.Restored:
        """Undoes `forget`, or a merge."""
        return forget.restore(self._runtime, _checked_id(memory_id))

    # Listings

    def sessions(
        self,
        n: int = 100,
        *,
        status: Literal["open", "ended"] | None = None,
        offset: int = 0,
        collection: str | None = None,
    ) -> list[results.SessionView]:
        """The newest sessions. `status="open"` includes those that a crash left open."""
        if not isinstance(status, str | None) or status not in (None, "open", "ended"):
            raise refusal(("status",), '"open", "ended" or None', status)
        page = inputs.Page.parse(n=n, offset=offset, collection=collection)
        return listings.sessions(self._runtime, page, status)

    def get_session(self, session_id: str) -> results.SessionView:
        """One session, as `sessions` lists it."""
        checked = inputs.Closing.parse(session_id=session_id).session_id
        return listings.get_session(self._runtime, checked)

    def forgotten(
        self, n: int = 100, *, offset: int = 0, collection: str | None = None
    ) -> list[results.MemoryView]:
        """Forgotten memories with their reasons, the latest first."""
        page = inputs.Page.parse(n=n, offset=offset, collection=collection)
        return listings.forgotten(self._runtime, page)

    def collections(self) -> list[results.CollectionView]:
        """Every collection, with its counts."""
        return listings.collections(self._runtime)

    def stats(self) -> results.Stats:
        """The size, model and counts of the whole store."""
        return listings.stats(self._runtime)

    # Looking after a store

    def check(self, *, repair: bool = False, progress: Progress = silent) -> results.Checked:
        """Whether the store is sound. `repair` rebuilds what is derived from the records."""
        return check.check(self._runtime, repair, progress)

    def backup(self, path: PathLike) -> results.BackedUp:
        """Writes a consistent copy, which is itself a store, while others go on writing."""
        self._runtime.drain()
        return backup.backup(self._runtime, _file(path))

    def export(self, path: PathLike, *, progress: Progress = silent) -> results.Exported:
        """Writes everything in every collection as JSON Lines."""
        self._runtime.drain()
        return export.export(self._runtime, _file(path), progress)

    def import_(self, path: PathLike, *, progress: Progress = silent) -> results.Imported:
        """Merges an export into this store. What the store has already is not added again."""
        return import_.import_(self._runtime, _file(path), progress)

    def copy_to(self, db: PathLike, *, progress: Progress = silent) -> results.Imported:
        """Copies the whole store into the empty store `db`, a file or a `postgresql://` URL."""
        self._runtime.drain()
        return sync.copy_to(self._runtime, _checked_path(db, "db"), progress)

    def sync(self, db: PathLike, *, progress: Progress = silent) -> results.Synced:
        """Exchanges with the store `db` all that is new on either side."""
        self._runtime.drain()
        return sync.sync(self._runtime, _checked_path(db, "db"), progress)

    def purge(self, memory_ids: int | Iterable[int]) -> results.PurgedMemories:
        """Deletes memories for good. Only their UUIDs stay, so that no import brings them back."""
        try:
            many: list[Any] = list(memory_ids)  # type: ignore[arg-type]
        except TypeError:
            many = [memory_ids]
        if isinstance(memory_ids, bytes):
            raise refusal(("memory_ids",), "an id or a list of ids", memory_ids)
        return forget.purge(self._runtime, list(dict.fromkeys(map(_checked_id, many))))

    def compact(self) -> results.Compacted:
        """Gives unused space back to the disk."""
        return compact.compact(self._runtime)

    def reembed(
        self, embedder: EmbedderChoice, *, progress: Progress = silent
    ) -> results.Reembedded:
        """Moves the store to another model. If interrupted, the old one still serves: run again."""
        return reembed.reembed(self._runtime, choose_embedder(embedder), progress)

    def _record(self, entries: Sequence[inputs.Lesson | inputs.Perception]) -> list[Any]:
        # A session's start, or its earlier entries, may still be in a recorder's queue.
        if any(entry.session_id for entry in entries):
            self._runtime.drain()
        return learn.record(self._runtime, entries)


def _checked_id(memory_id: object) -> int:
    return inputs.Reference.parse(memory_id=memory_id).memory_id


def _checked_path(path: object, name: str) -> str:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or not text.strip() or "\0" in text:
        # What was found may be a URL with a password in it.
        raise refusal((name,), "a path", type(path) if "://" in str(path) else path)
    try:
        os.fsencode(text)
    except UnicodeEncodeError as error:
        raise refusal((name,), "a path that this system can spell", text[error.start]) from None
    return text


def _file(path: PathLike) -> Path:
    if is_url(text := _checked_path(path, "path")):
        raise ValidationError("path: expected the path of a file, found a URL.")
    try:
        return Path(text).expanduser().resolve()
    except RuntimeError as error:  # an unknown ~user, or a loop of links
        raise refusal(("path",), f"a path that leads somewhere ({error})", text) from None
