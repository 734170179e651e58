"""Real programs, which say which of their calls have returned, and real signals."""

import os
import signal
import subprocess
import sys
import textwrap
from contextlib import closing

import apsw
import pytest

from robotmem import RobotMemory
from tests.machines.processes import PATIENCE_SECONDS

PRELUDE = """
import asyncio, ctypes, faulthandler, itertools, multiprocessing
import os, signal, sys, threading, time, warnings
from signal import SIGTERM
import robotmem

warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
memory = robotmem.RobotMemory(sys.argv[1], embedder=None)
libc = ctypes.CDLL(None)
libc.signal.restype, libc.signal.argtypes = ctypes.c_void_p, [ctypes.c_int, ctypes.c_void_p]
stop = []

def loop(recorder, steps=None):
    for step in itertools.islice(itertools.count(), steps):
        recorder.save_perception("joints", context={"step": step})
        os.write(1, b".")
        time.sleep(0.001)
        if stop:
            return

def dump_on_sigterm(file=os.open(os.devnull, os.O_WRONLY)):
    faulthandler.register(SIGTERM, file, chain=True)

def die_by_default(*_):
    signal.signal(SIGTERM, signal.SIG_DFL)
    signal.raise_signal(SIGTERM)
"""

ENDINGS = {
    "default": ("loop(memory.recorder())", -15),
    "recorder of a thread": (
        "threading.Thread(target=lambda: loop(memory.recorder())).start()",
        -15,
    ),
    "stuck in C": (
        """
        loop(memory.recorder(), 100)
        while True:
            libc.system(b"read _")
        """,
        -15,
    ),
    "default put back": (
        """
        signal.signal(SIGTERM, print)
        recorder = memory.recorder()
        signal.signal(SIGTERM, signal.SIG_DFL)
        loop(recorder)
        """,
        -15,
    ),
    "handler before": (
        "signal.signal(SIGTERM, lambda *_: os._exit(3)); loop(memory.recorder())",
        3,
    ),
    "handler after": (
        """
        recorder = memory.recorder()
        signal.signal(SIGTERM, lambda *_: os._exit(4))
        loop(recorder)
        """,
        4,
    ),
    "handler that dies": ("signal.signal(SIGTERM, die_by_default); loop(memory.recorder())", -15),
    "handler that closes and exits": (
        """
        signal.signal(SIGTERM, lambda *_: (memory.close(), sys.exit(5)))
        with memory.recorder() as recorder, recorder.session():
            loop(recorder)
        """,
        5,
    ),
    "handler that lets it go on": (
        """
        signal.signal(SIGTERM, lambda *_: stop.append(1))
        recorder = memory.recorder()
        loop(recorder)
        time.sleep(0.3)
        sys.exit(5 + len(stop))
        """,
        6,
    ),
    "asyncio": (
        """
        async def main():
            recorder = memory.recorder()
            asyncio.get_running_loop().add_signal_handler(SIGTERM, stop.append, 1)
            while not stop:
                loop(recorder, 1)
                await asyncio.sleep(0)
            await asyncio.sleep(0.3)
        asyncio.run(main())
        sys.exit(6 + len(stop))
        """,
        7,
    ),
    "ignored": ("signal.signal(SIGTERM, signal.SIG_IGN); loop(memory.recorder(), 500)", 0),
    "handler in C before": ("libc.signal(SIGTERM, libc.getpid); loop(memory.recorder(), 500)", 0),
    "handler in C after": (
        "recorder = memory.recorder(); libc.signal(SIGTERM, libc.getpid); loop(recorder, 500)",
        0,
    ),
    "handler in C over one in Python": (
        """
        signal.signal(SIGTERM, lambda *_: os._exit(3))
        libc.signal(SIGTERM, libc.getpid)
        loop(memory.recorder(), 500)
        """,
        0,
    ),
    "relay before": ("dump_on_sigterm(); loop(memory.recorder())", -15),
    "relay after": ("recorder = memory.recorder(); dump_on_sigterm(); loop(recorder)", -15),
    "relay that outlasts the recorder": (
        """
        with memory.recorder():
            dump_on_sigterm()
        loop(memory)
        """,
        -15,
    ),
    "relay that has left": (
        """
        recorder = memory.recorder()
        dump_on_sigterm()
        time.sleep(0.2)
        faulthandler.unregister(SIGTERM)
        loop(recorder)
        """,
        -15,
    ),
    "relay to a handler that lets it go on": (
        """
        recorder = memory.recorder()
        libc.signal(SIGTERM, libc.getpid)
        dump_on_sigterm()
        loop(recorder, 500)
        """,
        0,
    ),
    "handler in C that outlasts the recorder": (
        """
        with memory.recorder() as recorder:
            ours = libc.signal(SIGTERM, libc.getpid)
        time.sleep(0.2)
        libc.signal(SIGTERM, ours)
        loop(memory)
        """,
        -15,
    ),
}


@pytest.fixture
def launch():
    programs = []

    def launch_(script, db):
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script), str(db)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        programs.append(subprocess.Popen(command, bufsize=0, start_new_session=True, **pipes))
        return programs[-1]

    yield launch_
    for program in programs:
        with program:
            program.kill()


def wait_for_calls(program, calls=100):
    for _ in range(calls):
        assert program.stdout.read(1), program.stderr.read().decode()


def assert_ends_whole(program, db, status):
    """The store is read the moment that the program has ended."""
    assert program.wait(PATIENCE_SECONDS) == status
    with RobotMemory(db, embedder=None) as memory:
        stored = memory.count()
    rest, errors = program.communicate(timeout=PATIENCE_SECONDS)
    assert stored - (100 + len(rest)) in (0, 1)
    assert not errors.decode()


@pytest.mark.parametrize("name", ENDINGS)
def test_sigterm_loses_nothing_and_ends_the_program_as_it_chose(launch, path, name):
    script, status = ENDINGS[name]
    program = launch(script, path)
    wait_for_calls(program)
    program.terminate()
    assert_ends_whole(program, path, status)


@pytest.mark.parametrize("pause", [0, 0.2])
def test_a_relay_runs_and_does_not_swallow_the_signal_however_new_it_is(launch, path, pause):
    script = f"""
        recorder = memory.recorder()
        loop(recorder, 100)
        dump_on_sigterm(2)
        time.sleep({pause})
        os.kill(os.getpid(), SIGTERM)
        time.sleep(600)
    """
    program = launch(script, path)
    assert program.wait(PATIENCE_SECONDS) == -15
    assert b"most recent call first" in program.communicate()[1]
    with RobotMemory(path, embedder=None) as memory:
        assert memory.count() == 100


def test_a_forked_child_that_inherits_a_relay_dies_of_sigterm(launch, path):
    script = """
        recorder = memory.recorder()
        dump_on_sigterm()
        if not os.fork():
            os.kill(os.getpid(), SIGTERM)
            time.sleep(30)
            os._exit(0)
        sys.exit(os.wait()[1])
    """
    assert launch(script, path).wait(PATIENCE_SECONDS) == signal.SIGTERM


def test_sigterm_again_and_again_to_a_stopped_group_loses_nothing(launch, db):
    program = launch("loop(memory.recorder())", db)
    wait_for_calls(program)
    for number in (signal.SIGSTOP, signal.SIGTERM, signal.SIGCONT, signal.SIGTERM, signal.SIGTERM):
        os.killpg(program.pid, number)
    assert_ends_whole(program, db, -15)


def test_the_writer_outlives_a_sigterm_to_all_processes_while_it_starts(launch, path):
    script = """
        import subprocess
        def start_and_signal(*arguments, start=subprocess.Popen, **options):
            writer = start(*arguments, **options)
            writer.terminate()
            return writer
        subprocess.Popen = start_and_signal
        loop(memory.recorder())
    """
    program = launch(script, path)
    wait_for_calls(program)
    program.terminate()
    assert_ends_whole(program, path, -15)


def test_a_pool_that_terminates_its_workers_loses_nothing(launch, db):
    script = """
        recorder = memory.recorder()
        def task(_):
            loop(recorder, 25)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(task, range(4))
    """
    program = launch(script, db)
    wait_for_calls(program)
    assert_ends_whole(program, db, 0)


def test_a_program_that_ends_just_after_sigterm_ends_by_the_signal(launch, path):
    program = launch("r = memory.recorder(); loop(r, 100); os.kill(os.getpid(), SIGTERM)", path)
    wait_for_calls(program)
    assert_ends_whole(program, path, -15)


@pytest.mark.parametrize("handler", ["signal.SIG_DFL", "die_by_default"])
def test_a_store_that_never_answers_does_not_keep_the_program_alive(launch, path, handler):
    script = f"""
        from robotmem.recorder import backlog
        backlog._sigterm._patience = 0.5
        signal.signal(SIGTERM, {handler})
        loop(robotmem.RobotMemory(sys.argv[1], embedder=None, timeout=3600).recorder())
    """
    program = launch(script, path)
    wait_for_calls(program)
    with closing(apsw.Connection(str(path))) as other:
        other.set_busy_timeout(60_000)
        other.execute("BEGIN IMMEDIATE")
        os.set_blocking(program.stdout.fileno(), False)
        program.stdout.read()
        os.set_blocking(program.stdout.fileno(), True)
        wait_for_calls(program, 5)
        program.terminate()
        assert program.wait(PATIENCE_SECONDS) == -15
    is_told = b"entries are lost" in program.communicate()[1]
    assert is_told == (handler == "signal.SIG_DFL")


@pytest.mark.parametrize("handler", ["signal.SIG_DFL", "signal.SIG_IGN", "print"])
def test_nothing_is_left_behind_by_the_last_recorder_or_in_a_forked_child(launch, path, handler):
    script = f"""
        ctypes.pythonapi.PyOS_getsig.restype = ctypes.c_void_p
        def handlers():
            return signal.getsignal(SIGTERM), ctypes.pythonapi.PyOS_getsig(SIGTERM)
        signal.signal(SIGTERM, {handler})
        before = handlers()
        with memory.recorder() as recorder:
            memory.recorder().close()
            assert (handlers() == before) == (before[0] == signal.SIG_IGN)
            if not os.fork():
                os._exit(handlers() != before)
            assert os.wait()[1] == 0
        assert handlers() == before
        while threading.active_count() > 1:
            time.sleep(0.01)
    """
    program = launch(script, path)
    assert program.communicate(timeout=PATIENCE_SECONDS) == (b"", b"")
