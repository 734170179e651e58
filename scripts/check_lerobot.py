"""Checks both directions against the real `lerobot` package, which is too heavy for CI.

python scripts/check_lerobot.py [FOLDER...]

It needs robotmem[formats] and lerobot[dataset]. Each FOLDER is a further data set, which is
imported, exported, and loaded by LeRobot.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from robotmem import RobotMemory

os.environ["HF_HUB_OFFLINE"] = "1"

import lerobot
import torch
from lerobot.datasets.lerobot_dataset import LeRobotDataset

SIDE = ["height", "width", "channels"]
FEATURES = {
    "observation.state": {"dtype": "float32", "shape": (3,), "names": ["x", "y", "grip"]},
    "observation.touch": {"dtype": "float32", "shape": (2, 4), "names": None},
    "observation.images.top": {"dtype": "video", "shape": (64, 96, 3), "names": SIDE},
    "observation.images.wrist": {"dtype": "image", "shape": (32, 32, 3), "names": SIDE},
    "action": {"dtype": "float32", "shape": (3,), "names": ["x", "y", "grip"]},
    "next.success": {"dtype": "bool", "shape": (1,), "names": None},
}
RENUMBERED = ("index", "episode_index", "task_index")
random = np.random.default_rng(0)


def picture(shape, step):
    image = np.full(shape, 40, np.uint8)
    image[8:24, step : step + 8] = 250, 120, 0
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
        observations = {"state": random.normal(size=(9, 4)).astype("f4"), "eye": frames}
        data = {"observations": observations, "actions": np.arange(8), "rewards": np.ones(8)}
        memory.save_perception("Push the block", "procedural", data)


def stored(memory, context_filter=None):
    return [
        memory.get(each) for each in sorted(memory.table([], context_filter=context_filter)["id"])
    ]


def compare(root, episodes, ignored=()):
    """Up to 40 steps of each episode, as LeRobot loads them, with the series in `episodes`."""
    dataset = LeRobotDataset("check/any", root, video_backend="pyav")
    assert dataset.num_episodes == len(episodes)
    first = compared = 0
    for data in episodes:
        length = len(data["action"])
        for step in np.unique(np.linspace(0, length - 1, 40).astype(int)).tolist():
            item = dataset[first + step]
            for name in data.keys() - ignored:
                theirs = np.asarray(item[name])
                if name in dataset.meta.camera_keys:
                    theirs = np.rint(255 * theirs.transpose(1, 2, 0))
                ours = np.asarray(data[name][step]).astype(theirs.dtype)
                np.testing.assert_array_equal(theirs, ours.reshape(theirs.shape), f"{name}, {step}")
                compared += 1
        first += length
    assert len(dataset) == first
    for name in dataset.meta.camera_keys:
        assert dataset.meta.stats[name]["mean"].shape == (3, 1, 1)
    cameras = dataset.meta.camera_keys
    print(f"{root.name}: {len(episodes)} episodes, cameras {cameras}, {compared:,} equal rows")
    return dataset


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
    chunked = LeRobotDataset("check/any", out, delta_timestamps=ahead, video_backend="pyav")
    batch = next(iter(torch.utils.data.DataLoader(chunked, 4, shuffle=True)))
    assert batch["observation.images.top"].shape == (4, 2, 3, 64, 96)

    recorded(memory := RobotMemory(work / "recorded.db", embedder=None))
    memory.export(out := work / "recorded", format="lerobot", fps=50)
    renamed = [
        {
            "action": data["actions"],
            "observation.state": seen["state"],
            "observation.images.eye": seen["eye"],
        }
        for data in (each["data"] for each in stored(memory))
        for seen in [data["observations"]]
    ]
    compare(out, renamed)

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
