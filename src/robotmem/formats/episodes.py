"""What every reader shares: an episode on its way in, its fingerprint, and its parts."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robotmem.core import limits
from robotmem.core.documents import Document
from robotmem.core.progress import Progress
from robotmem.core.series import mapped
from robotmem.core.video import Video
from robotmem.formats.videos import cut

PART_BYTES = limits.PAYLOAD_BYTES // 2
SUCCESS = "is_success", "success"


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


def is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype.kind in "biuf"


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
        kept = (key for key in series if key not in (*SUCCESS, "next.success", *left_out))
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
