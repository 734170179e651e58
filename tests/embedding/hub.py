"""A model hub on this machine, which serves cached models and misbehaves on request."""

import hashlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from robotmem.embedding.download import cache_folder

_LARGE = 10_000_000
_PIECES = 100


class Hub(ThreadingHTTPServer):
    """`paths` lists what it was asked for.

    `mood` is "well", "refusing", "silent" (no answer), "stalling" (half of each large file) or
    "dropping" (a third of one, and it hangs up). It may change at any time. A large file takes
    `seconds` to send, and `sent` counts the bytes of those.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.paths, self.files, self.mood = [], {}, "well"
        self.repository = self.commit = None
        self.seconds, self.sent, self.has_ranges = 0, 0, True
        self.closing = threading.Event()

    def offer(self, repository):
        snapshot = next((cache_folder(repository) / "snapshots").iterdir())
        self.repository, self.commit = repository, snapshot.name
        files = (file for file in snapshot.rglob("*") if file.is_file())
        self.files = {file.relative_to(snapshot).as_posix(): file.read_bytes() for file in files}
        # A mirror that has other bytes still gives them the right checksum.
        self.tags = {name: hashlib.sha256(data).hexdigest() for name, data in self.files.items()}

    def linger_while(self, mood):
        while self.mood == mood and not self.closing.wait(0.02):
            pass

    def handle_error(self, request, client_address):
        """Clients are meant to hang up."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, self.path.partition("?")[0]
        hub.paths.append(path)
        hub.linger_while("silent")
        name = path.partition("/resolve/")[2].partition("/")[2]
        if hub.mood == "refusing" or hub.closing.is_set():
            self.send_error(503)
        elif name in hub.files:
            self._answer(200, hub.files[name], ETag=f'"{hub.tags[name]}"')
        elif hub.files and path.startswith("/api/") and "additional_chat" not in path:
            self._answer(200, json.dumps(self._listing(path)).encode())
        else:
            missing = "EntryNotFound" if hub.files else "RepoNotFound"
            self._answer(404, b"", **{"X-Error-Code": missing})

    do_HEAD = do_GET

    def _listing(self, path):
        hub = self.server
        if "/tree/" in path:
            return [
                {"type": "file", "path": name, "size": len(data), "oid": hub.tags[name]}
                for name, data in hub.files.items()
            ]
        siblings = [{"rfilename": name, "size": len(data)} for name, data in hub.files.items()]
        for each, (name, data) in zip(siblings, hub.files.items(), strict=True):
            if len(data) > _LARGE:
                each["lfs"] = {"size": len(data), "sha256": hub.tags[name], "pointerSize": 1}
        return {"id": hub.repository, "sha": hub.commit, "siblings": siblings}

    def _answer(self, status, data, **headers):
        hub = self.server
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.has_ranges else 0
        if start:
            status = 206 if start < len(data) else 416
        self.send_response(status)
        headers |= {"Content-Length": len(data[start:]), "X-Repo-Commit": hub.commit or ""}
        for header, value in headers.items():
            self.send_header(header, value)
        self.end_headers()
        if self.command == "GET":
            self._send_slowly(data, start) if len(data) > _LARGE else self.wfile.write(data[start:])

    def _send_slowly(self, data, start):
        hub, step = self.server, len(data) // _PIECES
        for first in range(start, len(data), step):
            if first >= len(data) // 2:
                hub.linger_while("stalling")
            if hub.mood == "dropping" and first - start > len(data) // 3:
                return
            hub.sent += self.wfile.write(data[first : first + step])
            time.sleep(hub.seconds / _PIECES)

    def log_message(self, *_):
        """It would only clutter a failure's report."""
