import random
from dataclasses import fields

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rank_bm25 import BM25Okapi

from robotmem.search import ranking, retrieval
from robotmem.search.ranking import Corpus, Evidence, Query, crowd_of, situation_of

TERMS = ("cup", "wet", "slip")
QUERY = Query(TERMS, len(TERMS), understood=True, threshold=0.25)
KEYWORDS = Query(TERMS, len(TERMS))
LARGE = Corpus(1000, 5.0, np.array([20.0, 10.0, 10.0]))


def counts(texts, terms):
    return np.array([[text.split().count(term) for term in terms] for text in texts])


def candidates(*rows):
    """Each row has a `text` of terms. Rows of one `session` follow each other in it."""
    defaults = {"context": "", "cosine": 0.5, "confidence": 0.8, "session": 0}
    rows = [defaults | row for row in rows]
    column = {key: [row[key] for row in rows] for key in rows[0]}
    latest, previous = {}, []
    for number, session in enumerate(column["session"], 1):
        previous.append(latest.get(session, 0) if session else 0)
        latest[session] = number
    lengths = np.array([len(text.split()) for text in column["text"]])
    return Evidence(
        ids=np.arange(1, len(rows) + 1),
        in_text=counts(column["text"], TERMS),
        in_context=counts(column["context"], TERMS),
        cosine=np.array(column["cosine"]),
        confidence=np.array(column["confidence"]),
        session=np.array(column["session"]),
        previous=np.array(previous),
        text_length=lengths,
        crowd=np.array([crowd_of(text) for text in column["text"]]),
        situation=np.array([situation_of(context) for context in column["context"]], np.uint64),
    )


def ranked(evidence, query=QUERY, corpus=LARGE):
    total = ranking.score(query, corpus, evidence).total
    return evidence.ids[ranking.best_first(total, evidence.confidence, evidence.ids)].tolist()


some_rows = st.lists(
    st.fixed_dictionaries(
        {
            "text": st.sampled_from(["", "cup", "wet cup", "cup slip slip", "door " * 300]),
            "context": st.sampled_from(["", "cup", "north cell", "south cell"]),
            "cosine": st.sampled_from([-0.2, 0.0, 0.3, 0.7, 1.0]),
            "confidence": st.sampled_from([0.5, 0.8, 0.9]),
            "session": st.integers(0, 3),
        }
    ),
    min_size=1,
    max_size=12,
)
some_query = st.sampled_from([QUERY, KEYWORDS])


@given(some_rows, some_query, st.randoms(use_true_random=False))
def test_the_order_of_the_candidates_changes_nothing(rows, query, rng):
    evidence = candidates(*rows)
    order = rng.sample(range(len(rows)), len(rows))
    shuffled = Evidence(*(getattr(evidence, f.name)[order] for f in fields(Evidence) if f.init))
    assert ranked(shuffled, query) == ranked(evidence, query)


@given(some_rows, some_query)
def test_of_two_equal_matches_the_more_confident_is_first_wherever_they_stand(rows, query):
    rows = [*rows, rows[0] | {"confidence": 0.6, "session": rows[-1]["session"]}]
    order = ranked(candidates(*rows), query)
    assert (order.index(1) < order.index(len(rows))) == (rows[0]["confidence"] > 0.6)


@given(some_rows, some_query)
def test_scores_are_finite_and_an_episode_never_costs_anything(rows, query):
    scores = ranking.score(query, LARGE, candidates(*rows))
    assert np.isfinite(scores.total).all()
    assert (scores.episode >= 0).all()


def test_a_term_of_the_memory_before_is_worth_more_than_one_of_the_memory_after():
    evidence = candidates(
        {"text": "cup", "session": 1},
        {"text": "wet", "session": 1},
        {"text": "cup", "session": 1},
        {"text": "cup", "session": 2},
    )
    assert [i for i in ranked(evidence) if i != 2] == [3, 1, 4]


def test_a_neighbour_that_is_off_topic_gains_nothing():
    evidence = candidates(
        {"text": "wet cup slip", "cosine": 0.9, "session": 1},
        {"text": "door", "cosine": 0.1, "session": 1},
        {"text": "mug", "cosine": 0.4, "session": 1},
    )
    _, off_topic, on_topic = ranking.score(QUERY, LARGE, evidence).episode
    assert off_topic == 0 < on_topic


def test_a_lesson_without_a_context_is_not_passed_by_weaker_matches_with_one():
    evidence = candidates(
        {"text": "wet cup", "cosine": 0.9, "context": "kitchen sink"},
        {"text": "wet cup", "cosine": 0.85},
        {"text": "wet cup", "cosine": 0.7, "context": "kitchen sink"},
    )
    assert ranked(evidence) == [1, 2, 3]


def test_a_memory_from_the_situation_of_the_best_match_gains():
    evidence = candidates(
        {"text": "wet cup", "cosine": 0.9, "context": "kitchen sink"},
        {"text": "cup", "cosine": 0.7, "context": "kitchen sink"},
        {"text": "cup", "cosine": 0.75, "context": "offic desk"},
    )
    assert ranked(evidence) == [1, 2, 3]


def test_a_crowd_with_one_context_does_not_pass_the_best_match():
    crowd = [{"text": "cup", "cosine": 0.89, "context": "offic desk"}] * 40
    assert ranked(candidates({"text": "cup", "cosine": 0.9, "context": "sink"}, *crowd))[0] == 1


def test_relevant_means_half_of_the_keywords_or_the_models_threshold():
    evidence = candidates(
        {"text": "wet cup", "cosine": 0.0},
        {"text": "cup", "context": "wet slip", "cosine": 0.24},
        {"text": "mug", "cosine": 0.25},
    )
    assert retrieval.relevant_alone(QUERY, evidence).tolist() == [True, False, True]
    assert retrieval.relevant_alone(KEYWORDS, evidence).tolist() == [True, False, False]


@pytest.fixture(scope="module")
def library():
    """Texts of words from common to rare, and queries of the words that under half of them have."""
    rng = random.Random(0)
    words = [first + second + "x" for first in "bcdfgklmnp" for second in "bcdfgklmnp"]
    odds = [1 / (place + 10) for place in range(len(words))]
    texts = [" ".join(rng.choices(words, odds, k=rng.randint(3, 14))) for _ in range(300)]
    queries = [tuple(rng.sample(words, rng.randint(1, 4))) for _ in range(40)]
    return texts, queries, BM25Okapi([text.split() for text in texts], k1=1.2, b=0.75)


def test_the_shortlists_bm25_is_that_of_rank_bm25(library):
    texts, queries, reference = library
    lengths = np.array([len(text.split()) for text in texts])
    for terms in queries:
        found = counts(texts, terms)
        corpus = Corpus(len(texts), lengths.mean(), (found > 0).sum(axis=0))
        ours = ranking.saturation(found, lengths[:, None], lengths.mean()) @ ranking.term_weights(
            corpus
        )
        assert ours == pytest.approx(reference.get_scores(terms))


def test_a_recall_by_keywords_agrees_with_rank_bm25(library, open_memory):
    texts, queries, reference = library
    memory = open_memory(embedder=None)
    memory.learn_many({"insight": text, "context": {"n": n}} for n, text in enumerate(texts))
    gains = []
    for terms in queries:
        expected = reference.get_scores(terms)
        found = memory.recall(" ".join(terms))["memories"]
        scores = expected[[each["context"]["n"] for each in found]]
        best = np.sort(expected)[::-1][:5]
        if len(terms) == 1:
            assert scores == pytest.approx(best)
        gains.append(scores.sum() / best.sum())
    # With several words, we put having them all above repeating one.
    assert np.mean(gains) > 0.98
