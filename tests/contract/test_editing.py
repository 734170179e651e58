import pytest

from robotmem import ValidationError
from tests.doubles import ids


@pytest.mark.parametrize("index", [True, False])
def test_no_search_or_filter_sees_the_values_before_an_update(open_memory, index):
    memory, by_words = open_memory(embedder="default", index=index), open_memory(embedder=None)
    memory_id = memory.learn("grip with 12.5N", {"force": 12.5, "pad": "rubber"})["memory_id"]
    assert memory.count({"force": 12.5}) == by_words.recall("12.5N rubber")["total"] == 1
    memory.update(memory_id, "never grip with more than 11.0N", {"force": 11.0})
    assert memory.count({"force": 12.5}) == by_words.recall("12.5N rubber")["total"] == 0
    (found,) = memory.recall("never grip with more than 11.0N", context_filter={"force": 11})[
        "memories"
    ]
    assert (found["_similarity"], found["category"]) == (pytest.approx(1), "constraint")
    assert [(h["action"], h["content"], h["context"]) for h in memory.history(memory_id)] == [
        ("created", "grip with 12.5N", {"force": 12.5, "pad": "rubber"}),
        ("updated", "never grip with more than 11.0N", {"force": 11.0}),
    ]


def test_an_update_keeps_the_context_confidence_and_payload_that_it_was_not_given(store):
    fact = store.learn("the door sticks", {"room": 3}, confidence=0.4)["memory_id"]
    scan = store.save_perception("a scan", data=[1, 2])["memory_id"]
    store.update(fact, "the door sticks at 5 degrees")
    store.update(scan, "a scan of the door")
    assert (store.get(fact)["context"], store.get(fact)["confidence"]) == ({"room": 3}, 0.4)
    assert store.get(scan)["data"] == [1, 2]


def test_the_text_before_an_update_is_new_again(store):
    store.update(store.learn("the door sticks")["memory_id"], "the lid sticks")
    assert store.learn("the door sticks")["status"] == "created"
    assert store.learn("the lid sticks")["status"] == "duplicate"


def test_forget_hides_a_memory_and_restore_undoes_it(store):
    memory_id = store.learn("the door sticks")["memory_id"]
    store.forget(memory_id, "it was oiled")
    assert store.recall("door")["total"] == store.recall()["total"] == store.count() == 0
    assert [(m["id"], m["reason"]) for m in store.forgotten()] == [(memory_id, "it was oiled")]
    with pytest.raises(ValidationError, match="Restore it first"):
        store.update(memory_id, "the door is fine")
    store.restore(memory_id)
    assert ids(store.recall("door")) == [memory_id]
    assert [h["action"] for h in store.history(memory_id)] == ["created", "forgotten", "restored"]


def test_a_forgotten_text_can_be_learned_again(store):
    store.forget(store.learn("the door sticks")["memory_id"], "wrong")
    again = store.learn("the door sticks")
    assert again["status"] == "created"
    assert ids(store.recall("door")) == [again["memory_id"]]


def test_history_stays_in_order_when_the_clock_goes_back(store, clock):
    memory_id = store.learn("one")["memory_id"]
    for text in ("two", "three"):
        clock.advance(days=-1)
        store.update(memory_id, text)
    assert [entry["content"] for entry in store.history(memory_id)] == ["one", "two", "three"]
