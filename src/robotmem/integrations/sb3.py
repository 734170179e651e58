"""A Stable-Baselines3 callback: each training episode becomes a session."""

from typing import Any

from robotmem.core.documents import DocumentLike
from robotmem.core.errors import MissingExtraError
from robotmem.integrations.trajectories import EpisodeLog, Outcome, Remember, Trajectory, picked
from robotmem.memory import RobotMemory

try:
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.vec_env import VecNormalize
except ImportError as error:
    raise MissingExtraError.of("The Stable-Baselines3 callback", "sb3") from error

__all__ = ["MemoryCallback", "Trajectory"]


class MemoryCallback(BaseCallback):
    """Records in the training process, so workers need no store. See `MemoryWrapper` for options.

    Observations and rewards are the environment's own, from before any `VecNormalize`.
    """

    def __init__(
        self,
        memory: RobotMemory | None = None,
        *,
        remember: Remember | None = None,
        outcome: Outcome | None = None,
        context: DocumentLike = None,
        collection: str | None = None,
        save_trajectory: bool = True,
    ) -> None:
        super().__init__()
        self._log = EpisodeLog(
            memory,
            None,
            remember=remember,
            outcome=outcome,
            context=context,
            collection=collection,
            save_trajectory=save_trajectory,
        )

    def _on_training_start(self) -> None:
        observations = self._raw(self.model._last_obs)
        # `learn(reset_num_timesteps=False)` goes on in the middle of episodes.
        is_whole = self.model.num_timesteps == 0
        for env in range(self.training_env.num_envs):
            self._log.begin(env, picked(observations, env), is_whole)

    def _on_step(self) -> bool:
        step, normalizer = self.locals, self.model.get_vec_normalize_env()
        # Most on-policy algorithms send the environment a clipped action, not the one they drew.
        actions = step.get("clipped_actions", step["actions"])
        rewards = normalizer.get_original_reward() if normalizer else step["rewards"]
        observations = self._raw(step["new_obs"])
        for env, (done, info) in enumerate(zip(step["dones"], step["infos"], strict=True)):
            observation = picked(observations, env)
            self._log.step(
                env, actions[env], self._last(info) if done else observation, rewards[env]
            )
            if done:
                truncated = info.get("TimeLimit.truncated", False)
                self._log.finish(env, not truncated, truncated, info)
                self._log.begin(env, observation)
        return True

    def _on_training_end(self) -> None:
        self._log.abandon_all()

    def _raw(self, observations: Any) -> Any:
        normalizer = self._observation_normalizer()
        return normalizer.get_original_obs() if normalizer else observations

    def _last(self, info: dict[str, Any]) -> Any:
        normalizer, last = self._observation_normalizer(), info["terminal_observation"]
        return normalizer.unnormalize_obs(last) if normalizer else last

    def _observation_normalizer(self) -> VecNormalize | None:
        """Not one under a wrapper that reshapes: an episode's last observation would not fit."""
        normalizer, space = self.model.get_vec_normalize_env(), self.training_env.observation_space
        return normalizer if normalizer and normalizer.observation_space is space else None
