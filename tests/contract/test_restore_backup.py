import pickle
import shutil

import apsw
import pytest

from robotmem import EmbeddingError, NotFoundError, StorageError, ValidationError
from tests.doubles import WordEmbedder
from tests.formats.make import FOLDER


def texts(memory, query="*", **options):
    return sorted(found["content"] for found in memory.recall(query, 100, **options)["memories"])


@pytest.fixture
def backup(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups" / "backup.db"


@pytest.fixture
def robot(open_memory, backup):
    """It has memories 1 to 3 in its backup, and has changed since."""
    robot = open_memory()
    with robot.session({"arm": 1}) as episode:
        episode.learn("the zebra has stripes", {"legs": 4})
        episode.save_perception("a scan", data=[1, 2])
    robot.update(robot.learn("the door is open")["memory_id"], "the door is shut")
    robot.export(backup.with_name("before"))
    robot.backup(backup)
    robot.purge(2)
    robot.update(3, "the door is gone")
    robot.learn("the giraffe is tall")
    return robot


BACKED_UP = ["a scan", "the door is shut", "the zebra has stripes"]


def test_the_store_holds_what_it_held_and_the_backup_is_unchanged(robot, backup, tmp_path):
    before = {file: file.read_bytes() for file in backup.parent.iterdir()}
    restored = robot.restore_backup(backup)
    assert restored == {"path": str(backup), "memories": 3, "sessions": 1, "damaged_file": None}
    robot.export(tmp_path / "after")
    assert (tmp_path / "after").read_bytes() == before[backup.with_name("before")]
    assert {file: file.read_bytes() for file in backup.parent.iterdir()} == before
    assert robot.check()["problems"] == []
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("index", [True, False])
def test_other_handles_go_on_with_right_results(robot, open_memory, backup, index):
    other, pickled = open_memory(index=index), pickle.dumps(robot)
    other.wait_until_ready()
    assert "the giraffe is tall" in texts(other, "giraffe")
    robot.restore_backup(backup)
    for handle in (other, robot):
        assert texts(handle, "giraffe door") == BACKED_UP
    with other.session() as episode:
        lion = episode.learn("the lion sleeps")["memory_id"]
    assert lion > 4
    with pytest.raises(NotFoundError):
        other.get(4)
    with pickle.loads(pickled) as copy:
        assert copy.recall("lion", 1)["memories"][0]["id"] == lion
    assert other.check()["problems"] == []


@pytest.mark.parametrize("index", [True, False])
def test_an_unsaved_access_counts_in_filters_as_it_does_in_results(
    open_memory, backup, clock, index
):
    robot, other = open_memory(), open_memory(index=index)
    robot.learn("the zebra has stripes")
    clock.advance(days=100)
    robot.end_session(robot.start_session()["session_id"])
    robot.backup(backup)
    robot.recall("zebra")
    robot.learn("the giraffe is tall")
    other.recall("zebra giraffe")
    robot.restore_backup(backup)
    confidence = other.get(1)["confidence"]
    assert texts(other, "zebra", min_confidence=confidence) == ["the zebra has stripes"]


def test_a_handle_with_a_later_model_is_refused(robot, open_memory, backup):
    robot.reembed(WordEmbedder("new"))
    robot.restore_backup(backup)
    for call in (robot.recall, robot.learn):
        with pytest.raises(EmbeddingError, match="'words'"):
            call("zebra")
    assert texts(open_memory(), "zebra") == BACKED_UP


def test_ids_that_a_used_backup_gave_out_name_no_other_memory(robot, open_memory, backup):
    with open_memory(backup) as used, used.session() as episode:
        assert episode.save_perception("a lion", data=[7])["memory_id"] == 4
        episode.learn("the lion sleeps")
    robot.restore_backup(backup)
    with pytest.raises(NotFoundError):
        robot.get(4)
    lion, asleep = robot.recall("*", session_id=episode.session_id)["memories"]
    assert robot.get(lion["id"])["data"] == [7]
    assert robot.get(1)["content"] == "the zebra has stripes"
    assert robot.learn("the hall is dark")["memory_id"] > asleep["id"]
    assert robot.check()["problems"] == []


def test_a_sync_gives_back_what_came_later(robot, open_memory, backup, tmp_path):
    fleet = open_memory(tmp_path / "fleet.db")
    robot.sync(tmp_path / "fleet.db")
    robot.restore_backup(backup)
    robot.learn("the lion sleeps")
    robot.sync(tmp_path / "fleet.db")
    expected = ["the door is gone", "the giraffe is tall", "the lion sleeps", BACKED_UP[-1]]
    assert texts(robot) == texts(fleet) == expected


def test_a_sync_that_a_restore_overtakes_is_not_taken_for_done(
    robot, open_memory, backup, tmp_path
):
    fleet, other, once = open_memory(tmp_path / "fleet.db"), open_memory(), [backup]
    with pytest.raises(StorageError, match="went back to a backup"):
        robot.sync(
            tmp_path / "fleet.db", progress=lambda *_: once and other.restore_backup(once.pop())
        )
    robot.sync(tmp_path / "fleet.db")
    assert texts(robot) == texts(fleet)
    assert "the giraffe is tall" in texts(robot)


def test_only_an_empty_store_takes_another_stores_backup(robot, open_memory, new_db, backup):
    used, new = open_memory(new_db()), open_memory(new_db())
    used.learn("the lion sleeps")
    with pytest.raises(ValidationError, match="found one of another"):
        used.restore_backup(backup)
    assert texts(used) == ["the lion sleeps"]
    for _ in range(2):
        new.restore_backup(backup)
        assert texts(new) == BACKED_UP
        new.learn("the lion sleeps")


def test_a_store_in_memory_takes_a_backup(robot, open_memory, backup):
    memory = open_memory(":memory:")
    memory.restore_backup(backup)
    assert texts(memory, "zebra") == BACKED_UP


@pytest.mark.parametrize("name", ["format-1.db", "format-1-fleet.db"])
def test_a_backup_of_an_earlier_format_is_taken_and_left_as_it_is(open_memory, backup, name):
    shutil.copyfile(FOLDER / name, backup)
    memory = open_memory(embedder=None)
    memory.restore_backup(backup)
    assert backup.read_bytes() == (FOLDER / name).read_bytes()
    assert texts(memory) == texts(open_memory(backup, embedder=None, read_only=True)) != []
    assert memory.check()["problems"] == []


def run_sql(path, sql):
    db = apsw.Connection(str(path))
    db.execute(sql).fetchall()
    db.close()


SPOILED = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "an export": lambda path: shutil.copyfile(path.with_name("before"), path),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-8192]),
    "zeroed": lambda path: path.write_bytes(
        path.read_bytes()[:8192].ljust(path.stat().st_size, b"\0")
    ),
    "another program's": lambda path: run_sql(path, "PRAGMA application_id = 7"),
    "newer": lambda path: run_sql(path, "PRAGMA user_version = 99"),
    "a bad payload": lambda path: run_sql(path, "UPDATE payloads SET data = x'00'"),
    "a table less": lambda path: run_sql(path, "DROP TABLE events"),
}


@pytest.mark.parametrize("kind", SPOILED)
def test_a_file_that_is_no_sound_backup_is_refused(robot, backup, kind):
    before = texts(robot)
    SPOILED[kind](backup)
    with pytest.raises(StorageError, match=r"backup\.db was not restored"):
        robot.restore_backup(backup)
    assert texts(robot) == before


def test_a_read_only_handle_restores_nothing(robot, open_memory, backup):
    with pytest.raises(StorageError, match="read-only"):
        open_memory(read_only=True).restore_backup(backup)
