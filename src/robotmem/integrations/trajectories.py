"""Episodes of an environment as sessions: what the Gymnasium and SB3 integrations share."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.api import default_memory
from robotmem.core import limits
from robotmem.core.documents import DocumentLike, parse_document, refusal
from robotmem.core.inputs import Closing
from robotmem.memory import RobotMemory

# An episode of camera images can outgrow one payload.
_PART_BYTES = limits.PAYLOAD_BYTES // 2


@dataclass(frozen=True, slots=True)
class Trajectory:
    """One episode. Time is the first axis of every array, and observations have one row more.

    For a `Dict` or `Tuple` space, `observations` and `actions` are a dict or tuple of arrays.
    """

    session_id: str
    observations: Any = field(repr=False)
    actions: Any = field(repr=False)
    rewards: NDArray[np.float64] = field(repr=False)
    terminated: bool
    truncated: bool
    final_info: dict[str, Any]

    @property
    def steps(self) -> int:
        return len(self.rewards)

    @property
    def total_reward(self) -> float:
        return float(self.rewards.sum())

    @property
    def success(self) -> bool | None:
        """The last step's `info["is_success"]` or `info["success"]`, if it has one."""
        flag = self.final_info.get("is_success", self.final_info.get("success"))
        return None if flag is None else bool(flag)


Lesson: TypeAlias = str | Mapping[str, Any]
Remember: TypeAlias = Callable[[Trajectory], Lesson | Iterable[Lesson] | None]
Outcome: TypeAlias = Callable[[Trajectory], float | bool | None]


@dataclass(slots=True)
class _Running:
    observations: list[Any]
    is_whole: bool
    actions: list[Any] = field(default_factory=list)
    rewards: list[float] = field(default_factory=list)
    session_id: str = ""


class EpisodeLog:
    """Follows the episodes of numbered environments. A session opens at its first step."""

    def __init__(
        self,
        memory: RobotMemory | None,
        env_id: str | None,
        *,
        remember: Remember | None,
        outcome: Outcome | None,
        context: DocumentLike,
        collection: str | None,
        save_trajectory: bool,
    ) -> None:
        if not isinstance(memory, RobotMemory | None):
            raise refusal(("memory",), "a RobotMemory, or None for the default one", memory)
        require_function("remember", remember)
        require_function("outcome", outcome)
        self.memory = default_memory() if memory is None else memory
        self.collection = collection
        self._env_id = env_id
        self._remember = remember
        self._outcome = outcome or (lambda trajectory: trajectory.success)
        self._context = parse_document(context, "context")
        self._save_trajectory = save_trajectory
        self._running: dict[int, _Running] = {}

    def begin(self, env: int, observation: Any, is_whole: bool = True) -> None:
        """An episode that is joined in its middle is not whole, and nothing is learned from it."""
        self.abandon(env)
        self._running[env] = _Running([copy.deepcopy(observation)], is_whole)

    def is_running(self, env: int) -> bool:
        return env in self._running

    def session_id(self, env: int) -> str | None:
        """Opens the running episode's session, if no step has yet."""
        running = self._running.get(env)
        if running and not running.session_id:
            context = ({"env": self._env_id} if self._env_id else {}) | self._context
            started = self.memory.start_session(context, collection=self.collection)
            running.session_id = started["session_id"]
        return running.session_id if running else None

    def step(self, env: int, action: Any, observation: Any, reward: Any) -> None:
        """`action` must be the log's to keep. A step outside an episode is not recorded."""
        if self.session_id(env):
            running = self._running[env]
            running.actions.append(action)
            running.observations.append(copy.deepcopy(observation))
            running.rewards.append(float(reward))

    def finish(self, env: int, terminated: Any, truncated: Any, info: dict[str, Any]) -> None:
        running = self._running.pop(env, None)
        if running is None or not running.session_id:
            return
        score = None
        try:  # A fault in a user's function loses no trajectory and leaves no session open.
            if running.rewards:
                trajectory = Trajectory(
                    running.session_id,
                    _stacked(running.observations),
                    _stacked(running.actions),
                    np.array(running.rewards),
                    bool(terminated),
                    bool(truncated),
                    info,
                )
                if self._save_trajectory:
                    self._save(trajectory)
                if running.is_whole and (terminated or truncated):
                    score = self._score(trajectory)
                    self._learn_from(trajectory)
        finally:
            self.memory.end_session(running.session_id, score)

    def abandon(self, env: int) -> None:
        """An episode that was cut short keeps its trajectory, but has no outcome or lesson."""
        self.finish(env, False, False, {})

    def abandon_all(self) -> None:
        for env in list(self._running):
            self.abandon(env)

    def _score(self, trajectory: Trajectory) -> float | None:
        closing = Closing.parse(
            session_id=trajectory.session_id, outcome_score=self._outcome(trajectory)
        )
        return closing.outcome_score

    def _save(self, trajectory: Trajectory) -> None:
        steps, total = trajectory.steps, trajectory.total_reward
        facts = {
            "steps": steps,
            "total_reward": total if np.isfinite(total) else None,
            "terminated": trajectory.terminated,
            "truncated": trajectory.truncated,
            "success": trajectory.success,
        }
        size = _size((trajectory.observations, trajectory.actions, trajectory.rewards))
        part_steps = max(1, steps * _PART_BYTES // size)
        for first in range(0, steps, part_steps):
            last = first + part_steps
            self.memory.save_perception(
                f"Trajectory in {self._env_id}" if self._env_id else "Trajectory",
                "procedural",
                {
                    "observations": picked(trajectory.observations, slice(first, last + 1)),
                    "actions": picked(trajectory.actions, slice(first, last)),
                    "rewards": trajectory.rewards[first:last],
                },
                context={"trajectory": facts | {"first_step": first}},
                session_id=trajectory.session_id,
            )

    def _learn_from(self, trajectory: Trajectory) -> None:
        said = self._remember(trajectory) if self._remember else None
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
        self.memory.learn_many(items)


def require_function(name: str, value: object) -> None:
    if value is not None and not callable(value):
        raise refusal((name,), "a function or None", value)


def picked(arrays: Any, index: int | slice) -> Any:
    """`arrays[index]`, through any dicts and tuples around the arrays."""
    if isinstance(arrays, Mapping):
        return {key: picked(inner, index) for key, inner in arrays.items()}
    if isinstance(arrays, tuple):
        return tuple(picked(inner, index) for inner in arrays)
    return arrays[index]


def _stacked(values: list[Any]) -> Any:
    """Values of changing shape, as in `Sequence`, `Graph` and `Text` spaces, stay a list."""
    first = values[0]
    if not _all_alike(isinstance(value, Mapping | tuple) and type(value) for value in values):
        return values
    if isinstance(first, Mapping):
        return {key: _stacked([value[key] for value in values]) for key in first}
    if isinstance(first, tuple) and _all_alike(map(len, values)):
        return tuple(_stacked(list(column)) for column in zip(*values, strict=True))
    if first is None or isinstance(first, str | tuple) or not _all_alike(map(np.shape, values)):
        return values
    return np.array(values)


def _all_alike(values: Iterable[Any]) -> bool:
    return len(set(values)) == 1


def _size(value: Any) -> int:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return int(np.asarray(value).nbytes)
