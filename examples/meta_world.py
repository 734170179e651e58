"""A policy straight from memory: an arm does Meta-World's tasks by asking what it did before.

Scripted demonstrations of every task go into one store. The arm then meets new goals, and at each
step `memory.policy` gives its action. Four controls get the same demonstrations and the same goals.

    python examples/meta_world.py --seeds 1 --tasks push-v3 reach-v3 --json out.json
"""

import argparse
import itertools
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
# A sloppy demonstrator is slow, and gets the 500 steps that Meta-World's own benchmark allows.
STEPS, SLOPPY_STEPS = 200, 500
# Meta-World draws so many goals for a task. The first are demonstrated, and the last are tested.
GOALS = 50
SUITES = {"MT10": list(MT10_V3), "others": [task for task in MT50_V3 if task not in MT10_V3]}


def play(env, goal, act):
    """Whether `act`, from an observation and its step to an action, reaches the goal in time."""
    env.unwrapped.set_task(goal)
    observation, _ = env.reset()
    for step in itertools.count():
        observation, _, succeeded, timed_out, _ = env.step(act(observation, step))
        if succeeded or timed_out:
            break
    return bool(succeeded)


def script(task):
    policy = ENV_POLICY_MAP[task]()
    return lambda observation, step: policy.get_action(observation.copy())  # Some write to it.


def sloppy(act, noise, random):
    """`act` as a person might do it: at half to full speed, drifting, and pausing for 3 to 8 steps.

    An action is a movement of three numbers, and the gripper's command.
    """
    speed, drift, wait, grip = random.uniform(0.5, 1), np.zeros(3), 0, 0.0

    def sloppy_act(observation, step):
        nonlocal drift, wait, grip
        if not wait and random.random() < 0.06:
            wait = random.integers(3, 9)
        if wait:
            wait -= 1
            return np.r_[0, 0, 0, grip]
        *move, grip = np.clip(act(observation, step), -1, 1)
        drift = 0.8 * drift + 0.6 * noise * random.standard_normal(3)
        return np.r_[np.clip(speed * np.array(move) + drift, -1, 1), grip]

    return sloppy_act


# Five ways to act. `known` is a filter for the demonstrations that they may use.


def from_memory(memory, known, random):
    policy = memory.policy(OBSERVATIONS, ACTIONS, context_filter=known)

    def act(observation, step):
        if step == 0:
            policy.reset()
        return policy(observation)

    return act


def from_estimate(memory, known, random):
    def act(observation, step):
        found = memory.estimate(OBSERVATIONS, observation, [ACTIONS], context_filter=known)
        return found["values"][ACTIONS][0]

    return act


def network(memory, known, random):
    """Behaviour cloning, with two layers of 256 and 2,000 steps of Adam."""
    episodes = demonstrations(memory, known)
    inputs = np.concatenate([data["observations"][:-1] for data in episodes]).astype(np.float32)
    actions = np.concatenate([data["actions"] for data in episodes])
    # Actions in large units, such as pixels, are brought to the size that the optimiser expects.
    middle, size = actions.mean(axis=0), np.maximum(actions.std(axis=0), 1)
    centre, unit = inputs.mean(axis=0), inputs.std(axis=0) + 0.1
    model = MLPRegressor(
        hidden_layer_sizes=(256, 256), batch_size=128, random_state=random.integers(2**31)
    )
    drawn = random.integers(len(inputs), size=2000 * 128)
    model.partial_fit(((inputs - centre) / unit)[drawn], ((actions - middle) / size)[drawn])
    return lambda seen, step: middle + size * model.predict([(seen - centre) / unit])[0]


def nearest_step(memory, known, random):
    def act(observation, step):
        # An episode's last observation has no action, so several are asked for.
        found = memory.nearest(
            OBSERVATIONS, observation, 15, values=[ACTIONS], context_filter=known
        )
        actions = found["values"][ACTIONS][0]
        return np.nan_to_num(actions[np.isnan(actions[:, 0]).argmin()])

    return act


def replay(memory, known, random):
    episodes, actions = demonstrations(memory, known), None

    def act(observation, step):
        nonlocal actions
        actions = actions if step else random.choice(episodes)["actions"]
        return actions[min(step, len(actions) - 1)]

    return act


def demonstrations(memory, known):
    found = memory.recall(context_filter=known, n=1000)["memories"]
    return [memory.get(memory_id)["data"] for memory_id in sorted(each["id"] for each in found)]


POLICIES = {
    "memory": from_memory,
    "estimate": from_estimate,
    "network": network,
    "nearest": nearest_step,
    "replay": replay,
}


# The experiment


def attempt(memory, task, seed, options, durations):
    """Records the task's demonstrations, and yields each policy's success after so many of them."""
    benchmark = metaworld.MT1(task, seed=seed)
    goals, shown, tested = benchmark.train_tasks, options.demonstrations, options.test
    steps, random = SLOPPY_STEPS if options.noise else STEPS, np.random.default_rng(seed)
    env = AutoTerminateOnSuccessWrapper(TimeLimit(benchmark.train_classes[task](), steps))

    def demonstrator():
        return sloppy(script(task), options.noise, random) if options.noise else script(task)

    for number, goal in enumerate(goals[:shown]):
        context = {"task": task, "number": number}
        recorded = MemoryWrapper(env, memory, context=context, recall=lambda *_: None)
        play(recorded, goal, demonstrator())

    def success(acts):
        return np.mean([play(env, goal, act) for goal, act in zip(goals[::-1], acts, strict=False)])

    for name in options.rows:
        if name == "script":
            yield name, shown, success(demonstrator() for _ in range(tested))
            continue
        fewer = {count for count in options.fewer if count < shown and name == "memory"}
        for stage in sorted(fewer | {shown}):
            known = {"$session.task": task, "trajectory.success": True}
            known["$session.number"] = {"$lt": stage}
            if memory.count(known) < 2:
                yield name, stage, 0.0
                continue
            act = POLICIES[name](memory, known, np.random.default_rng(seed))
            act = timed(act, durations) if (name, stage) == ("memory", shown) else act
            yield (
                name,
                stage,
                success([act] * (tested if stage == shown else math.ceil(tested / 4))),
            )
    env.close()


def timed(act, durations):
    def timed_act(observation, step):
        began = time.process_time()
        action = act(observation, step)
        if step:  # The first also resets the policy.
            durations.append(time.process_time() - began)
        return action

    return timed_act


def run(seeds, tasks, options):
    """Success by policy, demonstrations and task, with a value for each seed."""
    curves, durations, console = {}, [], Console(stderr=True)
    shown = options.demonstrations
    for seed in seeds:
        with TemporaryDirectory() as folder, RobotMemory(f"{folder}/a.db", embedder=None) as memory:
            for task in track(tasks, f"Seed {seed}", console=console):
                for name, stage, success in attempt(memory, task, seed, options, durations):
                    by_task = curves.setdefault(name, {}).setdefault(stage, {})
                    by_task.setdefault(task, []).append(success)
                said = (f"{name} {curve[shown][task][-1]:.0%}" for name, curve in curves.items())
                console.print(f"Seed {seed}, {task}: {', '.join(said)}", soft_wrap=True)
    return curves, durations


def by_seed(by_task):
    return np.mean(list(by_task.values()), axis=0)


def plot(curves, path):
    styles = {
        "memory": ("#0072B2", "memory: memory.policy"),
        "estimate": ("#CC79A7", "estimate: one call for each step"),
        "network": ("#E69F00", "network: trained on the same demonstrations"),
        "nearest": ("#009E73", "nearest: the action of the nearest step"),
        "replay": ("#555555", "replay: a random demonstration"),
    }
    first = next(iter(curves.values()))
    figure = Figure(figsize=(8, 5), dpi=150, layout="constrained")
    axes = figure.subplots(subplot_kw={"ylim": (0, 102), "xticks": list(first)})
    for name in filter(curves.__contains__, styles):
        colour, label = styles[name]
        percent = 100 * np.array([by_seed(by_task) for by_task in curves[name].values()])
        mean = percent.mean(axis=1)
        bars = np.abs([percent.min(axis=1) - mean, percent.max(axis=1) - mean])
        label = f"{mean[-1]:.0f}%  {label}"
        axes.errorbar(list(curves[name]), mean, bars, fmt="o-", c=colour, capsize=4, label=label)
    tasks = len(next(iter(first.values())))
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
    add("--noise", type=float, default=0, help="makes the demonstrator sloppy, such as 0.12")
    add("--rows", nargs="+", default=[*POLICIES, "script"], choices=[*POLICIES, "script"])
    add("--fewer", type=int, nargs="*", default=[2, 5], help="other numbers of demonstrations")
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
        curves, durations = run(seeds, tasks, options)
    success = {name: round(by_seed(curve[shown]).mean(), 6) for name, curve in curves.items()}
    for name, curve in curves.items():
        each = by_seed(curve[shown])
        print(f"{name:9}{success[name]:6.1%}  ({each.min():.0%} to {each.max():.0%})")
    median = 1000 * np.median(durations) if durations else None
    if median:
        print(f"One call of the policy took {median:.1f} ms at the median")
    if options.json:
        results = {
            "success": success,
            "seeds": seeds,
            "call_ms": median,
            "by_demonstrations": curves,
        }
        options.json.write_text(json.dumps(results, indent=2) + "\n", "utf-8")
    plot(curves, options.plot)
    print(f"The plot is in {options.plot}")


if __name__ == "__main__":
    main()
