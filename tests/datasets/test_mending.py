"""Importing again mends what robotmem 0.2.0 read wrongly. `make_misread.py` wrote the stores."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

from robotmem import RobotMemory, RobotMemWarning, Video
from robotmem.core.payloads import decode_payload, encode_payload
from robotmem.core.series import mapped
from tests.datasets.make_misread import PART_BYTES, PART_MESSAGES
from tests.datasets.sources import av, is_nothing, pa, pq, put, steps_of
from tests.datasets.test_importing_again import ORDERS, synced

pytestmark = pytest.mark.filterwarnings("ignore:Missing from")

MISREAD = [
    *("grey_png", "too_few_frames", "faster_video", "trimmed_parts", "turned"),
    *("depth_video", "capitals", "isaac_lab", "bag"),
]


@pytest.fixture
def old(tmp_path, monkeypatch, request):
    """Gives the folder of the recordings and stores, and cuts parts as small as they were cut."""
    if "parts" in request.node.name:
        monkeypatch.setattr("robotmem.formats.episodes.PART_BYTES", PART_BYTES)
        monkeypatch.setattr("robotmem.formats.rosbag.PART_MESSAGES", PART_MESSAGES)
    shutil.unpack_archive(Path(__file__).with_name("format-2") / "misread.zip", tmp_path / "old")
    return tmp_path / "old"


@pytest.fixture
def upgraded(old, open_memory, new_db):
    """Opens a store of 0.2.0 on the backend under test. Gives it with its address."""

    def open_(collection, name="old.db"):
        if "://" in str(address := new_db()):
            with RobotMemory(old / name, embedder=None) as source:
                source.copy_to(address)
        else:
            shutil.copy(old / name, address)
        return open_memory(address, collection=collection), address

    return open_


def parts(memory):
    """Each stored part, also a forgotten one, by its session and number."""

    def read(reader):
        collection = memory._runtime.settings.collection
        firsts = reader.memories(range(1, reader.feed.last_id() + 1))
        return {
            (each.session_id, each.metadata["source"]["part"]): (
                each,
                reader.payloads.whole(each.id),
            )
            for each in firsts
            if each.collection == collection
        }

    return memory._runtime.store.read(read)


def readings(memory):
    """What was read of each part: its values, frames and metadata."""

    def plain(payload):
        data = decode_payload(payload)
        frames = mapped(lambda each: each[:] if isinstance(each, Video) else each, data)
        return {key: encode_payload([each]) for key, each in frames.items()}

    return {
        key: (plain(payload), {k: v for k, v in part.metadata.items() if v and k != "source"})
        for key, (part, payload) in parts(memory).items()
    }


def curation(memory):
    def told(part):
        session = memory.get_session(part.session_id)
        labels = session["context"], session["outcome_score"]
        return part.id, part.uuid, part.version, part.status, memory.history(part.id), labels

    return [told(part) for part, _ in parts(memory).values()]


def fresh(old, name, like):
    """What a first import reads today, of the parts that `like` has."""
    with RobotMemory(":memory:", collection=name, embedder=None) as memory:
        memory.import_(old / name)
        return {key: each for key, each in readings(memory).items() if key in parts(like)}


@pytest.mark.parametrize(
    "name",
    [
        *(pytest.param(name, marks=pytest.mark.any_store) for name in MISREAD),
        "trimmed",
        "bag_parts",
    ],
)
def test_an_import_mends_the_data_and_leaves_all_else(old, upgraded, name):
    memory, _ = upgraded(name)
    before, right = curation(memory), fresh(old, name, memory)
    assert readings(memory) != right
    counts = memory.import_(old / name)
    assert (counts["memories_added"], counts["sessions_added"], counts["not_applied"]) == (0, 0, [])
    assert readings(memory) == right
    assert curation(memory) == before
    assert is_nothing(memory.import_(old / name) | {"missing": []})
    assert memory.check()["ok"]


@pytest.mark.any_store
@pytest.mark.parametrize("name", ["right", "only_videos"])
def test_what_was_read_rightly_is_left_alone(old, name):
    muxer = "Lavf{}.{}.{}".format(*av.library_versions["libavformat"]).encode()
    # Such an episode is known by its mp4 files, which name FFmpeg's version.
    is_known = name != "only_videos" or muxer in (old / "old.db").read_bytes()
    with RobotMemory(old / "old.db", collection=name, embedder=None) as memory:
        before = parts(memory)
        assert is_nothing(memory.import_(old / name)) == is_known
        after = parts(memory)
        assert all(after[key][1] == payload for key, (_, payload) in before.items())
        assert is_nothing(memory.import_(old / name))


@pytest.mark.slow
@pytest.mark.any_store
@pytest.mark.parametrize(
    ("name", "order"),
    [*(("trimmed", order) for order in ORDERS), ("trimmed_parts", "both"), ("bag_parts", "file")],
)
def test_mended_data_wins_in_every_store(old, upgraded, tmp_path, name, order):
    (robot, here), (fleet, there) = upgraded(name), upgraded(name)
    robot.sync(there)
    robot.export(tmp_path / "before.jsonl")
    robot.import_(old / name)
    fleet.update(min(fleet.table([])["id"]), "Reworded by the fleet")
    synced(robot, fleet, (here, there), order, tmp_path)
    for store in (robot, fleet):
        assert is_nothing(store.import_(tmp_path / "before.jsonl"))
        assert readings(store) == fresh(old, name, store)
    assert curation(robot) == curation(fleet)
    assert all(map(is_nothing, robot.sync(there).values()))


@pytest.mark.parametrize("name", ["too_few_frames", "bag"])
@pytest.mark.any_store
def test_a_first_import_elsewhere_mends_by_a_sync(old, upgraded, open_memory, name):
    robot, (fleet, there) = open_memory(collection=name), upgraded(name)
    robot.import_(old / name)
    count = len(parts(fleet))
    robot.sync(there)
    for store in (robot, fleet):
        assert (readings(store), len(parts(store))) == (fresh(old, name, store), count)
        assert store.count({"$session.quality": "poor"}) == 1


@pytest.mark.any_store
def test_a_camera_that_an_import_lacks_stays_until_it_is_mended_too(old, upgraded):
    memory, _ = upgraded("turned")
    shutil.move(old / "turned/videos", old / "away")
    memory.import_(old / "turned")
    assert memory.get(first := min(memory.table([])["id"]))["data"]["wrist"].shape[1:3] == (32, 48)
    shutil.move(old / "away", old / "turned/videos")
    memory.import_(old / "turned")
    assert memory.get(first)["data"]["wrist"].shape[1:3] == (48, 32)


@pytest.mark.any_store
def test_other_videos_with_the_same_old_uuid_are_not_touched(old, upgraded):
    memory, _ = upgraded("trimmed", "other.db")
    before = readings(memory)
    assert memory.import_(old / "trimmed")["memories_added"] == 3
    assert readings(memory).items() >= before.items()


@pytest.mark.any_store
def test_other_videos_do_not_replace_those_of_an_episode_in_parts(old, upgraded):
    memory, _ = upgraded("trimmed_parts")
    before = [data["wrist"] for data, _ in readings(memory).values()]
    with pytest.warns(RobotMemWarning, match="has other frames for wrist here"):
        memory.import_(old / "other_videos")
    assert [data["wrist"] for data, _ in readings(memory).values()] == before


@pytest.mark.slow
@pytest.mark.parametrize(
    "order", ["both", pytest.param("asked by the fleet", marks=pytest.mark.any_store)]
)
def test_a_sync_keeps_other_videos_with_the_same_old_uuid(old, upgraded, tmp_path, order):
    (robot, here), (fleet, there) = upgraded("trimmed"), upgraded("trimmed", "other.db")
    robot.import_(old / "trimmed")

    def films(store):
        return {data["wrist"] for data, _ in readings(store).values()}

    # The robot's old purge of its third episode names nothing but that UUID.
    kept = films(robot) | {data["wrist"] for data, _ in list(readings(fleet).values())[:2]}
    for _ in range(2):
        synced(robot, fleet, (here, there), order, tmp_path)
    assert films(robot) == films(fleet) == kept


@pytest.mark.any_store
def test_a_renumbered_copy_mends_nothing(old, upgraded):
    memory, _ = upgraded("grey_png")
    before = readings(memory)
    for path in (old / "grey_png").glob("data/*/*.parquet"):
        table = pq.read_table(path)
        put(path, table.drop(["index"]).append_column("index", table["frame_index"][::-1]))
    assert is_nothing(memory.import_(old / "grey_png"))
    assert readings(memory) == before


@pytest.mark.any_store
def test_an_episode_gets_the_frames_that_its_corrected_source_gives_it(old, memory):
    """They are the ones that 0.2.0 would have taken, which does not make them the older."""
    memory.import_(root := old / "too_few_frames")
    path = root / "meta/episodes/chunk-000/file-000.parquet"
    spans = {
        "videos/wrist/from_timestamp": [0, 1.2, 3.3],
        "videos/wrist/to_timestamp": [1.2, 3.3, 4],
    }
    put(path, pa.table(pq.read_table(path).to_pydict() | spans))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The second episode now begins with other frames.
        memory.import_(root)
    assert len(memory.get(1)["data"]["wrist"]) == 12


@pytest.mark.any_store
def test_parts_that_were_cut_elsewhere_do_not_mend(old, upgraded, open_memory, monkeypatch):
    monkeypatch.setattr("robotmem.formats.rosbag.PART_MESSAGES", 2 * PART_MESSAGES)
    robot, (fleet, there) = open_memory(collection="bag_parts"), upgraded("bag_parts")
    robot.import_(old / "bag_parts")
    before = readings(fleet)
    robot.sync(there)
    assert readings(fleet) == before


@pytest.mark.any_store
def test_a_search_that_has_run_before_sees_the_mended_data(old, upgraded):
    memory, _ = upgraded("grey_png")

    def depth_at_step_3():
        found = memory.nearest("$data.action", steps_of(0)["action"][3], n=1, values="$data.depth")
        return np.max(found["values"]["$data.depth"])

    assert depth_at_step_3() != 1300
    memory.import_(old / "grey_png")
    assert depth_at_step_3() == 1300
