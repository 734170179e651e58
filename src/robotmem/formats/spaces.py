"""Gymnasium's spaces, as the JSON that Minari keeps them in. Nothing here imports either.

A space is `compact` everywhere but in Minari's own files.
"""

import json
import string
from collections.abc import Mapping
from typing import Any

import numpy as np

from robotmem.core.documents import Document

_FIELDS = {
    "Box": ("dtype", "shape", "low", "high"),
    "Discrete": ("dtype", "start", "n"),
    "MultiDiscrete": ("dtype", "nvec", "start"),
    "MultiBinary": ("n",),
    "Text": ("max_length", "min_length", "characters"),
}
# The narrowest of their kinds, which `covering` widens.
_TEXT: Any = {"type": "Text", "max_length": 1, "min_length": 0, "charset": string.ascii_letters}
_DISCRETE: Document = {"type": "Discrete", "dtype": "int64", "start": 0, "n": 1}
_LEAST_IMAGE_SIDE = 32
_BYTES = "uint8", "0", "255"
# Each episode has a copy of its spaces, so those with a bound for every pixel are not recorded.
_MOST_CHARACTERS = 1 << 16


def as_metadata(observations: Any, actions: Any) -> Document:
    """What a trajectory keeps of its environment's spaces."""
    told = {"observation_space": _described(observations), "action_space": _described(actions)}
    return {"minari": {k: v for k, v in told.items() if len(json.dumps(v)) < _MOST_CHARACTERS}}


def _described(space: Any) -> Document:
    """Empty for a kind of space that Minari does not know."""
    kinds = [kind.__name__ for kind in type(space).__mro__]
    if "Dict" in kinds or "Tuple" in kinds:
        kind = "Dict" if isinstance(space.spaces, Mapping) else "Tuple"
        return _with_subspaces({"type": kind, "subspaces": space.spaces}, _described)
    if not (kind := next(filter(_FIELDS.__contains__, kinds), "")):
        return {}
    told = {key.replace("characters", "charset"): getattr(space, key) for key in _FIELDS[kind]}
    plain = {k: str(v) if k == "dtype" else np.asarray(v).tolist() for k, v in told.items()}
    return compact({"type": kind, **plain})


def compact(space: Document) -> Document:
    """A bound that is the same throughout is given once, and as text, since JSON lacks infinity."""
    if space["type"] == "Box":
        bounds = {side: np.ravel(space[side]) for side in ("low", "high")}
        return space | {
            side: (each[:1] if (each == each[:1]).all() else each).astype(str).tolist()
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


def shape_of(space: Document) -> list[int] | None:
    """Of one value, if that is an array."""
    if space.get("type") == "MultiBinary":
        return list(map(int, np.atleast_1d(space["n"])))
    return list(np.shape(space["nvec"])) if "nvec" in space else space.get("shape")


def is_image(space: Document) -> bool:
    """Minari's rule for what it keeps as JPEG."""
    if space["type"] != "Box" or (space["dtype"], *space["low"], *space["high"]) != _BYTES:
        return False
    return len(shape := space["shape"]) in (2, 3) and min(shape[:2]) >= _LEAST_IMAGE_SIDE


def covering(series: Any, known: Document | None) -> Document:
    """The `known` space where `series` has its shape, and else one that has every step of both."""
    known = known or {}
    inner = known.get("subspaces", ())
    inner = inner if isinstance(inner, dict) else dict(enumerate(inner))
    if isinstance(series, dict):
        # Gymnasium flattens a `Dict` in the order of its keys.
        keys = [key for key in inner | series if key in series]
        return {"type": "Dict", "subspaces": {k: covering(series[k], inner.get(k)) for k in keys}}
    if isinstance(series, tuple):
        listed = [covering(each, inner.get(place)) for place, each in enumerate(series)]
        return {"type": "Tuple", "subspaces": listed}
    if isinstance(series, list):
        text = known if "charset" in known else _TEXT
        characters = "".join(sorted(set(text["charset"]).union(*series)))
        longest = max(text["max_length"], *map(len, series))
        return {**text, "max_length": longest, "charset": characters}
    dtype, shape = np.dtype(series.dtype), list(series.shape[1:])
    if shape_of(known) == shape:
        return known
    is_discrete = known.get("type") == "Discrete" and dtype.kind in "iu"
    if not shape and (is_discrete or dtype == np.int64):
        known = known if is_discrete else _DISCRETE
        start = min(int(series.min()), known["start"])
        stop = max(int(series.max()) + 1, known["start"] + known["n"])
        return known | {"start": start, "n": stop - start}
    limits: Any = np.iinfo(dtype) if dtype.kind in "iu" else None
    low, high = {"f": ("-inf", "inf"), "b": (0, 1)}.get(dtype.kind) or (limits.min, limits.max)
    box = {"type": "Box", "dtype": dtype.name, "shape": shape}
    return box | {"low": [str(low)], "high": [str(high)]}


def _whole(text: str) -> int:
    return int({"True": "1", "False": "0"}.get(text, text))


def _with_subspaces(space: Document, change: Any) -> Document:
    match space.get("subspaces"):
        case {**named}:
            return space | {"subspaces": {str(key): change(each) for key, each in named.items()}}
        case [*listed]:
            return space | {"subspaces": list(map(change, listed))}
    return space
