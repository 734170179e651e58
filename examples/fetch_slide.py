"""Does memory make a robot better? An arm learns to strike a puck to a goal beyond its reach.

The arm explores with random strikes and remembers where each one sent the puck. Then it meets new
goals, and six ways to choose a strike are compared with one controller on the same episodes.

    python examples/fetch_slide.py --seeds 1 2 --json out.json
"""

import argparse
import json
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from functools import cache, partial
from pathlib import Path

import numpy as np
from rich.console import Console
from rich.progress import track

from robotmem import MissingExtraError, RobotMemory

try:
    import gymnasium as gym
    import gymnasium_robotics
    from matplotlib.figure import Figure
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from sklearn.multioutput import MultiOutputRegressor

    from robotmem.integrations.gymnasium import MemoryWrapper
except ImportError:
    sys.exit(str(MissingExtraError.of("This example", "sim")))

# A strike is a speed, and an angle by which its aim is turned from the line to the goal.
LOWEST, HIGHEST = np.array([0.2, -0.25]), np.array([1.0, 0.25])
GOAL_RADIUS = 0.05
EXPLORING, TESTING = 0, 1
SPEED, AIM, STRIKE, EFFECT = "params.speed", "params.aim", "params.strike", "spatial.effect"
SUCCEEDED = {"$session.outcome_score": 1}


# The robot


@cache
def simulator():
    gym.register_envs(gymnasium_robotics)
    return gym.make("FetchSlide-v4")


def heading_of(vectors):
    return np.arctan2(vectors[..., 1], vectors[..., 0])


def direction(heading):
    return np.stack([np.cos(heading), np.sin(heading)], axis=-1)


def begin(env, seed, phase, episode):
    """An episode's scene and dice depend on these three numbers alone."""
    random = np.random.default_rng([seed, phase, episode])
    observation, _ = env.reset(seed=int(random.integers(2**63)))
    return observation, (observation["desired_goal"] - observation["achieved_goal"])[:2], random


def strike(env, observation, speed, heading):
    """Plays an episode to its end, and says whether the puck lies on the goal then."""
    puck, start = observation["achieved_goal"], observation["observation"][:2]
    along, across = direction(heading), direction(heading + np.pi / 2)
    # The gripper is a square: off its axes and diagonals, it must lead with a corner.
    behind = puck[:2] - 0.056 * along - 0.007 * np.sin(4 * heading) * across
    high, low = puck[2] + 0.06, puck[2] + 0.005
    approach = [(*start, high)] * 2 + [(*behind, high)] * 9 + [(*behind, low)] * 5
    for step in range(env.spec.max_episode_steps):
        gripper = observation["observation"][:3]
        move = 20 * (approach[min(step, len(approach) - 1)] - gripper)
        if step >= len(approach) + 6:
            move[:] = 0
        elif step >= len(approach):
            move[:2] = speed * along + (move[:2] @ across) * across
        observation, *_, info = env.step(np.clip([*move, 0], -1, 1))
    return bool(info["is_success"])


# Remembering


def explore(db, seed, episodes):
    def remember(trajectory):
        """In hindsight a miss is a hit too: for the place where the puck stopped."""
        puck = trajectory.observations["achieved_goal"][:, :2]
        length, swerve = np.hypot(*puck[-1] - puck[0]), heading_of(puck[-1] - puck[0]) - heading
        return {
            "insight": f"A strike at speed {speed:.2f} slid the puck {length:.2f} m",
            "context": {
                "params": {"speed": speed, "aim": aim, "strike": [speed, heading]},
                "spatial": {"goal": goal, "effect": [length, swerve]},
                "task": {"episode": episode},
            },
        }

    with RobotMemory(db) as memory:
        env = MemoryWrapper(simulator(), memory, remember=remember)
        for episode in episodes:
            observation, goal, random = begin(env, seed, EXPLORING, episode)
            speed, aim = random.uniform(LOWEST, HIGHEST)
            heading = heading_of(goal) + aim
            strike(env, observation, speed, heading)


# Six ways to choose a strike. `known` is a filter for the episodes that they may use.


def from_memory(memory, known, goal, random):
    estimate = partial(memory.estimate, STRIKE, metric={"weights": [1, 6]}, context_filter=known)
    return least_miss(lambda strikes: estimate(strikes, EFFECT)["values"][EFFECT], goal)


def trained_on_everything(memory, known, goal, random):
    return least_miss(trained(memory, json.dumps(known)).predict, goal)


@cache
def trained(memory, known):
    kernel = kernels.Matern([1, 1 / 6], (0.03, 30), nu=2.5) + kernels.WhiteKernel(0.05)
    model = MultiOutputRegressor(GaussianProcessRegressor(kernel, normalize_y=True))
    return model.fit(*past(memory, known, STRIKE, EFFECT)[1:])


def least_miss(effects_of, goal):
    """Searches ever finer grids, each of so many speeds and aims round the best so far."""
    best = (LOWEST + HIGHEST) / 2
    for reach, counts in [((0.4, 0), (17, 1)), ((0.1, 0.25), (7, 25)), ((0.04, 0.012), (9, 5))]:
        grid = np.meshgrid(*map(np.linspace, best - reach, best + reach, counts))
        strikes = np.stack(grid, axis=-1).reshape(-1, 2).clip(LOWEST, HIGHEST)
        aimed = strikes + np.array([0, heading_of(goal)])
        length, swerve = effects_of(aimed).T
        ends = length[:, None] * direction(aimed[:, 1] + swerve)
        best = strikes[np.linalg.norm(ends - goal, axis=1).argmin()]
    return best


def at_random(memory, known, goal, random):
    return random.uniform(LOWEST, HIGHEST)


def best_single_strike(memory, known, goal, random):
    """Straight at the goal, with the speed whose past slides suit the most past goals."""
    goals, speeds, effects = past(memory, known, SPEED, EFFECT)
    swerved = effects[:, :1] * direction(effects[:, 1])
    misses = np.hypot(swerved[:, :1] - np.hypot(*goals.T), swerved[:, 1:])
    hits, tenths = (misses < GOAL_RADIUS).mean(axis=1), speeds.round(1)
    return max(np.unique(tenths), key=lambda speed: hits[tenths == speed].mean()), 0.0


def any_past_success(memory, known, goal, random):
    _, speeds, aims = past(memory, known | SUCCEEDED, SPEED, AIM)
    if not len(speeds):
        return at_random(memory, known, goal, random)
    return random.choice(np.column_stack([speeds, aims]))


def fit_to_past_successes(memory, known, goal, random):
    goals, speeds, aims = past(memory, known | SUCCEEDED, SPEED, AIM)
    if not len(speeds):
        return at_random(memory, known, goal, random)
    centre, strikes = goals.mean(axis=0), np.column_stack([speeds, aims])
    slopes = np.linalg.lstsq(goals - centre, strikes - strikes.mean(axis=0), rcond=1e-6)[0]
    return np.clip(strikes.mean(axis=0) + (goal - centre) @ slopes, LOWEST, HIGHEST)


def past(memory, known, *paths):
    """The goal, and each of `paths`, of every episode that passes the filter, in their order."""
    found = memory.points("spatial.goal", 2, values=["task.episode", *paths], context_filter=known)
    order = found["values"]["task.episode"].argsort()
    return found["points"][order], *(found["values"][path][order] for path in paths)


POLICIES = {
    "memory": from_memory,
    "trained": trained_on_everything,
    "none": at_random,
    "fixed": best_single_strike,
    "random": any_past_success,
    "fit": fit_to_past_successes,
}


def evaluate(db, seed, policy, remembered, episodes):
    """The fraction of new episodes won. The store is read-only, so none is learned from."""
    wins = 0
    with RobotMemory(db, read_only=True) as memory:
        choose = partial(POLICIES[policy], memory, {"task.episode": {"$lt": remembered}})
        for episode in range(episodes):
            observation, goal, random = begin(simulator(), seed, TESTING, episode)
            speed, aim = choose(goal, random)
            wins += strike(simulator(), observation, speed, heading_of(goal) + aim)
    return wins / episodes


# The experiment


def run(seeds, exploring, testing, workers):
    """Success by policy and by the number of episodes remembered, with one value for each seed."""
    stages = sorted({max(1, exploring // part) for part in (10, 3, 1)})
    trials = [
        (policy, remembered)
        for policy in POLICIES
        for remembered in (stages if policy in ("memory", "fit") else [exploring])
    ]
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(workers) as pool:
        stores = {seed: Path(folder, f"seed-{seed}.db") for seed in seeds}
        shares = [
            pool.submit(explore, db, seed, range(exploring)[first : first + 50])
            for seed, db in stores.items()
            for first in range(0, exploring, 50)
        ]
        wait_for(pool, shares, "Exploring")
        tests = {
            trial: [pool.submit(evaluate, db, seed, *trial, testing) for seed, db in stores.items()]
            for trial in trials
        }
        wait_for(pool, [job for jobs in tests.values() for job in jobs], "Testing")
    curves = {policy: {} for policy in POLICIES}
    for (policy, remembered), jobs in tests.items():
        curves[policy][remembered] = [job.result() for job in jobs]
    return curves


def wait_for(pool, jobs, title):
    console = Console(stderr=True)
    try:
        finished = track(as_completed(jobs), title, total=len(jobs), console=console)
        for count, job in enumerate(finished, 1):
            job.result()
            if not console.is_terminal:
                console.print(f"{title}: {count} of {len(jobs)}")
    except BaseException:
        pool.shutdown(cancel_futures=True)
        raise


def plot(curves, path):
    styles = {
        "memory": ("#0072B2", "memory: estimate"),
        "trained": ("#E69F00", "trained: a model of all episodes"),
        "fit": ("#D55E00", "fit: a linear fit to past successes"),
        "fixed": ("#009E73", "fixed: the best single strike"),
        "random": ("#CC79A7", "random: a random past success"),
        "none": ("#555555", "none: a random strike"),
    }
    stages = list(curves["memory"])
    figure = Figure(figsize=(8, 5), dpi=150, layout="constrained")
    axes = figure.subplots()
    for policy, (colour, label) in styles.items():
        success = 100 * np.array(list(curves[policy].values()))
        is_curve = len(success) == len(stages)
        success = np.broadcast_to(success, (len(stages), success.shape[1]))
        label = f"{success[-1].mean():.0f}%  {label}"
        axes.plot(stages, success.mean(axis=1), "o-" if is_curve else "--", c=colour, label=label)
        axes.fill_between(stages, success.min(1), success.max(1), color=colour, alpha=0.13, lw=0)
    axes.set(xscale="log", ylim=(0, 100))
    axes.set(xlabel="Episodes remembered", ylabel="Success on new episodes (%)")
    axes.set_xticks(stages, map(str, stages))
    axes.minorticks_off()
    axes.set_title(f"FetchSlide-v4: mean and range over {success.shape[1]} seeds", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.25)
    figure.legend(loc="outside lower center", ncols=2, frameon=False, fontsize=10)
    figure.savefig(path, bbox_inches="tight")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3, 4, 5])
    parser.add_argument("--explore", type=int, default=300, help="episodes to remember, a seed")
    parser.add_argument("--test", type=int, default=100, help="episodes to test on, a seed")
    parser.add_argument("--workers", type=int, default=min(8, os.cpu_count() or 1))
    parser.add_argument("--json", type=Path, help="where to write the results")
    parser.add_argument("--plot", type=Path, default=Path("fetch_slide.png"))
    options = parser.parse_args()
    seeds = list(dict.fromkeys(options.seeds))
    if min(options.explore, options.test, options.workers) < 1 or min(seeds) < 0:
        parser.error("expected counts of at least 1, and seeds of at least 0")
    for path in filter(None, (options.json, options.plot)):
        path.parent.mkdir(parents=True, exist_ok=True)

    curves = run(seeds, options.explore, options.test, options.workers)
    final = {policy: curve[options.explore] for policy, curve in curves.items()}
    for policy, values in final.items():
        print(f"{policy:7}{np.mean(values):6.1%}  ({min(values):.0%} to {max(values):.0%})")
    if options.json:
        success = {policy: round(np.mean(values), 6) for policy, values in final.items()}
        results = {"success": success, "seeds": seeds, "by_episodes_remembered": curves}
        options.json.write_text(json.dumps(results, indent=2) + "\n", "utf-8")
    plot(curves, options.plot)
    print(f"The plot is in {options.plot}")


if __name__ == "__main__":
    main()
