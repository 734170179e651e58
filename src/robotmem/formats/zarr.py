"""Diffusion Policy's replay buffers, which UMI and DP3 share: a zarr folder, or a zip file of one.

Each array under `data` has the steps of all episodes, and `meta/episode_ends` divides them.
"""

import math
import os
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.series import leaves, mapped
from robotmem.formats import LARGEST_READ, inside, understood, zarr_buffers_in
from robotmem.formats.episodes import Episode, Job, episode_of, labels_of

_MOST_COUNTED = 5000


def read(job: Job) -> Iterator[Episode]:
    with understood(job.path, "a zarr replay buffer"), ExitStack() as stack:
        root = _opened(job.path, stack)
        meta = _arrays(job.path, root["meta"])
        spans = list(pairwise([0, *(ends := meta.pop("episode_ends")[:].tolist())]))
        if not spans or any(not isinstance(stop, int) or stop < start for start, stop in spans):
            raise ValidationError(f"{job.path}: expected rising episode_ends, found {ends[:10]}.")
        arrays = _of_steps(job, _arrays(job.path, root["data"]), ends[-1])
        longest = max(stop - start for start, stop in spans)
        size = longest * sum(each.nbytes // max(each.shape[0], 1) for each in leaves(arrays))
        if not 0 < size <= LARGEST_READ:
            raise ValidationError(
                f"{job.path}: expected arrays in data with {ends[-1]:,} steps, and at most "
                f"{LARGEST_READ >> 30} GiB for an episode, found {size:,} bytes."
            )
        for other in sorted({*root} - {"data", "meta"}):
            job.left_out[f"{other}, which is neither in data nor in meta"] = None
        shared = dict(root.attrs) | dict(root["meta"].attrs)
        name = job.path.name.removesuffix(".zip").removesuffix(".zarr")
        for number, (start, stop) in enumerate(spans):
            if start == stop:
                job.left_out[f"episode {number}, which has no steps"] = None
                continue
            # An array in `meta` has a row for each episode, or is about all of them.
            own = shared | {
                each.basename: _values(number if each.shape[:1] == (len(ends),) else ..., each)
                for each in leaves(meta)
            }
            labels = labels_of(own) | {"dataset": name, "episode": number}
            data = mapped(partial(_values, slice(start, stop)), arrays)
            yield episode_of(data, labels, own, labels.get("task"))
            job.progress(number + 1, len(ends))


def _values(rows: Any, array: Any) -> Any:
    values = np.asarray(array[rows])
    return values.tolist() if values.dtype.kind in "OTU" else values


def _opened(path: Path, stack: ExitStack) -> Any:
    store: Any = str(path)
    if path.is_dir():
        within, is_format_3 = "", (path / "zarr.json").exists()
        for folder, folders, files in os.walk(path):
            for name in folders + files:
                if (file := Path(folder, name)).is_symlink() or not file.is_file():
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


def _arrays(path: Path, group: Any) -> Document:
    """Nothing is read from an array before its codecs are known to be safe."""
    try:
        nodes = {name: group[name] for name in sorted(group)}
    except ValueError as error:
        if "imagecodecs" not in str(error):
            raise
        raise ValidationError(
            f"{path} has images in JPEG 2000, JPEG XL or the like ({error}). To read them, "
            "run: pip install imagecodecs imagecodecs-numcodecs."
        ) from None
    for name, node in nodes.items():
        if isinstance(node, zarr.Group):
            nodes[name] = _arrays(path, node)
            continue
        # zarr 2 and zarr 3 have other names for them.
        codecs = ("compressors", "serializer") if hasattr(node, "compressors") else ("compressor",)
        # numcodecs would run whatever a chunk of that codec says.
        if any("pickle" in repr(getattr(node, each)).lower() for each in ("filters", *codecs)):
            raise ValidationError(
                f"{path}: expected plain values in {node.path}, found pickled ones, "
                "which could run any code."
            )
    return nodes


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
                told = f"{absent:,} chunks of {array.path}, which are absent and read as"
                job.left_out[f"{told} {array.fill_value}"] = None
            if rows > steps:
                job.left_out[f"{rows - steps:,} rows of {array.path} after the last episode"] = None
    return kept
