"""For `wide.py`: a row for each call, with its arguments and the least work that it stands for."""

import asyncio
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from wide_scene import EPISODES, JOINTS, STEPS

import robotmem

TIMED_ELSEWHERE = {
    "view": "viewer.py",
    "as_video": "cameras.py",
    "read_video": "cameras.py",
    "audit": "curation.py",
    "mcp": "the columns for MCP",
    "demo": "it works on a store of its own",
}
POSITION = "spatial.position"
WANTED = {"task.success": True, "action": "PickupObject"}
PATHS = ["task.name", "task.success", "action", POSITION, "$session.goal"]
FRAME = [{"name": f"thing {n}", "place": "desk", "position": [n, 0.0]} for n in range(20)]


class Call(NamedTuple):
    """`arguments` takes the `Scene` and is not timed. `least` takes its `Bare`."""

    method: str
    note: str
    arguments: Callable
    least: Callable
    # For what is not just a call of `method`, with the other public names that it times.
    run: Callable | None = None
    also: tuple[str, ...] = ()
    is_upkeep: bool = False
    is_warmed: bool = True
    largest: float = math.inf

    @property
    def title(self):
        return f"`{self.method}`{', ' * bool(self.note)}{self.note}"


def given(**arguments):
    return lambda scene: arguments


def upkeep(*row, **more):
    return Call(*row, is_upkeep=True, **more)


def commit(bare):
    bare.commit()


def one_row(bare):
    bare.fetch(1)


def embed_and_commit(bare, count=1, source=None):
    bare.embed(source or bare.scene.lines, count)
    bare.commit(count)


def embed_and_fetch(bare, source=None):
    bare.embed(source or bare.scene.questions)
    bare.fetch(5)


def record(scene, items):
    with scene.memory.recorder() as recorder:
        for item in items:
            recorder.learn(**item)
        recorder.flush()


def live_an_episode(scene, insight):
    with scene.memory.session() as episode:
        episode.learn(insight)


def recall_plainly(scene, query):
    with robotmem.using(scene.memory):
        robotmem.default_memory()
        return robotmem.as_text(robotmem.recall(query))


def step_through(scene, stepper, observations):
    stepper.reset()
    for observation in observations:
        stepper(observation)


def open_and_close(scene):
    robotmem.configure(scene.db, index=False).close()


def a_hundredth_less(scene):
    scene.memory.compact()
    return {"max_bytes": scene.memory.stats()["size_bytes"] * 99 // 100}


def near(scene):
    return {"field": POSITION, "target": scene.point()}


CALLS = [
    Call(
        "wait_until_ready",
        "",
        given(),
        lambda b: b.start("apsw, numpy, onnxruntime, tokenizers"),
        is_warmed=False,
    ),
    Call("configure", "and `close`", given(), lambda b: b.open(), open_and_close, ("close",)),
    Call("start_session", "", given(context={"goal": "chat"}), commit),
    Call("learn", "", lambda s: s.lessons(1)[0], embed_and_commit),
    Call(
        "learn",
        "Chinese",
        lambda s: s.lessons(1, s.sentences)[0],
        lambda b: embed_and_commit(b, source=b.scene.sentences),
    ),
    Call("learn", "a known lesson", given(insight="Wet cups slip below 12N"), commit),
    Call("observe", "20 things that stay put", given(detections=FRAME, looked_at="desk"), commit),
    Call("changes", "", given(since="1d"), commit),
    Call("learn", "a key", lambda s: {"insight": next(s.lines), "key": "mood"}, embed_and_commit),
    Call(
        "learn_many", "100", lambda s: {"items": s.lessons(100)}, lambda b: embed_and_commit(b, 100)
    ),
    Call(
        "recorder",
        "100 lessons",
        lambda s: {"items": s.lessons(100)},
        lambda b: embed_and_commit(b, 100),
        record,
        ("flush",),
    ),
    Call(
        "save_perception",
        "1,400 numbers",
        lambda s: {"description": next(s.lines), "data": {"forces": s.motion(200).tolist()}},
        lambda b: (b.embed(b.scene.lines), b.commit(size=200 * JOINTS * 8)),
    ),
    Call(
        "end_session",
        "of 10",
        lambda s: {"session_id": s.episode(), "outcome_score": 1.0},
        lambda b: (b.embed([" ".join(next(b.scene.lines) for _ in range(3))]), b.commit()),
    ),
    Call(
        "session",
        "of 1",
        lambda s: {"insight": next(s.lines)},
        lambda b: (b.commit(), embed_and_commit(b), b.commit()),
        live_an_episode,
    ),
    Call("recall", "", lambda s: {"query": next(s.questions)}, embed_and_fetch),
    Call(
        "recall",
        "Chinese",
        lambda s: {"query": next(s.chinese)},
        lambda b: embed_and_fetch(b, b.scene.chinese),
    ),
    Call(
        "recall",
        "filtered",
        lambda s: {"query": next(s.questions), "context_filter": WANTED},
        embed_and_fetch,
    ),
    Call(
        "recall",
        "by place",
        lambda s: {"spatial_sort": near(s)},
        lambda b: (b.scan(b.points), b.fetch(5)),
    ),
    Call("recall", "a replay", lambda s: {"session_id": s.session_id}, lambda b: b.fetch(10)),
    Call("recall", "the newest 5", given(), lambda b: b.fetch(5)),
    Call("recall", "the newest 100,000", given(n=100_000), lambda b: b.fetch(100_000)),
    Call(
        "using",
        "`recall` and `as_text`",
        lambda s: {"query": next(s.questions)},
        embed_and_fetch,
        recall_plainly,
        ("as_text", "default_memory"),
    ),
    Call(
        "tools",
        "a recall",
        lambda s: {"query": next(s.questions)},
        embed_and_fetch,
        lambda s, **arguments: robotmem.tools(s.memory).call("recall", arguments),
    ),
    Call(
        "aio",
        "a recall",
        lambda s: {"query": next(s.questions)},
        embed_and_fetch,
        lambda s, query: asyncio.run(s.memory.aio.recall(query)),
    ),
    Call(
        "count",
        "filtered",
        given(context_filter=WANTED),
        lambda b: np.count_nonzero(b.numbers == 1),
    ),
    Call(
        "nearest",
        "",
        lambda s: {"field": POSITION, "targets": s.point()},
        lambda b: b.scan(b.points),
    ),
    Call(
        "nearest",
        "a step",
        lambda s: {"field": "$data.joints", "targets": s.motion(1)},
        lambda b: b.scan(b.steps),
    ),
    Call(
        "estimate",
        "",
        lambda s: {"field": POSITION, "targets": s.point(), "values": "task.success"},
        lambda b: b.scan(b.points),
    ),
    Call(
        "estimate",
        "a step",
        lambda s: {"field": "$data.joints", "targets": s.motion(1), "values": "$data.speeds"},
        lambda b: b.scan(b.steps),
    ),
    Call(
        "policy",
        "choosing its settings",
        given(observations="$data.joints", actions="$data.speeds"),
        lambda b: b.scan(b.steps, 160),
    ),
    Call(
        "policy",
        "an episode of 100 steps",
        lambda s: {"stepper": s.policy, "observations": s.motion(100)},
        lambda b: b.scan(b.steps, 100),
        step_through,
    ),
    Call(
        "monitor",
        "calibrating",
        given(observations="$data.joints"),
        lambda b: b.scan(b.steps, EPISODES * STEPS),
    ),
    Call(
        "monitor",
        "an episode of 100 steps",
        lambda s: {"stepper": s.monitor, "observations": s.motion(100)},
        lambda b: b.scan(b.steps, 100),
        step_through,
    ),
    Call(
        "match",
        "40 steps",
        lambda s: {"field": "$data.joints", "motion": s.motion(40)},
        lambda b: b.scan(b.steps, 40),
    ),
    Call("points", "", given(field=POSITION, dimension=3), lambda b: b.points.T.copy()),
    Call(
        "summarize",
        "",
        given(path="task.success", by="action"),
        lambda b: (np.bincount(b.numbers), np.bincount(b.numbers, b.numbers)),
    ),
    Call(
        "table",
        "5 paths",
        given(paths=PATHS),
        lambda b: [b.points.T.tolist(), *(b.numbers.tolist() for _ in range(7))],
    ),
    Call("get", "", lambda s: {"memory_id": s.perception_id}, one_row),
    Call("history", "", lambda s: {"memory_id": s.perception_id}, one_row),
    Call("sessions", "", given(), lambda b: b.fetch(100, "sessions")),
    Call(
        "sessions",
        "the best",
        given(order_by="-outcome_score"),
        lambda b: b.sql("SELECT * FROM sessions ORDER BY outcome_score DESC LIMIT 100"),
    ),
    Call("get_session", "", lambda s: {"session_id": s.session_id}, one_row),
    Call("forgotten", "", given(), lambda b: b.fetch(100)),
    Call("collections", "", given(), lambda b: b.sql("SELECT count(*) FROM sessions")),
    Call("stats", "", given(), lambda b: b.sql("SELECT count(*) FROM sessions")),
    Call(
        "update",
        "",
        lambda s: {"memory_id": next(s.ids), "new_content": next(s.lines)},
        embed_and_commit,
    ),
    Call(
        "update_session",
        "",
        lambda s: {"session_id": s.session_id, "outcome_score": s.random.random()},
        commit,
    ),
    Call("forget", "", lambda s: {"memory_id": next(s.ids), "reason": "it is wrong"}, commit),
    Call("restore", "", lambda s: {"memory_id": s.forgotten()}, commit),
    upkeep("purge", "", lambda s: {"memory_ids": next(s.ids)}, commit),
    upkeep("import_", "200", lambda s: {"path": s.export_of_news(200)}, lambda b: b.commit(200)),
    upkeep("export", "", lambda s: {"path": s.new_path("all.jsonl")}, lambda b: b.fetch()),
    upkeep("check", "", given(), lambda b: b.sql("PRAGMA quick_check")),
    upkeep("backup", "", lambda s: {"path": s.new_path("backup.db")}, lambda b: b.copy_file()),
    upkeep(
        "restore_backup",
        "",
        lambda s: {"path": s.memory.backup(s.new_path("backup.db"))["path"]},
        lambda b: b.copy_file(),
    ),
    upkeep("copy_to", "", lambda s: {"db": s.new_path("peer.db")}, lambda b: b.fetch()),
    upkeep("sync", "1 new", lambda s: {"db": s.peer_behind()}, commit),
    upkeep(
        "prune",
        "to 99%",
        a_hundredth_less,
        lambda b: b.sql("SELECT id, last_seen FROM memories"),
    ),
    upkeep("compact", "", given(), lambda b: b.copy_file()),
    upkeep(
        "reembed",
        "",
        given(embedder="default"),
        lambda b: b.embed((row[0] for row in b.sql("SELECT content FROM memories")), None),
        largest=1000,
    ),
]
