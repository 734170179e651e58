"""The viewer's two connections to a store."""

import threading
from collections import deque
from functools import lru_cache
from typing import Any

from robotmem.api.memory import PathLike, RobotMemory
from robotmem.calls.audit import audit
from robotmem.calls.runtime import Runtime
from robotmem.calls.viewing.browsing import version_of
from robotmem.core import inputs
from robotmem.core.errors import EmbeddingError, MissingExtraError, StorageError, warn
from robotmem.core.series import DATA
from robotmem.embedding import EmbedderChoice, choose_embedder
from robotmem.search.finder import Selection
from robotmem.viewer.recordings import Recording

_MOST_CANCELLED = 1000
_MOST_KEPT, _MOST_AUDITS = 16, 4


class _Handle(RobotMemory):
    @property
    def runtime(self) -> Runtime:
        """For the operations that only the viewer has."""
        return self._runtime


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
            self.reader = _Handle(db, collection=collection, embedder=model, read_only=True)
        except EmbeddingError:
            model, self.has_other_model = None, True
            self.reader = _Handle(db, collection=collection, embedder=None, read_only=True)
        self.read_only = read_only
        # The tickets of edits that the page has called off.
        self.cancelled: deque[str] = deque(maxlen=_MOST_CANCELLED)
        self._editor = None if read_only else _Handle(db, embedder=model, index=False)

    @property
    def editor(self) -> _Handle:
        if self._editor is None:
            raise StorageError("This viewer is read-only. To edit, start it without --read-only.")
        return self._editor

    def recording(self, memory_id: int) -> Recording:
        """Those played last are kept, so that scrubbing need not read them again."""
        runtime = self.reader.runtime
        return self._kept(memory_id, runtime.store.read(lambda r: version_of(r, memory_id)))

    def _recording(self, memory_id: int, _version: object) -> Recording:
        store = self.reader.runtime.store
        return store.read(lambda reader: Recording(store, reader, memory_id))

    def audit(self, collection: str | None, path: str) -> dict[int, dict[str, Any]]:
        """Its rows by id. It takes seconds, so it is kept until an episode comes or goes."""
        name = collection or self.reader.collection
        ids = self.reader.runtime.store.read(lambda r: r.finder(Selection(name)).with_data())
        with self._auditing:
            return self._audits(name, path, ids.tobytes())

    def _audit(self, collection: str, path: str, _ids: bytes) -> dict[int, dict[str, Any]]:
        asked = inputs.Auditing.parse(path=f"{DATA}.{path}", collection=collection)
        report = audit(self.reader.runtime, asked, with_scores=True)
        return {i: {k: report[k][row] for k in report} for row, i in enumerate(report["id"])}

    def close(self) -> None:
        self.reader.close()
        # The last to close folds the log into the file, which a read-only connection cannot.
        if self._editor:
            self._editor.close()
