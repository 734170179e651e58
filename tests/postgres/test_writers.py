"""Writers run at once. Each test holds one just before its commit, and lets another meet it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from robotmem import EmbeddingError, StorageError, ValidationError
from tests.doubles import WordEmbedder
from tests.postgres.server import wait_for_a_blocked_writer

LESSON = "the red mug slips"


@pytest.fixture
def pool():
    with ThreadPoolExecutor(16) as pool:
        yield pool


@pytest.fixture
def uncommitted(pool, monkeypatch):
    """`with uncommitted(call):` runs the block while the first write of `call` is open."""
    from robotmem.store.postgres.connection import PostgresConnection

    commit, here = PostgresConnection.commit, threading.local()

    def held_commit(db):
        getattr(here, "before_commit", lambda: None)()
        commit(db)

    monkeypatch.setattr(PostgresConnection, "commit", held_commit)

    @contextmanager
    def hold(call):
        reached, go_on = threading.Event(), threading.Event()

        def run():
            here.before_commit = lambda: (reached.set(), go_on.wait())
            try:
                return call()
            finally:
                del here.before_commit

        outcome = pool.submit(run)
        try:
            assert reached.wait(30)
            yield outcome
        finally:
            go_on.set()
            outcome.result()

    return hold


@pytest.fixture
def meet(uncommitted, pool, db):
    """Starts `second` while `first` is uncommitted, sees that it waits, and returns its result."""

    def meet_(first, second):
        with uncommitted(first):
            outcome = pool.submit(second)
            wait_for_a_blocked_writer(db)
        return outcome.result()

    return meet_


@pytest.fixture
def one(open_memory):
    memory = open_memory()
    memory.learn("the door sticks")
    return memory


@pytest.fixture
def other(open_memory, one):
    return open_memory()


def test_the_index_misses_no_write_that_commits_late(one, other, uncommitted):
    other.wait_until_ready()
    with uncommitted(lambda: one.learn("the early mug slips")):
        other.learn("the late mug slips")
        assert "the early mug slips" not in str(other.recall("mug"))
    assert other.recall("early mug", 1)["memories"][0]["content"] == "the early mug slips"


def test_a_sync_misses_no_write_that_commits_late(one, other, uncommitted, tmp_path):
    with uncommitted(lambda: one.learn("the early mug slips")):
        other.learn("the late mug slips")
        assert other.sync(tmp_path / "robot.db")["sent"]["memories_added"] == 2
    assert other.sync(tmp_path / "robot.db")["sent"]["memories_added"] == 1


def test_one_lesson_learned_twice_at_once_is_one_memory(one, other, meet):
    second = meet(lambda: one.learn(LESSON), lambda: other.learn(LESSON))
    assert second["status"] == "duplicate"
    assert one.get(second["memory_id"])["times_seen"] == 2


@pytest.mark.parametrize("edit", ["forget", "update", "purge"])
def test_a_lesson_learned_as_its_duplicate_goes_is_a_new_memory(one, other, meet, edit):
    known = one.learn(LESSON)["memory_id"]
    arguments = [known] if edit == "purge" else [known, "the lid is loose"]
    second = meet(lambda: getattr(one, edit)(*arguments), lambda: other.learn(LESSON, tags=["x"]))
    assert second["status"] == "created"
    assert [m["id"] for m in one.recall()["memories"] if m["content"] == LESSON] == [
        second["memory_id"]
    ]


def test_a_session_that_is_ending_takes_no_more(one, other, meet):
    session_id = one.start_session()["session_id"]
    with pytest.raises(ValidationError, match="has ended"):
        meet(
            lambda: one.end_session(session_id), lambda: other.learn(LESSON, session_id=session_id)
        )


def test_a_fact_that_another_session_is_seeing_is_not_consolidated(one, other, meet):
    ours, theirs = (one.start_session()["session_id"] for _ in range(2))
    one.learn(LESSON, session_id=ours)
    one.learn(f"{LESSON} because wet", session_id=ours)
    ended = meet(lambda: other.learn(LESSON, session_id=theirs), lambda: one.end_session(ours))
    assert ended["consolidated"]["superseded_count"] == 0


def test_a_change_of_model_leaves_no_vector_of_the_old_one(one, other, meet):
    meet(lambda: one.learn(LESSON), lambda: other.reembed(WordEmbedder("new", 32)))
    assert other.check()["problems"] == []
    assert other.stats()["without_embedding"] == 0
    with pytest.raises(EmbeddingError, match="new"):
        one.learn("the lid is loose")


def test_saving_accesses_waits_for_nobody_and_loses_none(one, other, uncommitted, clock):
    clock.advance(days=1)
    (door,) = other.recall("door")["memories"]
    with uncommitted(lambda: one.forget(door["id"], "mended")):
        other.learn(LESSON)
    other.close()
    assert one.get(door["id"])["accessed_at"].startswith("2026-03-10")


def test_a_write_waits_no_longer_than_its_timeout(one, open_memory, uncommitted):
    impatient = open_memory(timeout=0.2)
    with uncommitted(lambda: one.learn(LESSON)):
        with pytest.raises(StorageError, match="stayed locked"):
            impatient.learn(LESSON)
        assert impatient.count() == 1


def test_batches_that_cross_are_all_kept_and_nothing_is_doubled(open_memory, pool, one):
    items = [{"insight": f"shelf {number} is full"} for number in range(40)]
    orders = [items, items[::-1], items[20:] + items[:20]]
    robots = [open_memory(timeout=60) for _ in orders]
    list(pool.map(lambda robot, order: robot.learn_many(order), robots, orders))
    seen = [found["times_seen"] for found in one.recall("*", 100)["memories"]]
    assert sorted(seen) == [1] + [3] * 40
    assert one.check()["ok"]
