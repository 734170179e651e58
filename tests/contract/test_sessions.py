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
