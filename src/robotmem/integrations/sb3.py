"""A Stable-Baselines3 callback: each training episode becomes a session."""

from functools import partial
from typing import Any

import numpy as np

from robotmem.core.documents import DocumentLike
from robotmem.core.errors import MissingExtraError

try:
    from stable_baselines3.common import vec_env
    from stable_baselines3.common.base_class import BaseAlgorithm
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.monitor import Monitor
except ImportError as error:
    raise MissingExtraError.of("The Stable-Baselines3 callback", "sb3") from error

from robotmem.formats.spaces import as_metadata
from robotmem.integrations import _episodes
from robotmem.integrations._arrays import Rows, as_rows
from robotmem.integrations._episodes import Archive, Ending, EpisodeLog, Trajectory

__all__ = ["MemoryCallback", "Trajectory"]

_ATTRIBUTE = "_robotmem_tap"


class MemoryCallback(BaseCallback):
    """Records in the training process, so workers need no store. See `MemoryWrapper` for options.

    Observations and rewards are the environment's own, from before any `VecNormalize`. Pass the
    same callback to each `learn`, and an episode that spans several is recorded whole.
    """

    def __init__(
        self,
        memory: _episodes.Sink = None,
        *,
        remember: _episodes.Remember | None = None,
        outcome: _episodes.Outcome | None = None,
        context: DocumentLike = None,
        collection: str | None = None,
        save_trajectory: bool = True,
    ) -> None:
        super().__init__()
        self._archive = Archive(memory, remember, outcome, context, collection, save_trajectory)
        self._log = EpisodeLog(self._archive, 0)
        # The tap that the log follows, and its count of calls when the log was last in step.
        self._position: tuple[_Tap, int] | None = None

    def _on_training_start(self) -> None:
        self._tap = _tap_of(self.model)
        if self._position != (self._tap, self._tap.calls):
            self._start_over()

    def _on_step(self) -> bool:
        tap = self._tap
        # Someone else has reset or stepped the vector, as an `EvalCallback` on it does.
        if self._position != (tap, tap.calls - 1):
            self._start_over()
            return True
        # Most on-policy algorithms send the environment a clipped action, not the one they drew.
        actions = self.locals.get("clipped_actions", self.locals["actions"])
        shown = self._shown()
        taken = as_rows(actions, tap.venv.num_envs, self.training_env.action_space, "action")
        self._log.step(taken, shown, tap.rewards)
        self._position = tap, tap.calls
        try:
            self._log.finish({env: self._ending(env, last) for env, last in tap.finals.items()})
        finally:
            self._log.begin(tap.at_start, shown)
        return True

    def _on_training_end(self) -> None:
        self._log.pause()

    def _start_over(self) -> None:
        tap, earlier, shown = self._tap, self._log, self._shown()
        self._log, self._position = EpisodeLog(self._archive, tap.venv.num_envs), (tap, tap.calls)
        self._log.begin(tap.at_start, shown, [{"seed": seed} for seed in tap.seeds])
        self._log.begin(~tap.at_start, shown, saw_reset=False)
        earlier.cut_off()
        self._archive.metadata = as_metadata(tap.venv.observation_space, tap.venv.action_space)

    def _shown(self) -> Rows:
        venv = self._tap.venv
        return as_rows(self._tap.observations, venv.num_envs, venv.observation_space, "observation")

    def _ending(self, env: int, last: Any) -> Ending:
        info = self.locals["infos"][env]
        truncated = bool(info.get("TimeLimit.truncated", False))
        return Ending(not truncated, truncated, info, last)


class _Tap:
    """Listens to the resets and steps of `venv`, and changes nothing that they return.

    A callback is not told enough. `VecNormalize` overwrites an episode's last observation with a
    clipped one, and nothing says that the vector was reset or stepped between two of its calls.
    """

    def __init__(self, venv: vec_env.VecEnv, observations: Any, model: BaseAlgorithm) -> None:
        self.venv = venv
        self.calls = 0
        self.observations = observations
        self.rewards: Any = None
        # The last observation of each episode that the last step ended, or None.
        self.finals: dict[int, Any] = {}
        self.at_start, self.seeds = _beginnings(venv, model)
        # A wrapper calls `step_wait`, but the model calls `step`, which need not.
        has_own_step = venv is model.get_env() and type(venv).step is not vec_env.VecEnv.step
        step = "step" if has_own_step else "step_wait"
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


def _tap_of(model: BaseAlgorithm) -> _Tap:
    """A vector keeps its tap, which so hears what happens between two calls of `learn` too."""
    outermost: Any = model.get_env()
    observations: Any = model._last_obs
    venv = outermost
    while normalizer := vec_env.unwrap_vec_normalize(venv):
        venv, observations = normalizer.venv, normalizer.get_original_obs()
    # The model adds this wrapper by itself.
    if venv is outermost and isinstance(outermost, vec_env.VecTransposeImage):
        # Moving the channels to the front three times leaves them where they were.
        twice = outermost.transpose_observations(outermost.transpose_observations(observations))
        venv, observations = outermost.venv, twice
    return vars(venv).get(_ATTRIBUTE) or _Tap(venv, observations, model)


def _beginnings(venv: vec_env.VecEnv, model: BaseAlgorithm) -> tuple[Any, list[int | None]]:
    """Who is at an episode's start, and with which seed. `learn` resets before a tap listens."""
    at_start = np.full(venv.num_envs, model.num_timesteps == 0)
    if not isinstance(venv.unwrapped, vec_env.DummyVecEnv | vec_env.SubprocVecEnv):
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
