"""Recall and write speed at scale, against peers, our SQLite path and a bare numpy scan.

    pip install chromadb lancedb matplotlib
    python benchmarks/speed.py DATA WORK --json speed.json --plot speed.png

Each contender runs in a process of its own, so that its memory and load time are its own.
"""

import os

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import argparse
import json
import multiprocessing
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
from alfred_store import build, episodes, lessons
from peers import Chroma, LanceDB, batch_of, fields_of

from robotmem import OnnxEmbedder, RobotMemory

KINDS = ("text", "filtered", "spatial")
QUERIES = 500


class Workload:
    """Steps of episodes that no store holds. No text comes twice, so no cache can answer."""

    def __init__(self, data):
        steps = (step for episode in episodes(data)[1] for step in lessons(episode, lap=-1))
        distinct = {step["insight"]: step for step in steps if "spatial" in step["context"]}
        self.steps = list(distinct.values())
        np.random.default_rng(0).shuffle(self.steps)
        self.queries = {k: self.steps[i * QUERIES :][:QUERIES] for i, k in enumerate(KINDS)}
        self.writes = self.steps[len(KINDS) * QUERIES :]
        texts = [step["insight"] for step in self.steps[: len(KINDS) * QUERIES]]
        self.vectors = dict(zip(texts, OnnxEmbedder().embed(texts), strict=True))


class Clock:
    """The system's clock, with pauses that take no time."""

    skipped = timedelta()

    def __call__(self):
        return datetime.now(timezone.utc) + self.skipped

    def advance(self, **span):
        self.skipped += timedelta(**span)


class Precomputed(OnnxEmbedder):
    """For "search alone": the queries' vectors are at hand, as they are for the peers."""

    def __init__(self, vectors):
        super().__init__()
        self.vectors = vectors

    def embed(self, texts):
        if len(texts) == 1 and texts[0] in self.vectors:
            return self.vectors[texts[0]][None]
        return super().embed(texts)


def recall(memory, kind, step):
    context, options = step["context"], {}
    if kind == "filtered":
        wanted = {"task.name": context["task"]["name"], "action": context["action"]}
        options["context_filter"] = wanted
    if kind == "spatial":
        target = context["spatial"]["position"]
        options["spatial_sort"] = {"field": "spatial.position", "target": target}
    return [found["id"] for found in memory.recall(step["insight"], 10, **options)["memories"]]


def timed(call, *arguments):
    started = time.perf_counter()
    call(*arguments)
    return (time.perf_counter() - started) * 1000


def spread(times):
    return {"median": float(np.median(times)), "p99": float(np.percentile(times, 99))}


def peak_megabytes():
    status = Path("/proc/self/status")
    if status.exists():  # Unlike getrusage's, this peak is not inherited from the parent.
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def with_writes_between(memory, workload, writes):
    """A lesson is learned before every second recall, and every tenth ends an episode."""
    times = {key: [] for key in (*KINDS, "learn", "end_session")}
    session_id = memory.start_session()["session_id"]
    for kind, steps in workload.queries.items():
        for number, step in enumerate(steps):
            if number % 2 == 0:
                lesson = next(writes) | {"session_id": session_id}
                times["learn"].append(timed(lambda lesson=lesson: memory.learn(**lesson)))
            if number % 20 == 0:
                times["end_session"].append(timed(memory.end_session, session_id))
                session_id = memory.start_session()["session_id"]
            times[kind].append(timed(recall, memory, kind, step))
    return {key: spread(found) for key, found in times.items()}


def after_pauses(memory, clock, writes):
    """Episodes three days apart, so that each `end_session` lowers nearly every memory."""
    times = []
    for _ in range(10):
        clock.advance(days=3)
        session_id = memory.start_session()["session_id"]
        memory.learn(**next(writes), session_id=session_id)
        times.append(timed(memory.end_session, session_id))
    return spread(times)


def ours(path, workload, search_alone):
    started, clock = time.perf_counter(), Clock()
    embedder = Precomputed(workload.vectors) if search_alone else "default"
    with RobotMemory(path, embedder=embedder, clock=clock) as memory:
        memory.wait_until_ready()
        figures = {"load_s": time.perf_counter() - started}
        writes = iter(workload.writes[len(workload.writes) // 2 * search_alone :])
        figures["first_use_of_paths_s"] = sum(
            timed(recall, memory, kind, next(writes)) / 1000 for kind in KINDS
        )
        figures |= with_writes_between(memory, workload, writes)
        if not search_alone:
            batch = [next(writes) for _ in range(500)]
            alone = timed(OnnxEmbedder().embed, [lesson["insight"] for lesson in batch])
            figures["learn_many_share_of_embedder_rate"] = alone / timed(memory.learn_many, batch)
            figures["end_session_after_a_pause"] = after_pauses(memory, clock, writes)
    return figures | {"memory_mb": peak_megabytes(), "file_mb": path.stat().st_size / 2**20}


def ours_without_writes(path, workload):
    with RobotMemory(path, embedder=Precomputed(workload.vectors)) as memory:
        memory.wait_until_ready()
        for kind in KINDS:
            recall(memory, kind, workload.writes[0])
        return {
            kind: spread([timed(recall, memory, kind, step) for step in steps])
            for kind, steps in workload.queries.items()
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


def peer(store, workload, count):
    """Its figures with no writes, and then with one before every second search."""
    started = time.perf_counter()
    store.open()

    def search(kind, step):
        wanted = fields_of(step) if kind == "filtered" else None
        store.search(step["insight"], workload.vectors[step["insight"]], wanted)

    def searches(kind, writes):
        for step in workload.queries["spatial"][:20]:
            search(kind, step)
        times = []
        for number, step in enumerate(workload.queries[kind][:count]):
            if writes and number % 2 == 0:
                store.add(*batch_of([next(writes)], OnnxEmbedder()))
            times.append(timed(search, kind, step))
        return spread(times)

    search("text", workload.queries["spatial"][0])
    quiet = {"load_s": time.perf_counter() - started}
    quiet |= {kind: searches(kind, None) for kind in ("text", "filtered")}
    quiet |= {"memory_mb": peak_megabytes(), "file_mb": store.file_bytes() / 2**20}
    writes = iter(workload.writes)
    busy = {kind: searches(kind, writes) for kind in ("text", "filtered")}
    return {f"{store.name}, no writes": quiet, store.name: busy}


def bare_scan(size):
    vectors = np.random.default_rng(0).random((size, 384), np.float32)
    return {"text": spread([timed(np.matmul, vectors, vectors[i]) for i in range(100)])}


def new_process(path):
    def seconds(script):
        command = [sys.executable, "-c", script, str(path)]
        return float(np.median([timed(subprocess.check_call, command) for _ in range(5)])) / 1000

    first_recall = "import sys, robotmem; robotmem.RobotMemory(sys.argv[1]).recall('take the mug')"
    return {
        "import_s": seconds("import robotmem"),
        "import_everything_s": seconds("from robotmem import RobotMemory"),
        "first_recall_s": seconds(first_recall),
    }


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(data, work, size, workload, peers):
    built, path = apart(build, data, work, size), Path(work) / "measured.db"

    def on_a_copy(function, *arguments):
        shutil.copyfile(built, path)
        os.sync()
        return apart(function, path, workload, *arguments)

    figures = {
        "bare scan": apart(bare_scan, size),
        "robotmem, whole recall": on_a_copy(ours, False),
        "robotmem, search alone": on_a_copy(ours, True),
        "robotmem, no writes": on_a_copy(ours_without_writes),
        "SQLite path": apart(sqlite_path, path, workload, 30 if size > 100_000 else 100),
        "new process": new_process(path),
    }
    path.unlink()
    for kind_of_peer in peers:
        with tempfile.TemporaryDirectory(dir=work) as folder:
            shutil.copytree(apart(kind_of_peer.built, data, work, size), folder, dirs_exist_ok=True)
            os.sync()
            store = kind_of_peer(Path(folder))
            figures |= apart(peer, store, workload, 60 if size > 100_000 else 200)
    return figures


def plot(results, path):
    import matplotlib.pyplot as plt

    styles = {
        "robotmem, whole recall": {"color": "#0b6bcb", "linewidth": 2.5},
        "robotmem, search alone": {"color": "#0b6bcb", "linestyle": "--"},
        "Chroma": {"color": "#d9730d", "linestyle": "--"},
        "LanceDB": {"color": "#2e8b57", "linestyle": "--"},
        "LanceDB, no writes": {"color": "#8fc9a8", "linestyle": "--"},
        "SQLite path": {"color": "#8a63d2", "linestyle": "--"},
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
    parser.add_argument("--json", type=Path)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    workload, results = Workload(arguments.data), {}
    for size in arguments.sizes:
        peers = (Chroma, LanceDB) if size <= arguments.chroma_up_to else (LanceDB,)
        results[size] = measure(arguments.data, arguments.work, size, workload, peers)
        for name, figures in results[size].items():
            rounded = json.loads(json.dumps(figures), parse_float=lambda x: round(float(x), 3))
            print(f"{size:>9,}  {name:<23} {rounded}", flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=1))
    if arguments.plot:
        plot(results, arguments.plot)


if __name__ == "__main__":
    main()
