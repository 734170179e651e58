"""Demonstrations in an HDF5 file, or a folder of them, in one of three layouts.

- robomimic's, which LIBERO, MimicGen and Isaac Lab share, has a group in `data` for each episode.
- ALOHA's has a file for each episode.
- ManiSkill's has a group `traj_N` for each, and describes them in a JSON file beside it.

In HDF5 a link or an array can name any other file on the machine, so only `child` and `contents`
may open what a group holds.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import h5py
import numpy as np

from robotmem.core import limits
from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.series import mapped
from robotmem.formats import LARGEST_READ, inside, json_object, understood
from robotmem.formats.episodes import Episode, Job, episode_of, labels_of, settings_in
from robotmem.formats.videos import USUAL_FPS, from_files

# Each episode, after the share of its file that is then done.
_Episodes: TypeAlias = Iterator[tuple[float, Episode]]
_ALOHA_FPS, _ALOHA_JOINTS = 50, 14
_CACHE_BYTES = 2 << 20


def read(job: Job) -> Iterator[Episode]:
    layout, paths = layout_of(job.path), _files(job.path)
    episodes = {"robomimic": _robomimic, "aloha": _aloha, "maniskill": _maniskill}[layout]
    done, total = 0, sum(path.stat().st_size for path in paths)
    for path in paths:
        size = path.stat().st_size
        with understood(path, "an HDF5 file"), opened(path) as file:
            if _layout(file) != layout:
                job.left_out[f"{path.name}, which is not in the layout of {layout}"] = None
            else:
                for share, episode in episodes(job, path, file):
                    yield episode
                    job.progress(done + int(share * size), total)
        job.progress(done := done + size, total)


def layout_of(path: Path) -> str:
    """Of a file, or of the first in a folder that has one."""
    for each in _files(path):
        with understood(each, "an HDF5 file"), opened(each) as file:
            if layout := _layout(file):
                return layout
            names = list(file)[:10]
    raise ValidationError(
        f"{path}: expected HDF5 in the layout of robomimic, ALOHA or ManiSkill, found {names}."
        + " For a Minari data set, name its folder." * ("episode_0" in names)
    )


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    names = (each.name for each in path.iterdir() if each.suffix in (".hdf5", ".h5"))
    # macOS leaves a hidden file beside each on a foreign disk.
    return [inside(path, name) for name in _numbered(names) if not name.startswith("._")]


def _layout(file: Any) -> str | None:
    names = set(file)
    if "data" in names and isinstance(child(file, "data"), h5py.Group):
        return "robomimic"
    if names >= {"observations", "action"}:
        return "aloha"
    return "maniskill" if any(name.startswith("traj_") for name in names) else None


def _groups(job: Job, parent: Any) -> Iterator[tuple[float, str, Any]]:
    names = _numbered(parent)
    for done, name in enumerate(names, 1):
        if isinstance(group := child(parent, name), h5py.Group):
            yield done / len(names), name, group
        else:
            job.left_out[f"{group.name}, which is an array and no episode"] = None


def _robomimic(job: Job, path: Path, file: Any) -> _Episodes:
    shared = attributes(parent := child(file, "data"))
    named = settings_in(shared.get("env_args")).get("env_name")
    env = labels_of({"env": named or shared.get("env")})
    problem = settings_in(shared.get("problem_info"))
    masks: dict[str, list[str]] = defaultdict(list)
    for name in file:
        if name == "mask":
            for mask, members in contents(child(file, name)).items():
                for member in members:
                    masks[member].append(mask)
        elif name != "data":
            job.left_out[f"/{name}, which belongs to no episode"] = None
    for share, name, demo in _groups(job, parent):
        own = attributes(demo)
        # RoboCasa and LIBERO, which have tasks in words, keep them here.
        texts = settings_in(own.get("ep_meta")).get("lang"), problem.get("language_instruction")
        task = next((text for text in texts if isinstance(text, str) and text.strip()), None)
        labels = labels_of(own) | env | {"dataset": path.stem, "episode": name}
        labels["masks"] = masks.get(name, [])
        told = shared | own | _inner_attributes(demo)
        yield share, episode_of(contents(demo), labels, told, task, env, task)


def _maniskill(job: Job, path: Path, file: Any) -> _Episodes:
    shared: Document = {}
    if (beside := inside(path.parent, f"{path.stem}.json")).exists():
        shared = json_object(beside)
    else:
        job.left_out[f"the environment and seeds, as {beside.name} is missing"] = None
    listed = {f"traj_{each['episode_id']}": each for each in shared.pop("episodes", ())}
    env = labels_of({"env": settings_in(shared.get("env_info")).get("env_id")})
    for share, name, group in _groups(job, file):
        own = listed.pop(name, {}) | attributes(group) | _inner_attributes(group)
        # ManiSkill 2 has the success in `info`.
        told = own | {"seed": own.get("episode_seed")} | settings_in(own.get("info"))
        labels = labels_of(told) | env | {"dataset": path.stem, "episode": name}
        yield share, episode_of(contents(group), labels, shared | own, None)
    job.missing.update(dict.fromkeys(f"{name} in {path.name}" for name in listed))


def _aloha(job: Job, path: Path, file: Any) -> _Episodes:
    data, own = contents(file), attributes(file)
    data.pop("compress_len", None)  # Of the padded image files, each of which marks its own end.
    labels = labels_of(own) | {"dataset": path.parent.name, "episode": path.stem}
    # Its recorder does not write the rate down. Other robots borrow the layout, at other rates.
    is_aloha = "sim" in own and np.shape(data["action"])[1:] == (_ALOHA_JOINTS,)
    if is_aloha and not own.keys() & {"fps", "frame_rate", "control_freq"}:
        own["fps"] = _ALOHA_FPS
    episode = episode_of(data, labels, own | _inner_attributes(file), own.get("task"))
    fps = episode.metadata["fps"] or USUAL_FPS
    yield 1, replace(episode, data=mapped(lambda each: _pictures(each, fps), episode.data))


def _pictures(series: Any, fps: float) -> Any:
    """The frames, if each row is an image file, which may be padded with zeros.

    ALOHA gives RGB to OpenCV, which takes it for BGR. So in the files red and blue are swapped.
    """
    is_rows = isinstance(series, list) or np.ndim(series) == 2
    if not (is_rows and len(series) and np.asarray(series[0]).dtype.char in "BS"):
        return series
    files = [bytes(row).rstrip(b"\0") for row in series]
    frames = from_files(files, fps, is_bgr=True)
    return series if frames is files else frames


def opened(path: Path) -> Any:
    """Left alone, the cache of what has been read grows to hundreds of megabytes."""
    file = h5py.File(path, "r")
    cache = file.id.get_mdc_config()
    cache.min_size = cache.max_size = _CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file


def _numbered(names: Any) -> list[str]:
    """With demo_2 before demo_10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def child(group: Any, name: str, depth: int = 0) -> Any:
    """Follows a link one name at a time, since any step of it might leave the file."""
    kind = group.id.links.get_info(name.encode()).type
    if kind == h5py.h5l.TYPE_HARD:
        return group[name]
    if kind != h5py.h5l.TYPE_SOFT:
        raise _refusal(group, name, "a link to another file")
    if depth > limits.DOCUMENT_DEPTH:
        raise _refusal(group, name, "a loop of links")
    target = group.get(name, getlink=True).path
    found = group.file if target.startswith("/") else group
    for step in target.split("/"):
        found = found if step in ("", ".") else child(found, step, depth + 1)
    return found


def contents(node: Any, above: tuple[Any, ...] = ()) -> Any:
    """A dict for a group, and an array or, for what numpy has no plain type, a list."""
    if isinstance(node, h5py.Group):
        if node.id in above:
            raise _refusal(node, "", "a loop of links")
        return {name: contents(child(node, name), (*above, node.id)) for name in node}
    storage = node.id.get_create_plist()
    if storage.get_external_count() or storage.get_layout() == h5py.h5d.VIRTUAL:
        raise _refusal(node, "", "an array that is kept in another file")
    if node.shape is not None and node.nbytes > LARGEST_READ:
        raise _refusal(node, "", f"an array of over {LARGEST_READ >> 30} GiB")
    return _plain(node[()])


def attributes(node: Any) -> Document:
    return {name: _plain(value) for name, value in node.attrs.items()}


def _inner_attributes(group: Any) -> Document:
    """Those of the arrays and groups within it, such as "obs/joints/names"."""
    nodes: Document = {}
    group.visititems(nodes.__setitem__)
    return {f"{path}/{k}": v for path, node in nodes.items() for k, v in attributes(node).items()}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and (value.dtype.hasobject or value.dtype.kind == "S"):
        return list(map(_plain, value))
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return text if text.encode() == value else bytes(value)
    return None if isinstance(value, h5py.Empty | h5py.Reference) else value


def _refusal(node: Any, name: str, found: str) -> ValidationError:
    place = f"{node.name}/{name}".replace("//", "/").rstrip("/")
    return ValidationError(
        f"{node.file.filename}: expected data within the file at {place}, found {found}."
    )
