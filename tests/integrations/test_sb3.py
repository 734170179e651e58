# ruff: noqa: E402
import pickle
from functools import partial

import numpy as np
import pytest

sb3 = pytest.importorskip("stable_baselines3", reason="needs the [sb3] extra")

import gymnasium as gym
from stable_baselines3.common import vec_env
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from robotmem.integrations.sb3 import MemoryCallback
from tests.integrations.environments import (
    Counter,
    assert_partial,
    assert_whole,
    episodes_in,
    remember,
    trajectories_in,
)

COUNTERS = [partial(Counter, 3), partial(Counter, 5)]
REPEATABLE = {"seed": 0, "device": "cpu"}


def ppo(envs, policy="MlpPolicy", **options):
    return sb3.PPO(policy, envs, n_steps=8, batch_size=8, n_epochs=1, **REPEATABLE | options)


def sac(envs):
    return sb3.SAC(
        "MlpPolicy", envs, buffer_size=100, learning_starts=24, batch_size=4, **REPEATABLE
    )


def assert_sixteen_steps_of_each(memory):
    episodes = episodes_in(memory)
    for length in (3, 5):
        for number in range(16 // length):
            assert_whole(episodes.pop((length, number)), length, number)
    assert len(episodes) == 2
    for episode in episodes.values():
        assert_partial(episode, 1)


@pytest.mark.slow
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


def test_a_trajectory_keeps_the_spaces_of_its_environment(memory):
    ppo(make_vec_env("FrozenLake-v1")).learn(8, MemoryCallback(memory))
    spaces = memory.get(1)["metadata"]["minari"]
    assert (spaces["observation_space"]["n"], spaces["action_space"]["n"]) == (16, 4)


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


def test_the_last_observation_is_not_clipped_nor_are_frames_normalised_when_stacked(memory):
    envs = vec_env.VecNormalize(vec_env.DummyVecEnv(COUNTERS), clip_obs=0.1)
    ppo(vec_env.VecFrameStack(envs, 2)).learn(32, MemoryCallback(memory, remember=remember))
    assert_sixteen_steps_of_each(memory)


@pytest.mark.parametrize("normalised", [None, ["policy"], ["policy", "camera"]])
def test_a_dict_with_an_image_is_recorded_as_the_environment_gave_it(memory, normalised):
    def with_camera(length):
        image = gym.spaces.Box(0, 255, (36, 40, 3), np.uint8)
        space = gym.spaces.Dict(policy=Counter.observation_space, camera=image)

        def observe(state):
            return {"policy": state.copy(), "camera": np.full(image.shape, 50 * state[2], np.uint8)}

        return gym.wrappers.TransformObservation(Counter(length), observe, space)

    envs = vec_env.DummyVecEnv([partial(with_camera, 3), partial(with_camera, 5)])
    envs = vec_env.VecNormalize(envs, norm_obs_keys=normalised) if normalised else envs
    ppo(envs, "MultiInputPolicy").learn(32, callback=MemoryCallback(memory, remember=remember))
    assert_sixteen_steps_of_each(memory)
    camera = episodes_in(memory)[3, 0]["camera"]
    assert (camera.shape, camera.dtype) == ((4, 36, 40, 3), np.uint8)
    assert camera[:, 0, 0, 0].tolist() == [0, 50, 100, 150]


@pytest.mark.slow
@pytest.mark.parametrize("queued", [False, True])
def test_episodes_that_span_calls_of_learn_are_those_that_monitor_reports(open_memory, queued):
    memory, env = open_memory(), Monitor(gym.make("Pendulum-v1"))
    model = sb3.PPO("MlpPolicy", env, n_steps=64, n_epochs=1, **REPEATABLE)
    with memory.recorder() as recorder:
        callback = MemoryCallback(recorder if queued else memory, remember=lambda _: "It swung")
        for call in range(4):
            model.learn(192, callback=callback, reset_num_timesteps=call == 0)
    *whole, rest = trajectories_in(memory)
    assert [each["steps"] for each in whole] == env.get_episode_lengths() == [200] * 3
    totals = [each["total_reward"] for each in whole]
    np.testing.assert_allclose(totals, env.get_episode_rewards(), rtol=1e-6)
    assert (rest["partial"], rest["steps"], rest["total_reward"]) == (True, 168, None)
    assert memory.recall("swung")["memories"][0]["times_seen"] == 3


@pytest.mark.parametrize("algorithm", [ppo, sac])
def test_each_step_is_stored_once_after_every_call_of_learn(memory, algorithm):
    model = algorithm(vec_env.DummyVecEnv([partial(Counter, 20)]))
    callback = MemoryCallback(memory, remember=remember)
    stored = []
    for _ in range(3):
        model.learn(8, callback=callback, reset_num_timesteps=False)
        stored.append(
            [each["observations"][[0, -1], 2].tolist() for each in trajectories_in(memory)]
        )
    assert stored == [[[0, 8]], [[0, 8], [8, 16]], [[0, 20], [0, 4]]]
    assert_whole(episodes_in(memory)[20, 0], 20, 0)


def test_the_tail_that_a_new_callback_sees_is_partial(memory):
    model = ppo(vec_env.DummyVecEnv(COUNTERS)).learn(16)
    model.learn(16, MemoryCallback(memory, remember=remember), reset_num_timesteps=False)
    episodes = episodes_in(memory)
    assert_partial(episodes[3, 2], 1)
    assert_partial(episodes[5, 1], 2)
    assert_whole(episodes[5, 2], 5, 2)


@pytest.mark.filterwarnings("ignore:Evaluation environment is not wrapped")
@pytest.mark.parametrize("by", ["learn", "between", "callback before", "callback after"])
def test_a_reset_of_the_training_vector_joins_no_two_episodes(memory, by):
    envs = vec_env.DummyVecEnv(COUNTERS)
    model, callbacks = ppo(envs), [MemoryCallback(memory, remember=remember)]
    if by.startswith("callback"):
        evaluation = EvalCallback(envs, n_eval_episodes=1, eval_freq=11, verbose=0)
        callbacks.insert(by.endswith("after"), evaluation)
    for _ in range(3):
        model.learn(16, callbacks, reset_num_timesteps=by == "learn")
        if by == "between":
            evaluate_policy(model, envs, 1)
    episodes = episodes_in(memory)
    assert {episode["partial"] for episode in episodes.values()} == {False, True}
    for key, episode in episodes.items():
        assert (np.diff(episode["observations"], axis=0) == [0, 0, 1]).all()
        if not episode["partial"]:
            assert_whole(episode, *key)


def test_a_loaded_model_that_goes_on_records_its_first_episodes_whole(memory, tmp_path):
    def monitored():
        return vec_env.DummyVecEnv([lambda make=make: Monitor(make()) for make in COUNTERS])

    ppo(monitored()).learn(16).save(tmp_path / "model")
    model = sb3.PPO.load(tmp_path / "model", monitored(), device="cpu")
    model.learn(32, MemoryCallback(memory, remember=remember), reset_num_timesteps=False)
    assert_sixteen_steps_of_each(memory)


def test_only_the_episodes_of_a_seeded_reset_have_its_seed(memory):
    envs = make_vec_env("CartPole-v1", 2)
    model, callback = ppo(envs, seed=7), MemoryCallback(memory)
    model.learn(64, callback).learn(16, callback)
    envs.seed(20)
    model.learn(16, callback)
    ppo(make_vec_env("CartPole-v1", 1, seed=40), seed=None).learn(8, callback)
    ppo(make_vec_env("CartPole-v1", 1, seed=50), seed=None).learn(8).learn(8, callback)
    ppo(gym.make("CartPole-v1"), seed=None).learn(8, callback)
    seeded = [session for session in memory.sessions() if session["context"]]
    assert sorted(session["context"]["seed"] for session in seeded) == [7, 8, 20, 21, 40]
    for session in seeded:
        (found,) = memory.recall(session_id=session["session_id"])["memories"]
        again, _ = gym.make("CartPole-v1").reset(seed=session["context"]["seed"])
        np.testing.assert_equal(memory.get(found["id"])["data"]["observations"][0], again)


def test_a_vector_that_was_recorded_can_still_be_saved_and_copied(memory, tmp_path):
    envs = vec_env.VecNormalize(vec_env.DummyVecEnv(COUNTERS))
    ppo(envs).learn(16, MemoryCallback(memory)).save(tmp_path / "model")
    envs.save(tmp_path / "statistics")
    twin = pickle.loads(pickle.dumps(envs.venv))
    assert twin.step(np.zeros((2, 1)))[0][1].tolist() == [5, 1, 4]
    assert envs.venv.envs[1].state.tolist() == [5, 1, 3]
