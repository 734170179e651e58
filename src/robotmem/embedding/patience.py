"""How long a caller waits for a model that has to be downloaded. The outermost block decides.

Outside any block, a call waits as it does in `patiently()`.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, Protocol


class Listener(Protocol):
    stopped: bool

    def model_arrived(self) -> None: ...


class Patience(NamedTuple):
    # Who went on without the model, and wants to hear of it.
    hurried: Listener | None = None
    # When a caller began who has time for a download of its own.
    patient_since: float | None = None


_current: ContextVar[Patience | None] = ContextVar("robotmem_patience", default=None)


def current() -> Patience:
    return _current.get() or Patience()


class briefly:
    """For calls that a control loop makes. It is a class because every recall enters it."""

    def __init__(self, listener: Listener) -> None:
        self._patience = Patience(listener)

    def __enter__(self) -> None:
        self._token = _current.set(_current.get() or self._patience)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


@contextmanager
def patiently(*, anew: bool = False) -> Iterator[None]:
    """Waits while the first download makes progress. With `anew`, it may be a later one."""
    token = _current.set(_current.get() or Patience(None, time.monotonic() if anew else None))
    try:
        yield
    finally:
        _current.reset(token)
