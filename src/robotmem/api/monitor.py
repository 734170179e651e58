"""`Monitor`: an alarm for an episode that goes unlike the stored good ones."""

from collections.abc import Callable
from typing import Any

from robotmem.api.with_aio import WithAio
from robotmem.calls.episodes import Episode, Episodes
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.errors import ValidationError
from robotmem.search.monitoring import Judge, Runs, episodes_needed


class Monitor(WithAio):
    """Call it with each observation of an episode in turn. `RobotMemory.monitor` makes one.

    It follows one episode at a time, so each environment or thread needs its own.
    """

    def __init__(self, runtime: Callable[[], Runtime], asked: inputs.Monitoring) -> None:
        self._runtime, self._false_alarms = runtime, asked.false_alarms
        self._episodes = Episodes(asked, asked.observations)
        self._fitted_to: list[Episode] = []
        self.reset()

    def reset(self) -> None:
        """Begins an episode, and takes in what was stored or forgotten since the last one."""
        self._episodes.refresh(self._runtime())
        if self._episodes.all is not self._fitted_to:
            self._fit()
        self._run = Runs(self._judge.good)

    def __call__(self, observation: Any) -> results.Monitored:
        """How the episode stands after this observation. It never reads the store."""
        if self._episodes.all is not self._fitted_to:
            self._fit()  # The last `reset` failed here, so this says why.
            self._run = Runs(self._judge.good)
        now = self._run.step(self._judge.good.scaled(self._episodes.row(observation)[None]))
        score, reason = float(self._judge.scores(now).max()), None
        if score > 0:
            what, columns = self._judge.explained(self._run, now)
            reason = f"{what}: {', '.join(self._names[column] for column in columns)}"
        progress = min(float(now.progress[0]), 1.0)
        return {"alarm": score > 0, "score": score, "progress": progress, "reason": reason}

    def _fit(self) -> None:
        usable = [each.observations for each in self._episodes.all if len(each.observations)]
        if len(usable) < (needed := episodes_needed(self._false_alarms)):
            advice = ", or allow more false alarms" if len(usable) >= episodes_needed(0.5) else ""
            raise ValidationError(
                f"Expected at least {needed:,} good episodes for false_alarms="
                f"{self._false_alarms:g}, found {len(usable):,}. Store more{advice}."
            )
        self._judge, self._names = Judge(usable, self._false_alarms), self._episodes.names()
        self._fitted_to = self._episodes.all
