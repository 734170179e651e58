import importlib.util
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest

from robotmem import EmbeddingError, OnnxEmbedder, SentenceTransformerEmbedder
from robotmem.embedding import choose_embedder

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        importlib.util.find_spec("sentence_transformers") is None,
        reason="needs the extra [sentence-transformers]",
    ),
]

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "paraphrase-multilingual-MiniLM-L12-v2"
TEXTS = ["The cup slipped from the gripper", "Battery is full"]


def test_the_default_model_gives_the_vectors_of_the_original():
    original = SentenceTransformerEmbedder(ENGLISH).embed(TEXTS)
    assert (original * OnnxEmbedder().embed(TEXTS)).sum(axis=1).min() > 0.98


def test_a_short_name_is_the_same_model_as_the_full_one():
    assert choose_embedder("all-MiniLM-L6-v2").name == choose_embedder(ENGLISH).name == ENGLISH


def test_a_folder_is_known_by_its_weights_wherever_it_is(tmp_path):
    expected = SentenceTransformerEmbedder(ENGLISH).embed(TEXTS)
    cached = Path(huggingface_hub.try_to_load_from_cache(ENGLISH, "modules.json")).parent
    (tmp_path / "moved").mkdir()
    for file in cached.iterdir():
        (tmp_path / "moved" / file.name).symlink_to(file.resolve())
    moved = choose_embedder(tmp_path / "moved")
    assert moved.name == SentenceTransformerEmbedder(cached).name
    assert np.allclose(moved.embed(TEXTS), expected, atol=1e-5)


def test_broken_weights_are_an_error_that_names_the_folder(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "bert"}')
    (tmp_path / "model.safetensors").write_text("version https://git-lfs")
    with pytest.raises(EmbeddingError, match=tmp_path.name):
        choose_embedder(tmp_path).embed(TEXTS)


@pytest.mark.parametrize("text", ["抓取红色杯子", "中国人", "возьми чашку"])
def test_only_the_multilingual_model_covers_other_scripts(text):
    assert choose_embedder(MULTILINGUAL).covers(text)
    assert not choose_embedder(ENGLISH).covers(text)


def test_the_multilingual_model_finds_chinese_by_meaning_and_across_languages(open_memory):
    memory = open_memory(embedder=MULTILINGUAL)
    memory.wait_until_ready()
    notes = ["电池快没电了", "红色杯子从夹爪中滑落", "实验室的门向内开", "相机镜头上有灰尘"]
    memory.learn_many({"insight": note} for note in notes)
    wanted = {"需要补充能量": notes[0], "摄像头脏": notes[3], "the red cup slipped": notes[1]}
    assert {query: memory.recall(query)["memories"][0]["content"] for query in wanted} == wanted


def test_the_multilingual_threshold_keeps_unrelated_notes_out_of_a_spatial_sort(open_memory):
    memory = open_memory(embedder=MULTILINGUAL)
    memory.wait_until_ready()
    for x, note in enumerate(["电池已充满", "操作员已登录", "相机镜头上有灰尘"]):
        memory.learn(note, {"at": [x, 0]})
    found = memory.recall("摄像头脏", spatial_sort={"field": "at", "target": [0, 0]})
    assert [each["content"] for each in found["memories"]] == ["相机镜头上有灰尘"]


def test_a_cached_model_never_asks_the_hub(run_python, hub):
    SentenceTransformerEmbedder(ENGLISH).embed(TEXTS)
    code = "import robotmem as r; r.learn('The cup slipped'); print(r.recall('cup')['mode'])"
    assert run_python(code, ROBOTMEM_MODEL=ENGLISH) == "hybrid"
    assert hub.paths == []


FORKING = """
import os, signal, sys, threading, time
import robotmem

def fork_and_learn(also=lambda: None):
    if child := os.fork():
        return os.waitpid(child, 0)[1]
    signal.alarm(150)
    assert memory.learn(f"Child {os.getpid()} started")["has_embedding"]
    assert memory.recall("a new process")["mode"] == "hybrid"
    # A batch, and a text that is several times longer than the model reads.
    memory.learn_many({"insight": f"{os.getpid()} " + "bolt nut " * n} for n in (1, 5, 900))
    assert memory.stats()["without_embedding"] == 0
    assert os.environ.get("TOKENIZERS_PARALLELISM") == parallelism
    also()
    os._exit(0)

parallelism = os.environ.get("TOKENIZERS_PARALLELISM")
memory = robotmem.RobotMemory()
"""


def test_a_forked_child_learns_and_no_setting_changes(run_python):
    SentenceTransformerEmbedder(ENGLISH).embed(TEXTS)
    code = """
import torch
torch.set_num_threads(3)

def use_torch():
    assert torch.get_num_threads() == 3
    torch.ones(1000, 1000).exp().sum()

memory.learn_many({"insight": f"The cup slipped {n} times " * 9} for n in range(32))
print(fork_and_learn(also=use_torch), end=" ")
use_torch()  # Now the program has a pool of its own, which its children cannot use.
print(fork_and_learn(), memory.count())
"""
    printed = run_python(FORKING + code, ROBOTMEM_MODEL=ENGLISH, TOKENIZERS_PARALLELISM="true")
    assert printed == "0 0 40"


def test_a_child_forked_while_the_model_loads_learns(run_python):
    SentenceTransformerEmbedder(ENGLISH).embed(TEXTS)
    code = """
thread = threading.Thread(target=memory.learn, args=("The cup slipped",))
thread.start()
while "torch" not in sys.modules:
    time.sleep(0.01)
print(fork_and_learn(), end=" ")
thread.join()
print(memory.count(), memory.stats()["without_embedding"])
"""
    assert run_python(FORKING + code, ROBOTMEM_MODEL=ENGLISH) == "0 5 0"


def test_the_model_still_works_while_python_exits(run_python):
    SentenceTransformerEmbedder(ENGLISH).embed(TEXTS)
    code = """
import atexit, robotmem
robotmem.learn("The cup slipped")
atexit.register(lambda: print(robotmem.learn("Shutting down")["has_embedding"]))
"""
    assert run_python(code, ROBOTMEM_MODEL=ENGLISH) == "True"
