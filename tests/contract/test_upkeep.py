import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from robotmem import EmbeddingError, NotFoundError, RobotMemory, RobotMemWarning, ValidationError
from robotmem.calls import upkeep
from tests.contract import sample
from tests.contract.sample import told
from tests.doubles import WordEmbedder, ids

SOUND = {"ok": True, "problems": [], "repaired": []}


@pytest.fixture
def filled(open_memory, clock):
    memory = open_memory()
    sample.fill(memory, clock)
    return memory


def damage(memory, sql):
    memory._runtime.store.write(lambda writer: writer.db.rows(sql))


@pytest.mark.parametrize(
    ("sql", "problem"),
    [
        ("UPDATE memories SET text_terms = 'other' WHERE id = 3", "memory 3: keywords"),
        ("UPDATE memories SET context_terms = '' WHERE id = 3", "memory 3: keywords"),
        ("UPDATE memories SET claim_key = 1 WHERE id = 5", "memory 5: keywords"),
        ("DELETE FROM vectors WHERE memory_id IN (3, 4)", "memory 3, 4: the vector"),
        ("UPDATE vectors SET vector = substr(vector, 2) WHERE memory_id = 3", "memory 3: the vec"),
        ("UPDATE memories SET times_seen = 9 WHERE id = 2", "memory 2: times_seen"),
    ],
)
def test_check_finds_damage_to_what_is_derived_and_repair_undoes_it(filled, sql, problem):
    filled.recall("plates")
    told(filled)
    before = told(filled)
    assert filled.check() == SOUND
    damage(filled, sql)
    found = filled.check()
    assert not found["ok"]
    assert problem in str(found["problems"])
    assert filled.check() == found
    assert filled.check(repair=True) == SOUND | {"repaired": found["problems"]}
    assert told(filled) == before
    assert ids(filled.recall("plates", 1)) == [3]


def test_check_derives_only_what_its_checksum_does_not_vouch_for(filled, new_db, monkeypatch):
    damage(filled, "UPDATE memories SET checksum = 0 WHERE id = 5")
    damage(filled, "UPDATE memories SET content = 'edited behind its back' WHERE id = 3")
    filled.copy_to(copy := new_db())
    derived, derive = [], upkeep.derive
    monkeypatch.setattr(upkeep, "derive", lambda each: derived.append(each.id) or derive(each))
    assert "memory 3: keywords do not match the text" in filled.check()["problems"]
    assert derived == [3, 5]
    with RobotMemory(copy, embedder=None) as other:
        assert "keywords do not match" in str(other.check()["problems"])


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE memories SET content = 'edited behind its back' WHERE id = 3",
        "UPDATE memories SET status = 'forgotten', reason = 'by SQL' WHERE id = 5",
        "UPDATE memories SET status = 'active', reason = NULL WHERE status = 'forgotten'",
        "DELETE FROM events WHERE memory_id = 1",
    ],
)
def test_repair_completes_a_history_so_that_an_export_can_be_imported(
    filled, open_memory, new_db, tmp_path, sql
):
    damage(filled, sql)
    before = {k: (m["content"], m["status"]) for k, m in told(filled)["memories"].items()}
    assert "history does not lead" in str(filled.check(repair=True)["repaired"])
    assert filled.check() == SOUND
    other = open_memory(new_db())
    other.import_(filled.export(tmp_path / "export")["path"])
    assert {k: (m["content"], m["status"]) for k, m in told(other)["memories"].items()} == before


@pytest.mark.parametrize("sql", ["DELETE FROM sightings", "DELETE FROM tallies"])
def test_repair_mends_the_count_of_a_value_that_a_key_takes_again(open_memory, clock, sql):
    memory = open_memory()
    for state in ("open", "shut", "ajar"):
        clock.advance(seconds=1)
        memory.learn(f"the door is {state}", key="door")
    shut = memory.history(1)[1]["content"]
    damage(memory, f"{sql} WHERE value <> (SELECT value FROM memories)")
    assert "memory 1: times_seen" in str(memory.check(repair=True)["repaired"])
    memory.learn(shut, key="door")
    assert memory.check() == SOUND


def test_repair_brings_back_a_memory_whose_keeper_is_gone(filled):
    damage(filled, "DELETE FROM memories WHERE id = 2")
    assert filled.check(repair=True)["repaired"] == ["memory 1: merged into a memory that is gone"]
    assert ids(filled.recall("cup", 1)) == [1]


def test_what_cannot_be_rebuilt_stays_a_problem_while_the_rest_is_mended(filled):
    damage(filled, "UPDATE payloads SET data = substr(data, 9)")
    damage(filled, "UPDATE memories SET tags = '[', times_seen = 9 WHERE id = 5")
    damage(filled, "UPDATE sessions SET result = '{' WHERE result IS NOT NULL")
    damage(filled, "UPDATE memories SET text_terms = 'other' WHERE id = 3")
    checked = filled.check(repair=True)
    assert not checked["ok"]
    assert "memory 4, 5: the record, its history or its payload cannot" in str(checked["problems"])
    assert "sessions: one cannot be read" in str(checked["problems"])
    assert checked["repaired"] == ["memory 3: keywords do not match the text"]


def test_another_handles_writes_are_no_damage(open_memory):
    checker, other = open_memory(), open_memory()
    for n in range(3):
        memory_id = other.learn(f"bolt {n} is loose")["memory_id"]
        assert checker.check() == SOUND
        other.forget(memory_id, "tightened")
        assert checker.check() == SOUND


def test_unusual_words_are_no_damage(open_memory):
    memory = open_memory(embedder=None)
    for text in [
        "x" * 100_000,
        "É İ ß ǅ ｆｕｌｌ ½ ٣ か 한 \xa0 \x1c c++ #1 .5 a_b",
        "杯" * 50_000,
        "?!",
    ]:
        memory.learn(text, {text[:1000]: text})
    assert memory.check() == SOUND


def test_a_purged_memory_is_gone_from_every_call(filled, tmp_path):
    uuid = filled.get(3)["uuid"]
    assert filled.purge([3, 4, 3]) == {"status": "purged", "count": 2}
    for call in (filled.get, filled.history, filled.restore, filled.purge):
        with pytest.raises(NotFoundError):
            call(3)
    assert "plates" not in str(told(filled)) + str(filled.recall("plates", 50))
    filled.export(tmp_path / "export")
    lines = (tmp_path / "export").read_text("utf-8").splitlines()
    assert f'{{"kind":"purged","uuid":"{uuid}"}}' in lines
    assert filled.stats()["purged"] == 3
    assert filled.check() == SOUND


def test_the_id_of_a_purged_memory_is_never_given_again(store):
    first = store.learn("the drawer sticks")["memory_id"]
    store.purge(first)
    store.compact()
    assert store.learn("the drawer sticks")["memory_id"] > first


def test_purging_most_of_a_store_and_compacting_shrinks_it(store):
    chance = np.random.default_rng(0)
    scans = [store.save_perception("a scan", data=chance.random(20_000)) for _ in range(20)]
    store.purge([scan["memory_id"] for scan in scans[1:]])
    compacted, deadline = store.compact(), time.monotonic() + 120
    goal = compacted["bytes_before"] / 3
    # PostgreSQL keeps deleted rows while any older transaction runs, such as another test's.
    while compacted["bytes_after"] >= goal and time.monotonic() < deadline:
        time.sleep(0.5)
        compacted = store.compact()
    assert compacted["bytes_after"] < goal
    assert store.stats()["size_bytes"] == compacted["bytes_after"]
    assert ids(store.recall("scan")) == [scans[0]["memory_id"]]


class Interrupted(Exception):
    pass


def interrupt(done, total):
    raise Interrupted


@pytest.fixture
def bolts(open_memory):
    memory = open_memory()
    memory.learn_many({"insight": f"bolt {n} is loose"} for n in range(300))
    return memory


def finds_exactly(memory, text):
    (best,) = memory.recall(text, 1, min_similarity=0.999)["memories"]
    return best["content"] == text


def test_reembed_moves_the_store_and_the_handle_to_the_new_model(bolts, open_memory):
    stale, new = open_memory(), WordEmbedder("new", 64)
    assert finds_exactly(bolts, "bolt 7 is loose")
    bolts.forget(1, "tightened")
    assert bolts.reembed(new) == {"model": "new", "dimension": 64, "embedded": 300}
    bolts.restore(1)
    for memory in (bolts, open_memory(embedder=new)):
        assert finds_exactly(memory, "bolt 0 is loose")
    for call in (stale.learn, stale.recall, lambda _: open_memory()):
        with pytest.raises(EmbeddingError, match=r"'new'.*'words'"):
            call("the drawer sticks")
    assert bolts.check() == SOUND


def test_an_interrupted_reembed_leaves_the_old_model_and_resumes(bolts, open_memory):
    new = WordEmbedder("new", 128)
    with pytest.raises(Interrupted):
        open_memory(embedder=None).reembed(new, progress=interrupt)
    assert finds_exactly(bolts, "bolt 7 is loose")
    assert bolts.check() == SOUND
    bolts.update(1, "the first bolt is tight")
    assert open_memory(embedder=None).reembed(new)["embedded"] == 300 - 128 + 1
    assert finds_exactly(open_memory(embedder=new), "the first bolt is tight")


def test_vectors_staged_for_one_model_never_serve_another(bolts):
    with pytest.raises(Interrupted):
        bolts.reembed(WordEmbedder("abandoned"), progress=interrupt)
    assert bolts.reembed(WordEmbedder("new"))["embedded"] == 300
    assert finds_exactly(bolts, "bolt 7 is loose")


def test_what_another_handle_writes_during_reembed_gets_the_new_model(bolts, open_memory):
    other, texts = open_memory(), []

    def write(done, total):
        texts.extend([f"nut {done} is missing", f"washer {done} is bent"])
        other.learn(texts[-2])
        other.update(done, texts[-1])
        other.purge(done - 1)

    bolts.reembed(WordEmbedder("new"), progress=write)
    assert len(texts) == 6
    assert all(finds_exactly(bolts, text) for text in texts)
    assert bolts.stats()["without_embedding"] == 0
    assert bolts.check() == SOUND


class Fussy(WordEmbedder):
    def embed(self, texts):
        if any("poison" in text for text in texts):
            raise RuntimeError("cannot read this")
        return super().embed(texts)


def test_reembed_with_a_model_that_fails_keeps_the_old_one(bolts):
    bolts.learn("a poison text")
    with pytest.raises(EmbeddingError, match="cannot read this"):
        bolts.reembed(Fussy("new"))
    with pytest.raises(ValidationError, match="the model to move to"):
        bolts.reembed(None)
    assert finds_exactly(bolts, "bolt 7 is loose")


def test_a_text_that_the_model_fails_on_holds_up_no_other(open_memory):
    texts = ["bolt 1 is loose", "a poison text", "bolt 2 is loose"]
    open_memory(embedder=None).learn_many({"insight": text} for text in texts)
    memory = open_memory(embedder=Fussy())
    assert memory.learn("the drawer sticks")["has_embedding"]
    assert [memory.get(n)["has_embedding"] for n in (1, 2, 3)] == [True, False, True]
    with pytest.warns(RobotMemWarning, match="cannot read this"):
        memory.learn("more poison")


def test_a_backup_is_a_store_that_tells_the_same(filled, open_memory, tmp_path):
    path = tmp_path / "new folder" / "backup.db"
    assert filled.backup(path) == {"path": str(path), "size_bytes": path.stat().st_size}
    assert list(path.parent.iterdir()) == [path]
    copy = open_memory(path)
    assert told(copy) == told(filled)
    assert copy.learn("the drawer sticks")["memory_id"] > 10
    assert copy.check() == SOUND


def test_a_backup_under_writers_has_whole_batches_and_all_that_came_before(open_memory, tmp_path):
    memory, done = open_memory(), threading.Event()

    def write(name):
        while not done.is_set():
            context = {"batch": f"{name} {memory.count()}"}
            memory.learn_many({"insight": f"bolt {n} is loose", "context": context} for n in (1, 2))

    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write, name) for name in "ab"]
        try:
            counts = set()
            while len(counts) < 4 and not any(writer.done() for writer in writers):
                before = memory.count()
                with open_memory(memory.backup(tmp_path / "backup")["path"]) as copy:
                    assert copy.count() >= before
                    assert copy.count() % 2 == 0
                    assert copy.check() == SOUND
                    counts.add(copy.count())
        finally:
            done.set()
    for writer in writers:
        writer.result()


def test_a_backup_replaces_only_an_unchanged_backup_of_its_store(
    filled, open_memory, new_db, tmp_path
):
    ours, changed, theirs, notes = (tmp_path / name for name in "abcd")
    filled.backup(ours)
    with open_memory(filled.backup(changed)["path"]) as went_on:
        went_on.learn("only this copy knows it")
    open_memory(new_db()).backup(theirs)
    notes.write_text("my notes")
    for path in (changed, theirs, notes):
        before = path.read_bytes()
        with pytest.raises(ValidationError, match="found something else"):
            filled.backup(path)
        assert path.read_bytes() == before
    filled.learn("the drawer sticks")
    filled.backup(ours)
    assert open_memory(ours).count() == filled.count()


def test_a_backup_that_was_only_looked_at_is_still_replaced(filled, open_memory, tmp_path):
    with open_memory(filled.backup(tmp_path / "backup")["path"], read_only=True) as copy:
        copy.recall("cup")
    filled.learn("the drawer sticks")
    assert open_memory(filled.backup(tmp_path / "backup")["path"]).count() == filled.count()


def test_stats_count_every_kind_of_record(filled, open_memory):
    open_memory(embedder=None).learn("the drawer sticks")
    stats = filled.stats()
    assert stats.pop("size_bytes") > 0
    assert stats.pop("db") in repr(filled)
    assert stats == {
        "format_version": 3,
        "model": "words",
        "dimension": 128,
        "memories": 8,
        "by_type": {"fact": 6, "perception": 2},
        "merged": 1,
        "forgotten": 1,
        "purged": 1,
        "without_embedding": 1,
        "collections": 2,
        "sessions": 3,
        "open_sessions": 1,
    }


def test_listings_show_collections_sessions_left_open_and_what_was_forgotten(filled, open_memory):
    filled.close()
    memory = open_memory()
    assert memory.collections() == [
        {"collection": "default", "memories": 6, "sessions": 2},
        {"collection": "厨房", "memories": 1, "sessions": 1},
    ]
    second, first = memory.sessions()
    assert (second["outcome_score"], second["memory_count"], first["memory_count"]) == (0.75, 2, 4)
    assert memory.sessions(1, offset=1) == [first] == [memory.get_session(first["session_id"])]
    assert memory.sessions(status="open") == []
    (left_open,) = memory.sessions(status="open", collection="厨房")
    memory.end_session(left_open["session_id"])
    assert len(memory.sessions(status="ended", collection="厨房")) == 1
    assert [one["reason"] for one in memory.forgotten()] == ["传感器误差"]
