"""Making `fork()` safe, with no set-up by the user.

SQLite keeps a table of its file locks in each process. A child inherits the table without the
locks, so even a new connection there would be unsafe. A fork therefore waits for calls in flight,
and the parent closes its connections first. Both sides open new ones when they need them. As no
call is in flight, the child also inherits every lock of ours released.
"""

# Fork hooks run in reverse order of import. Ours must run before those of these two take their
# locks, or it would wait for ever on a call that logs or uses a thread pool.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
import weakref
from typing import Protocol

# Long enough for short calls to drain. A fork that waits for a long one must not stall recalls.
_MAKE_WAY_SECONDS = 0.05


class HoldsConnections(Protocol):
    def disconnect(self) -> None: ...


class _ForkGate:
    """`with` it, a thread keeps other threads from forking. It may be entered again inside."""

    def __init__(self) -> None:
        self._holders: weakref.WeakSet[HoldsConnections] = weakref.WeakSet()
        self._depths: dict[int, int] = {}
        self._reset()

    def _reset(self) -> None:
        # `with` takes the plain lock, because Ctrl-C can leave a Condition held.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._forking: set[int] = set()

    def disconnect_before_fork(self, holder: HoldsConnections) -> None:
        with self._lock:
            self._holders.add(holder)

    def make_way(self, seconds: float) -> None:
        """Lets a waiting fork go first. Calls that may be long do so, or it could never happen."""
        thread = threading.get_ident()
        if self._forking and thread not in self._depths:
            with self._lock:
                self._changed.wait_for(lambda: self._forking <= {thread}, seconds)

    def __enter__(self) -> None:
        self.make_way(_MAKE_WAY_SECONDS)
        thread = threading.get_ident()
        with self._lock:
            self._depths[thread] = self._depths[thread] + 1 if thread in self._depths else 1

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        with self._lock:
            self._depths[thread] -= 1
            if not self._depths[thread]:
                del self._depths[thread]
                if self._forking:
                    self._changed.notify_all()

    def before_fork(self) -> None:
        self._lock.acquire()
        self._forking.add(threading.get_ident())
        self._changed.wait_for(lambda: self._depths.keys() <= self._forking)
        for holder in list(self._holders):
            holder.disconnect()

    def after_fork_in_parent(self) -> None:
        self._forking.discard(threading.get_ident())
        self._changed.notify_all()
        self._lock.release()

    def after_fork_in_child(self) -> None:
        thread = threading.get_ident()
        self._depths = {thread: self._depths[thread]} if thread in self._depths else {}
        self._reset()


no_fork = _ForkGate()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.before_fork,
        after_in_parent=no_fork.after_fork_in_parent,
        after_in_child=no_fork.after_fork_in_child,
    )
