"""What a loop calls."""

import uuid
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import TYPE_CHECKING, Annotated, Any

import pydantic

from robotmem.core import inputs
from robotmem.core.documents import DocumentLike
from robotmem.core.errors import ValidationError
from robotmem.recorder.backlog import Backlog
from robotmem.recorder.entries import Queued, checked, unchecked
from robotmem.runtime import Runtime

if TYPE_CHECKING:
    from robotmem.memory import RobotMemory


class _Options(inputs.Input):
    capacity: Annotated[inputs.Integer, pydantic.Field(ge=1)]


class Recorder:
    """The recording calls of `RobotMemory`, queued. Each entry keeps the time of its call.

    Entries are durable once `flush` or `close` returns, or the `with` block ends. A call waits
    only if the queue is full. An entry that is refused later is reported, once, by the next
    `learn`, `save_perception`, `end_session`, `flush` or `close`, whose own work is still done.
    """

    def __init__(self, memory: "RobotMemory", runtime: Runtime, capacity: int) -> None:
        self._capacity = _Options.parse(capacity=capacity).capacity
        self._memory = memory
        self._now = runtime.now
        # A store that is closed or read-only says so now, and not from the queue.
        (runtime.store.read if runtime.store.writable else runtime.store.write)(lambda _: None)
        self._backlog = Backlog(memory, runtime, self._capacity)
        self._backlog.start()
        weakref.finalize(self, self._backlog.abandon).atexit = False

    def __repr__(self) -> str:
        return f"Recorder({self._memory!r}, pending={self.pending})"

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[["RobotMemory"], "Recorder"], tuple["RobotMemory"]]:
        """A copy has a queue of its own, and finds the sessions that this one has started."""
        self._backlog.drain()
        return methodcaller("recorder", self._capacity), (self._memory,)

    @property
    def pending(self) -> int:
        """How many entries are not durable yet."""
        return len(self._backlog)

    def start_session(self, context: DocumentLike = None, *, collection: str | None = None) -> str:
        """Begins an episode, and returns its `session_id`."""
        opening = inputs.Opening.parse(
            session_id=str(uuid.uuid4()), context=context, collection=collection
        )
        self._backlog.put(checked(opening, self._now()))
        return opening.session_id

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
    ) -> None:
        """Queues `RobotMemory.learn`."""
        scope = {"session_id": session_id, "collection": collection}
        labels = {"category": category, "tags": tags, "confidence": confidence}
        self._put(
            unchecked(
                inputs.Lesson, self._now(), insight=insight, context=context, **scope, **labels
            )
        )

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
    ) -> None:
        """Queues `RobotMemory.save_perception`, with a copy of `data`."""
        self._put(
            unchecked(
                inputs.Perception,
                self._now(),
                description=description,
                perception_type=perception_type,
                data=data,
                metadata=metadata,
                context=context,
                session_id=session_id,
                collection=collection,
            )
        )

    def end_session(self, session_id: str, outcome_score: float | None = None) -> None:
        """Queues `RobotMemory.end_session`."""
        closing = inputs.Closing.parse(session_id=session_id, outcome_score=outcome_score)
        self._put(checked(closing, self._now()))

    def session(
        self, context: DocumentLike = None, *, collection: str | None = None
    ) -> "RecordedEpisode":
        """Begins an episode whose end is queued when the `with` block ends."""
        return RecordedEpisode(self, self.start_session(context, collection=collection))

    def flush(self) -> None:
        """Returns once all earlier entries are durable. If the store fails, they stay queued."""
        self._backlog.drain()
        self._backlog.raise_refusals()

    def close(self) -> None:
        """Flushes and stops. If the store fails, the recorder stays open with its entries."""
        self._backlog.close()

    def _put(self, entry: Queued) -> None:
        self._backlog.put(entry)
        self._backlog.raise_refusals()


class RecordedEpisode:
    """`learn` and `save_perception` queue into the session. Set `outcome_score` before it ends."""

    def __init__(self, recorder: Recorder, session_id: str) -> None:
        self._recorder = recorder
        self.session_id = session_id
        self.outcome_score: float | None = None
        self.learn = partial(recorder.learn, session_id=session_id)
        self.save_perception = partial(recorder.save_perception, session_id=session_id)

    def __enter__(self) -> "RecordedEpisode":
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._recorder.end_session(self.session_id, self.outcome_score)
        except ValidationError:
            self._recorder.end_session(self.session_id)  # A bad score leaves none open.
            raise
