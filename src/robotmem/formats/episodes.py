"""An episode on its way in, in the same terms for every format."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robotmem.core import limits
from robotmem.core.documents import Document
from robotmem.core.progress import Progress
from robotmem.core.trees import leaves, mapped
from robotmem.core.video import Video
from robotmem.formats.pictures import cut

PART_BYTES = limits.PAYLOAD_BYTES // 2
_LONGEST_LABEL = 1000
_MOST_LABELS = 64


class Part(NamedTuple):
    first_step: int
    data: Document
    at: int
    # For a series whose columns have names, such as those of joints.
    names: Document


class Note(NamedTuple):
    """A message in a log. `name` tells it from all others of its episode."""

    name: str
    text: str
    context: Document
    at: int


@dataclass(frozen=True, slots=True)
class Episode:
    """`fingerprint` is of the content, without the videos or topics that `holds` may name.

    A source without dates begins at 0, so that every robot dates it alike.
    """

    fingerprint: str
    task: str
    labels: Document
    facts: Document
    entries: Iterable[Part | Note]
    metadata: Document = field(default_factory=dict)
    holds: frozenset[str] | None = None
    start: int = 0
    end: int = 0


@dataclass(frozen=True, slots=True)
class Job:
    """What a reader is asked for, and what it has to tell."""

    path: Path
    topics: Sequence[str] | None
    progress: Progress
    # By fingerprint: what the store has of an episode, and its data if that is in one part.
    held: Callable[[str], frozenset[str]]
    stored: Callable[[str], Document]
    missing: dict[str, None] = field(default_factory=dict)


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
        "terminated": last_flag(terminated),
        "truncated": last_flag(truncated),
        "success": success,
        "partial": False,
        "has_final_observation": has_final_observation,
    }


def is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype.kind in "biuf"


def last_flag(flags: Any) -> bool | None:
    """Of a flag, or of a series of them. A series of anything else has none."""
    values: Any = (
        np.ravel(flags) if isinstance(flags, np.ndarray | np.generic | int | float) else ()
    )
    if is_numbers(values) and len(values) and (np.ndim(flags) == 0 or len(values) == len(flags)):
        return bool(values[-1]) if values[-1] in (0, 1) else None
    return None


def success_in(*sources: Mapping[str, Any]) -> bool | None:
    names = "is_success", "success"
    flags = (last_flag(source.get(name)) for source in sources for name in names)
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
        else:
            digest.update(f"{value!a},".encode())

    add(values)
    return digest.hexdigest()


def in_parts(data: Document, steps: int, names: Document | None = None) -> Iterator[Part]:
    """A series with one row more than there are steps has that in every part."""
    size = sum(map(_size, leaves(data)))
    part_steps = max(1, steps * PART_BYTES // max(size, 1))
    if part_steps >= steps:
        yield Part(0, data, 0, names or {})
        return
    for first in range(0, steps, part_steps):

        def share(value: Any, first: int = first) -> Any:
            if isinstance(value, Video):
                return cut(value, first, first + part_steps + (len(value) > steps))
            is_series = isinstance(value, list) or np.ndim(value) > 0
            extra = len(value) - steps if is_series else None
            return value[first : first + part_steps + extra] if extra in (0, 1) else value

        yield Part(first, mapped(share, data), 0, names or {})


def _size(value: Any) -> int:
    if isinstance(value, Video):
        return len(value.data)
    if isinstance(value, list):
        return sum(map(_size, value))
    return len(value) if isinstance(value, str | bytes) else int(getattr(value, "nbytes", 8))
