import warnings

import numpy as np
import pytest

from robotmem import EmbeddingError, RobotMemWarning
from tests.doubles import WordEmbedder, ids


class Flaky(WordEmbedder):
    is_away = True

    def embed(self, texts):
        if self.is_away:
            raise ConnectionError("no route")
        return super().embed(texts)


@pytest.mark.parametrize("dimension", [128, 64])
def test_another_model_is_refused_by_naming_both(open_memory, dimension):
    open_memory(embedder=WordEmbedder("first")).learn("the door sticks")
    with pytest.raises(EmbeddingError, match=r"'first'.*'second'"):
        open_memory(embedder=WordEmbedder("second", dimension))
    assert open_memory(embedder=None).recall("door")["total"] == 1


def test_of_two_models_that_open_an_empty_store_only_the_first_may_write(open_memory):
    first, second = (open_memory(embedder=WordEmbedder(name)) for name in ("first", "second"))
    first.learn("the door sticks")
    for call in (second.learn, second.recall):
        with pytest.raises(EmbeddingError, match=r"'first'.*'second'"):
            call("the lid is loose")
    assert first.count() == 1


def test_writes_are_kept_while_the_model_is_away_and_embedded_when_it_is_back(open_memory):
    model = Flaky()
    memory = open_memory(embedder=model)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert memory.learn("the door sticks")["has_embedding"] is False
        assert memory.save_perception("a scan")["has_embedding"] is False
        found = memory.recall("door")
    assert [warning.category for warning in caught] == [RobotMemWarning]
    assert (ids(found), found["mode"]) == ([1], "bm25_only")
    assert found["memories"][0]["_similarity"] is None

    model.is_away = False
    found = memory.recall("the door sticks")
    assert (found["mode"], found["memories"][0]["_similarity"]) == ("hybrid", pytest.approx(1))
    assert memory.get(2)["has_embedding"]


def test_an_update_without_a_model_drops_the_old_vector(open_memory):
    memory = open_memory()
    memory.learn("the door sticks")
    open_memory(embedder=None).update(1, "the lid is loose")
    assert not memory.get(1)["has_embedding"]
    memory.wait_until_ready()
    assert memory.recall("the lid is loose")["memories"][0]["_similarity"] == pytest.approx(1)


@pytest.mark.parametrize("answer", [[[np.nan, 1]], [1, 2], [[1], [2]], "vector", [[]]])
def test_unusable_vectors_are_refused(open_memory, answer):
    model = WordEmbedder()
    model.embed = lambda texts: answer
    memory = open_memory(embedder=model)
    with pytest.raises(EmbeddingError, match="Expected"):
        memory.learn("the door sticks")
    assert memory.count() == 0


def test_a_zero_vector_does_not_rank_first(store):
    store.learn("!!!")
    door = store.learn("the door sticks")["memory_id"]
    assert ids(store.recall("door", 1)) == [door]
