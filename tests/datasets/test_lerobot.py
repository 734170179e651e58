import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from robotmem import RobotMemWarning, ValidationError, Video
from tests.datasets.sources import (
    CAMERAS,
    JOINTS,
    LENGTHS,
    TASKS,
    assert_same,
    change_info,
    decoded,
    files_of,
    frames_of,
    is_nothing,
    lerobot,
    mp4_of,
    pa,
    parts_of,
    pq,
    put,
    steps_of,
    table_of,
    trajectories,
)

pytestmark = pytest.mark.any_store

both_versions = pytest.mark.parametrize("version", ["v2.1", "v3.0"])


def without(root, camera):
    copy = shutil.copytree(root, root.with_name(f"without {camera}"))
    for folder in list(copy.glob(f"videos/**/{camera}")):
        shutil.rmtree(folder)
    return copy


def import_lacking(memory, root):
    with pytest.warns(RobotMemWarning, match=r"Missing from .*\.mp4"):
        return memory.import_(root)


@both_versions
def test_an_episode_is_a_session_with_every_value_of_its_source(memory, tmp_path, version):
    imported = memory.import_(lerobot(tmp_path / "cups", version))
    assert (imported["sessions_added"], imported["sessions_changed"]) == (3, 0)
    for number, found in enumerate(trajectories(memory)):
        assert_same(found["data"], steps_of(number))
        assert found["content"] == TASKS[number % 2]
        assert found["metadata"]["names"] == {"observation.state": JOINTS, "action": JOINTS}
        facts = found["context"]["trajectory"]
        assert (facts["steps"], facts["total_reward"]) == (LENGTHS[number], LENGTHS[number] / 2)
        session = memory.get_session(found["session_id"])
        assert facts["success"] == session["outcome_score"] == (number != 1)
        labels = {"format": "lerobot", "robot": "arm", "dataset": "cups", "episode": number}
        assert session["context"] == labels
    assert memory.recall("杯子", 1)["memories"][0]["content"] == TASKS[1]
    assert memory.check()["ok"]


@both_versions
def test_videos_stay_compressed_and_have_the_frames_of_their_source(memory, tmp_path, version):
    root = lerobot(tmp_path / "cups", version, CAMERAS)
    memory.import_(root)
    files = sorted(root.glob("videos/**/wrist/**/*.mp4"))
    videos = [each["data"]["wrist"] for each in trajectories(memory)]
    assert all(isinstance(each, Video) for each in videos)
    assert tuple(map(len, videos)) == LENGTHS
    assert_same(np.concatenate(videos), np.concatenate(list(map(decoded, files))))


def test_robots_that_import_one_data_set_hold_it_once(open_memory, new_db, tmp_path, clock):
    first, other = open_memory(), open_memory(fleet := new_db())
    first.import_(root := lerobot(tmp_path / "cups", "v3.0", CAMERAS))
    assert is_nothing(first.import_(root))
    first.forget(trajectories(first)[0]["id"], "It drops a cup")
    clock.advance(days=1)
    other.import_(shutil.copytree(root, tmp_path / "renamed"))
    first.sync(fleet)
    assert (first.count(), other.count(), len(other.sessions())) == (2, 2, 3)
    first.export(tmp_path / "all.jsonl")
    assert is_nothing(other.import_(tmp_path / "all.jsonl"))


def test_a_filtered_export_adds_nothing_to_its_own_store(memory, tmp_path):
    memory.import_(lerobot(tmp_path / "cups", "v3.0", CAMERAS))
    memory.export(tmp_path / "one", format="lerobot", context_filter={"$session.episode": 1})
    assert is_nothing(memory.import_(tmp_path / "one"))


def test_equal_episodes_of_one_data_set_are_all_kept(open_memory, tmp_path):
    memory, again = open_memory(), open_memory(collection="again")
    steps = {"observations": np.arange(10.0).reshape(5, 2), "actions": np.ones((4, 2))}
    for _ in range(2):
        memory.save_perception("A wipe", "procedural", steps)
    memory.export(tmp_path / "twins", format="lerobot")
    assert again.import_(tmp_path / "twins")["memories_added"] == 2
    assert is_nothing(again.import_(tmp_path / "twins"))


def test_other_values_or_another_collection_make_other_episodes(open_memory, tmp_path):
    memory, kitchen = open_memory(), open_memory(collection="kitchen")
    memory.import_(root := lerobot(tmp_path / "cups", "v2.1"))
    memory.import_(lerobot(tmp_path / "more", "v2.1", seed=1))
    kitchen.import_(root)
    assert (memory.count(), kitchen.count()) == (6, 3)


def test_what_was_pruned_comes_back_and_what_was_purged_does_not(memory, tmp_path):
    memory.import_(root := lerobot(tmp_path / "cups", "v2.1", CAMERAS))
    memory.purge(trajectories(memory)[0]["id"])
    with pytest.warns(RobotMemWarning, match="prune did not bring"):
        memory.prune(max_bytes=1)
    assert memory.count() == 0
    assert memory.import_(root)["memories_added"] == 2


@both_versions
def test_missing_videos_are_named_and_a_later_import_gains_them(memory, tmp_path, version):
    root = lerobot(tmp_path / "cups", version, CAMERAS)
    lacking = without(root, "wrist")
    missing = import_lacking(memory, lacking)["missing"]
    assert missing == [
        p.relative_to(root).as_posix() for p in sorted(root.glob("**/wrist/**/*.mp4"))
    ]
    first, second, _ = trajectories(memory)
    assert first["metadata"]["missing"] == ["wrist"]
    memory.update(first["id"], "Stack the red cups")
    memory.forget(second["id"], "It drops a cup")

    import_lacking(memory, without(root, CAMERAS[0]))
    found = trajectories(memory)
    assert [each["content"] for each in found] == ["Stack the red cups", TASKS[0]]
    assert all(each["data"].keys() >= set(CAMERAS) for each in found)
    assert (len(memory.forgotten()), len(memory.sessions())) == (1, 3)
    assert is_nothing(memory.import_(root))
    assert import_lacking(memory, lacking)["memories_added"] == 0
    assert memory.check()["ok"]


@pytest.mark.parametrize("fuller_asks", [True, False])
def test_a_sync_keeps_the_copy_that_has_the_videos(open_memory, db, new_db, tmp_path, fuller_asks):
    fuller, lesser = open_memory(), open_memory(other := new_db())
    fuller.import_(root := lerobot(tmp_path / "cups", "v2.1", CAMERAS))
    import_lacking(lesser, without(root, "wrist"))
    fuller.sync(other) if fuller_asks else lesser.sync(db)
    for memory in (fuller, lesser):
        assert ["wrist" in each["data"] for each in trajectories(memory)] == [True] * 3


def test_columns_of_any_name_and_kind_are_kept(memory, tmp_path):
    frames = np.random.default_rng(0).integers(0, 256, (12, 9, 11, 3), "u1")
    depths = np.arange(1000, 2200, 100, "u2")[:, None, None] + np.zeros((9, 11), "u2")
    odd = {
        "contacts": [[1.5] * (step % 3) for step in range(12)],
        "label": [None, 4] * 6,
        "pose": [{"x": 1.0, "frame": "map"}] * 12,
        "眼": [{"bytes": file, "path": None} for file in files_of(frames)],
        "depth": [{"bytes": file, "path": None} for file in files_of(depths)],
    }
    root = lerobot(tmp_path / "cups", "v2.0")
    put(root / "data/chunk-000/episode_000000.parquet", table_of(odd))
    change_info(root, features={"眼": {"dtype": "image"}, "depth": {"dtype": "Image"}})
    memory.import_(root)
    found = trajectories(memory)[0]
    assert (found["content"], found["context"]["trajectory"]["success"]) == (TASKS[0], None)
    assert [row.tolist() for row in found["data"]["contacts"]] == odd["contacts"]
    assert found["data"]["label"] == odd["label"]
    assert_same(found["data"]["pose"], {"x": np.ones(12), "frame": ["map"] * 12})
    assert_same(found["data"]["眼"][:], frames)
    assert_same(found["data"]["depth"], depths)


def change_episodes(root, changes):
    path = root / "meta/episodes/chunk-000/file-000.parquet"
    put(path, pa.table(pq.read_table(path).to_pydict() | changes))


@pytest.mark.parametrize("ends", [None, [1.2, 2.6, 3.3], [1.2, 3.7, 3.3]])
def test_an_episode_with_too_few_frames_takes_none_of_the_next(memory, tmp_path, ends):
    root = lerobot(tmp_path / "cups", "v3.0", ["wrist"])
    put(path := first(root, "videos/**/*.mp4"), mp4_of(frames_of(0, 12 + 14 + 7)))
    change_episodes(root, {"videos/wrist/from_timestamp": [0, 1.2, 2.6]})
    change_episodes(root, {"videos/wrist/to_timestamp": ends} if ends else {})
    with pytest.warns(RobotMemWarning, match="wrist for the last 11 of the 25 steps of episode 1"):
        memory.import_(root)
    videos = [each["data"]["wrist"] for each in trajectories(memory)]
    assert [len(each) for each in videos] == [12, 14, 7]
    assert_same(np.concatenate(videos), decoded(path))


def test_rows_that_are_stamped_by_a_wall_clock_keep_the_frame_of_their_row(memory, tmp_path):
    root = lerobot(tmp_path / "cups", "v2.1", ["wrist"])
    for number, times in enumerate([np.arange(12) * 0.13, 1.7e9 + np.arange(25) / 10]):
        table = table_of(steps_of(number) | {"timestamp": times})
        put(root / f"data/chunk-000/episode_00000{number}.parquet", table)
    memory.import_(root)
    for found, path in zip(trajectories(memory), sorted(root.glob("**/*.mp4")), strict=True):
        assert_same(found["data"]["wrist"][:], decoded(path))


def test_data_sets_that_bend_the_format_come_in_whole(open_memory, tmp_path):
    old, new = (lerobot(tmp_path / version, version, ["wrist"]) for version in ("v2.1", "v3.0"))
    info = old / "meta/info.json"
    info.write_text(
        info.read_text().replace("episode_chunk", "chunk_index").replace('"video"', '"VIDEO"')
    )
    change_episodes(new, {"data/file_index": [1, 7, 0]})
    for root in (old, new):
        (memory := open_memory(collection=root.name)).import_(root)
        found = [each["data"] for each in trajectories(memory)]
        assert tuple(len(data.pop("wrist")) for data in found) == LENGTHS
        assert_same(found, [steps_of(number) for number in range(3)])


def test_an_import_names_what_it_leaves_out(memory, tmp_path):
    root = lerobot(tmp_path / "cups", "v3.0", ["wrist"])
    put(root / "meta/modality.json", {})
    (root / "data/chunk-000/file-001.parquet").unlink()
    change_episodes(root, {"data/file_index": [0, 0, 0], "subtask_names": [["reach", "lift"]] * 3})
    wrist = {"dtype": "video", "info": {"has_audio": True}}
    change_info(root, features={"wrist": wrist, "ear": {"dtype": "audio"}})
    with pytest.warns(RobotMemWarning):
        imported = memory.import_(root)
    assert imported["missing"][0] == "episode 2, which no data file has"
    named = ["meta/modality.json", "the sound of wrist", "ear"]
    assert [each.split(",")[0] for each in imported["left_out"]] == named
    assert trajectories(memory)[0]["metadata"]["attributes"] == {"subtask_names": ["reach", "lift"]}


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def link_out(path):
    path.symlink_to(path.rename(next(p for p in path.parents if p.name == "cups").parent / "out"))


def first(root, pattern):
    return sorted(root.glob(pattern))[0]


FAULTS = {
    "without its meta/info.json": lambda root: (root / "meta/info.json").unlink(),
    "info.json: expected valid JSON": lambda root: halve(root / "meta/info.json"),
    "expected version v2 or v3, found 'v9.0'": lambda r: change_info(r, codebase_version="v9.0"),
    "info.json: fps": lambda root: change_info(root, fps=0),
    r"0\.parquet: expected a Parquet file": lambda root: halve(first(root, "data/*/*")),
    r"0\.mp4: expected a whole mp4": lambda root: halve(first(root, "videos/**/*.mp4")),
    "none of its data files": lambda root: shutil.rmtree(root / "data"),
    "'../x', which leads outside": lambda root: change_info(root, data_path="../x"),
    "'/x', which leads outside": lambda root: change_info(root, video_path="/x"),
    r"parquet', which leads outside": lambda root: link_out(first(root, "data/*/*")),
    r"mp4', which leads outside": lambda root: link_out(first(root, "videos/**/*.mp4")),
    "a data_path that fits": lambda root: change_info(root, data_path="{robot}.parquet"),
}


@both_versions
@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named_and_leaves_the_store_sound(open_memory, tmp_path, version, cause):
    memory = open_memory()
    FAULTS[cause](root := lerobot(tmp_path / "cups", version, CAMERAS[:1]))
    with pytest.raises(ValidationError, match=cause):
        memory.import_(root)
    assert (memory.count(), memory.sessions(), memory.check()["ok"]) == (0, [], True)


def test_an_episode_with_fewer_steps_than_listed_is_refused(memory, tmp_path):
    path = lerobot(tmp_path / "cups", "v3.0") / "data/chunk-000/file-000.parquet"
    put(path, pq.read_table(path).slice(0, 20))
    with pytest.raises(ValidationError, match=r"the 25 steps .* episode 1, .* found 8"):
        memory.import_(tmp_path / "cups")


KILLED = """
import os, sys, robotmem
from robotmem.formats import episodes
from robotmem.calls import intake
episodes.PART_BYTES, intake._BATCH_ITEMS = 1000, 1
write = intake.Intake._write
intake.Intake._write = lambda self, *a: os._exit(9) if self.news == 2 else write(self, *a)
robotmem.RobotMemory(sys.argv[1], embedder=None).import_(sys.argv[2])
"""


def test_an_import_that_was_killed_goes_on(memory, db, tmp_path, monkeypatch):
    root = lerobot(tmp_path / "cups", "v3.0")
    assert subprocess.run([sys.executable, "-c", KILLED, db, root]).returncode == 9
    assert (len(memory.sessions(status="open")), memory.count()) == (1, 1)
    monkeypatch.setattr("robotmem.formats.episodes.PART_BYTES", 1000)
    memory.import_(root)
    assert (len(memory.sessions()), memory.sessions(status="open")) == (3, [])
    firsts = memory.table([], context_filter={"trajectory.first_step": 0})["id"]
    rows = np.concatenate([memory.get(each)["data"]["index"] for each in sorted(firsts)])
    assert rows.tolist() == list(range(sum(LENGTHS)))


@both_versions
@pytest.mark.parametrize("part_bytes", [1 << 20, 1500])
def test_an_export_has_the_chosen_episodes_whole(
    open_memory, tmp_path, monkeypatch, version, part_bytes
):
    memory, again = open_memory(), open_memory(collection="again")
    root = lerobot(tmp_path / "cups", version, CAMERAS)
    with monkeypatch.context() as patch:
        patch.setattr("robotmem.formats.episodes.PART_BYTES", part_bytes)
        memory.import_(root)
    assert (memory.count(), len(parts_of(memory, 1)) > 1) == (3, part_bytes == 1500)
    chosen = {"$session.episode": {"$in": [1, 2]}}
    assert memory.export(tmp_path / "out", format="lerobot", context_filter=chosen)["sessions"] == 2

    again.import_(tmp_path / "out")
    filmed = np.concatenate(list(map(decoded, sorted(root.glob("**/wrist/**/*.mp4")))))
    for number, found in enumerate(trajectories(again), 1):
        expected = steps_of(number)
        assert_same(found["data"]["wrist"][:], filmed[expected["index"]])
        for key in expected.keys() - {"index", "episode_index", "task_index"}:
            assert_same(found["data"][key], expected[key])
        assert (found["content"], found["metadata"]["names"]["action"]) == (
            TASKS[number % 2],
            JOINTS,
        )
    assert number == 2
    told = json.loads((tmp_path / "out/meta/stats.json").read_text())["action"]
    actions = np.concatenate([steps_of(1)["action"], steps_of(2)["action"]]).astype(float)
    for name, measure in [("mean", np.mean), ("std", np.std), ("max", np.max), ("q50", np.median)]:
        np.testing.assert_allclose(told[name], measure(actions, axis=0))


def record(memory, width=2, **observations):
    data = {"actions": np.ones((4, width), "f4"), "rewards": np.arange(4.0)}
    data["observations"] = {"state": np.zeros((5, 3))} | observations
    with memory.session() as episode:
        episode.save_perception("Push the block", "procedural", data)
    return episode


def test_recorded_episodes_get_lerobots_names_and_videos_without_loss(open_memory, tmp_path):
    memory, again = open_memory(), open_memory(collection="again")
    record(memory, **{"../eye": frames_of(0, 5)})
    memory.update_session(memory.sessions()[0]["session_id"], 1.0)
    memory.export(tmp_path / "out", format="lerobot", fps=50)
    again.import_(tmp_path / "out")
    (found,) = trajectories(again)
    assert_same(found["data"]["observation.images..._eye"][:4], frames_of(0, 4))
    assert_same(found["data"]["observation.state"], np.zeros((4, 3)))
    assert found["data"]["next.reward"].tolist() == [0, 1, 2, 3]
    assert (found["metadata"]["fps"], found["context"]["trajectory"]["success"]) == (50, True)
    assert pq.read_schema(first(tmp_path, "out/data/*/*")).field("action").type == pa.list_(
        pa.float32(), 2
    )


@pytest.mark.parametrize("format", ["lerobot", "minari"])
def test_an_export_says_what_it_leaves_out_and_refuses_a_mixture(memory, tmp_path, format):
    out = tmp_path / "sets" / "out"
    with pytest.raises(ValidationError, match="found none that passes"):
        memory.export(out, format=format)
    record(memory), record(memory, eye=frames_of(0, 5))
    memory.save_perception("A plan", "procedural", {"steps": ["reach", "lift"]})
    with pytest.warns(RobotMemWarning, match=r"1 without actions; 1 series.*eye \(in 1\)"):
        assert memory.export(out, format=format)["sessions"] == 2
    with pytest.raises(ValidationError, match="Expected a new path or an empty folder"):
        memory.export(out, format=format)
    record(memory, width=7)
    with pytest.raises(ValidationError, match=r"shape \(2,\) in memory 1 .* \(7,\) in memory 4"):
        memory.export(out.with_name("other"), format=format)
    assert list(out.parent.iterdir()) == [out]


def test_the_counters_of_a_long_episode_take_little_room(open_memory, tmp_path):
    memory, root = open_memory(tmp_path / "own.db"), lerobot(tmp_path / "cups", "v2.1")
    counters = {name: np.arange(50_000) for name in ("frame_index", "index")}
    put(root / "data/chunk-000/episode_000000.parquet", table_of(counters))
    before = memory.compact()["bytes_after"]
    memory.import_(root)
    assert memory.compact()["bytes_after"] - before < 100_000
    assert_same(trajectories(memory)[0]["data"], counters)


def test_progress_rises_to_the_whole(memory, tmp_path):
    imports, exports = [], []
    memory.import_(lerobot(tmp_path / "cups", "v3.0"), progress=lambda *at: imports.append(at))
    memory.export(tmp_path / "out", format="lerobot", progress=lambda *at: exports.append(at))
    assert imports == [(1, 3), (2, 3), (3, 3)]
    assert exports == [(done, 6) for done in range(1, 7)]
