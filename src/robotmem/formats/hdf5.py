"""Reading HDF5, in which a link or an array can name any other file on the machine."""

import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from robotmem.core import limits
from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.formats.episodes import LARGEST_READ

_CACHE_BYTES = 2 << 20


def opened(path: Path) -> Any:
    """Left alone, the cache of what has been read grows to hundreds of megabytes."""
    file = h5py.File(path, "r")
    cache = file.id.get_mdc_config()
    cache.min_size = cache.max_size = _CACHE_BYTES
    file.id.set_mdc_config(cache)
    return file


def numbered(names: Any) -> list[str]:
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


def inner_attributes(group: Any) -> Document:
    """Those of the arrays and groups within it, such as "obs/joints/names"."""
    found: Document = {}
    group.visititems(
        lambda path, node: found.update({f"{path}/{k}": v for k, v in attributes(node).items()})
    )
    return found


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
