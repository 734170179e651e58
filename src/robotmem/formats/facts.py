"""What a source says of an episode: its steps, outcome, labels, description and rate."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from robotmem.core import limits
from robotmem.core.documents import Document, dumps, parse_document
from robotmem.core.errors import ValidationError
from robotmem.core.series import leaves
from robotmem.formats.episodes import SUCCESS, Episode, fingerprint, is_numbers

_ATTRIBUTE_BYTES = limits.DOCUMENT_BYTES // 2
_LONGEST_LABEL = 1000
_MOST_LABELS = 64


def facts(
    steps: int,
    rewards: Any = None,
    terminated: Any = None,
    truncated: Any = None,
    success: bool | None = None,
    has_final_observation: bool = False,
) -> Document:
    """The `trajectory` of a context, as the wrappers write it, with None for what is not told."""
    total = rewards.sum(axis=0, dtype=np.float64) if is_numbers(rewards) else np.float64("nan")
    return {
        "steps": steps,
        "total_reward": np.squeeze(total).tolist() if np.isfinite(total).all() else None,
        "terminated": _last_flag(terminated),
        "truncated": _last_flag(truncated),
        "success": success,
        "partial": False,
        "has_final_observation": has_final_observation,
    }


def _last_flag(flags: Any) -> bool | None:
    """Of a flag, or of a series of them. A series of anything else has none."""
    if not isinstance(flags, np.ndarray | np.generic | int | float):
        return None
    values = np.ravel(flags)
    is_flag = is_numbers(values) and 0 < len(values) == len(np.atleast_1d(flags))
    return bool(values[-1]) if is_flag and values[-1] in (0, 1) else None


def success_in(*sources: Mapping[str, Any]) -> bool | None:
    flags = (_last_flag(source.get(name)) for source in sources for name in SUCCESS)
    return next((flag for flag in flags if flag is not None), None)


def labels_of(attributes: Mapping[str, Any]) -> Document:
    """Those that are short enough for a context."""
    labels = {}
    for name, given in attributes.items():
        is_scalar = isinstance(given, np.generic | np.ndarray) and not given.ndim
        value = given.item() if is_scalar else given
        if (
            isinstance(value, int)
            or (isinstance(value, float) and math.isfinite(value))
            or (isinstance(value, str) and len(value) <= _LONGEST_LABEL and value.isprintable())
        ):
            labels[name] = value
    return dict(list(labels.items())[:_MOST_LABELS])


def episode_of(
    data: Document, labels: Document, attributes: Document, task: Any, *named: Any
) -> Episode:
    """Of a format that is only a tree of named arrays with attributes: HDF5 or zarr.

    `labels` include "dataset" and "episode", and `attributes` are all that the source says.
    The episode is known by its name and its data, and by what is `named`.
    """

    def first(*names: str) -> Any:
        return next((data[name] for name in names if name in data), None)

    series = filter(is_numbers, leaves((first("actions", "action"), data)))
    steps, success = len(next(series, ())), success_in(labels, attributes, data)
    fps = next((rate for rate in _rates(attributes) if 1 <= rate < math.inf), None)
    ends = first("dones", "done", "terminated"), first("truncated")
    seen = filter(is_numbers, leaves(first("obs")))
    has_last = "next_obs" in data or len(next(seen, ())) > steps
    kept: Document = {}
    for name, value in attributes.items():
        with suppress(ValidationError):
            if len(dumps(more := kept | parse_document({name: value}, name))) < _ATTRIBUTE_BYTES:
                kept = more
    return Episode(
        fingerprint(labels["episode"], *named, data),
        description(task, labels.get("env")),
        labels,
        facts(steps, first("rewards", "reward"), *ends, success, has_last),
        # What metadata cannot hold, such as a very large scene or a NaN, goes with the series.
        {name: value for name, value in attributes.items() if name not in kept} | data,
        {"fps": fps, "attributes": kept},
        end=round(1e6 * steps / fps) if fps else 0,
    )


def description(task: object, env: object) -> str:
    return str(task or "").strip() or (f"Trajectory in {env}" if env else "Trajectory")


def settings_in(value: Any) -> Document:
    """The dict, or the JSON object in a text. Empty for anything else."""
    with suppress(TypeError, ValueError):
        value = json.loads(value)
    return value if isinstance(value, dict) else {}


def _rates(settings: Document) -> Iterator[float]:
    """Steps a second, at any depth. Isaac Lab gives the physics' `dt`, and how many make a step."""
    numbers = {k: v for k, v in labels_of(settings).items() if type(v) in (int, float) and v > 0}
    yield from (numbers[key] for key in ("control_freq", "fps", "frame_rate") if key in numbers)
    if {"dt", "decimation"} <= numbers.keys():
        yield round(1 / numbers["dt"] / numbers["decimation"], 6)
    for value in settings.values():
        yield from _rates(settings_in(value))
