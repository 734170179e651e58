"""An import adds to the episodes that a store has, and never deletes.

`format-2` has the data set `cups`, and two exports by robotmem 0.2.0. `lesser.jsonl` follows an
import of `cups` without its wrist camera. For `fuller.jsonl` all of `cups` was then imported, its
first episode reworded and its last purged. One bag was imported with `/joints`, and another, of
five steps, with `/rosout` and then purged.
"""

import itertools
import json
import random
import shutil
from pathlib import Path

import httpx
import numpy as np
import pytest

from robotmem import RobotMemory, RobotMemWarning
from robotmem.core import limits
from robotmem.core.payloads import encode_payload
from tests.datasets.sources import (
    CAMERAS,
    LENGTHS,
    TASKS,
    frames_of,
    is_nothing,
    lerobot,
    mp4_of,
    parts_of,
    pq,
    put,
    steps_of,
    table_of,
    trajectories,
)
from tests.datasets.test_robomimic import demo, fill, h5py
from tests.datasets.test_rosbag import COUNT, record

TOP, WRIST = CAMERAS
OLD = Path(__file__).with_name("format-2")


@pytest.fixture
def memory(open_memory):
    return open_memory()


@pytest.fixture
def cups(tmp_path):
    """Makes data sets with equal tables. The shade of a camera's frames goes up by its number."""
    numbers = itertools.count()

    def make(name="cups", **shades):
        cameras = {{"top": TOP}.get(camera, camera): shade for camera, shade in shades.items()}
        root = lerobot(tmp_path / str(next(numbers)) / name, "v2.1", list(cameras))
        for (camera, shade), number in itertools.product(cameras.items(), range(3)):
            put(video_in(root, camera, number), mp4_of(frames_of(shade, LENGTHS[number])))
        return root

    return make


def video_in(root, camera, number):
    return next(root.glob(f"videos/*/{camera}/*{number}.mp4"))


def shades(found):
    data = found["data"]
    return {name: round(data[name][0].mean() / 5) for name in CAMERAS if name in data}


def filmed(memory):
    """Of each active episode, its data set, its number and the shades of its cameras."""
    seen = []
    for found in trajectories(memory):
        labels = memory.get_session(found["session_id"])["context"]
        seen.append((labels["dataset"], labels["episode"], *shades(found).items()))
    return sorted(seen)


def each_episode(name, *cameras, numbers=range(3)):
    return [(name, number, *cameras) for number in numbers]


def state(memory):
    records = [*trajectories(memory), *(memory.get(each["id"]) for each in memory.forgotten())]
    assert memory.check()["ok"]
    return {
        each["uuid"]: (each["content"], each["status"], each["session_id"], sorted(each["data"]))
        for each in records
    }


@pytest.mark.parametrize("second", [{"top": 9}, {"top": 9, "wrist": 3}])
def test_equal_tables_with_other_videos_are_both_kept(memory, cups, second):
    sets = cups("day", top=1), cups("night", **second)
    for root in sets:
        assert memory.import_(root)["sessions_added"] == 3
    night = zip(CAMERAS, second.values(), strict=False)
    assert filmed(memory) == each_episode("day", (TOP, 1)) + each_episode("night", *night)
    assert all(is_nothing(memory.import_(root)) for root in sets)


@pytest.mark.parametrize("by_sync", [False, True])
def test_cameras_that_are_too_large_together_are_both_kept(
    memory, cups, tmp_path, monkeypatch, by_sync
):
    memory.import_(cups(top=1))
    with RobotMemory(tmp_path / "other.db", embedder=None) as other:
        other.import_(wrist := cups(wrist=3))
        sizes = [len(encode_payload(e["data"])) for m in (memory, other) for e in trajectories(m)]
        monkeypatch.setattr(limits, "PAYLOAD_BYTES", max(sizes))
        if not by_sync:
            memory.import_(wrist)
            assert is_nothing(memory.import_(wrist))
        memory.sync(tmp_path / "other.db")
        assert state(memory) == state(other)
        longest = [each for each in filmed(other) if each[1] == 1]
        assert longest == [("cups", 1, (TOP, 1)), ("cups", 1, (WRIST, 3))]
        assert all(map(is_nothing, memory.sync(tmp_path / "other.db").values()))


def test_a_further_camera_joins_the_episode_for_every_reader(open_memory, db, cups, tmp_path):
    from robotmem.viewer import serving

    def encoder(frames):
        return frames.mean((1, 2))

    memory, other = open_memory(), open_memory(frame_encoder=encoder)
    memory.import_(cups(top=1))
    first, second, _ = trajectories(memory)
    memory.update(first["id"], "Stack the red cups")
    memory.forget(second["id"], "It drops a cup")
    memory.update_session(first["session_id"], 0.5, {"dataset": "mine", "episode": 0})
    before, history = state(memory), memory.history(first["id"])
    step = steps_of(0)["action"][3]

    def found(path, target):
        return other.nearest(f"$data.{path}", target, n=1, values="$data.index")

    with serving(db, embedder=None) as url, httpx.Client(base_url=url, trust_env=False) as client:

        def played(name, **more):
            return client.get(f"api/{name}", params={"memory_id": first["id"], **more})

        assert found("action", step)["steps"] == found(TOP, frames_of(4, 1)[0])["steps"] == [3]
        assert WRIST not in played("player").text
        counts = memory.import_(cups(wrist=20))
        assert played("frame", path=WRIST, at=1).status_code == 200
    assert {key: n for key, n in counts.items() if n} == {"memories_changed": 3}
    assert found("action", step)["steps"] == [3]
    assert found(WRIST, frames_of(31, 1)[0])["ids"] == [first["id"]]
    assert shades(other.get(first["id"])) == {TOP: 1, WRIST: 20}
    assert {k: v[:3] for k, v in state(memory).items()} == {k: v[:3] for k, v in before.items()}
    assert memory.history(first["id"]) == history
    assert memory.get_session(first["session_id"])["outcome_score"] == 0.5
    memory.export(tmp_path / "out", format="lerobot")
    assert {each.name for each in (tmp_path / "out/videos").iterdir()} == set(CAMERAS)


ORDERS = ["both", "asked by the fleet", "push pull", "pull push", "light both", "file"]


def synced(robot, fleet, addresses, order, folder):
    if order == "file":
        for source, target in [(robot, fleet), (fleet, robot), (robot, fleet)]:
            source.export(folder / "all.jsonl")
            target.import_(folder / "all.jsonl")
    elif order == "asked by the fleet":
        fleet.sync(addresses[0])
    else:
        for way in [*order.split(), *order.split()[:1] * ("pu" in order)]:
            robot.sync(
                addresses[1], **{"payloads": False} if way == "light" else {"direction": way}
            )


@pytest.fixture
def pair(open_memory, db, new_db, tmp_path):
    robot, fleet = open_memory(), open_memory(address := new_db())
    return robot, fleet, lambda order="both": synced(robot, fleet, (db, address), order, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("order", "theirs"),
    [*((order, {"top": 1, "wrist": 3}) for order in ORDERS), ("both", {"wrist": 3})],
)
def test_a_sync_keeps_the_changes_of_one_store_and_the_cameras_of_both(pair, cups, order, theirs):
    robot, fleet, sync = pair
    robot.import_(cups(top=1)), fleet.import_(cups(**theirs))
    first, second, third = trajectories(robot)
    robot.update(first["id"], "Stack the red cups")
    robot.forget(second["id"], "It drops a cup")
    robot.purge(third["id"])
    sync(order)
    assert state(robot) == state(fleet)
    for store in (robot, fleet):
        (found,) = trajectories(store)
        assert (found["id"], found["content"]) == (first["id"], "Stack the red cups")
        assert (shades(found), len(store.forgotten())) == ({TOP: 1, WRIST: 3}, 1)
        assert [each["action"] for each in store.history(1)] == ["created", "updated"]
    robot.restore(second["id"])
    sync()
    assert fleet.count() == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("order", "shared_first"), [*zip(ORDERS, itertools.cycle([False, True])), ("both", True)]
)
def test_a_sync_keeps_the_different_videos_of_two_stores(pair, cups, order, shared_first):
    robot, fleet, sync = pair
    if shared_first:
        robot.import_(cups()), sync()
    robot.import_(cups("day", top=1)), fleet.import_(cups("night", top=9))
    robot.update(1, "Stack the cups by day")
    sync(order)
    sync()
    assert state(robot) == state(fleet)
    expected = each_episode("day", (TOP, 1)) + each_episode("night", (TOP, 9))
    for store in (robot, fleet):
        # A session that came without videos keeps the name that it had then.
        assert shared_first or filmed(store) == expected
        assert sorted(each[1:] for each in filmed(store)) == sorted(e[1:] for e in expected)
        assert [shades(m) for m in trajectories(store) if "day" in m["content"]] == [{TOP: 1}]


@pytest.mark.slow
@pytest.mark.parametrize("order", ["both", "pull push"])
@pytest.mark.parametrize("by_id", [True, False])
def test_a_purge_spares_other_videos_under_equal_tables(pair, cups, order, by_id):
    robot, fleet, sync = pair
    robot.import_(cups("day", top=1)), fleet.import_(night := cups("night", top=9))
    robot.purge([1, 2, 3]) if by_id else robot.purge(collection="default")
    sync(order)
    assert filmed(robot) == filmed(fleet) == each_episode("night", (TOP, 9))
    assert is_nothing(robot.import_(night))
    robot.import_(cups("dusk", top=5))
    assert filmed(robot)[:3] == each_episode("dusk", (TOP, 5))


def test_a_purged_episode_stays_out_with_any_cameras(memory, cups):
    memory.import_(cups(top=1))
    memory.purge(1)
    short = cups(top=1)
    put(video_in(short, TOP, 0), mp4_of(frames_of(1, 4)))
    for root in (cups(), cups(top=1, wrist=3), cups(wrist=3), short):
        assert memory.import_(root)["memories_added"] == 0
    assert filmed(memory) == each_episode("cups", (TOP, 1), (WRIST, 3), numbers=[1, 2])
    assert memory.stats()["purged"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "messages"), [(None, 1000), ("/joints", 1000), (["/rosout", "/pose"], 7)]
)
def test_a_purged_bag_stays_out_with_any_topics(pair, tmp_path, monkeypatch, first, messages):
    monkeypatch.setattr("robotmem.formats.rosbag.PART_MESSAGES", messages)
    robot, fleet, sync = pair
    robot.import_(bag := record(tmp_path / "run", "mcap"), topics=first)
    robot.purge(sorted({*robot.table([])["id"]}))
    for topics in (["/rosout"], ["/eye", "/joints"], None):
        assert is_nothing(robot.import_(bag, topics=topics))
    fleet.import_(bag, topics=["/eye", "/grip"])
    sync()
    assert robot.count() == fleet.count() == 0


def test_a_purged_message_does_not_return_by_another_log_topic(memory, tmp_path):
    bag = record(tmp_path / "run", "ros1", copies={"/rosout_agg": "/rosout"})
    memory.import_(bag, topics="/rosout_agg")
    memory.purge(
        memory.recall("gripper stalled", 1, context_filter={"$type": "fact"})["memories"][0]["id"]
    )
    memory.import_(bag)
    assert [
        m["content"] for m in memory.recall("*", context_filter={"$type": "fact"})["memories"]
    ] == ["Lost the arm"]


def test_robots_with_other_topics_of_a_bag_agree(pair, tmp_path):
    robot, fleet, sync = pair
    robot.import_(bag := record(tmp_path / "run", "mcap"), topics=["/joints", "/eye"])
    fleet.import_(bag, topics=["/pose", "/joints"])
    robot.update(1, "The first run")
    sync()
    assert state(robot) == state(fleet)
    ((content, _, _, topics),) = state(robot).values()
    assert (content, topics) == ("The first run", ["/eye", "/joints", "/pose"])


def test_further_topics_of_a_long_bag_share_its_session_and_fate(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("robotmem.formats.rosbag.PART_MESSAGES", 7)
    memory.import_(bag := record(tmp_path / "run", "mcap"), topics="/joints")
    memory.forget(1, "A bad run")
    assert memory.import_(bag, topics=["/joints", "/pose", "/eye"])["memories_changed"] == 1
    assert is_nothing(memory.import_(bag, topics=["/pose", "/joints"]))
    lengths = {topic: len(each["stamps"]) for topic, each in memory.get(1)["data"].items()}
    assert lengths == dict.fromkeys(("/joints", "/pose", "/eye"), COUNT)
    assert (memory.count(), len(memory.sessions())) == (0, 1)


def fail_first_episode(root):
    path = min(root.glob("data/*/*.parquet"))
    columns = pq.read_table(path).to_pydict()
    flags = np.array(columns["next.success"]) & (np.array(columns["episode_index"]) > 0)
    table = pq.read_table(path)
    place = table.schema.get_field_index("next.success")
    put(path, table.set_column(place, "next.success", table_of({"flags": flags})["flags"]))
    return root


def lerobot_by_column(folder, success):
    root = lerobot(folder / f"cups {success}", "v2.1", CAMERAS[:1])
    return root if success else fail_first_episode(root)


def lerobot_by_label(folder, success):
    root = lerobot(folder / "cups", "v2.1")
    columns = {name: each for name, each in steps_of(0).items() if name != "next.success"}
    put(root / "data/chunk-000/episode_000000.parquet", table_of(columns))
    first, *rest = map(json.loads, (root / "meta/episodes.jsonl").read_text("utf-8").splitlines())
    put(root / "meta/episodes.jsonl", [first | {"success": success}, *rest])
    return root


def robomimic_by_label(folder, success):
    with h5py.File(folder / "lift.hdf5", "w") as file:
        fill(file, {"data": {"demo_0": demo(0)}})
        file["data/demo_0"].attrs["success"] = success
    return folder / "lift.hdf5"


def minari_by_infos(folder, success):
    told = {"minari_version": "0.5.0", "total_episodes": 1}
    put(folder / "set/data/metadata.json", told)
    steps = {key: np.zeros(3) for key in ("actions", "rewards", "terminations", "truncations")}
    steps |= {"observations": np.arange(4.0), "infos": {"success": np.full(4, success)}}
    with h5py.File(folder / "set/data/main_data.hdf5", "w") as file:
        fill(file, {"episode_0": steps})
    return folder / "set"


@pytest.mark.parametrize(
    "make", [lerobot_by_column, lerobot_by_label, robomimic_by_label, minari_by_infos]
)
def test_a_corrected_success_is_reported_and_changes_nothing(memory, tmp_path, make):
    memory.import_(make(tmp_path, True))
    before, session = trajectories(memory), memory.get(1)["session_id"]
    with pytest.warns(RobotMemWarning, match=r"\(memory 1\) has success=False in the source"):
        result = memory.import_(corrected := make(tmp_path, False))
    assert (len(result.pop("not_applied")), is_nothing(result)) == (1, True)
    assert [m["context"] for m in trajectories(memory)] == [m["context"] for m in before]
    assert memory.get_session(session)["outcome_score"] == 1

    memory.update_session(session, 0)
    assert is_nothing(memory.import_(corrected))
    assert is_nothing(memory.import_(make(tmp_path, True)))
    assert memory.get_session(session)["outcome_score"] == 0
    memory.purge(1)
    assert is_nothing(memory.import_(make(tmp_path, False)))


def test_a_repaired_video_takes_the_place_of_the_short_one(pair, cups):
    robot, fleet, sync = pair
    short, whole = cups(top=1), cups(top=1)
    put(video_in(short, TOP, 1), mp4_of(frames_of(1, 10)))
    robot.import_(short), sync()
    assert robot.import_(whole)["memories_changed"] == 1
    assert is_nothing(robot.import_(short) | {"missing": []})
    sync()
    for store in (robot, fleet):
        assert tuple(len(each["data"][TOP]) for each in trajectories(store)) == LENGTHS


def test_a_short_video_of_other_frames_is_reported_or_kept_apart(memory, cups):
    memory.import_(cups(top=1))
    for root in (same := cups(top=1), other := cups("other", top=1)):
        put(video_in(root, TOP, 1), mp4_of(frames_of(20, 10)))
    with pytest.warns(RobotMemWarning, match=r"episode 1 \(memory 2\) has a video of another"):
        assert memory.import_(same)["memories_added"] == 0
    assert memory.import_(other)["memories_added"] == 1


def test_a_long_episode_gains_a_camera_in_the_parts_that_it_has(memory, cups, monkeypatch):
    monkeypatch.setattr("robotmem.formats.episodes.PART_BYTES", 3000)
    memory.import_(cups(top=1))
    before = state(memory)
    counts = memory.import_(cups(top=1, wrist=3))
    assert counts["memories_changed"] == len(before) == 3
    assert len(parts_of(memory, 1)) > 1
    assert state(memory).keys() == before.keys()
    assert all(len(m["data"][WRIST]) == len(m["data"]["index"]) for m in trajectories(memory))


def test_what_format_2_imported_is_recognised(memory, cups, tmp_path):
    memory.import_(OLD / "fuller.jsonl")
    before = state(memory)
    assert is_nothing(memory.import_(OLD / "cups"))
    assert is_nothing(memory.import_(record(tmp_path / "secret", "mcap", range(5))))
    with pytest.warns(RobotMemWarning, match="episode 0 .* has success=False"):
        memory.import_(fail_first_episode(shutil.copytree(OLD / "cups", tmp_path / "fixed")))
    assert memory.import_(record(tmp_path / "run", "mcap"), topics="/eye")["memories_changed"] == 1
    assert state(memory).keys() == before.keys()
    assert [m["data"].keys() for m in trajectories(memory)][-1] == {"/joints", "/eye"}
    # The tombstones of the lesser editions were not a user's, and keep no other video out.
    assert memory.import_(cups("night", top=30))["memories_added"] == 2


@pytest.mark.parametrize("order", ["both", "asked by the fleet"])
def test_what_format_2_imported_gains_cameras_by_a_sync(pair, order):
    robot, fleet, sync = pair
    robot.import_(OLD / "lesser.jsonl"), fleet.import_(OLD / "cups")
    robot.forget(2, "It drops a cup"), robot.purge(3)
    sync(order)
    assert state(robot) == state(fleet)
    assert [(m["id"], m["content"], len(shades(m))) for m in trajectories(robot)] == [
        (1, TASKS[0], 2)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_three_stores_agree_after_any_history(tmp_path, cups, clock, request, seed):
    """Each source has its own top camera, and may come without its wrist."""
    pick = random.Random(seed)
    paths = [tmp_path / f"{name}.db" for name in "abc"]
    stores = [RobotMemory(path, embedder=None, clock=clock, durable=False) for path in paths]
    for store in stores:
        request.addfinalizer(store.close)
    roots = [cups(f"{n}", top=n, **more) for n in (1, 9) for more in ({}, {"wrist": n + 1})]
    expected, purged, edits = {}, set(), {}

    def episodes(store):
        found = trajectories(store)
        return {(shades(m)[TOP], int(m["data"]["episode_index"][0])): m for m in found}

    for turn in range(14):
        clock.advance(days=1)
        store, action = (
            pick.choice(stores),
            pick.choice(["import", "import", "sync", "edit", "purge"]),
        )
        if action == "import":
            store.import_(root := pick.choice(roots))
            for key in ((int(root.name), number) for number in range(3)):
                expected[key] = max(expected.get(key, 0), 1 + roots.index(root) % 2)
        elif action == "sync":
            other = pick.choice([p for p, s in zip(paths, stores, strict=True) if s is not store])
            store.sync(other, direction=pick.choice(["both", "push"]))
        elif here := episodes(store):
            key = pick.choice(sorted(here))
            if action == "edit":
                edits[key] = store.update(here[key]["id"], f"Edit {turn}")["new_content"]
            else:
                store.purge(here[key]["id"]), purged.add(key)
    for store in stores[1:] * 2:
        store.sync(paths[0])
    for store in stores:
        found = episodes(store)
        assert len(found) == store.count()
        assert {key: (len(shades(m)), m["content"]) for key, m in found.items()} == {
            key: (cameras, edits.get(key, TASKS[key[1] % 2]))
            for key, cameras in expected.items()
            if key not in purged
        }
        assert state(store).keys() == state(stores[0]).keys()
