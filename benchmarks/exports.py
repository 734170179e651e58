"""The memory that exports and LeRobot imports take, at one size and at ten times that.

python -m benchmarks.exports [--episodes 40] [--seconds 10]

An episode is 200 steps of 14 joints, with a video of 96 x 128. The bag is one long recording of a
raw camera of 240 x 320 at 15 Hz and joints at 100 Hz. Each call is a process of its own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from robotmem import RobotMemory, as_video

CALL = """
import json, re, sys, time, robotmem
with robotmem.RobotMemory(sys.argv[1], embedder=None, index=False) as memory:
    began = time.process_time()
    getattr(memory, sys.argv[2])(sys.argv[3], **json.loads(sys.argv[4]))
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{peak / 1000:.0f} | {time.process_time() - began:.1f}")
"""
COLUMNS = {"observation.images.eye": "$data./camera.data", "action": "$data./joints.position"}
random = np.random.default_rng(0)


def scene(height, width):
    return random.integers(0, 256, (height // 8, width // 8, 3), "u1").repeat(8, 0).repeat(8, 1)


def record(db, episodes):
    image = scene(96, 128)
    video = as_video([np.roll(image, step, 1) for step in range(201)], 30)
    with RobotMemory(db, embedder=None) as memory:
        for _ in range(episodes):
            angles = random.normal(size=(201, 14)).cumsum(0).astype("f4")
            data = {"observations": {"state": angles, "eye": video}, "actions": angles[1:]}
            memory.save_perception("Wave", "procedural", data)


def write_bag(path, seconds):
    store, image = get_typestore(Stores.LATEST), scene(240, 320)
    types, names = store.types, [f"joint_{number}" for number in range(14)]
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](0, 0), "")
    picture, joints = "sensor_msgs/msg/Image", "sensor_msgs/msg/JointState"
    with rosbag2.Writer(path, version=9) as writer:
        camera = writer.add_connection("/camera", picture, typestore=store)
        arm = writer.add_connection("/joints", joints, typestore=store)
        for step in range(15 * seconds):
            message = types[picture](
                header, 240, 320, "rgb8", 0, 960, np.roll(image, step, 1).ravel()
            )
            writer.write(camera, step * 10**9 // 15, store.serialize_cdr(message, picture))
        for step in range(100 * seconds):
            message = types[joints](header, names, *random.normal(size=(3, 14)))
            writer.write(arm, step * 10**7, store.serialize_cdr(message, joints))


def measure(title, size, db, call, path, **options):
    command = [sys.executable, "-W", "ignore", "-c", CALL, db, call, path, json.dumps(options)]
    print(
        f"| {title} | {size} | {subprocess.check_output(command, text=True).strip()} |", flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=40)
    parser.add_argument("--seconds", type=int, default=10)
    arguments = parser.parse_args()
    print("| Call | Size | Peak memory, MB | CPU seconds |")
    for factor in (1, 10):
        with tempfile.TemporaryDirectory() as name:
            folder, episodes, seconds = (
                Path(name),
                factor * arguments.episodes,
                factor * arguments.seconds,
            )
            record(db := folder / "store.db", episodes)
            for format in ("lerobot", "minari"):
                measure(
                    f"Export to {format}",
                    f"{episodes} episodes",
                    db,
                    "export",
                    folder / format,
                    format=format,
                )
            measure(
                "Import from lerobot",
                f"{episodes} episodes",
                folder / "new.db",
                "import_",
                folder / "lerobot",
            )
            write_bag(folder / "bag", seconds)
            with RobotMemory(db := folder / "bag.db", embedder=None) as memory:
                memory.import_(folder / "bag")
            for format in ("lerobot", "minari"):
                out = folder / f"bag-{format}"
                measure(
                    f"Export a bag to {format}",
                    f"{seconds} s",
                    db,
                    "export",
                    out,
                    format=format,
                    columns=COLUMNS,
                )


if __name__ == "__main__":
    main()
