"""The viewer's two connections to a store, and what it keeps of what is slow to read."""

import threading
from collections import deque
from functools import lru_cache
from typing import Any

from robotmem.api.memory import PathLike, RobotMemory
from robotmem.api.viewing import display
from robotmem.api.viewing.recordings import Recording
from robotmem.calls.episodes import audit
from robotmem.calls.runtime import Runtime, only_memory
from robotmem.core import inputs
from robotmem.core.errors import EmbeddingError, MissingExtraError, StorageError, warn
from robotmem.core.payloads import decode_payload
from robotmem.core.series import DATA
from robotmem.embedding import EmbedderChoice, choose_embedder
from robotmem.search.finder import Selection
from robotmem.store.contract import repeatable

_MOST_CANCELLED = 1000
_MOST_KEPT, _MOST_AUDITS = 16, 4


class Handles:
    """`reader` is read-only, so looking is no access and a missing store is not created."""

    def __init__(
        self, db: PathLike | None, collection: str, embedder: EmbedderChoice, read_only: bool
    ) -> None:
        try:
            model = choose_embedder(embedder)
        except MissingExtraError as error:
            warn(f"{error} Until then, search is by keywords.")
            model = None
        self._kept = lru_cache(_MOST_KEPT)(self._recording)
        self._audits = lru_cache(_MOST_AUDITS)(self._audit)
        self._auditing = threading.Lock()
        self.has_other_model = False
        try:
            self.reader = RobotMemory(db, collection=collection, embedder=model, read_only=True)
        except EmbeddingError:
            model, self.has_other_model = None, True
            self.reader = RobotMemory(db, collection=collection, embedder=None, read_only=True)
        self.read, self.read_only = self.runtime.store.read, read_only
        # The tickets of edits that the page has called off.
        self.cancelled: deque[str] = deque(maxlen=_MOST_CANCELLED)
        self._editor = None if read_only else RobotMemory(db, embedder=model, index=False)

    @property
    def runtime(self) -> Runtime:
        """That of `reader`, for the operations that only the viewer has."""
        return self.reader._runtime

    @property
    def editor(self) -> Runtime:
        if self._editor is None:
            raise StorageError("This viewer is read-only. To edit, start it without --read-only.")
        return self._editor._runtime

    def brief(self, memory_id: int) -> dict[str, Any]:
        return display.in_brief(self.reader.get(memory_id, keys=()))

    def data(self, memory_id: int) -> Any:
        """Of one memory. `get` would give that of its whole episode, which may be gigabytes."""
        payload = self.read(lambda reader: reader.payloads.whole(memory_id))
        return payload and decode_payload(payload)

    @repeatable
    def recording(self, memory_id: int) -> Recording:
        """It is kept for scrubbing until its data may have changed, as by an import or a purge."""
        with self.runtime.store.snapshot() as reader:
            memory = only_memory(reader.memories(ids := [memory_id]), memory_id)
            parts = reader.parts.with_all(ids), reader.payloads.having(ids)
        return self._kept(memory_id, repr((memory.uuid, memory.metadata, parts)))

    def _recording(self, memory_id: int, _version: str) -> Recording:
        return self.read(lambda reader: Recording(self.runtime.store, reader, memory_id))

    def audit(self, collection: str, path: str) -> dict[int, dict[str, Any]]:
        """Its rows by id. It takes seconds, so it is kept until an episode comes or goes."""
        ids = self.read(lambda reader: reader.finder(Selection(collection)).with_data())
        with self._auditing:
            return self._audits(collection, path, ids.tobytes())

    def _audit(self, collection: str, path: str, _ids: bytes) -> dict[int, dict[str, Any]]:
        asked = inputs.Auditing.parse(path=f"{DATA}.{path}", collection=collection)
        report = audit(self.runtime, asked, with_scores=True)
        return {i: {k: report[k][row] for k in report} for row, i in enumerate(report["id"])}

    def close(self) -> None:
        self.reader.close()
        # The last to close folds the log into the file, which a read-only connection cannot.
        if self._editor:
            self._editor.close()
