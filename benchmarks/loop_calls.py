"""`nearest` and `estimate` over about 25,000 steps, as a control loop calls them, on one thread.

python benchmarks/loop_calls.py DATA [--only Push-T] [--db URL]

DATA holds pusht.zarr and lerobot/g1-v2.1. Times are medians of CPU time, in bare float32 scans
of the same steps that are timed in between. The targets come from episodes that are not stored.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr
from series import episodes_in
from threadpoolctl import threadpool_limits

from robotmem import RobotMemory

STATE, ACTION, GOOD = "$data.state", "$data.action", {"success": True}
HELD_OUT, ROUNDS, CALLS_A_ROUND = 6, 5, 20
CALLS = {
    "`nearest`": lambda memory, at: memory.nearest(STATE, at),
    "filtered, with 8 actions": lambda memory, at: memory.nearest(
        STATE, at, values=ACTION, horizon=8, context_filter=GOOD
    ),
    "`estimate`": lambda memory, at: memory.estimate(STATE, at, ACTION),
    "filtered": lambda memory, at: memory.estimate(STATE, at, ACTION, context_filter=GOOD),
}


def push_t(data):
    group = zarr.open(data / "pusht.zarr", mode="r")
    ends = group["meta/episode_ends"][:-1]
    columns = (np.split(group[f"data/{name}"][:], ends) for name in ("state", "action"))
    return list(zip(*columns, strict=True))


def walks(width, is_ordered=True):
    random = np.random.default_rng(0)
    states = random.normal(size=(106, 1 if is_ordered else 250, width))
    states = states + random.normal(0, 0.05, (106, 250, width)).cumsum(1)
    return [(each, np.sin(each[:, :2])) for each in states]


SETS = {
    "Push-T": push_t,
    "Push-T in UTM": lambda data: [(s.astype(float) / 100 + 5e6, a) for s, a in push_t(data)],
    "G1": lambda data: episodes_in(data / "lerobot" / "g1-v2.1")[:80],
    "Random walks": lambda data: walks(3),
    "Wide random walks": lambda data: walks(64),
    "Rows in no order": lambda data: walks(12, is_ordered=False),
}


def milliseconds(call, *arguments):
    began = time.thread_time()
    call(*arguments)
    return 1000 * (time.thread_time() - began)


def measure(name, episodes, db):
    stored, random = episodes[:-HELD_OUT], np.random.default_rng(0)
    exact = np.concatenate([states for states, _ in stored]).astype(float)
    unseen = np.concatenate([states for states, _ in episodes[-HELD_OUT:]])
    rows = exact.astype(np.float32)
    squares, scans = np.einsum("ij,ij->i", rows, rows), []

    def scan(target):
        return (squares + rows @ (-2 * target)).argmin()

    def in_scans(call, before=lambda: None):
        times, own = [], []
        for targets in random.choice(unseen, (ROUNDS, CALLS_A_ROUND)):
            own += [milliseconds(scan, target) for target in targets.astype(np.float32)]
            times += [(before(), milliseconds(call, memory, target))[1] for target in targets]
        scans.extend(own)
        return f"{np.median(times) / np.median(own):.1f}"

    def save(states, actions, success=True):
        data = {"state": states, "action": actions}
        memory.save_perception("A try", "procedural", data, context={"success": success})

    with RobotMemory(db, embedder=None, durable=False, collection=name) as memory:
        for number, episode in enumerate(stored):
            save(*episode, number % 3 > 0)
        memory.wait_until_ready()
        cells = list(map(in_scans, CALLS.values()))
        for target in unseen[::50]:
            least = np.linalg.norm(exact - target, axis=1).min()
            assert np.isclose(memory.nearest(STATE, target)["distances"].item(), least, 1e-12, 0)
        both = CALLS["`nearest`"], CALLS["`estimate`"]
        cells += [in_scans(call, lambda: memory.learn(f"note {random.random()}")) for call in both]
        save(*episodes[-1])
        renewal = milliseconds(both[1], memory, unseen[0])
        cells += [in_scans(call, lambda: save(unseen[:1], stored[0][1][:1])) for call in both]
    shape = f"{name}, {len(rows):,} of {rows.shape[1]}"
    print(f"| {shape} | {np.median(scans):.3f} ms | {' | '.join(cells)} | {renewal:.0f} ms |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=SETS, nargs="+")
    parser.add_argument("--db", help="an empty store to use, such as a postgresql:// URL")
    arguments = parser.parse_args()
    writes = "after a `learn`", "after a new step"
    columns = ["Steps", "A scan", *CALLS]
    columns += [f"`{call}` {write}" for write in writes for call in ("nearest", "estimate")]
    columns.append("The first `estimate` after a new episode")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        for name in arguments.only or SETS:
            measure(name, SETS[name](arguments.data), arguments.db or Path(folder, f"{name}.db"))


if __name__ == "__main__":
    main()
