"""`robotmem view`: a local page to search, replay, map and correct a store.

This is its web server: how it starts and stops, the call behind each address, and who may ask.
"""

import inspect
import json
import os
import re
import secrets
import socket
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import pydantic
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from robotmem.api.memory import PathLike
from robotmem.api.viewing import edits, maps, memories, player, sessions
from robotmem.api.viewing.handles import Handles
from robotmem.core.documents import refusal
from robotmem.core.errors import NotFoundError, RobotMemError, ValidationError
from robotmem.core.inputs import explained
from robotmem.core.sessions import PASS_MARK
from robotmem.embedding import EmbedderChoice

__all__ = ["serve", "serving"]

_LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 3
_EDIT = pydantic.TypeAdapter(dict[str, Any])
_STATUSES = {ValidationError: 400, NotFoundError: 404}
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
# Windows may have registered scripts as plain text, which browsers refuse to run.
_SCRIPT = {"Content-Type": "text/javascript; charset=utf-8"}
_refused = partial(PlainTextResponse, status_code=403)


def serve(db: PathLike | None = None, *, open_browser: bool = True, **options: Any) -> None:
    """Prints the page's address, and serves it until Ctrl-C. The options are those of `serving`."""
    with suppress(KeyboardInterrupt), serving(db, open_browser=open_browser, **options) as address:
        print(f"Viewing at {address} (Ctrl-C stops it)", flush=True)
        while True:
            time.sleep(3600)


@contextmanager
def serving(
    db: PathLike | None = None,
    *,
    collection: str = "default",
    embedder: EmbedderChoice = "default",
    port: int = 0,
    open_browser: bool = False,
    read_only: bool = False,
) -> Iterator[str]:
    """Serves the page from a thread while the `with` block runs. Gives the page's address.

    Port 0 is any free one.
    """
    with (
        _listener(port) as listener,
        closing(Handles(db, collection, embedder, read_only)) as store,
    ):
        guard = _Guard(_create_app(store))
        origin = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
        # An access log would hold the token, and the caller's logging is not ours to configure.
        config = uvicorn.Config(
            guard,
            access_log=False,
            log_config=None,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=_GRACE_SECONDS,
        )
        server = uvicorn.Server(config)
        answering = threading.Thread(target=server.run, args=([listener],), daemon=True)
        answering.start()
        try:
            if open_browser:
                # With some browsers this call returns only when they are closed.
                entrance = f"{origin}/{guard.ticket}"
                threading.Thread(target=webbrowser.open, args=(entrance,), daemon=True).start()
            yield origin + guard.path
        finally:
            server.should_exit = True
            answering.join()


def _listener(port: int) -> socket.socket:
    if not isinstance(port, int) or not 0 <= port <= 65535:
        raise refusal(("port",), "a number from 0 to 65535", port)
    try:
        listener = socket.create_server((_LOOPBACK, port))
    except OSError as error:
        raise ValidationError(
            f"port: expected one to listen on, found {port}: {os.strerror(error.errno or 0)}. "
            "Choose another, or 0 for any free one."
        ) from None
    # Otherwise each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _create_app(store: Handles) -> Starlette:
    """The page's files, and at `api/` each public function that takes the `Handles`."""
    app = Starlette()
    for module in (memories, sessions, player, maps, edits):
        method = "POST" if module is edits else "GET"
        for name, call in inspect.getmembers(module, inspect.isfunction):
            if call.__annotations__.get("store") is Handles and not name.startswith("_"):
                app.add_route(f"/api/{name}", _endpoint(store, call), [method])
    # What the page must judge as the server does.
    app.add_route("/rules.js", lambda _: Response(f"export const PASS_MARK = {PASS_MARK};\n"))
    app.mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True))
    return app


def _endpoint(store: Handles, call: Callable[..., Any]) -> Callable[[Request], Any]:
    """The query string or the JSON body gives `call` its keyword arguments."""
    checked = pydantic.validate_call(config={"arbitrary_types_allowed": True})(call)

    async def endpoint(request: Request) -> Response:
        try:
            query, is_edit = request.query_params, request.method == "POST"
            arguments = _EDIT.validate_json(await request.body()) if is_edit else query
            return await run_in_threadpool(lambda: _json(checked(store, **arguments)))
        except pydantic.ValidationError as error:
            return _json({"error": str(explained(error)).removeprefix(": ")}, 400)
        except edits.ConflictError as error:
            return _json({"error": str(error), "conflicts": error.theirs}, 409)
        except RobotMemError as error:
            status = next((n for kind, n in _STATUSES.items() if isinstance(error, kind)), 503)
            return _json({"error": str(error)}, status)

    return endpoint


def _json(value: object, status: int = 200) -> Response:
    # Escaped to ASCII, because a payload's strings may hold lone surrogates.
    return Response(json.dumps(value, allow_nan=False), status, media_type="application/json")


class _Guard:
    """Serves `app` under a secret path. A cookie would also go to every other local port."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._token = secrets.token_urlsafe(24)
        self.path = f"/{self._token}/"
        # It leads to the page once. Other users can read a browser's command line.
        self.ticket: str | None = secrets.token_urlsafe(24)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_script = scope["path"].endswith(".js") and message["status"] == 200
                MutableHeaders(scope=message).update(_HEADERS | (_SCRIPT if is_script else {}))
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
        if self.ticket and _is_same(given, self.ticket):
            self.ticket = None
            return RedirectResponse(self.path)
        if not _is_same(given, self._token):
            return _refused("Open the whole address that `robotmem view` printed, with its token.")
        return self._app if slash else RedirectResponse(self.path)


def _is_same(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())
