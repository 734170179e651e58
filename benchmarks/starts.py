"""What new processes pay: until they recall at full speed, and in memory. speed.py runs this."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from workload import KINDS, options_of

WORKERS = 8
# It prints the time at which each recall had answered, and ends when its input does.
SCRIPT = """
import json, sys, time, robotmem
memory, ends = robotmem.RobotMemory(sys.argv[1], read_only=True), []
for query, options in json.loads(sys.stdin.readline()):
    memory.recall(query, 10, **options)
    ends.append(time.time())
print(json.dumps(ends), flush=True)
sys.stdin.read()
memory.wait_until_ready(model=False)
memory.close()
"""


def started(path, recalls):
    command = [sys.executable, "-c", SCRIPT, str(path)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    print(json.dumps(recalls), file=process.stdin, flush=True)
    return process


def run(path, recalls):
    """Seconds from the start of Python to each answer, and last to its exit."""
    start = time.time()
    output, _ = started(path, recalls).communicate()
    return [end - start for end in (*json.loads(output), time.time())]


def proportional_megabytes(process):
    """A page that n processes share counts for each as one n-th."""
    text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
    return int(text.split("\nPss:")[1].split()[0]) / 1024


def drop_from_the_cache(folder):
    os.sync()
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def starts(path, workload):
    """`path` has no saved index yet, and has one afterwards."""

    def recalls(kind, count):
        return [(s["insight"], options_of(kind, s)) for s in workload.queries[kind][:count]]

    answer, end = run(path, recalls("text", 1))
    figures = {"without_index_s": answer, "building_index_s": end - answer}
    plain, filtered, _ = run(path, recalls("text", 1) + recalls("filtered", 1))
    figures["first_use_of_a_path_s"] = (filtered - plain) / 2
    run(path, recalls("spatial", 1))
    runs = [run(path, recalls("filtered", 11)) for _ in range(7)]
    figures["first_filtered_recall_s"] = median(ends[0] for ends in runs)
    figures["each_of_the_next_ten_ms"] = median(100 * (ends[10] - ends[0]) for ends in runs)
    sizes = {each.name: each.stat().st_size / 2**20 for each in path.parent.iterdir()}
    figures |= {"store_mb": sizes.pop(path.name), "index_mb": sum(sizes.values())}
    if sys.platform == "linux":
        drop_from_the_cache(path.parent)
        figures["the_same_from_the_disk_s"] = run(path, recalls("filtered", 1))[0]
        work = [each for kind in KINDS for each in recalls(kind, 40)]
        workers = [started(path, work) for _ in range(WORKERS)]
        for worker in workers:
            worker.stdout.readline()
        figures["eight_workers_mb"] = sum(map(proportional_megabytes, workers))
        for worker in workers:
            worker.communicate()
    return figures
