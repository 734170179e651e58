"""`mia-1` and `mia-2` hold what 0.1.0 and 0.2.0 wrote, and what they told. They never change."""

import json
import shutil
from pathlib import Path

import pytest

from robotmem.mia import FeedbackLog, TrajectoryMemory

pytestmark = pytest.mark.filterwarnings("error::robotmem.RobotMemWarning")


@pytest.fixture(params=["mia-1", "mia-2"])
def kept(request):
    return Path(__file__).with_name(request.param)


@pytest.fixture
def told(kept):
    return json.loads((kept / "told.json").read_bytes())


@pytest.fixture
def folder(kept, tmp_path):
    return shutil.copytree(kept, tmp_path / "mia")


def test_released_files_are_read_whole(kept, folder, told):
    memory = TrajectoryMemory(folder / "memory.jsonl")
    listings = memory.list(), TrajectoryMemory(memory.archive_path).list()
    if kept.name == "mia-1":  # Its records had no ids.
        assert len({record.pop("id") for each in listings for record in each["memories"]}) == 6
    assert listings == (told["memory"], told["archive"])
    assert FeedbackLog(folder / "feedback.jsonl").list() == told["feedback"]


def test_a_released_memory_finds_what_it_found(folder, told):
    memory = TrajectoryMemory(folder / "memory.jsonl")
    for question, nearest in told["nearest"].items():
        result = memory.search(question)
        # 0.1.0 also counted a failed run as found. That is now among the failures.
        matched = result["found"] or result["nearest"].get("success") is False
        assert [matched, result["nearest"]["question"]] == nearest
        assert bool(result["references"] or result["failures"]) == matched


def test_released_files_take_more_and_keep_every_line(kept, folder):
    def lines(place):
        return {line for path in place.glob("*.jsonl") for line in path.read_bytes().splitlines()}

    better = {"question": "Is Graz bigger than Linz?", "plan": "1. Recall", "execution": []}
    assert TrajectoryMemory(folder / "memory.jsonl").store(better)["action"] == "replaced"
    FeedbackLog(folder / "feedback.jsonl").store(better["question"], "Yes", "good")
    assert lines(kept) < lines(folder)
    assert len(lines(folder)) == len(lines(kept)) + 2
