"""`purge`, by id or of all that belongs to a collection or passes a filter, and `compact`."""

import uuid
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from robotmem.calls.forget import locked_for_editing
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs, results
from robotmem.core.errors import RobotMemWarning, ValidationError
from robotmem.core.filters import AllOf, AnyOf, Exists, Field, Filter, Not, tests_in
from robotmem.core.tombstones import ERASURE, Text, name_of
from robotmem.index.saved import remove_index
from robotmem.store.sql.purger import Occurrence
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.sync import purging
from robotmem.sync.merger import Merger

# Other writers get their turn between two batches.
_BATCH = 1000
_NEVER = AnyOf(())


def purge(runtime: Runtime, asked: inputs.Purging) -> results.PurgedMemories:
    if asked.memory_ids is None:
        count = _erase(
            runtime, asked.collection or runtime.settings.collection, asked.context_filter
        )
    else:
        count = len(asked.memory_ids)
        runtime.write(partial(_purge_ids, asked.memory_ids))
    runtime.scrub(rewrite=asked.memory_ids is None)
    fleet = runtime.store.read(lambda r: r.pruner.fleet() if r.pruner.has_pruned() else None)
    if fleet and asked.memory_ids is None:
        warnings.warn(
            "This store has pruned records, and its purge cannot reach those. To erase them too, "
            f"make the same call on {fleet.name or 'the fleet'}.",
            RobotMemWarning,
            stacklevel=3,
        )
    return {"status": "purged", "count": count}


def _purge_ids(memory_ids: Sequence[int], writer: Writer) -> None:
    purging.purge(writer, [locked_for_editing(writer, each).id for each in memory_ids], {})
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


def _erase(runtime: Runtime, collection: str, wanted: Filter | None) -> int:
    """If it is interrupted, the same call finishes it: the sessions that pass go last."""
    tests = _Tests.of(wanted) if wanted else None

    def erase(ids: list[int], writer: Writer) -> int:
        found = [memory.id for memory in writer.locked_memories(ids)]
        kept = _kept(writer, found, tests) if tests else {each: set() for each in found}
        return _erase_memories(runtime, writer, kept)

    def finish(writer: Writer) -> None:
        sessions = writer.survey.session_times(collection, None, tests and tests.session_passes)
        writer.purger.delete_sessions([row[3] for row in sessions])
        writer.purger.delete_unused_names()
        if ids or sessions:
            writer.purger.add([name_of(ERASURE, str(uuid.uuid4()))])

    runtime.store.require_writable()
    ids = runtime.store.read(partial(_candidates, collection, tests))
    batches = (ids[start : start + _BATCH] for start in range(0, len(ids), _BATCH))
    count = sum(runtime.write(partial(erase, batch)) for batch in batches)
    runtime.write(finish)
    runtime.fill_vectors()  # A key may have been left with an earlier value.
    return count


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


def _erase_memories(runtime: Runtime, writer: Writer, kept: dict[int, set[Text]]) -> int:
    """And the sessions that are left with nothing. Returns how many memories that was."""
    sessions = writer.purger.sessions_of(list(kept))
    count, successors = purging.purge(writer, list(kept), kept)
    Merger(writer, runtime.now(), runtime.model_name(), unifies=True).add_successors(successors)
    writer.purger.delete_sessions(writer.purger.empty_sessions(sessions))
    return count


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


def compact(runtime: Runtime) -> results.Compacted:
    def size() -> int:
        return runtime.store.read(lambda reader: reader.survey.size_bytes())

    before = size()
    remove_index(runtime.store)
    runtime.store.compact()
    return {"bytes_before": before, "bytes_after": size()}
