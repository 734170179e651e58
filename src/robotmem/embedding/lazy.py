"""Loading a model on first use, once in each process, and fetching it in the background."""

import atexit
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from robotmem.core.errors import EmbeddingError
from robotmem.embedding import patience
from robotmem.embedding.download import WrongFiles
from robotmem.process import no_fork

Model = TypeVar("Model")

BRIEF_WAIT_SECONDS = 3.0
# After the first failure, the second, and so on.
RETRY_SECONDS = (5.0, 15.0, 30.0, 60.0)


class LazyModel(Generic[Model]):
    """What `load` makes of local files. If it fails and there is a `download`, that is tried."""

    def __init__(
        self, load: Callable[[], Model], download: Callable[[], None] | None = None
    ) -> None:
        self._load, self._download = load, download
        # By process, because a forked child has neither the threads nor the pools of its parent.
        self._loaders: dict[int, _Loader[Model]] = {}

    def get(self) -> Model:
        pid = os.getpid()
        if pid not in self._loaders:
            waited = any(loader.attempts for loader in list(self._loaders.values()))
            self._loaders.setdefault(pid, _Loader(self._load, self._download, waited))
        loader = self._loaders[pid]
        return loader.obtain() if loader.model is None else loader.model


class _Attempt:
    def __init__(self, is_first: bool) -> None:
        self.is_first = is_first
        self.brief_until = time.monotonic() + BRIEF_WAIT_SECONDS
        self.done = threading.Event()
        self.ended = self.retry_at = math.inf
        self.problem = EmbeddingError("The model is being downloaded.")

    def wait(self, caller: patience.Patience) -> None:
        if caller.patient_since is not None:
            self.done.wait()
        elif self.is_first:
            self.done.wait(max(self.brief_until - time.monotonic(), 0) if caller.hurried else None)


class _Loader(Generic[Model]):
    def __init__(
        self, load: Callable[[], Model], download: Callable[[], None] | None, parent_waited: bool
    ) -> None:
        self.model: Model | None = None
        self.attempts = 0
        self._load, self._download, self._parent_waited = load, download, parent_waited
        self._latest: _Attempt | None = None
        self._listeners: set[patience.Listener] = set()
        self._lock = threading.RLock()
        self._exiting = False
        atexit.register(self._finish, os.getpid())

    def obtain(self) -> Model:
        caller, attempt, cause = patience.current(), self._latest, ""
        # A download that is under way may have left only some of the files.
        if attempt is None or attempt.done.is_set():
            try:
                return self._loaded()
            except EmbeddingError as error:
                if self._download is None:
                    raise
                cause = f"{error} "
            attempt = self._attempt(self._download, caller.patient_since)
        if caller.hurried:
            self._listeners.add(caller.hurried)
        attempt.wait(caller)
        if self.model is None:
            problem = attempt.problem
            raise type(problem)(cause + str(problem).removeprefix(cause))
        return self.model

    def _loaded(self) -> Model:
        # A child that was forked in the middle of an import could never finish it.
        with no_fork, self._lock:
            if self.model is None:
                self.model = self._load()
            return self.model

    def _attempt(self, download: Callable[[], None], patient_since: float | None) -> _Attempt:
        """The latest attempt, which is a new one if one is due."""
        with self._lock:
            latest = self._latest
            asked_anew = latest and patient_since is not None and latest.ended < patient_since
            if latest and not asked_anew and time.monotonic() < latest.retry_at:
                return latest
            attempt = _Attempt(is_first=not (latest or self._parent_waited))
            self.attempts += 1
            threading.Thread(
                target=self._run, args=(attempt, download), name="robotmem-download", daemon=True
            ).start()
            self._latest = attempt
            return attempt

    def _run(self, attempt: _Attempt, download: Callable[[], None]) -> None:
        pause = RETRY_SECONDS[min(self.attempts, len(RETRY_SECONDS)) - 1]
        try:
            try:
                download()
            except EmbeddingError:
                with suppress(EmbeddingError):  # Another process may have had more luck.
                    self._load_unless_exiting()
                raise
            self._load_unless_exiting()
        except EmbeddingError as error:
            attempt.problem = error
            if isinstance(error, WrongFiles):  # Asking again would bring the same ones.
                pause = math.inf
        finally:
            attempt.ended = time.monotonic()
            attempt.retry_at = attempt.ended + pause
            attempt.done.set()
        with suppress(RuntimeError):  # No thread can start while Python exits.
            self._follow_up(download, pause)

    def _follow_up(self, download: Callable[[], None], pause: float) -> None:
        if self.model is None and math.isfinite(pause):
            time.sleep(pause)
            if self.model is None and self._open_listeners():
                self._attempt(download, None)
        if self.model is not None:
            for listener in self._open_listeners():
                self._listeners.discard(listener)
                listener.model_arrived()

    def _open_listeners(self) -> list[patience.Listener]:
        self._listeners -= {each for each in list(self._listeners) if each.stopped}
        return list(self._listeners)

    def _load_unless_exiting(self) -> None:
        with no_fork, self._lock:
            if not self._exiting:
                self._loaded()

    def _finish(self, pid: int) -> None:
        """Python aborts if it ends while a thread is in native code. A download is not awaited."""
        if pid == os.getpid():
            with self._lock:
                self._exiting = True
