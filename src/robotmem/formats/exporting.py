"""What every writer shares: stored episodes, whole again, and under another format's names."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from robotmem.core import inputs
from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.payloads import decode_payload
from robotmem.core.progress import Progress
from robotmem.core.records import Memory
from robotmem.core.series import mapped
from robotmem.core.video import Video
from robotmem.formats.episodes import is_numbers
from robotmem.formats.videos import _rejoined
from robotmem.store.sql.reader import Reader

_PAGE = 500
_LEAST_SIDE = 8


class Stored(NamedTuple):
    """An episode. `labels` is its session's context, and `success` its latest judgement."""

    memory: Memory
    data: Document
    facts: Document
    labels: Document
    success: bool | None


@dataclass(frozen=True, slots=True)
class Choice:
    """Each pass over it reads the episodes again, one at a time. A writer makes two."""

    reader: Reader
    parts: list[list[int]]
    asked: inputs.Exporting
    progress: Progress
    name: str
    # By reason, how many episodes or series were left out.
    left_out: Counter[str]

    def episodes(self, passes_done: int) -> Iterator[Stored]:
        for done, ids in enumerate(self.parts, 1 + passes_done * len(self.parts)):
            stored = _whole(self.reader, ids)
            if not isinstance(stored, str):
                yield stored
            elif not passes_done:
                self.left_out[stored] += 1
            self.progress(done, 2 * len(self.parts))

    def require_some(self, count: int) -> None:
        if not count:
            raise ValidationError(
                "Expected episodes to export, found none that passes the filter"
                f"{self.omissions(' but for ')}. Nothing was written."
            )

    def omissions(self, before: str) -> str:
        told = [f"{count:,} {reason}" for reason, count in self.left_out.items()]
        return before + "; ".join(told) if told else ""


def by_episode(reader: Reader, ids: list[int]) -> list[list[int]]:
    """The ids of each episode's parts."""
    episodes: list[list[int]] = []
    latest: dict[str | None, list[int]] = {}
    for start in range(0, len(ids), _PAGE):
        for memory in reader.memories(ids[start : start + _PAGE]):
            if memory.perception_type == "procedural":
                if not (_facts(memory).get("first_step") and memory.session_id in latest):
                    episodes.append([])
                    latest[memory.session_id] = episodes[-1]
                latest[memory.session_id].append(memory.id)
    return episodes


def _facts(memory: Memory) -> Document:
    facts = memory.version.context.get("trajectory")
    return facts if isinstance(facts, dict) else {}


def _whole(reader: Reader, ids: list[int]) -> Stored | str:
    """Or why it cannot be."""
    memories = reader.memories(ids)
    first, facts = memories[0], _facts(memories[0])
    match first.metadata.get("source"):
        case {"format": "rosbag"}:
            return "from ROS bags, whose topics share no steps"
    parts = [
        decode_payload(data) if (data := reader.payloads.whole(each)) else None for each in ids
    ]
    if not all(isinstance(part, dict) for part in parts):
        return "without series in this store"
    starts = [_facts(memory).get("first_step", 0) for memory in memories]
    sizes = [_steps(part) for part in parts]
    steps = facts.get("steps", sum(sizes)) if "first_step" in facts else sum(sizes)
    if not steps or not all(sizes):
        return "without actions"
    if [*starts, steps] != np.cumsum([0, *sizes]).tolist():
        return "of which a part is missing"
    session = reader.session(first.session_id) if first.session_id else None
    score = session.ending.outcome_score if session and session.ending else None
    is_judged = score in (0, 1) and session and any(session.score_stamp)
    success = facts.get("success")
    if is_judged or (success is None and score in (0, 1)):
        success = bool(score)
    labels = session.context if session else {}
    return Stored(first, _joined(parts, sizes), facts | {"steps": steps}, labels, success)


def _steps(data: Any) -> int:
    series = next((data[key] for key in ("frame_index", "actions", "action") if key in data), ())
    while isinstance(series, dict | tuple) and series:
        series = next(iter(series.values() if isinstance(series, dict) else series))
    return len(series) if isinstance(series, list) or np.ndim(series) else 0


def _joined(parts: list[Any], sizes: list[int]) -> Any:
    """Observations have a row more than steps, which the next part repeats."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, dict):
        return {key: _joined([part[key] for part in parts], sizes) for key in first}
    if isinstance(first, tuple):
        return tuple(_joined(list(each), sizes) for each in zip(*parts, strict=True))
    if isinstance(first, Video):
        videos = [part for part in parts if part is not None]
        return _rejoined(videos, np.cumsum([0, *sizes])[: len(videos)].tolist())
    if not (isinstance(first, list) or np.ndim(first)) or len(first) - sizes[0] not in (0, 1):
        return first
    rows = [part[:size] for part, size in zip(parts[:-1], sizes, strict=False)] + parts[-1:]
    return (
        [row for part in rows for row in part] if isinstance(first, list) else np.concatenate(rows)
    )


def flattened(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if not isinstance(value, dict | tuple):
        yield name, value
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield from flattened(inner, f"{name}.{key}" if name else str(key))


def is_camera(series: Any) -> bool:
    if isinstance(series, Video):
        return True
    is_bytes = is_numbers(series) and series.dtype == np.uint8
    return is_bytes and series.shape[3:] == (3,) and min(series.shape[1:3]) >= _LEAST_SIDE


def _regular(series: Any) -> Any:
    """An array, a `Video` or a list of text. None for what has no rows of one shape."""
    if isinstance(series, Video):
        return series
    try:
        array = np.asarray(series)
    except ValueError:
        return None
    if array.dtype.kind == "U" and array.ndim == 1:
        return series if all(isinstance(row, str) for row in series) else None
    return array if is_numbers(array) and array.size else None


def as_transitions(episode: Stored) -> Document:
    """Minari's names. `observations` has a row more, which repeats the last if it is not known."""
    data, steps, facts = episode.data, episode.facts["steps"], episode.facts
    observations = data.get("observations", data.get("obs", data.get("states")))
    if observations is None:
        observations = _under(data, "observation")
    actions = data["actions"] if "actions" in data else _under(data, "action")
    last = np.arange(steps) == steps - 1
    is_over = bool(facts.get("terminated"))
    if "next_obs" in data and isinstance(observations, dict):
        after = data["next_obs"]
        observations = {k: _followed(each, after.get(k)) for k, each in observations.items()}
    return {
        "observations": mapped(_regular, observations),
        "actions": mapped(_regular, actions),
        "rewards": np.asarray(data.get("rewards", data.get("next.reward", np.zeros(steps)))),
        "terminations": last & is_over,
        "truncations": last & (bool(facts.get("truncated")) or not is_over),
    }


def as_columns(episode: Stored) -> Document:
    """LeRobot's names, and a row for each step."""
    data, steps = episode.data, episode.facts["steps"]
    if "frame_index" in data or "action" in data:
        columns = {name: _regular(series) for name, series in flattened(data)}
    else:
        columns = _renamed(as_transitions(episode), steps)
        if "rewards" not in data:
            del columns["next.reward"]
    told = columns.get("next.success")
    if episode.success is not None and (told is None or bool(np.any(told)) != episode.success):
        flags = (np.arange(steps) == steps - 1) & bool(episode.success)
        columns["next.success"] = flags if told is None else flags.astype(told.dtype)
    return columns


class Shared:
    """The series that every episode has, which a data set needs to be of one shape and type."""

    def __init__(self) -> None:
        self.episodes = 0
        self._first: dict[str, tuple[int, str]] = {}
        self._counts: Counter[str] = Counter()

    def add(self, memory_id: int, columns: Document, steps: int) -> None:
        self.episodes += 1
        for name, series in columns.items():
            is_usable = series is not None and len(series) >= steps
            self._counts[name] += is_usable
            if is_usable:
                is_text = isinstance(series, list)
                kind = "text" if is_text else f"{series.dtype.name} of shape {series.shape[1:]}"
                first_id, first_kind = self._first.setdefault(name, (memory_id, kind))
                if kind != first_kind:
                    raise ValidationError(
                        f"Expected episodes of one robot, found rows of {name} that are "
                        f"{first_kind} in memory {first_id} and {kind} in memory {memory_id}. "
                        "Choose with context_filter. Nothing was written."
                    )

    def names(self, left_out: Counter[str]) -> list[str]:
        lacking = {name: self.episodes - count for name, count in self._counts.items()}
        if partial := [f"{name} (in {count:,})" for name, count in lacking.items() if count]:
            left_out[f"series, absent or uneven in some episodes: {', '.join(partial)}"] = len(
                partial
            )
        return [name for name, count in lacking.items() if not count]


def _under(data: Document, prefix: str) -> Any:
    """The column of that name, or a dict of those whose names go on from it."""
    if prefix in data:
        return data[prefix]
    start = f"{prefix}."
    return {key.removeprefix(start): each for key, each in data.items() if key.startswith(start)}


def _followed(series: Any, after: Any) -> Any:
    is_alike = is_numbers(series) and is_numbers(after) and series.shape == after.shape
    return np.concatenate([series, after[-1:]]) if is_alike else series


def _renamed(transitions: Document, steps: int) -> Document:
    columns = {}
    for name, series in flattened(transitions["observations"]):
        if is_camera(series):
            columns[f"observation.images.{name.removeprefix('images.') or 'camera'}"] = series
        else:
            columns[f"observation.{name or 'state'}"] = series
    columns |= dict(flattened(transitions["actions"], "action"))
    done = transitions["terminations"]
    columns |= {"next.reward": _regular(transitions["rewards"]), "next.done": done}
    return {
        name: series if series is None or isinstance(series, Video) else series[:steps]
        for name, series in columns.items()
    }
