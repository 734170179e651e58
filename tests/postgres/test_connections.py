"""A connection that drops is made again, and a write takes effect once."""

import multiprocessing
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from robotmem import StorageError
from tests.postgres.relay import Relay
from tests.postgres.server import wait_for_a_blocked_writer

LESSON = "the red mug slips"


@pytest.fixture
def relay(db):
    with closing(Relay(db)) as relay:
        yield relay


@pytest.mark.parametrize("lost", ["request", "answer"])
def test_a_write_whose_commit_is_cut_off_happens_once(relay, open_memory, lost):
    robot = open_memory(relay.url)
    relay.fail(lost)
    learned = robot.learn(LESSON)
    assert relay.failures == 1
    assert learned["status"] == "created"
    assert robot.get(learned["memory_id"])["times_seen"] == robot.count() == 1
    assert robot.learn(LESSON)["status"] == "duplicate"
    assert robot.get(learned["memory_id"])["times_seen"] == 2


def test_a_commit_that_arrives_after_the_client_gave_up_on_it_counts(relay, open_memory, db):
    robot = open_memory(relay.url)
    relay.fail("late")
    with ThreadPoolExecutor() as pool:
        learned = pool.submit(robot.learn, LESSON)
        wait_for_a_blocked_writer(db)
        relay.deliver()
    assert robot.get(learned.result()["memory_id"])["times_seen"] == robot.count() == 1


def test_a_robot_that_falls_silent_in_mid_write_does_not_hold_up_the_fleet(
    relay, open_memory, monkeypatch
):
    monkeypatch.setattr("robotmem.storage.postgres.link.SILENCE_SECONDS", 2)
    robot = open_memory(relay.url)
    relay.fail("late")
    assert robot.learn(LESSON)["status"] == "created"
    assert relay.failures == 1
    assert [found["times_seen"] for found in robot.recall()["memories"]] == [1]


def test_a_write_of_unknown_fate_says_so(relay, open_memory):
    robot = open_memory(relay.url, timeout=0.3)
    relay.fail("down")
    with pytest.raises(StorageError, match=r"cannot be reached.*may or may not"):
        robot.learn(LESSON)


@pytest.mark.parametrize("index", [True, False])
def test_a_recall_that_loses_its_connection_still_answers(relay, open_memory, index):
    robot = open_memory(relay.url, index=index)
    robot.learn(LESSON)
    relay.fail("answer", at=re.compile(b"FROM decays"))
    assert robot.recall("mug")["memories"][0]["content"] == LESSON
    assert relay.failures == 1


def test_a_pickled_copy_opens_the_same_store(open_memory):
    robot = open_memory()
    with pickle.loads(pickle.dumps(robot)) as copy:
        copy.learn(LESSON)
    assert robot.count() == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_and_its_parent_both_write(open_memory):
    robot = open_memory()
    robot.learn(LESSON)

    def write(name):
        for number in range(10):
            robot.learn(f"{name} {number} is full")

    child = multiprocessing.get_context("fork").Process(target=write, args=("shelf",))
    child.start()
    write("bin")
    child.join()
    assert (child.exitcode, robot.count()) == (0, 21)
