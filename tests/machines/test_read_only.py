"""Permissions do not bind root, so under root the reader becomes another user."""

import ctypes
import os
import tempfile
from pathlib import Path

import pytest
import sqlite_vec

from robotmem import StorageError
from tests.machines.processes import PATIENCE_SECONDS, context
from tests.machines.test_files import contents
from tests.machines.workload import open_store

NOBODY = 65534


@pytest.fixture
def path():
    """In a folder that another user can reach, as pytest's own are not."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder, "只读 store.db")
        Path(folder).chmod(0o700)


def protect(folder, file_mode=0o444):
    for file in folder.iterdir():
        file.chmod(file_mode)
    folder.chmod(0o555)


def lasting_contents(folder):
    """Without those of the log's index, where readers take their locks."""
    return {name: name.endswith("-shm") or data for name, data in contents(folder).items()}


def read_everything(memory):
    with tempfile.TemporaryDirectory() as folder:
        memory.backup(Path(folder, "backup"))
        with open_store(Path(folder, "backup")) as copy:
            copied = copy.count()
        exported = memory.export(Path(folder, "export"))["memories"]
    return memory.recall("sticks")["total"], copied, exported, memory.check()["ok"]


def give_up_root():
    if os.getuid() == 0:
        with open_store(":memory:") as memory:  # Python itself may lie in root's home.
            memory.learn("finding what sticks imports all that is needed")
            read_everything(memory)
        extension = Path(sqlite_vec.loadable_path())  # It is unloaded with the last connection.
        ctypes.CDLL(str(next(extension.parent.glob(f"{extension.name}.*"))))
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)


def write_and_crash(path, close):
    memory = open_store(path)
    memory.learn("the drawer sticks")
    memory.learn("the door sticks")
    if close:
        memory.close()
    os._exit(0)


def read_as_a_guest(path, read_only):
    give_up_root()
    with open_store(path, read_only=read_only) as memory:
        with pytest.raises(StorageError, match="is read-only"):
            memory.learn("the lid sticks")
        return read_everything(memory)


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("file_mode", [0o444, 0o666])
@pytest.mark.parametrize("left_over", [(), ("-wal",), ("-wal", "-shm")], ids=str)
def test_a_store_in_a_read_only_folder_is_read_whole(path, start, left_over, file_mode, read_only):
    with pytest.raises(EOFError):
        start(write_and_crash, path, not left_over).result()
    if "-shm" not in left_over:
        Path(f"{path}-shm").unlink(missing_ok=True)
    protect(path.parent, file_mode)
    before = lasting_contents(path.parent)
    assert set(before) == {path.name + suffix for suffix in ("", *left_over)}
    assert start(read_as_a_guest, path, read_only).result() == (2, 2, 2, True)
    assert lasting_contents(path.parent) == before


def test_a_read_only_file_in_an_open_folder_gets_no_log_that_would_lock_its_owner_out(path, start):
    with open_store(path) as memory:
        memory.learn("the drawer sticks")
    path.chmod(0o444)
    path.parent.chmod(0o777)
    assert start(read_as_a_guest, path, False).result() == (1, 1, 1, True)
    assert list(path.parent.iterdir()) == [path]


def follow_as_a_guest(path, turns):
    give_up_root()
    with open_store(path) as memory:
        for _ in range(4):
            turns.send(memory.recall("sticks")["total"])
            turns.recv()


def test_a_guest_sees_what_the_owner_writes_later(path, start):
    def guest_sees():
        assert turns.poll(PATIENCE_SECONDS)
        return turns.recv()

    def owner_learns(text):
        path.parent.chmod(0o755)
        path.chmod(0o644)
        memory = open_store(path)
        memory.learn(text)
        return memory

    open_store(path).close()
    protect(path.parent)
    turns, theirs = context.Pipe()
    guest = start(follow_as_a_guest, path, theirs)
    assert guest_sees() == 0
    owner_learns("the drawer sticks").close()
    protect(path.parent)
    turns.send("look")
    assert guest_sees() == 1
    with owner_learns("the door sticks") as owner:
        turns.send("look")
        assert guest_sees() == 2
        owner.learn("the lid sticks")
        turns.send("look")
        assert guest_sees() == 3
        turns.send("done")
        guest.result()


def fail_as_a_guest(path):
    give_up_root()
    with pytest.raises(StorageError) as caught:
        open_store(path)
    return str(caught.value)


def test_a_store_that_may_not_be_read_or_made_says_so(path, start):
    open_store(path).close()
    protect(path.parent, 0)
    assert "may not be read by this user" in start(fail_as_a_guest, path).result()
    assert "Permission denied" in start(fail_as_a_guest, path.with_name("new.db")).result()


@pytest.mark.parametrize("was_closed", [True, False])
def test_read_only_changes_no_byte_and_leaves_no_file(path, start, was_closed):
    with pytest.raises(EOFError):
        start(write_and_crash, path, was_closed).result()
    before = lasting_contents(path.parent)
    with open_store(path, read_only=True) as memory:
        assert read_everything(memory) == (2, 2, 2, True)
    assert lasting_contents(path.parent) == before
