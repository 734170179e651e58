"""`end_session`: consolidation, decay, a summary, and what the past has to add."""

from collections import Counter
from typing import Any

from robotmem.core import inputs, results
from robotmem.core.decay import Decay
from robotmem.core.documents import Document
from robotmem.core.duplicates import consolidation
from robotmem.core.history import next_event
from robotmem.core.records import Ending, Session
from robotmem.index.follower import Finders
from robotmem.operations.decaying import DecayStep
from robotmem.operations.recall import fitted, prepare_query, scores_of
from robotmem.operations.views import Viewer
from robotmem.runtime import Runtime, find_session
from robotmem.search.by_relevance import by_relevance
from robotmem.search.selection import Selection
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer

RELATED_COUNT = 5
_LATEST_ENTRIES = 3
_CHARACTERS_OF_EACH = 300


def end_session(
    runtime: Runtime, closing: inputs.Closing, at: int | None = None
) -> results.SessionEnded:
    now = runtime.now() if at is None else at
    decay = Decay(now, runtime.settings.decay_rate)

    def look(reader: Reader) -> tuple[Session, Decay]:
        session = find_session(reader, closing.session_id)
        return session, reader.decay(session.collection)

    session, before = runtime.store.read(look)
    if session.ending:
        ending = session.ending
        return runtime.store.read(lambda reader: _report(runtime, reader, session, ending))
    related = _related(runtime, session)
    step = DecayStep(runtime, session.collection, before, decay)

    def end(writer: Writer) -> results.SessionEnded:
        writer.lock(session.id)
        ending = find_session(writer, session.id).ending
        if ending is None:
            summary = _summary(writer, session)
            result: Document = {
                "summary": summary,
                "consolidated": _consolidate(writer, session, summary["memory_count"], now),
                "decayed_count": step.take(writer),
            }
            result["related"] = _as_they_are_now(runtime, writer, session, related)
            ending = Ending(now, closing.outcome_score, decay.rate, result)
            writer.end_session(session, ending)
        return _report(runtime, writer, session, ending)

    return runtime.write(end)


def _related(runtime: Runtime, session: Session) -> dict[int, dict[str, Any]]:
    """The best matches for the session's latest entries, leaving out what only it has seen."""
    latest = runtime.store.read(lambda reader: reader.latest_texts(session, _LATEST_ENTRIES))
    if not latest:
        return {}
    query, encoder = prepare_query(runtime, "\n".join(t[:_CHARACTERS_OF_EACH] for t in latest))

    def find(reader: Reader, finders: Finders) -> dict[int, dict[str, Any]]:
        selection = Selection(
            session.collection,
            decay=reader.decay(session.collection),
            restored=runtime.accesses.restored,
            seen_outside=session.key,
        )
        usable = fitted(reader, query, encoder)
        hits = by_relevance(finders(selection), usable, RELATED_COUNT, None)
        return scores_of(reader, usable, hits)

    return runtime.search(find)


def _summary(reader: Reader, session: Session) -> results.Summary:
    by_type: Counter[str] = Counter()
    by_category: Counter[str] = Counter()
    for perception_type, category, count in reader.survey.kinds_in(session):
        by_type["perception" if perception_type else "fact"] += count
        if category:
            by_category[category] += count
    return {
        "memory_count": by_type.total(),
        "by_type": dict(by_type),
        "by_category": dict(by_category),
    }


def _consolidate(
    writer: Writer, session: Session, memory_count: int, now: int
) -> results.Consolidated:
    keepers: Counter[int] = Counter()
    for ids, own in writer.claim_groups(session):
        facts = [fact for fact in writer.locked_memories(ids) if fact.status == "active"]
        # Another session's replay and filters rely on what it saw, so that is never superseded.
        for fact, keeper in consolidation(facts, may_merge=own):
            writer.change(fact, next_event(fact, "merged", now, merged_into=keeper.uuid))
            keepers[keeper.id] += 1
    return {
        "merged_groups": len(keepers),
        "superseded_count": keepers.total(),
        "compression_ratio": keepers.total() / memory_count if memory_count else 0.0,
    }


def _as_they_are_now(
    runtime: Runtime, reader: Reader, session: Session, related: dict[int, dict[str, Any]]
) -> list[Document]:
    decay = reader.decay(session.collection)
    return [
        {
            "uuid": memory.uuid,
            "confidence": decay.of(memory.version, runtime.accesses.latest(memory)),
            "times_seen": memory.times_seen,
            "_rrf_score": related[memory.id]["_rrf_score"],
            "_similarity": related[memory.id]["_similarity"],
        }
        for memory in reader.memories(list(related))
    ]


def _report(
    runtime: Runtime, reader: Reader, session: Session, ending: Ending
) -> results.SessionEnded:
    viewer = Viewer(reader, runtime.accesses, Decay())
    related = [(reader.memory_by_uuid(kept["uuid"]), kept) for kept in ending.result["related"]]
    return {
        "status": "ended",
        "session_id": session.id,
        "outcome_score": ending.outcome_score,
        "summary": ending.result["summary"],
        "decayed_count": ending.result["decayed_count"],
        "consolidated": ending.result["consolidated"],
        "related_memories": [
            viewer.recalled(memory, **kept)
            for memory, kept in related
            if memory and memory.status != "forgotten"
        ],
    }
