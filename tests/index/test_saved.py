"""The index on disk is there at once, and is never believed against the store."""

import hashlib
import os
import random
import shutil
import signal
import stat
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from robotmem import RobotMemory, StorageError
from robotmem.api.memory import save_index_on_close
from robotmem.cli import main
from robotmem.core.records import Model
from robotmem.index import follower, packing, saved
from robotmem.index.arrays import DynamicArray
from robotmem.index.columns import Coded, Points, Presence, Values
from robotmem.index.contents import Contents
from robotmem.index.saved import WORTH_SAVING
from robotmem.store.sql.reader import State
from tests.doubles import WordEmbedder, ids
from tests.index.lessons import WORDS, fill, lesson, question
from tests.machines.processes import PATIENCE_SECONDS, Child, context

# So few dimensions are all scored, which makes the index's answers exactly the database's.
MODEL = WordEmbedder(dimension=24)
SECRET = "zanzibarquux"
TOOL = {"tool": WORDS[0]}


def opened(path, **options):
    return RobotMemory(path, **{"embedder": MODEL, "durable": False} | options)


def files(path):
    return sorted(each for each in path.parent.glob(f"{path.name}-rmindex*") if each.stat().st_size)


def main_file(path):
    return Path(f"{path}-rmindex")


def use(path):
    """As a command does that asks once."""
    with opened(path, read_only=True) as memory:
        save_index_on_close(memory)
        return memory.recall("gripa pushb", context_filter=TOOL)


def agree(memory, path, count=6):
    rng = random.Random(7)
    with opened(path, read_only=True, index=False) as plain:
        for asked in [{"query": "zeppelin"}, *(question(rng) for _ in range(count))]:
            assert memory.recall(**asked)["memories"] == plain.recall(**asked)["memories"]


def answers_rightly(path, count=6):
    with opened(path, read_only=True) as memory:
        agree(memory, path, 1)
        memory.wait_until_ready()
        agree(memory, path, count)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "arm.db"
    with opened(path, index=False) as memory:
        memory.learn(f"the code is {SECRET}", {"tool": SECRET})
        fill(memory, random.Random(0), WORTH_SAVING + 400)
    use(path)  # This saves the rows, and the next the path.
    use(path)
    return path


@pytest.fixture
def path(original, tmp_path, monkeypatch):
    """A large store with its index."""
    monkeypatch.setattr(packing, "_SHARED_FROM", 0 if sys.platform == "linux" else np.inf)
    return shutil.copytree(original.parent, tmp_path / "robot") / original.name


def test_a_new_process_searches_its_index_at_once_with_its_paths_warm(
    path, builds, searches, paths_read
):
    assert use(path)["total"] == 5
    assert searches
    assert not builds
    assert not paths_read


@pytest.mark.parametrize(
    "ask",
    [
        lambda m: m.count({"p.0": {"$lt": 0.5}}),
        lambda m: m.count({"p": {"$exists": True}}),
        lambda m: m.nearest("p", [0.5, 0.5], 3)["ids"].tolist(),
        lambda m: [(g["by"], g["count"]) for g in m.summarize("p.0", by="tool")["groups"]],
    ],
    ids=["values", "presence", "points", "groups"],
)
def test_a_path_is_read_by_one_process_only(path, paths_read, ask):
    with opened(path, index=False) as plain, opened(path) as first, opened(path) as second:
        expected = ask(plain)
        assert ask(first) == expected
        paths_read.clear()
        assert ask(second) == expected
        assert not paths_read


def test_it_catches_up_with_every_kind_of_change(path, builds):
    rng = random.Random(1)
    with opened(path, index=False) as writer:
        writer.learn("a zeppelin passed", TOOL)
        for victim in ids(writer.recall("gripa", 20, context_filter=TOOL)):
            if victim % 2:
                writer.forget(victim, "wrong")
            else:
                writer.update(victim, lesson(rng)["insight"], {"tool": WORDS[1]})
        # More than the room that the file leaves.
        fill(writer, rng, 600)
    answers_rightly(path, 20)
    assert not builds


def test_it_is_saved_again_when_far_behind_and_its_paths_still_serve(path, builds, paths_read):
    before = main_file(path).stat().st_size
    with opened(path) as memory:
        memory.forget(ids(memory.recall("gripa"))[0], "wrong")
        for seed in range(6):
            fill(memory, random.Random(seed + 1), 900)
            memory.recall("gripa", context_filter=TOOL)
        memory.wait_until_ready()
        memory.learn("a zeppelin passed")
    assert main_file(path).stat().st_size > 1.5 * before
    assert 2 not in {i for _, read in paths_read for i in read}
    answers_rightly(path)
    assert not builds


def _cut(file):
    os.truncate(file, file.stat().st_size // 2)


def _blank_the_middle(file):
    with file.open("r+b") as opened_file:
        opened_file.seek(file.stat().st_size // 8)
        opened_file.write(bytes(file.stat().st_size // 4))


def _flip_a_bit(file):
    data = bytearray(file.read_bytes())
    data[1001] ^= 1
    file.write_bytes(data)


DAMAGES = [Path.unlink, _cut, _blank_the_middle, _flip_a_bit, lambda file: file.write_bytes(b"")]


@pytest.mark.parametrize("damage", DAMAGES)
def test_damaged_rows_are_made_again(path, builds, damage):
    damage(main_file(path))
    answers_rightly(path, 2)
    use(path)
    assert len(builds) == 1


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_path_is_read_again(path, builds, paths_read, damage):
    expected = ids(use(path))
    damage(files(path)[1])
    assert ids(use(path)) == expected
    assert paths_read
    assert not builds


@pytest.mark.parametrize("damage", DAMAGES)
def test_damage_under_a_running_process_does_it_no_harm(path, damage):
    with opened(path, read_only=True) as memory:
        memory.count(TOOL)
        for file in files(path):
            damage(file)
        agree(memory, path)


def _recall_while_it_is_overwritten(path, script, shared_from):
    packing._SHARED_FROM = shared_from
    with opened(path, read_only=True) as memory:
        expected = ids(memory.recall("gripa pushb", context_filter=TOOL))
        loop = f"for round in $(seq 20); do {script}; done"
        with subprocess.Popen(["sh", "-ec", loop], cwd=path.parent) as copying:
            while copying.poll() is None:
                assert ids(memory.recall("gripa pushb", context_filter=TOOL)) == expected
        agree(memory, path, 2)
    return copying.returncode


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="needs a shell")
@pytest.mark.parametrize(
    "script",
    [
        "cp ../copy/*-rmindex* .",
        "for f in *-rmindex*; do cp ../copy/arm.db $f; : > $f; cp ../copy/$f $f; done",
    ],
    ids=["the same bytes", "other bytes and none"],
)
def test_its_files_may_be_overwritten_while_a_process_recalls(path, script):
    shutil.copytree(path.parent, path.parent.with_name("copy"))
    child = Child(_recall_while_it_is_overwritten, path, script, packing._SHARED_FROM)
    assert child.result() == 0


def _copies_in_memory():
    lines = Path("/proc/self/maps").read_text().splitlines()
    return {line.split()[4] for line in lines if "robotmem-index" in line}


def _copies_of_a_worker(path, barrier):
    packing._SHARED_FROM = 0
    before = _copies_in_memory()
    with opened(path, read_only=True) as memory:
        barrier.wait()
        memory.recall("gripa", context_filter=TOOL)
        barrier.wait()
        copies = _copies_in_memory() - before
    return copies, _copies_in_memory() - before


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each process has its own")
def test_processes_share_one_copy_in_memory_and_let_go_of_it(path):
    barrier = context.Barrier(3)
    children = [Child(_copies_of_a_worker, path, barrier) for _ in range(3)]
    results = [child.result() for child in children]
    assert len(results[0][0]) == len(files(path))
    assert results == [(results[0][0], set())] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere each process has its own")
def test_a_python_without_memfd_create_shares_too(path, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    before = _copies_in_memory()
    with opened(path, read_only=True) as memory:
        memory.count(TOOL)
        assert _copies_in_memory() - before


def test_where_nothing_can_be_shared_the_file_is_read(path, monkeypatch, builds):
    monkeypatch.setattr(os, "memfd_create", lambda name: -1, raising=False)
    answers_rightly(path, 1)
    assert not builds


def test_a_copy_that_went_another_way_is_told_from_the_store(path, tmp_path):
    shutil.copy(path, copy := tmp_path / "copy.db")
    for store, text in ((path, "a submarine passed"), (copy, "a zeppelin passed")):
        with opened(store, index=False) as memory:
            memory.learn(text)
    main_file(path).unlink()
    use(path)
    shutil.copy(copy, path)
    answers_rightly(path, 1)


def test_an_earlier_copy_of_the_store_is_not_answered_for_by_a_later_index(path, tmp_path):
    with opened(path, index=False) as memory:
        memory.learn("a submarine passed")
        memory.backup(earlier := tmp_path / "earlier.db")
        memory.learn("a zeppelin passed")
    main_file(path).unlink()
    use(path)
    shutil.copy(earlier, path)
    answers_rightly(path, 1)


def test_the_index_of_a_deleted_store_is_removed_by_the_next_one(path):
    path.unlink()
    with opened(path) as memory:
        memory.learn("gripa is new here")
        assert memory.recall("gripa")["total"] == 1
    assert not files(path)


def test_a_restored_backup_gets_an_index_of_its_own(path, tmp_path):
    with opened(path) as memory:
        memory.backup(tmp_path / "backup.db")
        memory.restore_backup(tmp_path / "backup.db")
    assert not files(path)
    answers_rightly(path, 1)
    assert files(path)


def _holds_the_secret(path):
    return [file.name for file in path.parent.iterdir() if SECRET.encode() in file.read_bytes()]


@pytest.mark.parametrize("how", ["purge", "sync"])
def test_a_purge_reaches_the_index(path, tmp_path, how):
    assert len(_holds_the_secret(path)) == 3
    with opened(path) as reader, opened(path, index=False) as memory:
        reader.count(TOOL)
        if how == "purge":
            memory.purge(1)
        else:
            with opened(shutil.copy(path, tmp_path / "copy.db"), index=False) as other:
                other.purge(1)
                other.export(tmp_path / "changes.jsonl")
            memory.import_(tmp_path / "changes.jsonl")
        assert reader.summarize("p.0", by="tool")["groups"]
    assert not _holds_the_secret(path)
    use(path)
    assert files(path)
    assert not _holds_the_secret(path)


@pytest.mark.parametrize(("owner", "step"), [(Contents, "settle"), (saved, "pack")])
def test_a_purge_during_a_save_leaves_nothing_behind(path, monkeypatch, owner, step):
    go_on = getattr(owner, step)

    def purging_first(*arguments):
        monkeypatch.setattr(owner, step, go_on)
        with opened(path, index=False) as other:
            other.purge(1)
        go_on(*arguments)

    main_file(path).unlink()
    monkeypatch.setattr(owner, step, purging_first)
    use(path)
    assert getattr(owner, step) is go_on
    assert not _holds_the_secret(path)


def test_an_index_that_a_killed_purge_left_is_not_kept(path, monkeypatch):
    with opened(path, index=False) as memory, monkeypatch.context() as patch:
        patch.setattr(saved.IndexFiles, "remove", lambda self: None)
        memory.purge(1)
    assert _holds_the_secret(path)
    answers_rightly(path, 1)
    assert not _holds_the_secret(path)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_it_is_as_private_as_the_store(path):
    def modes():
        return {stat.S_IMODE(file.stat().st_mode) for file in files(path)}

    assert modes() == {0o600}
    path.chmod(0o640)
    opened(path).close()
    assert modes() == {0o640}
    main_file(path).unlink()
    use(path)
    assert modes() == {0o640}
    path.chmod(0o600)
    opened(path, index=False).close()
    assert modes() == {0o600}


def test_prune_counts_it(path):
    def size():
        return sum(file.stat().st_size for file in path.parent.iterdir())

    with opened(path) as memory:
        fill(memory, random.Random(1), WORTH_SAVING)
        memory.compact()
    use(path)
    limit = path.stat().st_size
    with opened(path) as memory:
        result = memory.prune(max_bytes=limit)
    use(path)
    assert result["bytes_before"] > limit >= size() > 0.7 * limit
    assert files(path)


def test_prune_takes_no_memory_for_an_index_that_will_not_be_there(path):
    with opened(path) as memory:
        memory.compact()
    use(path)
    with opened(path) as memory:
        memory.prune(max_bytes=int(path.stat().st_size * 1.1))
        assert 0.95 * WORTH_SAVING < memory.count() < WORTH_SAVING


def test_prune_takes_no_memory_for_the_index_of_a_deleted_store(path):
    limit = main_file(path).stat().st_size
    path.unlink()
    with opened(path) as memory:
        fill(memory, random.Random(0), 300)
        assert memory.prune(max_bytes=limit)["memories"] == 0
    assert not files(path)


def test_a_refused_compact_leaves_it(path):
    with opened(path, read_only=True) as memory, pytest.raises(StorageError, match="read-only"):
        memory.compact()
    assert files(path)


def _build_until(path, step, ending):
    """The build stands still at `step` until the store is closed, or for ever."""
    owner = packing if step == "_checksum" else Contents
    go_on, reached, closed = getattr(owner, step), threading.Event(), threading.Event()

    def stuck(*arguments):
        if threading.current_thread() is not threading.main_thread():
            reached.set()
            closed.wait()
        return go_on(*arguments)

    setattr(owner, step, stuck)
    memory = opened(path, read_only=True)
    memory.recall("gripa")
    loader = memory._runtime.index._loader
    reached.wait()
    if ending == "exit":
        return memory
    with suppress(KeyboardInterrupt), memory:
        if ending == "Ctrl-C in a command":
            save_index_on_close(memory)
            raise KeyboardInterrupt
    closed.set()
    return loader.join()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("step", "ending"),
    [
        *((step, "close") for step in ("put", "settle", "_checksum")),
        ("_checksum", "exit"),
        ("put", "Ctrl-C in a command"),
    ],
)
def test_a_build_is_not_waited_for_and_leaves_nothing(path, step, ending):
    for file in files(path):
        file.unlink()
    code = f"import sys, {__name__} as t; kept = t._build_until(*sys.argv[1:])"
    ended = subprocess.run(
        [sys.executable, "-c", code, path, step, ending],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        timeout=3 * PATIENCE_SECONDS,
        check=False,
    )
    assert (ended.returncode, ended.stderr) == (0, b"")
    assert not files(path)
    assert not list(path.parent.glob("*.part"))


def test_a_command_waits_until_it_is_saved(path):
    main_file(path).unlink()
    with suppress(SystemExit):
        main(["recall", "gripa", "--db", str(path), "--model", "none"])
    assert main_file(path).exists()


def test_a_name_too_long_for_an_index_does_without(path):
    answers_rightly(long := path.rename(path.with_name("a" * 238)), 1)
    assert not files(long)


def test_a_small_store_stays_one_file(tmp_path):
    with opened(path := tmp_path / "small.db") as memory:
        fill(memory, random.Random(0), 1500)
        memory.wait_until_ready()
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


def test_it_leaves_the_last_of_the_disk_to_the_store(path, monkeypatch):
    main_file(path).unlink()
    usage = shutil.disk_usage(path.parent)._replace(free=20 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    answers_rightly(path, 1)
    assert not main_file(path).exists()


def _die_while_saving(path, writes):
    written, count = packing._written, iter(range(writes))

    def dying(value, output):
        if next(count, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        return written(value, output)

    packing._written = dying
    use(path)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
@pytest.mark.parametrize("writes", [0, 25])
def test_a_kill_during_a_save_leaves_no_wrong_result_and_no_litter(path, writes):
    main_file(path).unlink()
    child = context.Process(target=_die_while_saving, args=(path, writes))
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert list(path.parent.glob("*.part"))
    answers_rightly(path, 2)
    assert not list(path.parent.glob("*.part"))


def _lineage(path, barrier):
    follower._WAIT_SECONDS = 60
    with opened(path, read_only=True) as memory:
        barrier.wait()
        memory.wait_until_ready()
        memory.count(TOOL)
        return memory._runtime.index._contents.checkpoint.lineage


def test_workers_that_start_together_share_one_index(path):
    main_file(path).unlink()
    barrier = context.Barrier(3)
    lines = [child.result() for child in [Child(_lineage, path, barrier) for _ in range(3)]]
    assert lines[0] == lines[1] == lines[2]


def _fork_after_a_recall(path):
    with opened(path, read_only=True) as memory:
        memory.recall("gripa")
        if not (child := os.fork()):
            memory.wait_until_ready()
            os._exit(memory.recall("gripa")["total"])
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_child_that_is_forked_during_a_build_gets_the_index_too(path):
    main_file(path).unlink()
    assert Child(_fork_after_a_recall, path).result() == 5


def _layout(value):
    if isinstance(value, DynamicArray):
        return str(value.view.dtype), value.axis
    return [(name, _layout(getattr(value, name))) for name in getattr(value, "KEPT", ())]


def test_a_change_to_what_is_kept_comes_with_a_new_magic():
    contents = Contents(State("", Model("model", 8), 0, "", ""), 0)
    layout = list(map(_layout, [contents, Coded(), Points(2), Presence(), Values()]))
    digest = hashlib.sha256(repr(layout).encode()).hexdigest()[:8]
    assert (packing._MAGIC, digest) == (b"rmindex3", "d61bba29")
