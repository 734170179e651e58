import json
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from robotmem import EmbeddingError, OnnxEmbedder
from robotmem.embedding.onnx import REPOSITORY, TOKENIZER, WEIGHTS

TEXTS = ["The cup slipped from the gripper", "The mug fell out of the hand", "Battery is full"]
LEARN_AND_RECALL = """
import robotmem
robotmem.learn("The cup slipped")
found = robotmem.recall("cup")
print(found["mode"], found["total"])
"""


def test_texts_with_one_meaning_lie_close():
    cup, mug, battery = vectors = OnnxEmbedder().embed(TEXTS)
    assert vectors.shape == (3, 384)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert cup @ mug > 0.4
    assert cup @ battery < 0.25


def test_a_vector_depends_neither_on_its_batch_nor_on_other_threads():
    embedder = OnnxEmbedder()
    with ThreadPoolExecutor(4) as pool:
        alone = list(pool.map(lambda text: embedder.embed([text])[0], TEXTS * 4))
    assert np.array_equal(alone, embedder.embed(TEXTS * 4))


@pytest.mark.parametrize("text", ["", " ", "\x00", "🤖", "抓取杯子", "word " * 20_000], ids=len)
def test_any_text_has_a_vector(text):
    assert np.linalg.norm(OnnxEmbedder().embed([text])) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "covered"),
    [
        ("grasp the cup", True),
        ("12.5", True),
        ("Tür öffnen at 20 °C", True),
        ("The operator left a 杯 on the conveyor", True),
        ("用UR5e抓取杯子", True),
        ("電池快沒電了", True),
        ("的", False),
        ("コップを机に置く", False),
        ("возьми чашку", False),
        ("🔥", False),
    ],
)
def test_the_default_model_covers_latin_script_and_chinese(text, covered):
    assert OnnxEmbedder().covers(text) is covered


def test_a_copy_in_a_folder_is_the_same_model(model_folder):
    copy = pickle.loads(pickle.dumps(OnnxEmbedder(model_folder)))
    assert copy.name == OnnxEmbedder().name == REPOSITORY
    assert np.array_equal(copy.embed(TEXTS), OnnxEmbedder().embed(TEXTS))


def test_other_weights_are_another_model_which_covers_what_its_vocabulary_has(model_folder):
    weights = (model_folder / WEIGHTS).read_bytes()
    tokenizer = json.loads((model_folder / TOKENIZER).read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    for number, character in enumerate("抓杯机慢"):
        vocabulary[character] = vocabulary.pop(f"[unused{number}]")
    for name in (WEIGHTS, TOKENIZER):
        (model_folder / name).unlink()
    # These bytes give the model a description, which changes nothing else.
    (model_folder / WEIGHTS).write_bytes(weights + b"\x32\x04mine")
    (model_folder / TOKENIZER).write_text(json.dumps(tokenizer))
    embedder = OnnxEmbedder(model_folder)
    assert embedder.name != REPOSITORY
    assert embedder.covers("红色杯子")
    assert not embedder.covers("возьми чашку")
    assert 0 < embedder.unrelated_similarity < embedder.relevance_threshold < 0.3


def test_the_default_weights_with_another_tokenizer_are_refused(model_folder):
    tokenizer = json.loads((model_folder / TOKENIZER).read_bytes())
    tokenizer["normalizer"]["lowercase"] = False
    (model_folder / TOKENIZER).unlink()
    (model_folder / TOKENIZER).write_text(json.dumps(tokenizer))
    with pytest.raises(EmbeddingError, match=r"tokenizer\.json .* SHA-256 .*my model"):
        OnnxEmbedder(model_folder)


@pytest.mark.parametrize("name", [WEIGHTS, TOKENIZER])
def test_a_missing_or_broken_file_is_an_error_that_says_where(model_folder, name):
    (model_folder / name).unlink()
    with pytest.raises(EmbeddingError, match=name):
        OnnxEmbedder(model_folder)
    (model_folder / name).write_text("version https://git-lfs")
    with pytest.raises(EmbeddingError, match="my model"):
        OnnxEmbedder(model_folder).embed(TEXTS)


def test_a_cached_model_never_asks_the_hub(run_python, hub):
    OnnxEmbedder().embed(TEXTS)
    assert run_python(LEARN_AND_RECALL) == "hybrid 1"
    assert hub.paths == []


def test_a_folder_needs_no_hub_and_no_cache(run_python, hub, model_folder, tmp_path):
    variables = {"HF_HUB_CACHE": str(tmp_path / "empty"), "ROBOTMEM_MODEL": str(model_folder)}
    assert run_python(LEARN_AND_RECALL, **variables) == "hybrid 1"
    assert hub.paths == []


def test_without_the_model_a_write_is_kept_and_found_by_keywords(run_python, hub, tmp_path):
    assert run_python(LEARN_AND_RECALL, HF_HUB_CACHE=str(tmp_path / "empty")) == "bm25_only 1"


@pytest.mark.skipif(os.name != "posix", reason="asks libc")
def test_telemetry_is_off_as_onnxruntime_is_imported_and_no_variable_is_left(run_python):
    OnnxEmbedder().embed(TEXTS)
    code = """
import ctypes, os, sys
from robotmem import OnnxEmbedder

getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p

def show_at_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(getenv(b"ORT_DISABLE_TELEMETRY"))

before = dict(os.environ)
sys.addaudithook(show_at_import)
OnnxEmbedder().embed(["robot"])
print(getenv(b"ORT_DISABLE_TELEMETRY"), os.environ == before)
"""
    assert run_python(code).split() == ["b'1'", "None", "True"]
