"""Which store is the fleet, and that `prune` spares all that the fleet lacks."""

import shutil
from pathlib import Path

import pytest

from robotmem import RobotMemWarning, StorageError, ValidationError
from robotmem.store import is_url
from tests.contract.syncing import id_of, texts
from tests.postgres.server import server_url

SENT, UNSENT = "the door sticks", "the lid is loose"
# No server has this socket, and nothing is sent over a network.
UNREACHABLE = "postgresql://arm:hunter2@/robots?host={}"


@pytest.fixture
def left(clock):
    """Prunes all that may go, and gives the texts that stay."""

    def prune(memory):
        clock.advance(days=9)
        memory.prune(older_than="1d")
        return texts(memory)

    return prune


@pytest.fixture
def fleet_db(tmp_path):
    return tmp_path / "mount" / "fleet.db"


@pytest.fixture
def robot(open_memory, fleet_db):
    """On each backend, with one lesson that its fleet has and one that it lacks."""
    memory = open_memory(index=False, durable=False)
    memory.learn(SENT)
    memory.sync(fleet_db)
    memory.learn(UNSENT)
    return memory


@pytest.mark.parametrize(
    "detour", ["copy", "backup", "pulled", "called", "other", "fleet's copy", "unmounted"]
)
def test_no_other_store_stands_in_for_the_fleet(
    robot, db, fleet_db, open_memory, tmp_path, left, detour
):
    other, away = tmp_path / "other.db", tmp_path / "away"
    if detour == "copy":
        robot.copy_to(other)
    elif detour == "backup":
        robot.sync(robot.backup(other)["path"])
    elif detour in ("pulled", "called"):
        open_memory(other).sync(db, direction="pull" if detour == "pulled" else "both")
    elif detour == "unmounted":
        other = fleet_db
        fleet_db.parent.rename(away)
    elif detour == "fleet's copy":
        shutil.copy(fleet_db, other)
    for _ in range(2 * (detour in ("other", "fleet's copy", "unmounted", "copy"))):
        robot.sync(other, direction="push")
    assert left(robot) == [UNSENT]
    foreseen = robot.prune(older_than="1d", dry_run=True)
    assert (foreseen["unsent"], foreseen["fleet"]) == (1, str(fleet_db))
    if detour == "unmounted":
        shutil.rmtree(fleet_db.parent)
        away.rename(fleet_db.parent)
    robot.sync(fleet_db)
    assert (left(robot), texts(open_memory(fleet_db))) == ([], [SENT, UNSENT])


def test_a_first_sync_that_fails_chooses_the_fleet(open_memory, fleet_db, tmp_path, left):
    robot = open_memory()
    robot.learn(UNSENT)
    fleet_db.parent.write_text("in the way")
    with pytest.raises(StorageError):
        robot.sync(fleet_db)
    assert left(robot) == [UNSENT]
    robot.sync(tmp_path / "other.db")
    assert left(robot) == [UNSENT]
    fleet_db.parent.unlink()
    robot.sync(fleet_db)
    assert left(robot) == []


@pytest.mark.parametrize("url", [UNREACHABLE, "postgres:/arm:hunter2@robots"])
def test_an_address_that_fails_spares_all_and_its_password_is_not_kept(
    open_memory, tmp_path, left, url
):
    pytest.importorskip("psycopg")
    robot = open_memory()
    robot.learn(UNSENT)
    with pytest.raises((StorageError, ValidationError)):
        robot.sync(url.format(tmp_path))
    assert left(robot) == [UNSENT]
    with pytest.warns(RobotMemWarning, match="fleet=True") as warned:
        told = str(robot.prune(max_bytes=1)) + str(warned[0].message)
    assert "hunter2" not in told
    assert b"hunter2" not in Path(robot.backup(tmp_path / "backup.db")["path"]).read_bytes()


def test_the_user_names_another_fleet(robot, fleet_db, open_memory, tmp_path, left):
    open_memory(fleet_db).learn("the lift is slow")
    robot.sync(fleet_db, direction="pull")
    open_memory(tmp_path / "new.db")
    robot.sync(tmp_path / "new.db", direction="pull", fleet=True)
    robot.sync(fleet_db)
    assert len(left(robot)) == 3
    robot.sync(tmp_path / "new.db", direction="push")
    assert left(robot) == []


def test_the_fleet_is_known_under_another_address(db, open_memory, tmp_path, left):
    robot = open_memory(tmp_path / "robot.db")
    robot.sync(db)
    robot.learn(SENT)
    if is_url(db):
        import psycopg

        with psycopg.connect(server_url()) as connection:
            robot.sync(f"{db}&dbname={connection.info.dbname}")
    else:
        robot.sync(shutil.move(db, tmp_path / "moved.db"))
    assert left(robot) == []


def test_the_fleet_may_fetch_for_itself(robot, db, fleet_db, open_memory, left):
    open_memory(fleet_db).sync(db, direction="pull", payloads=False)
    assert UNSENT in left(robot)
    open_memory(fleet_db).sync(db, direction="pull")
    assert left(robot) == []


def test_a_store_that_is_only_called_goes_by_its_first_caller(db, open_memory, tmp_path, left):
    called, first, second = open_memory(), *(open_memory(tmp_path / f"{n}.db") for n in "ab")
    called.learn(SENT)
    first.sync(db)
    called.learn(UNSENT)
    second.learn("the lift is slow")
    second.sync(db)
    assert left(called) == [UNSENT]
    called.sync(db, fleet=True)
    assert left(called) == []


@pytest.mark.parametrize("way", ["copy_to", "backup", "restore_backup"])
def test_a_copy_of_the_robot_owes_the_fleet_too(robot, fleet_db, open_memory, tmp_path, left, way):
    getattr(robot, way.removeprefix("restore_"))(tmp_path / "copy.db")
    if way == "restore_backup":
        copy = open_memory(tmp_path / "restored.db")
        copy.restore_backup(tmp_path / "copy.db")
    else:
        copy = open_memory(tmp_path / "copy.db")
    copy.sync(tmp_path / "other.db")
    assert UNSENT in left(copy)
    copy.sync(fleet_db)
    assert left(copy) == []


def test_a_backup_from_before_the_first_sync_keeps_the_fleet(open_memory, fleet_db, tmp_path, left):
    robot = open_memory()
    robot.learn(UNSENT)
    robot.backup(tmp_path / "early.db")
    robot.sync(fleet_db)
    robot.restore_backup(tmp_path / "early.db")
    robot.sync(tmp_path / "other.db")
    assert left(robot) == [UNSENT]


def test_a_fleet_that_went_back_is_owed_what_it_lost(db, open_memory, tmp_path, left):
    fleet, robot = open_memory(), open_memory(tmp_path / "robot.db")
    fleet.backup(tmp_path / "early.db")
    fleet.learn("the lift is slow")
    robot.learn(SENT)
    robot.sync(db)
    fleet.restore_backup(tmp_path / "early.db")
    robot.sync(db, direction="pull")
    assert len(left(robot)) == 2
    robot.sync(db, direction="push")
    assert (left(robot), fleet.count()) == ([], 2)


def test_what_came_from_another_store_is_owed_to_the_fleet(robot, open_memory, tmp_path, left):
    open_memory(tmp_path / "peer.db").learn("the lift is slow")
    robot.sync(tmp_path / "peer.db", direction="pull")
    assert left(robot) == [UNSENT, "the lift is slow"]


@pytest.mark.parametrize("origin", ["pushed", "pulled"])
@pytest.mark.parametrize("change", ["update", "forget", "sighting"])
def test_a_later_change_is_owed_too(robot, fleet_db, open_memory, clock, left, origin, change):
    fleet, text = open_memory(fleet_db), "the lift is slow"
    (robot if origin == "pushed" else fleet).learn(text)
    robot.sync(fleet_db)
    clock.advance(hours=1)
    memory_id = id_of(robot, text)
    if change == "sighting":
        robot.learn(text)
    else:
        getattr(robot, change)(memory_id, "the lift is mended")
    left(robot)
    robot.sync(fleet_db, direction="push")
    theirs = fleet.get(3 if origin == "pushed" else 2)
    assert len(fleet.history(theirs["id"])) + theirs["times_seen"] == 3
    assert left(robot) == []


def test_a_sync_that_breaks_off_confirms_nothing(robot, fleet_db, left):
    def interrupt(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        robot.sync(fleet_db, progress=interrupt)
    assert left(robot) == [UNSENT]


def test_data_that_the_fleet_lacks_is_owed_to_it(open_memory, new_db, tmp_path, clock):
    source, fleet = open_memory(str(tmp_path / "source.db")), open_memory(address := new_db())
    source.save_perception("a scan", data=[1, 2])
    fleet.sync(tmp_path / "source.db", payloads=False)
    robot = open_memory()
    robot.sync(address)
    robot.import_(source.export(tmp_path / "all.jsonl")["path"])
    clock.advance(days=9)
    assert robot.prune(older_than="1d")["memories"] == 0
    robot.sync(address)
    assert robot.prune(older_than="1d")["memories"] == 1
    assert fleet.get(1)["data"] == [1, 2]
