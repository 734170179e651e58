"""The index against its oracle, the database's own search."""

import random
import sys
import tracemalloc
from datetime import timedelta

import numpy as np
import pytest

from robotmem.core.limits import FILTER_TESTS
from robotmem.core.vectors import cosines, quantize
from robotmem.index.arrays import Subset
from robotmem.index.columns import Values
from robotmem.index.contents import Contents
from robotmem.index.postings import Postings
from robotmem.index.vectors import VectorIndex
from robotmem.search.ranking import Corpus, saturation, term_weights
from robotmem.store.sql import feed
from tests.doubles import WordEmbedder, ids
from tests.index.lessons import WORDS, fill, lesson, question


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


@pytest.mark.parametrize("how", ["prune", "purge"])
def test_the_index_follows_small_deletions_without_a_rebuild(open_memory, clock, builds, how):
    """They take memories, sessions, and the sightings of memories that stay."""
    rng, writer, episodes = random.Random(6), open_memory(index=False, durable=False), []
    again = lesson(rng)
    for number in range(5):
        episodes.append(writer.start_session({"number": number})["session_id"])
        steps = [lesson(rng), lesson(rng), *[again] * (number > 0)]
        writer.learn_many(step | {"session_id": episodes[-1]} for step in steps[::-1])
        writer.end_session(episodes[-1], number / 4)
        clock.advance(days=1)
    writer.learn(**again)
    indexed, plain = open_memory(read_only=True), open_memory(read_only=True, index=False)

    def answers(memory):
        found = memory.recall(again["insight"], 20, context_filter={"$session.number": {"$gt": 0}})
        table = memory.table(["tool", "$session.number"], order_by="at")
        return (
            memory.count(),
            found["memories"],
            memory.recall("gripa", 20)["memories"],
            repr(table),
        )

    counts = [answers(indexed)[0]]
    for number in range(3):
        if how == "prune":
            writer.prune(older_than=timedelta(days=4.5 - number))
        else:
            writer.purge(context_filter={"$session.number": number})
        assert answers(indexed) == answers(plain)
        counts.append(indexed.count())
    assert counts == sorted(set(counts), reverse=True)
    assert len(builds) == 1


def test_the_index_is_built_again_after_more_deletions_than_the_store_lists(
    open_memory, clock, builds, monkeypatch
):
    monkeypatch.setattr(feed, "_MOST_DISTURBED", 1)
    memory = open_memory()
    memory.learn_many({"insight": text} for text in ("the door sticks", "the lid is loose"))
    clock.advance(days=9)
    kept = memory.learn("the door is mended")["memory_id"]
    memory.prune(older_than="1d")
    assert (ids(memory.recall("door")), len(builds)) == ([kept], 2)


def test_a_learn_finds_what_the_index_has_not_taken_in_yet(open_memory, monkeypatch):
    memory, taken, put = open_memory(durable=False), [], Contents.put
    old = memory.learn("the red mug is on the top shelf")["memory_id"]
    fill(memory, random.Random(7), 60)
    memory.wait_until_ready()
    monkeypatch.setattr(Contents, "put", lambda *each: (taken.append(1), put(*each)))
    new = memory.learn("the red mug is on the bottom shelf")["memory_id"]
    last = memory.learn("the red mug is on the middle shelf")
    assert ({each["id"] for each in last["similar"]}, taken) == ({old, new}, [])
    memory.forget(old, "wrong")
    assert old not in [m["id"] for m in memory.learn("the red mug is on a shelf")["similar"]]


def test_a_recall_makes_no_call_for_each_result(open_memory):
    memory = open_memory(durable=False)
    memory.learn_many({"insight": f"door {a} {b}"} for a in WORDS[:8] for b in WORDS[8:16])

    def calls(n):
        made = []
        memory.recall("door", n, context_filter={"$type": "fact"})
        sys.setprofile(lambda frame, event, _: event == "call" and made.append(frame.f_code))
        try:
            assert memory.recall("door", n, context_filter={"$type": "fact"})["total"] == n
        finally:
            sys.setprofile(None)
        return len(made)

    assert calls(40) < calls(5) + 20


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


def vector_index(vectors, later=0):
    """The last `later` rows come after it has been settled."""
    index = VectorIndex(384, 0)
    index.extend(vectors[: len(vectors) - later])
    index.settle()
    for block in np.array_split(vectors[len(vectors) - later :], 5) if later else ():
        index.extend(block)
    return index


def share_of_nearest_found(index, vectors, queries, mask, n):
    found = 0
    for query in queries:
        rows, scores = index.nearest(query, Subset(mask), n)
        exact = cosines(vectors, query)
        assert mask[rows].all()
        assert scores.tolist() == exact[rows].tolist()
        found += np.isin(np.argsort(-exact * mask)[:10], rows).mean()
    return found / len(queries)


@pytest.fixture(scope="module")
def topics():
    """An index of vectors about 200 topics, those vectors, and some queries like them."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((200, 384)) + 2 * rng.standard_normal(384)
    noise = 0.6 * rng.standard_normal((40_021, 384), np.float32)
    vectors = quantize(centres.astype(np.float32)[rng.integers(200, size=40_021)] + noise)
    # Far from all the others: one that was clustered, and one that came later.
    vectors[[100, -1]] = quantize(rng.standard_normal((2, 384)))
    return vector_index(vectors[20:], later=3001), vectors[20:], vectors[:20]


@pytest.mark.parametrize("share", [1, 0.5, 0.2])
def test_few_rows_are_scored_and_the_true_nearest_are_among_them(topics, share, monkeypatch):
    scored, score = {}, VectorIndex.cosines

    def counted(index, rows, query):
        scored.setdefault(query.tobytes(), set()).update(rows.tolist())
        return score(index, rows, query)

    monkeypatch.setattr(VectorIndex, "cosines", counted)
    mask = np.random.default_rng(1).random(40_001) < share
    assert share_of_nearest_found(*topics, mask, 10) == 1
    assert max(map(len, scored.values())) < mask.sum() / 4


def test_the_nearest_of_a_narrow_selection_are_found(topics):
    assert (
        share_of_nearest_found(*topics, np.random.default_rng(1).random(40_001) < 0.08, 10) >= 0.99
    )


def test_most_queries_inside_a_cluster_look_at_no_bit_of_the_other_rows(topics, monkeypatch):
    compared, compare = [], VectorIndex._closest_by_bits

    def counted(index, among, *arguments):
        compared.append(len(among))
        return compare(index, among, *arguments)

    monkeypatch.setattr(VectorIndex, "_closest_by_bits", counted)
    assert share_of_nearest_found(*topics, np.ones(40_001, bool), 10) == 1
    assert sum(rows > 10_000 for rows in compared) <= 4  # Of 20 queries.


@pytest.mark.parametrize("row", [80, 40_000])
def test_a_row_that_is_like_no_other_is_found_by_a_query_that_is_a_little_like_it(topics, row):
    index, vectors, _ = topics
    for noise in np.random.default_rng(2).standard_normal((10, 384)):
        query = quantize(vectors[row] / vectors[row].std() + 1.5 * noise)
        assert row in index.nearest(query, Subset(np.ones(40_001, bool)), 10)[0]


def test_the_search_widens_for_a_query_that_is_near_nothing():
    vectors = quantize(np.random.default_rng(0).standard_normal((40_020, 384)))
    index, mask = vector_index(vectors[20:]), np.ones(40_000, bool)
    assert share_of_nearest_found(index, vectors[20:], vectors[:20], mask, 25) >= 0.99


def postings_of(texts, settled):
    postings = Postings()
    for part in (texts[:settled], texts[settled:]):
        lengths = postings.extend([" ".join(text) for text in part], [""] * len(part))
        if not postings.settled_rows:
            postings.settle(np.arange(settled), lengths.mean())
    postings.post(len(texts))
    return postings


@pytest.mark.parametrize("settled", [3000, 2900, 1000])
@pytest.mark.parametrize("share", [1, 0.1, 0.005])
def test_rounded_postings_lose_none_of_the_best_by_keywords(share, settled):
    """Later rows are longer and have other words, which changes every weight."""
    rng = random.Random(4)
    texts = [lesson(rng)["insight"].split() + ["arm"] * rng.randrange(3) for _ in range(3000)]
    for text in texts[settled:]:
        text += rng.choices([*WORDS[-3:], "gripb", "new"], k=rng.randrange(6))
    postings, lengths = postings_of(texts, settled), np.array(list(map(len, texts)))
    mask = np.array([rng.random() < share for _ in texts])
    for _ in range(15):
        terms = sorted({rng.choice(["arm", "new"]), *lesson(rng)["insight"].split()})
        counts = np.array([[text.count(term) for term in terms] for text in texts])
        corpus = Corpus(len(texts), lengths.mean(), (counts > 0).sum(axis=0))
        assert postings.frequencies(terms).tolist() == corpus.frequency.tolist()
        assert postings.frequencies(terms, mask).tolist() == (counts[mask] > 0).sum(0).tolist()
        exact = saturation(counts, lengths[:, None], lengths.mean()) @ term_weights(corpus) * mask
        rows, scores = postings.best(terms, corpus, Subset(mask), 25)
        assert scores == pytest.approx(exact[rows], rel=1e-9)
        assert np.sort(scores)[-25:] == pytest.approx(np.sort(exact[exact > 0])[-25:], rel=1e-9)


def test_a_term_that_every_row_has_still_breaks_ties():
    texts = ["knife place place", "knife place mug"] * 30 + ["mug place place"] * 1000
    postings = postings_of([text.split() for text in texts], len(texts))

    def best(*terms):
        corpus = Corpus(len(texts), 3, postings.frequencies(terms))
        rows, scores = postings.best(terms, corpus, Subset(np.ones(len(texts), bool)), 25)
        return rows[scores == scores.max()].tolist()

    assert best("knife", "place") == list(range(0, 60, 2))
    assert {texts[row].count("place") for row in best("place")} == {2}


def test_a_filter_is_tested_on_new_rows_only(open_memory, monkeypatch):
    memory, tested, test = open_memory(durable=False), [], Values.passing

    def counted(*arguments):
        tested.append(len(mask := test(*arguments)))
        return mask

    first, _ = (memory.learn(text, {"tools": ["saw", "awl"]})["memory_id"] for text in "ab")
    assert memory.count({"tools": "awl"}) == 2
    monkeypatch.setattr(Values, "passing", counted)
    assert (memory.recall("a", context_filter={"tools": "awl"})["total"], tested) == (2, [])
    memory.learn("c", {"tools": ["awl", "saw"]})
    memory.learn("d", {"tools": ["saw", "pen"]})
    memory.forget(first, "wrong")
    assert (memory.count({"tools": "awl"}), tested) == (2, [2])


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
