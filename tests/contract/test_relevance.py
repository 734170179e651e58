"""What a recall must put first, with the real model and without one."""

import json
from pathlib import Path

import pytest

from robotmem.search.ranking import SMALL_STORE

pytestmark = pytest.mark.any_store

WORKDAYS = json.loads(Path(__file__).with_name("workdays.json").read_text(encoding="utf-8"))
LONG_REPORT = " ".join(f"The arm moved to shelf {i} and checked the parcel." for i in range(105))


@pytest.fixture(params=["default", None], ids=["model", "keywords"])
def either(request, open_memory):
    return open_memory(embedder=request.param)


@pytest.fixture(params=[0, SMALL_STORE], ids=["small", "large"])
def store(request, either):
    """A large one gives an episode its full weight."""
    either.learn_many(
        {"insight": "Heartbeat", "context": {"beat": beat}} for beat in range(request.param)
    )
    return either


def record(memory, *lessons):
    """Learns texts, or dicts of `learn`'s arguments, as one episode. Returns their ids."""
    session = memory.start_session()["session_id"]
    items = [lesson if isinstance(lesson, dict) else {"insight": lesson} for lesson in lessons]
    learned = memory.learn_many([item | {"session_id": session} for item in items])
    return [result["memory_id"] for result in learned]


def ids(memory, query, n=5):
    return [found["id"] for found in memory.recall(query, n=n)["memories"]]


def texts(memory, query, n=5):
    return [found["content"] for found in memory.recall(query, n=n)["memories"]]


def test_an_identifier_comes_first_among_its_siblings(store):
    record(store, *(f"arm-{i:02} gripper slipped" for i in range(2, 100)))
    odd_one = "Replaced the worn battery cable of arm-01 after lunch"
    record(store, "Shift started", odd_one)
    for query in ("arm-01", "ARM_01", "arm-01 gripper", "what happened to arm-01?"):
        assert texts(store, query)[0] == odd_one, query
    for query in ("arm-47", "arm-47 gripper slipped"):
        assert texts(store, query)[0] == "arm-47 gripper slipped"


def test_a_model_number_a_quantity_or_a_code_beats_its_look_alikes(store):
    wanted = {
        "UR5e": "The cell by the loading bay got a UR5e last spring",
        "12.5N": "Bottles survive if squeezed with 12.5N at most",
        "error E4021": "Controller halted with E4021 while the conveyor was starting up",
    }
    record(store, "UR3e arm", "UR5 arm", wanted["UR5e"], "UR10e arm")
    record(store, "Force 21.5N", "Force 125N", wanted["12.5N"], "Force 12N")
    record(store, "Error E4012", "Error E4022", wanted["error E4021"], "Error code unknown")
    assert {query: texts(store, query)[0] for query in wanted} == wanted


def test_the_last_word_of_a_long_text_beats_short_look_alikes(store):
    report = f"{LONG_REPORT} The flange is zirconium"
    assert len(report) > 5000
    record(store, "Zircon sample", "Zirconia flange", report, "Titanium flange", "Zinc plate")
    assert texts(store, "zirconium")[0] == report
    assert texts(store, "zirconium flange")[0] == report


@pytest.mark.slow
def test_words_find_a_part_that_even_a_passage_leaves_unread(memory):
    report = f"{LONG_REPORT * 18} The flange is zirconium"
    record(memory, "Zircon sample", "Zirconia flange", report, "Titanium flange", "Zinc plate")
    assert texts(memory, "zirconium flange")[0] == report


@pytest.mark.parametrize("language", ["english", "chinese"])
def test_the_memory_that_a_query_quotes_beats_its_neighbours(store, language):
    sessions = WORKDAYS[language]["sessions"]
    for session in sessions:
        record(store, *session)
    for text in (text for session in sessions for text in session):
        assert texts(store, text)[0] == text


def test_a_quoted_step_beats_the_similar_steps_around_it(store):
    steps = [
        "Turn left and walk to the sink",
        "Put the red mug in the sink",
        "Wash the red mug in the sink",
        "Take the mug out of the sink",
        "Turn right and walk to the sink",
    ]
    record(store, *steps)
    assert [texts(store, step)[0] for step in steps] == steps


@pytest.mark.parametrize("language", ["english", "chinese"])
def test_in_a_small_store_no_unrelated_memory_outranks_a_relevant_one(memory, language):
    places = {}
    for number, session in enumerate(WORKDAYS[language]["sessions"]):
        places |= {i: f"{number}.{step}" for step, i in enumerate(record(memory, *session))}
    for case in WORKDAYS[language]["queries"]:
        order = [places[i] for i in ids(memory, case["query"], n=len(places))]
        decided = [place for place in order if place not in case["maybe"]]
        assert set(decided[: len(case["about"])]) == set(case["about"]), case["query"]


@pytest.mark.parametrize("confidences", [(0.9, 0.5), (0.5, 0.9)])
@pytest.mark.parametrize("together", [True, False], ids=["one session", "two sessions"])
def test_of_two_equally_relevant_memories_the_more_confident_is_first(store, confidences, together):
    first, second = (
        {"insight": "The cup slips", "context": context, "confidence": confidence}
        for context, confidence in zip(
            ({"cell": "north"}, {"cell": "far south"}), confidences, strict=True
        )
    )
    start = ["Rain made the cup wet", first, "Door closed", "Lights dimmed", "Fan started"]
    if together:
        learned = record(store, *start, second)
    else:
        learned = record(store, *start) + record(store, second)
    twins = [learned[1], learned[-1]]
    order = [i for i in ids(store, "wet cup slips") if i in twins]
    assert order == (twins if confidences[0] > confidences[1] else twins[::-1])


def test_the_episode_tells_apart_steps_with_the_same_words(store):
    steps = {
        thing: record(
            store, f"Pick up the {thing}", {"insight": "Rinse it", "context": {"trial": trial}}
        )[1]
        for trial, thing in enumerate(["apple", "spatula", "sponge"])
    }
    for thing, step in steps.items():
        assert next(i for i in ids(store, f"rinse {thing}") if i in steps.values()) == step


def test_a_word_in_the_text_beats_the_same_word_in_a_context(either):
    either.learn("The cup slipped")
    either.learn("Battery ran low", {"object": "cup"})
    assert texts(either, "cup") == ["The cup slipped", "Battery ran low"]


def test_a_wordy_context_does_not_beat_the_text_that_a_query_quotes(store):
    text = (
        "The left gripper dropped a wet ceramic mug beside the kitchen sink because worn rubber "
        "pads lost friction during the fast morning unloading cycle"
    )
    store.learn(text)
    store.learn("Battery ran low", {"previous_note": text})
    assert texts(store, text)[0] == text


def test_chinese_and_mixed_text_is_found_by_any_of_its_words(store):
    wanted = "用UR5e抓取红色杯子"
    record(store, "把箱子放到桌子上", wanted, "用UR10搬运蓝色盒子", "电池电量不足")
    for query in ("杯子", "杯", "UR5e", "ur5e抓杯子", "怎么抓红色的杯子？"):
        assert texts(store, query)[0] == wanted, query


def test_a_shared_character_fills_the_results_before_an_unrelated_text(memory):
    record(memory, *(f"第{i}次巡检完成" for i in range(60)))
    memory.learn("杯子滑落")
    memory.learn("The operator left a 水杯 on the conveyor belt")
    assert "水杯" in texts(memory, "杯子")[1]


def test_search_syntax_is_only_text(either):
    wanted = {
        '"grip': "Grip the handle",
        "door NOT open": "The door does not open",
        "bolts AND -washers": "Bolts and washers are in the tray",
        "lub* lubricant": "Lubricant is low",
        "80%": "Battery at 80%",
        "c++": "The driver is written in C++",
        "c#": "The panel is written in C#",
        "text_terms:ramp OR (NEAR": "The ramp is steep",
        "🔥": "Motor 🔥 again",
    }
    record(either, "The door is ajar", "The firmware is written in C", *wanted.values())
    assert {query: texts(either, query)[0] for query in wanted} == wanted


@pytest.mark.parametrize("query", ['"', "%", "* *", "-", "AND", "'; --", "\\", "()"])
def test_a_query_without_words_matches_no_keyword(either, query):
    either.learn("Grip the handle and pull")
    found = either.recall(query)["memories"]
    assert not any(memory["_explanation"]["matched_terms"] for memory in found)
    assert len(found) == (either.recall("handle")["mode"] == "hybrid")


def test_stop_words_alone_find_a_text_that_is_those_words(either):
    record(either, "Who moved the cup?", "It is what it is", "What a day it was")
    assert texts(either, "it is what it is")[0] == "It is what it is"


def test_short_words_that_matter_to_a_robot_decide(either):
    wanted = {
        "turn on the lamp": "Turn on the lamp in the hall at dusk",
        "turn off the lamp": "Turn off the lamp",
        "bin A": "Bolts are stored in bin A",
        "bin B": "Bin B is empty",
    }
    record(either, *wanted.values())
    assert {query: texts(either, query)[0] for query in wanted} == wanted


def test_an_explanation_has_the_parts_of_the_score(store):
    record(store, "The cup is wet", "The cup slips at 10N", "Dry the gripper pads")
    found = store.recall("wet cup slips", n=2)["memories"]
    explanations = [memory["_explanation"] for memory in found]
    totals = [parts["meaning"] + parts["keywords"] + parts["episode"] for parts in explanations]
    assert [memory["_rrf_score"] for memory in found] == pytest.approx(
        [total / totals[0] for total in totals]
    )
    assert sorted(parts["matched_terms"] for parts in explanations) == [
        ["cup", "slip"],
        ["wet", "cup"],
    ]
