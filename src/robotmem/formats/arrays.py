"""An episode of a format that is only a tree of named arrays with attributes: HDF5 or zarr."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from robotmem.core import limits
from robotmem.core.documents import Document, dumps, parse_document
from robotmem.core.errors import ValidationError
from robotmem.core.series import leaves
from robotmem.formats.episodes import Episode, facts, fingerprint, is_numbers, labels_of, success_in

_ATTRIBUTE_BYTES = limits.DOCUMENT_BYTES // 2


def episode_of(
    data: Document, labels: Document, attributes: Document, task: Any, *named: Any
) -> Episode:
    """`labels` include "dataset" and "episode", and `attributes` are all that the source says.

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
