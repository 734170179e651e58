"""How well and how fast `memory.policy` acts with default settings, beside three controls.

python benchmarks/policy.py DATA [--tasks ...] [--rows ...] [--episodes N] [--animation FILE]

DATA is the folder with pusht.zarr, the Push-T demonstrations of Chi et al. (2023). It needs the
[sim] extra, and for Push-T also zarr, gym-pusht and pymunk<7. Times are CPU time on one thread.
"""

import argparse
import runpy
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

from robotmem import RobotMemory

# The controls and the sloppy demonstrator are those of the Meta-World example.
EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "meta_world.py"))
ROWS = ["memory", "network", "nearest", "estimate"]
# No setting was chosen on these seeds.
FIRST_SEED = 100_000


class PushT:
    """The score is the best reward within 300 steps, and success an overlap above 0.95."""

    def __init__(self, data, view):
        from gym_pusht.envs.pusht import PushTEnv

        self.data, self.view, self.env = data, view, PushTEnv(render_mode="rgb_array")

    def demonstrations(self):
        import zarr

        root = zarr.open(self.data / "pusht.zarr", mode="r")
        ends = root["meta/episode_ends"][:-1]
        states, actions = (np.split(root[f"data/{name}"][:], ends) for name in ("state", "action"))
        return zip(map(self.view, states), actions, strict=True)

    def play(self, act, seed, frames=None):
        state, best = self.env.reset(seed=seed)[0], 0
        for step in range(300):
            action = np.clip(act(self.view(state[None])[0], step), 0, 512)
            state, reward, succeeded, _, _ = self.env.step(action)
            best = max(best, reward)
            if frames is not None and step % 3 == 0:
                frames.append(self.env.render())
            if succeeded:
                break
        return {"score": best, "success": succeeded}


def corners(states):
    """The agent's position, and three corners of the block."""
    agent, block, turn = states[:, :2], states[:, 2] + 1j * states[:, 3], np.exp(1j * states[:, 4])
    points = block[:, None] + turn[:, None] * np.array([-60, 60, 120j])
    return np.hstack([agent, points.real, points.imag])


class Fetch:
    """FetchPickAndPlace, whose object must be at the goal for 3 steps in a row, within 100."""

    def __init__(self, noise):
        import gymnasium_robotics

        gym.register_envs(gymnasium_robotics)
        self.env, self.noise = gym.make("FetchPickAndPlace-v4").unwrapped, noise

    def demonstrations(self):
        random, seed, count = np.random.default_rng(FIRST_SEED), 2 * FIRST_SEED, 0
        while count < 30:
            act, steps = EXAMPLE["sloppy"](self.script(), self.noise, random), []
            # An object that begins at its goal shows nothing.
            if self.play(act, seed := seed + 1, 150, steps)["success"] and len(steps) > 5:
                count += 1
                yield tuple(map(np.array, zip(*steps, strict=True)))

    @staticmethod
    def script():
        stage = 0

        def act(observation, step):
            nonlocal stage
            hand, thing, goal = observation[:3], observation[3:6], observation[25:]
            if stage < 2:  # Above the object, and then down to it.
                way = thing - hand + [0, 0, 0.05 * (stage == 0)]
                stage += np.linalg.norm(way) < (0.012 if stage else 0.02)
                return np.r_[10 * way, 1]
            stage += 1  # The gripper takes 3 steps to close.
            return np.r_[10 * (thing - hand if stage <= 5 else goal - thing), -1]

        return act

    def play(self, act, seed, limit=100, steps=None):
        seen, held = self.env.reset(seed=seed)[0], 0
        for step in range(limit):
            observation = np.r_[seen["observation"], seen["desired_goal"]]
            action = act(observation, step)
            if steps is not None:
                steps.append((observation, action))
            seen, *_, info = self.env.step(action)
            if (held := held + 1 if info["is_success"] else 0) == 3:
                break
        return {"success": held == 3}


class Obstacle:
    """From near (0, -1) to (0, 1), round a disc of radius 0.3 on whichever side one likes."""

    def demonstrations(self):
        random = np.random.default_rng(FIRST_SEED)
        for side in random.choice([-1, 1], 20):
            path = [np.array([random.normal(0, 0.02), -1])]
            while np.linalg.norm(path[-1] - [0, 1]) > 0.05:
                ahead = min(path[-1][1] + 0.15, 1)
                way = [side * 0.45 * np.exp(-((ahead / 0.45) ** 4)), ahead] - path[-1]
                path.append(path[-1] + 0.05 * way / np.linalg.norm(way) + random.normal(0, 5e-3, 2))
            yield np.array(path[:-1]), np.diff(path, axis=0)

    def play(self, act, seed):
        place = np.array([np.random.default_rng(seed).normal(0, 0.02), -1])
        for step in range(100):
            place = place + act(place, step)
            collided, arrived = np.linalg.norm(place) < 0.3, np.linalg.norm(place - [0, 1]) < 0.1
            if collided or arrived:
                break
        return {"success": arrived, "collisions": collided}


def measure(name, task, options):
    with RobotMemory(":memory:", embedder=None) as memory:
        for observations, actions in task.demonstrations():
            # As the Gymnasium wrapper does, with an observation after the last action.
            data = {"observations": np.r_[observations, observations[-1:]], "actions": actions}
            memory.save_perception("Demonstration", "procedural", data, context={"shown": True})
        for row in options.rows:
            began, durations = time.process_time(), []
            act = EXAMPLE["POLICIES"][row](memory, {"shown": True}, np.random.default_rng(0))
            made, act = time.process_time() - began, EXAMPLE["timed"](act, durations)
            seeds = range(FIRST_SEED, FIRST_SEED + options.episodes)
            results = [task.play(act, seed) for seed in seeds]
            means = [f"{key} {np.mean([each[key] for each in results]):.3f}" for key in results[0]]
            median, p99 = 1000 * np.quantile(durations, [0.5, 0.99])
            times = f"made in {made:.1f} s, a call {median:.2f} ms, p99 {p99:.2f} ms"
            print(
                f"{name}, {row}, {len(results)} episodes: {', '.join(means)}; {times}", flush=True
            )
            if options.animation and (name, row) == ("corners", "memory"):
                animate(task, act, seeds[:3], options.animation)


def animate(task, act, seeds, path):
    """These episodes side by side."""
    from PIL import Image

    films = [[] for _ in seeds]
    task.env.visualization_width = task.env.visualization_height = 220
    for seed, film in zip(seeds, films, strict=True):
        task.play(act, seed, film)
    rows = [
        Image.fromarray(np.hstack([film[min(at, len(film) - 1)] for film in films]))
        for at in range(max(map(len, films)) + 8)
    ]
    palette = rows[0].quantize(32)
    first, *rest = (row.quantize(palette=palette, dither=Image.Dither.NONE) for row in rows)
    first.save(path, save_all=True, append_images=rest, duration=100, loop=0)


def main():
    tasks = {
        "corners": lambda: PushT(options.data, corners),
        "state": lambda: PushT(options.data, np.asarray),
        "fetch": lambda: Fetch(options.noise),
        "obstacle": Obstacle,
    }
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", default=list(tasks), choices=tasks)
    parser.add_argument("--rows", nargs="+", default=ROWS, choices=ROWS)
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--noise", type=float, default=0.12, help="of Fetch's demonstrator")
    parser.add_argument("--animation", type=Path, help="a GIF of the first three on Push-T")
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.tasks:
            measure(name, tasks[name](), options)


if __name__ == "__main__":
    main()
