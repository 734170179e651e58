"""How many of the held-out paraphrases, and of their near misses, `learn` makes one memory of."""

import json
from collections import Counter
from pathlib import Path

from robotmem import RobotMemory


def main() -> None:
    lines = Path(__file__).with_suffix(".jsonl").read_text("utf-8").splitlines()
    for embedder in ("default", None):
        pairs, merged = Counter(), Counter()
        with RobotMemory(":memory:", embedder=embedder) as memory:
            memory.wait_until_ready()
            for number, pair in enumerate(map(json.loads, lines)):
                kind = f"{pair['language']} {'paraphrases' if pair['same'] else 'near misses'}"
                kind += ", written later" * pair.get("later", False)
                a, b = (memory.learn(pair[side], collection=str(number)) for side in "ab")
                pairs[kind] += 1
                merged[kind] += a["memory_id"] == b["memory_id"]
        for kind, count in pairs.items():
            print(f"model {embedder}, {kind}: {merged[kind]} of {count} merged")


if __name__ == "__main__":
    main()
