import json
import warnings

import numpy as np
import pytest

from robotmem import RobotMemWarning, ValidationError, Video
from tests.datasets.sources import (
    assert_same,
    frames_of,
    is_nothing,
    lerobot,
    steps_of,
    trajectories,
)

minari = pytest.importorskip("minari", reason="needs the [test-formats] extra")
gym = pytest.importorskip("gymnasium")

pytestmark = pytest.mark.any_store

STORAGES = ["hdf5", "arrow", "parquet"]
FIELDS = ("observations", "actions", "rewards", "terminations", "truncations")


class Sorter(gym.Env):
    """It has every kind of space that Minari stores."""

    def __init__(self):
        spaces = gym.spaces
        self.action_space = spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2, 2))])
        self.observation_space = spaces.Dict(
            pose=spaces.Box(np.array([-np.inf, 0], "f4"), np.array([1, np.inf], "f4")),
            eye=spaces.Box(0, 255, (32, 48, 3), np.uint8),
            lamps=spaces.MultiBinary([2, 2]),
            gears=spaces.MultiDiscrete([3, 4]),
            order=spaces.Text(8),
        )

    def reset(self, seed=None, options=None):
        self.steps, self.seed = 0, seed
        self.observation_space.seed(seed)
        return self.seen(), self.told()

    def step(self, action):
        self.steps += 1
        return self.seen(), 0.25, self.steps == 4, False, self.told()

    def seen(self):
        return self.observation_space.sample() | {"eye": frames_of(self.steps, 1)[0]}

    def told(self):
        return {"success": self.steps == 4 and self.seed == 1, "grid": np.eye(2) * self.steps}


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"


def stacked(steps):
    if isinstance(steps[0], dict):
        return {key: stacked([step[key] for step in steps]) for key in steps[1]}
    return tuple(map(stacked, zip(*steps, strict=True))) if type(steps[0]) is tuple else list(steps)


def run(env, seeds):
    """Minari's own collector would need JAX."""
    buffers = []
    for seed in seeds:
        first, info = env.reset(seed=seed)
        env.action_space.seed(seed)
        steps = []
        while not steps or not any(steps[-1][3:5]):
            steps.append((action := env.action_space.sample(), *env.step(action)))
        actions, seen, *results, infos = zip(*steps, strict=True)
        series = map(stacked, [(first, *seen), actions, *results, (info, *infos)])
        buffers.append(minari.data_collector.EpisodeBuffer(None, seed, None, *series))
    return buffers


def collected(env, seeds=(0, 1), **options):
    options |= {"observation_space": env.observation_space, "action_space": env.action_space}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of each field of the metadata that is not given.
        buffers = run(env, seeds)
        return minari.create_dataset_from_buffers("lab/demos-v0", buffers, env.spec, **options)


@pytest.mark.parametrize("storage", STORAGES)
def test_every_value_is_what_minari_reads(memory, root, storage):
    source = collected(Sorter(), data_format=storage, jpeg_encoding=False)
    memory.import_(root / "lab/demos-v0")
    for found, episode in zip(trajectories(memory), source, strict=True):
        for field in (*FIELDS, "infos"):
            assert_same(found["data"][field], getattr(episode, field))
        facts, session = found["context"]["trajectory"], memory.get_session(found["session_id"])
        assert (facts["steps"], facts["total_reward"], facts["terminated"]) == (4, 1.0, True)
        assert session["outcome_score"] == session["context"]["seed"] == episode.id
        assert session["context"]["dataset"] == "lab/demos-v0"
    assert is_nothing(memory.import_(root / "lab/demos-v0/data"))


@pytest.mark.parametrize("storage", STORAGES)
def test_jpeg_frames_stay_compressed(memory, root, storage):
    source = collected(Sorter(), data_format=storage)
    memory.import_(root / "lab/demos-v0")
    frames = trajectories(memory)[0]["data"]["observations"]["eye"]
    assert isinstance(frames, Video)
    np.testing.assert_allclose(frames[:].astype(int), source[0].observations["eye"], atol=1)


def test_episodes_that_the_metadata_does_not_count_are_named(memory, root):
    collected(gym.make("CartPole-v1"))
    path = root / "lab/demos-v0/data/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"total_episodes": 1}))
    with pytest.warns(RobotMemWarning, match="1 episodes that metadata.json does not count"):
        memory.import_(root / "lab/demos-v0")


def test_equal_episodes_of_one_data_set_are_two(memory, root):
    collected(gym.make("CartPole-v1"), seeds=[3, 3])
    memory.import_(root / "lab/demos-v0")
    assert [each["content"] for each in trajectories(memory)] == ["Trajectory in CartPole-v1"] * 2


@pytest.mark.parametrize("part_bytes", [1 << 20, 10_000])
def test_minari_loads_what_it_wrote_from_our_export(memory, root, monkeypatch, part_bytes):
    monkeypatch.setattr("robotmem.formats.episodes.PART_BYTES", part_bytes)
    source = collected(Sorter(), jpeg_encoding=False)
    memory.import_(root / "lab/demos-v0")
    memory.export(root / "good-v1", format="minari", context_filter={"trajectory.success": True})
    loaded = minari.load_dataset("good-v1")
    assert (loaded.total_episodes, loaded.total_steps) == (1, 4)
    assert loaded.observation_space == source.observation_space
    assert loaded.action_space == source.action_space
    for field in (*FIELDS, "infos"):
        assert_same(getattr(loaded[0], field), getattr(source[1], field))


def test_an_export_still_knows_its_environment(memory, root):
    collected(gym.make("CartPole-v1"))
    memory.import_(root / "lab/demos-v0")
    memory.export(root / "again-v0", format="minari")
    assert minari.load_dataset("again-v0").recover_environment().spec.id == "CartPole-v1"


@pytest.mark.parametrize("make", [Sorter, lambda: gym.make("CartPole-v1")])
def test_minari_loads_what_the_wrapper_recorded(memory, root, make):
    from robotmem.integrations.gymnasium import MemoryWrapper

    run(MemoryWrapper(make(), memory), [0, 1])
    memory.export(root / "recorded-v0", format="minari")
    loaded = minari.load_dataset("recorded-v0")
    for found, episode in zip(trajectories(memory), loaded, strict=True):
        observations = found["data"]["observations"]
        if make is Sorter:
            observations["order"] = list(observations["order"])
            assert loaded.action_space[0].contains(episode.actions[0].max())
        assert_same(episode.observations, observations)
        assert_same(
            (episode.actions, episode.rewards), (found["data"]["actions"], found["data"]["rewards"])
        )
        assert episode.terminations.tolist() == [False] * (len(episode) - 1) + [True]


@pytest.mark.parametrize("name", ["FrozenLake-v1", "Blackjack-v1", "Pendulum-v1", "Sorter"])
@pytest.mark.parametrize("vector", [False, True])
def test_an_export_has_the_spaces_of_the_recorded_environment(memory, root, name, vector):
    from robotmem.integrations.gymnasium import MemoryWrapper, VectorMemoryWrapper

    make = Sorter if name == "Sorter" else lambda: gym.make(name)
    if vector:
        env = VectorMemoryWrapper(gym.vector.SyncVectorEnv([make] * 2), memory)
    else:
        env = MemoryWrapper(make(), memory)
    env.reset(seed=0), env.action_space.seed(0)
    env.step(env.action_space.sample())
    env.close()
    memory.export(root / "one-step-v0", format="minari")
    loaded, plain = minari.load_dataset("one-step-v0"), make()
    assert loaded.observation_space == plain.observation_space
    assert loaded.action_space == plain.action_space
    assert repr(loaded.action_space) == repr(plain.action_space)


def test_a_space_that_the_data_do_not_fit_gives_way(memory, root):
    from robotmem.integrations.gymnasium import MemoryWrapper

    env = gym.wrappers.TransformObservation(gym.make("FrozenLake-v1"), np.eye(16).__getitem__, None)
    run(MemoryWrapper(env, memory), [0])
    memory.export(root / "one-hot-v0", format="minari")
    loaded = minari.load_dataset("one-hot-v0")
    assert (loaded.observation_space.shape, loaded.action_space.n) == ((16,), 4)


@pytest.mark.filterwarnings("error")
def test_an_export_that_has_no_rate_or_names_to_lose_is_silent(memory, root):
    data = {"observations": np.zeros((3, 2)), "actions": np.ones((2, 2))}
    memory.save_perception("Push", "procedural", data)
    memory.export(root / "plain-v0", format="minari")


def test_minari_loads_lerobots_episodes(memory, root, tmp_path):
    memory.import_(lerobot(tmp_path / "cups", "v3.0", ["observation.images.top"]))
    with pytest.warns(RobotMemWarning, match="3 episodes' rates, .*; 3 episodes' column names, "):
        memory.export(root / "cups-v0", format="minari")
    episode, source = minari.load_dataset("cups-v0")[0], steps_of(0)
    assert_same(episode.actions, source["action"])
    assert_same(episode.observations["state"], source["observation.state"][[*range(12), 11]])
    video = trajectories(memory)[0]["data"]["observation.images.top"]
    assert_same(episode.observations["images.top"], video[[*range(12), 11]])
    assert (episode.infos["success"][-1], episode.truncations[-1]) == (True, True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"minari_version": "7.0.0"}, "a version from 0.4 to 0.6, found '7.0.0'"),
        ({"data_format": "pickle"}, "hdf5, arrow or parquet, found 'pickle'"),
        ({"total_episodes": 3}, "an HDF5 file of 3 episodes"),
        ({"action_space": "{"}, "expected Minari's metadata"),
    ],
)
def test_a_fault_is_named(memory, root, change, cause):
    collected(gym.make("CartPole-v1"))
    path = root / "lab/demos-v0/data/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValidationError, match=cause):
        memory.import_(root / "lab/demos-v0")
    assert memory.check()["ok"]
