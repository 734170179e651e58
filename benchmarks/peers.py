"""Zvec, Chroma and LanceDB over the same steps and the same vectors as our stores.

pip install zvec chromadb lancedb
"""

import itertools
import re
import shutil
import uuid
from pathlib import Path

from alfred_store import SavedEmbeddings, laps

from robotmem.core.text import _STOP_WORDS

BATCH = 5000
FIELDS = ("task", "action")


def fields_of(step):
    return {"task": step["context"]["task"]["name"], "action": step["context"]["action"]}


def where(wanted):
    return wanted and " AND ".join(f"{key} = '{value}'" for key, value in wanted.items())


def batch_of(steps, embedder):
    texts = [step["insight"] for step in steps]
    return texts, embedder.embed(texts), [fields_of(step) for step in steps]


def batches(data, work, size):
    embedder = SavedEmbeddings(data, work)
    steps = itertools.islice((step for _, steps in laps(data) for step in steps), size)
    while batch := list(itertools.islice(steps, BATCH)):
        yield batch_of(batch, embedder)


class Peer:
    """A store in `folder`. Its search takes a query, its vector and a filter."""

    def __init__(self, folder):
        self.folder = folder

    @classmethod
    def built(cls, data, work, size):
        """The folder of a store with `size` memories, built unless it is there already."""
        folder = Path(work) / f"{cls.name.split(',')[0].lower()}-{size}"
        if not (done := folder.with_suffix(".built")).exists():
            cls(folder).build(batches(data, work, size))
            done.touch()
        return folder

    def prepared(self, query):
        """This is not timed."""
        return query

    def file_bytes(self):
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())


class Zvec(Peer):
    """Hybrid search: HNSW and full text, fused by rank, with indexes on both filter fields."""

    name = "Zvec"
    breadth, brute_force_up_to = 300, 0.1  # Its defaults.

    def build(self, source, tokenizer="standard"):
        import zvec

        def text(name, index):
            return zvec.FieldSchema(name, zvec.DataType.STRING, index_param=index)

        words = zvec.FtsIndexParam(tokenizer_name=tokenizer, filters=["lowercase", "stemmer"])
        fields = [text("text", words), *(text(f, zvec.InvertIndexParam()) for f in FIELDS)]
        # The vectors have length 1, so their product is their cosine.
        graph = zvec.HnswIndexParam(zvec.MetricType.IP, m=16, ef_construction=200)
        vector = zvec.VectorSchema("vector", zvec.DataType.VECTOR_FP32, 384, index_param=graph)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir()
        schema = zvec.CollectionSchema("steps", fields, vector)
        self.steps = zvec.create_and_open(str(self.folder / "steps"), schema)
        for batch in source:
            self.add(*batch)
        self.steps.optimize()
        self.steps.close()

    def add(self, texts, vectors, fields):
        import zvec

        documents = [
            zvec.Doc(uuid.uuid4().hex, vectors={"vector": vector}, fields={"text": text, **more})
            for text, vector, more in zip(texts, vectors.tolist(), fields, strict=True)
        ]
        for start in range(0, len(documents), 1000):  # It takes 1,024 at a time.
            self.steps.insert(documents[start : start + 1000])

    def open(self):
        import zvec

        zvec.init(query_threads=1, brute_force_by_keys_ratio=self.brute_force_up_to)
        self.zvec, self.breadth = zvec, zvec.HnswQueryParam(ef=self.breadth)
        self.steps = zvec.open(str(self.folder / "steps"), zvec.CollectionOption(read_only=True))

    def search(self, query, vector, wanted):
        zvec = self.zvec
        routes = [
            zvec.Query("vector", vector=vector, param=self.breadth),
            zvec.Query("text", fts=zvec.Fts(match_string=query)),
        ]
        return self.steps.query(routes, topk=10, filter=where(wanted), reranker=zvec.RrfReRanker())


class TunedZvec(Zvec):
    """The quickest settings that we found, on these very queries, which lose their stop words.

    At 100,000 this breadth is the least power of two that finds 99% of the nearest vectors.
    """

    name = "Zvec, tuned"
    breadth, brute_force_up_to = 128, 0.005

    def prepared(self, query):
        words = re.findall(r"\w+", query.lower())
        return " ".join(word for word in words if word not in _STOP_WORDS) or query


class Chroma(Peer):
    """HNSW over vectors alone."""

    name = "Chroma"

    def client(self):
        import chromadb

        settings = chromadb.Settings(anonymized_telemetry=False, allow_reset=True)
        return chromadb.PersistentClient(str(self.folder), settings)

    def build(self, source):
        client = self.client()
        client.reset()
        self.steps = client.create_collection(
            "steps", embedding_function=None, metadata={"hnsw:space": "cosine"}
        )
        for batch in source:
            self.add(*batch)

    def add(self, texts, vectors, fields):
        ids = [uuid.uuid4().hex for _ in texts]
        self.steps.add(ids, embeddings=vectors, documents=texts, metadatas=fields)

    def open(self):
        self.steps = self.client().get_collection("steps")

    def search(self, query, vector, wanted):
        both = {"$and": [{key: value} for key, value in wanted.items()]} if wanted else None
        return self.steps.query(query_embeddings=[vector], n_results=10, where=both)["ids"][0]


class LanceDB(Peer):
    """Hybrid search, with indexes on the vectors, the text and both filter fields."""

    name = "LanceDB"

    def build(self, source):
        import lancedb
        import pyarrow as pa

        rows = pa.concat_tables([self.table(*batch) for batch in source])
        steps = lancedb.connect(self.folder).create_table("steps", rows, mode="overwrite")
        steps.create_index(metric="cosine")
        steps.create_fts_index("text")
        for field in FIELDS:
            steps.create_scalar_index(field, index_type="BITMAP")
        steps.optimize()

    def table(self, texts, vectors, fields):
        import pyarrow as pa

        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        rows = pa.Table.from_pylist(fields).append_column("text", pa.array(texts))
        return rows.append_column("vector", column)

    def open(self):
        import lancedb

        self.steps = lancedb.connect(self.folder).open_table("steps")

    def search(self, query, vector, wanted):
        search = self.steps.search(query_type="hybrid").vector(vector).text(query).limit(10)
        if wanted:
            search = search.where(where(wanted), prefilter=True)
        return search.distance_type("cosine").to_arrow()
