# ruff: noqa: E402
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotmem import RobotMemory, ValidationError

torch = pytest.importorskip("torch", reason="needs the [sb3] extra")
gym = pytest.importorskip("gymnasium", reason="needs the [gymnasium] extra")

from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

from robotmem.integrations import _arrays
from robotmem.integrations.gymnasium import MemoryWrapper, VectorMemoryWrapper
from tests.integrations.environments import (
    Counter,
    assert_partial,
    assert_whole,
    episodes_in,
    remember,
    trajectories_in,
)
from tests.integrations.simulators import Elsewhere, IsaacLike, ManiSkillTask, ManiSkillVector

DECLARED = {"autoreset_mode": AutoresetMode.SAME_STEP}


def run(envs, steps=11, resets=False):
    envs.reset()
    actions = torch.zeros(envs.unwrapped.num_envs, 1)
    for _ in range(steps):
        _, _, won, lost, _ = envs.step(actions.uniform_())
        if resets and (won | lost).any():
            envs.reset(options={"env_idx": (won | lost).nonzero()[:, 0]})
    envs.close()


def assert_recorded(memory, lengths=(1, 2, 5), steps=11, **expected):
    episodes = episodes_in(memory)
    for length in lengths:
        for number in range(steps // length):
            assert_whole(episodes.pop((length, number)), length, number, **expected)
        if steps % length:
            assert_partial(episodes.pop((length, steps // length)), steps % length)
    assert not episodes


@pytest.mark.parametrize("metadata", [{}, DECLARED])
@pytest.mark.parametrize("auto_reset", [True, False])
def test_a_maniskill_vector_is_recorded_whatever_it_declares(open_memory, auto_reset, metadata):
    memory, inner = open_memory(), ManiSkillVector(ManiSkillTask(), auto_reset, **metadata)
    run(VectorMemoryWrapper(inner, memory, remember=remember), resets=not auto_reset)
    assert_recorded(memory)


@pytest.mark.parametrize("under_a_vector", [False, True])
def test_a_maniskill_task_is_followed_through_its_partial_resets(memory, under_a_vector):
    env = MemoryWrapper(ManiSkillTask(), memory, remember=remember)
    run(ManiSkillVector(env) if under_a_vector else env, resets=not under_a_vector)
    assert_recorded(memory)


def test_steps_after_an_ending_that_nobody_resets_are_no_episode(memory):
    run(MemoryWrapper(ManiSkillTask(), memory, remember=remember), steps=200)
    assert sorted(episodes_in(memory)) == [(1, 0), (2, 0), (5, 0)]


@pytest.mark.parametrize("chosen", [[1], torch.tensor([1]), torch.tensor([False, True])])
def test_a_partial_reset_cuts_off_only_the_chosen_even_if_observations_are_noisy(memory, chosen):
    noisy = gym.wrappers.TransformObservation(
        ManiSkillTask((3, 4)), lambda state: {"policy": state, "noise": torch.rand(2, 1)}, None
    )
    env = MemoryWrapper(noisy, memory, remember=remember)
    env.reset()
    env.step(torch.ones(2, 1))
    assert env.reset(options={"env_idx": chosen})[1]["_memories"].tolist() == [False, True]
    for _ in range(4):
        env.step(torch.ones(2, 1))
    episodes = episodes_in(memory)
    assert_partial(episodes.pop((4, 0)), 1)
    assert sorted(episodes) == [(3, 0), (4, 1)]
    for key, episode in episodes.items():
        assert_whole(episode, *key)


def test_a_batch_of_one_may_take_an_action_without_its_axis(memory):
    env = MemoryWrapper(ManiSkillTask((2,)), memory, remember=remember)
    env.reset()
    env.step(torch.ones(1))
    env.step(np.ones((1, 1)))
    assert_recorded(memory, [2], 2)


def test_a_batch_of_one_that_a_wrapper_has_unbatched_is_a_single_environment(memory):
    inner = Counter()
    inner.num_envs = 1
    env = MemoryWrapper(inner, memory, remember=remember)
    assert env.reset()[1]["memories"] == []
    for _ in range(3):
        env.step(np.ones(1))
    assert_recorded(memory, [3], 3)


@pytest.mark.parametrize("wrapper", [MemoryWrapper, VectorMemoryWrapper])
@pytest.mark.parametrize("final_obs", [False, True])
def test_an_isaac_environment_is_recorded_with_either_wrapper(open_memory, wrapper, final_obs):
    memory = open_memory()
    with memory.recorder() as recorder:
        run(wrapper(IsaacLike(final_obs=final_obs), recorder, remember=remember))
    episodes = episodes_in(memory)
    assert len(episodes) == 11 + 6 + 3
    for key, episode in episodes.items():
        if key not in [(2, 5), (5, 2)]:
            assert_whole(episode, *key, has_final_observation=final_obs)
    assert episodes[2, 0]["camera"][:, 0, 2].tolist() == [0, 1, 2 if final_obs else 1]


def test_the_functions_get_arrays_of_their_own_and_the_caller_gets_the_tensors(memory):
    asked, ended, inner = [], [], IsaacLike((2, 3))
    env = MemoryWrapper(
        inner, memory, recall=lambda seen, _: asked.append(seen["policy"]), remember=ended.append
    )
    env.reset()
    for _ in range(3):
        observations, rewards, *_ = env.step(torch.ones(2, 1))
    assert (observations["policy"] is inner.state, rewards is inner.rewards) == (True, True)
    np.testing.assert_equal(asked, [[2, 0, 0], [3, 0, 0], [2, 1, 0], [3, 1, 0]])
    assert [each.final_info["log"] for each in ended] == [
        {"Episode_Reward/mean": n} for n in (2, 3)
    ]
    assert [each.success for each in ended] == [True, True]


def test_bfloat16_is_recorded_as_float32(memory):
    run(MemoryWrapper(ManiSkillTask(dtype=torch.bfloat16), memory, remember=remember), resets=True)
    assert_recorded(memory)
    assert episodes_in(memory)[1, 0]["observations"].dtype == np.float32


@pytest.mark.parametrize("change", ["requires_grad", "elsewhere"])
@pytest.mark.parametrize("batched", [False, True])
def test_tensors_with_gradients_or_on_a_device_are_recorded_and_untouched(memory, batched, change):
    weight = torch.ones((), requires_grad=True)

    def changed(value):
        tensor = torch.as_tensor(value)
        if change == "elsewhere":
            return tensor.as_subclass(Elsewhere)
        return tensor * weight if tensor.is_floating_point() else tensor

    class Changing(gym.Wrapper):
        def reset(self, **options):
            observation, info = self.env.reset(**options)
            return changed(observation), info

        def step(self, action):
            *values, info = self.env.step(action.detach().cpu())
            return *map(changed, values), info

    env = MemoryWrapper(
        Changing(ManiSkillTask((3,)) if batched else Counter()), memory, remember=remember
    )
    env.reset()
    action = changed(torch.full((1, 1) if batched else (1,), 0.5))
    observation, *_ = [env.step(action) for _ in range(3)][-1]
    assert_recorded(memory, [3], 3)
    if change == "requires_grad":
        (observation.sum() + action.sum()).backward()
        assert weight.grad == 6.5


def test_a_batch_may_have_rewards_of_three_numbers(memory):
    inner = gym.wrappers.TransformReward(IsaacLike((2, 2)), lambda r: r[:, None] * torch.arange(3))
    run(MemoryWrapper(inner, memory), steps=2)
    kept = [each["rewards"].tolist() for each in trajectories_in(memory)]
    assert kept == [[[0, 1, 2], [0, 2, 4]]] * 2


class Undeclared(VectorEnv):
    def __init__(self):
        self.inner, self.num_envs = SyncVectorEnv([Counter] * 1), 1
        self.reset, self.step = self.inner.reset, self.inner.step


def test_a_vector_whose_mode_cannot_be_known_is_refused_before_anything_is_stored(memory):
    envs = VectorMemoryWrapper(Undeclared(), memory)
    with pytest.raises(ValidationError, match=r"Pass autoreset_mode=AutoresetMode\.NEXT_STEP"):
        run(envs)
    envs.close()
    assert (memory.sessions(), memory.count()) == ([], 0)
    with pytest.raises(ValidationError, match="autoreset_mode: expected"):
        VectorMemoryWrapper(Undeclared(), memory, autoreset_mode="soon")
    mode = AutoresetMode.NEXT_STEP
    run(VectorMemoryWrapper(Undeclared(), memory, remember=remember, autoreset_mode=mode), steps=7)
    assert_recorded(memory, [3], 6)


def test_one_long_episode_does_not_hold_the_steps_of_the_short_ones(memory):
    width, steps = 2_000, 1_500
    wide = gym.wrappers.TransformObservation(
        IsaacLike([10_000] + [100] * 15), lambda _: torch.zeros(16, width), None
    )
    env = MemoryWrapper(wide, memory, save_trajectory=False, recall=lambda *_: None)
    env.reset()
    tracemalloc.start()
    for _ in range(steps):
        env.step(torch.zeros(16, 1))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert steps * width * 4 < held < 2 * steps * width * 4 + _arrays._BLOCK_BYTES


@settings(max_examples=25)
@given(
    lengths=st.lists(st.integers(1, 30), min_size=1, max_size=5, unique=True),
    block_steps=st.integers(1, 8),
    dtypes=st.lists(st.sampled_from([torch.float32, torch.float64]), min_size=1, max_size=40),
)
def test_episodes_are_whole_wherever_their_steps_are_kept(lengths, block_steps, dtypes):
    with pytest.MonkeyPatch.context() as patch, RobotMemory(":memory:", embedder=None) as memory:
        patch.setattr(_arrays, "_BLOCK_STEPS", block_steps)
        inner = ManiSkillVector(ManiSkillTask(lengths))
        envs = VectorMemoryWrapper(inner, memory, remember=remember, recall=lambda *_: None)
        envs.reset()
        for dtype in dtypes:
            envs.step(torch.rand(len(lengths), 1, dtype=dtype))
        envs.close()
        assert_recorded(memory, lengths, len(dtypes))


@pytest.mark.parametrize("queued", [False, True])
def test_tensors_may_be_given_as_data_and_in_contexts(open_memory, queued):
    memory, pose = open_memory(), torch.tensor([0.5, 2.0], requires_grad=True)
    data = {"pose": pose * 1, "half": pose.bfloat16(), "mask": (pose > 1).as_subclass(Elsewhere)}
    with memory.recorder() as recorder:
        writer = recorder if queued else memory
        writer.save_perception("Pose", "proprioceptive", data, context={"at": pose, "z": pose[1]})
    (found,) = memory.recall(context_filter={"z": pose[1]})["memories"]
    assert found["context"] == {"at": [0.5, 2], "z": 2}
    kept = {key: (a.dtype, a.tolist()) for key, a in memory.get(found["id"])["data"].items()}
    numbers = (np.float32, [0.5, 2])
    assert kept == {"pose": numbers, "half": numbers, "mask": (bool, [False, True])}


def test_a_tensor_may_be_a_score_or_the_targets_of_nearest(memory):
    pose = torch.tensor([0.5, 2.0], requires_grad=True)
    with memory.session() as episode:
        learned = episode.learn("It held", {"at": pose})
        episode.outcome_score = pose[0]
    assert episode.result["outcome_score"] == 0.5
    assert memory.nearest("at", pose[None].bfloat16())["ids"].tolist() == [[learned["memory_id"]]]


@pytest.mark.parametrize("tensor", [torch.eye(2).to_sparse(), torch.empty(2, device="meta")])
def test_a_tensor_without_plain_numbers_is_refused(memory, tensor):
    with pytest.raises(ValidationError, match="data: expected a dense tensor"):
        memory.save_perception("Map", data={"grid": tensor})


def test_the_wrapper_does_not_import_torch():
    program = "import sys, robotmem.integrations.gymnasium; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
