"""What the tests of copy and sync share."""

import tempfile
from pathlib import Path

NOTHING = {
    "sessions_added": 0,
    "sessions_changed": 0,
    "memories_added": 0,
    "memories_changed": 0,
    "memories_purged": 0,
}


def everything(memory):
    """All that a store holds, apart from its local ids."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(memory.export(Path(folder, "all.jsonl"))["path"])
        return sorted(path.read_text(encoding="utf-8").splitlines())


def texts(memory):
    return sorted(found["content"] for found in memory.recall("*", 10_000)["memories"])


def id_of(memory, text):
    (found,) = (m for m in memory.recall("*", 10_000)["memories"] if m["content"] == text)
    return found["id"]
