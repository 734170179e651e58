import random

import pytest

from robotmem import StorageError
from robotmem.calls import end_session as ending
from tests.doubles import ids


def end_one(memory, **scope):
    return memory.end_session(memory.start_session(**scope)["session_id"])["decayed_count"]


def test_decay_does_not_compound(open_memory, clock):
    memory = open_memory(durable=False)
    memory_id = memory.learn("the door sticks", confidence=0.85)["memory_id"]
    clock.advance(days=30, hours=5)
    assert memory.get(memory_id)["confidence"] == 0.85
    assert [end_one(memory) for _ in range(100)] == [1] + [0] * 99
    assert memory.get(memory_id)["confidence"] == pytest.approx(0.6287, abs=5e-5)


def test_a_recall_after_fifty_years_finds_a_memory_and_restores_it(store, open_memory, clock):
    memory_id = store.learn("the door sticks", confidence=0.85)["memory_id"]
    clock.advance(days=50 * 365)
    end_one(store)
    assert store.recall("door", min_confidence=0.1)["total"] == 0
    assert ids(store.recall("door")) == [memory_id]
    assert store.get(memory_id)["confidence"] == 0.85
    assert store.recall("door", min_confidence=0.85)["total"] == 1
    store.close()
    assert open_memory().recall("door", min_confidence=0.85)["total"] == 1


def test_a_protected_memory_stops_at_a_half(store, clock):
    for confidence in (0.9, 0.3):
        store.learn(f"rule {confidence}", category="gotcha", confidence=confidence)
    clock.advance(days=400)
    assert end_one(store) == 1
    assert [store.get(i)["confidence"] for i in (1, 2)] == [0.5, 0.3]
    clock.advance(days=400)
    assert end_one(store) == 0
    assert ids(store.recall("rule", min_confidence=0.5)) == [1]


def test_each_collection_decays_at_its_own_end_session(store, clock):
    memory_id = store.learn("the door sticks", confidence=0.8)["memory_id"]
    clock.advance(days=10)
    assert end_one(store, collection="other") == 0
    assert store.get(memory_id)["confidence"] == 0.8


@pytest.mark.slow
def test_decayed_count_and_min_confidence_agree_with_each_memory(open_memory, clock):
    rng = random.Random(0)
    memory, plain = open_memory(decay_rate=0.2, durable=False), open_memory(index=False)
    evaluations = [open_memory(read_only=True, index=index) for index in (True, False)]
    known = []
    for step in range(40):
        labels = {"category": rng.choice(["gotcha", "pattern"]), "confidence": rng.random()}
        known.append(memory.learn(f"note {step}", **labels)["memory_id"])
        clock.advance(hours=rng.choice([0, 1, 7, 23, 24, 60]))
        memory.recall(f"note {rng.randrange(step + 1)}", 1)
        before = [memory.get(i)["confidence"] for i in known]
        lowered = end_one(memory)
        after = [plain.get(i)["confidence"] for i in known]
        assert lowered == sum(now < then for now, then in zip(after, before, strict=True))
        minimum = rng.random()
        for evaluation in evaluations:
            passing = evaluation.recall("note", 50, min_confidence=minimum)
            assert set(ids(passing)) == {
                i for i, c in zip(known, after, strict=True) if c >= minimum
            }


@pytest.mark.slow
@pytest.mark.parametrize(("other_ends_too", "expected"), [(False, 1200), (True, 0)])
def test_of_two_endings_after_a_long_pause_one_counts_what_aged(
    open_memory, clock, monkeypatch, other_ends_too, expected
):
    memory, other = (open_memory(durable=False, index=index) for index in (True, False))
    memory.learn_many({"insight": f"note {number}"} for number in range(1201))
    memory.learn("elsewhere", collection="other")
    memory.forget(1, "wrong")
    memory.wait_until_ready()
    clock.advance(days=3)
    ageing = ending._Ageing

    def with_another_ending_meanwhile(*arguments):
        monkeypatch.setattr(ending, "_Ageing", ageing)
        counted = ageing(*arguments)
        if other_ends_too:
            assert end_one(other) == 1200
        return counted

    monkeypatch.setattr(ending, "_Ageing", with_another_ending_meanwhile)
    assert end_one(memory) == expected


def test_a_duplicate_is_an_access_and_get_is_not(store, clock):
    seen, looked_at = (store.learn(text, confidence=0.8)["memory_id"] for text in ("door", "lid"))
    clock.advance(days=10)
    store.learn("door")
    store.get(looked_at)
    assert end_one(store) == 1
    assert store.get(seen)["confidence"] == 0.8


def test_a_read_only_store_repeats_an_evaluation(open_memory, clock):
    writer = open_memory()
    writer.learn("the door sticks")
    clock.advance(days=10)
    end_one(writer)
    before = writer.get(1)
    with open_memory(read_only=True) as reader:
        assert reader.recall("door")["memories"] == reader.recall("door")["memories"]
        with pytest.raises(StorageError, match="read-only"):
            reader.learn("more")
    assert writer.get(1) == before
