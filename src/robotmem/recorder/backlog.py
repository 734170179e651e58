"""The bounded queue, and the thread that empties it.

A signal handler may record, flush, close or raise between any two instructions of a caller. So
callers hold no lock, and change what they share with the thread in single steps: they append an
entry, set a flag, or post a request. All else is the thread's, where no handler runs.
"""

import math
import os
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from multiprocessing import util
from queue import Empty, SimpleQueue
from typing import TypeAlias

from robotmem.core import inputs
from robotmem.core.errors import (
    EmbeddingError,
    NotFoundError,
    RobotMemError,
    StorageError,
    ValidationError,
)
from robotmem.process import at_fork, no_fork
from robotmem.recorder.entries import Batch, Queued
from robotmem.recorder.sigterm import Guard, python_handler
from robotmem.recorder.writer import BatchWriter
from robotmem.runtime import Runtime

QUEUE_BYTES = 256 << 20
# How long a caller who must not wait for ever lets the writer go without finishing a batch.
STALL_SECONDS = 10.0
_BATCH_BYTES = 16 << 20
_FIRST_BATCH, _LARGEST_BATCH = 32, 256
# Other writers wait for a transaction, so one that takes longer makes the next smaller.
_LONG_TRANSACTION_SECONDS = 1.0
_GATHER_SECONDS = 0.05
_RETRY_SECONDS = 0.5
_CLOSED = "The recorder is closed. Get another from memory.recorder()."

# It is answered with how the next attempt went: older news may be stale.
_Request: TypeAlias = SimpleQueue[Exception | None]

_running: set["Backlog"] = set()
_sigterm = Guard(_running, STALL_SECONDS)
# Finalising the parent's process handle or socket is not a child's business.
_inherited: list[BatchWriter] = []


class Backlog:
    """An entry leaves the queue only once it is committed, or refused for a fault of its own.

    The thread holds `owner`, so that the store is not collected and closed under it.
    """

    def __init__(self, owner: object, runtime: Runtime, capacity: int) -> None:
        self._owner = owner
        self._runtime = runtime
        self._capacity = capacity
        self._closed = False
        self._begin_empty()

    def _begin_empty(self) -> None:
        # Each entry has the bytes that had entered with it. A count of those held could drift.
        self._queue: list[tuple[Queued, int]] = []
        self._bytes_in = self._bytes_out = 0
        self._requests: SimpleQueue[_Request] = SimpleQueue()
        self._refusals: list[RobotMemError] = []
        self._origin = uuid.uuid4()
        # How many entries have left the queue, had entered it at the last attempt, and at the
        # last request.
        self._done = self._due = self._awaited = 0
        self._limit = _FIRST_BATCH
        self._writer = BatchWriter(self._runtime)
        self._claim = threading.Lock()
        self._thread: int | None = None
        self._started = self._ended = self._is_prepared = False
        self._pid = os.getpid()

    def __len__(self) -> int:
        return 0 if self._ended else len(self._queue)

    def put(self, entry: Queued) -> None:
        size = len(entry.frozen)
        if self._closed:
            raise StorageError(_CLOSED)
        if not self._is_prepared or python_handler() is not _sigterm.known_handler:
            self.prepare()
        if not self._has_room(size):
            self._wait(partial(self._has_room, size), "The queue is full, so this one is not.")
        self._bytes_in += size
        self._queue.append(place := (entry, self._bytes_in))
        if self._closed:  # It was closed during this call, and the thread may have missed this.
            self._wait(partial(self._has_left, place), "Close again when the store is back.")
            if not self._has_left(place):
                raise StorageError(_CLOSED)
        if _sigterm.is_ending:
            _sigterm.hold_back()
        if util.is_exiting():
            self.drain()

    def drain(self, patience: float | None = None) -> None:
        self._leave_the_parent()
        for last in self._queue[-1:]:
            advice = "Flush again when the store is back."
            self._wait(partial(self._has_left, last), advice, patience)

    def raise_refusals(self) -> None:
        if not self._refusals:
            return
        errors = []
        with suppress(IndexError):
            while True:
                errors.append(self._refusals.pop(0))
        if errors:
            error, count = errors[0], len(errors)
            which = "an earlier entry" if count == 1 else f"{count:,} earlier entries. The first"
            raise type(error)(f"The recorder refused {which}: {error} All others are kept.")

    def close(self) -> None:
        self.drain()
        self._closed = True
        self._wait(lambda: not self._started, "Close again when the store is back.")
        _running.discard(self)
        _sigterm.update()
        self.raise_refusals()

    def abandon(self) -> None:
        """Closes without waiting. What is queued is still written."""
        self._closed = True

    def prepare(self) -> None:
        """An interrupted call may leave this half done, so it can be done again."""
        self._leave_the_parent()
        if not self._started:
            self._runtime.backlogs.add(self)
            _running.add(self)
            # Unlike atexit, this also runs when a child of multiprocessing ends.
            at_exit = util.Finalize(None, self._settle, exitpriority=0)
            name = "robotmem-recorder"
            threading.Thread(target=self._run, args=(at_exit,), name=name, daemon=True).start()
            self._started = True
        _sigterm.update()
        self._is_prepared = True

    def _leave_the_parent(self) -> None:
        """A forked child begins with no entries and no thread."""
        if self._pid != os.getpid():
            _inherited.append(self._writer)
            _running.discard(self)
            self._begin_empty()

    def _settle(self) -> None:
        try:
            _sigterm.end_if_signalled()
            self.drain()
        finally:
            # Threads are about to stop, and nobody would act on a signal that is only noted.
            _running.discard(self)
            _sigterm.update()
        self.raise_refusals()

    def _has_left(self, place: tuple[Queued, int]) -> bool:
        return not any(queued is place for queued in reversed(self._queue.copy()))

    def _has_room(self, size: int) -> bool:
        fits = self._bytes_in - self._bytes_out + size <= QUEUE_BYTES or not self._queue
        return fits and len(self._queue) < self._capacity

    def _wait(
        self, is_over: Callable[[], bool], advice: str, patience: float | None = None
    ) -> None:
        """Until `is_over`, or the thread has ended. Raises if an attempt fails meanwhile."""
        if threading.get_ident() == self._thread:
            return
        stalled = "its store does not answer."
        if no_fork.is_in_a_call():
            stalled = "the call that this one interrupted holds the store."
        if patience is None:
            patience = STALL_SECONDS if no_fork.is_held() else math.inf

        def is_done() -> bool:
            self._leave_the_parent()
            return self._ended or is_over()

        def wait() -> None:
            while not is_done():
                if not self._started:
                    self.prepare()
                error = self._next_attempt(is_done, time.monotonic() + patience, stalled)
                if error and not is_done():
                    kind = EmbeddingError if isinstance(error, EmbeddingError) else StorageError
                    raise kind(
                        f"The recorder cannot write: {error} "
                        f"{len(self._queue):,} entries are still queued. {advice}"
                    ) from error

        if not is_done():
            no_fork.let_others_work(wait)

    def _next_attempt(
        self, is_done: Callable[[], bool], deadline: float, stalled: str
    ) -> Exception | None:
        request: _Request = SimpleQueue()
        self._requests.put(request)
        while time.monotonic() < deadline:
            with suppress(Empty):
                return request.get(timeout=_GATHER_SECONDS)
            if is_done():
                return None
        return StorageError(stalled)

    # The thread

    def _run(self, at_exit: util.Finalize) -> None:
        if not self._claim.acquire(blocking=False):  # An interrupted `prepare` had started one.
            at_exit.cancel()
            if self._ended:
                _running.discard(self)
            return
        self._thread = threading.get_ident()
        pause = _GATHER_SECONDS
        while True:
            requests = self._gather(pause)
            if self._closed and not self._queue:
                break
            error = self._attempt(bool(requests)) if self._queue else None
            for request in requests:
                request.put(error)
            self._is_prepared = False  # The next call looks whether C code has changed SIGTERM.
            pause = _RETRY_SECONDS if error else 0 if self._done < self._due else _GATHER_SECONDS
        self._writer.close()
        _running.discard(self)
        if not self._refusals:  # Otherwise they are reported when the store or the process ends.
            self._runtime.backlogs.discard(self)
            at_exit.cancel()
        _sigterm.update()
        self._ended = True
        for request in requests + self._gather(0):
            request.put(None)

    def _gather(self, seconds: float) -> list[_Request]:
        """Polls, since waking a thread would cost each call more than all else that it does."""
        requests = []
        with suppress(Empty):
            requests.append(self._requests.get(timeout=seconds))
            while True:
                requests.append(self._requests.get_nowait())
        return requests

    def _attempt(self, is_requested: bool) -> Exception | None:
        self._due = self._done + len(self._queue)
        if is_requested:
            self._awaited = self._due
        batch, began = self._next_batch(), time.monotonic()
        try:
            self._writer.write(
                Batch(self._origin, self._done, batch),
                caller_waits=self._done < self._awaited or self._closed,
            )
        except (ValidationError, NotFoundError) as refusal:
            self._limit = max(1, len(batch) // 2)  # Closes in on the bad entry.
            if len(batch) == 1:
                self._refusals.append(refusal)
                self._remove(1)
        except Exception as error:  # noqa: BLE001 - It is raised to whoever waits.
            return error
        else:
            self._remove(len(batch))
            if time.monotonic() - began > _LONG_TRANSACTION_SECONDS:
                self._limit = max(1, len(batch) // 2)
            else:
                self._limit = min(2 * self._limit, _LARGEST_BATCH)
        return None

    def _next_batch(self) -> list[Queued]:
        oldest, size = [entry for entry, _ in self._queue[: self._limit]], 0
        for place, entry in enumerate(oldest):
            size += len(entry.frozen)
            if entry.kind is inputs.Closing or size > _BATCH_BYTES:
                return oldest[: max(1, place)]
        return oldest

    def _remove(self, count: int) -> None:
        self._bytes_out = self._queue[count - 1][1]
        self._done += count
        del self._queue[:count]


def _before_fork() -> None:
    """The child may record into a session whose start is still queued here."""
    for backlog in list(_running):
        with suppress(RobotMemError):  # The entries stay queued, and the next flush raises.
            backlog.drain()
        backlog._is_prepared = False  # A handler may record in the child before our hook has run.


def _after_fork_in_child() -> None:
    for backlog in list(_running):
        backlog._leave_the_parent()
    _sigterm.after_fork_in_child()


at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
