"""Records as the dicts that callers get."""

from typing import Any

from robotmem.calls.runtime.accesses import Accesses
from robotmem.core import results
from robotmem.core.decay import Decay
from robotmem.core.records import Memory, Session, Version, shown
from robotmem.core.times import iso
from robotmem.store.sql.reader import Reader

_UNRANKED = {"_rrf_score": 1.0, "_similarity": None, "_relevant": True, "_explanation": None}


class MemoryViews:
    def __init__(self, reader: Reader, accesses: Accesses, decay: Decay) -> None:
        self._reader = reader
        self._accesses = accesses
        self._decay = decay
        self._latest_access = decay.believed[1]

    def _last_access(self, memory: Memory) -> int:
        """The latest that is not from the future, if there is one."""
        at, horizon = memory.accessed_at, self._latest_access
        if at > horizon:
            (at,) = self._reader.feed.accessed_by(horizon, [memory.id])
        unsaved = self._accesses.unsaved_for(memory.id, at)
        return unsaved if unsaved <= horizon and not unsaved < at <= horizon else at

    def confidence(self, memory: Memory) -> float:
        return self._decay.of(memory.version, self._last_access(memory))

    def memory(self, memory: Memory) -> results.MemoryView:
        version = memory.version
        context = version.context
        status, reason = shown(memory.status, memory.reason)
        return {
            "id": memory.id,
            "uuid": memory.uuid,
            "content": version.content,
            "type": memory.type,
            "perception_type": memory.perception_type,
            "category": version.category,
            "confidence": self.confidence(memory),
            "tags": list(version.tags),
            "context": context,
            "params": context.get("params", {}),
            "spatial": context.get("spatial", {}),
            "robot": context.get("robot", {}),
            "task": context.get("task", {}),
            "collection": memory.collection,
            "session_id": memory.session_id,
            "times_seen": memory.times_seen,
            "status": status,
            "reason": reason,
            "merged_into": local_id(self._reader, memory.merged_into),
            "created_at": iso(memory.created_at),
            "last_seen": iso(self._reader.feed.believed_last_seen(memory, self._decay.now)),
            "key": memory.key,
        }

    def recalled(self, memory: Memory, **scores: Any) -> results.RecalledMemory:
        view: Any = self.memory(memory)
        view.update(_UNRANKED, **scores)
        recalled: results.RecalledMemory = view
        return recalled


def local_id(reader: Reader, uuid: str | None) -> int | None:
    memory = reader.memory_by_uuid(uuid) if uuid else None
    return memory.id if memory else None


def inferred(version: Version) -> results.Inferred:
    return {
        "category": version.category,
        "confidence": version.confidence,
        "tags": list(version.tags),
    }


def learned(status: Any, memory: Memory, vector: bytes | None) -> results.Learned:
    return {
        "status": status,
        "memory_id": memory.id,
        "auto_inferred": inferred(memory.version),
        "has_embedding": vector is not None,
        "may_replace": [],
        "similar": [],
    }


def session_view(session: Session, memory_count: int) -> results.SessionView:
    ending = session.ending
    return {
        "session_id": session.id,
        "collection": session.collection,
        "context": session.context,
        "status": "ended" if ending else "open",
        "started_at": iso(session.started_at),
        "ended_at": iso(ending.at) if ending else None,
        "outcome_score": ending.outcome_score if ending else None,
        "memory_count": memory_count,
    }
