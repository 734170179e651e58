"""`summarize`, `table` and `estimate` over ALFRED's steps, warm and on first use.

python benchmarks/evidence.py DATA WORK [--size 100000]
"""

import argparse
import time
from functools import partial

import numpy as np
from alfred_store import build

from robotmem import RobotMemory

PATHS = ["task.name", "task.success", "action", "spatial.position", "$session.goal"]


def milliseconds(call):
    started = time.perf_counter()
    call()
    return (time.perf_counter() - started) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("work")
    parser.add_argument("--size", type=int, default=100_000)
    options = parser.parse_args()
    path, chance = build(options.data, options.work, options.size), np.random.default_rng(0)
    with RobotMemory(path, embedder=None) as memory:
        memory.wait_until_ready()
        summarize = partial(memory.summarize, "task.success", by="action")
        calls = {
            "`summarize`, by one path": summarize,
            "The same with a half-life": partial(summarize, half_life="1h"),
            "`table` of five paths": partial(memory.table, PATHS),
            "`estimate`, one target": lambda: memory.estimate(
                "spatial.position", [chance.uniform(-1, 1, 3)], ["spatial.position.0"]
            ),
        }
        print("| | First use, ms | Median of 30, ms |\n|---|---|---|")
        for name, call in calls.items():
            first, *warm = (milliseconds(call) for _ in range(31))
            print(f"| {name} | {first:,.0f} | {np.median(warm):.1f} |")


if __name__ == "__main__":
    main()
