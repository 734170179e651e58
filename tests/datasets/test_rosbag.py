import dataclasses
import io
import shutil
import sqlite3
import struct
from contextlib import closing

import numpy as np
import pytest

from robotmem import RobotMemWarning, ValidationError
from tests.datasets.sources import assert_same, is_nothing, parts_of, trajectories

pytest.importorskip("rosbags", reason="needs the [formats] extra")
from PIL import Image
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
    (whole,) = trajectories(memory)
    assert parts_of(memory, 1) == [0, 0, 7, 7, 14]  # The further topics have parts of their own.
    assert whole["data"]["/joints"]["position"][:, 0].tolist() == list(range(COUNT))
    assert whole["data"].keys() == whole["metadata"]["topics"].keys() > {"/joints", "/pose"}
    assert len(memory.table(context_filter={"$type": "fact"})["id"]) == 3


def test_a_topic_that_two_stores_cut_differently_is_read_once(
    memory, open_memory, new_db, tmp_path, monkeypatch
):
    monkeypatch.setattr("robotmem.formats.rosbag.PART_MESSAGES", 4)
    memory.import_(bag := record(tmp_path / "run", "mcap"), topics=["/joints", "/pose"])
    (other := open_memory(new_db())).import_(bag, topics=["/joints", "/eye", "/grip"])
    memory.import_(other.export(tmp_path / "export")["path"])
    lengths = {topic: len(each["stamps"]) for topic, each in memory.get(1)["data"].items()}
    assert lengths == dict.fromkeys(["/joints", "/pose", "/eye", "/grip"], COUNT)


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
        "UPDATE message_definitions SET encoded_message_definition = ''",
        "UPDATE message_definitions SET encoded_message_definition = '', encoding = 'unknown'",
    ],
)
def test_a_bag_without_fitting_definitions_gives_its_standard_types(memory, tmp_path, sql):
    change(bag := record(tmp_path / "run", "sqlite3"), sql)
    with pytest.warns(RobotMemWarning, match="/grip, as the bag has no definition"):
        memory.import_(bag)
    assert trajectories(memory)[0]["data"].keys() == {"/pose", "/joints", "/eye", "/rosout"}


def file_of(bag):
    return bag if bag.is_file() else next(bag.glob("run*"))


def steps_in(memory):
    return trajectories(memory)[0]["data"]["/joints"]["position"][:, 0].tolist()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda data: data[:60], r"found none\. Left out: .* run\..*`mcap recover`"),
        (lambda data: b"a,b\n" * 99, "expected a ROS bag.*begins as neither"),
    ],
)
def test_a_file_of_which_nothing_can_be_read_is_named(memory, tmp_path, kind, spoil, told):
    file = file_of(bag := record(tmp_path / "run", kind))
    file.write_bytes(spoil(file.read_bytes()))
    with pytest.raises(ValidationError, match=f"run.*{told}.*Nothing was imported"):
        memory.import_(bag)
    assert (memory.sessions(), memory.check()["ok"]) == ([], True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_bag_that_was_cut_gives_all_before_the_cut(memory, tmp_path, kind):
    file = file_of(bag := record(tmp_path / "run", kind, range(200)))
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    if kind != "ros1":
        (bag / "metadata.yaml").unlink()
    with pytest.warns(RobotMemWarning, match="damaged or cut off in run"):
        assert len(memory.import_(bag)["left_out"]) == 1
    assert 80 < len(steps := steps_in(memory)) < 170
    assert steps == list(range(len(steps)))


def test_half_a_page_of_a_database_gives_no_message(memory, tmp_path):
    bag = bag_of(tmp_path / "run", [joints(["pan"], 0.1)] * 200, "sqlite3")
    data = (bag / "run.db3").read_bytes()
    (bag / "run.db3").write_bytes(data[: data.rindex(struct.pack("<d", 0.1)) + 4])
    with pytest.warns(RobotMemWarning, match="damaged or cut off in run"):
        memory.import_(bag / "run.db3")
    assert set(steps_in(memory)) == {0.1}


def test_what_is_only_in_the_wal_file_is_read_and_the_bag_stays_as_it_is(memory, tmp_path):
    bag, copy = record(tmp_path / "run", "sqlite3"), tmp_path / "a #1?b%20 ü"
    with closing(sqlite3.connect(bag / "run.db3", isolation_level=None)) as db:
        late = db.execute("SELECT * FROM messages WHERE id > 10").fetchall()
        db.executescript("DELETE FROM messages WHERE id > 10; PRAGMA journal_mode = WAL")
        db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", late)
        shutil.copytree(bag, copy, ignore=shutil.ignore_patterns("*-shm"))
    before = {file.name: file.read_bytes() for file in copy.iterdir()}
    assert memory.import_(copy)["left_out"] == []
    assert steps_in(memory) == list(range(COUNT))
    assert {file.name: file.read_bytes() for file in copy.iterdir()} == before


@pytest.mark.parametrize("kind", ["sqlite3", "mcap"])
def test_a_file_is_known_by_its_bytes_and_not_by_the_storage_identifier(memory, tmp_path, kind):
    metadata = YAML().load(path := record(tmp_path / "run", kind) / "metadata.yaml")
    metadata["rosbag2_bagfile_information"]["storage_identifier"] = ""
    YAML().dump(metadata, path)
    memory.import_(path.parent.rename(tmp_path / "run#1"))
    assert steps_in(memory) == list(range(COUNT))


def test_a_ros1_index_of_the_wrong_size_is_passed_over(memory, tmp_path):
    data = (bag := record(tmp_path / "run", "ros1")).read_bytes()
    right, wrong = (b"count=" + struct.pack("<II", COUNT, COUNT * size) for size in (12, 20))
    assert right in data
    bag.write_bytes(data.replace(right, wrong))
    assert memory.import_(bag)["left_out"] == []
    assert steps_in(memory) == list(range(COUNT))


def test_missing_messages_and_files_are_named_and_a_link_outside_is_refused(memory, tmp_path):
    next((bag := record_split(tmp_path / "run", "sqlite3")).glob("rest*")).unlink()
    with pytest.warns(RobotMemWarning, match="rest.db3, which is missing; 15 messages that it"):
        memory.import_(bag)
    assert steps_in(memory) == [0, 1, 2]
    (bag / "run.db3").symlink_to((bag / "run.db3").rename(tmp_path / "other.db3"))
    with pytest.raises(ValidationError, match="leads outside"):
        memory.import_(bag)


TYPES = typestore("mcap")
SAMPLES = messages(TYPES, "mcap", 0)


def like(topic, **fields):
    return dataclasses.replace(SAMPLES[topic], **fields)


def bag_of(path, sent, kind="mcap", compression=None, stamps=None):
    """Each of `sent` is a topic and a message, and perhaps what becomes of its bytes."""
    if kind == "ros1":
        writer = rosbag1.Writer(path := path.with_suffix(".bag"))
        writer.chunk_threshold = 1000
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[kind.upper()])
    if compression:
        writer.set_compression(*compression)
    serialize, connections = TYPES.serialize_ros1 if kind == "ros1" else TYPES.serialize_cdr, {}
    with writer:
        for step, (topic, message, *spoil) in enumerate(sent):
            if topic not in connections:
                connections[topic] = writer.add_connection(
                    topic, message.__msgtype__, typestore=TYPES
                )
            raw = bytes(serialize(message, message.__msgtype__))
            stamp = START + (stamps[step] if stamps else step) * TICK
            writer.write(connections[topic], stamp, spoil[0](raw) if spoil else raw)
    return path


def joints(names, *angles):
    return "/joints", like(
        "/joints", name=names, position=np.array(angles, float), velocity=np.zeros(0)
    )


@pytest.mark.parametrize(
    ("kind", "compression"),
    [
        *(("ros1", [each]) for each in rosbag1.Writer.CompressionFormat),
        *(
            (kind, [rosbag2.CompressionMode[mode], rosbag2.CompressionFormat.ZSTD])
            for kind, mode in [("sqlite3", "FILE"), ("sqlite3", "MESSAGE"), ("mcap", "STORAGE")]
        ),
    ],
)
def test_compressed_messages_come_in_order_of_time(
    memory, tmp_path, monkeypatch, kind, compression
):
    monkeypatch.setattr("robotmem.formats.bag_files._BATCH_BYTES", 500)
    stamps, reports = np.random.default_rng(0).permutation(50).tolist(), []
    sent = [joints(["pan"], stamp) for stamp in stamps]
    bag = bag_of(tmp_path / "run", sent, kind, compression, stamps)
    memory.import_(bag, progress=lambda done, total: reports.append(done / total))
    assert steps_in(memory) == list(range(50))
    assert (reports, reports[-1]) == (sorted(reports), 1)


@pytest.mark.parametrize("kind", KINDS)
def test_a_bad_string_or_message_costs_no_other(memory, tmp_path, kind):
    odd = np.frombuffer(b"\xff" * 6 + b"\xef\x3f", "<f8")[0]
    sent = [(*joints(["pan"], odd), lambda raw: raw.replace(b"base", b"b\xffse"))]
    sent += [(*joints(["pan"], 1), lambda raw: raw[:-9]), joints(["pan"], 2)]
    with pytest.warns(RobotMemWarning, match="not UTF-8.*messages that do not fit"):
        memory.import_(bag_of(tmp_path / "run", sent, kind))
    assert steps_in(memory) == [odd, 2]
    assert trajectories(memory)[0]["data"]["/joints"]["header"]["frame_id"] == ["b\ufffdse", "base"]


def test_tf_has_a_series_for_each_child_frame(memory, tmp_path):
    def moved(frame, x):
        vector = TYPES.types["geometry_msgs/msg/Vector3"](x, 0.0, 0.0)
        move = TYPES.types["geometry_msgs/msg/Transform"](vector, SAMPLES["/pose"].pose.orientation)
        stamped = TYPES.types["geometry_msgs/msg/TransformStamped"]
        return stamped(SAMPLES["/pose"].header, frame, move)

    sent = [[moved("hand", 1.0), moved("base", 10.0)], [moved("hand", 2.0)], [moved("base", 20.0)]]
    message = TYPES.types["tf2_msgs/msg/TFMessage"]
    memory.import_(bag_of(tmp_path / "run", [("/tf", message(each)) for each in sent]))
    frames = memory.get(1)["data"]["/tf"]
    assert frames["base"]["stamps"].tolist() == [START, START + 2 * TICK]
    assert frames["hand"]["transform"]["translation"]["x"].tolist() == [1, 2]
    hand, base = (f"$data./tf.{frame}.transform.translation" for frame in ("hand", "base"))
    assert memory.nearest(hand, [2, 0, 0], values=base)["values"][base].tolist() == [[[10, 0, 0]]]


RED = np.tile(np.array([255, 0, 0], "u1"), (8, 10, 1))
DEPTHS = np.arange(1000, 1080, dtype="u2").reshape(8, 10)


def picture(encoding, pixels, padding=0):
    rows = np.pad(np.ascontiguousarray(pixels).view("u1").reshape(8, -1), [(0, 0), (0, padding)])
    return like("/eye", encoding=encoding, step=rows.shape[1], data=rows.ravel())


def packed(told, pixels, kind, header=b""):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind)
    data = np.frombuffer(header + file.getvalue(), "u1")
    return TYPES.types["sensor_msgs/msg/CompressedImage"](SAMPLES["/eye"].header, told, data)


INVERSE = struct.pack("<iff", 0, 10100, 1000)
PICTURES = {
    "bgr8": (picture("bgr8", RED[..., ::-1]), RED),
    "padded": (picture("rgb8", RED, 2), RED),
    "padded depth": (picture("16UC1", DEPTHS, 3), DEPTHS),
    "yuv422": (picture("yuv422", np.tile(np.array([90, 81, 240, 81], "u1"), 40), 4), RED),
    "yuy2": (picture("yuv422_yuy2", np.tile(np.array([81, 90, 81, 240], "u1"), 40)), RED),
    "millimetres": (packed("16UC1; compressedDepth png", DEPTHS, "PNG", bytes(12)), DEPTHS),
    "inverse depth": (
        packed("32FC1; compressedDepth", (DEPTHS + 1) * (DEPTHS > 1000), "PNG", INVERSE),
        np.where(DEPTHS > 1000, 10100 / (DEPTHS - 999), np.nan).astype("f4"),
    ),
    "tiff": (
        packed("32FC1; tiff compressed", DEPTHS / np.float32(8), "TIFF"),
        DEPTHS / np.float32(8),
    ),
}


@pytest.mark.parametrize("name", PICTURES)
def test_pixels_come_as_images_in_rgb(memory, tmp_path, name):
    message, expected = PICTURES[name]
    assert memory.import_(bag_of(tmp_path / "run", [("/eye", message)] * 2))["left_out"] == []
    eye = memory.get(1)["data"]["/eye"]
    assert (eye["data"].dtype, eye["data"].shape) == (expected.dtype, (2, *expected.shape))
    np.testing.assert_allclose(eye["data"][1], expected, rtol=1e-6, atol=3 * ("yu" in name))
    assert expected is not RED or eye["encoding"] == ["rgb8"] * 2


def test_a_part_ends_before_its_depth_images_grow_too_large(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("robotmem.formats.rosbag._DEPTH_BYTES", 2 * DEPTHS.nbytes)
    bag = bag_of(tmp_path / "run", [("/depth", PICTURES["millimetres"][0])] * 5)
    assert (memory.import_(bag)["memories_added"], parts_of(memory, 1)) == (1, [0, 2, 4])
    assert is_nothing(memory.import_(bag))
    assert_same(memory.get(1)["data"]["/depth"]["data"], np.stack([DEPTHS] * 5))


def test_pixels_that_cannot_be_decoded_stay_bytes_and_are_named(memory, tmp_path):
    rvl = packed("16UC1; compressedDepth rvl", DEPTHS, "PNG", bytes(5))
    sent = [("/eye", picture("nv24", RED)), ("/depth", rvl)]
    with pytest.warns(RobotMemWarning, match="on /depth, .* rvl .*on /eye, .* nv24"):
        memory.import_(bag_of(tmp_path / "run", sent))
    assert_same(memory.get(1)["data"]["/depth"]["data"][0], rvl.data)


def test_joints_in_another_order_in_another_part_or_bag_are_the_same(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("robotmem.formats.rosbag.PART_MESSAGES", 10)
    motion = np.column_stack([np.arange(30.0), np.arange(30.0) % 7])
    one = [joints(["pan", "lift"], *row) for row in motion]
    other = [joints(["lift", "pan"], *row[::-1]) for row in motion]
    memory.import_(bag_of(tmp_path / "a", one[:10] + other[10:]))
    memory.import_(bag_of(tmp_path / "b", other))
    found = memory.match("$data./joints.position", motion[5:25], n=3, max_distance=1e-9)
    assert (found["ids"].tolist(), found["starts"].tolist()) == ([4, 1], [5, 5])
    for each in trajectories(memory):
        assert_same(each["data"]["/joints"]["position"], motion)
        assert each["data"]["/joints"]["name"] == [["pan", "lift"]] * 30


def test_a_slow_topic_or_joint_holds_through_parts_that_lack_it(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("robotmem.formats.rosbag.PART_MESSAGES", 5)
    sent = [joints(["wrist"], step) for step in range(20)]
    sent[6:6] = [("/pose", SAMPLES["/pose"]), joints(["finger"], 9)]
    memory.import_(bag_of(tmp_path / "run", sent))
    pose = "$data./pose.pose.position"
    found = memory.nearest("$data./joints.position", [9, 18], values=pose)
    assert (found["ids"].item(), found["steps"].item(), found["distances"].item()) == (1, 19, 0)
    assert found["values"][pose].tolist() == [[[0, 2, 3]]]
    position = memory.get(1)["data"]["/joints"]["position"]
    assert_same(position[[0, 19]], np.array([[np.nan, 0], [9, 18]]))


def test_joints_of_several_publishers_each_keep_their_column(memory, tmp_path):
    sent = [(["wrist", "elbow"], [1, 2]), (["finger"], [3]), (["elbow", "wrist"], [4, 5])]
    memory.import_(bag_of(tmp_path / "run", [joints(names, *angles) for names, angles in sent]))
    (found,) = trajectories(memory)
    assert found["metadata"]["names"] == {"/joints.position": ["elbow", "finger", "wrist"]}
    expected = np.array([[2, np.nan, 1], [2, 3, 1], [4, 3, 5]])
    assert_same(found["data"]["/joints"]["position"], expected)
    assert found["data"]["/joints"]["name"] == [names for names, _ in sent]
