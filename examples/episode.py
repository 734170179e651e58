"""Three attempts at a grasp are recorded, and the next episode starts from the one that worked."""

from robotmem import RobotMemory

ATTEMPTS = [
    (6.0, False, "the red cup slipped out at 6N"),
    (25.0, False, "the red cup cracked at 25N"),
    (12.5, True, "12.5N held the red cup through the whole lift"),
]

with RobotMemory(":memory:") as memory:
    for force, success, note in ATTEMPTS:
        with memory.session({"robot": "arm-01"}) as episode:
            episode.learn(note, {"params": {"grip_force": force}, "task": {"success": success}})
            episode.outcome_score = float(success)
        print("Recorded:", note)

    found = memory.recall("how hard to hold a mug", context_filter={"task.success": True})
    best = found["memories"][0]
    print(f"Recalled in {found['query_ms']:.1f} ms: {best['content']}")
    print(f"Next episode grips with {best['params']['grip_force']} N")
