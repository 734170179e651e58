"""How often `recall` returns the right memories, on LoCoMo, ALFRED and CMRC 2018.

    python benchmarks/retrieval.py DATA [--sets locomo ...] [--model NAME] [--db postgresql://...]

DATA has a folder for each set, with memories.jsonl.gz (store, key, episode, text, context) and
queries.jsonl.gz (store, query, relevant keys). docs/ranking.md gives the method and the figures.
"""

import argparse
import gzip
import json
import tempfile
import uuid
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean

import numpy as np

from robotmem import RobotMemory
from robotmem.embedding import choose_embedder

RESULTS_BY_SET = {"locomo": 10, "alfred": 5, "cmrc": 5}


def read(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


@contextmanager
def fresh_store(server):
    """The address of an empty store: a temporary file, or a new schema on `server`."""
    if server is None:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder) / "retrieval.db"
        return
    import psycopg

    name = f"retrieval_{uuid.uuid4().hex}"
    try:
        yield f"{server}{'&' if '?' in server else '?'}schema={name}"
    finally:
        with psycopg.connect(server) as connection:
            connection.execute(f"DROP SCHEMA IF EXISTS {name} CASCADE")


def record(memory, rows):
    """Learns `rows`, and returns the first row of each memory by its id."""
    first_rows = {}
    for episode in grouped(rows, "episode").values():
        session = memory.start_session()["session_id"]
        for row in episode:
            learned = memory.learn(row["text"], row.get("context"), session_id=session)
            first_rows.setdefault(learned["memory_id"], row)
        memory.end_session(session)
    return first_rows


def recalled(memory, first_rows, queries, k, mode):
    for query in queries:
        result = memory.recall(query["query"], n=k)
        if result["mode"] != mode:
            raise SystemExit(f"Expected a recall in mode {mode}, found {result['mode']}.")
        yield [first_rows[found["id"]]["key"] for found in result["memories"]]


def nearest(embedder, rows, queries, k):
    """Plain cosine, with no store."""
    vectors = np.asarray(embedder.embed([row["text"] for row in rows]))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for asked in np.asarray(embedder.embed([query["query"] for query in queries])):
        yield [rows[i]["key"] for i in np.argsort(-(vectors @ asked), kind="stable")[:k]]


def share_found(keys, relevant, k):
    return len(set(keys) & set(relevant)) / min(k, len(relevant))


def measure(folder, k, model, server):
    """By method, the score of each query."""
    scores = defaultdict(list)
    queries_by_store = grouped(read(folder / "queries.jsonl.gz"), "store")
    for store, rows in grouped(read(folder / "memories.jsonl.gz"), "store").items():
        queries, answers = queries_by_store[store], {}
        with fresh_store(server) as db:
            with RobotMemory(db, embedder=model) as memory:
                first_rows = record(memory, rows)
                answers["robotmem"] = list(recalled(memory, first_rows, queries, k, "hybrid"))
            with RobotMemory(db, embedder=None) as memory:
                answers["keywords only"] = list(
                    recalled(memory, first_rows, queries, k, "bm25_only")
                )
        answers["vectors only"] = nearest(choose_embedder(model), rows, queries, k)
        for method, found in answers.items():
            for keys, query in zip(found, queries, strict=True):
                scores[method].append(share_found(keys, query["relevant"], k))
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--sets", nargs="+", choices=RESULTS_BY_SET, default=list(RESULTS_BY_SET))
    parser.add_argument("--model", default="default", help="a model's name or folder")
    parser.add_argument("--db", help="a postgresql:// URL; each store gets a schema there")
    arguments = parser.parse_args()
    if choose_embedder(arguments.model) is None:
        parser.error("--model: expected a model. Every run also measures keywords only.")
    for name in arguments.sets:
        k = RESULTS_BY_SET[name]
        scores = measure(arguments.data / name, k, arguments.model, arguments.db)
        figures = ", ".join(f"{method} {fmean(each):.3f}" for method, each in scores.items())
        print(f"{name} recall@{k}, {len(scores['robotmem'])} queries: {figures}", flush=True)


if __name__ == "__main__":
    main()
