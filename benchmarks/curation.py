"""What `memory.audit` finds among planted faults, and what leaving them out does for a policy.

python benchmarks/curation.py DATA [--tasks planted pusht scale] [--seeds N] [--episodes N]

DATA is the folder with lerobot/g1-v2.1 and pusht.zarr. It needs the [formats] extra, and for Push-T
also gym-pusht and pymunk<7. Times are CPU time on one thread.
"""

import argparse
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from robotmem import RobotMemory

KINDS = ("idle", "truncated", "jerky", "duplicate", "outlier")
# No setting was chosen on these seeds.
FIRST_SEED = 100_000


def spoiled(kind, episode, deviations, random):
    """An episode is its states and its actions. The form and strength of the fault are random."""
    steps, form = len(episode[0]), random.integers(3)
    if kind == "idle":  # At the start, in the middle or at the end.
        at = [0, steps // 2, steps - 1][form]
        order = np.sort(np.r_[np.arange(steps), [at] * int(steps * random.uniform(0.3, 1))])
        return [rows[order] for rows in episode]
    if kind == "truncated":
        stop = int(steps * random.uniform(0.25, 0.6))
        return [rows[:stop] for rows in episode]
    if kind == "duplicate":  # Whole, or without its very ends.
        return [rows[2 * form : steps - 2 * form] for rows in episode]
    pairs = list(zip(episode, deviations, strict=True))
    if kind == "jerky":  # At every step, or at a tenth of them.
        size = random.uniform(0.05, 0.3) * (random.random((steps, 1)) < [1, 1, 0.1][form])
        return [rows + size * unit * random.normal(size=rows.shape) for rows, unit in pairs]
    if form == 0:
        return [rows[::-1] for rows in episode]
    # Sensors that are off: a third of them, or all.
    states, unit = pairs[0]
    which = random.permutation(len(unit)) < len(unit) / [3, 1][form - 1]
    offset = which * unit * random.choice([-1, 1], len(unit)) * random.uniform(1.5, 4)
    return [states + offset, *episode[1:]]


def planted(episodes, count, random):
    """So many are replaced, a duplicate by a copy of another. It gives each one's kind too."""
    deviations = [np.concatenate(series).std(axis=0) for series in zip(*episodes, strict=True)]
    order, episodes, kinds = random.permutation(len(episodes)), list(episodes), {}
    for number, place in enumerate(order[:count]):
        kind = KINDS[number % len(KINDS)]
        source = order[-1 - number] if kind == "duplicate" else place
        episodes[place] = spoiled(kind, episodes[source], deviations, random)
        # Of two that are the same, the later one is the duplicate.
        kinds[max(place, source)] = kind
    return episodes, kinds


@contextmanager
def stored(episodes):
    with RobotMemory(":memory:", embedder=None) as memory:
        for episode in episodes:
            data = dict(zip(("state", "action"), episode, strict=False))
            memory.save_perception("A demonstration", "procedural", data)
        yield memory


def imported(path, *keys):
    with RobotMemory(":memory:", embedder=None) as memory:
        memory.import_(path)
        found = (memory.get(i, keys=keys)["data"] for i in sorted(memory.table()["id"]))
        return [[np.asarray(data[key], float) for key in keys] for data in found]


def audited(name, memory, kinds):
    began = time.process_time()
    report = memory.audit("$data.state")
    seconds, flags = time.process_time() - began, report["flags"]
    missed = Counter(kind for place, kind in kinds.items() if not flags[place])
    others = [own for place, own in enumerate(flags) if place not in kinds]
    print(
        f"{name}: {len(kinds) - missed.total()} of {len(kinds)} planted are flagged, "
        f"{sum(kind in flags[place] for place, kind in kinds.items())} as their kind, "
        f"and {sum(map(bool, others))} of {len(others)} others, in {seconds:.1f} s. "
        f"Missed: {dict(missed) or 'none'}",
        flush=True,
    )
    return report


def humanoid(options):
    episodes = imported(options.data / "lerobot" / "g1-v2.1", "observation.state")
    with stored(episodes) as memory:
        audited("G1 as it is", memory, {})
    for seed in range(FIRST_SEED, FIRST_SEED + options.seeds):
        mixed, kinds = planted(episodes, 10, np.random.default_rng(seed))
        with stored(mixed) as memory:
            audited(f"G1, seed {seed}", memory, kinds)


def pusht(options):
    """Every policy plays the same seeds. The curated one keeps idle episodes, as the docs do."""
    from policy import PushT

    task = PushT(options.data, np.asarray)
    clean = imported(options.data / "pusht.zarr", "state", "action")
    mixed, kinds = planted(clean, round(0.3 * len(clean)), np.random.default_rng(FIRST_SEED))
    scores = {}

    def play(name, memory, **narrowing):
        policy = memory.policy("$data.state", "$data.action", **narrowing)

        def act(observation, step):
            if not step:
                policy.reset()
            return policy(observation)

        seeds = range(FIRST_SEED, FIRST_SEED + options.episodes)
        scores[name] = np.array([task.play(act, seed)["score"] for seed in seeds])
        gaps = scores[name] - scores["clean"]
        print(
            f"Push-T, {name}: {scores[name].mean():.3f}, which is {gaps.mean():+.3f} from clean "
            f"with a standard error of {gaps.std() / np.sqrt(len(gaps)):.3f}",
            flush=True,
        )

    with stored(clean) as memory:
        audited("Push-T as it is", memory, {})
        play("clean", memory)
    with stored(mixed) as memory:
        report = audited("Push-T", memory, kinds)
        rows = list(zip(report["id"], report["flags"], strict=True))
        for name, allowed in ("curated", {"idle"}), ("without any flag", set()):
            good = [i for i, flags in rows if set(flags) <= allowed]
            play(name, memory, context_filter={"$id": {"$in": good}})
        play("uncurated", memory)


def scale(options):
    """Synthetic reaches of seven joints, of which a tenth are spoiled."""
    random = np.random.default_rng(FIRST_SEED)
    usual = random.normal(size=(4, 7))

    def reach():
        along = np.linspace(0, 1, random.integers(160, 240))[:, None]
        rows = np.cos(along * np.arange(4)) @ (usual + random.normal(0, 0.1, usual.shape))
        return [rows + random.normal(0, 1e-3, rows.shape)]

    for count in (300, 3000):
        mixed, kinds = planted([reach() for _ in range(count)], count // 10, random)
        with stored(mixed) as memory:
            audited(f"{count:,} synthetic episodes", memory, kinds)


def main():
    tasks = {"planted": humanoid, "pusht": pusht, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", default=list(tasks), choices=tasks)
    parser.add_argument("--seeds", type=int, default=10, help="how often to plant faults in G1")
    parser.add_argument("--episodes", type=int, default=200, help="for each policy on Push-T")
    options = parser.parse_args()
    with threadpool_limits(1):
        for name in options.tasks:
            tasks[name](options)


if __name__ == "__main__":
    main()
