"""Diffusion Policy's replay buffers, which UMI and DP3 share: a zarr folder, or a zip file of one.

Each array under `data` has the steps of all episodes, and `meta/episode_ends` divides them.
"""

import json
import math
import re
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from operator import itemgetter
from pathlib import Path
from typing import Any

import zarr

from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.series import leaves, mapped
from robotmem.formats import ZARR_ENDS, zarr_buffers_in
from robotmem.formats.arrays import episode_of
from robotmem.formats.episodes import LARGEST_READ, Episode, Job, inside, labels_of, understood

# numcodecs would run whatever a chunk of this codec says.
_PICKLE = re.compile(r'"(numcodecs\.)?pickle"')
_MOST_COUNTED = 5000


def read(job: Job) -> Iterator[Episode]:
    with understood(job.path, "a zarr replay buffer"), ExitStack() as stack:
        root = _opened(job.path, stack)
        ends = _arrays(job, root[ZARR_ENDS])[:].tolist()
        spans = list(pairwise([0, *ends]))
        if not spans or any(not isinstance(stop, int) or stop < start for start, stop in spans):
            raise ValidationError(
                f"{job.path}: expected rising whole numbers in {ZARR_ENDS}, found {ends[:10]}."
            )
        arrays = _of_steps(job, _arrays(job, root["data"]), ends[-1])
        longest = max(stop - start for start, stop in spans)
        size = sum(longest * math.prod(a.shape[1:]) * a.dtype.itemsize for a in leaves(arrays))
        if not 0 < size <= LARGEST_READ:
            raise ValidationError(
                f"{job.path}: expected arrays in data with {ends[-1]:,} steps, and at most "
                f"{LARGEST_READ >> 30} GiB for an episode, found {size:,} bytes."
            )
        shared = dict(root.attrs) | dict(root["meta"].attrs)
        meta = {each.basename: each[...] for each in leaves(_arrays(job, root["meta"]))}
        del meta["episode_ends"]
        name = job.path.name.removesuffix(".zip").removesuffix(".zarr")
        for number, (start, stop) in enumerate(spans):
            # An array in `meta` has a row for each episode, or is about all of them.
            own = shared | {
                k: v[number] if v.shape[:1] == (len(ends),) else v for k, v in meta.items()
            }
            if start == stop:
                job.left_out[f"episode {number}, which has no steps"] = None
            else:
                data = mapped(itemgetter(slice(start, stop)), arrays)
                labels = labels_of(own) | {"dataset": name, "episode": number}
                yield episode_of(data, labels, own, labels.get("task"))
            job.progress(number + 1, len(ends))


def _opened(path: Path, stack: ExitStack) -> Any:
    store: Any = str(path)
    if path.is_dir():
        within, is_format_3 = "", (path / "zarr.json").exists()
        for file in path.rglob("*"):
            if file.is_symlink() or not file.is_file():
                inside(path, file)
    else:
        ((within, is_format_3),) = zarr_buffers_in(path).items()
        store = stack.enter_context(zarr.storage.ZipStore(str(path), mode="r"))
    if is_format_3 and zarr.__version__.startswith("2."):
        raise ValidationError(
            f"{path} is in zarr's format 3, which zarr {zarr.__version__} cannot read. "
            'On Python 3.11 or later, run: pip install "zarr>=3".'
        )
    return zarr.open_group(store, mode="r", path=within)


def _arrays(job: Job, node: Any) -> Any:
    """A group as a dict. Nothing is read from an array before its codecs are known to be safe."""
    if isinstance(node, zarr.Group):
        return {name: _arrays(job, node[name]) for name in sorted(node)}
    described = node.metadata.to_dict() if hasattr(node, "metadata") else node._meta
    if _PICKLE.search(json.dumps(described, default=repr)):
        raise ValidationError(
            f"{job.path}: expected plain values in {node.path}, found pickled ones, "
            "which could run any code."
        )
    return node


def _of_steps(job: Job, arrays: Document, steps: int) -> Document:
    """Without those that lack a row for some step."""
    kept = {}
    for name, array in arrays.items():
        if isinstance(array, dict):
            kept[name] = _of_steps(job, array, steps)
        elif (rows := array.shape[0] if array.shape else 0) < steps:
            job.left_out[f"{array.path}, which has {rows:,} rows for {steps:,} steps"] = None
        else:
            kept[name] = array
            # zarr fills in a chunk that is absent. To count them takes it long where they are many.
            is_counted = math.prod(array.shape[1:]) > 1 and array.nchunks <= _MOST_COUNTED
            if is_counted and (absent := array.nchunks - array.nchunks_initialized) > 0:
                job.missing[
                    f"{absent:,} chunks of {array.path}, which read as {array.fill_value}"
                ] = None
            if rows > steps:
                job.left_out[f"{rows - steps:,} rows of {array.path} after the last episode"] = None
    return kept
