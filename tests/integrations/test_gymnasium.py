# ruff: noqa: E402
import copy
from functools import partial

import apsw
import numpy as np
import pytest

import robotmem
from robotmem import RobotMemory, ValidationError

gym = pytest.importorskip("gymnasium", reason="needs the [gymnasium] extra")

from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from robotmem.integrations.gymnasium import MemoryWrapper, VectorMemoryWrapper
from tests.integrations.environments import (
    Counter,
    assert_partial,
    assert_whole,
    episodes_in,
    remember,
    trajectories_in,
)

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
    pytest.mark.filterwarnings("ignore:.*(unwrapped version|infinity|share an object)"),
]


def play(env):
    _, info = env.reset()
    while not any(env.step(env.action_space.sample())[2:4]):
        pass
    return [found["content"] for found in info["memories"]]


def same_length(observation, info):
    assert info["episode_number"] == observation[1]
    return {"context_filter": {"length": observation[0]}, "n": 1}


@pytest.mark.parametrize("db", ["file", ":memory:"])
def test_the_wrapper_passes_gymnasiums_own_check(db, tmp_path):
    with RobotMemory(tmp_path / db if db == "file" else db, embedder=None) as memory:
        env = MemoryWrapper(gym.make("CartPole-v1"), memory, remember=lambda _: "It fell")
        play(env)
        check_env(env, skip_render_check=True)
        outer = gym.wrappers.RecordEpisodeStatistics(env)
        assert play(outer.spec.make()) == ["It fell"]
        assert memory.sessions(1)[0]["context"] == {"env": "CartPole-v1"}


def test_each_episode_is_a_session_and_the_next_reset_recalls_it(memory):
    env = MemoryWrapper(Counter(), memory, remember=remember, context={"robot": "ur5e"})
    assert [play(env), play(env)] == [[], ["Episode 0 took 3 steps"]]
    episodes = episodes_in(memory)
    assert sorted(episodes) == [(3, 0), (3, 1)]
    for key, episode in episodes.items():
        assert_whole(episode, *key)
        assert episode["context"] == {"robot": "ur5e"}


def test_an_episode_cut_short_keeps_its_trajectory_and_teaches_nothing(memory):
    env = MemoryWrapper(Counter(), memory, remember=remember)
    env.reset()
    for _ in range(2):
        env.reset()
        env.step(np.zeros(1, np.float32))
    env.close()
    episodes = episodes_in(memory)
    assert sorted(episodes) == [(3, 1), (3, 2)]
    for episode in episodes.values():
        assert_partial(episode, 1)


def test_more_can_be_recorded_into_the_running_session_of_a_collection(memory):
    env = MemoryWrapper(Counter(), memory, collection="arm", save_trajectory=False)
    assert env.session_id is None
    env.reset()
    memory.learn("The table is wet", session_id=env.session_id)
    assert play(env) == ["The table is wet"]
    assert (memory.count(), memory.count(collection="arm")) == (0, 1)


def test_the_default_store_is_used_unless_one_is_given(memory):
    with robotmem.using(memory):
        play(MemoryWrapper(Counter()))
    assert list(episodes_in(memory)) == [(3, 0)]


@pytest.mark.parametrize(
    ("said", "learned"),
    [(None, []), ("one", ["one"]), (("one", {"insight": "two"}), ["one", "two"])],
)
def test_remember_may_return_nothing_text_or_several_lessons(memory, said, learned):
    play(MemoryWrapper(Counter(), memory, remember=lambda _: said, outcome=lambda _: 0.25))
    (episode,) = episodes_in(memory).values()
    assert [lesson["content"] for lesson in episode["lessons"]] == learned
    assert episode["outcome_score"] == 0.25


@pytest.mark.parametrize(
    ("asked", "recalled"),
    [
        (None, []),
        ("steps trajectory", ["Episode 0 took 3 steps"]),
        ({"context_filter": {"trajectory.success": True}}, ["Trajectory"]),
    ],
)
def test_trajectories_are_recalled_only_when_the_filter_asks_for_them(memory, asked, recalled):
    env = MemoryWrapper(Counter(), memory, remember=remember, recall=lambda *_: asked)
    play(env)
    assert play(env) == recalled


@pytest.mark.parametrize(
    ("option", "error"),
    [
        ({"remember": lambda _: 1 / 0}, ZeroDivisionError),
        ({"remember": lambda _: 7}, ValidationError),
        ({"outcome": lambda trajectory: trajectory.total_reward}, ValidationError),
    ],
)
def test_a_fault_in_a_users_function_is_raised_and_loses_no_trajectory(memory, option, error):
    envs = VectorMemoryWrapper(SyncVectorEnv([partial(Counter, 2)] * 2), memory, **option)
    envs.reset()
    envs.reset(options={"reset_mask": np.array([False, True])})
    envs.step(envs.action_space.sample())
    with pytest.raises(error):
        envs.step(envs.action_space.sample())
    assert [episode["status"] for episode in episodes_in(memory).values()] == ["ended"] * 2


def test_the_wrong_kind_of_argument_is_named(memory):
    with pytest.raises(ValidationError, match="VectorMemoryWrapper takes"):
        MemoryWrapper(SyncVectorEnv([Counter]), memory)
    with pytest.raises(ValidationError, match="MemoryWrapper takes a single"):
        VectorMemoryWrapper(Counter(), memory)
    with pytest.raises(ValidationError, match="memory: expected a RobotMemory"):
        MemoryWrapper(Counter(), "store.db")
    with pytest.raises(ValidationError, match="recall: expected a function"):
        MemoryWrapper(Counter(), memory, recall="cups")


def test_observations_of_every_kind_of_space_are_kept(memory):
    spaces = gym.spaces
    box = spaces.Box(0, 1, (2,))
    space = spaces.Dict(
        image=spaces.Box(0, 255, (4, 4, 3), np.uint8),
        pair=spaces.Tuple([spaces.Discrete(5), spaces.MultiBinary(2)]),
        mission=spaces.Text(8),
        contacts=spaces.Sequence(box),
        cloud=spaces.Sequence(box, stack=True),
        graph=spaces.Graph(box, spaces.Discrete(3)),
        either=spaces.OneOf([spaces.Dict(a=box), box]),
    )
    space.seed(0)
    seen = [space.sample() for _ in range(7)]
    upcoming = iter(seen)
    inner = gym.wrappers.TransformObservation(Counter(6), lambda _: next(upcoming), space)
    play(MemoryWrapper(inner, memory))
    kept = memory.get(memory.recall()["memories"][0]["id"])["data"]["observations"]
    assert (kept["image"].shape, kept["image"].dtype) == ((7, 4, 4, 3), np.uint8)
    assert kept["pair"][0].tolist() == [step["pair"][0] for step in seen]
    for name in ("image", "mission", "contacts", "cloud"):
        np.testing.assert_equal(list(kept[name]), [step[name] for step in seen])


def test_a_trajectory_too_large_for_one_payload_is_saved_in_parts(memory, monkeypatch):
    monkeypatch.setattr("robotmem.formats.episodes.PART_BYTES", 110)
    play(MemoryWrapper(Counter(10), memory))
    (episode,) = memory.recall("*", session_id=memory.sessions()[0]["session_id"])["memories"]
    assert [len(memory.history(part)) for part in (1, 2, 3)] == [1, 1, 1]
    assert memory.get(episode["id"])["data"]["observations"][:, 2].tolist() == list(range(11))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("vector", [SyncVectorEnv, AsyncVectorEnv])
@pytest.mark.parametrize("wrapped", ["vector", "each"])
def test_episodes_of_a_vector_are_whole_in_every_autoreset_mode(memory, wrapped, vector, mode):
    lengths, options = (1, 2, 5), {"remember": remember, "recall": same_length}

    def make(length):
        env = Counter(length)
        return MemoryWrapper(env, memory, **options) if wrapped == "each" else env

    envs = vector([partial(make, n) for n in lengths], copy=False, autoreset_mode=mode)
    if wrapped == "vector":
        envs = VectorMemoryWrapper(envs, memory, **options)
    ends = np.zeros(3, int)

    def check_memories(observations, info):
        beginning = observations[:, 2] == 0
        assert info.get("_memories", np.zeros(3, bool)).tolist() == beginning.tolist()
        for env in np.flatnonzero(beginning):
            latest = [f"Episode {ends[env] - 1} took {lengths[env]} steps"] if ends[env] else []
            assert [found["content"] for found in info["memories"][env]] == latest

    check_memories(*envs.reset())
    for _ in range(13):
        observations, _, terminated, truncated, info = envs.step(envs.action_space.sample())
        ends += (ended := terminated | truncated)
        check_memories(observations, info)
        if mode is AutoresetMode.DISABLED and ended.any():
            check_memories(*envs.reset(options={"reset_mask": ended}))
    envs.close()
    episodes = episodes_in(memory)
    assert ends.min() == 2
    for length, count in zip(lengths, ends, strict=True):
        for number in range(count):
            assert_whole(episodes.pop((length, number)), length, number)
    assert {(e["status"], e["outcome_score"]) for e in episodes.values()} == {("ended", None)}


def test_a_natively_vectorised_environment_is_recorded(memory):
    envs = VectorMemoryWrapper(gym.make_vec("CartPole-v1", 3), memory)
    counted = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    counted.reset(seed=0)
    for _ in range(30):
        counted.step(np.ones(3, int))
    steps = [m["context"]["trajectory"]["steps"] for m in memory.recall("*", 99)["memories"]]
    assert len(steps) > 3
    assert steps[::-1] == list(counted.length_queue)


def test_a_single_environment_that_resets_itself_has_every_episode_recorded(memory):
    inner = gym.wrappers.TimeLimit(gym.wrappers.Autoreset(Counter(2)), 100)
    env = MemoryWrapper(inner, memory, remember=remember, recall=same_length)
    env.reset()
    infos = [env.step(env.action_space.sample())[4] for _ in range(8)]
    episodes = episodes_in(memory)
    assert sorted(episodes) == [(2, 0), (2, 1), (2, 2)]
    for key, episode in episodes.items():
        assert_whole(episode, *key)
    recalled = [info["memories"][0]["content"] for info in infos if "memories" in info]
    assert recalled == ["Episode 0 took 2 steps", "Episode 1 took 2 steps"]


def test_what_a_vector_says_of_all_its_environments_is_in_the_info_of_each(memory):
    shared = {"level": "easy", "log": {"mean": np.array(0.5)}, "rebuilt": False, "fps": (1, 2, 3)}

    class Reporting(gym.vector.VectorWrapper):
        def reset(self, **options):
            observations, info = self.env.reset(**options)
            return observations, info | shared

    seen = []
    inner = Reporting(SyncVectorEnv([Counter] * 2))
    VectorMemoryWrapper(inner, memory, recall=lambda _, info: seen.append(info)).reset()
    assert seen == [{"episode_number": 0} | shared] * 2


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
def test_a_fault_in_remember_does_not_cost_a_vector_the_episodes_that_begin_then(memory, mode):
    def fail_once(trajectory):
        if trajectory.observations[0, :2].tolist() == [2, 0]:
            raise ZeroDivisionError
        return remember(trajectory)

    inner = SyncVectorEnv([partial(Counter, 1), partial(Counter, 2)], autoreset_mode=mode)
    envs = VectorMemoryWrapper(inner, memory, remember=fail_once)
    envs.reset()
    envs.step(envs.action_space.sample())
    with pytest.raises(ZeroDivisionError):
        envs.step(envs.action_space.sample())
    for _ in range(3):
        envs.step(envs.action_space.sample())
    envs.close()
    episodes = episodes_in(memory)
    for key in [(1, 1), (1, 2), (2, 1)]:
        assert_whole(episodes[key], *key)


def test_an_empty_dict_in_an_observation_stays_one(memory):
    inner = gym.wrappers.TransformObservation(Counter(), lambda s: {"at": s, "extra": {}}, None)
    play(MemoryWrapper(inner, memory))
    assert trajectories_in(memory)[0]["observations"]["extra"] == {}


def test_a_reward_of_three_numbers_has_three_columns_and_three_totals(memory):
    inner = gym.wrappers.TransformReward(Counter(2), lambda reward: np.array([reward, 1, -1]))
    play(MemoryWrapper(inner, memory))
    (kept,) = trajectories_in(memory)
    assert (kept["rewards"].tolist(), kept["total_reward"]) == (
        [[1, 1, -1], [2, 1, -1]],
        [3, 2, -2],
    )


@pytest.mark.parametrize("bad", [None, "high", {"left": 1}, [1, 2], [1, [2, 3]]])
def test_a_bad_reward_is_named_and_leaves_no_episode_with_a_gap(memory, bad):
    inner = gym.wrappers.TransformReward(Counter(), lambda reward: bad if reward == 2 else reward)
    env = MemoryWrapper(inner, memory)
    with pytest.raises(ValidationError, match="reward: expected"):
        play(env)
    env.step(env.action_space.sample())
    assert_partial(episodes_in(memory)[3, 0], 1)


@pytest.mark.parametrize("vector", [False, True])
def test_an_episode_whose_reset_was_before_the_wrapper_is_partial(memory, vector):
    inner = SyncVectorEnv([partial(Counter, 4)]) if vector else Counter(4)
    inner.reset()
    env = (VectorMemoryWrapper if vector else MemoryWrapper)(inner, memory, remember=remember)
    for _ in range(4):
        env.step(env.action_space.sample())
    assert_partial(episodes_in(memory)[4, 0], 3)


@pytest.mark.parametrize(
    ("seed", "mode", "contexts"),
    [
        (None, "sync", [{}, {}]),
        (5, "sync", [{"seed": 5}, {"seed": 6}]),
        ([None, 0], "sync", [{}, {"seed": 0}]),
        (5, "vector_entry_point", [{"seed": 5, "env_index": 0}, {"seed": 5, "env_index": 1}]),
    ],
)
def test_each_session_of_a_vector_has_the_seed_of_its_own_reset(memory, seed, mode, contexts):
    envs = VectorMemoryWrapper(gym.make_vec("CartPole-v1", 2, mode), memory)
    for given in (seed, None):
        envs.reset(seed=given)
        envs.step([0, 1] if mode == "sync" else np.array([0, 1]))
    envs.close()
    stored = [session["context"] for session in memory.sessions()[::-1]]
    assert stored == [{"env": "CartPole-v1"} | each for each in [*contexts, {}, {}]]
    assert [each["actions"].tolist() for each in trajectories_in(memory)] == [[0], [1]] * 2


def test_the_stored_seed_and_actions_replay_an_episode(memory):
    env = MemoryWrapper(gym.make("Pendulum-v1", max_episode_steps=150), memory)
    env.reset(seed=0)
    while not env.step(env.action_space.sample())[3]:
        pass
    (kept,), again = trajectories_in(memory), gym.make("Pendulum-v1")
    seen = [again.reset(seed=memory.sessions()[0]["context"]["seed"])[0]]
    seen += [again.step(action)[0] for action in kept["actions"]]
    np.testing.assert_equal(kept["observations"], seen)


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
def test_a_vector_keeps_every_kind_of_space(memory, mode):
    spaces = gym.spaces
    space = spaces.Dict(
        pair=spaces.Tuple([spaces.Discrete(5), spaces.Text(4)]),
        contacts=spaces.Sequence(spaces.Box(0, 1, (2,)), stack=True),
        seed=0,
    )
    seen = [space.sample() for _ in range(5)]

    def make():
        return gym.wrappers.TransformObservation(Counter(4), lambda s: seen[int(s[2])], space)

    envs = VectorMemoryWrapper(SyncVectorEnv([make] * 2, autoreset_mode=mode), memory)
    envs.reset()
    for _ in range(4):
        envs.step(envs.action_space.sample())
    first, second = (each["observations"] for each in trajectories_in(memory))
    np.testing.assert_equal(first, second)
    assert list(zip(*first["pair"], strict=True)) == [step["pair"] for step in seen]
    np.testing.assert_equal(list(first["contacts"]), [step["contacts"] for step in seen])


def test_a_partial_reset_that_the_vector_ignores_joins_no_two_episodes(memory):
    envs = VectorMemoryWrapper(gym.make_vec("CartPole-v1", 2), memory)
    envs.reset(seed=0)
    envs.step(np.ones(2, int))
    envs.reset(options={"reset_mask": np.array([True, False])})
    for _ in range(12):
        envs.step(np.ones(2, int))
    assert [each["steps"] for each in trajectories_in(memory)[:2]] == [1, 1]
    assert len(trajectories_in(memory, partial=False)) == 1


@pytest.mark.parametrize("vector", [False, True])
def test_with_a_recorder_episodes_go_on_while_the_store_is_locked(tmp_path, vector):
    path = tmp_path / "locked.db"
    with RobotMemory(path, embedder=None, timeout=0.1) as memory, memory.recorder() as recorder:
        memory.learn("The table is wet")
        rival = apsw.Connection(str(path))
        rival.execute("BEGIN IMMEDIATE")
        if vector:
            env = VectorMemoryWrapper(SyncVectorEnv([Counter]), recorder, remember=remember)
        else:
            env = MemoryWrapper(Counter(), recorder, remember=remember)
        for _ in range(3):
            assert "The table is wet" in str(env.reset()[1]["memories"])
            for _ in range(3):
                env.step(env.action_space.sample())
        assert copy.deepcopy(recorder) is recorder
        assert memory.sessions() == []
        rival.close()
        env.close()
        episodes = episodes_in(memory)
        for number in range(3):
            assert_whole(episodes[3, number], 3, number)


def test_a_bad_lesson_is_refused_in_its_own_step_with_a_recorder_too(memory):
    with memory.recorder() as recorder:
        env = MemoryWrapper(Counter(), recorder, remember=lambda _: ["fine", {"insight": ""}])
        with pytest.raises(ValidationError, match=r"^insight: expected"):
            play(env)
    assert episodes_in(memory)[3, 0]["lessons"] == []
