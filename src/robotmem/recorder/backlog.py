"""The bounded queue, and the thread that empties it."""

import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from multiprocessing import util

from robotmem.core import inputs
from robotmem.core.errors import (
    EmbeddingError,
    NotFoundError,
    RobotMemError,
    StorageError,
    ValidationError,
)
from robotmem.recorder.entries import Batch, Queued
from robotmem.recorder.writer import BatchWriter
from robotmem.runtime import Runtime

QUEUE_BYTES = 256 << 20
_BATCH_BYTES = 16 << 20
_FIRST_BATCH, _LARGEST_BATCH = 32, 256
# Other writers wait for a transaction, so one that takes longer makes the next smaller.
_LONG_TRANSACTION_SECONDS = 1.0
_GATHER_SECONDS = 0.05
_RETRY_SECONDS = 0.5

_running: set["Backlog"] = set()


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
        # Re-entrant, so that a signal handler may flush.
        self._lock = threading.RLock()
        self._progress = threading.Condition(self._lock)
        self._hurry = threading.Condition(self._lock)
        self._queue: deque[Queued] = deque()
        self._origin = uuid.uuid4()
        self._bytes = self._waiting = self._attempts = self._refusals = 0
        # How many entries have left the queue, and how many had entered it at the last attempt.
        self._done = self._due = 0
        self._first_refusal: RobotMemError | None = None
        # The last attempt's number and error, if it failed.
        self._failure: tuple[int, Exception] | None = None
        self._thread: threading.Thread | None = None
        self._writer = BatchWriter(self._runtime)

    def __len__(self) -> int:
        return len(self._queue)

    def put(self, entry: Queued) -> None:
        size = len(entry.frozen)
        with self._lock:
            if not self._has_room(size):
                self._wait(lambda: self._has_room(size), "The queue is full, so this one is not.")
            if self._closed:
                raise StorageError("The recorder is closed. Get another from memory.recorder().")
            if self._thread is None:
                self.start()
            self._queue.append(entry)
            self._bytes += size
        if util.is_exiting():
            self.drain()

    def drain(self) -> None:
        if threading.current_thread() is not self._thread:
            with self._lock:
                goal = self._done + len(self._queue)
                self._wait(lambda: self._done >= goal, "Flush again when the store is back.")

    def raise_refusals(self) -> None:
        if self._first_refusal is None:
            return
        with self._lock:
            error, count = self._first_refusal, self._refusals
            self._first_refusal, self._refusals = None, 0
        if error:
            which = "an earlier entry" if count == 1 else f"{count:,} earlier entries. The first"
            raise type(error)(f"The recorder refused {which}: {error} All others are kept.")

    def close(self) -> None:
        with self._lock:
            while self._queue:
                self.drain()
            self._closed = True
            self._hurry.notify()
            thread = self._thread
        if thread and thread is not threading.current_thread():
            thread.join()
        self.raise_refusals()

    def abandon(self) -> None:
        """Closes without waiting. What is queued is still written."""
        self._closed = True

    def start(self) -> None:
        thread = threading.Thread(target=self._run, name="robotmem-recorder", daemon=True)
        self._thread = thread
        thread.start()
        self._runtime.backlogs.add(self)
        _running.add(self)
        # Unlike atexit, this also runs when a child of multiprocessing ends.
        self._at_exit = util.Finalize(None, self._settle, exitpriority=0)

    def _settle(self) -> None:
        self.drain()
        self.raise_refusals()

    def _has_room(self, size: int) -> bool:
        fits = self._bytes + size <= QUEUE_BYTES or not self._queue
        return fits and len(self._queue) < self._capacity

    def _wait(self, is_over: Callable[[], bool], advice: str) -> None:
        """Raises if an attempt that began after this call fails: older news may be stale."""
        began = self._attempts
        self._waiting += 1
        try:
            while not is_over():
                if self._failure and self._failure[0] > began:
                    error = self._failure[1]
                    kind = EmbeddingError if isinstance(error, EmbeddingError) else StorageError
                    raise kind(
                        f"The recorder cannot write: {error} "
                        f"{len(self._queue):,} entries are still queued. {advice}"
                    ) from error
                self._hurry.notify()
                self._progress.wait()
        finally:
            self._waiting -= 1

    def _run(self) -> None:
        limit = _FIRST_BATCH
        while batch := self._next_batch(limit):
            began = time.monotonic()
            try:
                self._writer.write(
                    Batch(self._origin, self._done, batch),
                    caller_waits=self._waiting > 0 or self._closed,
                )
            except (ValidationError, NotFoundError) as refusal:
                limit = max(1, len(batch) // 2)  # Closes in on the bad entry.
                if len(batch) == 1:
                    self._remove(batch, refusal)
            except Exception as error:  # noqa: BLE001 - It is raised to whoever waits.
                self._pause_after(error)
            else:
                self._remove(batch, None)
                was_long = time.monotonic() - began > _LONG_TRANSACTION_SECONDS
                limit = max(1, len(batch) // 2) if was_long else min(2 * limit, _LARGEST_BATCH)
        self._writer.close()
        _running.discard(self)
        if not self._refusals:  # Otherwise they are reported when the store or the process ends.
            self._runtime.backlogs.discard(self)
            self._at_exit.cancel()

    def _next_batch(self, limit: int) -> list[Queued]:
        """Polls, since waking a thread would cost each call more than all else that it does."""
        with self._lock:
            if not (self._done < self._due or self._waiting or self._closed):
                self._hurry.wait(_GATHER_SECONDS)
            while not (self._queue or self._closed):
                self._hurry.wait(_GATHER_SECONDS)
            self._attempts += 1
            self._due = self._done + len(self._queue)
            oldest = list(islice(self._queue, limit))
        size = 0
        for place, entry in enumerate(oldest):
            size += len(entry.frozen)
            if entry.kind is inputs.Closing or size > _BATCH_BYTES:
                return oldest[: max(1, place)]
        return oldest

    def _remove(self, batch: list[Queued], refusal: RobotMemError | None) -> None:
        with self._lock:
            for _ in batch:
                self._bytes -= len(self._queue.popleft().frozen)
            self._done += len(batch)
            self._failure = None
            if refusal:
                self._first_refusal = self._first_refusal or refusal
                self._refusals += 1
            self._progress.notify_all()

    def _pause_after(self, error: Exception) -> None:
        with self._lock:
            self._failure = self._attempts, error
            self._progress.notify_all()
            self._hurry.wait(_RETRY_SECONDS)


def _before_fork() -> None:
    """The child may record into a session whose start is still queued here."""
    for backlog in list(_running):
        with suppress(RobotMemError):  # The entries stay queued, and the next flush raises.
            backlog.drain()


# Finalising the parent's process handle or socket is not a child's business.
_inherited: list[BatchWriter] = []


def _after_fork_in_child() -> None:
    for backlog in _running:
        _inherited.append(backlog._writer)
        backlog._begin_empty()
    _running.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
