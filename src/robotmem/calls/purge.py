"""`purge`: by id, or an erasure by collection and filter, which the fleet repeats at a sync.

Tombstones cover only the records that a store holds. The fleet may have more of the same user:
those that this store has pruned, or never received. So the store keeps the request itself, with a
salted digest in the place of each word. The fleet finds the words again among its own.
"""

import re
import secrets
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from hashlib import blake2b
from typing import Any, NamedTuple

from robotmem.calls.intake import Merger, Transfer
from robotmem.calls.runtime import Runtime
from robotmem.calls.update import locked_parts
from robotmem.core import filters, inputs, results
from robotmem.core.documents import Document, dumps, loads, loads_each
from robotmem.core.errors import ValidationError, warn
from robotmem.core.filters import AllOf, AnyOf, Exists, Field, Filter, Not, tests_in
from robotmem.core.tombstones import ERASURE, VERSION, Text, name_of, version_names
from robotmem.core.values import key_of, moment_of
from robotmem.store.contract import Store
from robotmem.store.sql.purger import Horizon, Occurrence
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.sync.purging import Purge, whole

# Other writers get their turn between two batches.
_BATCH = 1000
_KEY, _VALUE = re.compile(r"#(\w{32})"), re.compile(r'"=(\w{32})"')
_INDEX = re.compile(r"\d{1,3}")


def purge(runtime: Runtime, asked: inputs.Purging) -> results.PurgedMemories:
    def by_id(writer: Writer) -> None:
        ids = {part.id for each in asked.memory_ids or () for part in locked_parts(writer, each)}
        Purge(writer).delete(sorted(ids), {})
        writer.purger.delete_unused_names()

    def may_fleet_have_more(reader: Reader) -> bool:
        pruner, itself = reader.pruner, runtime.store.as_fleet(reader)
        has_fleet = pruner.fleet() and reader.purger.for_the_fleet()[0]
        return bool(has_fleet or pruner.has_pruned()) and pruner.may_owe(itself)

    if asked.memory_ids is None:
        collection, wanted = asked.collection or runtime.settings.collection, asked.context_filter
        count = _erase(runtime, collection, wanted)["memories_purged"]
        if runtime.store.read(may_fleet_have_more):
            digest = partial(_digest, salt := secrets.token_hex(16))
            try:
                request = dumps([salt, digest(collection), wanted and _hidden(wanted, digest)])
            except ValidationError as error:
                _warn_of_the_fleet(runtime.store, error)
            else:
                runtime.write(lambda writer: writer.purger.add_request(request))
    else:
        count = len(asked.memory_ids)
        runtime.write(by_id)
    runtime.scrub(rewrite=asked.memory_ids is None)
    return {"status": "purged", "count": count}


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
        return AnyOf(())
    test = replace(test, field=field)
    return AllOf((Exists(field), Not(test) if isinstance(node, Not) else test))


def _of_session(field: Field) -> Field | None:
    is_path = field.in_session or field.column == "context"
    return replace(field, in_session=True) if is_path else None


def _erase(
    runtime: Runtime, collection: str, wanted: Filter | None, reach: "_Reach | None" = None
) -> Counter[str]:
    """If it is interrupted, the same call finishes it: the sessions that pass go last."""
    tests = _Tests.of(wanted) if wanted else None
    transfer = Transfer(runtime)
    transfer.kinds.add(VERSION)

    def candidates(reader: Reader) -> list[int]:
        passed = partial(reader.purger.ever_passed, collection)
        ids = passed(tests and AnyOf((tests.passes, tests.session_passes)))
        for field in _negated(wanted) if wanted and ids else ():
            if field.column == "context" and not passed(Exists(field)):
                raise ValidationError(
                    f"context_filter: expected a path that some memory has, found {field.name!r}, "
                    "so that every memory passes that test. Nothing was purged."
                )
        return ids

    def erase_batch(ids: list[int], writer: Writer) -> Counter[str]:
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
        count = (merger := Merger(writer, transfer)).purge.delete(list(kept), kept)
        merger.add_successors()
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
    ids = runtime.store.read(candidates)
    counts: Counter[str] = Counter()
    for start in range(0, len(ids), _BATCH):
        counts += runtime.write(partial(erase_batch, ids[start : start + _BATCH]))
    counts += runtime.write(finish)
    runtime.fill_vectors()  # A key may have been left with an earlier value.
    return counts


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
            # One that names nobody stays if it says something else, and the current one stays.
            said = {text.value or text.content for text in gone}
            anothers = {text for text, goes in verdicts.items() if goes is False}
            staying = anothers | {t for t in versions if (t.value or t.content) not in said}
            if current not in staying:
                staying = anothers if current.value else set()
            kept[memory_id] = staying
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


def repeat_erasures(store: Store, fleet: Runtime) -> Counter[str]:
    """Those of `store` since its last sync, on what the fleet had by then. It counts what went."""
    horizon, requests = store.read(lambda reader: reader.purger.for_the_fleet())

    def reach(reader: Reader) -> _Reach:
        is_comparable = horizon and type(horizon.cursor) is type(reader.cursor())
        if not (horizon and is_comparable and horizon.token in reader.syncs()):
            raise ValidationError("what the fleet had at the last sync is not known")
        return _Reach(horizon, store)

    counts: Counter[str] = Counter()
    refusals = []
    for line in requests:
        try:
            collection, wanted = fleet.store.read(partial(_understood, line))
            if collection:
                counts += _erase(fleet, collection, wanted, fleet.store.read(reach))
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
            dossier = whole(reader, key)
            later = set(reader.histories.sightings(key.id, self.horizon.cursor))
            values = {key.first_value, *(s.value for s in dossier.sightings if s not in later)}
            texts = {text for _, text in version_names(dossier)}
            if (staying := kept[key.id] | {t for t in texts if t.value not in values}) != texts:
                covered[key.id] = staying
        return covered

    def sessions(self, reader: Reader, ids: list[str]) -> list[str]:
        judged = self.sender.read(lambda theirs: theirs.purger.present("sessions", "id", ids))
        return reader.purger.unchanged_sessions(list(set(ids) - judged), self.horizon.cursor)


def _understood(line: str, reader: Reader) -> tuple[str | None, Filter | None]:
    """The collection and the filter of a request. No collection if this store has none such."""
    salt, name, hidden = loads(line)
    digest = cache(partial(_digest, salt))
    collection = next((c for c in reader.survey.collection_names() if digest(c) == name), None)
    if not (collection and hidden):
        return collection, None
    text = dumps(hidden)

    def words(value: Any) -> Iterator[Any]:
        """All along the filter's paths."""
        yield value
        if isinstance(value, dict):
            value = [each for pair in value.items() if digest(pair[0]) in text for each in pair]
        for item in value if isinstance(value, list) else ():
            yield from words(item)

    found = {dumps(word) for labels in reader.purger.labels(collection) for word in words(labels)}
    known = {_digest(salt, loads(word)): word for word in found}
    # A digest that is left in place matches nothing, as its word would not.
    keyed = _KEY.sub(lambda key: known.get(key[1], f'"{key[0]}"')[1:-1], text)
    plain = _VALUE.sub(lambda value: known.get(value[1], value[0]), keyed)
    return collection, filters.parse_filter(loads(plain))


def _hidden(node: Filter, digest: Callable[[object], str]) -> Document:
    """As a user would write it. Bounds, indices and the names of built-in paths are no words."""
    if isinstance(node, AllOf | AnyOf):
        parts = [_hidden(part, digest) for part in node.parts]
        return {"$and" if isinstance(node, AllOf) else "$or": parts}
    (test,), is_negated = tests_in(node), isinstance(node, Not)
    field = test.field
    if field.column == "id":
        raise ValidationError("it has $id, and each store numbers its memories by itself")
    keys = ".".join(key if _INDEX.fullmatch(key) else f"#{digest(key)}" for key in field.keys)
    path = "$session." * field.in_session + keys if keys else field.name
    if isinstance(test, Exists):
        return {path: {"$exists": not is_negated}}
    if isinstance(test, filters.Compare):
        if isinstance(test.bound, str) and not test.moment:
            raise ValidationError("it compares with a text, which could not be kept as a digest")
        return {path: {test.operator: test.bound}}
    values = [*test.numbers, *test.texts, *test.moments, *loads_each(test.keys)]
    if field.column in ("context", "tags", "category"):
        values = [f"={digest(value)}" for value in values]
    return {path: {"$nin" if is_negated else "$in": values}}


def _digest(salt: str, word: object) -> str:
    text = key_of((isinstance(word, str) and moment_of(word)) or word)
    return blake2b(text.encode(), digest_size=16, key=salt.encode()).hexdigest()
