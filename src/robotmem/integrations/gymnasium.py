"""Gymnasium wrappers: each episode becomes a session, and memories arrive in `info` at reset."""

from abc import ABC, abstractmethod
from typing import Any

from robotmem.core.documents import DocumentLike, refusal
from robotmem.core.errors import MissingExtraError
from robotmem.core.inputs import given

try:
    import gymnasium as gym
    from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
except ImportError as error:
    raise MissingExtraError.of("The Gymnasium wrapper", "gymnasium") from error

from robotmem.integrations._arrays import copied
from robotmem.integrations._episodes import Archive, Outcome, Recall, Remember, Sink, Trajectory
from robotmem.integrations._following import (
    Info,
    SingleFollower,
    Step,
    VectorFollower,
    attribute,
    is_batch,
    parse_mode,
)

__all__ = ["MemoryWrapper", "Trajectory", "VectorMemoryWrapper"]


class _Recording(ABC):
    """What both wrappers do: pass each call on to `env`, and tell a follower what came of it."""

    def __init__(
        self,
        env: Any,
        memory: Sink = None,
        *,
        remember: Remember | None = None,
        recall: Recall | None = None,
        outcome: Outcome | None = None,
        context: DocumentLike = None,
        collection: str | None = None,
        save_trajectory: bool = True,
        autoreset_mode: AutoresetMode | None = None,
    ) -> None:
        self._wrap(env, given(locals(), but=["env"]))
        self._recorded, self._mode = env, parse_mode(autoreset_mode)
        env_id = env.spec.id if env.spec else None
        self._archive = Archive(
            memory, remember, outcome, context, collection, save_trajectory, recall, env_id
        )
        self._follower: SingleFollower | VectorFollower | None = None

    @abstractmethod
    def _wrap(self, env: Any, arguments: Info) -> None:
        """Checks `env`, and initialises Gymnasium's own wrapper."""

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        asked = options and dict(options)  # Gymnasium takes the mask out of them.
        # Older ManiSkill has a default for `options`, and fails on None.
        passed = {} if options is None else {"options": options}
        observation, info = self._recorded.reset(seed=seed, **passed)
        return observation, self._follow(observation).was_reset(seed, asked, observation, info)

    def step(self, action: Any) -> Step:
        taken = copied(action, "action")  # Some environments clip or scale it in place.
        step = self._recorded.step(action)
        observation, reward, terminated, truncated, _ = step
        info = self._follow(observation).was_stepped(taken, step)
        return observation, reward, terminated, truncated, info

    def close(self, **kwargs: Any) -> None:
        try:
            if self._follower:
                self._follower.log.cut_off()
            self._archive.flush()
        finally:
            super().close(**kwargs)  # type: ignore[misc]

    def _follow(self, observation: Any) -> SingleFollower | VectorFollower:
        if self._follower is None:
            env = self._recorded
            if isinstance(self, VectorWrapper) or is_batch(env, observation):
                self._follower = VectorFollower(env, self._archive, self._mode)
            else:
                self._follower = SingleFollower(env, self._archive)
        return self._follower


class MemoryWrapper(_Recording, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Records each episode of `env` in `memory`, and puts `info["memories"]` in each reset.

    `memory` is a store, or its recorder, with which no step waits for the disk.
    `remember(trajectory)` returns what to learn from a finished episode: text, a dict of `learn`'s
    arguments, a list of those, or None. `recall(observation, info)` returns what to ask at reset:
    a query, a dict of `recall`'s arguments, or None. `outcome(trajectory)` scores the session from
    0 to 1; by default `info["is_success"]` does. `context` is each session's context.

    An environment that steps a batch, as Isaac Lab's do, is recorded as by `VectorMemoryWrapper`.
    """

    def _wrap(self, env: Any, arguments: Info) -> None:
        if not isinstance(env, gym.Env):
            expected = "a gymnasium.Env (VectorMemoryWrapper takes a vector of them)"
            raise refusal(("env",), expected, env)
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gym.Wrapper.__init__(self, env)

    @property
    def session_id(self) -> str | None:
        """The running episode's session, for recording more into it. A batch has none."""
        follower = self._follower
        return follower.log.session_id(0) if isinstance(follower, SingleFollower) else None


class VectorMemoryWrapper(_Recording, VectorWrapper):
    """`MemoryWrapper` for a vector environment, in any of its autoreset modes.

    The functions see one environment at a time. Whenever some begin an episode,
    `info["memories"]` has a list for each of them, and `info["_memories"]` says which they are.
    `autoreset_mode` is for a vector that does not say when it resets.
    """

    def _wrap(self, env: Any, arguments: Info) -> None:
        if not isinstance(env, VectorEnv | gym.Env) or attribute(env, "num_envs") is None:
            raise refusal(("env",), "a VectorEnv (MemoryWrapper takes a single one)", env)
        VectorWrapper.__init__(self, env if isinstance(env, VectorEnv) else _AsVector(env))

    def step(self, actions: Any) -> Step:
        return super().step(actions)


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
