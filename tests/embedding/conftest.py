import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub
import pytest

from robotmem.embedding.onnx import REPOSITORY, TOKENIZER, WEIGHTS, OnnxEmbedder


@pytest.fixture
def model_folder(tmp_path):
    """The default model as a user would copy it."""
    OnnxEmbedder().embed(["Fetches the model if it is not cached."])
    folder = tmp_path / "my model"
    (folder / WEIGHTS).parent.mkdir(parents=True)
    for name in (WEIGHTS, TOKENIZER):
        (folder / name).symlink_to(huggingface_hub.try_to_load_from_cache(REPOSITORY, name))
    return folder


@pytest.fixture
def empty_hub():
    """A model hub on this machine that has no models. `paths` lists what it was asked for."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.paths.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def run_python(empty_hub):
    """Runs code in a new process whose model hub is `empty_hub`, and returns what it prints."""

    def run(code, **variables):
        left_out = ("HF_HUB_OFFLINE", "ORT_DISABLE_TELEMETRY")
        inherited = {name: value for name, value in os.environ.items() if name not in left_out}
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{empty_hub.server_port}", "no_proxy": "127.0.0.1"}
        done = subprocess.run(
            [sys.executable, "-c", code],
            env=inherited | hub | variables,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
