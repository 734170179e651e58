"""`memory.audit`: what it flags, what it trims, and what it leaves alone."""

import asyncio
import json

import numpy as np
import pytest

from robotmem import RobotMemory, ValidationError
from robotmem.cli import main

pytestmark = pytest.mark.filterwarnings("error")
STATE = "$data.state"


def reach(seed, steps=60):
    """A hand follows an arc of its own, at its own pace. The last column never changes."""
    random = np.random.default_rng(seed)
    along = np.linspace(0, 1, round(steps * random.uniform(0.85, 1.15)))
    a, b, c, d = random.normal(0, 0.1, 4)
    arc = np.c_[along + a, np.sin(3 * along) * (1 + b) + c, along**2 * (1 + d) + a]
    return np.c_[arc + random.normal(0, 3e-4, arc.shape), np.full(len(along), 0.5)]


def stir(seed):
    """Another task: short, quick and rough."""
    random, turn = np.random.default_rng(seed), np.linspace(0, 5, 25)
    circle = np.c_[np.cos(turn), np.sin(turn), turn, turn] + 4 + random.normal(0, 0.2, 4)
    return circle + random.normal(0, 0.01, circle.shape)


def held(rows, at, steps):
    return np.insert(rows, [at] * steps, rows[at], axis=0)


def save(memory, episodes, task="Reach", **options):
    saved = (memory.save_perception(task, "procedural", {"state": e}, **options) for e in episodes)
    return [each["memory_id"] for each in saved]


def flagged(report):
    return {i: flags for i, flags in zip(report["id"], report["flags"], strict=True) if flags}


@pytest.fixture
def memory():
    with RobotMemory(":memory:", embedder=None) as opened:
        yield opened


SPOILED = {
    "waits": ("idle", held(held(reach(100), -1, 12), 0, 20)),
    "pauses": ("idle", held(reach(101), 30, 25)),
    "frozen": ("idle", reach(102)[:1].repeat(60, axis=0)),
    "cut": ("truncated", reach(103)[:30]),
    "empty": ("truncated", np.zeros((0, 4))),
    "shakes": ("jerky", reach(104) + np.resize([[0, 0.01, 0, 0], [0] * 4], reach(104).shape)),
    "copy": ("duplicate", reach(3)),
    "slower copy": ("duplicate", reach(4).repeat(np.resize([1, 1, 1, 2], len(reach(4))), axis=0)),
    "offset": ("outlier", reach(105) + np.array([0, 0, 1, 0])),
    "backwards": ("outlier", reach(106)[::-1]),
    "other constant": ("outlier", reach(107) + np.array([0, 0, 0, 0.1])),
    "gap": ("outlier", np.insert(reach(108), [20, 21], [[np.nan], [np.inf]], axis=0)),
}


@pytest.fixture(scope="module")
def rows():
    """By name, or by number for the good ones. The bad have a description of their own."""
    with RobotMemory(":memory:", embedder=None) as memory:
        save(memory, map(reach, range(30)))
        save(memory, [rows for _, rows in SPOILED.values()], "Another day")
        report = memory.audit(STATE)
    json.dumps(report, allow_nan=False)
    rows = [dict(zip(report, row, strict=True)) for row in zip(*report.values(), strict=True)]
    return dict(zip([*range(30), *SPOILED], rows, strict=True))


@pytest.mark.parametrize("name", SPOILED)
def test_each_fault_gets_its_flag_and_a_reason(rows, name):
    assert SPOILED[name][0] in rows[name]["flags"]
    assert rows[name]["severity"] > 1
    assert rows[name]["reason"]


def test_good_episodes_are_neither_flagged_nor_trimmed(rows):
    good = [rows[number] for number in range(30)]
    assert [(r["flags"], r["reason"], r["starts"]) for r in good] == [([], None, 0)] * 30
    assert [r["stops"] for r in good] == [len(reach(number)) for number in range(30)]
    assert max(r["severity"] for r in good) <= 1


def test_the_measures_say_what_was_found(rows):
    waits = rows["waits"]
    assert (waits["flags"], waits["idle_steps"]) == (["idle"], 32)
    assert (waits["starts"], waits["stops"]) == (20, 20 + len(reach(100)))
    assert (rows["pauses"]["starts"], rows["pauses"]["stops"]) == (0, rows["pauses"]["steps"])
    assert rows["cut"]["progress"] == pytest.approx(0.5, abs=0.15)
    assert rows["copy"]["reason"] == f"Repeats memory {rows[3]['id']}."
    assert rows["gap"]["missing_steps"] == 2
    assert rows["other constant"]["reason"].endswith("in $data.state[3].")
    assert rows["offset"]["outlier_score"] > 0 > rows[0]["outlier_score"]


def test_each_task_and_each_robot_has_its_own_norm(memory):
    save(memory, map(reach, range(24)))
    save(memory, map(stir, range(9)), "Stir")
    save(memory, [reach(seed)[:, :2] for seed in range(3)])
    (cut,) = save(memory, [stir(50)[:10]], "Stir")
    assert list(flagged(memory.audit(STATE))) == [cut]


def test_a_description_for_each_episode_makes_no_tasks(memory):
    for seed in range(12):
        save(memory, [reach(seed)], f"Episode {seed}")
    (cut,) = save(memory, [reach(50)[:25]], "Episode 50")
    assert flagged(memory.audit(STATE)) == {cut: ["truncated"]}


def test_a_data_set_that_was_stored_three_times_keeps_its_first_episodes(memory):
    first, *_ = (save(memory, map(reach, range(9)), task) for task in "abc")
    assert memory.audit(STATE)["duplicate_of"] == [None] * 9 + first * 2


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_few_episodes_are_trimmed_and_judged_as_far_as_they_can_be(memory, count):
    waits, *_ = save(memory, [held(reach(0), 0, 30), *map(reach, range(1, count))])
    report = memory.audit(STATE)
    assert flagged(report) == ({waits: ["idle"]} if count > 2 else {})
    assert (report["starts"][0], report["outlier_score"]) == (30, [None] * count)


@pytest.mark.parametrize("rows", [np.ones((9, 2)), np.ones((1, 2)), np.arange(9), [[np.nan]] * 5])
def test_episodes_that_are_all_the_same_are_only_duplicates(memory, rows):
    _, *later = save(memory, [np.array(rows)] * 10)
    report = memory.audit(STATE)
    assert flagged(report) == {i: ["duplicate"] for i in later}
    json.dumps(report, allow_nan=False)


def test_it_narrows_as_recall_does_and_works_through_aio(store):
    with store.session() as session:
        (first,) = save(session, [reach(0)])
    second, third = save(store, [reach(0), reach(1)])
    save(store, [reach(1)], collection="other")
    report = asyncio.run(store.aio.audit(STATE))
    assert report["session_id"] == [session.session_id, None, None]
    assert flagged(report) == {second: ["duplicate"]}
    chosen = store.audit([STATE], context_filter={"$id": {"$ne": first}})
    assert (chosen["id"], flagged(chosen)) == ([second, third], {})
    with pytest.raises(ValidationError, match=r"found none.* have \$data\.state"):
        store.audit("$data.joints")


def test_an_episode_in_parts_is_one_row(memory):
    rows = held(reach(0), -1, 20)
    with memory.session() as session:
        for first in (0, 30):
            context = {"trajectory": {"first_step": first, "steps": len(rows)}}
            save(session, [rows[first:] if first else rows[:30]], context=context)
    report = memory.audit(STATE)
    assert (report["steps"], report["stops"]) == ([len(rows)], [len(reach(0))])


def test_the_command_prints_the_worst_first_and_why(tmp_path, capsys):
    with RobotMemory(path := str(tmp_path / "store.db"), embedder=None) as memory:
        save(memory, [*map(reach, range(5)), reach(1), held(reach(9), 0, 90)])
    assert main(["audit", STATE, "--db", path]) == 0
    told = capsys.readouterr().out
    assert told.index("Still for 90 of") < told.index("Repeats memory 2.") < told.index("2 of 7")


def test_the_edges_of_a_smooth_family_are_no_outliers(memory):
    random, along = np.random.default_rng(0), np.linspace(0, 1, 40)
    arcs = [np.c_[along, np.sin(3 * along) * random.normal(1, 0.1)] for _ in range(20)]
    save(memory, [arc + random.normal(0, 0.1, 2) for arc in arcs])
    (far,) = save(memory, [arcs[0] + np.array([0, 1])])
    assert list(flagged(memory.audit(STATE))) == [far]
