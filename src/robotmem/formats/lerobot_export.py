"""Writing a LeRobot data set of version 3, with the statistics that its policies normalise by.

Each episode's video is a file of its own.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.series import channels_last
from robotmem.core.video import DepthScale, Legend, video_stream
from robotmem.formats.arrow import column_of
from robotmem.formats.episodes import is_numbers
from robotmem.formats.exporting import (
    RECORD,
    Choice,
    Shared,
    Stored,
    by_role,
    flattened,
    side_by_side,
    with_paths,
)
from robotmem.formats.lerobot import BOOKKEEPING, success_of
from robotmem.formats.sampling import Frames
from robotmem.formats.videos import USUAL_FPS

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
_STATE, _WORLD, _IMAGES = "observation.state", "observation.environment_state", "observation.images"
# The state again, which is written as `_WORLD` if the data set has neither that nor a camera.
_STAND_IN = f"a copy of {_STATE}"
# By its key in a camera's `info`.
_SCALE = {("video." if key != "depth_unit" else "") + key: key for key in DepthScale.model_fields}
_FRAMES, _PIXELS_A_SIDE = 8, 32


def write(choice: Choice, folder: Path) -> int:
    shared, rates, robots, cameras = Shared(choice), set(), set(), set()
    for episode in choice.episodes(0):
        shared.add(episode.memory.id, columns := _columns(episode, choice))
        cameras |= {name for name, series in columns.items() if _is_camera(name, series)}
        rates.add(episode.fps)
        robots.add(str(episode.labels.get("robot", "")))
    names = [name for name in shared.names() if name not in BOOKKEEPING]
    if _STAND_IN in names and not {_WORLD, *cameras}.isdisjoint(names):
        names.remove(_STAND_IN)
    if len(known := sorted(filter(None, rates))) > 1:
        raise ValidationError(
            f"Expected one number of steps a second, found {known}. Choose with "
            "context_filter, or pass fps to sample all at one rate. Nothing was written."
        )
    fps = known.pop() if known else USUAL_FPS
    with closing(writer := _Writer(folder, names, int(fps) if fps % 1 == 0 else fps)):
        for episode in choice.episodes(1):
            writer.add(episode, _columns(episode, choice))
    writer.describe((robots.pop() or None) if len(robots) == 1 else None)
    return shared.episodes


def _columns(episode: Stored, choice: Choice) -> Document:
    """Under LeRobot's names. Those of the columns that it makes are added to `episode.names`."""
    data, steps = episode.data, episode.facts["steps"]
    is_named = "frame_index" in data or any(key.startswith("observation.") for key in data)
    columns = flattened(data) if is_named or choice.asked.columns else _renamed(episode)
    for name in columns.keys() & {"timestamp"} if not is_named else ():
        choice.leave_out(name, "whose name LeRobot uses itself")
    told = columns.get("next.success", np.zeros(steps, bool))[:steps]
    if episode.success is not None and is_numbers(told):
        # A stretch that stops early does not get there.
        is_due = episode.success and episode.facts["has_end"] and not told.any()
        columns["next.success"] = told = told.copy() if episode.success else np.zeros_like(told)
        told[-1] += is_due
    return {k: each if isinstance(each, Frames) else each[:steps] for k, each in columns.items()}


def _renamed(episode: Stored) -> Document:
    """LeRobot's policies see the cameras, `_STATE` and `_WORLD`, and need a camera or `_WORLD`."""
    stored, names, steps = flattened(episode.data), episode.names, episode.facts["steps"]
    seen, moves, rewards, others = by_role(with_paths(lambda path, _: path, episode.data))
    paths = flattened(others) | flattened(moves, "action") | flattened(rewards, "next.reward")
    for name, path in flattened(seen).items():
        camera = f"{_IMAGES}.{name.removeprefix('images.') or 'camera'}"
        paths[camera if isinstance(stored[path], Frames) else f"observation.{name or 'state'}"] = (
            path
        )
    columns = {name: stored[path] for name, path in paths.items()}
    names |= {name: names[path] for name, path in paths.items()}

    numbers = list(flattened(seen).values())
    state = [paths[_STATE]] if _STATE in paths else numbers
    world = [path for path in numbers if path not in state and is_numbers(stored[path])]
    for name, sources in (_STATE, state), (_WORLD, world), ("action", flattened(moves).values()):
        series = {path: stored[path] for path in sources if is_numbers(stored[path])}
        if series and np.ndim(columns.get(name)) not in (1, 2):
            columns[name], names[name] = side_by_side(series, names)
    if _STATE in columns:
        columns[_STAND_IN], names[_STAND_IN] = columns[_STATE], names[_STATE]
    is_over = bool(episode.facts.get("terminated") and episode.facts["has_end"])
    return columns | {"next.done": (np.arange(steps) == steps - 1) & is_over}


def _is_camera(name: str, series: Any) -> bool:
    """Other images stay arrays in the table, such as depths of 16 bits."""
    if not isinstance(series, Frames) or series.is_video:
        return isinstance(series, Frames)
    channels = channels_last(np.empty((0, *series.shape[1:]))).shape[3]
    is_pictured = series.shape[3:] == (3,) or (name.startswith(_IMAGES) and channels < 4)
    return series.dtype == np.uint8 and is_pictured


class _Writer:
    def __init__(self, folder: Path, names: list[str], fps: float) -> None:
        self._folder, self._names, self._fps = folder, names, fps
        self._episodes = self._steps = self._data_files = self._data_bytes = 0
        self._features: Document = {}
        self._tasks: dict[str, int] = {}
        self._statistics: dict[str, _Statistics] = defaultdict(_Statistics)
        self._listed: list[Document] = []
        self._file: Any = None

    def add(self, episode: Stored, given: Document) -> None:
        steps = episode.facts["steps"]
        tasks = list(_tasks(episode, given.get("task_index"), steps))
        numbers = [self._tasks.setdefault(task, len(self._tasks)) for task in tasks]
        columns: Document = {name: given[name] for name in self._names}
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
            RECORD: episode.record(success_of({}, columns)),
            **_place("meta/episodes/", self._episodes // _EPISODES_A_FILE),
        }
        table = {}
        for key, series in columns.items():
            if _is_camera(name := _WORLD if key == _STAND_IN else _safe(key), series):
                row |= self._add_video(name, series, steps)
            else:
                table[name] = series
                self._features.setdefault(name, _feature(series, episode.names.get(key)))
            if not isinstance(series, list):
                rows = _pixels(name, series, steps) if isinstance(series, Frames) else series
                own = self._statistics[name].add(rows.astype(np.float64), steps)
                row |= {f"stats/{name}/{key}": value for key, value in own.items()}
        self._listed.append(row | self._add_table(table, steps))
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

    def _add_table(self, columns: Document, steps: int) -> Document:
        if self._data_bytes >= _FILE_MB << 20:
            self.close()
        size = min(getattr(series, "batch", steps) for series in columns.values())
        for first in range(0, steps, size):
            batch = {k: each[first : min(first + size, steps)] for k, each in columns.items()}
            # LeRobot keeps a single number as it is, not in a list.
            batch |= {k: each[:, 0] for k, each in batch.items() if np.shape(each)[1:] == (1,)}
            table = pa.table({name: column_of(series) for name, series in batch.items()})
            if not self._file:
                path = self._new(_DATA_PATH.format(**_place("", self._data_files)))
                self._file = pq.ParquetWriter(path, table.schema)
            self._file.write_table(table)
            self._data_bytes += table.nbytes
        return _place("data/", self._data_files)

    def _add_video(self, name: str, frames: Frames, steps: int) -> Document:
        place = _place("", self._episodes)
        with self._new(_VIDEO_PATH.format(video_key=name, **place)).open("w+b") as file:
            frames.write(file, steps, self._fps)
            file.seek(0)
            found = _camera(file, self._fps, frames)
        known = self._features.setdefault(name, found)["info"]
        if any(known.get(key) != found["info"].get(key) for key in _SCALE):
            raise ValidationError(
                f"Expected depths on one scale in {name}, found {known} and {found['info']}. "
                "Choose with context_filter. Nothing was written."
            )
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


def _feature(series: Any, names: Sequence[str] | None) -> Document:
    if isinstance(series, list):
        return {"dtype": "string", "shape": [1], "names": None}
    return {"dtype": series.dtype.name, "shape": series.shape[1:] or [1], "names": names or None}


def _camera(file: BinaryIO, fps: float, frames: Frames) -> Document:
    with video_stream(file) as stream:
        codec, depth = stream.codec_context, Legend.of(stream).depth
        channels = 3 if frames.dtype == np.uint8 else 1
        shape = {"height": codec.height, "width": codec.width, "channels": channels}
        found = shape | {"codec": codec.codec.canonical_name, "pix_fmt": codec.pix_fmt, "fps": fps}
    info = {f"video.{key}": value for key, value in found.items()}
    info |= {"is_depth_map": bool(depth), "has_audio": False}
    info |= {key: getattr(depth, field) for key, field in _SCALE.items() if depth}
    return {"dtype": "video", "shape": list(shape.values()), "names": list(shape), "info": info}


class _Statistics:
    """Of one series over many episodes. Quantiles are of a sample, and the rest is exact.

    Of images they are for a grid of pixels of a few frames.
    """

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._rows, self._share = 0, 1.0
        self._samples: list[NDArray[np.float64]] = []
        self._held = 0
        self._totals: Any = None

    def add(self, rows: NDArray[np.float64], steps: int) -> Document:
        """Returns those of this episode alone."""
        rows = rows[:, None] if rows.ndim == 1 else rows
        is_known = np.isfinite(rows)
        count = is_known.sum(0)
        mean = rows.sum(0, where=is_known) / np.maximum(count, 1)
        squares = np.square(rows - mean).sum(0, where=is_known)
        least = rows.min(0, where=is_known, initial=np.inf)
        totals = count, mean, squares, least, rows.max(0, where=is_known, initial=-np.inf)
        rows = np.where(is_known, rows, mean)
        self._totals = totals if self._totals is None else _pooled(self._totals, totals)
        self._rows += steps
        self._sample(rows)
        return _described(totals, rows, steps)

    def overall(self) -> Document:
        return _described(self._totals, np.concatenate(self._samples), self._rows)

    def _sample(self, rows: NDArray[np.float64]) -> None:
        if len(taken := rows[self._random.random(len(rows)) < self._share]):
            self._samples.append(taken)
            self._held += taken.size
        if self._held > max(_MOST_NUMBERS, 100 * rows[0].size):
            self._samples = [self._random.permutation(np.concatenate(self._samples))[::2].copy()]
            self._held, self._share = self._samples[0].size, self._share / 2


def _pixels(name: str, frames: Frames, steps: int) -> NDArray[Any]:
    """For each colour of a camera, from 0 to 1. Any other values keep their units."""
    chosen = channels_last(frames[np.unique(np.linspace(0, steps - 1, _FRAMES).astype(int))])
    stride = max(1, max(chosen.shape[1:3]) // _PIXELS_A_SIDE)
    pixels = chosen[:, ::stride, ::stride].reshape(-1, chosen.shape[3], 1, 1)
    if _is_camera(name, frames) and frames.dtype == np.uint8:
        return np.broadcast_to(pixels, (len(pixels), 3, 1, 1)) / 255
    return pixels.reshape(-1, 1, 1, 1)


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
