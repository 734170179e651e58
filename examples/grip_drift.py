"""A gripper learns what force holds each of three objects, and then its pads wear.

    python examples/grip_drift.py [--seeds 20] [--json]

A grasp holds within 1.5 N of the force that the object needs, give or take 0.5 N. Halfway through
240 episodes, every object needs 5 N more. docs/benchmarks.md has the results.
"""

import argparse
import json
import random
from datetime import datetime, timedelta, timezone
from functools import partial
from statistics import mean

from rich.console import Console
from rich.progress import track

from robotmem import RobotMemory

OBJECTS = ["cup", "box", "bottle"]
FORCES = range(3, 26)
EPISODES, SCORED = 240, 60
START = datetime(2026, 1, 1, tzinfo=timezone.utc)
# An episode takes an hour, so this is four trials of one object.
HALF_LIFE = timedelta(hours=12)


def by_evidence(memory, thing, chance, half_life):
    """The force of the best group, or while none is good, the one that was least tried."""
    wanted = {"task.object": thing}
    found = memory.summarize(
        "task.success", by="params.force", context_filter=wanted, half_life=half_life
    )
    groups = found["groups"]
    if groups and groups[0]["mean"] >= 0.5:
        return groups[0]["by"]
    tried = {group["by"]: group["weight"] for group in groups}
    return min(FORCES, key=lambda force: (tried.get(force, 0), chance.random()))


def by_top_hit(memory, thing, chance):
    wanted = {"task.object": thing, "task.success": True}
    found = memory.recall(f"what force holds the {thing}", 1, context_filter=wanted)["memories"]
    return found[0]["params"]["force"] if found else chance.choice(FORCES)


POLICIES = {
    "recent evidence": partial(by_evidence, half_life=HALF_LIFE),
    "all evidence": partial(by_evidence, half_life=None),
    "top hit of a recall": by_top_hit,
}


def run(policy, seed):
    """Success over the last episodes before the wear, and over the last of all."""
    world, chance = random.Random(seed), random.Random(f"policy {seed}")
    needs = {thing: world.uniform(5, 18) for thing in OBJECTS}
    held = []
    with RobotMemory(":memory:") as memory:
        for episode in range(EPISODES):
            thing = OBJECTS[episode % len(OBJECTS)]
            force = policy(memory, thing, chance)
            need = needs[thing] + 5 * (episode >= EPISODES // 2) + world.gauss(0, 0.5)
            held.append(abs(force - need) <= 1.5)
            memory.learn(
                f"{force}N {'holds' if held[-1] else 'drops'} the {thing}",
                {"params": {"force": force}, "task": {"object": thing, "success": held[-1]}},
                at=START + timedelta(hours=episode),
            )
    return mean(held[: EPISODES // 2][-SCORED:]), mean(held[-SCORED:])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    console, results = Console(stderr=True), {}
    for name, policy in POLICIES.items():
        shown = track(seeds, name, console=console, transient=True, disable=not console.is_terminal)
        before, after = zip(*(run(policy, seed) for seed in shown), strict=True)
        results[name] = {"before": mean(before), "after": mean(after)}
    if options.json:
        print(json.dumps(results))
        return
    print(f"{'Force chosen by':22}{'Before the wear':>17}{'After':>8}")
    for name, result in results.items():
        print(f"{name:22}{result['before']:17.0%}{result['after']:8.0%}")


if __name__ == "__main__":
    main()
