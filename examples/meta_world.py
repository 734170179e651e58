"""A policy straight from memory: an arm does Meta-World's tasks by asking what it did before.

Scripted demonstrations of every task go into one store. The arm then meets new goals, and at each
step `estimate` gives its action. Three controls get the same demonstrations and the same goals.

    python examples/meta_world.py --seeds 1 --tasks push-v3 reach-v3 --json out.json
"""

import argparse
import json
import math
import sys
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from rich.console import Console
from rich.progress import track

from robotmem import MissingExtraError, RobotMemory

try:
    import metaworld
    from gymnasium.wrappers import TimeLimit
    from matplotlib.figure import Figure
    from metaworld.env_dict import MT10_V3, MT50_V3
    from metaworld.policies import ENV_POLICY_MAP
    from metaworld.wrappers import AutoTerminateOnSuccessWrapper
    from sklearn.neural_network import MLPRegressor
    from threadpoolctl import threadpool_limits

    from robotmem.integrations.gymnasium import MemoryWrapper
except ImportError:
    sys.exit(
        f"{MissingExtraError.of('This example', 'sim')} Meta-World needs Python 3.11 or later."
    )

OBSERVATIONS, ACTIONS = "$data.observations", "$data.actions"
STEPS = 200
# Meta-World draws so many goals for a task. The first are demonstrated, and the last are tested.
GOALS = 50
SUITES = {"MT10": list(MT10_V3), "others": [task for task in MT50_V3 if task not in MT10_V3]}


def play(env, goal, act):
    """Whether `act`, from an observation and its step to an action, reaches the goal in time."""
    env.unwrapped.set_task(goal)
    observation, _ = env.reset()
    for step in range(STEPS):
        observation, _, succeeded, _, _ = env.step(act(observation, step))
        if succeeded:
            return True
    return False


def script(task):
    policy = ENV_POLICY_MAP[task]()
    return lambda observation, step: policy.get_action(observation.copy())  # Some write to it.


# Four ways to act. `known` is a filter for the demonstrations that they may use.


def from_memory(memory, known, random):
    def act(observation, step):
        found = memory.estimate(OBSERVATIONS, observation, [ACTIONS], context_filter=known)
        return found["values"][ACTIONS][0]

    return act


def network(memory, known, random):
    """Behaviour cloning, with two layers of 256 and 2,000 steps of Adam."""
    episodes = demonstrations(memory, known)
    inputs = np.concatenate([data["observations"][:-1] for data in episodes]).astype(np.float32)
    actions = np.concatenate([data["actions"] for data in episodes])
    centre, unit = inputs.mean(axis=0), inputs.std(axis=0) + 0.1
    model = MLPRegressor(
        hidden_layer_sizes=(256, 256), batch_size=128, random_state=random.integers(2**31)
    )
    drawn = random.integers(len(inputs), size=2000 * 128)
    model.partial_fit(((inputs - centre) / unit)[drawn], actions[drawn])
    return lambda observation, step: model.predict([(observation - centre) / unit])[0]


def mean_of_nearest(memory, known, random):
    def act(observation, step):
        # An episode's last observation has no action, so more than five are asked for.
        found = memory.nearest(
            OBSERVATIONS, observation, 15, values=[ACTIONS], context_filter=known
        )
        actions = found["values"][ACTIONS][0]
        return actions[~np.isnan(actions[:, 0])][:5].mean(axis=0)

    return act


def replay(memory, known, random):
    episodes, actions = demonstrations(memory, known), None

    def act(observation, step):
        nonlocal actions
        actions = actions if step else random.choice(episodes)["actions"]
        return actions[min(step, len(actions) - 1)]

    return act


def demonstrations(memory, known):
    found = memory.recall(context_filter=known, n=GOALS)["memories"]
    return [memory.get(memory_id)["data"] for memory_id in sorted(each["id"] for each in found)]


POLICIES = {"memory": from_memory, "network": network, "nearest": mean_of_nearest, "replay": replay}


# The experiment


def attempt(memory, task, seed, shown, tested, durations):
    """Records the task's demonstrations, and yields each policy's success after so many of them."""
    benchmark = metaworld.MT1(task, seed=seed)
    goals = benchmark.train_tasks
    env = AutoTerminateOnSuccessWrapper(TimeLimit(benchmark.train_classes[task](), STEPS))
    for number, goal in enumerate(goals[:shown]):
        context = {"task": task, "number": number}
        recorded = MemoryWrapper(env, memory, context=context, recall=lambda *_: None)
        play(recorded, goal, script(task))

    def success(act, count):
        return np.mean([play(env, goal, act) for goal in goals[-count:]])

    for name, policy in POLICIES.items():
        fewer = {max(1, shown // 5), max(1, shown // 2)} if name == "memory" else set()
        for stage in sorted(fewer | {shown}):
            known = {"$session.task": task, "trajectory.success": True}
            known["$session.number"] = {"$lt": stage}
            if not memory.count(known):
                yield name, stage, 0.0
                continue
            act = policy(memory, known, np.random.default_rng(seed))
            act = timed(act, durations) if (name, stage) == ("memory", shown) else act
            yield name, stage, success(act, tested if stage == shown else math.ceil(tested / 4))
    yield "script", shown, success(script(task), tested)
    env.close()


def timed(act, durations):
    def timed_act(observation, step):
        began = time.perf_counter()
        action = act(observation, step)
        durations.append(time.perf_counter() - began)
        return action

    return timed_act


def run(seeds, tasks, shown, tested):
    """Success by policy, demonstrations and task, with a value for each seed."""
    curves, durations, console = {}, [], Console(stderr=True)
    for seed in seeds:
        with TemporaryDirectory() as folder, RobotMemory(f"{folder}/a.db", embedder=None) as memory:
            for task in track(tasks, f"Seed {seed}", console=console):
                for name, stage, success in attempt(memory, task, seed, shown, tested, durations):
                    by_task = curves.setdefault(name, {}).setdefault(stage, {})
                    by_task.setdefault(task, []).append(success)
                said = (f"{name} {curve[shown][task][-1]:.0%}" for name, curve in curves.items())
                console.print(f"Seed {seed}, {task}: {', '.join(said)}", soft_wrap=True)
    return curves, durations


def by_seed(by_task):
    return np.mean(list(by_task.values()), axis=0)


def plot(curves, path):
    styles = {
        "memory": ("#0072B2", "memory: estimate"),
        "network": ("#E69F00", "network: trained on the same demonstrations"),
        "nearest": ("#009E73", "nearest: the mean of the 5 nearest steps"),
        "replay": ("#555555", "replay: a random demonstration"),
    }
    figure = Figure(figsize=(8, 5), dpi=150, layout="constrained")
    axes = figure.subplots(subplot_kw={"ylim": (0, 102), "xticks": list(curves["memory"])})
    for name, (colour, label) in styles.items():
        percent = 100 * np.array([by_seed(by_task) for by_task in curves[name].values()])
        mean = percent.mean(axis=1)
        bars = np.abs([percent.min(axis=1) - mean, percent.max(axis=1) - mean])
        label = f"{mean[-1]:.0f}%  {label}"
        axes.errorbar(list(curves[name]), mean, bars, fmt="o-", c=colour, capsize=4, label=label)
    tasks = len(next(iter(curves["memory"].values())))
    title = f"Meta-World, {tasks} tasks: mean and range over {percent.shape[1]} seeds"
    axes.set_title(title, loc="left")
    axes.set(xlabel="Demonstrations of each task", ylabel="Success on new goals (%)")
    axes.grid(axis="y", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, loc="outside lower center", ncols=2)
    figure.savefig(path, bbox_inches="tight")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--seeds", type=int, nargs="+", default=[1, 2, 3])
    add("--tasks", nargs="+", default=["MT10"], help='names, "MT10", or "others" of MT50')
    add("--demonstrations", type=int, default=10, help="for each task and seed")
    add("--test", type=int, default=10, help="new goals for each task and seed")
    add("--json", type=Path, help="where to write the results")
    add("--plot", type=Path, default=Path("meta_world.png"))
    options = parser.parse_args()
    seeds, shown, tested = sorted(set(options.seeds)), options.demonstrations, options.test
    tasks = list(dict.fromkeys(task for name in options.tasks for task in SUITES.get(name, [name])))
    if unknown := [task for task in tasks if task not in MT50_V3]:
        parser.error(f"expected tasks among {', '.join(MT50_V3)}, found {unknown[0]}")
    if min(shown, tested) < 1 or shown + tested > GOALS or not 0 <= seeds[0] <= seeds[-1] < 2**32:
        parser.error(f"expected counts from 1 with a sum up to {GOALS}, and seeds from 0")
    for path in filter(None, (options.json, options.plot)):
        path.parent.mkdir(parents=True, exist_ok=True)

    # The scripts ask for more than the arm can do, and say so. The simulator clips every action.
    warnings.filterwarnings("ignore", "Constant.s. may be too high")
    with threadpool_limits(1):
        curves, durations = run(seeds, tasks, shown, tested)
    success = {name: round(by_seed(curve[shown]).mean(), 6) for name, curve in curves.items()}
    for name, curve in curves.items():
        each = by_seed(curve[shown])
        print(f"{name:8}{success[name]:6.1%}  ({each.min():.0%} to {each.max():.0%})")
    median = 1000 * np.median(durations) if durations else None
    if median:
        print(f"One estimate took {median:.1f} ms at the median")
    if options.json:
        results = {
            "success": success,
            "seeds": seeds,
            "estimate_ms": median,
            "by_demonstrations": curves,
        }
        options.json.write_text(json.dumps(results, indent=2) + "\n", "utf-8")
    plot(curves, options.plot)
    print(f"The plot is in {options.plot}")


if __name__ == "__main__":
    main()
