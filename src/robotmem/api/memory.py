"""`RobotMemory`: one store, and all that can be done with it."""

import os
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from typing import Any, Literal, TypeAlias, cast

from numpy.typing import ArrayLike

from robotmem.api.fitted import Monitor, Policy
from robotmem.api.recorder import Recorder
from robotmem.api.recorder.writer import take_in
from robotmem.api.recording import Moment, Recording
from robotmem.api.with_aio import WithAio
from robotmem.calls import learn, lookup, neighbours, numbers, sync, transfer, update, upkeep
from robotmem.calls.addresses import address, default_db, file
from robotmem.calls.changes import changes, over_time
from robotmem.calls.end_session import end_session
from robotmem.calls.episodes import audit
from robotmem.calls.observe import observe
from robotmem.calls.prune import prune
from robotmem.calls.purge import purge
from robotmem.calls.recall import recall
from robotmem.calls.runtime import Runtime
from robotmem.calls.runtime.frames import FrameEncoder
from robotmem.core import inputs, results
from robotmem.core.documents import DocumentLike, refusal
from robotmem.core.errors import StorageError
from robotmem.core.progress import Progress, silent
from robotmem.core.times import system_clock
from robotmem.embedding import EmbedderChoice, choose_embedder
from robotmem.store import IN_MEMORY, open_store
from robotmem.store.contract import Access

PathLike: TypeAlias = str | os.PathLike[str]
Bound: TypeAlias = Moment | timedelta
Names: TypeAlias = str | Sequence[str]


class RobotMemory(Recording, WithAio):
    """A store of experience. Threads, forked children and pickled copies may all share it.

    :param db: A path, ":memory:" or a postgresql:// URL. By default $ROBOTMEM_DB, else
        ~/.robotmem/robotmem.db.
    :param collection: The collection of calls that name neither one nor a session.
    :param embedder: A model's name or folder, an `Embedder`, or `None` for keywords only.
    :param decay_rate: The share of its confidence that a memory loses for each idle day. It stays
        with each collection that is written to, until another is set. At first it is 0.01.
    :param clock: Returns the time now, as a `datetime` with a time zone.
    :param read_only: Change nothing in the store, access times included, and never create a store.
    :param durable: `False` writes faster, and a power cut may then lose the last writes.
    :param timeout: How many seconds a write waits for other writers.
    :param index: `False` searches the database itself, and neither reads nor saves an index.
    :param frame_encoder: Turns images of shape (frames, height, width, channels) into a vector
        each. By default they are compared as small thumbnails.
    """

    def __init__(
        self,
        db: PathLike | None = None,
        *,
        collection: str = "default",
        embedder: EmbedderChoice = "default",
        decay_rate: float | None = None,
        clock: Callable[[], datetime] = system_clock,
        read_only: bool = False,
        durable: bool = True,
        timeout: float = 15.0,
        index: bool = True,
        frame_encoder: FrameEncoder | None = None,
    ) -> None:
        settings = inputs.Settings.of(locals(), but=("db", "embedder", "clock", "frame_encoder"))
        if not (frame_encoder is None or callable(frame_encoder)):
            raise refusal(("frame_encoder",), "a function from frames to vectors", frame_encoder)
        if not callable(clock):
            raise refusal(("clock",), "a function that returns a datetime", clock)
        model = choose_embedder(embedder)
        place = default_db() if db is None else address(db)
        store = open_store(place, Access(read_only, durable, settings.timeout))
        try:
            self._opened = Runtime(store, model, settings, clock, frame_encoder)
        except BaseException:
            store.close()
            raise
        self._close = weakref.finalize(self, self._opened.close)

    @property
    def _runtime(self) -> Runtime:
        """A call sees every frame of this handle, and all that a killed program had recorded."""
        take_in(self._opened)
        if self._opened.watchers:
            self._opened.save_frames()
        return self._opened

    def _drained(self) -> Runtime:
        """For a call that must also see what this handle's recorders have queued."""
        self._runtime.drain()
        return self._runtime

    def __repr__(self) -> str:
        return f"RobotMemory({self._opened.store.name!r}, collection={self.collection!r})"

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
        options["frame_encoder"] = runtime.frames.encoder
        return partial(_reopen, runtime.store.address, runtime.store.identity, options), ()

    def __deepcopy__(self, memo: object) -> "RobotMemory":
        """A copy would be the same store, and Gymnasium copies a wrapper's arguments freely."""
        return self

    @property
    def collection(self) -> str:
        """The collection of calls that name neither one nor a session."""
        return self._opened.settings.collection

    def close(self) -> None:
        """Saves what recorders hold and the latest accesses, and lets go of the store."""
        self._runtime.drain()
        self._close()

    def wait_until_ready(self, *, model: bool = True) -> None:
        """Loads the model and the index, and fills in missing vectors, so that no recall has to.

        It waits for a download as long as that makes progress.

        :param model: `False` waits for the index alone.
        """
        if model:
            self._runtime.wait_for_model()
        if self._runtime.index:
            self._runtime.index.wait_until_ready()

    # The seven calls, with the four that `Recording` has

    def recall(
        self,
        query: str = "*",
        n: int | None = None,
        *,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        context_filter: DocumentLike = None,
        spatial_sort: DocumentLike = None,
        since: Bound = None,
        until: Bound = None,
        min_similarity: float | None = None,
        relevant_only: bool = False,
        collection: str | None = None,
    ) -> results.Recalled:
        """The best memories among all that pass the filters.

        :param query: Plain words, such as "how to grasp a wet cup". "*" lists the newest memories,
            or with session_id replays that episode in order.
        :param n: How many to return. By default 5, or all of a replay.
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Search only this episode. Leave it out to draw on past ones, also during
            a session.
        :param context_filter: Conditions on dotted paths of the context, such as {"task.success":
            true, "params.grip_force.value": {"$lt": 15}}. Operators: $eq $ne $lt $lte $gt $gte $in
            $nin $exists $and $or. The paths $category, $type and $tags read the memory itself;
            $session.id, $session.outcome_score and $session.PATH read its episode.
        :param spatial_sort: Nearest first, such as {"field": "spatial.object_position", "target":
            [1.3, 0.7, 0.42], "max_distance": 0.1}. max_distance may be left out. A "metric" is
            "cosine", or such as {"weights": [1, 1, 0.5], "angles": [2]}.
        :param since: Only what was seen or updated since then: 2026-03-09T10:30Z, 7d or today.
        :param until: Only what was seen or updated by then. A date includes the whole day.
        :param min_similarity: Leave out memories whose cosine is lower. 0.25 drops unrelated ones.
        :param relevant_only: Leave out memories that are not about the query, which may be all.
        :param collection: A separate set of memories. Leave it out to use the usual one.
        """
        return recall(self._runtime, inputs.Recall.of(locals()))

    def forget(self, memory_id: int, reason: str) -> results.Forgotten:
        """Hides a memory from every recall, and keeps it with `reason`.

        :param memory_id: The id from recall, or memory_id from learn.
        :param reason: Why it is wrong. This is kept for whoever reviews it.
        """
        return update.forget(self._runtime, inputs.Forgetting.of(locals()))

    def update(
        self,
        memory_id: int,
        new_content: str,
        context: DocumentLike = None,
        *,
        category: str | None = None,
        tags: Sequence[str] | None = None,
        confidence: float | None = None,
        replaces: Sequence[int] | None = None,
    ) -> results.Updated:
        """Replaces the text, and the context if one is given. `history` keeps the old version.

        :param memory_id: The id from recall, or memory_id from learn.
        :param new_content: The whole corrected statement.
        :param context: Replaces the whole context. Leave it out to keep the old one.
        :param category: The kind of lesson. If left out, a chosen one stays, and an inferred one is
            inferred again.
        :param tags: Short labels to filter by. If left out, chosen ones stay.
        :param confidence: How sure you are. Leave it out to keep the old one.
        :param replaces: The ids of all the memories that it replaces. [] undoes that.
        """
        return update.update(self._runtime, inputs.Rewrite.of(locals()))

    # More ways to record and to find

    def recorder(self, capacity: int = 10_000) -> Recorder:
        """Records through a queue, so that a loop does not wait.

        :param capacity: How many entries may be queued before a call waits for room.
        """
        return Recorder(self, self._runtime, capacity)

    def learn_many(self, items: Iterable[Mapping[str, Any]]) -> list[results.Learned]:
        """`learn(**item)` for each item, in one transaction: all are kept or none.

        :param items: Dicts of `learn`'s arguments.
        """
        return self._record_all(inputs.lessons(items))

    def nearest(
        self,
        field: str,
        targets: ArrayLike | Mapping[str, float] | Sequence[Mapping[str, float]],
        n: int = 1,
        *,
        values: Names = (),
        horizon: int | None = None,
        context_filter: DocumentLike = None,
        since: Bound = None,
        until: Bound = None,
        max_distance: float | None = None,
        metric: str | Mapping[str, ArrayLike] | None = None,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        collection: str | None = None,
    ) -> results.NearestMemories:
        """For each row of `targets`, the exact `n` memories nearest by the point at `field`.

        `ids`, `distances` and the array for each path in `values` have one row for each target.
        Where there are fewer than `n`, the id is -1, the distance infinite and the value NaN.
        `unknown_paths` lists the paths that no memory has yet.

        :param field: The dotted path of a point in the context, such as "spatial.position".
            Over a series, such as "$data.observations", it finds `steps`, and a target may be an
            image.
        :param targets: Points, in a list or an array of shape (targets, dimensions), or one point.
        :param n: How many memories for each target.
        :param values: A dotted path or several, to return as arrays too. Over a series they may
            be other series, such as "$data.actions".
        :param horizon: Return so many steps of each series in `values`, from each step found.
        :param context_filter: Conditions as for recall, such as {"task.success": true}.
        :param since: Only what was seen or updated since then.
        :param until: Only what was seen or updated by then.
        :param max_distance: Leave out memories farther than this.
        :param metric: "euclidean", "cosine", or a dict of "weights", "angles" and "quaternions".
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Read only this episode. Leave it out to draw on all of them.
        :param collection: The collection to read, if not the usual one.
        """
        return neighbours.repeated(self._runtime, locals(), inputs.Nearest, neighbours.nearest)

    def estimate(
        self,
        field: str,
        targets: ArrayLike,
        values: Names,
        *,
        horizon: int | None = None,
        half_life: timedelta | str | None = None,
        metric: str | Mapping[str, ArrayLike] | None = None,
        context_filter: DocumentLike = None,
        since: Bound = None,
        until: Bound = None,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        collection: str | None = None,
    ) -> results.Estimates:
        """What `values` would be at each target, by a local model over the nearest evidence.

        Each array has a row for each target. `spread` is the standard deviation of a new trial
        round the estimate, and `distances` say how far off the nearest evidence is. Without any
        evidence, a value is NaN and both are infinite.

        :param field: The dotted path of a point in the context, such as "spatial.position",
            or of a series, such as "$data.observations".
        :param targets: Points, in a list or an array of shape (targets, dimensions), or one point.
        :param values: Dotted paths of numbers, flags or arrays, such as "params.speed" or
            "$session.outcome_score".
        :param horizon: Estimate so many steps of each series in `values`, such as "$data.actions".
        :param half_life: Weigh the recent more: a sighting counts half for each such span that it
            is older than the newest near the target, such as "12h" or "4d".
        :param metric: "euclidean", "cosine", or a dict of "weights", "angles" and "quaternions".
        :param context_filter: Conditions as for recall, such as {"task.success": true}.
        :param since: Only sightings since then: 2026-03-09T10:30Z, 7d or today.
        :param until: Only sightings by then. A date includes the whole day.
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Read only this episode. Leave it out to draw on all of them.
        :param collection: The collection to read, if not the usual one.
        """
        return neighbours.repeated(self._runtime, locals(), inputs.Estimating, neighbours.estimate)

    def policy(
        self,
        observations: Names,
        actions: str,
        *,
        context_filter: DocumentLike = None,
        since: Moment = None,
        until: Moment = None,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        collection: str | None = None,
        metric: Literal["plain", "scaled", "whitened", "learned"] | None = None,
        movement: float | None = None,
        neighbours: int | None = None,
        damping: float | None = None,
        horizon: int | None = None,
        chunk: int | None = None,
    ) -> Policy:
        """A policy that acts as the stored episodes do: `action = policy(observation)`.

        Call its `reset` before each episode. Settings that are left out, from `metric` on, are
        chosen by predicting episodes from the others, and `policy.settings` shows them.

        :param observations: A series, such as "$data.observations". With a list of paths, an
            observation is a list in that order.
        :param actions: The series of what was done at each step, such as "$data.actions".
        :param context_filter: Conditions as for recall, such as {"trajectory.success": true}.
        :param since: Only what was recorded or updated since then.
        :param until: Only what was recorded or updated by then.
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Read only this session. Leave it out to draw on all of them.
        :param collection: The collection to read, if not the usual one.
        :param metric: How observations are compared: "plain", "scaled", "whitened" or "learned".
        :param movement: The weight of the change since the previous observation, or 0 for none.
        :param neighbours: How many stored steps an action is fitted to.
        :param damping: How much the fit's slopes are damped. 0 is the adaptive fit of `estimate`.
        :param horizon: Over how many steps the neighbours' actions must agree.
        :param chunk: How many actions are played before the next fit.
        """
        return Policy(partial(getattr, self, "_runtime"), inputs.Imitating.of(locals()))

    def monitor(
        self,
        observations: Names,
        *,
        false_alarms: float = 0.05,
        context_filter: DocumentLike = None,
        since: Moment = None,
        until: Moment = None,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        collection: str | None = None,
    ) -> Monitor:
        """A monitor that says when an episode goes unlike the stored ones: `monitor(observation)`.

        Select only good episodes, and call its `reset` before each new one.

        :param observations: A series, such as "$data.observations". With a list of paths, an
            observation is a list in that order.
        :param false_alarms: The share of good episodes in which it will ever raise an alarm.
            0.05 needs 19 stored episodes, and 0.01 needs 99.
        :param context_filter: Conditions as for recall, such as {"trajectory.success": true}.
        :param since: Only what was recorded or updated since then.
        :param until: Only what was recorded or updated by then.
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Read only this session. Leave it out to draw on all of them.
        :param collection: The collection to read, if not the usual one.
        """
        return Monitor(partial(getattr, self, "_runtime"), inputs.Monitoring.of(locals()))

    def audit(
        self,
        path: Names,
        *,
        context_filter: DocumentLike = None,
        since: Bound = None,
        until: Bound = None,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        collection: str | None = None,
    ) -> results.Table:
        """A row for each episode, with `flags`: idle, truncated, jerky, duplicate or outlier.

        Each is judged against the others. `starts` and `stops` leave out its idle ends.

        :param path: A series of states, such as "$data.observation.state", or a list of series.
        :param context_filter: Conditions as for recall, such as {"trajectory.success": true}.
        :param since: Only what was recorded or updated since then.
        :param until: Only what was recorded or updated by then.
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Read only this session. Leave it out to draw on all of them.
        :param collection: The collection to read, if not the usual one.
        """
        return audit(self._runtime, inputs.Auditing.of(locals()))

    def match(
        self,
        field: str,
        motion: ArrayLike,
        n: int = 5,
        *,
        context_filter: DocumentLike = None,
        since: Bound = None,
        until: Bound = None,
        max_distance: float | None = None,
        metric: str | Mapping[str, ArrayLike] | None = None,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        collection: str | None = None,
    ) -> results.Matched:
        """The stretches of stored series that move most like `motion`, at half to double its speed.

        They do not overlap, and the best comes first. Each is `starts[i]:stops[i]` of `ids[i]`.

        :param field: A series in the perceptions' data, such as "$data.observations".
        :param motion: A row of numbers, or an image, for each step.
        :param n: How many stretches to return at most.
        :param context_filter: Conditions as for recall, such as {"trajectory.success": true}.
        :param since: Only what was recorded or updated since then.
        :param until: Only what was recorded or updated by then.
        :param max_distance: Leave out stretches farther than this, as a root mean square a step.
        :param metric: "euclidean", "cosine", or a dict of "weights", "angles" and "quaternions".
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Read only this episode. Leave it out to draw on all of them.
        :param collection: The collection to read, if not the usual one.
        """
        return neighbours.match(self._runtime, inputs.Match.of(locals()))

    def points(
        self,
        field: str,
        dimension: int,
        *,
        values: Names = (),
        context_filter: DocumentLike = None,
        since: Bound = None,
        until: Bound = None,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        collection: str | None = None,
    ) -> results.MemoryPoints:
        """Every memory that has a point of `dimension` numbers at `field`, as arrays.

        :param field: The dotted path of a point in the context, such as "spatial.position".
        :param dimension: How many numbers a point has.
        :param values: A dotted path or several, to return as arrays too.
        :param context_filter: Conditions as for recall, such as {"task.success": true}.
        :param since: Only what was seen or updated since then: 2026-03-09T10:30Z, 7d or today.
        :param until: Only what was seen or updated by then. A date includes the whole day.
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Read only this episode. Leave it out to draw on all of them.
        :param collection: The collection to read, if not the usual one.
        """
        return numbers.points(self._runtime, inputs.Points.of(locals()))

    def summarize(
        self,
        path: str | None = None,
        by: Names | None = None,
        *,
        over: Literal["sightings", "time"] = "sightings",
        query: str | None = None,
        context_filter: DocumentLike = None,
        half_life: timedelta | str | None = None,
        since: Bound = None,
        until: Bound = None,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        collection: str | None = None,
    ) -> results.Summarized:
        """The mean of a value over every sighting, with a 95% interval. The best group is first.

        :param path: The dotted path of a number or a flag, such as "task.success" or
            "$session.outcome_score". Leave it out to count the sightings.
        :param by: The path whose values make the groups, such as "params.force", or "day", "week"
            or "month", or several of these.
        :param over: With "time", each value of a key or a thing counts for as long as it held, and
            each group has its share of that time, the largest first.
        :param query: Only the memories that match these words closely.
        :param context_filter: Conditions as for recall, such as {"task.object": "cup"}.
        :param half_life: Weigh the recent more: a sighting counts half for each such span that it
            is older than the newest, such as "12h" or "4d". The best supported group is then first.
        :param since: Only sightings since then: 2026-03-09T10:30Z, 7d or today.
        :param until: Only sightings by then. A date includes the whole day.
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Read only this episode. Leave it out to draw on all of them.
        :param collection: A separate set of memories. Leave it out to use the usual one.
        """
        asked = inputs.Summarizing.of(locals())
        summary = over_time if asked.over == "time" else numbers.summarize
        return summary(self._runtime, asked, bool(by) and not isinstance(by, str))

    def changes(
        self,
        since: Bound = None,
        until: Bound = None,
        *,
        context_filter: DocumentLike = None,
        collection: str | None = None,
    ) -> results.Changes:
        """What appeared, moved, changed or went, among things and keys. The oldest is first.

        :param since: Only changes since then: 2026-03-09T10:30Z, 7d or yesterday.
        :param until: Only changes by then. A date includes the whole day.
        :param context_filter: Conditions as for recall, such as {"place": "desk"}, which must hold
            before or after the change.
        :param collection: A separate set of memories. Leave it out to use the usual one.
        """
        return changes(self._runtime, inputs.Narrowing.of(locals()))

    def table(
        self,
        paths: Names | None = None,
        *,
        context_filter: DocumentLike = None,
        order_by: Names | None = None,
        n: int | None = None,
        since: Bound = None,
        until: Bound = None,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        collection: str | None = None,
    ) -> results.Table:
        """Columns with a row for each sighting, the oldest first, for `pandas.DataFrame`.

        :param paths: The dotted paths to have beside id, at and session_id. By default all.
        :param context_filter: Conditions as for recall, such as {"task.success": true}.
        :param order_by: A path, "id" or "at". With "-" before it the greatest comes first.
        :param n: How many rows. By default all.
        :param since: Only sightings since then: 2026-03-09T10:30Z, 7d or today.
        :param until: Only sightings by then. A date includes the whole day.
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Read only this episode. Leave it out to draw on all of them.
        :param collection: The collection to read, if not the usual one.
        """
        return numbers.table(self._runtime, inputs.Tabling.of(locals()))

    def count(
        self,
        context_filter: DocumentLike = None,
        *,
        since: Bound = None,
        until: Bound = None,
        min_confidence: float = 0.0,
        session_id: str | None = None,
        collection: str | None = None,
    ) -> int:
        """How many memories a recall with these conditions could return.

        It warns if the filter names a path that no memory has.

        :param context_filter: Conditions as for recall, such as {"task.success": true}.
        :param since: Only what was seen or updated since then: 2026-03-09T10:30Z, 7d or today.
        :param until: Only what was seen or updated by then. A date includes the whole day.
        :param min_confidence: Leave out memories below this confidence.
        :param session_id: Read only this episode. Leave it out to draw on all of them.
        :param collection: The collection to read, if not the usual one.
        """
        return numbers.count(self._runtime, inputs.Narrowing.of(locals()))

    def get(self, memory_id: int, *, keys: Sequence[str] | None = None) -> results.WholeMemory:
        """The whole record, payload included, whatever its status. This is not an access.

        For any part of a long episode, `data` is that of the whole episode.

        :param memory_id: The id from recall, or memory_id from learn.
        :param keys: Read only these dotted paths of the data, such as "actions".
        """
        return lookup.get(self._runtime, inputs.Fetch.of(locals()))

    def history(self, memory_id: int) -> list[results.HistoryEntry]:
        """Every version and change of a memory, the oldest first.

        :param memory_id: The id from recall, or memory_id from learn.
        """
        return lookup.history(self._runtime, inputs.memory_id(memory_id))

    def restore(self, memory_id: int) -> results.Restored:
        """Undoes `forget`, or a merge.

        :param memory_id: The id from recall, or memory_id from learn.
        """
        return update.restore(self._runtime, inputs.memory_id(memory_id))

    # Listings

    def sessions(
        self,
        n: int = 100,
        *,
        status: Literal["open", "ended"] | None = None,
        offset: int = 0,
        context_filter: DocumentLike = None,
        order_by: Names | None = None,
        since: Bound = None,
        until: Bound = None,
        collection: str | None = None,
    ) -> list[results.SessionView]:
        """The newest sessions.

        :param n: How many to return.
        :param status: Only the open or the ended. Open ones include those that a crash left open.
        :param offset: How many to skip.
        :param context_filter: Conditions as for recall, on the session's context and outcome_score.
        :param order_by: Such a path, started_at or ended_at. With "-" the greatest comes first.
        :param since: Only those that started since then: 2026-03-09T10:30Z, 7d or today.
        :param until: Only those that started by then. A date includes the whole day.
        :param collection: The collection to read, if not the usual one.
        """
        return lookup.sessions(self._runtime, inputs.SessionPage.of(locals()))

    def get_session(self, session_id: str) -> results.SessionView:
        """One session, as `sessions` lists it.

        :param session_id: The id that start_session returned.
        """
        return lookup.get_session(self._runtime, inputs.Closing.of(locals()).session_id)

    def update_session(
        self,
        session_id: str,
        outcome_score: float | None = None,
        context: DocumentLike = None,
        *,
        labels: DocumentLike = None,
    ) -> results.SessionUpdated:
        """Relabels an episode, and returns its old and new labels.

        The success flags of its memories, such as trajectory.success, follow a new score.

        :param session_id: The id that start_session returned.
        :param outcome_score: The new score, from 0 to 1. Leave it out to keep the old one.
        :param context: Replaces the whole context. Leave it out to keep the old one.
        :param labels: Merged into the context, such as {"quality": "bad"}. A null removes its key.
        """
        return update.update_session(self._drained(), inputs.Relabelling.of(locals()))

    def forgotten(
        self, n: int = 100, *, offset: int = 0, collection: str | None = None
    ) -> list[results.MemoryView]:
        """Forgotten memories with their reasons, the latest first.

        :param n: How many to return.
        :param offset: How many to skip.
        :param collection: The collection to read, if not the usual one.
        """
        return lookup.forgotten(self._runtime, inputs.Page.of(locals()))

    def collections(self) -> list[results.CollectionView]:
        """Every collection, with its counts."""
        return lookup.collections(self._runtime)

    def stats(self) -> results.Stats:
        """The size, model and counts of the whole store."""
        return lookup.stats(self._runtime)

    # Looking after a store

    def check(self, *, repair: bool = False, progress: Progress | None = None) -> results.Checked:
        """Whether the store is sound.

        :param repair: Rebuild what is derived from the records.
        :param progress: Called now and then with how much is done and how much there is.
        """
        return upkeep.check(self._runtime, repair, progress or silent)

    def backup(self, path: PathLike) -> results.BackedUp:
        """Writes a consistent copy, which is itself a store, while others go on writing.

        :param path: The file to write.
        """
        self._drained().save_accesses()
        return upkeep.backup(self._runtime.store, file(path))

    def restore_backup(
        self, path: PathLike, *, progress: Progress | None = None
    ) -> results.BackupRestored:
        """Goes back to a backup, while others keep the store open. All that came later is lost.

        :param path: A file that `backup` wrote of this store. An empty store takes any store's.
        :param progress: Called now and then with how much is done and how much there is.
        """
        self._drained().save_accesses()
        return upkeep.restore_backup(self._runtime.store, file(path), progress or silent)

    def export(
        self,
        path: PathLike,
        *,
        format: inputs.ExportFormat = "robotmem",
        context_filter: DocumentLike = None,
        collection: str | None = None,
        stretches: Mapping[str, Any] | str | None = None,
        columns: Mapping[str, Names] | str | None = None,
        fps: float | None = None,
        progress: Progress | None = None,
    ) -> results.Exported:
        """Writes everything in every collection as JSON Lines, or a choice of it.

        :param path: The file to write, or for a data set a new folder.
        :param format: "lerobot" or "minari" writes one collection's trajectories as a data set.
        :param context_filter: Only the memories that pass these conditions, with their sessions.
        :param collection: Only this collection. With a filter, by default the usual one.
        :param stretches: The result of `match` or `audit`. Each stretch becomes an episode of the
            data set. Or the name of a session label that holds `[start, stop]`, to trim by.
        :param columns: The data set's columns, each with the path of its series, such as
            `{"action": "$data./cmd.position"}`. A list of paths is put side by side.
        :param fps: The data set's steps a second, at which series with times are sampled. By
            default the episodes' own rate, or else 30.
        :param progress: Called now and then with how much is done and how much there is.
            Without it, a terminal or notebook shows a bar after two seconds.
        """
        choice = inputs.Exporting.of(locals(), but=("path", "progress"))
        return transfer.export(self._drained(), file(path), choice, progress)

    def import_(
        self, path: PathLike, *, topics: Names | None = None, progress: Progress | None = None
    ) -> results.ImportedData:
        """Merges an export or a data set into this store. What it has already is not added again.

        :param path: A file that `export` wrote. Or, into this handle's collection, a ROS bag or
            a data set of LeRobot, Minari, robomimic, ALOHA, ManiSkill or Diffusion Policy.
        :param topics: Only these topics of a bag.
        :param progress: Called now and then with how much is done and how much there is.
            Without it, a terminal or notebook shows a bar after two seconds.
        """
        asked = inputs.Importing.of(locals(), but=("path", "progress"))
        return transfer.import_(self._runtime, file(path), asked, progress)

    def copy_to(self, db: PathLike, *, progress: Progress | None = None) -> results.Imported:
        """Copies the whole store into an empty one.

        :param db: The other store: a file or a postgresql:// URL.
        :param progress: Called now and then with how much is done and how much there is.
        """
        return sync.copy_to(self._drained(), address(db), progress or silent)

    def sync(
        self,
        db: PathLike,
        *,
        direction: Literal["both", "push", "pull"] = "both",
        payloads: bool = True,
        fleet: bool = False,
        progress: Progress | None = None,
    ) -> results.Synced:
        """Exchanges with another store all that is new on either side.

        :param db: The other store: a file or a postgresql:// URL.
        :param direction: "push" only sends, and "pull" only receives.
        :param payloads: `False` receives perceptions without their data. A later sync can fetch it.
        :param fleet: Make that store the fleet, which must have a record before `prune` takes it.
            Until then the fleet is the first store that this one synced with, or tried to.
        :param progress: Called now and then with how much is done and how much there is.
        """
        asked = inputs.Syncing.of(locals(), but=("db", "progress"))
        return sync.sync(self._drained(), address(db), asked, progress or silent)

    def prune(
        self,
        max_bytes: int | str | None = None,
        older_than: Bound = None,
        *,
        keep: DocumentLike = None,
        order_by: Names | None = None,
        dry_run: bool = False,
        progress: Progress | None = None,
    ) -> results.Pruned:
        """Frees this store's disk of whole episodes, in every collection. Other stores keep theirs.

        It spares protected categories, and in a store that syncs, what the fleet lacks. A key keeps
        its current value, and loses its old ones.

        :param max_bytes: The size to stay within: a number, or text such as "2GB".
        :param older_than: Take what was last seen longer ago, such as "30d", or before this time.
        :param keep: Spare what passes these conditions, such as {"task.success": true}.
        :param order_by: The path whose least values go first, or with "-" its greatest. By default
            the oldest go first.
        :param dry_run: Only say what would go.
        :param progress: Called now and then with how much is done and how much there is.
        """
        asked = inputs.Pruning.of(locals(), but=("progress",))
        return prune(self._drained(), asked, progress or silent)

    def purge(
        self,
        memory_ids: int | Iterable[int] | None = None,
        *,
        collection: str | None = None,
        context_filter: DocumentLike = None,
    ) -> results.PurgedMemories:
        """Deletes memories for good, here and in every store that this one syncs with.

        :param memory_ids: One id, or several. What is merged into them goes too.
        :param collection: Instead of ids: erases this whole collection, with its sessions.
        :param context_filter: Instead of ids: erases all that passes, in `collection` or else in
            the handle's, with its history and the sessions that nothing else needs.
        """
        asked = inputs.Purging.of(locals())
        take_in(self._opened, insists=True)  # Or what is erased could come back from a spool.
        return purge(self._drained(), asked)

    def compact(self) -> results.Compacted:
        """Gives unused space back to the disk."""
        return upkeep.compact(self._runtime)

    def reembed(
        self, embedder: EmbedderChoice, *, progress: Progress | None = None
    ) -> results.Reembedded:
        """Moves the store to another model. If interrupted, the old one still serves: run again.

        :param embedder: The new model: a name, a folder or an `Embedder`.
        :param progress: Called now and then with how much is done and how much there is.
        """
        return upkeep.reembed(self._runtime, choose_embedder(embedder), progress or silent)

    def _start(self, opening: inputs.Opening) -> results.SessionStarted:
        return cast(results.SessionStarted, learn.record(self._runtime, [opening])[0])

    def _end(self, closing: inputs.Closing) -> results.SessionEnded:
        return end_session(self._drained(), closing)

    def _record(self, kind: type[inputs.Input], scope: Mapping[str, object]) -> object:
        entry: Any = kind.of(scope)
        if kind is not inputs.Frame:
            return self._record_all([entry])[0]
        take_in(self._opened)  # Not `_runtime`, which would store the frame before.
        if entry.session_id:
            self._opened.drain()
        return observe(self._opened, entry)

    def _record_all(self, entries: Sequence[inputs.Entry]) -> list[Any]:
        # A session's start, or its earlier entries, may still be in a recorder's queue.
        if any(entry.session_id for entry in entries):
            self._runtime.drain()
        return learn.record(self._runtime, entries)


def save_index_on_close(memory: RobotMemory) -> None:
    """For a command that answers once: `close` waits for a build, so that the next finds it."""
    if memory._runtime.index:
        memory._runtime.index.saves_on_close = True


def _reopen(db: str, identity: str, options: dict[str, Any]) -> RobotMemory:
    """A pickled copy opens no other store than its own, and creates none."""
    open_store(db, Access(read_only=True, identity=identity)).close()
    return RobotMemory(db, **options)
