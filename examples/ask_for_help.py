"""A robot asks for help when its monitor says so, and learns from each correction.

    python examples/ask_for_help.py [--seeds 5] [--json]

It has been shown the way along a corridor. At work, it is sometimes pushed into one of the bays
beside the corridor. A script then stands in for the person who drives it to the goal. The control
gets as many corrections, at random moments. docs/benchmarks.md has the results.
"""

import argparse
import json
from collections import deque

import numpy as np

from robotmem import RobotMemory

# The robot is a point. It starts at S, and must reach G.
MAP = [
    "#################",
    "#..#..#..#..#..##",
    "#..#..#..#..#..##",
    "#.##.##.##.##.###",
    "#S.............G#",
    "#.##.##.##.##.###",
    "#..#..#..#..#..##",
    "#..#..#..#..#..##",
    "#################",
]
CELLS = {(x, y): mark for y, row in enumerate(MAP) for x, mark in enumerate(row) if mark != "#"}
START, GOAL = (next(cell for cell in CELLS if CELLS[cell] == mark) for mark in "SG")
BAYS = [cell for cell in CELLS if abs(cell[1] - START[1]) > 1]
SPEED, STEPS, PUSHED = 0.5, 60, 0.6
SHOWN, ROUNDS, SHIFT, TESTS = 10, 4, 3, 30
PATHS = "$data.observations", "$data.actions"


def cell_of(place):
    return tuple(np.round(place).astype(int).tolist())


def ways_to_the_goal():
    """For each cell, the next one."""
    onward, queue = {GOAL: GOAL}, deque([GOAL])
    while queue:
        x, y = cell = queue.popleft()
        for beside in [(x - 1, y), (x + 1, y), (x, y - 1), (x, y + 1)]:
            if beside in CELLS and beside not in onward:
                onward[beside] = cell
                queue.append(beside)
    return onward


ONWARD = ways_to_the_goal()


def script(place):
    way = ONWARD[cell_of(place)] - place
    return SPEED * way / np.linalg.norm(way)


def drive(act, random, place=None, may_be_pushed=False):
    """The places and actions of an episode, and whether it reached the goal."""
    place = START + random.uniform(-0.3, 0.3, 2) if place is None else place
    pushed_at = random.integers(2, 20) if may_be_pushed and random.random() < PUSHED else None
    places, actions = [], []
    for step in range(STEPS):
        if step == pushed_at:
            near = [bay for bay in BAYS if abs(bay[0] - place[0]) <= 2] or BAYS
            place = near[random.integers(len(near))] + random.uniform(-0.3, 0.3, 2)
        places.append(place)
        actions.append(act(place))
        for move in np.diag(actions[-1] + random.normal(0, 0.03, 2)):  # It slides along walls.
            place = place + move if cell_of(place + move) in CELLS else place
        if cell_of(place) == GOAL:
            break
    return np.array(places), np.array(actions), cell_of(place) == GOAL


def show(memory, random, place=None):
    context = {"correction": place is not None}
    places, actions, _ = drive(script, random, place)
    data = {"observations": places, "actions": actions}
    memory.save_perception("Driven to the goal", "procedural", data, context=context)


def work(policy, random):
    policy.reset()
    return drive(policy, random, may_be_pushed=True)


def where_it_asks(monitor, places):
    """On a robot, the monitor would get each place as it comes, and the episode would end here."""
    monitor.reset()
    return next((place for place in places if monitor(place)["alarm"]), None)


def run(seed, counts=None, rounds=ROUNDS):
    """Success without help before and after each round, and each round's number of corrections.

    With `counts`, so many corrections come at random moments, and the monitor is not asked.
    """
    random, success, corrections = np.random.default_rng(seed), [], []
    with RobotMemory(":memory:", embedder=None) as memory:
        for _ in range(SHOWN):
            show(memory, random)
        # The script is exact, and a place is all that it goes by.
        policy = memory.policy(*PATHS, metric="plain", movement=0, damping=0)
        # Corrections are not usual episodes. Among them, being in a bay would count as normal.
        monitor = memory.monitor(PATHS[0], context_filter={"correction": False}, false_alarms=0.1)
        for done in range(rounds + 1):
            tests = (np.random.default_rng([seed, test]) for test in range(1, TESTS + 1))
            success.append(np.mean([work(policy, each)[2] for each in tests]))
            if done == rounds:
                break
            episodes = [work(policy, random)[0] for _ in range(SHIFT)]
            if counts is None:
                asked = [where_it_asks(monitor, places) for places in episodes]
                asked = [place for place in asked if place is not None]
            else:
                asked = random.choice(np.concatenate(episodes), counts[done], replace=False)
            for place in asked:
                show(memory, random, place)
            corrections.append(len(asked))
    return success, corrections


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=ROUNDS)
    parser.add_argument("--json", action="store_true")
    options, runs = parser.parse_args(), []
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        asking, counts = run(seed, rounds=options.rounds)
        runs.append([np.cumsum([0, *counts]), asking, run(seed, counts, options.rounds)[0]])
    results = dict(zip(["corrections", "asking", "random"], np.mean(runs, 0).tolist(), strict=True))
    if options.json:
        print(json.dumps(results))
        return
    print("Round  Corrections so far  When it asks  At random moments")
    for done, (count, asking, control) in enumerate(zip(*results.values(), strict=True)):
        print(f"{done:5}{count:20.1f}{asking:14.0%}{control:19.0%}")


if __name__ == "__main__":
    main()
