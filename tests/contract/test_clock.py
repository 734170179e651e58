"""An episode has one clock and named columns, and its parts do not show."""

import numpy as np
import pytest

from robotmem import ValidationError, as_video
from robotmem.core import limits

pytestmark = pytest.mark.filterwarnings("error::robotmem.RobotMemWarning")

SECOND = 10**9
STATES = np.column_stack([np.arange(61.0), np.arange(61.0) ** 2 / 60])


def save(memory, data, **options):
    return memory.save_perception("Trajectory", "procedural", data, **options)["memory_id"]


def save_part(memory, session, first, size=20, names=("pan", "lift")):
    order = [["pan", "lift"].index(name) for name in names]
    states = STATES[first : first + size + 1, order]
    data = {"q": states, "actions": states[:-1, order[0]], "task": "wipe", "goal": np.arange(3)}
    context = {"trajectory": {"first_step": first}}
    metadata = {"names": {"q": list(names)}}
    return save(memory, data, context=context, metadata=metadata, session_id=session)


def save_in_parts(memory):
    session = memory.start_session()["session_id"]
    orders = {0: ("pan", "lift"), 20: ("lift", "pan"), 40: ("pan", "lift")}
    return [save_part(memory, session, first, names=names) for first, names in orders.items()]


def matched(memory, motion, **options):
    found = memory.match("$data.q", motion, max_distance=1e-9, n=5, **options)
    return list(zip(*(found[key].tolist() for key in ("ids", "starts", "stops")), strict=True))


def test_the_parts_of_an_episode_do_not_show(store):
    ids = save_in_parts(store)
    assert matched(store, STATES[15:45]) == [(ids[0], 15, 45)]
    assert matched(store, STATES[15:45], context_filter={"$id": ids[0]}) == [(ids[0], 15, 45)]
    found = store.nearest("$data.q", STATES[40], n=2, values="$data.actions")
    assert (found["ids"].tolist(), found["steps"].tolist()) == ([[ids[0]] * 2], [[40, 39]])
    assert found["values"]["$data.actions"].tolist() == [[40, 39]]
    guess = store.estimate("$data.q", STATES[50], "$data.actions")
    assert guess["values"]["$data.actions"][0] == pytest.approx(50, abs=0.1)
    assert guess["left_out"] == {"$data.actions": 0}
    for each in ids:
        whole = store.get(each)
        np.testing.assert_array_equal(whole["data"]["q"], STATES)
        assert whole["data"]["actions"].tolist() == list(range(60))
        assert (whole["data"]["task"], whole["data"]["goal"].tolist()) == ("wipe", [0, 1, 2])
        assert whole["metadata"]["names"] == {"q": ["pan", "lift"]}
    some = store.get(ids[0], keys=["actions", "typo"])
    assert (len(some["data"].pop("actions")), some["data"]) == (60, {})
    assert some["unknown_paths"] == ["typo"]


def test_an_episode_too_large_to_get_whole_is_read_by_its_keys(open_memory, monkeypatch):
    first, *_ = save_in_parts(memory := open_memory())
    monkeypatch.setattr(limits, "GET_BYTES", 1000)
    with pytest.raises(ValidationError, match="Name the series to read with keys"):
        memory.get(first)
    assert len(memory.get(first, keys=["q"])["data"]["q"]) == 61


def test_a_search_sees_a_part_come_and_go(store):
    session = store.start_session()["session_id"]
    first, second = (save_part(store, session, step) for step in (0, 20))
    assert matched(store, STATES[35:50]) == []
    third = save_part(store, session, 40)
    assert matched(store, STATES[35:50]) == [(first, 35, 50)]
    store.forget(second, "Wrong")
    assert (matched(store, STATES[5:30]), matched(store, STATES[45:50])) == ([], [])
    store.restore(second)
    assert matched(store, STATES[45:50]) == [(first, 45, 50)]
    store.purge(third)
    assert (matched(store, STATES[45:50]), matched(store, STATES[5:30])) == ([], [])


def test_columns_go_by_name_in_the_order_that_the_collection_had_first(store):
    ids = []
    for names, rows in ((["pan", "lift"], STATES), (["lift", "pan"], STATES[:, ::-1])):
        metadata = {"names": {"q": names, "action": names}}
        ids.append(save(store, {"q": rows, "action": rows + 1}, metadata=metadata))
    assert matched(store, STATES[9:30]) == [(ids[1], 9, 30), (ids[0], 9, 30)]
    assert matched(store, STATES[9:30, ::-1]) == []
    policy = store.policy("$data.q", "$data.action")
    np.testing.assert_allclose(policy(STATES[10]), STATES[10] + 1, atol=0.5)
    store.forget(ids[0], "A target means what it meant")
    found = store.nearest("$data.q", STATES[9], values="$data.action")
    np.testing.assert_array_equal(found["values"]["$data.action"][0, 0], STATES[9] + 1)


def two_rates(name="stamps", unit=SECOND):
    """A row of the slow series is its own time, and the first comes late."""
    fast, slow = np.arange(100), np.array([7, 30, 31, 80])
    return {
        "odom": {name: fast * unit, "x": fast * 1.0},
        "amcl": {name: slow * unit, "x": slow * 1.0},
    }


@pytest.mark.parametrize(("name", "unit"), [("stamps", SECOND), ("timestamp", 0.01), ("time", 3)])
def test_series_with_their_own_stamps_are_joined_by_time(store, name, unit):
    save(store, two_rates(name, unit))
    found = store.nearest("$data.odom.x", [[2], [29], [98]], values="$data.amcl.x", horizon=3)
    expected = [[np.nan] * 3, [7, 30, 31], [80, 80, np.nan]]
    np.testing.assert_array_equal(found["values"]["$data.amcl.x"][:, 0], expected)
    back = store.nearest("$data.amcl.x", [80], values="$data.odom.x")
    assert (back["steps"].item(), back["values"]["$data.odom.x"].item()) == (3, 80)
    guess = store.estimate("$data.odom.x", [55], "$data.amcl.x")
    assert guess["values"]["$data.amcl.x"][0] == pytest.approx(31, abs=1)


def test_series_with_their_own_rates_are_joined_by_time(store):
    data = {"q": np.arange(20.0), "force": np.arange(200.0)}
    save(store, data, metadata={"hz": {"q": 10, "force": 100}})
    assert store.nearest("$data.q", [7], values="$data.force")["values"]["$data.force"].item() == 70


def test_a_rate_in_the_metadata_does_not_part_observations_from_stamped_actions(store):
    data = {"q": np.arange(11.0), "actions": np.arange(10.0), "time": 1e9 + np.arange(10) / 10}
    save(store, data, metadata={"hz": 10})
    found = store.nearest("$data.q", [7], values="$data.actions")
    assert found["values"]["$data.actions"].item() == 7


@pytest.mark.parametrize(("fps", "frames", "step"), [(30, 45, 27), (10, 15, 9), (10, 7, 4)])
def test_a_video_is_joined_to_a_trimmed_table_by_time_unless_it_has_its_rows(
    open_memory, fps, frames, step
):
    pytest.importorskip("av", reason="needs the [formats] extra")
    film = np.random.default_rng(0).integers(0, 256, (frames, 16, 16, 3), np.uint8)
    data = {"timestamp": np.arange(5, 15, dtype="f4") / 10, "q": np.arange(10.0)}
    save(memory := open_memory(), data | {"eye": as_video(film, fps)}, metadata={"fps": 10})
    found = memory.nearest("$data.q", [4], values="$data.eye")
    np.testing.assert_array_equal(found["values"]["$data.eye"][0, 0], film[step])


def test_a_policy_takes_the_action_that_held_at_each_observation(open_memory):
    memory = open_memory()
    for _ in range(3):
        save(memory, two_rates())
    policy = memory.policy("$data.odom.x", "$data.amcl.x")
    assert policy(55.0) == pytest.approx(31, abs=1)


def test_frames_are_found_across_parts_and_blue_is_not_taken_for_red(store):
    frames = np.zeros((6, 8, 8, 3), np.uint8)
    for step, frame in enumerate(frames):
        frame[:, step // 3 * 4 : step // 3 * 4 + 4, step % 3] = 255
    session = store.start_session()["session_id"]
    for first in (0, 3):
        camera = {"data": frames[first : first + 3, ..., ::-1], "encoding": ["bgr8"] * 3}
        context = {"trajectory": {"first_step": first}}
        save(store, {"eye": camera}, context=context, session_id=session)
    found = store.nearest("$data.eye.data", frames)
    assert (found["ids"].ravel().tolist(), found["steps"].ravel().tolist()) == (
        [1] * 6,
        [*range(6)],
    )
    np.testing.assert_array_equal(store.get(1)["data"]["eye"]["data"], frames[..., ::-1])
