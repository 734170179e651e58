"""`Policy`: actions from stored demonstrations."""

from collections.abc import Callable
from typing import Any

from robotmem.api.with_aio import WithAio
from robotmem.calls.episodes import Episode, Episodes
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs
from robotmem.core.errors import ValidationError
from robotmem.search.demonstrations import Demonstrations
from robotmem.search.imitation import Imitator, Settings, chosen_settings

_LEAST_EPISODES, _LEAST_STEPS = 2, 10
# Settings are chosen again once the number of steps has changed by this factor.
_GROWTH = 1.25


class Policy(WithAio):
    """Call it with each observation of an episode in turn. `RobotMemory.policy` makes one.

    It follows one episode at a time, so each environment or thread needs its own.
    """

    def __init__(self, runtime: Callable[[], Runtime], asked: inputs.Imitating) -> None:
        self._runtime = runtime
        self._episodes = Episodes(asked, asked.observations, asked.actions)
        self._given = asked.model_dump(include=set(Settings._fields), exclude_none=True)
        self._fitted_to: list[Episode] = []
        self._steps_when_chosen = 0
        self._imitator: Imitator
        self.reset()

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen or given. `memory.policy(..., **settings)` makes the same policy."""
        return self._imitator.settings._asdict()

    def reset(self) -> None:
        """Begins an episode, and takes in what was stored or forgotten since the last one."""
        self._episodes.refresh(self._runtime())
        if self._episodes.all is not self._fitted_to:
            self._fit(self._episodes.all)
        self._imitator.reset()

    def __call__(self, observation: Any) -> Any:
        """The next action, with the shape and type of a stored one. It never reads the store."""
        if self._episodes.all is not self._fitted_to:
            self._fit(self._episodes.all)  # The last `reset` failed here, so this says why.
        action = self._imitator.act(self._episodes.row(observation))
        return action.reshape(self._episodes.action_shape)[()]

    def _fit(self, episodes: list[Episode]) -> None:
        usable = [(e.observations, e.actions) for e in episodes if len(e.observations)]
        steps = sum(len(observations) for observations, _ in usable)
        if len(usable) < _LEAST_EPISODES or steps < _LEAST_STEPS:
            raise ValidationError(
                f"Expected at least {_LEAST_EPISODES} episodes and {_LEAST_STEPS} steps to make a "
                f"policy from, found {len(usable)} with {steps} steps."
            )
        shown = Demonstrations(*zip(*usable, strict=True))
        if steps / _GROWTH < self._steps_when_chosen < steps * _GROWTH:
            settings = self._imitator.settings
        else:
            settings, self._steps_when_chosen = chosen_settings(shown, self._given), steps
        self._imitator, self._fitted_to = Imitator(shown, settings), episodes
