"""The kernel refuses the writes: RLIMIT_FSIZE, in a process of its own."""

import resource
from contextlib import contextmanager

import pytest

from robotmem import RobotMemWarning, StorageError
from tests.machines.workload import Worker, audit, open_store


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def fill_the_disk(path):
    ledgers = {}
    with open_store(path) as memory:
        for n in range(8):
            ledger = ledgers[f"robot {n}"] = []
            with room_for(300_000 + 77_777 * n):
                with pytest.raises(StorageError, match="Is the disk full"):
                    Worker(memory, f"robot {n}", ledger).run(1000)
                assert memory.recall("grasp")["total"] == min(5, memory.count())
            ledger.pop()  # The write that failed must not be there at all.
            assert audit(memory, ledgers) == []
        Worker(memory, "with room", ledgers.setdefault("with room", [])).run(30)
    return ledgers


def test_a_full_disk_fails_a_write_whole_and_writes_go_on_once_there_is_room(path, start):
    ledgers = start(fill_the_disk, path).result()
    with open_store(path) as memory:
        assert audit(memory, ledgers) == []


def save_too_much(path):
    with open_store(path) as memory:
        with room_for(2 << 20), pytest.raises(StorageError, match="Is the disk full"):
            memory.save_perception("a scan", data=bytes(20 << 20))
        assert memory.count() == 0
        with room_for(2 << 20):
            memory.learn("a small write still fits")
        return memory.check()["ok"]


def test_a_payload_that_does_not_fit_leaves_nothing_behind(path, start):
    assert start(save_too_much, path).result()


def create_without_room(path, size):
    with room_for(size), pytest.raises(StorageError, match="Is the disk full"):
        open_store(path)
    with open_store(path) as memory:
        return memory.learn("now there is room")["status"]


@pytest.mark.parametrize("size", [0, 5000, 60_000])
def test_a_store_that_could_not_be_created_can_be_later(path, start, size):
    assert start(create_without_room, path, size).result() == "created"


def copy_without_room(path, call):
    target = path.parent / "copies" / "copy"
    with open_store(path) as memory:
        getattr(memory, call)(target)
        earlier = target.read_bytes()
        memory.save_perception("a scan", data=bytes(1 << 20))
        with room_for(500_000), pytest.raises(StorageError, match="copies"):
            getattr(memory, call)(target)
    return target.read_bytes() == earlier and list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize("call", ["export", "backup"])
def test_a_copy_that_does_not_fit_leaves_the_earlier_one_and_nothing_else(path, start, call):
    assert start(copy_without_room, path, call).result()


def look_after_without_room(path):
    export = path.with_suffix(".jsonl")
    with open_store(":memory:") as source:
        for n in range(8):
            source.save_perception(f"scan {n}", data=bytes(200_000))
        source.export(export)
    with open_store(path) as memory:
        with room_for(1 << 20), pytest.raises(StorageError, match="Importing the file again"):
            memory.import_(export)
        memory.import_(export)
        memory.compact()
        with room_for(1 << 20), pytest.raises(StorageError, match="Is the disk full"):
            memory.compact()
        with room_for(1 << 20), pytest.warns(RobotMemWarning, match="may still hold deleted"):
            memory.purge(8)
        return memory.count(), memory.check()["ok"]


def test_import_compact_and_purge_say_what_a_full_disk_left_undone(path, start):
    assert start(look_after_without_room, path).result() == (7, True)
