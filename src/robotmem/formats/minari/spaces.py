"""Gymnasium's spaces, in the JSON that Minari keeps them in."""

import string
from typing import Any

import numpy as np

from robotmem.core.documents import Document

_LEAST_IMAGE_SIDE = 32
_BYTES = "uint8", "0", "255"


def compact(space: Document) -> Document:
    """A bound that is the same throughout is given once, and as text, since JSON lacks infinity."""
    if space["type"] == "Box":
        bounds = {side: np.ravel(space[side]).astype(str) for side in ("low", "high")}
        return space | {
            side: (each[:1] if (each == each[:1]).all() else each).tolist()
            for side, each in bounds.items()
        }
    return _with_subspaces(space, compact)


def spelled_out(space: Document) -> Document:
    if space["type"] == "Box":
        kind = float if np.dtype(space["dtype"]).kind == "f" else _whole
        return space | {
            side: np.resize(np.array(list(map(kind, space[side]))), space["shape"]).tolist()
            for side in ("low", "high")
        }
    return _with_subspaces(space, spelled_out)


def is_image(space: Document) -> bool:
    """Minari's rule for what it keeps as JPEG, of a `compact` space."""
    if space["type"] != "Box" or (space["dtype"], *space["low"], *space["high"]) != _BYTES:
        return False
    return len(shape := space["shape"]) in (2, 3) and min(shape[:2]) >= _LEAST_IMAGE_SIDE


def covering(series: Any, known: Document | None = None) -> Document:
    """A `compact` space that has every step of `series`, and of the `known` one."""
    inner = (known or {}).get("subspaces")
    if isinstance(series, dict):
        spaces = {key: covering(each, inner and inner[key]) for key, each in series.items()}
        return {"type": "Dict", "subspaces": spaces}
    if isinstance(series, tuple):
        listed = [covering(each, inner and inner[n]) for n, each in enumerate(series)]
        return {"type": "Tuple", "subspaces": listed}
    if isinstance(series, list):
        before = known or {"max_length": 1, "charset": string.ascii_letters}
        longest = max(before["max_length"], *map(len, series))
        characters = "".join(sorted(set(before["charset"]).union(*series)))
        return {"type": "Text", "max_length": longest, "min_length": 0, "charset": characters}
    dtype, shape = np.dtype(series.dtype), list(series.shape[1:])
    if dtype == np.int64 and not shape:
        seen = [known["start"], known["start"] + known["n"] - 1] if known else [0]
        least, most = min(int(series.min()), *seen), max(int(series.max()), *seen)
        return {"type": "Discrete", "dtype": "int64", "start": least, "n": most - least + 1}
    low, high = {"f": ("-inf", "inf"), "b": (0, 1)}.get(dtype.kind) or _range_of(dtype)
    bounds = {"low": [str(low)], "high": [str(high)]}
    return {"type": "Box", "dtype": dtype.name, "shape": shape, **bounds}


def _range_of(dtype: Any) -> tuple[int, int]:
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def _whole(text: str) -> int:
    return int({"True": "1", "False": "0"}.get(text, text))


def _with_subspaces(space: Document, change: Any) -> Document:
    match space.get("subspaces"):
        case dict(named):
            return space | {"subspaces": {key: change(each) for key, each in named.items()}}
        case list(listed):
            return space | {"subspaces": list(map(change, listed))}
    return space
