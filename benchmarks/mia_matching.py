"""How well MIA matches questions by structure.

    python benchmarks/mia_matching.py DATA_FOLDER

DATA_FOLDER/lcquad holds stored.jsonl.gz and asked.jsonl.gz, with a `question` and a `shape` on
each line. The questions are from LC-QuAD 1.0 (Trivedi et al., 2017), and a shape is computed from
the published query: list, count or verify; entities; hops. The Chinese set is model-labelled.
"""

import gzip
import json
import tempfile
from pathlib import Path

import click

from robotmem.mia import TrajectoryMemory

CHINESE = Path(__file__).parent / "mia_data" / "chinese.json"


def measure(stored, asked, **options):
    """Each row is (question, shape). A shape of `None` has no match among `stored`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "memory.jsonl"
        records = ({"question": text, "plan": "-", "shape": shape} for text, shape in stored)
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        memory = TrajectoryMemory(path, threshold=0.90, **options)
        results = [(memory.search(question), shape) for question, shape in asked]
    known = [(result, shape) for result, shape in results if shape is not None]
    found = [result["record"]["shape"] == shape for result, shape in results if result["found"]]
    return {
        "nearest": sum(result["nearest"]["shape"] == shape for result, shape in known) / len(known),
        "found": sum(result["found"] for result, _ in known) / len(known),
        "right": sum(found) / max(len(found), 1),
        "asked": len(results),
    }


def chinese(part):
    families = json.loads(CHINESE.read_text(encoding="utf-8"))[part]
    stored, asked = [], []
    for family in families:
        first, *rest = family["questions"]
        if family.get("unseen"):
            asked += [(question, None) for question in family["questions"]]
        else:
            stored.append((first, family["family"]))
            asked += [(question, family["family"]) for question in rest]
    return stored, asked


def lcquad(folder, name):
    with gzip.open(folder / "lcquad" / f"{name}.jsonl.gz", "rt", encoding="utf-8") as file:
        return [(row["question"], row["shape"]) for row in map(json.loads, file)]


def lower(rows):
    return [(question.lower(), shape) for question, shape in rows]


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(data):
    stored, asked = lcquad(data, "stored"), lcquad(data, "asked")
    runs = {
        "LC-QuAD": (stored, asked, {}),
        "LC-QuAD, asked in lower case": (stored, lower(asked), {}),
        "LC-QuAD, all in lower case": (lower(stored), lower(asked), {}),
        "LC-QuAD, no model": (stored, asked, {"embedder": None}),
        "LC-QuAD, tuning rows only": (stored[500:], stored[:500], {}),
        "Chinese, tuning part": (*chinese("tuning"), {}),
        "Chinese, held-out part": (*chinese("held_out"), {}),
    }
    print(f"{'':30} {'asked':>6} {'nearest':>8} {'found':>6} {'right':>6}")
    for name, (kept, questions, options) in runs.items():
        figures = measure(kept, questions, **options)
        print(f"{name:30}", "{asked:6} {nearest:8.3f} {found:6.3f} {right:6.3f}".format(**figures))


if __name__ == "__main__":
    main()
