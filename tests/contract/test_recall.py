"""Filter, then limit; replay; and what a recall changes."""

import numpy as np
import pytest

from robotmem import EmbeddingError, NotFoundError, ValidationError
from tests.doubles import ids


@pytest.fixture
def memory(open_memory, finder):
    return open_memory(embedder="default", **finder)


def crowd(memory, **scope):
    learned = memory.learn_many(
        {"insight": "grasp of the cup failed", "context": {"ok": False, "i": i}} | scope
        for i in range(1000)
    )
    memory.wait_until_ready()
    return [result["memory_id"] for result in learned]


def three_successes(memory):
    texts = "held the mug firmly", "lifted the glass", "picked the beaker up"
    return {memory.learn(text, {"ok": True})["memory_id"] for text in texts}


def test_filter_finds_matches_ranked_far_below_the_limit(memory):
    successes = three_successes(memory)
    crowd(memory)
    found = memory.recall("grasp of the cup", context_filter={"ok": True})
    assert set(ids(found)) == successes


def test_a_crowd_in_another_collection_takes_no_places(memory):
    successes = three_successes(memory)
    crowd(memory, collection="other")
    assert set(ids(memory.recall("grasp of the cup", 3))) == successes


def test_a_forgotten_crowd_takes_no_places(open_memory):
    indexed, plain = open_memory(durable=False), open_memory(index=False)
    successes = three_successes(indexed)
    for memory_id in crowd(indexed):
        indexed.forget(memory_id, "noise")
    for memory in (indexed, plain):
        assert set(ids(memory.recall("grasp of the cup", 3))) == successes


def test_a_spatial_sort_gives_the_true_nearest_that_are_relevant(memory):
    points, target = np.random.default_rng(0).random((5000, 3)), [0.5, 0.5, 0.5]
    memory.learn_many({"insight": "grasp succeeded", "context": {"p": p}} for p in points)
    memory.learn("battery charged", {"p": target, "task": "grasp"})
    memory.wait_until_ready()
    found = memory.recall("grasp", spatial_sort={"field": "p", "target": target})
    nearest = points[np.argsort(np.linalg.norm(points - target, axis=1))[:5]]
    assert [m["context"]["p"] for m in found["memories"]] == nearest.tolist()


def test_a_spatial_sort_looks_past_a_crowd_of_irrelevant_neighbours(memory):
    memory.learn_many({"insight": "battery charged", "context": {"p": [i]}} for i in range(600))
    far = memory.learn("gripped the mug by its handle", {"p": [10_000]})["memory_id"]
    assert ids(memory.recall("grasp a cup", spatial_sort={"field": "p", "target": [0]})) == [far]


@pytest.mark.parametrize("query", ["杯子", "杯", "UR5e", "如何抓取杯子"])
def test_chinese_is_found_without_a_model(open_memory, query):
    memory = open_memory(embedder=None)
    wanted = memory.learn("用UR5e抓取红色杯子")["memory_id"]
    memory.learn("电池已经充满")
    found = memory.recall(query)
    assert (ids(found), found["mode"]) == ([wanted], "bm25_only")


@pytest.mark.parametrize(
    "query", ['"grip', "NOT", "a AND", "x*", "100%", "'; --", "(", "NEAR(a b)", "\0", "\ud800", "?"]
)
def test_a_query_is_never_syntax(store, query):
    store.learn("grip the handle")
    assert store.recall(query)["total"] == 1


def test_a_long_text_is_returned_whole_and_found_by_its_last_word(memory):
    text = "the arm moved slowly along the rail " * 140 + "zeppelin"
    memory.learn("the arm moved")
    memory.learn(text)
    assert memory.recall("zeppelin", 1)["memories"][0]["content"] == text


def test_the_most_confident_of_many_equals_comes_first(store):
    store.learn_many(
        {"insight": "push worked", "context": {"i": i}, "confidence": 0.99 if i == 40 else 0.5}
        for i in range(200)
    )
    assert store.recall("push worked", 1)["memories"][0]["context"] == {"i": 40}


def test_min_similarity_is_the_only_relevance_floor(memory):
    cup = memory.learn("grasp the cup by its handle")["memory_id"]
    memory.learn("the battery is charged")
    assert memory.recall("how to hold a mug")["total"] == 2
    found = memory.recall("how to hold a mug", min_similarity=0.3)
    assert ids(found) == [cup]
    assert 0.3 < found["memories"][0]["_similarity"] < 0.9


def test_min_similarity_without_a_model_is_an_error_and_not_ignored(open_memory):
    with pytest.raises(EmbeddingError, match="min_similarity"):
        open_memory(embedder=None).recall("cup", min_similarity=0.5)


def test_a_star_lists_the_newest_first(store, clock):
    for i in range(7):
        store.learn(f"note {i}", {"x": 1})
        clock.advance(seconds=i % 2)
    for context_filter in (None, {"x": 1}):
        found = store.recall(context_filter=context_filter)
        assert (ids(found), found["mode"]) == ([7, 6, 5, 4, 3], "list")


def test_replay_gives_all_entries_of_one_second_in_order(open_memory):
    memory = open_memory(durable=False)
    with memory.session() as episode:
        written = [
            (episode.learn if i % 2 else episode.save_perception)(f"step {i}")["memory_id"]
            for i in range(300)
        ]
    assert ids(memory.recall("*", session_id=episode.session_id, min_confidence=1)) == written


def test_replay_has_repeats_in_their_place_and_leaves_out_the_forgotten(store):
    old = store.learn("the drawer sticks")["memory_id"]
    with store.session() as episode:
        first = episode.learn("opened the door")["memory_id"]
        episode.learn("the drawer sticks")
        store.forget(episode.learn("a wrong note")["memory_id"], "wrong")
        last = episode.learn("closed the door")["memory_id"]
        episode.learn("the drawer sticks")
    assert ids(store.recall("*", session_id=episode.session_id)) == [first, old, last, old]
    assert set(ids(store.recall("drawer", session_id=episode.session_id))) == {first, old, last}


def test_a_session_brings_its_collection(store):
    session_id = store.start_session(collection="arm")["session_id"]
    store.learn("the wrist is stiff", session_id=session_id)
    assert (store.count(), store.count(collection="arm")) == (0, 1)
    assert store.recall("wrist", session_id=session_id)["total"] == 1
    with pytest.raises(ValidationError, match="'arm'.*'base'"):  # noqa: RUF043
        store.learn("more", session_id=session_id, collection="base")
    with pytest.raises(NotFoundError, match="nope"):
        store.recall(session_id="nope")


def test_payloads_stay_out_of_a_recall(store):
    store.save_perception("scan", data={"ranges": [1, 2]})
    assert "data" not in store.recall("scan")["memories"][0]


def test_a_query_of_thousands_of_words_finds_the_one_that_a_memory_has(open_memory):
    memory = open_memory(embedder=None)
    wanted = memory.learn("a zeppelin passed", {"p": [0]})["memory_id"]
    memory.learn("the door sticks", {"p": [1]})
    query = " ".join(f"word{i}" for i in range(3000)) + " zeppelin"
    assert ids(memory.recall(query)) == [wanted]
    assert memory.recall(query, spatial_sort={"field": "p", "target": [0]})["total"] == 0
