"""The calls that read numbers select the same memories, and report unknown paths alike."""

from datetime import datetime, timezone
from functools import partial

import numpy as np
import pytest

from robotmem import NotFoundError, RobotMemWarning, ValidationError

pytestmark = pytest.mark.filterwarnings("error::robotmem.RobotMemWarning")


def _count(store, **narrowing):
    only = narrowing.pop("context_filter", None)
    tests = ({"$and": [{"i": i}, only]} if only else {"i": i} for i in range(5))
    found = {i for i, test in enumerate(tests) if store.count(test, **narrowing)}
    assert store.count(only, **narrowing) == len(found)
    return found


def _estimate(field):
    def trials_found(store, **narrowing):
        found = store.estimate(field, [[i] for i in range(5)], "i", **narrowing)
        return set(np.flatnonzero(found["distances"] == 0).tolist())

    return trials_found


def _nearest(field):
    def trials_found(store, **narrowing):
        found = store.nearest(field, [0], 10, values="i", **narrowing)
        return set(found["values"]["i"][found["ids"] > 0].tolist())

    return trials_found


# Each gives the numbers of the trials that its call finds.
CALLS = {
    "count": _count,
    "table": lambda store, **n: set(store.table("i", **n)["i"]),
    "summarize": lambda store, **n: {g["by"] for g in store.summarize("i", "i", **n)["groups"]},
    "points": lambda store, **n: set(store.points("i", 1, values="i", **n)["values"]["i"].tolist()),
    "nearest": _nearest("i"),
    "nearest steps": _nearest("$data.q"),
    "estimate": _estimate("i"),
    "estimate steps": _estimate("$data.q"),
    "match": lambda store, **n: set(store.match("$data.q", [[0]], 10, **n)["distances"].tolist()),
}
NARROWINGS = [
    ({}, {0, 1, 2, 3}),
    ({"context_filter": {"i": {"$gte": 2}}}, {2, 3}),
    ({"context_filter": {"$session.arm": "left"}}, {0, 1}),
    ({"since": "2020-01-02T12:00Z"}, {1, 2, 3}),
    ({"until": "2020-01-03T12:00Z"}, {0, 1, 2}),
    ({"min_confidence": 0.5}, {1, 2, 3}),
    ({"session_id": "right"}, {2, 3}),
    ({"collection": "other"}, {4}),
    ({"session_id": "other"}, {4}),
    ({"session_id": "left", "min_confidence": 0.5, "until": "2020-01-03T12:00Z"}, {1}),
    ({"since": "2020-02-01"}, set()),
]


@pytest.fixture
def sessions(store, clock):
    """Trial `i` is on day `i + 1`. The first is doubted, and the last is in another collection."""
    ids = {}
    for i, arm in enumerate(["left", "left", "right", "right", "other"]):
        clock.now = datetime(2020, 1, i + 1, 12, tzinfo=timezone.utc)
        if arm not in ids:
            collection = "other" if arm == "other" else None
            ids[arm] = store.start_session({"arm": arm}, collection=collection)["session_id"]
        data = {"q": np.array([[float(i)]])}
        saved = store.save_perception("A wipe", data=data, context={"i": i}, session_id=ids[arm])
        if i == 0:
            store.update(saved["memory_id"], "A wipe", confidence=0.2)
    return ids


def test_every_call_takes_the_same_narrowing(store, sessions):
    for narrowing, expected in NARROWINGS:
        if "session_id" in narrowing:
            narrowing = narrowing | {"session_id": sessions[narrowing["session_id"]]}
        found = {name: call(store, **narrowing) for name, call in CALLS.items()}
        assert found == dict.fromkeys(CALLS, expected), narrowing
    for call in CALLS.values():
        with pytest.raises(NotFoundError, match="session_id"):
            call(store, session_id="never started")
        with pytest.raises(ValidationError, match="collection"):
            call(store, session_id=sessions["other"], collection="default")


def test_every_call_reports_unknown_paths(store, sessions):
    calls = [
        partial(store.table, "i"),
        partial(store.summarize, "i"),
        partial(store.points, "i", 1),
        partial(store.match, "$data.q", [[0]]),
        *(partial(store.nearest, field, [0]) for field in ("i", "$data.q")),
        *(partial(store.estimate, field, [0], "i") for field in ("i", "$data.q")),
    ]
    for known in (None, {"i": 1}, {"i": 99}, {"$session.arm": "none"}, {"$category": "constraint"}):
        store.count(known)  # A warning would fail the test.
        assert [call(context_filter=known)["unknown_paths"] for call in calls] == [[]] * len(calls)
    for typo, total in [
        ({"typo": 1}, 0),
        ({"typo": {"$ne": 1}}, 4),
        ({"typo": None}, 4),
        ({"$or": [{"i": 1}, {"typo": 1}]}, 1),
    ]:
        found = [call(context_filter=typo)["unknown_paths"] for call in calls]
        assert found == [["typo"]] * len(calls)
        with pytest.warns(RobotMemWarning) as caught:
            assert store.count(typo) == total
        told = [(str(warning.message), warning.filename) for warning in caught]
        assert told == [('No memory has the path "typo".', __file__)]
    with pytest.warns(RobotMemWarning, match=r'Did you mean "\$session.arm"') as caught:
        assert store.count({"$session.arms": "left"}) == 0
    assert len(caught) == 1


def test_a_session_narrows_to_its_own_sightings_of_a_repeated_lesson(store):
    ids = []
    for score, repeats in [(0.25, 1), (1.0, 2)]:
        with store.session() as episode:
            for _ in range(repeats):
                episode.learn("Grasped the cup", {"x": 0})
            episode.outcome_score = score
        ids.append(episode.session_id)
    path = "$session.outcome_score"
    for session_id, scores in zip(ids, ([0.25], [1.0, 1.0]), strict=True):
        assert store.table(path, session_id=session_id)[path] == scores
        (group,) = store.summarize(path, session_id=session_id)["groups"]
        assert (group["count"], group["mean"]) == (len(scores), scores[0])
        for call in (store.estimate, store.nearest):
            found = call("x", [0], values=path, session_id=session_id)
            assert found["values"][path].item() == pytest.approx(scores[0])


def test_values_may_be_any_path_of_a_filter_and_are_not_shared(store):
    for x in range(2):
        store.learn("Grasped the cup", {"x": x, "tools": ["a"]}, category="constraint")
    found = store.points("x", 1, values=["$category", "tools"])["values"]
    assert found["$category"].tolist() == ["constraint"] * 2
    found["tools"][0].append("b")
    assert found["tools"].tolist() == [["a", "b"], ["a"]]


def test_sessions_are_narrowed_by_when_they_started(store, sessions):
    def arms(**narrowing):
        return [session["context"]["arm"] for session in store.sessions(**narrowing)]

    assert arms(since="2020-01-01T12:00Z", until="2020-01-03T12:00Z") == ["right", "left"]
    assert arms(since="2020-01-01T12:01Z") == ["right"]
    assert arms(until="2020-01-03T11:59Z", n=1) == ["left"]
    assert arms(until="2020-01-03T11:59Z", order_by="-arm") == ["left"]
