"""How well and how fast series are searched, on a real humanoid's joints, with one thread.

python benchmarks/series.py DATA [--only replays|speed|endings] [--db URL]

DATA is the LeRobot data set of github.com/YifanTian07/G1-policy-train (MIT). It needs pyarrow and
dtaidistance.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet
from threadpoolctl import threadpool_limits

from robotmem import RobotMemory

STATE, ACTION = "$data.observation.state", "$data.action"
MOTION_STEPS = 60
FIRST_USE = """
import re, sys, time
import numpy as np
from robotmem import RobotMemory

def resident(kind):
    return int(re.search(kind + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024

np.ones((300, 300), np.float32) @ np.ones((300, 300), np.float32)
before, began, used = resident("VmRSS"), time.perf_counter(), time.process_time()
memory = RobotMemory(sys.argv[1], embedder=None)
memory.nearest("$data.observation.state", np.zeros(26), values=["$data.action"])
took = time.perf_counter() - began, time.process_time() - used
memory.wait_until_ready()
memory.match("$data.observation.state", np.linspace(np.zeros(26), np.ones(26), 60))
print(*took, resident("VmHWM") - before)
"""


def episodes_in(folder):
    """The states and actions of each episode."""
    tables = map(pyarrow.parquet.read_table, sorted(folder.glob("data/*/*.parquet")))
    names = "observation.state", "action"
    return [[np.array(table[name].to_pylist(), np.float32) for name in names] for table in tables]


def save(memory, states, actions, **more):
    data = {**more, "observation.state": states, "action": actions}
    return memory.save_perception("Trajectory", "procedural", data)["memory_id"]


def replayed(random, states, noise):
    """A random stretch at 0.6 to 1.7 times its speed, and its first and last step."""
    span = (MOTION_STEPS - 1) * random.uniform(0.6, 1.7)
    at = np.linspace(0, span, MOTION_STEPS) + random.uniform(0, len(states) - 1 - span)
    motion = np.column_stack([np.interp(at, np.arange(len(states)), joint) for joint in states.T])
    return motion + random.normal(0, noise, motion.shape), at[0], at[-1]


def replays(episodes, db):
    random = np.random.default_rng(0)
    with RobotMemory(db, embedder=None, durable=False, collection="replays") as memory:
        ids = [save(memory, *episode) for episode in episodes]
        for noise in (0.01, 0.05):
            same, overlapping, count = 0, 0, 1000
            for source in random.integers(len(episodes), size=count):
                motion, first, last = replayed(random, episodes[source][0], noise)
                found = memory.match(STATE, motion, 1)
                shared = min(found["stops"][0], last + 1) - max(found["starts"][0], first)
                same += found["ids"][0] == ids[source]
                overlapping += found["ids"][0] == ids[source] and shared >= (last + 1 - first) / 2
            print(
                f"noise of {noise} rad: the source episode comes first in {same / count:.1%}, "
                f"and with at least half of the stretch in {overlapping / count:.1%}"
            )


def medians(calls, queries):
    """Milliseconds of CPU time for each call, which take turns on each query."""
    times = np.empty((len(queries), len(calls)))
    for row, query in enumerate(queries):
        for column, call in enumerate(calls.values()):
            began = time.process_time()
            call(query)
            times[row, column] = time.process_time() - began
    for name, median in zip(calls, np.median(times, axis=0), strict=True):
        print(f"{name}: {median * 1000:.2f} ms")


def speed(episodes, db, steps=1_000_000, image_bytes=2 << 30):
    from dtaidistance.subsequence.dtw import subsequence_alignment

    random, kept, copies = np.random.default_rng(0), episodes[:-10], []
    while sum(map(len, copies)) < steps:
        # Each copy is moved a little, or every match would be a tie of thirty.
        states = kept[len(copies) % len(kept)][0]
        copies.append(states + random.normal(0, 0.02, 26).astype(np.float32))
    every = np.concatenate(copies)
    with RobotMemory(db, embedder=None, durable=False) as memory:
        side = int((image_bytes / len(every) / 3) ** 0.5) + 1
        # Noise, which does not compress.
        camera = random.integers(0, 256, (max(map(len, copies)), side, side, 3), np.uint8)
        for number, states in enumerate(copies):
            save(memory, states, kept[number % len(kept)][1], camera=camera[: len(states)])
        size = memory.stats()["size_bytes"]
        print(f"{len(every):,} steps of {len(copies):,} episodes, in {size / 1e9:.1f} GB")

    ran = subprocess.check_output([sys.executable, "-c", FIRST_USE, str(db)], text=True)
    took, used, grown = map(float, ran.split())
    print(f"first use in a new process: {took:.2f} s, {used:.2f} s of CPU time")
    print(f"peak memory: {grown / 1e6:.0f} MB more, {grown / every.nbytes:.2f} times the array")

    # Queries come from ten episodes that are not in the store.
    unseen = [episodes[-1 - n % 10][0] for n in range(200)]
    targets = [states[random.integers(len(states))] for states in unseen]
    motions = [replayed(random, states, 0.01)[0] for states in unseen[:7]]
    squares, doubles = np.einsum("ij,ij->i", every, every), every.astype(np.float64)
    with RobotMemory(db, embedder=None) as memory:
        memory.wait_until_ready()
        for target in targets:
            exact = np.linalg.norm(doubles[(squares - 2 * (every @ target)).argmin()] - target)
            assert memory.nearest(STATE, target)["distances"].item() <= exact + 1e-12
        medians(
            {
                "bare float32 scan": lambda target: (squares + every @ (-2 * target)).argmin(),
                "nearest": lambda target: memory.nearest(STATE, target),
                "nearest, 5 with 8 actions each": lambda target: memory.nearest(
                    STATE, target, 5, values=[ACTION], horizon=8
                ),
                "estimate": lambda target: memory.estimate(STATE, target, [ACTION]),
            },
            targets,
        )
        medians(
            {
                "dtaidistance": lambda motion: subsequence_alignment(
                    motion, doubles, use_c=True
                ).best_match(),
                "match, the best": lambda motion: memory.match(STATE, motion, 1),
                "match, the best 5": lambda motion: memory.match(STATE, motion, 5),
            },
            motions,
        )


def endings(episodes, db, count=2500):
    times = []
    with RobotMemory(db, embedder=None, durable=False, index=False, collection="endings") as memory:
        for number in range(count):
            session = memory.start_session()["session_id"]
            data = {"observations": episodes[number % len(episodes)][0] + number / count}
            memory.save_perception("Trajectory", "procedural", data, session_id=session)
            began = time.process_time()
            memory.end_session(session)
            times.append(time.process_time() - began)
    for first in (0, count - 100):
        median = np.median(times[first : first + 100]) * 1000
        print(f"end_session, episodes {first + 1:,} to {first + 100:,}: {median:.2f} ms")


def main():
    parts = {"replays": replays, "speed": speed, "endings": endings}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--db", help="an empty store to use, such as a postgresql:// URL")
    arguments = parser.parse_args()
    episodes = episodes_in(arguments.data)
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for name in [arguments.only] if arguments.only else parts:
            parts[name](episodes, arguments.db or Path(folder, f"{name}.db"))


if __name__ == "__main__":
    main()
