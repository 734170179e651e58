"""The calls that record, which a store makes at once and a recorder queues."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, cast

from typing_extensions import TypeVar

from robotmem.core import inputs, results
from robotmem.core.documents import DocumentLike
from robotmem.core.errors import StorageError, ValidationError

if TYPE_CHECKING:
    from robotmem.api.memory import RobotMemory

Moment: TypeAlias = datetime | date | str | None
Call = TypeVar("Call", bound=Callable[..., object])
# What each call returns. A recorder has no result yet.
Started = TypeVar("Started", default=results.SessionStarted)
Learned = TypeVar("Learned", default=results.Learned)
Saved = TypeVar("Saved", default=results.PerceptionSaved)
Ended = TypeVar("Ended", default=results.SessionEnded)
Observed = TypeVar("Observed", default=results.Observed)


class Recording(ABC, Generic[Started, Learned, Saved, Ended, Observed]):
    def start_session(
        self, context: DocumentLike = None, *, collection: str | None = None, at: Moment = None
    ) -> Started:
        """Begins an episode. Pass its `session_id` to what is recorded in it.

        :param context: What holds for the whole episode, such as {"robot": {"id": "arm-01"}}.
        :param collection: A separate set of memories. Leave it out to use the usual one.
        :param at: When it happened, if that was earlier, such as 2026-03-09T10:30Z.
        """
        return self._start(inputs.Opening.of(locals()))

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
        key: str | None = None,
        replaces: Sequence[int] | None = None,
        at: Moment = None,
    ) -> Learned:
        """Records a lesson. One that is known already counts as a further sighting of it.

        `similar` lists earlier memories about the same subject.

        :param insight: One statement that stands alone, with its objects, numbers, units and
            cause, such as "The red cup slips below 10N because it is wet".
        :param context: The circumstances, which recall can filter and sort by. Any keys will do;
            by convention {"params": {"grip_force": {"value": 12.5, "unit": "N"}}, "spatial":
            {"object_position": [1.3, 0.7, 0.42]}, "robot": {"id": "arm-01"}, "task": {"name":
            "pick", "success": true}}.
        :param session_id: The id that start_session returned, to record this in that episode.
        :param collection: A separate set of memories. Leave it out to use the usual one.
        :param category: The kind of lesson. Inferred from the text if left out.
        :param tags: Short labels to filter by. Inferred if left out.
        :param confidence: How sure you are. Inferred if left out.
        :param key: A name for one thing whose value changes, such as "dock.location". Learning
            with it again replaces the value, and keeps the old one in the history.
        :param replaces: The ids of memories that no longer hold because of this one.
        :param at: When it happened, if that was earlier, such as 2026-03-09T10:30Z.
        """
        return cast(Learned, self._record(inputs.Lesson, locals()))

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
        at: Moment = None,
    ) -> Saved:
        """Records sensor data or a trajectory. `get` returns `data` exactly as it was given.

        :param description: What the data shows, such as "Grasp of red cup: 30 steps, peak 12.5N".
        :param perception_type: The sense that it came from. procedural suits trajectories.
        :param data: The readings or steps, as arrays, lists or objects.
        :param metadata: The format of the data, such as {"format": "xyz_gripper", "hz": 10}.
        :param context: The circumstances, which recall can filter and sort by, as for learn:
            {"params": {...}, "spatial": {...}, "robot": {...}, "task": {...}}.
        :param session_id: The id that start_session returned, to record this in that episode.
        :param collection: A separate set of memories. Leave it out to use the usual one.
        :param at: When it happened, if that was earlier, such as 2026-03-09T10:30Z.
        """
        return cast(Saved, self._record(inputs.Perception, locals()))

    def observe(
        self,
        detections: Sequence[Mapping[str, Any]] | str,
        looked_at: str | Sequence[str] | Mapping[str, Any] | None = None,
        *,
        tolerance: float | None = None,
        session_id: str | None = None,
        collection: str | None = None,
        at: Moment = None,
    ) -> Observed:
        """Takes one frame of a detector, and keeps a memory of where each thing is.

        It returns the `changes` that the frame has made. `unconfirmed` lists the names that it has
        in a new spot, which later frames must confirm.

        :param detections: What was seen, such as [{"name": "red mug", "place": "table",
            "position": [1.3, 0.7]}]. Each needs a name, and a place or a position. An "id" tells
            things of one name apart. Other keys go into the thing's context.
        :param looked_at: What was in view: a place, a list of places, or {"position": [1, 2],
            "within": 1.5}. A thing that is repeatedly not seen there is gone.
        :param tolerance: How far a thing must go to have moved. By default that follows from the
            scatter of the detections.
        :param session_id: The id that start_session returned, to record changes in that episode.
        :param collection: A separate set of memories. Leave it out to use the usual one.
        :param at: When it happened, if that was earlier, such as 2026-03-09T10:30Z.
        """
        return cast(Observed, self._record(inputs.Frame, locals()))

    def end_session(
        self, session_id: str, outcome_score: float | None = None, *, at: Moment = None
    ) -> Ended:
        """Ends an episode: consolidates it, applies decay, and finds related past memories.

        :param session_id: The id that start_session returned.
        :param outcome_score: How well it went: 0 is failure and 1 is success.
        :param at: When it happened, if that was earlier, such as 2026-03-09T10:30Z.
        """
        return self._end(inputs.Closing.of(locals()))

    def session(
        self, context: DocumentLike = None, *, collection: str | None = None
    ) -> "Episode[Learned, Saved, Ended]":
        """Begins an episode that ends with the `with` block.

        :param context: What holds for the whole episode, such as {"robot": {"id": "arm-01"}}.
        :param collection: The collection that it records in and searches, if not the store's own.
        """
        opening = inputs.Opening.of(locals())
        self._start(opening)
        return Episode(self, opening)

    @abstractmethod
    def _start(self, opening: inputs.Opening) -> Started: ...

    @abstractmethod
    def _record(self, kind: type[inputs.Input], scope: Mapping[str, object]) -> object:
        """`scope` is not checked yet, because a recorder leaves that to its writer."""

    @abstractmethod
    def _end(self, closing: inputs.Closing) -> Ended: ...


class Episode(Generic[Learned, Saved, Ended]):
    """Its recording calls record into the session, and `recall` searches its collection.

    Set `outcome_score` before the block ends. Afterwards `result` is what `end_session` returned.
    """

    def __init__(
        self, source: Recording[Any, Learned, Saved, Ended, Any], opening: inputs.Opening
    ) -> None:
        self._source = source
        store = cast("RobotMemory", getattr(source, "memory", source))  # Behind a recorder.
        self.session_id = opening.session_id
        self.collection = opening.collection or store.collection
        self.outcome_score: float | None = None
        self.result: Ended | None = None
        self.learn = _preset(source.learn, session_id=self.session_id)
        self.save_perception = _preset(source.save_perception, session_id=self.session_id)
        self.observe = _preset(source.observe, session_id=self.session_id)
        self.recall = _preset(store.recall, collection=self.collection)

    def __repr__(self) -> str:
        return f"Episode({self.session_id!r})"

    def __enter__(self) -> "Episode[Learned, Saved, Ended]":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        try:
            self.result = self._source.end_session(self.session_id, self.outcome_score)
        except ValidationError:
            self.result = self._source.end_session(self.session_id)  # A bad score leaves none open.
            raise
        except StorageError:
            # A signal handler that closes the store and exits has chosen how the program ends.
            if not isinstance(error, SystemExit | KeyboardInterrupt):
                raise


def _preset(call: Call, **arguments: object) -> Call:
    """A `partial` that keeps the signature and docstring that an editor shows."""
    preset = partial(call, **arguments)
    preset.__doc__ = call.__doc__
    return cast(Call, preset)
