"""What the tools' text shows when people ask in their own words."""

import json

import pytest

from robotmem import tools

pytestmark = [pytest.mark.any_store, pytest.mark.usefixtures("zone")]

STUCK = [
    "I got stuck under the sofa",
    "I got stuck on the bathroom rug",
    "Got stuck in the charging cable",
    "I was stuck behind the door for a while",
    "I got stuck on the threshold of the kitchen",
    "Stuck again, this time between two chairs",
    "I got stuck on a sock",
    "I got stuck at the top of the stairs",
]
TUESDAY = ["User: How do I boil an egg?", "User: Book a table for two", "User: Is it raining?"]


@pytest.mark.parametrize("speaker", ["", "User: "])
def test_a_change_is_shown_with_what_it_follows_and_both_dates(memory, speaker):
    memory.learn(f"{speaker}I work at Stripe.", at="2026-01-05")
    memory.learn(f"{speaker}The oven takes ten minutes to heat.", at="2026-01-20")
    memory.learn(f"{speaker}I quit Stripe and joined Figma.", at="2026-02-06")
    text = tools(memory).call("recall", {"query": "Where do I work?"})
    assert 'I work at Stripe." 2026-01-05' in text
    assert 'joined Figma." 2026-02-06' in text


def test_every_date_of_a_repeated_memory_can_be_seen(memory, zone):
    zone("JST-9")
    for day in range(1, 13):
        memory.learn("I fed the cat", at=f"2026-02-{day:02}T22:15Z")
    call = tools(memory).call
    line = call("recall", {"query": "when did I feed the cat?"}).splitlines()[0]
    assert line.startswith('#1 (seen 12x) "I fed the cat" 2 earlier, 2026-02-04 07:15, 2026-02-05')
    assert line.endswith("2026-02-13 07:15")
    early = call("recall", {"query": "cat", "until": "2026-02-03"}).splitlines()[0]
    assert early.endswith('cat" 2026-02-02 07:15, 2026-02-03 07:15')
    assert len(json.loads(call("get", {"memory_id": 1}))["seen_at"]) == 12


def test_how_often_gets_a_count(memory):
    memory.learn_many({"insight": text} for text in [*STUCK, *TUESDAY, "I fed the cat"])
    call, asked = tools(memory).call, {"query": "how often did I get stuck?"}
    assert "These are 5 of 8 matching memories." in call("recall", asked)
    assert "These are" not in call("recall", asked | {"n": 8})
    assert "These are 5 of 12 memories." in call("recall")
    memory.learn(STUCK[0], at="2026-03-02")
    count, weakest, _ = call("summarize", asked).splitlines()
    assert count == "all: count 9, last 2026-03-09"
    assert weakest.lower().count("stuck") == 3
    assert call("summarize", {"query": "when did I feed the cat?"}).startswith("all: count 1,")
    assert call("summarize", asked | {"by": "week"}).splitlines()[:3] == [
        '"2026-03-02": count 1, last 2026-03-02',
        '"2026-03-09": count 8, last 2026-03-09',
        "In all: count 9.",
    ]


@pytest.mark.parametrize("embedder", ["default", None])
def test_a_question_about_a_day_gets_what_the_day_holds(open_memory, embedder):
    memory = open_memory(embedder=embedder)
    memory.learn_many({"insight": text, "at": "2026-03-03T09:00"} for text in TUESDAY)
    memory.learn_many({"insight": text} for text in ["I asked about Tuesday", TUESDAY[0]])
    call = tools(memory).call
    asked = {"query": "what did I ask last Tuesday?", "since": "2026-03-03", "until": "2026-03-03"}
    *lines, _ = call("recall", asked).splitlines()
    assert sorted(line.split(' "')[1] for line in lines) == sorted(
        f'{text}" 2026-03-03 09:00' for text in TUESDAY
    )
    assert "These are 2 of 3 memories." in call("recall", asked | {"n": 2})
    assert "egg" not in call("recall", asked | {"relevant_only": True})


def test_the_date_is_that_of_each_call(open_memory, clock, zone):
    offered = tools(open_memory())
    assert "Monday 2026-03-09" in json.dumps(offered)
    clock.advance(days=2, hours=5)
    zone("JST-9")
    for text in (offered.instructions, offered.call("recall"), offered.call("summarize")):
        assert text.endswith("Today is Thursday 2026-03-12 (UTC+0900).")


@pytest.mark.parametrize("spelling", [[1], ["#1"], "[1]", "#1", "1, 1", 1, [1.0]])
def test_a_link_is_made_kept_and_undone(open_memory, spelling):
    memory = open_memory()
    call, edit = tools(memory).call, {"memory_id": 2, "new_content": "Home is Denver"}
    call("learn", {"insight": "I live in Portland"})
    call("learn", {"insight": "Home is Denver", "replaces": spelling})
    call("update", edit | {"replaces": None})
    assert call("update", edit | {"replaces": [True]}).startswith("Error: replaces")
    assert "#1 (see newer #2)" in call("recall", {"query": "Portland"})
    call("update", edit | {"replaces": []})
    assert "newer" not in call("recall", {"query": "Portland"})
