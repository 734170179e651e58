"""What the Gymnasium and SB3 integrations share: running episodes, and how each is stored.

An episode becomes a session, with its trajectory, outcome and lessons.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from robotmem.api.functions import default_memory
from robotmem.api.memory import RobotMemory
from robotmem.api.recorder import Recorder
from robotmem.core import inputs
from robotmem.core.documents import Document, DocumentLike, parse_document, refusal
from robotmem.core.errors import StorageError
from robotmem.core.results import RecalledMemory
from robotmem.core.series import mapped
from robotmem.core.tensors import from_tensor
from robotmem.formats.episodes import facts, in_parts, part_steps
from robotmem.integrations._arrays import Rows, Track, as_row, differing, joined, picked


@dataclass(frozen=True, slots=True)
class Trajectory:
    """One episode. Time is the first axis of every array, and observations have one row more.

    For a `Dict` or `Tuple` space, `observations` and `actions` are a dict or tuple of arrays.
    Without `has_final_observation`, the last row is NaN, or the one before where NaN cannot be.
    """

    session_id: str
    observations: Any = field(repr=False)
    actions: Any = field(repr=False)
    rewards: NDArray[np.float64] = field(repr=False)
    terminated: bool
    truncated: bool
    final_info: dict[str, Any]
    has_final_observation: bool = True

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def total_reward(self) -> Any:
        """A float, or for a reward of several numbers an array with the sum of each."""
        total = self.rewards.sum(axis=0)
        return total if total.ndim else float(total)

    @property
    def success(self) -> bool | None:
        """The last step's `info["is_success"]` or `info["success"]`, if it has one."""
        flag = self.final_info.get("is_success", self.final_info.get("success"))
        return None if flag is None else bool(flag)


Lesson: TypeAlias = str | Mapping[str, Any]
Remember: TypeAlias = Callable[[Trajectory], Lesson | Iterable[Lesson] | None]
Outcome: TypeAlias = Callable[[Trajectory], float | bool | None]
Recall: TypeAlias = Callable[[Any, dict[str, Any]], str | Mapping[str, Any] | None]
Sink: TypeAlias = RobotMemory | Recorder | None


@dataclass
class Archive:
    """Writes episodes to a store, or to a recorder's queue, and recalls for the next ones."""

    memory: Sink
    remember: Remember | None
    outcome: Outcome | None
    context: DocumentLike
    collection: str | None
    saves_trajectories: bool
    recall: Recall | None = None
    env_id: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.memory, Sink):
            expected = "a RobotMemory, its recorder, or None for the default store"
            raise refusal(("memory",), expected, self.memory)
        for name in ("recall", "remember", "outcome"):
            if (function := getattr(self, name)) is not None and not callable(function):
                raise refusal((name,), "a function or None", function)
        self.writer = default_memory() if self.memory is None else self.memory
        self._store = self.writer.memory if isinstance(self.writer, Recorder) else self.writer
        self.collection = inputs.Scope.parse(collection=self.collection).collection
        # From a session with a piece of an episode to the later one that has all of it.
        self.superseded: dict[str, str] = {}
        # Of each trajectory. Whoever follows the environment puts its spaces here.
        self.metadata: Document = {}
        self._context = parse_document(self.context, "context")

    def recalled(self, observation: Any, info: dict[str, Any]) -> list[RecalledMemory]:
        asked = self.recall(observation, info) if self.recall else "*"
        if asked is None:
            return []
        if not isinstance(asked, str | Mapping):
            expected = "a function that returns a query, a dict of recall's arguments, or None"
            raise refusal(("recall",), expected, asked)
        arguments: dict[str, Any] = {"query": asked} if isinstance(asked, str) else dict(asked)
        arguments.setdefault("collection", self.collection)
        # One trajectory for each episode would soon crowd out the lessons.
        given = parse_document(arguments.get("context_filter"), "context_filter")
        if not any(path.startswith(("$type", "$perception_type", "trajectory.")) for path in given):
            arguments["context_filter"] = {"trajectory.first_step": {"$exists": False}} | given
        return self._store.recall(**arguments)["memories"]

    def open(self, origin: Document) -> str:
        """Starts a session. `origin` says how its episode was seeded."""
        known = {k: v for k, v in ({"env": self.env_id} | origin).items() if v is not None}
        started = self.writer.start_session(known | self._context, collection=self.collection)
        return started if isinstance(started, str) else started["session_id"]

    def close(self, trajectory: Trajectory) -> None:
        """Ends a session. A trajectory that neither terminated nor was truncated is partial."""
        session_id, score = trajectory.session_id, None
        is_whole = trajectory.terminated or trajectory.truncated

        def judge() -> None:
            nonlocal score
            outcome = self.outcome(trajectory) if self.outcome else trajectory.success
            score = inputs.Closing.parse(session_id=session_id, outcome_score=outcome).outcome_score
            self._learn_from(trajectory)

        savings = self._savings(trajectory, is_whole) if self.saves_trajectories else []
        try:
            _do_all([*savings, judge] if is_whole else savings)
        finally:
            self.writer.end_session(session_id, score)

    def forget_superseded(self) -> None:
        """Waits for a recorder's queue: a piece goes only once its whole episode is stored."""
        if self.superseded:
            self.flush()
        for piece, whole in list(self.superseded.items()):
            for part in self._store.recall(session_id=piece)["memories"]:
                self._store.forget(part["id"], f"The whole episode is in session {whole}.")
            del self.superseded[piece]

    def flush(self) -> None:
        if isinstance(self.writer, Recorder):
            self.writer.flush()

    def _savings(self, trajectory: Trajectory, is_whole: bool) -> list[Callable[[], object]]:
        steps, ends = trajectory.steps, (trajectory.terminated, trajectory.truncated)
        # A few steps of a task that only has costs would rank as its best episode.
        rewards = trajectory.rewards if is_whole else None
        told = facts(steps, rewards, *ends, trajectory.success, trajectory.has_final_observation)
        told["partial"] = not is_whole
        name = "Trajectory" if is_whole else "Partial trajectory"
        data = {key: getattr(trajectory, key) for key in ("observations", "actions", "rewards")}
        # An episode of camera images can outgrow one payload.
        return [
            partial(
                self.writer.save_perception,
                f"{name} in {self.env_id}" if self.env_id else name,
                "procedural",
                part.data,
                metadata=self.metadata,
                context={"trajectory": told | {"first_step": part.first_step}},
                session_id=trajectory.session_id,
            )
            for part in in_parts(data, steps, part_steps(data, steps, 0) or steps, {})
        ]

    def _learn_from(self, trajectory: Trajectory) -> None:
        said = self.remember(trajectory) if self.remember else None
        if said is None:
            return
        is_many = isinstance(said, Iterable) and not isinstance(said, str | Mapping)
        items = []
        for lesson in said if is_many else [said]:
            if not isinstance(lesson, str | Mapping):
                expected = "text, a dict of learn's arguments, a list of those, or None"
                raise refusal(("remember",), f"a function that returns {expected}", lesson)
            arguments = {"insight": lesson} if isinstance(lesson, str) else lesson
            items.append({"session_id": trajectory.session_id, **arguments})
        if isinstance(self.writer, Recorder):
            for item in items:  # The recorder would report a bad one in some later episode.
                inputs.Lesson.parse(**item)
            _do_all(partial(self.writer.learn, **item) for item in items)
        else:
            self.writer.learn_many(items)


def _do_all(work: Iterable[Callable[[], object]]) -> None:
    """Raises the first fault at the end, so that one in a user's function loses nothing else."""
    fault = None
    for call in work:
        try:
            call()
        except StorageError:
            raise  # Each further call would wait as long for the store, and fail as well.
        except Exception as error:  # noqa: BLE001
            fault = fault or error
    if fault:
        raise fault


_NEVER = np.iinfo(np.int64).max
_AS_STEPPED = object()


class Ending(NamedTuple):
    """Where the step has also reset, `last` is the observation before that, or None if unknown."""

    terminated: bool
    truncated: bool
    info: dict[str, Any]
    last: Any = _AS_STEPPED


_CUT_OFF = Ending(False, False, {})


@dataclass(slots=True)
class _Episode:
    first: Rows
    start: int
    saw_reset: bool
    origin: Document
    session_id: str = ""
    # How many of its steps are stored already, and in which sessions.
    stored: int = 0
    pieces: list[str] = field(default_factory=list)


class EpisodeLog:
    """A step does no work for each environment. That is left to an episode's beginning and end."""

    def __init__(self, archive: Archive, size: int) -> None:
        self._archive = archive
        self.running: dict[int, _Episode] = {}
        self._starts = np.full(size, _NEVER)
        self._steps = 0
        self._reward_shape: tuple[int, ...] | None = None
        self._observations, self._actions, self._rewards = Track(), Track(), Track()

    def begin(
        self, mask: ArrayLike, shown: Rows, origins: Sequence[Document] = (), saw_reset: bool = True
    ) -> None:
        """Cuts off what was running there. An episode that is joined in its middle is partial."""
        envs = np.flatnonzero(mask).tolist()
        try:
            self.finish(dict.fromkeys(envs, _CUT_OFF))
        finally:
            for env in envs:
                first = mapped(np.copy, picked(shown, slice(env, env + 1)))
                origin = origins[env] if env < len(origins) else {}
                self.running[env] = _Episode(first, self._steps, saw_reset, origin)
            self._starts[envs] = self._steps

    def session_id(self, env: int) -> str | None:
        """Opens the running episode's session, which otherwise waits for the episode's end."""
        episode = self.running.get(env)
        if episode and not episode.session_id:
            episode.session_id = self._archive.open(episode.origin)
        return episode.session_id if episode else None

    def step(self, actions: Rows, observations: Rows, rewards: Any) -> None:
        """Has a row for every environment. Those outside an episode are not recorded."""
        rewards = self._checked(rewards)
        self._observations.append(self._steps, observations, self._starts)
        self._actions.append(self._steps, actions, self._starts)
        self._rewards.append(self._steps, rewards, self._starts)
        self._steps += 1

    def moved(self, observations: Rows) -> NDArray[np.bool_]:
        """Which running environments no longer show what they last did."""
        moved = self._starts < self._steps
        if moved.any():
            moved &= differing(self._observations.latest(), observations)
        for env in np.flatnonzero(self._starts == self._steps).tolist():
            now = picked(observations, slice(env, env + 1))
            moved[env] = np.any(differing(self.running[env].first, now))
        return moved

    def finish(self, endings: Mapping[int, Ending]) -> None:
        ended = {env: self.running.pop(env) for env in endings if env in self.running}
        if not ended:
            return
        try:
            _do_all(partial(self._store, env, each, endings[env]) for env, each in ended.items())
        finally:
            self._starts[list(ended)] = _NEVER
            for track in (self._observations, self._actions, self._rewards):
                track.release(self._starts)

    def cut_off(self) -> None:
        """What is running keeps its trajectory, but has no outcome or lesson."""
        self.finish(dict.fromkeys(self.running, _CUT_OFF))

    def pause(self) -> None:
        """Stores the new steps of running episodes, which may or may not go on.

        If one does and ends whole, the next pause forgets these pieces of it.
        """
        if self._archive.saves_trajectories:
            _do_all(partial(self._store, env, each, _CUT_OFF) for env, each in self.running.items())
        self._archive.forget_superseded()

    def _store(self, env: int, episode: _Episode, ending: Ending) -> None:
        is_whole = episode.saw_reset and (ending.terminated or ending.truncated)
        start, stop = episode.start + (0 if is_whole else episode.stored), self._steps
        if start == stop:
            if episode.session_id:
                self._archive.writer.end_session(episode.session_id)
            return
        seen = self._observations.between
        shown = seen(env, start - 1, start) if start > episode.start else [episode.first]
        shown += seen(env, start, stop - 1)
        if ending.last is _AS_STEPPED:
            shown += seen(env, stop - 1, stop)
        elif ending.last is None:
            shown.append(mapped(_unknown, picked(shown[-1], slice(-1, None))))
        else:
            shown.append(as_row(ending.last, episode.first, "observation"))
        tracks = self._actions, self._rewards
        actions, rewards = (joined(track.between(env, start, stop)) for track in tracks)
        session_id = episode.session_id or self._archive.open(episode.origin)
        terminated, truncated, info, _ = ending if is_whole else _CUT_OFF
        has_last = ending.last is not None
        series = joined(shown), actions, rewards
        self._archive.close(Trajectory(session_id, *series, terminated, truncated, info, has_last))
        if is_whole:
            self._archive.superseded |= dict.fromkeys(episode.pieces, session_id)
        else:
            episode.stored = stop - episode.start
            episode.pieces.append(session_id)

    def _checked(self, rewards: Any) -> NDArray[np.float64]:
        size, given = len(self._starts), from_tensor(rewards, "reward")
        try:
            array = np.asarray(given)
        except ValueError:
            array = np.asarray(given, object)
        if array.dtype.kind not in "biuf" or array.shape[:1] != (size,) or not array.size:
            raise refusal(("reward",), "a number, or an array, for each environment", rewards)
        array = array.reshape(size) if array.size == size else array
        if self._reward_shape not in (None, array.shape[1:]):
            raise refusal(("reward",), f"the shape {self._reward_shape}, as before", rewards)
        self._reward_shape = array.shape[1:]
        return array.astype(np.float64)


def _unknown(previous: NDArray[Any]) -> NDArray[Any]:
    return np.full_like(previous, np.nan) if previous.dtype.kind in "fc" else previous
