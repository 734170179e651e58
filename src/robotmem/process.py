"""All that touches the host process: its forks, exit and children, and what our commands set.

Importing this installs nothing. Each hook is installed when it is first needed, and
docs/process.md lists them for users. A library must not do what the last section does.

Private: any release may change it.
"""

import atexit
import gc
import os
import signal
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from importlib import import_module
from threading import RLock, get_ident
from typing import Any, TypeAlias

# Long enough for short calls to drain. A fork that waits for a long one must not stall recalls.
_MAKE_WAY_SECONDS = 0.05
_POLL_SECONDS = 0.001
# Starting a command makes about half as many objects, and next to no garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000
_USUAL_THRESHOLDS = gc.get_threshold()

_Hook: TypeAlias = Callable[[], object]


# Forks


class _ForkGate:
    """`with` it, a thread keeps other threads from forking. It may be entered again inside.

    SQLite keeps a table of its file locks in each process. A child inherits the table without the
    locks, so even a new connection there would be unsafe. A fork therefore waits for calls in
    flight, and the parent closes its connections first. Both sides open new ones when they need
    them. As no call is in flight, the child also inherits every lock of ours released.

    Each thread has a lock, and a fork takes them all. `__enter__` and `__exit__` are the lock's
    own, because Ctrl-C can cut short a method that is written in Python, and not one in C.
    """

    def __init__(self) -> None:
        self._holders: weakref.WeakSet[Any] = weakref.WeakSet()
        self._locks: dict[int, Any] = {}
        self._joining = RLock()
        self._forking: set[int] = set()

    @property
    def __enter__(self) -> Any:
        if self._forking:
            self.make_way(_MAKE_WAY_SECONDS)
        return (self._locks.get(get_ident()) or self._own_lock()).__enter__

    @property
    def __exit__(self) -> Any:
        return (self._locks.get(get_ident()) or self._own_lock()).__exit__

    def is_in_a_call(self) -> bool:
        """As a signal handler may find its thread. What it waits for may then be waiting for it."""
        return bool((self._locks.get(get_ident()) or self._own_lock())._is_owned())

    def is_held(self) -> bool:
        """Whether this thread is in a call, or in a fork."""
        return get_ident() in self._forking or self.is_in_a_call()

    def disconnect_before_fork(self, holder: Any) -> None:
        """Its `disconnect` is called then."""
        _install_fork_hooks()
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
        _install_fork_hooks()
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


no_fork = _ForkGate()
_hooks: dict[str, list[_Hook]] = {
    "before": [no_fork.before_fork],
    "after_in_parent": [no_fork.after_fork_in_parent],
    "after_in_child": [no_fork.after_fork_in_child],
}


def at_fork(**hooks: _Hook) -> None:
    """Adds to what a fork does once `no_fork` has been used. Each hook must bear repeating.

    It is called as `os.register_at_fork` is, but installs nothing, so it may be called on import.
    """
    for moment, hook in hooks.items():
        _hooks[moment].append(hook)


@cache
def _install_fork_hooks() -> None:
    if not hasattr(os, "register_at_fork"):
        return
    # The last hook to be installed runs first. Ours must run before those of these two take their
    # locks, or it would wait for ever on a call that logs or uses a thread pool.
    for module in ("logging", "concurrent.futures.thread"):
        with suppress(RuntimeError):  # The second cannot be imported while Python exits.
            import_module(module)
    # Twice, since Python drops a hook that Ctrl-C interrupts, and forks all the same.
    for _ in range(2):
        os.register_at_fork(**{moment: partial(_run, moment) for moment in _hooks})


def _run(moment: str) -> None:
    for hook in reversed(_hooks[moment]) if moment == "before" else _hooks[moment]:
        hook()


# Exit


def at_any_exit(hook: _Hook) -> _Hook:
    """Runs `hook` when this process exits, even as a worker of multiprocessing, but in no fork.

    The last runs first. Returns a function that cancels it.
    """
    from multiprocessing import util  # Importing it installs its own exit hook.

    return util.Finalize(None, hook, exitpriority=0).cancel


def is_exiting() -> bool:
    """Whether the hooks of `at_any_exit` have begun to run."""
    tell = getattr(sys.modules.get("multiprocessing.util"), "is_exiting", None)
    return bool(tell and tell())


# Children that outlive the program

# It imports nothing of ours until it is asked for something, or the program is gone.
_SURVIVOR = """import sys; sys.path[:] = sys.argv[1:]  # robotmem's writer
import pickle; from multiprocessing.connection import Connection
program = Connection(0); work = program.recv_bytes(); program.poll(None)
pickle.loads(work)(program)"""


class Survivor:
    """A child that runs `work(connection)`, and can finish it when the program is gone."""

    def __init__(self, work: Callable[[Any], None], file: int) -> None:
        """Call it under `no_fork`, from a thread of ours. The child holds `file` open."""
        import subprocess
        from multiprocessing.connection import Pipe

        # A service manager signals all processes at once. The child inherits this thread's mask,
        # so it is deaf from its first instruction.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGHUP, signal.SIGINT, signal.SIGTERM})
        self.is_awake = False
        self._connection, other_end = Pipe()
        with other_end:
            self._connection.send(work)
            self._process = subprocess.Popen(
                [sys.executable, "-c", _SURVIVOR, *map(str, sys.path)],
                stdin=other_end.fileno(),
                stdout=subprocess.DEVNULL,
                pass_fds=[file],
                start_new_session=True,  # The terminal's signals are for the program.
            )

    def ask(self, request: object) -> Any:
        self.is_awake = True
        self._connection.send(request)
        return self._connection.recv()

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def stop(self) -> None:
        """`work` is sent None, if it has begun."""
        if self.is_awake and not self.has_ended():
            with suppress(OSError):
                self._connection.send(None)
        else:
            self._process.kill()
        self._process.wait()
        with no_fork:
            self.disown()

    def disown(self) -> None:
        """Closes this process's end. A fork of the program must, and leave the child alone."""
        self._connection.close()
        self._process.returncode = self._process.returncode or 0


# The environment


@contextmanager
def without_onnx_telemetry() -> Iterator[None]:
    """Around the import of onnxruntime, which reads a variable then, and else reports to its maker.

    `os.environ` never shows it, and it is gone afterwards. A value of the user's own is kept.
    """
    name = "ORT_DISABLE_TELEMETRY"
    if name not in os.environ:
        os.putenv(name, "1")
    try:
        yield
    finally:
        if name not in os.environ:
            os.unsetenv(name)


# Our own commands


def own_the_process() -> None:
    """For `robotmem` and `mia`. Call it before numpy and pydantic are imported."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Else Python takes every module apart on its way out. Stores and files are closed by then.
    atexit.register(gc.freeze)
    # A thread for each core would be started, and spin, for products that one does as quickly.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # To look for plugins, pydantic reads the metadata of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")


def settle_for_long() -> None:
    """A server's garbage is few objects, but each failed request leaves its whole body in them."""
    if gc.get_threshold()[0] == _OBJECTS_BETWEEN_COLLECTIONS:
        gc.freeze()
        gc.set_threshold(*_USUAL_THRESHOLDS)


def close_when_stopped(close: _Hook) -> None:
    """For a server whose threads would keep an exception from ever ending it."""

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        close()
        signal.raise_signal(number)

    signal.signal(signal.SIGINT, stop)
    signal.signal(signal.SIGTERM, stop)
