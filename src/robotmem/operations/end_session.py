"""`end_session`: consolidation, decay, a summary, and what the past has to add."""

from collections import Counter
from typing import Any

from robotmem.core import inputs, results
from robotmem.core.decay import Decay
from robotmem.core.documents import Document
from robotmem.core.duplicates import consolidation
from robotmem.core.history import next_event
from robotmem.core.records import Ending, Session
from robotmem.core.times import DAY
from robotmem.operations.queries import fitted, prepare_query, scores_of
from robotmem.operations.views import MemoryViews
from robotmem.runtime import Runtime, find_session
from robotmem.search.by_relevance import by_relevance
from robotmem.search.selection import Selection
from robotmem.storage.contract import repeatable
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer

RELATED_COUNT = 5
_LATEST_ENTRIES = 3
_CHARACTERS_OF_EACH = 300
# The database counts memories one by one. In this time 2% of them age by a day.
_SHORT_PAUSE = DAY // 50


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
    lowered = _count_after_pause(runtime, Selection(session.collection, decay=before), decay)

    def end(writer: Writer) -> results.SessionEnded:
        writer.lock(session.id)
        ending = find_session(writer, session.id).ending
        if ending is None:
            summary = _summary(writer, session)
            result: Document = {
                "summary": summary,
                "consolidated": _consolidate(writer, session, summary["memory_count"], now),
                "decayed_count": _apply_decay(
                    runtime, writer, session.collection, decay, (before, lowered)
                ),
            }
            result["related"] = _as_they_are_now(runtime, writer, session, related)
            ending = Ending(now, closing.outcome_score, decay.rate, result)
            writer.end_session(session, ending)
        return _report(runtime, writer, session, ending)

    return runtime.write(end)


@repeatable
def _count_after_pause(runtime: Runtime, selection: Selection, decay: Decay) -> int | None:
    """When many memories age at once, they are counted in the index and before the write."""
    before = selection.decay
    if before.rate == decay.rate and decay.as_of - before.as_of < _SHORT_PAUSE:
        return None
    runtime.save_accesses()
    with runtime.snapshot() as (_, finder_of):
        return finder_of(selection).count_lowered(decay)


def _apply_decay(
    runtime: Runtime,
    writer: Writer,
    collection: str,
    decay: Decay,
    counted: tuple[Decay, int | None],
) -> int:
    """How many memories it lowers. The earlier count holds unless another ending came between."""
    writer.lock(f"decay {collection}")
    before, (counted_from, lowered) = writer.decay(collection), counted
    if lowered is None or before != counted_from:
        writer.save_accesses(runtime.accesses.unsaved())
        lowered = writer.finder(Selection(collection, decay=before)).count_lowered(decay)
    writer.set_decay(collection, decay)
    return lowered


@repeatable
def _related(runtime: Runtime, session: Session) -> dict[int, dict[str, Any]]:
    """The best matches for the session's latest entries, leaving out what only it has seen."""
    latest = runtime.store.read(lambda reader: reader.latest_texts(session, _LATEST_ENTRIES))
    if not latest:
        return {}
    query, encoder = prepare_query(runtime, "\n".join(t[:_CHARACTERS_OF_EACH] for t in latest))

    with runtime.snapshot() as (reader, finder_of):
        selection = Selection(
            session.collection,
            decay=reader.decay(session.collection),
            restored=runtime.accesses.restored,
            seen_outside=session.key,
        )
        usable = fitted(reader, query, encoder)
        hits = by_relevance(finder_of(selection), usable, RELATED_COUNT, None)
        return scores_of(reader, usable, hits)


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
    shown = MemoryViews(reader, runtime.accesses, Decay())
    related = [(reader.memory_by_uuid(kept["uuid"]), kept) for kept in ending.result["related"]]
    return {
        "status": "ended",
        "session_id": session.id,
        "outcome_score": ending.outcome_score,
        "summary": ending.result["summary"],
        "decayed_count": ending.result["decayed_count"],
        "consolidated": ending.result["consolidated"],
        "related_memories": [
            shown.recalled(memory, **kept)
            for memory, kept in related
            if memory and memory.status != "forgotten"
        ],
    }
