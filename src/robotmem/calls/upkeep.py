"""Looking after a store: `check`, `backup`, `restore_backup`, `compact` and `reembed`."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from robotmem.calls.addresses import file_errors, in_the_way, is_idle_file, is_taken, require_utf8
from robotmem.calls.runtime import Runtime
from robotmem.calls.runtime.encoder import Encoder
from robotmem.core import results
from robotmem.core.derived import Derived, checksum, derive
from robotmem.core.errors import StorageError, ValidationError
from robotmem.core.history import creation, events_toward, next_event, replayed, state_of
from robotmem.core.payloads import verify_payload
from robotmem.core.progress import Progress, passed_through
from robotmem.core.records import Memory, Session
from robotmem.embedding import Embedder, wait_for_download
from robotmem.embedding.protocol import BATCH
from robotmem.files import replacing
from robotmem.index.saved import remove_index
from robotmem.store import IN_MEMORY, is_url, open_store
from robotmem.store.contract import Access, Store
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.store.sqlite.backup import detach, is_backup_of, mark_as_backup, replace_damaged
from robotmem.store.sqlite.opening import Damaged
from robotmem.store.sqlite.store import SqliteStore


class _Fault(NamedTuple):
    """What can be wrong with a memory, and how it is mended."""

    description: str
    mend: Callable[[Writer, Memory], object] | None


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
    problems, faults = _examine(runtime.store, progress)
    if repair:
        remove_index(runtime.store)  # It cannot know of a change that was made by hand.
    if not (repair and problems):
        return {"ok": not problems, "problems": problems, "repaired": []}

    def mend(writer: Writer) -> None:
        writer.db.lock_store()
        writer.db.rebuild()
        unreadable = set(faults.get(_UNREADABLE, ()))
        for fault, ids in faults.items():
            if fault.mend:
                for memory in writer.locked_memories(sorted(set(ids) - unreadable)):
                    fault.mend(writer, memory)

    with suppress(Damaged):  # Then the second look reports what is left.
        runtime.write(mend)
        runtime.fill_vectors()
    left, _ = _examine(runtime.store, progress)
    return {"ok": not left, "problems": left, "repaired": [p for p in problems if p not in left]}


def _examine(store: Store, progress: Progress) -> tuple[list[str], dict[_Fault, list[int]]]:
    """All problems in words, and the memories that have each fault."""
    problems: list[str] = []
    faults: dict[_Fault, list[int]] = defaultdict(list)

    def look(report: Progress, reader: Reader) -> None:
        faults.clear()
        problems[:] = reader.db.problems()
        try:
            next((item for item in reader.items() if not isinstance(item, Session)), None)
        except ValueError as error:
            problems.append(f"sessions: one cannot be read: {error}")
        survey, model = reader.survey, reader.state().model
        last_id = reader.feed.last_id()
        for ids in reader.feed.pages("memories", "id"):
            memories = {memory.id: memory for memory in reader.readable_memories(ids)}
            for memory_id, derived in survey.derived(ids).items():
                try:
                    for fault in _faults_of(reader, memories[memory_id], derived):
                        faults[fault].append(memory_id)
                except _GARBLED:
                    faults[_UNREADABLE].append(memory_id)
            report(ids[-1], last_id)
        faults[_VECTOR] = survey.with_unsound_vector(model.dimension if model else 0)
        faults[_SEEN] = survey.with_wrong_times_seen()
        faults[_KEEPER] = survey.with_lost_keeper()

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


def _faults_of(reader: Reader, memory: Memory, derived: Derived) -> Iterator[_Fault]:
    if checksum(memory, derived) != derived.checksum and derive(memory)[:-1] != derived[:-1]:
        yield _TERMS
    if memory.type == "perception" and (payload := reader.payloads.lazy(memory.id)) is not None:
        verify_payload(payload)
    if memory.updated_at != memory.created_at or memory.status != "active":
        events = reader.histories.events(memory.id) or [creation(memory)]
        if state_of(replayed(memory, events)) != state_of(memory):
            yield _HISTORY


def backup(store: Store, path: Path) -> results.BackedUp:
    require_utf8(str(path), "path")
    with file_errors(path):
        if is_taken(path) and not (is_idle_file(path) and is_backup_of(path, store.identity)):
            raise in_the_way(path, "an earlier backup of this store, unchanged and not in use")
        with replacing(path) as draft:
            store.backup(draft)
            mark_as_backup(draft)
        return {"path": str(path), "size_bytes": path.stat().st_size}


def restore_backup(store: Store, path: Path, progress: Progress) -> results.BackupRestored:
    store.require_writable()
    with _draft_of(path, store.address, progress) as (draft, result):
        store.restore(draft)
        remove_index(store)
        return result


def restore_backup_at(db: str, path: Path, progress: Progress) -> results.BackupRestored:
    """Also where the store is missing, or too damaged to open."""
    with _draft_of(path, db, progress) as (draft, result):
        try:
            with closing(open_store(db, Access())) as store:
                store.restore(draft)
                remove_index(store)
        except Damaged:
            damaged = Path(db).expanduser().resolve()
            with file_errors(damaged):
                result["damaged_file"] = str(replace_damaged(damaged, draft))
        return result


@contextmanager
def _draft_of(
    path: Path, db: str, progress: Progress
) -> Iterator[tuple[Path, results.BackupRestored]]:
    """A private copy of the backup, which is upgraded and checked before all else."""
    require_utf8(str(path), "path")
    own = None if is_url(db) or db == IN_MEMORY else Path(db).expanduser().resolve()
    # The temporary folder may be small, or in memory.
    beside = own.parent if own and own.parent.is_dir() else None
    with file_errors(own or path):
        if own and own.exists() and path.exists() and path.samefile(own):
            raise ValidationError(f"path: expected a backup, found the store itself, {path}.")
        folder = tempfile.TemporaryDirectory(".part", ".restore.", beside)
    with folder:
        draft = Path(folder.name, "draft.db")
        result = _copy_checked(path, draft, progress)
        detach(draft)
        yield draft, result


def _copy_checked(path: Path, draft: Path, progress: Progress) -> results.BackupRestored:
    try:
        with closing(SqliteStore(str(path), Access(read_only=True))) as source:
            source.backup(draft)
        with closing(open_store(str(draft), Access(durable=False))) as copy:
            if problems := _examine(copy, progress)[0]:
                raise StorageError(f"It is damaged: {'; '.join(problems)}.")
            counts = copy.read(lambda reader: reader.survey.counts())
    except StorageError as error:
        why = str(error)
        if error.__cause__ and isinstance(error, Damaged):
            why = f"It is damaged, or no backup: {error.__cause__}."
        raise StorageError(f"{path} was not restored, and the store is unchanged. {why}") from error
    memories, sessions = counts["active"], counts["sessions"]
    return {"path": str(path), "memories": memories, "sessions": sessions, "damaged_file": None}


def compact(runtime: Runtime) -> results.Compacted:
    before = runtime.store.size_bytes()
    remove_index(runtime.store)
    runtime.store.compact()
    return {"bytes_before": before, "bytes_after": runtime.store.size_bytes()}


def reembed(runtime: Runtime, embedder: Embedder | None, progress: Progress) -> results.Reembedded:
    """New vectors are staged beside the old, which serve until one transaction swaps them all."""
    if embedder is None:
        raise ValidationError("embedder: expected the model to move to, found None.")
    store, encoder = runtime.store, Encoder(embedder)
    wait_for_download(embedder)
    model = encoder.model
    runtime.write(lambda writer: writer.stage_vectors(model))
    embedded = done = 0
    last_id = store.read(lambda reader: reader.feed.last_id())

    while done < last_id:
        if not (texts := dict(store.read(partial(Reader.unstaged, after_id=done, limit=BATCH)))):
            break
        vectors = encoder.encode(list(texts.values()))
        staged = list(zip(texts, texts.values(), vectors, strict=True))
        runtime.write(partial(Writer.stage_vectors, model=model, staged=staged))
        embedded, done = embedded + len(texts), max(texts)
        progress(min(done, last_id), last_id)

    runtime.write(lambda writer: writer.adopt_staged(model))
    runtime.use(encoder)
    embedded += runtime.fill_vectors()
    return {"model": model.name, "dimension": model.dimension, "embedded": embedded}
