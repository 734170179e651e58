"""Recall and write speed at scale, against peers, our SQLite path and a bare numpy scan.

    pip install zvec chromadb lancedb matplotlib
    python benchmarks/speed.py DATA WORK --json speed.json --plot speed.png

Each contender has a process of its own on one core. They take turns, a few queries at a time, so
that whatever slows the machine slows them all. `--quick` only races the search alone against tuned
Zvec, and measures agreement. DATA may be a file of other texts, as alfred_store.py explains.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import json
import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
from alfred_store import build
from peers import Chroma, LanceDB, TunedZvec, Zvec, fields_of
from starts import starts
from workload import KINDS, Precomputed, Workload, peak_megabytes, recall, spread, timed

from robotmem import OnnxEmbedder, RobotMemory

TURN = 50


class Clock:
    """The system's clock, with pauses that take no time."""

    skipped = timedelta()

    def __call__(self):
        return datetime.now(timezone.utc) + self.skipped

    def advance(self, **span):
        self.skipped += timedelta(**span)


class Ours:
    """With `writes`, a lesson is learned before every second recall, and ten are an episode."""

    kinds = KINDS

    def __init__(self, workload, path, embeds, writes):
        self.clock, self.times = Clock(), {"learn": [], "end_session": []}
        embedder = "default" if embeds else Precomputed(workload.vectors)
        self.memory = RobotMemory(path, embedder=embedder, clock=self.clock)
        self.memory.wait_until_ready()
        self.writes = iter(workload.writes) if writes else None
        self.session_id = self.memory.start_session()["session_id"]

    def search(self, kind, step, number):
        memory = self.memory
        if self.writes and number % 2 == 0:
            lesson = next(self.writes) | {"session_id": self.session_id}
            self.times["learn"].append(timed(lambda: memory.learn(**lesson)))
        if self.writes and number % 20 == 0:
            self.times["end_session"].append(timed(memory.end_session, self.session_id))
            self.session_id = memory.start_session()["session_id"]
        return timed(recall, memory, kind, step)

    def figures(self):
        if not self.writes:
            return {"peak_mb": peak_megabytes()}
        batch = [next(self.writes) for _ in range(500)]
        (model := OnnxEmbedder()).embed(["robot"])
        alone = timed(model.embed, [lesson["insight"] for lesson in batch])
        return {key: spread(times) for key, times in self.times.items()} | {
            "learn_many_share_of_model_rate": alone / timed(self.memory.learn_many, batch),
            "end_session_after_a_pause": self.after_pauses(),
        }

    def after_pauses(self):
        """Episodes three days apart, so that each `end_session` lowers nearly every memory."""
        times = []
        for _ in range(10):
            self.clock.advance(days=3)
            session_id = self.memory.start_session()["session_id"]
            self.memory.learn(**next(self.writes), session_id=session_id)
            times.append(timed(self.memory.end_session, session_id))
        return spread(times)


class Theirs:
    """Without writes, which is a peer's best case."""

    kinds = ("text", "filtered")

    def __init__(self, workload, store):
        self.vectors, self.store = workload.vectors, store
        store.open()

    def search(self, kind, step, number):
        wanted, text = fields_of(step) if kind == "filtered" else None, step["insight"]
        return timed(self.store.search, self.store.prepared(text), self.vectors[text], wanted)

    def figures(self):
        return {"peak_mb": peak_megabytes(), "disk_mb": self.store.file_bytes() / 2**20}


class BareScan:
    kinds = ("text",)

    def __init__(self, workload, size):
        self.vectors = np.random.default_rng(0).random((size, 384), np.float32)

    def search(self, kind, step, number):
        return timed(np.matmul, self.vectors, self.vectors[number])

    def figures(self):
        return {}


def enter(kind_of_contender, workload, *arguments):
    """In the contender's own process, as are the next two."""
    global contender
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    contender = kind_of_contender(workload, *arguments)
    for kind in contender.kinds:
        for step in workload.warming[kind]:
            contender.search(kind, step, 1)
    return contender.kinds


def take_turn(kind, steps):
    """Slow ones are cut short after a second."""
    times = []
    for number, step in enumerate(steps):
        if sum(times) < 1000:
            times.append(contender.search(kind, step, number))
    return times


def last_figures():
    return contender.figures()


def race(workload, entries):
    with ExitStack() as stack:
        pools = {name: stack.enter_context(own_process()) for name in entries}
        times = {
            name: {kind: [] for kind in pools[name].submit(enter, who, workload, *rest).result()}
            for name, (who, *rest) in entries.items()
        }
        for kind, steps in workload.queries.items():
            for start in range(0, len(steps), TURN):
                for name in (name for name in entries if kind in times[name]):
                    turn = pools[name].submit(take_turn, kind, steps[start : start + TURN])
                    times[name][kind] += turn.result()
        return {
            name: {kind: spread(found) for kind, found in times[name].items()}
            | pools[name].submit(last_figures).result()
            for name in entries
        }


def sqlite_path(path, workload, count):
    """It scores every memory exactly, so it also measures the index's agreement."""
    options = {"embedder": Precomputed(workload.vectors), "read_only": True}
    exact, indexed = RobotMemory(path, index=False, **options), RobotMemory(path, **options)
    indexed.wait_until_ready()
    figures = {"agreement": {}}
    for kind, steps in workload.queries.items():
        times, shares = [], []
        for step in steps[:count]:
            started = time.perf_counter()
            true = set(recall(exact, kind, step))
            times.append((time.perf_counter() - started) * 1000)
            found = set(recall(indexed, kind, step))
            shares.append(len(true & found) / len(true) if true else float(not found))
        figures[kind], figures["agreement"][kind] = spread(times), float(np.mean(shares))
    return figures


def own_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def apart(function, *arguments):
    with own_process() as pool:
        return pool.submit(function, *arguments).result()


def measure(data, work, size, workload, peers, quick):
    built, folder = apart(build, data, work, size), Path(work) / "measured"
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "quiet").mkdir(parents=True)
    path = Path(shutil.copy(built, folder / "quiet"))
    figures = {} if quick else {"starts": starts(path, workload)}
    figures["index=False"] = apart(sqlite_path, path, workload, 15 if size > 100_000 else 100)

    def copy(name):
        return shutil.copytree(path.parent, folder / name) / path.name

    entries = {"robotmem": (Ours, path, False, False)}
    if not quick:
        entries["bare scan"] = BareScan, size
        entries["robotmem, whole recall"] = Ours, copy("whole"), True, True
        entries["robotmem, with writes"] = Ours, copy("busy"), False, True
    entries |= {peer.name: (Theirs, peer(apart(peer.built, data, work, size))) for peer in peers}
    os.sync()
    figures |= race(workload, entries)
    ours, theirs = figures["robotmem"], figures[TunedZvec.name]
    figures["against tuned Zvec"] = {
        k: theirs[k]["median"] / ours[k]["median"] for k in Theirs.kinds
    }
    shutil.rmtree(folder)
    return figures


def plot(results, path):
    import matplotlib.pyplot as plt

    styles = {
        "robotmem, whole recall": {"color": "#0b6bcb", "linewidth": 2.5},
        "robotmem": {"color": "#0b6bcb", "linestyle": "--"},
        "Zvec": {"color": "#c2255c", "linestyle": "--"},
        "Zvec, tuned": {"color": "#f0a3bf", "linestyle": "--"},
        "Chroma": {"color": "#d9730d", "linestyle": "--"},
        "LanceDB": {"color": "#2e8b57", "linestyle": "--"},
        "index=False": {"color": "#8a63d2", "linestyle": "--"},
        "bare scan": {"color": "#666666", "linestyle": ":"},
    }
    figure, axes = plt.subplots(1, 3, figsize=(11, 4), sharey=True, layout="constrained")
    for axis, kind in zip(axes, KINDS, strict=True):
        for name, style in styles.items():
            key = "text" if name == "bare scan" else kind
            known = {s: r[name][key] for s, r in results.items() if key in r.get(name, {})}
            medians = [times["median"] for times in known.values()]
            axis.loglog(list(known), medians, marker="o", markersize=4, label=name, **style)
        axis.set(title=f"{kind.capitalize()} recall", xlabel="memories")
        axis.set_xticks(list(results), [f"{size:,}" for size in results])
        axis.yaxis.set_major_formatter("{x:g}")
        axis.grid(alpha=0.25)
    axes[0].set_ylabel("median, ms (dashed: without embedding)")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=120)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds alfred/episodes.jsonl.gz")
    parser.add_argument("work", help="a folder for the stores, which later runs use again")
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument(
        "--chroma-up-to", type=int, default=1_000_000, metavar="SIZE", help="it is slow to build"
    )
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--json", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    workload, results = Workload(arguments.data), {}
    for size in arguments.sizes:
        peers = [Zvec, TunedZvec, LanceDB] + [Chroma] * (size <= arguments.chroma_up_to)
        peers = [TunedZvec] if arguments.quick else peers
        results[size] = measure(
            arguments.data, arguments.work, size, workload, peers, arguments.quick
        )
        for name, figures in results[size].items():
            rounded = json.loads(json.dumps(figures), parse_float=lambda x: round(float(x), 3))
            print(f"{size:>9,}  {name:<23} {rounded}", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
