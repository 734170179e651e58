"""`nearest` over a series and `match`, against brute force."""

import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robotmem import RobotMemory
from robotmem.search import motion as motions
from tests.metrics import METRICS, distance

pytestmark = pytest.mark.filterwarnings("error")

KINDS = {
    "float32": lambda walk: walk.astype(np.float32),
    "float64": lambda walk: walk,
    "lists": lambda walk: walk.tolist(),
    "ties": lambda walk: np.round(walk),
    "far from the origin": lambda walk: walk + 5e6,
    "tiny": lambda walk: walk * 1e-6,
}
# Only the Euclidean metric takes every short cut.
metrics = st.just("euclidean") | st.sampled_from(list(METRICS))
cases = given(st.integers(0, 2**32), st.sampled_from(list(KINDS)), metrics)


def filled(random, kind, lengths):
    """Random walks with gaps, of which a filter passes most."""
    memory, passing = RobotMemory(":memory:", embedder=None), {}
    for length in lengths:
        pace = random.choice([0.002, 0.02, 0.3])
        drift = random.normal(0, 0.03, 7)
        walk = random.normal(size=7) + random.normal(drift, pace, (length, 7)).cumsum(0)
        walk[random.random(length) < random.choice([0, 0.03]), random.integers(7)] = np.nan
        rows, passes = KINDS[kind](walk), bool(random.random() < 0.8)
        saved = memory.save_perception("walk", "procedural", {"q": rows}, context={"ok": passes})
        if passes:
            passing[saved["memory_id"]] = np.array(rows, float).reshape(-1, 7)
    return memory, passing


def apart(one, other, metric):
    if np.isnan(other).any() or math.isnan(far := distance(one.tolist(), other.tolist(), metric)):
        return math.inf
    return far


def close(expected, metric):
    """The oracle's `acos` and `1 - cos` lose digits near zero."""
    return pytest.approx(expected, rel=1e-7, abs=0 if metric == "euclidean" else 1e-7)


def targets_for(random, kind, count):
    walk = random.normal(size=7) + random.normal(0, 0.2, (count, 7)).cumsum(0)
    rows = np.array(KINDS[kind](walk), float)
    rows[:, 3] += ~rows[:, 3:].any(1)  # Zeros are no rotation.
    return rows


@pytest.mark.slow
@settings(max_examples=60)
@cases
def test_the_nearest_steps_are_those_of_a_scan(seed, kind, metric):
    random, metric = np.random.default_rng(seed), METRICS[metric]
    lengths = random.integers(0, random.choice([6, 150]), random.choice([3, 60]))
    memory, passing = filled(random, kind, lengths)
    n, targets = int(random.choice([1, 4, 40])), targets_for(random, kind, 2)
    with memory:
        found = memory.nearest("$data.q", targets, n, context_filter={"ok": True}, metric=metric)
    for row, target in enumerate(targets):
        scan = {
            (i, step): apart(target, point, metric)
            for i, rows in passing.items()
            for step, point in enumerate(rows)
        }
        best = sorted(scan, key=lambda cell: (scan[cell], -cell[0], cell[1]))[:n]
        best = [cell for cell in best if scan[cell] < math.inf]
        cells = list(zip(found["ids"][row], found["steps"][row], strict=True))
        assert cells[len(best) :] == [(-1, -1)] * (n - len(best))
        assert len(set(cells[: len(best)])) == len(best)
        expected = close([scan[cell] for cell in best], metric)
        assert found["distances"][row, : len(best)].tolist() == expected
        assert [scan[cell] for cell in cells[: len(best)]] == expected
        if metric == "euclidean" and kind != "ties":
            assert cells[: len(best)] == best


def every_stretch(rows, motion, metric):
    """The distance of each (start, stop), by trying every pairing that the docs allow."""
    costs = [[apart(step, row, metric) ** 2 for row in rows] for step in motion]

    @cache
    def onward(step, at, stayed):
        """For each stop, the least sum from here."""
        if at >= len(rows) or costs[step][at] == math.inf:
            return {}
        if step == len(motion) - 1:
            return {at + 1: costs[step][at]}
        moves = [1] + [0] * (not stayed)
        moves += [2] * (at + 1 < len(rows) and costs[step][at + 1] < math.inf)
        sums = {}
        for move in moves:
            for stop, rest in onward(step + 1, at + move, move == 0).items():
                sums[stop] = min(sums.get(stop, math.inf), rest + costs[step][at])
        return sums

    return {
        (start, stop): math.sqrt(total / len(motion))
        for start in range(len(rows))
        for stop, total in onward(0, start, False).items()
    }


@pytest.mark.slow
@settings(max_examples=60)
@cases
def test_each_match_is_the_best_that_overlaps_none_before_it(seed, kind, metric):
    random, metric = np.random.default_rng(seed), METRICS[metric]
    lengths = [*random.integers(0, 40, 3), *random.choice([1, 32, 64, 230], 2)]
    memory, passing = filled(random, kind, lengths)
    motion, n = targets_for(random, kind, random.choice([1, 2, 3, 8, 19])), random.choice([3, 25])
    with memory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(motions, "_CHUNK_STEPS", 64)
        patch.setattr(motions, "_MANY_BLOCKS", 0)
        patch.setattr(motions, "_TILE_BLOCKS", int(random.choice([1, 6])))
        found = memory.match("$data.q", motion, n, context_filter={"ok": True}, metric=metric)
    left = {
        (i, *stretch): far
        for i, rows in passing.items()
        for stretch, far in every_stretch(rows, motion, metric).items()
    }
    columns = (found[name] for name in ("ids", "starts", "stops", "distances"))
    for i, start, stop, far in zip(*columns, strict=True):
        assert far == close(min(left.values()), metric)
        assert far == close(left[i, start, stop], metric)
        left = {s: d for s, d in left.items() if s[0] != i or s[1] >= stop or s[2] <= start}
    assert len(found["ids"]) == n or not left


@pytest.mark.parametrize("speed", [0.5, 0.75, 1, 1.5, 2])
def test_a_replay_from_half_to_double_speed_matches_exactly(speed):
    rows = np.random.default_rng(0).normal(size=(700, 3))
    steps = 180 + (np.arange(90) * speed).astype(int)
    with RobotMemory(":memory:", embedder=None) as memory:
        memory.save_perception("walk", "procedural", {"q": rows})
        found = memory.match("$data.q", rows[steps], max_distance=0.5)
    assert (found["starts"].tolist(), found["stops"].tolist()) == ([180], [steps[-1] + 1])
    assert found["distances"].tolist() == [0]


def test_numbers_beyond_float32_are_measured_as_they_were_saved():
    rows = np.array([[1e100, 0], [3e100, 0], [2e-60, 0], [1e-60, 0], [np.inf, 0]])
    with RobotMemory(":memory:", embedder=None) as memory:
        memory.save_perception("walk", "procedural", {"q": rows})
        found = memory.nearest("$data.q", [[2.9e100, 0], [1.1e-60, 0]])
        assert found["steps"].tolist() == [[1], [3]]
        assert memory.match("$data.q", [[2.9e100, 0]], 1)["starts"].tolist() == [1]


@pytest.mark.parametrize("length", [1, 17, 60, 200])
def test_ruling_blocks_out_changes_no_match(length, monkeypatch):
    random, turns = np.random.default_rng(length), np.arange(500)[:, None] * [0.011, 0.017, 0.03]
    with RobotMemory(":memory:", embedder=None) as memory:
        for _ in range(40):
            rows = np.sin(turns * random.uniform(0.4, 2.2) + random.normal(0, 0.1, 3))
            memory.save_perception("loop", "procedural", {"q": rows[: random.integers(500)]})
        motion = np.sin(turns[100 : 100 + length])
        quick = memory.match("$data.q", motion, 12)
        monkeypatch.setattr(motions, "_MANY_BLOCKS", math.inf)
        np.testing.assert_equal(quick, memory.match("$data.q", motion, 12))
    assert len(quick["ids"]) == 12


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e7, 1e15, 1e30])
def test_ruling_blocks_out_loses_no_step_at_any_scale_or_beside_a_glitch(scale, dtype):
    random = np.random.default_rng(0)
    walk = random.normal(random.normal(0, 1, (40, 1, 3)), 0.1, (40, 100, 3)).reshape(-1, 3)
    rows = (walk.cumsum(0) * scale).astype(dtype)
    rows[random.integers(len(rows), size=20), 0] = 1e37
    targets = rows[random.integers(len(rows), size=40)] + random.normal(0, scale, (40, 3))
    with RobotMemory(":memory:", embedder=None) as memory:
        memory.save_perception("walk", "procedural", {"q": rows})
        found = memory.nearest("$data.q", targets, 3, max_distance=1e45)
    exact = np.sort(np.linalg.norm(rows - targets[:, None], axis=2))[:, :3]
    np.testing.assert_allclose(found["distances"], exact, rtol=1e-9)


def test_readings_that_overflow_hide_no_match_in_the_next_episode():
    random = np.random.default_rng(0)
    walks = random.normal(0, 0.05, (10, 1000, 3)).cumsum(1)
    walks[2, -20:, 0] = np.finfo(float).max
    with RobotMemory(":memory:", embedder=None) as memory:
        ids = [memory.save_perception("walk", "procedural", {"q": q})["memory_id"] for q in walks]
        found = memory.match("$data.q", walks[3, :40], 1)
    assert (found["ids"].tolist(), found["distances"].tolist()) == ([ids[3]], [0])


def test_the_last_of_many_tiny_steps_is_nearest_to_a_target_beyond_it():
    with RobotMemory(":memory:", embedder=None) as memory:
        memory.save_perception(
            "walk", "procedural", {"q": np.arange(6400)[:, None] * [1e-19, 1e-19, 1e-19]}
        )
        assert memory.nearest("$data.q", [[6500e-19] * 3])["steps"].tolist() == [[6399]]
