"""What a released robotmem stored opens whole."""

import json
import logging
import os
import re
import signal
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from robotmem import RobotMemory, StorageError
from robotmem.core.payloads import encode_payload
from robotmem.embedding import OnnxEmbedder
from robotmem.store import _open_as_it_is, migrations
from robotmem.store.contract import Access
from robotmem.store.sql import feed
from robotmem.store.sql.tables import FORMAT
from tests.contract import sample
from tests.formats.make import FOLDER, LESSONS, open_sample
from tests.machines.processes import Child
from tests.machines.test_files import run_sql


def released_format(kept):
    return int(kept.stem.split("-")[1])


def told(memory, kept):
    """What the release could tell. Format 1 had no keys, and its replays had each memory once."""
    whole = sample.told(memory)
    for record in whole["memories"].values():
        assert (len(record.pop("seen_at")), record.pop("replaces")) == (record["times_seen"], [])
    if released_format(kept) == 1:
        for record in whole["memories"].values():
            assert record.pop("last_seen") >= record["created_at"]
            assert record.pop("key") is None
        for session in whole["sessions"]:
            session["replay"] = list(dict.fromkeys(session["replay"]))
    return whole


def expected(kept):
    """Versions of numpy differ in how they print a bool or a shape, and in a power's last digit."""
    text = kept.with_suffix(".json").read_text("utf-8").replace("np.True_", repr(np.True_))
    if "shape=" not in repr(np.zeros(2000)):
        text = re.sub(r",(\\n)? +shape=\([\d, ]+\)", "", text)
    return json.loads(text, parse_float=lambda digits: pytest.approx(float(digits), rel=1e-14))


of_format_1 = pytest.mark.parametrize(
    "kept", [FOLDER / "format-1.db", FOLDER / "format-1-fleet.sql"], ids=lambda file: file.name
)


def format_of(db):
    with closing(_open_as_it_is(db, Access(read_only=True))) as store:
        return store.read(lambda reader: reader.db.format())


def change(db, sql):
    with closing(_open_as_it_is(db, Access())) as store:
        store.reshape(lambda connection: connection.rows(sql), 15)


def test_a_store_tells_what_it_did_and_is_sound(kept, old_db):
    with open_sample(old_db) as memory:
        assert told(memory, kept) == expected(kept)
        assert memory.check()["problems"] == []
    assert format_of(old_db) == FORMAT


@pytest.mark.parametrize("export", sorted(FOLDER.glob("*.jsonl")), ids=lambda file: file.name)
def test_an_export_tells_what_its_store_did(export, open_memory, clock):
    clock.advance(days=40)
    memory = open_memory(embedder=None)
    memory.import_(export)
    assert told(memory, export) == expected(export)


def test_its_own_export_adds_nothing_to_an_upgraded_store(kept, old_db):
    with open_sample(old_db) as memory:
        assert not any(memory.import_(kept.with_suffix(".jsonl")).values())


def test_a_store_is_searched_and_written(old_db):
    with open_sample(old_db) as memory:
        (found,) = memory.recall("charging batteries", 1)["memories"]
        assert found["content"] == LESSONS[2]
        assert memory.learn(found["content"], found["context"])["memory_id"] == found["id"]
        assert memory.learn("the drawer sticks")["status"] == "created"


def test_every_stored_lesson_is_a_duplicate_when_it_is_learned_again(kept, old_db):
    records = json.loads(kept.with_suffix(".json").read_bytes())["memories"].values()
    lessons = [each for each in records if (each["type"], each["status"]) == ("fact", "active")]
    with open_sample(old_db) as memory:
        statuses = {
            memory.learn(
                each["content"], each["context"], collection=each["collection"], key=each.get("key")
            )["status"]
            for each in lessons
        }
    assert statuses == {"duplicate"}


def test_read_only_opens_it_whole_unchanged_and_follows_its_writers(
    kept, old_db, tmp_path, monkeypatch
):
    scratch = Path(tempfile.mkdtemp(dir=tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with open_sample(old_db, read_only=True) as memory:
        assert told(memory, kept) == expected(kept)
        memory.backup(tmp_path / "backup.db")
        with pytest.raises(StorageError, match="read-only"):
            memory.learn("the drawer sticks")
        assert format_of(old_db) == released_format(kept)

        change(old_db, "UPDATE memories SET content = 'a wet floor', revision = 1e15 WHERE id = 3")
        assert memory.get(3)["content"] == "a wet floor"
        with open_sample(old_db) as writer:
            writer.learn("the drawer sticks")
        assert memory.recall("sticks", 1)["memories"][0]["content"] == "the drawer sticks"
    assert list(scratch.iterdir()) == []
    with open_sample(tmp_path / "backup.db") as backup:
        assert told(backup, kept) == expected(kept)


def die_while_deriving(db):
    migrations.derive = lambda memory: os.kill(os.getpid(), signal.SIGKILL)
    open_sample(db)


def test_a_kill_during_the_upgrade_leaves_the_old_store(kept, old_db):
    with pytest.raises(EOFError):
        Child(die_while_deriving, old_db).result()
    assert format_of(old_db) == released_format(kept)
    with open_sample(old_db) as memory:
        assert told(memory, kept) == expected(kept)


def tell(db, kept):
    open_sample(db).close()
    with open_sample(db, read_only=True) as memory:  # A replay would else be an access.
        return told(memory, kept)


def test_many_processes_may_be_the_first_to_open_it(kept, old_db):
    children = [Child(tell, old_db, kept) for _ in range(3)]
    assert [child.result() for child in children] == [expected(kept)] * 3


def test_a_long_upgrade_reports_its_progress(old_db, monkeypatch, caplog):
    monkeypatch.setattr(migrations, "_REPORT_SECONDS", 0)
    monkeypatch.setattr(feed, "_PAGE", 5)
    with caplog.at_level(logging.WARNING):
        open_sample(old_db).close()
    assert "keywords of 10 of" in caplog.text


def test_a_damaged_memory_does_not_keep_the_rest_from_opening(old_db):
    change(old_db, "UPDATE memories SET tags = '[' WHERE id = 3")
    with open_sample(old_db) as memory:
        assert memory.recall("charging batteries", 1)["memories"][0]["content"] == LESSONS[2]
        assert "memory 3: the record" in memory.check()["problems"][0]


@pytest.mark.parametrize("file", ["format-1.db", "format-2.db"])
def test_an_upgraded_file_has_the_schema_of_a_new_one(tmp_path, file):
    (tmp_path / "old.db").write_bytes((FOLDER / file).read_bytes())
    for name in ("old.db", "new.db"):
        open_sample(tmp_path / name).close()
    sql = "SELECT name, sql FROM sqlite_schema ORDER BY name"
    assert run_sql(tmp_path / "old.db", sql) == run_sql(tmp_path / "new.db", sql)


def test_labels_that_were_chosen_before_the_upgrade_stay_through_an_update(old_db):
    with open_sample(old_db) as memory:
        (rule,) = memory.recall(context_filter={"$tags": "安全"})["memories"]
        labels = memory.update(rule["id"], "the limit is 40N")["auto_inferred"]
        assert (labels["category"], labels["tags"]) == ("constraint", ["安全"])


@of_format_1
def test_an_old_trajectory_behind_camera_frames_is_searched_without_them(old_db):
    rows = np.arange(40.0).reshape(20, 2)
    payload = encode_payload({"camera": np.ones((20, 100, 100), np.uint8), "q": rows})
    with closing(_open_as_it_is(old_db, Access())) as store:
        store.reshape(lambda db: db.rows("UPDATE payloads SET data = ?", (payload,)), 15)
    for read_only in (True, False):
        with RobotMemory(old_db, embedder=None, read_only=read_only) as memory:
            collections = [each["collection"] for each in memory.collections()]
            found = [memory.match("$data.q", rows[5:9], collection=name) for name in collections]
            best = next(each for each in found if len(each["ids"]))
            assert (best["starts"][0], best["stops"][0]) == (5, 9)
            with memory._runtime.store.snapshot() as reader:
                ((memory_id, head),) = reader.payloads.heads(best["ids"][:1].tolist())
                assert (len(head) < 1000, reader.payloads.whole(memory_id)) == (True, payload)


@of_format_1
def test_chinese_and_long_texts_get_new_vectors_by_themselves(old_db):
    contents = {1: "相机镜头上有灰尘", 2: "All is well. " * 99 + "A puppy bit a cable.", 3: "a cup"}
    with closing(_open_as_it_is(old_db, Access())) as store:

        def as_by_the_default_model(db):
            db.rows("UPDATE store SET model = ?, dimension = 384", (OnnxEmbedder().name,))
            db.rows("UPDATE vectors SET vector = ?", (b"\1" * 384,))
            changes = "status = 'active', collection = 'c', content = ?2"
            db.run_many(f"UPDATE memories SET {changes} WHERE id = ?1", contents.items())

        store.reshape(as_by_the_default_model, 15)
    with RobotMemory(old_db, embedder=None) as memory:
        assert [memory.get(i)["has_embedding"] for i in contents] == [False, False, True]
    with RobotMemory(old_db, collection="c") as memory:
        for memory_id, query in [(1, "dusty camera"), (2, "a dog chewed the wire")]:
            (found,) = memory.recall(query, min_similarity=0.3)["memories"]
            assert found["id"] == memory_id


@pytest.mark.filterwarnings("ignore:No memory has the path")
def test_the_flags_of_an_episode_that_format_2_relabelled_follow_its_score(kept, old_db):
    change(old_db, """UPDATE memories SET context = '{"success":true}' WHERE id IN (6, 24)""")
    with open_sample(old_db) as memory:
        failed = memory.table(context_filter={"success": False})
    # Only the session of memory 24 was relabelled, to 0.25. Format 1 could relabel none.
    assert failed["id"] == [24] * (released_format(kept) == 2)
