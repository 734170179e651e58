"""Writes format-2/misread.zip: recordings that robotmem 0.2.0 read wrongly, and its store of them.

    PYTHONPATH=CHECKOUT_OF_0.2.0/src python -m tests.datasets.make_misread

Each recording is in a collection of its name. There the first memory is then reworded and its
session labelled, the second is forgotten, and the third is purged.
"""

import json
import shutil
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

import robotmem
from tests.datasets import sources
from tests.datasets.sources import LENGTHS, av, frames_of, lerobot, mp4_of, pa, pq, put, table_of
from tests.datasets.test_robomimic import demo, fill, h5py
from tests.datasets.test_rosbag import Stores, get_typestore, rosbag2

# For the recordings whose names end in "parts".
PART_BYTES, PART_MESSAGES = 2500, 6


def with_tables(root, change):
    for number, path in enumerate(sorted(root.glob("data/*/*.parquet"))):
        put(path, change(sources.steps_of(number)))
    return root


def with_videos(root, make):
    for number, path in enumerate(sorted(root.glob("videos/**/*.mp4"))):
        put(path, make(number))
    return root


def right(root):
    return lerobot(root, "v3.0", ["wrist"])


def grey_png(root):
    def change(columns):
        depths = (1000 + 100 * columns["index"]).astype("u2")[:, None, None] + np.zeros(
            (9, 9), "u2"
        )
        files = [{"bytes": file, "path": None} for file in sources.files_of(depths)]
        return table_of(columns | {"depth": files})

    with_tables(lerobot(root, "v2.1", ["wrist"]), change)
    sources.change_info(root, features={"depth": {"dtype": "image"}, "wrist": {"dtype": "video"}})


def too_few_frames(root):
    with_videos(right(root), lambda _: mp4_of(frames_of(0, 8 + 25 + 7)))
    path = root / "meta/episodes/chunk-000/file-000.parquet"
    spans = {
        "videos/wrist/from_timestamp": [0, 0.8, 3.3],
        "videos/wrist/to_timestamp": [0.8, 3.3, 4],
    }
    put(path, pa.table(pq.read_table(path).to_pydict() | spans))


def faster_video(root):
    with_videos(
        lerobot(root, "v2.1", ["wrist"]), lambda n: mp4_of(frames_of(0, 2 * LENGTHS[n]), 20)
    )


def trimmed(root, shade=0):
    with_videos(
        lerobot(root, "v2.1", ["wrist"]), lambda n: mp4_of(frames_of(shade, LENGTHS[n] + 5))
    )
    with_tables(root, lambda columns: table_of(columns | {"timestamp": columns["timestamp"] + 0.5}))


def only_videos(root):
    kept = "timestamp", "frame_index", "episode_index", "index", "task_index"
    with_tables(lerobot(root, "v2.1", ["wrist"]), lambda all: table_of({k: all[k] for k in kept}))


def turned(root):
    upright = lerobot(root, "v2.1", ["wrist"])
    with_videos(upright, lambda n: sources.turned(mp4_of(frames_of(n, LENGTHS[n])), 1))


def depth_video(root):
    for number, path in enumerate(sorted(lerobot(root, "v2.1", ["eye"]).glob("**/*.mp4"))):
        with av.open(str(path), "w") as container:
            stream = container.add_stream(
                "libx265", 10, {"x265-params": "lossless=1:log-level=none"}
            )
            encoder = stream.codec_context
            encoder.height, encoder.width, encoder.pix_fmt = 32, 48, "gray12le"
            for step in range(LENGTHS[number]):
                codes = np.full((32, 48), 1000 + step, "u2")
                container.mux(stream.encode(av.VideoFrame.from_ndarray(codes, format="gray12le")))
            container.mux(stream.encode())
    eye = {"dtype": "video", "info": {"is_depth_map": True, "video.is_depth_map": True}}
    sources.change_info(root, features={"eye": eye})


def capitals(root):
    lerobot(root, "v2.1", ["wrist"])
    sources.change_info(root, features={"wrist": {"dtype": "VIDEO"}})


def isaac_lab(root):
    with h5py.File(root, "w") as file:
        fill(file, {"data": {f"demo_{number}": demo(number) for number in range(3)}})
        file["data"].attrs["env_args"] = json.dumps({"sim_args": {"dt": 0.01, "decimation": 5}})
        for group in file["data"].values():
            group.attrs.update(model_file="<mujoco>\n</mujoco>", init_state=np.arange(3.0))


def bag(root):
    """With blue first in its images, several frames on /tf, and joints that change their order."""
    types = get_typestore(Stores.ROS2_JAZZY)

    def make(name, *values):
        return types.types[name.replace("/", "/msg/")](*values)

    def messages(step):
        header = make("std_msgs/Header", make("builtin_interfaces/Time", step, 0), "base")
        shift = make("geometry_msgs/Vector3", float(step), 0.0, 0.0)
        move = make("geometry_msgs/Transform", shift, make("geometry_msgs/Quaternion", 0, 0, 0, 1))
        frame = make("geometry_msgs/TransformStamped", header, ["arm", "eye"][step % 2], move)
        joints, angles = ["pan", "lift"], np.array([step, -1.0])
        order = slice(None, None, -1 if step >= 2 else 1)
        pixels = np.tile(np.uint8([step, 0, 255]), 64)
        return {
            "/tf": make("tf2_msgs/TFMessage", [frame]),
            "/eye": make("sensor_msgs/Image", header, 8, 8, "bgr8", 0, 24, pixels),
            "/joints": make(
                "sensor_msgs/JointState", header, joints[order], *[angles[order].copy()] * 3
            ),
        }

    with rosbag2.Writer(root, version=9, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        connections = {
            topic: writer.add_connection(topic, message.__msgtype__, typestore=types)
            for topic, message in messages(0).items()
        }
        for step in range(8):
            for topic, message in messages(step).items():
                raw = types.serialize_cdr(message, message.__msgtype__)
                writer.write(connections[topic], 1_750_000_000 * 10**9 + step * 10**8, raw)


def main():
    makers = [right, grey_png, too_few_frames, faster_video, trimmed, only_videos, turned]
    named = {make.__name__: make for make in [*makers, depth_video, capitals, isaac_lab, bag]}
    named |= {"trimmed_parts": trimmed, "bag_parts": bag}
    with tempfile.TemporaryDirectory() as folder:
        trimmed(Path(folder, "other_videos"), shade=15)
        for name, make in named.items():
            make(root := Path(folder, name))
            size, count = (PART_BYTES, PART_MESSAGES) if "parts" in name else (1 << 28, 50_000)
            with (
                robotmem.RobotMemory(Path(folder, "old.db"), collection=name, embedder=None) as old,
                patch("robotmem.formats.episodes.PART_BYTES", size),
                patch("robotmem.formats.rosbag.reading.PART_MESSAGES", count),
            ):
                old.import_(root)
                first, *rest = sorted(old.table([])["id"])
                old.update(first, "Reworded")
                old.update_session(old.get(first)["session_id"], 0.25, {"quality": "poor"})
                if rest:
                    old.forget(rest[0], "It drops a cup"), old.purge(rest[1])
        # Another robot's store, in which other videos have the UUIDs that those of `trimmed` have.
        with robotmem.RobotMemory(
            Path(folder, "other.db"), collection="trimmed", embedder=None
        ) as old:
            old.import_(Path(folder, "other_videos"))
        shutil.make_archive(Path(__file__).parent / "format-2/misread", "zip", folder)


if __name__ == "__main__":
    main()
