"""A Stable-Baselines3 callback: each training episode becomes a session."""

from typing import Any

import numpy as np

from robotmem.core.documents import DocumentLike
from robotmem.core.errors import MissingExtraError

try:
    from stable_baselines3.common.callbacks import BaseCallback
except ImportError as error:
    raise MissingExtraError.of("The Stable-Baselines3 callback", "sb3") from error

from robotmem.integrations.episodes import Ending, EpisodeLog
from robotmem.integrations.nested import Rows, as_rows
from robotmem.integrations.sb3_tap import Tap, tap_of
from robotmem.integrations.trajectories import Archive, Destination, Outcome, Remember, Trajectory

__all__ = ["MemoryCallback", "Trajectory"]


class MemoryCallback(BaseCallback):
    """Records in the training process, so workers need no store. See `MemoryWrapper` for options.

    Observations and rewards are the environment's own, from before any `VecNormalize`. Pass the
    same callback to each `learn`, and an episode that spans several is recorded whole.
    """

    def __init__(
        self,
        memory: Destination = None,
        *,
        remember: Remember | None = None,
        outcome: Outcome | None = None,
        context: DocumentLike = None,
        collection: str | None = None,
        save_trajectory: bool = True,
    ) -> None:
        super().__init__()
        self._archive = Archive(
            memory,
            None,
            remember=remember,
            outcome=outcome,
            context=context,
            collection=collection,
            save_trajectory=save_trajectory,
        )
        self._log = EpisodeLog(self._archive, 0)
        # The tap that the log follows, and its count of calls when the log was last in step.
        self._position: tuple[Tap, int] | None = None

    def _on_training_start(self) -> None:
        self._tap = tap_of(self.model)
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
            self._log.begin(tap.finals, shown)
        return True

    def _on_training_end(self) -> None:
        self._log.pause()

    def _start_over(self) -> None:
        tap, earlier, shown = self._tap, self._log, self._shown()
        self._log, self._position = EpisodeLog(self._archive, tap.venv.num_envs), (tap, tap.calls)
        seeds = {env: {"seed": seed} for env, seed in enumerate(tap.seeds) if seed is not None}
        self._log.begin(np.flatnonzero(tap.at_start).tolist(), shown, lambda i: seeds.get(i, {}))
        self._log.begin(np.flatnonzero(~tap.at_start).tolist(), shown, saw_reset=False)
        earlier.cut_off()

    def _shown(self) -> Rows:
        venv = self._tap.venv
        return as_rows(self._tap.observations, venv.num_envs, venv.observation_space, "observation")

    def _ending(self, env: int, last: Any) -> Ending:
        info = self.locals["infos"][env]
        truncated = bool(info.get("TimeLimit.truncated", False))
        return Ending(not truncated, truncated, info, last)
