"""Programs with an empty cache, and a hub that refuses, stalls, never answers or is slow."""

import importlib.util
import json
import socket
import time

import pytest

from robotmem import SentenceTransformerEmbedder
from robotmem.embedding.default_files import REPOSITORY, REVISION, TOKENIZER, WEIGHTS
from tests.machines.processes import PATIENCE_SECONDS

NAMED = "sentence-transformers/all-MiniLM-L6-v2"
needs_the_extra = pytest.mark.skipif(
    importlib.util.find_spec("sentence_transformers") is None,
    reason="needs the extra [sentence-transformers]",
)


def program(code, stall=3600, brief=0.2):
    """Unless `stall` is given, a call that waits for a stuck download never returns."""
    return f"""
import os, sys, time, warnings
import robotmem
from robotmem.embedding import download, lazy
download.STALL_SECONDS, lazy.BRIEF_WAIT_SECONDS, lazy.RETRY_SECONDS = {stall}, {brief}, (0.5,)
warnings.showwarning = lambda message, *_, **__: print(message, file=sys.stderr)
{code}
"""


WAIT_AND_RECALL = """
memory = robotmem.RobotMemory()
warnings.showwarning = lambda message, *_, **__: print(message)
memory.wait_until_ready()
memory.learn("The cup slipped")
print(memory.recall("cup")["mode"])
"""
GO_ON_WITHOUT = """
memory = robotmem.RobotMemory()
print(memory.learn("The cup slipped")["has_embedding"], memory.recall("cup")["mode"])
while not memory.get(1)["has_embedding"]:
    time.sleep(0.05)
print(memory.recall("mug")["mode"])
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def weights_in(cache):
    return list(cache.glob(f"*/snapshots/*/{WEIGHTS}"))


@pytest.mark.parametrize(
    ("model", "mood"),
    [
        *((REPOSITORY, mood) for mood in ("refusing", "silent", "stalling")),
        pytest.param(NAMED, "silent", marks=needs_the_extra),
    ],
)
def test_calls_go_on_and_vectors_follow_when_the_model_arrives(
    cold_cache, hub, start_python, model, mood
):
    if model == NAMED:
        SentenceTransformerEmbedder(NAMED).embed(["Fetches the model if it is not cached."])
        hub.offer(NAMED)
    hub.mood = mood
    process = start_python(program(GO_ON_WITHOUT), ROBOTMEM_MODEL=model)
    assert process.stdout.readline() == "False bm25_only\n"
    eventually(lambda: len(hub.paths) > (3 if mood == "refusing" else 0))
    hub.mood = "well"
    assert process.communicate(timeout=3 * PATIENCE_SECONDS)[0] == "hybrid\n"
    assert process.returncode == 0


def test_only_the_first_call_waits_at_all(cold_cache, hub, run_python):
    hub.mood = "silent"
    code = """
robotmem.learn("The cup slipped")
lazy.BRIEF_WAIT_SECONDS = 3600
if not (child := os.fork()):
    print(robotmem.recall("cup")["total"], flush=True)
    os._exit(0)
os.waitpid(child, 0)
print(robotmem.RobotMemory().recall("cup")["total"])
"""
    assert run_python(program(code)) == "1\n1"


def test_a_quick_download_serves_the_first_call(cold_cache, hub, run_python):
    code = "print(robotmem.learn('The cup slipped')['has_embedding'])"
    assert run_python(program(code, brief=3600)) == "True"
    assert all(f"/resolve/{REVISION}/" in path for path in hub.paths if "/resolve/" in path)


def test_a_program_ends_before_its_download_and_the_next_has_the_model(cold_cache, hub, run_python):
    hub.mood = "stalling"
    code = program("print(robotmem.learn('The cup slipped')['has_embedding'])")
    assert run_python(code) == "False"
    hub.mood = "well"
    eventually(lambda: weights_in(cold_cache))
    assert run_python(code, HF_HUB_OFFLINE="1") == "True"


def test_a_child_forked_during_the_download_gets_the_model_too(cold_cache, hub, start_python):
    hub.mood = "stalling"
    code = """
memory = robotmem.RobotMemory()
memory.learn("The cup slipped")
input()
child = os.fork()
os.write(1, b"%r\\n" % memory.learn(f"Process {os.getpid()} started")["has_embedding"])
memory.wait_until_ready()
assert memory.recall("mug")["mode"] == "hybrid"
if child:
    print(os.waitpid(child, 0)[1], memory.count(), memory.stats()["without_embedding"])
"""
    process = start_python(program(code))
    eventually(lambda: any(path.endswith(WEIGHTS) for path in hub.paths))
    print(file=process.stdin, flush=True)
    assert [process.stdout.readline() for _ in range(2)] == ["False\n"] * 2
    hub.mood = "well"
    assert process.stdout.readline() == "0 3 0\n"


def test_calls_that_are_meant_to_wait_see_a_slow_download_through(
    cold_cache, hub, start_python, tmp_path
):
    hub.mood = "slow"
    command = "from robotmem.cli import main; main()"
    mia = """
from robotmem.mia.cli import main
sys.stderr = sys.stdout
main(["memory", "store", '{"question": "Is Oslo bigger than Bergen?", "plan": "Compare"}'])
main(["memory", "search", "Is Rome larger than Milan?"])
"""
    runs = {
        "hybrid": (WAIT_AND_RECALL,),
        REPOSITORY: ("print(robotmem.RobotMemory(embedder=None).reembed('default'))",),
        '"has_embedding": true': (command, "learn", "The cup slipped", "--json"),
        '"mode": "hybrid"': (command, "demo", "--json"),
        '"found"': (mia,),
    }
    processes = {
        wanted: start_python(
            program(code, stall=6),
            *arguments,
            # Each has a cache of its own, so that none gains from another's patience.
            HF_HUB_CACHE=str(cold_cache / str(n)),
            ROBOTMEM_DB=str(tmp_path / f"{n}.db"),
            MIA_MEMORY_FILE=str(tmp_path / "plans.jsonl"),
            MIA_PLANNER_URL=hub.url,
        )
        for n, (wanted, (code, *arguments)) in enumerate(runs.items())
    }
    for wanted, process in processes.items():
        printed, _ = process.communicate(timeout=3 * PATIENCE_SECONDS)
        assert wanted in printed
        assert "keywords only" not in printed
        assert "bm25_only" not in printed
        assert "Until the model is back" not in printed


@pytest.mark.parametrize(
    ("mood", "reason"),
    [("refusing", "503"), ("silent", "nothing arrived"), ("stalling", "nothing arrived")],
)
def test_they_give_up_on_one_that_makes_no_progress(cold_cache, hub, run_python, mood, reason):
    hub.mood = mood
    code = "lazy.RETRY_SECONDS = (3600,)" + WAIT_AND_RECALL
    printed = run_python(program(code, stall=3600 if mood == "refusing" else 2))
    assert reason in printed
    assert printed.endswith("bm25_only")
    assert not list(cold_cache.rglob("*.incomplete"))


def test_a_closed_port_is_given_up_without_waiting_for_a_stall(cold_cache, run_python):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert "Connect" in run_python(program(WAIT_AND_RECALL), HF_ENDPOINT=address)


def test_a_frozen_program_downloads_without_starting_itself(cold_cache, run_python):
    frozen = "sys.frozen, sys.executable = True, '/no/such/program'"
    assert run_python(program(frozen + WAIT_AND_RECALL)) == "hybrid"


def test_the_first_map_does_not_wait_for_the_model(cold_cache, hub, run_python):
    hub.mood = "silent"
    code = """
import threading
from robotmem.viewer import handles, maps, warming
robotmem.RobotMemory(embedder=None).learn("The cup slipped", {"at": [1, 2]})
store = handles.Handles(None, "default", "default", read_only=True)
threading.Thread(target=warming.warm, args=(store,), daemon=True).start()
print(maps.dots(store, field="at")["count"], flush=True)
os._exit(0)
"""
    assert run_python(program(code, brief=3600)) == "1"


def altered(name, data):
    """Other bytes, which load as well as the right ones."""
    return data + b"\x32\x04mine" if name == WEIGHTS else json.dumps(json.loads(data)).encode()


@pytest.mark.parametrize("name", [WEIGHTS, TOKENIZER])
def test_other_bytes_from_a_mirror_are_refused_and_not_kept(cold_cache, hub, run_python, name):
    right = hub.files[name]
    hub.files[name] = altered(name, right)
    printed = run_python(program(WAIT_AND_RECALL))
    assert f"Expected {name} of {REPOSITORY} to have the SHA-256" in printed
    assert f"from {hub.url}" in printed
    assert printed.endswith("bm25_only")
    assert not list(cold_cache.rglob(hub.tags[name]))
    hub.files[name] = right
    assert run_python(program(WAIT_AND_RECALL)) == "hybrid"


def test_a_refusal_is_reported_even_after_the_call_has_gone_on(cold_cache, hub, start_python):
    hub.files[TOKENIZER], hub.mood = altered(TOKENIZER, hub.files[TOKENIZER]), "silent"
    code = """
warnings.showwarning = lambda message, *_, **__: print(message)
for _ in range(3000):
    robotmem.recall("cup")
    time.sleep(0.02)
"""
    process = start_python(program(code))
    assert "being downloaded" in process.stdout.readline()
    hub.mood = "well"
    assert "SHA-256" in process.stdout.readline()


@pytest.mark.parametrize("name", [WEIGHTS, TOKENIZER])
def test_other_bytes_in_the_cache_are_refused_and_replaced(cold_cache, hub, run_python, name):
    assert run_python(program(WAIT_AND_RECALL)) == "hybrid"
    (file,) = cold_cache.glob(f"*/snapshots/*/{name}")
    file.resolve().write_bytes(altered(name, hub.files[name]))
    printed = run_python(program(WAIT_AND_RECALL), HF_HUB_OFFLINE="1")
    assert f"at {file}" in printed
    assert printed.endswith("bm25_only")
    assert run_python(program(WAIT_AND_RECALL)) == "hybrid"


def test_a_cache_that_was_filled_from_another_revision_needs_no_hub(cold_cache, hub, run_python):
    hub.commit = "a" * 40
    run_python(
        "from huggingface_hub import hf_hub_download as fetch\n"
        f"for name in {WEIGHTS, TOKENIZER}: fetch({REPOSITORY!r}, name)"
    )
    hub.paths.clear()
    assert run_python(program(WAIT_AND_RECALL)) == "hybrid"
    assert hub.paths == []
