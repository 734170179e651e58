"""The index against its oracle, the database's own search."""

import random
import tracemalloc

import numpy as np
import pytest

from robotmem.core.limits import FILTER_TESTS
from robotmem.core.vectors import cosines, quantize
from robotmem.index.postings import Postings
from robotmem.index.vectors import VectorIndex, _bitmap_of, _highest, _rows_of
from robotmem.search.ranking import LOWEST_WEIGHT, Corpus, saturation, term_weights
from tests.doubles import WordEmbedder, ids
from tests.index.lessons import fill, lesson, question


@pytest.mark.parametrize("model", [WordEmbedder(), None], ids=["hybrid", "keywords"])
def test_the_index_follows_another_writer_without_a_rebuild(open_memory, clock, builds, model):
    rng = random.Random(1)
    writer = open_memory(embedder=model, index=False, durable=False)
    fill(writer, rng, 400)
    indexed = open_memory(embedder=model, read_only=True)
    plain = open_memory(embedder=model, read_only=True, index=False)
    for _ in range(60):
        victim = rng.choice(ids(writer.recall(lesson(rng)["insight"])))
        match rng.randrange(6):
            case 0:
                writer.forget(victim, "wrong")
            case 1:
                writer.update(victim, lesson(rng)["insight"], lesson(rng)["context"])
            case 2:
                writer.purge(victim)
            case 3:
                for memory in writer.forgotten(1):
                    writer.restore(memory["id"])
            case 4:
                clock.advance(days=9)
                writer.end_session(writer.start_session()["session_id"])
            case 5:
                fill(writer, rng, 5)
        asked = question(rng)
        assert indexed.recall(**asked)["memories"] == plain.recall(**asked)["memories"]
    assert len(builds) == 1


def test_the_database_answers_until_the_index_is_ready(open_memory, searches):
    rng = random.Random(2)
    fill(open_memory(durable=False, index=False), rng, 2500)
    memory = open_memory(durable=False)
    first = memory.recall("gripa pushb")
    assert not searches
    for _ in range(20):
        memory.learn(**lesson(rng))
    late = memory.learn("a zeppelin passed")["memory_id"]
    memory.wait_until_ready()
    searches.clear()  # A learn searches too, for similar memories.
    assert (first["total"], ids(memory.recall("zeppelin", 1))) == (5, [late])
    assert memory.count({"tool": {"$exists": True}}) == 2520
    assert len(searches) == 3  # The recall first looked up whether its word is a typo.


def test_a_large_backlog_is_applied_in_the_background_and_not_rebuilt(open_memory, builds):
    memory = open_memory(durable=False)
    memory.learn("the first note")
    memory.wait_until_ready()
    fill(memory, random.Random(3), 1500)
    assert memory.count({"tool": {"$exists": True}}) == 1500
    memory.wait_until_ready()
    assert memory.count({"tool": {"$exists": True}}) == 1500
    assert len(builds) == 1


def test_the_index_starts_again_when_the_model_changes(open_memory):
    memory = open_memory()
    memory.learn("the door sticks")
    memory.wait_until_ready()
    memory.reembed(WordEmbedder("other", 64))
    assert memory.recall("the door sticks")["memories"][0]["_similarity"] == pytest.approx(1)


def share_of_nearest_found(vectors, queries, mask, n):
    index = VectorIndex(384, 0)
    for block in np.array_split(vectors, 40):
        index.extend(block)
    found = 0
    for query in queries:
        rows, scores = index.nearest(query, mask, n)
        exact = cosines(vectors, query)
        assert mask[rows].all()
        assert scores.tolist() == exact[rows].tolist()
        found += np.isin(np.argsort(-exact * mask)[:10], rows).mean()
    return found / len(queries)


@pytest.mark.parametrize("share", [1, 0.5, 0.2])
def test_the_vote_keeps_the_true_nearest_vectors(share, monkeypatch):
    scored, score = {}, VectorIndex.cosines

    def counted(index, rows, query):
        scored.setdefault(query.tobytes(), set()).update(rows.tolist())
        return score(index, rows, query)

    monkeypatch.setattr(VectorIndex, "cosines", counted)
    rng = np.random.default_rng(0)
    topics = rng.standard_normal((200, 384)) + 2 * rng.standard_normal(384)
    vectors = quantize(topics[rng.integers(200, size=40_020)] + rng.standard_normal((40_020, 384)))
    mask = rng.random(40_000) < share
    assert share_of_nearest_found(vectors[20:], vectors[:20], mask, 10) == 1
    assert max(map(len, scored.values())) < mask.sum() / 4


def test_the_search_widens_for_a_query_that_is_near_nothing():
    vectors = quantize(np.random.default_rng(0).standard_normal((40_050, 384)))
    assert share_of_nearest_found(vectors[50:], vectors[:50], np.ones(40_000, bool), 25) >= 0.99


@pytest.mark.slow
@pytest.mark.parametrize("share", [1, 0.1, 0.005])
def test_passing_over_common_terms_loses_none_of_the_best_by_keywords(share):
    rng = random.Random(4)
    texts = [lesson(rng)["insight"].split() + ["arm"] * rng.randrange(3) for _ in range(6000)]
    postings = Postings()
    lengths = postings.extend(0, [" ".join(text) for text in texts], [""] * len(texts))
    mask = np.array([rng.random() < share for _ in texts])
    for _ in range(40):
        terms = sorted({"arm", *lesson(rng)["insight"].split()})
        counts = np.array([[text.count(term) for term in terms] for text in texts])
        weights = term_weights(Corpus(len(texts), lengths.mean(), (counts > 0).sum(axis=0)))
        exact = saturation(counts, lengths[:, None], lengths.mean()) @ weights * mask
        rows, scores = postings.best(terms, weights, lengths.mean(), mask, 25)
        assert scores == pytest.approx(exact[rows], rel=1e-5)
        assert np.sort(scores)[-25:] == pytest.approx(np.sort(exact[exact > 0])[-25:], rel=1e-5)


def test_a_term_that_every_row_has_still_breaks_ties():
    texts = ["knife place place", "knife place mug"] * 30 + ["mug place place"] * 1000
    postings = Postings()
    postings.extend(0, texts, [""] * len(texts))
    everything = np.ones(len(texts), bool)
    rows, scores = postings.best(["knife", "place"], [20, LOWEST_WEIGHT], 3, everything, 25)
    assert rows[scores == scores.max()].tolist() == list(range(0, 60, 2))
    rows, _ = postings.best(["place"], [LOWEST_WEIGHT], 3, everything, 25)
    assert {texts[row].count("place") for row in rows} == {2}


def test_a_filter_on_as_many_paths_as_it_may_have_stays_warm(open_memory, paths_read):
    memory, context = open_memory(), {f"k{i}": i for i in range(FILTER_TESTS)}
    memory.learn("the door sticks", context)
    assert memory.count(context) == 1
    paths_read.clear()
    assert memory.count(context) == 1
    assert not paths_read


@pytest.mark.parametrize("index", [True, False])
def test_only_the_memories_that_have_a_point_take_room_for_one(open_memory, index):
    memory, wide = open_memory(durable=False, index=index), np.arange(2048.0)
    fill(memory, random.Random(5), 900)
    memory_id = memory.learn("a view of the dock", {"view": wide})["memory_id"]
    memory.wait_until_ready()
    tracemalloc.start()
    try:
        assert memory.nearest("view", wide)["ids"].tolist() == [[memory_id]]
        assert tracemalloc.get_traced_memory()[1] < 900 * wide.nbytes / 10
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("count", [1, 7, 100, 500])
def test_the_highest_rows_come_with_all_that_tie(count):
    random = np.random.default_rng(0)
    numbers, among = random.binomial(63, 0.5, 5000), random.random(5000) < 0.6
    digits = _bitmap_of(numbers >> np.arange(6)[:, None] & 1 == 1)
    best, last = _highest(digits, _bitmap_of(among), count)
    enough = np.sort((numbers * among).reshape(-1, 8).max(axis=1))[-count]
    assert last == enough <= np.sort(numbers[among])[-count]
    assert _rows_of(best).tolist() == np.flatnonzero(among & (numbers >= last)).tolist()
