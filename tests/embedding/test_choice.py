import importlib.util

import pytest

from robotmem import EmbeddingError, OnnxEmbedder, ValidationError
from robotmem.core.errors import MissingExtraError
from robotmem.embedding import choose_embedder
from robotmem.embedding.onnx import REPOSITORY
from robotmem.embedding.protocol import scale_of, understands
from tests.doubles import WordEmbedder


@pytest.mark.parametrize("choice", ["default", REPOSITORY])
def test_the_default_is_minilm_by_onnxruntime(choice):
    embedder = choose_embedder(choice)
    assert isinstance(embedder, OnnxEmbedder)
    assert embedder.folder is None


@pytest.mark.parametrize("choice", [None, "none", "None"])
def test_none_means_keywords_only(choice):
    assert choose_embedder(choice) is None


def test_the_variable_changes_only_the_default(monkeypatch):
    monkeypatch.setenv("ROBOTMEM_MODEL", "none")
    assert choose_embedder() is None
    assert choose_embedder(REPOSITORY).name == REPOSITORY


@pytest.mark.parametrize("value", ["", " ", "default", f"{REPOSITORY}\r"])
def test_the_variable_may_be_blank_or_padded(monkeypatch, value):
    monkeypatch.setenv("ROBOTMEM_MODEL", value)
    assert choose_embedder().name == REPOSITORY


def test_a_folder_may_be_a_path_a_relative_name_or_under_home(model_folder, monkeypatch):
    monkeypatch.chdir(model_folder.parent)
    monkeypatch.setenv("HOME", str(model_folder.parent))
    for choice in (model_folder, model_folder.name, f"~/{model_folder.name}"):
        assert choose_embedder(choice).folder == model_folder.resolve()


def test_a_missing_folder_is_not_taken_for_a_name_on_the_hub(tmp_path):
    for choice in (tmp_path / "gone", str(tmp_path / "gone"), "./gone"):
        with pytest.raises(EmbeddingError, match=r"Expected a model folder at .*gone"):
            choose_embedder(choice)


def test_an_object_with_a_name_and_embed_is_enough():
    embedder = WordEmbedder()
    assert choose_embedder(embedder) is embedder
    assert understands(embedder, "杯子")
    assert scale_of(embedder).threshold == 0.25


@pytest.mark.parametrize("choice", ["", " ", 384, False, len, ["model"]])
def test_anything_else_is_refused(choice):
    with pytest.raises(ValidationError, match="embedder: expected"):
        choose_embedder(choice)


def test_another_model_without_the_extra_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[sentence-transformers\]"):
        choose_embedder("all-mpnet-base-v2")


def test_a_folder_without_a_model_is_no_reason_to_install_the_extra(monkeypatch, tmp_path):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(EmbeddingError, match=r"onnx/model_quantized\.onnx"):
        choose_embedder(tmp_path)
