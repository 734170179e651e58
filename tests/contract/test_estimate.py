from datetime import timedelta

import numpy as np
import pytest

from robotmem import RobotMemWarning, ValidationError

pytestmark = pytest.mark.filterwarnings("error")


def learn(store, contexts, **more):
    learned = store.learn_many({"insight": "A trial", "context": c, **more} for c in contexts)
    store.wait_until_ready()
    return [each["memory_id"] for each in learned]


def test_every_sighting_counts_though_repeats_are_one_memory(store):
    assert len(set(learn(store, [{"force": 15, "held": i >= 10} for i in range(100)]))) == 2
    found = store.estimate("force", 15, ["held"])
    assert found["values"]["held"] == pytest.approx([0.9])
    assert found["spread"]["held"] == pytest.approx([0.3], abs=0.02)
    assert (found["distances"].tolist(), found["left_out"]) == ([0], {"held": 0})


def test_numbers_arrays_and_ros_points_are_estimated_with_a_row_for_each_target(store):
    def context(x):
        return {"at": [x, 0], "n": 2 * x, "grid": [[x, 1], [2, -x]], "ros": {"x": x, "y": 5}}

    learn(store, map(context, range(10)))
    found = store.estimate("at", [[2.5, 0], [7.5, 0]], ["n", "grid", "ros"])
    assert found["values"]["n"] == pytest.approx([5, 15], abs=0.01)
    assert found["values"]["grid"][1] == pytest.approx(np.array([[7.5, 1], [2, -7.5]]), abs=0.01)
    assert found["values"]["ros"] == pytest.approx(np.array([[2.5, 5], [7.5, 5]]), abs=0.01)
    assert [each.shape for each in found["spread"].values()] == [(2,), (2, 2, 2), (2, 2)]
    assert found["distances"].tolist() == [0.5, 0.5]


def test_what_is_no_number_is_left_out_and_counted_however_near_it_is(store):
    others = ["7", None, [1, 2], [1, "a"], [], {"a": 1}]
    near = [{"at": i / 1000, "v": others[i % 6]} for i in range(300)]
    learn(store, [*near, {"at": 0}, {"v": 1}, *({"at": 5, "v": 8} for _ in range(60))])
    found = store.estimate("at", 0, "v")
    assert (found["values"]["v"].tolist(), found["distances"].tolist()) == ([8], [5])
    assert found["left_out"] == {"v": 302}


def test_a_half_life_and_a_window_weigh_each_sighting_by_its_own_time(store):
    for day, value in [(1, 10), (2, 20), (3, 10)]:
        learn(store, [{"at": 0, "v": value}], at=f"2025-03-0{day}T12:00Z")

    def value(**options):
        return store.estimate("at", 0, "v", **options)["values"]["v"][0]

    assert value() == pytest.approx(40 / 3)
    assert value(half_life=timedelta(days=1)) == pytest.approx((2.5 + 10 + 10) / 1.75)
    assert value(half_life="1s") == 10
    assert value(since="2025-03-02T00:00Z") == value(until="2025-03-03T00:00Z") == 15


def test_each_sighting_has_the_values_of_its_own_session(store):
    for score, robot in [(1.0, "a"), (0.0, "b"), (0.5, "a")]:
        with store.session({"robot": robot}) as episode:
            episode.learn("A trial", {"force": 15})
            episode.outcome_score = score
    path = "$session.outcome_score"
    assert store.estimate("force", 15, path)["values"][path] == pytest.approx([0.5])
    found = store.estimate("force", 15, path, context_filter={"$session.robot": "a"})
    assert found["values"][path] == pytest.approx([0.75])


def test_it_follows_writes_and_keeps_to_its_filter_and_collection(store):
    def value(**options):
        return store.estimate("at", 0, "v", **options)["values"]["v"][0]

    first, _ = learn(store, [{"at": 0, "v": 2, "arm": "left"}, {"at": 0, "v": 4}])
    learn(store, [{"at": 0, "v": 50}], collection="other")
    assert (value(), value(context_filter={"arm": "left"}), value(collection="other")) == (3, 2, 50)
    store.forget(first, "A wrong reading")
    learn(store, [{"at": 0, "v": 6}, {"at": 0, "v": [1, 2]}])
    assert value() == 5


def test_a_metric_decides_what_is_near(store):
    learn(store, [{"at": [1, 0], "v": 3}, {"at": [0, 9], "v": 7}, {"at": [0, 0], "v": 99}])
    found = store.estimate("at", [0, 1], "v", metric="cosine")
    assert found["values"]["v"] == pytest.approx([7], abs=0.01)
    assert found["left_out"] == {"v": 1}


def test_without_evidence_values_are_nan_and_the_paths_are_named(store):
    found = store.estimate("position", [[0, 0], [1, 1]], ["force"])
    assert np.isnan(found["values"]["force"]).tolist() == [True, True]
    assert found["spread"]["force"].tolist() == found["distances"].tolist() == [np.inf] * 2
    assert found["unknown_paths"] == ["position", "force"]

    learn(store, [{"position": [0, 0], "force": 3}])
    with pytest.warns(RobotMemWarning, match='Did you mean "force"'):
        found = store.estimate("position", [0, 1], ["force", "forse"])
    assert (found["unknown_paths"], found["distances"].tolist()) == (["forse"], [1])
    with pytest.warns(RobotMemWarning, match="length 3, found points of length 2"):
        assert np.isnan(store.estimate("position", [0, 0, 0], "force")["values"]["force"]).all()


@pytest.mark.parametrize(
    "bad",
    [
        {"half_life": 4},
        {"half_life": timedelta(0)},
        {"metric": {"angles": [2]}},
        {"values": []},
        {"targets": [[0, np.nan]]},
        {"targets": np.zeros((20_001, 2))},
    ],
)
def test_a_bad_argument_is_refused_by_name(memory, bad):
    with pytest.raises(ValidationError, match=f"^{next(iter(bad))}"):
        memory.estimate(**{"field": "at", "targets": [0, 0], "values": ["v"], **bad})
