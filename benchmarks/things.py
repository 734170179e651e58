"""How well `observe` keeps track of things, and what that costs.

    python benchmarks/things.py DATA [mrclam] [homer] [speed] [--days 30] [--seed 0]

mrclam: five real robots detect 15 landmarks and each other. homer: a robot patrols a simulated
household with a detector that misses 20% and invents something in 5% of its frames. Its answers
are compared with those of a robot with perfect sight on the same patrol.
"""

import argparse
import gzip
import itertools
import json
import math
import random
import statistics
import tempfile
import time
from bisect import bisect
from collections import Counter, defaultdict
from datetime import datetime, timedelta, timezone
from functools import cache
from pathlib import Path
from typing import NamedTuple

from robotmem import RobotMemory

START = datetime(2026, 3, 1, tzinfo=timezone.utc)
DAY = 1440
MISSED, INVENTED = 0.2, 0.05
# The robot never looks there, so what is put there is gone.
UNSEEN = {"outside", "trashcan", "sofa 2", "filing cabinet", "stove"}
QUESTIONS = ("where", "gone", "at a place", "changed", "past day", "usually")
# Most things are neither, so these count only the things that are.
STRICTER = ("(of the gone)", "(of the changed)")


class Patrol(NamedTuple):
    minutes: int  # From one round to the next.
    looks: int  # Frames for each visit.
    is_slow: bool = False  # A round takes all that time, in a random order.
    has_positions: bool = False


PATROLS = [
    Patrol(60, 5),
    Patrol(60, 3),
    Patrol(240, 3),
    Patrol(60, 3, has_positions=True),
    Patrol(60, 5, is_slow=True),
    Patrol(10, 1),
    Patrol(60, 1),
]


def rows(path):
    with gzip.open(path, "rt") as file:
        return [json.loads(line) for line in file]


def mrclam(data):
    detections, errors = rows(data / "mrclam/detections.jsonl.gz"), []
    with RobotMemory(":memory:", embedder=None) as memory:
        for (at, _), group in itertools.groupby(detections, lambda r: (r["time"], r["observer"])):
            frame = list(group)
            seen = [{"name": r["name"], "id": r["name"], "position": r["position"]} for r in frame]
            memory.observe(seen, at=datetime.fromtimestamp(at, timezone.utc))
            if robots := [row for row in frame if row["name"].startswith("robot")]:
                known = positions(memory)
                errors += [math.dist(known[row["name"]], row["truth"]) for row in robots]
        known, changes = positions(memory), memory.changes()["changes"]
        count = memory.count()
    truth = {row["name"]: row["truth"] for row in detections if row["name"].startswith("landmark")}
    landmarks = statistics.mean(math.dist(known[name], truth[name]) for name in truth)
    false = sum(each["kind"] == "moved" and each["after"]["name"] in truth for each in changes)
    print(
        f"mrclam: {count} things, landmarks within {landmarks:.3f} m, {false} false moves of "
        f"landmarks, robots within {statistics.median(errors):.3f} m at the median"
    )


def positions(memory):
    found = memory.points("position", 2, values="name")
    return dict(zip(found["values"]["name"], found["points"], strict=True))


def frames(moves, patrol, days, rng):
    """The minute, the place, the names that are there and the detections. None ends a round."""
    names, everywhere = (sorted({row[key] for row in moves}) for key in ("name", "place"))
    places = [place for place in everywhere if place not in UNSEEN]
    centres = {place: (3 * (n % 6), 3 * (n // 6)) for n, place in enumerate(everywhere)}
    world = {}
    waiting = iter(sorted(moves, key=lambda row: row["day"] * DAY + row["minute"]))
    upcoming = next(waiting)

    @cache
    def spot(name, place):
        return [x + rng.uniform(-0.5, 0.5) for x in centres[place]]

    def detection(name, place):
        noisy = {"position": [rng.gauss(x, 0.03) for x in spot(name, place)]}
        return {"name": name, "place": place, **(noisy if patrol.has_positions else {})}

    for begin in range(361, days * DAY, patrol.minutes):
        if patrol.is_slow:
            rng.shuffle(places)
        for turn, place in enumerate(places):
            minute = begin + turn * (patrol.minutes if patrol.is_slow else 5) / len(places)
            while upcoming and upcoming["day"] * DAY + upcoming["minute"] <= minute:
                world[upcoming["name"]] = upcoming["place"]
                upcoming = next(waiting, None)
            there = [name for name, own in world.items() if own == place]
            for look in range(patrol.looks):
                seen = [detection(name, place) for name in there if rng.random() > MISSED]
                if rng.random() < INVENTED:
                    name = rng.choice([*names, *(f"ghost {n}" for n in range(10))])
                    seen.append(detection(name, place))
                yield minute + look / 60, place, there, seen
        yield minute + patrol.looks / 60, None, None, None


class Logbook:
    """Believes each frame. On true frames it is the robot with perfect sight."""

    def __init__(self, notices_absence):
        self.notices_absence = notices_absence
        self.log = defaultdict(list)

    def observe(self, minute, place, names):
        now = self.places(minute) if self.notices_absence else {}
        gone = {name: None for name, own in now.items() if own == place}
        for name, own in (gone | dict.fromkeys(names, place)).items():
            if not self.log[name] or self.log[name][-1][1] != own:
                self.log[name].append((minute, own))

    def places(self, minute):
        return {
            name: log[done - 1][1]
            for name, log in self.log.items()
            if (done := bisect(log, minute, key=lambda entry: entry[0]))
        }

    def changed(self, since):
        return {name for name, log in self.log.items() if log[-1][0] >= since}

    def usual(self, name, minute):
        spans = Counter()
        for (begin, place), (end, _) in itertools.pairwise([*self.log[name], (minute, None)]):
            spans[place] += (end - begin) * (place is not None)
        return max(spans, key=spans.get, default=None)


class Robot:
    """The same questions, asked of robotmem."""

    def __init__(self):
        self.now = START
        self.memory = RobotMemory(":memory:", embedder=None, clock=lambda: self.now)

    def observe(self, minute, place, seen):
        self.now = START + timedelta(minutes=minute)
        self.memory.observe(seen, looked_at=place)

    def places(self, minute):
        found = self.memory.recall(
            "*", n=1000, until=START + timedelta(minutes=minute), min_confidence=0.5
        )
        places = defaultdict(list)
        for each in found["memories"]:
            places[each["context"]["name"]].append(each["context"].get("place"))
        # Two things of one name are a wrong answer.
        return {name: own[0] if len(own) == 1 else "two" for name, own in places.items()}

    def changed(self, since):
        changes = self.memory.changes(since=START + timedelta(minutes=since))["changes"]
        return {change["after"]["name"] for change in changes}

    def usual(self, name, minute):
        groups = self.memory.summarize(by="place", over="time", context_filter={"name": name})
        return groups["groups"][0]["by"] if groups["groups"] else None


def compared(robot, perfect, minute, rng):
    """For each thing or place, whether the answers are equal."""
    ours, true = robot.places(minute), perfect.places(minute)
    then = rng.uniform(DAY / 2, minute)
    earlier, was = robot.places(then), perfect.places(then)
    changed, moved = robot.changed(minute - DAY), perfect.changed(minute - DAY)
    return {
        "where": [ours.get(name) == place for name, place in true.items() if place],
        "gone": [(ours.get(name, "") is None) == (place is None) for name, place in true.items()],
        "at a place": [
            {n for n in ours if ours[n] == place} == {n for n in true if true[n] == place}
            for place in set(true.values()) - {None}
        ],
        "changed": [(name in changed) == (name in moved) for name in changed | true.keys()],
        "past day": [earlier.get(name) == place for name, place in was.items()],
        "usually": [
            robot.usual(name, minute) == perfect.usual(name, minute)
            for name in rng.sample(sorted(true), 6)
        ],
        "(of the gone)": [ours.get(name, "") is None for name in true if true[name] is None],
        "(of the changed)": [name in changed & moved for name in changed | moved],
    }


def patrolled(moves, patrol, days, seed, robot):
    """The share of equal answers, for `robot` and for the control."""
    rng, asking = random.Random(seed), random.Random(seed)
    perfect, control = Logbook(notices_absence=True), Logbook(notices_absence=False)
    scores = defaultdict(list), defaultdict(list)
    for minute, place, there, seen in frames(moves, patrol, days, rng):
        if place:
            perfect.observe(minute, place, there)
            control.observe(minute, place, [each["name"] for each in seen])
            robot.observe(minute, place, seen)
        elif minute > 1.5 * DAY and asking.random() < patrol.minutes / 300:
            for own, asked in zip(scores, (robot, control), strict=True):
                for question, answers in compared(
                    asked, perfect, minute, random.Random(minute)
                ).items():
                    own[question] += answers
    return [{name: statistics.mean(each or [1]) for name, each in own.items()} for own in scores]


def homer(data, days, seed):
    moves = rows(data / "homer/moves.jsonl.gz")
    print(f"{'homer':<44}", *(f"{name:>16}" for name in QUESTIONS + STRICTER))
    for patrol in PATROLS:
        title = f"every {patrol.minutes} min, {patrol.looks} looks"
        title += ", slow" * patrol.is_slow + ", positions" * patrol.has_positions
        results = patrolled(moves, patrol, days, seed, Robot())
        for name, shares in zip((title, "  the last detection"), results, strict=True):
            print(f"{name:<44}", *(f"{share:>16.1%}" for share in shares.values()), flush=True)


def speed():
    rng = random.Random(0)
    spots = {f"thing {n}": [rng.uniform(0, 3) for _ in range(3)] for n in range(20)}
    with tempfile.TemporaryDirectory() as folder:
        path, times = Path(folder, "things.db"), []

        def watch(count):
            with RobotMemory(path) as memory:
                for _ in range(count):
                    frame = [
                        {
                            "name": name,
                            "place": "table",
                            "position": [rng.gauss(x, 0.01) for x in at],
                        }
                        for name, at in spots.items()
                    ]
                    began = time.thread_time()
                    memory.observe(frame, looked_at="table")
                    times.append(time.thread_time() - began)
                changes = len(memory.changes()["changes"])
            return changes, sum(each.stat().st_size for each in Path(folder).iterdir())

        (_, before), (changes, after) = watch(10), watch(50_000)
    times = sorted(times[10:])
    print(
        f"speed: a frame of 20 takes {1000 * times[len(times) // 2]:.2f} ms of CPU at the median, "
        f"{1000 * times[len(times) * 99 // 100]:.2f} ms at the 99th percentile. A million "
        f"detections add {after - before:,} bytes and {changes - 20} changes."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["mrclam", "homer", "speed"])
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if "mrclam" in options.parts:
        mrclam(options.data)
    if "homer" in options.parts:
        homer(options.data, options.days, options.seed)
    if "speed" in options.parts:
        speed()


if __name__ == "__main__":
    main()
