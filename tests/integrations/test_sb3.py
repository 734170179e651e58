# ruff: noqa: E402
from functools import partial

import numpy as np
import pytest

from robotmem import RobotMemory

sb3 = pytest.importorskip("stable_baselines3", reason="needs the [sb3] extra")

from stable_baselines3.common import vec_env

from robotmem.integrations.sb3 import MemoryCallback
from tests.integrations.environments import Counter, assert_whole, episodes_in, remember

COUNTERS = [partial(Counter, 3), partial(Counter, 5)]
REPEATABLE = {"seed": 0, "device": "cpu"}


@pytest.fixture
def memory(tmp_path):
    with RobotMemory(tmp_path / "store.db", embedder=None, durable=False) as memory:
        yield memory


def ppo(envs):
    return sb3.PPO("MlpPolicy", envs, n_steps=8, batch_size=16, n_epochs=1, **REPEATABLE)


def sac(envs):
    return sb3.SAC(
        "MlpPolicy", envs, buffer_size=100, learning_starts=24, batch_size=4, **REPEATABLE
    )


def assert_sixteen_steps_of_each(memory):
    episodes = episodes_in(memory)
    for length in (3, 5):
        for number in range(16 // length):
            assert_whole(episodes.pop((length, number)), length, number)
    cut_short = [(e["status"], e["outcome_score"], e["steps"]) for e in episodes.values()]
    assert cut_short == [("ended", None, 1)] * 2


def test_training_with_subprocess_workers_records_every_episode(memory):
    envs = vec_env.SubprocVecEnv(COUNTERS)
    ppo(envs).learn(32, callback=MemoryCallback(memory, remember=remember))
    envs.close()
    assert_sixteen_steps_of_each(memory)


@pytest.mark.parametrize("algorithm", [ppo, sac])
def test_values_are_recorded_as_they_were_before_normalising(memory, algorithm):
    envs = vec_env.VecMonitor(vec_env.VecNormalize(vec_env.DummyVecEnv(COUNTERS)))
    algorithm(envs).learn(32, callback=MemoryCallback(memory, remember=remember))
    assert_sixteen_steps_of_each(memory)


def test_stacked_frames_are_recorded_as_the_policy_saw_them(memory):
    envs = vec_env.VecFrameStack(vec_env.VecNormalize(vec_env.DummyVecEnv(COUNTERS)), 2)
    ppo(envs).learn(16, callback=MemoryCallback(memory))
    found = memory.recall(context_filter={"trajectory.steps": 5})["memories"][0]
    assert memory.get(found["id"])["data"]["observations"].shape == (6, 6)


def test_nothing_is_learned_from_the_rest_of_an_episode_when_training_goes_on(memory):
    model = ppo(vec_env.DummyVecEnv(COUNTERS))
    steps = []
    callback = MemoryCallback(memory, remember=lambda trajectory: steps.append(trajectory.steps))
    for _ in range(2):
        model.learn(16, callback=callback, reset_num_timesteps=False)
    assert sorted(steps) == [3, 3, 3, 3, 5, 5]
    stored = memory.recall("*", 99)["memories"]
    assert sum(found["context"]["trajectory"]["steps"] for found in stored) == 32


def test_an_on_policy_algorithm_that_clips_no_actions_is_recorded(memory):
    """As sb3-contrib's MaskablePPO, whose actions are discrete."""
    envs = vec_env.DummyVecEnv(COUNTERS)
    _, callback = ppo(envs)._setup_learn(32, MemoryCallback(memory, remember=remember))
    callback.on_training_start({}, {})
    for _ in range(16):
        actions = np.full((2, 1), 0.5, np.float32)
        step = dict(zip(["new_obs", "rewards", "dones", "infos"], envs.step(actions), strict=True))
        callback.update_locals(step | {"actions": actions})
        callback.on_step()
    callback.on_training_end()
    assert_sixteen_steps_of_each(memory)
