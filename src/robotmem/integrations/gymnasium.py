"""Gymnasium wrappers: each episode becomes a session, and memories arrive in `info` at reset.

Vectors differ in when they reset, how they are seeded, and where they report an ending.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from robotmem.core.documents import Document, DocumentLike, refusal
from robotmem.core.errors import MissingExtraError, ValidationError
from robotmem.core.inputs import given
from robotmem.core.series import leaves, mapped
from robotmem.core.tensors import from_tensor, is_tensor

try:
    import gymnasium as gym
    from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper
except ImportError as error:
    raise MissingExtraError.of("The Gymnasium wrapper", "gymnasium") from error

from robotmem.formats.spaces import as_metadata
from robotmem.integrations import _episodes
from robotmem.integrations._arrays import Rows, as_objects, as_rows, copied, picked
from robotmem.integrations._episodes import Archive, Ending, EpisodeLog, Trajectory

__all__ = ["MemoryWrapper", "Trajectory", "VectorMemoryWrapper"]

Info: TypeAlias = dict[str, Any]
Mask: TypeAlias = NDArray[np.bool_]
Step: TypeAlias = tuple[Any, Any, Any, Any, Info]

# Gymnasium's name, and the older one that ManiSkill keeps.
_FINAL_OBSERVATION = ("final_obs", "final_observation")


class _Recording(ABC):
    """What both wrappers do: pass each call on to `env`, and tell a follower what came of it."""

    def __init__(
        self,
        env: Any,
        memory: _episodes.Sink = None,
        *,
        remember: _episodes.Remember | None = None,
        recall: _episodes.Recall | None = None,
        outcome: _episodes.Outcome | None = None,
        context: DocumentLike = None,
        collection: str | None = None,
        save_trajectory: bool = True,
        autoreset_mode: AutoresetMode | None = None,
    ) -> None:
        self._wrap(env, given(locals(), but=["env"]))
        self._recorded, self._mode = env, _parse_mode(autoreset_mode)
        env_id = env.spec.id if env.spec else None
        self._archive = Archive(
            memory, remember, outcome, context, collection, save_trajectory, recall, env_id
        )
        self._follower: _SingleFollower | _VectorFollower | None = None

    @abstractmethod
    def _wrap(self, env: Any, arguments: Info) -> None:
        """Checks `env`, and initialises Gymnasium's own wrapper."""

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        asked = dict(options or {})  # Gymnasium takes the mask out of them.
        # Older ManiSkill has a default for `options`, and fails on None.
        passed = {} if options is None else {"options": options}
        observation, info = self._recorded.reset(seed=seed, **passed)
        return observation, self._follow(observation).was_reset(seed, asked, observation, info)

    def step(self, action: Any) -> Step:
        taken = copied(action, "action")  # Some environments clip or scale it in place.
        step = self._recorded.step(action)
        observation, reward, terminated, truncated, _ = step
        info = self._follow(observation).was_stepped(taken, step)
        return observation, reward, terminated, truncated, info

    def close(self, **kwargs: Any) -> None:
        try:
            if self._follower:
                self._follower.log.cut_off()
            self._archive.flush()
        finally:
            super().close(**kwargs)  # type: ignore[misc]

    def _follow(self, observation: Any) -> "_SingleFollower | _VectorFollower":
        if self._follower is None:
            env = self._recorded
            if isinstance(self, VectorWrapper) or _is_batch(env, observation):
                self._follower = _VectorFollower(env, self._archive, self._mode)
            else:
                self._follower = _SingleFollower(env, self._archive)
        return self._follower


class MemoryWrapper(_Recording, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Records each episode of `env` in `memory`, and puts `info["memories"]` in each reset.

    `memory` is a store, or its recorder, with which no step waits for the disk.
    `remember(trajectory)` returns what to learn from a finished episode: text, a dict of `learn`'s
    arguments, a list of those, or None. `recall(observation, info)` returns what to ask at reset:
    a query, a dict of `recall`'s arguments, or None. `outcome(trajectory)` scores the session from
    0 to 1; by default `info["is_success"]` does. `context` is each session's context.

    An environment that steps a batch, as Isaac Lab's do, is recorded as by `VectorMemoryWrapper`.
    """

    def _wrap(self, env: Any, arguments: Info) -> None:
        if not isinstance(env, gym.Env):
            expected = "a gymnasium.Env (VectorMemoryWrapper takes a vector of them)"
            raise refusal(("env",), expected, env)
        gym.utils.RecordConstructorArgs.__init__(self, _disable_deepcopy=True, **arguments)
        gym.Wrapper.__init__(self, env)

    @property
    def session_id(self) -> str | None:
        """The running episode's session, for recording more into it. A batch has none."""
        follower = self._follower
        return follower.log.session_id(0) if isinstance(follower, _SingleFollower) else None


class VectorMemoryWrapper(_Recording, VectorWrapper):
    """`MemoryWrapper` for a vector environment, in any of its autoreset modes.

    The functions see one environment at a time. Whenever some begin an episode,
    `info["memories"]` has a list for each of them, and `info["_memories"]` says which they are.
    `autoreset_mode` is for a vector that does not say when it resets.
    """

    def _wrap(self, env: Any, arguments: Info) -> None:
        if not isinstance(env, VectorEnv | gym.Env) or _attribute(env, "num_envs") is None:
            raise refusal(("env",), "a VectorEnv (MemoryWrapper takes a single one)", env)
        VectorWrapper.__init__(self, env if isinstance(env, VectorEnv) else _AsVector(env))

    def step(self, actions: Any) -> Step:
        return super().step(actions)


class _AsVector(VectorEnv):
    """Stands in for a `gymnasium.Env` that steps a batch, which `VectorWrapper` would refuse."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._env = env
        spaces = [
            f"{of}{kind}_space" for of in ("", "single_") for kind in ("observation", "action")
        ]
        for name in ("num_envs", "metadata", "spec", "render_mode", *spaces):
            setattr(self, name, _attribute(env, name))

    @property
    def unwrapped(self) -> Any:
        return self._env.unwrapped

    def render(self) -> Any:
        return self._env.render()

    def close_extras(self, **kwargs: Any) -> None:
        self._env.close()


class _SingleFollower:
    def __init__(self, env: gym.Env[Any, Any], archive: Archive) -> None:
        self.log = EpisodeLog(archive, 1)
        self._archive = archive
        spaces = _attribute(env, "observation_space"), _attribute(env, "action_space")
        archive.metadata = as_metadata(*spaces)
        # Under `Autoreset`, the step after an episode's end is the reset.
        self._resets_itself = any(isinstance(e, gym.wrappers.Autoreset) for e in _layers(env))
        self._has_seen_any = False

    def was_reset(self, seed: Any, options: Info, observation: Any, info: Info) -> Info:
        self._has_seen_any = True
        self.log.begin([True], as_objects([observation], "observation"), [{"seed": seed}])
        return {**info, "memories": self._archive.recalled(observation, info)}

    def was_stepped(self, action: Any, step: Step) -> Info:
        observation, reward, terminated, truncated, info = step
        if self.log.running:
            try:
                shown = as_objects([observation], "observation")
                self.log.step(as_objects([action], "action"), shown, [copied(reward, "reward")])
            except Exception:  # With a step missing, the episode would go on and look whole.
                self.log.cut_off()
                raise
            try:
                self.log.session_id(0)  # So that the session has the time of its first step.
            finally:
                if terminated or truncated:
                    self.log.finish({0: Ending(bool(terminated), bool(truncated), info)})
        elif not self._has_seen_any:
            self._has_seen_any = True
            if not (terminated or truncated):
                self.log.begin([True], as_objects([observation], "observation"), saw_reset=False)
        elif self._resets_itself:
            return self.was_reset(None, {}, observation, info)
        return info


class _VectorFollower:
    def __init__(self, env: Any, archive: Archive, mode: AutoresetMode | None) -> None:
        self._env, self._archive = env, archive
        self._size = int(_attribute(env, "num_envs"))
        self.log = EpisodeLog(archive, self._size)
        self._mode, self._was_told = mode or _evident_mode(env), mode is not None
        self._observation_space = _attribute(env, "single_observation_space")
        self._action_space = _attribute(env, "single_action_space")
        archive.metadata = as_metadata(self._observation_space, self._action_space)
        # Those that have shown nothing yet, and those that the next step resets.
        self._unseen, self._due = np.ones(self._size, bool), np.zeros(self._size, bool)

    def was_reset(self, seed: Any, options: Info, observations: Any, infos: Info) -> Info:
        chosen, shown = np.zeros(self._size, bool), self._rows(observations)
        # A reset of only some is asked for in Gymnasium's way, or in ManiSkill's.
        asked = options.get("reset_mask", options.get("env_idx"))
        chosen[slice(None) if asked is None else from_tensor(asked, "options")] = True
        self._unseen &= ~chosen
        self._due &= ~chosen
        is_obeyed = "reset_mask" in options and _is_of_single_envs(self._env)
        if not (chosen.all() or is_obeyed):
            # A vector that does not know the option resets all. Two episodes must not become one.
            # ManiSkill's count of steps tells which it has left alone.
            under_way = _as_mask(infos.get("elapsed_steps", 0), self._size, "elapsed_steps")
            doubtful = self.log.moved(shown) & ~chosen & ~under_way
            self.log.begin(doubtful, shown, saw_reset=False)
        return self._begin(chosen, shown, infos, _origins(self._env, seed, self._size))

    def was_stepped(self, actions: Any, step: Step) -> Info:
        observations, rewards, terminations, truncations, infos = step
        try:
            shown = self._rows(observations)
            terminated = _as_mask(terminations, self._size, "terminated")
            truncated = _as_mask(truncations, self._size, "truncated")
            taken = as_rows(actions, self._size, self._action_space, "action")
            self.log.step(taken, shown, rewards)
            ended = terminated | truncated
            endings = self._endings(terminated, truncated, infos) if ended.any() else {}
        except Exception:  # With a step or its ending missing, episodes would go on and look whole.
            self.log.cut_off()
            raise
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
            self.log.begin(self._unseen & ~ended, shown, saw_reset=False)
            self._unseen[:] = False
        try:
            self.log.finish(endings)
        finally:  # The next episodes begin even if a user's function has failed.
            infos = self._begin(beginning, shown, infos, [])
        return infos

    def _rows(self, observations: Any) -> Rows:
        return as_rows(observations, self._size, self._observation_space, "observation")

    def _endings(self, terminated: Mask, truncated: Mask, infos: Info) -> dict[int, Ending]:
        envs, infos = np.flatnonzero(terminated | truncated).tolist(), _without_tensors(infos)
        if not self._was_told and _final_observation(infos, envs[0]) is not None:
            self._mode = AutoresetMode.SAME_STEP

        def ending(env: int) -> Ending:
            how = bool(terminated[env]), bool(truncated[env])
            if self._mode is not AutoresetMode.SAME_STEP:
                return Ending(*how, _info_of(infos, env, self._size))
            info = _final_info(infos, env, self._size)
            return Ending(*how, info, _final_observation(infos, env))

        return {env: ending(env) for env in envs}

    def _begin(self, chosen: Mask, shown: Rows, infos: Info, origins: list[Document]) -> Info:
        if not chosen.any():
            return infos
        self.log.begin(chosen, shown, origins)
        envs, memories = np.flatnonzero(chosen).tolist(), np.full(self._size, None, object)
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


def _layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper inwards. `unwrapped` would pass over ManiSkill's vector."""
    yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from _layers(env.env)


def _attribute(env: Any, name: str) -> Any:
    return next((getattr(layer, name) for layer in _layers(env) if hasattr(layer, name)), None)


def _is_batch(env: gym.Env[Any, Any], observation: Any) -> bool:
    """`num_envs` alone does not tell: ManiSkill's `CPUGymWrapper` unbatches a batch of one."""
    size, arrays = _attribute(env, "num_envs"), list(leaves(observation))
    shapes = [tuple(getattr(array, "shape", ())) for array in arrays]
    is_wide = any(map(is_tensor, arrays)) or any(len(shape) > 1 for shape in shapes)
    return is_wide and all(shape[:1] == (size,) for shape in shapes)


def _parse_mode(mode: object) -> AutoresetMode | None:
    try:
        return None if mode is None else AutoresetMode(mode)
    except ValueError:
        expected = "a gymnasium.vector.AutoresetMode or None"
        raise refusal(("autoreset_mode",), expected, mode) from None


def _evident_mode(env: Any) -> AutoresetMode | None:
    """The mode, where that is known before an episode has ended."""
    *_, innermost = _layers(env)
    is_vector = isinstance(innermost, VectorEnv)
    # A ManiSkill task only counts steps, and its vector may have resets turned off. Its metadata
    # says SAME_STEP either way.
    is_task = not is_vector and hasattr(innermost, "elapsed_steps")
    if is_task or _attribute(env, "auto_reset") is False:
        return AutoresetMode.DISABLED
    # In older Gymnasium, all vectors of one kind of environment share their metadata.
    declared = getattr(innermost, "autoreset_mode", env.metadata.get("autoreset_mode"))
    # Isaac Lab's are no `VectorEnv`, and reset within the step.
    return _parse_mode(declared) or (None if is_vector else AutoresetMode.SAME_STEP)


def _origins(env: Any, seed: Any, size: int) -> list[Document]:
    """What each environment's session is to say of the seed of a reset."""
    seed = np.asarray(from_tensor(seed, "seed"), object).tolist()
    if seed is None or (isinstance(seed, list) and len(seed) == size):
        return [{"seed": each} for each in seed or ()]
    if _is_of_single_envs(env):
        return [{"seed": seed + index} for index in range(size)]
    return [{"seed": seed, "env_index": index} for index in range(size)]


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
    return isinstance(innermost, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)


def _has(infos: Info, key: str, env: int) -> bool:
    mask = infos.get(f"_{key}")
    return mask is None or bool(mask[env])
