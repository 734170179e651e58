"""The running episodes of numbered environments: what the Gymnasium and SB3 integrations share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import Document, refusal
from robotmem.core.series import mapped
from robotmem.core.tensors import from_tensor
from robotmem.integrations.nested import Rows, as_row, differing, joined, picked
from robotmem.integrations.tracks import Track
from robotmem.integrations.trajectories import Archive, Trajectory, do_all

_NEVER = np.iinfo(np.int64).max
AS_STEPPED = object()


class Ending(NamedTuple):
    """Where the step has also reset, `last` is the observation before that, or None if unknown."""

    terminated: bool
    truncated: bool
    info: dict[str, Any]
    last: Any = AS_STEPPED


_CUT_OFF = Ending(False, False, {})


@dataclass(slots=True)
class _Episode:
    first: Rows
    start: int
    saw_reset: bool
    origin: Document
    session_id: str = ""
    # How many of its steps are stored already, and in which sessions.
    stored: int = 0
    pieces: list[str] = field(default_factory=list)


class EpisodeLog:
    """A step does no work for each environment. That is left to an episode's beginning and end."""

    def __init__(self, archive: Archive, size: int) -> None:
        self._archive = archive
        self._running: dict[int, _Episode] = {}
        self._starts = np.full(size, _NEVER)
        self._steps = 0
        self._reward_shape: tuple[int, ...] | None = None
        self._observations, self._actions, self._rewards = Track(), Track(), Track()

    def begin(
        self,
        envs: Iterable[int],
        observations: Rows,
        origin: Callable[[int], Document] = lambda env: {},
        saw_reset: bool = True,
    ) -> None:
        """Cuts off what was running there. An episode that is joined in its middle is partial."""
        envs = list(envs)
        try:
            self.finish(dict.fromkeys(envs, _CUT_OFF))
        finally:
            for env in envs:
                first = mapped(np.copy, picked(observations, slice(env, env + 1)))
                self._running[env] = _Episode(first, self._steps, saw_reset, origin(env))
            self._starts[envs] = self._steps

    def is_running(self, env: int) -> bool:
        return env in self._running

    def session_id(self, env: int) -> str | None:
        """Opens the running episode's session, which otherwise waits for the episode's end."""
        episode = self._running.get(env)
        if episode and not episode.session_id:
            episode.session_id = self._archive.open(episode.origin)
        return episode.session_id if episode else None

    def step(self, actions: Rows, observations: Rows, rewards: Any) -> None:
        """Has a row for every environment. Those outside an episode are not recorded."""
        rewards = self._checked(rewards)
        self._observations.append(self._steps, observations, self._starts)
        self._actions.append(self._steps, actions, self._starts)
        self._rewards.append(self._steps, rewards, self._starts)
        self._steps += 1

    def moved(self, observations: Rows) -> NDArray[np.bool_]:
        """Which running environments no longer show what they last did."""
        moved = self._starts < self._steps
        if moved.any():
            moved &= differing(self._observations.latest(), observations)
        for env in np.flatnonzero(self._starts == self._steps).tolist():
            now = picked(observations, slice(env, env + 1))
            moved[env] = np.any(differing(self._running[env].first, now))
        return moved

    def finish(self, endings: Mapping[int, Ending]) -> None:
        ended = {env: self._running.pop(env) for env in endings if env in self._running}
        if not ended:
            return
        try:
            do_all(partial(self._store, env, each, endings[env]) for env, each in ended.items())
        finally:
            self._starts[list(ended)] = _NEVER
            for track in (self._observations, self._actions, self._rewards):
                track.release(self._starts)

    def cut_off(self) -> None:
        """What is running keeps its trajectory, but has no outcome or lesson."""
        self.finish(dict.fromkeys(self._running, _CUT_OFF))

    def pause(self) -> None:
        """Stores the new steps of running episodes, which may or may not go on.

        If one does and ends whole, the next pause forgets these pieces of it.
        """
        if self._archive.saves_trajectories:
            do_all(partial(self._store, env, each, _CUT_OFF) for env, each in self._running.items())
        self._archive.forget_superseded()

    def _store(self, env: int, episode: _Episode, ending: Ending) -> None:
        is_whole = episode.saw_reset and (ending.terminated or ending.truncated)
        start, stop = episode.start + (0 if is_whole else episode.stored), self._steps
        if start == stop:
            if episode.session_id:
                self._archive.close(episode.session_id, None)
            return
        seen = self._observations.between
        shown = seen(env, start - 1, start) if start > episode.start else [episode.first]
        shown += seen(env, start, stop - 1)
        if ending.last is AS_STEPPED:
            shown += seen(env, stop - 1, stop)
        elif ending.last is None:
            shown.append(mapped(_unknown, picked(shown[-1], slice(-1, None))))
        else:
            shown.append(as_row(ending.last, episode.first, "observation"))
        observations, actions = joined(shown), joined(self._actions.between(env, start, stop))
        rewards = joined(self._rewards.between(env, start, stop))
        session_id = episode.session_id or self._archive.open(episode.origin)
        terminated, truncated, info, _ = ending if is_whole else _CUT_OFF
        trajectory = Trajectory(
            session_id,
            observations,
            actions,
            rewards,
            terminated,
            truncated,
            info,
            has_final_observation=ending.last is not None,
        )
        self._archive.close(session_id, trajectory)
        if is_whole:
            self._archive.superseded |= dict.fromkeys(episode.pieces, session_id)
        else:
            episode.stored = stop - episode.start
            episode.pieces.append(session_id)

    def _checked(self, rewards: Any) -> NDArray[np.float64]:
        size, given = len(self._starts), from_tensor(rewards, "reward")
        try:
            array = np.asarray(given)
        except ValueError:
            array = np.asarray(given, object)
        if array.dtype.kind not in "biuf" or array.shape[:1] != (size,) or not array.size:
            raise refusal(("reward",), "a number, or an array, for each environment", rewards)
        array = array.reshape(size) if array.size == size else array
        if self._reward_shape not in (None, array.shape[1:]):
            raise refusal(("reward",), f"the shape {self._reward_shape}, as before", rewards)
        self._reward_shape = array.shape[1:]
        return array.astype(np.float64)


def _unknown(previous: NDArray[Any]) -> NDArray[Any]:
    return np.full_like(previous, np.nan) if previous.dtype.kind in "fc" else previous
