"""A newcomer can follow a call."""

import sys
from pathlib import Path

import pytest

import robotmem
from robotmem import RobotMemory
from tests.doubles import WordEmbedder

OURS = str(Path(robotmem.__file__).parent)


@pytest.mark.parametrize("query", ["red cup", "*"])
def test_a_filtered_recall_is_at_most_12_of_our_frames_deep(tmp_path, query):
    wanted = {"task.success": True, "params.force": {"$lt": 15}}
    deepest = []

    def note(frame, event, _):
        stack = []
        while event == "call" and frame:
            stack += [frame.f_code.co_name] * frame.f_code.co_filename.startswith(OURS)
            frame = frame.f_back
        deepest[:] = max(deepest, stack, key=len)

    with RobotMemory(tmp_path / "store.db", embedder=WordEmbedder()) as memory:
        memory.learn("12N holds the cup", {"task": {"success": True}, "params": {"force": 12}})
        memory.wait_until_ready()
        sys.setprofile(note)
        try:
            totals = [memory.recall(query, context_filter=wanted)["total"] for _ in range(2)]
        finally:
            sys.setprofile(None)
    assert totals == [1, 1]
    assert 5 < len(deepest) <= 12, deepest
