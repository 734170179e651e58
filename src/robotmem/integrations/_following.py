"""Following a Gymnasium environment, or a vector of them, through its resets and steps.

Vectors differ in when they reset, how they are seeded, and where they report an ending.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from numpy.typing import NDArray

from robotmem.core.documents import Document, refusal
from robotmem.core.errors import ValidationError
from robotmem.core.series import leaves, mapped
from robotmem.core.tensors import from_tensor, is_tensor
from robotmem.formats.spaces import as_metadata
from robotmem.integrations._arrays import Rows, as_objects, as_rows, copied, picked
from robotmem.integrations._episodes import Archive, Ending, EpisodeLog

Info: TypeAlias = dict[str, Any]
Mask: TypeAlias = NDArray[np.bool_]
Step: TypeAlias = tuple[Any, Any, Any, Any, Info]


class SingleFollower:
    def __init__(self, env: gym.Env[Any, Any], archive: Archive) -> None:
        self.log = EpisodeLog(archive, 1)
        self._archive = archive
        archive.metadata = as_metadata(
            attribute(env, "observation_space"), attribute(env, "action_space")
        )
        # Under `Autoreset`, the step after an episode's end is the reset.
        self._resets_itself = any(isinstance(e, gym.wrappers.Autoreset) for e in _layers(env))
        self._has_seen_any = False

    def was_reset(self, seed: Any, options: Info | None, observation: Any, info: Info) -> Info:
        self._has_seen_any = True
        origin = {} if seed is None else {"seed": seed}
        self.log.begin([0], as_objects([observation], "observation"), lambda _: origin)
        return {**info, "memories": self._archive.recalled(observation, info)}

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
    def __init__(self, env: Any, archive: Archive, mode: AutoresetMode | None) -> None:
        self._env, self._archive = env, archive
        self._size = int(attribute(env, "num_envs"))
        self.log = EpisodeLog(archive, self._size)
        self._mode, self._was_told = mode or _evident_mode(env), mode is not None
        self._observation_space = attribute(env, "single_observation_space")
        self._action_space = attribute(env, "single_action_space")
        archive.metadata = as_metadata(self._observation_space, self._action_space)
        # Those that have shown nothing yet, and those that the next step resets.
        self._unseen, self._due = np.ones(self._size, bool), np.zeros(self._size, bool)

    def was_reset(self, seed: Any, options: Info | None, observations: Any, infos: Info) -> Info:
        chosen, shown = _chosen_by(options, self._size), self._rows(observations)
        self._unseen &= ~chosen
        self._due &= ~chosen
        is_obeyed = "reset_mask" in (options or {}) and _is_of_single_envs(self._env)
        if not (chosen.all() or is_obeyed):
            # A vector that does not know the option resets all. Two episodes must not become one.
            # ManiSkill's count of steps tells which it has left alone.
            under_way = _as_mask(infos.get("elapsed_steps", 0), self._size, "elapsed_steps")
            doubtful = self.log.moved(shown) & ~chosen & ~under_way
            self.log.begin(_indices(doubtful), shown, saw_reset=False)
        return self._begin(chosen, shown, infos, _origins(self._env, seed))

    def was_stepped(self, actions: Any, step: Step) -> Info:
        observations, rewards, terminations, truncations, infos = step
        with _cutting_off_at_a_fault(self.log):
            shown = self._rows(observations)
            terminated = _as_mask(terminations, self._size, "terminated")
            truncated = _as_mask(truncations, self._size, "truncated")
            taken = as_rows(actions, self._size, self._action_space, "action")
            self.log.step(taken, shown, rewards)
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
        envs, infos = _indices(terminated | truncated), _without_tensors(infos)
        if not self._was_told and _final_observation(infos, envs[0]) is not None:
            self._mode = AutoresetMode.SAME_STEP

        def ending(env: int) -> Ending:
            how = bool(terminated[env]), bool(truncated[env])
            if self._mode is not AutoresetMode.SAME_STEP:
                return Ending(*how, _info_of(infos, env, self._size))
            info = _final_info(infos, env, self._size)
            return Ending(*how, info, _final_observation(infos, env))

        return {env: ending(env) for env in envs}

    def _begin(
        self, chosen: Mask, shown: Rows, infos: Info, origin: Callable[[int], Document]
    ) -> Info:
        if not chosen.any():
            return infos
        envs = _indices(chosen)
        self.log.begin(envs, shown, origin)
        memories = np.full(self._size, None, object)
        if self._archive.recall:
            plain = _without_tensors(infos)
            for env in envs:
                observation = picked(mapped(np.copy, picked(shown, slice(env, env + 1))), 0)
                info = _info_of(plain, env, self._size)
                memories[env] = self._archive.recalled(observation, info)
        else:
            newest = self._archive.recalled(None, {})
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


# Gymnasium's name, and the older one that ManiSkill keeps.
_FINAL_OBSERVATION = ("final_obs", "final_observation")


def _layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper inwards. `unwrapped` would pass over ManiSkill's vector."""
    yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from _layers(env.env)


def attribute(env: Any, name: str) -> Any:
    return next((getattr(layer, name) for layer in _layers(env) if hasattr(layer, name)), None)


def is_batch(env: gym.Env[Any, Any], observation: Any) -> bool:
    """`num_envs` alone does not tell: ManiSkill's `CPUGymWrapper` unbatches a batch of one."""
    size, arrays = attribute(env, "num_envs"), list(leaves(observation))
    shapes = [tuple(getattr(array, "shape", ())) for array in arrays]
    return all(shape[:1] == (size,) for shape in shapes) and any(
        is_tensor(array) or len(shape) > 1 for array, shape in zip(arrays, shapes, strict=True)
    )


def parse_mode(given: object) -> AutoresetMode | None:
    try:
        return None if given is None else AutoresetMode(given)
    except ValueError:
        expected = "a gymnasium.vector.AutoresetMode or None"
        raise refusal(("autoreset_mode",), expected, given) from None


def _evident_mode(env: Any) -> AutoresetMode | None:
    """The mode, where that is known before an episode has ended."""
    *_, innermost = _layers(env)
    is_vector = isinstance(innermost, VectorEnv)
    # A ManiSkill task only counts steps, and its vector may have resets turned off. Its metadata
    # says SAME_STEP either way.
    is_task = not is_vector and hasattr(innermost, "elapsed_steps")
    if is_task or attribute(env, "auto_reset") is False:
        return AutoresetMode.DISABLED
    # In older Gymnasium, all vectors of one kind of environment share their metadata.
    declared = getattr(innermost, "autoreset_mode", env.metadata.get("autoreset_mode"))
    # Isaac Lab's are no `VectorEnv`, and reset within the step.
    return parse_mode(declared) or (None if is_vector else AutoresetMode.SAME_STEP)


def _origins(env: Any, seed: Any) -> Callable[[int], Document]:
    """What an environment's session is to say of the seed of a reset."""
    seed = np.asarray(from_tensor(seed, "seed"), object).tolist()
    if isinstance(seed, list) and len(seed) == attribute(env, "num_envs"):
        return lambda index: {} if seed[index] is None else {"seed": seed[index]}
    if seed is None:
        return lambda index: {}
    if _is_of_single_envs(env):
        return lambda index: {"seed": seed + index}
    return lambda index: {"seed": seed, "env_index": index}


def _chosen_by(options: Info | None, size: int) -> Mask:
    """The environments that a reset is asked for, in Gymnasium's way or in ManiSkill's."""
    chosen = np.zeros(size, bool)
    given = (options or {}).get("reset_mask", (options or {}).get("env_idx"))
    chosen[slice(None) if given is None else from_tensor(given, "options")] = True
    return chosen


def _as_mask(flags: Any, size: int, name: str) -> Mask:
    array = np.ravel(from_tensor(flags, name))
    if array.dtype.kind not in "biuf" or len(array) not in (1, size):
        raise refusal((name,), f"a boolean for each of {size} environments", flags)
    return np.broadcast_to(array.astype(bool), size)


def _without_tensors(infos: Info) -> Info:
    """All at once: a device would be slow to give up each environment's part by itself."""
    return {
        key: _without_tensors(value) if isinstance(value, dict) else from_tensor(value, "info")
        for key, value in infos.items()
    }


def _info_of(infos: Info, env: int, size: int) -> Info:
    """One environment's part of a vector's `info`, where `_key` says who has `key`."""

    def part(value: Any) -> Any:
        if isinstance(value, dict):
            return _info_of(value, env, size)
        # A natively vectorised simulator also reports values that are about all of them.
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        own = value[env] if shape[:1] == (size,) else value
        # A user's function may keep it, while the simulator writes into its buffer again.
        return own.copy() if isinstance(own, np.ndarray) else own

    return {
        key: part(value)
        for key, value in infos.items()
        if not str(key).startswith("_") and _has(infos, key, env)
    }


def _final_info(infos: Info, env: int, size: int) -> Info:
    """Of a step that has also reset. Isaac Lab has one `info` for both."""
    final = infos.get("final_info", infos) if _has(infos, "final_info", env) else {}
    if isinstance(final, Mapping):
        return _info_of({k: v for k, v in final.items() if k not in _FINAL_OBSERVATION}, env, size)
    return dict(final[env] or {})


def _final_observation(infos: Info, env: int) -> Any:
    """What the environment showed before the step reset it, or None."""
    for key in _FINAL_OBSERVATION:
        if infos.get(key) is not None and _has(infos, key, env):
            return mapped(lambda batch: batch[env], infos[key])
    return None


def _is_of_single_envs(env: Any) -> bool:
    *_, innermost = _layers(env)
    return isinstance(innermost, SyncVectorEnv | AsyncVectorEnv)


def _has(infos: Info, key: str, env: int) -> bool:
    mask = infos.get(f"_{key}")
    return mask is None or bool(mask[env])
