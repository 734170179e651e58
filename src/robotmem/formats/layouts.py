"""An episode's series under the names of another format."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from robotmem.core.documents import Document
from robotmem.core.errors import ValidationError
from robotmem.core.trees import mapped
from robotmem.core.video import Video
from robotmem.formats.episodes import is_numbers
from robotmem.formats.exporting import Stored

_LEAST_SIDE = 8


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


def regular(series: Any) -> Any:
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
        "observations": mapped(regular, observations),
        "actions": mapped(regular, actions),
        "rewards": np.asarray(data.get("rewards", data.get("next.reward", np.zeros(steps)))),
        "terminations": last & is_over,
        "truncations": last & (bool(facts.get("truncated")) or not is_over),
    }


def as_columns(episode: Stored) -> Document:
    """LeRobot's names, and a row for each step."""
    data, steps = episode.data, episode.facts["steps"]
    if "frame_index" in data or "action" in data:
        columns = {name: regular(series) for name, series in flattened(data)}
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
    columns |= {"next.reward": regular(transitions["rewards"]), "next.done": done}
    return {
        name: series if series is None or isinstance(series, Video) else series[:steps]
        for name, series in columns.items()
    }
