"""Programs with an empty cache, and a hub that refuses, stalls, never answers or is slow."""

import importlib.util
import json
import os
import signal
import socket
import subprocess
import time
from contextlib import suppress

import pytest

from robotmem import SentenceTransformerEmbedder
from robotmem.embedding.onnx import REPOSITORY, REVISION, TOKENIZER, WEIGHTS
from tests.machines.processes import PATIENCE_SECONDS

pytestmark = pytest.mark.slow

needs_the_extra = pytest.mark.skipif(
    importlib.util.find_spec("sentence_transformers") is None,
    reason="needs the extra [sentence-transformers]",
)
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals or a terminal")


def program(code, silence=3600, retry=3600):
    """Unless `silence` is given, a call that waits for a stuck download never returns."""
    return f"""
import os, sys, time, warnings
import robotmem
from robotmem.embedding import download
download.SILENCE_SECONDS, download.RETRY_SECONDS = {silence}, ({retry},)
warnings.showwarning = lambda message, *_, **__: print(message)
{code}
"""


LEARN_AND_RECALL = """
memory = robotmem.RobotMemory()
memory.learn("The cup slipped")
print(memory.recall("cup")["mode"])
"""
# From docs/models.md of release 0.1.0.
FIRST_RELEASE = """
from robotmem import RobotMemory, SentenceTransformerEmbedder

model = SentenceTransformerEmbedder("paraphrase-multilingual-MiniLM-L12-v2")
with RobotMemory("chinese.db", embedder=model) as memory:
    memory.learn("相机镜头上有灰尘")
    memory.learn("电池快没电了")
    assert memory.recall("dirty camera")["memories"][0]["content"] == "相机镜头上有灰尘"
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def printed_by(process):
    printed, _ = process.communicate(timeout=3 * PATIENCE_SECONDS)
    assert process.returncode == 0
    return printed


def half_has_arrived(cache, hub):
    half = len(hub.files[WEIGHTS]) // 2
    with suppress(FileNotFoundError):
        return any(file.stat().st_size >= half for file in cache.rglob("*.incomplete"))


def test_a_first_call_waits_while_bytes_arrive_and_prints_nothing(cold_cache, hub, start_python):
    hub.seconds = 3.5
    process = start_python(program(LEARN_AND_RECALL, silence=2), stderr=subprocess.STDOUT)
    assert printed_by(process) == "hybrid\n"
    assert all(f"/resolve/{REVISION}/" in path for path in hub.paths)
    assert not list(cold_cache.rglob("*.incomplete"))


@needs_the_extra
def test_the_example_of_the_first_release_runs_on_a_slow_link(
    cold_cache, hub, run_python, tmp_path
):
    model = SentenceTransformerEmbedder("paraphrase-multilingual-MiniLM-L12-v2")
    with suppress(StopIteration, OSError):
        hub.offer(model.name)
    if "model.safetensors" not in hub.files:
        model.embed(["Fetches the model, which is not cached."])
        hub.offer(model.name)
    needless = ["pytorch_model.bin", "tf_model.h5", "onnx/model.onnx", "openvino/model.bin"]
    hub.files |= dict.fromkeys(needless, b"")
    hub.seconds = 3.5
    assert run_python(f"import os; os.chdir({str(tmp_path)!r})" + FIRST_RELEASE) == ""
    assert not [path for path in hub.paths if path.endswith(tuple(needless))]


def test_mia_waits_too(cold_cache, hub, run_python, tmp_path):
    hub.seconds = 1
    code = """
from robotmem.mia.cli import main
sys.stderr = sys.stdout
main(["memory", "store", '{"question": "Is Oslo bigger than Bergen?", "plan": "Compare"}'])
main(["memory", "search", "Is Rome larger than Milan?"])
"""
    plans = str(tmp_path / "plans.jsonl")
    printed = run_python(program(code), MIA_MEMORY_FILE=plans, MIA_PLANNER_URL=hub.url)
    assert '"found"' in printed
    assert "Until the model is back" not in printed
    assert hub.sent == len(hub.files[WEIGHTS])


@needs_posix
def test_a_terminal_shows_the_progress(cold_cache, hub, start_python):
    hub.mood = "stalling"
    screen, terminal = os.openpty()
    process = start_python(program(LEARN_AND_RECALL), stderr=terminal, TERM="xterm", COLUMNS="100")
    os.close(terminal)
    shown = b""
    while b"% [##########" not in shown:
        shown += os.read(screen, 4096)
    hub.mood = "well"
    with suppress(OSError):
        while os.read(screen, 4096):
            pass
    os.close(screen)
    assert f"Fetching {REPOSITORY}".encode() in shown
    assert printed_by(process) == "hybrid\n"


@pytest.mark.parametrize(
    ("mood", "reason"),
    [("refusing", "503"), ("silent", "nothing arrived"), ("stalling", "nothing arrived")],
)
def test_it_gives_up_goes_on_by_keywords_and_vectors_follow(
    cold_cache, hub, start_python, mood, reason
):
    hub.mood = mood
    code = """
while not memory.get(1)["has_embedding"]:
    time.sleep(0.05)
print(memory.recall("mug")["mode"])
"""
    process = start_python(program(LEARN_AND_RECALL + code, silence=1, retry=0))
    assert reason in process.stdout.readline()
    assert process.stdout.readline() == "bm25_only\n"
    hub.mood = "well"
    assert printed_by(process) == "hybrid\n"


@needs_the_extra
def test_it_gives_up_on_a_named_model_too(cold_cache, hub, run_python):
    hub.mood = "silent"
    printed = run_python(program(LEARN_AND_RECALL, silence=1), ROBOTMEM_MODEL="all-MiniLM-L6-v2")
    assert "nothing arrived" in printed
    assert printed.endswith("bm25_only")


def test_it_gives_up_on_a_name_server_that_never_answers(cold_cache, run_python):
    code = "import socket; socket.getaddrinfo = lambda *_, **__: time.sleep(3600)"
    assert "nothing arrived" in run_python(program(code + LEARN_AND_RECALL, silence=0.2))


@needs_posix
def test_no_later_call_waits_again(cold_cache, hub, run_python):
    hub.mood = "silent"
    code = """
robotmem.learn("The cup slipped")
download.SILENCE_SECONDS = 3600
if not (child := os.fork()):
    print(robotmem.recall("cup")["total"], flush=True)
    os._exit(0)
os.waitpid(child, 0)
print(robotmem.RobotMemory().recall("cup")["total"])
"""
    printed = run_python(program(code, silence=0.3, retry=0)).splitlines()
    assert [line for line in printed if "is not cached" not in line] == ["1", "1"]


@pytest.mark.parametrize("call", ["wait_until_ready()", "reembed('default')"])
def test_some_calls_try_again_at_once(cold_cache, hub, start_python, call):
    hub.mood = "refusing"
    code = f"input(); memory.{call}; print(memory.get(1)['has_embedding'])"
    process = start_python(program(LEARN_AND_RECALL + code))
    assert "503" in process.stdout.readline()
    hub.mood = "well"
    assert process.communicate("\n", 3 * PATIENCE_SECONDS)[0].endswith("True\n")


@needs_posix
@pytest.mark.parametrize("then", ["resumed", "no ranges", "damaged"])
def test_ctrl_c_ends_the_wait_and_the_next_run_goes_on_from_there(
    cold_cache, hub, start_python, run_python, then
):
    hub.mood = "stalling"
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = start_python(program(handler + LEARN_AND_RECALL), stderr=subprocess.DEVNULL)
    eventually(lambda: half_has_arrived(cold_cache, hub))
    process.send_signal(signal.SIGINT)
    assert process.wait(PATIENCE_SECONDS) == -signal.SIGINT
    if then == "damaged":
        next(cold_cache.rglob("*.incomplete")).write_bytes(bytes(1000))
    hub.mood, hub.sent, hub.has_ranges = "well", 0, then != "no ranges"
    assert run_python(program(LEARN_AND_RECALL)) == "hybrid"
    assert (hub.sent < 0.8 * len(hub.files[WEIGHTS])) == (then == "resumed")


def test_a_connection_that_drops_is_taken_up_again(cold_cache, hub, run_python):
    hub.mood = "dropping"
    assert run_python(program(LEARN_AND_RECALL)) == "hybrid"
    assert sum(path.endswith(WEIGHTS) for path in hub.paths) == 3


@needs_posix
def test_threads_and_a_forked_child_share_one_download(cold_cache, hub, start_python):
    hub.mood = "stalling"
    code = """
import threading
memory = robotmem.RobotMemory()
thread = threading.Thread(target=memory.learn, args=("The cup slipped",))
thread.start()
input()
child = os.fork()
os.write(1, b"forked\\n")
assert memory.learn(f"Process {os.getpid()} started")["has_embedding"]
if child:
    thread.join()
    print(os.waitpid(child, 0)[1], memory.count(), memory.stats()["without_embedding"])
"""
    process = start_python(program(code))
    eventually(lambda: half_has_arrived(cold_cache, hub))
    print(file=process.stdin, flush=True)
    assert [process.stdout.readline() for _ in range(2)] == ["forked\n"] * 2
    hub.mood, hub.seconds = "well", 1
    assert process.stdout.readline() == "0 3 0\n"
    assert hub.sent == len(hub.files[WEIGHTS])


def test_processes_that_start_together_all_get_the_model(cold_cache, hub, start_python):
    hub.seconds = 1
    processes = [start_python(program(LEARN_AND_RECALL)) for _ in range(3)]
    assert list(map(printed_by, processes)) == ["hybrid\n"] * 3
    assert not list(cold_cache.rglob("*.incomplete"))


@needs_the_extra
def test_a_name_that_the_hub_does_not_know_is_reported(hub, run_python, tmp_path):
    variables = {"ROBOTMEM_MODEL": "acme/no-such-model", "HF_HUB_CACHE": str(tmp_path)}
    assert "no such model" in run_python(program(LEARN_AND_RECALL), **variables)


def test_offline_mode_asks_no_hub(cold_cache, hub, run_python):
    assert "HF_HUB_OFFLINE" in run_python(program(LEARN_AND_RECALL), HF_HUB_OFFLINE="1")
    assert hub.paths == []


def test_a_closed_port_is_given_up_without_waiting_for_a_stall(cold_cache, run_python):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert "Connect" in run_python(program(LEARN_AND_RECALL), HF_ENDPOINT=address)


def test_the_first_map_does_not_wait_for_the_model(cold_cache, hub, run_python):
    hub.mood = "silent"
    code = """
from robotmem.api.viewing import handles, maps
robotmem.RobotMemory(embedder=None).learn("The cup slipped", {"at": [1, 2]})
store = handles.Handles(None, "default", "default", read_only=True)
print(maps.dots(store, field="at")["count"], flush=True)
os._exit(0)
"""
    assert run_python(program(code)) == "1"


def altered(name, data):
    """Other bytes, which load as well as the right ones."""
    return data + b"\x32\x04mine" if name == WEIGHTS else json.dumps(json.loads(data)).encode()


@pytest.mark.parametrize("name", [WEIGHTS, TOKENIZER])
def test_other_bytes_from_a_mirror_are_refused_and_not_kept(cold_cache, hub, run_python, name):
    right = hub.files[name]
    hub.files[name] = altered(name, right)
    code = "[memory.recall('mug') for _ in range(20)]"
    printed = run_python(program(LEARN_AND_RECALL + code, retry=0))
    assert sum(path.endswith(name) for path in hub.paths) == 1
    assert f"Expected {name} of {REPOSITORY} to have the SHA-256" in printed
    assert f"from {hub.url}" in printed
    assert printed.endswith("bm25_only")
    assert not [*cold_cache.rglob(name), *cold_cache.rglob("*.incomplete")]
    hub.files[name] = right
    assert run_python(program(LEARN_AND_RECALL)) == "hybrid"


@pytest.mark.parametrize("name", [WEIGHTS, TOKENIZER])
def test_other_bytes_in_the_cache_are_refused_and_replaced(cold_cache, hub, run_python, name):
    assert run_python(program(LEARN_AND_RECALL)) == "hybrid"
    (file,) = cold_cache.glob(f"*/snapshots/*/{name}")
    file.resolve().write_bytes(altered(name, hub.files[name]))
    printed = run_python(program(LEARN_AND_RECALL), HF_HUB_OFFLINE="1")
    assert f"at {file}" in printed
    assert printed.endswith("bm25_only")
    assert run_python(program(LEARN_AND_RECALL)) == "hybrid"


def test_a_cache_that_was_filled_from_another_revision_needs_no_hub(cold_cache, hub, run_python):
    hub.commit = "a" * 40
    run_python(
        "from huggingface_hub import hf_hub_download as fetch\n"
        f"for name in {WEIGHTS, TOKENIZER}: fetch({REPOSITORY!r}, name)"
    )
    hub.paths.clear()
    assert run_python(program(LEARN_AND_RECALL)) == "hybrid"
    assert hub.paths == []
