"""Searching the steps of trajectories."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from robotmem import RobotMemory, RobotMemWarning, ValidationError
from robotmem.core import limits
from robotmem.index import series as shelves
from robotmem.store.sql.payloads import Payloads

pytestmark = pytest.mark.filterwarnings("error::robotmem.RobotMemWarning")


def line(start, steps=10):
    """Observations from (start, 0) to the right, and as actions their first number."""
    observations = np.column_stack([start + np.arange(steps + 1.0), np.zeros(steps + 1)])
    return {"observations": observations, "actions": observations[:-1, :1] / 10}


def save(memory, data, **options):
    return memory.save_perception("Trajectory", "procedural", data, **options)["memory_id"]


def nearest(memory, target, field="$data.observations", **options):
    found = memory.nearest(field, target, **options)
    return found["ids"][0, 0], found["steps"][0, 0]


def test_a_horizon_gives_the_next_steps_and_nan_past_the_end(store):
    first = save(store, line(0) | {"task": "wipe"}, context={"force": 3})
    save(store, line(100))
    values = ["$data.actions", "force", "$data.observations", "$data.task"]
    found = store.nearest("$data.observations", [7.9, 0], 2, values=values, horizon=3)
    assert (found["ids"].tolist(), found["steps"].tolist()) == ([[first] * 2], [[8, 7]])
    assert found["distances"][0] == pytest.approx([0.1, 0.9])
    actions = found["values"]["$data.actions"]
    np.testing.assert_array_equal(actions, [[[[0.8], [0.9], [np.nan]], [[0.7], [0.8], [0.9]]]])
    assert found["values"]["$data.observations"][0, 0, :, 0].tolist() == [8, 9, 10]
    assert found["values"]["force"].tolist() == [[3, 3]]
    assert found["values"]["$data.task"][0, 0].tolist() == ["wipe"] * 3
    last = store.nearest("$data.observations", [10, 0], values=["$data.actions"])
    assert np.isnan(last["values"]["$data.actions"]).tolist() == [[[True]]]
    assert last["unknown_paths"] == []


def test_a_horizon_goes_on_into_the_next_part_of_an_episode(store):
    session = store.start_session()["session_id"]
    for first in (0, 4, 8):
        save(
            store, line(first, 4), context={"trajectory": {"first_step": first}}, session_id=session
        )
    save(store, line(50), context={"trajectory": {"first_step": 0}}, session_id=session)
    values = ["$data.actions", "$data.observations"]
    found = store.nearest("$data.observations", [2, 0], values=values, horizon=12)["values"]
    np.testing.assert_array_equal(found[values[0]].ravel() * 10, [*range(2, 12), np.nan, np.nan])
    np.testing.assert_array_equal(found[values[1]][0, 0, :, 0], [*range(2, 13), np.nan])


ROWS = np.arange(12).reshape(6, 2)
LAYOUTS = {
    "a dotted key": ({"observation.state": ROWS}, "$data.observation.state"),
    "nested dicts": ({"observation": {"state": ROWS}}, "$data.observation.state"),
    "JSON lists": ({"q": ROWS.tolist()}, "$data.q"),
    "a list of arrays": ({"q": list(ROWS)}, "$data.q"),
    "a dict for each step": ({"steps": [{"q": row} for row in ROWS.tolist()]}, "$data.steps.q"),
    "a tuple of arrays": ({"q": (ROWS[:, 0], ROWS)}, "$data.q.1"),
    "the whole data": (ROWS, "$data"),
    "big-endian halves": ({"q": np.asfortranarray(ROWS.astype(">f2"))}, "$data.q"),
    "a table for each step": ({"q": ROWS[:, None].astype(np.uint8)}, "$data.q"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_series_is_found_however_it_was_saved(open_memory, layout):
    (data, field), memory = LAYOUTS[layout], open_memory()
    saved = save(memory, data)
    found = memory.nearest(field, [4, 5.1], values=[field])
    assert (found["ids"].item(), found["steps"].item()) == (saved, 2)
    assert found["values"][field].ravel().tolist() == [4, 5]
    matched = memory.match(field, ROWS[2:5], 1)
    assert (matched["starts"].item(), matched["stops"].item()) == (2, 5)


def test_numbers_and_poses_are_rows_too(store):
    poses = np.arange(5)[:, None, None] * np.ones((4, 4))
    save(store, {"force": [0, 1, 5, 2, 0], "pose": poses, "at": np.arange(5) + 2**60})
    assert store.match("$data.force", [1, 5, 2], 1)["starts"].tolist() == [1]
    found = store.nearest("$data.force", 4, values=["$data.pose", "$data.at"])["values"]
    assert (found["$data.pose"].shape, found["$data.at"].item()) == ((1, 1, 4, 4), 2**60 + 2)
    assert store.nearest("$data.pose", poses[3])["steps"].tolist() == [[3]]
    assert store.nearest("$data.pose", poses[1:3])["steps"].tolist() == [[1], [2]]
    assert store.match("$data.pose", poses[1:4], 1)["stops"].tolist() == [4]


def test_steps_with_nan_or_another_length_match_nothing_and_are_not_leapt_over(store):
    save(store, {"q": [[0, 0], [1, 1], [2], [3, 3], None, [5, None], "lost", [7, 7]]})
    save(store, {"q": np.array([[0, 0], [1, 1], [np.nan, 2], [3, 3]]) + 0.25})
    save(store, {"q": np.zeros((4, 3))})
    found = store.nearest("$data.q", [0, 0], 8, values=["$data.q"], horizon=2)
    assert found["steps"].tolist() == [[0, 0, 1, 1, 3, 3, 7, -1]]
    assert found["values"]["$data.q"][0, 2].tolist() == [[1, 1], [2]]
    matched = store.match("$data.q", [[0, 0], [1, 1], [3, 3]], 9)
    assert (matched["starts"].tolist(), matched["stops"].tolist()) == ([0, 0], [2, 2])
    assert store.nearest("$data.q", [0, 0, 0])["ids"].tolist() == [[3]]


def test_a_trajectory_under_half_as_long_as_the_motion_has_no_match(store):
    long_enough = save(store, line(0, 4))
    save(store, line(0, 3))
    found = store.match("$data.observations", np.zeros((9, 2)))
    assert (found["ids"].tolist(), found["unknown_paths"]) == ([long_enough], [])


def test_an_empty_store_knows_no_path_and_that_is_no_error(store):
    found = store.nearest("$data.q", [0, 0], 2, values=["$data.a"], horizon=3)
    assert found["ids"].tolist() == found["steps"].tolist() == [[-1, -1]]
    assert found["values"]["$data.a"].shape == (1, 2, 3)
    assert found["unknown_paths"] == ["$data.q", "$data.a"]
    matched = store.match("$data.q", [[0, 0]], context_filter={"ok": True})
    assert (matched["ids"].tolist(), matched["unknown_paths"]) == ([], ["$data.q", "ok"])


def test_a_warning_names_a_near_spelling_or_another_length(store):
    save(store, line(0), context={"ok": False})
    with pytest.warns(RobotMemWarning, match=r'Did you mean "\$data.observations"'):
        assert store.match("$data.observation", [[0, 0]])["unknown_paths"] == ["$data.observation"]
    with pytest.warns(RobotMemWarning, match=r'Did you mean "\$data.actions"'):
        store.nearest("$data.observations", [0, 0], values=["$data.action"])
    with pytest.warns(RobotMemWarning, match="expected rows of length 3, found rows of length 2"):
        found = store.nearest("$data.observations", [0, 0, 0])
    assert found["unknown_paths"] == ["$data.observations"]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        found = store.nearest("$data.observations", [0, 0], context_filter={"ok": True})
    assert (found["ids"].item(), found["unknown_paths"]) == (-1, [])


def test_filters_times_and_collections_choose_the_trajectories(store, clock):
    with store.session({"robot": "a"}) as episode:
        old = save(episode, line(0), context={"ok": True})
        episode.outcome_score = 1
    clock.advance(days=3)
    new, elsewhere = save(store, line(0)), save(store, line(0), collection="other")
    for narrowing, expected in [
        ({}, new),
        ({"context_filter": {"ok": True}}, old),
        ({"context_filter": {"$session.outcome_score": 1, "$session.robot": "a"}}, old),
        ({"until": "2026-03-10"}, old),
        ({"since": "2026-03-11"}, new),
        ({"collection": "other"}, elsewhere),
    ]:
        assert nearest(store, [3, 0], **narrowing) == (expected, 3)
        assert store.match("$data.observations", [[3, 0]], 1, **narrowing)["ids"] == [expected]


@pytest.mark.parametrize("options", [{}, {"index": False}, {"read_only": True}])
def test_searches_follow_what_another_handle_does(open_memory, options):
    writer = open_memory()
    far, reader = save(writer, line(5)), open_memory(**options)
    assert nearest(reader, [0, 0]) == (far, 0)
    near = save(writer, line(-2.1))
    assert nearest(reader, [0, 0]) == (near, 2)
    writer.forget(near, "a bad demonstration")
    assert nearest(reader, [0, 0]) == (far, 0)
    writer.restore(near)
    assert nearest(reader, [0, 0]) == (near, 2)
    writer.update(far, "Trajectory", {"ok": True})
    assert nearest(reader, [0, 0], context_filter={"ok": True}) == (far, 0)
    writer.purge(near)
    assert reader.match("$data.observations", [[0, 0]], 1)["ids"].tolist() == [far]


def test_searches_follow_a_restored_backup(store, tmp_path):
    kept = save(store, line(0))
    store.backup(tmp_path / "backup.db")
    store.purge(kept)
    later = save(store, line(50))
    assert nearest(store, [3, 0]) == (later, 0)
    store.restore_backup(tmp_path / "backup.db")
    assert nearest(store, [53, 0]) == (kept, 10)


def test_forgotten_trajectories_leave_memory_as_others_come(open_memory):
    memory, saved = open_memory(), []
    for start in range(0, 3000, 100):
        saved.append(save(memory, line(start, 49)))
        if len(saved) > 2:
            memory.forget(saved[-3], "old")
        assert nearest(memory, [start + 40, 0]) == (saved[-1], 40)
    (column,) = (c for c in memory._runtime.shelf()._kept.values() if hasattr(c, "missing"))
    assert len(column) <= 4 * 50
    memory.restore(saved[0])
    assert nearest(memory, [7, 0]) == (saved[0], 7)


@pytest.fixture
def bytes_read(monkeypatch):
    sizes, span, heads = [], Payloads._span, Payloads.heads

    def counted_span(*arguments):
        sizes.append(len((found := span(*arguments))[1]))
        return found

    def counted_heads(*arguments):
        sizes.extend(len(head) for _, head in heads(*arguments))
        return heads(*arguments)

    monkeypatch.setattr(Payloads, "_span", counted_span)
    monkeypatch.setattr(Payloads, "heads", counted_heads)
    monkeypatch.delattr(Payloads, "whole")
    return sizes


def test_reading_one_array_does_not_read_the_others(store, bytes_read):
    frames = np.arange(11, dtype=np.uint8)[:, None, None, None] * np.ones((240, 320, 3), np.uint8)
    saved = save(store, {"frames": frames, **line(0), "more": frames})
    got = store.get(saved, keys=["actions"])["data"]
    assert (list(got), got["actions"].tolist()) == (["actions"], line(0)["actions"].tolist())
    assert nearest(store, [3, 0], values=["$data.actions"]) == (saved, 3)
    assert sum(bytes_read) < 10_000
    seen = store.nearest("$data.observations", [3, 0], values=["$data.more"])["values"]
    assert (seen["$data.more"] == frames[3]).all()
    assert sum(bytes_read) < frames.nbytes / 4


def test_a_series_too_large_to_stay_in_memory_is_read_by_rows(store, monkeypatch):
    monkeypatch.setattr(shelves, "_BATCH_NUMBERS", 1000)
    rows = np.random.default_rng(0).normal(size=(20_000, 8)).cumsum(0)
    save(store, {"q": rows})
    found = store.nearest("$data.q", rows[[19_999, 4095]], values=["$data.q"], horizon=2)
    assert found["distances"].tolist() == [[0], [0]]
    assert found["values"]["$data.q"][1, 0].tolist() == rows[4095:4097].tolist()
    assert store.match("$data.q", rows[4080:4140], 1)["distances"].tolist() == [0]


def test_get_gives_only_the_keys_that_it_is_asked_for(store):
    data = {"a.b": (1, b"x"), "a": {"c": np.float32(2), "d": [np.ones(9000)]}, "e": None}
    saved = save(store, data)
    got = store.get(saved, keys=["a.b", "$data.a.c", "e", "lost"])
    assert got["data"] == {"a.b": (1, b"x"), "a": {"c": 2}, "e": None}
    assert got["unknown_paths"] == ["lost"]
    assert store.get(saved, keys=["a"])["data"]["a"]["d"][0].flags.writeable
    assert store.get(saved, keys=[])["data"] == {}
    assert "unknown_paths" not in store.get(saved)
    assert store.get(store.learn("Mugs slip")["memory_id"], keys=["a"])["data"] is None


def test_large_payloads_travel_whole(store, open_memory, new_db, tmp_path):
    random = np.random.default_rng(0)
    data = {"a": random.random(70_000), "b": b"x", "c": random.bytes(9000), "d": np.empty(0)}
    saved = save(store, data)
    store.backup(tmp_path / "backup.db")
    other = open_memory(new_db())
    other.import_(store.export(tmp_path / "all.jsonl")["path"])
    for memory in (store, other, open_memory(tmp_path / "backup.db")):
        np.testing.assert_equal(memory.get(saved)["data"], data)
        np.testing.assert_equal(memory.get(saved, keys=list(data))["data"], data)
        assert memory.check()["ok"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.nearest("$data.q", [0, np.nan]), "targets: .*NaN"),
        (lambda m: m.nearest("$data.q", [[0], [0, 1]]), "targets"),
        (lambda m: m.nearest("$data.q", "here"), "targets"),
        (lambda m: m.nearest("$data.", [0]), "field"),
        (lambda m: m.nearest("$data.q", np.zeros((0, 9, 9, 3))), "at least one image"),
        (lambda m: m.nearest("$data.q", [0], horizon=0), "horizon"),
        (lambda m: m.nearest("$data.q", [0], 1000, horizon=100_000), "at most"),
        (lambda m: m.nearest("$data.q", [0, 0], metric={"angles": [2]}), "metric"),
        (lambda m: m.nearest("position", [0], horizon=2), "horizon"),
        (lambda m: m.nearest("position", [0], values=["$data.q"]), "values"),
        (lambda m: m.match("position", [[0]]), "path of a series"),
        (lambda m: m.match("$data.q", np.zeros((0, 2))), "motion"),
        (lambda m: m.match("$data.q", 3), "motion"),
        (lambda m: m.match("$data.q", np.zeros(limits.MOTION_STEPS + 1)), "motion"),
        (lambda m: m.get(1, keys="actions"), "keys"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with (
        RobotMemory(":memory:", embedder=None) as memory,
        pytest.raises(ValidationError, match=message),
    ):
        call(memory)


def test_a_payload_that_a_later_sync_brings_is_searched(store, open_memory, new_db):
    save(open_memory(fleet := new_db()), line(0, 2000))
    store.sync(fleet, payloads=False)
    assert nearest(store, [3, 0]) == (-1, -1)
    store.sync(fleet)
    assert nearest(store, [3, 0]) == (1, 3)


def test_threads_search_while_others_add(open_memory):
    memory = open_memory()

    def add_and_find(start):
        saved = save(memory, line(start + 0.1, 40))
        motion = line(start + 5, 8)["observations"]
        found = memory.match("$data.observations", motion, 1)["ids"].item()
        return nearest(memory, [start + 33, 0]) == (saved, 33) and found == saved

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(add_and_find, range(0, 2400, 100)))


@pytest.mark.parametrize(
    "path",
    [
        [{"x": float(step), "y": 0, "z": 1.0} for step in range(5)],
        {"z": np.ones(5), "x": np.arange(5.0), "y": [0] * 5},
    ],
)
def test_points_as_ros_has_them_are_rows(store, path):
    saved, target = save(store, {"path": path}), {"x": 3, "y": 0, "z": 1}
    for given in ([3, 0, 1], target, [target]):
        assert nearest(store, given, "$data.path") == (saved, 3)
    found = store.nearest("$data.path", target, values=["$data.path", "$data.path.x"])["values"]
    assert found["$data.path"].tolist() == [[[3, 0, 1]]]
    assert found["$data.path.x"].item() == 3
    rows = [[step, 0, 1] for step in range(5)]
    np.testing.assert_equal(store.match("$data.path", path), store.match("$data.path", rows))


def test_axes_of_unequal_length_are_no_series(store):
    save(store, {"path": {"x": np.arange(5.0), "y": np.zeros(4)}})
    with pytest.warns(RobotMemWarning, match="no rows of numbers"):
        assert store.nearest("$data.path", [3, 0])["unknown_paths"] == ["$data.path"]
