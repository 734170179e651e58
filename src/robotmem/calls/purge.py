"""`purge`, by id or of all that belongs to a collection or passes a filter."""

from robotmem.calls.erasures import erase, leave_request
from robotmem.calls.runtime import Runtime
from robotmem.calls.sync import delivered
from robotmem.calls.update import locked_parts
from robotmem.core import inputs, results
from robotmem.store.sql.reader import Reader
from robotmem.store.sql.writer import Writer
from robotmem.sync.purging import Purge


def purge(runtime: Runtime, asked: inputs.Purging) -> results.PurgedMemories:
    def by_id(writer: Writer) -> None:
        ids = {part.id for each in asked.memory_ids or () for part in locked_parts(writer, each)}
        Purge(writer).delete(sorted(ids), {})
        writer.purger.delete_unused_names()

    def may_fleet_have_more(reader: Reader) -> bool:
        has_fleet = reader.pruner.fleet() and reader.purger.horizon()
        return bool((has_fleet or reader.pruner.has_pruned()) and delivered(runtime.store, reader))

    if asked.memory_ids is None:
        collection = asked.collection or runtime.settings.collection
        count = erase(runtime, collection, asked.context_filter)["memories_purged"]
        if runtime.store.read(may_fleet_have_more):
            leave_request(runtime, collection, asked.context_filter)
    else:
        count = len(asked.memory_ids)
        runtime.write(by_id)
    runtime.scrub(rewrite=asked.memory_ids is None)
    return {"status": "purged", "count": count}
