import json
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from robotmem.mia import TrajectoryMemory
from tests.mia.samples import completion


@pytest.fixture(autouse=True)
def _own_folder_and_variables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("MIA_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def memory(tmp_path):
    return TrajectoryMemory(tmp_path / "memory.jsonl")


class ChatHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(
            {"path": self.path, "headers": self.headers, "body": body, "at": time.monotonic()}
        )
        reply = self.server.replies.pop(0) if self.server.replies else self.server.usual
        reply = reply(body) if callable(reply) else reply
        if reply is None:
            return
        status, content, headers = reply
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    """A chat server on loopback. It gives `replies` in order, and then `usual`.

    A reply is (status, body, headers), `None` to hang up, or a function of the request's body.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), ChatHandler) as server:
        server.requests, server.replies = [], []
        server.usual = completion("1. Search\n2. Answer")
        server.url = f"http://127.0.0.1:{server.server_port}/v1/chat/completions"
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def own_planner(server, monkeypatch):
    """So that no command can reach a server at the default URL."""
    monkeypatch.setenv("MIA_PLANNER_URL", server.url)
