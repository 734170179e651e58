"""A store of ALFRED's steps at any size, for the speed benchmarks.

    python benchmarks/alfred_store.py DATA WORK 100000

Each episode is a session and each step a lesson. Past 130,000 memories the steps
are repeated with new contexts: a lap number, and positions moved by up to 25 cm.

DATA may also be a file with a text on each line. Those then stand in for the steps, and are given
contexts at random. Use another WORK for them.
"""

import argparse
import gzip
import itertools
import json
from pathlib import Path

import numpy as np
from rich.progress import track

from robotmem import OnnxEmbedder, RobotMemory

# The last episodes are never stored. Their steps are the queries.
HELD_OUT = 1500


def episodes(data):
    if Path(data).is_file():
        everything = list(made_up(Path(data).read_text("utf-8").splitlines()))
    else:
        with gzip.open(Path(data) / "alfred" / "episodes.jsonl.gz", "rt", encoding="utf-8") as file:
            everything = [json.loads(line) for line in file]
    order = np.random.default_rng(0).permutation(len(everything))
    shuffled = [everything[place] for place in order]
    return shuffled[:-HELD_OUT], shuffled[-HELD_OUT:]


def made_up(texts):
    """Episodes of seven steps, with as many tasks and actions as make a filter pass 3%."""
    rng = np.random.default_rng(0)
    for start in range(0, len(texts), 7):
        steps = [
            {"text": text, "action": f"a{rng.integers(5)}", "position": rng.random(3).tolist()}
            for text in texts[start : start + 7]
        ]
        yield {"goal": texts[start], "task": {"name": f"t{rng.integers(7)}"}, "steps": steps}


def laps(data):
    """Without end: each stored episode, with its lessons."""
    stored, rng = episodes(data)[0], np.random.default_rng(1)
    for lap in itertools.count():
        for episode in stored:
            yield episode, list(lessons(episode, lap, rng.uniform(-0.25, 0.25, 3) * (lap > 0)))


def lessons(episode, lap=0, shift=(0, 0, 0)):
    for step in episode["steps"]:
        context = {"task": {**episode["task"], "success": True}, "action": step["action"]}
        if step.get("position"):
            context["spatial"] = {"position": np.add(step["position"], shift).round(3).tolist()}
        if step["text"].strip():
            yield {"insight": step["text"], "context": context | {"lap": lap}}


class SavedEmbeddings(OnnxEmbedder):
    """The default model, with its vectors for the steps kept in a file between runs."""

    def __init__(self, data, work):
        super().__init__()
        texts = sorted({item["insight"] for e in episodes(data)[0] for item in lessons(e)})
        path = Path(work) / "alfred-vectors.npy"
        if not path.exists():
            starts = track(range(0, len(texts), 500), "Embedding the steps")
            np.save(
                path, np.concatenate([OnnxEmbedder().embed(texts[i : i + 500]) for i in starts])
            )
        self.vectors = np.load(path, mmap_mode="r")
        self.rows = {text: row for row, text in enumerate(texts)}

    def embed(self, texts):
        if all(text in self.rows for text in texts):
            return self.vectors[[self.rows[text] for text in texts]]
        return super().embed(texts)


def build(data, work, size):
    """The path of a store with `size` memories, built unless it is there already."""
    path = Path(work) / f"alfred-{size}.db"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    draft.unlink(missing_ok=True)
    source, embedder = laps(data), SavedEmbeddings(data, work)
    with RobotMemory(draft, embedder=embedder, durable=False, index=False) as memory:
        while (room := size - memory.count()) > 0:
            items = []
            for episode, steps in itertools.islice(source, min(300, room // 6 + 1)):
                session_id = memory.start_session({"goal": episode["goal"]})["session_id"]
                items += [step | {"session_id": session_id} for step in steps]
            memory.learn_many(items[:room])
    return draft.rename(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds alfred/episodes.jsonl.gz")
    parser.add_argument("work", help="a folder for the stores")
    parser.add_argument("sizes", type=int, nargs="+")
    arguments = parser.parse_args()
    for size in arguments.sizes:
        print(build(arguments.data, arguments.work, size))
