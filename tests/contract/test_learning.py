import json
from pathlib import Path

import pytest

from robotmem import ValidationError
from tests.doubles import ids

NOTE = "a side grasp at 9N works well for tall cans"
WITH_CAUSE = NOTE + " because they are rigid"


@pytest.mark.slow
@pytest.mark.any_store
def test_one_text_with_different_parameters_stays_many_memories(open_memory):
    memory = open_memory(durable=False)
    for trial in range(500):
        with memory.session() as episode:
            episode.learn("push trial finished", {"params": {"speed": trial / 500}})
    assert memory.count() == 500


def test_a_text_learned_twice_is_one_memory_and_its_opposite_another(memory):
    with memory.session() as first:
        created = first.learn("suction works on the box", {"a": 1, "b": 2})
    with memory.session({"another": "context"}) as second:
        again = second.learn("suction works on the box", '{"b": 2.0, "a": 1}')
        second.learn("suction does not work on the box", {"a": 1, "b": 2})
    assert again | {"status": "duplicate", "method": "exact", "similarity": 1.0} == again
    assert again["memory_id"] == again["existing_id"] == created["memory_id"]
    kept = memory.get(created["memory_id"])
    assert (kept["times_seen"], kept["session_id"]) == (2, first.session_id)
    assert memory.count() == 2


@pytest.mark.parametrize(
    ("first", "second", "method"),
    [
        ("pick up the sponge from the sink", "Pick up sponge from the sink.", "jaccard"),
        ("mugs slip because their glaze is very smooth and wet", "mugs slip", "cosine"),
    ],
)
def test_a_duplicate_names_the_check_that_found_it(open_memory, first, second, method):
    class Alike:
        name = "alike"

        def embed(self, texts):
            return [[1.0, len(text) / 1000] for text in texts]

    memory = open_memory(embedder=Alike())
    memory.learn(first)
    assert memory.learn(second)["method"] == method


@pytest.mark.slow
@pytest.mark.any_store
def test_no_two_lessons_are_merged_and_most_rewordings_are(open_memory):
    memory = open_memory(embedder="default", durable=False)
    lines = (Path(__file__).parents[1] / "core" / "pairs.jsonl").read_text("utf-8").splitlines()
    pairs = [json.loads(line) for line in lines]
    for number, pair in enumerate(pairs):
        with memory.session(collection=str(number)) as episode:
            episode.learn(pair["a"])
            episode.learn(pair["b"])
        pair["merged"] = memory.count(collection=str(number)) == 1
    assert [pair for pair in pairs if pair["merged"] and not pair["same"]] == []
    for is_english in (True, False):
        merged = [p["merged"] for p in pairs if p["same"] and p["a"].isascii() == is_english]
        assert sum(merged) / len(merged) >= 0.7


def test_labels_given_with_a_duplicate_are_kept(store):
    memory_id = store.learn("the arm stops at 40N", tags=["force"], confidence=0.6)["memory_id"]
    store.learn("the arm stops at 40N", category="constraint", tags=["arm"], confidence=0.9)
    kept = store.get(memory_id)
    assert (kept["category"], kept["confidence"]) == ("constraint", 0.9)
    assert kept["tags"] == ["force", "arm"]


def test_perceptions_with_one_description_keep_their_own_data(store):
    with store.session() as episode:
        saved = [episode.save_perception("wrist scan", data={"reading": i}) for i in (1, 2)]
    assert [store.get(s["memory_id"])["data"] for s in saved] == [{"reading": 1}, {"reading": 2}]
    assert store.count() == 2


def test_learn_many_answers_in_order_and_sees_its_own_duplicates(store):
    learned = store.learn_many({"insight": text} for text in ("door", "lid", "door"))
    assert [(r["status"], r["memory_id"]) for r in learned] == [
        ("created", 1),
        ("created", 2),
        ("duplicate", 1),
    ]


def test_a_note_repeated_with_its_cause_is_consolidated(store):
    with store.session() as episode:
        note, keeper = (episode.learn(text)["memory_id"] for text in (NOTE, WITH_CAUSE))
    assert episode.result["consolidated"] == {
        "merged_groups": 1,
        "superseded_count": 1,
        "compression_ratio": 0.5,
    }
    assert ids(store.recall("grasp")) == [keeper]
    replay = store.recall("*", session_id=episode.session_id)["memories"]
    assert [(m["id"], m["status"], m["merged_into"]) for m in replay] == [
        (note, "merged", keeper),
        (keeper, "active", None),
    ]


@pytest.mark.parametrize(
    "remove",
    [
        lambda store, keeper: store.forget(keeper, "wrong"),
        lambda store, keeper: store.update(keeper, "something else"),
    ],
)
def test_losing_a_keeper_brings_its_group_back(store, remove):
    with store.session() as episode:
        note, keeper = (episode.learn(text)["memory_id"] for text in (NOTE, WITH_CAUSE))
    store.recall("grasp")
    remove(store, keeper)
    assert ids(store.recall("tall cans", 1)) == [note]


@pytest.mark.parametrize(
    "labels", [{"category": "constraint"}, {"confidence": 1.0}, {"context": {"can": 2}}]
)
def test_a_protected_more_confident_or_differently_placed_note_is_not_consolidated(store, labels):
    with store.session() as episode:
        episode.learn(NOTE, **labels)
        episode.learn(WITH_CAUSE)
    assert store.count() == 2


def test_a_note_that_another_session_saw_is_not_consolidated(store):
    with store.session() as episode:
        episode.learn(NOTE)
    with store.session() as episode:
        episode.learn(NOTE)
        episode.learn(WITH_CAUSE)
    assert store.count() == 2


def test_related_memories_come_from_other_sessions(memory):
    with memory.session() as past:
        cup = past.learn("grasp the cup by its handle")["memory_id"]
    for joint in range(8):
        memory.learn(f"joint {joint} needs oil")
    with memory.session() as episode:
        own = {episode.learn(f"grasp of mug {i} slipped")["memory_id"] for i in range(40)}
    related = [m["id"] for m in episode.result["related_memories"]]
    assert (len(related), related[0]) == (5, cup)
    assert own.isdisjoint(related)


def test_ending_twice_returns_the_first_result(store, clock):
    store.learn("the lid is loose")
    with store.session() as episode:
        episode.learn("the lid fell off")
        episode.outcome_score = 0.2
    clock.advance(days=9)
    store.end_session(store.start_session()["session_id"])
    assert store.end_session(episode.session_id, 0.2) == episode.result
    with pytest.raises(ValidationError, match="has ended"):
        episode.learn("too late")


def test_a_block_that_raises_still_ends_its_session(store):
    with pytest.raises(ZeroDivisionError), store.session() as episode:
        episode.outcome_score = 1 / 0
    assert store.get_session(episode.session_id)["status"] == "ended"


@pytest.mark.parametrize("embedder", ["default", None])
@pytest.mark.parametrize(
    ("first", "again"),
    [
        ("Grab the big mug at 9N", "Please grasp a large mug at nine newtons."),
        ("请将红色的杯子放在左边", "把红色杯子放到左侧"),
    ],
)
def test_a_rewording_is_one_memory_with_any_model_and_after_a_sync(
    open_memory, new_db, embedder, first, again
):
    here, elsewhere = open_memory(embedder=embedder), new_db()
    here.learn(first)
    assert here.learn(again)["status"] == "duplicate"
    there = open_memory(elsewhere, embedder=embedder)
    there.learn(again)
    here.sync(elsewhere)
    for store in (here, there):
        assert [found["times_seen"] for found in store.recall()["memories"]] == [3]
