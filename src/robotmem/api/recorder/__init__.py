"""Recording from a control loop, which cannot wait for a disk or a model.

A call is turned into bytes, so that the loop may go on changing its arrays and dicts. `backlog`
queues them, `spool` keeps a copy that outlasts the program, and `writer` commits them.

Private: get a recorder from `RobotMemory.recorder`.
"""

import pickle
import weakref
from collections.abc import Callable, Mapping
from operator import methodcaller
from typing import TYPE_CHECKING

from robotmem.api.recorder.backlog import Backlog
from robotmem.api.recorder.spool import frozen
from robotmem.api.recording import Recording
from robotmem.calls.runtime import Runtime
from robotmem.core import inputs

if TYPE_CHECKING:
    from robotmem.api.memory import RobotMemory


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

    def _store(self) -> "RobotMemory":
        return self._memory

    def _start(self, opening: inputs.Opening) -> str:
        self._backlog.put(inputs.Opening, self._now(), pickle.dumps(opening))
        return opening.session_id

    def _record(self, kind: type[inputs.Input], scope: Mapping[str, object]) -> None:
        self._backlog.put(kind, self._now(), frozen(kind, inputs.given(scope)))
        self._backlog.raise_refusals()

    def _end(self, closing: inputs.Closing) -> None:
        self._backlog.put(inputs.Closing, self._now(), pickle.dumps(closing))
        self._backlog.raise_refusals()
