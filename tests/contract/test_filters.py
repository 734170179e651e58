import itertools
import random
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotmem import RobotMemWarning
from tests.contract import oracle
from tests.doubles import ids

KEYS = st.sampled_from(["a", "b", "0", "a.b", "a.0", 'it\'s "杯"\\'])
NUMBERS = st.sampled_from(
    [0, -0.0, 1, 1.0, 5, 0.3, 0.1 + 0.2, 1e-320, 1e22, 2**53, 2**53 + 1, 2.0**53, 2**70, 2**70 + 1]
) | st.sampled_from([np.float32(0.3), np.float16(0.3), float(np.float32(0.3)), 0.30000001 + 1e-10])
STRINGS = st.sampled_from(["", "1", "a", "B", "true", "é", "杯", "😀", "\uffee", "%_\n"])
STRINGS |= st.sampled_from(list(oracle.TIMES))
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
ignores_typos = pytest.mark.filterwarnings("ignore::robotmem.RobotMemWarning")


def filters(paths):
    return st.recursive(
        st.dictionaries(paths, TESTS, min_size=1, max_size=2),
        lambda inner: st.dictionaries(
            st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1, max_size=2), min_size=1
        ),
        max_leaves=2,
    )


@pytest.mark.slow
@ignores_typos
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


@pytest.mark.slow
@ignores_typos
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


@pytest.mark.slow
@ignores_typos
def test_spatial_sorts_equal_a_brute_force_oracle(open_memory):
    memories = open_memory(embedder=None, durable=False), open_memory(embedder=None, index=False)
    collections = map(str, itertools.count())
    coordinates = st.lists(st.integers(-8, 8).map(lambda x: x / 4), min_size=1, max_size=3)
    coordinates |= coordinates.map(lambda p: dict(zip("yxz", p, strict=False)) if p[1:] else p[0])
    others = st.sampled_from([None, True, [True], ["1", 2], [], {"x": 1}, {"x": 1, "y": None}])
    places = st.one_of(coordinates, coordinates, others)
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


def agree_with_the_oracle(store, values, context_filters):
    learned = store.learn_many(
        {"insight": f"note {i}", "context": {"x": value}} for i, value in enumerate(values)
    )
    contexts = {each["memory_id"]: {"x": v} for each, v in zip(learned, values, strict=True)}
    for wanted in context_filters:
        expected = [i for i, context in contexts.items() if oracle.matches(context, wanted)]
        assert sorted(ids(store.recall(n=1000, context_filter=wanted))) == expected, wanted


NOT_TIMES = [
    *("2026", "2026-05", "20260504", "2026-02-29", "2026-05-04T25:00", "2026-13-01", "0000-01-01"),
    *("2026-05-04T12:00:00Z\n", "2026-05-04_12", "2026-05-04T12:00+24:00", "٢٠٢٦-05-04", "n/a", ""),
]
NEAR_TIES = [
    *(kind(n) for n in (0.1, -12.3, 1e-7) for kind in (float, np.float32, np.float16)),
    *(float(np.float32(0.1)), float(np.float16(0.1)), 0.100000001, 0.1 + 2**-56, 0.09999),
    *(103 / 1024, 0.10059, 256.25, 256.2, 9.81, np.float16(9.81), 1_000_000.125, 1_000_000.1),
    *(2**24 + 1, 2.0**24, 2**53 + 1, 2.0**53, 9.007199e15, 1e11, np.float32(1e11), 0, 5e-324),
]


@pytest.mark.parametrize(
    "values", [[*oracle.TIMES, *NOT_TIMES], NEAR_TIES], ids=["times", "floats"]
)
def test_each_pair_of_close_values_compares_as_the_oracle_says(store, values):
    wanted = [{"x": {name: v}} for v in values for name in ("$eq", *oracle.ORDER)]
    wanted += [{"x": {"$nin": values[start::2]}} for start in (0, 1)]
    agree_with_the_oracle(store, values, wanted)


@pytest.mark.parametrize(
    "values", [[*oracle.TIMES, *NOT_TIMES], NEAR_TIES], ids=["times", "floats"]
)
def test_values_inside_lists_and_objects_are_equal_as_they_are_alone(store, values):
    nested = [[{"at": value, "none": [{}, []]}, 1e23] for value in values]
    agree_with_the_oracle(store, nested, [{"x": value} for value in nested])


@ignores_typos
def test_paths_through_lists_and_dotted_keys_equal_the_oracle(store):
    chance = random.Random(0)

    def value(depth):
        kind = chance.random() if depth else 0
        if kind < 0.2:
            return chance.choice([1, 2, None])
        if kind < 0.5:
            return [value(depth - 1) for _ in range(chance.randint(0, 3))]
        keys = chance.sample(["a", "b", "0", "a.b", "b.a", "0.a", "a.0", "a.b.a", ""], 4)
        return {key: value(depth - 1) for key in keys[: chance.randint(0, 4)]}

    paths = [".".join(keys) for n in (1, 2, 3) for keys in itertools.product("ab0", repeat=n)]
    tests = None, 1, {"$exists": True}
    wanted = [{f"x.{path}": test} for path in paths for test in tests]
    agree_with_the_oracle(store, [value(4) for _ in range(120)], wanted)


def test_times_with_offsets_compare_as_instants(store):
    later = store.learn("seen", {"t": "2026-05-04T09:00:00-07:00"})["memory_id"]
    store.learn("seen", {"t": "2026-05-04T14:00:00+09:00"})
    assert ids(store.recall(context_filter={"t": {"$gt": "2026-05-04T12:00:00Z"}})) == [later]
    four = datetime(2026, 5, 4, 16, tzinfo=timezone.utc)
    assert ids(store.recall(context_filter={"t": {"$in": [four]}})) == [later]
    assert store.get(later)["context"] == {"t": "2026-05-04T09:00:00-07:00"}


def test_datetimes_of_any_precision_compare_with_text(store):
    midnight = datetime(2026, 1, 1, tzinfo=timezone.utc)
    for count, seconds in enumerate((0, 0.5, 1), 1):
        store.learn("seen", {"t": midnight + timedelta(seconds=seconds)})
        assert store.count({"t": {"$gte": "2026-01-01T00:00:00Z"}}) == count
    assert store.count({"t": {"$gt": date(2026, 1, 1)}}) == 2
    assert store.count({"t": np.datetime64("2026-01-01T00:00:00.500000000")}) == 1


def test_a_float32_equals_its_decimal_and_comes_back_as_it_was(store):
    memory_id = store.learn("reading", {"x": np.float32(0.1), "p": np.float32([0.1, 0.7])})[
        "memory_id"
    ]
    counts = {name: store.count({"x": {name: 0.1}}) for name in ("$eq", "$ne", *oracle.ORDER)}
    assert counts == {"$eq": 1, "$ne": 0, "$lt": 0, "$lte": 1, "$gt": 0, "$gte": 1}
    assert store.count({"p": [0.1, 0.7]}) == store.count({"p": np.float16([0.1, 0.7])}) == 1
    assert store.count({"x": 0.100000001}) == 0
    assert store.get(memory_id)["context"]["x"] == 0.10000000149011612


def test_a_key_may_hold_dots_in_a_memory_and_in_its_session(store):
    with store.session({"robot.type": "so101"}) as episode:
        episode.learn("flat", {"next.success": True, "observation.state": [0, 1]})
        episode.learn("mixed", {"next": {"done.early": True}, "observation": {"state": [0, 3]}})
    assert store.count({"next.success": True}) == store.count({"next.done.early": True}) == 1
    assert store.count({"$session.robot.type": "so101"}) == 2
    found = store.recall(spatial_sort={"field": "observation.state", "target": [0, 0]})
    assert [memory["_spatial_distance"] for memory in found["memories"]] == [1, 3]


def test_a_path_that_can_be_cut_in_very_many_ways_reaches_each_value_once(store):
    context = 7
    for _ in range(15):
        context = {"0": [context]}
    store.learn("deep", {"at": 0, "x.0": context})
    path = "x.0" + ".0" * 22
    assert store.count({path: {"$exists": True}}) == 1
    found = store.nearest("at", 0, values=[path])["values"][path][0, 0]
    assert len(found) == len(set(map(repr, found))) > 1


@pytest.mark.parametrize(
    ("a", "passes"),
    [
        ([{"b": 1}, {"c": 2}], True),
        ([{"b": 1}, {"b": None}], True),
        ([{"b": 1}, 2], False),
        ([{"b": []}], False),
        ([], False),
        ([None], False),
        (1, True),
    ],
)
@pytest.mark.filterwarnings("ignore:No memory has the path")
def test_null_over_a_list_means_what_it_does_in_mongodb(store, a, passes):
    store.learn("reading", {"a": a})
    assert store.count({"a.b": None}) == store.count({"a.b": {"$in": [None, 5]}}) == passes
    assert store.count({"a.b": {"$ne": None}}) != passes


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
    with pytest.warns(RobotMemWarning, match='"task.sucess". Did you mean "task.success"'):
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
