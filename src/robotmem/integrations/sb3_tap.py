"""What a Stable-Baselines3 vector returned, before any wrapper changed it for the policy.

A callback is not told enough. `VecNormalize` overwrites an episode's last observation with a
clipped one, and nothing says that the vector was reset or stepped between two of its calls.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecEnvWrapper,
    VecNormalize,
    VecTransposeImage,
)

_ATTRIBUTE = "_robotmem_tap"


class Tap:
    """Listens to the resets and steps of `venv`, and changes nothing that they return."""

    def __init__(self, venv: VecEnv, step: str, observations: Any, model: BaseAlgorithm) -> None:
        self.venv = venv
        self.calls = 0
        self.observations = observations
        self.rewards: Any = None
        # The last observation of each episode that the last step ended, or None.
        self.finals: dict[int, Any] = {}
        self.at_start, self.seeds = _beginnings(venv, model)
        heard: dict[str, Any] = {step: self._step, "reset": self._reset}
        vars(venv).update({name: partial(on, getattr(venv, name)) for name, on in heard.items()})
        vars(venv)[_ATTRIBUTE] = self

    def _reset(self, reset: Any) -> Any:
        self.calls += 1
        self.seeds = list(getattr(self.venv.unwrapped, "_seeds", ()))
        self.observations, self.finals = reset(), {}
        self.at_start = np.ones(self.venv.num_envs, bool)
        return self.observations

    def _step(self, step: Any, *actions: Any) -> Any:
        self.calls += 1
        self.observations, rewards, dones, infos = result = step(*actions)
        self.rewards, self.at_start, self.seeds = np.array(rewards), np.array(dones, bool), []
        ended = np.flatnonzero(dones).tolist()
        self.finals = {env: infos[env].get("terminal_observation") for env in ended}
        return result


def tap_of(model: BaseAlgorithm) -> Tap:
    """A vector keeps its tap, which so hears what happens between two calls of `learn` too."""
    outermost: Any = model.get_env()
    observations: Any = model._last_obs
    venv = outermost
    if normalizers := [each for each in _wrappers(outermost) if isinstance(each, VecNormalize)]:
        venv, observations = normalizers[-1].venv, normalizers[-1].get_original_obs()
    elif isinstance(outermost, VecTransposeImage):  # The model adds this one by itself.
        # Moving the channels to the front three times leaves them where they were.
        twice = outermost.transpose_observations(outermost.transpose_observations(observations))
        venv, observations = outermost.venv, twice
    # A wrapper calls `step_wait`, but the model calls `step`, which need not.
    step = "step" if venv is outermost and type(venv).step is not VecEnv.step else "step_wait"
    return vars(venv).get(_ATTRIBUTE) or Tap(venv, step, observations, model)


def _wrappers(venv: VecEnv) -> Iterator[VecEnvWrapper]:
    while isinstance(venv, VecEnvWrapper):
        yield venv
        venv = venv.venv


def _beginnings(venv: VecEnv, model: BaseAlgorithm) -> tuple[Any, list[int | None]]:
    """Who is at an episode's start, and with which seed. `learn` resets before a tap listens."""
    at_start = np.full(venv.num_envs, model.num_timesteps == 0)
    if not isinstance(venv.unwrapped, DummyVecEnv | SubprocVecEnv):
        return at_start, []
    is_first = at_start & (model._n_updates == 0)
    if all(venv.env_is_wrapped(Monitor)):
        has_steps = [bool(rewards) for rewards in venv.get_attr("rewards")]
        at_start = np.asarray(model._last_episode_starts) & np.logical_not(has_steps)
        is_first = np.equal(venv.get_attr("total_steps"), 0)
    seeds = venv.get_attr("np_random_seed") if venv.has_attr("np_random_seed") else []
    # An environment that was given no seed has drawn one of 128 bits.
    return at_start, [
        seed if first and 0 <= seed < 2**64 else None
        for seed, first in zip(seeds, is_first, strict=False)
    ]
