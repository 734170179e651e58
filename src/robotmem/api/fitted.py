"""`Policy` and `Monitor`: each is fitted to stored episodes, and follows a running one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from robotmem.api.with_aio import WithAio
from robotmem.calls.episodes import Episode, Episodes
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.errors import ValidationError
from robotmem.search.demonstrations import Demonstrations, Imitator, Settings, chosen_settings
from robotmem.search.monitoring import Judge, Runs, episodes_needed

_LEAST_EPISODES, _LEAST_STEPS = 2, 10
# Settings are chosen again once the number of steps has changed by this factor.
_GROWTH = 1.25


class _Fitted(WithAio, ABC):
    # What follows the running episode. `_fit` makes a new one.
    _run: Imitator | Runs

    def __init__(self, runtime: Callable[[], Runtime], episodes: Episodes) -> None:
        self._runtime, self._episodes = runtime, episodes
        self._fitted_to: list[Episode] = []
        self.reset()

    def reset(self) -> None:
        """Begins an episode, and takes in what was stored or forgotten since the last one."""
        self._episodes.refresh(self._runtime())
        self._keep_fitted()
        self._run.reset()

    def _keep_fitted(self) -> None:
        """Each step calls it too, and so says why if the last `reset` failed."""
        if self._episodes.all is not self._fitted_to:
            self._fit([each for each in self._episodes.all if len(each.observations)])
            self._fitted_to = self._episodes.all

    @abstractmethod
    def _fit(self, episodes: list[Episode]) -> None: ...


class Policy(_Fitted):
    """Call it with each observation of an episode in turn. `RobotMemory.policy` makes one.

    It follows one episode at a time, so each environment or thread needs its own.
    """

    def __init__(self, runtime: Callable[[], Runtime], asked: inputs.Imitating) -> None:
        self._given = asked.model_dump(include=set(Settings._fields), exclude_none=True)
        self._steps_when_chosen = 0
        self._run: Imitator
        super().__init__(runtime, Episodes(asked, asked.observations, asked.actions))

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen or given. `memory.policy(..., **settings)` makes the same policy."""
        return self._run.settings._asdict()

    def __call__(self, observation: Any) -> Any:
        """The next action, with the shape and type of a stored one. It never reads the store."""
        self._keep_fitted()
        action = self._run.act(self._episodes.row(observation))
        return action.reshape(self._fitted_to[-1].columns[-1].shape)[()]

    def _fit(self, episodes: list[Episode]) -> None:
        steps = sum(len(each.observations) for each in episodes)
        if len(episodes) < _LEAST_EPISODES or steps < _LEAST_STEPS:
            raise ValidationError(
                f"Expected at least {_LEAST_EPISODES} episodes and {_LEAST_STEPS} steps to make a "
                f"policy from, found {len(episodes)} with {steps} steps."
            )
        shown = Demonstrations(*zip(*((e.observations, e.actions) for e in episodes), strict=True))
        if steps / _GROWTH < self._steps_when_chosen < steps * _GROWTH:
            settings = self._run.settings
        else:
            settings, self._steps_when_chosen = chosen_settings(shown, self._given), steps
        self._run = Imitator(shown, settings)


class Monitor(_Fitted):
    """Call it with each observation of an episode in turn. `RobotMemory.monitor` makes one.

    It follows one episode at a time, so each environment or thread needs its own.
    """

    def __init__(self, runtime: Callable[[], Runtime], asked: inputs.Monitoring) -> None:
        self._false_alarms = asked.false_alarms
        super().__init__(runtime, Episodes(asked, asked.observations))

    def __call__(self, observation: Any) -> results.Monitored:
        """How the episode stands after this observation. It never reads the store."""
        self._keep_fitted()
        now = self._run.step(self._judge.good.scaled(self._episodes.row(observation)[None]))
        score, reason = float(self._judge.scores(now).max()), None
        if score > 0:
            what, columns = self._judge.explained(self._run, now)
            reason = f"{what}: {', '.join(self._names[column] for column in columns)}"
        progress = min(float(now.progress[0]), 1.0)
        return {"alarm": score > 0, "score": score, "progress": progress, "reason": reason}

    def _fit(self, episodes: list[Episode]) -> None:
        usable = [each.observations for each in episodes]
        if len(usable) < (needed := episodes_needed(self._false_alarms)):
            advice = ", or allow more false alarms" if len(usable) >= episodes_needed(0.5) else ""
            raise ValidationError(
                f"Expected at least {needed:,} good episodes for false_alarms="
                f"{self._false_alarms:g}, found {len(usable):,}. Store more{advice}."
            )
        self._judge, self._names = Judge(usable, self._false_alarms), episodes[-1].names
        self._run: Runs = Runs(self._judge.good)
