"""`observe`, `changes` and `summarize` over time, as a robot would use them."""

import asyncio
import random
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest

import robotmem
from robotmem import NotFoundError, StorageError, ValidationError, as_text


@pytest.fixture
def robot(open_memory):
    return open_memory()


@pytest.fixture
def look(clock):
    """Some frames of one place, a second apart, with these names or detections in each."""

    def look_(memory, place, *things, frames=4, **options):
        seen = [{"name": each} if isinstance(each, str) else each for each in things]
        for _ in range(frames):
            clock.advance(seconds=1)
            memory.observe([{"place": place, **each} for each in seen], place, **options)

    return look_


def things(memory, **options):
    return [each["context"] for each in memory.recall("*", n=100, **options)["memories"]]


def places(memory, **options):
    return sorted(each.get("place", "nowhere") for each in things(memory, **options))


def kinds(memory, *period, **options):
    return [change["kind"] for change in memory.changes(*period, **options)["changes"]]


def test_a_thing_appears_moves_changes_and_goes(robot, look, clock):
    mug = {"name": "red mug", "position": [1.3, 0.7], "full": True}
    (first,) = robot.observe([mug | {"place": "table"}], looked_at="table")["changes"]
    (found,) = robot.recall("where is the red mug?")["memories"]
    assert found["context"] == mug | {"place": "table", "present": True, "since": first["at"]}
    assert found["confidence"] < 0.5
    look(robot, "table", mug)
    assert robot.get(found["id"])["confidence"] > 0.8

    then = clock()
    clock.advance(hours=1)
    look(robot, "sink", mug | {"position": [4, 1]})
    look(robot, "sink", mug | {"position": [4, 1], "full": False})
    look(robot, "shelf", frames=20)
    assert places(robot) == ["sink"]
    look(robot, "sink", frames=10)
    (gone,) = things(robot)
    assert gone.keys() == {"name", "full", "present", "since", "last_place", "last_position"}
    assert (gone["present"], gone["last_place"], gone["last_position"]) == (False, "sink", [4, 1])
    look(robot, "shelf", mug)

    changes = robot.changes()["changes"]
    assert kinds(robot) == ["appeared", "moved", "changed", "gone", "appeared"]
    assert {change["id"] for change in changes} == {found["id"]}
    assert changes[1]["at"] == (then + timedelta(hours=1, seconds=1)).isoformat("T", "microseconds")
    assert (changes[1]["before"]["place"], changes[1]["after"]["place"]) == ("table", "sink")
    assert changes[1]["before_text"] == "red mug is at table"
    assert len(robot.history(found["id"])) == 5
    assert kinds(robot, changes[2]["at"], changes[3]["at"]) == ["changed", "gone"]
    assert kinds(robot, context_filter={"place": "table"}) == ["appeared", "moved"]
    assert places(robot, until=then) == ["table"]
    assert robot.check()["ok"]


def test_noise_is_not_change(robot, clock):
    rng = np.random.default_rng(0)
    spots = {f"box {n}": rng.uniform(0, 5, 3) for n in range(5)}
    for frame in range(600):
        clock.advance(seconds=0.1)
        seen = [
            {"name": name, "position": spot + rng.normal(0, 0.03, 3), "score": rng.random()}
            | {"open": rng.random() < 0.03 and frame > 50}
            for name, spot in spots.items()
            if rng.random() > 0.2
        ]
        if frame > 20 and rng.random() < 0.05:
            seen.append({"name": f"box {rng.integers(5)}", "position": rng.uniform(0, 5, 3)})
        robot.observe(seen, {"position": [0, 0, 0], "within": 20})
        if frame % 100 == 0:
            robot.count()
    assert kinds(robot) == ["appeared"] * 5
    for each in robot.recall("*")["memories"]:
        assert np.linalg.norm(each["context"]["position"] - spots[each["context"]["name"]]) < 0.01
        assert len(robot.history(each["id"])) == 1
    assert robot._runtime.store.read(lambda reader: len(reader.histories.events(1))) == 2


@pytest.mark.parametrize("pause", [0, 1, 86_400])
def test_one_stray_moves_nothing_and_an_invented_name_leaves_no_trace(robot, look, clock, pause):
    look(robot, "table", "mug")
    clock.advance(seconds=pause)
    stray = [{"name": "mug", "place": "sink"}, {"name": "ghost", "place": "sink"}]
    assert robot.observe(stray, "sink")["unconfirmed"] == ["mug"]
    assert places(robot) == ["sink", "table"]
    look(robot, "sink", frames=2)
    assert places(robot) == ["table"]
    assert kinds(robot) == ["appeared"]
    assert robot.forgotten() == []


@pytest.mark.parametrize("run", [2, 3])
@pytest.mark.parametrize("mug", [{"name": "mug"}, {"name": "mug", "id": 7}])
def test_a_move_that_the_next_frames_contradict_is_taken_back(open_memory, new_db, look, mug, run):
    robot, fleet = open_memory(), open_memory(there := new_db())
    look(robot, "desk", mug, frames=8)
    before = robot.changes()
    look(robot, "shelf", mug, frames=run)
    robot.sync(there)
    assert places(robot) == ["shelf"]
    look(open_memory(), "shelf", frames=5)
    robot.sync(there)
    for store in (robot, fleet):
        assert (places(store), store.changes()) == (["desk"], before)
        assert len(store.summarize(by="place", over="time")["groups"]) == 1
    look(robot, "sink", mug)
    assert (places(robot), kinds(robot)) == (["sink"], ["appeared", "moved"])
    assert robot.check()["ok"]


@pytest.mark.any_store
@pytest.mark.parametrize("run", [[["shelf"]] * 2, [["shelf", "desk"]] * 3])
def test_a_run_of_errors_makes_no_second_thing(robot, clock, run):
    for held in [["desk"]] * 10 + run + [["desk"]] * 10:
        clock.advance(seconds=1)
        robot.observe([{"name": "mug", "place": place} for place in held], ["desk", "shelf"])
    assert (places(robot), kinds(robot)) == (["desk"], ["appeared"])


@pytest.mark.any_store
def test_two_errors_at_a_place_that_was_just_seen_empty_move_nothing(robot, look):
    look(robot, "desk", "mug", frames=8)
    look(robot, "shelf", frames=7)
    look(robot, "shelf", "mug", frames=2)
    assert places(robot) == ["desk"]
    look(robot, "shelf", "mug", frames=2)
    assert places(robot) == ["shelf"]


@pytest.mark.any_store
def test_a_short_sighting_stands_if_the_thing_goes_much_later(robot, look, clock):
    look(robot, "desk", "mug", frames=8)
    look(robot, "shelf", "mug", frames=2)
    clock.advance(hours=1)
    look(robot, "shelf", frames=8)
    assert kinds(robot) == ["appeared", "moved", "gone"]


@pytest.mark.any_store
@pytest.mark.parametrize("seed", range(6))
def test_equal_mugs_that_are_missed_at_first_are_not_taken_for_noise(robot, clock, seed):
    rng, spots = np.random.default_rng(seed), np.array([[0, 0], [0.4, 0], [0, 0.4]])
    for frame in range(60):
        clock.advance(seconds=1)
        spots[0] = [0.8, 0.1] if frame >= 30 else 0
        shown = [[0, 1], [0, 2]][frame] if frame < 2 else rng.random(3) > 0.2
        seen = [{"name": "mug", "position": rng.normal(spot, 0.02)} for spot in spots[shown]]
        robot.observe(seen, {"position": [0, 0], "within": 5})
    found = robot.points("position", 2)["points"]
    assert len(found) == 3
    assert np.linalg.norm(found[:, None] - spots, axis=2).min(axis=0).max() < 0.05


@pytest.mark.any_store
def test_a_label_changes_for_a_robot_that_looks_once_an_hour(robot, look, clock):
    for is_open in [False, False, True, True] * 2:
        clock.advance(hours=1)
        look(robot, "hall", {"name": "door", "open": is_open}, frames=1)
    assert [each["after"]["open"] for each in robot.changes()["changes"]] == [False, True] * 2


@pytest.mark.any_store
def test_old_frames_make_no_second_thing(robot, look, clock):
    look(robot, "desk", "mug")
    clock.advance(days=2)
    look(robot, "desk", "mug")
    look(robot, "sink", "mug", at=clock() - timedelta(days=1))
    assert (places(robot), kinds(robot)) == (["desk"], ["appeared"])


@pytest.mark.any_store
@pytest.mark.parametrize("scale", [0.01, 1, 30])
@pytest.mark.parametrize("seed", range(3))
def test_three_equal_mugs_stay_three_at_any_scale_when_one_is_moved(robot, clock, scale, seed):
    rng = np.random.default_rng(seed)
    spots = np.array([[0, 0], [1, 0], [0, 1]]) * scale

    def watch():
        for _ in range(40):
            clock.advance(seconds=1)
            noisy = rng.permutation(spots + rng.normal(0, 0.03 * scale, spots.shape))
            seen = [{"name": "mug", "position": each} for each in noisy if rng.random() > 0.2]
            robot.observe(seen, {"position": [0, 0], "within": 5 * scale})
        found = robot.points("position", 2)["points"]
        assert robot.count() == 3
        assert np.linalg.norm(found[:, None] - spots, axis=2).min(axis=0).max() < 0.05 * scale

    watch()
    since, spots[1] = clock(), [scale, scale]
    watch()
    (change,) = robot.changes(since)["changes"]
    assert change["kind"] == "moved"
    assert np.allclose(change["before"]["position"], [scale, 0], atol=0.05 * scale)


@pytest.mark.any_store
@pytest.mark.parametrize(("frames", "minutes"), [(1, 1), (4, 0), (4, 60)])
def test_equal_mugs_that_are_never_in_one_frame_are_told_apart(robot, look, clock, frames, minutes):
    def patrol(held, rounds):
        for place in ["desk", "shelf", "sink", "table"] * rounds:
            clock.advance(minutes=minutes)
            look(robot, place, *["mug"] * held.count(place), frames=frames)
        assert places(robot) == held

    patrol(["desk", "shelf", "sink"], 8)
    since = clock() + timedelta(seconds=1)
    patrol(["desk", "sink", "table"], 4)
    changes = robot.changes(since)["changes"]
    assert len({change["id"] for change in changes}) == 1
    assert (changes[0]["before"]["place"], changes[-1]["after"]["place"]) == ("shelf", "table")


@pytest.mark.any_store
@pytest.mark.parametrize("visit", [[True], [True] * 4 + [False]])
def test_equal_chairs_in_far_rooms_stay_three(robot, clock, visit):
    rng, rooms = np.random.default_rng(0), [[0, 0], [30, 0], [0, 40]]
    for room in rooms * 8:
        clock.advance(minutes=1)
        for is_detected in visit:
            clock.advance(seconds=1)
            seen = [{"name": "chair", "position": rng.normal(room, 0.1)}] * is_detected
            robot.observe(seen, {"position": room, "within": 5})
    assert sorted(robot.points("position", 2)["points"].round().tolist()) == sorted(rooms)


def test_a_name_has_moved_unless_it_is_still_in_the_old_place_or_has_another_id(robot, look):
    look(robot, "table", "mug", {"name": "key", "id": 1})
    look(robot, "sink", "mug", {"name": "key", "id": 2})
    assert places(robot, context_filter={"name": "mug"}) == ["sink"]
    assert places(robot, context_filter={"name": "key"}) == ["sink", "table"]
    look(robot, "table", "mug", {"name": "key", "id": 1})
    assert places(robot, context_filter={"name": "mug"}) == ["sink", "table"]


@pytest.mark.any_store
def test_spaces_round_a_name_an_id_or_a_place_mean_nothing(robot, look):
    look(robot, "desk", "mug", {"name": "key", "id": "a"})
    look(robot, " desk", " mug", {"name": "key\n", "id": "a "})
    assert (places(robot), kinds(robot)) == (["desk"] * 2, ["appeared"] * 2)
    look(robot, "desk ", frames=10)
    assert places(robot) == ["nowhere"] * 2


@pytest.mark.any_store
def test_one_of_several_at_a_place_may_go_and_more_may_come(robot, look):
    look(robot, "tray", "egg", "egg", "egg", frames=20)
    look(robot, "tray", "egg", "egg", frames=20)
    assert places(robot) == ["nowhere", "tray", "tray"]
    look(robot, "tray", *["egg"] * 4, frames=8)
    assert places(robot) == ["tray"] * 4


@pytest.mark.any_store
def test_a_thing_that_keeps_moving_is_followed(robot, clock):
    rng = np.random.default_rng(0)
    for step in range(400):
        clock.advance(seconds=0.1)
        robot.observe([{"name": "cart", "position": rng.normal([step / 50, 0], 0.01)}])
    (cart,) = things(robot)
    assert abs(cart["position"][0] - 8) < 0.1
    assert set(kinds(robot)[1:]) == {"moved"}


@pytest.mark.any_store
def test_a_tolerance_says_how_far_is_a_move(robot):
    for x in [0.0] * 5 + [0.3] * 5:
        robot.observe([{"name": "chair", "position": [x, 0]}], tolerance=0.5)
    assert kinds(robot) == ["appeared"]
    for _ in range(5):
        robot.observe([{"name": "chair", "position": [1.0, 0]}], tolerance=0.5)
    assert kinds(robot) == ["appeared", "moved"]


@pytest.mark.parametrize("seed", range(3))
def test_frames_out_of_order_leave_a_history_in_order(robot, clock, seed):
    frames = [(n, "table" if n < 20 else "sink") for n in range(40)]
    random.Random(seed).shuffle(frames)
    for n, place in frames:
        at = clock() - timedelta(minutes=40 - n)
        robot.observe([{"name": "mug", "place": place}], ["table", "sink"], at=at)
    assert places(robot) == ["sink"]
    assert kinds(robot) in (["appeared"], ["appeared", "moved"])
    assert robot.check()["ok"]


def test_a_clock_that_was_ahead_does_not_freeze_a_thing(robot, look, clock):
    clock.advance(days=3000)
    look(robot, "table", "mug")
    clock.advance(days=-3000)
    look(robot, "sink", "mug")
    assert places(robot) == ["sink"]


def test_each_frame_may_come_from_a_new_handle(open_memory, clock):
    rng = np.random.default_rng(0)
    for x in [0] * 8 + [1] * 4 + [None] * 6:
        clock.advance(seconds=1)
        with open_memory() as memory:
            seen = [] if x is None else [{"name": "mug", "position": rng.normal([x, 0], 0.01)}]
            memory.observe(seen, {"position": [0, 0], "within": 5})
    assert kinds(open_memory()) == ["appeared", "moved", "gone"]


def test_two_handles_that_watch_one_scene_record_it_once(open_memory, look):
    handles = open_memory(), open_memory()
    for place in ["table"] * 4 + ["sink"] * 4:
        for handle in handles:
            look(handle, place, "mug", frames=1)
    assert [kinds(handle) for handle in handles] == [["appeared", "moved"]] * 2


WATCH = """
import os, signal, sys
from robotmem import RobotMemory
memory = RobotMemory(sys.argv[1], embedder=None)
print(flush=True), sys.stdin.readline()
for place in ["table"] * 5 + ["sink"] * 5:
    memory.observe([{"name": sys.argv[2], "place": place}, {"name": "lamp", "place": "desk"}])
os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
def test_processes_that_observe_at_once_and_are_killed_lose_no_change(db, open_memory):
    memory = open_memory(embedder=None)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    robots = [subprocess.Popen([sys.executable, "-c", WATCH, db, n], **pipes) for n in "ab"]
    for each in robots:
        each.stdout.readline()
    for each in robots:
        each.stdin.close()
    for each in robots:
        with each:
            assert each.wait() == -9
    assert places(memory) == ["desk", "sink", "sink"]
    assert sorted(kinds(memory)) == ["appeared"] * 3 + ["moved"] * 2


@pytest.mark.parametrize("has_met", [False, True])
@pytest.mark.parametrize("mug", [{"name": "mug"}, {"name": "mug", "id": 7}])
def test_the_later_sighting_wins_a_sync(open_memory, new_db, look, mug, has_met):
    ours, theirs = open_memory(), open_memory(there := new_db())
    look(ours, "table", mug)
    if has_met:
        ours.sync(there)
    look(theirs, "sink", mug)
    look(ours, "table", mug)  # No change for this robot, but the later sighting.
    theirs.sync(ours._runtime.store.address) if has_met else ours.sync(there)
    assert places(ours) == places(theirs) == ["table"]
    look(theirs, "shelf", mug)
    ours.sync(there)
    assert places(ours) == places(theirs) == ["shelf"]
    assert kinds(ours) == kinds(theirs) == ["appeared", "moved", "moved", "moved"]
    assert ours.check()["ok"]
    assert theirs.check()["ok"]


def test_robots_that_keep_seeing_one_thing_agree_and_add_no_history(open_memory, new_db, look):
    rng, robots = np.random.default_rng(0), [open_memory(), open_memory(there := new_db())]
    sizes = []
    for _ in range(6):
        for robot in robots * 10:
            look(robot, "table", {"name": "mug", "position": rng.normal(1, 0.01, 2)}, frames=1)
        robots[0].sync(there)
        (mug,) = robots[0].recall("*")["memories"]
        sizes.append(
            len(robots[0]._runtime.store.read(lambda r, m=mug: r.histories.events(m["id"])))
        )
    assert things(robots[0]) == things(robots[1])
    assert kinds(robots[0]) == kinds(robots[1]) == ["appeared"]
    assert sizes[-1] == sizes[2]


@pytest.mark.parametrize(("place", "expected"), [("sink", "sink"), ("table", "nowhere")])
def test_an_empty_place_does_not_beat_a_sighting_elsewhere(
    open_memory, new_db, look, place, expected
):
    ours, theirs = open_memory(), open_memory(there := new_db())
    look(ours, "table", "mug")
    look(theirs, place, "mug")
    look(ours, "table", frames=10)
    ours.sync(there)
    assert places(ours) == places(theirs) == [expected]


@pytest.mark.parametrize("erase", ["purge", "forget"])
def test_a_thing_that_is_erased_stays_so_until_it_is_seen_again(open_memory, look, erase):
    robot, other = open_memory(), open_memory()
    look(robot, "safe", "ring")
    other.purge(1) if erase == "purge" else other.forget(1, "private")
    look(robot, "safe", frames=10)
    assert (things(robot), kinds(robot)) == ([], [])
    look(robot, "desk", "ring")
    assert (places(robot), kinds(robot)) == (["desk"], ["appeared"])


def test_things_survive_an_export(robot, look, open_memory, new_db, tmp_path):
    look(robot, "table", "mug")
    look(robot, "sink", "mug")
    robot.export(tmp_path / "all.jsonl")
    (copy := open_memory(new_db())).import_(tmp_path / "all.jsonl")
    assert copy.changes() == robot.changes()
    look(copy, "sink", "mug")
    assert kinds(copy) == ["appeared", "moved"]


def test_where_it_usually_is(robot, look, clock):
    start = clock()
    for place, hours in [("desk", 6), ("sink", 1), ("desk", 2), ("shelf", 1)]:
        look(robot, place, {"name": "mug", "id": 1}, "lamp")
        clock.advance(hours=hours)

    def shares(**options):
        found = robot.summarize(by="place", over="time", **options)["groups"]
        return [(group["by"], round(group["share"], 2)) for group in found]

    usual = [("desk", 0.8), ("shelf", 0.1), ("sink", 0.1)]
    assert sorted(shares(context_filter={"name": "mug"})) == sorted(shares(query="mug")) == usual
    period = {"since": start + timedelta(hours=5), "until": start + timedelta(hours=9)}
    assert shares(query="mug", **period) == [("desk", 0.75), ("sink", 0.25)]
    assert "80% of the time" in as_text(robot.summarize(by="place", over="time", query="mug"))
    with pytest.warns(robotmem.RobotMemWarning, match="Did you mean"):
        assert robot.summarize(by="plase", over="time")["unknown_paths"] == ["plase"]


def test_a_day_on_which_it_only_stayed_put_still_has_the_thing(open_memory, finder, look, clock):
    robot = open_memory(**finder)
    for place in ["desk", "desk", "desk", "sink"]:
        look(robot, place, "mug")
        clock.advance(days=1)
    assert places(robot, since="3d", until="60h") == ["desk"]
    assert places(robot, since="9d", until="5d") == []


@pytest.mark.parametrize("limit", [{"older_than": "10d"}, {"max_bytes": 1}])
@pytest.mark.filterwarnings("ignore:prune did not bring")
def test_prune_thins_old_history_and_keeps_the_current_value(robot, look, clock, limit):
    start = clock()
    for day in range(20):
        look(robot, f"shelf {day}", {"name": "mug", "id": 1})
        robot.learn(f"The code is {day % 2}", key="code")
        clock.advance(days=1, minutes=-1)
    before = robot.changes("9d")
    robot.prune(**limit)
    assert places(robot) == ["nowhere", "shelf 19"]
    assert robot.recall("code", n=1)["memories"][0]["content"] == "The code is 1"
    assert max(len(robot.history(1)), len(robot.history(2))) <= (12 if "older_than" in limit else 3)
    assert things(robot, until=start + timedelta(days=5)) == []  # Unknown, and not the first.
    assert "appeared" not in kinds(robot)
    if "older_than" in limit:
        assert robot.changes("9d") == before
        assert places(robot, until="10d") == ["nowhere", "shelf 9"]
    look(robot, "desk", {"name": "mug", "id": 1})
    assert kinds(robot, "1min") == ["moved"]
    assert things(robot, until=start + timedelta(days=5)) == []
    assert robot.check()["ok"]


@pytest.mark.parametrize("is_thinned", [False, True])
def test_a_purged_thing_goes_from_the_fleet_too(
    robot, open_memory, new_db, look, clock, is_thinned
):
    fleet = open_memory(there := new_db())
    for day in range(6):
        look(robot, f"shelf {day}", {"name": "ring", "id": 1})
        clock.advance(days=1)
    robot.sync(there)
    if is_thinned:
        robot.prune(older_than="2d")
        robot.sync(there)
        assert len(robot.history(1)) < len(fleet.history(1)) == 6
    robot.purge(1)
    robot.sync(there)
    for store in (robot, fleet):
        assert (things(store), store.forgotten(), kinds(store)) == ([], [], [])


def test_changes_and_shares_work_for_any_key(robot):
    for number, day in [(2, 1), (2, 5), (4, 3), (9, 7)]:
        robot.learn(f"Locker {number}", {"number": number}, key="locker", at=f"2026-02-0{day}")
    changes = robot.changes()["changes"]
    assert [change["after"]["number"] for change in changes] == [2, 4, 2, 9]
    assert kinds(robot) == ["appeared", "changed", "changed", "changed"]
    assert robot.changes(since="2026-02-04")["changes"] == changes[2:]
    (group,) = robot.summarize("number", over="time", until="2026-02-06")["groups"]
    assert group["mean"] == pytest.approx((2 * 4 + 4 * 2) / 6)


@pytest.mark.any_store
def test_the_text_does_not_offer_the_red_mug_for_a_green_one(memory, look):
    look(memory, "kitchen table", "red mug", "blue cup", {"name": "bowl", "colour": "white"})
    look(memory, "厨房", "红色杯子")
    for question in ["where is the green mug?", "green mug", "the black bowl", "绿色杯子在哪里"]:
        assert as_text(memory.recall(question)).startswith("Nothing relevant.")
        assert memory.recall(question, relevant_only=True)["memories"] == []
    for question in ["where is the red mug?", "where is my mug", "find mug", "the kitchen table"]:
        assert "red mug is at kitchen table" in as_text(memory.recall(question))
    assert "red mug" not in as_text(memory.recall("is the green mug on the kitchen table?"))
    look(memory, "desk", "black_pen")
    assert "black_pen" not in as_text(memory.recall("where is the green pen?"))
    assert "black_pen" in as_text(memory.recall("where is the black pen?"))
    look(memory, "kitchen table", "cup")
    assert as_text(memory.recall("where is the cup?")).count("#") == 1
    assert "bowl" in as_text(memory.recall("the white bowl"))
    assert "厨房" in as_text(memory.recall("我的杯子在哪里"))


@pytest.mark.any_store
@pytest.mark.parametrize(
    ("detection", "options", "message"),
    [
        ({"place": "desk"}, {}, r'detections\[1\]\["name"\]'),
        ({"name": " ", "place": "desk"}, {}, "name"),
        ({"name": "pen"}, {}, "a place, a position or both"),
        ({"name": "pen", "position": [1, 2, 3]}, {}, "expected 2 numbers.*found 3"),
        ({"name": "pen", "position": [1, float("nan")]}, {}, "position.*finite"),
        ({"name": "pen", "position": "desk"}, {}, "position"),
        ({"name": "pen", "place": "desk", "id": [1]}, {}, "id"),
        ({"name": "pen", "place": "desk", "present": False}, {}, "present"),
        ("pen", {}, "a dict"),
        ({"name": "pen", "place": "desk"}, {"looked_at": {"position": [1, 2]}}, "within"),
        ({"name": "pen", "place": "desk"}, {"looked_at": {"position": [1], "within": 1}}, "2 numb"),
        ({"name": "pen", "place": "desk"}, {"tolerance": -1}, "tolerance"),
    ],
)
def test_a_bad_frame_is_refused_whole(robot, detection, options, message):
    robot.observe([{"name": "mug", "position": {"x": 1, "y": 2}}])
    with pytest.raises(ValidationError, match=message):
        robot.observe([{"name": "cup", "place": "desk"}, detection], **options)
    assert robot.count() == 1


def test_sessions_collections_and_read_only_stores(robot, open_memory):
    frame = [{"name": "mug", "place": "desk"}]
    with robot.session(collection="office") as episode:
        episode.observe(frame)
    assert robot.recall(session_id=episode.session_id)["total"] == 1
    assert (kinds(robot), kinds(robot, collection="office")) == ([], ["appeared"])
    with pytest.raises(ValidationError, match="ended"):
        episode.observe(frame)
    with pytest.raises(NotFoundError):
        robot.observe(frame, session_id="none such")
    with pytest.raises(StorageError, match="read-only"):
        open_memory(read_only=True).observe(frame)


def test_a_recorder_observes_and_counts_each_frame_once(robot, look):
    with robot.recorder() as recorder:
        look(recorder, "table", "mug")
        recorder.learn("Mugs slip")
        look(recorder, "sink", "mug", frames=1)
        recorder.observe([], session_id="none such")
        with pytest.raises(NotFoundError):
            recorder.flush()
        assert kinds(robot) == ["appeared"]
        look(recorder, "sink", {"name": "mug", "weight": np.float32(1.5)})
    assert kinds(robot) == ["appeared", "moved"]


@pytest.mark.any_store
def test_the_other_fronts_observe_too(robot):
    asyncio.run(robot.aio.observe([{"name": "pen", "place": "desk"}]))
    with robotmem.using(robot):
        robotmem.observe([{"name": "mug", "place": "desk"}])
        assert len(robotmem.changes()["changes"]) == 2
    tools = robotmem.tools(robot)
    frame = {"detections": '[{"name": "mug", "place": "sink"}]', "looked_at": '["sink"]'}
    assert "Look again to confirm" in tools.call("observe", frame)
    assert "moved" in tools.call("observe", frame)
    assert '"mug is at sink" Before: "mug is at desk"' in tools.call("changes", {"since": "today"})
