"""Sessions can be relabelled, filtered and ordered."""

from datetime import timedelta

import pytest

from robotmem import ValidationError
from tests.contract.syncing import NOTHING, everything


def episode(memory, context, score):
    with memory.session(context) as started:
        started.learn("a grasp")
        started.outcome_score = score
    return started.session_id


def test_a_relabelled_session_counts_anew(store):
    session_id = episode(store, {"robot": "a"}, 1.0)
    assert store.count({"$session.outcome_score": 1.0}) == 1
    result = store.update_session(session_id, outcome_score=0.0)
    assert (result["old_outcome_score"], result["context"]) == (1.0, {"robot": "a"})
    store.update_session(session_id, context={"robot": "b"})
    assert store.count({"$session.outcome_score": 1.0}) == 0
    (group,) = store.summarize("$session.outcome_score", by="$session.robot")["groups"]
    assert (group["by"], group["mean"]) == ("b", 0.0)
    assert store.end_session(session_id)["outcome_score"] == 0.0


def test_another_score_is_given_only_by_update_session(store):
    session_id = episode(store, {}, 0.25)
    assert store.end_session(session_id, 0.25)["outcome_score"] == 0.25
    with pytest.raises(ValidationError, match=r"expected 0\.25.*found 1\.0.*update_session"):
        store.end_session(session_id, 1.0)
    with pytest.raises(ValidationError, match="Give the score to end_session"):
        store.update_session(store.start_session()["session_id"], 1.0)
    with pytest.raises(ValidationError, match="found neither"):
        store.update_session(session_id)


@pytest.mark.parametrize("error", [0, 3650, -20_000])
def test_the_last_relabelling_of_each_label_wins_a_sync(
    store, open_memory, db, clock, tmp_path, error
):
    session_id, other = episode(store, {}, 1.0), open_memory(str(tmp_path / "other.db"))
    clock.advance(days=error)
    store.update_session(session_id, 0.9)
    clock.now -= timedelta(days=error)
    other.sync(db)
    for memory, labels in (
        (store, {"outcome_score": 0.7}),
        (store, {"outcome_score": 0.8}),
        (other, {"outcome_score": 0.1}),
        (store, {"context": {"checked": True}}),
    ):
        clock.advance(days=1)
        memory.update_session(session_id, **labels)
    other.sync(db)
    restored = open_memory(":memory:")
    restored.import_(store.export(tmp_path / "all.jsonl")["path"])
    assert everything(store) == everything(other) == everything(restored)
    session = other.get_session(session_id)
    assert (session["outcome_score"], session["context"]) == (0.1, {"checked": True})
    assert other.sync(db) == {"sent": NOTHING, "received": NOTHING}


def test_sessions_are_filtered_and_ordered_by_any_value(store, clock):
    made = []
    for seed, score in ((3, 0.5), (1, None), (2, 1.0), (None, 0.0)):
        clock.advance(hours=1)
        made.append(episode(store, {"seed": seed}, score))

    def listed(**options):
        return [made.index(session["session_id"]) for session in store.sessions(**options)]

    assert listed() == [3, 2, 1, 0]
    assert listed(order_by="seed") == [1, 2, 0, 3]
    assert (
        listed(order_by="-outcome_score")
        == listed(order_by="-$session.outcome_score")
        == [2, 0, 3, 1]
    )
    assert listed(order_by="started_at", n=2, offset=1) == [1, 2]
    assert listed(context_filter={"seed": {"$gte": 2}}) == [2, 0]
    assert listed(context_filter={"$session.seed": {"$lt": 3}, "outcome_score": 1}) == [2]
    with pytest.raises(ValidationError, match="a session's context"):
        listed(context_filter={"$tags": "x"})


def recorded(memory, *contexts, score=1.0, own=None):
    with memory.session(own) as started:
        saved = [started.save_perception("A reach", "procedural", [1], context=c) for c in contexts]
        started.outcome_score = score
    return started.session_id, [each["memory_id"] for each in saved]


def test_labels_merge_into_the_context(store):
    session_id = episode(store, {"robot": "a", "task": {"name": "lift"}, "old": 1}, 1.0)
    labels = {"quality": "bad", "task": {"hard": True}, "old": None}
    merged = {"robot": "a", "task": {"name": "lift", "hard": True}, "quality": "bad"}
    assert store.update_session(session_id, labels=labels)["context"] == merged
    assert store.count({"$session.quality": "bad", "$session.robot": "a"}) == 1
    assert store.get_session(session_id)["outcome_score"] == 1.0


def test_labels_from_two_stores_both_survive(open_memory, db, clock, tmp_path):
    store, other = open_memory(), open_memory(str(tmp_path / "other.db"))
    session_id = episode(store, {"robot": "a", "old": 1}, 1.0)
    other.sync(db)
    for memory, labels in (
        (store, {"quality": "good", "seen": True, "old": None}),
        (other, {"quality": "bad", "trim": [2, 9]}),
    ):
        clock.advance(days=1)
        memory.update_session(session_id, labels=labels)
    other.sync(db)
    restored = open_memory(":memory:")
    restored.import_(store.export(tmp_path / "all.jsonl")["path"])
    both = {"robot": "a", "seen": True, "quality": "bad", "trim": [2, 9]}
    assert [m.get_session(session_id)["context"] for m in (store, other, restored)] == [both] * 3
    assert other.sync(db) == {"sent": NOTHING, "received": NOTHING}
    store.update_session(session_id, labels={"late": 1})
    clock.advance(days=1)
    other.update_session(session_id, context={"fresh": 1})
    other.sync(db)
    assert [m.get_session(session_id)["context"] for m in (store, other)] == [{"fresh": 1}] * 2


def test_filters_take_the_ids_of_memories_and_sessions(store):
    (one, ids), (two, others) = recorded(store, {}, {}), recorded(store, {})
    loose = store.learn("outside any session")["memory_id"]

    def found(wanted):
        return sorted(store.table(context_filter=wanted)["id"])

    assert found({"$session.id": one}) == ids
    assert found({"$session.id": {"$nin": [one]}}) == [*others, loose]
    assert found({"$session.id": None}) == [loose]
    assert found({"$id": {"$gt": ids[0]}, "$session.id": {"$in": [one, two]}}) == ids[1:] + others
    assert [s["session_id"] for s in store.sessions(context_filter={"$session.id": two})] == [two]
    with pytest.raises(ValidationError, match="a path of a session's context"):
        store.sessions(context_filter={"$id": 1})
    store.purge(context_filter={"$session.id": one})
    store.purge(context_filter={"$id": loose})
    assert found(None) == others


WAYS = "trajectory.success", "success", "task.success", "$session.success", "$session.outcome_score"
FLAGGED = {"trajectory": {"success": True}, "success": 1}, {"task.success": True}


def outcomes(memory):
    return {way: memory.summarize(way)["groups"][0]["mean"] for way in WAYS}


@pytest.mark.parametrize("how", ["score", "label", "edit"])
def test_every_way_to_ask_for_successes_follows_a_relabelling(store, clock, how):
    session_id, (first, second) = recorded(store, *FLAGGED, own={"success": True})
    clock.advance(days=9)
    assert outcomes(store) == dict.fromkeys(WAYS, 1)
    if how == "edit":
        store.update(first, "A reach", {"trajectory": {"success": False}, "success": 1})
    else:
        given = {"outcome_score": 0} if how == "score" else {"labels": {"success": False}}
        store.update_session(session_id, **given)
    assert outcomes(store) == dict.fromkeys(WAYS, 0)
    assert store.count({"success": 0}) == store.count({"task.success": False}) == 1
    assert second not in store.table(since="1d")["id"]
    store.update_session(session_id, 1)
    assert outcomes(store) == dict.fromkeys(WAYS, 1)
    with pytest.raises(ValidationError, match="both a success and a failure"):
        store.update_session(session_id, 1, labels={"success": False})


def test_flags_that_are_not_about_the_whole_episode_stay(open_memory):
    store = open_memory()
    trials, _ = recorded(store, {"success": True}, {"success": False}, {"grasp": {"success": True}})
    sessions = []
    for text, held in ("It held", True), ("It slipped", False), ("Slow is safe", True):
        for _ in range(1 + text.startswith("Slow")):
            with store.session() as started:
                started.learn(text, {"task": {"success": held}})
                started.outcome_score = 1
        sessions.append(started.session_id)
    for session_id, score in zip([trials, *sessions], [0, 0, 0.9, 0], strict=True):
        store.update_session(session_id, score)
    assert store.count({"success": True}) == store.count({"grasp.success": True}) == 1
    succeeded = store.recall(context_filter={"task.success": True})["memories"]
    assert [memory["content"] for memory in succeeded] == ["Slow is safe"]


@pytest.mark.parametrize("scores", [(0, 1), (1, 0)])
def test_the_flags_follow_the_score_that_wins_a_sync(open_memory, db, clock, tmp_path, scores):
    store, other = open_memory(), open_memory(str(tmp_path / "other.db"))
    session_id, _ = recorded(store, *FLAGGED, own={"success": True})
    other.sync(db)
    for memory, score in zip((store, other), scores, strict=True):
        clock.advance(days=1)
        memory.update_session(session_id, score)
    other.sync(db)
    assert outcomes(store) == outcomes(other) == dict.fromkeys(WAYS, scores[1])
    other.sync(db)
    assert everything(store) == everything(other)
    assert other.sync(db) == {"sent": NOTHING, "received": NOTHING}
