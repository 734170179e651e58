"""Starting and stopping the viewer."""

import os
import socket
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import uvicorn

from robotmem.core.documents import refusal
from robotmem.core.errors import ValidationError
from robotmem.embedding.choice import EmbedderChoice
from robotmem.memory import PathLike
from robotmem.viewer.app import create_app
from robotmem.viewer.guard import Guard
from robotmem.viewer.handles import Handles
from robotmem.viewer.warming import warm

_LOOPBACK = "127.0.0.1"
_GRACE_SECONDS = 3


def serve(
    db: PathLike | None = None,
    *,
    collection: str = "default",
    embedder: EmbedderChoice = "default",
    port: int = 0,
    open_browser: bool = True,
    read_only: bool = False,
) -> None:
    """Prints the page's address, and serves it until Ctrl-C. Port 0 is any free one."""
    viewer = serving(
        db,
        collection=collection,
        embedder=embedder,
        port=port,
        open_browser=open_browser,
        read_only=read_only,
    )
    with suppress(KeyboardInterrupt), viewer as address:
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
    """Serves the page from a thread while the `with` block runs. Gives the page's address."""
    with (
        _listener(port) as listener,
        closing(Handles(db, collection, embedder, read_only)) as store,
    ):
        guard = Guard(store.lull.watching(create_app(store)))
        origin = f"http://{_LOOPBACK}:{listener.getsockname()[1]}"
        # An access log would hold the token, and the caller's logging is not ours to configure.
        server = uvicorn.Server(
            uvicorn.Config(
                guard,
                access_log=False,
                log_config=None,
                lifespan="off",
                ws="none",
                proxy_headers=False,
                timeout_graceful_shutdown=_GRACE_SECONDS,
            )
        )
        answering = threading.Thread(target=server.run, args=([listener],), daemon=True)
        warming = threading.Thread(target=warm, args=(store,), daemon=True)
        answering.start()
        warming.start()
        try:
            if open_browser:
                # With some browsers this call returns only when they are closed.
                entrance = origin + guard.one_time_path()
                threading.Thread(target=webbrowser.open, args=(entrance,), daemon=True).start()
            yield origin + guard.path
        finally:
            server.should_exit = True
            answering.join()
            store.close()
            warming.join(_GRACE_SECONDS)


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
