"""`sync` between a robot's file and a fleet's store on each backend."""

import os

import numpy as np
import pytest

from robotmem import NotFoundError, StorageError, ValidationError
from tests.contract.syncing import NOTHING, everything, id_of, texts
from tests.doubles import WordEmbedder

LESSON = "grip the red mug at 12.5 N"
REVISED = "grip the red mug at 11.0 N"


@pytest.fixture
def fleet(open_memory):
    return open_memory()


@pytest.fixture
def robot(open_memory, tmp_path):
    return open_memory(tmp_path / "robot.db")


def items_sent(robot, db):
    totals = []
    robot.sync(db, progress=lambda done, total: totals.append(total))
    return totals[-1]


def test_each_side_gets_what_the_other_learned(robot, fleet, db):
    with robot.session({"robot": {"id": "arm-01"}}) as episode:
        robot.save_perception("a scan", data=np.eye(3), session_id=episode.session_id)
    fleet.learn(LESSON)

    assert robot.sync(db) == {
        "sent": NOTHING | {"sessions_added": 1, "memories_added": 1},
        "received": NOTHING | {"memories_added": 1},
    }
    assert everything(robot) == everything(fleet)
    assert np.array_equal(fleet.get(id_of(fleet, "a scan"))["data"], np.eye(3))
    assert robot.recall("mug", 1)["memories"][0]["content"] == LESSON


def test_only_what_is_new_travels(robot, fleet, db):
    robot.learn_many([{"insight": f"shelf {n} is full"} for n in range(20)])
    fleet.learn_many([{"insight": f"bin {n} is empty"} for n in range(20)])
    assert items_sent(robot, db) == 40
    assert items_sent(robot, db) == 0
    fleet.learn(LESSON)
    assert items_sent(robot, db) == 1
    assert robot.count() == 41


def test_a_payload_travels_once(robot, fleet, db, clock, monkeypatch):
    from robotmem.store.sql.payloads import Payloads

    reads, payload = [], Payloads.lazy
    monkeypatch.setattr(Payloads, "lazy", lambda *args: reads.append(1) or payload(*args))
    robot.save_perception("a scan", data=[1, 2, 3])
    robot.sync(db)
    clock.advance(hours=1)
    robot.recall("scan")
    robot.sync(db)
    assert len(reads) == 1
    assert everything(robot) == everything(fleet)


def test_updates_forgets_and_purges_travel_both_ways(robot, fleet, db):
    robot.learn_many([{"insight": f"shelf {n} is full"} for n in range(6)])
    robot.sync(db)
    for side, first in [(robot, 0), (fleet, 3)]:
        side.update(id_of(side, f"shelf {first} is full"), f"shelf {first} is empty")
        side.forget(id_of(side, f"shelf {first + 1} is full"), "stale")
        side.purge(id_of(side, f"shelf {first + 2} is full"))

    changes = NOTHING | {"memories_changed": 2, "memories_purged": 1}
    assert robot.sync(db) == {"sent": changes, "received": changes}
    assert texts(robot) == texts(fleet) == ["shelf 0 is empty", "shelf 3 is empty"]
    assert everything(robot) == everything(fleet)


def test_when_both_changed_a_memory_the_later_wins_and_both_stay(robot, fleet, db, clock):
    robot.learn(LESSON)
    robot.sync(db)
    clock.advance(minutes=1)
    fleet.update(id_of(fleet, LESSON), "grip the red mug at 13.0 N")
    clock.advance(minutes=1)
    robot.update(id_of(robot, LESSON), REVISED)
    robot.sync(db)
    for side in (robot, fleet):
        versions = [entry["content"] for entry in side.history(id_of(side, REVISED))]
        assert versions == [LESSON, "grip the red mug at 13.0 N", REVISED]


class TestALessonLearnedOnBothSides:
    @pytest.fixture
    def own_id(self, robot, fleet, clock):
        """The robot's id for it. The fleet learned it first."""
        fleet.learn(LESSON)
        clock.advance(minutes=1)
        return robot.learn(LESSON)["memory_id"]

    def test_becomes_one_memory_seen_twice(self, own_id, robot, fleet, db):
        robot.sync(db)
        for side in (robot, fleet):
            assert [found["times_seen"] for found in side.recall("mug")["memories"]] == [2]
        assert everything(robot) == everything(fleet)

    def test_shows_once_in_each_replay(self, robot, fleet, db):
        sessions = [side.start_session()["session_id"] for side in (robot, fleet)]
        robot.learn(LESSON, session_id=sessions[0])
        fleet.learn(LESSON, session_id=sessions[1])
        robot.sync(db)
        for session_id in sessions:
            replay = fleet.recall("*", session_id=session_id)["memories"]
            assert [(found["content"], found["status"]) for found in replay] == [(LESSON, "active")]

    @pytest.mark.parametrize("on_robot", [True, False])
    def test_stays_gone_once_forgotten_by_either_id(self, own_id, robot, fleet, db, on_robot):
        robot.sync(db)
        side, memory_id = (robot, own_id) if on_robot else (fleet, id_of(fleet, LESSON))
        side.forget(memory_id, "wrong")
        robot.sync(db)
        assert texts(robot) == texts(fleet) == []
        assert robot.check()["ok"]
        assert fleet.check()["ok"]

    def test_does_not_return_in_its_old_words_after_an_update(self, own_id, robot, fleet, db):
        robot.sync(db)
        fleet.update(id_of(fleet, LESSON), REVISED)
        robot.sync(db)
        assert texts(robot) == texts(fleet) == [REVISED]

    def test_is_purged_whole(self, own_id, robot, fleet, db):
        robot.sync(db)
        fleet.purge(id_of(fleet, LESSON))
        robot.sync(db)
        assert "mug" not in "".join(everything(robot) + everything(fleet))
        with pytest.raises(NotFoundError):
            robot.get(own_id)

    def test_keeps_the_labels_that_either_side_chose(self, own_id, robot, fleet, db):
        robot.learn(LESSON, tags=["kitchen"], category="gotcha", confidence=0.99)
        fleet.learn(LESSON, tags=["warehouse"])
        robot.sync(db)
        (found,) = fleet.recall("mug")["memories"]
        assert {"kitchen", "warehouse"} <= set(found["tags"])
        assert (found["category"], found["confidence"], found["times_seen"]) == ("gotcha", 0.99, 4)

    def test_is_two_if_one_side_has_rewritten_it(self, own_id, robot, fleet, db):
        robot.update(own_id, REVISED)
        robot.sync(db)
        assert texts(robot) == texts(fleet) == [REVISED, LESSON]

    def test_is_one_if_a_side_had_come_to_it_by_an_update(self, robot, fleet, db, clock):
        robot.update(robot.learn(LESSON)["memory_id"], REVISED)
        clock.advance(minutes=1)
        fleet.learn(REVISED)
        robot.sync(db)
        assert texts(robot) == texts(fleet) == [REVISED]


def test_look_alike_lessons_stay_apart(robot, fleet, db):
    robot.learn(LESSON)
    robot.learn(REVISED, {"robot": {"id": "arm-01"}})
    fleet.learn(REVISED)
    robot.sync(db)
    assert fleet.count() == 3


def test_a_pair_that_a_restore_made_stays_a_pair(robot, fleet, db, clock):
    fleet.learn("the door sticks")
    first = robot.learn(LESSON)["memory_id"]
    robot.forget(first, "unsure")
    clock.advance(minutes=1)
    robot.learn(LESSON)
    robot.restore(first)
    robot.sync(db)
    assert texts(fleet).count(LESSON) == 2


@pytest.mark.slow
@pytest.mark.parametrize("stop_at", range(1, 9))
def test_an_interrupted_sync_leaves_sound_stores_and_is_finished_by_the_next(
    robot, fleet, db, stop_at, monkeypatch
):
    monkeypatch.setattr("robotmem.calls.intake._BATCH_ITEMS", 1)
    for side, thing in [(robot, "mug"), (fleet, "bowl")]:
        with side.session() as episode:
            side.learn(f"the red {thing} slips", session_id=episode.session_id)
            side.learn(f"the red {thing} slips because wet", session_id=episode.session_id)
        assert side.stats()["merged"] == 1
        side.learn(LESSON)

    def interrupt(done, total):
        if done == stop_at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        robot.sync(db, progress=interrupt)
    assert robot.check()["problems"] == fleet.check()["problems"] == []
    robot.sync(db)
    assert everything(robot) == everything(fleet)
    assert fleet.count() == 3


def test_a_restored_backup_gets_back_what_it_lost_and_sends_what_is_new(
    robot, fleet, db, open_memory, tmp_path
):
    robot.learn("shelf 1 is full")
    robot.sync(db)
    robot.backup(tmp_path / "backup.db")
    robot.learn_many([{"insight": f"shelf {n} is full"} for n in range(2, 6)])
    robot.sync(db)

    restored = open_memory(tmp_path / "backup.db")
    restored.learn(LESSON)
    restored.sync(db)
    assert restored.count() == 6
    assert everything(restored) == everything(fleet)


def test_a_fleet_that_went_back_in_time_is_sent_it_all_again(robot, fleet, db, tmp_path):
    robot.learn("shelf 1 is full")
    robot.sync(db)
    fleet.backup(tmp_path / "earlier.db")
    robot.learn("shelf 2 is full")
    robot.sync(db)
    assert robot.sync(tmp_path / "earlier.db")["sent"]["memories_added"] == 1


def test_robots_that_began_as_copies_of_one_file_all_get_through(
    robot, fleet, db, open_memory, tmp_path
):
    robot.learn(LESSON)
    robot.sync(db)
    clones = [open_memory(robot.backup(tmp_path / f"{n}.db")["path"]) for n in range(2)]
    for number, side in enumerate([robot, *clones]):
        side.learn(f"shelf {number} is full")
    clones[0].sync(tmp_path / "1.db")
    for side in [robot, *clones, robot]:
        side.sync(db)
    assert fleet.count() == 4
    assert all(everything(side) == everything(fleet) for side in [robot, *clones])


def test_stores_with_different_models_each_keep_their_own(fleet, db, open_memory, tmp_path):
    robot = open_memory(tmp_path / "robot.db", embedder=WordEmbedder("other", 32))
    robot.learn("the door sticks")
    fleet.learn(LESSON)
    robot.sync(db)
    fleet.wait_until_ready()
    for side, model in [(robot, "other"), (fleet, "words")]:
        stats = side.stats()
        assert (stats["model"], stats["memories"], stats["without_embedding"]) == (model, 2, 0)


def test_a_store_does_not_sync_with_itself_or_read_only(robot, fleet, db, open_memory, tmp_path):
    with pytest.raises(ValidationError, match="found this one"):
        fleet.sync(db)
    with pytest.raises(StorageError, match="read-only"):
        open_memory(read_only=True).sync(tmp_path / "robot.db")


def test_an_error_of_a_progress_callback_comes_out_as_it_is(robot, fleet, db, tmp_path):
    def report(done, total):
        raise BrokenPipeError("the terminal has gone")

    robot.learn("The lift is slow")
    path = robot.export(tmp_path / "all.jsonl")["path"]
    calls = [(robot.sync, db), (robot.copy_to, tmp_path / "copy.db"), (robot.check,)]
    for call, *arguments in [*calls, (robot.export, path), (fleet.import_, path)]:
        with pytest.raises(BrokenPipeError, match="the terminal has gone"):
            call(*arguments, progress=report)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such paths")
def test_a_store_needs_a_path_in_utf_8(robot, tmp_path):
    for call in (type(robot), robot.sync, robot.copy_to, robot.backup, robot.restore_backup):
        with pytest.raises(ValidationError, match="a path in UTF-8"):
            call(tmp_path / os.fsdecode(b"caf\xe9.db"))
