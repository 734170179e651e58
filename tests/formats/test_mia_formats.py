"""`mia-1` holds the files that 0.1.0 wrote, and what it told of them. They never change."""

import json
import shutil
from pathlib import Path

import pytest

from robotmem.mia import FeedbackLog, TrajectoryMemory

FOLDER = Path(__file__).with_name("mia-1")
TOLD = json.loads((FOLDER / "told.json").read_bytes())

pytestmark = pytest.mark.filterwarnings("error::robotmem.RobotMemWarning")


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FOLDER, tmp_path / "mia")


def test_released_files_are_read_whole(folder):
    memory = TrajectoryMemory(folder / "memory.jsonl")
    listings = memory.list(), TrajectoryMemory(memory.archive_path).list()
    assert len({record.pop("id") for listing in listings for record in listing["memories"]}) == 6
    assert listings == (TOLD["memory"], TOLD["archive"])
    assert FeedbackLog(folder / "feedback.jsonl").list() == TOLD["feedback"]


@pytest.mark.parametrize("question", TOLD["nearest"])
def test_a_released_memory_finds_what_it_found(folder, question):
    result = TrajectoryMemory(folder / "memory.jsonl").search(question)
    assert [result["found"], result["nearest"]["question"]] == TOLD["nearest"][question]


def test_released_files_take_more_and_keep_every_line(folder):
    def lines(place):
        return {line for path in place.glob("*.jsonl") for line in path.read_bytes().splitlines()}

    better = {"question": "Is Graz bigger than Linz?", "plan": "1. Recall", "execution": []}
    assert TrajectoryMemory(folder / "memory.jsonl").store(better)["action"] == "replaced"
    FeedbackLog(folder / "feedback.jsonl").store(better["question"], "Yes", "good")
    assert lines(FOLDER) < lines(folder)
    assert len(lines(folder)) == len(lines(FOLDER)) + 2
