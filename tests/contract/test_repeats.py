"""A repeated `nearest` or `estimate` takes a shortcut, and still answers as a first call does."""

from datetime import timedelta

import numpy as np
import pytest

from robotmem import StorageError, ValidationError
from robotmem.calls import neighbours
from robotmem.index import series

pytestmark = pytest.mark.filterwarnings("error")
Q, U = "$data.q", "$data.u"
WANTED = {"ok": True, "$session.arm": "left"}


class Robot:
    """`loop` repeats its calls. `plain` keeps nothing, and another process might be `writer`."""

    def __init__(self, open_memory):
        self.loop, self.writer = open_memory(embedder=None), open_memory(embedder=None)
        self.plain = open_memory(embedder=None, index=False)
        self.random = np.random.default_rng(0)
        self.session = self.writer.start_session({"arm": "left"})["session_id"]
        self.ids = [self.save() for _ in range(6)]

    def save(self, steps=21, **more):
        q = self.random.normal(0, 0.2, (steps, 3)).cumsum(0).round(1)  # With ties.
        context = {"ok": True, "at": q[-1], "gain": self.random.random(), "name": "reach"} | more
        data = {"q": q, "u": np.sin(q[:-1, :2])}
        return self.writer.save_perception(
            "reach", "procedural", data, context=context, session_id=self.session
        )["memory_id"]

    def require_alike(self, call, times=1):
        for _ in range(times):
            targets = self.random.normal(0, 0.5, (2, 3)).round(1)
            require_same(call(self.loop, targets), call(self.plain, targets))


def require_same(found, expected):
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        for key in expected:
            require_same(found[key], expected[key])
    elif isinstance(expected, np.ndarray):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        if expected.dtype == float:
            np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-9)
        else:
            assert found.tolist() == expected.tolist()
        found[...] = 0  # What a caller does to a result must not reach the next.
    else:
        assert found == expected


@pytest.fixture
def robot(open_memory):
    return Robot(open_memory)


@pytest.fixture
def selections(monkeypatch):
    """How often steps were selected, which a shortcut does not do."""
    made, select = [], neighbours.selecting_steps
    monkeypatch.setattr(neighbours, "selecting_steps", lambda *a: made.append(1) or select(*a))
    return made


CALLS = {
    "steps": lambda m, t: m.nearest(
        Q, t, 4, values=[U, "gain", "name"], horizon=3, context_filter=WANTED
    ),
    "points": lambda m, t: m.nearest("at", t, 2, values="gain", context_filter=WANTED),
    "actions": lambda m, t: m.estimate(Q, t, [U, "gain"], context_filter={"ok": True}),
    "gains": lambda m, t: m.estimate("at", t, "gain", half_life="1h", context_filter=WANTED),
}


@pytest.mark.slow
def test_every_kind_of_write_is_seen_by_the_next_call(robot, clock, tmp_path, monkeypatch):
    monkeypatch.setattr(neighbours, "_PAYS_AFTER", 0)  # So that each write meets a shortcut.
    writer, ids = robot.writer, robot.ids
    backup = writer.backup(tmp_path / "backup.db")["path"]
    changes = [
        lambda: writer.learn("a note", {"ok": True, "at": [0, 0, 0], "gain": 3}),
        lambda: writer.learn("a note", {"ok": True, "at": [0, 0, 0], "gain": 3}),
        lambda: writer.save_perception("a smell", data={"nose": [1]}, context={"ok": True}),
        lambda: writer.update(ids[0], "reach", context={"ok": False}),
        lambda: writer.update(ids[0], "reach", context={"ok": True, "gain": 9}),
        lambda: writer.forget(ids[1], "wrong"),
        lambda: writer.restore(ids[1]),
        lambda: writer.purge(ids[2]),
        lambda: ids.append(robot.save(trajectory={"first_step": 0})),
        lambda: ids.append(robot.save(trajectory={"first_step": 20}, ok=False)),
        lambda: writer.learn("another note", {"ok": True}),
        lambda: writer.purge(ids[-1]),
        lambda: writer.update_session(robot.session, context={"arm": "right"}),
        lambda: writer.restore_backup(backup),
        lambda: writer.end_session(robot.session),
        lambda: writer.prune(older_than="1s"),
    ]
    for call in CALLS.values():
        robot.require_alike(call, 4)
    for change in changes:
        clock.advance(seconds=60)
        change()
        for call in CALLS.values():
            robot.require_alike(call)


@pytest.mark.any_store
@pytest.mark.parametrize(
    "call",
    [
        lambda m, t: m.nearest(Q, t[0].tolist(), 200, values=U, max_distance=0.3),
        lambda m, t: m.nearest(Q, t, values=[U, "name"], max_distance=0.15),
        lambda m, t: m.nearest(Q, t + 0.01, 3, values=["at", "mixed"], metric="cosine"),
        lambda m, t: m.nearest(Q, t, 3, metric={"weights": [1, 0, 3], "angles": [0]}),
        lambda m, t: m.estimate(Q, t, U, horizon=4, half_life="1s"),
        lambda m, t: m.estimate("at", t, ["gain", "ok"], metric={"angles": [1]}),
    ],
)
def test_a_shortcut_answers_as_the_plain_call(robot, call):
    robot.save(mixed=[1, "two"]), robot.save(mixed=3)
    robot.require_alike(call, 8)


def test_only_a_write_that_concerns_the_steps_costs_a_new_selection(robot, selections):
    for turn in range(40):
        robot.writer.learn(f"note {turn}")
        found = robot.loop.estimate(Q, [0, 0, turn], U)
    assert (len(selections), found["left_out"]) == (3, {U: 40})
    robot.save()
    for turn in range(5):
        robot.loop.estimate(Q, [0, 0, turn], U)
    assert len(selections) == 4


@pytest.mark.any_store
def test_a_span_back_from_now_moves_on_without_a_write(robot, clock):
    for since in ("1h", "today"):
        robot.save()
        for _ in range(5):
            assert robot.loop.nearest(Q, [0, 0, 0], since=since)["ids"].item() > 0
        clock.advance(seconds=timedelta(days=1).total_seconds())
        assert robot.loop.nearest(Q, [0, 0, 0], since=since)["ids"].item() == -1


@pytest.mark.any_store
def test_a_repeated_call_still_checks_its_arguments(robot):
    wanted = {"ok": True}
    for _ in range(5):
        assert robot.loop.nearest(Q, [1.0, 0, 0], 1, context_filter=wanted, metric="cosine")
    for targets, n in ([np.nan, 0, 0], 1), ([0.0, 0, 0], 1), ([1.0, 0, 0], True):
        with pytest.raises(ValidationError):
            robot.loop.nearest(Q, targets, n, context_filter=wanted, metric="cosine")
    wanted["ok"] = False
    found = robot.loop.nearest(Q, [1.0, 0, 0], 1, context_filter=wanted, metric="cosine")
    assert found["ids"].item() == -1
    robot.loop.close()
    with pytest.raises(StorageError, match="closed"):
        robot.loop.nearest(Q, [1.0, 0, 0], 1, context_filter={"ok": True}, metric="cosine")


def test_a_small_prune_has_no_series_read_again(open_memory, clock, monkeypatch):
    memory = open_memory(embedder=None)
    for place in range(3):
        memory.save_perception("reach", data={"q": [[place, 0.0]]})
        clock.advance(days=1)
    assert memory.nearest(Q, [0, 0])["ids"].item() == 1
    assert open_memory(embedder=None).prune(older_than="60h")["memories"] == 1
    read, batches = [], series._batches
    monkeypatch.setattr(series, "_batches", lambda *given: read.append(1) or batches(*given))
    assert (memory.nearest(Q, [0, 0])["ids"].item(), read) == (2, [])
