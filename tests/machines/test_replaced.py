"""Files that are moved, overwritten or deleted under an open store."""

import os
import pickle
import shutil
import subprocess
import threading
import time
from functools import partial

import pytest

from robotmem import StorageError
from tests.machines.processes import PATIENCE_SECONDS, context
from tests.machines.test_forking import fork
from tests.machines.workload import open_store

EARLY = ["the zebra has stripes"]
LATE = [f"shelf {number} is full" for number in range(30)]


def learn(memory, texts):
    for text in texts:
        memory.learn(text)


def texts_in(path):
    with open_store(path) as memory:
        assert memory.check()["problems"] == []
        return sorted(found["content"] for found in memory.recall("*", 100)["memories"])


def learn_in(path, text):
    with open_store(path) as memory:
        memory.learn(text)


@pytest.fixture(params=["backup", "earlier copy", "another store"])
def other(request, path, tmp_path):
    """A file with the same memories as the store at `path`, which is closed."""
    other = tmp_path / "other.db"
    with open_store(path) as memory:
        learn(memory, EARLY)
        if request.param == "backup":
            memory.backup(other)
    if request.param == "earlier copy":
        shutil.copyfile(path, other)
    if request.param == "another store":
        learn_in(other, *EARLY)
    learn_in(path, "the hall is dark")
    return other


def test_a_file_moved_over_an_open_store_is_sound_after_closing(path, other):
    with open_store(path) as memory:
        learn(memory, LATE)
        other.replace(path)
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    assert texts_in(path) == EARLY


@pytest.mark.parametrize("later", [[], LATE], ids=["empty log", "full log"])
def test_others_may_use_the_new_file_while_the_old_is_open(path, other, start, later, tmp_path):
    with open_store(path) as memory:
        learn(memory, later)
        other.replace(path)
        for child in [start(learn_in, path, text) for text in LATE[:4]]:
            child.result()
        with open_store(path) as new:
            new.learn("the giraffe is tall")
            assert memory.export(tmp_path / "rescued")["memories"] == len(later) + 2
            memory.close()
            new.learn("the lion sleeps")
    expected = [*EARLY, *LATE[:4], "the giraffe is tall", "the lion sleeps"]
    assert texts_in(path) == sorted(expected)


def learn_and_wait(path, done):
    memory = open_store(path)
    learn(memory, LATE)
    done.set()
    time.sleep(PATIENCE_SECONDS)


def test_the_log_of_a_crash_is_kept_apart_from_a_file_moved_beside_it(path, other, start):
    done = context.Event()
    child = start(learn_and_wait, path, done)
    assert done.wait(PATIENCE_SECONDS)
    child.kill()
    old = path.rename(path.with_name("old.db"))
    other.rename(path)
    assert texts_in(path) == EARLY
    (stray,) = path.parent.glob("*.stray")
    stray.rename(f"{old}-wal")
    assert len(texts_in(old)) == len(LATE) + 2


def test_a_store_that_is_moved_away_while_open_takes_its_writes_along(path):
    with open_store(path) as memory:
        learn(memory, LATE)
        moved = path.rename(path.with_name("moved.db"))
    assert texts_in(moved) == sorted(LATE)


def test_a_new_store_shares_nothing_with_a_deleted_one_that_is_open(path, start, tmp_path):
    with open_store(path) as memory:
        learn(memory, LATE)
        path.unlink()
        start(learn_in, path, *EARLY).result()
        assert memory.export(tmp_path / "rescued")["memories"] == len(LATE)
    assert texts_in(path) == EARLY


@pytest.mark.slow
@pytest.mark.parametrize("later", [[], LATE], ids=["empty log", "full log"])
def test_a_file_copied_over_an_open_store_stops_it_and_stays_sound(path, other, later):
    with open_store(path) as memory:
        learn(memory, later)
        subprocess.run(["cp", other, path], check=True)
        for call in (memory.learn, memory.recall):
            with pytest.raises(StorageError, match="overwritten"):
                call("the giraffe is tall")
    assert texts_in(path) == EARLY


def test_nobody_opens_an_overwritten_store_through_its_old_log(path, other, start):
    with open_store(path) as memory:
        learn(memory, LATE)
        subprocess.run(["cp", other, path], check=True)
        with pytest.raises(AssertionError, match="does not go with its -wal file"):
            start(texts_in, path).result()
    assert texts_in(path) == EARLY


@pytest.mark.parametrize("suffixes", [["-wal"], ["-shm"], ["-wal", "-shm"]])
def test_deleting_the_log_stops_writes_and_loses_none(path, suffixes):
    with open_store(path) as memory:
        learn(memory, LATE)
        for suffix in suffixes:
            path.with_name(path.name + suffix).unlink()
        with pytest.raises(StorageError, match="lost its -wal or -shm"):
            memory.learn("the giraffe is tall")
        assert memory.count() == len(LATE)
    assert texts_in(path) == sorted(LATE)


def close_under_an_export(path, mishap):
    memory, exporting = open_store(path), threading.Event()
    learn(memory, LATE)

    def hang(done, total):
        exporting.set()
        time.sleep(PATIENCE_SECONDS)

    export = partial(memory.export, path.with_name("all.jsonl"), progress=hang)
    threading.Thread(target=export, daemon=True).start()
    assert exporting.wait(PATIENCE_SECONDS)
    assert memory.count() == len(LATE)
    mishap()
    memory.close()
    os._exit(0)


@pytest.mark.parametrize("is_moved", [False, True])
def test_close_saves_the_log_even_if_another_call_never_ends(path, is_moved):
    final = path.with_name("moved.db") if is_moved else path
    mishap = partial(os.rename, path, final) if is_moved else partial(os.unlink, f"{path}-wal")
    process = context.Process(target=close_under_an_export, args=(path, mishap))
    process.start()
    process.join(PATIENCE_SECONDS)
    assert process.exitcode == 0
    assert texts_in(final) == sorted(LATE)


def replace_after_a_fork(path, other):
    memory = open_store(path)
    learn(memory, LATE)
    memory.wait_until_ready()

    def is_refused():
        for call in (memory.learn, memory.recall):
            with pytest.raises(StorageError, match="deleted, moved or replaced"):
                call("the giraffe is tall")

    fork(lambda: (other.replace(path), is_refused()))()
    is_refused()
    memory.close()


def test_a_store_knows_its_file_on_both_sides_of_a_fork(path, other, start):
    start(replace_after_a_fork, path, other).result()
    assert texts_in(path) == EARLY


def rescue(path, folder, forks_first):
    memory = open_store(path)
    learn(memory, LATE)

    def export(name):
        assert memory.export(folder / name)["memories"] == len(LATE)

    if forks_first:
        fork(memory.count)()
    path.unlink()
    fork(lambda: (export("child"), memory.close(), learn_in(path, *EARLY)))()
    export("parent")
    memory.close()


@pytest.mark.parametrize("forks_first", [False, True])
def test_a_deleted_store_is_rescued_on_both_sides_of_a_fork(path, tmp_path, start, forks_first):
    start(rescue, path, tmp_path, forks_first).result()
    assert texts_in(path) == EARLY


def record_after_a_move(path, other):
    recorder = open_store(path, embedder=None).recorder()
    other.replace(path)
    recorder.learn("the giraffe is tall")
    time.sleep(0.5)  # So that the queue starts its writing process, which `flush` would not.
    with pytest.raises(StorageError, match="deleted, moved or replaced"):
        recorder.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # It reports the entry again as it exits.


@pytest.mark.slow
def test_a_recorder_writes_into_no_file_that_took_its_stores_place(path, other, start):
    start(record_after_a_move, path, other).result()
    assert texts_in(path) == EARLY


def test_copying_its_folder_drops_its_locks_but_loses_no_write(path, start, tmp_path_factory):
    kept = [*LATE, "the lid is loose"]
    with open_store(path) as memory:
        learn(memory, LATE)
        shutil.copytree(path.parent, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
        start(learn_in, path, kept[-1]).result()
        with pytest.raises(StorageError, match="lost its -wal or -shm"):
            memory.learn("the giraffe is tall")
    assert texts_in(path) == sorted(kept)


def test_a_pickled_copy_opens_no_other_store_and_creates_none(path):
    with open_store(path) as memory:
        pickled = pickle.dumps(memory)
    path.unlink()
    with pytest.raises(StorageError, match="found no file"):
        pickle.loads(pickled)
    assert not path.exists()
    learn_in(path, *EARLY)
    with pytest.raises(StorageError, match="deleted, moved or replaced"):
        pickle.loads(pickled)
