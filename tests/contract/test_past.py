"""With `until`, every call sees the value that a key had then."""

import numpy as np
import pytest

MARCH = "2026-03-01"


@pytest.fixture
def lockers(open_memory, finder):
    memory = open_memory(**finder)
    for text, number, at in [
        ("My bag is in locker 2 by the pool", 2, "2026-02-01"),
        ("My bag is in locker 2 by the pool", 2, "2026-02-10"),
        ("My bag is in locker 9 by the gym", 9, "2026-06-01"),
    ]:
        memory.learn(text, {"locker": number, "spot": [number, 0]}, key="locker", at=at)
    memory.learn("The towel is in locker 5", {"locker": 5, "spot": [5, 0]}, at="2026-01-01")
    return memory


def texts(memory, query, **options):
    return [each["content"] for each in memory.recall(query, **options)["memories"]]


def test_a_recall_gives_the_value_of_that_time(lockers):
    then = lockers.recall("where is my bag?", until=MARCH)["memories"][0]
    assert (then["context"]["locker"], then["times_seen"]) == (2, 2)
    assert then["last_seen"].startswith("2026-02-10")
    assert "locker 9" in texts(lockers, "where is my bag?")[0]
    assert "locker 9" in texts(lockers, "where is my bag?", until="2026-06-01")[0]
    assert texts(lockers, "*", until="2026-01-15") == ["The towel is in locker 5"]
    assert "My bag is in locker 2 by the pool" in texts(lockers, "*", until=MARCH)


@pytest.mark.parametrize("model", [{}, {"embedder": None}])
def test_it_is_found_by_the_words_that_it_had_then(lockers, open_memory, finder, model):
    memory = open_memory(**finder, **model)
    assert "locker 2" in texts(memory, "pool", until=MARCH, relevant_only=True)[0]
    assert texts(memory, "gym", until=MARCH, relevant_only=True) == []


def test_filters_and_spatial_sorts_read_the_past_context(lockers):
    def count(**conditions):
        return lockers.count(conditions, until=MARCH)

    assert [count(locker=2), count(locker=9), count(locker={"$ne": 9})] == [1, 0, 2]
    assert lockers.count({"$or": [{"locker": 5}, {"locker": {"$lt": 3}}]}, until=MARCH) == 2
    near = {"field": "spot", "target": [1, 0]}
    (first, _) = lockers.recall("*", spatial_sort=near, until=MARCH)["memories"]
    assert (first["context"]["locker"], first["_spatial_distance"]) == (2, 1)


def test_the_calls_that_read_numbers_agree(lockers):
    assert lockers.table(["locker"], until=MARCH)["locker"] == [5, 2, 2]
    assert lockers.table(until=MARCH)["locker"] == [5, 2, 2]
    assert lockers.table(["locker"], since="2026-02-05", until=MARCH)["locker"] == [2]
    groups = lockers.summarize(by="locker", until=MARCH)["groups"]
    assert {group["by"]: group["count"] for group in groups} == {2: 2, 5: 1}
    found = lockers.points("spot", 2, values=["locker"], until=MARCH)
    assert found["points"].tolist() == [[2, 0], [5, 0]]
    assert found["values"]["locker"].tolist() == [2, 5]
    nearest = lockers.nearest("spot", [[8, 0]], n=1, values=["locker"], until=MARCH)
    assert nearest["values"]["locker"].tolist() == [[5]]
    estimate = lockers.estimate("spot", [[2, 0]], ["locker"], until=MARCH)["values"]["locker"]
    assert np.all(estimate < 4)
    assert lockers.table(["locker"])["locker"] == [5, 9]


def test_a_value_that_came_late_or_by_update_or_came_back_stands_at_its_time(open_memory, clock):
    memory = open_memory()
    for room, at in [("C", "2025-05-01"), ("A", "2025-01-01"), ("B", "2025-03-01")]:
        dock = memory.learn(f"The dock is in room {room}", key="dock", at=at)["memory_id"]
    memory.learn("The dock is in room A", key="dock", at="2025-07-01")
    memory.update(dock, "The dock is in room D")
    rooms = [texts(memory, "dock", until=f"2025-{month:02}-02") for month in (1, 3, 5, 7)]
    assert [each[0][-1] for each in rooms] == list("ABCA")
    assert texts(memory, "dock", until=clock()) == ["The dock is in room D"]


def test_both_stores_know_the_past_after_a_sync(open_memory, new_db):
    ours, theirs = open_memory(), open_memory(other := new_db())
    ours.learn("The dock is in room A", key="dock", at="2025-01-01")
    theirs.learn("The dock is in room B", key="dock", at="2025-03-01")
    ours.learn("The dock is in room C", key="dock", at="2025-05-01")
    ours.sync(other)
    for memory in (ours, theirs):
        rooms = [texts(memory, "dock", until=f"2025-{month:02}-02") for month in (1, 3, 5)]
        assert rooms == [[f"The dock is in room {room}"] for room in "ABC"]
