"""Checks both directions against the real `lerobot` package, which is too heavy for CI.

python scripts/check_lerobot.py [FOLDER...]

It needs robotmem[formats], lerobot[dataset] and accelerate. Each FOLDER is a further data set,
which is imported, exported, and loaded by LeRobot. VIDEO_BACKEND=torchcodec chooses that decoder.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from robotmem import RobotMemory

os.environ["HF_HUB_OFFLINE"] = "1"

import lerobot
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

BACKEND = os.environ.get("VIDEO_BACKEND", "pyav")
SIDE = ["height", "width", "channels"]
FEATURES = {
    "observation.state": {"dtype": "float32", "shape": (3,), "names": ["x", "y", "grip"]},
    "observation.touch": {"dtype": "float32", "shape": (2, 4), "names": None},
    "observation.images.top": {"dtype": "video", "shape": (64, 96, 3), "names": SIDE},
    "observation.images.wrist": {"dtype": "image", "shape": (32, 32, 3), "names": SIDE},
    "observation.images.depth": {
        "dtype": "video",
        "shape": (64, 96, 1),
        "names": SIDE,
        "info": {"is_depth_map": True},
    },
    "action": {"dtype": "float32", "shape": (3,), "names": ["x", "y", "grip"]},
    "next.success": {"dtype": "bool", "shape": (1,), "names": None},
}
RENUMBERED = ("index", "episode_index", "task_index")
random = np.random.default_rng(0)


def picture(shape, step):
    is_depth = shape[2] == 1
    image = np.full(shape, 1200, np.uint16) if is_depth else np.full(shape, 40, np.uint8)
    image[8:24, step : step + 8] = 550 if is_depth else (250, 120, 0)
    return image


def written_by_lerobot(root):
    dataset = LeRobotDataset.create("check/source", 30, FEATURES, root, robot_type="arm")
    for number, length in enumerate([11, 20, 15]):
        for step in range(length):
            frame = {
                name: random.normal(size=each["shape"]).astype("f4")
                if each["dtype"] == "float32"
                else picture(each["shape"], step + number)
                for name, each in FEATURES.items()
                if name != "next.success"
            }
            success = np.array([number != 1 and step == length - 1])
            dataset.add_frame(frame | {"next.success": success, "task": f"Task {step // 12}"})
        dataset.save_episode(parallel_encoding=False)
    dataset.finalize()
    return root


def recorded(memory):
    for _ in range(2):
        frames = np.stack([picture((48, 64, 3), step) for step in range(9)])
        observations = {"arm": random.normal(size=(9, 4)), "goal": np.ones((9, 2)), "eye": frames}
        data = {"observations": observations, "actions": random.normal(size=(8, 2)).astype("f4")}
        memory.save_perception("Push the block", "procedural", data)


def stored(memory, context_filter=None):
    return [
        memory.get(each) for each in sorted(memory.table([], context_filter=context_filter)["id"])
    ]


def compare(root, episodes, ignored=()):
    """Up to 40 steps of each episode, as LeRobot loads them, with the series in `episodes`."""
    dataset = LeRobotDataset("check/any", root, video_backend=BACKEND)
    assert dataset.num_episodes == len(episodes)
    first = compared = 0
    for data in episodes:
        length = len(data["action"])
        for step in np.unique(np.linspace(0, length - 1, 40).astype(int)).tolist():
            item = dataset[first + step]
            for name in data.keys() - ignored:
                theirs = np.asarray(item[name])
                if name in dataset.meta.camera_keys:
                    scale = 1 if name in dataset.meta.depth_keys else 255
                    theirs = np.rint(scale * theirs.transpose(1, 2, 0))
                ours = np.asarray(data[name][step]).astype(theirs.dtype)
                np.testing.assert_array_equal(theirs, ours.reshape(theirs.shape), f"{name}, {step}")
                compared += 1
        first += length
    assert len(dataset) == first
    for name in dataset.meta.camera_keys:
        assert dataset.meta.stats[name]["mean"].shape == (len(item[name]), 1, 1)
        mean = np.mean([np.mean(data[name][:]) for data in episodes])
        scale = 1 if name in dataset.meta.depth_keys else 255
        np.testing.assert_allclose(scale * dataset.meta.stats[name]["mean"].mean(), mean, rtol=0.1)
    cameras = dataset.meta.camera_keys
    print(f"{root.name}: {len(episodes)} episodes, cameras {cameras}, {compared:,} equal rows")
    return dataset


def write_bag(path):
    """Three seconds of a camera at 15 Hz, joints at 100 Hz and commands at 20 Hz."""
    store = get_typestore(Stores.LATEST)
    types, joints = store.types, "sensor_msgs/msg/JointState"
    header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](0, 0), "")

    def state(step, rate):
        angles = np.sin(step / rate + np.arange(3.0))
        return types[joints](header, ["pan", "lift", "grip"], angles, np.empty(0), np.empty(0))

    def image(step, rate):
        Image.fromarray(picture((64, 96, 3), step)).save(file := io.BytesIO(), "JPEG")
        data = np.frombuffer(file.getvalue(), np.uint8)
        return types["sensor_msgs/msg/CompressedImage"](header, "jpeg", data)

    topics = {"/camera": (image, 15), "/joint_states": (state, 100), "/cmd": (state, 20)}
    with rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        for late, (topic, (make, rate)) in enumerate(topics.items()):
            kind = make(0, rate).__msgtype__
            connection = writer.add_connection(topic, kind, typestore=store)
            for step in range(3 * rate):
                stamp = round(1e9 * (1.7e9 + 0.013 * late + step / rate))
                writer.write(connection, stamp, store.serialize_cdr(make(step, rate), kind))


def run(program, *arguments):
    print("$", program, *arguments, flush=True)
    subprocess.run([Path(sys.executable).with_name(program), *map(str, arguments)], check=True)


def train(root):
    """One step of a small ACT, with no weights to download."""
    dataset = {"repo_id": "check/any", "root": root, "video_backend": BACKEND}
    policy = {"type": "act", "device": "cpu", "push_to_hub": "false", "chunk_size": 5}
    policy |= {"n_action_steps": 5, "dim_model": 64, "pretrained_backbone_weights": "null"}
    options = {f"dataset.{key}": value for key, value in dataset.items()}
    options |= {f"policy.{key}": value for key, value in policy.items()}
    options |= {
        "steps": 1,
        "batch_size": 4,
        "num_workers": 0,
        "log_freq": 1,
        "trackio.enable": "false",
    }
    options |= {"output_dir": (out := root.with_name(f"{root.name}-act"))}
    run("lerobot-train", *(f"--{key}={value}" for key, value in options.items()))
    config = json.loads((out / "checkpoints/last/pretrained_model/config.json").read_text())
    assert "observation.state" in config["input_features"]


def from_a_bag_to_a_policy(work):
    write_bag(work / "bag")
    columns = {
        "observation.images.front": "$data./camera.data",
        "observation.state": "$data./joint_states.position",
        "action": "$data./cmd.position",
    }
    store = "--db", work / "bag.db", "--model", "none"
    options = "--format", "lerobot", "--fps", 30, "--columns", json.dumps(columns)
    run("robotmem", "import", work / "bag", *store)
    run("robotmem", "export", work / "from-bag", *options, *store)
    train(work / "from-bag")


def main(work):
    print("lerobot", lerobot.__version__)
    memory = RobotMemory(work / "own.db", embedder=None)
    memory.import_(source := written_by_lerobot(work / "written by lerobot"))
    original = compare(source, [each["data"] for each in stored(memory)])

    good = {"trajectory.success": True}
    memory.export(out := work / "exported", format="lerobot", context_filter=good)
    exported = compare(out, [each["data"] for each in stored(memory, good)], RENUMBERED)
    tasks = [original[step]["task"] for step in (*range(11), *range(31, 46))]
    assert [exported[step]["task"] for step in range(26)] == tasks
    ahead = {"action": [0, 1 / 30], "observation.images.top": [-1 / 30, 0]}
    chunked = LeRobotDataset("check/any", out, delta_timestamps=ahead, video_backend=BACKEND)
    batch = next(iter(torch.utils.data.DataLoader(chunked, 4, shuffle=True)))
    assert batch["observation.images.top"].shape == (4, 2, 3, 64, 96)

    # Stretches are copied from the middle of a video, and other rates skip or repeat its frames.
    cups = stored(memory)
    stretches = {"ids": [each["id"] for each in cups], "starts": [3] * 3, "stops": [10] * 3}
    for fps, rows in {30: range(3, 10), 15: range(4, 10, 2), 20: [3, 4, 6, 7, 9]}.items():
        memory.export(out := work / f"at {fps}", format="lerobot", stretches=stretches, fps=fps)
        cut = [{name: each["data"][name][rows] for name in FEATURES} for each in cups]
        compare(out, cut, ["next.success"])

    from_a_bag_to_a_policy(work)

    recorded(memory := RobotMemory(work / "recorded.db", embedder=None))
    memory.export(out := work / "recorded", format="lerobot", fps=50)
    renamed = [
        {
            "action": data["actions"],
            "observation.state": np.hstack([seen["arm"], seen["goal"]]),
            "observation.images.eye": seen["eye"],
        }
        for data in (each["data"] for each in stored(memory))
        for seen in [data["observations"]]
    ]
    compare(out, renamed)
    train(out)

    memory = RobotMemory(work / "blind.db", embedder=None)
    data = {"observations": {"arm": random.normal(size=(9, 4))}, "actions": np.ones((8, 2))}
    memory.save_perception("Wave", "procedural", data)
    memory.export(out := work / "blind", format="lerobot")
    train(out)

    for number, folder in enumerate(map(Path, sys.argv[1:])):
        memory = RobotMemory(work / f"{number}.db", embedder=None)
        memory.import_(folder)
        found = stored(memory)
        fewest = min(len(each["metadata"]["missing"]) for each in found)
        found = [each for each in found if len(each["metadata"]["missing"]) == fewest][:10]
        numbers = [int(each["data"]["episode_index"][0]) for each in found]
        chosen = {"$session.episode": {"$in": numbers}}
        memory.export(out := work / folder.name, format="lerobot", context_filter=chosen)
        compare(out, [each["data"] for each in found], RENUMBERED)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
