"""A robot records under `prune` and pushes to a fleet now and then.

python -m benchmarks.soak [--episodes 20000]
"""

import argparse
import resource
import tempfile
from pathlib import Path

import numpy as np

from robotmem import RobotMemory

MAX_BYTES = 8_000_000
PUSH_EVERY, PRUNE_EVERY = 200, 50


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=20_000)
    episodes, chance = parser.parse_args().episodes, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        own, fleet = Path(folder, "robot.db"), Path(folder, "fleet.db")
        with RobotMemory(own, embedder=None, durable=False) as robot:
            robot.sync(fleet)
            largest = 0
            print("Episodes | Largest file, MB | Held | Peak memory, MB")
            for number in range(1, episodes + 1):
                with robot.session({"number": number}) as episode:
                    actions = chance.normal(size=(100, 7)).astype(np.float32)
                    episode.save_perception("a reach", "procedural", {"actions": actions})
                    episode.learn("The gripper closes late")
                    episode.outcome_score = chance.random()
                largest = max(largest, own.stat().st_size)
                if number % PUSH_EVERY == 0 or number == episodes:
                    robot.sync(fleet, direction="push")
                if number % PRUNE_EVERY == 0:
                    assert robot.prune(max_bytes=MAX_BYTES)["reached"]
                if number % (episodes // 5) == 0:
                    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
                    held = robot.stats()["sessions"]
                    print(f"{number:,} | {largest / 1e6:.1f} | {held:,} | {peak:.0f}", flush=True)
            assert robot.check()["ok"]
        with RobotMemory(fleet, embedder=None) as whole:
            found = whole.stats()
            print(f"The fleet has {found['sessions']:,} sessions and {found['by_type']}.")
            assert found["sessions"] == found["by_type"]["perception"] == episodes


if __name__ == "__main__":
    main()
