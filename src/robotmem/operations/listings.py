"""`forgotten`, `collections` and `stats`. None is an access."""

from robotmem.core import inputs, results
from robotmem.operations.views import MemoryViews
from robotmem.runtime import Runtime
from robotmem.storage.sql.reader import Reader


def forgotten(runtime: Runtime, page: inputs.Page) -> list[results.MemoryView]:
    collection = page.collection or runtime.settings.collection

    def read(reader: Reader) -> list[results.MemoryView]:
        shown = MemoryViews(reader, runtime.accesses, reader.decay(collection, runtime.now()))
        ids = reader.survey.forgotten(collection, page.n, page.offset)
        return [shown.memory(memory) for memory in reader.memories(ids)]

    return runtime.store.read(read)


def forgotten_counts(runtime: Runtime) -> dict[str, int]:
    """By collection."""
    return runtime.store.read(lambda reader: reader.survey.forgotten_counts())


def collections(runtime: Runtime) -> list[results.CollectionView]:
    return [
        {"collection": name, "memories": memories, "sessions": session_count}
        for name, memories, session_count in runtime.store.read(lambda r: r.survey.collections())
    ]


def stats(runtime: Runtime) -> results.Stats:
    def read(reader: Reader) -> results.Stats:
        counts, model = reader.survey.counts(), reader.state().model
        return {
            "db": runtime.store.name,
            "format_version": reader.format(),
            "size_bytes": reader.survey.size_bytes(),
            "model": model.name if model else None,
            "dimension": model.dimension if model else None,
            "memories": counts["active"],
            "by_type": {
                "fact": counts["active"] - counts["perception"],
                "perception": counts["perception"],
            },
            "merged": counts["merged"],
            "forgotten": counts["forgotten"],
            "purged": counts["purged"],
            "without_embedding": counts["without_embedding"],
            "collections": len(reader.survey.collection_names()),
            "sessions": counts["sessions"],
            "open_sessions": counts["sessions"] - counts["ended_sessions"],
        }

    return runtime.store.read(read)
