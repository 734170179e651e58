"""HDF5 files in the layout of robomimic, which LIBERO, MimicGen and Isaac Lab share.

Each group under `data` is an episode.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import h5py

from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.series import leaves
from robotmem.formats import hdf5
from robotmem.formats.episodes import (
    Episode,
    Job,
    facts,
    fingerprint,
    is_numbers,
    labels_of,
    success_in,
    understood,
)


def read(job: Job) -> Iterator[Episode]:
    with understood(job.path, "an HDF5 file"), hdf5.opened(job.path) as file:
        group = hdf5.child(file, "data") if "data" in list(file) else None
        if not isinstance(group, h5py.Group):
            raise ValidationError(
                f'{job.path}: expected robomimic\'s group "data", found {list(file)[:10]}. '
                "For a Minari data set, name its folder."
            )
        shared = hdf5.attributes(group)
        masks: dict[str, list[str]] = defaultdict(list)
        if "mask" in list(file):
            for mask, members in hdf5.contents(hdf5.child(file, "mask")).items():
                for member in members:
                    masks[member].append(mask)
        names = hdf5.numbered(group)
        for done, name in enumerate(names, 1):
            if isinstance(demo := hdf5.child(group, name), h5py.Group):
                labels = {"dataset": job.path.stem, "episode": name, "masks": masks.get(name, [])}
                yield _episode(hdf5.contents(demo), hdf5.attributes(demo), shared, labels)
            elif done == 1:
                raise ValidationError(
                    f"{job.path}: expected a group for each episode, found the array data/{name}."
                )
            job.progress(done, len(names))


def _episode(data: Document, own: Document, shared: Document, labels: Document) -> Episode:
    environment = _told(shared, "env_args")
    settings = environment.get("env_kwargs")
    rate = labels_of(settings).get("control_freq") if isinstance(settings, dict) else None
    fps = rate if isinstance(rate, int | float) and rate >= 1 else None
    env = labels_of({"env": environment.get("env_name") or shared.get("env")})
    # RoboCasa and LIBERO, which have tasks in words, keep them here.
    told = (
        _told(own, "ep_meta").get("lang"),
        _told(shared, "problem_info").get("language_instruction"),
    )
    task = next((text for text in told if isinstance(text, str) and text.strip()), None)
    series = (len(each) for each in leaves((data.get("actions"), data)) if is_numbers(each))
    steps = next(series, 0)
    success = success_in(own, data)
    return Episode(
        fingerprint(labels["episode"], env, task, data),
        task or (f"Trajectory in {env['env']}" if env else "Trajectory"),
        labels_of(own) | env | labels,
        facts(steps, data.get("rewards"), data.get("dones"), None, success, "next_obs" in data),
        data,
        {"fps": fps},
        end=round(1e6 * steps / fps) if fps else 0,
    )


def _told(attributes: Document, name: str) -> Document:
    """An attribute that holds a JSON object. A file need not have it."""
    value: Any = None
    with suppress(KeyError, TypeError, ValueError):
        value = json.loads(attributes[name])
    return value if isinstance(value, dict) else {}
