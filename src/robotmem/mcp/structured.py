"""Structured content for a result that is too long to give a model whole."""

from typing import Any

from robotmem.agents.abridging import abridged, one_line, shortened
from robotmem.agents.text import essentials

# JSON spends about this many characters on what the text says in one.
_ROOM_FOR_JSON = 3
_CONTEXT_CHARACTERS = 1000
_ALWAYS = (
    *("id", "content", "type", "category", "confidence", "tags", "context", "session_id"),
    *("_rrf_score", "_similarity"),
)
# These are kept unless they have this value.
_UNUSUAL = {
    **dict.fromkeys(["perception_type", "key", "_spatial_distance", "_newer_id"]),
    "times_seen": 1,
    "_relevant": True,
}


def structured(result: dict[str, Any], max_chars: int) -> dict[str, Any]:
    """`result` in its own shape, with less of each memory and within a bounded length."""
    for name in ("memories", "related_memories"):
        if name in result:
            return _with_brief_memories(result, name, max_chars)
    brief = abridged(essentials(result), max_chars)
    return brief if isinstance(brief, dict) else {"…": brief}


def _with_brief_memories(result: dict[str, Any], name: str, max_chars: int) -> dict[str, Any]:
    memories, room = result[name], _ROOM_FOR_JSON * max_chars
    longest = max(max_chars // max(len(memories), 1), _CONTEXT_CHARACTERS)
    kept: list[dict[str, Any]] = []
    for memory in memories:
        brief = _brief(memory, longest)
        if (room := room - len(one_line(brief).encode())) < 0:
            return result | {name: kept, "left_out": len(memories) - len(kept)}
        kept.append(brief)
    return result | {name: kept}


def _brief(memory: dict[str, Any], longest: int) -> dict[str, Any]:
    brief = {
        name: round(value, 3) if isinstance(value, float) and name != "_spatial_distance" else value
        for name, value in memory.items()
        if name in _ALWAYS or _UNUSUAL.get(name, value) != value
    }
    return brief | {
        "content": shortened(memory["content"], longest),
        "context": abridged(memory["context"], _CONTEXT_CHARACTERS),
    }
