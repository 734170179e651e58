"""What camera frames cost in a store: room, and the CPU time to save and to read them.

    python -m benchmarks.cameras VIDEO.mp4

It takes the video's first 100 frames, as they are and at every fifth pixel.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from robotmem import RobotMemory, read_video


def milliseconds(call, clock=time.process_time):
    started = clock()
    call()
    return 1000 * (clock() - started)


def report(frames, path):
    with RobotMemory(path, embedder=None) as memory:
        saves = [milliseconds(lambda: memory.save_perception("a", data=frames)) for _ in range(5)]
        gets = [milliseconds(lambda: memory.get(1)) for _ in range(5)]
        assert np.array_equal(memory.get(1)["data"], frames)
        smaller = 5 * frames.nbytes / memory.compact()["bytes_after"]
        with memory.recorder() as recorder:
            calls = [
                milliseconds(lambda: recorder.save_perception("a", data=frames), time.thread_time)
                for _ in range(5)
            ]
    save, get, call = map(statistics.median, (saves, gets, calls))
    print(
        f"{frames.shape}: {smaller:.1f} times smaller, save {save:.0f} ms, get {get:.0f} ms, "
        f"a recorder's call {call:.1f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    frames = read_video(parser.parse_args().video)[:100]
    with tempfile.TemporaryDirectory() as folder:
        for step in (1, 5):
            report(frames[:, ::step, ::step].copy(), Path(folder, f"{step}.db"))


if __name__ == "__main__":
    main()
