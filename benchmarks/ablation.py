"""What each part of the ranking earns: the change in recall@k on each set when it is left out.

    python benchmarks/ablation.py DATA WORK [--tests] [--only WORD]

DATA and WORK are those of retrieval.py. Each query's evidence is gathered once and scored again for
each part. `--tests` also names the first test of relevance that fails without the part.
"""

import argparse
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import numpy as np
from retrieval import RESULTS_BY_SET, KeptVectors, filled_store, recalled, share_found, stores_of

from robotmem.embedding import choose_embedder
from robotmem.index.finder import IndexFinder
from robotmem.search import ranking
from robotmem.search import retrieval as search

TESTS = Path(__file__).parents[1] / "tests" / "contract" / "test_relevance.py"


def constant(name, value):
    return patch.object(ranking, name, value)


def result_of(name, change):
    """Passes what a function of the ranking returns through `change`."""
    function = getattr(ranking, name)
    return patch.object(ranking, name, lambda *arguments: change(function(*arguments)))


def before_counts_once(steps):
    # The first is the one that counts twice, and the last place stands for nobody.
    return [np.full_like(steps[0], len(steps[0]) - 1), *steps]


# These change who is a candidate, so the evidence is gathered again.
CANDIDATES = {
    "Shortlists longer than `n`": constant("SHORTLIST", 0),
    "Neighbours as candidates": patch.object(IndexFinder, "neighbours", lambda _, ids: ids),
}
SCORING = {
    "The correction for length": constant("LENGTH_CORRECTION", 0),
    "The whole weight of Chinese words": constant("_meaning_leads", lambda query: query.understood),
    "Keywords for the unread part of a text": constant("LENGTH_READ_BY_MODEL", np.inf),
    "The cosine of an uncovered query": constant("FOREIGN_MEANING_WEIGHT", 0),
    "Lowering that cosine": constant("FOREIGN_MEANING_WEIGHT", 1),
    "Double weight for characters": constant("CHARACTER_WEIGHT", 1),
    "BM25 beside the share": constant("BM25_PART", 0),
    "The share beside BM25": constant("BM25_PART", 1),
    "The keywords' fall when something is close": constant("DOUBT_WEIGHT", 1e9),
    "Their greatest weight": constant("MOST_KEYWORD_WEIGHT", np.inf),
    "The bonus for nearly all of a query": constant("RARE_MATCH_WEIGHT", 0),
    "Keeping it to rare words": result_of("_weigh_terms", lambda r: (r[0], r[1], 1.0)),
    "Identifiers once more": result_of("_weigh_terms", lambda r: (r[0], 0 * r[1], r[2])),
    "Terms in the context": constant("CONTEXT_TERM_WEIGHT", 0),
    "Their limit of four": constant("MOST_CONTEXT_TERMS", np.inf),
    "The neighbours' terms": constant("NEARBY_TERM_WEIGHT", 0),
    "Double weight for the step before": result_of("_neighbours", before_counts_once),
    "Neighbours two steps away": result_of("_neighbours", lambda steps: steps[:2]),
    "The session's best match": constant("SESSION_WEIGHT", 0),
    "A context like the best match's": constant("SITUATION_WEIGHT", 0),
    "No gain off topic": result_of("_on_topic", np.ones_like),
    "Less gain in a small store": constant("SMALL_STORE", 1),
    "Equal gain for the more confident": constant("_levelled", lambda credit, *_: credit),
}


def gathered(data, model, work):
    """By set, for each query: what `score` was given, the store's keys, and the relevant ones."""
    cases = {name: [] for name in RESULTS_BY_SET}
    ranked, judge = [], search.relevant_among

    def among(query, corpus, evidence, *rest):
        """It sees just the candidates that are ranked, which `score` does not."""
        ranked.append((query, corpus, evidence))
        return judge(query, corpus, evidence, *rest)

    for name, k in RESULTS_BY_SET.items():
        for store, rows, queries in stores_of(data, name):
            with (
                filled_store(store, rows, model, work) as (db, keys),
                patch.object(search, "relevant_among", among),
            ):
                for _, query in zip(recalled(db, model, keys, queries, k), queries, strict=True):
                    cases[name].append((*ranked[-1], keys, query["relevant"]))
    return cases


def figures(cases):
    def rescored(k, query, corpus, evidence, keys, relevant):
        total = ranking.score(query, corpus, evidence).total
        best = evidence.ids[ranking.best_first(total, evidence.confidence, evidence.ids)[:k]]
        return share_found([keys[i] for i in best.tolist()], relevant, k)

    return np.array(
        [fmean(rescored(k, *case) for case in cases[name]) for name, k in RESULTS_BY_SET.items()]
    )


def first_failing_test():
    import pytest

    failed = []

    class Listener:
        def pytest_runtest_logreport(self, report):
            if report.failed:
                failed.append(report.head_line.partition("[")[0])

    options = ["-p", "no:terminal", "-o", "addopts=", "--slow", "-x", "-k", "sqlite", str(TESTS)]
    if pytest.main(options, plugins=[Listener()]) and not failed:
        raise SystemExit(f"Expected pytest to run {TESTS}, but it could not.")
    return failed[0] if failed else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("work", type=Path, help="a folder that keeps the vectors and stores")
    parser.add_argument("--tests", action="store_true", help="also run the tests of relevance")
    parser.add_argument("--only", default="", help="only the parts with this in their name")
    arguments = parser.parse_args()
    model = KeptVectors(choose_embedder(), arguments.work)

    def show(part, cells):
        failing = [first_failing_test()] if arguments.tests else []
        print("|", " | ".join([part, *cells, *failing]), "|", flush=True)

    cases = gathered(arguments.data, model, arguments.work)
    model.save()
    whole = figures(cases)
    print("| Without |", " | ".join(RESULTS_BY_SET), "| Fails |" if arguments.tests else "|")
    show("Nothing", [f"{figure:.3f}" for figure in whole])
    for part, left_out in (CANDIDATES | SCORING).items():
        if arguments.only not in part:
            continue
        with left_out:
            own = gathered(arguments.data, model, arguments.work) if part in CANDIDATES else cases
            changes = np.rint(1000 * (figures(own) - whole))
            show(part, [f"{change:+.0f}" if change else "" for change in changes])


if __name__ == "__main__":
    main()
