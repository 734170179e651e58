"""Exports are read here as LeRobot reads them, with none of our own code."""

import io
import json
from fractions import Fraction

import numpy as np
import pytest

from robotmem import RobotMemWarning, ValidationError, Video
from robotmem.cli import main
from robotmem.core.series import leaves
from tests.datasets.sources import (
    JOINTS,
    assert_same,
    av,
    change_info,
    decoded,
    files_of,
    frames_of,
    lerobot,
    mp4_of,
    pa,
    pq,
    put,
    steps_of,
    table_of,
    trajectories,
    turned,
)

any_store = pytest.mark.any_store
both_formats = pytest.mark.parametrize("format", ["lerobot", "minari"])
SECOND = 10**9


def info_of(root):
    return json.loads((root / "meta/info.json").read_text())


def loaded(root, pixels="rgb24"):
    """The columns of each episode. A camera has the frame at `from_timestamp + timestamp`."""
    table, episodes = pq.read_table(root / "data").to_pydict(), []
    for row in pq.read_table(root / "meta/episodes").to_pylist():
        own = slice(row["dataset_from_index"], row["dataset_to_index"])
        episodes.append(columns := {name: np.array(each[own]) for name, each in table.items()})
        for name in (
            k for k, each in info_of(root)["features"].items() if each["dtype"] == "video"
        ):
            place = {key: row[f"videos/{name}/{key}"] for key in ("chunk_index", "file_index")}
            with av.open(
                root / info_of(root)["video_path"].format(video_key=name, **place)
            ) as file:
                frames = list(file.decode(video=0))
                rate = float(file.streams.video[0].average_rate)
            times = row[f"videos/{name}/from_timestamp"] + columns["timestamp"]
            # torchcodec finds a frame by the average rate, and LeRobot then checks its time.
            chosen = [frames[round(time * rate)] for time in times]
            np.testing.assert_allclose([frame.time for frame in chosen], times, atol=1e-4)
            columns[name] = np.array([frame.to_ndarray(format=pixels) for frame in chosen])
    return episodes


def random_data_set(root, random, fps):
    """Two episodes, and for each its times, its frames at those, and its values by joint."""
    is_shared, joints = random.random() < 0.5, random.permutation(JOINTS).tolist()
    rate = int(fps * random.choice([0.5, 1, 1, 1.5, 3]))
    lerobot(root, "v3.0" if is_shared else "v2.1", ["eye"])
    for path in [*root.glob("data/*/*"), *root.glob("videos/**/*.mp4")]:
        path.unlink()
    data, video = ("data/chunk-000/{episode_index}.parquet", "videos/{file_index}.mp4")
    features = {"action": {"dtype": "float32", "names": joints}, "eye": {"dtype": "video"}}
    change_info(
        root, fps=fps, features=features, total_episodes=2, data_path=data, video_path=video
    )
    count, rows, expected = 16 * rate // fps, [], []
    for number in range(2):
        file, first = (0, number * count) if is_shared else (number, 0)
        frames = frames_of(0, 2 * count) if is_shared else frames_of(number * count, count)
        put(path := root / video.format(file_index=file), mp4_of(frames, rate))
        steps = np.arange(random.choice([0, 3]), 14)
        steps = steps[random.random(len(steps)) >= random.choice([0, 0.3])]
        # Not half way between two frames.
        times = (steps / fps + 1e-4).astype("f4")
        action = random.normal(size=(len(steps), 3)).astype("f4")
        columns = {"action": action, "timestamp": times, "frame_index": steps}
        table = table_of(columns | {"episode_index": np.full(len(steps), number)})
        put(root / data.format(episode_index=number), table)
        place = {"chunk_index": 0, "file_index": file, "from_timestamp": first / rate}
        rows.append({"episode_index": number} | {f"videos/eye/{k}": v for k, v in place.items()})
        seen = decoded(path)[first + np.rint(times * rate).astype(int)]
        expected.append((times, seen, dict(zip(joints, action.T, strict=True))))
    put(root / "meta/episodes.jsonl", rows)
    put(root / "meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(rows))
    return expected


@any_store
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_every_step_has_the_frame_and_the_values_of_its_time(memory, tmp_path, monkeypatch, seed):
    random, expected = np.random.default_rng(seed), []
    fps, asked = int(random.choice([10, 20, 50])), [None, None, 15][seed % 3]
    if seed % 2:
        monkeypatch.setattr("robotmem.formats.episodes.PART_BYTES", 900)
    for name in ("one", "other"):
        expected += random_data_set(tmp_path / name, random, fps)
        memory.import_(tmp_path / name)
    ids = sorted(
        {
            each["id"]
            for each in trajectories(memory)
            if not each["context"]["trajectory"]["first_step"]
        }
    )
    for memory_id, (_, frames, _) in zip(ids, expected, strict=True):
        assert_same(memory.get(memory_id)["data"]["eye"][:], frames)

    starts = random.integers(0, 3, 4) * (not asked)
    stretches = {"ids": ids, "starts": starts, "stops": [len(each[0]) for each in expected]}
    memory.export(out := tmp_path / "out", format="lerobot", stretches=stretches, fps=asked)
    joints = info_of(out)["features"]["action"]["names"]
    for found, start, (times, frames, values) in zip(loaded(out), starts, expected, strict=True):
        rows = np.arange(start, len(times))
        if asked:
            rows = times.searchsorted(np.arange(times[0], times[-1] + 1e-4, 1 / asked) + 1e-4) - 1
        assert_same(found["eye"], frames[rows])
        assert_same(found["action"].astype("f4"), np.array([values[j][rows] for j in joints]).T)


def bag_like(memory, camera):
    """Topics at 10, 50 and 7 Hz, which begin at different times. A value is its own time."""

    def topic(start, rate, count):
        stamps = 1000 * SECOND + np.rint((start + np.arange(count) / rate) * SECOND).astype("i8")
        return {"stamps": stamps, "position": (stamps[:, None] / SECOND - 1000) * [1, -1]}

    data = {
        "/eye": topic(0.2, 10, 20) | {"data": camera},
        "/arm": topic(0, 50, 150),
        "/cmd": topic(0.31, 7, 19),
    }
    metadata = {"source": {"format": "rosbag"}, "names": {"/arm.position": ["pan", "lift"]}}
    memory.save_perception("A bag", "procedural", data, metadata=metadata)
    return data


COLUMNS = {
    "action": "$data./cmd.position",
    "observation.state": ["$data./arm.position", "$data./cmd.position"],
    "observation.images.eye": "$data./eye.data",
}


@pytest.mark.parametrize("kind", ["raw", "PNG"])
def test_topics_are_sampled_on_one_clock(memory, tmp_path, kind):
    frames = frames_of(0, 20)
    files = [np.frombuffer(file, "u1") for file in files_of(frames)]
    data = bag_like(memory, frames if kind == "raw" else files)
    with pytest.raises(ValidationError, match="1 from ROS bags, whose topics need `columns`"):
        memory.export(out := tmp_path / "out", format="lerobot")
    with pytest.raises(ValidationError, match=r"without \$data./cmd.pos .*/cmd.position"):
        memory.export(out, format="lerobot", columns={"action": "$data./cmd.pos"})
    with pytest.warns(RobotMemWarning, match="33 steps before a series began or after it ended"):
        memory.export(out, format="lerobot", fps=30, columns=COLUMNS)

    (found,) = loaded(out)
    times = 1000 * SECOND + np.rint((0.31 + np.arange(57) / 30) * SECOND)
    rows = {name: each["stamps"].searchsorted(times, "right") - 1 for name, each in data.items()}
    arm, command = (data[name]["position"][rows[name]] for name in ("/arm", "/cmd"))
    assert_same(found["action"], command)
    assert_same(found["observation.state"], np.hstack([arm, command]))
    assert_same(found["observation.images.eye"], frames[rows["/eye"]])
    names = info_of(out)["features"]["observation.state"]["names"]
    assert names == [
        "/arm.position.pan",
        "/arm.position.lift",
        "/cmd.position.0",
        "/cmd.position.1",
    ]


@any_store
@pytest.mark.filterwarnings("ignore:Left out")
def test_a_stretch_of_one_topic_is_that_time_of_all(memory, tmp_path):
    motion = bag_like(memory, frames_of(0, 20))["/arm"]["position"][50:75]
    found = memory.match("$data./arm.position", motion, 1)
    options = {"format": "lerobot", "fps": 50, "columns": COLUMNS}
    memory.export(tmp_path / "out", stretches=found, **options)
    assert_same(loaded(tmp_path / "out")[0]["observation.state"][:, :2], motion)
    with pytest.raises(ValidationError, match='named under "path"'):
        memory.export(tmp_path / "other", stretches=found | {"path": None}, **options)


@both_formats
def test_stretches_become_episodes(open_memory, tmp_path, format):
    memory, again = open_memory(), open_memory(collection="again")
    memory.import_(lerobot(tmp_path / "cups", "v3.0", ["observation.images.top"]))
    whole = trajectories(memory)[1]["data"]
    stretches = {"id": [2, 1, 2], "starts": [9, 0, 2], "stops": [20, 5, 4]}
    with pytest.warns(RobotMemWarning, match="1 that the filter or the collection excludes"):
        memory.export(
            tmp_path / "out", format=format, stretches=stretches, context_filter={"$id": 2}
        )
    again.import_(tmp_path / "out")
    for found, rows in zip(trajectories(again), [range(9, 20), range(2, 4)], strict=True):
        data, steps = found["data"], list(rows)
        if format == "minari":  # It also has the observation that came next.
            data = {"action": data["actions"]} | data["observations"]
            steps.append(rows.stop)
        assert_same(data["action"], whole["action"][rows])
        frames = data["images.top" if format == "minari" else "observation.images.top"]
        assert_same(frames[:], whole["observation.images.top"][steps])


@any_store
def test_a_stretch_of_a_video_is_about_its_size(memory, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (96, 32, 48, 3), "u1")
    video = Video(mp4_of(noise), noise.shape, 10)
    memory.save_perception(
        "Noise", "procedural", {"actions": np.ones((96, 2)), "observations": video}
    )
    stretches = {"ids": [1], "starts": [30], "stops": [54]}
    memory.export(out := tmp_path / "out", format="lerobot", stretches=stretches)
    assert_same(loaded(out)[0]["observation.images.camera"], video[30:54])
    assert next(out.glob("**/*.mp4")).stat().st_size < 0.4 * len(video.data)


@any_store
@pytest.mark.parametrize(
    ("stretches", "cause"),
    [
        ({"ids": [1]}, "the result of match or audit"),
        ({"ids": [1, 2], "starts": [0], "stops": [4]}, "the result of match or audit"),
        ({"ids": [1], "starts": [5], "stops": [4]}, "starts from 0 up to their stops"),
        ({"ids": [1], "starts": [5], "stops": [40]}, "rows that memory 1 has"),
        ({"ids": [], "starts": [], "stops": []}, "found none"),
        ("report.json", "a label's name"),
        ("robot", r"robot of memory 1: expected \[start, stop\]"),
    ],
)
def test_wrong_stretches_are_refused(memory, tmp_path, stretches, cause):
    memory.import_(lerobot(tmp_path / "cups", "v3.0"))
    with pytest.raises(ValidationError, match=cause):
        memory.export(tmp_path / "out", format="lerobot", stretches=stretches)
    assert not (tmp_path / "out").exists()


@any_store
def test_the_command_takes_what_audit_printed_or_a_label(memory, db, tmp_path, capsys, monkeypatch):
    def run(*arguments, piped=""):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(piped.encode())))
        assert main([*map(str, arguments), "--db", str(db)]) == 0
        return capsys.readouterr().out

    memory.import_(lerobot(tmp_path / "cups", "v3.0"))
    report = json.loads(run("audit", "$data.action", "--json")) | {"starts": [0, 5, 1]}
    run(
        "export",
        tmp_path / "like",
        "--format",
        "lerobot",
        "--stretches",
        "@-",
        piped=json.dumps(report),
    )
    expected = [steps_of(n)["action"][start:] for n, start in enumerate(report["starts"])]
    assert_same([each["action"].astype("f4") for each in loaded(tmp_path / "like")], expected)

    memory.update_session(trajectories(memory)[1]["session_id"], labels={"trim": [5, 15]})
    run("export", tmp_path / "cut", "--format", "lerobot", "--stretches", "trim")
    assert [len(each["action"]) for each in loaded(tmp_path / "cut")] == [12, 10, 7]
    assert "trim" not in str(pq.read_table(tmp_path / "cut/meta/episodes")["robotmem"])
    with pytest.warns(RobotMemWarning, match="No episode has the label 'trimm'"):
        memory.export(tmp_path / "whole", format="lerobot", stretches="$session.trimm")


@both_formats
@pytest.mark.filterwarnings("ignore:Left out")
def test_outcomes_and_labels_survive(open_memory, tmp_path, format):
    memory, again = open_memory(), open_memory(collection="again")
    memory.import_(lerobot(tmp_path / "cups", "v3.0"))
    labels = {"quality": "bad", "faults": ["idle", {"at": 3}]}
    for found, score in zip(trajectories(memory), [0, 0.7], strict=False):
        memory.update_session(found["session_id"], outcome_score=score, labels=labels)
    ends = {"id": [1, 2, 3], "starts": [0, 0, 0], "stops": [12, 25, 3]}
    memory.export(tmp_path / "out", format=format, stretches=ends)
    again.import_(tmp_path / "out")
    sessions = [again.get_session(each["session_id"]) for each in trajectories(again)]
    assert [each["outcome_score"] for each in sessions] == [0, 0.7, 1]
    assert [each["context"].items() >= labels.items() for each in sessions] == [True, True, False]
    assert sessions[2]["context"]["exported_from"]["dataset"] == "cups"
    assert again.count({"trajectory.success": True}) == 2
    if format == "lerobot":
        assert [each["next.success"].sum() for each in loaded(tmp_path / "out")] == [0, 1, 0]


ARM, GOAL = np.arange(10.0).reshape(5, 2), np.arange(5)
BOTH, EYE = np.column_stack([ARM, GOAL]), frames_of(0, 5)


@any_store
@pytest.mark.parametrize(
    ("data", "state", "world"),
    [
        ({"observations": {"arm": ARM, "goal": GOAL, "eye": EYE, "stamps": GOAL}}, BOTH, None),
        ({"observations": {"arm": ARM, "goal": GOAL, "order": ["go"] * 5}}, BOTH, BOTH),
        ({"observations": {"state": ARM, "goal": GOAL, "eye": EYE[..., 0]}}, ARM, BOTH[:, 2]),
        ({"observations": ARM}, ARM, ARM),
        ({"observations": [{"arm": [0.0, 1.0]}] * 5}, ARM[[0] * 5], ARM[[0] * 5]),
        ({"state": ARM, "img": EYE}, ARM, None),
    ],
)
def test_observations_get_the_names_that_lerobots_policies_read(
    memory, tmp_path, data, state, world
):
    actions = {"move": np.ones((4, 2), "f4"), "grip": np.zeros(4, bool)}
    memory.save_perception("Push", "procedural", data | {"actions": actions})
    memory.export(out := tmp_path / "out", format="lerobot")
    (found,) = loaded(out)
    assert_same(found["observation.state"], state[:4])
    assert_same(found.get("observation.environment_state"), None if world is None else world[:4])
    assert found["action"].tolist() == [[1, 1, 0]] * 4
    cameras = [each for name, each in found.items() if name.startswith("observation.images.")]
    has_camera = any(np.ndim(each) > 2 for each in leaves(data) if not isinstance(each, list))
    assert_same(cameras, [EYE[:4]] * has_camera)


@any_store
def test_other_joints_are_refused_and_what_is_left_out_is_named(memory, tmp_path):
    def save(joints, **more):
        data = {"observations": ARM, "actions": ARM[:4]} | more
        memory.save_perception("Push", "procedural", data, metadata={"names": {"actions": joints}})

    save(["pan", "lift"], contacts=[[1.0], [], [2.0, 3.0], []], camera_matrix=np.eye(3))
    with pytest.warns(RobotMemWarning, match="each step: camera_matrix; .*one shape: contacts"):
        memory.export(tmp_path / "out", format="lerobot")
    assert info_of(tmp_path / "out")["features"]["action"]["names"] == ["pan", "lift"]
    save(["pan", "roll"])
    with pytest.raises(ValidationError, match=r"\['pan', 'roll'\] in memory 2"):
        memory.export(tmp_path / "other", format="lerobot")


def depth_video(path, codes):
    with av.open(str(path), "w") as container:
        options = {"x265-params": "lossless=1:log-level=none"}
        stream = container.add_stream("libx265", Fraction(10), options)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = *codes.shape[1:], "gray12le"
        for image in codes:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="gray12le")))
        container.mux(stream.encode())


@any_store
@pytest.mark.parametrize("fps", [10, 15])
def test_depths_keep_their_units(open_memory, tmp_path, fps):
    memory, again = open_memory(), open_memory(collection="again")
    codes = np.broadcast_to(np.arange(500, 4020, 80, "u2")[:, None, None], (44, 32, 48)).copy()
    root = lerobot(tmp_path / "cups", "v3.0", ["depth"])
    depth_video(next(root.glob("**/*.mp4")), codes)
    info = {"is_depth_map": True, "depth_unit": "mm", "video.depth_max": 4.0, "video.shift": 2.0}
    change_info(root, features={"depth": {"dtype": "video", "info": info}})
    memory.import_(root)
    depths = 1000 * (2.01 * (6 / 2.01) ** (codes[..., None] / 4095) - 2)
    found = np.concatenate([each["data"]["depth"] for each in trajectories(memory)])
    np.testing.assert_allclose(found, depths, atol=0.5)

    memory.export(out := tmp_path / "out", format="lerobot", fps=fps)
    rows = np.arange(12 if fps == 10 else 17) * 10 // fps
    assert_same(loaded(out, "gray12le")[0]["depth"], codes[rows])
    assert info_of(out)["features"]["depth"]["info"].items() >= info.items()
    told = json.loads((out / "meta/stats.json").read_text())["depth"]
    assert told["min"] == [[[found.min()]]]
    again.import_(out)
    assert_same(trajectories(again)[0]["data"]["depth"][:], found[rows])


@any_store
def test_a_turned_video_goes_out_upright_and_subtasks_keep_their_texts(memory, tmp_path):
    root = lerobot(tmp_path / "cups", "v2.1", ["wrist"])
    for number, path in enumerate(sorted(root.glob("**/*.mp4"))):
        path.write_bytes(turned(path.read_bytes(), 1))
        columns = steps_of(number)
        table = table_of(columns | {"subtask_index": columns["frame_index"] // 5 % 2})
        put(next(root.glob(f"data/*/*{number}.parquet")), table)
    put(
        root / "meta/subtasks.parquet",
        pa.table({"subtask_index": [1, 0], "subtask": ["lift", "reach"]}),
    )
    memory.import_(root)
    memory.export(out := tmp_path / "out", format="lerobot")
    found, stored = loaded(out)[2], trajectories(memory)[2]["data"]
    assert_same(found["wrist"], np.rot90(decoded(path), -1, (1, 2)))
    assert found["subtask"].tolist() == stored["subtask"] == ["reach"] * 5 + ["lift"] * 2


@any_store
def test_the_entries_of_dicts_are_joined_by_name(memory, tmp_path):
    one = {"observations": {"arm": ARM, "goal": GOAL, "wind": -ARM}}
    other = {"observations": {"heat": ARM, "goal": GOAL, "arm": ARM}}
    one["actions"] = {"move": ARM, "grip": GOAL, "time": GOAL / 30}
    other["actions"] = dict(reversed(one["actions"].items()))
    for data in (one, other):
        memory.save_perception("Push", "procedural", data)
    with pytest.warns(RobotMemWarning, match=r"observation.wind \(in 1\), observation.heat"):
        memory.export(out := tmp_path / "out", format="lerobot")
    joined = [[each["observation.state"], each["action"]] for each in loaded(out)]
    assert_same(joined, [[BOTH, BOTH]] * 2)


@any_store
def test_no_series_takes_the_place_of_another(memory, tmp_path):
    data = {"observations": ARM, "actions": ARM, "index": GOAL}
    memory.save_perception("Push", "procedural", data)
    with pytest.warns(RobotMemWarning, match="whose name LeRobot uses itself: index"):
        memory.export(tmp_path / "out", format="lerobot")
    columns = {"left/arm": "$data.actions", "left_arm": "$data.observations"}
    with pytest.raises(ValidationError, match=r"punctuation.*left_arm"):
        memory.export(tmp_path / "other", format="lerobot", columns=columns)


@any_store
@pytest.mark.filterwarnings("error")
def test_the_last_observation_is_no_step_that_another_rate_leaves_out(memory, tmp_path):
    data = {"observations": ARM, "actions": ARM[:4]}
    memory.save_perception("Push", "procedural", data, metadata={"fps": 20})
    memory.export(tmp_path / "out", format="lerobot", fps=10)
    assert_same(loaded(tmp_path / "out")[0]["action"], ARM[:4:2])


@any_store
@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
@pytest.mark.parametrize("unit", [0, 1000])
def test_timestamps_that_are_no_seconds_pair_frames_in_order(memory, tmp_path, version, unit):
    root = lerobot(tmp_path / "cups", version, ["eye"])
    for path in root.glob("data/*/*"):
        table = pq.read_table(path)
        times = pa.array(table["timestamp"].to_numpy() * unit)
        put(path, table.drop_columns("timestamp").append_column("timestamp", times))
    memory.import_(root)
    memory.export(tmp_path / "out", format="lerobot")
    assert_same(loaded(tmp_path / "out")[2]["eye"], decoded(max(root.glob("**/*.mp4")))[-7:])


@any_store
@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(("fps", "rate", "stride"), [(None, 20, 1), (20, 20, 1), (10, 10, 2)])
def test_the_rate_of_a_recording_follows_from_its_stamps(memory, tmp_path, fps, rate, stride):
    for period in (0.05, 0.048):
        data = {"observations": ARM[:4], "actions": ARM[:4], "timestamp": period * GOAL[:4]}
        memory.save_perception("Push", "procedural", data)
    memory.export(out := tmp_path / "out", format="lerobot", fps=fps)
    assert info_of(out)["fps"] == rate
    assert_same([each["action"] for each in loaded(out)], [ARM[:4:stride]] * 2)


@any_store
@pytest.mark.parametrize("actions", [np.zeros((5, 0)), ARM[:2]])
def test_nothing_is_written_without_a_column_that_was_asked_for(memory, tmp_path, actions):
    memory.save_perception("Push", "procedural", {"u": ARM, "q": actions})
    columns = {"action": "$data.u", "observation.state": "$data.q"}
    with pytest.raises(ValidationError, match=r"1 with a series .*: \$data.q"):
        memory.export(tmp_path / "out", format="lerobot", columns=columns)


@any_store
def test_lerobots_numbering_is_no_observation(open_memory, tmp_path):
    memory, again = open_memory(), open_memory(collection="again")
    data = {"state": ARM, "actions": ARM, "frame_index": GOAL, "index": GOAL}
    memory.save_perception("Push", "procedural", data)
    with pytest.warns(RobotMemWarning, match="frame_index, index"):
        memory.export(tmp_path / "out", format="minari")
    again.import_(tmp_path / "out")
    assert list(trajectories(again)[0]["data"]["observations"]) == ["state"]
