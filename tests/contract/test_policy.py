"""`memory.policy`: what it reads, how it acts, and what it refuses."""

import asyncio

import numpy as np
import pytest

from robotmem import NotFoundError, RobotMemory, ValidationError

pytestmark = pytest.mark.filterwarnings("error")
STATE, ACTIONS = "$data.observations", "$data.actions"
# With these given, there is only one candidate to try.
QUICK = {"metric": "scaled", "movement": 0, "neighbours": 32, "damping": 1e-4, "horizon": 1}


@pytest.fixture
def memory():
    with RobotMemory(":memory:", embedder=None) as opened:
        yield opened


def save(memory, states, actions, **options):
    data = {"observations": states, "actions": actions}
    return memory.save_perception("A demonstration", "procedural", data, **options)["memory_id"]


def homing(seed, steps=12):
    """A fifth of the way to the origin at each step."""
    states = np.random.default_rng(seed).uniform(-1, 1, 2) * 0.8 ** np.arange(steps)[:, None]
    return states, -0.2 * states


def round_an_obstacle(scatter=0.02, noise=0.003):
    random = np.random.default_rng(0)
    for side in [-1, 1] * 8:
        path = [np.array([random.normal(0, scatter), -1])]
        while np.linalg.norm(path[-1] - [0, 1]) > 0.05:
            ahead = min(path[-1][1] + 0.15, 1)
            way = [side * 0.45 * np.exp(-((ahead / 0.45) ** 4)), ahead] - path[-1]
            path.append(path[-1] + 0.05 * way / np.linalg.norm(way) + random.normal(0, noise, 2))
        yield np.array(path), np.diff(path, axis=0)


def rolled_out(policy, start, steps):
    policy.reset()
    path = [np.array(start, float)]
    for _ in range(steps):
        path.append(path[-1] + policy(path[-1]))
    return np.array(path)


@pytest.mark.parametrize(("scatter", "noise"), [(0, 0), (0.02, 0.003), (0.05, 0.015)])
@pytest.mark.slow
def test_it_goes_one_way_round_an_obstacle(memory, scatter, noise):
    for episode in round_an_obstacle(scatter, noise):
        save(memory, *episode)
    policy = memory.policy(STATE, ACTIONS)
    for x in (-0.01, 0, 0.02):
        path = rolled_out(policy, [x, -1], 60)
        assert np.linalg.norm(path, axis=1).min() > 0.3
        assert np.linalg.norm(path - [0, 1], axis=1).min() < 0.1


@pytest.mark.parametrize("damping", [0, 0.01])
@pytest.mark.parametrize("widths", [(-0.6, 0.5), (-0.6, -0.5, 0.55), (-0.6, -0.5, 0.5, 0.55, 0.6)])
def test_a_few_demonstrations_are_enough_to_see_a_fork(memory, widths, damping):
    along = np.linspace(-1, 1, 41)
    for width in widths:
        path = np.c_[width * (1 - along**2), along]
        save(memory, path, np.diff(path, axis=0))
    settings = {"metric": "plain", "movement": 0, "neighbours": 128, "damping": damping}
    path = rolled_out(memory.policy(STATE, ACTIONS, **settings), [0, -1], 20)
    assert abs(path[-1, 0]) > 0.45


@pytest.mark.parametrize("is_absolute", [False, True])
def test_pauses_do_not_freeze_it(memory, is_absolute):
    for seed in range(8):
        states = homing(seed)[0].repeat([30, 1, 1, 20, *[1] * 8], axis=0)
        save(memory, states, states[1:] if is_absolute else np.diff(states, axis=0))
    policy, place = memory.policy(STATE, ACTIONS), homing(0)[0][0]
    for _ in range(14):
        place = policy(place) + (0 if is_absolute else place)
    assert np.linalg.norm(place) < 0.15


@pytest.mark.slow
def test_it_finds_the_difference_that_matters_among_noisy_columns(memory):
    random = np.random.default_rng(0)
    for _ in range(20):
        hand, goal, others = np.split(random.uniform(-1, 1, 12), [2, 4])
        states, actions = [], []
        for _ in range(25):
            states.append(np.r_[hand, goal, others + random.normal(0, 0.3, 8)])
            actions.append(0.1 * np.tanh(4 * (goal - hand)) + random.normal(0, 0.02, 2))
            hand = hand + actions[-1]
        save(memory, np.array(states), np.array(actions))
    policy = memory.policy(STATE, ACTIONS)
    assert policy.settings["metric"] == "learned"
    hand, goal = np.array([[0.7, -0.6], [-0.4, 0.3]])
    for _ in range(30):
        hand = hand + policy(np.r_[hand, goal, random.uniform(-1, 1, 8)])
    assert np.linalg.norm(hand - goal) < 0.1


@pytest.mark.slow
def test_it_uses_the_previous_observation_where_one_does_not_say_enough(memory):
    for phase in np.linspace(0, 6, 8):
        swing = np.sin(phase + 0.3 * np.arange(50))
        save(memory, swing, np.diff(swing))
    policy = memory.policy(STATE, ACTIONS, chunk=1)
    assert policy.settings["movement"] > 0
    for before in (-0.3, 0.3):
        policy.reset()
        policy(before)
        assert policy(0.0) == pytest.approx(-before, abs=0.05)


@pytest.mark.parametrize("turn", [2 * np.pi, 360])
def test_an_angle_has_no_seam(memory, turn):
    for start in np.linspace(0.6, 0.7, 4):
        angles = start + 0.02 * np.arange(40)
        save(memory, angles % 1 * turn, np.sin(2 * np.pi * angles))
    policy = memory.policy(STATE, ACTIONS, **QUICK)
    assert [policy(turn * x) for x in (-0.1, 0.9, 1.1)] == pytest.approx([-0.59, -0.59, 0.59], 0.05)


@pytest.mark.parametrize(
    "coded",
    [
        lambda a: a.astype(np.float32),
        lambda a: a[:, 0],
        lambda a: np.stack([a, -a], axis=1),
        lambda a: np.array([7, 0, 3, 9])[(a > 0) @ [1, 2]],
        lambda a: a > 0,
        lambda a: (600 * a + 128).astype(np.uint8),
    ],
    ids=["float32", "scalar", "table", "discrete", "flags", "bytes"],
)
def test_an_action_is_like_a_stored_one_and_within_their_range(memory, coded):
    episodes = [homing(seed) for seed in range(30)]
    for states, actions in episodes:
        save(memory, states, coded(actions))
    stored = np.concatenate([coded(actions) for _, actions in episodes])
    policy = memory.policy(STATE, ACTIONS, **QUICK)
    expected = coded(np.array([[-0.1, 0.12]]))[0]
    assert np.allclose(policy([0.5, -0.6]), expected, rtol=0.02)
    for observation in ([0, 0], [40, 3], [-1e308, 1e308]):
        action = policy(observation)
        assert (action.shape, action.dtype) == (stored.shape[1:], stored.dtype)
        assert np.all((stored.min(axis=0) <= action) & (action <= stored.max(axis=0)))
        assert stored.dtype != np.int64 or action in (0, 3, 7, 9)


@pytest.mark.parametrize("metric", ["plain", "scaled", "whitened", "learned"])
@pytest.mark.parametrize("damping", [0, 0.01])
def test_awkward_columns_give_no_nan(memory, metric, damping):
    for seed in range(3):
        states, actions = homing(seed)
        states = np.c_[states, states, np.full(12, 1.7e18), np.tile(states, 40) * 1e-9]
        save(memory, states, np.c_[actions, np.ones(12)])
    settings = QUICK | {"metric": metric, "damping": damping, "movement": 0.3}
    policy = memory.policy(STATE, ACTIONS, **settings)
    assert policy(states[0]) == pytest.approx([*actions[0], 1], abs=0.03)
    assert np.isfinite([policy(np.full(85, far)) for far in (0, 1e300, -1e300)]).all()


@pytest.mark.slow
def test_the_settings_make_the_same_policy_and_each_can_be_given(memory):
    for episode in round_an_obstacle():
        save(memory, *episode)
    policy = memory.policy(STATE, ACTIONS)
    again = memory.policy(STATE, ACTIONS, **policy.settings)
    assert (rolled_out(policy, [0, -1], 20) == rolled_out(again, [0, -1], 20)).all()
    given = QUICK | {"horizon": 30, "chunk": 20}
    assert memory.policy(STATE, ACTIONS, **given).settings == given
    for wrong in ({"metric": "cosine"}, {"chunk": 0}, {"chunk": 5, "horizon": 4}, {"damping": -1}):
        with pytest.raises(ValidationError, match=next(iter(wrong))):
            memory.policy(STATE, ACTIONS, **wrong)


def test_a_correction_counts_from_the_next_reset_until_it_is_forgotten(store):
    for seed in range(5):
        save(store, *homing(seed))
    policy = store.policy(STATE, ACTIONS, **QUICK)
    before = policy([3, 3])
    correction = save(store, 3 + 0.01 * np.arange(20)[:, None] * [1, 1], np.full((20, 2), 0.01))
    assert policy([3, 3]).max() < 0
    policy.reset()
    assert policy([3, 3]) == pytest.approx([0.01, 0.01], abs=0.005)
    store.forget(correction, "It was a mistake")
    policy.reset()
    assert (policy([3, 3]) == before).all()


@pytest.mark.parametrize(
    ("stored", "corrected", "expected"),
    [("int64", 1.0, "int64"), ("float32", 0.1, "float32"), ("int64", 0.5, "float64")],
)
def test_a_correction_changes_the_type_of_actions_only_if_it_must(
    memory, stored, corrected, expected
):
    for seed in range(4):
        states = homing(seed)[0]
        save(memory, states, np.digitize(states[:, 0], [-0.3, -0.1, 0.1, 0.3]).astype(stored))
    save(memory, np.linspace([2, 2], [3, 3], 5), [corrected] * 5)
    assert memory.policy(STATE, ACTIONS, **QUICK)([0.2, 0.2]).dtype == expected


def test_the_largest_float_gives_no_nan(memory):
    largest = np.finfo(np.float64).max
    for seed in range(4):
        save(memory, *homing(seed))
    save(memory, np.full((9, 2), largest), np.zeros((9, 2)))
    policy, monitor = memory.policy(STATE, ACTIONS), memory.monitor(STATE, false_alarms=0.3)
    for observation in ([0.5, 0.5], [largest, 0]):
        assert np.isfinite([*policy(observation), monitor(observation)["score"]]).all()
    spoiled = save(memory, np.ones((4, 2)), np.full((4, 2), -largest))
    with pytest.raises(ValidationError, match=f"at most 1e.100, found .* in memory {spoiled}"):
        policy.reset()


def test_it_takes_the_narrowing_arguments(store, clock):
    for collection, gain in (("default", 1), ("other", 3), ("default", 2)):
        clock.advance(days=2)
        session = store.start_session(collection=collection)["session_id"]
        for states, actions in map(homing, range(4)):
            save(store, states, gain * actions, context={"gain": gain}, session_id=session)
    for narrowing, gain in (
        ({"context_filter": {"gain": 1}}, 1),
        ({"collection": "other"}, 3),
        ({"session_id": session}, 2),
        ({"since": clock()}, 2),
    ):
        policy = store.policy(STATE, ACTIONS, **QUICK, **narrowing)
        assert policy([0.2, 0.1]) == pytest.approx([-0.04 * gain, -0.02 * gain], rel=0.05)
    with pytest.raises(NotFoundError, match="session_id"):
        store.policy(STATE, ACTIONS, session_id="never started")


def test_an_observation_may_be_a_list_of_paths_or_a_dict(store):
    for states, actions in map(homing, range(5)):
        save(store, {"x": states[:, 0], "rest": {"y": states[:, 1:]}}, actions)
    listed = store.policy([f"{STATE}.x", f"{STATE}.rest.y"], ACTIONS, **QUICK)
    assert listed([0.5, [0.1]]) == pytest.approx([-0.1, -0.02], abs=0.002)
    whole = store.policy(STATE, ACTIONS, **QUICK)
    assert whole({"rest": {"y": [0.1]}, "x": 0.5}) == pytest.approx([-0.1, -0.02], abs=0.002)
    with pytest.raises(ValidationError, match="each of the 2 paths"):
        listed([0.5])
    with pytest.raises(ValidationError, match=r"numbers for \$data.observations.rest.y"):
        whole({"x": 0.5})


def test_the_parts_of_an_episode_are_joined_and_its_last_observation_is_not_needed(open_memory):
    store = open_memory()
    for states, actions in round_an_obstacle():
        states[-1] = np.nan
        save(store, states, actions, collection="whole")
        session = store.start_session()["session_id"]
        for first in (0, 20, 40):
            part = states[first : first + 21], actions[first : first + 20]
            save(store, *part, context={"trajectory": {"first_step": first}}, session_id=session)
    settings = QUICK | {"horizon": 8, "chunk": 8}
    paths = [
        rolled_out(store.policy(STATE, ACTIONS, collection=name, **settings), [0, -1], 45)
        for name in ("whole", "default")
    ]
    assert (paths[0] == paths[1]).all()


@pytest.mark.slow
def test_it_drives_an_environment_from_the_episodes_of_the_gymnasium_wrapper(memory):
    gym = pytest.importorskip("gymnasium")
    from robotmem.integrations.gymnasium import MemoryWrapper

    def steps(env, act, seed):
        observation, count = env.reset(seed=seed)[0], 1
        while not any((result := env.step(act(observation)))[2:4]):
            observation, count = result[0], count + 1
        return count

    env = gym.make("CartPole-v1", max_episode_steps=150)
    for seed in range(8):
        steps(MemoryWrapper(env, memory), lambda seen: int(seen @ [0.1, 0.5, 10, 2] > 0), seed)
    assert steps(env, memory.policy(STATE, ACTIONS), 99) == 150


def test_it_works_through_aio(store):
    for seed in range(5):
        save(store, *homing(seed))

    async def first_action():
        policy = await store.aio.policy(STATE, ACTIONS, **QUICK)
        await policy.aio.reset()
        return policy([0.5, 0])

    assert asyncio.run(first_action()) == pytest.approx([-0.1, 0], abs=0.002)


def test_too_little_data_is_refused(store):
    with pytest.raises(ValidationError, match="found none"):
        store.policy(STATE, ACTIONS)
    first = save(store, *homing(0))
    with pytest.raises(ValidationError, match=r"at least 2 episodes .* found 1 with 12 steps"):
        store.policy(STATE, ACTIONS)
    with pytest.raises(ValidationError, match=r"\$data.state .* have \$data.actions, \$data.obs"):
        store.policy("$data.state", ACTIONS)
    save(store, *homing(1))
    policy = store.policy(STATE, ACTIONS)
    store.purge(first)
    for call in (policy.reset, lambda: policy([0, 0])):
        with pytest.raises(ValidationError, match="at least 2 episodes"):
            call()


@pytest.mark.parametrize(
    ("states", "actions", "message"),
    [
        (np.ones((12, 3)), np.ones((12, 2)), r"shape \(2,\) in memory 2 but .*\(3,\) in memory 3"),
        (np.ones((12, 2)), np.ones(12), r"actions of shape \(\) in memory 3"),
        ([[1, 2], [1, 2, 3]], np.ones((2, 2)), r"rows of shape \(2,\) and \(3,\) in memory 3"),
        (np.ones((12, 2)), np.ones((7, 2)), "12 of .* 7 of .* in memory 3"),
        ([[1, 2], [None, 2], [1, 2]], np.ones((3, 2)), "NaN or infinity at step 1 of memory 3"),
        (np.ones((3, 2)), np.full((3, 2), np.inf), "actions: .* at step 0 of memory 3"),
        (np.ones((3, 16, 16, 3), np.uint8), np.ones((3, 2)), "found images"),
    ],
)
def test_an_unusable_episode_is_named(memory, states, actions, message):
    for episode in (homing(0), homing(1), (states, actions)):
        save(memory, *episode)
    with pytest.raises(ValidationError, match=message):
        memory.policy(STATE, ACTIONS)


def test_a_wrong_observation_is_refused_and_leaves_no_trace(memory):
    for seed in range(5):
        save(memory, *homing(seed))
    policy = memory.policy(STATE, ACTIONS, **QUICK | {"movement": 1})
    expected = policy([0.5, 0])
    policy.reset()
    for observation, message in (
        ([1, 2, 3], r"shape \(2,\) .* found \(3,\)"),
        (np.ones((4, 2)), r"found \(4, 2\)"),
        ([0, np.nan], r"found nan for \$data.observations\[1\]"),
        ("left", "expected numbers"),
        (None, "expected numbers"),
    ):
        with pytest.raises(ValidationError, match=message):
            policy(observation)
    assert (policy([0.5, 0]) == expected).all()
