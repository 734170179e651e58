"""A small store with every kind of record, and all that a store's calls can tell of one."""

import json
from datetime import date, datetime, timezone

import numpy as np

from robotmem import NotFoundError

DATA = {
    "joints": np.array([[0.5, np.nan], [np.inf, -0.0]], np.float32),
    "contact": np.bool_(True),
    "frame": b"\x00\xff\r\n",
    "pose": (1, 2.5, None),
    "at": [datetime(2026, 3, 9, 10, 30, tzinfo=timezone.utc), date(2026, 3, 9)],
}
ODD_TEXT = 'a "quoted"\r\nline\u2028with\x85breaks\t\\ and 🦾'


def fill(memory, clock):
    with memory.session({"robot": {"id": "arm-01"}, "任务": "抓取"}) as first:
        session = {"session_id": first.session_id}
        memory.learn("the red cup slips from the gripper", **session)
        memory.learn("the red cup slips from the gripper because it is wet", **session)
        context = {"params": {"force": 12.5, "big": 2**70, "tiny": 5e-324}, "at": [0.1, 0.2]}
        force = memory.learn("grip_force 12.5N holds the plates", context, **session)["memory_id"]
        memory.save_perception("joint angles", "proprioceptive", DATA, {"hz": 100}, **session)
    clock.advance(days=30)
    second = memory.start_session()["session_id"]
    memory.learn("the red cup slips from the gripper because it is wet", session_id=second)
    memory.learn("never exceed 40N", session_id=second, category="constraint", tags=["安全"])
    memory.update(force, "grip_force 11.0N holds the plates", {"params": {"force": 11.0}})
    memory.end_session(second, 0.75)
    clock.advance(hours=1)
    left_open = memory.start_session(collection="厨房")["session_id"]
    memory.learn("用UR5e抓取红色杯子", session_id=left_open, confidence=0.6)
    memory.save_perception("a hum without data", "auditory")
    odd, wrong, secret = (
        memory.learn(text)["memory_id"] for text in (ODD_TEXT, "the lid is loose", "code 4711")
    )
    memory.forget(odd, "by mistake")
    memory.restore(odd)
    memory.forget(wrong, "传感器误差")
    memory.purge(secret)


def told(memory):
    """As JSON values, with UUIDs in place of ids, which differ from store to store."""
    stats = {k: v for k, v in memory.stats().items() if k not in ("db", "size_bytes")}
    del stats["format_version"]
    whole = {}
    for memory_id in range(1, 100):
        try:
            whole[memory_id] = memory.get(memory_id) | {"history": memory.history(memory_id)}
        except NotFoundError:
            continue
    for record in whole.values():
        record["data"] = repr(record["data"])
        del record["id"]
        for holder in (record, *record["history"]):
            holder["merged_into"] = holder["merged_into"] and whole[holder["merged_into"]]["uuid"]
    sessions = [
        session
        for listed in memory.collections()
        for session in memory.sessions(collection=listed["collection"])
    ]
    for session in sessions:
        replay = memory.recall(session_id=session["session_id"])["memories"]
        session["replay"] = [entry["uuid"] for entry in replay]
    memories = {record["uuid"]: record for record in whole.values()}
    return json.loads(json.dumps({"stats": stats, "sessions": sessions, "memories": memories}))
