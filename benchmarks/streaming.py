"""Peak memory of export, import and backup as a store grows, and a round trip of a large payload.

    python -m benchmarks.streaming

Each call runs in a new process. The model is a quick stand-in with MiniLM's 384 dimensions.
Peak memory is the process's whole resident set, which needs Linux.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from robotmem import RobotMemory


class RandomEmbedder:
    name = "random"

    def embed(self, texts):
        return [np.random.default_rng(zlib.crc32(t.encode())).standard_normal(384) for t in texts]


def open_store(path, **options):
    return RobotMemory(path, embedder=RandomEmbedder(), **options)


def grow(path, size):
    """Sessions of 50 memories: 45 lessons and 5 perceptions of 4 kB, one updated, one forgotten."""
    chance = np.random.default_rng(size)
    with open_store(path, durable=False) as memory:
        for episode in range(memory.stats()["sessions"], size // 50):
            session = {"session_id": memory.start_session({"episode": episode})["session_id"]}
            first, second, *_ = memory.learn_many(
                {
                    "insight": f"pushed the cube {step} mm with {chance.integers(40)} N",
                    "context": {"spatial": {"at": chance.random(3)}, "task": {"success": True}},
                }
                | session
                for step in range(45)
            )
            for _ in range(5):
                memory.save_perception("joint angles", data=chance.random(500), **session)
            memory.update(first["memory_id"], "the cube did not move")
            memory.forget(second["memory_id"], "the sensor was loose")


def measure(path, call, *arguments):
    with open_store(path) as memory:
        started = time.perf_counter()
        getattr(memory, call)(*arguments)
        seconds = time.perf_counter() - started
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return f"{peak * 1024 / 1e6:.0f} MB, {seconds:.1f} s"


def in_a_new_process(work, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def report(label, store, folder):
    """Returns the store that the export was imported into."""
    imported, export = folder / f"{label}.db", folder / f"{label}.jsonl"
    figures = {
        "stats": in_a_new_process(measure, store, "stats"),
        "export": in_a_new_process(measure, store, "export", export),
        "import": in_a_new_process(measure, imported, "import_", export),
        "backup": in_a_new_process(measure, store, "backup", folder / "backup" / label),
        "copy": in_a_new_process(measure, store, "copy_to", folder / f"{label} copy.db"),
        "check": in_a_new_process(measure, store, "check"),
    }
    print(f"{label}: store {store.stat().st_size / 1e6:.0f} MB", figures, flush=True)
    with open_store(store) as source, open_store(imported) as target:
        assert source.collections() == target.collections()
    return imported


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--payload-mib", type=int, default=256)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for size in sorted(arguments.sizes):
            grow(folder / "store.db", size)
            report(f"{size:,} memories", folder / "store.db", folder)
        data = np.random.default_rng(0).random(arguments.payload_mib << 17)
        with open_store(folder / "payload.db") as memory:
            memory.save_perception("a long scan", data=data)
        imported = report(f"{arguments.payload_mib} MiB payload", folder / "payload.db", folder)
        with open_store(imported) as memory:
            assert np.array_equal(memory.get(1)["data"], data)


if __name__ == "__main__":
    main()
