import itertools
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.contract import oracle
from tests.doubles import ids

KEYS = st.sampled_from(["a", "b", "0", 'it\'s "杯"\\'])
NUMBERS = st.sampled_from(
    [0, -0.0, 1, 1.0, 5, 0.3, 0.1 + 0.2, 1e-320, 1e22, 2**53, 2**53 + 1, 2.0**53, 2**70, 2**70 + 1]
)
STRINGS = st.sampled_from(["", "1", "a", "B", "true", "é", "杯", "😀", "\uffee", "%_\n"])
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | STRINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=4,
)
CONTEXTS = st.dictionaries(KEYS, VALUES, max_size=4)
PATHS = st.lists(KEYS, min_size=1, max_size=3).map(".".join) | KEYS
TESTS = st.one_of(
    st.dictionaries(st.sampled_from(list(oracle.ORDER)), NUMBERS | STRINGS, min_size=1, max_size=2),
    st.dictionaries(st.sampled_from(["$eq", "$ne"]), VALUES, min_size=1),
    st.dictionaries(st.sampled_from(["$in", "$nin"]), st.lists(VALUES, max_size=10), min_size=1),
    st.fixed_dictionaries({"$exists": st.booleans()}),
    VALUES,
)


def filters(paths):
    return st.recursive(
        st.dictionaries(paths, TESTS, min_size=1, max_size=2),
        lambda inner: st.dictionaries(
            st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1, max_size=2), min_size=1
        ),
        max_leaves=2,
    )


def test_filters_equal_a_brute_force_oracle(open_memory):
    indexed, plain = open_memory(durable=False), open_memory(index=False)
    collections = map(str, itertools.count())

    @settings(max_examples=30)
    @given(
        st.lists(CONTEXTS, min_size=8, max_size=12),
        st.lists(filters(PATHS), min_size=8, max_size=8),
    )
    def check(contexts, context_filters):
        collection = next(collections)
        learned = indexed.learn_many(
            {"insight": f"note {i}", "context": context, "collection": collection}
            for i, context in enumerate(contexts)
        )
        for wanted, memory in itertools.product(context_filters, (indexed, plain)):
            found = memory.recall("note", 50, context_filter=wanted, collection=collection)
            assert sorted(ids(found)) == [
                result["memory_id"]
                for result, context in zip(learned, contexts, strict=True)
                if oracle.matches(context, wanted)
            ]

    check()


def test_session_filters_equal_a_brute_force_oracle(open_memory):
    indexed, plain = open_memory(durable=False), open_memory(index=False)
    collections = map(str, itertools.count())
    paths = KEYS | KEYS.map("$session.".__add__) | st.just("$session.outcome_score")
    episodes = st.tuples(CONTEXTS, st.sets(st.integers(0, 3)), st.sampled_from([None, 0.3, 1]))

    @settings(max_examples=12)
    @given(
        st.lists(episodes, min_size=2, max_size=3), st.lists(filters(paths), min_size=8, max_size=8)
    )
    def check(sessions, context_filters):
        collection = next(collections)
        sightings = [(indexed.learn("alone", collection=collection)["memory_id"], {})]
        for context, lessons, score in sessions:
            with indexed.session(context, collection=collection) as episode:
                episode.outcome_score = score
                seen = context | ({} if score is None else {"outcome_score": score})
                for lesson in lessons:
                    memory_id = episode.learn("lesson", {"a": lesson})["memory_id"]
                    sightings.append((memory_id, {"a": lesson, "$session": seen}))
        for wanted, memory in itertools.product(context_filters, (indexed, plain)):
            found = memory.recall(n=50, context_filter=wanted, collection=collection)
            assert set(ids(found)) == {i for i, seen in sightings if oracle.matches(seen, wanted)}

    check()


def test_spatial_sorts_equal_a_brute_force_oracle(open_memory):
    memories = open_memory(embedder=None, durable=False), open_memory(embedder=None, index=False)
    collections = map(str, itertools.count())
    coordinates = st.lists(st.integers(-8, 8).map(lambda x: x / 4), min_size=1, max_size=3)
    places = st.one_of(coordinates, coordinates, st.sampled_from([None, 3, [True], ["1", 2], []]))
    rows = st.tuples(st.sampled_from(["grasp", "charge"]), places, st.booleans())

    @settings(max_examples=40)
    @given(
        st.lists(rows, min_size=15, max_size=40),
        coordinates,
        st.integers(1, 6),
        st.sampled_from([None, 0, 1.25, 2]),
        st.sampled_from(["*", "grasp"]),
        st.sampled_from([None, {"ok": True}]),
    )
    def check(stored, target, n, max_distance, query, context_filter):
        scope = {"collection": next(collections)}
        memories[0].learn_many(
            {"insight": text, "context": {"at": {"p": place}, "ok": ok, "i": i}} | scope
            for i, (text, place, ok) in enumerate(stored)
        )
        distances = {
            i: distance
            for i, (text, place, ok) in enumerate(stored)
            if query in ("*", text) and (ok or not context_filter)
            if (distance := oracle.distance(place, target)) is not None
            if max_distance is None or distance <= max_distance
        }
        sort = {"field": "at.p", "target": target, "max_distance": max_distance}
        for memory in memories:
            found = memory.recall(
                query, n, spatial_sort=sort, context_filter=context_filter, **scope
            )
            reported = [m["_spatial_distance"] for m in found["memories"]]
            assert reported == pytest.approx(sorted(distances.values())[:n])
            assert reported == pytest.approx(
                [distances[m["context"]["i"]] for m in found["memories"]]
            )

    check()


def test_a_numeric_range_passes_only_numbers(store):
    three = store.learn("reading", {"x": 3})["memory_id"]
    for context in ({"x": 10}, {"x": "n/a"}, {"x": None}, {"x": True}, {}):
        store.learn("reading", context)
    assert ids(store.recall("reading", context_filter={"x": {"$lt": 5}})) == [three]
    assert store.count({"x": {"$ne": 3}}) == 5


@pytest.mark.parametrize(
    ("stored", "wanted", "other"),
    [
        ([1, 2], np.array([1, 2]), [2, 1]),
        ((1, 2), [1.0, 2.0], [1, 2, 3]),
        (0.5, np.float32(0.5), "0.5"),
        (np.float32(0.1), np.float32(0.1), 0.2),
        (True, np.bool_(True), 1),
        (np.int64(1), 1.0, True),
        (datetime(2026, 1, 1, tzinfo=timezone.utc), "2026-01-01T00:00:00+00:00", "2026"),
    ],
)
def test_numpy_values_and_tuples_filter_as_plain_ones(store, stored, wanted, other):
    memory_id = store.learn("reading", {"x": stored})["memory_id"]
    store.learn("reading", {"x": other})
    assert ids(store.recall(context_filter={"x": wanted})) == [memory_id]


@pytest.mark.parametrize("key", ["it's", "a b", 'say "hi"', "夹爪", "a[0]", "x'); --", "?1", "%s"])
def test_any_key_is_a_plain_key(store, key):
    memory_id = store.learn("reading", {"robot": {key: 1}})["memory_id"]
    store.learn("reading", {"robot": {"other": 1}})
    assert ids(store.recall("reading", context_filter={f"robot.{key}": 1})) == [memory_id]


def test_record_fields_can_be_filtered(store):
    rule = store.learn("one", category="constraint", tags=["safety", "arm"])["memory_id"]
    note = store.learn("two", category="observation", tags=[])["memory_id"]
    touch = store.save_perception("three", "tactile")["memory_id"]

    def found(context_filter):
        return sorted(ids(store.recall(context_filter=context_filter)))

    assert found({"$category": "constraint"}) == found({"$tags": "arm"}) == [rule]
    assert found({"$type": "fact"}) == found({"$perception_type": None}) == [rule, note]
    assert found({"$perception_type": "tactile"}) == found({"$type": {"$ne": "fact"}}) == [touch]


def test_one_sighting_must_satisfy_all_of_a_session_filter(store):
    for robot, score in (("left", 0.1), ("right", 0.9)):
        with store.session({"robot": robot}) as episode:
            episode.learn("the drawer sticks")
            episode.outcome_score = score
    good = {"$session.outcome_score": {"$gt": 0.5}}
    assert store.count(good | {"$session.robot": "right"}) == 1
    assert store.count(good | {"$session.robot": "left"}) == 0


def test_an_empty_result_names_the_paths_that_no_memory_has(store):
    with store.session({"robot": "a"}) as episode:
        episode.learn("grasp", {"task": {"success": False}})
    found = store.recall(
        "grasp",
        context_filter={"task.success": True, "task.sucess": True, "$session.robot": "a"},
        spatial_sort={"field": "spatial.place", "target": [0]},
    )
    assert found["unknown_paths"] == ["task.sucess", "spatial.place"]


def test_since_and_until_are_inclusive_and_a_date_is_a_whole_day(store, clock):
    start = clock.now
    for day in range(0, 15, 5):
        store.learn(f"day {day}")
        clock.advance(days=5)
    middle = start + timedelta(days=5)
    assert ids(store.recall("day", since=middle, until=middle.isoformat())) == [2]
    local_day: date = middle.astimezone().date()
    assert ids(store.recall(since=local_day, until=str(local_day))) == [2]
    assert ids(store.recall(since=middle)) == [3, 2]


def test_max_distance_includes_a_point_that_only_rounding_puts_beyond(store):
    store.learn("grasp", {"p": [0.4]})
    sort = {"field": "p", "target": np.array([0.3]), "max_distance": 0.1}
    assert store.recall(spatial_sort=sort)["total"] == 1
