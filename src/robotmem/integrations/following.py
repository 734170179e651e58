"""Following a Gymnasium environment, or a vector of them, through its resets and steps."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from robotmem.core.documents import Document, parse_document, refusal
from robotmem.core.errors import ValidationError
from robotmem.core.results import RecalledMemory
from robotmem.core.series import mapped
from robotmem.integrations import vectors
from robotmem.integrations.episodes import Ending, EpisodeLog
from robotmem.integrations.nested import Rows, as_objects, as_rows, copied, picked
from robotmem.integrations.trajectories import Archive
from robotmem.integrations.vectors import Info, Mask

Recall: TypeAlias = Callable[[Any, Info], str | Mapping[str, Any] | None]
Step: TypeAlias = tuple[Any, Any, Any, Any, Info]


class SingleFollower:
    def __init__(self, env: gym.Env[Any, Any], archive: Archive, recall: Recall | None) -> None:
        self.log = EpisodeLog(archive, 1)
        self._archive, self._recall = archive, recall
        # Under `Autoreset`, the step after an episode's end is the reset.
        self._resets_itself = any(
            isinstance(e, gym.wrappers.Autoreset) for e in vectors.layers(env)
        )
        self._has_seen_any = False

    def was_reset(self, seed: Any, options: Info | None, observation: Any, info: Info) -> Info:
        self._has_seen_any = True
        origin = {} if seed is None else {"seed": seed}
        self.log.begin([0], as_objects([observation], "observation"), lambda _: origin)
        return {**info, "memories": _recalled(self._archive, self._recall, observation, info)}

    def was_stepped(self, action: Any, step: Step) -> Info:
        observation, reward, terminated, truncated, info = step
        if self.log.is_running(0):
            with _cutting_off_at_a_fault(self.log):
                shown = as_objects([observation], "observation")
                self.log.step(as_objects([action], "action"), shown, [copied(reward, "reward")])
            try:
                self.log.session_id(0)  # So that the session has the time of its first step.
            finally:
                if terminated or truncated:
                    self.log.finish({0: Ending(bool(terminated), bool(truncated), info)})
        elif not self._has_seen_any:
            self._has_seen_any = True
            if not (terminated or truncated):
                self.log.begin([0], as_objects([observation], "observation"), saw_reset=False)
        elif self._resets_itself:
            return self.was_reset(None, None, observation, info)
        return info


class VectorFollower:
    def __init__(
        self, env: Any, archive: Archive, recall: Recall | None, mode: AutoresetMode | None
    ) -> None:
        self._env, self._archive, self._recall = env, archive, recall
        self._size = int(vectors.attribute(env, "num_envs"))
        self.log = EpisodeLog(archive, self._size)
        self._mode, self._was_told = mode or vectors.evident_mode(env), mode is not None
        self._observation_space = vectors.attribute(env, "single_observation_space")
        self._action_space = vectors.attribute(env, "single_action_space")
        # Those that have shown nothing yet, and those that the next step resets.
        self._unseen, self._due = np.ones(self._size, bool), np.zeros(self._size, bool)

    def was_reset(self, seed: Any, options: Info | None, observations: Any, infos: Info) -> Info:
        chosen, shown = vectors.chosen_by(options, self._size), self._rows(observations)
        self._unseen &= ~chosen
        self._due &= ~chosen
        if not (chosen.all() or vectors.obeys(self._env, options)):
            # A vector that does not know the option resets all. Two episodes must not become one.
            doubtful = self.log.moved(shown) & ~chosen & ~vectors.under_way(infos, self._size)
            self.log.begin(_indices(doubtful), shown, saw_reset=False)
        return self._begin(chosen, shown, infos, vectors.origins(self._env, seed))

    def was_stepped(self, actions: Any, step: Step) -> Info:
        observations, rewards, terminations, truncations, infos = step
        with _cutting_off_at_a_fault(self.log):
            shown = self._rows(observations)
            terminated = vectors.as_mask(terminations, self._size, "terminated")
            truncated = vectors.as_mask(truncations, self._size, "truncated")
            self.log.step(
                as_rows(actions, self._size, self._action_space, "action"), shown, rewards
            )
            ended = terminated | truncated
            endings = self._endings(terminated, truncated, infos) if ended.any() else {}
        if ended.any() and self._mode is None:
            self.log = EpisodeLog(self._archive, self._size)
            raise ValidationError(
                "env: expected a vector that says when it resets, found no "
                'metadata["autoreset_mode"], and no final observation in the info of an ending. '
                "Its episodes are not stored. Pass autoreset_mode=AutoresetMode.NEXT_STEP, "
                "SAME_STEP or DISABLED."
            )
        beginning = ended if self._mode is AutoresetMode.SAME_STEP else self._due
        self._due = ended & (self._mode is AutoresetMode.NEXT_STEP)
        if self._unseen.any():
            self.log.begin(_indices(self._unseen & ~ended), shown, saw_reset=False)
            self._unseen[:] = False
        try:
            self.log.finish(endings)
        finally:  # The next episodes begin even if a user's function has failed.
            infos = self._begin(beginning, shown, infos, lambda _: {})
        return infos

    def _rows(self, observations: Any) -> Rows:
        return as_rows(observations, self._size, self._observation_space, "observation")

    def _endings(self, terminated: Mask, truncated: Mask, infos: Info) -> dict[int, Ending]:
        envs, infos = _indices(terminated | truncated), vectors.without_tensors(infos)
        if not self._was_told and vectors.final_observation(infos, envs[0]) is not None:
            self._mode = AutoresetMode.SAME_STEP

        def ending(env: int) -> Ending:
            how = bool(terminated[env]), bool(truncated[env])
            if self._mode is not AutoresetMode.SAME_STEP:
                return Ending(*how, vectors.info_of(infos, env, self._size))
            info = vectors.final_info(infos, env, self._size)
            return Ending(*how, info, vectors.final_observation(infos, env))

        return {env: ending(env) for env in envs}

    def _begin(
        self, chosen: Mask, shown: Rows, infos: Info, origin: Callable[[int], Document]
    ) -> Info:
        if not chosen.any():
            return infos
        envs = _indices(chosen)
        self.log.begin(envs, shown, origin)
        memories = np.full(self._size, None, object)
        if self._recall:
            plain = vectors.without_tensors(infos)
            for env in envs:
                observation = picked(mapped(np.copy, picked(shown, slice(env, env + 1))), 0)
                info = vectors.info_of(plain, env, self._size)
                memories[env] = _recalled(self._archive, self._recall, observation, info)
        else:
            newest = _recalled(self._archive, None, None, {})
            for env in envs:
                memories[env] = list(newest)
        return {**infos, "memories": memories, "_memories": chosen.copy()}


@contextmanager
def _cutting_off_at_a_fault(log: EpisodeLog) -> Iterator[None]:
    """With a step or its ending missing, an episode would go on and look whole."""
    try:
        yield
    except Exception:
        log.cut_off()
        raise


def _indices(mask: Mask) -> list[int]:
    indices: list[int] = np.flatnonzero(mask).tolist()
    return indices


def _recalled(
    archive: Archive, recall: Recall | None, observation: Any, info: Info
) -> list[RecalledMemory]:
    asked = recall(observation, info) if recall else "*"
    if asked is None:
        return []
    if not isinstance(asked, str | Mapping):
        expected = "a function that returns a query, a dict of recall's arguments, or None"
        raise refusal(("recall",), expected, asked)
    arguments: Info = {"query": asked} if isinstance(asked, str) else dict(asked)
    arguments.setdefault("collection", archive.collection)
    # One trajectory for each episode would soon crowd out the lessons.
    given = parse_document(arguments.get("context_filter"), "context_filter")
    if not any(path.startswith(("$type", "$perception_type", "trajectory.")) for path in given):
        arguments["context_filter"] = {"trajectory.first_step": {"$exists": False}} | given
    return archive.memory.recall(**arguments)["memories"]
