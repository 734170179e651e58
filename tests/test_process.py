"""What robotmem does to the process that hosts it."""

import gc
import os
import subprocess
import sys

import pytest

from robotmem import RobotMemory

WATCH = """
import atexit, gc, importlib, logging, os, pkgutil, signal, sys, threading

hooks = []

def watch(module, name):
    real = getattr(module, name, None)
    def watched(*args, **kwargs):
        if sys._getframe(1).f_globals["__name__"].startswith("robotmem"):
            hooks.append(name)
        return real(*args, **kwargs)
    if real:
        setattr(module, name, watched)

watch(os, "register_at_fork")
watch(atexit, "register")

def state():
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    return handlers, dict(os.environ), gc.isenabled(), gc.get_threshold(), threading.Thread.start

before = state()
import robotmem
"""


def run(program, *arguments):
    subprocess.run([sys.executable, "-c", WATCH + program, *arguments], check=True, timeout=120)


def test_importing_every_module_installs_nothing_and_starts_no_thread():
    run("""
for module in pkgutil.walk_packages(robotmem.__path__, "robotmem.", lambda name: None):
    # The libraries behind these are slow to import, and some set variables of their own.
    if not module.name.startswith(("robotmem.integrations.sb3", "robotmem.integrations.gym")):
        try:
            importlib.import_module(module.name)
        except (ImportError, robotmem.MissingExtraError):
            pass
assert "robotmem.api.memory" in sys.modules
assert not hooks, hooks
assert threading.active_count() == 1
after = state()
assert (after[0], after[2:]) == (before[0], before[2:])
""")


def test_the_collector_is_left_alone_while_large_results_are_built(monkeypatch):
    switched = []
    monkeypatch.setattr(gc, "enable", lambda: switched.append("on"))
    monkeypatch.setattr(gc, "disable", lambda: switched.append("off"))
    with RobotMemory(":memory:", embedder=None) as memory:
        memory.learn("the cup is wet")
        assert memory.recall("*", 100_000)["total"] == len(memory.table()["id"]) == 1
    assert not switched


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_using_stores_installs_the_fork_hooks_once_and_changes_nothing_else(tmp_path):
    program = """
for name in "ab":
    with robotmem.RobotMemory(sys.argv[1] + name, embedder=None) as memory, robotmem.using(memory):
        with memory.recorder() as recorder:
            recorder.learn("the cup is wet")
            os.waitpid(os.fork() or os._exit(0), 0)
            assert state() == before
    assert hooks == ["register_at_fork"] * 2, hooks  # The second is a spare, for Ctrl-C.
"""
    run(program, str(tmp_path / "db"))
