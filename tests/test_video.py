import json
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from robotmem import MissingExtraError, RobotMemory, ValidationError, Video, as_video, read_video
from robotmem.cli.output import to_json
from robotmem.formats.videos import encoding_of
from robotmem.viewer.perceptions import previews

av = pytest.importorskip("av", reason="needs the [formats] extra")

CODECS = {
    "h264 with B-frames": ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}),
    "open groups": ("libx264", {"x264-params": "keyint=10:bframes=3:b-adapt=0:open-gop=1"}),
    "av1": ("libsvtav1", {"g": "8", "preset": "12"}),
}


def moving(count=40, height=64, width=80):
    scene = np.random.default_rng(0).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    scene = scene.repeat(8, 0).repeat(8, 1)
    return np.stack([np.roll(scene, step, 1) for step in range(count)])


def write(path, codec="libx264", options=None, **container_options):
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream(codec, 30, options)
        stream.height, stream.width, stream.pix_fmt = 64, 80, "yuv420p"
        for image in moving():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode())
    return path


def played(path):
    with av.open(str(path)) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


@pytest.mark.parametrize("codec", CODECS)
def test_any_stretch_of_a_file_has_exactly_its_frames(tmp_path, codec):
    # For root, SVT-AV1 makes the calling thread real-time, which would starve all later tests.
    with ThreadPoolExecutor(1) as thread:
        path = thread.submit(write, tmp_path / "all.mp4", *CODECS[codec]).result()
    whole = played(path)
    assert np.array_equal(read_video(path), whole)
    for start in range(40):
        stop = min(start + 1 + start % 13, 40)
        video = read_video(path, start / 30, stop / 30)
        assert (video.shape, video.fps) == (whole[start:stop].shape, 30)
        assert np.array_equal(video, whole[start:stop])
        assert np.array_equal(video[-1], whole[stop - 1])
        assert len(video.data) < path.stat().st_size
        (tmp_path / "cut.mp4").write_bytes(video.data)
        assert np.array_equal(played(tmp_path / "cut.mp4")[: len(video)], whole[start:stop])
        assert np.array_equal(read_video(tmp_path / "cut.mp4")[0], whole[start])


@pytest.mark.parametrize(
    "key",
    [0, -1, np.int64(17), np.s_[5:30:7], np.s_[::-3], np.s_[4:4], [31, 2, 2, 19], np.s_[3, 1:5, 0],
     np.s_[2:9, ..., 0], np.s_[..., 1], np.arange(40) % 9 == 0, np.s_[[3, 1], [5, 6]]],
)  # fmt: skip
def test_a_video_is_indexed_as_its_array_is(key):
    frames = moving()
    assert np.array_equal(as_video(frames, 30)[key], frames[key])


def test_frames_of_any_size_are_encoded_without_loss():
    frames = np.random.default_rng(0).integers(0, 256, (3, 17, 23, 3), np.uint8)
    video = as_video(frames, 29.97)
    assert np.array_equal(list(video), frames)
    assert np.array_equal(as_video(frames[..., 0], 10)[..., 2], frames[..., 0])
    assert encoding_of(video) == ("h264", "gbrp")
    with pytest.raises(IndexError):
        video[3]
    with pytest.raises(ValidationError, match="found float64"):
        as_video(frames / 255, 10)


def test_a_video_is_stored_exported_and_shown_without_pyav(tmp_path, monkeypatch):
    video = as_video(moving(), 30)
    monkeypatch.setitem(sys.modules, "av", None)
    with RobotMemory(tmp_path / "a.db", embedder=None) as memory:
        memory.save_perception("the wrist camera", data={"cameras": [video]})
        memory.export(tmp_path / "a.jsonl")
    with RobotMemory(tmp_path / "b.db", embedder=None) as memory:
        memory.import_(tmp_path / "a.jsonl")
        data = memory.get(1)["data"]
    assert data == {"cameras": [video]}
    assert json.loads(to_json(data))["cameras"][0]["shape"] == [40, 64, 80, 3]
    assert "40 frames" in previews(data)["values"][0][1]
    with pytest.raises(MissingExtraError, match="formats"):
        data["cameras"][0][0]


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "private.mp4")
    playlist = b"ffconcat version 1.0\nfile private.mp4\n"
    (tmp_path / "list.mp4").write_bytes(playlist)
    assert len(played("list.mp4")) == 40
    with pytest.raises(ValidationError, match="expected a whole mp4"):
        read_video("list.mp4")
    with pytest.raises(ValidationError, match="expected a whole mp4"):
        Video(playlist, (1, 64, 80, 3), 30)[0]


@pytest.mark.parametrize("flags", [{}, {"movflags": "faststart"}])
def test_a_truncated_file_is_refused(tmp_path, flags):
    path = write(tmp_path / "a.mp4", **flags)
    path.write_bytes(path.read_bytes()[:-1000])
    with pytest.raises(ValidationError, match=r"a\.mp4: expected"):
        read_video(path)


def test_a_shape_that_the_bytes_do_not_have_is_an_error():
    data = as_video(moving(), 30).data
    with pytest.raises(ValidationError, match="expected 41 frames, found 40"):
        Video(data, (41, 64, 80, 3), 30)[0]
    with pytest.raises(ValidationError, match=r"found \(64, 80\)"):
        Video(data, (40, 8, 8, 3), 30)[0]


def test_the_viewer_shows_stills_from_all_through_a_video():
    frames = moving()
    (shown,) = previews({"camera": as_video(frames, 30)})["arrays"]
    stills = shown["images"]["frames"]
    assert (shown["images"]["count"], stills[-1]["number"]) == (40, 36)
    assert (
        stills[-1]["pixels"] == previews(frames[36])["arrays"][0]["images"]["frames"][0]["pixels"]
    )


def test_a_stored_video_is_searched_by_its_frames(memory):
    frames = np.concatenate([moving(70), moving(70)[:, ::-1], 255 - moving(70), moving(70) ^ 128])
    data = {"camera": as_video(frames, 30), "actions": np.arange(280)}
    memory.save_perception("an array", data={"camera": moving(5)[..., ::-1]})
    saved = memory.save_perception("a video", data=data)["memory_id"]
    found = memory.nearest("$data.camera", frames[[33, 270]], values=["$data.actions"])
    assert found["ids"].tolist() == [[saved], [saved]]
    assert found["values"]["$data.actions"].tolist() == [[33], [270]]
    stretch = memory.match("$data.camera", frames[100:110], 1)
    assert (stretch["starts"].item(), stretch["stops"].item()) == (100, 110)
    seen = memory.nearest("$data.actions", [42], values=["$data.camera"], horizon=2)
    assert np.array_equal(seen["values"]["$data.camera"][0, 0], frames[42:44])
    assert memory.get(saved, keys=["camera"])["data"] == {"camera": data["camera"]}
