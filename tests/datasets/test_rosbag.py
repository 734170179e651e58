import dataclasses
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from robotmem import RobotMemWarning, ValidationError
from tests.datasets.sources import assert_same, is_nothing, trajectories

pytest.importorskip("rosbags", reason="needs the [formats] extra")
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from ruamel.yaml import YAML

pytestmark = pytest.mark.any_store

START, TICK, COUNT = 1_750_000_000_000_000_007, 100_000_000, 6
JOINTS = ["shoulder", "elbow"]
GRIP = "float32 force\nbool[2] pads\nint64 stamps\nstring from\ngeometry_msgs/Point[] contacts"
LOGS = ["Started", "Gripper stalled", "Gripper stalled", "\x1b[31mLost the arm\x1b[0m", "", "Fine"]
KINDS = ["ros1", "sqlite3", "mcap"]


def typestore(kind):
    types = get_typestore(Stores.ROS1_NOETIC if kind == "ros1" else Stores.ROS2_JAZZY)
    types.register(get_types_from_msg(GRIP, "lab/msg/Grip"))
    return types


def messages(types, kind, step):
    def make(name, *values):
        return types.types[name.replace("/", "/msg/")](*values)

    time = make("builtin_interfaces/Time", step, 5)
    header = make("std_msgs/Header", *[step] * (kind == "ros1"), time, "base")
    point = make("geometry_msgs/Point", step / 3, 2.0, 3.0)
    pose = make("geometry_msgs/Pose", point, make("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0))
    angles, pixels = np.array([step, -step / 7]), np.arange(step, step + 240, dtype="u1")
    level = [0, 1, 1, 2, 2, 0][step % COUNT]
    return {
        "/pose": make("geometry_msgs/PoseStamped", header, pose),
        "/joints": make("sensor_msgs/JointState", header, JOINTS, angles, angles, np.zeros(0)),
        "/eye": make("sensor_msgs/Image", header, 8, 10, "rgb8", 0, 30, pixels),
        "/grip": make("lab/Grip", step / 4, np.array([True, False]), 9, "me", [point] * (step % 3)),
        "/rosout": make(
            "rosgraph_msgs/Log", header, 2 << level, "arm", LOGS[step % COUNT], "", "", 1, []
        )
        if kind == "ros1"
        else make(
            "rcl_interfaces/Log", time, 20 + 10 * level, "arm", LOGS[step % COUNT], "", "", 1
        ),
    }


def record(path, kind, steps=range(COUNT), start=START, copies=()):
    """`copies` names further topics, and the topic whose messages each repeats."""
    types = typestore(kind)

    def sent(step):
        own = messages(types, kind, step)
        return own | {topic: own[copies[topic]] for topic in copies}

    if kind == "ros1":
        path.parent.mkdir(exist_ok=True)
        writer, serialize = rosbag1.Writer(path := path.with_suffix(".bag")), types.serialize_ros1
    else:
        plugin = rosbag2.StoragePlugin[kind.upper()]
        writer = rosbag2.Writer(path, version=9, storage_plugin=plugin)
        serialize = types.serialize_cdr
    with writer:
        connections = {
            topic: writer.add_connection(topic, message.__msgtype__, typestore=types)
            for topic, message in sent(0).items()
        }
        for step in steps:
            for topic, message in sent(step).items():
                raw = serialize(message, message.__msgtype__)
                writer.write(connections[topic], start + step * TICK, raw)
    return path


def record_split(folder, kind):
    if kind == "ros1":
        record(folder / "run_0", kind, range(3)), record(folder / "run_1", kind, range(3, COUNT))
        return folder
    record(folder, kind, range(3))
    rest = record(folder.with_name("rest"), kind, range(3, COUNT))
    (file,) = rest.glob("rest*")
    shutil.move(file, folder)
    metadata = YAML().load(folder / "metadata.yaml")
    told = metadata["rosbag2_bagfile_information"]
    told["relative_file_paths"].append(file.name)
    for counted in (told, *told["topics_with_message_count"]):
        counted["message_count"] *= 2
    YAML().dump(metadata, folder / "metadata.yaml")
    return folder


def assert_has(series, step, value):
    """That `series[step]` is the message or field `value`."""
    if dataclasses.is_dataclass(value):
        for name in (each.name for each in dataclasses.fields(value) if each.name.islower()):
            if not name.startswith("__"):
                assert_has(series[name.rstrip("_")], step, getattr(value, name))
    elif isinstance(series, dict):
        assert {len(each[step]) for each in series.values()} == {len(value)}
        for place, item in enumerate(value):
            assert_has({name: each[step] for name, each in series.items()}, place, item)
    else:
        assert np.ravel(series[step]).tolist() == np.ravel(value).tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("make", [record, record_split])
def test_a_bag_is_an_episode_with_a_series_for_each_field(memory, tmp_path, kind, make):
    memory.import_(bag := make(tmp_path / "run", kind))
    (found,), (session,), types = trajectories(memory), memory.sessions(), typestore(kind)
    data = found["data"]
    for step in range(COUNT):
        for topic, message in messages(types, kind, step).items():
            assert_has(data[topic], step, message)
    assert_same(data["/pose"]["stamps"], START + TICK * np.arange(COUNT))
    assert_same(data["/grip"]["_stamps"], data["/pose"]["stamps"])
    assert (data["/eye"]["data"].shape, data["/grip"]["force"].dtype) == ((6, 8, 10, 3), "f4")
    assert found["metadata"]["names"]["/joints.position"] == JOINTS
    assert session["started_at"] == "2025-06-15T15:06:40.000000+00:00"
    assert session["ended_at"] == "2025-06-15T15:06:40.500000+00:00"
    assert is_nothing(memory.import_(bag))
    assert is_nothing(memory.import_(record(tmp_path / "whole", kind)))
    assert memory.check()["ok"]


@pytest.mark.parametrize("kind", KINDS)
def test_words_find_the_log_from_warnings_up(memory, tmp_path, kind):
    memory.import_(record(tmp_path / "run", kind))
    facts = {"$type": "fact"}
    found = memory.recall("gripper stalled", context_filter=facts)["memories"]
    assert [(m["content"], m["times_seen"], m["context"]["log"]["level"]) for m in found] == [
        ("Gripper stalled", 2, "warning"),
        ("Lost the arm", 1, "error"),
    ]
    later = record(tmp_path / "later", kind, start=START + 1000 * TICK)
    memory.import_(later)
    assert is_nothing(memory.import_(later))
    assert (memory.count(facts), len(memory.table(context_filter=facts)["id"])) == (2, 6)


def test_bags_that_only_share_a_folder_are_an_episode_each(memory, tmp_path):
    for number in range(2):
        record(tmp_path / f"runs/run_{number}", "ros1", start=START + 100 * number * TICK)
    assert memory.import_(tmp_path / "runs")["sessions_added"] == 2


def test_topics_choose_and_a_later_import_adds_to_them(memory, tmp_path):
    bag = record(tmp_path / "run", "mcap")
    with pytest.raises(ValidationError, match="such as /joints, found 'joints'"):
        memory.import_(bag, topics=["joints"])
    for topics, held in [("/joints", 1), (["/pose"], 2), (None, 5), ("/eye", 5)]:
        memory.import_(bag, topics=topics)
        assert [len(each["data"]) for each in trajectories(memory)] == [held]
    assert (len(memory.sessions()), memory.check()["ok"]) == (1, True)


def test_a_long_bag_comes_in_parts(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("robotmem.formats.rosbag.PART_MESSAGES", 7)
    memory.import_(bag := record(tmp_path / "run", "sqlite3"), topics=["/rosout", "/joints"])
    memory.import_(bag)
    parts = trajectories(memory)
    firsts = [each["context"]["trajectory"]["first_step"] for each in parts]
    assert firsts == [0, 7, 0, 7, 14]  # The further topics have parts of their own.
    assert parts[0]["data"]["/joints"]["position"][:, 0].tolist() == list(range(COUNT))
    assert len(memory.table(context_filter={"$type": "fact"})["id"]) == 3


def change(bag, sql):
    with closing(sqlite3.connect(next(bag.glob("*.db3")))) as db, db:
        db.executescript(sql)


def test_a_topic_that_the_metadata_describes_otherwise_is_read(memory, tmp_path):
    metadata = YAML().load(path := record(tmp_path / "run", "mcap") / "metadata.yaml")
    for topic in metadata["rosbag2_bagfile_information"]["topics_with_message_count"]:
        topic["topic_metadata"]["type_description_hash"] = "RIHS01_0"
    YAML().dump(metadata, path)
    memory.import_(path.parent)
    assert len(trajectories(memory)[0]["data"]["/pose"]["stamps"]) == COUNT


@pytest.mark.parametrize(
    "sql",
    [
        "DROP TABLE message_definitions; UPDATE schema SET schema_version = 3",
        "UPDATE message_definitions SET encoded_message_definition = 'uint8 level'",
        "UPDATE message_definitions SET encoded_message_definition = 'uint8 a = exit()'",
    ],
)
def test_a_bag_without_fitting_definitions_gives_its_standard_types(memory, tmp_path, sql):
    change(bag := record(tmp_path / "run", "sqlite3"), sql)
    with pytest.warns(RobotMemWarning, match="/grip is left out: the bag has no definition"):
        memory.import_(bag)
    assert trajectories(memory)[0]["data"].keys() == {"/pose", "/joints", "/eye", "/rosout"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spoil", [lambda data: data[: len(data) // 2], lambda data: b"a,b\n" * 99])
def test_a_cut_or_foreign_file_is_named(memory, tmp_path, kind, spoil):
    bag = record(tmp_path / "run", kind)
    file = bag if kind == "ros1" else next(bag.glob("run*"))
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(ValidationError, match=r"run.*expected a ROS bag.*Nothing was imported"):
        memory.import_(bag)
    assert (memory.sessions(), memory.check()["ok"]) == ([], True)


def test_a_bag_that_lacks_messages_or_its_metadata_or_leads_outside_is_refused(memory, tmp_path):
    change(bag := record(tmp_path / "run", "sqlite3"), "DELETE FROM messages WHERE id > 20")
    with pytest.raises(ValidationError, match="the 30 messages that it lists, found 20"):
        memory.import_(bag)
    (bag / "run.db3").symlink_to((bag / "run.db3").rename(tmp_path / "other.db3"))
    with pytest.raises(ValidationError, match="leads outside"):
        memory.import_(bag)
    (bag / "metadata.yaml").unlink()
    with pytest.raises(ValidationError, match=r"without its metadata\.yaml"):
        memory.import_(bag)
    assert memory.import_(tmp_path / "other.db3")["sessions_added"] == 1


def test_joints_of_several_publishers_each_keep_their_column(memory, tmp_path):
    types = typestore("mcap")
    state = messages(types, "mcap", 0)["/joints"]
    sent = [(["wrist", "elbow"], [1, 2]), (["finger"], [3]), (["elbow", "wrist"], [4, 5])]
    with rosbag2.Writer(tmp_path / "run", version=9) as writer:
        connection = writer.add_connection("/joints", state.__msgtype__, typestore=types)
        for step, (names, angles) in enumerate(sent):
            message = dataclasses.replace(state, name=names, position=np.array(angles, float))
            raw = types.serialize_cdr(message, state.__msgtype__)
            writer.write(connection, START + step * TICK, raw)
    memory.import_(tmp_path / "run")
    (found,) = trajectories(memory)
    assert found["metadata"]["names"] == {"/joints.position": ["elbow", "finger", "wrist"]}
    expected = np.array([[2, np.nan, 1], [2, 3, 1], [4, 3, 5]])
    assert_same(found["data"]["/joints"]["position"], expected)
    assert found["data"]["/joints"]["name"] == [names for names, _ in sent]
