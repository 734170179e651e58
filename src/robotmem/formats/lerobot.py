"""Reading LeRobot data sets: Parquet tables of steps, with MP4 videos and a `meta` folder.

Version 2 has files for each episode. In version 3 episodes share them.
"""

import math
import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import groupby, pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pydantic
from pydantic_core import from_json, to_json

from robotmem.core.documents import Document, refusal
from robotmem.core.errors import ValidationError
from robotmem.core.inputs import explained
from robotmem.core.series import is_numbers
from robotmem.core.video import DepthScale, Video
from robotmem.formats import inside, json_lines, json_object, understood
from robotmem.formats.arrow import series_of
from robotmem.formats.episodes import Episode, Job, facts, fingerprint, labels_of, success_in
from robotmem.formats.exporting import BOOKKEEPING, RECORD, restored
from robotmem.formats.videos import from_files, read_steps, read_video

_VERSION = re.compile(r"v?([23])\.\d+(\.\d+)?")
# `str.format` would also let a template read attributes, or ask for any width.
_BLANK = re.compile(r"\{(\w+)(?::(\d{0,2}d))?\}")
_OF_THE_FORMAT = re.compile(rf"episode_index|tasks|length|dataset_(from|to)_index|.*/.*|{RECORD}")
_KNOWN_META = re.compile(r"\..*|(info|stats|(sub)?tasks|episodes(_stats)?)(\.\w+)?")
_BATCH_ROWS = 1024
_BUFFER_BYTES = 1 << 20


class _Feature(pydantic.BaseModel):
    dtype: str
    names: Any = None
    info: Document | None = None
    video_info: Document | None = None

    @property
    def told(self) -> Document:
        return (self.video_info or {}) | (self.info or {})

    @property
    def depth(self) -> DepthScale | None:
        told = {k.removeprefix("video."): v for k, v in self.told.items() if v is not None}
        return DepthScale.model_validate(told) if told.get("is_depth_map") else None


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
            raise ValidationError(f"{path}: {explained(error)}") from None
        self._shares_files = version[1] == "3"
        features = self._info.features
        self._cameras = [key for key, each in features.items() if each.dtype.lower() == "video"]
        self._tasks, self._subtasks = self._texts("task"), self._texts("subtask")
        self._met: Counter[str] = Counter()

    def episodes(self) -> Iterator[Episode]:
        done = found = 0
        total = self._info.total_episodes
        for name in sorted(file.name for file in inside(self._root, "meta").iterdir()):
            if not _KNOWN_META.fullmatch(name):
                self._job.left_out[f"meta/{name}, which is no part of LeRobot's format"] = None
        for name, listed in groupby(self._listed(), self._data_file):
            rows = {row["episode_index"]: row for row in listed}
            if not (path := inside(self._root, name)).exists():
                self._job.missing[name] = None
                done += len(rows)
                continue
            for row, table in self._tables(path, rows):
                with understood(path, "a table of LeRobot's steps"):
                    episode = restored(self._episode(row, table), row.get(RECORD))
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

    def _texts(self, kind: str) -> dict[int, Any]:
        """Those of all tasks or subtasks, by number. Each episode also lists its own tasks."""
        rows: Iterable[Document] = ()
        if (path := inside(self._root, f"meta/{kind}s.parquet")).exists():
            with _parquet(path) as file:
                rows = file.read().to_pylist()
        elif (path := inside(self._root, f"meta/{kind}s.jsonl")).exists():
            rows = json_lines(path)
        # pandas wrote the text as an index, at first without a name.
        rows = _with_numbers(rows, number := f"{kind}_index", path)
        return {row[number]: row.get(kind, row.get("__index_level_0__")) for row in rows}

    def _data_file(self, row: Document) -> str:
        """LeRobot loads all files of version 3 as one table, so nobody notices a wrong name."""
        inside(self._root, named := self._file("data_path", row, "data"))
        holders = self._holders.get(row["episode_index"], [named])
        return named if named in holders else holders[0]

    @cached_property
    def _holders(self) -> dict[int, list[str]]:
        """The files that have rows of each episode. A damaged one is reported in its turn."""
        holders = defaultdict(list)
        for path in sorted(self._root.glob("data/*/*.parquet")) if self._shares_files else ():
            name = path.relative_to(self._root).as_posix()
            with suppress(ValidationError), _parquet(inside(self._root, name)) as file:
                for number in dict.fromkeys(run[0] for run in _runs(file, ["episode_index"])):
                    holders[number].append(name)
        return holders

    @cached_property
    def _video_starts(self) -> dict[str, list[float]]:
        """By file, the times at which episodes begin in it."""
        starts = defaultdict(list)
        for row in self._listed():
            for camera in self._cameras:
                starts[self._video_file(row, camera)].append(row[f"videos/{camera}/from_timestamp"])
        return {name: sorted(each) for name, each in starts.items()}

    def _video_file(self, row: Document, camera: str) -> str:
        return self._file("video_path", row, f"videos/{camera}", video_key=camera)

    def _file(self, template: str, row: Document, prefix: str, **more: str) -> str:
        chunk = (number := row["episode_index"]) // self._info.chunks_size
        place = {"chunk_index": chunk, "file_index": number}
        if self._shares_files:
            place = {key: n for key in place if (n := row.get(f"{prefix}/{key}")) is not None}
        values = {"episode_index": number, "episode_chunk": chunk} | place | more
        text = getattr(self._info, template)
        with understood(self._root / "meta/info.json", f"a {template} that fits episode {number}"):
            return _BLANK.sub(lambda blank: format(values[blank[1]], blank[2] or ""), text)

    def _tables(self, path: Path, rows: dict[int, Document]) -> Iterator[tuple[Document, Any]]:
        with _parquet(path) as file:
            if len(rows) == 1 and not self._shares_files:
                yield rows.popitem()[1], file.read(use_threads=False)
                return
            for number, runs in groupby(_runs(file), lambda run: run[0]):
                if row := rows.pop(number, None):
                    table = pa.Table.from_batches([batch for _, batch in runs])
                    # Rows before its last may have been taken out on purpose.
                    last = table.slice(len(table) - 1).to_pylist()[0].get("frame_index", -1)
                    if row.get("length", len(table)) not in (len(table), np.max(last) + 1):
                        raise ValidationError(
                            f"{path}: expected the {row['length']} steps that meta/episodes lists "
                            f"for episode {number}, one after another, found {len(table)}."
                        )
                    yield row, table
        for number in rows:
            self._job.missing[f"episode {number}, which no data file has"] = None

    def _episode(self, row: Document, table: Any) -> Episode:
        info, steps = self._info, len(table)
        data = {key: series_of(table[key]) for key in table.column_names}
        kinds = {key: each.dtype for key, each in info.features.items()}
        files = {k: self._image_files(data[k]) for k in data if kinds.get(k, "").lower() == "image"}
        tasks = _tasks_of(row, data.get("task_index"), self._tasks)
        task = "; ".join(dict.fromkeys(tasks.values())) or "Trajectory"
        videos, former = self._videos(row, data, steps)
        # Stores know an episode by this, for which only "image" and "video" in lower case count.
        columns = {key: each for key, each in data.items() if kinds.get(key) != "video"}
        columns |= {key: each for key, each in files.items() if kinds[key] == "image"}
        filmed = [each for key, each in (videos | former).items() if kinds[key] == "video"]
        name = self._fingerprint(row["episode_index"], task, columns, filmed)
        data |= {key: from_files(each, info.fps) for key, each in files.items()} | videos
        if self._subtasks and is_numbers(numbers := data.get("subtask_index", ())):
            data.setdefault("subtask", [self._subtasks.get(n) or "" for n in numbers.flat])
        for key, kind in kinds.items():
            if kind.lower() in ("image", "audio") and key not in data:
                self._job.left_out[f"{key}, which the tables do not hold"] = None
            elif key in videos and info.features[key].told.get("has_audio"):
                self._job.left_out[f"the sound of {key}, as a Video has none"] = None

        names = {key: flat for key, each in info.features.items() if (flat := _names(each.names))}
        own = {key: value for key, value in row.items() if not _OF_THE_FORMAT.fullmatch(key)}
        labels = labels_of(own | {"robot": info.robot_type, "dataset": self._root.name})
        rest = {key: value for key, value in own.items() if key not in labels}
        ends = data.get("next.done"), data.get("next.truncated")
        return Episode(
            name,
            task,
            labels | {"episode": row["episode_index"]},
            facts(steps, data.get("next.reward"), *ends, success_of(own, data)),
            data,
            {
                "fps": info.fps,
                "tasks": {str(index): text for index, text in tasks.items()},
                "missing": [key for key in self._cameras if key not in videos],
                "videos": {key: info.features[key].told for key in videos},
                "attributes": from_json(to_json(rest, inf_nan_mode="null", bytes_mode="base64")),
            },
            {key: each for key, each in names.items() if is_numbers(data.get(key))},
            frozenset(videos),
            end=round(1e6 * steps / info.fps),
            former_videos=former,
        )

    def _fingerprint(self, number: int, task: str, columns: Document, videos: list[Video]) -> str:
        """Without what an export renumbers, if the rest can tell this episode from others."""
        own = {key: each for key, each in columns.items() if key not in BOOKKEEPING}
        # An export writes a single number as it is, not in a list.
        own |= {k: v[:, 0] for k, v in own.items() if is_numbers(v) and v.shape[1:] == (1,)}
        measured = (each for each in own.values() if is_numbers(each) and each.dtype.kind == "f")
        if not any(((each > each[:1]) | (each < each[:1])).any() for each in measured):
            # Where videos are all that it has, nothing else tells it from another data set's.
            filmed = [] if own else [each.data for each in videos]
            return fingerprint(number, task, columns, filmed)
        content = fingerprint(task, self._info.fps, own)
        # Equal episodes of one data set are all kept, as the first, the second and so on.
        self._met[content] += 1
        return fingerprint(content, self._met[content])

    def _image_files(self, column: Any) -> list[bytes]:
        """The table has each file, or only its name."""
        files = zip(column["bytes"], column["path"], strict=True)
        return [file or inside(self._root, name).read_bytes() for file, name in files]

    def _videos(self, row: Document, data: Document, steps: int) -> tuple[Document, Document]:
        """Each with a frame for each step. Also the frames in its span, where those are others."""
        fps, videos, former = self._info.fps, {}, {}
        times = data.get("timestamp", ())
        is_timed = is_numbers(times) and times.size == steps and np.isfinite(times).all()
        times = times.ravel().astype(float) if is_timed else np.arange(steps) / fps
        for camera in self._cameras:
            if not (path := inside(self._root, name := self._video_file(row, camera))).exists():
                self._job.missing[name] = None
                continue
            start, stop = self._span(row, camera, steps) if self._shares_files else (0, math.inf)
            depth = self._info.features[camera].depth
            video, is_plain = read_steps(path, start, stop, times, fps, depth)
            if lacking := steps - len(video or ()):
                of = f"of {camera} for the last {lacking:,} of the {steps:,} steps"
                self._job.missing[f"the frames {of} of episode {row['episode_index']}"] = None
            if video:
                videos[camera] = video
            if video and not is_plain:
                end = start + steps / fps if self._shares_files else None
                former[camera] = read_video(path, start, end)
        return videos, former

    def _span(self, row: Document, camera: str, steps: int) -> tuple[float, float]:
        """In a file that episodes share. A `to_timestamp` may only repeat the number of rows."""
        start = row[f"videos/{camera}/from_timestamp"]
        stop = row.get(f"videos/{camera}/to_timestamp", math.inf)
        starts = self._video_starts[self._video_file(row, camera)]
        following = starts[place] if (place := bisect(starts, start)) < len(starts) else math.inf
        is_measured = stop >= start and abs((stop - start) * self._info.fps - steps) > 0.5
        return start, min(stop, following) if is_measured else following


@contextmanager
def _parquet(path: Path) -> Iterator[Any]:
    with understood(path, "a Parquet file"), path.open("rb") as file:
        yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)


def _runs(file: Any, columns: list[str] | None = None) -> Iterator[tuple[int, Any]]:
    """Rows of one episode at a time, with its number."""
    for batch in file.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False):
        numbers = np.ravel(series_of(batch["episode_index"]))
        for first, last in pairwise([0, *np.flatnonzero(np.diff(numbers)) + 1, len(batch)]):
            yield int(numbers[first]), batch.slice(first, last - first)


def _with_numbers(rows: Iterable[Document], key: str, path: Path) -> Iterator[Document]:
    for row in rows:
        if not isinstance(number := row.get(key), int | float) or number % 1:
            raise refusal((str(path), key), "a whole number in each row", number)
        yield row | {key: int(number)}


def _tasks_of(row: Document, indices: Any, known: dict[int, str]) -> dict[int, str]:
    """By `task_index`, in the order in which the steps come to them."""
    used = dict.fromkeys(np.ravel(indices).tolist()) if is_numbers(indices) else {}
    texts = {index: known[index] for index in used if known.get(index)}
    if not texts:
        listed = row.get("tasks") or []
        texts = dict(enumerate([listed] if isinstance(listed, str) else listed, -len(listed)))
    return {index: text for index, text in texts.items() if isinstance(text, str) and text.strip()}


def success_of(told: Document, data: Document) -> bool | None:
    """LeRobot counts an episode as a success if any of its steps is."""
    flags = data.get("next.success", ())
    of_any_step = {"success": np.nan_to_num(flags).any()} if is_numbers(flags) else {}
    return success_in(of_any_step, told, data)


def _names(names: Any) -> list[str]:
    """They come as a list, a list in a list, lists by group, or positions by name."""
    if isinstance(names, dict):
        is_placed = all(isinstance(place, int) for place in names.values())
        names = sorted(names, key=names.__getitem__) if is_placed else list(names.values())
    if isinstance(names, list):
        return [name for each in names for name in _names(each)]
    return [names] if isinstance(names, str) else []
