"""`purge`, by id or of all that belongs to a collection or passes a filter."""

import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from robotmem.calls.forget import locked_parts
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.errors import ValidationError, warn
from robotmem.core.filters import AllOf, AnyOf, Exists, Field, Filter, Not, tests_in
from robotmem.core.tombstones import ERASURE, VERSION, Text, name_of, version_names
from robotmem.store.contract import Store
from robotmem.store.sql.purger import Horizon, Occurrence
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.sync import erasures, purging
from robotmem.sync.exchange import delivered
from robotmem.sync.merger import Merger, Transfer

# Other writers get their turn between two batches.
_BATCH = 1000
_NEVER = AnyOf(())


def purge(runtime: Runtime, asked: inputs.Purging) -> results.PurgedMemories:
    if asked.memory_ids is None:
        collection = asked.collection or runtime.settings.collection
        count = _erase(runtime, collection, asked.context_filter)["memories_purged"]
        _leave_request(runtime, collection, asked.context_filter)
    else:
        count = len(asked.memory_ids)
        runtime.write(partial(_purge_ids, asked.memory_ids))
    runtime.scrub(rewrite=asked.memory_ids is None)
    return {"status": "purged", "count": count}


def _leave_request(runtime: Runtime, collection: str, wanted: Filter | None) -> None:
    """For the records that only the fleet has."""
    store = runtime.store

    def is_owed(reader: Reader) -> bool:
        has_fleet = reader.pruner.fleet() and reader.purger.horizon()
        return bool((has_fleet or reader.pruner.has_pruned()) and delivered(store, reader))

    if store.read(is_owed):
        try:
            line = erasures.request(collection, wanted)
        except ValidationError as error:
            _warn_of_the_fleet(store, error)
        else:
            runtime.write(lambda writer: writer.purger.add_request(line))


def repeat_erasures(store: Store, fleet: Runtime) -> Counter[str]:
    """Those of `store` since its last sync, on what the fleet had by then. It counts what went."""
    horizon, requests = store.read(lambda r: (r.purger.horizon(), r.purger.requests()))

    def holds_good(horizon: Horizon, reader: Reader) -> bool:
        is_comparable = type(horizon.cursor) is type(reader.cursor())
        return is_comparable and horizon.token in reader.syncs()

    counts: Counter[str] = Counter()
    refusals = []
    for line in requests:
        try:
            collection, wanted = fleet.store.read(partial(erasures.understood, line))
            if collection:
                if not (horizon and fleet.store.read(partial(holds_good, horizon))):
                    raise ValidationError("what the fleet had at the last sync is not known")
                counts += _erase(fleet, collection, wanted, _Reach(horizon, store))
        except ValidationError as error:
            refusals.append(error)
    if counts:
        fleet.scrub(rewrite=True)
    if requests:
        store.write(lambda writer: writer.purger.drop_requests(requests))
    for cause in refusals:
        _warn_of_the_fleet(store, cause)
    return counts


def _warn_of_the_fleet(store: Store, cause: Exception) -> None:
    warn(
        f"An erasure in {store.name} cannot reach the records that only its fleet has "
        f"({cause}). To erase those too, make the same call of purge on the fleet."
    )


class _Reach(NamedTuple):
    """What an erasure covers when the fleet repeats it for `sender`.

    The sender has judged its own copies, which may be newer, and sends tombstones for them.
    """

    horizon: Horizon
    sender: Store

    def memories(self, reader: Reader, kept: dict[int, set[Text]]) -> dict[int, set[Text]]:
        earlier = reader.memories([each for each in kept if each <= self.horizon.last_id])
        judged = self.sender.read(lambda theirs: theirs.mentioned([m.uuid for m in earlier]))
        covered = {m.id: kept[m.id] for m in earlier if not m.key and m.uuid not in judged}
        for key in (memory for memory in earlier if memory.key):
            whole = purging.whole(reader, key)
            later = set(reader.histories.sightings(key.id, self.horizon.cursor))
            values = {key.first_value, *(s.value for s in whole.sightings if s not in later)}
            texts = {text for _, text in version_names(whole)}
            if (staying := kept[key.id] | {t for t in texts if t.value not in values}) != texts:
                covered[key.id] = staying
        return covered

    def sessions(self, reader: Reader, ids: list[str]) -> list[str]:
        judged = self.sender.read(lambda theirs: theirs.purger.present("sessions", "id", ids))
        return reader.purger.unchanged_sessions(list(set(ids) - judged), self.horizon.cursor)


def _purge_ids(memory_ids: Sequence[int], writer: Writer) -> None:
    ids = {part.id for each in memory_ids for part in locked_parts(writer, each)}
    purging.purge(writer, sorted(ids), {})
    writer.purger.delete_unused_names()


class _Tests(NamedTuple):
    """What is asked about a version of a memory, in a session that saw it.

    Only a memory as it is now can pass by lacking a path, as it does in a recall. Else every
    session and earlier version that says nothing of the matter would pass `$ne`.
    """

    passes: Filter
    passed: Filter
    session_passes: Filter
    # Whether its own context, and its session's, has one of the filter's paths.
    has_path: Filter
    session_has_path: Filter

    @classmethod
    def of(cls, wanted: Filter) -> "_Tests":
        fields = [test.field for test in tests_in(wanted)]
        own = [field for field in fields if field.column == "context" and not field.in_session]
        return cls(
            wanted,
            _present(wanted, lambda field: field),
            _present(wanted, _of_session),
            AnyOf(tuple(map(Exists, own))),
            AnyOf(tuple(map(Exists, filter(None, map(_of_session, fields))))),
        )


def _present(node: Filter, move: Callable[[Field], Field | None]) -> Filter:
    """`node` on other fields, where a test fails if its field is not there."""
    if isinstance(node, AllOf | AnyOf):
        return type(node)(tuple(_present(part, move) for part in node.parts))
    (test,) = tests_in(node)
    if (field := move(test.field)) is None:
        return _NEVER
    test = replace(test, field=field)
    return AllOf((Exists(field), Not(test) if isinstance(node, Not) else test))


def _of_session(field: Field) -> Field | None:
    is_path = field.in_session or field.column == "context"
    return replace(field, in_session=True) if is_path else None


def _erase(
    runtime: Runtime, collection: str, wanted: Filter | None, reach: _Reach | None = None
) -> Counter[str]:
    """If it is interrupted, the same call finishes it: the sessions that pass go last."""
    tests = _Tests.of(wanted) if wanted else None
    transfer = Transfer(runtime.now(), runtime.model_name(), kinds={VERSION})

    def erase(ids: list[int], writer: Writer) -> Counter[str]:
        found = [memory.id for memory in writer.locked_memories(writer.parts.with_all(ids))]
        kept = _kept(writer, found, tests) if tests else {each: set() for each in found}
        for first, parts in writer.parts.episodes(found).items():
            if not kept.get(first):  # An episode goes or stays as its first part does.
                for part in parts[1:]:
                    kept.pop(part, None)
                kept.update({part: set() for part in parts if first in kept})
        kept = reach.memories(writer, kept) if reach else kept
        sessions = writer.purger.sessions_of(list(kept))
        later = len(kept) - len(writer.parts.episodes(kept))
        count, successors = purging.purge(writer, list(kept), kept)
        Merger(writer, transfer).add_successors(successors)
        writer.purger.delete_sessions(emptied := writer.purger.empty_sessions(sessions))
        return Counter(memories_purged=count - later, sessions_purged=len(emptied))

    def finish(writer: Writer) -> Counter[str]:
        found = writer.survey.session_times(collection, None, tests and tests.session_passes)
        sessions = [row[3] for row in found]
        if reach:
            sessions = reach.sessions(writer, sessions)
            # A key that came later may have taken over the values of one that has gone.
            Merger(writer, transfer).finish_purges()
        writer.purger.delete_sessions(sessions)
        writer.purger.delete_unused_names()
        if counts or sessions:
            writer.purger.add([name_of(ERASURE, str(uuid.uuid4()))])
        return Counter(sessions_purged=len(sessions))

    runtime.store.require_writable()
    ids = runtime.store.read(partial(_candidates, collection, tests))
    counts: Counter[str] = Counter()
    for start in range(0, len(ids), _BATCH):
        counts += runtime.write(partial(erase, ids[start : start + _BATCH]))
    counts += runtime.write(finish)
    runtime.fill_vectors()  # A key may have been left with an earlier value.
    return counts


def _candidates(collection: str, tests: _Tests | None, reader: Reader) -> list[int]:
    purger = reader.purger
    ids = purger.ever_passed(collection, tests and AnyOf((tests.passes, tests.session_passes)))
    for field in _negated(tests.passes) if tests and ids else ():
        if field.column == "context" and not purger.ever_passed(collection, Exists(field)):
            raise ValidationError(
                f"context_filter: expected a path that some memory has, found {field.name!r}, "
                "so that every memory passes that test. Nothing was purged."
            )
    return ids


def _negated(node: Filter) -> list[Field]:
    if isinstance(node, AllOf | AnyOf):
        return [field for part in node.parts for field in _negated(part)]
    return [test.field for test in tests_in(node) if isinstance(node, Not)]


def _kept(reader: Reader, ids: Sequence[int], tests: _Tests) -> dict[int, set[Text]]:
    """For each memory that has a version to erase, the versions that stay."""
    seen: defaultdict[int, defaultdict[Text, list[Occurrence]]]
    seen = defaultdict(lambda: defaultdict(list))
    for each in reader.purger.occurrences(ids, tests):
        seen[each.id][each.text].append(each)
    kept = {}
    for memory_id, versions in seen.items():
        verdicts = {text: _goes(occurrences) for text, occurrences in versions.items()}
        if gone := [text for text, goes in verdicts.items() if goes]:
            current = next(t for t, found in versions.items() if any(o.is_current for o in found))
            kept[memory_id] = _staying(verdicts, gone, current)
    return kept


def _goes(occurrences: list[Occurrence]) -> bool | None:
    """True if the version is to be erased, False if it is plainly another's, and else None."""
    passes = in_erased_session = is_anothers = False
    for each in occurrences:
        now, earlier, session_passes, has_path, session_has_path = each.verdicts
        passing = now if each.is_current else earlier
        passes |= passing and (has_path or not session_passes)
        in_erased_session |= session_passes
        is_anothers |= not passing and (has_path or (session_has_path and not session_passes))
    return passes or (False if is_anothers else in_erased_session or None)


def _staying(verdicts: dict[Text, bool | None], gone: list[Text], current: Text) -> set[Text]:
    """A version that names nobody stays if it says something else, and the current one stays."""
    said = {text.value or text.content for text in gone}
    anothers = {text for text, goes in verdicts.items() if goes is False}
    unnamed = {
        t for t, goes in verdicts.items() if goes is None and (t.value or t.content) not in said
    }
    if current in anothers | unnamed:
        return anothers | unnamed
    return anothers if current.value else set()
