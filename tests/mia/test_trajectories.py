import pickle
from datetime import date, datetime

import numpy as np
import pytest

from robotmem.core.errors import ValidationError
from robotmem.mia import TrajectoryMemory
from robotmem.mia.feedback import efficiency_of
from tests.mia.samples import LYON, OSLO, YAO, questions, read, trajectory, write


def test_an_empty_memory_finds_nothing_and_creates_nothing(memory, tmp_path):
    result = memory.search(OSLO)
    assert (result["found"], result["similarity"], result["nearest"]) == (False, 0, None)
    assert memory.list() == {"memories": [], "count": 0, "total": 0}
    assert not list(tmp_path.iterdir())


def test_store_adds_a_timestamp_and_keeps_other_keys(memory):
    extra = {"answer": "是\u2028\x85", "at": date(2026, 3, 15), "force": np.array([1.5, 2])}
    result = memory.store(trajectory(**extra))
    assert (result["action"], result["old_score"]) == ("stored", None)
    record = TrajectoryMemory(memory.path).search(OSLO)["record"]
    assert datetime.fromisoformat(record.pop("timestamp").replace("Z", "+00:00")).tzinfo
    assert record.pop("id") == result["id"]
    assert record == trajectory(answer="是\u2028\x85", at="2026-03-15", force=[1.5, 2])


def test_a_more_efficient_trajectory_replaces_and_the_old_one_is_archived(memory):
    memory.store(trajectory(OSLO, searches=3))
    memory.store(trajectory(YAO))
    result = memory.store(trajectory(LYON, searches=2))
    assert result["action"] == "replaced"
    assert result["new_score"] > result["old_score"]
    assert questions(memory.path) == [YAO, LYON]
    assert questions(memory.archive_path) == [OSLO]


@pytest.mark.parametrize("searches", [2, 3])
def test_an_equal_or_less_efficient_trajectory_is_discarded_into_the_archive(memory, searches):
    memory.store(trajectory(OSLO, searches=2))
    assert memory.store(trajectory(LYON, searches=searches))["action"] == "discarded"
    assert (questions(memory.path), questions(memory.archive_path)) == ([OSLO], [LYON])


def test_a_success_always_outranks_a_failure(memory):
    quick_failure, slow_success = trajectory(OSLO, 0, 0, False), trajectory(LYON, 50, 90)
    memory.store(quick_failure)
    result = memory.store(slow_success)
    assert result["new_score"] < result["old_score"]
    assert result["action"] == "replaced"
    assert memory.store(quick_failure)["action"] == "discarded"


@pytest.mark.parametrize("many", [1, 10, 1000, 10**12])
def test_one_search_or_step_fewer_wins_however_many_there_are(memory, many):
    memory.store(trajectory(searches=many, steps=many))
    assert memory.store(trajectory(searches=many - 1, steps=many))["action"] == "replaced"
    assert memory.store(trajectory(searches=many - 1, steps=many - 1))["action"] == "replaced"


def test_efficiency_weighs_its_parts_40_30_30():
    def score(*counts):
        return efficiency_of(trajectory(OSLO, *counts)).score

    assert score(0, 0, True) == 1
    assert score(10**9, 0, True) == pytest.approx(0.6)
    assert score(0, 10**9, True) == pytest.approx(0.7)
    assert score(0, 0, False) == pytest.approx(0.7)


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        ({"execution": ["搜索姚明", "Search Oslo", "compare"]}, (2, 3, True)),
        (
            {"execution": [{"tool": "web_search"}, {"action": "read", "result": "search"}]},
            (1, 2, True),
        ),
        ({"execution": [{"query": "Oslo"}, 7], "efficiency": {"step_count": 9.0}}, (1, 9, True)),
        ({"execution": [{"action": "grasp", "success": False}]}, (0, 1, False)),
        ({"steps": ["a", "b"], "success": False}, (None, 2, False)),
        ({"success": True, "efficiency": {"success": False}}, (None, None, False)),
    ],
)
def test_what_is_not_given_is_derived(record, expected):
    assert efficiency_of(record) == expected


def test_a_bare_plan_does_not_oust_a_measured_one(memory):
    memory.store(trajectory(OSLO, searches=20, steps=30))
    assert memory.store({"question": LYON, "plan": "Guess"})["action"] == "discarded"


def test_list_gives_the_last_ten_with_their_scores(memory):
    write(memory.path, *(trajectory(f"q{number}", searches=0, steps=0) for number in range(12)))
    listing = memory.list()
    assert (listing["count"], listing["total"]) == (10, 12)
    assert len({record.pop("id") for record in listing["memories"]}) == 10
    assert listing["memories"][-1] == trajectory("q11", 0, 0, efficiency_score=1.0)
    assert [memory.list(n)["count"] for n in (0, 2, 99)] == [0, 2, 12]


def test_changing_a_result_does_not_change_the_memory(memory):
    memory.store(trajectory())
    memory.search(OSLO)["record"]["efficiency"].clear()
    assert memory.search(OSLO)["record"] == read(memory.path)[0]


def circular():
    record = trajectory()
    record["self"] = record
    return record


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"plan": "p"}, "question"),
        ({"question": " ", "plan": "p"}, "question"),
        ({"question": OSLO}, "plan"),
        ({"question": "x" * 10_001, "plan": "p"}, "10,000"),
        (trajectory(searches=-1), "search_count"),
        (trajectory(steps=True), "step_count"),
        (trajectory(success="false"), "success"),
        (trajectory(execution="searched"), "execution"),
        (trajectory(notes=[float("nan")]), r"record.notes\[0\]"),
        (trajectory(notes=object()), "record.notes"),
        (trajectory(notes="\ud800"), "Unicode"),
        (circular(), "100 levels"),
        pytest.param("[" * 100_000, "broken JSON", id="deep"),
        ('{"question": ', "broken JSON"),
        ("[]", "JSON object"),
        (None, "dict"),
    ],
)
def test_a_bad_record_is_refused_by_cause_and_nothing_is_written(memory, record, cause):
    with pytest.raises(ValidationError, match=cause):
        memory.store(record)
    assert not memory.path.exists()


def test_defaults_then_variables_then_arguments(tmp_path, monkeypatch):
    memory = TrajectoryMemory()
    assert (memory.path, memory.threshold) == (tmp_path / "memory" / "memory.jsonl", 0.9)
    monkeypatch.setenv("MIA_MEMORY_FILE", "mine.jsonl")
    monkeypatch.setenv("MIA_SIMILARITY_THRESHOLD", "0.5")
    memory = TrajectoryMemory()
    assert (memory.path, memory.threshold) == (tmp_path / "mine.jsonl", 0.5)
    memory = TrajectoryMemory("other.jsonl", threshold=0)
    assert (memory.path, memory.threshold) == (tmp_path / "other.jsonl", 0)


@pytest.mark.parametrize("value", ["90", "high", "nan", "0,9"])
def test_a_bad_threshold_names_its_variable(monkeypatch, value):
    monkeypatch.setenv("MIA_SIMILARITY_THRESHOLD", value)
    with pytest.raises(ValidationError, match="MIA_SIMILARITY_THRESHOLD"):
        TrajectoryMemory()


def test_the_threshold_widens_what_is_found_but_not_what_competes(memory):
    memory.store(trajectory(OSLO))
    loose = TrajectoryMemory(memory.path, threshold=0.8)
    assert not memory.search("Is Rome colder than Milan?")["found"]
    assert loose.search("Is Rome colder than Milan?")["found"]
    assert loose.store(trajectory("Is Rome colder than Milan?"))["action"] == "stored"


def test_a_memory_can_be_sent_to_another_process(memory):
    memory.store(trajectory(OSLO))
    assert pickle.loads(pickle.dumps(memory)).search(LYON)["found"]
