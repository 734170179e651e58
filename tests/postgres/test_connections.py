"""A connection that drops is made again, and a write takes effect once."""

import multiprocessing
import os
import pickle
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from robotmem import RobotMemory, StorageError
from robotmem.store.sql.writer import Writer
from tests.machines.processes import PATIENCE_SECONDS, Child, context
from tests.postgres.relay import Relay
from tests.postgres.server import administer, schema_of, server_url, wait_for_a_blocked_writer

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
    monkeypatch.setattr("robotmem.store.postgres.link.SILENCE_SECONDS", 2)
    robot = open_memory(relay.url)
    relay.fail("late")
    assert robot.learn(LESSON)["status"] == "created"
    assert relay.failures == 1
    assert [found["times_seen"] for found in robot.recall()["memories"]] == [1]


def test_slow_work_between_statements_is_given_more_time_and_stored_once(open_memory, monkeypatch):
    monkeypatch.setattr("robotmem.store.postgres.link.SILENCE_SECONDS", 2)
    robot, add, attempts = open_memory(timeout=0), Writer.add_memory, []

    def slowly(*arguments):
        attempts.append(until := time.monotonic() + 3)
        while time.monotonic() < until:
            pass
        return add(*arguments)

    monkeypatch.setattr(Writer, "add_memory", slowly)
    assert robot.learn(LESSON)["status"] == "created"
    assert len(attempts) == 2
    assert [found["times_seen"] for found in robot.recall()["memories"]] == [1]


def stop_in_mid_write(db, stopping):
    from robotmem.store.postgres import link

    link.SILENCE_SECONDS = 2
    Writer.add_memory = lambda *_: (stopping.set(), os.kill(os.getpid(), signal.SIGSTOP))
    RobotMemory(db, embedder=None).learn(LESSON)


def test_a_robot_that_stops_in_mid_write_frees_its_locks(open_memory, db):
    robot, stopping = open_memory(timeout=PATIENCE_SECONDS), context.Event()
    child = Child(stop_in_mid_write, db, stopping)
    try:
        assert stopping.wait(PATIENCE_SECONDS)
        assert robot.learn(LESSON)["status"] == "created"
    finally:
        child.kill()


def test_a_batch_of_the_longest_texts_is_stored(open_memory):
    robot = open_memory(embedder=None)
    words = " ".join(["sensor" * 100] * 200)
    robot.learn_many({"insight": f"log {number} {words}"[:100_000]} for number in range(250))
    assert robot.count() == 250


def test_a_store_that_was_dropped_is_not_made_anew_or_taken_for_another(open_memory, db):
    robot = open_memory()
    pickled = pickle.dumps(robot)
    administer(server_url(), f"DROP SCHEMA {schema_of(db)} CASCADE")
    with pytest.raises(StorageError, match="deleted, moved or replaced"):
        pickle.loads(pickled)
    other = open_memory()
    with pytest.raises(StorageError, match="deleted, moved or replaced"):
        robot.learn(LESSON)
    assert other.count() == 0


def test_a_write_of_unknown_fate_says_so(relay, open_memory):
    robot = open_memory(relay.url, timeout=0.3)
    relay.fail("down")
    with pytest.raises(StorageError, match=r"cannot be reached.*may or may not"):
        robot.learn(LESSON)


@pytest.mark.parametrize("index", [True, False])
def test_a_recall_that_loses_its_connection_still_answers(relay, open_memory, index):
    robot = open_memory(relay.url, index=index)
    robot.learn(LESSON)
    relay.fail("answer", at=re.compile(b"JOIN decays"))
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
