import json

import numpy as np
import pytest

from robotmem import ValidationError
from tests.datasets.sources import assert_same, frames_of, is_nothing, trajectories

h5py = pytest.importorskip("h5py", reason="needs the [formats] extra")

pytestmark = pytest.mark.any_store


def demo(number):
    random = np.random.default_rng(number)
    seen = {"robot0_eef_pos": random.normal(size=(7, 3)), "agentview_image": frames_of(number, 7)}
    return {
        "actions": random.normal(size=(6, 7)),
        "states": random.normal(size=(6, 32)),
        "rewards": np.array([0, 0, 0, 0, 1.0, 1.0]),
        "dones": np.array([0, 0, 0, 0, 1, 1]),
        "obs": {name: each[:-1] for name, each in seen.items()},
        "next_obs": {name: each[1:] for name, each in seen.items()},
    }


def fill(group, data):
    for name, value in data.items():
        if isinstance(value, dict):
            fill(group.create_group(name), value)
        else:
            group.create_dataset(name, data=value, compression="gzip")


@pytest.fixture
def path(tmp_path):
    with h5py.File(tmp_path / "lift.hdf5", "w") as file:
        fill(file, {"data": {f"demo_{number}": demo(number) for number in (2, 10)}})
        environment = {"env_name": "Lift", "type": 1, "env_kwargs": {"control_freq": 20}}
        file["data"].attrs.update(total=12, env_args=json.dumps(environment))
        file["data/demo_2"].attrs.update(num_samples=6, model_file="<mujoco>\n" * 9000)
        file["data/demo_10"].attrs.update(success=True, ep_meta='{"lang": "Lift the cube"}')
        file["mask/train"] = np.array(["demo_10"], "S")
    return tmp_path / "lift.hdf5"


def test_each_demonstration_keeps_its_values_task_and_masks(memory, path):
    memory.import_(path)
    first, second = trajectories(memory)
    assert_same((first["data"], second["data"]), (demo(2), demo(10)))
    assert (first["content"], second["content"]) == ("Trajectory in Lift", "Lift the cube")
    assert [each["context"]["trajectory"]["success"] for each in (first, second)] == [None, True]
    assert first["context"]["trajectory"]["total_reward"] == 2
    assert memory.count({"$session.masks": "train"}) == 1
    assert memory.get_session(first["session_id"])["ended_at"] == "1970-01-01T00:00:00.300000+00:00"
    assert is_nothing(memory.import_(path.rename(path.with_name("no suffix"))))


LIBERO = {"env_kwargs": {"control_freq": 20}}
ISAAC_LAB = {"env_name": "Isaac-Stack-v0", "sim_args": {"dt": 0.01, "decimation": 5}}


@pytest.mark.parametrize(
    "shared", [{"env_args": LIBERO}, {"env_args": ISAAC_LAB}, {"env_info": {"control_freq": 20}}]
)
def test_what_a_replay_needs_is_kept(memory, tmp_path, shared):
    shared = {name: json.dumps(value) for name, value in shared.items()}
    scenes, start = ["<mujoco>\n" * 9000, "<mujoco>\n" * 200_000], np.array([0.1, 1 / 3])
    for number, scene in enumerate(scenes):
        with h5py.File(tmp_path / f"task_{number}.hdf5", "w") as file:
            fill(file, {"data": {"demo_0": demo(number)}})
            file["data"].attrs.update(shared)
            file["data/demo_0"].attrs.update(model_file=scene, init_state=start)
            file["data/demo_0/actions"].attrs["unit"] = "rad"
    (folder := tmp_path / "suite").mkdir()
    for each in tmp_path.glob("*.hdf5"):
        each.rename(folder / each.name)
    memory.import_(folder)
    usual, large = trajectories(memory)
    kept = {"model_file": scenes[0], "init_state": start.tolist(), "actions/unit": "rad"}
    assert usual["metadata"]["attributes"] == shared | kept
    assert (usual["metadata"]["fps"], large["data"]["model_file"]) == (20, scenes[1])


def test_an_export_ends_with_the_last_next_observation(memory, path, tmp_path):
    memory.import_(path)
    memory.export(tmp_path / "out", format="minari")
    with h5py.File(tmp_path / "out/data/main_data.hdf5") as file:
        assert_same(file["episode_0/observations/agentview_image"][()], frames_of(2, 7))


def link(file, secret):
    file["data/demo_2/more"] = h5py.ExternalLink(secret, "/keys")


def link_by_way_of_another(file, secret):
    file["door"] = h5py.ExternalLink(secret, "/")
    file["data/demo_2/more"] = h5py.SoftLink("/door/keys")


def raw_file(file, secret):
    file["data/demo_2"].create_dataset("more", (6,), "u1", external=[(secret, 0, 6)])


def virtual(file, secret):
    layout = h5py.VirtualLayout((6,), "f8")
    layout[:] = h5py.VirtualSource(secret, "keys", (6,))
    file["data/demo_2"].create_virtual_dataset("more", layout)


@pytest.mark.parametrize("lead_out", [link, link_by_way_of_another, raw_file, virtual])
def test_nothing_is_read_from_another_file(memory, path, tmp_path, lead_out):
    with h5py.File(secret := str(tmp_path / "secret.h5"), "w") as file:
        file["keys"] = np.ones(6)
    with h5py.File(path, "a") as file:
        lead_out(file, secret)
    with pytest.raises(ValidationError, match=r"another file\. Nothing was imported"):
        memory.import_(path)


def test_a_link_within_the_file_is_followed_unless_it_loops(memory, path):
    with h5py.File(path, "a") as file:
        file["data/demo_2/more"] = h5py.SoftLink("obs/robot0_eef_pos")
    memory.import_(path)
    assert_same(trajectories(memory)[0]["data"]["more"], demo(2)["obs"]["robot0_eef_pos"])
    with h5py.File(path, "a") as file:
        file["data/demo_2/obs/up"] = file["data/demo_2"]
    with pytest.raises(ValidationError, match="a loop of links"):
        memory.import_(path)


def test_a_cut_or_foreign_file_is_named(memory, path):
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValidationError, match=r"lift\.hdf5: expected an HDF5 file.*truncated"):
        memory.import_(path)
    with h5py.File(path, "w") as file:
        file["weights"] = np.ones(3)
    with pytest.raises(ValidationError, match=r"ALOHA or ManiSkill, found \['weights'\]"):
        memory.import_(path)
    assert memory.check()["ok"]
