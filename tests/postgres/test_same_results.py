"""Where PostgreSQL's own ways differ from Python's and SQLite's, ours hold."""

import random
from dataclasses import astuple

import numpy as np
import pytest

from robotmem.core.filters import COMPARISONS, parse_filter
from robotmem.core.filters import tests_in as conditions_in
from robotmem.core.values import reach
from robotmem.search.finder import Selection
from robotmem.store import open_store
from robotmem.store.contract import Access

VALUES = [
    *(1, 1.0, True, None, -0.0, 0.1, 5e-324, 1e16, 1e23, -1e23, 1.7976931348623157e308),
    *(10**23, int(1e23), int(1e23) + 1, 2**53 + 1, float(2**53), 2.0**70, 2**70),
    *("a", "B", "é", "e+", "\uffff", "😀", "", "1", 'it\'s "?1" $1 %s \\'),
    *([], [1], [[1]], [1e23, "a"], {}, {"b": 1, "a": [1e23]}, {"a": [int(1e23)], "b": 1.0}),
    *([{"0": 1}, [2]], [{"a": 1}, {"a": [2, 3]}]),
]


def test_filters_mean_what_the_rules_say_of_awkward_values(open_memory):
    robot = open_memory(embedder=None, index=False)
    contexts = [{"x": {"y?": value}} for value in VALUES]
    ids = [
        each["memory_id"]
        for each in robot.learn_many(
            [{"insight": f"trial {n}", "context": context} for n, context in enumerate(contexts)]
        )
    ]
    ordered = [value for value in VALUES if type(value) in (int, float, str)]
    filters = [{"x.y?": {"$eq": value}} for value in VALUES if value is not None]
    filters += [{"x.y?": {name: bound}} for name in list(COMPARISONS)[1:3] for bound in ordered]
    filters += [{f"x.y?.{path}": {"$gte": 1}} for path in ("0", "00", "-1", "1.0", "a", "a.1")]
    for context_filter in filters:
        (test,) = conditions_in(parse_filter(context_filter))
        expected = [
            i for i, c in zip(ids, contexts, strict=True) if test.holds(reach(c, test.field.keys))
        ]
        found = robot.recall("*", 100, context_filter=context_filter)["memories"]
        assert sorted(each["id"] for each in found) == expected, context_filter


def test_a_context_comes_back_as_it_was_stored(open_memory):
    robot, context = open_memory(), {"z": VALUES, "a": 1.0}
    assert repr(robot.get(robot.learn("a trial", context)["memory_id"])["context"]) == repr(context)


def test_shortlists_equal_sqlites(open_memory, db, tmp_path):
    chance, words = random.Random(0), [f"w{n}" for n in range(30)] + ["杯子", "c++", "12.5N"]

    def text():
        return " ".join(chance.choices(words, range(len(words), 0, -1), k=chance.randint(1, 12)))

    robot = open_memory(tmp_path / "robot.db")
    robot.learn_many([{"insight": text(), "context": {"note": text()}} for _ in range(150)])
    robot.forget(1, "stale")
    robot.copy_to(db)
    queries = [chance.sample([*words[:-3], "杯子", "c++", "12.5"], 3) for _ in range(15)]
    vectors = np.random.default_rng(0).integers(-127, 128, (15, 128), np.int8)

    def shortlists(reader):
        finder = reader.finder(Selection("default"))
        return [
            (
                [np.asarray(part).tolist() for part in astuple(finder.corpus(terms))],
                finder.by_keywords(terms, 25).tolist(),
                finder.by_vector(vector, 25).tolist(),
            )
            for terms, vector in zip(queries, vectors, strict=True)
        ]

    stores = [open_store(address, Access()) for address in (str(tmp_path / "robot.db"), db)]
    assert stores[0].read(shortlists) == stores[1].read(shortlists)
    for store in stores:
        store.close()


@pytest.mark.parametrize("rate", [0.9, 1.0])
def test_a_confidence_too_small_for_a_float_is_zero(open_memory, clock, rate):
    robot = open_memory(decay_rate=rate, index=False)
    robot.learn("the door is open")
    clock.advance(days=1000)
    assert robot.end_session(robot.start_session()["session_id"])["decayed_count"] == 1
    assert robot.recall("door", min_confidence=0.1)["total"] == 0
    assert robot.recall("door")["memories"][0]["confidence"] == 0
