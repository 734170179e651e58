"""What differs between vectors of environments: resets, seeds, and where an ending is reported."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, VectorWrapper
from numpy.typing import NDArray

from robotmem.core.documents import Document, refusal
from robotmem.core.series import leaves, mapped
from robotmem.core.tensors import from_tensor, is_tensor

Info: TypeAlias = dict[str, Any]
Mask: TypeAlias = NDArray[np.bool_]

# Gymnasium's name, and the older one that ManiSkill keeps.
_FINAL_OBSERVATION = ("final_obs", "final_observation")


def layers(env: Any) -> Iterator[Any]:
    """From the outermost wrapper inwards. `unwrapped` would pass over ManiSkill's vector."""
    yield env
    if isinstance(env, gym.Wrapper | VectorWrapper):
        yield from layers(env.env)


def attribute(env: Any, name: str) -> Any:
    return next((getattr(layer, name) for layer in layers(env) if hasattr(layer, name)), None)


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


def evident_mode(env: Any) -> AutoresetMode | None:
    """The mode, where that is known before an episode has ended."""
    *_, innermost = layers(env)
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


def origins(env: Any, seed: Any) -> Callable[[int], Document]:
    """What an environment's session is to say of the seed of a reset."""
    seed = np.asarray(from_tensor(seed, "seed"), object).tolist()
    if isinstance(seed, list) and len(seed) == attribute(env, "num_envs"):
        return lambda index: {} if seed[index] is None else {"seed": seed[index]}
    if seed is None:
        return lambda index: {}
    if _is_of_single_envs(env):
        return lambda index: {"seed": seed + index}
    return lambda index: {"seed": seed, "env_index": index}


def chosen_by(options: Info | None, size: int) -> Mask:
    """The environments that a reset is asked for, in Gymnasium's way or in ManiSkill's."""
    chosen = np.zeros(size, bool)
    given = (options or {}).get("reset_mask", (options or {}).get("env_idx"))
    chosen[slice(None) if given is None else from_tensor(given, "options")] = True
    return chosen


def obeys(env: Any, options: Info | None) -> bool:
    """Whether it is certain that the reset left the other environments alone."""
    return "reset_mask" in (options or {}) and _is_of_single_envs(env)


def under_way(infos: Info, size: int) -> Mask:
    """The environments that have taken steps, by ManiSkill's count."""
    return as_mask(infos.get("elapsed_steps", 0), size, "elapsed_steps")


def as_mask(flags: Any, size: int, name: str) -> Mask:
    array = np.ravel(from_tensor(flags, name))
    if array.dtype.kind not in "biuf" or len(array) not in (1, size):
        raise refusal((name,), f"a boolean for each of {size} environments", flags)
    return np.broadcast_to(array.astype(bool), size)


def without_tensors(infos: Info) -> Info:
    """All at once: a device would be slow to give up each environment's part by itself."""
    return {
        key: without_tensors(value) if isinstance(value, dict) else from_tensor(value, "info")
        for key, value in infos.items()
    }


def info_of(infos: Info, env: int, size: int) -> Info:
    """One environment's part of a vector's `info`, where `_key` says who has `key`."""

    def part(value: Any) -> Any:
        if isinstance(value, dict):
            return info_of(value, env, size)
        # A natively vectorised simulator also reports values that are about all of them.
        shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
        return _own(value[env] if shape[:1] == (size,) else value)

    return {
        key: part(value)
        for key, value in infos.items()
        if not str(key).startswith("_") and _has(infos, key, env)
    }


def final_info(infos: Info, env: int, size: int) -> Info:
    """Of a step that has also reset. Isaac Lab has one `info` for both."""
    final = infos.get("final_info", infos) if _has(infos, "final_info", env) else {}
    if isinstance(final, Mapping):
        return info_of({k: v for k, v in final.items() if k not in _FINAL_OBSERVATION}, env, size)
    return dict(final[env] or {})


def final_observation(infos: Info, env: int) -> Any:
    """What the environment showed before the step reset it, or None."""
    for key in _FINAL_OBSERVATION:
        if infos.get(key) is not None and _has(infos, key, env):
            return mapped(lambda batch: batch[env], infos[key])
    return None


def _is_of_single_envs(env: Any) -> bool:
    *_, innermost = layers(env)
    return isinstance(innermost, SyncVectorEnv | AsyncVectorEnv)


def _has(infos: Info, key: str, env: int) -> bool:
    mask = infos.get(f"_{key}")
    return mask is None or bool(mask[env])


def _own(value: Any) -> Any:
    """A user's function may keep it, while the simulator writes into its buffer again."""
    return value.copy() if isinstance(value, np.ndarray) else value
