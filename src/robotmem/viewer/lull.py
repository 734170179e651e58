"""The pauses between a page's requests, for work that must not slow them."""

import threading

from starlette.types import ASGIApp, Receive, Scope, Send

# Longer than the gaps between the requests of one view.
_SECONDS = 0.4


class Lull:
    def __init__(self) -> None:
        self._stirred = threading.Condition()
        self._requests = 0
        self._is_over = False

    def watching(self, app: ASGIApp) -> ASGIApp:
        async def watched(scope: Scope, receive: Receive, send: Send) -> None:
            self._count(1)
            try:
                await app(scope, receive, send)
            finally:
                self._count(-1)

        return watched

    def wait(self) -> None:
        with self._stirred:
            while not self._is_over and (self._stirred.wait(_SECONDS) or self._requests):
                pass

    def close(self) -> None:
        self._is_over = True
        self._count(0)

    def _count(self, more: int) -> None:
        with self._stirred:
            self._requests += more
            self._stirred.notify_all()
