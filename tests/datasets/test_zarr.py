import json
import shutil

import numpy as np
import pytest

from robotmem import RobotMemWarning, ValidationError
from tests.datasets.sources import assert_same, frames_of, is_nothing, trajectories

zarr = pytest.importorskip("zarr", reason="needs the [formats] extra")

pytestmark = pytest.mark.any_store

HAS_FORMAT_3 = not zarr.__version__.startswith("2.")
ENDS = [5, 12, 16]
RANDOM = np.random.default_rng(0)
STEPS = {
    "action": RANDOM.normal(size=(16, 2)).astype("f4"),
    "keypoint": RANDOM.normal(size=(16, 9, 2)),
    "img": frames_of(0, 16),
}


def put(root, name, values):
    values = np.asarray(values)
    chunks = (3, *values.shape[1:])
    zarr.open_array(
        str(root), mode="w", path=name, shape=values.shape, chunks=chunks, dtype=values.dtype,
        **({"zarr_format": 3 if (root / "zarr.json").exists() else 2} if HAS_FORMAT_3 else {}),
    )[...] = values  # fmt: skip


def buffer(root, version=2):
    zarr.open_group(str(root), mode="w", **({"zarr_format": version} if HAS_FORMAT_3 else {}))
    for name, values in STEPS.items():
        put(root, f"data/{name}", values)
    put(root, "meta/episode_ends", ENDS)
    return root


@pytest.fixture
def root(tmp_path):
    return buffer(tmp_path / "push.zarr")


@pytest.mark.parametrize("version", [2, 3] if HAS_FORMAT_3 else [2])
@pytest.mark.parametrize("zipped", [None, "push.zarr", "."])
def test_each_episode_has_its_own_rows(memory, tmp_path, version, zipped):
    path = folder = buffer(tmp_path / "sets/push.zarr", version)
    put(folder, "meta/success", [True, False, True])
    put(folder, "meta/bounds", np.eye(2))
    if zipped:
        path = shutil.make_archive(tmp_path / "push.zarr", "zip", tmp_path / "sets" / zipped)
    told = []
    memory.import_(path, progress=lambda *each: told.append(each))
    found = trajectories(memory)
    spans = zip([0, *ENDS], ENDS, strict=False)
    expected = [{name: each[a:b] for name, each in STEPS.items()} for a, b in spans]
    assert_same([each["data"] for each in found], expected)
    session = memory.get_session(found[1]["session_id"])
    assert session["context"].items() >= {"format": "zarr", "dataset": "push", "episode": 1}.items()
    assert session["outcome_score"] == 0
    assert found[1]["metadata"]["attributes"] == {"success": False, "bounds": [[1, 0], [0, 1]]}
    assert told == [(1, 3), (2, 3), (3, 3)]
    assert is_nothing(memory.import_(folder))


def test_what_is_left_out_is_named(memory, root):
    put(root, "data/force", np.ones(15))
    put(root, "data/late", np.ones(18))
    put(root, "meta/episode_ends", [5, 5, 16])
    with pytest.warns(RobotMemWarning, match="Left out .* data/force, which has 15 rows"):
        imported = memory.import_(root)
    assert imported["left_out"] == [
        "data/force, which has 15 rows for 16 steps",
        "2 rows of data/late after the last episode",
        "episode 1, which has no steps",
    ]
    assert [len(each["data"]["late"]) for each in trajectories(memory)] == [5, 11]


def described(root, name, **changes):
    path = root / name / ".zarray"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def enormous(root):
    put(root, "meta/episode_ends", [10**12])
    described(root, "data/action", shape=[10**12, 2])


def linked(root):
    (root.parent / "secret").write_text("keys")
    (root / "data/action/9.0").symlink_to(root.parent / "secret")


FAULTS = {
    "pickle": lambda root: described(root, "data/img", compressor={"id": "pickle"}),
    "rising episode_ends": lambda root: put(root, "meta/episode_ends", [5, 3, 16]),
    "pip install imagecodecs": lambda root: described(
        root, "data/img", compressor={"id": "imagecodecs_new"}
    ),
    "at most 8 GiB": enormous,
    "leads outside": linked,
    "damaged": lambda root: (root / "data/action/0.0").write_bytes(b"\x02\x01 cut"),
    "a zarr store without meta/episode_ends": lambda root: shutil.rmtree(root / "meta"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_buffer_is_refused_with_the_cause(memory, root, cause):
    FAULTS[cause](root)
    with pytest.raises(ValidationError, match=cause):
        memory.import_(root)
    assert memory.count() == 0


def test_an_absent_chunk_is_named(memory, root):
    (root / "data/action/1.0").unlink()
    with pytest.warns(
        RobotMemWarning, match="1 chunks of data/action, which are absent and read as 0"
    ):
        memory.import_(root)
