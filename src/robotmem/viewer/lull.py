"""The pauses between a page's calls, for work that must not slow them."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Longer than the gaps between the calls of one view.
_SECONDS = 0.4


class Lull:
    def __init__(self) -> None:
        self._stirred = threading.Condition()
        self._calls = 0
        self._is_over = False

    @contextmanager
    def call(self) -> Iterator[None]:
        self._count(1)
        try:
            yield
        finally:
            self._count(-1)

    def wait(self) -> None:
        with self._stirred:
            while not self._is_over and (self._stirred.wait(_SECONDS) or self._calls):
                pass

    def close(self) -> None:
        self._is_over = True
        self._count(0)

    def _count(self, more: int) -> None:
        with self._stirred:
            self._calls += more
            self._stirred.notify_all()
