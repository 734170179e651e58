"""Keeps a store in today's format, its export, and what it told: `python -m tests.formats.make`.

Run it when a format is released. The files of a released format never change. A `.sql` file is
`pg_dump --inserts` of the same store in the schema `released_store`.
"""

import json
import tempfile
from pathlib import Path

from robotmem import RobotMemory
from robotmem.store.sql.tables import FORMAT
from tests.contract import sample
from tests.doubles import Clock, WordEmbedder

FOLDER = Path(__file__).parent
# Texts that lean on the rules for keywords and sameness, so that a change to those shows.
LESSONS = [
    "Pushing the boxes slowly works better than pulling them, because the wheels don't slip",
    "Do not open the left drawer before closing the right one",
    "If the battery is below twenty percent, charge it for 1.5 h",
    "arm-01 moved -0.25 m along +x at 3 cm/s; gripForce and grip_force were 1,200 mN",
    "Ｃafé robot's C++ driver #2 logs naïve ÜBER-long messages",
    "因为桌面太滑，先把左边的两个杯子放下，不要超过十二点五牛",
]


def open_sample(path, **options):
    clock = Clock()
    clock.advance(days=40)
    return RobotMemory(path, **{"embedder": WordEmbedder(dimension=16), "clock": clock} | options)


def main():
    stem, clock = FOLDER / f"format-{FORMAT}", Clock()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "store.db")
        with open_sample(path, clock=clock) as memory:
            sample.fill(memory, clock)
            context = {"task": {"name": "Pushing boxes", "success": True, "步骤": ["抓取", 2.0]}}
            memory.learn_many({"insight": text, "context": context} for text in LESSONS)
            memory.export(stem.with_suffix(".jsonl"))
            memory.compact()
        stem.with_suffix(".db").write_bytes(path.read_bytes())
        with open_sample(path, read_only=True) as memory:
            told = json.dumps(sample.told(memory), ensure_ascii=False, indent=1)
    stem.with_suffix(".json").write_text(told + "\n", "utf-8")


if __name__ == "__main__":
    main()
