import multiprocessing
import pickle
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import apsw
import pytest

from robotmem import StorageError
from robotmem.store.sqlite.wal import FileWatcher
from tests.doubles import ids
from tests.machines.processes import PATIENCE_SECONDS, context
from tests.machines.workload import Worker, audit, open_store


def work(memory, name, calls):
    ledger = []
    Worker(memory, name, ledger).run(calls)
    return name, ledger


def open_and_work(path, name, calls, barrier):
    barrier.wait(PATIENCE_SECONDS)
    with open_store(path) as memory:
        return work(memory, name, calls)


@pytest.mark.parametrize("in_memory", [False, True])
def test_eight_threads_on_one_object_keep_every_write_once(path, in_memory):
    with open_store(":memory:" if in_memory else path) as memory, ThreadPoolExecutor(8) as pool:
        ledgers = dict(pool.map(lambda n: work(memory, f"thread {n}", 50), range(8)))
        assert audit(memory, ledgers) == []


@pytest.mark.slow
def test_eight_processes_on_one_new_file_keep_every_write_once(path, start):
    barrier = context.Barrier(8)
    children = [start(open_and_work, path, f"process {n}", 40, barrier) for n in range(8)]
    ledgers = dict(child.result() for child in children)
    with open_store(path) as memory:
        assert audit(memory, ledgers) == []


def create_many(folder, name, barrier):
    for number in range(15):
        barrier.wait(PATIENCE_SECONDS)
        with open_store(folder / str(number) / "new" / "store.db") as memory:
            memory.save_perception(name)


def test_processes_that_race_to_create_a_store_and_its_folder_get_one_store(tmp_path, start):
    barrier = context.Barrier(6)
    for child in [start(create_many, tmp_path, f"process {n}", barrier) for n in range(6)]:
        child.result()
    for number in range(15):
        with open_store(tmp_path / str(number) / "new" / "store.db") as memory:
            assert memory.count() == 6


def learn_the_hundred(path, barrier):
    with open_store(path) as memory:
        barrier.wait(PATIENCE_SECONDS)
        return [memory.learn(f"bolt {n} needs {n + 5} Nm")["memory_id"] for n in range(100)]


@pytest.mark.slow
def test_four_processes_that_learn_the_same_hundred_texts_leave_a_hundred(path, start):
    barrier = context.Barrier(4)
    children = [start(learn_the_hundred, path, barrier) for _ in range(4)]
    first, *others = (child.result() for child in children)
    assert others == [first] * 3
    with open_store(path) as memory:
        assert [one["times_seen"] for one in memory.recall("*", 500)["memories"]] == [4] * 100


def change_everything(path, to_update, to_forget, to_purge):
    with open_store(path) as memory:
        memory.update(to_update, "grip the cup with 11.0N", {"force": 11.0})
        memory.forget(to_forget, "wrong")
        memory.purge(to_purge)
        return memory.learn("grip the bottle at its neck", {"force": 3})["memory_id"]


@pytest.mark.parametrize("options", [{}, {"index": False}, {"read_only": True}])
def test_a_recall_sees_all_that_another_process_did_since_the_last(path, start, options):
    with open_store(path) as memory:
        cup, plate, fork = (
            memory.learn(f"grip the {thing} with 12.5N", {"force": 12.5})["memory_id"]
            for thing in ("cup", "plate", "fork")
        )
    with open_store(path, **options) as memory:
        assert memory.recall("grip", context_filter={"force": 12.5})["total"] == 3
        bottle = start(change_everything, path, cup, plate, fork).result()
        assert set(ids(memory.recall("grip"))) == {cup, bottle}
        assert memory.recall("grip", context_filter={"force": 12.5})["total"] == 0
        assert ids(memory.recall("11.0N", 1)) == [cup]


def test_a_pickled_copy_writes_to_the_same_store_from_a_spawned_worker(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with open_store(path.name) as memory:
        monkeypatch.chdir("..")
        ledgers = dict([work(memory, "before", 10)])
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            spawned = pool.submit(work, memory, "spawned", 30)
            ledgers |= [work(memory, "meanwhile", 30), spawned.result()]
        assert audit(memory, ledgers) == []


def test_a_store_in_memory_refuses_to_be_pickled():
    with open_store(":memory:") as memory, pytest.raises(StorageError, match="Use a file"):
        pickle.dumps(memory)


def hold_the_write_lock(path, holding, release):
    db = apsw.Connection(str(path))
    db.execute("BEGIN EXCLUSIVE; UPDATE store SET revision = revision + 1")
    holding.set()
    release.wait(PATIENCE_SECONDS)
    db.execute("ROLLBACK")


@pytest.fixture
def release_lock(path, start):
    """Another process holds the write lock of a store with one memory, which lacks its vector."""
    with open_store(path, embedder=None) as memory:
        memory.learn("the drawer sticks")
    holding, release = context.Event(), context.Event()
    start(hold_the_write_lock, path, holding, release)
    assert holding.wait(PATIENCE_SECONDS)
    return release.set


def test_opening_and_reading_do_not_wait_for_a_writer(path, tmp_path, release_lock):
    # The lock outlasts the test, and so would any wait for it.
    with open_store(path, timeout=10 * PATIENCE_SECONDS) as memory:
        assert memory.recall("drawer")["total"] == memory.count() == 1
        assert memory.check()["ok"]
        with pytest.raises(StorageError, match="locked"):
            open_store(path, embedder=None, timeout=0).learn("the lock is still held")
        release_lock()


def test_a_write_waits_for_the_lock_and_then_raises(path, release_lock):
    with open_store(path, timeout=0.2) as memory:
        with pytest.raises(StorageError, match=r"locked by another writer for 0\.2 s"):
            memory.learn("the door sticks")
        assert memory.count() == 1


def test_a_write_goes_through_when_the_lock_is_released_in_time(path, release_lock):
    with open_store(path) as memory:
        threading.Timer(0.2, release_lock).start()
        assert memory.learn("the door sticks")["status"] == "created"


def test_closing_under_other_threads_gives_them_an_error_and_loses_nothing(path):
    memory, running = open_store(path), threading.Barrier(5)

    def until_closed(name):
        ledger = []
        worker = Worker(memory, name, ledger)
        worker.run(5)
        running.wait(PATIENCE_SECONDS)
        with pytest.raises(StorageError, match="is closed"):
            worker.run(10_000)
        return name, ledger

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(until_closed, "abcd")
        running.wait(PATIENCE_SECONDS)
        memory.close()
        ledgers = dict(results)
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    with open_store(path) as memory:
        assert audit(memory, ledgers) == []


def test_the_audit_notices_a_lost_and_a_doubled_write(path):
    with open_store(path) as memory:
        ledgers = dict([work(memory, "robot", 40)])
        lost, doubled = memory.recall(context_filter={"$type": "perception"})["memories"][:2]
        memory.purge(lost["id"])
        data = memory.get(doubled["id"])["data"]
        memory.save_perception(doubled["content"], data=data, context=doubled["context"])
        assert sorted(audit(memory, ledgers)) == [
            ("doubled", doubled["context"]["key"]),
            ("lost", lost["context"]["key"]),
        ]


@pytest.mark.parametrize("call", [lambda m: m.count(), lambda m: m.learn("the lid is loose")])
def test_a_call_that_is_overtaken_by_close_finishes(path, monkeypatch, call):
    memory, mishap = open_store(path, index=False), FileWatcher.mishap

    def closed_meanwhile(watcher):
        monkeypatch.setattr(FileWatcher, "mishap", mishap)
        with ThreadPoolExecutor(1) as pool:
            pool.submit(memory._runtime.store.close).result()
        return mishap(watcher)

    memory.learn("the drawer sticks")
    monkeypatch.setattr(FileWatcher, "mishap", closed_meanwhile)
    assert call(memory)
    with pytest.raises(StorageError, match="is closed"):
        memory.count()
    memory.close()
    assert [file.name for file in path.parent.iterdir()] == [path.name]
