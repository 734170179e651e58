"""How often `recall` returns the right memories, on six public sets.

    python benchmarks/retrieval.py DATA [--work WORK] [--sets locomo ...] [--model NAME] [--db URL]

DATA has a folder for each set, with memories.jsonl.gz (store, key, episode, text, context) and
queries.jsonl.gz (store, query, relevant keys). docs/benchmarks.md gives the method and the figures.

WORK keeps the vectors and the SQLite stores for the next run. After a change to what a store holds,
delete WORK/stores, which is then built again from the kept vectors.
"""

import argparse
import gzip
import json
import random
import re
import shutil
import string
import tempfile
import uuid
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from urllib.parse import quote

import numpy as np

from robotmem import RobotMemory
from robotmem.core import dictionary
from robotmem.core.text import split_terms
from robotmem.embedding import choose_embedder

# ALFRED's contexts hold part of what makes a memory relevant, so it is also run without them.
WORDLESS = "alfred-wordless"
RESULTS_BY_SET = {
    "locomo": 10,
    "realtalk": 10,
    "alfred": 5,
    WORDLESS: 5,
    "cmrc": 5,
    "crosslingual": 5,
    "russian": 5,
}
ENGLISH_QUERIES = ("locomo", "realtalk", "alfred", WORDLESS, "crosslingual")
# By set, those whose questions it has no answers to. CMRC's are Chinese.
STRANGERS = {
    "locomo": ("realtalk", "alfred"),
    "realtalk": ("locomo", "alfred"),
    "alfred": ("locomo",),
    "cmrc": ("crosslingual",),
    "crosslingual": ("cmrc", "locomo"),
}
STRANGERS_ASKED = 200
METHODS = ("robotmem", "with a typo", "keywords only", "vectors only", "relevant only")
# These need `pip install zvec`, and are run only when they are named.
PEERS = ("Zvec", "Zvec, tuned")


class KeptVectors:
    """A model that embeds each text once, in this run or an earlier one."""

    def __init__(self, model, work):
        self._model = model
        self._path = work / "vectors" / f"{quote(model.name, safe='')}.npz"
        self._vectors = {}
        if self._path.exists():
            with np.load(self._path) as kept:
                texts = json.loads(kept["texts"].tobytes())
                self._vectors = dict(zip(texts, kept["vectors"], strict=True))

    def __getattr__(self, name):
        return getattr(self._model, name)

    @property
    def name(self):
        return self._model.name

    def embed(self, texts):
        if new := [text for text in texts if text not in self._vectors]:
            self._vectors.update(zip(new, np.asarray(self._model.embed(new)), strict=True))
        return np.array([self._vectors[text] for text in texts])

    def save(self):
        self._path.parent.mkdir(parents=True, exist_ok=True)
        texts = np.frombuffer(json.dumps(list(self._vectors)).encode(), np.uint8)
        draft = self._path.with_suffix(".draft.npz")
        np.savez(draft, texts=texts, vectors=np.array(list(self._vectors.values())))
        draft.replace(self._path)


def read(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def grouped(rows, key):
    groups = defaultdict(list)
    for row in rows:
        groups[row[key]].append(row)
    return groups


def stores_of(data, name):
    """Each store of a set: a name for it, its rows and its queries."""
    folder = data / ("alfred" if name == WORDLESS else name)
    memories = read(folder / "memories.jsonl.gz")
    if name == WORDLESS:  # A number keeps two episodes with one goal from becoming one memory.
        memories = [row | {"context": {"row": number}} for number, row in enumerate(memories)]
    queries = grouped(read(folder / "queries.jsonl.gz"), "store")
    for store, rows in grouped(memories, "store").items():
        yield f"{name}-{store}", rows, queries[store]


def record(db, model, rows):
    """Learns `rows`, and returns the key of each memory's first row, by its id."""
    keys = {}
    with RobotMemory(db, embedder=model) as memory:
        for episode in grouped(rows, "episode").values():
            session = memory.start_session()["session_id"]
            for row in episode:
                learned = memory.learn(row["text"], row.get("context"), session_id=session)
                keys.setdefault(learned["memory_id"], row["key"])
            memory.end_session(session)
    return keys


@contextmanager
def filled_store(name, rows, model, work, server=None):
    """A store of `rows`, and their keys. It is a file in `work`, or a schema on `server`."""
    if server is None:
        folder = work / "stores" / quote(model.name, safe="") / name
        db, keys = folder / "store.db", folder / "keys.json"
        if not keys.exists():  # It is written last, so without it the store is unfinished.
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            keys.write_text(json.dumps(list(record(db, model, rows).items())))
        yield db, dict(json.loads(keys.read_text()))
        return
    import psycopg

    schema = f"retrieval_{uuid.uuid4().hex}"
    db = f"{server}{'&' if '?' in server else '?'}schema={schema}"
    try:
        yield db, record(db, model, rows)
    finally:
        with psycopg.connect(server) as connection:
            connection.execute(f"DROP SCHEMA IF EXISTS {schema} CASCADE")


def with_typo(query):
    """A letter of one content word is dropped, added, replaced or exchanged with the next."""
    text = query["query"]
    rng = random.Random(text)
    words = [m for m in re.finditer("[A-Za-z]{4,}", text) if split_terms(f"{m[0]} 0")[0] != ["0"]]
    if not words:
        return query
    word = rng.choice(words)
    at = rng.randrange(word.start(), word.end() - 1)
    one, two = text[at : at + 2]
    other = rng.choice(string.ascii_lowercase.replace(one.lower(), ""))
    slips = [slip for slip in (two, other + one + two, other + two, two + one) if slip != one + two]
    return query | {"query": text[:at] + rng.choice(slips) + text[at + 2 :]}


def recalled(db, model, keys, queries, k, **options):
    mode = "hybrid" if model else "bm25_only"
    with RobotMemory(db, embedder=model) as memory:
        memory.wait_until_ready()
        for query in queries:
            result = memory.recall(query["query"], n=k, **options)
            if result["mode"] != mode:
                raise SystemExit(f"Expected a recall in mode {mode}, found {result['mode']}.")
            yield [keys[found["id"]] for found in result["memories"]]


def nearest(embedder, rows, queries, k):
    """Plain cosine, with no store."""
    vectors = np.asarray(embedder.embed([row["text"] for row in rows]))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for asked in np.asarray(embedder.embed([query["query"] for query in queries])):
        yield [rows[i]["key"] for i in np.argsort(-(vectors @ asked), kind="stable")[:k]]


def by_peer(name, embedder, rows, queries, k):
    """Zvec's hybrid search over the same texts and vectors. It sees the contexts' words as text."""
    import zvec
    from peers import TunedZvec, Zvec

    texts = [row["text"] for row in rows]
    vectors = np.asarray(embedder.embed(texts), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    words = [" ".join([row["text"], *strings_in(row.get("context"))]) for row in rows]
    is_chinese = sum(map(dictionary.is_chinese, texts)) > len(texts) / 2
    with tempfile.TemporaryDirectory() as folder:
        peer = {each.name: each for each in (Zvec, TunedZvec)}[name](Path(folder) / "store")
        fields = [{"task": str(place), "action": ""} for place in range(len(rows))]
        peer.build([(words, vectors, fields)], "jieba" if is_chinese else "standard")
        peer.steps = zvec.open(str(peer.folder / "steps"))
        peer.zvec, peer.breadth = zvec, zvec.HnswQueryParam(ef=peer.breadth)
        for query, asked in zip(
            queries, embedder.embed([q["query"] for q in queries]), strict=True
        ):
            found = peer.search(peer.prepared(query["query"]), asked, None)
            yield [rows[int(each.fields["task"])]["key"] for each in found[:k]]
        peer.steps.close()


def strings_in(value):
    if isinstance(value, dict | list):
        items = value.values() if isinstance(value, dict) else value
        return [text for item in items for text in strings_in(item)]
    return [value.replace("_", " ")] if isinstance(value, str) else []


def share_found(keys, relevant, k):
    return len(set(keys) & set(relevant)) / min(k, len(relevant))


def measure(data, name, model, work, server, methods):
    """By method, the score of each query."""
    k, scores = RESULTS_BY_SET[name], defaultdict(list)
    for store, rows, queries in stores_of(data, name):
        with filled_store(store, rows, model, work, server) as (db, keys):
            answers = {
                "with a typo": recalled(db, model, keys, map(with_typo, queries), k),
                "robotmem": recalled(db, model, keys, queries, k),
                "keywords only": recalled(db, None, keys, queries, k),
                "vectors only": nearest(model, rows, queries, k),
                **{peer: by_peer(peer, model, rows, queries, k) for peer in PEERS},
            }
            if name not in ENGLISH_QUERIES:
                del answers["with a typo"]
            for method in (method for method in methods if method in answers):
                for returned, query in zip(answers[method], queries, strict=True):
                    scores[method].append(share_found(returned, query["relevant"], k))
            if "relevant only" in methods:
                for method, score in relevance(data, name, store, db, model, keys, queries):
                    scores[method].append(score)
    return scores


def relevance(data, name, store, db, model, keys, queries):
    """Whether `relevant_only` keeps each right answer, and has nothing for each stranger."""
    k = RESULTS_BY_SET[name]
    plain = recalled(db, model, keys, queries, k)
    strict = recalled(db, model, keys, queries, k, relevant_only=True)
    for query, found, kept in zip(queries, list(plain), strict, strict=True):
        yield from (
            ("right answers kept", key in kept) for key in found if key in query["relevant"]
        )
    for other in STRANGERS.get(name, ()):
        strangers = read(data / other / "queries.jsonl.gz")
        asked = random.Random(store).sample(strangers, min(STRANGERS_ASKED, len(queries)))
        for found in recalled(db, model, keys, asked, k, relevant_only=True):
            yield f"nothing for {other}", not found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds the sets")
    parser.add_argument("--work", type=Path, help="a folder that keeps the vectors and stores")
    parser.add_argument("--sets", nargs="+", choices=RESULTS_BY_SET, default=list(RESULTS_BY_SET))
    parser.add_argument("--methods", nargs="+", choices=METHODS + PEERS, default=METHODS)
    parser.add_argument("--model", default="default", help="a model's name or folder")
    parser.add_argument("--db", help="a postgresql:// URL; each store gets a schema there")
    arguments = parser.parse_args()
    if (chosen := choose_embedder(arguments.model)) is None:
        parser.error("--model: expected a model. Keywords only is one of the methods.")
    with tempfile.TemporaryDirectory() as temporary:
        work = arguments.work or Path(temporary)
        model = KeptVectors(chosen, work)
        for name in arguments.sets:
            scores = measure(arguments.data, name, model, work, arguments.db, arguments.methods)
            model.save()
            figures = ", ".join(f"{method} {fmean(each):.3f}" for method, each in scores.items())
            print(f"{name} recall@{RESULTS_BY_SET[name]}: {figures}", flush=True)


if __name__ == "__main__":
    main()
