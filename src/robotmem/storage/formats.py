"""The format that this robotmem writes. docs/upkeep.md tells how to add one."""

from robotmem.core.derived import RULES

FORMAT = 3
# What a store notes once its tables and all that is derived in them are as this code expects.
VERSION = f"{FORMAT} {RULES}"
# All that a store holds, each after those that it refers to.
RECORD_TABLES = (
    *("decays", "sessions", "memories", "vectors", "staged_vectors", "payloads"),
    *("payload_pieces", "frame_vectors", "sightings", "events", "accesses", "purged", "pruned"),
    "tallies",
)
