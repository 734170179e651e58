"""Whether the newer of two facts comes first, and whether compatible ones are left alone.

    python benchmarks/changes.py [dev | heldout]

Each set in changes_data has pairs of an old text, a new one and a question, written and labelled
by a model. All go into one store: the old texts, and a month later the new ones. The rules were
tuned on `dev`. Only totals are printed, so that `heldout` stays unseen: keep it so.
"""

import argparse
import json
from datetime import datetime, timedelta, timezone
from pathlib import Path

from robotmem import RobotMemory

DATA = Path(__file__).with_name("changes_data")


def rows(folder, name):
    lines = (DATA / folder / f"{name}.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def learn(memory, pairs, side, at):
    for pair in pairs:
        result = memory.learn(pair[side], at=at)
        pair[f"{side}_id"], pair["may_replace"] = result["memory_id"], result["may_replace"]


def judge(memory, pair):
    old, new = pair["old_id"], pair["new_id"]
    found = [each["id"] for each in memory.recall(pair["question"])["memories"]]
    by_text = memory.recall(pair["old"])["memories"]
    is_marked = any(each["id"] == old and "_newer_id" in each for each in by_text)
    return {
        "marked": old in pair["may_replace"] or is_marked,
        "newer first of all": found[:1] == [new],
        "newer before older": new in found and old not in found[: found.index(new)],
        "older first of all": found[:1] == [old],
        "older first for its own text": by_text[0]["id"] == old,
    }


def report(title, pairs, measures):
    print(f"\n{title:<30}{'pairs':>6}", *(f"  {measure}" for measure in measures))
    groups = {"all": pairs}
    for field in ("lang", "kind"):
        for pair in pairs:
            groups.setdefault(pair[field], []).append(pair)
    for name, group in groups.items():
        shares = (f"{sum(p[m] for p in group) / len(group):>{len(m) + 2}.1%}" for m in measures)
        print(f"{name:<30}{len(group):>6}", *shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", nargs="?", default="dev", choices=["dev", "heldout"])
    folder = parser.parse_args().set
    changes, compatible = rows(folder, "changes"), rows(folder, "compatible")
    pairs, now = changes + compatible, datetime.now(timezone.utc)
    with RobotMemory(":memory:") as memory:
        learn(memory, pairs, "old", now - timedelta(days=30))
        learn(memory, pairs, "new", now)
        for pair in pairs:
            pair |= judge(memory, pair)
    first = ["newer first of all", "newer before older", "older first for its own text"]
    report("Changes", changes, ["marked", *first])
    report("Compatible", compatible, ["marked", "older first of all"])


if __name__ == "__main__":
    main()
