"""Images as series and as targets."""

import pickle
from contextlib import closing

import apsw
import numpy as np
import pytest

from robotmem import EmbeddingError, RobotMemory, RobotMemWarning, ValidationError, as_video
from robotmem.calls.runtime.frames import Thumbnails


def film(steps=12, channel=0, height=48, width=64):
    """A square of one colour that crosses a grey table."""
    frames = np.full((steps, height, width, 3), 90, np.uint8)
    for step, frame in enumerate(frames):
        left = step * width // (steps + 2)
        frame[height // 4 : height // 2, left : left + width // 6, channel] = 250
    return frames


def save(memory, frames):
    data = {"camera": frames, "actions": np.arange(len(frames))}
    return memory.save_perception("Trajectory", "procedural", data)["memory_id"]


class Counting(Thumbnails):
    def __init__(self, name="counting"):
        self.name, self.frames = name, 0

    def __call__(self, frames):
        self.frames += len(frames)
        return super().__call__(frames)


VIEWS = {
    "as it was": lambda frame: frame,
    "darker": lambda frame: (frame * 0.4 + 5).astype(np.uint8),
    "floats up to 1": lambda frame: frame / 255,
    "channels first": lambda frame: frame.transpose(2, 0, 1),
    "twice the size": lambda frame: frame.repeat(2, 0).repeat(2, 1),
}


@pytest.mark.parametrize("view", VIEWS)
def test_an_image_finds_its_frame(open_memory, view):
    memory = open_memory()
    red, _ = save(memory, film()), save(memory, film(channel=2))
    found = memory.nearest("$data.camera", VIEWS[view](film()[7]), values=["$data.actions"])
    assert (found["ids"].tolist(), found["values"]["$data.actions"].tolist()) == ([[red]], [[7]])


def test_several_images_are_several_targets_or_a_motion(store):
    saved = save(store, film())
    assert store.nearest("$data.camera", film()[[2, 9, 4]])["steps"].tolist() == [[2], [9], [4]]
    found = store.match("$data.camera", film()[3:10:2], 1, metric="cosine")
    assert [found[name].item() for name in ("ids", "starts", "stops")] == [saved, 3, 10]


def test_grey_frames_lists_and_frames_with_nan(store):
    depth = film()[..., 0].astype(np.float32)
    gappy = depth.copy()
    gappy[5, 0, 0] = np.nan
    save(store, gappy)
    assert store.nearest("$data.camera", depth[4])["steps"].tolist() == [[4]]
    assert store.nearest("$data.camera", depth[:3])["steps"].tolist() == [[0], [1], [2]]
    assert 5 not in store.nearest("$data.camera", depth[5], 12)["steps"]
    listed = save(store, [None, depth[0], depth[5].repeat(2, 0)])
    found = store.nearest("$data.camera", depth[5])
    assert (found["ids"].item(), found["steps"].item()) == (listed, 2)


def test_an_image_against_numbers_is_told_so(store):
    assert store.nearest("$data.camera", film()[0])["ids"].tolist() == [[-1]]
    save(store, film())
    with pytest.warns(RobotMemWarning, match="expected images, found rows of length 1"):
        store.nearest("$data.actions", film()[0])
    with pytest.warns(RobotMemWarning, match="expected rows of length 2, found images"):
        store.nearest("$data.camera", [0, 0])


def test_vectors_are_made_once_for_all_who_name_the_same_encoder(open_memory):
    def frames_encoded(encoder, **options):
        memory = open_memory(frame_encoder=encoder, **options)
        for _ in range(2):
            assert memory.nearest("$data.camera", frames[299])["distances"].item() < 1e-6
        return encoder.frames - 2

    save(open_memory(), frames := film(300, height=8, width=320))
    assert frames_encoded(Counting(), read_only=True) == 300
    assert frames_encoded(Counting()) == 300
    assert frames_encoded(Counting(), index=False) == 0
    assert frames_encoded(Counting(), read_only=True) == 0
    assert frames_encoded(Counting("another")) == 300
    assert [frames_encoded(Counting(None)) for _ in range(2)] == [300, 300]


def test_a_purge_takes_the_vectors_and_pieces_with_it(tmp_path):
    def rows():
        with closing(apsw.Connection(str(tmp_path / "store.db"))) as db:
            tables = ("frame_vectors", "payload_pieces")
            return [db.execute(f"SELECT count(*) FROM {table}").get for table in tables]

    with RobotMemory(tmp_path / "store.db", embedder=None) as memory:
        saved = save(memory, film())
        memory.nearest("$data.camera", film()[0])
        assert all(rows())
        memory.purge(saved)
        assert rows() == [0, 0]
        assert memory.nearest("$data.camera", film()[0])["ids"].item() == -1


def test_a_purge_while_frames_are_encoded_leaves_them_out(open_memory):
    def purging(frames):
        if len(frames) > 1 and memory.count() == 2:
            memory.purge(doomed)
        return Thumbnails()(frames)

    purging.name = "purging"
    memory = open_memory(frame_encoder=purging)
    doomed, kept = save(memory, film(40)), save(memory, film(channel=1))
    assert set(memory.nearest("$data.camera", film()[0], 12)["ids"][0]) == {kept}


def test_a_copy_keeps_the_encoder(open_memory):
    memory = open_memory(frame_encoder=Counting("mine"))
    with pickle.loads(pickle.dumps(memory)) as copy:
        assert copy._runtime.frames.encoder.name == "mine"


@pytest.mark.parametrize("encoder", [lambda frames: np.ones(5), lambda frames: 1 / 0])
def test_an_encoder_that_fails_is_named(open_memory, encoder):
    with pytest.raises(EmbeddingError, match="frame_encoder"):
        open_memory(frame_encoder=encoder).nearest("$data.camera", film()[0])
    with pytest.raises(ValidationError, match="frame_encoder"):
        open_memory(frame_encoder="dinov2")


def test_a_stored_video_is_searched_as_its_frames(store):
    pytest.importorskip("av", reason="needs the [formats] extra")
    save(store, as_video(film(40, width=128), 30))
    found = store.nearest("$data.camera", film(40, width=128)[35], values=["$data.camera"])
    assert found["steps"].tolist() == [[35]]
    assert np.abs(found["values"]["$data.camera"][0, 0] - film(40, width=128)[35]).mean() < 3
    assert len(store.get(1, keys=["camera"])["data"]["camera"]) == 40
