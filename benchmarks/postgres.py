"""A fleet on PostgreSQL: warm recall against SQLite's, and writes a second.

    python benchmarks/postgres.py DATA WORK $(python scripts/postgres.py start)

It copies a store of ALFRED's steps into a new schema of that database, and drops it at the end.
docs/benchmarks.md gives the figures.
"""

import argparse
import itertools
import json
import multiprocessing
import shutil
import statistics
import tempfile
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psycopg
from alfred_store import SavedEmbeddings, build, laps
from workload import KINDS, Workload, recall, timed

from robotmem import RobotMemory

CLIENTS = (1, 4, 16)


def recall_times(stores, workload):
    """Median ms by kind and store. The stores take turns, so noise falls on both alike."""
    memories = {name: RobotMemory(db) for name, db in stores.items()}
    figures, writes = {}, iter(workload.writes)
    for name, memory in memories.items():
        figures[f"load_s {name}"] = timed(memory.wait_until_ready) / 1000
        for kind in KINDS:
            recall(memory, kind, workload.writes[-1])
    for kind, steps in workload.queries.items():
        half = len(steps) // 2
        for label, queries in [("quiet", steps[:half]), ("after a write", steps[half:])]:
            times = {name: [] for name in memories}
            for step in queries:
                lesson = next(writes)
                for name, memory in memories.items():
                    if label != "quiet":
                        memory.learn(**lesson)
                    times[name].append(timed(recall, memory, kind, step))
            medians = {name: statistics.median(found) for name, found in times.items()}
            figures[f"{kind}, {label}"] = medians | {
                "ratio": medians["postgres"] / medians["sqlite"]
            }
    for memory in memories.values():
        memory.close()
    return figures


def write_for(url, embedder, lessons, seconds, start):
    """One robot. Its vectors are at hand, as its own computer would be making them."""
    with RobotMemory(url, embedder=embedder, index=False) as memory:
        session_id = memory.start_session()["session_id"]
        start.wait()
        deadline, processor, times = time.perf_counter() + seconds, time.process_time(), []
        for lesson in itertools.cycle(lessons):
            context = lesson["context"] | {"run": session_id, "step": len(times)}
            times.append(timed(learn, memory, lesson["insight"], context, session_id))
            if time.perf_counter() > deadline:
                break
        return times, time.process_time() - processor


def learn(memory, insight, context, session_id):
    if memory.learn(insight, context, session_id=session_id)["status"] != "created":
        raise SystemExit("Expected each write to make a new memory, found a duplicate.")


class Known:
    """The default model's vectors for a few texts, small enough to hand to each client."""

    def __init__(self, model, texts):
        self.name = model.name
        self.vectors = dict(zip(texts, model.embed(texts), strict=True))

    def embed(self, texts):
        return [self.vectors[text] for text in texts]


def write_rates(url, data, work, seconds):
    lessons = [step for _, steps in itertools.islice(laps(data), 500) for step in steps]
    embedder = Known(SavedEmbeddings(data, work), [lesson["insight"] for lesson in lessons])
    spawn = multiprocessing.get_context("spawn")
    figures = {}
    for clients in CLIENTS:
        with spawn.Manager() as manager, ProcessPoolExecutor(clients, spawn) as pool:
            start = manager.Barrier(clients)
            jobs = [
                pool.submit(write_for, url, embedder, lessons, seconds, start)
                for _ in range(clients)
            ]
            results = [job.result() for job in jobs]
        times = [each for found, _ in results for each in found]
        figures[clients] = {
            "per_second": len(times) / seconds,
            "median_ms": statistics.median(times),
            "client_cpu_ms": 1000 * sum(cpu for _, cpu in results) / len(times),
        }
    return figures


def measure(data, work, url, size, seconds):
    with tempfile.TemporaryDirectory(dir=work) as folder:
        file = shutil.copy(build(data, work, size), Path(folder) / "robot.db")
        with RobotMemory(file, embedder=None, index=False) as memory:
            yield "copy_s", timed(memory.copy_to, url) / 1000
        with RobotMemory(url, embedder=None, index=False) as fleet:
            fleet.compact()
            yield "bytes_per_memory", fleet.stats()["size_bytes"] / size
        yield from recall_times({"sqlite": file, "postgres": url}, Workload(data)).items()
    for clients, figures in write_rates(url, data, work, seconds).items():
        yield f"learn, {clients} clients", figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds alfred/episodes.jsonl.gz")
    parser.add_argument("work", help="a folder for the SQLite stores")
    parser.add_argument("server", help="a postgresql:// URL")
    parser.add_argument("--size", type=int, default=100_000)
    parser.add_argument("--seconds", type=float, default=10, help="of writing, for each count")
    asked = parser.parse_args()
    Path(asked.work).mkdir(parents=True, exist_ok=True)
    schema = f"benchmark_{uuid.uuid4().hex}"
    url = f"{asked.server}{'&' if '?' in asked.server else '?'}schema={schema}"
    try:
        for name, figure in measure(asked.data, asked.work, url, asked.size, asked.seconds):
            rounded = json.loads(json.dumps(figure), parse_float=lambda text: round(float(text), 2))
            print(f"{name:28}{rounded}", flush=True)
    finally:
        with psycopg.connect(asked.server, autocommit=True) as admin:
            admin.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


if __name__ == "__main__":
    main()
