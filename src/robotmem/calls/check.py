"""`check`: what can be wrong with a memory, how it is found, and how it is mended."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple, TypeAlias

from robotmem.calls.runtime import Runtime
from robotmem.core import results
from robotmem.core.derived import Derived, checksum, derive
from robotmem.core.history import creation, events_toward, next_event, replayed, state_of
from robotmem.core.payloads import verify_payload
from robotmem.core.progress import Progress, passed_through
from robotmem.core.records import Memory, Session
from robotmem.index.saved import remove_index
from robotmem.store.contract import Store
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.store.sqlite.opening import Damaged


class _Fault(NamedTuple):
    description: str
    mend: Callable[[Writer, Memory], object] | None


_Faults: TypeAlias = defaultdict[_Fault, list[int]]
_GARBLED = KeyError, ValueError, TypeError, AttributeError


def _complete_history(writer: Writer, memory: Memory) -> None:
    """The record is what recalls have shown, so it stands, and the history gains the steps."""
    writer.add_events(memory.id, [creation(memory)])
    last = replayed(memory, writer.histories.events(memory.id))
    for event in events_toward(last, memory):
        last = writer.change(last, event)


_TERMS = _Fault("keywords do not match the text", lambda w, m: w.save_memory(m))
_VECTOR = _Fault("the vector is lost or of the wrong size", lambda w, m: w.set_vector(m.id, None))
_SEEN = _Fault("times_seen does not match the sightings", lambda w, m: w.histories.recount([m.id]))
_HISTORY = _Fault("the history does not lead to the record", _complete_history)
_KEEPER = _Fault(
    "merged into a memory that is gone", lambda w, m: w.change(m, next_event(m, "unmerged", None))
)
_UNREADABLE = _Fault("the record, its history or its payload cannot be read", None)


def check(runtime: Runtime, repair: bool, progress: Progress) -> results.Checked:
    problems, faults = examine(runtime.store, progress)
    if repair:
        remove_index(runtime.store)  # It cannot know of a change that was made by hand.
    if not (repair and problems):
        return {"ok": not problems, "problems": problems, "repaired": []}

    unreadable = set(faults[_UNREADABLE])

    def mend(writer: Writer) -> None:
        writer.db.lock_store()
        writer.db.rebuild()
        for fault, ids in faults.items():
            if fault.mend:
                for memory in writer.locked_memories(sorted(set(ids) - unreadable)):
                    fault.mend(writer, memory)

    with suppress(Damaged):  # Then the second look reports what is left.
        runtime.write(mend)
        runtime.fill_vectors()
    left, _ = examine(runtime.store, progress)
    return {"ok": not left, "problems": left, "repaired": [p for p in problems if p not in left]}


def examine(store: Store, progress: Progress) -> tuple[list[str], _Faults]:
    """All problems in words, and the memories that have each fault."""
    problems: list[str] = []
    faults: _Faults = defaultdict(list)

    def look(report: Progress, reader: Reader) -> None:
        faults.clear()
        problems[:] = reader.db.problems()
        problems.extend(_session_problems(reader))
        _examine_memories(reader, faults, report)

    try:
        with passed_through(progress) as report:
            store.read(partial(look, report))
    except Damaged as error:
        problems.append(str(error))
    for fault, ids in faults.items():
        if ids:
            more = f" and {len(ids) - 10:,} more" if len(ids) > 10 else ""
            first = ", ".join(map(str, sorted(ids)[:10]))
            problems.append(f"memory {first}{more}: {fault.description}")
    return problems, faults


def _session_problems(reader: Reader) -> Iterator[str]:
    try:
        next((item for item in reader.items() if not isinstance(item, Session)), None)
    except ValueError as error:
        yield f"sessions: one cannot be read: {error}"


def _examine_memories(reader: Reader, faults: _Faults, progress: Progress) -> None:
    survey, model = reader.survey, reader.state().model
    done, last_id = 0, reader.feed.last_id()
    while stored := survey.derived_after(done, 200):
        memories = {memory.id: memory for memory in reader.readable_memories(list(stored))}
        for done, derived in stored.items():
            try:
                for fault in _faults_of(reader, memories[done], derived):
                    faults[fault].append(done)
            except _GARBLED:
                faults[_UNREADABLE].append(done)
        progress(done, last_id)
    faults[_VECTOR] = survey.with_unsound_vector(model.dimension if model else 0)
    faults[_SEEN] = survey.with_wrong_times_seen()
    faults[_KEEPER] = survey.with_lost_keeper()


def _faults_of(reader: Reader, memory: Memory, derived: Derived) -> Iterator[_Fault]:
    if checksum(memory, derived) != derived.checksum and derive(memory)[:-1] != derived[:-1]:
        yield _TERMS
    if memory.type == "perception" and (payload := reader.payloads.lazy(memory.id)) is not None:
        verify_payload(payload)
    if memory.updated_at != memory.created_at or memory.status != "active":
        events = reader.histories.events(memory.id) or [creation(memory)]
        if state_of(replayed(memory, events)) != state_of(memory):
            yield _HISTORY
