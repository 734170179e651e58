"""Making `fork()` safe, with no set-up by the user.

SQLite keeps a table of its file locks in each process. A child inherits the table without the
locks, so even a new connection there would be unsafe. A fork therefore waits for calls in flight,
and the parent closes its connections first. Both sides open new ones when they need them. As no
call is in flight, the child also inherits every lock of ours released.
"""

import os
import threading
import weakref
from typing import Protocol


class HoldsConnections(Protocol):
    def disconnect(self) -> None: ...


class _ForkGate:
    """`with` it, a thread keeps other threads from forking. It may be entered again inside."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._depths: dict[int, int] = {}
        self._forking: set[int] = set()
        self._holders: weakref.WeakSet[HoldsConnections] = weakref.WeakSet()

    def disconnect_before_fork(self, holder: HoldsConnections) -> None:
        with self._changed:
            self._holders.add(holder)

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            while self._forking - {thread} and thread not in self._depths:
                self._changed.wait()
            self._depths[thread] = self._depths.get(thread, 0) + 1

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._depths[thread] -= 1
            if not self._depths[thread]:
                del self._depths[thread]
                if self._forking:
                    self._changed.notify_all()

    def before_fork(self) -> None:
        self._changed.acquire()
        self._forking.add(threading.get_ident())
        self._changed.wait_for(lambda: self._depths.keys() <= self._forking)
        for holder in list(self._holders):
            holder.disconnect()

    def after_fork_in_parent(self) -> None:
        self._forking.discard(threading.get_ident())
        self._changed.notify_all()
        self._changed.release()

    def after_fork_in_child(self) -> None:
        thread = threading.get_ident()
        self._changed = threading.Condition()
        self._depths = {thread: self._depths[thread]} if thread in self._depths else {}
        self._forking = set()


no_fork = _ForkGate()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=no_fork.before_fork,
        after_in_parent=no_fork.after_fork_in_parent,
        after_in_child=no_fork.after_fork_in_child,
    )
