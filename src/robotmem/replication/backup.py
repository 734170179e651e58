"""`backup`."""

from pathlib import Path

from robotmem.core import results
from robotmem.files import replacing
from robotmem.replication.paths import file_errors, in_the_way, is_idle_file, is_taken
from robotmem.runtime import Runtime
from robotmem.storage.sqlite import backups


def backup(runtime: Runtime, path: Path) -> results.BackedUp:
    runtime.save_accesses()
    with file_errors(path):
        uuid = runtime.store.identity
        if is_taken(path) and not (is_idle_file(path) and backups.is_unchanged(path, uuid)):
            raise in_the_way(path, "an earlier backup of this store, unchanged and not in use")
        with replacing(path) as draft:
            runtime.store.backup(draft)
            backups.mark(draft)
        return {"path": str(path), "size_bytes": path.stat().st_size}
