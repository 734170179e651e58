"""Records as the dicts that callers get."""

from collections.abc import Collection
from itertools import compress
from typing import Any

import numpy as np

from robotmem.calls.runtime import Accesses
from robotmem.core import results
from robotmem.core.decay import Decay
from robotmem.core.documents import loads_each
from robotmem.core.records import PROTECTED_CATEGORIES, Memory, Session, Version, shown
from robotmem.core.times import ACCESS_PERIOD, DAY, iso, isos, latest_believed
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.tables import version_row

UNRANKED: dict[str, Any] = {
    "_rrf_score": 1.0,
    "_similarity": None,
    "_relevant": True,
    "_explanation": None,
}


class MemoryViews:
    """It notes the memories that had decayed, and those that another may outdate."""

    def __init__(self, reader: Reader, accesses: Accesses, decay: Decay) -> None:
        self._reader, self._accesses, self._decay = reader, accesses, decay
        self.decayed: set[int] = set()
        self.contested: set[int] = set()

    def of(
        self, wanted: Collection[tuple[int, dict[str, Any]]], version: Version | None = None
    ) -> list[Any]:
        """For each id, the view with those further keys. `version` stands in for the stored one."""
        if not wanted:
            return []
        ids, extras = zip(*wanted, strict=True)
        decay, horizon = self._decay, latest_believed(self._decay.now, ACCESS_PERIOD)
        rows = self._reader.shown(ids, horizon, latest_believed(decay.now))
        if version:
            rows = [(*version_row(version)[:5], *row[5:]) for row in rows]
        texts, contexts, categories, tags, confidences, *rest = zip(*rows, strict=True)
        last_seen, times_seen, created_at, accessed_at, contested, *rest = rest
        self.contested.update(compress(ids, contested))
        if decay.rate:
            latest = self._accesses.latest(ids, accessed_at, horizon)
            if decay.as_of - min(latest) >= DAY:
                protected = np.array([each in PROTECTED_CATEGORIES for each in categories])
                now = decay.apply(np.array(confidences), np.array(latest), protected)
                self.decayed.update(compress(ids, now < confidences))
                confidences = now.tolist()
        documents, times = loads_each(contexts + tags), isos(np.array(created_at + last_seen))
        views, count = [], len(ids)
        for i, own in enumerate(zip(*rest, strict=True)):
            uuid, kind, collection, session_id, status, reason, merged_into, key, _ = own
            if status == "twin":
                status, reason = shown(status, reason)
            context = documents[i]
            views.append(
                {
                    "id": ids[i],
                    "uuid": uuid,
                    "content": texts[i],
                    "type": "fact" if kind is None else "perception",
                    "perception_type": kind,
                    "category": categories[i],
                    "confidence": confidences[i],
                    "tags": documents[count + i],
                    "context": context,
                    "params": context.get("params", {}),
                    "spatial": context.get("spatial", {}),
                    "robot": context.get("robot", {}),
                    "task": context.get("task", {}),
                    "collection": collection,
                    "session_id": session_id,
                    "times_seen": times_seen[i],
                    "status": status,
                    "reason": reason,
                    "merged_into": merged_into,
                    "created_at": times[i],
                    "last_seen": times[count + i],
                    "key": key,
                    **extras[i],
                }
            )
        return views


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
