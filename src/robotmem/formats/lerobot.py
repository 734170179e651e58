"""Reading LeRobot data sets: Parquet tables of steps, with MP4 videos and a `meta` folder.

Version 2 has files for each episode. In version 3 episodes share them.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby, pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic

from robotmem.core.documents import Document, refusal
from robotmem.core.errors import ValidationError
from robotmem.formats.arrow import series_of
from robotmem.formats.episodes import (
    Episode,
    Job,
    facts,
    fingerprint,
    inside,
    is_numbers,
    json_lines,
    json_object,
    labels_of,
    success_in,
    understood,
)
from robotmem.formats.videos import from_files, read_video

# The columns that every data set has, whatever its robot.
BOOKKEEPING = frozenset({"timestamp", "frame_index", "episode_index", "index", "task_index"})
_VERSION = re.compile(r"v?([23])\.\d+(\.\d+)?")
# `str.format` would also let a template read attributes, or ask for any width.
_BLANK = re.compile(r"\{(\w+)(?::(\d{0,2}d))?\}")
_OF_THE_FORMAT = re.compile(r"episode_index|length|dataset_(from|to)_index|.*/.*")
_BATCH_ROWS = 1024
_BUFFER_BYTES = 1 << 20


class _Feature(pydantic.BaseModel):
    dtype: str
    names: Any = None
    info: Document | None = None


class _Info(pydantic.BaseModel):
    fps: Annotated[float, pydantic.Field(ge=1e-3, allow_inf_nan=False)]
    features: dict[str, _Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: pydantic.PositiveInt = 1000
    total_episodes: int = 0
    robot_type: Any = None
    storage_format: Literal["lerobot", "parquet"] | None = None


def read(job: Job) -> Iterator[Episode]:
    return _DataSet(job).episodes()


class _DataSet:
    def __init__(self, job: Job) -> None:
        self._job, self._root = job, job.path
        given = json_object(path := inside(job.path, "meta/info.json"))
        if not (version := _VERSION.fullmatch(str(found := given.get("codebase_version")))):
            raise refusal((str(path), "codebase_version"), "version v2 or v3", found)
        try:
            self._info = _Info.model_validate(given)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise ValidationError(f"{path}: {place}: {fault['msg']}.") from None
        self._shares_files = version[1] == "3"
        features = self._info.features
        self._cameras = [key for key, each in features.items() if each.dtype == "video"]
        self._met: Counter[str] = Counter()

    def episodes(self) -> Iterator[Episode]:
        done = found = 0
        total, tasks = self._info.total_episodes, self._tasks()
        for name, listed in groupby(self._listed(), self._data_file):
            rows = {row["episode_index"]: row for row in listed}
            if not (path := inside(self._root, name)).exists():
                self._job.missing[name] = None
                done += len(rows)
                continue
            for row, table in self._tables(path, rows):
                with understood(path, "a table of LeRobot's steps"):
                    episode = self._episode(row, table, tasks)
                yield episode
                done, found = done + 1, found + 1
                self._job.progress(done, max(done, total))
        if done < total:
            self._job.missing[f"{total - done:,} of the {total:,} episodes in meta/episodes"] = None
        if self._job.missing and not found:
            first = next(iter(self._job.missing))
            raise ValidationError(f"{self._root} has none of its data files. It lacks {first}.")

    def _listed(self) -> Iterator[Document]:
        if not self._shares_files:
            path = inside(self._root, "meta/episodes.jsonl")
            yield from _with_numbers(json_lines(path), "episode_index", path)
            return
        paths = sorted(inside(self._root, "meta/episodes").glob("*/*.parquet"))
        if self._info.total_episodes and not paths:
            raise ValidationError(f"The files of {self._root / 'meta/episodes'} are missing.")
        for path in paths:
            with _parquet(inside(self._root, path)) as file:
                wanted = [key for key in file.schema_arrow.names if not key.startswith("stats/")]
                for batch in file.iter_batches(_BATCH_ROWS, columns=wanted):
                    yield from _with_numbers(batch.to_pylist(), "episode_index", path)

    def _tasks(self) -> dict[int, Any]:
        path = inside(self._root, f"meta/tasks.{'parquet' if self._shares_files else 'jsonl'}")
        if not path.exists():
            return {}  # Each episode lists its own.
        rows: Iterable[Document] = json_lines(path)
        if self._shares_files:
            with _parquet(path) as file:
                rows = file.read().to_pylist()
        # pandas wrote the text as an index, at first without a name.
        rows = _with_numbers(rows, "task_index", path)
        return {row["task_index"]: row.get("task", row.get("__index_level_0__")) for row in rows}

    def _data_file(self, row: Document) -> str:
        return self._file("data_path", row, "data")

    def _file(self, template: str, row: Document, prefix: str, **more: str) -> str:
        number = row["episode_index"]
        values = {"episode_index": number, "episode_chunk": number // self._info.chunks_size}
        values |= {key: row.get(f"{prefix}/{key}") for key in ("chunk_index", "file_index")} | more

        def filled(blank: re.Match[str]) -> str:
            if values.get(blank[1]) is None:
                raise KeyError(blank[1])
            return format(values[blank[1]], blank[2] or "")

        with understood(self._root / "meta/info.json", f"a {template} that fits episode {number}"):
            return _BLANK.sub(filled, getattr(self._info, template))

    def _tables(self, path: Path, rows: dict[int, Document]) -> Iterator[tuple[Document, Any]]:
        with _parquet(path) as file:
            if len(rows) == 1 and not self._shares_files:
                yield rows.popitem()[1], file.read(use_threads=False)
                return
            for number, runs in groupby(_runs(file), lambda run: run[0]):
                if row := rows.pop(number, None):
                    table = pa.Table.from_batches([batch for _, batch in runs])
                    if len(table) != row.get("length", len(table)):
                        raise _short(path, row, len(table))
                    yield row, table
        for row in rows.values():
            raise _short(path, row, 0)

    def _episode(self, row: Document, table: Any, known_tasks: dict[int, str]) -> Episode:
        info, steps = self._info, len(table)
        data = {key: series_of(table[key]) for key in table.column_names}
        pictured = [k for k in data if k in info.features and info.features[k].dtype == "image"]
        data |= {key: self._image_files(data[key]) for key in pictured}
        tasks = _tasks_of(row, data.get("task_index"), known_tasks)
        task = "; ".join(dict.fromkeys(tasks.values())) or "Trajectory"
        columns = {key: each for key, each in data.items() if key not in self._cameras}
        videos = {key: each for key in self._cameras if (each := self._video(row, key, steps))}
        name = self._fingerprint(row["episode_index"], task, columns, videos)
        data |= {key: from_files(data[key], info.fps) for key in pictured} | videos

        names = {key: flat for key, each in info.features.items() if (flat := _names(each.names))}
        own = {key: value for key, value in row.items() if not _OF_THE_FORMAT.fullmatch(key)}
        labels = {"robot": info.robot_type, "dataset": self._root.name}
        success = success_in({"success": _ever(data.get("next.success"))}, own, data)
        ends = data.get("next.done"), data.get("next.truncated")
        return Episode(
            name,
            task,
            labels_of(own | labels) | {"episode": row["episode_index"]},
            facts(steps, data.get("next.reward"), *ends, success),
            data,
            {
                "fps": info.fps,
                "tasks": {str(index): text for index, text in tasks.items()},
                "missing": [key for key in self._cameras if key not in videos],
                "videos": {key: info.features[key].info or {} for key in videos},
            },
            {key: each for key, each in names.items() if is_numbers(data.get(key))},
            frozenset(videos),
            end=round(1e6 * steps / info.fps),
        )

    def _fingerprint(self, number: int, task: str, columns: Document, videos: Document) -> str:
        """Without what an export renumbers, if the rest can tell this episode from others."""
        own = {key: _plain(each) for key, each in columns.items() if key not in BOOKKEEPING}
        if not any(map(_moves, own.values())):
            # Where videos are all that it has, nothing else tells it from another data set's.
            filmed = [] if own else [each.data for each in videos.values()]
            return fingerprint(number, task, columns, filmed)
        content = fingerprint(task, self._info.fps, own)
        # Equal episodes of one data set are all kept, as the first, the second and so on.
        self._met[content] += 1
        return fingerprint(content, self._met[content])

    def _image_files(self, column: Any) -> list[bytes]:
        """The table has each file, or only its name."""
        files = zip(column["bytes"], column["path"], strict=True)
        return [file or inside(self._root, name).read_bytes() for file, name in files]

    def _video(self, row: Document, camera: str, steps: int) -> Any:
        name = self._file("video_path", row, f"videos/{camera}", video_key=camera)
        if not (path := inside(self._root, name)).exists():
            self._job.missing[name] = None
            return None
        if not self._shares_files:
            return read_video(path)
        start = row[f"videos/{camera}/from_timestamp"]
        return read_video(path, start, start + steps / self._info.fps)


@contextmanager
def _parquet(path: Path) -> Iterator[Any]:
    with understood(path, "a Parquet file"), path.open("rb") as file:
        yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)


def _runs(file: Any) -> Iterator[tuple[int, Any]]:
    """Rows of one episode at a time, with its number."""
    for batch in file.iter_batches(_BATCH_ROWS, use_threads=False):
        numbers = np.ravel(series_of(batch["episode_index"]))
        for first, last in pairwise([0, *np.flatnonzero(np.diff(numbers)) + 1, len(batch)]):
            yield int(numbers[first]), batch.slice(first, last - first)


def _with_numbers(rows: Iterable[Document], key: str, path: Path) -> Iterator[Document]:
    for row in rows:
        if not isinstance(number := row.get(key), int | float) or number % 1:
            raise refusal((str(path), key), "a whole number in each row", number)
        yield row | {key: int(number)}


def _short(path: Path, row: Document, found: int) -> ValidationError:
    return ValidationError(
        f"{path}: expected the {row.get('length')} steps that meta/episodes lists for episode "
        f"{row['episode_index']}, one after another, found {found}."
    )


def _plain(column: Any) -> Any:
    """An export writes a single number as it is, not in a list."""
    return column[:, 0] if is_numbers(column) and column.shape[1:] == (1,) else column


def _moves(column: Any) -> bool:
    is_measured = is_numbers(column) and column.dtype.kind == "f"
    return bool(is_measured and ((column > column[:1]) | (column < column[:1])).any())


def _tasks_of(row: Document, indices: Any, known: dict[int, str]) -> dict[int, str]:
    """By `task_index`, in the order in which the steps come to them."""
    used = dict.fromkeys(np.ravel(indices).tolist()) if is_numbers(indices) else {}
    texts = {index: known[index] for index in used if known.get(index)}
    if not texts:
        listed = row.get("tasks") or []
        texts = dict(enumerate([listed] if isinstance(listed, str) else listed, -len(listed)))
    return {index: text for index, text in texts.items() if isinstance(text, str) and text.strip()}


def _ever(flags: Any) -> Any:
    """LeRobot counts an episode as a success if any of its steps is."""
    return np.nan_to_num(flags).any() if is_numbers(flags) else None


def _names(names: Any) -> list[str]:
    """They come as a list, a list in a list, lists by group, or positions by name."""
    if isinstance(names, dict):
        is_placed = all(isinstance(place, int) for place in names.values())
        names = sorted(names, key=names.__getitem__) if is_placed else list(names.values())
    if isinstance(names, list):
        return [name for each in names for name in _names(each)]
    return [names] if isinstance(names, str) else []
