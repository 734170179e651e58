"""A service robot patrols a flat for a week, and then answers six questions about its things.

    python examples/service_robot.py

Its detector misses a fifth of what is there, and now and then sees something that is not.
"""

import random
from datetime import datetime, timedelta, timezone

from robotmem import RobotMemory

PLACES = ["kitchen table", "desk", "sink", "hall shelf"]
NAMES = ["red mug", "keys", "book", "umbrella"]
DAYS = 7


def flat(day, hour):
    """Where everything really is. On the last day the mug is washed, and the keys are taken."""
    is_last = day == DAYS - 1 and hour >= 12
    return {
        "red mug": "sink" if is_last else "desk" if 9 <= hour < 13 else "kitchen table",
        "keys": None if is_last else "hall shelf",
        "book": "desk" if day < 4 else "kitchen table",
        "umbrella": "hall shelf",
    }


def detect(truth, place, rng):
    names = [name for name in NAMES if truth[name] == place and rng.random() > 0.2]
    if rng.random() < 0.05:
        names.append(rng.choice([*NAMES, "cat"]))
    return [{"name": name, "place": place} for name in names]


def patrol(memory, rng):
    """Every other hour it visits each place, and takes five frames there."""
    start = datetime.now(timezone.utc) - timedelta(days=DAYS)
    for hours in range(0, 24 * DAYS, 2):
        truth = flat(*divmod(hours, 24))
        for minute, place in enumerate(PLACES):
            for second in range(5):
                at = start + timedelta(hours=hours, minutes=minute, seconds=second)
                memory.observe(detect(truth, place, rng), looked_at=place, at=at)


def answers(memory):
    def best(question, **options):
        return memory.recall(question, **options)["memories"][0]["content"]

    there = memory.recall("*", n=100, context_filter={"place": "hall shelf"}, min_confidence=0.5)
    changes = memory.changes(since="13h")["changes"]
    usual = memory.summarize(by="place", over="time", context_filter={"name": "red mug"})["groups"]
    return {
        "Where is the red mug?": best("where is the red mug?"),
        "Where are my keys?": best("where are my keys?"),
        "What is on the hall shelf?": ", ".join(m["context"]["name"] for m in there["memories"]),
        "What has changed since noon?": "; ".join(change["after_text"] for change in changes),
        "Where was the book five days ago?": best("where is the book?", until="5d"),
        "Where is the red mug usually?": f"{usual[0]['by']}, {usual[0]['share']:.0%} of the time",
    }


def main():
    with RobotMemory(":memory:") as memory:
        patrol(memory, random.Random(0))
        for question, answer in answers(memory).items():
            print(f"{question:<36}{answer}")


if __name__ == "__main__":
    main()
