"""What recording costs a 1 kHz loop, and how long `nearest` and `estimate` take.

python benchmarks/control_loop.py [--only loop|nearest]
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from robotmem import RobotMemory

PERIOD = 0.001


def sleep_until(moment):
    time.sleep(max(0.0, moment - time.perf_counter()))


def spin_until(moment):
    while time.perf_counter() < moment:
        pass


def loop(record, wait_until, ticks):
    """Microseconds by which each tick began late, and that each call took."""
    joints, late, cost = np.zeros(7), np.empty(ticks), np.empty(ticks)
    due = time.perf_counter()
    for tick in range(ticks):
        due += PERIOD
        wait_until(due)
        woke = time.perf_counter()
        joints += 0.001
        began = time.perf_counter()
        record(tick, joints)
        late[tick], cost[tick] = woke - due, time.perf_counter() - began
        if woke > due + PERIOD:  # A missed tick is skipped, as controllers do.
            due = woke
    return late * 1e6, cost * 1e6


def recording_into(target, session_id):
    def record(tick, joints):
        target.save_perception(
            "joint state",
            "proprioceptive",
            {"position": joints, "velocity": joints},
            context={"tick": tick},
            session_id=session_id,
        )

    return record


def measure_loop(folder, ticks):
    print("| Loop | Recording | Call, median | Call, p99 | Jitter, median | Jitter, p99 | Flush |")
    print("|---|---|---|---|---|---|---|")

    def report(waits, how, timings, flush=""):
        cells = [f"{value:,.0f} µs" for t in timings[::-1] for value in np.percentile(t, [50, 99])]
        print("|", " | ".join([waits, how, *cells, flush]), "|", flush=True)

    def through_a_recorder(memory, wait_until):
        with memory.recorder() as recorder:
            timings = loop(recording_into(recorder, recorder.start_session()), wait_until, ticks)
            began = time.perf_counter()
        flush = time.perf_counter() - began
        assert memory.count() == ticks
        return timings, f"{1000 * flush:,.0f} ms"

    for waits, wait_until in {"sleeps": sleep_until, "spins": spin_until}.items():
        report(waits, "none", loop(lambda tick, joints: None, wait_until, ticks))
        with RobotMemory(folder / f"{waits}.db") as memory:
            report(waits, "recorder", *through_a_recorder(memory, wait_until))
    with RobotMemory(":memory:") as memory:
        memory.wait_until_ready()
        report("sleeps", "recorder, by a thread", *through_a_recorder(memory, sleep_until))
    with RobotMemory(folder / "direct.db") as memory:
        memory.wait_until_ready()
        record = recording_into(memory, memory.start_session()["session_id"])
        report("sleeps", "direct calls", loop(record, sleep_until, ticks // 5))


def measure_nearest(folder, size):
    random = np.random.default_rng(0)
    places, arms = random.random((size, 3)), random.integers(4, size=size)
    with RobotMemory(folder / "nearest.db", embedder=None) as memory:
        ids = []
        for first in range(0, size, 5000):
            ids += (
                learned["memory_id"]
                for learned in memory.learn_many(
                    {"insight": "grasp", "context": {"at": places[i], "arm": arms[i], "force": i}}
                    for i in range(size)[first : first + 5000]
                )
            )
        memory.wait_until_ready()
        print(f"\n| 1,024 targets over {size:,} memories | First call | Median | Slowest of 30 |")
        print("|---|---|---|---|")
        for name, options in {
            "n=1": {},
            "n=3, with a value": {"n": 3, "values": ["force"]},
            "n=3, with a value and a filter": {
                "n": 3,
                "values": ["force"],
                "context_filter": {"arm": 0},
            },
        }.items():
            times = []
            for _ in range(31):
                targets = random.random((1024, 3))
                began = time.perf_counter()
                found = memory.nearest("at", targets, **options)
                times.append(1000 * (time.perf_counter() - began))
            allowed = arms == 0 if "context_filter" in options else slice(None)
            require_exact(found["ids"], targets, np.array(ids)[allowed], places[allowed])
            cells = (f"{t:,.0f} ms" for t in (times[0], np.median(times[1:]), max(times[1:])))
            print("|", " | ".join([name, *cells]), "|", flush=True)
        measure_estimate(memory, random)


def measure_estimate(memory, random):
    print("\n| `estimate` | Median | CPU of all threads |")
    print("|---|---|---|")
    for name, (count, options) in {
        "One target": (1, {}),
        "One target, with a filter": (1, {"context_filter": {"arm": 0}}),
        "One target, with a half-life": (1, {"half_life": "1s"}),
        "1,024 targets": (1024, {}),
    }.items():
        times = []
        for targets in random.random((201 if count == 1 else 5, count, 3)):
            began = np.array([time.perf_counter(), time.process_time()])
            memory.estimate("at", targets, ["force"], **options)
            times.append([time.perf_counter(), time.process_time()] - began)
        cells = (f"{t:,.1f} ms" for t in 1000 * np.median(times, axis=0))
        print("|", " | ".join([name, *cells]), "|", flush=True)


def require_exact(found, targets, ids, places):
    columns = np.ascontiguousarray(places.T)
    for row, target in zip(found, targets, strict=True):
        squares = ((columns - target[:, None]) ** 2).sum(axis=0)
        nearest = np.argpartition(squares, range(len(row)))[: len(row)]
        assert row.tolist() == ids[nearest].tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["loop", "nearest"])
    parser.add_argument("--ticks", type=int, default=15_000)
    parser.add_argument("--memories", type=int, default=100_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if options.only != "nearest":
            measure_loop(Path(folder), options.ticks)
        if options.only != "loop":
            measure_nearest(Path(folder), options.memories)


if __name__ == "__main__":
    main()
