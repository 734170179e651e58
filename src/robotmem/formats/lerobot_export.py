"""Writing a LeRobot data set of version 3, with the statistics that its policies normalise by.

Each episode's video is a file of its own, copied as it is.
"""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.video import Video
from robotmem.formats.arrow import column_of
from robotmem.formats.exporting import Choice, Shared, Stored, as_columns, is_camera
from robotmem.formats.lerobot import BOOKKEEPING
from robotmem.formats.videos import USUAL_FPS, as_video, encoding_of, write_steps

_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA_PATH, _VIDEO_PATH = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
_FILES_A_CHUNK, _FILE_MB, _EPISODES_A_FILE = 1000, 100, 500
# What pandas notes in a file, by which LeRobot finds the tasks as the table's index.
_TASKS_AS_INDEX = {
    "index_columns": ["task"],
    "column_indexes": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": own, "numpy_type": kind, "metadata": None}
        for name, own, kind in [("task_index", "int64", "int64"), ("task", "unicode", "object")]
    ],
}
_QUANTILES = {"q01": 0.01, "q10": 0.1, "q50": 0.5, "q90": 0.9, "q99": 0.99}
_MOST_NUMBERS = 1 << 20
_FRAMES, _PIXELS_A_SIDE = 8, 32


def write(choice: Choice, folder: Path) -> int:
    shared, rates, robots = Shared(), set(), set()
    for episode in choice.episodes(0):
        columns = {k: each for k, each in as_columns(episode).items() if k not in BOOKKEEPING}
        shared.add(episode.memory.id, columns, episode.facts["steps"])
        own = episode.memory.metadata.get("fps")
        rates.add(own if isinstance(own, int | float) and own > 0 else choice.asked.fps)
        robots.add(str(episode.labels.get("robot", "")))
    choice.require_some(shared.episodes)
    if len(known := sorted(filter(None, {*rates, choice.asked.fps}))) > 1:
        raise ValidationError(
            f"Expected one number of steps a second, found {known}. Choose with "
            "context_filter, and pass fps only for episodes without a rate. Nothing was written."
        )
    fps = known.pop() if known else USUAL_FPS
    writer = _Writer(folder, shared.names(choice.left_out), int(fps) if fps % 1 == 0 else fps)
    with closing(writer):
        for episode in choice.episodes(1):
            writer.add(episode)
    writer.describe((robots.pop() or None) if len(robots) == 1 else None)
    return shared.episodes


class _Writer:
    def __init__(self, folder: Path, names: list[str], fps: float) -> None:
        self._folder, self._names, self._fps = folder, names, fps
        self._episodes = self._steps = self._data_files = self._data_bytes = 0
        self._features: Document = {}
        self._tasks: dict[str, int] = {}
        self._statistics: dict[str, _Statistics] = defaultdict(_Statistics)
        self._listed: list[Document] = []
        self._file: Any = None

    def add(self, episode: Stored) -> None:
        steps, given = episode.facts["steps"], as_columns(episode)
        tasks = list(_tasks(episode, given.get("task_index"), steps))
        numbers = [self._tasks.setdefault(task, len(self._tasks)) for task in tasks]
        columns: Document = {_safe(name): given[name] for name in self._names}
        columns |= {
            "timestamp": (np.arange(steps) / self._fps).astype(np.float32),
            "frame_index": np.arange(steps, dtype=np.int64),
            "episode_index": np.full(steps, self._episodes, np.int64),
            "index": self._steps + np.arange(steps, dtype=np.int64),
            "task_index": np.array(numbers, np.int64),
        }
        row = {
            "episode_index": self._episodes,
            "tasks": list(dict.fromkeys(tasks)),
            "length": steps,
            "dataset_from_index": self._steps,
            "dataset_to_index": self._steps + steps,
            **_place("meta/episodes/", self._episodes // _EPISODES_A_FILE),
        }
        table = {}
        for name, series in columns.items():
            if is_camera(series):
                row |= self._add_video(name, series, steps, episode)
            else:
                series = series[:steps]
                # LeRobot keeps a single number as it is, not in a list.
                table[name] = column_of(series[:, 0] if np.shape(series)[1:] == (1,) else series)
                self._features.setdefault(name, _feature(name, series, episode))
            if not isinstance(series, list):
                own = self._statistics[name].add(series)
                row |= {f"stats/{name}/{key}": value for key, value in own.items()}
        self._listed.append(row | self._add_table(pa.table(table)))
        self._episodes, self._steps = self._episodes + 1, self._steps + steps
        if len(self._listed) == _EPISODES_A_FILE:
            self._list()

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file, self._data_bytes, self._data_files = None, 0, self._data_files + 1

    def describe(self, robot: str | None) -> None:
        self._list()
        tasks = pa.table({"task_index": list(self._tasks.values()), "task": list(self._tasks)})
        tasks = tasks.replace_schema_metadata({"pandas": json.dumps(_TASKS_AS_INDEX)})
        pq.write_table(tasks, self._new("meta/tasks.parquet"))
        has_videos = any(each["dtype"] == "video" for each in self._features.values())
        info = {
            "codebase_version": "v3.0",
            "robot_type": robot,
            "total_episodes": self._episodes,
            "total_frames": self._steps,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_A_CHUNK,
            "data_files_size_in_mb": _FILE_MB,
            "video_files_size_in_mb": 2 * _FILE_MB,
            "fps": self._fps,
            "splits": {"train": f"0:{self._episodes}"},
            "data_path": _DATA_PATH,
            "video_path": _VIDEO_PATH if has_videos else None,
            "features": self._features,
        }
        statistics = {name: each.overall() for name, each in self._statistics.items()}
        self._new("meta/stats.json").write_text(json.dumps(statistics, indent=4), "utf-8")
        self._new("meta/info.json").write_text(json.dumps(info, indent=4), "utf-8")

    def _add_table(self, table: Any) -> Document:
        if self._data_bytes >= _FILE_MB << 20:
            self.close()
        if not self._file:
            path = self._new(_DATA_PATH.format(**_place("", self._data_files)))
            self._file = pq.ParquetWriter(path, table.schema)
        self._file.write_table(table)
        self._data_bytes += table.nbytes
        return _place("data/", self._data_files)

    def _add_video(self, name: str, frames: Any, steps: int, episode: Stored) -> Document:
        video, place = as_video(frames, self._fps), _place("", self._episodes)
        with self._new(_VIDEO_PATH.format(video_key=name, **place)).open("wb") as file:
            write_steps(file, [video], [0], np.arange(steps), self._fps)
        if name not in self._features:
            told = episode.memory.metadata.get("videos", {}).get(name, {})
            self._features[name] = _camera(video, self._fps, told)
        times = {"from_timestamp": 0.0, "to_timestamp": steps / self._fps}
        return {f"videos/{name}/{key}": value for key, value in (place | times).items()}

    def _list(self) -> None:
        if self._listed:
            name = _FILE.format(**_place("", (self._episodes - 1) // _EPISODES_A_FILE))
            path = self._new(f"meta/episodes/{name}.parquet")
            pq.write_table(pa.Table.from_pylist(self._listed), path)
            self._listed = []

    def _new(self, name: str) -> Path:
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path


def _safe(name: str) -> str:
    """A camera's name becomes that of a folder."""
    return re.sub(r'[/\\:*?"<>|\0-\x1f]|^\.', "_", name)


def _place(prefix: str, number: int) -> dict[str, int]:
    chunk, file = divmod(number, _FILES_A_CHUNK)
    return {f"{prefix}chunk_index": chunk, f"{prefix}file_index": file}


def _tasks(episode: Stored, indices: Any, steps: int) -> Iterator[str]:
    """Each step's own, unless the episode has been given another description since."""
    description = episode.memory.version.content
    told = episode.memory.metadata.get("tasks")
    if (
        not isinstance(told, dict)
        or "; ".join(dict.fromkeys(map(str, told.values()))) != description
    ):
        told = {}
    for index in [None] * steps if indices is None else np.ravel(indices).tolist():
        yield told.get(str(index), description)


def _feature(name: str, series: Any, episode: Stored) -> Document:
    if isinstance(series, list):
        return {"dtype": "string", "shape": [1], "names": None}
    names = episode.memory.metadata.get("names")
    return {
        "dtype": series.dtype.name,
        "shape": list(series.shape[1:]) or [1],
        "names": names.get(name) if isinstance(names, dict) else None,
    }


def _camera(video: Video, fps: float, told: Document) -> Document:
    """`told` is what its source said, such as how its depths are scaled."""
    codec, pixels = encoding_of(io.BytesIO(video.data))
    _, height, width, channels = video.shape
    found = {"height": height, "width": width, "codec": codec, "pix_fmt": pixels, "fps": fps}
    info = {"video.is_depth_map": False, "video.channels": channels} | told | {"has_audio": False}
    return {
        "dtype": "video",
        "shape": [height, width, info["video.channels"]],
        "names": ["height", "width", "channels"],
        "info": info | {f"video.{key}": value for key, value in found.items()},
    }


class _Statistics:
    """Of one series over many episodes. Quantiles are of a sample, and the rest is exact.

    Of a camera they are for each colour, from 0 to 1, in a grid of pixels of a few frames.
    """

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._rows, self._share = 0, 1.0
        self._samples: list[NDArray[np.float64]] = []
        self._held = 0
        self._totals: Any = None

    def add(self, series: Any) -> Document:
        """Returns those of this episode alone."""
        rows = _pixels(series) if is_camera(series) else series.astype(np.float64)
        rows = rows[:, None] if rows.ndim == 1 else rows
        is_known = np.isfinite(rows)
        count = is_known.sum(0)
        mean = rows.sum(0, where=is_known) / np.maximum(count, 1)
        squares = np.square(rows - mean).sum(0, where=is_known)
        least = rows.min(0, where=is_known, initial=np.inf)
        totals = count, mean, squares, least, rows.max(0, where=is_known, initial=-np.inf)
        rows = np.where(is_known, rows, mean)
        self._totals = totals if self._totals is None else _pooled(self._totals, totals)
        self._rows += len(series)
        self._sample(rows)
        return _described(totals, rows, len(series))

    def overall(self) -> Document:
        return _described(self._totals, np.concatenate(self._samples), self._rows)

    def _sample(self, rows: NDArray[np.float64]) -> None:
        if len(taken := rows[self._random.random(len(rows)) < self._share]):
            self._samples.append(taken)
            self._held += taken.size
        if self._held > max(_MOST_NUMBERS, 100 * rows[0].size):
            self._samples = [self._random.permutation(np.concatenate(self._samples))[::2].copy()]
            self._held, self._share = self._samples[0].size, self._share / 2


def _pixels(frames: Any) -> NDArray[np.float64]:
    chosen = frames[np.unique(np.linspace(0, len(frames) - 1, _FRAMES).astype(int))]
    stride = max(1, max(chosen.shape[1:3]) // _PIXELS_A_SIDE)
    return np.asarray(chosen[:, ::stride, ::stride].reshape(-1, 3, 1, 1) / 255)


def _pooled(ours: Any, theirs: Any) -> Any:
    count = ours[0] + theirs[0]
    gap, share = theirs[1] - ours[1], theirs[0] / np.maximum(count, 1)
    squares = ours[2] + theirs[2] + gap**2 * ours[0] * share
    extremes = np.minimum(ours[3], theirs[3]), np.maximum(ours[4], theirs[4])
    return count, ours[1] + gap * share, squares, *extremes


def _described(totals: Any, sample: NDArray[np.float64], rows: int) -> Document:
    count, mean, squares, least, most = totals
    values = {"min": least, "max": most, "mean": mean, "std": np.sqrt(squares / count.clip(1))}
    values |= zip(_QUANTILES, np.quantile(sample, list(_QUANTILES.values()), 0), strict=True)
    return {key: np.where(count, each, 0).tolist() for key, each in values.items()} | {
        "count": [rows]
    }
