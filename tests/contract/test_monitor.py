"""`memory.monitor`: what it notices, how often it is wrong, and what it refuses."""

import asyncio

import numpy as np
import pytest

from robotmem import RobotMemory, ValidationError

pytestmark = pytest.mark.filterwarnings("error")
STATE = "$data.observations"


@pytest.fixture
def memory():
    with RobotMemory(":memory:", embedder=None) as opened:
        yield opened


def save(memory, rows, **options):
    data = rows if isinstance(rows, dict) else {"observations": rows}
    return memory.save_perception("A good episode", "procedural", data, **options)["memory_id"]


def carrying(seed, steps=30):
    """A hand carries a thing along an arc of its own: x, y, the y of the thing, and a flag."""
    random, along = np.random.default_rng(seed), np.linspace(0, 1, steps)
    y = np.sin(3 * along) + random.uniform(-0.2, 0.2)
    return np.c_[np.c_[along, y, y] + random.normal(0, 0.003, (steps, 3)), np.full(steps, 0.1)]


def watched(monitor, rows):
    monitor.reset()
    return [monitor(row) for row in rows]


def alarms(states):
    return [step for step, state in enumerate(states) if state["alarm"]]


@pytest.fixture(scope="module")
def monitor():
    with RobotMemory(":memory:", embedder=None) as memory:
        for seed in range(20):
            save(memory, carrying(seed), metadata={"names": {"observations": list("xytf")}})
        yield memory.monitor(STATE)


def test_a_good_episode_goes_from_0_to_1_without_an_alarm(monitor):
    states = watched(monitor, carrying(100).astype(np.float32))
    assert {(state["alarm"], state["reason"]) for state in states} == {(False, None)}
    assert [state["progress"] for state in states] == pytest.approx(np.linspace(0, 1, 30), abs=0.1)


def test_it_notices_familiar_values_that_do_not_belong_together(monitor):
    rows = carrying(100)
    rows[12:, 2] -= 0.15
    states = watched(monitor, rows)
    assert alarms(states)[0] in (12, 13, 14)
    assert states[-1]["reason"].startswith("Unfamiliar state: ")
    assert "$data.observations[2] (t)" in states[-1]["reason"]


@pytest.mark.parametrize("value", [0.2, 1e300])
def test_it_notices_a_change_in_a_column_that_never_changed(monitor, value):
    rows = carrying(100)
    rows[9:, 3] = value
    states = watched(monitor, rows)
    assert alarms(states)[0] == 9
    assert states[9]["reason"] == "Unfamiliar state: $data.observations[3] (f)"
    assert np.isfinite([[state["score"], state["progress"]] for state in states]).all()


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_it_notices_a_stall_and_calms_down_after_it(monitor, jitter):
    rows = carrying(100).repeat([1] * 6 + [14] + [1] * 23, axis=0)
    rows[7:19:2, 0] += jitter
    states = watched(monitor, rows)
    assert 7 <= alarms(states)[0] < 19
    assert states[19]["reason"].startswith("Stalled: ")
    assert not states[-1]["alarm"]


@pytest.mark.parametrize("back", [[4, 5, 6], range(19, 8, -1)], ids=["at once", "step by step"])
def test_it_notices_a_fall_back(monitor, back):
    states = watched(monitor, carrying(100)[[*range(21), *back]])
    assert alarms(states)[0] >= 21
    assert states[-1]["reason"].startswith("Fell back: $data.observations[0] (x)")
    assert states[-1]["progress"] < 0.4


def test_a_rest_at_the_goal_is_no_stall(monitor):
    rows = carrying(100).repeat([1] * 29 + [40], axis=0)
    assert not any("Stalled" in (state["reason"] or "") for state in watched(monitor, rows))


def test_an_episode_that_ends_where_it_began_ends_at_1(memory):
    turn = np.linspace(0, 2 * np.pi, 30).repeat([4] + [1] * 28 + [4])
    circles = np.c_[np.cos(turn), np.sin(turn)] + np.random.default_rng(0).normal(
        0, 0.01, (10, 36, 2)
    )
    for rows in circles[1:]:
        save(memory, rows)
    states = watched(memory.monitor(STATE, false_alarms=0.1), circles[0])
    assert states[2]["progress"] < 0.15
    assert states[-1]["progress"] > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_false_alarms_come_at_the_rate_asked_for(memory, rate):
    raised = []
    for group in range(12):
        episodes = [carrying(1000 * group + seed, 6) for seed in range(39)]
        for rows in episodes[:19]:
            save(memory, rows, collection=f"group{group}")
        monitor = memory.monitor(STATE, false_alarms=rate, collection=f"group{group}")
        raised += [bool(alarms(watched(monitor, rows))) for rows in episodes[19:]]
    # With so few episodes, leaving one out errs on the safe side.
    assert rate / 3 < np.mean(raised) < rate + 0.05


@pytest.mark.parametrize("rows", [carrying(0), np.ones((5, 2)), np.ones((1, 2)), np.arange(8)])
def test_episodes_that_are_all_alike_raise_no_alarm(memory, rows):
    for number in range(3):
        save(memory, rows, context={"number": number})
    monitor = memory.monitor(STATE, false_alarms=0.25)
    assert alarms(watched(monitor, rows)) == []
    assert alarms(watched(monitor, rows + 100))


def test_reset_takes_in_what_was_stored_or_forgotten(store):
    for seed in range(4):
        save(store, carrying(seed), context={"success": True})
    monitor = store.monitor(STATE, false_alarms=0.2, context_filter={"success": True})
    other_way = [carrying(seed) * [1, -1, -1, 1] for seed in range(4, 9)]
    for rows in other_way[1:]:
        save(store, rows, context={"success": False})
    assert alarms(watched(monitor, other_way[1]))
    ids = [save(store, rows, context={"success": True}) for rows in other_way]
    assert not alarms(watched(monitor, other_way[1]))
    for memory_id in ids:
        store.forget(memory_id, "a mistake")
    assert alarms(watched(monitor, other_way[1]))


def test_it_takes_a_list_of_paths_and_works_through_aio(store):
    for rows in map(carrying, range(4)):
        save(store, {"arm": {"joints": rows[:, :3]}, "load": rows[:, 3]})

    async def first_state():
        monitor = await store.aio.monitor(["$data.load", "$data.arm"], false_alarms=0.2)
        await monitor.aio.reset()
        return monitor([5, {"joints": carrying(0)[0, :3]}])

    assert asyncio.run(first_state())["reason"] == "Unfamiliar state: $data.load"


def test_it_says_how_many_episodes_it_needs(store):
    with pytest.raises(ValidationError, match="found none"):
        store.monitor(STATE)
    ids = [save(store, carrying(seed, 5)) for seed in range(9)]
    with pytest.raises(ValidationError, match=r"at least 19 good episodes .*=0\.05, found 9"):
        store.monitor(STATE)
    monitor = store.monitor(STATE, false_alarms=0.1)
    store.forget(ids[0], "a mistake")
    for call in (monitor.reset, lambda: monitor(carrying(0)[0])):
        with pytest.raises(ValidationError, match="at least 9 good episodes"):
            call()


@pytest.mark.parametrize("rate", [0, 1, 5, -0.1, float("nan"), "5%", None])
def test_a_bad_rate_is_refused(memory, rate):
    with pytest.raises(ValidationError, match="false_alarms: expected"):
        memory.monitor(STATE, false_alarms=rate)


@pytest.mark.parametrize(
    ("rows", "told"),
    [([[0, 0, 0, 0], [0, np.nan, 0, 0]], "NaN or infinity at step 1"), ([[0, 0]] * 3, "same rows")],
)
def test_a_bad_stored_episode_is_named(memory, rows, told):
    save(memory, carrying(0))
    bad = save(memory, np.array(rows, float))
    with pytest.raises(ValidationError, match=f"{told}.* memory {bad}"):
        memory.monitor(STATE)


@pytest.mark.parametrize(
    ("bad", "told"), [([0, np.nan, 0, 0], r"nan for .*\[1\]"), ([0, 0], r"shape \(4,\)")]
)
def test_a_bad_observation_is_refused_and_changes_nothing(monitor, bad, told):
    rows = carrying(100)
    expected = watched(monitor, rows[:6])[-1]
    watched(monitor, rows[:5])
    with pytest.raises(ValidationError, match=told):
        monitor(bad)
    assert monitor(rows[5]) == expected
