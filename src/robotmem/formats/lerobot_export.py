"""Writing a LeRobot data set of version 3, with the statistics that its policies normalise by.

Each episode's video is a file of its own.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from robotmem.core.documents import Document, refusal
from robotmem.core.errors import ValidationError
from robotmem.core.series import channels_last, is_numbers
from robotmem.core.video import Legend, video_stream
from robotmem.formats.arrow import column_of
from robotmem.formats.exporting import (
    BOOKKEEPING,
    RECORD,
    Choice,
    Frames,
    Stored,
    by_role,
    flattened,
    side_by_side,
    with_paths,
)
from robotmem.formats.lerobot import success_of
from robotmem.formats.videos import USUAL_FPS

_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA_PATH, _VIDEO_PATH = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
_FILES_A_CHUNK, _FILE_MB, _FILE_EPISODES = 1000, 100, 200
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
# Of the sample for the quantiles.
_MOST_ROWS, _MOST_NUMBERS = 20_000, 1 << 20
_STATE, _WORLD, _IMAGES = "observation.state", "observation.environment_state", "observation.images"
# A policy must not learn from the time at which it was shown something.
_CLOCK = re.compile(r"(stamps?|\btime)$")
_FRAMES, _PIXELS_A_SIDE = 8, 32


def write(choice: Choice, folder: Path) -> int:
    writer, numbered = _Writer(choice, folder), enumerate(choice.episodes(1))
    for file, batch in groupby(numbered, lambda each: each[0] // _FILE_EPISODES):
        writer.add_file(file, batch)
    writer.describe()
    return choice.count


def _is_named(episode: Stored, choice: Choice) -> bool:
    """Whether its series have LeRobot's names already, or the user's."""
    is_lerobots = any(key.startswith("observation.") for key in episode.data)
    return bool(is_lerobots or "frame_index" in episode.data or choice.asked.columns)


def _columns(episode: Stored, choice: Choice) -> Document:
    """Under LeRobot's names, which are added to `episode.names`."""
    data, steps = episode.data, episode.steps
    columns = flattened(data) if _is_named(episode, choice) else _renamed(episode)
    for name in () if "frame_index" in data else sorted(BOOKKEEPING.intersection(columns)):
        choice.leave_out(name, "whose name LeRobot uses itself")
    told = columns.get("next.success", np.zeros(steps, bool))[:steps]
    if episode.success is not None and is_numbers(told):
        columns["next.success"] = told = told.copy() if episode.success else np.zeros_like(told)
        # A stretch that stops early does not get there.
        told[-1] += episode.success and episode.facts is not None and not told.any()
    return {k: each if isinstance(each, Frames) else each[:steps] for k, each in columns.items()}


def _renamed(episode: Stored) -> Document:
    stored, names = flattened(episode.data), episode.names
    seen, moves, rewards, others = by_role(with_paths(lambda path, _: path, episode.data))
    paths = flattened(others) | flattened(moves, "action") | flattened(rewards, "next.reward")
    for name, path in flattened(seen).items():
        if isinstance(stored[path], Frames):
            name = f"images.{name.removeprefix('images.') or 'camera'}"
        paths[f"observation.{name or 'state'}"] = path
    names |= {name: names[path] for name, path in paths.items()}
    columns = {name: stored[path] for name, path in paths.items()}
    return columns | {"next.done": episode.ends("terminated")}


def _join_for_policies(columns: Document, names: dict[str, Sequence[str]]) -> None:
    """LeRobot's policies see the cameras, `_STATE` and `_WORLD`, and need a camera or `_WORLD`.

    Every episode brings the same columns here in one order, so the joined ones agree too.
    """
    numbers = {k: each for k, each in columns.items() if is_numbers(each) and not _CLOCK.search(k)}
    seen = {name: each for name, each in numbers.items() if name.startswith("observation.")}
    moves = {name: each for name, each in numbers.items() if name.split(".")[0] == "action"}
    state = {_STATE: seen[_STATE]} if _STATE in seen else seen
    world = {name: each for name, each in seen.items() if name not in state}
    if not any(_is_camera(*each) for each in columns.items()):
        world = world or state
    for name, series in {_STATE: state, _WORLD: world, "action": moves}.items():
        if series and np.ndim(columns.get(name, 0)) not in (1, 2):
            columns[name], names[name] = side_by_side(series, names)


def _is_camera(name: str, series: Any) -> bool:
    """Other images stay arrays in the table, such as depths of 16 bits."""
    if not isinstance(series, Frames) or series.is_video:
        return isinstance(series, Frames)
    channels = channels_last(np.empty((0, *series.shape[1:]))).shape[3]
    is_pictured = series.shape[3:] == (3,) or (name.startswith(_IMAGES) and channels < 4)
    return series.dtype == np.uint8 and is_pictured


class _Writer:
    def __init__(self, choice: Choice, folder: Path) -> None:
        """It makes the first pass, to find what the episodes have in common."""
        rates, robots, self._is_named = set(), set(), False
        for episode in choice.episodes(0):
            choice.note(episode, _columns(episode, choice))
            rates.add(episode.fps)
            robots.add(str(episode.labels.get("robot", "")))
            self._is_named |= _is_named(episode, choice)
        self._names = [name for name in choice.shared() if name not in BOOKKEEPING]
        if alike := [name for name, n in Counter(map(_safe, self._names)).items() if n > 1]:
            raise refusal(("columns",), "names that differ in more than their punctuation", alike)
        if len(known := sorted(filter(None, rates))) > 1:
            raise ValidationError(
                f"Expected one number of steps a second, found {known}. Choose with "
                "context_filter, or pass fps to sample all at one rate. Nothing was written."
            )
        fps = known.pop() if known else USUAL_FPS
        self._fps = int(fps) if fps % 1 == 0 else fps
        self._robot = (robots.pop() or None) if len(robots) == 1 else None
        self._choice, self._folder, self._steps = choice, folder, 0
        self._features: Document = {}
        self._tasks: dict[str, int] = {}
        self._statistics: dict[str, _Statistics] = defaultdict(_Statistics)

    def add_file(self, file: int, episodes: Iterable[tuple[int, Stored]]) -> None:
        """One table of these episodes' steps, and one that lists them."""
        name, listed, tables = _FILE.format(**_place("", file)), [], None
        with ExitStack() as stack:
            for number, episode in episodes:
                row, columns = self._episode(number, episode)
                listed.append(row | _place("data/", file) | _place("meta/episodes/", file))
                for table in _tables(columns, episode.steps):
                    if not tables:
                        path = self._new(f"data/{name}.parquet")
                        tables = stack.enter_context(pq.ParquetWriter(path, table.schema))
                    tables.write_table(table)
        pq.write_table(pa.Table.from_pylist(listed), self._new(f"meta/episodes/{name}.parquet"))

    def _episode(self, number: int, episode: Stored) -> tuple[Document, Document]:
        """Writes its videos. Returns its row of meta/episodes, and the columns of its table."""
        steps, given = episode.steps, _columns(episode, self._choice)
        tasks = _tasks(episode, given.get("task_index"))
        numbers = [self._tasks.setdefault(task, len(self._tasks)) for task in tasks]
        columns = {name: given[name] for name in self._names}
        if not self._is_named:
            _join_for_policies(columns, episode.names)
        columns |= {
            "timestamp": (np.arange(steps) / self._fps).astype(np.float32),
            "frame_index": np.arange(steps, dtype=np.int64),
            "episode_index": np.full(steps, number, np.int64),
            "index": self._steps + np.arange(steps, dtype=np.int64),
            "task_index": np.array(numbers, np.int64),
        }
        row = {
            "episode_index": number,
            "tasks": list(dict.fromkeys(tasks)),
            "length": steps,
            "dataset_from_index": self._steps,
            "dataset_to_index": self._steps + steps,
            RECORD: episode.record(success_of({}, columns)),
        }
        self._steps, table = self._steps + steps, {}
        for key, series in columns.items():
            if _is_camera(name := _safe(key), series):
                row |= self._add_video(name, series, number, episode)
            else:
                table[name] = series
                self._features.setdefault(name, _feature(series, episode.names.get(key)))
            if not isinstance(series, list):
                rows = _pixels(name, series, steps) if isinstance(series, Frames) else series
                own = self._statistics[name].add(rows.astype(np.float64), steps)
                row |= {f"stats/{name}/{key}": value for key, value in own.items()}
        return row, table

    def describe(self) -> None:
        tasks = pa.table({"task_index": list(self._tasks.values()), "task": list(self._tasks)})
        tasks = tasks.replace_schema_metadata({"pandas": json.dumps(_TASKS_AS_INDEX)})
        pq.write_table(tasks, self._new("meta/tasks.parquet"))
        has_videos = any(each["dtype"] == "video" for each in self._features.values())
        info = {
            "codebase_version": "v3.0",
            "robot_type": self._robot,
            "total_episodes": self._choice.count,
            "total_frames": self._steps,
            "total_tasks": len(self._tasks),
            "chunks_size": _FILES_A_CHUNK,
            "data_files_size_in_mb": _FILE_MB,
            "video_files_size_in_mb": 2 * _FILE_MB,
            "fps": self._fps,
            "splits": {"train": f"0:{self._choice.count}"},
            "data_path": _DATA_PATH,
            "video_path": _VIDEO_PATH if has_videos else None,
            "features": self._features,
        }
        statistics = {name: each.overall() for name, each in self._statistics.items()}
        self._new("meta/stats.json").write_text(json.dumps(statistics, indent=4), "utf-8")
        self._new("meta/info.json").write_text(json.dumps(info, indent=4), "utf-8")

    def _add_video(self, name: str, frames: Frames, number: int, episode: Stored) -> Document:
        place, fps = _place("", number), self._fps
        with self._new(_VIDEO_PATH.format(video_key=name, **place)).open("w+b") as file:
            frames.write(file, episode.steps, fps)
            file.seek(0)
            with video_stream(file) as stream:
                codec, depth = stream.codec_context, Legend.of(stream).depth
                shape = {"height": codec.height, "width": codec.width}
                told = {"codec": codec.codec.canonical_name, "pix_fmt": codec.pix_fmt, "fps": fps}
        self._choice.require_same(f"depths of {name}", episode.memory.id, str(depth))
        shape["channels"] = 3 if frames.dtype == np.uint8 else 1
        info = {f"video.{key}": each for key, each in (shape | told | dict(depth or {})).items()}
        info |= {"is_depth_map": bool(depth), "has_audio": False}
        info |= {"depth_unit": info.pop("video.depth_unit")} if depth else {}
        feature = {"dtype": "video", "shape": [*shape.values()], "names": [*shape], "info": info}
        self._features.setdefault(name, feature)
        times = {"from_timestamp": 0.0, "to_timestamp": episode.steps / fps}
        return {f"videos/{name}/{key}": value for key, value in (place | times).items()}

    def _new(self, name: str) -> Path:
        (path := self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        return path


def _tables(columns: Document, steps: int) -> Iterator[Any]:
    """Images are read a few at a time. LeRobot keeps a single number as it is, not in a list."""
    size = min(getattr(series, "batch", steps) for series in columns.values())
    for first in range(0, steps, size):
        batch = {name: each[first : min(first + size, steps)] for name, each in columns.items()}
        batch |= {name: each[:, 0] for name, each in batch.items() if np.shape(each)[1:] == (1,)}
        yield pa.table({name: column_of(series) for name, series in batch.items()})


def _safe(name: str) -> str:
    """A camera's name becomes that of a folder."""
    return re.sub(r'[/\\:*?"<>|\0-\x1f]|^\.', "_", name)


def _place(prefix: str, number: int) -> dict[str, int]:
    chunk, file = divmod(number, _FILES_A_CHUNK)
    return {f"{prefix}chunk_index": chunk, f"{prefix}file_index": file}


def _tasks(episode: Stored, indices: Any) -> list[str]:
    """Each step's own, unless the episode has been given another description since."""
    description, told = episode.memory.version.content, episode.memory.metadata.get("tasks")
    told = told if isinstance(told, dict) else {}
    if indices is None or "; ".join(dict.fromkeys(map(str, told.values()))) != description:
        return [description] * episode.steps
    return [told.get(str(index), description) for index in np.ravel(indices).tolist()]


def _feature(series: Any, names: Sequence[str] | None) -> Document:
    if isinstance(series, list):
        return {"dtype": "string", "shape": [1], "names": None}
    return {"dtype": series.dtype.name, "shape": series.shape[1:] or [1], "names": names or None}


class _Statistics:
    """Of one series over many episodes. Quantiles are of a sample, and the rest is exact."""

    def __init__(self) -> None:
        self._random, self._steps, self._share, self._held = np.random.default_rng(0), 0, 1.0, 0
        self._samples: list[NDArray[np.float64]] = []
        self._totals: Any = 0, 0, 0, np.inf, -np.inf

    def add(self, rows: NDArray[np.float64], steps: int) -> Document:
        """Returns those of this episode alone."""
        rows = rows[:, None] if rows.ndim == 1 else rows
        count = (is_known := np.isfinite(rows)).sum(0)
        mean = rows.sum(0, where=is_known) / np.maximum(count, 1)
        least = rows.min(0, where=is_known, initial=np.inf)
        most = rows.max(0, where=is_known, initial=-np.inf)
        rows = np.where(is_known, rows, mean)
        squares = np.square(rows - mean).sum(0)
        seen, centre, spread, low, high = self._totals
        gap, share = mean - centre, count / np.maximum(seen + count, 1)
        spread = spread + squares + gap**2 * seen * share
        extremes = np.minimum(low, least), np.maximum(high, most)
        self._totals = seen + count, centre + gap * share, spread, *extremes
        self._steps += steps
        self._samples.append(taken := rows[self._random.random(len(rows)) < self._share])
        self._held += len(taken)
        if self._held > np.clip(_MOST_NUMBERS // mean.size, 100, _MOST_ROWS):
            self._samples = [self._random.permutation(np.concatenate(self._samples))[::2].copy()]
            self._held, self._share = len(self._samples[0]), self._share / 2
        return _described((count, mean, squares, least, most), rows, steps)

    def overall(self) -> Document:
        return _described(self._totals, np.concatenate(self._samples), self._steps)


def _pixels(name: str, frames: Frames, steps: int) -> Any:
    """A grid of a few frames: for each colour from 0 to 1, or else in the units that they have."""
    chosen = channels_last(frames[np.unique(np.linspace(0, steps - 1, _FRAMES).astype(int))])
    stride = max(1, max(chosen.shape[1:3]) // _PIXELS_A_SIDE)
    pixels = chosen[:, ::stride, ::stride].reshape(-1, chosen.shape[3], 1, 1)
    if _is_camera(name, frames) and frames.dtype == np.uint8:
        return np.broadcast_to(pixels, (len(pixels), 3, 1, 1)) / 255
    return pixels.reshape(-1, 1, 1, 1)


def _described(totals: Any, sample: NDArray[np.float64], rows: int) -> Document:
    count, mean, squares, least, most = totals
    values = {"min": least, "max": most, "mean": mean, "std": np.sqrt(squares / count.clip(1))}
    values |= zip(_QUANTILES, np.quantile(sample, list(_QUANTILES.values()), 0), strict=True)
    return {**{k: np.where(count, v, 0).tolist() for k, v in values.items()}, "count": [rows]}
