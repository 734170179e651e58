"""LeRobot data sets as its versions lay them out. scripts/check_lerobot.py has the real package."""

import io
import json
import struct
from functools import cache

import numpy as np
import pytest

av = pytest.importorskip("av", reason="needs the [formats] extra")
pa = pytest.importorskip("pyarrow", reason="needs the [formats] extra")
pq = pytest.importorskip("pyarrow.parquet")

FPS = 10
LENGTHS = (12, 25, 7)
TASKS = ("Stack the cups", "把杯子放好")
CAMERAS = ("observation.images.top", "wrist")
JOINTS = ["shoulder", "elbow", "grip"]


def steps_of(number, seed=0):
    length, random = LENGTHS[number], np.random.default_rng([seed, number])
    return {
        "observation.state": random.normal(size=(length, 3)).astype("f4"),
        "action": random.normal(size=(length, 3)).astype("f4"),
        "touch grid": random.integers(0, 9, (length, 2, 4)).astype("i2"),
        "note": [f"step {step}" for step in range(length)],
        "next.reward": np.full(length, 0.5, "f4"),
        "next.success": (np.arange(length) == length - 2) & (number != 1),
        "timestamp": (np.arange(length) / FPS).astype("f4"),
        "frame_index": np.arange(length),
        "episode_index": np.full(length, number),
        "index": sum(LENGTHS[:number]) + np.arange(length),
        "task_index": np.full(length, number % 2),
    }


def table_of(columns):
    def kind(series):
        inner = pa.from_numpy_dtype(series.dtype)
        for _ in series.shape[1:]:
            inner = pa.list_(inner)
        return inner

    return pa.table(
        {
            name: each if isinstance(each, list) else pa.array(each.tolist(), kind(each))
            for name, each in columns.items()
        }
    )


def frames_of(first, count):
    """Each shows its own number, by its shade."""
    shades = 5 * np.arange(first, first + count, dtype="u1")
    return np.broadcast_to(shades[:, None, None, None], (count, 32, 48, 3)).copy()


def mp4_of(frames, fps=FPS):
    """Equal frames get equal bytes, as copies of one recording have. x264 alone may vary them."""
    return _encoded(frames.tobytes(), frames.shape, fps)


@cache
def _encoded(pixels, shape, fps):
    file, frames = io.BytesIO(), np.frombuffer(pixels, np.uint8).reshape(shape).copy()
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", fps, {"g": "8", "bf": "2", "sc_threshold": "0"})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames.shape[1:3]
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return file.getvalue()


def turned(mp4, quarters):
    """With the matrix by which a phone tells players to turn its frames clockwise."""
    cos, sin = (65536 * each for each in [(1, 0), (0, 1), (-1, 0), (0, -1)][quarters])
    at = mp4.rindex(b"tkhd") + 44
    return mp4[:at] + struct.pack(">5i", cos, sin, 0, -sin, cos) + mp4[at + 20 :]


def files_of(images, kind="PNG"):
    library = pytest.importorskip("PIL.Image", reason="needs the [formats] extra")
    files = [io.BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        library.fromarray(image).save(file, kind)
    return [file.getvalue() for file in files]


def decoded(path):
    with av.open(str(path)) as container:
        return np.array([each.to_ndarray(format="rgb24") for each in container.decode(video=0)])


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, pa.Table):
        pq.write_table(content, path, row_group_size=10)
    elif isinstance(content, list):
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in content)
        path.write_text("".join(lines), "utf-8")
    else:
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())


def change_info(root, **changes):
    put(root / "meta/info.json", json.loads((root / "meta/info.json").read_text()) | changes)


def lerobot(root, version, cameras=(), seed=0):
    episodes = [steps_of(number, seed) for number in range(len(LENGTHS))]
    features = {name: {"dtype": "float32", "shape": [3], "names": None} for name in episodes[0]}
    features["observation.state"]["names"] = [JOINTS]
    features["action"]["names"] = {"motors": JOINTS}
    features |= {name: {"dtype": "video", "shape": [32, 48, 3]} for name in cameras}
    rows = [
        {"episode_index": number, "tasks": [TASKS[number % 2]], "length": length}
        for number, length in enumerate(LENGTHS)
    ]
    info = {"codebase_version": version, "fps": FPS, "features": features, "robot_type": "arm"}
    info |= {"total_episodes": len(rows), "chunks_size": 2}
    lay_out = _version_2 if version.startswith("v2") else _version_3
    info["data_path"], info["video_path"] = lay_out(root, episodes, rows, cameras)
    put(root / "meta/info.json", info)
    return root


def _version_2(root, episodes, rows, cameras):
    data = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
    video = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
    put(root / "meta/episodes.jsonl", rows)
    put(root / "meta/tasks.jsonl", [{"task_index": n, "task": t} for n, t in enumerate(TASKS)])
    for number, columns in enumerate(episodes):
        place = {"episode_chunk": number // 2, "episode_index": number}
        put(root / data.format(**place), table_of(columns))
        for camera in cameras:
            frames = frames_of(columns["index"][0], LENGTHS[number])
            put(root / video.format(video_key=camera, **place), mp4_of(frames))
    return data, video


def _version_3(root, episodes, rows, cameras):
    data = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
    video = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
    for number, row in enumerate(rows):
        row |= {"data/chunk_index": 0, "data/file_index": number // 2}
        for camera in cameras:
            start = sum(LENGTHS[:number]) / FPS
            place = {"chunk_index": 0, "file_index": 0, "from_timestamp": start}
            row |= {f"videos/{camera}/{key}": value for key, value in place.items()}
    put(root / "meta/episodes/chunk-000/file-000.parquet", pa.Table.from_pylist(rows))
    put(root / "meta/tasks.parquet", pa.table({"task_index": [0, 1], "__index_level_0__": TASKS}))
    for file, together in enumerate([episodes[:2], episodes[2:]]):
        table = pa.concat_tables(map(table_of, together))
        put(root / data.format(chunk_index=0, file_index=file), table)
    for camera in cameras:
        name = video.format(video_key=camera, chunk_index=0, file_index=0)
        put(root / name, mp4_of(frames_of(0, sum(LENGTHS))))
    return data, video


def trajectories(memory):
    """Whole, in the order in which they came."""
    ids = memory.table([], context_filter={"$perception_type": "procedural"})["id"]
    return [memory.get(each) for each in sorted(ids)]


def parts_of(memory, memory_id):
    """The `first_step` of each memory in which an episode is stored."""
    parts = memory._runtime.store.read(lambda r: r.memories(r.parts.with_all([memory_id])))
    return sorted(part.version.context["trajectory"]["first_step"] for part in parts)


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key, value in expected.items():
            assert_same(found[key], value)
    elif isinstance(expected, tuple | list):
        assert (type(found), len(found)) == (type(expected), len(expected))
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def is_nothing(imported):
    return not any(imported.values())
