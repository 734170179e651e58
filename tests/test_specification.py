"""The seven calls as plain functions, with JSON strings and the real model."""

import json
import subprocess
import sys

import pytest

import robotmem
from robotmem import end_session, forget, learn, recall, save_perception, start_session, update

FORCE = '{"params": {"grip_force": {"value": 12.5, "unit": "N"}}, "task": {"success": true}}'
LESSON = "grip_force=12.5N produces optimal grasp success rate for cylindrical objects"


@pytest.fixture(autouse=True)
def _default_store(memory):
    with robotmem.using(memory):
        yield


def test_an_episode_returns_the_documented_keys():
    session = start_session(context='{"robot_id": "arm-01", "task": "push"}')
    session_id = session["session_id"]
    assert session == {
        "session_id": session_id,
        "collection": "default",
        "active_memories_count": 0,
    }

    learned = learn(insight=LESSON, context=FORCE, session_id=session_id)
    assert (learned["status"], learned["memory_id"]) == ("created", 1)
    assert learned["auto_inferred"]["category"] == "observation"

    saved = save_perception(
        description="Successful grasp of red cup: 30 steps, force peak 12.5N at step 15",
        perception_type="procedural",
        data='{"sampled_actions": [[0.1, -0.3, 0.05, 0.8]], "steps": 30}',
        metadata='{"format": "xyz_gripper", "hz": 10}',
        session_id=session_id,
    )
    assert saved == {"memory_id": 2, "perception_type": "procedural", "has_embedding": True}

    found = recall(query="how to grasp a cup", n=5, min_confidence=0.3)
    assert (found["total"], found["mode"]) == (2, "hybrid")
    assert found["query_ms"] > 0
    assert found["memories"][0]["_rrf_score"] == 1.0

    (fact,) = recall(query="grasp", context_filter='{"task.success": true}')["memories"]
    assert fact | {"uuid": None} == fact | {
        "uuid": None,
        "id": 1,
        "content": LESSON,
        "type": "fact",
        "perception_type": None,
        "category": "observation",
        "confidence": learned["auto_inferred"]["confidence"],
        "params": {"grip_force": {"value": 12.5, "unit": "N"}},
        "spatial": {},
        "robot": {},
        "task": {"success": True},
        "created_at": "2026-03-09T10:30:00.000000+00:00",
    }
    replay = recall(query="*", session_id=session_id)
    assert [memory["id"] for memory in replay["memories"]] == [1, 2]

    ended = end_session(session_id=session_id, outcome_score=0.85)
    assert ended == {
        "status": "ended",
        "session_id": session_id,
        "outcome_score": 0.85,
        "summary": {
            "memory_count": 2,
            "by_type": {"fact": 1, "perception": 1},
            "by_category": {"observation": 1},
        },
        "decayed_count": 0,
        "consolidated": {"merged_groups": 0, "superseded_count": 0, "compression_ratio": 0.0},
        "related_memories": [],
    }

    forgotten = forget(memory_id=2, reason="sensor calibration error")
    assert forgotten == {
        "status": "forgotten",
        "memory_id": 2,
        "reason": "sensor calibration error",
    }

    updated = update(memory_id=1, new_content="grip_force=11.0N produces optimal grasp")
    assert (updated["status"], updated["old_content"]) == ("updated", LESSON)
    results = [session, learned, saved, found, replay, ended, forgotten, updated]
    assert json.loads(json.dumps(results, allow_nan=False)) == results


def test_a_spatial_sort_takes_json_text():
    for x in (1.6, 1.35, 1.3):
        learn("grasp worked", {"spatial": {"object_position": [x, 0.7, 0.42]}})
    sort = '{"field": "spatial.object_position", "target": [1.3, 0.7, 0.42], "max_distance": 0.1}'
    found = recall(query="grasp object", spatial_sort=sort)["memories"]
    assert [memory["_spatial_distance"] for memory in found] == pytest.approx([0, 0.05])


def test_configure_replaces_the_default_store(tmp_path):
    learn("the first store")
    with robotmem.configure(tmp_path / "second.db", embedder=None) as second:
        learn("the second store")
        assert [memory["content"] for memory in recall()["memories"]] == ["the second store"]
        assert second.count() == 1


def test_the_default_store_opens_on_first_use_and_not_on_import(tmp_path):
    script = """
import os, sys
from robotmem import learn
assert not os.path.exists(os.environ["ROBOTMEM_DB"]) and "onnxruntime" not in sys.modules
learn("the door sticks")
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    with robotmem.RobotMemory(tmp_path / "default.db") as written:
        assert written.get(1)["content"] == "the door sticks"
