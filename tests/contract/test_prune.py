"""`prune` frees one store's disk, and a sync may go one way."""

import random
import warnings
from datetime import timedelta

import numpy as np
import pytest

from robotmem import RobotMemWarning, StorageError, ValidationError
from robotmem.calls import prune
from tests.contract.syncing import NOTHING, everything, texts
from tests.contract.test_decay import end_one

DAY = timedelta(days=1)


def record(memory, clock, number, size=8):
    clock.advance(days=1)
    with memory.session({"number": number}) as episode:
        data = np.random.default_rng(number).bytes(size)
        episode.save_perception(f"run {number}", data=data, context={"reward": number % 5})
        episode.learn("the ramp is slippery")
        episode.outcome_score = number % 2
    return episode.session_id


def runs(memory):
    return sorted(int(text.split()[1]) for text in texts(memory) if text.startswith("run"))


@pytest.fixture
def robot(open_memory):
    return open_memory(index=False)


@pytest.fixture
def fleet(open_memory, tmp_path):
    memory = open_memory(str(tmp_path / "fleet.db"))
    memory.db = str(tmp_path / "fleet.db")
    return memory


def test_the_oldest_episodes_go_until_the_store_fits(store, clock):
    for number in range(30):
        record(store, clock, number, 200_000)
    assert store.recall("run 0", 1)["memories"][0]["content"] == "run 0"
    foreseen = store.prune("4MB", dry_run=True)
    assert runs(store) == list(range(30))
    pruned = store.prune(max_bytes=4e6)
    left = runs(store)
    assert left == list(range(30 - len(left), 30))
    assert pruned["memories"] == 30 - len(left) == pytest.approx(foreseen["memories"], abs=3)
    assert pruned["reached"]
    assert 3_000_000 < store.stats()["size_bytes"] == pruned["bytes_after"] <= 4_000_000
    # The lesson stays, with the session that first saw it.
    assert store.summarize("$session.number")["groups"][0]["count"] == 2 * len(left) + 1
    assert (
        store.recall("ramp", 1)["memories"][0]["times_seen"]
        == len(store.sessions())
        == len(left) + 1
    )
    assert store.check()["problems"] == []
    assert store.prune(max_bytes=4e6)["memories"] == 0


def test_order_by_says_which_go_first(store, clock):
    for number in range(20):
        record(store, clock, number, 400_000)
    store.prune(max_bytes="5.5MB", order_by="reward")
    rewards = {number % 5 for number in runs(store)}
    assert {3, 4} <= rewards <= {2, 3, 4}


def test_protected_keyed_kept_and_open_records_are_spared(store, clock):
    with store.session() as episode:
        episode.learn("never exceed 40N", category="constraint")
        episode.learn("the dock is in room A", key="dock")
        episode.learn("a passing note")
    store.forget(store.learn("a wrong note")["memory_id"], "wrong")
    still_open = store.start_session()["session_id"]
    for number in range(4):
        record(store, clock, number)
    clock.advance(days=100)
    end_one(store)
    confidence = store.get(1)["confidence"]
    store.learn("a new note")
    store.prune(older_than="30d", keep={"$session.outcome_score": 1, "$type": "perception"})
    assert store.get(1)["confidence"] == confidence
    assert texts(store) == [
        "a new note",
        "never exceed 40N",
        "run 1",
        "run 3",
        "the dock is in room A",
    ]
    assert store.forgotten() == []
    store.learn("it goes on", session_id=still_open)
    assert store.check()["problems"] == []


def test_what_an_unset_clock_dated_is_not_taken_for_old(store, clock):
    right, clock.now = clock.now, clock.now.replace(1970)
    store.learn("learned before the clock was set")
    clock.now = right
    store.learn("known to be old", at="2019-05-04")
    assert store.prune(older_than=30 * DAY)["memories"] == 1
    assert store.prune(older_than=30 * DAY)["memories"] == 0
    end_one(store)
    clock.advance(days=31)
    assert store.prune(older_than=30 * DAY)["memories"] == 1


def test_what_is_not_sent_is_spared_and_it_says_so(store, fleet, clock):
    record(store, clock, 0)
    store.sync(fleet.db, direction="push")
    record(store, clock, 1)
    with pytest.warns(RobotMemWarning, match="did not bring"):
        pruned = store.prune(max_bytes=1)
    assert (pruned["reached"], pruned["unsent"], runs(store)) == (False, 2, [1])


def test_what_was_pulled_may_go_and_what_was_learned_here_may_not(store, fleet, clock):
    record(fleet, clock, 0)
    record(store, clock, 1)
    assert store.sync(fleet.db, direction="pull")["sent"] == NOTHING
    assert (runs(store), runs(fleet)) == ([0, 1], [0])
    store.prune(older_than=clock.now + DAY)
    assert runs(store) == [1]


@pytest.mark.parametrize("marks", [True, False], ids=["marks", "marks gone"])
def test_it_does_not_travel_and_only_an_import_brings_it_back(store, fleet, clock, tmp_path, marks):
    for number in range(4):
        record(store, clock, number)
    store.sync(fleet.db)
    assert store.prune(older_than=1.5 * DAY)["memories"] == 2
    if marks:
        fleet.update(1, "run 0 again")
    else:
        store._runtime.write(lambda writer: writer.pruner.keep_marks(1))
    fleet.recall("run", 9)
    fleet.learn("the ramp is slippery")
    store.sync(fleet.db)
    assert (runs(store), runs(fleet), len(store.sessions())) == ([2, 3], [0, 1, 2, 3], 3)
    assert store.check()["problems"] == []
    store.import_(fleet.export(tmp_path / "all.jsonl")["path"])
    assert everything(store) == everything(fleet)


def test_a_lesson_that_is_learned_again_after_it_was_pruned_stays_in_sight(store, fleet, clock):
    store.learn("the door sticks")
    store.sync(fleet.db)
    clock.advance(days=9)
    store.prune(older_than=DAY)
    for _ in range(2):
        store.learn("the door sticks")
        store.sync(fleet.db)
    assert texts(store) == texts(fleet) == ["the door sticks"]
    assert fleet.recall()["memories"][0]["times_seen"] == 3
    fleet.update(1, "the door is mended")
    store.sync(fleet.db)
    assert (texts(store), store.check()["ok"]) == (["the door is mended"], True)


@pytest.mark.parametrize("labels", [{}, {"tags": ["door"]}], ids=["seen", "relabelled"])
@pytest.mark.parametrize("others", [[], ["the lift is slow"]], ids=["alone", "one of two"])
def test_a_pruned_lesson_comes_back_whole_with_news_of_it_and_of_its_twin(
    robot, fleet, clock, labels, others
):
    robot.learn("the door sticks")
    robot.learn("the door sticks", confidence=0.9)
    for text in others:
        robot.learn(text)
    robot.sync(fleet.db)
    clock.advance(days=9)
    robot.prune(older_than=DAY)
    robot.learn("the door sticks", **labels)
    robot.sync(fleet.db)
    (found,) = robot.recall()["memories"]
    assert found["uuid"] == fleet.get(1)["uuid"]
    robot.learn("the door sticks")
    robot.sync(fleet.db)
    assert fleet.get(1)["times_seen"] == 4
    assert robot.history(found["id"]) == fleet.history(1)
    assert robot.get(found["id"])["times_seen"] == 4


def test_an_edit_fills_the_gap_in_a_history_that_an_old_export_brought_back(
    robot, fleet, clock, tmp_path
):
    robot.learn("the shelf holds 0 parts")
    robot.sync(fleet.db)
    old = robot.export(tmp_path / "old.jsonl")["path"]
    clock.advance(days=9)
    robot.prune(older_than=DAY)
    for count in range(1, 5):
        clock.advance(days=1)
        if count == 4:
            robot.import_(old)
        fleet.update(1, f"the shelf holds {count} parts")
        robot.sync(fleet.db)
    assert everything(robot) == everything(fleet)


def test_a_lesson_outside_episodes_loses_its_old_repeats_only(store, fleet, clock):
    for _ in range(20):
        clock.advance(days=1)
        store.learn("a grasp", {"ok": True})
    store.sync(fleet.db)
    store.prune(older_than=4.5 * DAY)
    fleet.learn("a grasp", {"ok": True})
    store.sync(fleet.db)
    assert [memory.summarize("ok")["groups"][0]["count"] for memory in (store, fleet)] == [7, 21]
    assert store.check()["ok"]


def test_what_is_seen_again_during_a_prune_stays(store, open_memory, clock, monkeypatch):
    for text in ("the door sticks", "the lid is loose"):
        store.learn(text)
    clock.advance(days=9)
    plan = prune._Plan
    monkeypatch.setattr(
        prune, "_Plan", lambda *a: (plan(*a), open_memory().learn("the door sticks"))[0]
    )
    assert store.prune(older_than=DAY)["memories"] == 1
    assert texts(store) == ["the door sticks"]


def test_a_slip_prunes_nothing(robot, clock):
    with robot.session({"site": 3}) as episode:
        context = {"ok": True, "reward": 1, "arm": "7", "task": {"done": True}, "grips": [True]}
        episode.learn("run 0", context, tags=["gold"])
    end_one(robot)
    clock.advance(days=9)
    for options, message in (
        ({}, "found neither"),
        ({"max_bytes": "lots"}, "max_bytes"),
        ({"older_than": 30}, "older_than: expected a timedelta"),
        ({"older_than": -DAY}, "older_than: expected a timedelta"),
        ({"max_bytes": 1, "order_by": "-rewad"}, 'order_by: .* Did you mean "reward"'),
    ):
        with pytest.raises(ValidationError, match=message):
            robot.prune(**options)
    for keep, message in (
        ({"tags": "gold"}, r'Did you mean "\$tags"'),
        ({"outcome_score": 1}, r'Did you mean "\$session.outcome_score"'),
        ({"site": 3}, r'Did you mean "\$session.site"'),
        ({"$session.reward": 0}, 'Did you mean "reward"'),
        ({"done": True}, 'Did you mean "task.done"'),
        ({"starred": {"$exists": True}}, 'found "starred". Nothing was pruned'),
        ({"ok": 1}, r'keep\["ok"\]: expected a boolean, .* found a number'),
        ({"ok": "true"}, "expected a boolean, .* found text"),
        ({"ok": {"$gt": 0}}, "expected a boolean"),
        ({"reward": {"$in": [2, "1"]}}, "expected a number, .* found text"),
        ({"$or": [{"ok": True}, {"$and": [{"arm": {"$lt": 9}}]}]}, "expected text"),
        ({"task": {"done": 1}}, r'expected {"done": a boolean}'),
        ({"grips": [1]}, r"found \[a number\]"),
        ({"$session.site": "3"}, "expected a number"),
        ({"$session.outcome_score": True}, "expected a number"),
        ({"$type": "facts"}, 'expected one of .*"fact".* found "facts"'),
        ({"$category": "gotchas"}, 'found "gotchas"'),
        ({"$perception_type": {"$in": ["tactile", "Visual"]}}, 'found "Visual"'),
    ):
        for dry_run in (True, False):
            with pytest.raises(ValidationError, match=message):
                robot.prune(older_than=DAY, keep=keep, dry_run=dry_run)
    assert runs(robot) == [0]


def test_keep_takes_built_in_paths_and_what_any_record_has(robot, clock, monkeypatch):
    monkeypatch.setattr("robotmem.store.sql.pruner._PAGE", 2)
    assert robot.prune(older_than=DAY, keep={"ok": True})["unknown_paths"] == ["ok"]
    robot.forget(robot.learn("run 0", {"ok": True}, collection="other")["memory_id"], "unsure")
    with robot.session({"site": 3}):
        pass
    for number in range(1, 4):
        robot.learn(f"run {number}", {"ok": number, "note": None})
    clock.advance(days=9)
    end_one(robot)
    assert robot.prune("1GB", keep={"starred": True})["unknown_paths"] == ["starred"]
    assert robot.prune(older_than=DAY, keep={"$session.site": 3}, dry_run=True)["sessions"] == 0
    others = [{"$tags": "gold"}, {"$session.outcome_score": 0.7}, {"note": "x"}]
    robot.prune(older_than=DAY, keep={"$or": [{"ok": {"$in": [True, 2.0]}}, *others]})
    assert (runs(robot), len(robot.forgotten(collection="other"))) == ([2], 1)


def test_a_pull_may_leave_payloads_behind_and_a_later_one_fetches_them(store, fleet, clock):
    record(fleet, clock, 0)
    assert store.sync(fleet.db, direction="pull", payloads=False)["received"]["memories_added"] == 2
    assert store.get(1)["data"] is None
    assert store.sync(fleet.db, payloads=False) == {"sent": NOTHING, "received": NOTHING}
    assert store.sync(fleet.db, direction="pull")["received"]["memories_changed"] == 1
    assert store.get(1)["data"] == fleet.get(1)["data"] is not None


def test_a_pull_creates_no_store(store, tmp_path):
    with pytest.raises(StorageError, match="found no file"):
        store.sync(tmp_path / "typo.db", direction="pull")


def test_an_export_takes_a_choice_of_episodes(store, fleet, clock, tmp_path):
    for number in range(4):
        record(store, clock, number)
    store.purge(store.learn("a secret")["memory_id"])
    exported = store.export(tmp_path / "good.jsonl", context_filter={"$session.outcome_score": 1})
    assert (exported["memories"], exported["sessions"], exported["purged"]) == (3, 3, 0)
    with pytest.raises(ValidationError, match="found none in 'default' that passes"):
        store.export(exported["path"], context_filter={"rewad": 1})
    fleet.import_(exported["path"])
    assert (runs(fleet), fleet.check()["problems"]) == ([1, 3], [])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_robots_that_prune_and_sync_any_way_leave_the_fleet_with_everything(
    seed, store, db, open_memory, clock, tmp_path
):
    chance, recorded, learned = random.Random(seed), [], 0
    robots = [open_memory(str(tmp_path / f"{name}.db"), durable=False) for name in "ab"]
    for robot in robots:
        robot.sync(db)
    for step in range(45):
        robot, action = chance.choice(robots), chance.random()
        if action < 0.4:
            record(robot, clock, step)
            recorded.append(step)
        elif action < 0.5:
            clock.advance(hours=1)
            robot.learn(f"the cart is in bay {step}", key="cart")
            learned = step
        elif action < 0.75:
            way = chance.choice(["both", "push", "pull"])
            robot.sync(db, direction=way, payloads=chance.random() < 0.7)
        else:
            before = set(runs(robot))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", RobotMemWarning)
                robot.prune(**chance.choice([{"older_than": 3 * DAY}, {"max_bytes": 100_000}]))
            gone = before - set(runs(robot))
            robot.sync(db, direction="pull")
            assert gone.isdisjoint(runs(robot))
        assert robot.check()["problems"] == []
    for robot in robots:
        robot.sync(db, direction="push")
    assert runs(store) == recorded
    found = store.recall("*", 100)["memories"]
    assert all(store.get(m["id"])["data"] for m in found if m["type"] == "perception")
    assert [m["times_seen"] for m in found if "ramp" in m["content"]] == [len(recorded)]
    assert [m["content"] for m in found if m["key"]] == [f"the cart is in bay {learned}"][
        : bool(learned)
    ]
    assert (len(store.sessions()), store.check()["problems"]) == (len(recorded), [])
