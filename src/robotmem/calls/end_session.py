"""`end_session`: consolidation, decay, a summary, and what the past has to add."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from robotmem.calls.queries import fitted, prepare_query
from robotmem.calls.recall import without_guesses
from robotmem.calls.runtime import Runtime, find_session
from robotmem.calls.views import UNRANKED, MemoryViews
from robotmem.core import inputs, results
from robotmem.core.decay import Decay, Rate
from robotmem.core.documents import Document
from robotmem.core.duplicates import consolidation
from robotmem.core.errors import ValidationError
from robotmem.core.history import next_event
from robotmem.core.payloads import refusing_damage
from robotmem.core.records import Ending, Session
from robotmem.core.times import DAY, LATEST
from robotmem.index.sketches import sketch_of
from robotmem.search.finder import Selection
from robotmem.search.retrieval import by_relevance
from robotmem.store.contract import repeatable
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer

_RELATED_COUNT = 5
_LATEST_ENTRIES = 3
_CHARACTERS_OF_EACH = 300
_MOTIONS = ("procedural", "proprioceptive")
# So many are looked at for each that is wanted, since the parts of one episode count once.
_SPARE = 4
_LOOKED_AT = 4
# The database counts memories one by one. In this time 2% of them age by a day.
_SHORT_PAUSE = DAY // 50
_MOST_ADOPTED = 10_000
# What an ending notes of each related memory, as it is then.
_KEPT = ("uuid", "confidence", "times_seen", "_rrf_score", "_similarity")


def end_session(
    runtime: Runtime, closing: inputs.Closing, now: int | None = None
) -> results.SessionEnded:
    """`now` is the time of the call, if a recorder has queued it."""
    now = runtime.now() if now is None else now
    at = now if closing.at is None else closing.at
    session = runtime.store.read(lambda reader: find_session(reader, closing.session_id))
    if ended := session.ending:
        return runtime.store.read(partial(_report, runtime, closing, ended))
    related = _related(runtime, session, now)
    ageing = _Ageing(runtime, session.collection, at, now)

    def end(writer: Writer) -> results.SessionEnded:
        writer.lock(session.id)
        ending = find_session(writer, session.id).ending
        if ending is None:
            summary = summary_of(writer.survey.kinds_in(session))
            consolidated = _consolidate(writer, session, summary["memory_count"], now)
            decay, rate, lowered = ageing.apply(writer)
            views = MemoryViews(writer, runtime.accesses, decay).of(
                [(memory.id, related[memory.id]) for memory in writer.memories(list(related))]
            )
            result: Document = {
                "summary": summary,
                "consolidated": consolidated,
                "decayed_count": lowered,
                "related": [{key: view[key] for key in _KEPT} for view in views],
            }
            ending = Ending(at, closing.outcome_score, rate.value, result, rate.set_at)
            writer.end_session(session, ending)
        return _report(runtime, closing, ending, writer)

    return runtime.write(end)


class _Ageing:
    """What an ending does to decay. Make it before the write, which is spared the long part."""

    @repeatable
    def __init__(self, runtime: Runtime, collection: str, at: int, now: int) -> None:
        self._runtime, self._collection, self._at, self._now = runtime, collection, at, now
        self._chosen = runtime.settings.decay_rate
        with runtime.store.snapshot() as reader:
            before = reader.decay(collection, now)
            after = self._after(before, reader.rate(collection).changed(self._chosen, now))
            self._adopted = reader.never_accessed(collection, after, _MOST_ADOPTED)
        self._counts: dict[tuple[Decay, Decay], int] = {}
        if before.rate != after.rate or after.as_of - before.as_of >= _SHORT_PAUSE:
            runtime.save_accesses()
            with runtime.snapshot() as (_, finder_of):
                finder = finder_of(Selection(collection, decay=before))
                self._counts[before, after] = finder.count_lowered(after)

    def apply(self, writer: Writer) -> tuple[Decay, Rate, int]:
        """The decay and the rate from now on, and how many memories that lowers."""
        collection = self._collection
        writer.lock(f"decay {collection}")
        before = writer.decay(collection, self._now)
        rate = writer.keep_rate(collection, self._chosen, self._now)
        after = self._after(before, rate)
        lowered = self._counts.get((before, after))
        if lowered is None:
            writer.save_accesses(self._runtime.accesses.unsaved())
            lowered = writer.finder(Selection(collection, decay=before)).count_lowered(after)
        # What only wrong clocks have seen begins to age now.
        writer.save_accesses(dict.fromkeys(self._adopted, after.now))
        return after, rate, lowered

    def _after(self, before: Decay, rate: Rate) -> Decay:
        is_latest = before.as_of <= self._at <= before.now
        return Decay(self._at, rate.value, before.now) if is_latest else before


def _related(runtime: Runtime, session: Session, now: int) -> dict[int, dict[str, Any]]:
    related = runtime.store.read(partial(_by_motion, runtime, session))
    if 0 < len(related) < _RELATED_COUNT:
        by_words = _by_words(runtime, session, now)
        # A description that the trajectories share says nothing more.
        memories = runtime.store.read(lambda reader: reader.memories([*related, *by_words]))
        told: set[str] = set()
        for memory in memories:
            if memory.version.content not in told and len(related) < _RELATED_COUNT:
                related.setdefault(memory.id, by_words.get(memory.id, {}))
            told.add(memory.version.content)
    return related or _by_words(runtime, session, now)


def _by_motion(runtime: Runtime, session: Session, reader: Reader) -> dict[int, dict[str, Any]]:
    """The episodes that moved most like this, the best first. A session with a lesson has none."""
    own, sketch, n = reader.payloads.types_in(session.key), None, _RELATED_COUNT
    if all(own.values()):
        with suppress(ValidationError), refusing_damage():
            sketches = (sketch_of(reader, i, own[i] in _MOTIONS) for i in list(own)[:_LOOKED_AT])
            sketch = next(filter(None, sketches), None)
    if sketch is None:
        return {}
    near = runtime.sketches.nearest(reader, session.collection, sketch, set(own), _SPARE * n)
    best: dict[object, int] = {}
    for memory in reader.memories(list(near)):
        best.setdefault(memory.session_id or memory.id, memory.id)
    ids = list(best.values())[:n]
    return {i: {"_rrf_score": 1 / (1 + near[i]), "_similarity": None} for i in ids}


@repeatable
def _by_words(runtime: Runtime, session: Session, now: int) -> dict[int, dict[str, Any]]:
    """The best matches for the session's latest entries, leaving out what only it has seen."""
    latest = runtime.store.read(lambda reader: reader.latest_texts(session, _LATEST_ENTRIES))
    if not latest:
        return {}
    query, encoder = prepare_query(runtime, "\n".join(t[:_CHARACTERS_OF_EACH] for t in latest))

    with runtime.snapshot() as (reader, finder_of):
        selection = Selection(
            session.collection,
            decay=reader.decay(session.collection, now),
            restored=runtime.accesses.restored,
            seen_outside=session.key,
        )
        usable = fitted(reader, query, encoder)
        hits = by_relevance(finder_of(selection), usable, _RELATED_COUNT, None)
        views = MemoryViews(reader, runtime.accesses, selection.decay).of(hits.items())
        views = without_guesses(reader, views, usable, encoder, None)
    return {v["id"]: {key: v[key] for key in ("_rrf_score", "_similarity")} for v in views}


def summary_of(kinds: Iterable[tuple[str | None, str | None, int]]) -> results.Summary:
    by_type: Counter[str] = Counter()
    by_category: Counter[str] = Counter()
    for perception_type, category, count in kinds:
        by_type["perception" if perception_type else "fact"] += count
        if category:
            by_category[category] += count
    return {
        "memory_count": by_type.total(),
        "by_type": dict(by_type),
        "by_category": dict(by_category),
    }


def _consolidate(writer: Writer, session: Session, entries: int, now: int) -> results.Consolidated:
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
        "compression_ratio": keepers.total() / entries if entries else 0.0,
    }


def _report(
    runtime: Runtime, closing: inputs.Closing, ending: Ending, reader: Reader
) -> results.SessionEnded:
    if closing.outcome_score not in (None, ending.outcome_score):
        raise ValidationError(
            f"outcome_score: expected {ending.outcome_score}, with which session "
            f"{closing.session_id} has ended, found {closing.outcome_score}. "
            "To change it, use update_session."
        )
    shown = MemoryViews(reader, runtime.accesses, Decay(now=LATEST))
    related = [(reader.memory_by_uuid(kept["uuid"]), kept) for kept in ending.result["related"]]
    return {
        "status": "ended",
        "session_id": closing.session_id,
        "outcome_score": ending.outcome_score,
        "summary": ending.result["summary"],
        "decayed_count": ending.result["decayed_count"],
        "consolidated": ending.result["consolidated"],
        "related_memories": shown.of(
            [(m.id, UNRANKED | kept) for m, kept in related if m and m.status != "forgotten"]
        ),
    }
