"""A network between a client and the test server, which can fail at a chosen moment."""

import re
import selectors
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit

COMMIT = re.compile(rb"DELETE FROM locks .*COMMIT", re.DOTALL)


class Relay:
    """After `fail(how, at)`, the next message that matches `at` meets one of these fates.

    "request": it is lost, with the connection. "answer": it arrives, and its answer is lost.
    "late": the client's side breaks, and it arrives only at `deliver()`. "down": as "answer", and
    no new connection is accepted.
    """

    def __init__(self, url):
        place = urlsplit(url)
        self._server = place.hostname, place.port or 5432
        self._listener = socket.create_server(("127.0.0.1", 0))
        login, at, _ = place.netloc.rpartition("@")
        near = f"{login}{at}127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = place._replace(netloc=near).geturl() + "&sslmode=disable"
        self.failures = 0
        self._plan = None
        self._is_down = False
        self._delivery = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def fail(self, how, at=COMMIT):
        self._plan = how, at

    def deliver(self):
        self._delivery.set()

    def close(self):
        self.deliver()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=(client,), daemon=True).start()

    def _carry(self, client):
        with (
            suppress(OSError),
            client,
            socket.create_connection(self._server) as server,
            selectors.DefaultSelector() as ready,
        ):
            for end, other in [(client, server), (server, client)]:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ready.register(end, selectors.EVENT_READ, other)
            while not self._is_down:
                for key, _ in ready.select():
                    if not (data := key.fileobj.recv(1 << 16)):
                        return
                    if key.fileobj is client and self._plan and self._plan[1].search(data):
                        self._break(client, server, data)
                        return
                    key.data.sendall(data)

    def _break(self, client, server, data):
        (how, _), self._plan = self._plan, None
        self.failures += 1
        self._is_down = how == "down"
        if how == "late":
            client.shutdown(socket.SHUT_RDWR)
            self._delivery.wait()
        if how != "request":
            server.sendall(data)
            server.recv(1 << 16)
