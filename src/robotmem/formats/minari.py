"""Minari data sets: read from HDF5, Arrow or Parquet, and written as HDF5 without loss.

Minari itself is not used, because it runs what a file names as its environment.
"""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robotmem.core.documents import Document, refusal
from robotmem.core.errors import ValidationError
from robotmem.core.series import is_numbers, mapped
from robotmem.formats import episodes, hdf5, inside, json_object, spaces, understood
from robotmem.formats.arrow import series_of
from robotmem.formats.episodes import Episode, Job, facts, fingerprint, labels_of, success_in
from robotmem.formats.exporting import RECORD, Choice, Frames, Stored, by_role, flattened, restored
from robotmem.formats.videos import from_files

_SPACES = {"observations": "observation_space", "actions": "action_space"}
_DERIVED = re.compile("id|total_steps|rewards_.*")
_Read = Iterator[tuple[Document, Document]]
# The first version whose layout this is. Each Minari loads only the versions that it knows.
_VERSION = "0.5.0"


def read(job: Job) -> Iterator[Episode]:
    folder = inside(job.path, "data").resolve() if (job.path / "data").is_dir() else job.path
    info = json_object(path := inside(folder, "metadata.json"))
    version, storage = info.get("minari_version"), info.get("data_format", "hdf5")
    if not re.match(r"0\.[4-6]\.", str(version)):
        raise refusal((str(path), "minari_version"), "a version from 0.4 to 0.6", version)
    if storage not in ("hdf5", "arrow", "parquet"):
        raise refusal((str(path), "data_format"), "hdf5, arrow or parquet", storage)
    with understood(path, "Minari's metadata"):
        total = int(info["total_episodes"])
        known = {k: spaces.compact(json.loads(info[k])) for k in _SPACES.values() if info.get(k)}
        env = json.loads(info["env_spec"])["id"] if info.get("env_spec") else None
        labels = labels_of({"dataset": info.get("dataset_id", job.path.name), "env": env})
    stored = _hdf5(job, folder, total) if storage == "hdf5" else _tables(folder, total, storage)
    for number, (data, own) in enumerate(stored):
        with understood(folder, f"a Minari data set with episode {number}"):
            name, steps = fingerprint(number, env, data), len(data["rewards"])
            for key, space in _SPACES.items():
                data[key] = _shaped(data[key], known.get(space))
            ends = data["terminations"], data["truncations"]
            success = success_in(data.get("infos", {}), own)
            record = own.pop(RECORD, None)
            own = {k: v for k, v in own.items() if not _DERIVED.fullmatch(k) and v is not None}
            for key in own.keys() - (told := labels_of(own)).keys():
                job.left_out[f"the attribute {key}, which is no short text or number"] = None
            episode = Episode(
                name,
                episodes.description(told.get("task"), env),
                told | labels | {"episode": number},
                facts(steps, data["rewards"], *ends, success, has_final_observation=True),
                data,
                {"minari": known | {"env_spec": info.get("env_spec")}},
            )
            episode = restored(episode, record)
        yield episode
        job.progress(number + 1, total)


def _hdf5(job: Job, folder: Path, total: int) -> _Read:
    path = inside(folder, "main_data.hdf5")
    with understood(path, f"an HDF5 file of {total:,} episodes"), hdf5.opened(path) as file:
        if (more := len(file) - total) > 0:
            job.left_out[f"{more:,} episodes that metadata.json does not count"] = None
        for number in range(total):
            group = hdf5.child(file, f"episode_{number}")
            yield hdf5.contents(group), hdf5.attributes(group)


def _tables(folder: Path, total: int, storage: str) -> _Read:
    for number in range(total):
        tables = []
        for path in sorted(inside(folder, str(number)).glob(f"*.{storage}")):
            with understood(path, f"a file of {storage}"), inside(folder, path).open("rb") as file:
                is_arrow = storage == "arrow"
                reader = pa.ipc.open_file(file).read_all if is_arrow else pq.ParquetFile(file).read
                tables.append(reader())
        if not tables:
            raise ValidationError(f"The {storage} file in {folder / str(number)} is missing.")
        with understood(folder / str(number), "a Minari episode"):
            table = pa.concat_tables(tables)
            data = {field.name: _column(field, table[field.name]) for field in table.schema}
            # A table's columns are of one length, so these have a row of padding.
            for key in ("actions", "rewards", "terminations", "truncations"):
                data[key] = mapped(lambda series: series[:-1], data[key])
        yield data, json_object(inside(folder, f"{number}/metadata.json"))


def _column(field: Any, values: Any) -> Any:
    """An array among the infos is flat, and has its shape in its field."""
    if pa.types.is_struct(field.type):
        inner = zip(field.type, values.flatten(), strict=True)
        return {each.name: _column(each, column) for each, column in inner}
    series, shape = series_of(values), (field.metadata or {}).get(b"shape")
    if shape is None:
        return series
    return series.reshape(len(series), *map(int, filter(None, shape.split(b","))))


def _shaped(series: Any, space: Any) -> Any:
    """As Minari gives it: with tuples, in the space's shape, and with pictures for JPEG files."""
    match space:
        case {"type": "Dict", "subspaces": inner}:
            return {key: _shaped(each, inner.get(key)) for key, each in series.items()}
        case {"type": "Tuple", "subspaces": inner}:
            places = {int(key.removeprefix("_index_")): each for key, each in series.items()}
            return tuple(_shaped(places[place], each) for place, each in enumerate(inner))
    if not space or (shape := spaces.shape_of(space)) is None:
        return series
    is_raw = isinstance(series, np.ndarray) and series[:1].size in (0, math.prod(shape))
    if spaces.is_image(space) and not is_raw:
        return from_files([bytes(row) for row in series])
    return series.reshape(len(series), *shape)


def write(choice: Choice, folder: Path) -> int:
    origins = set()
    for episode in choice.episodes(0):
        observations, actions, _, others = by_role(episode.data)
        choice.note(episode, flattened({"observations": observations, "actions": actions}))
        for name in sorted(others.keys() - {"infos", "success", "next.success"}):
            choice.leave_out(name, "that are no observation, action or reward")
        if told := episode.memory.metadata.get("minari"):
            origins.add(json.dumps(told))
    names = set(choice.shared())

    (folder / "data").mkdir()
    origin: Any = json.loads(origins.pop()) if len(origins) == 1 else {}
    covering = {space: origin.get(space) for space in _SPACES.values()}
    steps = 0
    with h5py.File(folder / "data/main_data.hdf5", "w", track_order=True) as file:
        for number, episode in enumerate(choice.episodes(1)):
            observations, actions, rewards, _ = by_role(episode.data)
            series = {"observations": observations, "actions": actions}
            for key, space in _SPACES.items():
                if (kept := _kept(series[key], key, names)) is None:
                    raise ValidationError(
                        f"Expected {key} that every episode has, found none. Choose episodes of "
                        "one robot with context_filter. Nothing was written."
                    )
                series[key], covering[space] = kept, spaces.covering(kept, covering[space])
            series["rewards"] = rewards if is_numbers(rewards) else np.zeros(episode.steps)
            _write_episode(file, number, episode, series)
            steps += episode.steps
            lost = {"rates": bool(episode.fps), "column names": any(episode.names.values())}
            for what, is_lost in lost.items():
                choice.omitted[f"episodes' {what}, for which Minari has no place"] += is_lost

    name = re.sub(r"[^-\w]", "_", choice.name)
    metadata = {
        "dataset_id": name if re.search(r".-v\d+$", name) else f"{name}-v0",
        "minari_version": _VERSION,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": choice.count,
        "total_steps": steps,
        "dataset_size": round((folder / "data/main_data.hdf5").stat().st_size / 1e6, 1),
        **{key: json.dumps(spaces.spelled_out(space)) for key, space in covering.items()},
        **({"env_spec": origin["env_spec"]} if origin.get("env_spec") else {}),
    }
    (folder / "data/metadata.json").write_text(json.dumps(metadata), "utf-8")
    return choice.count


def _kept(value: Any, name: str, names: set[str]) -> Any:
    if not isinstance(value, dict | tuple):
        return value if name in names else None
    items = value.items() if isinstance(value, dict) else enumerate(value)
    inner = {key: _kept(each, f"{name}.{key}", names) for key, each in items}
    # HDF5 would take a slash for a path.
    kept = {str(key).replace("/", "."): each for key, each in inner.items() if each is not None}
    return (kept if isinstance(value, dict) else tuple(kept.values())) or None


def _write_episode(file: Any, number: int, episode: Stored, series: Document) -> None:
    group, steps = file.create_group(f"episode_{number}"), episode.steps
    group.attrs.update(id=number, total_steps=steps, task=episode.memory.version.content)
    if isinstance(seed := episode.labels.get("seed"), int) and 0 <= seed < 2**64:
        group.attrs["seed"] = seed
    is_last, is_over = np.arange(steps) == steps - 1, episode.ends("terminated")
    ends = {"terminations": is_over, "truncations": episode.ends("truncated") | is_last & ~is_over}
    for key, value in (series | ends).items():
        _write_series(group, key, value, steps + (key == "observations"))
    for key, after in flattened(episode.data.get("next_obs", {})).items():
        seen = group.get(f"observations/{key}")
        if isinstance(seen, h5py.Dataset) and seen.shape[1:] == getattr(after, "shape", ())[1:]:
            seen[steps] = after[steps - 1 : steps][0]
    infos = episode.data.get("infos")
    infos = dict(infos) if isinstance(infos, dict) else {}
    if episode.success is not None:
        name = "is_success" if "is_success" in infos else "success"
        flags = np.array(infos.get(name, np.zeros(steps + 1, bool)))
        flags[-1] = episode.success and (episode.facts is not None or flags[-1])
        infos[name] = flags
    _write_series(group, "infos", infos, None)
    group.attrs[RECORD] = episode.record(success_in(infos))


def _write_series(group: Any, name: str, value: Any, rows: int | None) -> None:
    """With the last row repeated, if there is one too few."""
    if isinstance(value, tuple):
        value = {f"_index_{place}": each for place, each in enumerate(value)}
    if isinstance(value, dict):
        inner = group.create_group(name)
        for key, each in value.items():
            _write_series(inner, key, each, rows)
    elif isinstance(value, Frames):
        shape = (rows or len(value), *value.shape[1:])
        chunk = (1, *shape[1:])
        frames = group.create_dataset(name, shape, value.dtype, chunks=chunk, compression=1)
        for batch in value.batches(shape[0]):
            frames[batch] = value[np.arange(batch.start, batch.stop).clip(max=len(value) - 1)]
    elif is_numbers(value):
        group[name] = value.take(range(rows or len(value)), 0, mode="clip")
    elif isinstance(value, list):
        texts = [*value, *value[-1:]][: rows or -1]
        group.create_dataset(name, data=texts, dtype=h5py.string_dtype())
