"""What a recall costs in Python calls and after a deletion, and what `similar` costs a learn.

    python benchmarks/recall_costs.py DATA WORK [--size 100000]

DATA and WORK are those of speed.py. Times are of the processor, and leave the model out.
"""

import argparse
import multiprocessing
import shutil
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime, timedelta, timezone
from pathlib import Path
from statistics import median
from unittest.mock import patch

from alfred_store import build
from workload import KINDS, Precomputed, Workload, options_of, recall

from robotmem import OnnxEmbedder, RobotMemory
from robotmem.calls import learn

DELETIONS, LEARNED = 5, 200


def cpu_ms(call, *arguments, **options):
    started = time.thread_time()
    call(*arguments, **options)
    return (time.thread_time() - started) * 1000


def python_calls(memory, kind, step):
    """Every frame that is entered, ours or a library's, comprehensions and generators included."""
    calls, options = [], options_of(kind, step)
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(1))
    memory.recall(step["insight"], 10, **options)
    sys.setprofile(None)
    return len(calls)


def add_old(path):
    """In another process, as is the next: a memory that is far older than the rest."""
    then = datetime.now(timezone.utc) - timedelta(days=400)
    with RobotMemory(path, embedder=None, index=False, clock=lambda: then) as memory:
        return memory.learn(f"note {time.time_ns()}")["memory_id"]


def delete(path, how, memory_id):
    with RobotMemory(path, embedder=None, index=False) as memory:
        before = memory.count()
        memory.prune(older_than="300d") if how == "prune" else memory.purge(memory_id)
        assert memory.count() == before - 1


def after_deletions(memory, path, workload):
    """The first recall after one, in usual recalls."""
    steps, figures = iter(workload.queries["text"][100:]), {}
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        for how in ("prune", "purge"):
            usual, first = [], []
            for _ in range(DELETIONS):
                memory_id = other.submit(add_old, path).result()
                usual += [cpu_ms(recall, memory, "text", next(steps)) for _ in range(20)]
                other.submit(delete, path, how, memory_id).result()
                first.append(cpu_ms(recall, memory, "text", next(steps)))
            figures[how] = round(median(first) / median(usual), 1)
    return figures


def with_similar(memory, lessons):
    """The mean learn, in learns that do not look for similar memories. They take turns."""
    times = {True: 0.0, False: 0.0}
    for _ in range(2):  # The first write also saves the accesses of all the recalls before it.
        memory.learn(f"note {time.time_ns()}")
    for start in range(0, len(lessons), 25):
        looks = start % 50 == 0
        with patch.object(learn, "add_similar", learn.add_similar if looks else lambda *_: None):
            times[looks] += sum(
                cpu_ms(memory.learn, **each) for each in lessons[start : start + 25]
            )
    return round(times[True] / times[False], 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds alfred/episodes.jsonl.gz")
    parser.add_argument("work", help="a folder for the stores, which later runs use again")
    parser.add_argument("--size", type=int, default=100_000)
    arguments = parser.parse_args()
    workload = Workload(arguments.data)
    lessons = workload.writes[:LEARNED]
    texts = [lesson["insight"] for lesson in lessons]
    model = Precomputed(
        workload.vectors | dict(zip(texts, OnnxEmbedder().embed(texts), strict=True))
    )
    with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
        path = Path(shutil.copy(build(arguments.data, arguments.work, arguments.size), folder))
        with RobotMemory(path, embedder=model, durable=False) as memory:
            memory.wait_until_ready()
            for kind in KINDS:
                for step in workload.queries[kind][100:]:
                    recall(memory, kind, step)
                calls = [python_calls(memory, kind, step) for step in workload.queries[kind][:100]]
                print(f"Python calls in a {kind} recall: {median(calls):.0f}", flush=True)
            print("A learn with `similar`:", with_similar(memory, lessons), flush=True)
            print("The first recall after a", after_deletions(memory, path, workload))


if __name__ == "__main__":
    main()
