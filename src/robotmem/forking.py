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
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from threading import RLock, get_ident
from typing import Any, Protocol

# Long enough for short calls to drain. A fork that waits for a long one must not stall recalls.
_MAKE_WAY_SECONDS = 0.05
_POLL_SECONDS = 0.001


class HoldsConnections(Protocol):
    def disconnect(self) -> None: ...


class _ForkGate:
    """`with` it, a thread keeps other threads from forking. It may be entered again inside.

    Each thread has a lock, and a fork takes them all. `__enter__` and `__exit__` are the lock's
    own, because Ctrl-C can cut short a method that is written in Python, and not one in C.
    """

    def __init__(self) -> None:
        self._holders: weakref.WeakSet[HoldsConnections] = weakref.WeakSet()
        self._locks: dict[int, Any] = {}
        self._joining = RLock()
        self._forking: set[int] = set()

    @property
    def __enter__(self) -> Callable[[], object]:
        self.make_way(_MAKE_WAY_SECONDS)
        enter: Callable[[], object] = self._own_lock().__enter__
        return enter

    @property
    def __exit__(self) -> Callable[..., None]:
        leave: Callable[..., None] = self._own_lock().__exit__
        return leave

    def is_in_a_call(self) -> bool:
        """As a signal handler may find its thread. What it waits for may then be waiting for it."""
        return bool(self._own_lock()._is_owned())

    def is_held(self) -> bool:
        """Whether this thread is in a call, or in a fork."""
        return get_ident() in self._forking or self.is_in_a_call()

    def disconnect_before_fork(self, holder: HoldsConnections) -> None:
        with self._joining:
            self._holders.add(holder)

    def make_way(self, seconds: float) -> None:
        """Lets a waiting fork go first. Calls that may be long do so, or it could never happen."""
        if self._forking and not self.is_held():
            deadline = time.monotonic() + seconds
            while self._forking and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)

    def let_others_work(self, wait: Callable[[], None]) -> None:
        """For a signal handler that waits for other threads, which its own fork may hold up."""
        if get_ident() not in self._forking:
            return wait()
        try:
            self.after_fork_in_parent()
            return wait()
        finally:
            self.before_fork()

    def before_fork(self) -> None:
        self._own_lock()
        self._forking.add(get_ident())
        # All or none, so that waiting for a long call holds up no other.
        while not self._take_all():
            self._release_all()
            time.sleep(_POLL_SECONDS)
        for holder in list(self._holders):
            holder.disconnect()

    def after_fork_in_parent(self) -> None:
        self._release_all()
        self._forking.discard(get_ident())

    def after_fork_in_child(self) -> None:
        self._joining = RLock()
        self._locks = {get_ident(): self._own_lock()}
        self._forking = set()

    def _own_lock(self) -> Any:
        if lock := self._locks.get(get_ident()):
            return lock
        with self._joining:
            return self._locks.setdefault(get_ident(), RLock())

    def _others(self) -> dict[int, Any]:
        locks = self._locks.copy()
        locks.pop(get_ident(), None)
        return locks

    def _take_all(self) -> bool:
        return self._joining.acquire(blocking=False) and all(
            lock.acquire(blocking=False) or thread in self._forking
            for thread, lock in self._others().items()
        )

    def _release_all(self) -> None:
        """Asks the locks what was taken, since an interrupt could spoil any note of it."""
        for lock in [*self._others().values(), self._joining]:
            with suppress(RuntimeError):
                while True:
                    lock.release()


def at_fork(**hooks: Callable[[], object]) -> None:
    """Each runs twice, since Python drops a hook that Ctrl-C interrupts and forks all the same."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)
        os.register_at_fork(**hooks)


no_fork = _ForkGate()
at_fork(
    before=no_fork.before_fork,
    after_in_parent=no_fork.after_fork_in_parent,
    after_in_child=no_fork.after_fork_in_child,
)
