"""What recording adds to a step of a batched simulator, and what an episode's end costs.

python benchmarks/batched.py [--envs 4096]
"""

import argparse
import tempfile
import time
import tracemalloc
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch

from robotmem import RobotMemory
from robotmem.integrations.gymnasium import MemoryWrapper

OBSERVED, ACTED = 48, 12
STEP_BYTES = 4 * OBSERVED + 4 * ACTED + 8


class Simulator(gym.Env):
    """Shaped as Isaac Lab's. It simulates nothing, so all of a step's time is the wrapper's."""

    def __init__(self, num_envs):
        self.num_envs = num_envs
        self.observations = {"policy": torch.rand(num_envs, OBSERVED)}
        self.rewards = torch.rand(num_envs)
        self.terminated = torch.zeros(num_envs, dtype=torch.bool)
        self.truncated = torch.zeros(num_envs, dtype=torch.bool)

    def reset(self, *, seed=None, options=None):
        return self.observations, {}

    def step(self, actions):
        info = {"is_success": self.terminated}
        return self.observations, self.rewards, self.terminated, self.truncated, info


def timed_steps(env, steps, ending=lambda step: []):
    """The milliseconds of each step. `ending` gives the environments that end in it."""
    simulator = env.unwrapped
    actions, taken = torch.rand(simulator.num_envs, ACTED), np.empty(steps)
    for step in range(steps):
        simulator.terminated[:] = False
        simulator.terminated[ending(step)] = True
        began = time.perf_counter()
        env.step(actions)
        taken[step] = time.perf_counter() - began
    return taken * 1e3


def measure(folder, envs, steps, ends, queued):
    with RobotMemory(folder / f"{queued}.db") as memory, memory.recorder() as recorder:
        memory.wait_until_ready()
        env = MemoryWrapper(Simulator(envs), recorder if queued else memory)
        env.reset()
        quiet = timed_steps(env, steps)
        began = time.perf_counter()
        one = timed_steps(env, ends, lambda step: [step])
        eight = timed_steps(env, ends // 8, lambda step: [ends + 8 * step + i for i in range(8)])
        recorder.flush()
        rate = memory.count() / (time.perf_counter() - began)
        assert memory.count({"trajectory.success": True}) == ends + ends // 8 * 8
    figures = (
        np.median(quiet),
        quiet.mean(),
        np.percentile(quiet, 99),
        *map(np.median, (one, eight)),
    )
    cells = " | ".join(f"{figure:.2f} ms" for figure in figures)
    print(f"| {'a recorder' if queued else 'the store'} | {cells} | {rate:.0f} |")


def measure_memory(envs, steps):
    with RobotMemory(":memory:", embedder=None) as memory:
        env = MemoryWrapper(Simulator(envs), memory)
        tracemalloc.start()
        env.reset()
        timed_steps(env, steps)
        held = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    print(f"\nHeld: {held / 1e6:.0f} MB, for {envs * steps * STEP_BYTES / 1e6:.0f} MB of steps.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", type=int, default=4096)
    parser.add_argument("--steps", type=int, default=500, help="before the first episode ends")
    options = parser.parse_args()
    print("| Into | None ends, median | Mean | p99 | One ends | Eight end | Episodes a second |")
    print("|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for queued in (False, True):
            measure(Path(folder), options.envs, options.steps, min(200, options.envs // 2), queued)
    measure_memory(options.envs, options.steps)


if __name__ == "__main__":
    main()
