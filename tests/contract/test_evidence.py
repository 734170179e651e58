"""`summarize` and `table` count every sighting."""

import json
import math
import random
from collections import defaultdict
from datetime import timedelta

import numpy as np
import pandas
import pytest

from robotmem import RobotMemWarning, ValidationError
from tests.contract.oracle import matches

TEXTS = ["the cup slips from the gripper", "the cup slips from the gripper because it is wet", "ok"]


def test_repeats_count_though_they_are_merged(store):
    store.learn_many(
        {"insight": "a grasp", "context": {"at": [0], "ok": n < 90}} for n in range(100)
    )
    assert store.count() == 2
    (group,) = store.summarize("ok")["groups"]
    assert (group["by"], group["count"], group["weight"], group["mean"]) == (None, 100, 100, 0.9)
    assert (group["low"], group["high"]) == pytest.approx((0.8256, 0.9448), abs=1e-4)
    assert pandas.DataFrame(store.table())["ok"].mean() == 0.9


def test_what_is_no_number_is_left_out_and_never_zero(store):
    for value in (4, 6.0, "n/a", None, [1, 2], {"value": 3}):
        store.learn("a reading", {"force": value})
    store.learn("no reading")
    found = store.summarize("force")
    (group,) = found["groups"]
    assert (group["count"], group["mean"], found["left_out"]) == (2, 5, 5)
    assert (group["low"], group["high"]) == pytest.approx((5 - 12.706, 5 + 12.706))
    json.dumps(found, allow_nan=False)


def test_one_value_has_no_interval_and_huge_ones_do_not_overflow(store):
    for arm, value in (("a", 1.5e308), ("a", 1.7e308), ("b", 1e300)):
        store.learn("a reading", {"arm": arm, "x": value})
    found = store.summarize("x", by="arm")
    assert [group["mean"] for group in found["groups"]] == pytest.approx([1.6e308, 1e300])
    assert found["groups"][1]["low"] is None
    json.dumps(found, allow_nan=False)


@pytest.mark.slow
@pytest.mark.any_store
def test_the_interval_of_a_mean_holds_the_truth_95_times_in_100(store):
    values = np.random.default_rng(0).normal(7, 2, (300, 4))
    store.learn_many(
        {"insight": "a run", "context": {"run": run, "x": x}}
        for run, row in enumerate(values)
        for x in row
    )
    groups = store.summarize("x", by="run")["groups"]
    assert 0.92 < np.mean([group["low"] < 7 < group["high"] for group in groups]) < 0.98


def test_groups_are_what_a_filter_calls_equal(store):
    for force in (1, 1.0, True, "1", np.float32(0.1), 0.1):
        store.learn("a grasp", {"force": force, "ok": 1})
    assert sorted(g["count"] for g in store.summarize("ok", by="force")["groups"]) == [1, 1, 2, 2]


def test_stale_evidence_keeps_its_mean_and_loses_its_certainty(store, clock):
    store.learn_many([{"insight": "a grasp", "context": {"force": 10, "ok": True}}] * 50)
    clock.advance(days=2000)
    store.learn("a grasp", {"force": 15, "ok": False})
    old, new = store.summarize("ok", by="force", half_life="1d")["groups"]
    assert (old["mean"], old["weight"], new["weight"]) == (1, 0, 1)
    assert old["low"] < 0.01


@pytest.mark.parametrize(("good", "bad"), [(True, False), (0.9, 0.2), (-3, -40), (1e308, -1e308)])
def test_with_a_half_life_the_best_supported_group_is_first(store, clock, good, bad):
    trials = [(11, good)] * 5 + [(15, bad if i % 10 == 9 else good) for i in range(100)]
    store.learn_many(
        {"insight": "a grasp", "context": {"force": force, "ok": ok}, "at": clock.now - hours}
        for i, (force, ok) in enumerate([*trials, (20, bad)])
        for hours in [timedelta(hours=106 - i)]
    )
    recent = store.summarize("ok", by="force", half_life="12h")["groups"]
    assert [group["by"] for group in recent] == [15, 11, 20]
    assert [group["by"] for group in store.summarize("ok", by="force")["groups"]] == [11, 15, 20]


@pytest.mark.parametrize("days", [200, 3650])
def test_a_clock_that_is_ahead_does_not_outweigh_the_rest(store, clock, days):
    store.learn("a grasp", {"ok": True})
    store.learn("a grasp", {"ok": False}, at=clock.now + timedelta(days))
    assert store.summarize("ok", half_life=timedelta(days=4))["groups"][0]["mean"] > 0.999


@pytest.mark.any_store
@pytest.mark.parametrize("bad", [4, 0.5, "4", "4 months", "-1d", timedelta(0), timedelta(-1), True])
def test_a_bad_half_life_is_refused(store, bad):
    with pytest.raises(ValidationError, match="half_life: expected a timedelta above zero"):
        store.summarize("ok", half_life=bad)


def test_a_first_episode_runs_and_a_typo_shows(store):
    assert store.summarize("ok", by="force") == {
        "groups": [],
        "left_out": 0,
        "unknown_paths": ["ok", "force"],
    }
    table = store.table(["ok"])
    assert (pandas.DataFrame(table).shape, table["unknown_paths"]) == ((0, 4), ["ok"])
    store.learn("a grasp", {"task": {"success": True}})
    with pytest.warns(RobotMemWarning, match='Did you mean "task.success"'):
        assert store.summarize("task.sucess")["unknown_paths"] == ["task.sucess"]


def test_a_table_without_paths_has_every_value_and_shares_none_with_the_store(store):
    store.learn("one", {"id": 7, "params": {"force": 12.5, "at": [1, 2]}})
    store.learn("two", {"note": "x"})
    assert {name: column for name, column in store.table().items() if name != "at"} == {
        "id": [1, 2],
        "session_id": [None, None],
        "context.id": [7, None],
        "params.force": [12.5, None],
        "params.at": [[1, 2], None],
        "note": [None, "x"],
    }
    store.table("params.at")["params.at"][0].clear()
    assert store.table("params.at")["params.at"] == [[1, 2], None]


def test_only_the_current_value_of_a_key_is_evidence(store):
    for level in (3, 3, 5, 5, 5):
        store.learn(f"the tank is at {level}", {"level": level}, key="tank")
    assert store.table("level")["level"] == [5, 5, 5]


def fill(memories, clock, chance):
    """Returns each sighting: its time, its session, its context, and what a filter sees."""
    log = []
    for _ in range(14):
        memory, robot = chance.choice(memories), chance.choice("ab")
        score, entries = chance.choice([None, 0.0, 0.25, 1.0]), []
        with memory.session({"robot": robot}) as episode:
            for _ in range(chance.randrange(7)):
                clock.advance(hours=chance.randint(1, 30))
                context = {"force": chance.choice([5, 7.5, "soft"]), "ok": chance.random() < 0.6}
                context |= chance.choice([{}, {"slip": 0.5}, {"slip": 2}, {"slip": "n/a"}])
                for text in chance.choices(TEXTS, k=chance.choice([1, 1, 3])):
                    clock.advance(seconds=1)
                    (episode.save_perception if text == "ok" else episode.learn)(
                        text, context=context
                    )
                    entries.append((clock.now, episode.session_id, context))
            episode.outcome_score = score
        known = {"$session": {"robot": robot} | ({} if score is None else {"outcome_score": score})}
        log += [(at, session, context | known) for at, session, context in entries]
    return log


def value_at(document, path):
    for key in path.split("."):
        document = document.get(key) if isinstance(document, dict) else None
    return document


def summary_by_hand(rows, path, by, half_life):
    counted = [
        (at, value_at(seen, by), value_at(seen, path))
        for at, _, seen in rows
        if isinstance(value_at(seen, path), int | float) and value_at(seen, by) is not None
    ]
    groups = defaultdict(list)
    for at, name, value in counted:
        age = max(each[0] for each in counted) - at
        groups[name].append((0.5 ** (age / half_life) if half_life else 1, value, at))
    return len(rows) - len(counted), {
        name: (
            len(group),
            pytest.approx(weight := math.fsum(each[0] for each in group)),
            pytest.approx(math.fsum(share * value for share, value, _ in group) / weight),
            max(each[2] for each in group).isoformat(timespec="microseconds"),
        )
        for name, group in groups.items()
    }


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_both_equal_a_count_by_hand_also_after_sync_and_import(
    seed, store, db, open_memory, clock, tmp_path
):
    chance, other = random.Random(seed), open_memory(str(tmp_path / "other.db"))
    store.table(["force", "$session.robot"])  # So that the index has to follow.
    log = fill([store, other], clock, chance)
    other.sync(db)
    imported = open_memory(":memory:")
    imported.import_(store.export(tmp_path / "all.jsonl")["path"])
    assert store.stats()["merged"]
    filters = [{}, {"force": {"$gt": 6}}, {"$session.robot": "a", "ok": True}]
    filters += [{"$or": [{"$session.outcome_score": 1.0}, {"slip": 2}]}]
    for _ in range(12):
        wanted, (first, last) = (
            chance.choice(filters),
            sorted(at for at, *_ in chance.sample(log, 2)),
        )
        window = chance.choice([{}, {"since": first}, {"since": first, "until": last}])
        rows = [
            row
            for row in log
            if matches(row[2], wanted)
            and window.get("since", row[0]) <= row[0] <= window.get("until", row[0])
        ]
        path = chance.choice(["ok", "slip", "$session.outcome_score"])
        by, half_life = (
            chance.choice(["force", "$session.robot"]),
            chance.choice([None, timedelta(2)]),
        )
        ordered = sorted(
            rows,
            key=lambda row: (
                -(value_at(row[2], "$session.outcome_score") or 0)
                if "outcome_score" in row[2]["$session"]
                else 1
            ),
        )
        for memory in (store, other, imported):
            found = memory.summarize(path, by, context_filter=wanted, half_life=half_life, **window)
            groups = {
                g["by"]: (g["count"], g["weight"], g["mean"], g["last_seen"])
                for g in found["groups"]
            }
            assert (found["left_out"], groups) == summary_by_hand(rows, path, by, half_life)
            means = [round(group["mean"], 9) for group in found["groups"]]
            assert half_life or means == sorted(means, reverse=True)

            table = memory.table(
                [path, by],
                context_filter=wanted,
                order_by="-$session.outcome_score",
                n=25,
                **window,
            )
            assert list(
                zip(table["at"], table["session_id"], table[path], table[by], strict=True)
            ) == [
                (
                    at.isoformat(timespec="microseconds"),
                    session,
                    value_at(seen, path),
                    value_at(seen, by),
                )
                for at, session, seen in ordered[:25]
            ]
