"""The calls behind Evidence and Sessions."""

import json

import pytest


def learn_all(memory, contexts):
    memory.learn_many({"insight": "a trial", "context": context} for context in contexts)


def test_a_continuous_parameter_comes_in_ranges_that_lose_no_trial(memory, read):
    speeds = [i / 64 for i in range(99)] + [1e9, "auto"]
    learn_all(memory, ({"speed": v, "ok": v != "auto" and v >= 50 / 64} for v in speeds))
    found = read("evidence", path="ok", by="speed", ranges=4)
    ranges = sorted(found["charted"], key=lambda group: group["at"])
    assert [(g["ever"]["count"], g["ever"]["mean"]) for g in ranges] == [(25, 0)] * 2 + [
        (25, 1)
    ] * 2
    assert (found["total"], found["trials"]) == (5, 101)
    for group in ranges:
        between = {"speed": {"$gte": json.loads(group["from"]), "$lte": json.loads(group["to"])}}
        (same,) = memory.summarize("ok", context_filter=between)["groups"]
        assert group["ever"] == pytest.approx({name: same[name] for name in group["ever"]})
    assert read("evidence", path="ok", by="speed")["is_ranged"]
    alone = read("evidence", path="ok", by="speed", ranges=0, offset=900)
    assert (alone["total"], alone["offset"], len(alone["items"])) == (101, 100, 1)


def test_the_half_life_suits_the_trials_whatever_one_clock_says(memory, read):
    days = [f"2026-01-{day:02}" for day in range(1, 31)] + ["1970-01-02"]
    memory.learn_many({"insight": "a trial", "context": {"ok": True}, "at": at} for at in days)
    assert read("evidence", path="ok")["half_life"] == "3d"


def test_returns_are_coloured_by_their_mean(memory, read):
    learn_all(memory, ({"at": [i, 0], "return": value} for i, value in enumerate([-900, -100])))
    assert read("dots", field="at", success="return")["mark"] == -500


def test_sessions_are_found_by_their_own_path_before_their_memories(memory, clock, read):
    for arm, minutes, lessons in ("left", 3, 0), ("right", 1, 2), ("left", 2, 1):
        with memory.session({"arm": arm, "minutes": minutes}) as episode:
            for i in range(lessons):
                episode.learn(
                    "a grasp", {"arm": "other", "force": 10 * minutes + i, "later": i > 0}
                )
            clock.advance(minutes=minutes)

    def minutes(**asked):
        found = read("sessions", **asked)
        assert (found["total"], found["unknown_paths"]) == (len(found["items"]), [])
        return [int(dict(session["context"])["minutes"]) for session in found["items"]]

    assert minutes(context_filter='{"arm": "left"}') == [2, 3]
    assert minutes(context_filter='{"arm": "left", "force": {"$gt": 0}}') == [2]
    assert minutes(context_filter='{"$type": "fact"}') == [2, 1]
    assert minutes(context_filter='{"force": {"$gt": 10, "$lt": 11}}') == []
    assert minutes(context_filter='{"force": 11, "later": true}') == [1]
    assert minutes(until="2026-03-09T10:33:30Z") == [1, 3]
    assert read("sessions", context_filter='{"duration": 60}')["unknown_paths"] == ["duration"]
    assert minutes(order_by="duration") == [1, 2, 3]
    assert minutes(order_by="memory_count") == [3, 2, 1]
    assert minutes(order_by="-$session.minutes", offset=50) == [3, 2, 1]
    assert read("sessions", order_by="force")["values"] == ["11", "20", "null"]


def test_a_flag_is_not_taken_for_success_unless_it_is_named_so(memory, read):
    memory.learn("a trial", {"unsuccessful": True, "collided": True, "task": {"ok": False}})
    assert read("fields")["outcomes"] == ["task.ok"]


@pytest.mark.parametrize("half_life", [{}, {"half_life": "2d"}])
def test_what_once_worked_does_not_come_before_what_works(memory, clock, read, half_life):
    for force, ok in [(11, True)] * 5 + [(15, i % 10 > 0) for i in range(50)]:
        memory.learn("a grasp", {"force": force, "ok": ok})
        clock.advance(hours=5)
    found = read("evidence", path="ok", by="force", **half_life)
    assert [group["from"] for group in found["items"]] == ["15", "11"]


def test_each_episode_counts_once_with_or_without_memories(memory, read):
    for policy, score, steps in ("a", 1, 9), ("a", 0, 0), ("b", 0, 0), ("b", None, 1):
        with memory.session({"policy": policy}) as episode:
            for step in range(steps):
                episode.learn("a step", {"arm": "left", "step": step})
            episode.outcome_score = score

    def counted(**asked):
        found = read("evidence", path="$session.outcome_score", **asked)
        assert found["unknown_paths"] == []
        groups = {g["from"]: (g["ever"]["count"], g["ever"]["mean"]) for g in found["items"]}
        return groups, found["left_out"]

    assert counted(by="$session.policy") == ({'"a"': (2, 0.5), '"b"': (1, 0)}, 1)
    assert counted(context_filter='{"$session.policy": "a"}') == ({"null": (2, 0.5)}, 0)
    assert counted(by="arm") == ({'"left"': (1, 1)}, 3)
