"""Recording from a control loop, which cannot wait for a disk or a model.

A call is turned into bytes, so that the loop may go on changing its arrays and dicts. `Backlog`
queues them, and `writer` keeps a copy that outlasts the program, and commits them.

A signal handler may record, flush, close or raise between any two instructions of a caller. So
callers hold no lock, and change what they share with the thread in single steps: they append an
entry, set a flag, or post a request. All else is the thread's, where no handler runs.

Private: get a recorder from `RobotMemory.recorder`.
"""

import itertools
import math
import os
import pickle
import threading
import time
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from operator import methodcaller
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, TypeAlias

from robotmem.api.recorder.writer import RETRY_SECONDS, Batches, Destination, Queued, Writer, frozen
from robotmem.api.recording import Recording
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs
from robotmem.core.errors import EmbeddingError, RobotMemError, StorageError
from robotmem.process import at_any_exit, at_fork, is_exiting, no_fork

if TYPE_CHECKING:
    from robotmem.api.memory import RobotMemory

_QUEUE_BYTES = 256 << 20
# How long a caller who must not wait for ever lets the writer go without finishing a batch.
_STALL_SECONDS = 10.0
_GATHER_SECONDS = 0.05
_CLOSED = "The recorder is closed. Get another from memory.recorder()."

# It is answered with how the next attempt went: older news may be stale.
_Request: TypeAlias = SimpleQueue[Exception | None]

_running: set["Backlog"] = set()


class Recorder(Recording[str, None, None, None, None]):
    """The recording calls of `RobotMemory`, queued. Each entry keeps the time of its call.

    `start_session` returns the session's id, and the other calls return nothing.

    Entries are durable once `flush` or `close` returns, or the `with` block ends. A call waits
    only if the queue is full. An entry that is refused later is reported, once, by the next
    call that records, or by `flush` or `close`, whose own work is still done.
    """

    def __init__(self, memory: "RobotMemory", runtime: Runtime, capacity: int) -> None:
        self._capacity = inputs.Queue.parse(capacity=capacity).capacity
        self._memory = memory
        self._now = runtime.now
        # A store that is closed or read-only says so now, and not from the queue.
        (runtime.store.read if runtime.store.writable else runtime.store.write)(lambda _: None)
        self._backlog = Backlog(memory, runtime, self._capacity)
        weakref.finalize(self, self._backlog.abandon).atexit = False
        self._backlog.prepare()

    def __repr__(self) -> str:
        return f"Recorder({self._memory!r}, pending={self.pending})"

    def __enter__(self) -> "Recorder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Callable[..., "Recorder"], tuple["RobotMemory"]]:
        """A copy has a queue of its own, and finds the sessions that this one has started."""
        self._backlog.drain()
        return methodcaller("recorder", self._capacity), (self._memory,)

    def __deepcopy__(self, memo: object) -> "Recorder":
        """Gymnasium copies a wrapper's arguments freely, and each copy would wait for the queue."""
        return self

    @property
    def memory(self) -> "RobotMemory":
        """The `RobotMemory` that it writes to."""
        return self._memory

    @property
    def pending(self) -> int:
        """How many entries are not durable yet."""
        return len(self._backlog)

    def flush(self) -> None:
        """Returns once all earlier entries are durable. If the store fails, they stay queued."""
        self._backlog.drain()
        self._backlog.raise_refusals()

    def close(self) -> None:
        """Flushes and stops. If the store fails, the recorder stays open with its entries."""
        self._backlog.close()

    def _start(self, opening: inputs.Opening) -> str:
        self._backlog.put(inputs.Opening, self._now(), pickle.dumps(opening))
        return opening.session_id

    def _record(self, kind: type[inputs.Input], scope: Mapping[str, object]) -> None:
        self._backlog.put(kind, self._now(), frozen(kind, inputs.given(scope)))
        self._backlog.raise_refusals()

    def _end(self, closing: inputs.Closing) -> None:
        self._backlog.put(inputs.Closing, self._now(), pickle.dumps(closing))
        self._backlog.raise_refusals()


class Backlog:
    """The bounded queue, and the thread that hands it to the writer.

    An entry leaves the queue only once it is committed, or refused for a fault of its own.
    The thread holds `owner`, so that the store is not collected and closed under it.
    """

    def __init__(self, owner: object, runtime: Runtime, capacity: int) -> None:
        self._owner = owner
        self._runtime = runtime
        self._capacity = capacity
        self._destination = Destination(runtime)
        self._closed = False
        self._begin_empty()

    def _begin_empty(self) -> None:
        self._batches = Batches([])
        self._queue = self._batches.queue
        self._numbers = itertools.count()
        self._bytes_in = 0
        self._requests: SimpleQueue[_Request] = SimpleQueue()
        self._writer = Writer(self._runtime, self._destination, self._batches)
        self._claim = threading.Lock()
        self._thread: int | None = None
        self._started = self._is_ready = self._ended = False
        self._pid = os.getpid()

    def __len__(self) -> int:
        return 0 if self._ended else len(self._queue)

    def prepare(self) -> None:
        """Waits until there is a writer to take entries. A forked child needs one of its own."""
        if not self._is_ready or self._pid != os.getpid():
            self._wait(lambda: self._is_ready, "Try again.")

    def put(self, kind: type[inputs.Input], at: int, body: bytes) -> None:
        if self._closed:
            raise StorageError(_CLOSED)
        self.prepare()
        size = len(body)
        if not self._has_room(size):
            self._wait(partial(self._has_room, size), "The queue is full, so this one is not.")
        self._bytes_in += size
        self._queue.append(entry := Queued(next(self._numbers), self._bytes_in, kind, at, body))
        if spooling := self._writer.spooling:
            spooling.add(entry)
        if self._closed:  # It was closed during this call, and the thread may have missed this.
            self._wait(partial(self._has_left, entry), "Close again when the store is back.")
            if not self._has_left(entry):
                raise StorageError(_CLOSED)
        if is_exiting():
            self.drain()

    def drain(self) -> None:
        self.leave_the_parent()
        for last in self._queue[-1:]:
            self._wait(partial(self._has_left, last), "Flush again when the store is back.")

    def raise_refusals(self) -> None:
        if self._batches.refusals and (error := self._batches.take_refusals()):
            raise error

    def close(self) -> None:
        self.drain()
        self._closed = True
        self._wait(lambda: not self._started, "Close again when the store is back.")
        self.raise_refusals()

    def abandon(self) -> None:
        """Closes without waiting. What is queued is still written."""
        self._closed = True

    def leave_the_parent(self) -> None:
        """A forked child begins with no entries, no thread and no writer."""
        if self._pid != os.getpid():
            self._writer.disown()
            _running.discard(self)
            self._begin_empty()

    def _settle(self) -> None:
        self.drain()
        self._wait(lambda: not self._writer.spooling, "The writer goes on trying.")
        self.raise_refusals()

    def _has_left(self, entry: Queued) -> bool:
        return not any(queued is entry for queued in reversed(self._queue.copy()))

    def _has_room(self, size: int) -> bool:
        fits = self._bytes_in - self._batches.bytes_out + size <= _QUEUE_BYTES or not self._queue
        return fits and len(self._queue) < self._capacity

    def _wait(self, is_over: Callable[[], bool], advice: str) -> None:
        """Until `is_over`, or the thread has ended. Raises if an attempt fails meanwhile."""
        patience = _STALL_SECONDS if no_fork.is_held() else math.inf

        def is_done() -> bool:
            self.leave_the_parent()
            return self._ended or threading.get_ident() == self._thread or is_over()

        def wait() -> None:
            while not is_done():
                if not self._started:
                    threading.Thread(None, self._run, "robotmem-recorder", daemon=True).start()
                    self._started = True
                error = self._next_attempt(is_done, time.monotonic() + patience)
                if error and not is_done():
                    kind = EmbeddingError if isinstance(error, EmbeddingError) else StorageError
                    raise kind(
                        f"The recorder cannot write: {error} "
                        f"{len(self._queue):,} entries are still queued. {advice}"
                    ) from error

        if not is_done():
            no_fork.let_others_work(wait)

    def _next_attempt(self, is_done: Callable[[], bool], deadline: float) -> Exception | None:
        request: _Request = SimpleQueue()
        self._requests.put(request)
        while time.monotonic() < deadline:
            with suppress(Empty):
                return request.get(timeout=_GATHER_SECONDS)
            if is_done():
                return None
        if no_fork.is_in_a_call():
            return StorageError("the call that this one interrupted holds the store.")
        return StorageError("its store does not answer.")

    # The thread

    def _run(self) -> None:
        if not self._claim.acquire(blocking=False):  # An interrupted call had started one.
            return
        self._thread, self._started = threading.get_ident(), True
        with no_fork:  # A child must find all of this done, or none.
            self._runtime.backlogs.add(self)
            _running.add(self)
            cancel_settling = at_any_exit(self._settle)
            self._writer.start()
        self._is_ready = True
        batches, pause, awaited = self._batches, _GATHER_SECONDS, 0
        while True:
            requests = self._gather(pause)
            if self._closed and not self._queue:
                break
            due = batches.entered()
            awaited = due if requests else awaited
            error = self._writer.write_next(caller_waits=batches.done < awaited or self._closed)
            if is_exiting() and not self._queue:  # From now on, each call waits for its commit.
                self._writer.close()
            for request in requests:
                request.put(error)
            pause = RETRY_SECONDS if error else 0 if batches.done < due else _GATHER_SECONDS
        self._writer.close()
        _running.discard(self)
        if not batches.refusals:  # Otherwise they are reported when the store or the process ends.
            self._runtime.backlogs.discard(self)
            cancel_settling()
        self._ended = True
        for request in requests + self._gather(0):
            request.put(None)

    def _gather(self, seconds: float) -> list[_Request]:
        """Polls, since waking a thread would cost each call more than all else that it does."""
        requests: list[_Request] = []
        with suppress(Empty):
            while True:
                requests.append(self._requests.get(timeout=0 if requests else seconds))
        return requests


def _before_fork() -> None:
    """The child may record into a session whose start is still queued here."""
    for backlog in list(_running):
        with suppress(RobotMemError):  # The entries stay queued, and the next flush raises.
            backlog.drain()


def _after_fork_in_child() -> None:
    for backlog in list(_running):
        backlog.leave_the_parent()


at_fork(before=_before_fork, after_in_child=_after_fork_in_child)
