"""What every reader shares: an episode on its way in, with its fingerprint, parts and facts."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robotmem.core import limits
from robotmem.core.documents import Document, dumps, parse_document
from robotmem.core.errors import ValidationError
from robotmem.core.progress import Progress
from robotmem.core.series import is_numbers, leaves, mapped
from robotmem.core.video import Video
from robotmem.formats.videos import cut

PART_BYTES = limits.PAYLOAD_BYTES // 2
_SUCCESS = "is_success", "success"
_ATTRIBUTE_BYTES = limits.DOCUMENT_BYTES // 2
_LONGEST_LABEL = 1000
_MOST_LABELS = 64


class Part(NamedTuple):
    first_step: int
    data: Document
    at: int
    # For a series whose columns have names, such as those of joints.
    names: Document
    is_of_a_long_bag: bool = False
    # Format 2 put more of the bag into this part, so it cannot replace that.
    ends_early: bool = False


class Note(NamedTuple):
    """A message in a log. `name` tells it from all others of its episode."""

    name: str
    text: str
    context: Document
    at: int
    # The names of its first appearance on each topic, where a bag has several logs.
    copies: Sequence[str] = ()


@dataclass(frozen=True, slots=True)
class Episode:
    """`fingerprint` is of the content, whichever cameras or topics `holds` names.

    `data` is a dict of series with a row for each step, whose columns may have `names`. A source
    without common steps gives its parts and notes instead. A source without dates begins at 0, so
    that every robot dates it alike. `labels` become the session's context, and their "episode" is
    its name or number in the source.
    """

    fingerprint: str
    task: str
    labels: Document
    facts: Document
    data: Document | Iterator[Part | Note]
    metadata: Document = field(default_factory=dict)
    names: Document = field(default_factory=dict)
    holds: frozenset[str] = frozenset()
    start: int = 0
    end: int = 0
    # The session's score, where the source says more than whether it was a success.
    score: float | None = None
    # By camera, the frames that 0.2.0 took for this episode, where they were others than today's.
    former_videos: dict[str, Video] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Job:
    """What a reader is asked for, and what it has to tell."""

    path: Path
    topics: Sequence[str] | None
    progress: Progress
    # By fingerprint: the sets of topics that the store has, and whether each is sure to be whole.
    held: Callable[[str], dict[frozenset[str], bool]]
    # By the path of a series and the names of its columns: the order that the collection has.
    column_order: Callable[[str, Sequence[str]], list[str]]
    # The files that it lists and lacks, and all else that stays out, each with its reason.
    missing: dict[str, None] = field(default_factory=dict)
    left_out: dict[str, None] = field(default_factory=dict)


def fingerprint(*values: Any) -> str:
    digest = hashlib.sha256()

    def add(value: Any) -> None:
        if isinstance(value, np.ndarray | np.generic):
            digest.update(f"{value.dtype.str}{value.shape}".encode())
            digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif isinstance(value, dict | list | tuple):
            digest.update(f"[{len(value)}".encode())
            for item in sorted(value.items()) if isinstance(value, dict) else value:
                add(item)
        elif isinstance(value, bytes):
            digest.update(f"b{len(value)}:".encode() + value)
        elif isinstance(value, Video):
            add(value.data)
        else:
            digest.update(f"{value!a},".encode())

    add(values)
    return digest.hexdigest()


def motion_of(episode: Episode, data: Document, cameras: Iterable[str]) -> str:
    """A fingerprint that stays the same when an episode's success is corrected."""

    def rest(series: Document, *left_out: str) -> Document:
        kept = (key for key in series if key not in (*_SUCCESS, "next.success", *left_out))
        return {k: rest(series[k]) if isinstance(series[k], dict) else series[k] for k in kept}

    return fingerprint("motion", episode.labels.get("episode"), episode.task, rest(data, *cameras))


def part_steps(data: Document, steps: int, stored: int) -> int | None:
    """How many steps go in one part. None if parts of the `stored` length would be too large."""
    fitting = max(1, steps * PART_BYTES // max(size_of(data), 1))
    return None if stored > fitting * 2 else stored or fitting


def in_parts(data: Document, steps: int, part_steps: int, names: Document) -> Iterator[Part]:
    """A series with one row more than there are steps has that in every part."""
    if part_steps >= steps:
        yield Part(0, data, 0, names)
        return
    for first in range(0, steps, part_steps):

        def share(value: Any, first: int = first) -> Any:
            if isinstance(value, Video):
                return cut(value, first, first + part_steps + (len(value) > steps))
            is_series = isinstance(value, list) or np.ndim(value) > 0
            extra = len(value) - steps if is_series else None
            return value[first : first + part_steps + extra] if extra in (0, 1) else value

        yield Part(first, mapped(share, data), 0, names)


def size_of(value: Any) -> int:
    """About how many bytes it takes."""
    if isinstance(value, Video):
        return len(value.data)
    if isinstance(value, Mapping | list | tuple):
        return sum(map(size_of, value.values() if isinstance(value, Mapping) else value))
    return len(value) if isinstance(value, str | bytes) else int(getattr(value, "nbytes", 8))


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
    flags = (_last_flag(source.get(name)) for source in sources for name in _SUCCESS)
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
