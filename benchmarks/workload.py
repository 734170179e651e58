"""The queries and writes of the speed benchmarks, and how they are timed."""

import resource
import time
from pathlib import Path

import numpy as np
from alfred_store import episodes, lessons

from robotmem import OnnxEmbedder

KINDS = ("text", "filtered", "spatial")
QUERIES, WARMING = 500, 20


class Workload:
    """Steps of episodes that no store holds. No text comes twice, so no cache can answer."""

    def __init__(self, data):
        steps = (step for episode in episodes(data)[1] for step in lessons(episode, lap=-1))
        distinct = {step["insight"]: step for step in steps if "spatial" in step["context"]}
        self.steps = list(distinct.values())
        np.random.default_rng(0).shuffle(self.steps)
        self.queries = {k: self.steps[i * QUERIES :][:QUERIES] for i, k in enumerate(KINDS)}
        rest = self.steps[len(KINDS) * QUERIES :]
        self.warming = {kind: rest[i * WARMING :][:WARMING] for i, kind in enumerate(KINDS)}
        self.writes = rest[len(KINDS) * WARMING :]
        texts = [step["insight"] for step in self.steps[: len(KINDS) * (QUERIES + WARMING)]]
        self.vectors = dict(zip(texts, OnnxEmbedder().embed(texts), strict=True))


class Precomputed(OnnxEmbedder):
    """For "search alone": the queries' vectors are at hand, as they are for the peers."""

    def __init__(self, vectors):
        super().__init__()
        self.vectors = vectors

    def embed(self, texts):
        if len(texts) == 1 and texts[0] in self.vectors:
            return self.vectors[texts[0]][None]
        return super().embed(texts)


def options_of(kind, step):
    context, options = step["context"], {}
    if kind == "filtered":
        wanted = {"task.name": context["task"]["name"], "action": context["action"]}
        options["context_filter"] = wanted
    if kind == "spatial":
        target = context["spatial"]["position"]
        options["spatial_sort"] = {"field": "spatial.position", "target": target}
    return options


def recall(memory, kind, step):
    recalled = memory.recall(step["insight"], 10, **options_of(kind, step))
    return [found["id"] for found in recalled["memories"]]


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
