"""How fast each format is imported, in how much memory, and into how large a store.

python -m benchmarks.formats [--steps 40000] [DATA_SET...]

Each format is written with its library at two sizes, the second ten times the first:
an arm's 14 joints, in episodes of 200 steps.
Each import is a process of its own, without a model. Its time is the CPU's, once all is loaded.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import gymnasium as gym
import h5py
import minari
import numpy as np
import zarr
from rosbags import rosbag2
from rosbags.typesys import Stores, get_typestore

from robotmem import RobotMemory

LENGTH, JOINTS = 200, 14
IMPORT = """
import json, re, sys, time, pathlib, robotmem
from robotmem import formats
from robotmem.calls import transfer
formats.reader(transfer.format_of(pathlib.Path(sys.argv[2])))
with robotmem.RobotMemory(sys.argv[1], embedder=None, index=False) as memory:
    began = time.process_time()
    memory.import_(sys.argv[2])
    seconds = time.process_time() - began
    peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    first = {"trajectory.first_step": 0}
    steps = sum(memory.table("trajectory.steps", context_filter=first)["trajectory.steps"])
print(json.dumps([steps, seconds, peak]))
"""


def motions(steps):
    random = np.random.default_rng(0)
    for _ in range(steps // LENGTH):
        yield random.normal(size=(LENGTH + 1, JOINTS)).cumsum(0).astype("f4")


def robomimic(path, steps):
    with h5py.File(path, "w") as file:
        for number, angles in enumerate(motions(steps)):
            demo = file.create_group(f"data/demo_{number}")
            demo["obs/joints"], demo["actions"] = angles[:-1], np.diff(angles, axis=0)
            demo["rewards"], demo["dones"] = np.zeros(LENGTH), np.zeros(LENGTH, int)


def aloha(path, steps):
    path.mkdir()
    for number, angles in enumerate(motions(steps)):
        with h5py.File(path / f"episode_{number}.hdf5", "w") as file:
            file["observations/qpos"], file["action"] = angles[:-1], angles[1:]


def maniskill(path, steps):
    with h5py.File(path, "w") as file:
        for number, angles in enumerate(motions(steps)):
            file[f"traj_{number}/obs/agent/qpos"] = angles
            file[f"traj_{number}/actions"] = np.diff(angles, axis=0)
    episodes = [{"episode_id": number} for number in range(steps // LENGTH)]
    path.with_suffix(".json").write_text(json.dumps({"episodes": episodes}))


def replay_buffer(path, steps):
    def put(name, values):
        shape, chunks = values.shape, (1000, *values.shape[1:])
        store = {"store": str(path), "path": name, "mode": "w"}
        zarr.open_array(**store, shape=shape, chunks=chunks, dtype=values.dtype)[...] = values

    angles = np.concatenate([each[1:] for each in motions(steps)])
    put("data/state", angles), put("data/action", angles / 2)
    put("meta/episode_ends", np.arange(LENGTH, len(angles) + 1, LENGTH))


def lerobot(path, steps):
    with RobotMemory(":memory:", embedder=None) as memory:
        for angles in motions(steps):
            data = {"observations": angles, "actions": np.diff(angles, axis=0)}
            memory.save_perception("Wave", "procedural", data)
        memory.export(path, format="lerobot")


def minari_set(path, steps):
    space, flags = gym.spaces.Box(-np.inf, np.inf, (JOINTS,)), np.zeros(LENGTH, bool)
    storage = minari.dataset.minari_storage.MinariStorage.new(path, space, space)
    storage.update_episodes(
        minari.data_collector.EpisodeBuffer(
            None, None, None, angles, np.diff(angles, axis=0), np.zeros(LENGTH), flags, flags, {}
        )
        for angles in motions(steps)
    )
    storage.update_metadata({"minari_version": minari.__version__})


def bag(path, steps):
    store, kind = get_typestore(Stores.LATEST), "sensor_msgs/msg/JointState"
    types, names = store.types, [f"joint_{number}" for number in range(JOINTS)]
    with rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin.MCAP) as writer:
        connection = writer.add_connection("/joint_states", kind, typestore=store)
        rows = (row.astype(float) for angles in motions(steps) for row in angles[1:])
        for step, row in enumerate(rows):
            header = types["std_msgs/msg/Header"](types["builtin_interfaces/msg/Time"](step, 0), "")
            raw = store.serialize_cdr(types[kind](header, names, row, row / 2, row / 3), kind)
            writer.write(connection, step * 10_000_000, raw)


def size(path):
    return sum(file.stat().st_size for file in (path, *path.rglob("*")) if file.is_file())


def measure(name, path):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-W", "ignore", "-c", IMPORT, f"{folder}/store.db", path]
        steps, seconds, peak = json.loads(subprocess.check_output(command))
        cells = (
            f"{steps / seconds:,.0f} | {peak / 1000:.0f} | {size(Path(folder)) / size(path):.2f}"
        )
        print(f"| {name} | {steps:,} | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("data_sets", nargs="*", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Source | Steps | Steps a second | Peak memory, MB | Store / source |")
    for path in arguments.data_sets:
        measure(path.name, path)
    makers = {"LeRobot v3": lerobot, "Minari": minari_set, "robomimic": robomimic, "MCAP": bag}
    makers |= {"ALOHA": aloha, "ManiSkill": maniskill, "zarr": replay_buffer}
    for name, make in makers.items():
        for steps in (arguments.steps, 10 * arguments.steps):
            with tempfile.TemporaryDirectory() as folder:
                make(path := Path(folder, "source"), steps)
                measure(name, path)


if __name__ == "__main__":
    main()
