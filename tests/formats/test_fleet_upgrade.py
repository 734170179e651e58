"""A store that synced under an earlier release does not say with which other."""

from contextlib import closing

from robotmem.store import open_store
from robotmem.store.contract import Access
from tests.formats.make import open_sample
from tests.formats.test_formats import change, released_format


def test_it_spares_all_until_a_sync_with_a_store_that_it_knows(kept, old_db, tmp_path):
    change(old_db, "INSERT INTO syncs (token, cursor, revision) VALUES ('earlier', 'null', 0)")
    if released_format(kept) > 1:
        change(old_db, "UPDATE store SET has_synced = 1")
    with closing(open_store(str(tmp_path / "fleet.db"), Access())) as fleet:
        fleet.write(lambda writer: writer.add_sync("earlier", None))
    with open_sample(old_db) as memory:
        for _ in range(2):
            memory.sync(tmp_path / "mistyped.db", direction="push")
            pruned = memory.prune(older_than="2100-01-01")
            assert (pruned["memories"], pruned["sessions"], pruned["fleet"]) == (0, 0, None)
        memory.sync(tmp_path / "fleet.db", direction="push")
        pruned = memory.prune(older_than="2100-01-01")
        assert (pruned["memories"] > 0, pruned["fleet"]) == (True, str(tmp_path / "fleet.db"))
