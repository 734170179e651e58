import math

import numpy as np
import pytest

from robotmem import RobotMemWarning, ValidationError

pytestmark = pytest.mark.filterwarnings("error::robotmem.RobotMemWarning")


@pytest.fixture
def memory(open_memory, finder):
    return open_memory(embedder=None, **finder)


def learn_contexts(memory, contexts):
    items = [{"insight": f"note {i}", "context": context} for i, context in enumerate(contexts)]
    return [learned["memory_id"] for learned in memory.learn_many(items)]


def brute_force(places, target, n, max_distance):
    """Nearest first, and the newer of two that are equally near."""
    ranked = sorted((math.dist(place, target), -i) for i, place in places.items())
    found = [(-i, distance) for distance, i in ranked if distance <= max_distance][:n]
    return found + [(-1, math.inf)] * (n - len(found))


@pytest.mark.slow
@pytest.mark.parametrize("on_a_grid", [False, True], ids=["scattered", "tied"])
@pytest.mark.parametrize("dimension", [1, 3, 20])
def test_every_answer_equals_a_brute_force_search(memory, dimension, on_a_grid):
    random = np.random.default_rng(dimension)

    def points(count):
        shape = (count, dimension)
        return random.integers(3, size=shape) if on_a_grid else random.uniform(0, 2, shape)

    contexts = [{"at": point, "arm": i % 3, "v": i / 7} for i, point in enumerate(points(150))]
    known = dict(zip(learn_contexts(memory, contexts), contexts, strict=True))
    for memory_id in list(known)[::10]:
        memory.forget(memory_id, "wrong")
        del known[memory_id]
    memory.wait_until_ready()
    for targets, n, arms, limit in [
        (points(3), 4, [0, 1, 2], None),
        (points(60), 1, [0, 1, 2], None),
        (points(60), 4, [0, 2], 1.0),
        (points(20), 60, [1], None),
    ]:
        found = memory.nearest(
            "at",
            targets,
            n,
            values=["v"],
            context_filter={"arm": {"$in": arms}},
            max_distance=limit,
        )
        places = {i: context["at"] for i, context in known.items() if context["arm"] in arms}
        expected = [brute_force(places, target, n, limit or math.inf) for target in targets]
        ids = [[i for i, _ in row] for row in expected]
        assert found["ids"].tolist() == ids
        np.testing.assert_allclose(found["distances"], np.array(expected)[..., 1], rtol=1e-12)
        values = [[known[i]["v"] if i in known else np.nan for i in row] for row in ids]
        np.testing.assert_array_equal(found["values"]["v"], values)


def test_only_points_of_the_targets_dimension_in_the_collection_count(memory):
    unfit = [{}, {"at": [0]}, {"at": [0, 0, 0]}, {"at": [0, "0"]}, {"at": [0, True]}, {"at": 0}]
    *_, fit = learn_contexts(memory, [*unfit, {"at": [3, 4]}])
    other = memory.learn("elsewhere", {"at": [0, 0]}, collection="other")["memory_id"]
    found = memory.nearest("at", [[0, 0]], 2)
    assert (found["ids"].tolist(), found["distances"].tolist()) == ([[fit, -1]], [[5, np.inf]])
    assert memory.nearest("at", [[0, 0]], collection="other")["ids"].tolist() == [[other]]


def test_values_are_floats_where_they_can_be_and_objects_otherwise(memory):
    learn_contexts(
        memory,
        [
            {"at": [0], "q": [1, 2], "name": "a", "ok": True, "ns": 2**60 + 1, "mixed": 0.5},
            {"at": [1], "q": [3, 4], "ok": False, "ns": 0.5, "mixed": "high"},
        ],
    )
    paths = ["q", "name", "ok", "ns", "mixed", "absent"]
    values = memory.nearest("at", [[0]], 3, values=paths)["values"]
    np.testing.assert_array_equal(values["q"], [[[1, 2], [3, 4], [np.nan, np.nan]]])
    np.testing.assert_array_equal(values["ok"], [[1, 0, np.nan]])
    np.testing.assert_array_equal(values["absent"], [[np.nan] * 3])
    assert values["name"].tolist() == [["a", None, None]]
    assert values["mixed"].tolist() == [[0.5, "high", None]]
    assert values["ns"].tolist() == [[2**60 + 1, 0.5, None]]


def test_an_empty_store_and_no_targets_give_arrays_of_the_usual_shape(memory):
    found = memory.nearest("at", np.zeros((40, 2)), 2, values=["v"])
    assert found["ids"].tolist() == [[-1, -1]] * 40
    assert found["values"]["v"].shape == (40, 2)
    learn_contexts(memory, [{"at": [0, 0], "v": 1}])
    assert memory.nearest("at", np.zeros((0, 2)), 2, values=["v"])["values"]["v"].shape == (0, 2)


def test_another_connections_changes_show_at_once(memory, open_memory):
    first, second = learn_contexts(memory, [{"at": [0], "v": 1}, {"at": [5], "v": 2}])
    targets = np.zeros((40, 1))
    assert memory.nearest("at", targets)["ids"][0, 0] == first
    open_memory(embedder=None).update(first, "moved", {"at": [9], "v": 3})
    found = memory.nearest("at", targets, 2, values=["v"])
    assert (found["ids"][0].tolist(), found["values"]["v"][0].tolist()) == ([second, first], [2, 3])


def test_points_lists_every_located_memory_oldest_first(memory):
    ids = learn_contexts(
        memory, [{"at": [1, 2], "v": 5}, {}, {"at": [3, 4], "v": 6}, {"at": [0, 0]}]
    )
    found = memory.points("at", 2, values=["v"], context_filter={"v": {"$gt": 0}})
    assert found["ids"].tolist() == [ids[0], ids[2]]
    assert (found["points"].tolist(), found["values"]["v"].tolist()) == ([[1, 2], [3, 4]], [5, 6])
    assert memory.points("nowhere", 2)["points"].shape == (0, 2)


@pytest.mark.parametrize(
    ("stored", "listed"),
    [
        (3, [3]),
        ({"y": 2, "x": 1}, [1, 2]),
        ({"z": 0, "x": 1, "y": 2.5}, [1, 2.5, 0]),
        ({"w": 1, "x": 0, "y": 0.5, "z": 0}, [0, 0.5, 0, 1]),
    ],
)
def test_a_number_and_ros_coordinates_are_points_and_targets(memory, stored, listed):
    ids = learn_contexts(memory, [{"a.t": stored}, {"a": {"t": listed}}])
    assert memory.points("a.t", len(listed))["points"].tolist() == [listed] * 2
    for targets in stored, listed, np.float32(listed), [stored], [listed]:
        found = memory.nearest("a.t", targets, 2)
        assert (found["ids"].tolist(), found["distances"].tolist()) == ([ids[::-1]], [[0, 0]])
    found = memory.recall(spatial_sort={"field": "a.t", "target": stored, "max_distance": 0})
    assert found["total"] == 2


def test_values_are_read_under_dotted_keys(memory):
    learn_contexts(memory, [{"at": 0, "next.reward": 2, "tools": [{"a.b": 1}, {"a": {"b": 2}}]}])
    values = memory.nearest("at", 0, values=["next.reward", "tools.a.b"])["values"]
    assert (values["next.reward"].tolist(), values["tools.a.b"].tolist()) == ([[2]], [[[1, 2]]])


def test_paths_that_no_memory_has_yet_are_listed_without_a_warning(memory):
    asked = {"values": ["max_force", "joint2"], "context_filter": {"task.ok": {"$ne": False}}}
    missing = ["at", "max_force", "joint2", "task.ok"]
    assert memory.nearest("at", [0, 0], **asked)["unknown_paths"] == missing
    learn_contexts(memory, [{"at": None, "min_force": 1, "joint1": 0, "task": {"step": 1}}])
    memory.learn("elsewhere", {"at": [0], "max_forces": 1}, collection="other")
    assert memory.points("at", 2, **asked)["unknown_paths"] == missing
    learn_contexts(memory, [{"at": [0, 0]}])
    assert memory.nearest("at", [0, 0], **asked)["unknown_paths"] == missing[1:]


def test_a_path_that_only_other_memories_have_is_known(memory):
    learn_contexts(memory, [{"at": [0, 0], "ok": False}, {"v": 1}, {"at": [1]}])
    for context_filter in {"ok": True}, {"v": None}:
        found = memory.nearest("at", [0, 0], values=["v"], context_filter=context_filter)
        assert found["unknown_paths"] == []


@pytest.mark.any_store
@pytest.mark.parametrize(
    "typo", ["spatial.postion", "Spatial.Position", "spatial_position", "position"]
)
def test_a_near_spelling_is_named_at_the_callers_line(memory, typo):
    assert memory.nearest(typo, [0, 0])["unknown_paths"] == [typo]
    (memory_id,) = learn_contexts(memory, [{"spatial": {"position": [0, 0]}}])
    with pytest.warns(RobotMemWarning, match='Did you mean "spatial.position"') as caught:
        assert memory.nearest(typo, [0, 0])["unknown_paths"] == [typo]
    assert [warning.filename for warning in caught] == [__file__]
    memory.forget(memory_id, "wrong")
    assert memory.points(typo, 2)["unknown_paths"] == [typo]


def test_mistyped_values_and_filters_are_named_though_memories_are_found(memory):
    with memory.session({"robot": "a"}) as episode:
        episode.learn("grasp", {"at": 0, "force": 1})
    with pytest.warns(RobotMemWarning) as caught:
        found = memory.points("at", 1, values=["froce"], context_filter={"$session.robto": None})
    assert (len(found["ids"]), found["unknown_paths"]) == (1, ["froce", "$session.robto"])
    assert [str(w.message).split()[-1] for w in caught] == ['"force"?', '"$session.robot"?']


def test_another_length_of_point_is_named(memory):
    learn_contexts(memory, [{"at": [0, 0, 0], "room": "lab"}])
    with pytest.warns(RobotMemWarning, match="length 2, found points of length 3"):
        assert memory.nearest("at", [[0, 0]])["unknown_paths"] == ["at"]
    with pytest.warns(RobotMemWarning, match="length 1, found points of length 3"):
        assert memory.recall(spatial_sort={"field": "at", "target": 0})["unknown_paths"] == ["at"]
    with pytest.warns(RobotMemWarning, match="length 2, found 'lab'"):
        assert memory.points("room", 2)["unknown_paths"] == ["room"]


def test_no_text_is_embedded(open_memory):
    class Untouchable:
        name = "untouchable"

        def embed(self, texts):
            pytest.fail(f"embedded {texts}")

    ids = learn_contexts(open_memory(embedder=None), [{"at": [0]}])
    assert open_memory(embedder=Untouchable()).nearest("at", [[1]])["ids"].tolist() == [ids]


@pytest.mark.any_store
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"targets": [[[0, 0]]]}, r"shape \(targets, dimensions\)"),
        ({"targets": [[0, np.nan]]}, "finite numbers"),
        ({"targets": [[0], [0, 0]]}, "targets"),
        ({"targets": []}, "one point"),
        ({"targets": {"x": 1, "z": 2}}, "one point"),
        ({"targets": {"x": 1, "y": "2"}}, "one point"),
        ({"n": 0}, "n: expected"),
        ({"values": 7}, "values"),
        ({"field": "$category"}, "dotted path"),
        ({"targets": np.zeros((1000, 2)), "n": 100_000}, "results in all"),
    ],
)
def test_bad_arguments_are_named(open_memory, changes, message):
    with pytest.raises(ValidationError, match=message):
        open_memory(embedder=None).nearest(**{"field": "at", "targets": [[0, 0]]} | changes)


def test_a_repeated_memory_has_its_count_and_the_values_of_its_latest_session(memory):
    for day, score in [(1, 0.25), (3, 1.0), (2, 0.5)]:
        at = f"2025-03-0{day}T12:00Z"
        session_id = memory.start_session({"day": day}, at=at)["session_id"]
        memory.learn("Docked", {"at": 0}, session_id=session_id, at=at)
        memory.end_session(session_id, score, at=at)
    memory.learn("Charged", {"at": 1}, at="2025-02-01")

    def found(**options):
        near = memory.nearest("at", 0, 3, values=["$session.outcome_score"], **options)
        scores = np.nan_to_num(near["values"]["$session.outcome_score"][0], nan=-1)
        return near["times_seen"][0].tolist(), scores.tolist()

    assert found() == ([3, 1, 0], [1.0, -1, -1])
    assert found(until="2025-03-03T00:00Z") == ([3, 1, 0], [0.5, -1, -1])
    assert found(since="2025-03-02") == ([3, 0, 0], [1.0, -1, -1])
    assert found(context_filter={"$session.day": 1}) == ([3, 0, 0], [0.25, -1, -1])
    assert memory.points("at", 1, values=["$session.day"])["values"]["$session.day"][0] == 3
