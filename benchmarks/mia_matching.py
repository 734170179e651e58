"""How well MIA matches questions and tasks by structure and by meaning.

    python benchmarks/mia_matching.py DATA_FOLDER

DATA_FOLDER has the folders requests, lcquad, tasks and break. Each holds stored.jsonl.gz and
asked.jsonl.gz, with a `question` and a `shape` on each line. docs/benchmarks.md names their
sources. The sets in mia_data are model-labelled.
"""

import gzip
import json
import tempfile
from pathlib import Path

import click

from robotmem.embedding import OnnxEmbedder
from robotmem.mia import FeedbackLog, TrajectoryMemory

OWN = Path(__file__).parent / "mia_data"


def memory_in(folder, **options):
    feedback = FeedbackLog(Path(folder) / "feedback.jsonl")
    path = Path(folder) / "memory.jsonl"
    return TrajectoryMemory(path, threshold=0.90, feedback=feedback, **options)


def search(stored, asked, **options):
    """Each row is (question, shape). A shape of `None` has no match among `stored`."""
    with tempfile.TemporaryDirectory() as folder:
        memory = memory_in(folder, **options)
        records = ({"question": text, "plan": "-", "shape": shape} for text, shape in stored)
        memory.path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return [(memory.search(question), shape) for question, shape in asked]


def by_cosine(stored, asked):
    """The same with the embedding alone, found from a cosine of 0.6."""
    ours, theirs = (OnnxEmbedder().embed([text for text, _ in rows]) for rows in (asked, stored))
    for cosines, (_, shape) in zip(ours @ theirs.T, asked, strict=True):
        record = {"shape": stored[cosines.argmax()][1]}
        yield {"found": cosines.max() > 0.6, "record": record, "nearest": record}, shape


def report(name, results):
    known = [(result, shape) for result, shape in results if shape is not None]
    found = [result["record"]["shape"] == shape for result, shape in results if result["found"]]
    figures = (
        sum(result["nearest"]["shape"] == shape for result, shape in known) / len(known),
        sum(result["found"] for result, _ in known) / len(known),
        sum(found) / max(len(found), 1),
    )
    print(f"{name:30} {len(results):6}", *(f"{figure:7.3f}" for figure in figures))


def chinese(part):
    families = json.loads((OWN / "chinese.json").read_text(encoding="utf-8"))[part]
    stored, asked = [], []
    for family in families:
        first, *rest = family["questions"]
        if family.get("unseen"):
            asked += [(question, None) for question in family["questions"]]
        else:
            stored.append((first, family["family"]))
            asked += [(question, family["family"]) for question in rest]
    return stored, asked


def families():
    """Who finds their family's first plan, and whether any plan is lost to another family."""
    parts = json.loads((OWN / "families.json").read_text(encoding="utf-8"))["parts"]
    rows = [
        (turn, text, [part, name])
        for part, members in parts.items()
        for name, texts in members.items()
        for turn, text in enumerate(texts)
    ]
    stored = [(text, shape) for turn, text, shape in rows if not turn]
    results = search(stored, [(text, shape) for turn, text, shape in rows if turn])
    for part in parts:
        own = [r["found"] and r["record"]["shape"] == s for r, s in results if s[0] == part]
        print(f"{part:30} {len(own):6} {sum(own) / len(own):7.3f} find their family's plan")
    with tempfile.TemporaryDirectory() as folder:
        memory, lost = memory_in(folder), 0
        # Each is cheaper than all before it, so it evicts whatever it competes with.
        for place, (_, text, shape) in enumerate(sorted(rows)):
            efficiency = {"search_count": len(rows) - place}
            before = {r["id"]: r["shape"] for r in memory.list(len(rows))["memories"]}
            memory.store({"question": text, "plan": "-", "shape": shape, "efficiency": efficiency})
            after = {record["id"] for record in memory.list(len(rows))["memories"]}
            lost += sum(before[name] != shape for name in before.keys() - after)
    print(f"{lost} plans lost to another family, in {len(rows)} stores")


def rows_of(folder, name):
    with gzip.open(folder / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
        return [(row["question"], row["shape"]) for row in map(json.loads, file)]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data):
    print(f"{'':30} {'asked':>6} {'nearest':>7} {'found':>7} {'right':>7}")
    for name in ("requests", "lcquad", "tasks", "break"):
        stored, asked = rows_of(data / name, "stored"), rows_of(data / name, "asked")
        lower = [(text.lower(), shape) for text, shape in asked]
        results = search(stored, asked + lower)
        report(name, results[: len(asked)])
        report("  held-out half", results[1 : len(asked) : 2])
        report("  asked in lower case", results[len(asked) :])
        report("  no model", search(stored, asked, embedder=None))
        report("  the embedding alone", [*by_cosine(stored, asked)])
    for part in ("tuning", "held_out"):
        report(f"Chinese, {part}", search(*chinese(part)))
    families()


if __name__ == "__main__":
    main()
