"""Whether a recall shows a correction, and whether compatible facts are left alone.

    python benchmarks/changes.py [FILE ...]

A file has a line of JSON for each pair: an `old` text, a `new` one and a `question`. The pair is
compatible if its `kind` or the file's name says so. By default the files are those of
changes_data/dev. They were written and labelled by a model, and the rules were tuned on them.
Only totals are printed, so that changes_data/heldout stays unseen: keep it so.
"""

import argparse
import json
import random
import tempfile
from datetime import datetime, timedelta, timezone
from pathlib import Path

from retrieval import KeptVectors

from robotmem import RobotMemory
from robotmem.embedding import choose_embedder

DEV = sorted(Path(__file__).with_name("changes_data").glob("dev/*.jsonl"))
OTHERS = 60


def read(path):
    for line in path.read_text("utf-8").splitlines():
        pair = json.loads(line)
        yield pair | {"is_compatible": "compatible" in (pair.get("kind"), path.stem)}


def judge(model, pair, others):
    """The pair is learned at random places among `others`, a day apart."""
    texts = list(others)
    first, second = sorted(random.Random(pair["old"]).sample(range(len(texts) + 2), 2))
    texts.insert(first, pair["old"])
    texts.insert(second, pair["new"])
    start = datetime.now(timezone.utc) - timedelta(days=len(texts))
    items = [{"insight": text, "at": start + timedelta(days=i)} for i, text in enumerate(texts)]
    with RobotMemory(":memory:", embedder=model) as memory:
        learned = memory.learn_many(items)
        found = memory.recall(pair["question"], n=5, relevant_only=True)["memories"]
    old, new = learned[first]["memory_id"], learned[second]
    return {
        "the earlier is marked": old in new["may_replace"],
        "the earlier is in `similar`": old in [each["id"] for each in new["similar"]],
        "the later is recalled": new["memory_id"] in [each["id"] for each in found],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", nargs="*", type=Path, default=DEV)
    pairs = [pair for path in parser.parse_args().files for pair in read(path)]
    judged = {"changes": [], "compatible": []}
    with tempfile.TemporaryDirectory() as work:
        model = KeptVectors(choose_embedder("default"), Path(work))
        for pair in pairs:
            pool = [each[side] for each in pairs if each is not pair for side in ("old", "new")]
            count = 0 if pair["is_compatible"] else min(OTHERS, len(pool))
            scores = judge(model, pair, random.Random(pair["new"]).sample(pool, count))
            judged["compatible" if pair["is_compatible"] else "changes"].append(scores)
    for sort, rows in judged.items():
        for measure in list(rows[0])[: 3 if sort == "changes" else 1] if rows else ():
            print(f"{sort}: {measure} in {sum(row[measure] for row in rows)} of {len(rows)}")


if __name__ == "__main__":
    main()
