"""Each scenario runs in a process of its own, so that pytest itself is never forked."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from robotmem import StorageError
from robotmem.process import no_fork
from tests.machines.processes import PATIENCE_SECONDS
from tests.machines.workload import FileLedger, Worker, audit, open_store, read_ledger


def fork(work):
    """Runs `work` in a forked child. Returns a function that waits for it to succeed."""
    if pid := os.fork():

        def wait():
            assert os.waitpid(pid, 0)[1] == 0

        return wait
    signal.alarm(PATIENCE_SECONDS)
    try:
        work()
        os._exit(0)
    finally:
        traceback.print_exc()
        os._exit(1)


def worker(memory, path, name):
    return Worker(memory, name, FileLedger(path.parent / f"{name}.ledger"))


def audit_folder(path, workers, **options):
    ledgers = {file.stem: read_ledger(file) for file in path.parent.glob("*.ledger")}
    assert len(ledgers) == workers
    with open_store(path, **options) as memory:
        return audit(memory, ledgers)


def fork_and_exit_normally(path):
    memory = open_store(path)
    parent = worker(memory, path, "parent")
    parent.run(20)
    if not (pid := os.fork()):
        worker(memory, path, "child").run(30)
        return
    parent.run(30)
    assert os.waitpid(pid, 0)[1] == 0
    parent.run(20)
    os._exit(0)  # Closing could hide a log that the child had wrongly removed.


def test_a_child_that_writes_and_runs_its_exit_handlers_harms_nothing(path):
    script = f"from {__name__} import *; fork_and_exit_normally(Path(sys.argv[1]))"
    root = Path(__file__).parents[2]
    subprocess.run([sys.executable, "-c", script, path], check=True, cwd=root)
    assert audit_folder(path, 2) == []


def close_while_the_child_goes_on(path):
    memory = open_store(path)
    worker(memory, path, "parent").run(20)
    (child_began, began), (parent_closed, closed) = os.pipe(), os.pipe()

    def child():
        mine = worker(memory, path, "child")
        mine.run(20)
        os.write(began, b".")
        os.read(parent_closed, 1)
        mine.run(30)

    wait = fork(child)
    os.close(began)
    os.read(child_began, 1)
    worker(memory, path, "parent again").run(10)
    memory.close()
    os.write(closed, b".")
    wait()


def test_the_parent_may_close_while_the_child_goes_on(path, start):
    start(close_while_the_child_goes_on, path).result()
    assert audit_folder(path, 3) == []


def fork_among_busy_threads(path, options):
    memory, done = open_store(path, **options), threading.Event()

    def keep_working(name):
        mine = worker(memory, path, name)
        while not done.is_set():
            mine.step()

    with ThreadPoolExecutor(3) as pool:
        threads = [pool.submit(keep_working, f"thread {n}") for n in range(3)]
        try:
            worker(memory, path, "main").run(5)
            for n in range(6):
                fork(lambda n=n: worker(memory, path, f"child {n}").run(8))()
        finally:
            done.set()
    for thread in threads:
        thread.result()


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"embedder": "default"}], ids=["stand-in", "real model"])
def test_forking_while_other_threads_write_recall_and_embed(path, start, options):
    start(fork_among_busy_threads, path, options).result()
    assert audit_folder(path, 10, **options) == []


def fork_during_background_work(path):
    with open_store(path, embedder=None, durable=False) as memory:
        memory.learn_many({"insight": "push trial", "context": {"n": n}} for n in range(1500))
    memory, counted = open_store(path), threading.Event()
    # New threads wait to be counted. On a loaded machine one could be done before that.
    threading.setprofile(lambda *_: (sys.setprofile(None), counted.wait()))
    memory.recall("push")
    at_work = {thread.name for thread in threading.enumerate()}
    counted.set()
    time.sleep(0.002)

    def finish():
        memory.wait_until_ready()
        assert memory.stats()["without_embedding"] == 0
        assert memory.recall("push", context_filter={"n": {"$gte": 1498}})["total"] == 2
        memory.close()

    wait = fork(finish)
    finish()
    wait()
    return at_work


@pytest.mark.slow
def test_forking_while_the_index_loads_and_vectors_are_filled_in(path, start):
    assert start(fork_during_background_work, path).result() >= {"robotmem-index", "robotmem-fill"}
    with open_store(path) as memory:
        assert memory.check()["ok"]


def fork_during_a_long_call(path):
    memory, exporting = open_store(path), threading.Event()
    memory.learn("the drawer sticks")

    def slowly(*_):
        exporting.set()
        while not no_fork._forking:
            time.sleep(0.01)
        logging.getLogger("a name that takes logging's lock")
        assert pool.submit(memory.recall, "drawer").result(PATIENCE_SECONDS)["total"] == 1

    with ThreadPoolExecutor(2) as pool:
        export = pool.submit(memory.export, path.with_suffix(".jsonl"), progress=slowly)
        exporting.wait()
        fork(lambda: memory.learn("the door sticks"))()
        export.result()
    return memory.count()


def test_a_fork_that_waits_for_a_long_call_holds_up_no_recall(path, start):
    assert start(fork_during_a_long_call, path).result() == 2


def fork_in_a_callback(path):
    memory = open_store(path)
    memory.learn("the drawer sticks")

    def child():
        with pytest.raises(StorageError, match="forked in the middle of a call"):
            memory.learn("the door sticks")
        open_store(path.with_name("another.db")).learn("other stores are fine")

    assert memory.check(progress=lambda *_: fork(child)())["ok"]
    return memory.count()


def test_a_child_forked_inside_a_call_is_refused_that_store(path, start):
    assert start(fork_in_a_callback, path).result() == 1
