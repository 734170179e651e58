"""Writing the queues on SIGTERM, while the signal stays the program's.

| The program has     | Then                                                                      |
| a handler in Python | It is wrapped, as it may end in `os._exit`: the queues are written first. |
| the default         | The signal is noted. A thread writes the queues, and sends it again.      |
| a relay in C        | As for the default. See `_is_relay`.                                      |
| anything else       | It is left alone. Such a program ends in order, or does not end.          |

A handler in Python cannot stand in for the default. Only the main thread may set one, it does not
run while that thread is in C, and a program that finds it there no longer sees `SIG_DFL`.
"""

import _signal  # type: ignore[import-not-found]
import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection
from functools import partial
from types import FrameType
from typing import Protocol

from robotmem.core.errors import RobotMemError
from robotmem.process import no_fork

_POLL_SECONDS = 0.05
# The handler may be what stops the motors, and the call that it interrupted may hold the store.
_PATIENCE_AMID_A_CALL = 1.0

_IS_SUPPORTED = sys.platform in ("linux", "darwin")
_MASK_BYTES, _SA_SIGINFO, _SA_RESTART, _SA_NODEFER = (
    (128, 4, 1 << 28, 1 << 30) if sys.platform == "linux" else (4, 64, 2, 16)
)

# Every call of a recorder asks, and `signal.getsignal` takes microseconds to look for an enum.
python_handler: Callable[[], object] = partial(_signal.getsignal, int(signal.SIGTERM))


class Queue(Protocol):
    def drain(self, patience: float | None = None) -> None: ...


class _Action(ctypes.Structure):
    """C's `struct sigaction`. Python knows only of the handlers that it has set itself."""

    _fields_ = (
        ("handler", ctypes.c_size_t),
        ("mask", ctypes.c_char * _MASK_BYTES),
        ("flags", ctypes.c_int),
        ("restorer", ctypes.c_size_t),
    )


if _IS_SUPPORTED:
    _libc = ctypes.PyDLL(None)
    # The note needs a handler in C that is safe in any thread, and we ship no C. Called as one,
    # `siginterrupt(signal, info)` clears SA_RESTART from the signal's action. glibc and macOS
    # also remember that, and leave the flag out of the next action that `signal` sets.
    _NOTE = ctypes.cast(_libc.siginterrupt, ctypes.c_void_p).value


def _swap(new: _Action | None = None) -> _Action:
    old = _Action()
    _libc.sigaction(int(signal.SIGTERM), new and ctypes.byref(new), ctypes.byref(old))
    return old


def _is_noted(action: _Action) -> bool:
    return bool(action.handler == _NOTE and not action.flags & _SA_RESTART)


def _is_relay(action: _Action) -> bool:
    """A handler like `faulthandler`'s, which raises the signal again under the action before it.

    That takes SA_NODEFER. It then puts itself back, which wipes out a note, so we stand in front.
    """
    is_foreign = action.handler not in (signal.SIG_DFL, signal.SIG_IGN, _NOTE)
    return is_foreign and bool(action.flags & _SA_NODEFER) and python_handler() == signal.SIG_DFL


def _is_before_a_relay(action: _Action) -> bool:
    """The flag marks it, as a relay that leaves puts back the action that it found."""
    return bool(action.handler == _NOTE and action.flags & _SA_NODEFER)


def _forget_notes() -> None:
    _libc.siginterrupt(int(signal.SIGTERM), 0)


def _replace(expected: int | None, new: _Action) -> None:
    """Gives way to a handler that the program sets at this moment, and drops no signal."""
    if _swap().handler == expected:
        old = _swap(new)
        if old.handler != expected:
            _swap(old)
        elif _is_noted(old):
            os.kill(os.getpid(), signal.SIGTERM)


class _Wrapped:
    def __init__(self, first: Callable[[], None], handler: Callable[..., object]) -> None:
        self._first, self.handler = first, handler

    def __call__(self, number: int, frame: FrameType | None) -> object:
        self._first()
        return self.handler(number, frame)


class Guard:
    """Guards `queues` for as long as there are any. Each step may be interrupted, or repeated."""

    def __init__(self, queues: Collection[Queue], patience: float) -> None:
        self._queues, self._patience = queues, patience
        self._watcher: object = None
        self._relay = _Action()
        # A relay that comes meanwhile takes our note for the default, and keeps it for good.
        self._is_the_default = False
        self.is_ending = False
        self.known_handler = python_handler()

    def update(self) -> None:
        """Call it when `queues` changes, and now and then: the program may set another handler."""
        self.known_handler = python_handler()
        while _IS_SUPPORTED:
            is_needed = bool(self._queues)
            if threading.get_ident() == threading.main_thread().ident:
                self._wrap(is_needed)
            action = _swap()
            if _is_relay(action) or _is_before_a_relay(action):
                if is_needed or self._is_the_default:
                    self._start_watching()
                    if self._step_before_a_relay():
                        os.kill(os.getpid(), signal.SIGTERM)
                else:
                    _replace(_NOTE, self._relay)
            elif not is_needed:
                self._is_the_default &= action.handler not in (signal.SIG_DFL, _NOTE)
                _replace(_NOTE, _Action())
            elif action.handler in (signal.SIG_DFL, _NOTE):
                self._start_watching()
                self._is_the_default = True
                _replace(signal.SIG_DFL, _Action(_NOTE, flags=_SA_SIGINFO | _SA_RESTART))
            if is_needed == bool(self._queues):
                return

    def end_if_signalled(self) -> None:
        if not _IS_SUPPORTED:
            return
        is_relayed = self._step_before_a_relay()
        if is_relayed or _is_noted(_swap()):
            try:
                self.is_ending = True
                self._drain(self._patience)
            finally:
                if is_relayed or not _is_before_a_relay(_swap()) or self._run_the_relay():
                    _forget_notes()
                    _swap(_Action())
                    os.kill(os.getpid(), signal.SIGTERM)
                self.is_ending = False  # The default spares a container's first process.

    def hold_back(self) -> None:
        """A call that returned now would promise an entry that may no longer be written."""
        while self.is_ending:
            time.sleep(_POLL_SECONDS)

    def after_fork_in_child(self) -> None:
        self._watcher, self.is_ending = None, False
        self.update()

    def _step_before_a_relay(self) -> bool:
        """Tells whether it has passed a signal on to our note."""
        action = _swap()
        if not (_is_relay(action) and (self._queues or self._is_the_default)):
            return False
        self._relay = action
        if not self._is_the_default:
            _forget_notes()
        _libc.signal(int(signal.SIGTERM), ctypes.c_void_p(_NOTE))
        return _is_noted(_swap(_Action(_NOTE, flags=_SA_SIGINFO | _SA_RESTART | _SA_NODEFER)))

    def _run_the_relay(self) -> bool:
        """Tells whether the signal came back to us. It is raised in this thread, so as to wait."""
        _forget_notes()
        _swap(self._relay)
        mask = signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
        signal.raise_signal(signal.SIGTERM)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        return self._step_before_a_relay()

    def _wrap(self, is_needed: bool) -> None:
        handler = signal.getsignal(signal.SIGTERM)
        if not callable(handler) or isinstance(handler, _Wrapped) == is_needed:
            return
        # A library in C may have put its own handler in front, which Python would overwrite.
        action = _swap()
        try:
            if isinstance(handler, _Wrapped):
                signal.signal(signal.SIGTERM, handler.handler)
            else:
                signal.signal(signal.SIGTERM, _Wrapped(self._before_handler, handler))
        finally:
            _swap(action)

    def _before_handler(self) -> None:
        self._drain(_PATIENCE_AMID_A_CALL if no_fork.is_in_a_call() else self._patience, False)

    def _drain(self, patience: float, is_last_chance: bool = True) -> None:
        for queue in list(self._queues):
            try:
                queue.drain(patience)
            except RobotMemError as error:
                patience = min(patience, _PATIENCE_AMID_A_CALL)
                if is_last_chance:  # Not `sys.stderr`, whose lock another thread may hold.
                    os.write(2, f"robotmem: entries are lost to SIGTERM. {error}\n".encode())

    def _start_watching(self) -> None:
        if self._watcher is None:
            thread = threading.Thread(target=self._watch, name="robotmem-sigterm", daemon=True)
            thread.start()

    def _watch(self) -> None:
        me = self._watcher = object()
        while self._watcher is me:
            time.sleep(_POLL_SECONDS)
            self.end_if_signalled()
            if not self._may_be_signalled():
                self._watcher = None
                if self._may_be_signalled():  # A recorder began just now, and counts on us.
                    self._watcher = me

    def _may_be_signalled(self) -> bool:
        """A library in C that took over from us will put our handler back when it is done."""
        is_default = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
        return bool(self._queues) or (is_default and _swap().handler != signal.SIG_DFL)
