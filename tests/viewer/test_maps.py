import base64

import numpy as np
import pytest

from robotmem import RobotMemWarning

pytestmark = pytest.mark.any_store


def tallies(dots):
    return np.frombuffer(base64.b64decode(dots["tallies"]), "<u4").reshape(-1, 3)


def decoded(dots):
    plane = np.frombuffer(base64.b64decode(dots["plane"]), "<f8").reshape(-1, 2)
    return plane.tolist(), [tally.argmax() for tally in tallies(dots)]


def test_dots_lie_on_the_floor_and_carry_their_outcome(memory, read):
    for i, outcome in enumerate([{"ok": True}, {"ok": False}, {"ok": 0.5}, {"ok": 0}, {}]):
        memory.learn("a step", {"at": [5_000_000.125 + i, 0.9, -i], **outcome})
    memory.learn("nowhere", {"ok": True})
    dots = read("dots", field="at", success="ok")
    assert dots["axes"] == [0, 2]
    assert decoded(dots) == ([[5_000_000.125 + i, -i] for i in range(5)], [2, 1, 2, 1, 0])


def test_dots_can_take_their_colour_from_the_session(memory, read):
    for score in 0.9, 0.1, None:
        session_id = memory.start_session()["session_id"]
        memory.learn("a step", {"at": [1, 2], "score": score}, session_id=session_id)
        memory.end_session(session_id, score)
    assert decoded(read("dots", field="at", success="$session.outcome_score"))[1] == [2, 1, 0]


def test_a_click_finds_the_dot_under_it_whatever_its_height(memory, read):
    for name, at in {"shelf": [1, 1, 9], "floor": [1.5, 1, 0], "far": [8, 8, 0]}.items():
        memory.learn(name, {"at": at, "name": name})
    click = {"field": "at", "across": 0, "up": 1, "x": 1.1, "y": 1}
    found = read("nearest", **click)
    assert found["target"] == [1.1, 1, 9]
    assert [m["content"] for m in found["memories"]] == ["shelf", "floor", "far"]
    filtered = read("nearest", **click, context_filter='{"name": "far"}')
    assert [m["at"] for m in filtered["memories"]] == [[8, 8]]


def test_a_path_without_points_gives_no_dots_and_a_typo_is_named(memory, read):
    memory.learn("a step", {"room": "kitchen"})
    assert read("dots", field="room") == {"count": 0, "unknown_paths": []}
    with pytest.warns(RobotMemWarning, match='"room"'):
        assert read("dots", field="rom") == {"count": 0, "unknown_paths": ["rom"]}


def test_ros_coordinates_and_single_numbers_are_mapped_under_dotted_keys(memory, read):
    with memory.session() as episode:
        for i in range(3):
            episode.learn("a step", {"odom.pose": {"position": {"y": -i, "x": i, "z": 0}}, "i": i})
    field = "odom.pose.position"
    assert read("fields")["spatial"] == [field]
    assert decoded(read("dots", field=field))[0] == [[i, -i] for i in range(3)]
    assert read("nearest", field=field, across=0, up=1, x=2, y=-2)["memories"][0]["at"] == [2, -2]
    assert read("route", session_id=episode.session_id)["field"] == field
    assert read("dots", field="i")["dimension"] == 1


def test_fields_are_offered_from_old_sessions_too_with_the_likeliest_first(memory, read):
    context = {"joints": [0, 1], "spatial": {"cup": [1, 2]}, "wet": True, "task": {"success": True}}
    with memory.session({"robot": "arm-01"}) as episode:
        episode.learn("an early step", context)
    memory.learn_many({"insight": f"note {i}", "context": {"joints": [i, 0]}} for i in range(110))
    offered = read("fields")
    assert offered["spatial"] == ["spatial.cup", "joints"]
    assert offered["outcomes"] == ["task.success"]
    assert offered["paths"]["$session.robot"] == ['"arm-01"']


def test_a_click_sees_what_was_learned_since_the_map_was_drawn(memory, read):
    memory.learn("far", {"at": [9, 9]})
    assert read("dots", field="at")["count"] == 1
    memory.learn("near", {"at": [0, 0]})
    found = read("nearest", field="at", dimension=2, across=0, up=1, x=0, y=0)["memories"]
    assert [each["content"] for each in found] == ["near", "far"]
