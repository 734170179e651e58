"""What `memory.monitor` catches with default settings, beside the distance to the nearest step.

python benchmarks/monitor.py DATA [--tasks ...] [--cache FOLDER]

DATA is the folder with forces/traces.jsonl.gz (Robot Execution Failures, UCI) and lerobot/g1-v2.1.
It needs the [sim] and [formats] extras. Times are CPU time on one thread.
"""

import argparse
import gzip
import json
import pickle
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from robotmem import RobotMemory

FAULTS = ("dropped", "frozen", "missed")
# No setting was chosen on these seeds.
FIRST_SEED = 100_000


def pick_and_place(env, seed, fault, is_sloppy):
    """A noisy script's observations, the step at which the fault began, and whether it succeeded.

    A steady episode has 50 steps. A sloppy one has its own speed, pauses, and ends on success.
    """
    random, seen = np.random.default_rng(seed), env.reset(seed=seed)[0]
    speed = random.uniform(0.5, 1) if is_sloppy else 1
    # A missed grasp closes on the air beside the object.
    aside = np.array([random.choice([-0.05, 0.05]) * (fault == "missed"), 0, 0])
    frozen_at, dropped_at = random.integers(2, 15), random.uniform(0.2, 0.6)
    rows, stage, pause, held, began, noise, grip = [], 0, 0, 0, None, np.zeros(3), 1
    for step in range(150 if is_sloppy else 50):
        rows.append(np.r_[seen["observation"], seen["desired_goal"]])
        hand, thing, goal = rows[-1][:3], rows[-1][3:6], rows[-1][25:]
        left = np.linalg.norm(goal - thing) / np.linalg.norm(goal - rows[0][3:6])
        is_due = {"dropped": stage > 5 and left < 1 - dropped_at, "frozen": step == frozen_at}
        if began is None and (is_due | {"missed": stage == 2}).get(fault):
            began = step
        if is_sloppy and not pause and random.random() < 0.06:
            pause = random.integers(3, 9)
        move = np.zeros(3)
        if pause:
            pause -= 1
        elif not (fault == "frozen" and began):
            way = thing + aside - hand + [0, 0, 0.05 * (stage == 0)] if stage < 5 else goal - hand
            grip = 1 if stage < 2 else -1
            stage += stage >= 2 or np.linalg.norm(way) < (0.012 if stage else 0.02)
            noise = 0.8 * noise + 0.6 * (0.12 if is_sloppy else 0.05) * random.normal(size=3)
            move = speed * np.clip(10 * way, -1, 1) + noise
        slips = fault == "dropped" and began and step < began + 2
        seen, *_, info = env.step(np.r_[move.clip(-1, 1), 1 if slips else grip])
        held = held + 1 if info["is_success"] else 0
        if (is_sloppy and held == 3) or (began and step == began + 40):
            break
    return np.array(rows), began, held >= 3


def simulated(is_sloppy, good, bad, seed):
    """By fault, or None for good ones, episodes with the step at which the fault began."""
    import gymnasium as gym
    import gymnasium_robotics

    gym.register_envs(gymnasium_robotics)
    env = gym.make("FetchPickAndPlace-v4").unwrapped
    found = {fault: [] for fault in (None, *FAULTS)}
    for fault, episodes in found.items():
        while len(episodes) < (bad if fault else good):
            start = env.reset(seed=(seed := seed + 1))[0]
            # An object that begins at its goal shows nothing.
            if np.linalg.norm(start["achieved_goal"] - start["desired_goal"]) > 0.05:
                rows, began, succeeded = pick_and_place(env, seed, fault, is_sloppy)
                if (began and not succeeded) if fault else succeeded:
                    episodes.append((rows, began))
    return found


def first_alarm(monitor, rows, since=0, durations=None):
    """How many steps after `since` it came, or None."""
    monitor.reset()
    for step, row in enumerate(rows):
        began = time.thread_time()
        alarm = monitor(row)["alarm"]
        if durations is not None:
            durations.append(time.thread_time() - began)
        if alarm and step >= since:
            return step - since
    return None


class Nearest:
    """The control: the distance to the nearest standardised step, calibrated in the same way."""

    def __init__(self, episodes, false_alarms):
        self.unit = np.concatenate(episodes).std(axis=0) + 1e-9
        own = [rows / self.unit for rows in episodes]
        peaks = [
            self.squares(rows, np.concatenate(own[:i] + own[i + 1 :])).max()
            for i, rows in enumerate(own)
        ]
        self.limit = sorted(peaks)[int(np.ceil((len(own) + 1) * (1 - false_alarms) - 1e-9)) - 1]
        self.steps = np.concatenate(own)

    @staticmethod
    def squares(rows, steps):
        rows, steps = rows - steps[0], steps - steps[0]
        return ((steps**2).sum(axis=1) - 2 * rows @ steps.T).min(axis=1) + (rows**2).sum(axis=1)

    def reset(self):
        pass

    def __call__(self, row):
        return {"alarm": self.squares(row[None] / self.unit, self.steps)[0] > self.limit}


@contextmanager
def monitoring(episodes, false_alarms):
    with RobotMemory(":memory:", embedder=None) as memory:
        for rows in episodes:
            memory.save_perception("A good episode", "procedural", {"observations": rows})
        yield memory.monitor("$data.observations", false_alarms=false_alarms)


def compare(name, splits, faults, false_alarms, with_control=True):
    """Each split is the good episodes to store, and other good ones to count false alarms in."""
    delays = defaultdict(lambda: defaultdict(list))
    for stored, others in splits:
        with monitoring(stored, false_alarms) as monitor:
            rows = {"monitor": monitor}
            if with_control:
                rows["nearest"] = Nearest(stored, false_alarms)
            for row, judge in rows.items():
                for kind, episodes in {"false alarms": [(e, 0) for e in others], **faults}.items():
                    delays[row][kind] += [first_alarm(judge, *episode) for episode in episodes]
    for row, kinds in delays.items():
        told = []
        for kind, each in kinds.items():
            caught = [delay for delay in each if delay is not None]
            after = f" after {np.median(caught):g}" if caught and kind in faults else ""
            told.append(f"{kind} {len(caught) / len(each):.1%} of {len(each)}{after}")
        print(f"{name} at {false_alarms:.0%}, {row}: {', '.join(told)}", flush=True)


def groups(episodes, size):
    """Each `size` of them in turn, with all the rest."""
    for at in range(0, len(episodes) - size + 1, size):
        yield episodes[at : at + size], episodes[:at] + episodes[at + size :]


def fetch(options):
    for name in ("steady", "sloppy"):
        file = options.cache and options.cache / f"{name}.pickle"
        if file and file.exists():
            found = pickle.loads(file.read_bytes())
        else:
            found = simulated(name == "sloppy", 150, 40, FIRST_SEED)
            if file:
                file.write_bytes(pickle.dumps(found))
        good = [rows for rows, _ in found.pop(None)]
        compare(f"Fetch, {name}", groups(good, 50), found, 0.05)


def forces(options):
    with gzip.open(options.data / "forces" / "traces.jsonl.gz") as file:
        traces = list(map(json.loads, file))
    for task in ("lp1", "lp2"):
        own = [(t["label"], np.array(t["wrench"], float)) for t in traces if t["task"] == task]
        good = [rows for label, rows in own if label == "normal"]
        faults = {"failures": [(rows, 0) for label, rows in own if label != "normal"]}
        compare(task, [(rest, one) for one, rest in groups(good, 1)], faults, 0.1)


def humanoid(options):
    import pyarrow.parquet

    files = sorted((options.data / "lerobot" / "g1-v2.1" / "data").rglob("*.parquet"))
    columns = (pyarrow.parquet.read_table(file)["observation.state"] for file in files)
    good = [np.array(column.to_pylist()) for column in columns]
    good = [good[i] for i in np.random.default_rng(FIRST_SEED).permutation(len(good))]
    for false_alarms in (0.05, 0.2):
        splits = [(stored, rest[:40]) for stored, rest in groups(good, 20)]
        compare("G1", splits, {}, false_alarms, with_control=False)
    began, durations = time.process_time(), []
    with monitoring(good[:70], 0.05) as monitor:
        made = time.process_time() - began
        for rows in good[70:80]:
            first_alarm(monitor, rows, len(rows), durations)
    median, p99 = 1000 * np.quantile(durations, [0.5, 0.99])
    steps = sum(map(len, good[:70]))
    print(f"{steps:,} steps: made in {made:.1f} s, a call {median:.2f} ms, p99 {p99:.2f} ms")


def main():
    tasks = {"fetch": fetch, "forces": forces, "humanoid": humanoid}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", default=list(tasks), choices=tasks)
    parser.add_argument("--cache", type=Path, help="a folder that keeps the simulated episodes")
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.tasks:
            tasks[name](options)


if __name__ == "__main__":
    main()
