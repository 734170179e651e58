import mimetypes
import queue
import re
import signal
import socket
import subprocess
import sys
import webbrowser
from pathlib import Path

import httpx
import pytest

from robotmem import RobotMemory, StorageError, ValidationError
from robotmem.viewer import serve, serving


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


def test_serve_prints_its_address_and_stops_quietly_on_ctrl_c(memory, db, monkeypatch):
    memory.learn("mugs slip")
    monkeypatch.setenv("ROBOTMEM_DB", db)
    program = (
        "import signal; from robotmem.viewer import serve;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "serve(None, embedder=None, open_browser=False)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as process:
        try:
            address = re.search(r"http://\S+", process.stdout.readline())[0]
            assert "mugs slip" in httpx.get(f"{address}api/search", trust_env=False).text
        finally:
            process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 0


def test_it_listens_on_loopback_only(start, monkeypatch):
    listening = set()
    listen = socket.socket.listen

    def noting(self, *backlog):
        listening.add(self.getsockname())
        listen(self, *backlog)

    monkeypatch.setattr(socket.socket, "listen", noting)
    port = httpx.URL(start()).port
    assert listening == {("127.0.0.1", port)}


def test_the_browser_gets_an_address_that_works_once(start, monkeypatch):
    opened = queue.Queue()
    monkeypatch.setattr(webbrowser, "open", opened.put)
    address = start(open_browser=True)
    entrance = opened.get(timeout=30)
    assert httpx.URL(address).path.strip("/") not in entrance
    assert httpx.get(entrance, follow_redirects=True, trust_env=False).url == address
    assert httpx.get(entrance, trust_env=False).status_code == 403


def test_a_missing_store_is_not_created(tmp_path):
    with pytest.raises(StorageError, match="found no file"):
        serve(tmp_path / "new" / "store.db", open_browser=False)
    assert not (tmp_path / "new").exists()


def test_a_port_in_use_is_named(start):
    port = httpx.URL(start()).port
    with pytest.raises(ValidationError, match=f"found {port}: .*in use"):
        start(port=port)


def test_a_port_out_of_range_is_refused(start):
    with pytest.raises(ValidationError, match="0 to 65535"):
        start(port=70_000)


def test_browsing_leaves_the_file_as_it_was(db):
    with RobotMemory(db, embedder=None) as memory:
        memory.learn("mugs slip")
    before = Path(db).read_bytes()
    with serving(db, embedder=None) as address:
        assert httpx.get(f"{address}api/search?query=mugs", trust_env=False).json()["total"] == 1
    assert Path(db).read_bytes() == before
    assert not Path(f"{db}-wal").exists()


def test_scripts_have_their_type_whatever_the_host_has_registered(start, monkeypatch):
    mimetypes.guess_type("main.js")  # The first use replaces the table.
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    answer = httpx.get(f"{start()}main.js", trust_env=False)
    assert answer.headers["Content-Type"].startswith("text/javascript")
    assert mimetypes.guess_type("main.js")[0] == "text/plain"
