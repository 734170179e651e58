"""`restore_backup` among other processes, under a kill, and over a damaged file."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import pytest

from robotmem import ValidationError
from tests.machines.processes import PATIENCE_SECONDS, context
from tests.machines.workload import open_store

IN_EACH = 150


def fill(memory, name):
    memory.learn_many({"insight": f"{name} {number} is full"} for number in range(IN_EACH))


def restore_in_turn(db, backups, began):
    with open_store(db) as memory:
        while True:
            for backup in backups:
                memory.restore_backup(backup)
                began.set()


@pytest.mark.slow
def test_a_kill_leaves_one_backup_or_the_other_and_readers_see_no_mix(db, tmp_path, start):
    backups, chance = [tmp_path / "shelves.db", tmp_path / "both.db"], random.Random(0)
    with open_store(db) as memory:
        for name, backup in zip(["shelf", "bin"], backups, strict=True):
            fill(memory, name)
            memory.backup(backup)
        for _ in range(4):
            began = context.Event()
            child = start(restore_in_turn, db, backups, began)
            assert began.wait(PATIENCE_SECONDS)
            until = time.monotonic() + chance.uniform(0, 0.6)
            while time.monotonic() < until:
                assert memory.count({"$type": "fact"}) in (IN_EACH, 2 * IN_EACH)
            child.kill()
            assert memory.count() in (IN_EACH, 2 * IN_EACH)
            assert memory.check()["problems"] == []


def die_with_the_store_locked(db, backup):
    from robotmem.store.sqlite import backup as backups

    backups.give_no_id_up_to = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
    open_store(db).restore_backup(backup)


def test_a_kill_with_the_store_locked_changes_nothing_and_frees_it(db, tmp_path, start):
    with open_store(db) as memory:
        memory.backup(tmp_path / "empty.db")
        fill(memory, "shelf")
        with pytest.raises(EOFError):
            start(die_with_the_store_locked, db, tmp_path / "empty.db").result()
        memory.learn("the hall is dark")
        assert memory.count() == IN_EACH + 1


def learn_until(db, began, done):
    given = []
    with open_store(db, timeout=PATIENCE_SECONDS) as memory:
        while not done.is_set():
            given.append(memory.learn(f"crate {len(given)} is full")["memory_id"])
            began.set()
    return given


@pytest.mark.slow
def test_a_writer_goes_on_through_restores_and_gets_no_id_twice(db, tmp_path, start):
    began, done = context.Event(), context.Event()
    with open_store(db, timeout=PATIENCE_SECONDS) as memory:
        memory.backup(tmp_path / "empty.db")
        child = start(learn_until, db, began, done)
        for _ in range(5):
            began.clear()
            assert began.wait(PATIENCE_SECONDS)
            memory.restore_backup(tmp_path / "empty.db")
        done.set()
        given = child.result()
        assert given == sorted(set(given))
        assert memory.count() < len(given)
        assert memory.check()["problems"] == []


@pytest.fixture
def backup(path, tmp_path):
    with open_store(path) as memory:
        fill(memory, "shelf")
        memory.backup(tmp_path / "backup.db")
        fill(memory, "bin")
    return tmp_path / "backup.db"


def zero(path, start, stop):
    data = bytearray(path.read_bytes())
    data[start:stop] = bytes(len(data[start:stop]))
    path.write_bytes(data)


DAMAGE = {
    "header": lambda path: zero(path, 0, 100),
    "schema": lambda path: zero(path, 100, 4096),
    "first table": lambda path: zero(path, 4096, 8192),
    "records": lambda path: zero(path, -100 * 4096 // 4, None),
    "cut short": lambda path: os.truncate(path, 20_000),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", DAMAGE)
def test_the_command_restores_a_damaged_store(path, backup, kind):
    DAMAGE[kind](path)
    damaged = path.read_bytes()
    command = ["-m", "robotmem", "restore-backup", backup, "--db", path, "--yes", "--json"]
    kept = json.loads(subprocess.check_output([sys.executable, *command]))["damaged_file"]
    if kind != "records":
        assert path.with_name(os.path.basename(kept)).read_bytes() == damaged  # noqa: PTH119
    with open_store(path) as memory:
        assert (memory.count(), memory.check()["problems"]) == (IN_EACH, [])
        assert memory.learn("the hall is dark")["memory_id"] > 2 * IN_EACH


def test_an_open_store_with_damaged_records_is_restored_in_place(path, backup):
    DAMAGE["records"](path)
    with open_store(path) as memory, open_store(path) as other:
        assert not other.check()["ok"]
        memory.restore_backup(backup)
        assert (other.count(), other.check()["problems"]) == (IN_EACH, [])


def test_a_store_is_not_restored_over_its_backup_or_itself(path, backup):
    with open_store(backup) as memory:
        with pytest.raises(ValidationError, match="wrong way round"):
            memory.restore_backup(path)
        with pytest.raises(ValidationError, match="the store itself"):
            memory.restore_backup(backup)
        assert memory.count() == IN_EACH
