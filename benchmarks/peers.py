"""Chroma and LanceDB over the same steps and the same vectors as our stores.

pip install chromadb lancedb
"""

import itertools
from pathlib import Path

from alfred_store import SavedEmbeddings, laps

BATCH = 5000


def batches(data, work, size):
    embedder = SavedEmbeddings(data, work)
    steps = itertools.islice((step for _, steps in laps(data) for step in steps), size)
    while batch := list(itertools.islice(steps, BATCH)):
        texts = [step["insight"] for step in batch]
        fields = [
            {"task": step["context"]["task"]["name"], "action": step["context"]["action"]}
            for step in batch
        ]
        yield texts, embedder.embed(texts), fields


class Peer:
    """Builds its store once, in `work`. Its search takes a query, its vector and a filter."""

    def __init__(self, data, work, size):
        self.folder = Path(work) / f"{self.name.lower()}-{size}"
        built = self.folder.with_suffix(".built")
        if not built.exists():
            self.build(batches(data, work, size))
            built.touch()
        self.open()

    def file_bytes(self):
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())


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
        steps = client.create_collection(
            "steps", embedding_function=None, metadata={"hnsw:space": "cosine"}
        )
        for number, (texts, vectors, fields) in enumerate(source):
            ids = [str(number * BATCH + i) for i in range(len(texts))]
            steps.add(ids, embeddings=vectors, documents=texts, metadatas=fields)

    def open(self):
        self.steps = self.client().get_collection("steps")

    def search(self, query, vector, wanted):
        where = {"$and": [{key: value} for key, value in wanted.items()]} if wanted else None
        return self.steps.query(query_embeddings=[vector], n_results=10, where=where)["ids"][0]


class LanceDB(Peer):
    """Hybrid search, with indexes on the vectors, the text and both filter fields."""

    name = "LanceDB"

    def build(self, source):
        import lancedb
        import pyarrow as pa

        tables = [
            pa.Table.from_pylist(fields)
            .append_column("text", pa.array(texts))
            .append_column("vector", pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1]))
            for texts, v, fields in source
        ]
        steps = lancedb.connect(self.folder).create_table(
            "steps", pa.concat_tables(tables), mode="overwrite"
        )
        steps.create_index(metric="cosine")
        steps.create_fts_index("text")
        for field in ("task", "action"):
            steps.create_scalar_index(field, index_type="BITMAP")

    def open(self):
        import lancedb

        self.steps = lancedb.connect(self.folder).open_table("steps")

    def search(self, query, vector, wanted):
        search = self.steps.search(query_type="hybrid").vector(vector).text(query).limit(10)
        if wanted:
            where = " AND ".join(f"{key} = '{value}'" for key, value in wanted.items())
            search = search.where(where, prefilter=True)
        return search.distance_type("cosine").to_arrow()
