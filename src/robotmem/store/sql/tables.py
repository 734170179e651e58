"""The tables as they are today: their format, and records as their rows.

docs/architecture.md tells how to add a format.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from robotmem.core.derived import RULES
from robotmem.core.documents import dumps, loads
from robotmem.core.records import Ending, Memory, Session, Version

FORMAT = 3
# What a store notes once its tables and all that is derived in them are as this code expects.
VERSION = f"{FORMAT} {RULES}"
# All that a store holds, each after those that it refers to.
RECORD_TABLES = (
    *("decays", "sessions", "memories", "vectors", "staged_vectors", "payloads"),
    *("payload_pieces", "frame_vectors", "sightings", "events", "accesses", "purged", "pruned"),
    *("tallies", "replacements"),
)
# Those whose rows travel between stores as items of their own.
ITEM_TABLES = ("sessions", "purged", "memories")
VERSION_COLUMNS = "content, context, category, tags, confidence, chosen, value, replaces"
MEMORY_COLUMNS = """
    m.content, m.context, m.category, m.tags, m.confidence, m.chosen, m.value, m.replaces,
    m.uuid, m.collection, m.perception_type, m.metadata,
    (SELECT id FROM sessions WHERE key = m.session_key), m.position,
    m.created_at, m.updated_at, m.accessed_at, replace(m.status, ' part', ''), m.reason,
    m.merged_into, m.times_seen, m.id, m.last_seen, m.fact_key, m.first_value
"""
SESSION_COLUMNS = """
    s.id, s.collection, s.context, s.started_at, s.key,
    s.ended_at, s.outcome_score, s.decay_rate, s.result, s.rate_set_at, s.stamps
"""
# Read now, as the code is: a program that gives up root may be unable to read them later.
_STATEMENTS = {
    file.stem: file.read_text("utf-8")
    for file in Path(__file__).parents[1].glob("migrations/*.sql")
}


def statements_of(released_format: int, dialect: str) -> str:
    """The SQL that leads to it from the format before, or for format 1 from nothing."""
    return _STATEMENTS[f"format_{released_format}.{dialect}"]


def version_row(version: Version) -> tuple[Any, ...]:
    context, tags = dumps(version.context), dumps(version.tags)
    chosen = None if version.chosen is None else dumps(version.chosen)
    labels = version.category, tags, version.confidence, chosen
    return version.content, context, *labels, version.value, " ".join(version.replaces)


def version_from(row: Sequence[Any]) -> Version:
    content, context, category, tags, confidence, chosen, value, replaces = row[:8]
    chosen = chosen and tuple(loads(chosen))
    labels = category, tuple(loads(tags)), confidence, chosen
    return Version(content, loads(context), *labels, value, tuple(replaces.split()))


def memory_from(row: Sequence[Any]) -> Memory:
    uuid, collection, perception_type, metadata, *rest = row[8:25]
    return Memory(uuid, collection, perception_type, version_from(row), loads(metadata), *rest)


def session_from(row: Sequence[Any]) -> Session:
    session_id, collection, context, started_at, key, ended_at, score, rate, result = row[:9]
    ending = None if ended_at is None else Ending(ended_at, score, rate, loads(result), row[9])
    context_stamp, score_stamp, *labels = map(tuple, loads(row[10]))
    stamps: Any = context_stamp, score_stamp, tuple((name, tuple(at)) for name, at in labels)
    return Session(session_id, collection, loads(context), started_at, ending, key, *stamps)
