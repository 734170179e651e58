"""Signals at random moments into recording, closing and forking: does anything hang or get lost?

    python -m benchmarks.signals

Each signal goes to a new process, which opens recorders, fills them, forks and closes them until it
is stopped. It counts the calls that have returned in shared memory. Once it has ended, the store
must hold each of those once. The model is a quick stand-in, except that one process in 25 has none,
and so leaves every batch to its writing process. The exit status is 1 if a promise was broken.
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path

from robotmem import RobotMemory, StorageError
from tests.doubles import WordEmbedder

context = multiprocessing.get_context("fork")
HANG_SECONDS = 60
PHASES = ("opening", "recording", "forking", "closing")
RETURNED, PHASE = range(2)

# The signal, what its handler does, and the exit status that must follow.
CASES = {
    "SIGTERM, the default": (signal.SIGTERM, None, -signal.SIGTERM),
    "SIGTERM, os._exit": (signal.SIGTERM, lambda robot: os._exit(3), 3),
    "SIGINT, sys.exit": (signal.SIGINT, lambda robot: sys.exit(3), 3),
    "SIGINT, recorder.close": (signal.SIGINT, lambda robot: (robot.close(), os._exit(3)), 3),
    "SIGINT, memory.close": (signal.SIGINT, lambda robot: (robot.memory.close(), sys.exit(3)), 3),
    "SIGUSR1, record and flush": (signal.SIGUSR1, lambda robot: robot.note(), 3),
}


class Robot:
    def __init__(self, path, embedder, shared):
        self.memory = RobotMemory(path, embedder=embedder)
        self.recorder = self.memory.recorder()
        self.shared, self.was_signalled = shared, False

    def close(self):
        self.recorder.close()

    def note(self):
        try:
            self.recorder.learn("The operator pressed stop", collection="notes")
        except StorageError:
            self.memory.learn("The operator pressed stop", collection="notes")
        self.recorder.flush()

    def work(self, burst, pause):
        steps, shared = count(), self.shared
        # Python drops an exception that a handler raises in a fork's hook or a finaliser.
        while not self.was_signalled:
            for phase in ("recording", "forking", "recording", "closing", "opening"):
                shared[PHASE] = PHASES.index(phase)
                if phase == "recording":
                    for _ in range(burst):
                        self.recorder.save_perception("joints", context={"step": next(steps)})
                        shared[RETURNED] += 1
                        time.sleep(pause)
                elif phase == "forking":
                    os.waitpid(os.fork() or os._exit(0), 0)
                elif phase == "closing":
                    self.close()
                else:
                    self.recorder = self.memory.recorder()


def live(path, case, has_process, shared, ready):
    number, action, _ = CASES[case]
    robot = Robot(path, None if has_process else WordEmbedder(), shared)

    def handle(*_):
        robot.was_signalled = True
        action(robot)

    if action:
        signal.signal(number, handle)
    sys.unraisablehook = lambda _: None
    robot.close()
    robot.recorder = robot.memory.recorder()
    ready.send(None)
    try:
        robot.work(*((100, 0.001) if has_process else (20, 0.0002)))
    except StorageError:
        if not robot.was_signalled:  # Else the handler closed the store, and its exit was dropped.
            raise
    sys.exit(3)


def trial(empty, case, chance):
    """The phase that the signal was sent in, how many calls returned, and what went wrong."""
    has_process = chance.random() < 0.04
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copy(empty, folder)
        shared, (readiness, ready) = context.RawArray("q", 2), context.Pipe(duplex=False)
        process = context.Process(target=live, args=(path, case, has_process, shared, ready))
        process.start()
        ready.close()
        readiness.recv()
        time.sleep(chance.uniform(0, 0.6 if has_process else 0.1))
        phase = PHASES[shared[PHASE]]
        os.kill(process.pid, CASES[case][0])
        process.join(HANG_SECONDS)
        if process.is_alive():
            process.kill()
            return phase, shared[RETURNED], "hung"
        with RobotMemory(path, embedder=None, index=False) as memory:
            steps = sorted(m["context"]["step"] for m in memory.recall("*", 100_000)["memories"])
            notes = memory.count(collection="notes")
    returned = shared[RETURNED]
    if steps not in (list(range(returned)), list(range(returned + 1))):
        return phase, returned, "lost or doubled"
    if notes != case.endswith("flush"):
        return phase, returned, "lost or doubled"
    return phase, returned, None if process.exitcode == CASES[case][2] else "wrong exit status"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--signals", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, phases, faults, calls = random.Random(options.seed), Counter(), Counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        with RobotMemory(":memory:", embedder=WordEmbedder()) as warm, warm.recorder() as recorder:
            recorder.save_perception("joints")
        empty = Path(folder, "store.db")
        RobotMemory(empty, embedder=None).close()
        for number in range(options.signals):
            case = list(CASES)[number % len(CASES)]
            phase, returned, fault = trial(empty, case, chance)
            phases[phase] += 1
            calls += returned
            if fault:
                faults[fault] += 1
                print(f"signal {number} ({case}) while {phase}: {fault}", flush=True)
    print(f"{options.signals:,} signals, after {calls:,} calls in all, sent while: {dict(phases)}")
    print(f"Faults: {dict(faults) or 'none'}")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
