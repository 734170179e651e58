"""Models that want prompts, and whose cosines have a scale of their own."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from robotmem import SentenceTransformerEmbedder
from robotmem.embedding.download import cache_folder
from robotmem.embedding.sentence_transformers import Prompts, prompts_of
from tests.doubles import WordEmbedder

E5 = "intfloat/e5-small-v2"
WORKDAYS = json.loads((Path(__file__).parents[1] / "contract/workdays.json").read_text("utf-8"))
NOTES = [
    "Battery is at 80%",
    "Operator Dana signed in",
    "Wi-Fi dropped in aisle 4",
    "Grasp the mug by its handle",
    "The red cup slips when it is wet",
]


@pytest.fixture(scope="module")
def e5():
    pytest.importorskip("sentence_transformers", reason="needs the extra [sentence-transformers]")
    model = SentenceTransformerEmbedder(E5)
    model.embed(["Fetches the model if it is not cached."])
    return model


def in_a_row(memory):
    memory.learn_many({"insight": note, "context": {"at": [x, 0]}} for x, note in enumerate(NOTES))


def texts(memory, query, **options):
    return [found["content"] for found in memory.recall(query, **options)["memories"]]


def nearby(memory, query):
    return texts(memory, query, spatial_sort={"field": "at", "target": [0, 0]})


@pytest.mark.parametrize(
    ("name", "declared", "expected"),
    [
        ("a/model", {"query": "Find: ", "document": ""}, ("Find: ", None)),
        ("a/model", {"query": "q ", "document": "", "passage": "p "}, ("q ", "p ")),
        ("a/model", {"query": "", "document": "", "clustering": "c "}, (None, None)),
        ("intfloat/multilingual-e5-large", {}, ("query: ", "passage: ")),
        ("intfloat/multilingual-e5-large-instruct", {}, (None, None)),
        ("intfloat/e5-base", {"query": "Find: "}, ("Find: ", None)),
    ],
)
def test_declared_prompts_come_before_those_of_a_family(tmp_path, name, declared, expected):
    assert prompts_of(name, tmp_path, declared) == Prompts(*expected)


def test_e5_gets_its_prompts_by_name_and_from_any_folder(e5):
    plain = e5.without_prompts()
    folder = next((cache_folder(E5) / "snapshots").iterdir())
    for model in (e5, SentenceTransformerEmbedder(folder)):
        assert np.allclose(model.embed(["a cup"]), plain.embed(["passage: a cup"]), atol=1e-5)
        assert np.allclose(model.embed_queries(["a cup"]), plain.embed(["query: a cup"]), atol=1e-5)


def test_the_prompts_that_a_folder_declares_are_used(e5, tmp_path):
    for file in next((cache_folder(E5) / "snapshots").iterdir()).iterdir():
        (tmp_path / file.name).symlink_to(file.resolve())
    settings = {"prompts": {"query": "Find: "}}
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps(settings))
    model, plain = SentenceTransformerEmbedder(tmp_path), e5.without_prompts()
    assert np.allclose(model.embed_queries(["a cup"]), plain.embed(["Find: a cup"]), atol=1e-5)
    assert np.allclose(model.embed(["a cup"]), plain.embed(["a cup"]), atol=1e-5)


def test_a_spatial_sort_leaves_unrelated_notes_out(e5, open_memory):
    memory = open_memory(embedder=E5)
    in_a_row(memory)
    assert nearby(memory, "hold a cup") == NOTES[3:]
    assert nearby(memory, "apply for a visa") == []


def test_the_measured_threshold_tells_related_from_unrelated(e5):
    sessions, queries = WORKDAYS["english"]["sessions"], WORKDAYS["english"]["queries"]
    notes = {f"{i}.{j}": note for i, each in enumerate(sessions) for j, note in enumerate(each)}
    cosines = e5.embed_queries([q["query"] for q in queries]) @ e5.embed(list(notes.values())).T
    related = np.array([[key in q["about"] for key in notes] for q in queries])
    doubtful = np.array([[key in q["maybe"] for key in notes] for q in queries])
    reached = cosines >= e5.relevance_threshold
    assert reached[related].mean() > 0.9
    assert reached[~related & ~doubtful].mean() < 0.02


def test_a_threshold_that_is_given_holds(e5, open_memory):
    memory = open_memory(embedder=SentenceTransformerEmbedder(E5, relevance_threshold=0.1))
    in_a_row(memory)
    assert nearby(memory, "hold a cup") == NOTES


def test_ranking_counts_meaning_from_what_unrelated_texts_score(e5, open_memory):
    memory = open_memory(embedder=E5)
    in_a_row(memory)
    found = memory.recall("hold a cup")["memories"]
    assert {each["content"] for each in found[:2]} == set(NOTES[3:])
    assert found[-1]["_similarity"] > 0.6
    assert abs(found[-1]["_explanation"]["meaning"]) < 0.15


def test_a_store_without_prompts_stays_so_until_it_is_embedded_again(e5, open_memory):
    def similarity(memory, note):
        return next(
            found["_similarity"]
            for found in memory.recall("a cup", n=9)["memories"]
            if found["content"] == note
        )

    def expected(text):
        return pytest.approx((e5.embed_queries(["a cup"]) @ plain.embed([text]).T).item(), abs=3e-3)

    plain = e5.without_prompts()
    in_a_row(open_memory(embedder=plain))
    memory = open_memory(embedder=pickle.loads(pickle.dumps(e5)))
    memory.learn("The glass cracked")
    assert nearby(memory, "hold a cup") == NOTES[3:]
    assert similarity(memory, "The glass cracked") == expected("The glass cracked")

    memory.reembed(E5)
    memory = open_memory(embedder=E5)
    memory.learn("The bowl cracked")
    for note in ("The glass cracked", "The bowl cracked"):
        assert similarity(memory, note) == expected(f"passage: {note}")


def test_a_model_of_ones_own_may_embed_queries_in_another_way(open_memory):
    class Translating(WordEmbedder):
        def embed_queries(self, texts):
            return self.embed([text.replace("tasse", "cup") for text in texts])

    memory = open_memory(embedder=Translating())
    memory.learn_many([{"insight": "tasse"}, {"insight": "cup"}])
    found = memory.recall("tasse", min_similarity=0.9)["memories"]
    assert [each["content"] for each in found] == ["cup"]
