"""For `end_session`: the episodes that moved most like one that has nothing but a trajectory."""

from contextlib import suppress
from typing import Any

from robotmem.core.errors import ValidationError
from robotmem.core.payloads import refusing_damage
from robotmem.core.records import Session
from robotmem.index.sketches import sketch_of
from robotmem.runtime import Runtime
from robotmem.storage.sql.reader import Reader

_MOTIONS = ("procedural", "proprioceptive")
# So many are looked at for each that is wanted, since the parts of one episode count once.
_SPARE = 4
_LOOKED_AT = 4


def moved_alike(
    runtime: Runtime, reader: Reader, session: Session, n: int
) -> dict[int, dict[str, Any]]:
    """Their ids with their scores, the best first. A session with a lesson has none."""
    own, sketch = reader.payloads.types_in(session.key), None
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
    return {
        i: {"_rrf_score": 1 / (1 + near[i]), "_similarity": None} for i in list(best.values())[:n]
    }
