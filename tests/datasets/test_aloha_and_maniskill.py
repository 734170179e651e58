"""The files are laid out as ALOHA's `record_episodes.py` and ManiSkill's `RecordEpisode` do."""

import io
import json
import zipfile

import numpy as np
import pytest

from robotmem import RobotMemWarning, ValidationError, Video
from robotmem.formats.videos import cut
from tests.datasets.sources import assert_same, decoded, is_nothing, trajectories
from tests.datasets.test_robomimic import fill, h5py

Image = pytest.importorskip("PIL.Image", reason="needs the [test-formats] extra")

pytestmark = pytest.mark.any_store

STEPS = 5


def reddish(number):
    frames = np.zeros((STEPS, 32, 48, 3), np.uint8) + np.uint8([200, 10 * number, 30])
    frames[..., 1] += np.uint8(np.arange(STEPS)[:, None, None] * np.arange(48) // 4)
    return frames


def teleoperated(number):
    qpos, qvel, action = np.random.default_rng(number).normal(size=(3, STEPS, 14)).astype("f4")
    images = {"cam_high": reddish(number)}
    return {"action": action, "observations": {"qpos": qpos, "qvel": qvel, "images": images}}


def encoded(frame, kind):
    """As `cv2.imencode` does, which takes the channels for blue, green and red."""
    Image.fromarray(frame[..., ::-1] if frame.ndim == 3 else frame).save(file := io.BytesIO(), kind)
    return file.getvalue()


def padded(files):
    return np.array(files, "S").view(np.uint8).reshape(len(files), -1)


def aloha(folder, numbers, packed=None, **attributes):
    folder.mkdir(exist_ok=True)
    for number in numbers:
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            data = teleoperated(number)
            if packed:
                files = [encoded(frame, "JPEG") for frame in reddish(number)]
                data["observations"]["images"]["cam_high"] = packed(files)
                data["compress_len"] = np.float32([list(map(len, files))])
            fill(file, data)
            file.attrs.update(sim=False, compress=bool(packed), **attributes)
    return folder


def test_a_folder_of_alohas_episodes_comes_in_order(memory, tmp_path):
    folder, told = aloha(tmp_path / "wipe_wine", [10, 2]), []
    (folder / "metadata.json").write_text("{}")
    (folder / "._episode_2.hdf5").write_bytes(b"\0\5")
    with h5py.File(folder / "episode_2_features.hdf5", "w") as file:
        file["features"] = np.ones(3)
    with pytest.warns(RobotMemWarning, match="features.hdf5, which is not in the layout of aloha"):
        memory.import_(folder, progress=lambda done, total: told.append(done / total))
    found = trajectories(memory)
    assert_same([each["data"] for each in found], [teleoperated(2), teleoperated(10)])
    session = memory.get_session(found[1]["session_id"])
    labels = {"format": "aloha", "dataset": "wipe_wine", "episode": "episode_10", "sim": False}
    assert session["context"].items() >= labels.items()
    assert (found[0]["metadata"]["fps"], found[0]["context"]["trajectory"]["steps"]) == (50, STEPS)
    assert (told, told[-1]) == (sorted(told), 1)
    assert is_nothing(memory.import_(folder / "episode_2.hdf5"))


@pytest.mark.parametrize("packed", [padded, lambda files: np.array(files, "S")])
def test_compressed_frames_are_those_that_the_camera_gave(memory, tmp_path, packed):
    folder = aloha(tmp_path / "set", [1], packed, frame_rate=30)
    depths = np.arange(1000, 1000 + STEPS * 64, dtype=np.uint16).reshape(STEPS, 8, 8)
    with h5py.File(folder / "episode_1.hdf5", "a") as file:
        file["observations/depth"] = packed([encoded(frame, "PNG") for frame in depths])
        file["observations/contacts"] = flags = np.eye(STEPS, dtype=np.uint8)
    memory.import_(folder)
    seen = (data := memory.get(1)["data"])["observations"]
    video = seen["images"]["cam_high"]
    assert (type(video), video.fps) == (Video, 30)
    np.testing.assert_allclose(video[:].astype(int), reddish(1), atol=6)
    assert all(encoded(frame, "JPEG") in video.data for frame in reddish(1))
    assert_same(cut(video, 1, 3)[:], video[1:3])
    memory.export(out := tmp_path / "out", format="lerobot")
    assert_same(decoded(next(out.glob("**/*.mp4"))), video[:])
    assert_same((seen["depth"], seen["contacts"]), (depths, flags))
    assert data.keys() == {"action", "observations"}


def simulated(number):
    random, last = np.random.default_rng(number), np.arange(STEPS) == STEPS - 1
    camera = {"rgb": random.integers(256, size=(STEPS + 1, 8, 8, 3), dtype=np.uint8)}
    return {
        "obs": {"agent": {"qpos": random.normal(size=(STEPS + 1, 9))}, "sensor_data": camera},
        "env_states": {"actors": {"cube": random.normal(size=(STEPS + 1, 13))}},
        "actions": random.normal(size=(STEPS, 8)).astype("f4"),
        "rewards": np.ones(STEPS, "f4"),
        "terminated": last & (number == 0),
        "truncated": last & (number != 0),
        "success": last & (number == 0),
    }


@pytest.fixture
def maniskill(tmp_path):
    with h5py.File(tmp_path / "trajectory.rgb.h5", "w") as file:
        fill(file, {f"traj_{number}": simulated(number) for number in (10, 0)})
    env = {"env_id": "PickCube-v1", "env_kwargs": {"sim_config": {"control_freq": 25}}}
    episodes = [
        {"episode_id": n, "episode_seed": 7 + n, "control_mode": "pd", "reset_kwargs": {"seed": n}}
        for n in (0, 10)
    ]
    told = {"env_info": env, "episodes": episodes}
    (tmp_path / "trajectory.rgb.json").write_text(json.dumps(told))
    return tmp_path / "trajectory.rgb.h5"


def test_maniskills_episodes_have_what_their_json_says(memory, maniskill, tmp_path):
    memory.import_(maniskill)
    found = first, second = trajectories(memory)
    assert_same([each["data"] for each in found], [simulated(0), simulated(10)])
    assert (first["content"], first["metadata"]["fps"]) == ("Trajectory in PickCube-v1", 25)
    assert second["metadata"]["attributes"]["reset_kwargs"] == {"seed": 10}
    expected = {"steps": 5, "success": False, "truncated": True, "has_final_observation": True}
    assert second["context"]["trajectory"].items() >= expected.items()
    assert memory.count({"$session.seed": 7, "trajectory.success": True}) == 1
    memory.export(tmp_path / "out", format="minari")
    with h5py.File(tmp_path / "out/data/main_data.hdf5") as file:
        qpos = file["episode_0/observations/agent/qpos"][()]
    assert_same(qpos, simulated(0)["obs"]["agent"]["qpos"])


def test_what_maniskills_two_files_lack_is_named(memory, maniskill):
    with h5py.File(maniskill, "a") as file:
        del file["traj_10"]
    with pytest.warns(RobotMemWarning, match="Missing .*traj_10 in trajectory.rgb.h5"):
        memory.import_(maniskill)
    maniskill.with_suffix(".json").unlink()
    with pytest.warns(RobotMemWarning, match="trajectory.rgb.json is missing"):
        assert memory.import_(maniskill)["memories_added"] == 0


def zipped(path):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("notes.txt", "No buffer")


OTHERS = {
    "set.npz": (lambda path: np.savez(path, np.ones(2)), "a zip file of NumPy arrays"),
    "set.npy": (lambda path: np.save(path, np.ones(2)), "a NumPy array"),
    "set.zip": (zipped, "a zip file of 0 replay buffers"),
    "cut.zarr.zip": (b"PK\3\4 cut", "a zip file that is damaged"),
    "steps.parquet": (b"PAR1\0", "a Parquet file"),
    "demos.pkl": (b"\x80\x04K\x01.", "a pickle"),
    "demos.hdf5": (b"version https://git-lfs.github.com/spec/v1", "a pointer of Git LFS"),
    "set/1.0.0/train.tfrecord-00000": (b"", "an RLDS or TensorFlow data set"),
    "set/lift/demo.hdf5": (b"", "a folder of data sets"),
}


@pytest.mark.parametrize("name", OTHERS)
def test_any_other_file_is_refused_under_its_true_name(memory, tmp_path, name):
    (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    content, found = OTHERS[name]
    content(path) if callable(content) else path.write_bytes(content)
    with pytest.raises(ValidationError, match=f"found {found}"):
        memory.import_(tmp_path / name.split("/")[0])
