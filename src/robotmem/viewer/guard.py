"""Who may talk to the viewer, and what its page may do."""

import re
import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, so that an SSH tunnel from another one works.
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Serves `app` under a secret path. A cookie would also go to every other local port."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._token = secrets.token_urlsafe(24)
        self._ticket: str | None = None
        self.path = f"/{self._token}/"

    def one_time_path(self) -> str:
        """Leads to the page once. Other users can read a browser's command line."""
        self._ticket = secrets.token_urlsafe(24)
        return f"/{self._ticket}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._answerer(scope)
        await answer({**scope, "root_path": f"/{self._token}"}, receive, send_with_headers)

    def _answerer(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if not _LOCAL_HOST.fullmatch(host):
            return _refused("Expected the Host 127.0.0.1 or localhost, found another.")
        if headers.get("origin") not in (None, f"http://{host}"):
            return _refused("Expected a request from the viewer's page, found another Origin.")
        given, slash, _ = scope["path"][1:].partition("/")
        if self._ticket and _is_same(given, self._ticket):
            self._ticket = None
            return RedirectResponse(self.path)
        if not _is_same(given, self._token):
            return _refused("Open the whole address that `robotmem view` printed, with its token.")
        return self._app if slash else RedirectResponse(self.path)


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


def _refused(reason: str) -> ASGIApp:
    return PlainTextResponse(reason, 403)
