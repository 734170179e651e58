"""Loading a model on first use, once in each process."""

import os
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from robotmem.core.errors import EmbeddingError

Model = TypeVar("Model")

DOWNLOAD_RETRY_SECONDS = 60.0


class LazyModel(Generic[Model]):
    """A model that `load(may_download)` makes when it is first needed.

    Only the first attempt waits for the network. After a failure, calls look in the local cache
    and a thread retries the download, so an offline robot's loop is not stalled again and again.
    """

    def __init__(self, load: Callable[[bool], Model]) -> None:
        self._load = load
        self._models: dict[int, Model] = {}
        # Keyed by process, because a forked child inherits locks and thread pools in any state.
        self._locks: dict[int, threading.Lock] = {}
        self._next_download: float | None = None

    def get(self) -> Model:
        pid = os.getpid()
        if pid not in self._models:
            with self._locks.setdefault(pid, threading.Lock()):
                if pid not in self._models:
                    self._models[pid] = self._attempt()
        return self._models[pid]

    def _attempt(self) -> Model:
        first = self._next_download is None
        try:
            return self._load(first)
        except EmbeddingError:
            if time.monotonic() >= (self._next_download or 0):
                self._next_download = time.monotonic() + DOWNLOAD_RETRY_SECONDS
                if not first:
                    threading.Thread(target=self._download, daemon=True).start()
            raise

    def _download(self) -> None:
        try:
            self._models.setdefault(os.getpid(), self._load(True))
        except EmbeddingError:
            return  # The caller has been told, and a later call tries again.
