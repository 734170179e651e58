import copy
import json
import subprocess
import sys

import numpy as np
import pytest

from robotmem import ValidationError, Video, tools

pytestmark = [pytest.mark.any_store, pytest.mark.usefixtures("zone")]
TODAY = "Today is Monday 2026-03-09 (UTC+0000)."


@pytest.fixture
def store(open_memory):
    return open_memory()


def test_arguments_are_taken_as_clients_send_them(store):
    call = tools(store).call
    none = {"session_id": "", "collection": "", "context": "", "category": "", "at": None}
    call("learn", {"insight": "Load trays", "tags": '["tray", "load"]', "confidence": "0.9"} | none)
    call("learn", json.dumps({"insight": "42", "tags": "tray, load", "context": "null"}))
    assert [store.get(i)["tags"] for i in (1, 2)] == [["tray", "load"]] * 2
    assert (store.get(1)["confidence"], store.get(2)["content"]) == (0.9, "42")
    asked = {"query": "trays", "n": "1", "since": "", "session_id": "", "min_similarity": ""}
    assert call("recall", asked).splitlines()[0] == '#1 "Load trays" 2026-03-09'
    assert call("recall", "") == call("recall")
    assert call("recall") == f'#2 "42" 2026-03-09\n#1 "Load trays" 2026-03-09\n{TODAY}'
    for spelling in ("2", "#2", 2.0, "2.0"):
        assert json.loads(call("get", {"memory_id": spelling}))["id"] == 2


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("purge", {"memory_ids": [1]}, "found 'purge'"),
        ("recall", {"contxt_filter": ""}, "context_filter"),
        ("recall", '{"query": ', "valid JSON"),
        ("recall", "[1]", "a JSON object"),
        ("recall", {"n": "few"}, "'few'"),
        ("learn", {"insight": ""}, "insight"),
        ("learn", {"insight": "a", "tags": '["tray"'}, "tags"),
        ("learn", {"insight": "a", "confidence": "NaN"}, "confidence"),
        ("forget", {"memory_id": True, "reason": "stale"}, "memory_id"),
        ("forget", {"memory_id": "true", "reason": "stale"}, "memory_id"),
        ("forget", {"memory_id": "1.5", "reason": "stale"}, "memory_id"),
    ],
)
def test_a_failure_is_told_to_the_model_and_changes_nothing(store, name, arguments, cause):
    store.learn("Mugs slip")
    told = tools(store).call(name, arguments)
    assert told.startswith("Error: ")
    assert cause in told
    assert [memory["content"] for memory in store.recall()["memories"]] == ["Mugs slip"]


def test_a_tool_that_was_taken_out_cannot_be_called(store):
    store.learn("Mugs slip")
    offered = tools(store)
    offered[:] = [each for each in offered if each["function"]["name"] != "forget"]
    assert "found 'forget'" in offered.call("forget", {"memory_id": 1, "reason": "stale"})
    assert store.count() == 1


def test_the_definitions_are_plain_json_and_each_callers_own(store):
    offered = tools(store)
    assert json.loads(json.dumps(offered)) == copy.deepcopy(offered) == tools(store)
    offered[0]["function"]["parameters"]["properties"].clear()
    assert tools(store) != offered
    with pytest.raises(ValidationError, match="a RobotMemory"):
        tools("store.db")


def test_get_summarises_large_arrays_and_keeps_small_ones(store):
    forces = np.linspace(0, 10, 5000).reshape(-1, 2)
    forces[1, 0] = np.nan
    data = {
        "frames": np.full((20, 48, 64, 3), 7, np.uint8),
        "forces": forces,
        "pose": np.float32([0.1, np.inf]),
        "cloud": np.zeros(2, [("x", "f4"), ("at", "M8[s]")]),
        "film": Video(b"never decoded" * 999, (90, 48, 64, 3), 30),
        "raw": b"\0" * 9000,
    }
    store.save_perception("A grasp", data=data)
    text = tools(store).call("get", {"memory_id": 1})
    shown = json.loads(text, parse_constant=pytest.fail)["data"]
    assert len(text) < 1000
    assert (shown["frames"]["shape"], shown["frames"]["mean"]) == ([20, 48, 64, 3], 7)
    assert (shown["forces"]["max"], shown["forces"]["not_finite"]) == (10, 1)
    assert shown["forces"]["last"] == forces[-1].tolist()
    assert shown["pose"] == [0.1, "Infinity"]
    assert shown["cloud"] == {"x": [0, 0], "at": ["1970-01-01T00:00:00"] * 2}
    assert shown["raw"] == "… 9000 bytes"
    assert shown["film"] == {"…": "a video", "shape": [90, 48, 64, 3], "fps": 30}
    only = json.loads(tools(store).call("get", {"memory_id": 1, "keys": "pose"}))["data"]
    assert list(only) == ["pose"]


def test_the_tools_need_no_extra_and_the_package_stays_lazy():
    script = """
import sys
sys.modules["mcp"] = None
import robotmem
assert "numpy" not in sys.modules and "asyncio" not in sys.modules
offered = robotmem.tools(robotmem.RobotMemory(":memory:", embedder=None))
offered.call("learn", {"insight": "Mugs slip"})
print(offered.call("recall", {"query": "mugs"}))
"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.stdout.startswith('#1 "Mugs slip" 20'), ran.stderr


def test_a_recall_shows_what_is_relevant_and_what_is_newer(memory):
    call = tools(memory).call
    for text in ("The dock is in room A", "Wet mugs slip", "电池快没电了"):
        call("learn", {"insight": text})
    assert json.loads(call("learn", {"insight": "The dock is in room B"}))["may_replace"] == [1]
    assert call("recall", {"query": "where is the dock?"}).splitlines() == [
        '#4 "The dock is in room B" 2026-03-09',
        '#1 (see newer #4) "The dock is in room A" 2026-03-09',
        "Weak matches left out: 2.",
        TODAY,
    ]
    asked = {"query": "how to apply for a visa"}
    assert call("recall", asked).startswith("Nothing relevant.")
    assert call("recall", asked | {"relevant_only": "false"}).count("weak match") == 4
