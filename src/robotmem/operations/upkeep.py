"""`check`, `compact` and `reembed`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from robotmem.core import results
from robotmem.core.derived import derive
from robotmem.core.errors import ValidationError
from robotmem.core.history import next_event
from robotmem.core.payloads import decode_payload
from robotmem.core.records import Memory
from robotmem.embedding import Embedder
from robotmem.operations.changes import change
from robotmem.operations.encoder import BATCH, Encoder
from robotmem.operations.progress import Progress
from robotmem.operations.runtime import Runtime
from robotmem.storage.sql.reader import Reader
from robotmem.storage.sql.writer import Writer


class _Fault(NamedTuple):
    description: str
    mend: Callable[[Writer, Memory], object] | None


_TERMS = _Fault("keywords do not match the text", lambda w, m: w.save_memory(m, derive(m)))
_VECTOR = _Fault("the vector is lost or of the wrong size", lambda w, m: w.set_vector(m.id, None))
_SEEN = _Fault("times_seen does not match the sightings", lambda w, m: w.recount_sightings(m.id))
_KEEPER = _Fault(
    "merged into a memory that is gone", lambda w, m: change(w, m, next_event(m, "unmerged", None))
)
_UNREADABLE = _Fault("the record or its payload cannot be read", None)


def check(runtime: Runtime, repair: bool, progress: Progress) -> results.Checked:
    examine = partial(_examine, progress=progress)
    problems, faults = runtime.store.read(examine)
    if not (repair and problems):
        return {"ok": not problems, "problems": problems, "repaired": []}

    def mend(writer: Writer) -> None:
        writer.rebuild_backend_indexes()
        for fault, ids in faults.items():
            if fault.mend:
                for memory in writer.locked_memories(ids):
                    fault.mend(writer, memory)

    runtime.write(mend)
    runtime.fill_vectors()
    left, _ = runtime.store.read(examine)
    return {"ok": not left, "problems": left, "repaired": [p for p in problems if p not in left]}


def _examine(reader: Reader, progress: Progress) -> tuple[list[str], dict[_Fault, list[int]]]:
    survey, model = reader.survey, reader.state().model
    problems = survey.backend_problems()
    if any(problem.startswith("file:") and "malformed" in problem for problem in problems):
        return problems, {}
    faults = {
        _TERMS: [],
        _UNREADABLE: [],
        _VECTOR: survey.with_unsound_vector(model.dimension if model else 0),
        _SEEN: survey.with_wrong_times_seen(),
        _KEEPER: survey.with_lost_keeper(),
    }
    done, last_id = 0, reader.feed.last_id()
    while stored := survey.derived_after(done, 1000):
        with_payload = set(survey.with_payload(list(stored)))
        for done, derived in stored.items():
            try:
                if derive(reader.memories([done])[0]) != derived:
                    faults[_TERMS].append(done)
                if done in with_payload:
                    decode_payload(reader.payload(done) or b"")
            except (ValueError, TypeError, AttributeError):
                faults[_UNREADABLE].append(done)
        progress(done, last_id)
    for fault, ids in faults.items():
        if ids:
            more = f" and {len(ids) - 10:,} more" if len(ids) > 10 else ""
            problems.append(f"memory {', '.join(map(str, ids[:10]))}{more}: {fault.description}")
    return problems, faults


def compact(runtime: Runtime) -> results.Compacted:
    def size() -> int:
        return runtime.store.read(lambda reader: reader.survey.size_bytes())

    before = size()
    runtime.store.compact()
    return {"bytes_before": before, "bytes_after": size()}


def reembed(runtime: Runtime, embedder: Embedder | None, progress: Progress) -> results.Reembedded:
    """New vectors are staged beside the old, which serve until one transaction swaps them all."""
    if embedder is None:
        raise ValidationError("embedder: expected the model to move to, found None.")
    encoder = Encoder(embedder)
    model = encoder.model
    runtime.write(lambda writer: writer.stage_model(model))
    embedded = done = 0
    last_id = runtime.store.read(lambda reader: reader.feed.last_id())

    def stage(texts: dict[int, str], vectors: list[bytes], writer: Writer) -> None:
        writer.stage_model(model)
        for (memory_id, text), vector in zip(texts.items(), vectors, strict=True):
            writer.stage_vector(memory_id, text, vector)

    while done < last_id:
        texts = dict(runtime.store.read(partial(Reader.unstaged, after_id=done, limit=BATCH)))
        if not texts:
            break
        runtime.write(partial(stage, texts, encoder.encode(list(texts.values()))))
        embedded, done = embedded + len(texts), max(texts)
        progress(min(done, last_id), last_id)

    def swap(writer: Writer) -> None:
        writer.stage_model(model)
        writer.adopt_staged(model)

    runtime.write(swap)
    runtime.use(encoder)
    embedded += runtime.fill_vectors()
    return {"model": model.name, "dimension": model.dimension, "embedded": embedded}
