import os
import subprocess
import sys
import threading

import pytest

from robotmem.embedding.onnx import REPOSITORY, TOKENIZER, WEIGHTS, cached
from tests.embedding.hub import Hub
from tests.machines.processes import PATIENCE_SECONDS


@pytest.fixture
def model_folder(tmp_path):
    """The default model as a user would copy it."""
    folder = tmp_path / "my model"
    (folder / WEIGHTS).parent.mkdir(parents=True)
    for name in (WEIGHTS, TOKENIZER):
        (folder / name).symlink_to(cached(name))
    return folder


@pytest.fixture
def hub():
    """It has no models."""
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.fixture
def cold_cache(hub, tmp_path, monkeypatch):
    """The empty cache of new processes. Only the hub has the default model."""
    hub.offer(REPOSITORY)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def start_python(hub):
    """Starts code in a new process whose model hub is `hub`."""
    started = []

    def start(code, *arguments, stderr=None, **variables):
        left_out = ("HF_HUB_OFFLINE", "ORT_DISABLE_TELEMETRY", "HF_TOKEN")
        inherited = {name: value for name, value in os.environ.items() if name not in left_out}
        ours = {
            "HF_ENDPOINT": hub.url,
            "no_proxy": "127.0.0.1",
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
        }
        started.append(
            subprocess.Popen(
                [sys.executable, "-u", "-c", code, *arguments],
                env=inherited | ours | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
            )
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run_python(start_python):
    """Runs such a process to its end, and returns what it prints."""

    def run(code, *arguments, **variables):
        process = start_python(code, *arguments, **variables)
        printed, _ = process.communicate(timeout=3 * PATIENCE_SECONDS)
        assert process.returncode == 0
        return printed.strip()

    return run
