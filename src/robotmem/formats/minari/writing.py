"""A Minari data set in HDF5, without loss."""

import json
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.formats.episodes import is_numbers
from robotmem.formats.exporting import Choice, Stored
from robotmem.formats.layouts import Shared, as_transitions, flattened, is_camera
from robotmem.formats.minari import SPACES, spaces

# The first whose layout this is. Each Minari loads only the versions that it knows.
_VERSION = "0.5.0"


def write(choice: Choice, folder: Path) -> int:
    shared, origins = Shared(), set()
    for episode in choice.episodes(0):
        series = {key: value for key, value in as_transitions(episode).items() if key in SPACES}
        shared.add(episode.memory.id, dict(flattened(series)), episode.facts["steps"])
        origins.add(json.dumps(episode.memory.metadata.get("minari"), sort_keys=True))
    choice.require_some(shared.episodes)
    names = set(shared.names(choice.left_out))

    (folder / "data").mkdir()
    covering: Document = {}
    steps = 0
    with h5py.File(folder / "data/main_data.hdf5", "w", track_order=True) as file:
        for number, episode in enumerate(choice.episodes(1)):
            series = as_transitions(episode)
            for key, space in SPACES.items():
                if (kept := _kept(series[key], key, names)) is None:
                    raise ValidationError(
                        f"Expected {key} that every episode has, found none. Choose episodes of "
                        "one robot with context_filter. Nothing was written."
                    )
                series[key], covering[space] = kept, spaces.covering(kept, covering.get(space))
            _write_episode(file, number, episode, series)
            steps += episode.facts["steps"]

    origin: Any = (json.loads(origins.pop()) if len(origins) == 1 else None) or {}
    name = re.sub(r"[^-\w]", "_", choice.name)
    metadata = {
        "dataset_id": name if re.search(r".-v\d+$", name) else f"{name}-v0",
        "minari_version": _VERSION,
        "data_format": "hdf5",
        "jpeg_encoding": False,
        "total_episodes": shared.episodes,
        "total_steps": steps,
        "dataset_size": round((folder / "data/main_data.hdf5").stat().st_size / 1e6, 1),
        **{key: json.dumps(spaces.spelled_out(origin.get(key, covering[key]))) for key in covering},
        **({"env_spec": origin["env_spec"]} if origin.get("env_spec") else {}),
    }
    (folder / "data/metadata.json").write_text(json.dumps(metadata), "utf-8")
    return shared.episodes


def _kept(value: Any, name: str, names: set[str]) -> Any:
    if not isinstance(value, dict | tuple):
        return value if name in names else None
    items = value.items() if isinstance(value, dict) else enumerate(value)
    inner = {key: _kept(each, f"{name}.{key}", names) for key, each in items}
    # HDF5 would take a slash for a path.
    kept = {str(key).replace("/", "."): each for key, each in inner.items() if each is not None}
    return (kept if isinstance(value, dict) else tuple(kept.values())) or None


def _write_episode(file: Any, number: int, episode: Stored, series: Document) -> None:
    group, steps = file.create_group(f"episode_{number}"), episode.facts["steps"]
    group.attrs.update(id=number, total_steps=steps, task=episode.memory.version.content)
    if isinstance(seed := episode.labels.get("seed"), int) and 0 <= seed < 2**64:
        group.attrs["seed"] = seed
    for key, value in series.items():
        _write_series(group, key, value, steps + (key == "observations"))
    infos = episode.data.get("infos")
    infos = dict(infos) if isinstance(infos, dict) else {}
    if episode.success is not None:
        name = "is_success" if "is_success" in infos else "success"
        flags = np.array(infos.get(name, np.zeros(steps + 1, bool)))
        flags[-1] = episode.success
        infos[name] = flags
    _write_series(group, "infos", infos, None)


def _write_series(group: Any, name: str, value: Any, rows: int | None) -> None:
    """With the last row repeated, if there is one too few."""
    if isinstance(value, tuple):
        value = {f"_index_{place}": each for place, each in enumerate(value)}
    if isinstance(value, dict):
        inner = group.create_group(name)
        for key, each in value.items():
            _write_series(inner, key, each, rows)
    elif rows and is_camera(value):
        shape = value.shape[1:]
        frames = group.create_dataset(name, (rows, *shape), "u1", chunks=(1, *shape), compression=1)
        for row, frame in zip(range(rows), value, strict=False):
            frames[row] = frame
        frames[rows - 1] = value[min(rows, len(value)) - 1]
    elif is_numbers(value):
        group[name] = (
            value if rows in (None, len(value)) else value.take(range(rows), 0, mode="clip")
        )
    elif isinstance(value, list) and all(isinstance(row, str) for row in value):
        group.create_dataset(
            name, data=[*value, *value[-1:]][: rows or -1], dtype=h5py.string_dtype()
        )
