"""Does the frame that looks most alike show the robot in a like pose? And in other light?

python benchmarks/frames.py DATA

DATA is the LeRobot data set of github.com/YifanTian07/G1-policy-train (MIT), with some of its
videos. It needs pyarrow, av, torch and transformers.
"""

import argparse
import runpy
import time
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet
from threadpoolctl import threadpool_limits

from robotmem import RobotMemory

DinoV2 = runpy.run_path(f"{Path(__file__).parents[1]}/examples/dinov2.py")["DinoV2"]

EVERY = 5
CHANGES = {
    "as recorded": lambda frames: frames,
    "half as bright": lambda frames: frames // 2,
    "1.6 times as bright": lambda frames: np.minimum(frames * np.float32(1.6), 255).astype(
        np.uint8
    ),
    "15% cut off the top and left": lambda frames: frames[:, 72:, 96:],
}


def films_in(folder):
    """Some frames of each video, and the joints at those."""
    for path in sorted(folder.glob("videos/*/*/*.mp4")):
        table = pyarrow.parquet.read_table(next(folder.glob(f"data/*/{path.stem}.parquet")))
        with av.open(str(path)) as video:
            some = islice(video.decode(video=0), 0, None, EVERY)
            frames = np.stack([frame.to_ndarray(format="rgb24") for frame in some])
        yield frames, np.array(table["observation.state"].to_pylist())[::EVERY]


def controls(films):
    gaps = []
    for number, (_, joints) in enumerate(films):
        others = np.concatenate([film[1] for film in films[:number] + films[number + 1 :]])
        gaps += list(np.linalg.norm(joints[::2, None] - others, axis=2))
    count = sum(len(joints) for _, joints in films)
    print(f"{count} frames of {len(films)} videos, {len(gaps)} of them asked for")
    print(f"a random frame: {np.mean([each.mean() for each in gaps]):.2f}")
    print(f"the best frame: {np.mean([each.min() for each in gaps]):.2f}")


def measure(name, encoder, films):
    with RobotMemory(":memory:", embedder=None, frame_encoder=encoder) as memory:
        for number, (frames, joints) in enumerate(films):
            data = {"camera": frames, "joints": joints}
            memory.save_perception("Trajectory", "procedural", data, context={"film": number})
        began = time.process_time()
        memory.nearest("$data.camera", films[0][0][0])
        each = (time.process_time() - began) / sum(len(frames) for frames, _ in films)
        print(f"{name}: {each * 1000:.1f} ms a frame")
        for change, changed in CHANGES.items():
            gaps = []
            for number, (frames, joints) in enumerate(films):
                found = memory.nearest(
                    "$data.camera",
                    changed(frames[::2]),
                    values=["$data.joints"],
                    context_filter={"film": {"$ne": number}},
                )
                there = found["values"]["$data.joints"][:, 0]
                gaps += list(np.linalg.norm(there - joints[::2], axis=1))
            print(f"  {change}: {np.mean(gaps):.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    films = list(films_in(parser.parse_args().data))
    controls(films)
    with threadpool_limits(1):
        measure("thumbnails", None, films)
        measure("DINOv2-small", DinoV2(), films)


if __name__ == "__main__":
    main()
