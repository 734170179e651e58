"""Real programs, which say which of their calls have returned, and real signals."""

import os
import signal
import socket
import subprocess
import sys
import textwrap
from contextlib import closing

import apsw
import pytest

from robotmem import RobotMemory, RobotMemWarning
from tests.doubles import WordEmbedder
from tests.machines.processes import PATIENCE_SECONDS

pytestmark = pytest.mark.slow

PRELUDE = """
import asyncio, ctypes, faulthandler, itertools, multiprocessing
import os, signal, sys, threading, time, warnings
from signal import SIGTERM
import robotmem

warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
memory = robotmem.RobotMemory(sys.argv[1], embedder=None)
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
    "stuck in C with the interpreter lock": (
        """
        loop(memory.recorder(), 100)
        while True:
            ctypes.PyDLL(None).pause()
        """,
        -15,
    ),
    "handler before": (
        "signal.signal(SIGTERM, lambda *_: os._exit(3)); loop(memory.recorder())",
        3,
    ),
    "handler after": (
        "recorder = memory.recorder(); signal.signal(SIGTERM, die_by_default); loop(recorder)",
        -15,
    ),
    "handler that closes and exits": (
        """
        signal.signal(SIGTERM, lambda *_: (memory.close(), sys.exit(5)))
        with memory.recorder() as recorder, recorder.session():
            loop(recorder)
        """,
        5,
    ),
    "asyncio": (
        """
        async def main():
            recorder = memory.recorder()
            asyncio.get_running_loop().add_signal_handler(SIGTERM, stop.append, 1)
            while not stop:
                loop(recorder, 1)
                await asyncio.sleep(0)
        asyncio.run(main())
        sys.exit(6 + len(stop))
        """,
        7,
    ),
    "faulthandler": ("recorder = memory.recorder(); dump_on_sigterm(); loop(recorder)", -15),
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


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_model_and_a_clock_that_only_the_program_has_lose_nothing(launch, db, number):
    script = """
        from datetime import datetime, timezone
        from tests.doubles import WordEmbedder
        model = WordEmbedder()
        model.embed = lambda texts: time.sleep(600)
        clock = lambda: datetime(2026, 3, 9, tzinfo=timezone.utc)
        recorder = robotmem.RobotMemory(sys.argv[1], embedder=model, clock=clock).recorder()
        with recorder.session() as episode:
            loop(episode, 100)
            episode.learn("")
            episode.outcome_score = 0.5
        os.write(1, b".")
        time.sleep(600)
    """
    program = launch(script, db)
    wait_for_calls(program, 101)
    os.killpg(program.pid, number)
    assert program.wait(PATIENCE_SECONDS) == -number
    with RobotMemory(db, embedder=WordEmbedder()) as memory:
        (session,) = memory.sessions()
        memory.wait_until_ready()
        found = memory.recall("*", 1000, session_id=session["session_id"])["memories"]
        assert [each["context"]["step"] for each in found] == list(range(100))
        assert found[0]["created_at"].startswith("2026-03-09")
        assert memory.get(found[0]["id"])["has_embedding"]
        assert session["outcome_score"] == 0.5
    assert b"refused an earlier entry" in program.communicate(timeout=PATIENCE_SECONDS)[1]


def test_the_writer_does_not_wait_for_a_download(launch, path, tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{silent_hub.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        program = launch("loop(robotmem.RobotMemory(sys.argv[1]).recorder())", path)
        wait_for_calls(program)
        program.terminate()
        assert_ends_whole(program, path, -15)


def test_a_fork_that_lives_on_does_not_hold_up_the_entries(launch, path):
    script = """
        recorder = memory.recorder()
        ready, tell = os.pipe()
        if not os.fork():
            os.write(tell, b".")
            os._exit(len(sys.stdin.read()))
        os.read(ready, 1)
        loop(recorder)
    """
    program = launch(script, path)
    wait_for_calls(program)
    program.terminate()
    assert_ends_whole(program, path, -15)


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
        assert memory.count() == 100
    """
    program = launch(script, db)
    wait_for_calls(program)
    assert_ends_whole(program, db, 0)


def test_a_locked_store_keeps_neither_the_program_alive_nor_its_entries_out(launch, path):
    RobotMemory(path, embedder=None).close()
    program = launch("r = memory.recorder(); os.write(1, b'.'); input(); loop(r)", path)
    wait_for_calls(program, 1)
    with closing(apsw.Connection(str(path))) as other:
        other.set_busy_timeout(60_000)
        other.execute("BEGIN IMMEDIATE")
        program.stdin.write(b"\n")
        wait_for_calls(program)
        program.terminate()
        assert program.wait(PATIENCE_SECONDS) == -15
        late = pytest.warns(RobotMemWarning, match="not stored yet")
        with RobotMemory(path, embedder=None, timeout=0.1) as impatient, late:
            assert impatient.count() == 0
    rest, errors = program.communicate(timeout=PATIENCE_SECONDS)  # The writer holds a pipe.
    with RobotMemory(path, embedder=None) as memory:
        assert memory.count() - (100 + len(rest)) in (0, 1)
    assert not errors


def test_the_writer_says_what_is_lost_and_ends_if_the_store_is_gone(launch, path):
    script = "r = memory.recorder(); os.remove(sys.argv[1]); loop(r, 3); os._exit(0)"
    _, errors = launch(script, path).communicate(timeout=PATIENCE_SECONDS)
    assert b"3 recorded entries are lost" in errors
    assert not path.exists()


def test_a_recorder_sets_no_handler_and_leaves_no_file_thread_or_child(launch, path):
    script = """
        folder = f"{sys.argv[1]}-rmspool-{os.geteuid()}"
        ctypes.pythonapi.PyOS_getsig.restype = ctypes.c_void_p
        def handlers():
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])
            return ctypes.pythonapi.PyOS_getsig(SIGTERM), blocked
        before = handlers()
        with memory.recorder() as recorder:
            loop(recorder, 1)
            assert handlers() == before and os.listdir(folder)
        assert not os.path.exists(folder)
        while threading.active_count() > 1:
            time.sleep(0.01)
        try:
            os.wait()
        except ChildProcessError:
            print("alone", end="")
    """
    assert launch(script, path).communicate(timeout=PATIENCE_SECONDS) == (b".alone", b"")
