import io
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

from robotmem import MissingExtraError, RobotMemory, ValidationError, Video, as_video, read_video
from robotmem.cli.output import to_json
from robotmem.formats.videos import cut, from_files
from tests.datasets.sources import files_of, turned
from tests.viewer.test_payloads import previews

av = pytest.importorskip("av", reason="needs the [formats] extra")
pytestmark = pytest.mark.filterwarnings("error::DeprecationWarning:robotmem")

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
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = 64, 80, "yuv420p"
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
    with av.open(io.BytesIO(video.data)) as container:
        codec = container.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "gbrp")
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
@pytest.mark.parametrize("kept", [-1000, 0])
def test_a_truncated_file_is_refused(tmp_path, flags, kept):
    path = write(tmp_path / "a.mp4", **flags)
    path.write_bytes(path.read_bytes()[:kept])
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


def test_a_stretch_of_a_video_with_a_varying_rate_has_exactly_its_frames(tmp_path):
    gaps = np.random.default_rng(0).choice([5, 17, 120], 40)
    times = np.cumsum(gaps) - gaps[0]
    with av.open(str(path := tmp_path / "phone.mp4"), "w") as container:
        stream = container.add_stream("libx264", 30, CODECS["h264 with B-frames"][1])
        encoder = stream.codec_context
        encoder.height, encoder.width = 64, 80
        encoder.time_base = Fraction(1, 1000)
        for image, time in zip(moving(), times.tolist(), strict=True):
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    whole = played(path)
    for first in range(0, 30, 3):
        by_time = read_video(path, times[first] / 1000, times[first + 9] / 1000)
        for video in (by_time, cut(read_video(path), first, first + 9)):
            assert np.array_equal(video, whole[first : first + 9])


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_frames_are_turned_as_a_player_turns_them(tmp_path, quarters):
    upright = np.rot90(played(path := write(tmp_path / "phone.mp4")), -quarters, (1, 2))
    path.write_bytes(turned(path.read_bytes(), quarters))
    video = read_video(path, 5 / 30)
    assert np.array_equal(video, upright[5:])
    assert np.array_equal(cut(video, 10, 20), upright[15:25])


@pytest.mark.parametrize(
    ("kind", "dtype", "shape"),
    [
        ("PNG", "u2", ()),
        ("PNG", "u1", ()),
        ("PNG", "u1", (4,)),
        ("TIFF", "u2", ()),
        ("TIFF", "f4", ()),
    ],
)
def test_image_files_give_the_values_that_they_hold(kind, dtype, shape):
    images = (
        np.random.default_rng(0).uniform(0, 3000, (3, 9, 11, *shape)).astype("i8").astype(dtype)
    )
    np.testing.assert_array_equal(from_files(files_of(images, kind)), images, strict=True)


def test_metadata_that_is_not_utf8_is_no_obstacle(tmp_path):
    data = as_video(frames := np.zeros((2, 16, 16, 3), "u1"), 10).data
    assert b"Lavf" in data
    (path := tmp_path / "odd.mp4").write_bytes(data.replace(b"Lavf", b"L\xffvf"))
    assert np.array_equal(read_video(path)[:], frames)
