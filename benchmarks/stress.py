"""Many processes, kills and power cuts on one store: is anything lost or doubled?

    python -m benchmarks.stress

The model is a quick stand-in, so the times are the store's alone. The workload and its audit are
those of tests/machines. The exit status is 1 if a promise was broken.
"""

import argparse
import json
import random
import sys
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from tests.machines.power import cut_power
from tests.machines.processes import Child, context
from tests.machines.test_log import write_among_readers
from tests.machines.workload import (
    ACKNOWLEDGED,
    FileLedger,
    Worker,
    audit,
    open_store,
    read_ledger,
    work_until_killed,
)

HOUR = 3600


def work(path, name, calls, barrier):
    barrier.wait(HOUR)
    seconds, log, largest_log = defaultdict(list), Path(f"{path}-wal"), 0
    with open_store(path) as memory, warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        worker = Worker(memory, name, FileLedger(path.parent / f"{name}.ledger"))
        for _ in range(calls):
            started = time.perf_counter()
            kind = worker.step()
            seconds[kind].append(time.perf_counter() - started)
            largest_log = max(largest_log, log.stat().st_size)
    return seconds, largest_log, len(warned)


def audited(path):
    ledgers = {file.stem: read_ledger(file) for file in path.parent.glob("*.ledger")}
    with open_store(path) as memory:
        return {
            "acknowledged writes": sum(ledger.count(ACKNOWLEDGED) for ledger in ledgers.values()),
            "writes in flight at the end": sum(
                ledger[-1] != ACKNOWLEDGED for ledger in ledgers.values()
            ),
            "memories": memory.stats()["memories"],
            "faults": Counter(kind for kind, _ in audit(memory, ledgers)),
        }


def share(path, processes, calls):
    barrier, started = context.Barrier(processes), time.perf_counter()
    children = [
        Child(work, path, f"process {n}", calls // processes, barrier) for n in range(processes)
    ]
    try:
        seconds, logs, warned = zip(*(child.result(HOUR) for child in children), strict=True)
    finally:
        for child in children:
            child.kill()
    elapsed = time.perf_counter() - started
    by_kind = {kind: [s for one in seconds for s in one[kind]] for kind in sorted(seconds[0])}
    return {
        "processes": processes,
        "calls": sum(len(times) for one in seconds for times in one.values()),
        "seconds": round(elapsed, 1),
        "largest log, MB": round(max(logs) / 1e6, 1),
        "purges that could not empty the log": sum(warned),
        "median, 99th percentile and longest, ms": {
            kind: str(np.round(1000 * np.percentile(times, [50, 99, 100]), 1).tolist())
            for kind, times in by_kind.items()
        },
    } | audited(path)


def kill(path, kills, at_once=4):
    """After each few kills, no process is left, so the next ones must recover the file."""
    chance, on_the_way = random.Random(0), Counter()
    for first in range(0, kills, at_once):
        working = context.Semaphore(0)
        names = [f"victim {n}" for n in range(first, min(first + at_once, kills))]
        children = [Child(work_until_killed, path, name, working) for name in names]
        were_working = all(working.acquire(timeout=60) for _ in children)
        for child in children:
            time.sleep(chance.uniform(0, 0.03))
            child.kill()
        assert were_working
        if first % (10 * at_once) == 0:
            on_the_way += audited(path)["faults"]
    figures = audited(path)
    return {"kills": kills} | figures | {"faults": figures["faults"] + on_the_way}


def power(runs, durable):
    audits = [
        one for seed in range(runs) for one in cut_power(220, 0.2, durable=durable, seed=seed)
    ]
    return {
        "cuts": len(audits),
        "faults": Counter(kind for faults in audits for kind in {kind for kind, _ in faults}),
    }


def log(path, writes):
    started = time.perf_counter()
    largest, recalls = write_among_readers(path, writes)
    return {
        "writes": writes,
        "recalls of each reader": recalls,
        "seconds": round(time.perf_counter() - started, 1),
        "largest log, MB": round(largest / 1e6, 1),
        "faults": {"the log passed 64 MB": 1} if largest >= 64e6 else {},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=16)
    parser.add_argument("--calls", type=int, default=100_000, help="0 skips this part")
    parser.add_argument("--kills", type=int, default=200, help="0 skips this part")
    parser.add_argument("--power-runs", type=int, default=4, help="0 skips this part")
    parser.add_argument("--log-writes", type=int, default=50_000, help="0 skips this part")
    arguments = parser.parse_args()

    def faults_of(name, figures):
        print(json.dumps({name: figures}, indent=2), flush=True)
        return set(figures["faults"])

    faults = set()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        if calls := arguments.calls:
            faults |= faults_of("sharing", share(Path(first, "db"), arguments.processes, calls))
        if arguments.kills:
            faults |= faults_of("kills", kill(Path(second, "db"), arguments.kills))
    if writes := arguments.log_writes:
        with tempfile.TemporaryDirectory() as folder:
            faults |= faults_of("the log", log(Path(folder, "db"), writes))
    if runs := arguments.power_runs:
        faults |= faults_of("power cuts", power(runs, durable=True))
        # If this lost nothing, the simulated cut would prove nothing.
        faults |= faults_of("power cuts, durable=False", power(runs, durable=False)) ^ {"lost"}
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
