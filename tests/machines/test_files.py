import os
import shutil
import stat
from contextlib import closing
from operator import methodcaller

import apsw
import pytest

from robotmem import StorageError, ValidationError
from robotmem.store import migrations
from robotmem.store.sql.tables import FORMAT
from robotmem.store.sqlite import opening
from tests.machines.workload import open_store


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def run_sql(path, sql):
    with closing(apsw.Connection(str(path))) as db:
        return db.execute(sql).fetchall()


def crash_after(path, sql):
    """Leaves the files as they are while a connection that ran `sql` is still open."""
    with closing(apsw.Connection(str(path))) as db:
        db.execute(sql).fetchall()
        left = contents(path.parent)
    for name, data in left.items():
        if not name.endswith("-shm"):
            path.with_name(name).write_bytes(data)


def newer_format(path, leave=run_sql):
    open_store(path).close()
    leave(path, "PRAGMA user_version = 99")


_TABLE = "CREATE TABLE memories (x); INSERT INTO memories VALUES (zeroblob(100000));"
FOREIGN = {
    "text": lambda path: path.write_text("my notes\n" * 100),
    "one byte": lambda path: path.write_text("\n"),
    "zeros": lambda path: path.write_bytes(bytes(8192)),
    "database": lambda path: run_sql(path, _TABLE),
    "database with an id": lambda path: run_sql(path, "PRAGMA application_id = 7"),
    "database with a log": lambda path: run_sql(path, f"PRAGMA journal_mode = wal; {_TABLE}"),
    "crashed with a log": lambda path: crash_after(path, f"PRAGMA journal_mode = wal; {_TABLE}"),
    "crashed with a journal": lambda path: crash_after(
        path, f"{_TABLE} PRAGMA cache_size = 1; BEGIN; UPDATE memories SET x = randomblob(100000)"
    ),
}


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("kind", FOREIGN)
def test_another_programs_file_is_refused_and_its_folder_left_as_it_was(path, kind, read_only):
    FOREIGN[kind](path)
    before = contents(path.parent)
    with pytest.raises(StorageError, match=r"Expected a robotmem store at .*store\.db, found"):
        open_store(path, read_only=read_only)
    assert contents(path.parent) == before


@pytest.mark.parametrize("leave", [run_sql, crash_after])
def test_a_newer_format_is_refused_unchanged(path, leave):
    newer_format(path, leave)
    before = contents(path.parent)
    with pytest.raises(StorageError, match=r"format 99, newer than.*Upgrade"):
        open_store(path)
    assert contents(path.parent).items() >= before.items()


@pytest.mark.parametrize("make", [os.mkdir, os.mkfifo])
def test_a_folder_or_a_pipe_is_refused(path, make):
    make(path)
    with pytest.raises(StorageError, match="found a folder, pipe or device"):
        open_store(path)


def test_a_path_under_a_file_is_refused(path):
    path.write_text("notes")
    with pytest.raises(StorageError, match="Not a directory"):
        open_store(path / "store.db")


def test_a_path_in_an_unknown_users_home_is_refused():
    with pytest.raises(StorageError, match="home directory"):
        open_store("~no-such-user/store.db")


def test_an_empty_file_becomes_a_store(path):
    path.touch()
    with open_store(path) as memory:
        assert memory.learn("the drawer sticks")["status"] == "created"


def test_reading_a_missing_store_creates_nothing(path):
    with pytest.raises(StorageError, match="found no file"):
        open_store(path, read_only=True)
    assert contents(path.parent) == {}


@pytest.mark.parametrize(
    "name",
    [
        "my robot",
        "机器人 记忆",
        "what?mode=ro",
        "a#b",
        "100%25 %",
        'it\'s "x"',
        "file:x",
        "n" * 230,
    ],
    ids=lambda name: name[:12],
)
def test_any_path_names_a_store_an_export_and_a_backup(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with open_store(f"{name[:20]}/{name}.db") as memory:
        memory.learn("抓取红色杯子")
        memory.export(f"{name[:20]}/{name}.jsonl")
        memory.backup(f"{name[:20]}/{name}.bak")
    assert set(contents(tmp_path / name[:20])) == {
        f"{name}.{kind}" for kind in ("db", "jsonl", "bak")
    }
    with open_store(f"{name[:20]}/{name}.bak") as copy:
        assert copy.import_(f"{name[:20]}/{name}.jsonl")["memories_added"] == 0
        assert copy.recall("杯子")["total"] == 1


def test_a_link_and_its_target_are_one_store(path):
    link = path.parent.parent / "link.db"
    link.symlink_to(path)
    with open_store(link) as first, open_store(path) as second:
        first.learn("the drawer sticks")
        assert second.count() == 1


def test_a_store_its_log_exports_and_backups_are_private(tmp_path):
    folder, umask = tmp_path / "new", os.umask(0)
    try:
        with open_store(folder / "store.db") as memory:
            memory.learn("the door code is 4711")
            memory.export(folder / "export")
            memory.backup(folder / "backup")
            memory.compact()
            modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()}
    finally:
        os.umask(umask)
    names = ["store.db", "store.db-wal", "store.db-shm", "export", "backup"]
    assert modes == dict.fromkeys(names, 0o600)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700


def test_a_store_that_its_owner_shared_stays_shared(path):
    open_store(path).close()
    path.chmod(0o660)
    with open_store(path) as memory:
        memory.learn("the drawer sticks")
        assert {stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()} == {0o660}


@pytest.mark.parametrize("replaced", [False, True])
def test_no_write_is_acknowledged_into_a_deleted_file(path, tmp_path, replaced):
    with open_store(path) as memory:
        memory.learn("the drawer sticks")
        shutil.rmtree(path.parent)
        if replaced:
            memory.backup(path)
        with pytest.raises(StorageError, match="deleted, moved or replaced"):
            memory.learn("the door sticks")
        assert memory.export(tmp_path / "rescued.jsonl")["memories"] == 1


@pytest.mark.parametrize("call", ["export", "backup"])
@pytest.mark.parametrize("suffix", ["", "-wal", "-shm"])
def test_no_copy_is_written_over_an_open_store(path, call, suffix):
    with open_store(path) as memory:
        with pytest.raises(ValidationError, match="found something else"):
            getattr(memory, call)(f"{path}{suffix}")
        memory.learn("the drawer sticks")
        assert memory.check()["ok"]


def test_no_backup_is_put_beside_a_left_over_log(path, tmp_path):
    (tmp_path / "backup.db-wal").write_bytes(b"of a store that was removed")
    with open_store(path) as memory, pytest.raises(ValidationError, match="not in use"):
        memory.backup(tmp_path / "backup.db")


@pytest.fixture
def old_store(path):
    with open_store(path) as memory:
        memory.save_perception("a scan", data=[1, 2])
    return path


def add_migrations(monkeypatch, *scripts):
    for reached, script in enumerate(scripts, FORMAT + 1):
        monkeypatch.setitem(migrations.MIGRATIONS, reached, methodcaller("advance_format", script))
    for module in (migrations, opening):
        monkeypatch.setattr(module, "FORMAT", reached)


def test_opening_runs_the_missing_migrations_once(old_store, monkeypatch):
    add_migrations(monkeypatch, "CREATE TABLE later (x)", "INSERT INTO later VALUES (1)")
    for _ in range(2):
        with open_store(old_store) as memory:
            assert memory.get(1)["data"] == [1, 2]
            assert memory.check()["ok"]
    assert run_sql(old_store, "SELECT * FROM later") == [(1,)]
    assert run_sql(old_store, "PRAGMA user_version") == [(FORMAT + 2,)]


def test_a_migration_that_fails_takes_those_before_it_back(old_store, monkeypatch):
    before = contents(old_store.parent)
    add_migrations(monkeypatch, "DELETE FROM payloads", "CREATE TABLE later (x); DROP TABLE absent")
    with pytest.raises(StorageError, match=r"could not be upgraded.*no such table"):
        open_store(old_store)
    assert contents(old_store.parent) == before
