"""The log stays short, though SQLite can start it afresh only while nobody reads it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import apsw
import pytest

from robotmem.store.sqlite import wal
from tests.machines.processes import PATIENCE_SECONDS, Child, context
from tests.machines.workload import open_store


def recall_without_a_pause(path, ready, done):
    recalls = 0
    with open_store(path, read_only=True, index=False) as memory:
        ready.wait(PATIENCE_SECONDS)
        while not done.is_set():
            recalls += memory.recall("drawer")["total"] > 0
    return recalls


def write_among_readers(path, writes, readers=3):
    """Returns the largest size of the log, and how many recalls each reader made."""
    ready, done, largest = context.Barrier(readers + 1), context.Event(), 0
    with open_store(path, durable=False) as memory:
        memory.learn("the drawer sticks")
        children = [Child(recall_without_a_pause, path, ready, done) for _ in range(readers)]
        try:
            ready.wait(PATIENCE_SECONDS)
            for number in range(writes):
                memory.learn(f"shelf {number} is full")
                largest = max(largest, Path(f"{path}-wal").stat().st_size)
            done.set()
            return largest, [child.result() for child in children]
        finally:
            for child in children:
                child.kill()


@pytest.mark.slow
def test_readers_that_overlap_without_a_gap_do_not_let_the_log_grow(path):
    largest, recalls = write_among_readers(path, 2500)
    assert largest < 64e6
    assert all(recalls)


def test_a_long_export_is_waited_for_once_and_the_log_shrinks_after_it(path, monkeypatch):
    waits, wait = [], wal.empty_the_log
    monkeypatch.setattr(wal, "empty_the_log", lambda *a: waits.append(a) or wait(*a))
    began, go_on, log = threading.Event(), threading.Event(), Path(f"{path}-wal")
    with open_store(path, durable=False) as memory, ThreadPoolExecutor() as pool:
        memory.learn("the drawer sticks")
        export = pool.submit(
            memory.export,
            path.with_name("export"),
            progress=lambda *_: (began.set(), go_on.wait(PATIENCE_SECONDS)),
        )
        assert began.wait(PATIENCE_SECONDS)
        for _ in range(30):
            memory.save_perception("a scan", data=bytes(1 << 20))
        go_on.set()
        assert export.result()["memories"] == 1
        assert len(waits) == 1
        assert log.stat().st_size > 30e6
        memory.learn("the door sticks")
        assert log.stat().st_size < 17e6


def test_slow_reads_that_follow_each_other_are_waited_for_longer(path, monkeypatch):
    waits, wait = [], wal.empty_the_log

    def without_waiting(db, seconds, mode):
        waits.append(seconds)
        return wait(db, 0, mode)

    monkeypatch.setattr(wal, "empty_the_log", without_waiting)
    with open_store(path, durable=False) as memory, closing(apsw.Connection(str(path))) as reader:
        for megabytes in [17, 0, 0, 0, 0], [17]:
            for size in megabytes:
                with reader:
                    reader.execute("SELECT count(*) FROM sqlite_schema").fetchall()
                    memory.save_perception("a scan", data=bytes(size << 20))
                    memory.save_perception("a glance")
            memory.learn("the door sticks")
    assert waits == [0.5, 1, 2, 4, 4, 4, 0.5, 1]
