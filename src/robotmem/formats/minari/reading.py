"""Minari's three storages: HDF5, Arrow and Parquet."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from robotmem.core.documents import Document, refusal
from robotmem.core.errors import ValidationError
from robotmem.core.trees import mapped
from robotmem.formats import hdf5
from robotmem.formats.episodes import (
    Episode,
    Job,
    facts,
    fingerprint,
    in_parts,
    labels_of,
    success_in,
)
from robotmem.formats.folder import inside, json_object, understood
from robotmem.formats.minari import SPACES, spaces
from robotmem.formats.pictures import from_files
from robotmem.formats.tables import series_of

_Stored = Iterator[tuple[Document, Document]]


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
        known = {k: spaces.compact(json.loads(info[k])) for k in SPACES.values() if info.get(k)}
        env = json.loads(info["env_spec"])["id"] if info.get("env_spec") else None
        labels = labels_of({"dataset": info.get("dataset_id", job.path.name), "env": env})
    stored = _hdf5(folder, total) if storage == "hdf5" else _tables(folder, total, storage)
    for number, (data, own) in enumerate(stored):
        with understood(folder, f"a Minari data set with episode {number}"):
            name, steps = fingerprint(number, env, data), len(data["rewards"])
            for key, space in SPACES.items():
                data[key] = _shaped(data[key], known.get(space))
            ends = data["terminations"], data["truncations"]
            success = success_in(data.get("infos", {}), own)
            task = labels_of(own).get("task")
        yield Episode(
            name,
            str(task or "").strip() or (f"Trajectory in {env}" if env else "Trajectory"),
            {key: value for key, value in labels_of(own).items() if not _is_derived(key)}
            | labels
            | {"episode": number},
            facts(steps, data["rewards"], *ends, success, has_final_observation=True),
            in_parts(data, steps),
            {"minari": known | {"env_spec": info.get("env_spec")}},
        )
        job.progress(number + 1, total)


def _is_derived(attribute: str) -> bool:
    return attribute in ("id", "total_steps") or attribute.startswith("rewards_")


def _hdf5(folder: Path, total: int) -> _Stored:
    path = inside(folder, "main_data.hdf5")
    with understood(path, f"an HDF5 file of {total:,} episodes"), hdf5.opened(path) as file:
        for number in range(total):
            group = hdf5.child(file, f"episode_{number}")
            yield hdf5.contents(group), hdf5.attributes(group)


def _tables(folder: Path, total: int, storage: str) -> _Stored:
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
        case {"type": "Box", "shape": shape}:
            is_raw = isinstance(series, np.ndarray) and series[:1].size in (0, math.prod(shape))
            if spaces.is_image(space) and not is_raw:
                return from_files([bytes(row) for row in series])
            return series.reshape(len(series), *shape)
        case {"type": "MultiDiscrete", "nvec": sizes}:
            return series.reshape(len(series), *np.shape(sizes))
        case {"type": "MultiBinary", "n": size}:
            return series.reshape(len(series), *np.atleast_1d(size))
    return series
