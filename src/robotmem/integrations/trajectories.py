"""An episode as a session, with its trajectory, outcome and lessons."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.api.functions import default_memory
from robotmem.api.memory import RobotMemory
from robotmem.api.recorder import Recorder
from robotmem.core import inputs, limits
from robotmem.core.documents import Document, DocumentLike, parse_document, refusal
from robotmem.core.errors import StorageError
from robotmem.integrations.nested import picked, size_of

# An episode of camera images can outgrow one payload.
_PART_BYTES = limits.PAYLOAD_BYTES // 2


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
Destination: TypeAlias = RobotMemory | Recorder | None


class Archive:
    """Writes episodes to a store, or to a recorder's queue."""

    def __init__(
        self,
        memory: Destination,
        env_id: str | None,
        *,
        remember: Remember | None,
        outcome: Outcome | None,
        context: DocumentLike,
        collection: str | None,
        save_trajectory: bool,
    ) -> None:
        if not isinstance(memory, Destination):
            expected = "a RobotMemory, its recorder, or None for the default store"
            raise refusal(("memory",), expected, memory)
        require_function("remember", remember)
        require_function("outcome", outcome)
        self._writer = default_memory() if memory is None else memory
        self.memory: RobotMemory = (
            self._writer.memory if isinstance(self._writer, Recorder) else self._writer
        )
        self.collection = inputs.Scope.parse(collection=collection).collection
        self.saves_trajectories = save_trajectory
        # From a session with a piece of an episode to the later one that has all of it.
        self.superseded: dict[str, str] = {}
        self._env_id = env_id
        self._remember = remember
        self._outcome = outcome or (lambda trajectory: trajectory.success)
        self._context = parse_document(context, "context")

    def open(self, origin: Document) -> str:
        """Starts a session. `origin` says how its episode was seeded."""
        context = ({"env": self._env_id} if self._env_id else {}) | origin | self._context
        started = self._writer.start_session(context, collection=self.collection)
        return started if isinstance(started, str) else started["session_id"]

    def close(self, session_id: str, trajectory: Trajectory | None) -> None:
        """Ends a session. A trajectory that neither terminated nor was truncated is partial."""
        score = None

        def judge(trajectory: Trajectory) -> None:
            nonlocal score
            closing = {"session_id": session_id, "outcome_score": self._outcome(trajectory)}
            score = inputs.Closing.parse(**closing).outcome_score
            self._learn_from(trajectory)

        work = self._savings(trajectory) if trajectory and self.saves_trajectories else []
        if trajectory and _is_whole(trajectory):
            work.append(partial(judge, trajectory))
        try:
            do_all(work)
        finally:
            self._writer.end_session(session_id, score)

    def forget_superseded(self) -> None:
        """Waits for a recorder's queue: a piece goes only once its whole episode is stored."""
        if self.superseded:
            self.flush()
        for piece, whole in list(self.superseded.items()):
            for part in self.memory.recall(session_id=piece)["memories"]:
                self.memory.forget(part["id"], f"The whole episode is in session {whole}.")
            del self.superseded[piece]

    def flush(self) -> None:
        if isinstance(self._writer, Recorder):
            self._writer.flush()

    def _savings(self, trajectory: Trajectory) -> list[Callable[[], object]]:
        steps, total, is_whole = trajectory.steps, trajectory.total_reward, _is_whole(trajectory)
        facts = {
            "steps": steps,
            # A few steps of a task that only has costs would rank as its best episode.
            "total_reward": total if is_whole and np.isfinite(total).all() else None,
            "terminated": trajectory.terminated,
            "truncated": trajectory.truncated,
            "success": trajectory.success,
            "partial": not is_whole,
            "has_final_observation": trajectory.has_final_observation,
        }
        name = "Trajectory" if is_whole else "Partial trajectory"
        size = size_of((trajectory.observations, trajectory.actions, trajectory.rewards))
        part_steps = max(1, steps * _PART_BYTES // size)

        def save(first: int) -> None:
            last = first + part_steps
            self._writer.save_perception(
                f"{name} in {self._env_id}" if self._env_id else name,
                "procedural",
                {
                    "observations": picked(trajectory.observations, slice(first, last + 1)),
                    "actions": picked(trajectory.actions, slice(first, last)),
                    "rewards": trajectory.rewards[first:last],
                },
                context={"trajectory": facts | {"first_step": first}},
                session_id=trajectory.session_id,
            )

        return [partial(save, first) for first in range(0, steps, part_steps)]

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
        if isinstance(self._writer, Recorder):
            for item in items:  # The recorder would report a bad one in some later episode.
                inputs.Lesson.parse(**item)
            do_all(partial(self._writer.learn, **item) for item in items)
        else:
            self._writer.learn_many(items)


def require_function(name: str, value: object) -> None:
    if value is not None and not callable(value):
        raise refusal((name,), "a function or None", value)


def do_all(work: Iterable[Callable[[], object]]) -> None:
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


def _is_whole(trajectory: Trajectory) -> bool:
    return trajectory.terminated or trajectory.truncated
