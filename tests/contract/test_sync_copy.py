"""`copy_to`, into each backend and out of it."""

import numpy as np
import pytest

from robotmem import ValidationError
from tests.contract.syncing import NOTHING, everything


@pytest.fixture(params=["in", "out"])
def ends(request, db, tmp_path):
    return (tmp_path / "file.db", db)[:: 1 if request.param == "in" else -1]


@pytest.fixture
def source(ends, open_memory, clock):
    """A store with something of everything."""
    memory = open_memory(ends[0])
    ids = [memory.learn(f"shelf {n} is full", {"z": 1.0, "a": 1e23})["memory_id"] for n in range(5)]
    memory.update(ids[0], "shelf 1 is full")
    memory.forget(ids[2], "stale")
    memory.purge(ids[3])
    clock.advance(days=30)
    with memory.session({"task": "抓取"}) as episode:
        for text in ["the red mug slips", "the red mug slips because wet", "the red mug slips"]:
            memory.learn(text, session_id=episode.session_id)
        memory.save_perception("a scan", data=np.eye(2), session_id=episode.session_id)
    memory.start_session(collection="other")
    return memory


def test_a_copy_has_everything_and_recalls_the_same(source, ends, open_memory):
    copied = source.copy_to(ends[1])
    assert copied == NOTHING | {"sessions_added": 2, "memories_added": 7}
    copy = open_memory(ends[1])
    assert everything(copy) == everything(source)
    ours, theirs = (
        [found | {"id": 0} for found in side.recall("full shelf", 10)["memories"]]
        for side in (source, copy)
    )
    assert ours == theirs
    assert min(found["confidence"] for found in theirs) < 0.7
    assert copy.check()["ok"]


def test_the_first_sync_after_a_copy_has_nothing_to_compare(source, ends):
    source.copy_to(ends[1])
    totals = set()
    source.sync(ends[1], progress=lambda done, total: totals.add(total))
    assert totals == {0}


def test_a_store_that_has_records_is_refused_unchanged(source, ends, open_memory):
    target = open_memory(ends[1])
    target.learn("the door sticks")
    before = everything(target)
    with pytest.raises(ValidationError, match="use sync"):
        source.copy_to(ends[1])
    assert everything(target) == before


def test_an_interrupted_copy_can_be_run_again(source, ends, open_memory, monkeypatch):
    monkeypatch.setattr("robotmem.calls.intake._BATCH_ITEMS", 2)

    def interrupt(done, total):
        if done == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        source.copy_to(ends[1], progress=interrupt)
    assert 0 < open_memory(ends[1]).count() < source.count()
    source.copy_to(ends[1])
    assert everything(open_memory(ends[1])) == everything(source)


def test_a_read_only_store_can_be_copied(source, ends, open_memory):
    open_memory(ends[0], read_only=True).copy_to(ends[1])
    assert everything(open_memory(ends[1])) == everything(source)


def test_a_backup_is_a_file_with_the_same_ids(source, open_memory, tmp_path):
    source.backup(tmp_path / "backup.db")
    source.purge(source.learn("the door sticks")["memory_id"])
    backup = open_memory(source.backup(tmp_path / "backup.db")["path"])
    assert everything(backup) == everything(source)
    assert backup.recall("full shelf")["memories"] == source.recall("full shelf")["memories"]
    assert backup.learn("the lid is loose")["memory_id"] == 10
    assert backup.check()["ok"]
