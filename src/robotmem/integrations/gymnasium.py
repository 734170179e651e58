"""Gymnasium wrappers: each episode becomes a session, and memories arrive in `info` at reset."""

from typing import Any, SupportsFloat

from robotmem.core.documents import DocumentLike, refusal
from robotmem.core.errors import MissingExtraError

try:
    import gymnasium as gym
    from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
except ImportError as error:
    raise MissingExtraError.of("The Gymnasium wrapper", "gymnasium") from error

from robotmem.integrations.following import Recall, SingleFollower, Step, VectorFollower
from robotmem.integrations.nested import copied
from robotmem.integrations.trajectories import (
    Archive,
    Destination,
    Outcome,
    Remember,
    Trajectory,
    require_function,
)
from robotmem.integrations.vectors import Info, attribute, is_batch, parse_mode

__all__ = ["MemoryWrapper", "Trajectory", "VectorMemoryWrapper"]


class _Recording:
    """Passes each call on to `env`, and tells a follower what came of it."""

    def __init__(self, env: Any, memory: Destination, options: Info, is_vector: bool) -> None:
        self._env, self._is_vector = env, is_vector
        options = dict(options)
        self._recall = options.pop("recall")
        require_function("recall", self._recall)
        self._mode = parse_mode(options.pop("autoreset_mode"))
        self._archive = Archive(memory, env.spec.id if env.spec else None, **options)
        self._follower: SingleFollower | VectorFollower | None = None

    def session_id(self) -> str | None:
        follower = self._follower
        return follower.log.session_id(0) if isinstance(follower, SingleFollower) else None

    def reset(self, seed: Any, options: Info | None) -> tuple[Any, Info]:
        asked = options and dict(options)  # Gymnasium takes the mask out of them.
        # Older ManiSkill has a default for `options`, and fails on None.
        given = {} if options is None else {"options": options}
        observation, info = self._env.reset(seed=seed, **given)
        return observation, self._follow(observation).was_reset(seed, asked, observation, info)

    def step(self, action: Any) -> Step:
        taken = copied(action, "action")  # Some environments clip or scale it in place.
        step = self._env.step(action)
        observation, reward, terminated, truncated, _ = step
        info = self._follow(observation).was_stepped(taken, step)
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        if self._follower:
            self._follower.log.cut_off()
        self._archive.flush()

    def _follow(self, observation: Any) -> SingleFollower | VectorFollower:
        if self._follower is None:
            if self._is_vector or is_batch(self._env, observation):
                self._follower = VectorFollower(self._env, self._archive, self._recall, self._mode)
            else:
                self._follower = SingleFollower(self._env, self._archive, self._recall)
        return self._follower


class MemoryWrapper(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Records each episode of `env` in `memory`, and puts `info["memories"]` in each reset.

    `memory` is a store, or its recorder, with which no step waits for the disk.
    `remember(trajectory)` returns what to learn from a finished episode: text, a dict of `learn`'s
    arguments, a list of those, or None. `recall(observation, info)` returns what to ask at reset:
    a query, a dict of `recall`'s arguments, or None. `outcome(trajectory)` scores the session from
    0 to 1; by default `info["is_success"]` does. `context` is each session's context.

    An environment that steps a batch, as Isaac Lab's do, is recorded as by `VectorMemoryWrapper`.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        memory: Destination = None,
        *,
        remember: Remember | None = None,
        recall: Recall | None = None,
        outcome: Outcome | None = None,
        context: DocumentLike = None,
        collection: str | None = None,
        save_trajectory: bool = True,
        autoreset_mode: AutoresetMode | None = None,
    ) -> None:
        if not isinstance(env, gym.Env):
            expected = "a gymnasium.Env (VectorMemoryWrapper takes a vector of them)"
            raise refusal(("env",), expected, env)
        options: Info = {
            "remember": remember,
            "recall": recall,
            "outcome": outcome,
            "context": context,
            "collection": collection,
            "save_trajectory": save_trajectory,
            "autoreset_mode": autoreset_mode,
        }
        gym.utils.RecordConstructorArgs.__init__(
            self, _disable_deepcopy=True, memory=memory, **options
        )
        gym.Wrapper.__init__(self, env)
        self._recording = _Recording(env, memory, options, is_vector=False)

    @property
    def session_id(self) -> str | None:
        """The running episode's session, for recording more into it. A batch has none."""
        return self._recording.session_id()

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        return self._recording.reset(seed, options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, Info]:
        return self._recording.step(action)

    def close(self) -> None:
        try:
            self._recording.close()
        finally:
            super().close()


class VectorMemoryWrapper(VectorWrapper):
    """`MemoryWrapper` for a vector environment, in any of its autoreset modes.

    The functions see one environment at a time. Whenever some begin an episode,
    `info["memories"]` has a list for each of them, and `info["_memories"]` says which they are.
    `autoreset_mode` is for a vector that does not say when it resets.
    """

    def __init__(
        self,
        env: VectorEnv | gym.Env[Any, Any],
        memory: Destination = None,
        *,
        remember: Remember | None = None,
        recall: Recall | None = None,
        outcome: Outcome | None = None,
        context: DocumentLike = None,
        collection: str | None = None,
        save_trajectory: bool = True,
        autoreset_mode: AutoresetMode | None = None,
    ) -> None:
        if not isinstance(env, VectorEnv | gym.Env) or attribute(env, "num_envs") is None:
            raise refusal(("env",), "a VectorEnv (MemoryWrapper takes a single one)", env)
        super().__init__(env if isinstance(env, VectorEnv) else _AsVector(env))
        options: Info = {
            "remember": remember,
            "recall": recall,
            "outcome": outcome,
            "context": context,
            "collection": collection,
            "save_trajectory": save_trajectory,
            "autoreset_mode": autoreset_mode,
        }
        self._recording = _Recording(env, memory, options, is_vector=True)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        return self._recording.reset(seed, options)

    def step(self, actions: Any) -> Step:
        return self._recording.step(actions)

    def close(self, **kwargs: Any) -> None:
        try:
            self._recording.close()
        finally:
            super().close(**kwargs)


class _AsVector(VectorEnv):
    """Stands in for a `gymnasium.Env` that steps a batch, which `VectorWrapper` would refuse."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._env = env
        spaces = [
            f"{of}{kind}_space" for of in ("", "single_") for kind in ("observation", "action")
        ]
        for name in ("num_envs", "metadata", "spec", "render_mode", *spaces):
            setattr(self, name, attribute(env, name))

    @property
    def unwrapped(self) -> Any:
        return self._env.unwrapped

    def render(self) -> Any:
        return self._env.render()

    def close_extras(self, **kwargs: Any) -> None:
        self._env.close()
