import os
import random
import re
import signal
import sys
import threading
import time
from contextlib import closing
from itertools import count

import apsw
import pytest

from tests.doubles import WordEmbedder
from tests.machines.power import Disk, cut_power
from tests.machines.processes import PATIENCE_SECONDS, context
from tests.machines.workload import audit, open_store, read_ledger, work_until_killed


@pytest.mark.slow
def test_kills_during_writes_lose_nothing_that_was_acknowledged(path, start):
    chance, ledgers = random.Random(0), {}
    for turn in range(10):
        names, working = [f"{turn} first", f"{turn} second"], context.Semaphore(0)
        children = [start(work_until_killed, path, name, working) for name in names]
        assert all(working.acquire(timeout=PATIENCE_SECONDS) for _ in children)
        for child in children:
            time.sleep(chance.uniform(0, 0.03))
            child.kill()
        ledgers |= {name: read_ledger(path.parent / f"{name}.ledger") for name in names}
        with open_store(path) as memory:
            assert audit(memory, ledgers) == []


def die_at_a_step_of_creating(path, last):
    steps = count()

    def step(_):
        if next(steps) == last:
            os.kill(os.getpid(), signal.SIGKILL)

    with closing(Disk(path.parent, step)):
        open_store(path).learn("the drawer sticks")


@pytest.mark.parametrize("last", [0, 1, 2, 3, 10, 30, 38, 42, 50])
def test_a_kill_while_a_store_is_created_leaves_a_usable_path(path, start, last):
    with pytest.raises(EOFError):
        start(die_at_a_step_of_creating, path, last).result()
    with open_store(path) as memory:
        memory.learn("the drawer sticks")
        assert memory.count() == 1
        assert memory.check()["ok"]


def die_halfway(path, call, argument):
    def die(done, total):
        if done > total * 0.8:
            os.kill(os.getpid(), signal.SIGKILL)

    getattr(open_store(path), call)(argument, progress=die)


@pytest.mark.slow
def test_long_calls_that_are_killed_leave_a_sound_store_and_can_be_run_again(path, start):
    export, other = path.with_suffix(".jsonl"), WordEmbedder("other", 16)
    with open_store(":memory:") as source:
        source.learn_many({"insight": f"bolt {n} is loose"} for n in range(900))
        source.export(export)
    whole = export.read_bytes()
    for call, argument in [("import_", export), ("export", export), ("reembed", other)]:
        with pytest.raises(EOFError):
            start(die_halfway, path, call, argument).result()
        assert export.read_bytes() == whole
        with open_store(path) as memory:
            assert memory.check()["ok"]
            memory.import_(export)
            assert memory.count() == 900
    with open_store(path) as memory:
        assert 0 < memory.reembed(other)["embedded"] < 900


@pytest.mark.slow
def test_power_cuts_lose_nothing_that_was_acknowledged():
    audits = cut_power(110, 0.2, durable=True)
    assert len(audits) > 30
    assert [faults for faults in audits if faults] == []


@pytest.mark.slow
def test_power_cuts_lose_the_last_writes_of_a_store_that_is_not_durable_and_damage_nothing():
    audits = cut_power(60, 0.2, durable=False)
    assert {kind for faults in audits for kind, _ in faults} == {"lost"}


@pytest.mark.slow
def test_power_cuts_while_a_store_is_created_leave_a_usable_path():
    for seed in range(4):
        assert not any(cut_power(1, 1, durable=True, seed=seed))


class Interrupter:
    """Raises KeyboardInterrupt where Python would: as a function begins, or C code returns."""

    _FILES = re.compile(r"robotmem.store|contextlib|follower")

    def __init__(self, skipped):
        self._left = skipped

    def __call__(self, frame, event, _):
        if event == "call" and sys.version_info < (3, 11) and frame.f_lasti >= 0:
            return  # Unlike a signal, a hook that raises as a generator resumes skips its handlers.
        if event in ("call", "c_return") and self._FILES.search(frame.f_code.co_filename):
            self._left -= 1
            if self._left < 0:
                raise KeyboardInterrupt


@pytest.mark.slow
@pytest.mark.parametrize("in_memory", [False, True])
def test_ctrl_c_anywhere_in_a_write_leaves_all_or_nothing_and_no_lock(path, in_memory):
    memory = open_store(":memory:" if in_memory else path, timeout=0, durable=False)
    tracebacks = []  # A notebook keeps the last one, and with it every frame of the call.
    for skipped in count():
        before = memory.count()
        sys.setprofile(Interrupter(skipped))
        try:
            memory.learn_many({"insight": f"bolt {skipped} has {n} turns"} for n in range(2))
            break
        except KeyboardInterrupt as interrupt:
            tracebacks.append(interrupt)
        finally:
            sys.setprofile(None)
        assert memory.count() - before in (0, 2)
        memory.save_perception("the lock is free")
    assert len(tracebacks) > 50
    assert memory.check()["ok"]
    memory.close()
    assert {file.name for file in path.parent.iterdir()} <= {path.name}


def interrupt_a_waiting_write(path):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with open_store(path, timeout=10 * PATIENCE_SECONDS) as memory:
        with closing(apsw.Connection(str(path))) as other:
            other.execute("BEGIN IMMEDIATE")
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            with pytest.raises(KeyboardInterrupt):
                memory.learn("the drawer sticks")
        memory.learn("the door sticks")
        return memory.count()


def test_ctrl_c_stops_a_write_that_waits_for_the_lock(path, start):
    assert start(interrupt_a_waiting_write, path).result() == 1


@pytest.mark.slow
@pytest.mark.xfail(
    sys.version_info >= (3, 14), reason="Python 3.14 can be interrupted as `with lock` acquires"
)
@pytest.mark.parametrize("in_memory", [False, True])
def test_ctrl_c_anywhere_in_a_recall_leaves_no_lock(path, in_memory):
    memory = open_store(":memory:" if in_memory else path, timeout=0, durable=False)
    memory.learn("the drawer sticks")
    tracebacks = []
    for skipped in count():
        sys.setprofile(Interrupter(skipped))
        try:
            memory.recall("drawer")
            break
        except KeyboardInterrupt as interrupt:
            tracebacks.append(interrupt)
        finally:
            sys.setprofile(None)
        assert not memory._runtime.index._lock.locked()
        assert memory.recall("drawer")["total"] == 1
    assert len(tracebacks) > 50
    memory.close()
    assert {file.name for file in path.parent.iterdir()} <= {path.name}
