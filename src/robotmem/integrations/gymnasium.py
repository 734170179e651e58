"""Gymnasium wrappers: each episode becomes a session, and memories arrive in `info` at reset."""

import copy
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any, SupportsFloat, TypeAlias

import numpy as np

from robotmem.core.documents import DocumentLike, parse_document, refusal
from robotmem.core.errors import MissingExtraError
from robotmem.core.results import RecalledMemory
from robotmem.integrations.trajectories import (
    EpisodeLog,
    Outcome,
    Remember,
    Trajectory,
    require_function,
)
from robotmem.memory import RobotMemory

try:
    import gymnasium as gym
    from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
    from gymnasium.vector.utils import iterate
except ImportError as error:
    raise MissingExtraError.of("The Gymnasium wrapper", "gymnasium") from error

__all__ = ["MemoryWrapper", "Trajectory", "VectorMemoryWrapper"]

Info: TypeAlias = dict[str, Any]
Recall: TypeAlias = Callable[[Any, Info], str | Mapping[str, Any] | None]


class MemoryWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Records each episode of `env` in `memory`, and puts `info["memories"]` in each reset.

    `remember(trajectory)` returns what to learn from a finished episode: text, a dict of `learn`'s
    arguments, a list of those, or None. `recall(observation, info)` returns what to ask at reset:
    a query, a dict of `recall`'s arguments, or None. `outcome(trajectory)` scores the session from
    0 to 1; by default `info["is_success"]` does. `context` is each session's context.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        memory: RobotMemory | None = None,
        *,
        remember: Remember | None = None,
        recall: Recall | None = None,
        outcome: Outcome | None = None,
        context: DocumentLike = None,
        collection: str | None = None,
        save_trajectory: bool = True,
    ) -> None:
        if not isinstance(env, gym.Env):
            expected = "a gymnasium.Env (VectorMemoryWrapper takes a vector of them)"
            raise refusal(("env",), expected, env)
        require_function("recall", recall)
        options: Info = {
            "remember": remember,
            "outcome": outcome,
            "context": context,
            "collection": collection,
            "save_trajectory": save_trajectory,
        }
        gym.utils.RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, memory=memory, recall=recall, **options
        )
        gym.Wrapper.__init__(self, env)
        self._recall = recall
        self._resets_itself = _has_autoreset(env)
        self._log = EpisodeLog(memory, env.spec.id if env.spec else None, **options)

    @property
    def session_id(self) -> str | None:
        """The running episode's session, for recording more into it."""
        return self._log.session_id(0)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        observation, info = self.env.reset(seed=seed, options=options)
        return observation, self._begin(observation, info)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        taken = copy.deepcopy(action)  # Some environments clip or scale it in place.
        observation, reward, terminated, truncated, info = self.env.step(action)
        if self._resets_itself and not self._log.is_running(0):
            info = self._begin(observation, info)
        else:
            self._log.step(0, taken, observation, reward)
            if terminated or truncated:
                self._log.finish(0, terminated, truncated, info)
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        try:
            self._log.abandon_all()
        finally:
            super().close()

    def _begin(self, observation: Any, info: Info) -> Info:
        self._log.begin(0, observation)
        return {**info, "memories": _recalled(self._log, self._recall, observation, info)}


class VectorMemoryWrapper(VectorWrapper):
    """`MemoryWrapper` for a vector environment, in any of its autoreset modes.

    The functions see one environment at a time. Whenever some begin an episode,
    `info["memories"]` has a list for each of them, and `info["_memories"]` says which they are.
    """

    def __init__(
        self,
        env: VectorEnv,
        memory: RobotMemory | None = None,
        *,
        remember: Remember | None = None,
        recall: Recall | None = None,
        outcome: Outcome | None = None,
        context: DocumentLike = None,
        collection: str | None = None,
        save_trajectory: bool = True,
    ) -> None:
        if not isinstance(env, VectorEnv):
            raise refusal(("env",), "a VectorEnv (MemoryWrapper takes a single one)", env)
        require_function("recall", recall)
        super().__init__(env)
        # In older Gymnasium, all vectors of one kind of environment share their metadata.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._recall = recall
        self._log = EpisodeLog(
            memory,
            env.spec.id if env.spec else None,
            remember=remember,
            outcome=outcome,
            context=context,
            collection=collection,
            save_trajectory=save_trajectory,
        )

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        # Read first: Gymnasium takes the mask out of `options`.
        chosen = (options or {}).get("reset_mask", np.ones(self.num_envs, bool))
        observations, infos = self.env.reset(seed=seed, options=options)
        return observations, self._begin(chosen, observations, infos)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        taken = list(iterate(self.action_space, copy.deepcopy(actions)))
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        ended = np.logical_or(terminations, truncations)
        stepped = np.array([self._log.is_running(env) for env in range(self.num_envs)])
        same_step = self._mode is AutoresetMode.SAME_STEP
        for env, observation in enumerate(iterate(self.observation_space, observations)):
            seen = infos["final_obs"][env] if same_step and ended[env] else observation
            self._log.step(env, taken[env], seen, rewards[env])
        # Every episode is ended, and the next begun, even if a user's function fails for one.
        try:
            with ExitStack() as endings:
                last = infos.get("final_info", {}) if same_step else infos
                for env in np.flatnonzero(ended)[::-1].tolist():
                    info = _info_of(last, env, self.num_envs)
                    endings.callback(
                        self._log.finish, env, terminations[env], truncations[env], info
                    )
        finally:
            if self._mode is not AutoresetMode.DISABLED:
                infos = self._begin(ended if same_step else ~stepped, observations, infos)
        return observations, rewards, terminations, truncations, infos

    def close(self, **kwargs: Any) -> None:
        try:
            self._log.abandon_all()
        finally:
            super().close(**kwargs)

    def _begin(self, chosen: Any, observations: Any, infos: Info) -> Info:
        if not chosen.any():
            return infos
        each = list(iterate(self.observation_space, observations))
        beginning = np.flatnonzero(chosen).tolist()
        for env in beginning:
            self._log.begin(env, each[env])
        memories = np.full(self.num_envs, None, object)
        for env in beginning:
            info = _info_of(infos, env, self.num_envs)
            memories[env] = _recalled(self._log, self._recall, each[env], info)
        return {**infos, "memories": memories, "_memories": chosen.copy()}


def _has_autoreset(env: gym.Env[Any, Any]) -> bool:
    """Under `Autoreset`, the step after an episode's end is the reset."""
    return isinstance(env, gym.wrappers.Autoreset) or (
        isinstance(env, gym.Wrapper) and _has_autoreset(env.env)
    )


def _recalled(
    log: EpisodeLog, recall: Recall | None, observation: Any, info: Info
) -> list[RecalledMemory]:
    asked = recall(observation, info) if recall else "*"
    if asked is None:
        return []
    if not isinstance(asked, str | Mapping):
        expected = "a function that returns a query, a dict of recall's arguments, or None"
        raise refusal(("recall",), expected, asked)
    arguments: Info = {"query": asked} if isinstance(asked, str) else dict(asked)
    arguments.setdefault("collection", log.collection)
    # One trajectory for each episode would soon crowd out the lessons.
    given = parse_document(arguments.get("context_filter"), "context_filter")
    if not any(path.startswith(("$type", "$perception_type", "trajectory.")) for path in given):
        arguments["context_filter"] = {"trajectory.first_step": {"$exists": False}} | given
    return log.memory.recall(**arguments)["memories"]


def _info_of(infos: Info, env: int, num_envs: int) -> Info:
    """One environment's part of a vector's `info`, where `_key` says who has `key`."""

    def part(value: Any) -> Any:
        if isinstance(value, dict):
            return _info_of(value, env, num_envs)
        # A natively vectorised simulator also reports values that are about all of them.
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return value[env] if shape[:1] == (num_envs,) else value

    return {
        key: part(value)
        for key, value in infos.items()
        if not str(key).startswith("_") and (f"_{key}" not in infos or infos[f"_{key}"][env])
    }
